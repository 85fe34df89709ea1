"""Primitives that no one TT-NN op does: their card plans have no estimate, and the right values."""

import math
import runpy

import pytest
import torch
import torch.nn.functional as F
from compiling import Apply, assert_near
from torch import nn

import forge

pytestmark = pytest.mark.filterwarnings("error::tilework.PortabilityWarning")


@pytest.fixture(autouse=True)
def n150(monkeypatch):
    monkeypatch.setenv("TILEWORK_CARD", "n150")


def indexing(x):
    index = (x[:1, :3, :4] * 3).long().remainder(5)
    holes = x.masked_fill(x > 1.5, math.nan).round()
    return [
        x.unfold(3, 3, 2),
        x.slice_scatter(-x[..., :3], 3, 1, 7, 2),
        x.scatter_add(2, index, x * 2),
        x.scatter_reduce(2, index, x * 2, "amax"),
        x.index_add(3, index[0, 0, :, 0], x[..., :4]),
        torch.searchsorted(x.sort().values, holes, right=True),
        *holes.sort(dim=2, descending=True, stable=True),
        *x.topk(2, 1),
        x.cummax(3).values,
        x[:, :0].sort().indices,
    ]


def resampling(x):
    return [
        F.interpolate(x, (7, 4), mode="bilinear", align_corners=True),
        F.interpolate(x, scale_factor=(1.5, 0.6)),
        F.adaptive_avg_pool2d(x, (6, 3)),
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)[1],
    ]


def products(x):
    whole, weight = (x * 4).long(), x.flatten()[:72].reshape(4, 2, 3, 3)
    return [
        whole @ whole.mT,
        F.conv2d(x, weight, x[0, :, 0, 0], (2, 1), (1, 2), (1, 2), 2),
        F.conv2d(x, weight[:, :1, :2, :2], stride=2, groups=4),
        F.conv_transpose2d(x, weight, None, 2, 1, (1, 0), 2),
    ]


def functions(x):
    whole = (x * 50).long()
    return [
        x.copysign(x[0]),
        F.prelu(x, x[0, :, 0, 0]),
        x.abs() ** -0.3,
        x.prod(2),
        whole // (whole[0].abs() + 1),
        whole.div(7, rounding_mode="trunc"),
        whole.sign() * whole**3,
        whole.char() * 77 // 3,
        whole.byte() - 9 > 100,
    ]


@pytest.mark.parametrize("family", [indexing, resampling, products, functions])
def test_family(family):
    x = torch.randn(2, 4, 5, 7)
    outputs = forge.compile(Apply(family), [x]).program.run_card_plan(x)
    for expected, actual in zip(family(x), outputs, strict=True):
        assert_near(expected, actual)


def test_long_lines_are_sorted_by_the_card_in_bfloat16(device, tmp_path):
    x = torch.randn(9000).clamp(max=2).index_put((torch.tensor([7, 8500]),), torch.tensor([3.1, 4]))
    program = forge.compile(Apply(lambda x: x.topk(2)), [x]).program
    assert "ttnn.sort" in [step.op for step in program.card_steps()]
    script = runpy.run_path(str(program.to_python(tmp_path)))
    for values, positions in program.run_card_plan(x), script["run"](device, x):
        assert positions.tolist() == [8500, 7] and torch.equal(values, x[positions])


def test_a_training_step_gives_the_gradients_of_an_image_network():
    layers = nn.Conv2d(2, 4, 3, padding=1), nn.MaxPool2d(2), nn.Conv2d(4, 4, 3, 2, groups=4)
    model = nn.Sequential(*layers, nn.AvgPool2d(2, 1), nn.Conv2d(4, 3, 2, 2), nn.Tanh())
    x = torch.randn(2, 2, 16, 16)
    output, *gradients = forge.compile(model, [x], training=True).program.run_card_plan(x)
    assert_near(model(x), output, 0.02)
    model(x).sum().backward()
    for parameter, gradient in zip(model.parameters(), gradients, strict=True):
        assert_near(parameter.grad, gradient, 0.02)
