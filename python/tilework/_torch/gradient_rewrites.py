"""Gradients that PyTorch computes by kernels of its own and does not decompose."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from tilework._torch.image_rewrites import IMAGE_REWRITES, grid_sample

aten = torch.ops.aten
_BICUBIC = 2


def _pulled_back(function: Callable[..., Any], gradient: Tensor, *inputs: Tensor) -> list[Tensor]:
    """Autograd's gradients of a rewrite, computed in float32."""
    pull = torch.func.vjp(function, *(x.float() for x in inputs))[1]
    return [each.to(x.dtype) for each, x in zip(pull(gradient.float()), inputs, strict=True)]


def _average_pool3d(gradient: Tensor, x: Tensor, *window: Any) -> list[Tensor]:
    return _pulled_back(lambda x: IMAGE_REWRITES[aten.avg_pool3d.default](x, *window), gradient, x)


def _adaptive_average_pool3d(gradient: Tensor, x: Tensor) -> list[Tensor]:
    pool = IMAGE_REWRITES[aten._adaptive_avg_pool3d.default]
    return _pulled_back(lambda x: pool(x, gradient.shape[-3:]), gradient, x)


def _max_pool3d(gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
    zeros = torch.zeros_like(x.flatten(-3), dtype=torch.float32)
    sums = zeros.scatter_add(-1, rest[-1].flatten(-3), gradient.flatten(-3).float())
    return sums.reshape(x.shape).to(x.dtype)


def _grid_sample(
    gradient: Tensor, x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool, _: Any
) -> list[Tensor]:
    sample = decomposition_table[aten.grid_sampler_2d.default] if mode == _BICUBIC else grid_sample
    return _pulled_back(lambda x, grid: sample(x, grid, mode, padding, corners), gradient, x, grid)


def _slopes_of_norm(gaps: Tensor, p: float, norms: Tensor) -> Tensor:
    """A norm of zero has slopes of zero."""
    if p in (0, 1):
        return gaps.sign() * p
    if p == float("inf"):
        return gaps.sign() * (gaps.abs() == norms)
    return torch.where(gaps == 0, 0, gaps.sign() * (gaps.abs() / norms) ** (p - 1))


def _all_distances(
    gradient: Tensor, first: Tensor, second: Tensor, p: float, distances: Tensor
) -> Tensor:
    gaps = first.unsqueeze(-2) - second.unsqueeze(-3)
    return (gradient[..., None] * _slopes_of_norm(gaps, p, distances[..., None])).sum(-2)


def _distances_between_rows(gradient: Tensor, rows: Tensor, p: float, distances: Tensor) -> Tensor:
    first, second = torch.triu_indices(len(rows), len(rows), 1)
    shares = gradient[:, None] * _slopes_of_norm(rows[first] - rows[second], p, distances[:, None])
    return torch.zeros_like(rows).index_add(0, first, shares).index_add(0, second, -shares)


def _masked_scatter(gradient: Tensor, mask: Tensor, sizes: Sequence[int]) -> Tensor:
    gradient, mask = torch.broadcast_tensors(gradient, mask)
    count = math.prod(sizes)
    places = torch.nonzero_static(mask.flatten(), size=count, fill_value=mask.numel())
    return torch.constant_pad_nd(gradient.flatten(), [0, 1])[places].reshape(sizes)


def _weight_norm(
    gradient: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    others = [axis for axis in range(v.dim()) if axis != dim % v.dim()]
    along = gradient * v
    of_g = (along.sum(others, keepdim=True) if others else along) / norms
    return (g / norms * (gradient - v * (of_g / norms))).to(v.dtype), of_g.to(g.dtype)


GRADIENT_REWRITES: dict[torch._ops.OpOverload, Callable[..., Any]] = {
    aten._adaptive_avg_pool3d_backward.default: _adaptive_average_pool3d,
    aten._cdist_backward.default: _all_distances,
    aten._pdist_backward.default: _distances_between_rows,
    aten._weight_norm_interface_backward.default: _weight_norm,
    aten.adaptive_max_pool3d_backward.default: _max_pool3d,
    aten.avg_pool3d_backward.default: _average_pool3d,
    aten.grid_sampler_2d_backward.default: _grid_sample,
    aten.grid_sampler_3d_backward.default: _grid_sample,
    aten.masked_scatter_backward.default: _masked_scatter,
    aten.max_pool3d_with_indices_backward.default: _max_pool3d,
}
