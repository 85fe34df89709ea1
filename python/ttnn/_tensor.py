"""ttnn.Tensor, and the way from and to PyTorch."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tilework import _C, _dry_run, _tensors
from ttnn import _arrays, _printing
from ttnn._queues import command_queue
from ttnn._schemas import OPERATIONS, PythonOperation
from ttnn._spec import TensorSpec
from ttnn.device import Device, _open_devices
from ttnn.distributed._mapping import MeshToTensor, TensorToMesh, check_distribution, composed
from ttnn.operations.indexing import getitem
from ttnn.types import DataType, Layout, MemoryConfig, Shape, StorageType, Tile

if TYPE_CHECKING:
    import torch


def _call(name: str, /, *args: object, **kwargs: object) -> Tensor:
    result: Tensor = OPERATIONS[name](*args, **kwargs)
    return result


class Tensor(_C.TensorHandle):
    """Values in a card's format, on the host or on a device.

    `Tensor(tensor, data_type, device, layout, mem_config, tile)` copies from PyTorch or NumPy, and
    `Tensor(data, shape, data_type, layout, device, memory_config)` from a flat list.
    """

    __slots__ = ("__weakref__", "graph", "node", "output_index")  # the last three are the tracer's

    def __new__(cls, *args: Any, **kwargs: Any) -> Tensor:
        if len(args) == 1 and not kwargs and isinstance(args[0], Tensor):
            return _call("tensor.share", args[0])
        has_shape = "shape" in kwargs or (len(args) > 1 and isinstance(args[1], list | tuple))
        return _from_list(*args, **kwargs) if has_shape else _from_array(*args, **kwargs)

    @property
    def shape(self) -> Shape:
        """Without padding."""
        return Shape(self._shape())

    @property
    def padded_shape(self) -> Shape:
        """With the padding of tiles or shards."""
        return Shape(self._padded_shape())

    @property
    def dtype(self) -> DataType:
        """The number format."""
        return DataType[self._dtype().upper()]

    @property
    def layout(self) -> Layout:
        """Rows or tiles."""
        return Layout[self._layout()]

    @property
    def tile(self) -> Tile:
        """The shape of a tile."""
        return Tile(*self._tile())

    @property
    def spec(self) -> TensorSpec:
        """The shape, format, layout and memory config together."""
        return TensorSpec._of(self)

    def get_tile(self) -> Tile:
        """The same as `tile`."""
        return self.tile

    def volume(self) -> int:
        """With the padding."""
        return math.prod(self._padded_shape())

    def logical_volume(self) -> int:
        """The number of values, without the padding."""
        return math.prod(self._shape())

    def get_dtype(self) -> DataType:
        """The same as `dtype`."""
        return self.dtype

    def get_layout(self) -> Layout:
        """The same as `layout`."""
        return self.layout

    def memory_config(self) -> MemoryConfig:
        """Where on a device the tensor lies, or would lie."""
        return MemoryConfig._of(self)

    def is_sharded(self) -> bool:
        """Whether it lies in shards on a device."""
        return bool(self._device_key()) and self.memory_config().is_sharded()

    def storage_type(self) -> StorageType:
        """The host or a device."""
        return StorageType.DEVICE if self._device_key() else StorageType.HOST

    def device(self) -> Device | None:
        """None on the host, and once the device is closed."""
        return _open_devices.get(self._device_key())

    def devices(self) -> list[Device | None]:
        """A list of the one device."""
        return [self.device()]

    def buffer_address(self) -> int:
        """The address in each bank."""
        address = self._address()
        if address < 0:
            raise RuntimeError("Buffer is not allocated: the tensor is on the host, or was freed")
        return address

    def deallocate(self, force: bool = False) -> None:
        """Unlike `ttnn.deallocate`, this spares a buffer that another view holds."""
        _call("deallocate", self, force)

    def cpu(self, blocking: bool = True, cq_id: int | None = None) -> Tensor:
        """The tensor on the host."""
        return _call("from_device", self, blocking, cq_id=cq_id)

    def to(
        self,
        target: Device | Layout | None = None,
        mem_config: MemoryConfig | None = None,
        cq_id: int | None = None,
        *,
        device: Device | None = None,
        target_layout: Layout | None = None,
    ) -> Tensor:
        """To a device, by default with the tensor's own memory config; or to a layout, on the host.

        Unlike `ttnn.to_layout`, this keeps the padding.
        """
        target = target or device or target_layout
        if isinstance(target, Layout):
            return _call("tensor.to_layout", self, target)
        return _call("to_device", self, target, mem_config or self.memory_config(), cq_id=cq_id)

    def pad(self, padded_shape: Sequence[int], start: Sequence[int], value: float, /) -> Tensor:
        """Puts the tensor at `start` in a larger padded shape. Its `shape` stays."""
        return _call("tensor.pad", self, padded_shape, start, value)

    def pad_to_tile(self, value: float, /) -> Tensor:
        """Pads the last two dimensions to whole tiles with `value`."""
        return _call("tensor.pad_to_tile", self, value)

    def unpad(self, start: Sequence[int], end: Sequence[int], /) -> Tensor:
        """A part of the padded tensor, without `end`."""
        return _call("tensor.unpad", self, start, end)

    def unpad_from_tile(self, shape: Sequence[int], /) -> Tensor:
        """The part of this shape at the start of the padded tensor."""
        return _call("tensor.unpad_from_tile", self, shape)

    def reshape(self, *shape: Any) -> Tensor:
        """Takes a shape, or its dimensions one by one."""
        return _call("reshape", self, shape[0] if len(shape) == 1 else shape)

    def to_torch(self, mesh_composer: MeshToTensor | None = None) -> torch.Tensor:
        """A copy without padding."""
        values: torch.Tensor = _TO_TORCH(self, mesh_composer=mesh_composer)
        return values

    def to_torch_with_padded_shape(self) -> torch.Tensor:
        """A copy with the padding."""
        return _call("tensor.with_padding", self).to_torch()

    def to_numpy(self, mesh_composer: MeshToTensor | None = None) -> Any:
        """A copy without padding. NumPy has no bfloat16."""
        import numpy

        whole = composed(self, mesh_composer)
        name = whole._dtype()
        if name == "bfloat16":
            raise RuntimeError("Bfloat16 is not supported for numpy; use ttnn.to_dtype first")
        _arrays.need_values(whole, "Tensor.to_numpy")
        result = numpy.empty(whole._shape(), _TORCH_DTYPES.get(name, name))
        whole._read(_arrays.of_numpy(result))
        return result

    def to_list(self) -> Any:
        """Nested lists of Python numbers."""
        return _arrays.to_list(self, self.dtype)

    def item(self) -> Any:
        """The only value, as a Python number."""
        if self.logical_volume() != 1:
            raise RuntimeError(
                f"tensor.item() requires tensor to have exactly one element, but got {self.shape}"
            )
        value = self.to_list()
        while isinstance(value, list):
            (value,) = value
        return value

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
        return _printing.text_of(self)


_C.ttnn_set_tensor_class(Tensor)


def _is_operand(other: object) -> bool:
    return isinstance(other, Tensor | int | float)


def from_torch(tensor: torch.Tensor, dtype: DataType | None = None, **options: Any) -> Tensor:
    """A copy in a card's format: row-major and on the host, unless `layout` or `device` is given.

    The other options are `memory_config`, `tile`, `pad_value` and `mesh_mapper`; a `spec` stands
    for the format.
    """
    spec = options.get("spec")
    _owner, array = _arrays.of_tensor(tensor, spec.dtype if isinstance(spec, TensorSpec) else dtype)
    if mapper := check_distribution(options.pop("mesh_mapper", None), TensorToMesh, len(array[2])):
        options |= mapper._arguments()
        device = options.get("device")
        if device is not None and options.get("mesh", device) is not device:
            del options["device"]
            return _call("from_torch", _C.ttnn_array(array), dtype, **options).to(device)
    return _call("from_torch", _C.ttnn_array(array), dtype, **options)


def _from_array(
    tensor: Any,
    data_type: DataType | None = None,
    device: Device | None = None,
    layout: Layout | None = None,
    mem_config: MemoryConfig | None = None,
    tile: Tile | None = None,
    cq_id: int | None = None,
    pad_value: float | None = None,
    mesh_mapper: object = None,
) -> Tensor:
    place = {"device": device, "memory_config": mem_config, "mesh_mapper": mesh_mapper}
    made: Tensor = _FROM_TORCH(
        tensor, data_type, layout=layout, tile=tile, pad_value=pad_value, **place
    )
    return made


def _from_list(
    data: Iterable[float],
    shape: Sequence[int],
    data_type: DataType,
    layout: Layout | None,
    *rest: object,
    **options: object,
) -> Tensor:
    """`rest` is the tile and the pad value, which a device and a memory config may precede."""
    names = ["tile", "pad_value"]
    if any(isinstance(item, MemoryConfig) for item in rest):
        names = ["device", "memory_config", *names]
    elif len(rest) > len(names) or any(isinstance(item, Device) for item in rest):
        names = ["device", *names]
    if len(rest) > len(names):
        raise TypeError(f"after the layout, ttnn.Tensor takes only {', '.join(names)}")
    options = dict(**dict(zip(names, rest, strict=False)), **options)
    _owner, array = _arrays.of_list(data, data_type)
    flat = _C.ttnn_array(array)
    return _call("tensor.from_list", flat, shape, data_type, layout=layout, **options)


def from_buffer(
    buffer: Iterable[float],
    shape: Sequence[int],
    dtype: DataType,
    device: Device,
    layout: Layout | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """A device tensor of the numbers in a flat list."""
    if dtype in (DataType.BFLOAT8_B, DataType.BFLOAT4_B, DataType.INVALID):
        raise RuntimeError(f"Unreachable format: ttnn.from_buffer makes no {dtype}")
    return _from_list(buffer, shape, dtype, layout, device=device, memory_config=memory_config)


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
    mesh_composer: MeshToTensor | None = None,
    device: Device | None = None,
    cq_id: int | None = None,
) -> torch.Tensor:
    """A copy without padding. `torch_rank` drops leading dimensions of size 1."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"ttnn.to_torch takes a ttnn.Tensor, not {type(tensor).__name__}")
    if cq_id is not None:
        with command_queue(cq_id):
            return to_torch(tensor, dtype, torch_rank=torch_rank, mesh_composer=mesh_composer)
    tensor = composed(tensor, mesh_composer)
    name, shape = tensor._dtype(), tensor._shape()
    result_type = _TORCH_DTYPES.get(name, name), shape
    if tensor._is_dry():
        tensor._check_readable()
        result = _dry_run.result(result_type)
    else:
        result = _tensors.empty(result_type)
        tensor._read(_tensors.array_of(result))
    while torch_rank is not None and result.dim() > torch_rank:
        if result.shape[:1] != (1,):
            raise RuntimeError(f"ttnn.to_torch: cannot squeeze {tensor.shape} to rank {torch_rank}")
        result = result[0]
    return result if dtype is None else result.to(dtype)


# The class goes through these, so that a trace keeps the link between the two kinds of tensor.
_FROM_TORCH = PythonOperation("from_torch", from_torch)
_TO_TORCH = PythonOperation("to_torch", to_torch)
