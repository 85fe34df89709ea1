"""Complex numbers as pairs of floats.

The C graph holds a complex tensor as what `view_as_real` gives, so that op and its inverse are
free, and the others are spelled out between them.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from tilework._torch.decompose import Recipe, RefusalError
from tilework._torch.nodes import examples_of, row_name

Parts = tuple[Tensor, Tensor]

_LONGEST_WHOLE_TRANSFORM = 1024
_LARGEST_PRIME_FACTOR = 4096


def is_complex(value: object) -> bool:
    return isinstance(value, complex) or (isinstance(value, Tensor) and value.is_complex())


def touches_complex(node: Node) -> bool:
    return any(is_complex(each) for n in (node, *node.all_input_nodes) for each in examples_of(n))


def complex_recipe(op: OpOverload) -> Recipe | None:
    if op.namespace != "aten" or op._schema.is_mutable or op is torch.ops.aten.view.dtype:
        return None
    name = row_name(op)
    if name in _LINEAR or name.removesuffix("_copy") in _LINEAR:
        return _bound(_part_by_part, op)
    return _bound(_product, op) if name in _PRODUCTS else _OTHERS.get(name)


@functools.cache
def _bound(recipe: Callable[..., Any], op: OpOverload) -> Recipe:
    return functools.partial(recipe, op)


def _part(value: Any, index: int) -> Any:
    if isinstance(value, list):
        return [_part(item, index) for item in value]
    if not isinstance(value, Tensor):
        return value.imag if index else value.real
    if value.is_complex():
        return torch.view_as_real(value).select(-1, index)
    return torch.zeros_like(value) if index else value


def _parts(value: Any) -> Parts:
    return _part(value, 0), _part(value, 1)


def _joined(real: Tensor, imaginary: Tensor) -> Tensor:
    wide = torch.promote_types(real.dtype, torch.float32)
    pairs = torch.stack(torch.broadcast_tensors(real.to(wide), imaginary.to(wide)), -1)
    return torch.view_as_complex(pairs.contiguous())


def _part_by_part(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    named = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    if any(map(is_complex, tree_leaves([named[key] for key in named.keys() - _OPERANDS]))):
        return NotImplemented
    if dtype := named.get("dtype"):
        if not dtype.is_complex:
            return NotImplemented
        named["dtype"] = dtype.to_real()

    def apply(index: int) -> Any:
        own = {key: _part(v, index) if key in _OPERANDS else v for key, v in named.items()}
        return op(*list(own.values())[: len(args)], **{key: own[key] for key in kwargs})

    real, imaginary = apply(0), apply(1)
    if isinstance(real, Tensor):
        return _joined(real, imaginary)
    return list(map(_joined, real, imaginary))


def _product(op: Callable[..., Any], left: Tensor, right: Any) -> Tensor:
    (a, b), (c, d) = _parts(left), _parts(right)
    if not is_complex(right):
        return _joined(op(a, c), op(b, c))
    if not is_complex(left):
        return _joined(op(a, c), op(a, d))
    return _joined(op(a, c) - op(b, d), op(a, d) + op(b, c))


def _reciprocal(z: Tensor) -> Tensor:
    real, imaginary = _parts(z)
    size = torch.hypot(real, imaginary)  # its square could overflow
    return _joined(real / size / size, -imaginary / size / size)


def _divide(left: Tensor, right: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode:
        return NotImplemented
    if is_complex(right):
        return left * (_reciprocal(right) if isinstance(right, Tensor) else 1 / right)
    return _joined(*(part / right for part in _parts(left)))


def _convert(x: Tensor, dtype: torch.dtype | None = None, **_storage: Any) -> Tensor:
    real, imaginary = _parts(x)
    dtype = dtype or x.dtype
    if dtype.is_complex:
        return _joined(real.to(dtype.to_real()), imaginary)
    return (real != 0) | (imaginary != 0) if dtype == torch.bool else real.to(dtype)


def _polar(size: Tensor, angle: Tensor) -> Tensor:
    return _joined(size * angle.cos(), size * angle.sin())


def _conjugate(z: Tensor) -> Tensor:
    return _joined(_part(z, 0), -_part(z, 1))


def _sign(z: Tensor) -> Tensor:
    size = torch.hypot(*_parts(z))
    return _joined(*(torch.where(size == 0, 0, part / size) for part in _parts(z)))


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Tensor | complex):
        return NotImplemented
    return _polar(base.abs() ** exponent, base.angle() * exponent)


def _roots_of_unity(rows: int, columns: int, length: int, sign: int) -> Parts:
    """Whole turns go before the rounding, and the angle stays within half a turn."""
    steps = (torch.arange(rows)[:, None] * torch.arange(columns) + length // 2) % length
    angles = (steps - length // 2).float() * (sign * 2 * math.pi / length)
    return angles.cos(), angles.sin()


def _times(op: Callable[..., Tensor], real: Tensor, imaginary: Tensor | None, by: Parts) -> Parts:
    cos, sin = by
    if imaginary is None:
        return op(real, cos), op(real, sin)
    return op(real, cos) - op(imaginary, sin), op(real, sin) + op(imaginary, cos)


def _fourier(real: Tensor, imaginary: Tensor | None, sign: int, kept: int) -> Parts:
    """The first `kept` frequencies along the last axis, by matmuls. A long axis is split in two."""
    length = real.shape[-1]
    rows = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    if length <= _LONGEST_WHOLE_TRANSFORM or rows == 1:
        if length > _LARGEST_PRIME_FACTOR:
            raise RefusalError(f"a length may have no prime factor above {_LARGEST_PRIME_FACTOR}")
        return _times(torch.matmul, real, imaginary, _roots_of_unity(length, kept, length, sign))

    def folded(part: Tensor) -> Tensor:
        return torch.unflatten(part, -1, (rows, length // rows)).mT

    parts = _fourier(folded(real), None if imaginary is None else folded(imaginary), sign, rows)
    real, imaginary = _times(torch.mul, *parts, _roots_of_unity(length // rows, rows, length, sign))
    real, imaginary = _fourier(real.mT, imaginary.mT, sign, length // rows)
    return real.mT.flatten(-2)[..., :kept], imaginary.mT.flatten(-2)[..., :kept]


def _transform(
    real: Tensor, imaginary: Tensor | None, dim: int, normalization: int, sign: int, kept: int = 0
) -> Parts:
    """`normalization` counts the square roots of the length that the result is divided by."""
    length = real.shape[dim]
    imaginary = None if imaginary is None else imaginary.transpose(dim, -1).float()
    parts = _fourier(real.transpose(dim, -1).float(), imaginary, sign, kept or length)
    scale = length ** (-normalization / 2)
    real, imaginary = ((part * scale if scale != 1 else part).transpose(dim, -1) for part in parts)
    return real, imaginary


def _transform_all(parts: Parts, dims: Sequence[int], normalization: int, sign: int) -> Parts:
    for dim in dims:
        parts = _transform(*parts, dim, normalization, sign)
    return parts


def _from_complex(z: Tensor, dims: Sequence[int], normalization: int, forward: bool) -> Tensor:
    return _joined(*_transform_all(_parts(z), dims, normalization, -1 if forward else 1))


def _from_real(x: Tensor, dims: Sequence[int], normalization: int, one_sided: bool) -> Tensor:
    *others, last = dims
    parts = _transform(x, None, last, normalization, -1, one_sided * (x.shape[last] // 2 + 1))
    return _joined(*_transform_all(parts, others, normalization, -1))


def _to_real(z: Tensor, dims: Sequence[int], normalization: int, length: int) -> Tensor:
    *others, last = dims

    def mirrored(part: Tensor, sign: int) -> Tensor:
        inner = part.narrow(last, min(length // 2, 1), (length - 1) // 2)
        return torch.cat([part.narrow(last, 0, length // 2 + 1), inner.flip(last) * sign], last)

    real, imaginary = _transform_all(_parts(z), others, normalization, 1)
    return _transform(mirrored(real, 1), mirrored(imaginary, -1), last, normalization, 1)[0]


# These do the same to both parts of the arguments in _OPERANDS.
_LINEAR = {
    *("_unsafe_view", "alias", "clone", "copy", "detach", "diagonal", "expand"),
    *("lift_fresh", "permute", "select", "slice", "split", "split_with_sizes", "squeeze", "t"),
    *("transpose", "unbind", "unfold", "unsqueeze", "view"),
    *("cat", "constant_pad_nd", "flip", "repeat", "roll", "stack", "tril", "triu"),
    *("gather", "index", "index_put", "index_select", "masked_fill", "where"),
    *("select_backward", "select_scatter", "slice_backward", "slice_scatter"),
    *("add", "cumsum", "mean", "neg", "rsub", "sub", "sum"),
    *("empty", "empty_like", "fill", "full", "full_like", "new_empty", "new_full", "new_zeros"),
    *("scalar_tensor", "zeros", "zeros_like"),
}
_OPERANDS = {"fill_value", "grad_output", "other", "s", "self", "src", "tensors", "value", "values"}
_PRODUCTS = {"bmm", "dot", "mm", "mul", "mv"}
_OTHERS: dict[str, Recipe] = {
    "_conj": _conjugate,
    "_conj_physical": _conjugate,
    "_fft_c2c": _from_complex,
    "_fft_c2r": _to_real,
    "_fft_r2c": _from_real,
    "_to_copy": _convert,
    "abs": lambda z: torch.hypot(*_parts(z)),
    "angle": lambda z: torch.atan2(_part(z, 1), _part(z, 0)),
    "complex": _joined,
    "div": _divide,
    "exp": lambda z: _polar(_part(z, 0).exp(), _part(z, 1)),
    "polar": _polar,
    "pow": _power,
    "reciprocal": _reciprocal,
    "sgn": _sign,
}
