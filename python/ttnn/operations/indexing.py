"""`tensor[...]`, spelled as a slice and a squeeze."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from ttnn._schemas import OPERATIONS

if TYPE_CHECKING:
    from ttnn._tensor import Tensor


def _one_per_dimension(key: Any, rank: int) -> list[Any]:
    items = list(key) if isinstance(key, tuple | list) else [key]
    ellipses = [place for place, item in enumerate(items) if item is ...]
    if len(ellipses) > 1:
        raise ValueError("Only one ellipsis ('...') is allowed in a slice")
    missing = rank - len(items) + len(ellipses)
    if missing < 0:
        raise IndexError(f"Too many indices for tensor of dimension {rank}")
    place = ellipses[0] if ellipses else len(items)
    items[place : place + 1] = [slice(None)] * missing
    return items


def getitem(tensor: Tensor, key: Any) -> Tensor:
    """Takes ints, whose dimensions are dropped, slices and one ellipsis."""
    shape = list(tensor.shape)
    starts, ends, steps, dropped = [], [], [], []
    for dim, (item, size) in enumerate(
        zip(_one_per_dimension(key, len(shape)), shape, strict=True)
    ):
        if isinstance(item, int):
            if not -size <= item < size:
                raise IndexError(
                    f"Index {item} is out of bounds for dimension {dim} of size {size}"
                )
            dropped.append(dim)
            item = slice(item % size, item % size + 1)
        elif not isinstance(item, slice):
            raise TypeError(f"Invalid slice type: {type(item).__name__}; use ints, slices and ...")
        starts.append(0 if item.start is None else operator.index(item.start))
        ends.append(size if item.stop is None else operator.index(item.stop))
        steps.append(1 if item.step is None else operator.index(item.step))
    result: Tensor = OPERATIONS["slice"](tensor, starts, ends, steps)
    return OPERATIONS["squeeze"](result, dropped) if dropped else result
