"""Bags of embeddings, whose results' shapes depend on strides, and renormed embeddings."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
_SUM, _MEAN, _MAX = range(3)


def _bag_of_each(indices: Tensor, offsets: Tensor, bags: int, padding_idx: int) -> Tensor:
    """An index that belongs to no bag gets a spare one, after the others."""
    positions = torch.arange(len(indices))
    bag = torch.searchsorted(offsets.long(), positions, right=True) - 1
    return bag.masked_fill(indices == padding_idx, bags) if padding_idx >= 0 else bag


def _sizes(bag: Tensor, bags: int) -> Tensor:
    return bag.new_zeros(bags + 1).index_add(0, bag, torch.ones_like(bag))


def _embedding_bag(
    op: Callable[..., Any],
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> list[Tensor]:
    settings = mode, sparse, per_sample_weights, include_last_offset, padding_idx
    _, *examples = op(weight, indices, offsets, scale_grad_by_freq, *settings)
    bags = len(offsets) - include_last_offset
    bag, rows = _bag_of_each(indices, offsets, bags, padding_idx), weight.index_select(0, indices)
    sizes = largest = _sizes(bag, bags)
    result = rows.new_zeros(bags + 1, weight.shape[1], dtype=torch.float32)
    rows = rows.float()
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[:, None]
    if mode == _MAX:
        result = result.index_reduce(0, bag, rows, "amax", include_self=False)
        none = len(indices)
        places = torch.where(rows == result[bag], torch.arange(none)[:, None], none)
        first = places.new_full(result.shape, none).index_reduce(0, bag, places, "amin")
        largest = torch.constant_pad_nd(indices, [0, 1])[first]
    else:
        result = result.index_add(0, bag, rows)
    if mode == _MEAN:
        result = result / sizes.clamp(min=1)[:, None]
    others = zip((_bag_of_each(indices, offsets, bags, -1), sizes, largest), examples, strict=True)
    return [result[:bags].to(weight.dtype), *(x[: len(like)].to(like.dtype) for x, like in others)]


def _spread(gradient: Tensor, bag: Tensor) -> Tensor:
    return torch.constant_pad_nd(gradient, [0, 0, 0, 1]).index_select(0, bag)


def _embedding_bag_backward(
    gradient: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _offset2bag: Tensor,
    _bag_size: Tensor,
    largest: Tensor,
    num_weights: int,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Tensor | None,
    padding_idx: int = -1,
) -> Any:
    if scale_grad_by_freq or sparse:
        return NotImplemented
    bags, zeros = len(gradient), gradient.new_zeros(num_weights, gradient.shape[1])
    bag = _bag_of_each(indices, offsets, bags, padding_idx)
    sizes = _sizes(bag, bags)[:bags, None]
    if mode == _MAX:
        return zeros.scatter_add(0, largest.long(), gradient.masked_fill(sizes == 0, 0))
    rows = _spread(gradient / sizes.clamp(min=1) if mode == _MEAN else gradient, bag)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[:, None]
    return zeros.index_add(0, indices, rows)


def _sample_weights_backward(
    gradient: Tensor,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _offset2bag: Tensor,
    _mode: int,
    padding_idx: int = -1,
) -> Tensor:
    bag = _bag_of_each(indices, offsets, len(gradient), padding_idx)
    return (_spread(gradient, bag) * weight.index_select(0, indices)).sum(1)


def _renorm(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    rows = weight[indices]
    norms = torch.linalg.vector_norm(rows, norm_type, -1, keepdim=True)
    shrunk = torch.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    return weight.index_put([indices], shrunk)


EMBEDDING_REWRITES: dict[torch._ops.OpOverload, Callable[..., Any]] = {
    **{
        op: partial(_embedding_bag, op)
        for op in (aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
    },
    aten._embedding_bag_backward.default: _embedding_bag_backward,
    aten._embedding_bag_per_sample_weights_backward.default: _sample_weights_backward,
    aten.embedding_renorm.default: _renorm,
}
