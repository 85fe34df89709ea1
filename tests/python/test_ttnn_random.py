"""Random ops: their distributions, and what a seed decides."""

import pytest
import torch
from ttnn_support import random, stored, tiled

import ttnn

SHAPE = [3, 150, 201]


def test_draws_are_uniform_and_independent(device):
    first, second = (
        stored(ttnn.rand(SHAPE, device, dtype=ttnn.float32, low=-2, high=6, seed=seed)).flatten()
        for seed in (1, 2)
    )
    count = len(first)
    distance = (first.sort().values + 2) / 8 - torch.arange(count) / count
    assert distance.abs().max() < 2 / count**0.5
    neighbours = torch.stack([first, first.roll(1), first.roll(201), second, second.roll(1)])
    assert (neighbours.corrcoef() - torch.eye(5)).abs().max() < 4 / count**0.5


def test_a_seed_decides_the_values_whatever_the_layout(device):
    def drawn(seed, **options):
        return stored(ttnn.rand(SHAPE, device, seed=seed, **options))

    assert torch.equal(drawn(5), drawn(5, layout=ttnn.ROW_MAJOR_LAYOUT))
    assert not torch.equal(drawn(0), drawn(0))
    x, _ = random(device, *SHAPE)
    ttnn.uniform(x, 0, 1, 5)
    assert torch.equal(stored(x), drawn(5))


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 0), (-6, -5), (100, 101)])
@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32, ttnn.bfloat8_b, ttnn.int32])
def test_the_upper_bound_is_left_out(device, dtype, low, high):
    values = stored(ttnn.rand(SHAPE, device, dtype=dtype, low=low, high=high, seed=3))
    assert low <= values.min() < low + 0.01
    assert values.max() < high or (dtype == ttnn.bfloat8_b and values.max() == high)


def test_bernoulli_follows_each_probability(device):
    chances = torch.tensor([0, 0.1, 0.5, 1]).expand(10000, 4)
    values = stored(ttnn.bernoulli(tiled(chances, device), 7))
    assert values.unique().tolist() == [0, 1]
    assert values.mean(0).tolist() == [0, *(pytest.approx(p, abs=0.02) for p in (0.1, 0.5)), 1]


def test_dropout_zeroes_or_scales(device):
    x, values = random(device, *SHAPE)
    result = stored(ttnn.experimental.dropout(x, probability=0.25, scale=2.0, seed=0))
    kept = result != 0
    assert torch.equal(result[kept], 2 * values[kept])
    assert kept.float().mean() == pytest.approx(0.75, abs=0.006)
    assert torch.equal(result, stored(ttnn.experimental.dropout(x, 0.25, 2.0, 0)))


def test_refusals(device):
    x, _ = random(device, 4, 4)
    for call, phrase in [
        (lambda: ttnn.uniform(x, 1, 1), "must be <"),
        (lambda: ttnn.rand([4], device, high=float("inf")), "finite"),
        (lambda: ttnn.rand([4], device, dtype=ttnn.uint8), "UINT8"),
        (lambda: ttnn.rand([4], device, dtype=ttnn.uint16, low=-1), "does not fit uint16"),
        (lambda: ttnn.experimental.dropout(x, 1.5, 1, 1), "not from 0 to 1"),
    ]:
        with pytest.raises(RuntimeError, match=phrase):
            call()
    with pytest.raises(TypeError, match="shape must be a list"):
        ttnn.rand(4, device)
    with pytest.raises(TypeError, match="must be a ttnn.Layout, not a string"):
        ttnn.rand([4], device, layout="ROW_MAJOR")
