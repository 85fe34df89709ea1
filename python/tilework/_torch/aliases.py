"""Inputs that share memory. It matters only if the model writes to one of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch

from tilework import _tensors


class Window(NamedTuple):
    """Where an input lies in the flat tensor that stands for its group."""

    input: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


Groups = tuple[tuple[Window, ...], ...]


def find_groups(tensors: Sequence[torch.Tensor], updated: Sequence[int]) -> Groups:
    """The sets of inputs whose spans of memory overlap, where one of a set is written."""
    spans = sorted(
        (tensor.data_ptr(), tensor.data_ptr() + _extent(tensor) * tensor.element_size(), index)
        for index, tensor in enumerate(tensors)
        if tensor.numel()
    )
    members: dict[int, list[int]] = defaultdict(list)
    first = reach = 0
    for start, end, index in spans:
        first = start if start >= reach else first
        reach = max(reach, end)
        members[first].append(index)
    return tuple(
        sorted(
            _windows(tensors, indexes)
            for indexes in members.values()
            if len(indexes) > 1 and not set(indexes).isdisjoint(updated)
        )
    )


def _windows(tensors: Sequence[torch.Tensor], indexes: list[int]) -> tuple[Window, ...]:
    first = tensors[indexes[0]]
    kinds = {(tensors[i].dtype, tensors[i].untyped_storage().data_ptr()) for i in indexes}
    if len(kinds) > 1:
        raise NotImplementedError(
            f"the model writes to one of the inputs {sorted(indexes)}, which share memory but are "
            "not views of one tensor with one dtype; clone one"
        )
    offsets = (tensors[index].storage_offset() - first.storage_offset() for index in indexes)
    return tuple(
        Window(index, tuple(tensors[index].shape), tensors[index].stride(), int(offset))
        for index, offset in zip(indexes, offsets, strict=True)
    )


def _extent(tensor: torch.Tensor | Window) -> int:
    strides = tensor.strides if isinstance(tensor, Window) else tensor.stride()
    return 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, strides, strict=True))


def join(tensors: Sequence[torch.Tensor], groups: Groups, share: bool) -> list[torch.Tensor]:
    """The inputs outside `groups`, then a flat tensor for each group: its memory, or a new one."""
    grouped = {window.input for group in groups for window in group}
    joined = [tensor for index, tensor in enumerate(tensors) if index not in grouped]
    for group in groups:
        first, length = tensors[group[0].input], max(w.offset + _extent(w) for w in group)
        if share:
            joined.append(first.as_strided((length,), (1,)))
        else:
            joined.append(_tensors.empty((_tensors.dtype_name(first.dtype), (length,))))
    return joined


def split(joined: Sequence[torch.Tensor], groups: Groups) -> list[torch.Tensor]:
    """Undoes `join` inside a trace."""
    count = len(joined) - len(groups)
    views = {
        window.input: flat.as_strided(window.shape, window.strides, window.offset)
        for flat, group in zip(joined[count:], groups, strict=True)
        for window in group
    }
    others = iter(joined[:count])
    return [views[i] if i in views else next(others) for i in range(count + len(views))]
