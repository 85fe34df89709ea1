"""Every ATen row against PyTorch."""

import itertools
import math

import pytest
import torch
from aten_calls import CALLS
from aten_calls.elementwise import arithmetic, logic, unary
from aten_calls.reductions import ordering, reductions, statistics
from compiling import Apply, check, norm
from torch import nn

import tilework
from tilework._torch.nodes import op_name


@pytest.mark.parametrize("family", CALLS)
def test_family(family):
    check(family, torch.randn(2, 4, 5, 7) * 2, tolerance=3e-6)


@pytest.mark.parametrize("family", [unary, arithmetic, logic, reductions, statistics, ordering])
def test_nan_and_infinity_go_where_pytorch_puts_them(family):
    x = torch.randn(2, 4, 5, 7)
    x[1, 1, 1, :4] = torch.tensor([math.nan, math.inf, -math.inf, 0.0])
    check(family, x)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_the_families_reach_every_row():
    inputs = (torch.randn(2, 4, 5, 7),)
    graphs = [torch.export.export(Apply(family), inputs).graph for family in CALLS]
    reached = {op_name(node) for graph in graphs for node in graph.nodes}
    assert set(tilework.supported_ops()) - reached == set()


DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int64, torch.bfloat16, torch.float16]


@pytest.mark.parametrize(("left", "right"), list(itertools.combinations(DTYPES, 2)), ids=str)
def test_promotion(left, right):
    def mix(a, b):
        return a + b, a * b[0], a / b, a < b, a * 2, b + 0.5, b >= 1.1, torch.where(a > 0, a, b)

    values = torch.tensor([3, 0, 1, 100, 7, 90])
    check(mix, values.to(left), values.flip(0).to(right), tolerance=0.008)


def test_integers_stay_exact_past_the_range_of_float32():
    big = torch.tensor([2**53 + 1, -(2**40) - 3, 5])
    check(lambda x: (x + 1, x * 3, x.sum(), x.amax(), x == 2**53, x.clamp(-9, 2**53), x.int()), big)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_narrow_model_keeps_its_dtype(dtype):
    layers = nn.Conv2d(3, 8, 3), norm(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(72, 5)
    check(nn.Sequential(*layers).to(dtype), torch.randn(2, 3, 8, 8, dtype=dtype), tolerance=0.02)


def test_an_empty_batch():
    layers = nn.Conv2d(3, 8, 3, padding=1), norm(8), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(32, 5)
    check(nn.Sequential(*layers), torch.randn(0, 3, 4, 4))


def test_a_wide_integer_without_axes_wraps_before_it_is_compared():
    x, wide = torch.tensor([0, 50, 255], dtype=torch.uint8), torch.tensor(300)
    check(lambda x, y: (torch.maximum(x, y), torch.min(y, x), x.clamp(y, y + 100)), x, wide)
