"""Ops that read or write where indexes or masks say."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def picks(x, size):
    """Indexes below `size` in the shape of `x`, which are known only at run time."""
    return (x * 9).abs().clamp(max=size - 1).long()


def gathers(x):
    rows, columns = picks(x[0, 0, :3, :1], 5), picks(x[1, 1, 1, :2], 7) - 7
    pair, edges = picks(x[1, 2, :3, :2], 2), torch.tensor([-1.0, 0, 0, 1, 2])
    return [
        *(F.embedding(rows, x[0, 0]), F.embedding(pair, x[0, 0].bfloat16(), padding_idx=1)),
        *(x.index_select(2, rows[:, 0]), x.index_select(-1, rows[0, 0]), x.take(columns)),
        *(x.gather(1, picks(x[:1, :, 1:, :3], 4)), x[0, 0, 0, 0].gather(0, pair[0, 0] * 0)),
        *(
            x[pair],
            x[..., columns],
            x[:, :, rows, columns],
            x[pair, :, rows],
            x[:, pair, :, columns],
        ),
        *(x[pair, pair, rows, columns], x[:, rows[:0]], aten._unsafe_index(x, [None, pair])),
        *(torch.bucketize(x.floor(), edges), torch.bucketize(x.floor(), edges, right=True)),
        torch.searchsorted(edges.flip(0), 0.5, sorter=torch.tensor([4, 3, 2, 1, 0])),
        torch.searchsorted(
            torch.tensor([[0, 2], [1, 1]]), pair.view(2, 3), side="right", out_int32=True
        ),
        *(x.repeat_interleave(3, 1), x.repeat_interleave(2)),
        x.repeat_interleave(torch.tensor([2, 0, 1, 3]), 1, output_size=6),
    ]


def scatters(x):
    index, order = picks(x[:, :3, :4], 5), torch.tensor([3, 0, 2])
    rows, whole = picks(x[0, 0, 0, :4], 5), picks(x, 9)
    distinct = order.view(3, 1).expand(1, 2, 3, 7)
    return [
        *(x.scatter(2, distinct, -x), x.scatter(2, index, 1.5), x.scatter_add(2, index, x)),
        *(x.scatter(2, index, 2, reduce="multiply"), whole.scatter_add(2, index, whole)),
        *(
            values.scatter_reduce(2, index, values - 3, reduce, include_self=include_self)
            for values in (x, whole)
            for reduce in ("sum", "prod", "mean", "amax", "amin")
            for include_self in (True, False)
        ),
        *(x.index_copy(1, order, x[:, 1:]), x.index_add(2, rows, x[:, :, 1:], alpha=0.5)),
        x.index_reduce(2, rows, x[:, :, 1:], "amax", include_self=False),
        *(x.index_fill(-1, -order, 4), x.index_fill(1, order, x[0, 0, 0, 0]), F.one_hot(index, 6)),
        aten.embedding_dense_backward(x, picks(x[..., 0], 6), 8, 5, False),
        aten.embedding_dense_backward(x, picks(x[..., 0], 6), 6, -1, True),
    ]


def puts(x):
    order, rows, pair = (
        torch.tensor([3, 0, -2]),
        picks(x[0, 0, :3, :1], 5),
        picks(x[0, 0, 0, :2], 2),
    )
    two_of_four = torch.tensor([True, False, False, True])
    return [
        aten.index_put(x, [None, None, order], x[:, :, :3] * 2),
        aten.index_put(x, [None, order, None, order], x[:, :3, :, 0].transpose(0, 1)),
        aten.index_put(x, [pair, None, rows], x[:1, :1, 0], True),
        aten._unsafe_index_put(x, [None, None, rows, pair], x[:, :, :3, :2], True),
        aten.index_put(x, [x > 0], x[0, 0, 0, 0]),
        aten.index_put(x, [None, x[0, :, :, 0] > 0], x[0, 0, 0], True),
        aten.index_put(x, [None, two_of_four], x[0, :2]),
        x.put(rows - 2, x[0, 0, 0, :3], accumulate=True),
        x.masked_scatter(x[0, :, :, :1] > 0, -x),
    ]


CALLS = [gathers, scatters, puts]
