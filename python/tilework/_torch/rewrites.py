"""Decompositions of our own, for ops whose rows cannot know enough or that PyTorch leaves whole."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

aten = torch.ops.aten


def _histogram(x: torch.Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Any:
    values = x.flatten().float()
    low: Any = min
    high: Any = max
    if min == max:  # the range then comes from the values
        low, high = values.aminmax() if len(values) else (low, high)
        low, high = low - 1.0 * (low == high), high + 1.0 * (low == high)
    places = ((values - low) * bins / (high - low)).clamp(0, bins - 1).nan_to_num().long()
    counted = ((values >= low) & (values <= high)).long()
    return counted.new_zeros(bins).scatter_add(0, places, counted).to(x.dtype)


def _first_nonzeros(x: torch.Tensor, size: int, fill_value: int = -1) -> torch.Tensor:
    if x.numel() == 0 or x.dim() == 0:
        return torch.full((size, x.dim()), fill_value)
    places = torch.searchsorted((x != 0).flatten().cumsum(0), torch.arange(size), right=True)
    along = [places // math.prod(x.shape[axis + 1 :]) % x.shape[axis] for axis in range(x.dim())]
    return torch.where(places[:, None] < x.numel(), torch.stack(along, 1), fill_value)


def _by_rank(
    choose: Callable[[torch.Tensor], torch.Tensor],
    x: torch.Tensor,
    dim: int = -1,
    keepdim: bool = False,
) -> list[torch.Tensor]:
    """`choose` takes sorted lines along the last axis, and gives a place in each."""
    values, indices = torch.atleast_1d(x).movedim(dim, -1).sort(stable=True)
    picked = [each.gather(-1, choose(values)) for each in (values, indices)]
    return [each.movedim(-1, dim) if keepdim and x.dim() else each[..., 0] for each in picked]


def _middle_number(lines: torch.Tensor) -> torch.Tensor:
    return ((~lines.isnan()).sum(-1, keepdim=True) - 1).clamp(min=0) // 2


def _last_of_longest_run(lines: torch.Tensor) -> torch.Tensor:
    places = torch.arange(lines.shape[-1])
    starts = torch.where(lines != lines.roll(1, -1), places, 0).cummax(-1).values
    return (places - starts).argmax(-1, keepdim=True)


def _trilinear(*arguments: Any) -> torch.Tensor:
    """Three tensors, the axes that each lacks, and the axes that are summed."""
    tensors, lacking, summed = arguments[:3], arguments[3:6], arguments[6]
    rank = tensors[0].dim() + len(lacking[0])

    def without(axes: list[int]) -> list[int]:
        return sorted(set(range(rank)) - {axis % rank for axis in axes})

    operands = itertools.chain(*zip(tensors, map(without, lacking), strict=True))
    return torch.einsum(*operands, without(summed))


def _random_leaky_relu(
    x: torch.Tensor,
    noise: torch.Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: torch.Generator | None = None,
) -> Any:
    if generator is not None:
        return NotImplemented
    if not training:
        return aten.leaky_relu(x, (lower + upper) / 2), noise
    slopes = torch.where(x <= 0, torch.rand_like(x) * (upper - lower) + lower, 1)
    return x * slopes, slopes


def _check_solvable(info: torch.Tensor, name: str, is_matrix: bool) -> None:
    aten._assert_async.msg((info == 0).all(), f"{name}: the matrix is singular")


def _checked(op: Any, *args: Any, check_errors: bool = False, **rest: Any) -> Any:
    if not check_errors:
        return NotImplemented
    results = op(*args, **rest)
    _check_solvable(results[-1], op.name().removeprefix("aten::"), False)
    return results


def _whole_linspace(op: Callable[..., Any], start: Any, end: Any, *args: Any, **rest: Any) -> Any:
    """PyTorch's kernel cuts the ends of a run of integers first, and its decomposition does not."""
    dtype = rest.get("dtype")
    if dtype is None or dtype.is_floating_point or dtype.is_complex:
        return NotImplemented
    ends = (x.to(dtype) if torch.is_tensor(x) else int(x) for x in (start, end))
    return op(*ends, *args, **rest)


def _all_distances(
    first: torch.Tensor, second: torch.Tensor, p: float, compute_mode: int | None
) -> Any:
    return aten.linalg_vector_norm(first.unsqueeze(-2) - second.unsqueeze(-3), p, [-1])


def _distances_between_rows(rows: torch.Tensor, p: float = 2) -> Any:
    first, second = torch.triu_indices(len(rows), len(rows), 1)
    return aten.linalg_vector_norm(rows[first] - rows[second], p, [-1])


# Each is traced, on tensors with PyTorch's real strides and no values, before the op's row is
# tried. It may return NotImplemented. A call of the same op inside it goes to the row.
REWRITES: dict[torch._ops.OpOverload, Callable[..., Any]] = {
    aten.histc.default: _histogram,
    # In place and without `p`, the tensor does not hold the probabilities.
    aten.bernoulli_.float: lambda x, p=0.5, **rest: torch.bernoulli(x, p, **rest),
    aten._cdist_forward.default: _all_distances,
    aten._pdist_forward.default: _distances_between_rows,
    torch.ops.prims.convert_element_type.default: lambda a, dtype: a.to(dtype, copy=True),
    aten._efficientzerotensor.default: torch.zeros,
    aten._linalg_check_errors.default: _check_solvable,
    aten._linalg_solve_ex.default: partial(_checked, aten._linalg_solve_ex.default),
    aten._neg_view.default: torch.neg,
    aten._trilinear.default: _trilinear,
    aten.linalg_inv_ex.default: partial(_checked, aten.linalg_inv_ex.default),
    aten.mode.default: partial(_by_rank, _last_of_longest_run),
    aten.nanmedian.default: lambda x: _by_rank(_middle_number, x.flatten())[0],
    aten.nanmedian.dim: partial(_by_rank, _middle_number),
    aten.nonzero_static.default: _first_nonzeros,
    aten.rrelu_with_noise_functional.default: _random_leaky_relu,
    **{
        op: partial(_whole_linspace, op)
        for op in (
            aten.linspace.Tensor_Tensor,
            aten.linspace.Tensor_Scalar,
            aten.linspace.Scalar_Tensor,
        )
    },
}
