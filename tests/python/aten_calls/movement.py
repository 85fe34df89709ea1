"""Views, joins, splits, padding and windows."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def views(x):
    return [
        *(
            x,
            x.clone(),
            x.detach(),
            torch.tensor([1.0, 2]),
            aten.alias(x),
            x.transpose(1, 3).contiguous(),
        ),
        *(x.view(-1, 7), x.permute(3, 0, 2, 1).reshape(14, -1), aten._unsafe_view(x, [-1])),
        *(x.flatten().view_as(x), x.mT.reshape_as(x), x.flatten(1, 2), x.unflatten(1, (2, -1))),
        *(x[:1].squeeze(), x[:1, :1].squeeze(1), x[:1].squeeze((0, 2)), x.unsqueeze(-2)),
        *(x[:, :1].expand(3, -1, 4, -1, -1), x[0].expand_as(x), x.repeat(2, 1, 3, 1, 2)),
        *(x[0, 0].t(), x[0, 0].T, x[0, 0, 0, 0].flatten(), aten.copy(x, x[0, 1])),
        *(x[:, 1:-1, ::2, -100:100], x[:, 3:1], x.narrow(-1, -3, 2), x[:, -1]),
    ]


def joins_and_splits(x):
    return [
        *x.unbind(1),
        *x.split(3, -1),
        *x.split([1, 0, 3], 1),
        *x.chunk(3, 2),
        torch.cat([x, x.relu(), x], 1),
        torch.concat([x.bfloat16(), x > 0, x], -1),
        torch.cat([x.new_zeros(0), x]),
        torch.stack([x, -x], 2),
        F.pad(x, (1, 2, 0, 1), value=1.5),
        aten.constant_pad_nd(x, [-1, 2, 1, -2, 1, 0]),
    ]


def reorderings(x):
    return [
        *(x.flip(0, -1), x[:1].flip(0), x.roll(3), x.roll((-1, 16, 5), (1, 3, 2))),
        *(x.triu(), x.tril(-2), (x > 0).triu(9), x.long().tril(1)),
        *(
            x.view(torch.int32),
            x.view(torch.uint8),
            x[..., 1:].clone().view(torch.int16).view(torch.int64),
        ),
    ]


def paddings(x):
    results = [F.pad(x, (2, 3, -1, 4), mode) for mode in ("reflect", "replicate", "circular")]
    for name in ("reflection", "replication"):
        for rank, values in ((1, x[0]), (2, x), (3, x)):
            amounts = [3, 0, -1, 4, 1, 2][: 2 * rank]
            padded = getattr(aten, f"{name}_pad{rank}d")(values, amounts)
            results += [
                padded,
                getattr(aten, f"{name}_pad{rank}d_backward")(padded, values, amounts),
            ]
    return results


def strided(x):
    patches = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 2), "stride": (1, 2)}
    columns = aten.im2col(x, **patches)
    return [
        *(
            x.slice_scatter(-x[..., :3], -1, 1, None, 2),
            x.slice_scatter(-x),
            x.select_scatter(-x[:, 0], 1, -1),
        ),
        *(
            aten.slice_backward(x, [2, 9, 5, 7], 1, 2, 6, 1),
            aten.slice_backward(x, [2, 9, 5, 7], 1, 1, 99, 2),
        ),
        aten.select_backward(x, [2, 4, 3, 5, 7], 2, -1),
        *(x.diagonal(), x.diagonal(2, -2, -1), x.diagonal(-1, 3, 1), x.diagonal(9)),
        x.diagonal_scatter(-x[:, 0, :, :4], -1, 3, 1),
        *(x.as_strided((3, 1, 4), (2, 9, 6), 5), x.as_strided((6, 2, 5), (1, 0, 3))),
        x.as_strided_scatter(x[0, :3, 0, :4], (3, 4), (2, 6), 5),
        x.as_strided_scatter(x[0, :3, 0, :4], (3, 4), (20, 3), 1),
        *(
            x.unfold(2, 3, 1),
            x.unfold(-1, 2, 3),
            aten.unfold_backward(x.unfold(1, 2, 1), x.shape, 1, 2, 1),
        ),
        *(
            columns,
            aten.col2im(columns, (5, 7), **patches),
            aten.col2im(columns[0], (5, 7), **patches),
        ),
    ]


CALLS = [views, joins_and_splits, reorderings, paddings, strided]
