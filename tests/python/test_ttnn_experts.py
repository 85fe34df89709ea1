"""The all-to-all pair of a mixture of experts, against PyTorch."""

import pytest
import torch
from mesh_support import each_chip, on_each_chip, opened, spread

import ttnn

CHIPS, LOCAL, RANKED, WIDTH = 8, 2, 3, 40
EXPERTS = CHIPS * LOCAL
VALUES = {"layout": ttnn.ROW_MAJOR_LAYOUT, "dtype": ttnn.bfloat16}
INDEXES = {"layout": ttnn.ROW_MAJOR_LAYOUT, "dtype": ttnn.uint16}


@pytest.fixture
def grid(monkeypatch):
    with opened(monkeypatch, 2, 4) as mesh:
        yield mesh


def groups_along(axis):
    return torch.arange(CHIPS).view(2, 4).movedim(axis, 1).tolist()


def scattered_experts(mesh):
    """The chip of each expert, and the same as a mapping on the mesh."""
    homes = torch.randperm(EXPERTS) % CHIPS
    mapping = torch.nn.functional.one_hot(homes, CHIPS).int()
    return homes, spread(mapping[None, None], mesh, **INDEXES)


def choices_for(*shape):
    return torch.rand(*shape, EXPERTS).argsort()[..., :RANKED].int()


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("dim", "batch"), [(1, 3), (2, 1)])
def test_tokens_reach_the_chips_of_their_experts(grid, axis, dim, batch):
    homes, mapping = scattered_experts(grid)
    tokens = torch.randn(CHIPS, batch, 1, 5, WIDTH).bfloat16()
    choices = choices_for(CHIPS, batch, 1, 5)
    operands = on_each_chip(tokens, grid, **VALUES), on_each_chip(choices, grid, **INDEXES), mapping
    arrived, metadata = map(
        each_chip, ttnn.all_to_all_dispatch(*operands, cluster_axis=axis, output_concat_dim=dim)
    )
    for group in groups_along(axis):
        joined, chosen = (torch.cat([*t[group].transpose(1, 2)], dim) for t in (tokens, choices))
        for chip in group:
            assert torch.equal(metadata[chip].int(), chosen)
            assert torch.equal(arrived[chip], joined * (homes[chosen] == chip).any(-1, True))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("is_summed", [False, True])
@pytest.mark.parametrize(("dim", "tokens"), [(1, (8, 3)), (2, (1, 12))])
def test_results_return_to_the_chips_of_their_tokens(grid, axis, is_summed, dim, tokens):
    homes, mapping = scattered_experts(grid)
    results = torch.randn(CHIPS, 1 if is_summed else LOCAL, *tokens, WIDTH).bfloat16()
    choices = choices_for(1, *tokens)
    operands = on_each_chip(results, grid, **VALUES), spread(choices, grid, **INDEXES), mapping
    options = {"cluster_axis": axis, "local_reduce": is_summed, "output_shard_dim": dim}
    combined = each_chip(ttnn.all_to_all_combine(*operands, **options))
    for group in groups_along(axis):
        expected = torch.zeros(RANKED, *tokens, WIDTH).bfloat16()
        for chip in group:
            is_sent = torch.zeros(tokens, dtype=torch.bool)
            for local, expert in enumerate((homes == chip).nonzero()):
                places = (choices[0] == expert).movedim(-1, 0) & ~is_sent
                rows = results[chip, 0 if is_summed else local]
                expected = torch.where(places[..., None], rows, expected)
                is_sent |= places.any(0) & is_summed
        assert torch.equal(torch.cat([*combined[group]], dim), expected)


def test_given_outputs_keep_their_other_rows_and_a_trace_replays_both(grid):
    homes, mapping = scattered_experts(grid)
    tokens, choices = torch.randn(CHIPS, 2, 1, 1, WIDTH).bfloat16(), choices_for(CHIPS, 2, 1, 1)
    operands = on_each_chip(tokens, grid, **VALUES), on_each_chip(choices, grid, **INDEXES), mapping
    arrived = spread(torch.full((1, 8, 1, WIDTH), 7.0), grid, **VALUES)
    metadata = spread(torch.zeros(1, 8, 1, RANKED).int(), grid, **INDEXES)

    def there_and_back():
        ttnn.all_to_all_dispatch(*operands, cluster_axis=1, output_tensors=(arrived, metadata))
        each_expert = ttnn.concat([arrived] * LOCAL, 0)
        return ttnn.all_to_all_combine(each_expert, metadata, mapping, cluster_axis=1)

    in_group = homes[choices] // 4 == (torch.arange(CHIPS) // 4).view(-1, 1, 1, 1, 1)
    expected = (tokens[:, None, :, 0] * in_group.movedim(-1, 1)).view(CHIPS, RANKED, 2, 1, WIDTH)
    assert torch.equal(each_chip(there_and_back()), expected)
    unrouted = (homes[choices[:4]] != 0).all(-1).flatten()
    assert unrouted.any() and (each_chip(arrived)[0, 0, unrouted] == 7).all()
    trace = ttnn.begin_trace_capture(grid)
    replayed = there_and_back()
    ttnn.end_trace_capture(grid, trace)
    ttnn.execute_trace(grid, trace)
    assert torch.equal(each_chip(replayed), expected)


def test_wrong_operands_are_named(grid):
    _, mapping = scattered_experts(grid)
    tokens = spread(torch.randn(1, 1, 4, WIDTH), grid, **VALUES)
    choices = spread(torch.full((1, 1, 4, RANKED), EXPERTS).int(), grid, **INDEXES)
    with pytest.raises(RuntimeError, match="chooses expert 16, but there are 16"):
        ttnn.all_to_all_dispatch(tokens, choices, mapping, cluster_axis=1)
    with pytest.raises(RuntimeError, match=r"must be \[1, 1, experts, 8\]"):
        ttnn.all_to_all_dispatch(tokens, choices, choices, cluster_axis=1)
    with pytest.raises(RuntimeError, match="dimension 0 of input_tensor"):
        ttnn.all_to_all_combine(tokens, choices, mapping, cluster_axis=1)
    with pytest.raises(RuntimeError, match="dimension that is split"):
        ttnn.all_to_all_combine(tokens, choices, mapping, cluster_axis=1, local_reduce=True)
