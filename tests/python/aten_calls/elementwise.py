"""Element-wise ops, casts and fills."""

import math

import torch
import torch.nn.functional as F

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


CALLS = [unary, activations, arithmetic, logic, casts_and_fills]
