"""What indexing refuses and costs, views of PyTorch's storage, and bags of embeddings."""

import pytest
import torch
import torch.nn.functional as F
from compiling import Apply, assert_follows, check
from torch import nn

import forge

aten = torch.ops.aten
FIRST = torch.tensor([0, 0])

BY_INDEX = {
    "embedding": (lambda x, i: F.embedding(i, x), -1),
    "index_select": (lambda x, i: x.index_select(1, i), 3),
    "gather": (lambda x, i: x.gather(0, i[None]), 3),
    "index": (lambda x, i: x[i], -4),
    "the last of two indexes": (lambda x, i: x[FIRST, i], 3),
    "one that overflows": (lambda x, i: x[i, FIRST], 2**63 - 1),
    "index_put": (lambda x, i: x.index_put([FIRST + 1, i], x[0, :2]), -4),
    "index_add": (lambda x, i: x.index_add(0, i, x[:2]), -1),
    "scatter": (lambda x, i: x.scatter(1, i[None], 1.0), 3),
    "one_hot": (lambda _, i: F.one_hot(i, 3), 3),
}


@pytest.mark.parametrize("name", BY_INDEX)
def test_an_index_out_of_range_fails_the_run_and_the_next_one_works(name):
    function, bad = BY_INDEX[name]
    x, index = torch.randn(3, 3), torch.tensor([2, 0])
    compiled = check(function, x, index)
    with pytest.raises(ValueError, match="out of range"):
        compiled(x, torch.tensor([1, bad]))
    assert_follows(function, compiled, x, index)


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (lambda x, n: x.index_put([n > 0], x[:2]), [1, 0, 1], [1, 0, 0]),
        (lambda x, n: x.masked_scatter(n > 0, x[:2]), [0, 0, 1], [1, 1, 1]),
        (lambda x, n: x.repeat_interleave(n, output_size=4), [3, 0, 1], [3, 1, 1]),
        (lambda x, n: x.repeat_interleave(n, output_size=4), [3, 0, 1], [3, -1, 2]),
    ],
)
def test_counts_that_do_not_match_fail_the_run(function, good, bad):
    x = torch.randn(3)
    compiled = check(function, x, torch.tensor(good))
    with pytest.raises(ValueError, match=r"mask|repeats"):
        compiled(x, torch.tensor(bad))


def test_a_shape_that_depends_on_a_mask_is_refused():
    with pytest.raises(NotImplementedError, match="depends on"):
        forge.compile(Apply(lambda x: x[x > 0]), [torch.randn(5)])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_embedding_reads_its_table_where_it_lies(dtype):
    table, ids = torch.randn(500, 24, dtype=dtype), torch.randint(500, (2, 3), dtype=torch.int32)
    compiled = check(F.embedding, ids, table)
    assert compiled.program.memory().host_scratch <= 64


class Cache(nn.Module):
    def __init__(self, write):
        super().__init__()
        self.write = write
        self.register_buffer("rows", torch.randn(2, 3, 100, 8).bfloat16())

    def forward(self, new, at):
        self.write(self.rows, new, at)
        return self.rows[:, :, 3:9].float()


WRITES = {
    "index_copy": lambda rows, new, at: rows.index_copy_(2, at, new),
    "index_put": lambda rows, new, at: rows.__setitem__((slice(None), slice(None), at), new),
    "a position for each batch": lambda rows, new, at: rows.__setitem__(
        (torch.arange(2), slice(None), at), new[:, :, 0]
    ),
    "slice": lambda rows, new, _: rows[:, :, 4:6].copy_(new),
    "select": lambda rows, new, _: rows[:, :, 5].copy_(new[:, :, 0]),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_cache_is_written_at_the_cost_of_its_new_rows(name):
    ours, theirs = Cache(WRITES[name]), Cache(WRITES[name])
    theirs.load_state_dict(ours.state_dict())
    inputs = torch.randn(2, 3, 2, 8).bfloat16(), torch.tensor([7, 4])
    compiled = forge.compile(ours.eval(), list(inputs))
    assert_follows(theirs, compiled, *inputs)
    assert torch.equal(ours.rows, theirs.rows)
    assert compiled.program.memory().host_scratch < 1000


def test_a_wrong_position_leaves_the_cache_as_it_was():
    cache, new = Cache(WRITES["index_copy"]).eval(), torch.randn(2, 3, 2, 8).bfloat16()
    before = cache.rows.clone()
    compiled = forge.compile(cache, [new, torch.tensor([0, 1])])
    with pytest.raises(ValueError, match="out of range"):
        compiled(new, torch.tensor([0, 100]))
    assert torch.equal(cache.rows, before)


def test_as_strided_sees_the_storage_behind_a_view():
    def peek(x):
        part, turned = (x * 2).T[1:, 2:], x.T.relu()
        return [
            *(part.as_strided((2, 3), (7, 1)), part.as_strided((4,), (5,), 1)),
            *(x.split(2)[1].as_strided((3,), (2,)), x[0].expand(2, 6).as_strided((8,), (1,))),
            *(turned.as_strided((3, 2), (1, 5), 2), torch.as_strided_copy(part, (2,), (3,))),
            torch.as_strided_scatter(part, x[:2, :2], (2, 2), (6, 1)),
            torch.as_strided_scatter(turned, x[0], (6,), (3,), 1),
        ]

    compiled = check(peek, torch.randn(4, 6), tolerance=0)
    for stored_otherwise in torch.randn(6, 4).T, torch.randn(5, 6)[1:]:
        with pytest.raises(ValueError, match="input 0 must be contiguous"):
            compiled(stored_otherwise)


@pytest.mark.parametrize("offset", [0, 9])
def test_as_strided_does_not_guess_what_lies_around_a_tensor(offset):
    class Peek(nn.Module):
        def __init__(self, offset):
            super().__init__()
            self.offset = offset
            self.register_buffer("rows", torch.randn(4, 6)[1:, :3])

        def forward(self, x):
            return x + self.rows.as_strided((2,), (1,), self.offset)

    check(Peek(13), torch.randn(2))
    with pytest.raises(NotImplementedError, match="belongs to no tensor"):
        forge.compile(Peek(offset), [torch.randn(2)])


@pytest.mark.parametrize("mode", range(3), ids=["sum", "mean", "max"])
def test_bags_and_their_gradients(mode):
    def bags(table, ids, offsets, scales):
        weights = scales if mode == 0 else None
        result, *saved = aten._embedding_bag(
            table, ids, offsets, False, mode, False, weights, True, 2
        )
        results = [
            result,
            F.embedding_bag(ids.view(3, 3), table, mode=["sum", "mean", "max"][mode]),
            aten._embedding_bag_backward(
                result, ids, offsets, *saved, 6, False, mode, False, weights, 2
            ),
        ]
        if weights is not None:
            gradient = aten._embedding_bag_per_sample_weights_backward
            results.append(gradient(result, table, ids, offsets, saved[0], mode, 2))
        return results

    ids, offsets = torch.tensor([1, 4, 1, 2, 5, 2, 0, 3, 4]), torch.tensor([0, 3, 3, 4, 9])
    check(bags, torch.randn(6, 5), ids, offsets, torch.randn(9))


def test_an_embedding_with_a_largest_norm_shrinks_the_rows_that_it_reads():
    ours, theirs = nn.Embedding(6, 5, max_norm=1.5), nn.Embedding(6, 5, max_norm=1.5)
    theirs.load_state_dict(ours.state_dict())
    ids = torch.tensor([[1, 4], [1, 0]])
    assert_follows(theirs, forge.compile(ours.eval(), [ids]), ids)
    torch.testing.assert_close(ours.weight, theirs.weight)


def test_indexing_is_planned_with_real_ops(monkeypatch):
    def indexing(x, ids):
        rows = F.embedding(ids, x[0])
        return rows.flip(1).tril(), x[ids, ids - 1], x.index_copy(1, ids[0], x[:, :3].roll(1, 2))

    monkeypatch.setenv("TILEWORK_CARD", "n150")
    compiled = check(indexing, torch.randn(4, 6, 40), torch.tensor([[0, 3, 2]]))
    assert [step.note for step in compiled.program.card_steps() if step.estimate] == []
