"""Every ATen row against PyTorch."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from compiling import Apply, check, norm
from torch import nn

import tilework
from tilework._torch.lowering import op_name

aten = torch.ops.aten


def unary(x):
    names = (
        "abs ceil floor neg relu sign square cos erf exp log reciprocal rsqrt sigmoid sin sqrt tanh"
    )
    return [getattr(torch, name)(x) for name in names.split()]


def activations(x):
    plain = (F.hardsigmoid, F.hardswish, F.mish, F.silu, F.gelu, F.relu6, F.elu, F.softplus)
    return [
        *(function(x) for function in (*plain, F.hardtanh, F.leaky_relu)),
        F.gelu(x, approximate="tanh"),
        F.elu(x, 0.3),
        F.hardtanh(x, -0.2, 2.0),
        F.leaky_relu(x, 0.3),
        F.softplus(x, 2, 1),
        F.prelu(x, x[0, :, 0, 0]),
        F.prelu(x, x[0, 0, 0, :1]),
    ]


def arithmetic(x):
    y = x[0, :, :1]
    return [
        *(x + y, x - y, x * y, x / y, 2 - x, 2 / x, x + 1, x * x),
        *(torch.add(x, y, alpha=2), torch.sub(x, 3, alpha=0.5), torch.rsub(x, y, alpha=3)),
        *(x**2, x**3, x**0.5, x**-0.5, 2**x, x.abs() ** y),
        *(torch.maximum(x, y), torch.minimum(x, y), torch.max(x, y), torch.min(x, y)),
        *(x.clamp(-1, 0.5), x.clip(max=y), x.clamp_min(0.1), x.clamp_max(0.1), x.clamp(1, -1)),
    ]


def logic(x):
    y, mask = x[0], x > 0
    return [
        *(x == y, x != y, x < y, x <= y, x >= 0.5),
        *(mask & (y < 1), mask | (y < 1), ~mask, mask.bitwise_and(y < 0), mask.bitwise_or(y < 0)),
        *(x.logical_and(mask), mask.logical_or(y), x.relu().logical_not()),
        *(torch.where(mask, x, y * 2), torch.where(mask, 1.5, x), x.masked_fill(mask, -math.inf)),
    ]


def casts_and_fills(x):
    whole = x.clamp(-5, 5).masked_fill(x != x, 0).long()
    return [
        *(whole, x.bfloat16().float(), x.half(), x.bool(), whole.type_as(x), whole.to(x)),
        aten._to_copy(x, dtype=torch.float16),
        *(torch.zeros(2, 3), torch.ones(3, dtype=torch.int32), torch.full((2,), 7)),
        *(torch.zeros_like(x), torch.ones_like(whole), torch.full_like(x, 2.5)),
        *(x.new_zeros(2), whole.new_ones(()), x.new_full((1, 2), 3), torch.scalar_tensor(4)),
    ]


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


def reductions(x):
    return [
        *(x.sum(), x.sum((1, 3)), x.mean(-1, keepdim=True), x.mean((2, 3)), x.prod(1)),
        *(x.amax((0, 2)), x.amin(1, keepdim=True), x.max(), x.max(1)[0], x.min(2, True).values),
        *((x > 0).sum(1), x.sum(1, dtype=torch.float16), x[0, 0, 0, 0].sum(0), x[:, :0].sum(1)),
        *(x.cumsum(1), x.cumprod(-1), (x > 0).cumsum(2), x[0, 0, 0, 0].cumsum(0)),
        *(x.softmax(1), x.log_softmax(-1), x[0, 0, 0, 0].softmax(0)),
        *(aten._softmax(x, 0, False), aten._log_softmax(x, 2, False)),
    ]


def products(x):
    a, v = x[0, 0], x[0, 0, 0]
    return [
        *(x @ x.mT, x @ a.T, a @ x.mT, x @ v, v @ x.mT, v @ v, a.mm(a.T), x[0].bmm(x[1].mT)),
        *(F.linear(x, a), F.linear(v, a, a[:, 0]), F.linear(x, v), x[..., :0] @ a.T[:0]),
        *(torch.addmm(v, a.T, a), torch.addmm(v[:, None], a.T, a, beta=2, alpha=0.5)),
        F.scaled_dot_product_attention(x, x * 2, x.relu()),
        F.scaled_dot_product_attention(x, x, x, scale=0.1),
    ]


def norms(x):
    c, w = x[0, :, 0, 0], x[0, 0, 0]
    return [
        F.batch_norm(x, c, c.abs(), c * 2, c * 3, eps=0.1),
        F.batch_norm(x[..., 0, 0], c, c.abs()),
        aten._native_batch_norm_legit_no_training(x, c, None, c, c.abs(), 0.1, 0.2)[0],
        aten._native_batch_norm_legit_functional(x, c, c, c, c.abs(), False, 0.1, 0.2)[0],
        *(F.layer_norm(x, (7,), w, -w), F.layer_norm(x, (5, 7), eps=0.5)),
        aten.native_layer_norm(x, [7], None, w, 0.1)[0],
        *(F.batch_norm(x, None, None, c, training=True), F.instance_norm(x, bias=c)),
        F.group_norm(x, 2, c, -c),
        *(F.dropout(x, 0.5, False), F.dropout2d(x, 0.5, False), F.alpha_dropout(x, 0.5)),
    ]


def windows(x):
    w, row = x[:, :, :3, :2], x[:, :, 0]
    return [
        *(F.conv2d(x, w), F.conv2d(x[0], w, padding="same"), F.conv2d(x, w, padding="valid")),
        F.conv2d(x, w[:, :2], x[:, 0, 0, 0], (2, 1), (0, 3), (1, 2), 2),
        aten.convolution(x, w, None, [2], [1], [1], False, [0], 1),
        F.conv1d(row, w[..., 0], None, 2, 1, 2),
        *(F.max_pool2d(x, 2), F.max_pool2d(x[0], (2, 3), 2, 1, (2, 1), ceil_mode=True)),
        *(F.max_pool2d(x, 3, 1, return_indices=True)[0], F.max_pool1d(row, 3, 2, 1)),
        *(F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 2, 2, 1, True, False)),
        *(F.avg_pool2d(x, (2, 5), 1, (0, 2), divisor_override=3), F.avg_pool1d(row, 2)),
        *(F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, (3, None))),
        *(aten._adaptive_avg_pool2d(x, [8, 9]), F.adaptive_avg_pool1d(row, 3)),
        *(F.adaptive_max_pool2d(x, (2, 3)), F.adaptive_avg_pool2d(x, (5, 7))),
        *(F.interpolate(x, scale_factor=(2, 3)), F.interpolate(x, size=(5, 14))),
    ]


ELEMENTWISE = [unary, activations, arithmetic, logic, casts_and_fills]
FAMILIES = [*ELEMENTWISE, views, joins_and_splits, reductions, products, norms, windows]


@pytest.mark.parametrize("family", FAMILIES)
def test_family(family):
    check(family, torch.randn(2, 4, 5, 7) * 2, tolerance=3e-6)


@pytest.mark.parametrize("family", [unary, arithmetic, logic, reductions])
def test_nan_and_infinity_go_where_pytorch_puts_them(family):
    x = torch.randn(2, 4, 5, 7)
    x[1, 1, 1, :4] = torch.tensor([math.nan, math.inf, -math.inf, 0.0])
    check(family, x)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_the_families_reach_every_row():
    inputs = (torch.randn(2, 4, 5, 7),)
    graphs = [torch.export.export(Apply(family), inputs).graph for family in FAMILIES]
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
