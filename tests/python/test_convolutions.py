"""Convolutions of every kind and their gradients, against PyTorch in float64."""

import random

import pytest
import torch
from compiling import Apply, assert_near, check, kernels, norm
from torch import nn

import forge

aten = torch.ops.aten


def compare(function, *inputs, tolerance=1e-5):
    compiled = forge.compile(Apply(function).eval(), list(inputs))
    expected = function(*(tensor.double() for tensor in inputs))
    for wanted, got in zip(expected, compiled(*inputs), strict=True):
        assert_near(wanted.to(inputs[0].dtype), got, tolerance)
    return compiled


def both_ways(x_shape, w_shape, geometry, dtype=torch.float32):
    """A function that gives a convolution and its three gradients, and inputs for it."""

    def function(x, w, bias, gradient):
        gradients = aten.convolution_backward(gradient, x, w, [len(bias)], *geometry, [True] * 3)
        return aten.convolution(x, w, bias, *geometry), *gradients

    x, w = torch.randn(x_shape), torch.randn(w_shape)
    gradient = torch.randn_like(aten.convolution(x, w, None, *geometry))
    return function, *(t.to(dtype) for t in (x, w, torch.randn(gradient.shape[1]), gradient))


def any_convolution(pick, axes, transposed):
    def figures(low, high):
        return [pick.randint(low, high) for _ in range(axes)]

    size, stride, dilation, padding = figures(1, 3), figures(1, 3), figures(1, 2), figures(0, 2)
    groups = pick.choice([1, 1, 2, 19])
    inputs, outputs = (pick.choice([1, 1, 2] if groups > 2 else [1, 3, 18]) for _ in range(2))
    added = [pick.randrange(max(pair)) * transposed for pair in zip(stride, dilation, strict=True)]
    image = [5 + extra for extra in figures(0, 3)]
    w_shape = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    geometry = stride, padding, dilation, transposed, added, groups
    return both_ways([pick.randint(1, 2), groups * inputs, *image], w_shape + size, geometry)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_any_geometry(axes, transposed):
    pick = random.Random(axes)
    for _ in range(5):
        compare(*any_convolution(pick, axes, transposed))


SAME = [1, 1], [1, 1], [1, 1], False, [0, 0], 1


@pytest.mark.parametrize("x_shape", [(0, 5, 4, 4), (3, 5, 1, 1), (3, 5, 1, 6)], ids=str)
def test_taps_that_meet_no_pixel_have_no_gradient(x_shape):
    compare(*both_ways(x_shape, (7, 5, 3, 3), SAME))


@pytest.mark.parametrize(("x_shape", "outputs"), [((6, 40, 45, 42), 70), ((2, 170, 7, 9), 150)])
def test_all_three_products_by_winograd(x_shape, outputs):
    function, *inputs = both_ways(x_shape, (outputs, x_shape[1], 3, 3), SAME)
    steps = kernels(compare(function, *inputs), *inputs)
    assert "winograd gradient product" in steps
    assert not {"conv dense", "conv weight gradient"} & set(steps)


def test_a_transposed_convolution_takes_a_batch_norm_and_runs_on_a_card(monkeypatch):
    monkeypatch.setenv("TILEWORK_CARD", "n150")
    model = nn.Sequential(nn.ConvTranspose2d(5, 8, 3, 2, 1, 1), norm(8), nn.ReLU())
    x = torch.randn(2, 5, 6, 7)
    compiled = check(model, x)
    assert "ttnn.conv_transpose2d" in [step.op for step in compiled.program.card_steps()]
    assert "ttnn.multiply" not in [step.op for step in compiled.program.card_steps()]


def test_bfloat16_sums_in_float32():
    compare(*both_ways((4, 8, 20, 20), (8, 8, 3, 3), SAME, torch.bfloat16), tolerance=0.008)


def test_batch_statistics_survive_a_large_mean_and_an_outlier():
    x = torch.randn(5, 3, 31, 33) + torch.tensor([0.0, 1e3, -1e4]).view(3, 1, 1)
    x[0, 0, 0, 0] = 1e3
    arguments = None, None, None, None, True, 0.1, 1e-5
    compare(lambda x: aten.native_batch_norm(x, *arguments)[1:], x, tolerance=1e-6)


def test_an_index_outside_its_image_is_an_error():
    x, indices = torch.randn(1, 2, 3, 3), torch.zeros(1, 2, 3, 3, dtype=torch.int64)
    backward = Apply(lambda x, indices: aten.adaptive_max_pool2d_backward(x, x, indices)).eval()
    compiled = forge.compile(backward, [x, indices])
    with pytest.raises(ValueError, match="outside its image"):
        compiled(x, indices + 9)
