"""Describes lists, NumPy's arrays and PyTorch's tensors to the C library."""

from __future__ import annotations

import array
import functools
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tilework import _C, _dry_run, _tensors
from ttnn._values import DataType

_INTEGERS = (DataType.INT32, DataType.UINT32, DataType.UINT16, DataType.UINT8)


@functools.cache
def _share_threads_with_torch() -> None:
    _C.share_openmp()


def _instead_of_float64(dtype: DataType | None) -> str:
    """The C library has no float this wide."""
    if dtype is None:
        raise RuntimeError("ttnn.from_torch: a card has no float64; say which to use with dtype=")
    return "int64" if dtype in _INTEGERS else "float32"


def is_numpy(data: object) -> bool:
    return "numpy" in sys.modules and isinstance(data, sys.modules["numpy"].ndarray)


def of_numpy(data: Any) -> _tensors.Array:
    strides = [stride // data.itemsize for stride in data.strides]
    return data.ctypes.data, data.dtype.name, data.shape, strides


def of_tensor(data: Any, dtype: DataType | None) -> tuple[object, _tensors.Array]:
    """The owner of the memory, which the caller must keep, and its description."""
    if is_numpy(data):
        name = _instead_of_float64(dtype) if data.dtype.name == "float64" else data.dtype.name
        data = sys.modules["numpy"].require(data, name, ["C", "ALIGNED"])
        return data, of_numpy(data)

    import torch

    if isinstance(data, torch.Tensor) and (_dry_run.is_on() or _dry_run.is_result(data)):
        name, shape = _tensors.type_of(data)
        name = _instead_of_float64(dtype) if name == "float64" else name
        return None, (0, name, shape, _dense_strides(shape))

    _share_threads_with_torch()
    data = _tensors.readable(data, "the tensor of ttnn.from_torch")
    if data.dtype is torch.float64:
        data = data.to(getattr(torch, _instead_of_float64(dtype)))
    return data, _tensors.array_of(data)


def _dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _of_buffer(buffer: array.array[Any], shape: Sequence[int]) -> _tensors.Array:
    name = "int64" if buffer.typecode == "q" else "float32"
    return buffer.buffer_info()[0], name, shape, _dense_strides(shape)


def of_list(numbers: Iterable[float], dtype: DataType) -> tuple[object, _tensors.Array]:
    """Like `of_tensor`, for a flat list."""
    try:
        buffer: array.array[Any] = (
            array.array("q", map(int, numbers)) if dtype in _INTEGERS else array.array("f", numbers)
        )
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"the data must be one flat list of numbers for {dtype}: {error}") from None
    return buffer, _of_buffer(buffer, [len(buffer)])


def need_values(tensor: _C.TensorHandle, asker: str) -> None:
    if tensor._is_dry():
        raise _dry_run.refusal(asker)


def to_list(tensor: _C.TensorHandle, dtype: DataType) -> Any:
    """Nested lists, or one number for rank 0."""
    need_values(tensor, "Tensor.to_list or item")
    shape = tensor._shape()
    buffer = array.array("q" if dtype in _INTEGERS else "f", [0]) * max(math.prod(shape), 1)
    tensor._read(_of_buffer(buffer, shape))
    items: list[Any] = buffer.tolist()
    for axis in reversed(range(len(shape))):
        size = shape[axis]
        items = [items[i * size : (i + 1) * size] for i in range(math.prod(shape[:axis]))]
    return items[0]
