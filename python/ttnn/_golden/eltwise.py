"""The unary, binary and ternary ops."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ttnn._golden import Golden

Operand = Tensor | float


def _taking(function: Golden, *names: str, **defaults: object) -> Golden:
    """Takes what follows the tensor by position or by name, and drops a card's options."""

    def golden(input_tensor: Any, *values: Any, **options: Any) -> Any:
        wanted = list(dict.fromkeys([*names, *defaults]))
        given = defaults | options | dict(zip(wanted, values, strict=False))
        return function(input_tensor, *(given[name] for name in wanted))

    return golden


def _named(source: object, names: str) -> dict[str, Golden]:
    return {name: getattr(source, name) for name in names.split()}


def _like(value: Operand, other: Tensor) -> Tensor:
    return value if isinstance(value, Tensor) else torch.tensor(value, dtype=other.dtype)


def _gate(activation: Callable[[Tensor], Tensor]) -> Golden:
    return _taking(lambda x, dim: x.chunk(2, dim)[0] * activation(x.chunk(2, dim)[1]), dim=-1)


def _normalize(x: Tensor, dims: tuple[int, ...]) -> Tensor:
    return (x - x.mean(dims, keepdim=True)) / x.std(dims, correction=0, keepdim=True)


def _in_float32(function: Golden) -> Golden:
    """For formulas of several steps, which bfloat16 would round one by one."""
    return lambda x, *rest: (
        function(x.float(), *rest).to(x.dtype) if x.dtype == torch.bfloat16 else function(x, *rest)
    )


def _polyval(x: Tensor, coeffs: list[float]) -> Tensor:
    return torch.stack([c * x**power for power, c in enumerate(reversed(coeffs))]).sum(0)


def _rotate90(x: Tensor) -> Tensor:
    return torch.stack([-x[..., 1::2], x[..., 0::2]], -1).flatten(-2)


def _bcast(a: Tensor, b: Tensor, math_op: Any, dim: Any) -> Any:
    first = b[..., : 1 if "H" in dim.name else None, : 1 if "W" in dim.name else None]
    return getattr(torch, math_op.name.lower())(a, first)


def _logical_right_shift(a: Tensor, b: Tensor) -> Tensor:
    return ((a.long() % 2**32) >> b).to(torch.int32)


_PLAIN: dict[str, Golden] = _named(
    torch,
    """abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh deg2rad digamma erf
    erfc erfinv exp exp2 expm1 floor frac i0 isfinite isinf isnan isneginf isposinf
    lgamma log log10 log1p log2 logical_not neg rad2deg reciprocal relu rsqrt
    sigmoid sign signbit sin sinh sqrt square tan tanh trunc""",
)
_PLAIN |= _named(functional, "gelu hardsigmoid hardswish mish relu6 silu softsign")
_PLAIN |= {
    "alt_complex_rotate90": _rotate90,
    "cbrt": _in_float32(lambda x: x.sign() * x.abs() ** (1 / 3)),
    "eqz": lambda x: x == 0,
    "gez": lambda x: x >= 0,
    "gtz": lambda x: x > 0,
    "hardmish": _in_float32(lambda x: x * (x + 2.8).clamp(0, 5) / 5),
    "i1": torch.special.i1,
    "identity": torch.clone,
    "lez": lambda x: x <= 0,
    "log_sigmoid": functional.logsigmoid,
    "logical_not_": Tensor.logical_not_,
    "ltz": lambda x: x < 0,
    "multigammaln": _in_float32(lambda x: torch.special.multigammaln(x, 4)),
    "nez": lambda x: x != 0,
    "normalize_global": lambda x: _normalize(x, (0, 1, 2, 3)),
    "normalize_hw": lambda x: _normalize(x, (2, 3)),
    "sigmoid_accurate": torch.sigmoid,
    "std_hw": lambda x: x.std((2, 3), correction=0, keepdim=True),
    "swish": functional.silu,
    "tanhshrink": _in_float32(functional.tanhshrink),
    "var_hw": lambda x: x.var((2, 3), correction=0, keepdim=True),
}

_UNARY = {name: _taking(function) for name, function in _PLAIN.items()} | {
    "celu": _taking(functional.celu, alpha=1.0),
    "clamp": _taking(torch.clamp, min=None, max=None),
    "clip": _taking(torch.clamp, min=None, max=None),
    "elu": _taking(functional.elu, alpha=1.0),
    "fill": _taking(torch.full_like, "fill_value"),
    "geglu": _gate(functional.gelu),
    "glu": _gate(torch.sigmoid),
    "hardshrink": _taking(functional.hardshrink, lambd=0.5),
    "hardtanh": _taking(torch.clamp, min_val=-1.0, max_val=1.0),
    "heaviside": _taking(lambda x, value: torch.heaviside(x, _like(value, x)), "value"),
    "leaky_relu": _taking(functional.leaky_relu, negative_slope=0.01),
    "logit": _taking(_in_float32(torch.logit), eps=None),
    "polygamma": _taking(lambda x, k: torch.polygamma(k, x), "k"),
    "polyval": _taking(_in_float32(_polyval), "coeffs"),
    "pow": _taking(torch.pow, "exponent"),
    "rdiv": _taking(
        _in_float32(lambda x, value, mode: torch.div(_like(value, x), x, rounding_mode=mode)),
        "value",
        round_mode=None,
    ),
    "reglu": _gate(torch.relu),
    "relu_max": _taking(lambda x, limit: x.clamp(max=limit).relu(), "upper_limit"),
    "relu_min": _taking(torch.clamp, "lower_limit"),
    "round": _taking(lambda x, decimals: x.round(decimals=decimals or 0), decimals=0),
    "rpow": _taking(lambda x, base: base**x, "exponent"),
    "selu": _taking(
        _in_float32(lambda x, scale, alpha: scale * functional.elu(x, alpha)),
        scale=1.0507,
        alpha=1.67326,
    ),
    "softplus": _taking(functional.softplus, beta=1.0, threshold=20.0),
    "softshrink": _taking(functional.softshrink, lambd=0.5),
    "swiglu": _gate(functional.silu),
    "threshold": _taking(torch.threshold, "threshold", "value"),
    "tril": _taking(torch.tril, diagonal=0),
    "triu": _taking(torch.triu, diagonal=0),
}

_ACTIVATIONS = {
    "abs_int32": "abs",
    "add_unary_sfpu": "add",
    "clamp_tss": "clamp",
    "div_unary_sfpu": "divide",
    "left_shift": "bitwise_left_shift",
    "logical_not_unary": "logical_not",
    "mul_unary_sfpu": "multiply",
    "power": "pow",
    "prelu_sfpu": "prelu",
    "recip": "reciprocal",
    "right_shift": "bitwise_right_shift",
    "sub_unary_sfpu": "subtract",
    "where_tss": "where",
}


def activate(x: Any, activations: Iterable[Any] | None) -> Any:
    """Fused activations, in any spelling. None among them changes nothing."""
    for activation in activations or ():
        if activation is None:
            continue
        kind, *numbers = activation if isinstance(activation, tuple) else (activation,)
        op_type = getattr(kind, "op_type", kind)
        name = str(getattr(op_type, "name", op_type)).lower().removesuffix("_approx")
        golden = GOLDEN[_ACTIVATIONS.get(name, name.removeprefix("unary_"))]
        x = golden(x, *getattr(kind, "params", numbers)).to(x.dtype)
    return x


def _binary(function: Golden) -> Golden:
    def golden(input_tensor_a: Any, input_tensor_b: Any, *_: object, **options: Any) -> Any:
        a = activate(input_tensor_a, options.get("input_tensor_a_activations"))
        b = activate(input_tensor_b, options.get("input_tensor_b_activations"))
        return activate(function(a, b), options.get("activations"))

    return golden


def _of_tensors(function: Golden) -> Golden:
    return lambda a, b: function(a, _like(b, a))


_BINARY: dict[str, Golden] = _named(
    torch,
    """add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    divide eq gcd ge gt hypot lcm le lt mul multiply ne nextafter rsub sub subtract
    xlogy""",
)
_BINARY |= {
    name: _of_tensors(function)
    for name, function in _named(
        torch, "ldexp logaddexp logaddexp2 logical_and logical_or logical_xor maximum minimum"
    ).items()
}
_BINARY |= {
    "bias_gelu": lambda a, b: functional.gelu(a + b),
    "div_no_nan": lambda a, b: torch.where(_like(b, a) == 0, 0, a / b),
    "floor_div": _in_float32(torch.floor_divide),
    "fmod": _in_float32(torch.fmod),
    "logical_left_shift": torch.bitwise_left_shift,
    "logical_right_shift": _logical_right_shift,
    "outer": lambda a, b: torch.outer(a.flatten(), b.flatten()),
    "prelu": lambda a, b: functional.prelu(a, torch.as_tensor(b, dtype=a.dtype).flatten()),
    "remainder": _in_float32(torch.remainder),
    "squared_difference": lambda a, b: (a - b).square(),
}
_IN_PLACE = """add bias_gelu divide ldexp logaddexp logaddexp2 mul multiply rsub squared_difference
    sub subtract"""
_BINARY |= {f"{name}_": _BINARY[name] for name in _IN_PLACE.split()} | {"div_": torch.divide}
# Upstream's tests rely on these overwriting their first operand.
_BINARY |= {
    name: _of_tensors(function)
    for name, function in _named(
        Tensor, "eq_ ge_ gt_ le_ lt_ ne_ logical_and_ logical_or_ logical_xor_"
    ).items()
}

_B, _C = "input_tensor_b", "input_tensor_c"
_where = _taking(lambda a, b, c: torch.where(a != 0, b, c), "true_value", "false_value")

GOLDEN: dict[str, Golden] = (
    _UNARY
    | {name: _binary(function) for name, function in _BINARY.items()}
    | {
        "addalpha": _taking(lambda a, b, alpha: torch.add(a, b, alpha=alpha), _B, alpha=1.0),
        "addcdiv": _taking(lambda a, b, c, v: torch.addcdiv(a, b, c, value=v), _B, _C, value=1),
        "addcmul": _taking(lambda a, b, c, v: torch.addcmul(a, b, c, value=v), _B, _C, value=1),
        "bcast": _taking(_bcast, "input_b", "math_op", "dim"),
        "div": _taking(
            _in_float32(lambda a, b, mode: torch.div(a, b, rounding_mode=mode)), _B, round_mode=None
        ),
        "experimental.where": _where,
        "isclose": _taking(torch.isclose, _B, rtol=1e-5, atol=1e-8, equal_nan=False),
        "lerp": _taking(_in_float32(lambda a, b, c: a + c * (b - a)), _B, _C),
        "mac": _taking(_in_float32(lambda a, b, c: a * b + c), _B, _C),
        "subalpha": _taking(lambda a, b, alpha: torch.sub(a, b, alpha=alpha), _B, alpha=1.0),
        "unary_chain": _taking(activate, "ops_chain"),
        "where": _where,
    }
)
