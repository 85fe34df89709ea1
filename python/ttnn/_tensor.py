"""ttnn.Tensor, and the way from and to PyTorch."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from tilework import _C, _tensors
from ttnn._schemas import OPERATIONS
from ttnn.device import Device, _open_devices
from ttnn.operations.indexing import getitem
from ttnn.types import DataType, Layout, MemoryConfig, Shape, StorageType

if TYPE_CHECKING:
    import torch


def _call(name: str, /, *args: object, **kwargs: object) -> Tensor:
    result: Tensor = OPERATIONS[name](*args, **kwargs)
    return result


class Tensor(_C.TensorHandle):
    """Values in a card's format, on the host or on a device."""

    __slots__ = ("__weakref__",)

    @property
    def shape(self) -> Shape:
        return Shape(self._shape())

    @property
    def padded_shape(self) -> Shape:
        return Shape(self._padded_shape())

    @property
    def dtype(self) -> DataType:
        return DataType[self._dtype().upper()]

    @property
    def layout(self) -> Layout:
        return Layout[self._layout()]

    def get_dtype(self) -> DataType:
        return self.dtype

    def get_layout(self) -> Layout:
        return self.layout

    def memory_config(self) -> MemoryConfig:
        return MemoryConfig._of(self)

    def is_sharded(self) -> bool:
        return self.memory_config().is_sharded()

    def storage_type(self) -> StorageType:
        return StorageType.DEVICE if self._device_key() else StorageType.HOST

    def device(self) -> Device | None:
        """None on the host, and once the device is closed."""
        return _open_devices.get(self._device_key())

    def buffer_address(self) -> int:
        address = self._address()
        if address < 0:
            raise RuntimeError("Buffer is not allocated: the tensor is on the host, or was freed")
        return address

    def deallocate(self, force: bool = False) -> None:
        """Unlike `ttnn.deallocate`, this spares a buffer that another view holds."""
        _call("deallocate", self, force)

    def cpu(self, blocking: bool = True, cq_id: int | None = None) -> Tensor:
        return _call("from_device", self, blocking)

    def to(self, target: Device | Layout, mem_config: MemoryConfig | None = None) -> Tensor:
        if not isinstance(target, Layout):
            return _call("to_device", self, target, mem_config)
        if self._device_key():
            raise RuntimeError("Bring tensor to host before converting it, or use ttnn.to_layout")
        return _call("to_layout", self, target)

    def reshape(self, *shape: Any) -> Tensor:
        return _call("reshape", self, shape[0] if len(shape) == 1 else shape)

    def to_torch(self) -> torch.Tensor:
        return to_torch(self)

    def __add__(self, other: Tensor | float) -> Tensor:
        return _call("add", self, other)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return _call("subtract", self, other)

    def __mul__(self, other: Tensor | float) -> Tensor:
        return _call("multiply", self, other)

    def __matmul__(self, other: Tensor) -> Tensor:
        return _call("matmul", self, other)

    def __eq__(self, other: object) -> Any:
        return _call("eq", self, other) if _is_operand(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return _call("ne", self, other) if _is_operand(other) else NotImplemented

    def __lt__(self, other: Tensor | float) -> Tensor:
        return _call("lt", self, other)

    def __le__(self, other: Tensor | float) -> Tensor:
        return _call("le", self, other)

    def __gt__(self, other: Tensor | float) -> Tensor:
        return _call("gt", self, other)

    def __ge__(self, other: Tensor | float) -> Tensor:
        return _call("ge", self, other)

    __radd__ = __add__
    __rmul__ = __mul__
    __hash__ = object.__hash__
    __getitem__ = getitem

    def __repr__(self) -> str:
        place = self.memory_config().buffer_type.name if self._device_key() else "host"
        return f"ttnn.Tensor(shape={self.shape}, dtype={self.dtype}, layout={self.layout}, {place})"


_C.ttnn_set_tensor_class(Tensor)


def _is_operand(other: object) -> bool:
    return isinstance(other, Tensor | int | float)


@functools.cache
def _share_threads_with_torch() -> None:
    _C.share_openmp()


def from_torch(tensor: torch.Tensor, dtype: DataType | None = None, **options: object) -> Tensor:
    """A copy in a card's format: row-major and on the host, unless `layout` or `device` is given.

    The other options are `memory_config`, `tile` and `pad_value`.
    """
    import torch

    _share_threads_with_torch()
    tensor = _tensors.readable(tensor, "the tensor of ttnn.from_torch")
    if tensor.dtype is torch.float64:  # the C library has no format this wide
        if dtype is None:
            raise RuntimeError(
                "ttnn.from_torch: a card has no float64; say which to use with dtype="
            )
        is_integer = dtype in (DataType.INT32, DataType.UINT32, DataType.UINT16, DataType.UINT8)
        tensor = tensor.to(torch.int64 if is_integer else torch.float32)
    return _call("from_torch", _C.ttnn_array(_tensors.array_of(tensor)), dtype, **options)


# Upstream's choices: unsigned integers become signed ones with the same bits.
_TORCH_DTYPES = {
    "bfloat8_b": "float32",
    "bfloat4_b": "float32",
    "uint32": "int32",
    "uint16": "int16",
}


def to_torch(
    tensor: Tensor,
    dtype: torch.dtype | None = None,
    *,
    torch_rank: int | None = None,
    device: Device | None = None,
    cq_id: int | None = None,
) -> torch.Tensor:
    """A copy without padding. `torch_rank` drops leading dimensions of size 1."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"ttnn.to_torch takes a ttnn.Tensor, not {type(tensor).__name__}")
    name = tensor._dtype()
    result = _tensors.empty((_TORCH_DTYPES.get(name, name), tensor._shape()))
    tensor._read(_tensors.array_of(result))
    while torch_rank is not None and result.dim() > torch_rank:
        if result.shape[:1] != (1,):
            raise RuntimeError(f"ttnn.to_torch: cannot squeeze {tensor.shape} to rank {torch_rank}")
        result = result[0]
    return result if dtype is None else result.to(dtype)
