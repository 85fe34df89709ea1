"""Decompositions of our own, for ops whose rows cannot know enough or that PyTorch leaves whole."""

from collections.abc import Callable
from typing import Any

import torch


def _weight_norm_backward(
    gradient: torch.Tensor, v: torch.Tensor, g: torch.Tensor, norms: torch.Tensor, dim: int
) -> tuple[torch.Tensor, torch.Tensor]:
    others = [axis for axis in range(v.dim()) if axis != dim % v.dim()]
    along = gradient * v
    of_g = (along.sum(others, keepdim=True) if others else along) / norms
    return (g / norms * (gradient - v * (of_g / norms))).to(v.dtype), of_g.to(g.dtype)


def _histogram(x: torch.Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Any:
    if min >= max:  # the range then comes from the values
        return NotImplemented
    values = x.flatten().float()
    places = ((values - min) * bins / (max - min)).clamp(0, bins - 1).nan_to_num().long()
    counted = ((values >= min) & (values <= max)).long()
    return counted.new_zeros(bins).scatter_add(0, places, counted).to(x.dtype)


def _all_distances(
    first: torch.Tensor, second: torch.Tensor, p: float, compute_mode: int | None
) -> torch.Tensor:
    return torch.ops.aten.linalg_vector_norm(first.unsqueeze(-2) - second.unsqueeze(-3), p, [-1])


def _distances_between_rows(rows: torch.Tensor, p: float = 2) -> torch.Tensor:
    first, second = torch.triu_indices(len(rows), len(rows), 1)
    return torch.ops.aten.linalg_vector_norm(rows[first] - rows[second], p, [-1])


# Each is traced, on tensors with PyTorch's real strides and no values, before the op's row is
# tried. It may return NotImplemented. A call of the same op inside it goes to the row.
REWRITES: dict[torch._ops.OpOverload, Callable[..., Any]] = {
    torch.ops.aten.histc.default: _histogram,
    # In place and without `p`, the tensor does not hold the probabilities.
    torch.ops.aten.bernoulli_.float: lambda x, p=0.5, **rest: torch.bernoulli(x, p, **rest),
    torch.ops.aten._cdist_forward.default: _all_distances,
    torch.ops.aten._pdist_forward.default: _distances_between_rows,
    torch.ops.prims.convert_element_type.default: lambda a, dtype: a.to(dtype, copy=True),
    torch.ops.aten._weight_norm_interface_backward.default: _weight_norm_backward,
}
