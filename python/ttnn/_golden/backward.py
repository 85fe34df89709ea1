"""Gradients by autograd: each takes the result's gradient, then the forward op's arguments."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ttnn._golden import Golden

# What only says where an op runs or puts its results.
_PLACEMENT = {"device", "memory_config", "queue_id", "cq_id"}


def _gradient_of(forward: Golden, operand_count: int = 3) -> Golden:
    """Differentiates by the float tensors among the first arguments, in at least float32."""

    def golden(grad_tensor: Tensor, *args: Any, **options: Any) -> list[Tensor]:
        arguments = list(args)
        leaves = {}
        for index, value in enumerate(args[:operand_count]):
            if isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex()):
                wide = torch.promote_types(value.dtype, torch.float32)
                leaves[index] = arguments[index] = value.detach().to(wide).requires_grad_()
        with torch.enable_grad():
            result = forward(*arguments, **{k: options[k] for k in options.keys() - _PLACEMENT})
        gradients = torch.autograd.grad(result, list(leaves.values()), grad_tensor.to(result.dtype))
        # Upstream's tests expect the two parts of a complex gradient side by side.
        return [
            torch.cat([value.real, value.imag], -1)
            if value.is_complex()
            else value.to(args[index].dtype)
            for index, value in zip(leaves, gradients, strict=True)
        ]

    return golden


def _assign(grad_tensor: Tensor, *operands: Tensor | None, **_: Any) -> list[Tensor]:
    return [grad_tensor.detach().clone() for operand in operands if operand is not None]


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    return torch.clamp(x, *(b.detach() if isinstance(b, Tensor) else b for b in (min, max)))


def _prod(x: Tensor, dim: int | None = None) -> Tensor:
    return x.prod() if dim is None else x.prod(dim, keepdim=True)


def _where(grad_tensor: Tensor, condition: Tensor, *args: Any, **options: Any) -> Any:
    return _gradient_of(torch.where)(grad_tensor, condition.bool(), *args, **options)


_IN_TORCH = (
    "abs acos acosh angle asin asinh atan atan2 atanh ceil conj cos cosh deg2rad digamma erf erfc "
    "erfinv exp exp2 expm1 floor fmod frac hypot i0 imag ldexp lerp lgamma log log10 log1p log2 "
    "logaddexp logaddexp2 logit max min mul neg pow rad2deg real reciprocal relu remainder round "
    "rsqrt rsub sigmoid sign sin sinh sqrt square tan tanh trunc xlogy"
)
_IN_FUNCTIONAL = (
    "celu elu hardshrink hardsigmoid hardswish leaky_relu relu6 selu silu softplus softshrink "
    "softsign tanhshrink threshold"
)

_FORWARD: dict[str, Golden] = {
    **{name: getattr(torch, name) for name in _IN_TORCH.split()},
    **{name: getattr(functional, name) for name in _IN_FUNCTIONAL.split()},
    "add": lambda a, b, alpha=1: a + alpha * b,
    "addalpha": lambda a, b, alpha=1: a + alpha * b,
    "addcdiv": lambda a, b, c, alpha: torch.addcdiv(a, b, c, value=alpha),
    "addcmul": lambda a, b, c, alpha: torch.addcmul(a, b, c, value=alpha),
    "bias_gelu": lambda a, b, approximate="none": functional.gelu(a + b, approximate=approximate),
    "concat": lambda a, b, dim=0: torch.cat([a, b], dim),
    "div": lambda a, b, round_mode=None: torch.div(a, b, rounding_mode=round_mode),
    "div_no_nan": lambda x, scalar: x / scalar if scalar else x * 0,
    "experimental.gelu": functional.gelu,
    "fill": lambda x: torch.fill(x, 1),
    "fill_zero": lambda x: torch.fill(x, 0),
    "gelu": functional.gelu,
    "hardtanh": lambda x, min=-1.0, max=1.0: functional.hardtanh(x, min, max),
    "log_sigmoid": functional.logsigmoid,
    "logiteps": lambda x, eps=0.0: torch.logit(x, eps),
    "multigammaln": lambda x: torch.mvlgamma(x, 4),
    "polar": lambda z: torch.polar(z.real, z.imag),
    "polygamma": lambda x, n: torch.polygamma(n, x),
    "prod": _prod,
    "rdiv": lambda x, scalar, round_mode=None: torch.div(scalar, x, rounding_mode=round_mode),
    "repeat": lambda x, shape: x.repeat(*shape),
    "rpow": torch.pow,
    "squared_difference": lambda a, b: (a - b).square(),
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "subalpha": lambda a, b, alpha=1: a - alpha * b,
}

GOLDEN: dict[str, Golden] = {
    **{f"{name}_bw": _gradient_of(forward) for name, forward in _FORWARD.items()},
    "assign_bw": _assign,
    "clamp_bw": _gradient_of(_clamp, 1),
    "clip_bw": _gradient_of(_clamp, 1),
    "where_bw": _where,
}
