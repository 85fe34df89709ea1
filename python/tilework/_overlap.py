"""Refuses memory that a program would write under one name and read under another."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from types import SimpleNamespace
from typing import Any

import numpy

# NumPy's exact test can take exponential time.
_MAX_WORK = 100_000


def check_apart(arrays: Sequence[Any], names: Sequence[str], written: Collection[int]) -> None:
    """`arrays` are NumPy's or PyTorch's, and `written` has indices. Interleaved views pass."""
    places = list(map(_place_of, arrays)) if written else []
    for index in written:
        for other, place in enumerate(places):
            if other != index and _overlap(places[index], place):
                raise ValueError(
                    f"the program may write to {names[index]}, whose memory overlaps that of "
                    f"{names[other]}; clone one of them"
                )


def check_views_apart(
    tensors: Sequence[Any], names: Sequence[str], written: Collection[int]
) -> None:
    """Quick for the many tensors of a model, because it compares only views of one storage."""
    groups = defaultdict(list)
    for index, tensor in enumerate(tensors if written else ()):
        groups[storage_of(tensor)].append(index)
    for storage, group in groups.items():
        if storage and len(group) > 1:
            check_apart(
                [tensors[index] for index in group],
                [names[index] for index in group],
                [place for place, index in enumerate(group) if index in written],
            )


def storage_of(tensor: Any) -> int:
    """Its address, or 0 if it has no memory here."""
    return tensor.untyped_storage().data_ptr() if tensor.is_cpu else 0


def _place_of(array: Any) -> Any:
    """An array over the same bytes, which is never read."""
    if isinstance(array, numpy.ndarray | numpy.generic):
        return array
    if not array.numel():
        return numpy.empty(0)
    size = array.element_size()
    interface = {
        "version": 3,
        "data": (array.data_ptr(), True),
        "typestr": f"|V{size}",
        "shape": tuple(array.shape),
        "strides": tuple(stride * size for stride in array.stride()),
    }
    return numpy.asarray(SimpleNamespace(__array_interface__=interface))


def _overlap(first: Any, second: Any) -> bool:
    try:
        return bool(numpy.shares_memory(first, second, _MAX_WORK))  # type: ignore[arg-type]
    except RuntimeError:  # NumPy's TooHardError
        return True
