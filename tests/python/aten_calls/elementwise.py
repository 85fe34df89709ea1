"""Element-wise ops and their gradients, casts, and ops that create tensors."""

import math

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def unary(x):
    names = (
        "abs ceil floor neg relu sign square cos erf exp log reciprocal rsqrt sigmoid sin sqrt "
        "tanh sgn trunc round acos acosh asin asinh atan atanh cosh sinh tan erfc erfinv exp2 "
        "expm1 log10 log1p log2 lgamma i0 isfinite isinf isnan signbit nan_to_num angle"
    )
    return [
        *(getattr(torch, name)(x) for name in names.split()),
        *(x.round(decimals=1), (x * 99).round(decimals=-1), x.nan_to_num(1, 2, -3)),
        *(x.abs().digamma(), x.clamp(1, 9).polygamma(2), torch.special.i1(x)),
    ]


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
        *(F.glu(x, 1), F.logsigmoid(x), F.threshold(x, 0.5, -2), aten.elu(x, 0.3, 2, 0.5)),
    ]


def activation_gradients(x):
    plain = "hardsigmoid hardswish mish silu gelu sigmoid tanh"
    g = (x[0] + 1).expand_as(x)
    return [
        *(getattr(aten, f"{name}_backward")(g, x) for name in plain.split()),
        *(aten.hardshrink_backward(g, x, 0.7), aten.softshrink_backward(g, x, 0.7)),
        *(aten.hardtanh_backward(g, x, -1, 2), aten.softplus_backward(g, x, 2, 3)),
        *(aten.threshold_backward(g, x, 0.5), aten.leaky_relu_backward(g, x, 0.2, False)),
        *(aten.elu_backward(g, 0.3, 2, 0.5, is_result, x) for is_result in (False, True)),
        aten.gelu_backward(g, x, approximate="tanh"),
    ]


def arithmetic(x):
    y = x[0, :, :1]
    return [
        *(x + y, x - y, x * y, x / y, 2 - x, 2 / x, x + 1, x * x),
        *(torch.add(x, y, alpha=2), torch.sub(x, 3, alpha=0.5), torch.rsub(x, y, alpha=3)),
        *(x**2, x**3, x**0.5, x**-0.5, 2**x, x.abs() ** y),
        *(torch.maximum(x, y), torch.minimum(x, y), torch.max(x, y), torch.min(x, y)),
        *(x.clamp(-1, 0.5), x.clip(max=y), x.clamp_min(0.1), x.clamp_max(0.1), x.clamp(1, -1)),
        *(x // y, x % y, x.fmod(0.3), x.div(y, rounding_mode="trunc"), 5 % x, x**-1),
        *(x.atan2(y), x.copysign(y), x.hypot(y), x.logaddexp(y), x.xlogy(y), x.fmax(y), y.fmin(x)),
        *(x.addcmul(y, x), x.addcdiv(x, y, value=0.5), x.lerp(y, 0.8), y.lerp(x, x)),
        x.nextafter(y) > x,
    ]


def integers(x):
    n = (x * 1000).long()
    odd, few = n[0].abs() * 2 - 777, n[1] % 70
    return [
        *(n // odd, n % odd, n.fmod(odd), n.div(odd, rounding_mode="trunc"), n // -7, 100 % odd),
        *(n & odd, n | 5, n ^ odd, ~n, n.bitwise_xor(3), n.gcd(odd), n.lcm(odd), n ** (few % 9)),
        *(n << few, n >> 3, n.bitwise_left_shift(60), n.int().bitwise_right_shift(few.int())),
        *(n.char() * 77 // 3, n.byte() - 9 > 100, n.add(odd, alpha=2**40 + 1), (n > 0).square()),
    ]


def logic(x):
    y, mask = x[0], x > 0
    torch._assert_async(mask.any())
    return [
        *(x == y, x != y, x < y, x <= y, x >= 0.5),
        *(mask & (y < 1), mask | (y < 1), ~mask, mask.bitwise_and(y < 0), mask.bitwise_or(y < 0)),
        *(x.logical_and(mask), mask.logical_or(y), x.relu().logical_not()),
        *(mask ^ (y < 1), x.relu().logical_xor(y > 0)),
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


def creation(x):
    unset = [
        *(torch.empty(2, 3), torch.empty_like(x), x.new_empty(4), torch.empty_strided((2,), (3,))),
        *(x.new_empty_strided((2, 2), (1, 2)), torch.empty_permuted((2, 3), (1, 0))),
    ]
    return [
        *(aten.zero(tensor) for tensor in unset),
        *(aten.fill(x, 3), aten.fill(x.long(), x[0, 0, 0, 0]), torch.full((2,), 2**62 + 1)),
        *(torch.arange(5), torch.arange(2**60, 2**60 + 9, 4), torch.arange(3, -2000, -1).float()),
        *(torch.arange(0), torch.arange(-1, 1, 0.3), torch.arange(4, dtype=torch.bfloat16)),
        *(torch.linspace(0.3, 0, 1500), torch.linspace(2, 5, 1), torch.linspace(0, 1, 0)),
        *(torch.linspace(-7, 30, 9, dtype=torch.int32), torch.eye(3), torch.eye(2, 5, dtype=int)),
    ]


CALLS = [
    unary,
    activations,
    activation_gradients,
    arithmetic,
    integers,
    logic,
    casts_and_fills,
    creation,
]
