"""Reductions and data movement, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from ttnn_support import assert_near, each_float, random, stored, tiled

import ttnn


@each_float
@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("dim", [None, -1, 0, [1, 2]])
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
def test_reductions_ignore_padding(device, name, dim, keepdim, dtype):
    tensor = tiled(torch.randn(3, 35, 18) + (-5 if name == "max" else 5), device, dtype)
    reference = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))
    expected = reference(2 * stored(tensor), (0, 1, 2) if dim is None else dim, keepdim)
    assert_near(getattr(ttnn, name)(tensor, dim, keepdim, scalar=2), expected)


@each_float
@pytest.mark.parametrize("dim", [-1, 0, 1])
def test_softmax(device, dim, dtype):
    tensor, values = random(device, 3, 7, 41, dtype=dtype)
    assert_near(ttnn.softmax(tensor, dim), values.softmax(dim))


MOVES = {
    "reshape": (lambda x: ttnn.reshape(x, (-1, 15)), lambda x: x.reshape(-1, 15)),
    "permute": (lambda x: ttnn.permute(x, (2, 0, -1, 1)), lambda x: x.permute(2, 0, 3, 1)),
    "slice": (
        lambda x: ttnn.slice(x, [1, 0, -30, 2], [2, 1, 35, -1], [1, 1, 4, 1]),
        lambda x: x[1:2, :, -30::4, 2:-1],
    ),
    "concat": (lambda x: ttnn.concat([x, x, x], -1), lambda x: torch.cat([x, x, x], -1)),
    "pad": (
        lambda x: ttnn.pad(x, [(0, 2), (0, 30)], 3),
        lambda x: F.pad(x, (0, 30, 0, 2), value=3),
    ),
    "repeat": (lambda x: ttnn.repeat(x, [2, 2, 3, 1, 2]), lambda x: x.repeat(2, 2, 3, 1, 2)),
    "expand": (lambda x: ttnn.expand(x, [-1, 4, 35, -1]), lambda x: x.expand(-1, 4, 35, -1)),
}


@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        (ttnn.float32, ttnn.TILE_LAYOUT),
        (ttnn.bfloat8_b, ttnn.TILE_LAYOUT),
        (ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT),
        (ttnn.int32, ttnn.ROW_MAJOR_LAYOUT),
    ],
)
@pytest.mark.parametrize("name", MOVES)
def test_movement_is_exact(device, name, dtype, layout):
    values = torch.randint(-60, 60, (2, 1, 35, 9)).float()
    move, reference = MOVES[name]
    result = move(ttnn.from_torch(values, dtype, layout=layout, device=device))
    is_untilized = (name, dtype) == ("concat", ttnn.bfloat8_b)  # it joins across tile padding
    assert (result.dtype, result.layout) == (ttnn.bfloat16 if is_untilized else dtype, layout)
    assert torch.equal(stored(result), reference(values))


@pytest.mark.parametrize(
    ("move", "phrase"),
    [
        (lambda x: ttnn.reshape(x, (5, -1)), "different volumes"),
        (lambda x: ttnn.permute(x, (0, 0)), "twice"),
        (lambda x: ttnn.slice(x, [0, 0], [1, 1], [1, 0]), "positive"),
        (lambda x: ttnn.concat([x, ttnn.reshape(x, (3, 4))]), r"\[3, 4\]"),
        (lambda x: ttnn.expand(x, [4, 6]), "size 1"),
        (lambda x: ttnn.repeat(x, [2**22, 2**22]), "ttnn.repeat"),
        (lambda x: ttnn.sum(x, 2), "out of range"),
    ],
)
def test_bad_shapes_are_refused(device, move, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        move(random(device, 2, 6)[0])


def test_empty_tensors(device):
    nothing, _ = random(device, 0, 5)
    assert ttnn.exp(nothing).shape == ttnn.repeat(nothing, [2, 1]).shape == (0, 5)
    assert torch.equal(stored(ttnn.sum(nothing, 0)), torch.zeros(5))
    assert torch.equal(stored(ttnn.permute(nothing, (1, 0)) @ nothing), torch.zeros(5, 5))
