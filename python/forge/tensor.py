"""forge's tensors, which wrap PyTorch's and share their memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch.utils._pytree import tree_map

import forge
from forge._C import DataFormat, runtime

_DTYPES = {
    DataFormat.Float32: torch.float32,
    DataFormat.Float16: torch.float16,
    DataFormat.Float16_b: torch.bfloat16,
    DataFormat.Bfp8_b: torch.bfloat16,
    DataFormat.Bfp4_b: torch.bfloat16,
    DataFormat.Bfp8: torch.float16,
    DataFormat.Bfp4: torch.float16,
    DataFormat.Bfp2: torch.float16,
    DataFormat.Int32: torch.int32,
    DataFormat.UInt16: torch.int32,
    DataFormat.RawUInt32: torch.int32,
    DataFormat.RawUInt8: torch.uint8,
}


def forge_dataformat_to_pytorch_dtype(data_format: DataFormat) -> torch.dtype:
    if data_format not in _DTYPES:
        raise ValueError(f"{data_format} has no PyTorch dtype")
    return _DTYPES[data_format]


def pytorch_dtype_to_forge_dataformat(dtype: torch.dtype | DataFormat) -> DataFormat:
    """A card holds all integers and booleans as Int32."""
    if isinstance(dtype, DataFormat):
        return dtype
    if not dtype.is_floating_point and not dtype.is_complex:
        return DataFormat.Int32
    for data_format, candidate in _DTYPES.items():
        if candidate == dtype:
            return data_format
    raise ValueError(f"{dtype} has no DataFormat")


def dtype_to_convert_to(wanted: torch.dtype | DataFormat) -> torch.dtype:
    """Refuses a block format, whose rounding no dtype would reproduce."""
    if not isinstance(wanted, DataFormat):
        return wanted
    if wanted.name.startswith("Bfp"):
        raise NotImplementedError(
            f"a single tensor cannot be given {wanted}; set CompilerConfig.default_df_override"
        )
    return forge_dataformat_to_pytorch_dtype(wanted)


class TensorShape(tuple[int, ...]):
    def __new__(cls, *dims: int) -> Self:
        return super().__new__(cls, dims)

    def __getnewargs__(self) -> tuple[int, ...]:
        return self.dims

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple(self)

    def get_pytorch_shape(self) -> tuple[int, ...]:
        return self.dims

    w = property(lambda self: self[-4])
    z = property(lambda self: self[-3])
    r = property(lambda self: self[-2])
    c = property(lambda self: self[-1])


class TensorBase:
    """What a Tensor and a Parameter have in common."""

    def value(self) -> torch.Tensor:
        raise NotImplementedError

    @property
    def shape(self) -> TensorShape:
        return TensorShape(*self.value().shape)

    @property
    def pt_data_format(self) -> torch.dtype:
        return self.value().dtype

    @property
    def data_format(self) -> DataFormat:
        return pytorch_dtype_to_forge_dataformat(self.pt_data_format)

    @property
    def requires_grad(self) -> bool:
        return self.value().requires_grad

    @property
    def grad(self) -> torch.Tensor | None:
        return self.value().grad

    def set_requires_grad(self, requires_grad: bool) -> None:
        self.value().requires_grad_(requires_grad)

    def __add__(self, other: Operand) -> Tensor:
        return forge.op.Add("", self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return forge.op.Subtract("", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return forge.op.Subtract("", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return forge.op.Multiply("", self, other)

    __radd__ = __add__
    __rmul__ = __mul__


class Tensor(TensorBase):
    def __init__(self, torch_tensor: torch.Tensor, constant: bool = False) -> None:
        if not isinstance(torch_tensor, torch.Tensor):
            raise TypeError(f"expected a torch.Tensor, not {type(torch_tensor).__name__}")
        self._value, self._constant = torch_tensor, constant

    @classmethod
    def create_from_torch(
        cls,
        torch_tensor: torch.Tensor,
        dev_data_format: DataFormat | None = None,
        constant: bool = False,
    ) -> Tensor:
        tensor = cls(torch_tensor, constant)
        if dev_data_format is None or dev_data_format is tensor.data_format:
            return tensor
        return tensor.to_format(dev_data_format)

    @staticmethod
    def create_torch_tensor(
        shape: Sequence[int],
        dtype: torch.dtype | None = None,
        min_int: int = 0,
        max_int: int = 1000,
        requires_grad: bool = False,
    ) -> torch.Tensor:
        """Random floats below 1, or integers from `min_int` to below `max_int`."""
        if dtype is None or dtype.is_floating_point:
            return torch.rand(tuple(shape), dtype=dtype, requires_grad=requires_grad)
        low, high = (0, 2) if dtype is torch.bool else (min_int, max_int + (min_int == max_int))
        return torch.randint(low, high, tuple(shape), dtype=dtype)

    @classmethod
    def create_from_shape(
        cls,
        tensor_shape: Sequence[int],
        torch_dtype: torch.dtype | None = None,
        min_int: int = 0,
        max_int: int = 1000,
        constant: bool = False,
        requires_grad: bool = False,
    ) -> Tensor:
        values = cls.create_torch_tensor(tensor_shape, torch_dtype, min_int, max_int, requires_grad)
        return cls(values, constant)

    def value(self) -> torch.Tensor:
        return self._value

    to_pytorch = value

    def has_value(self) -> bool:
        return True

    def is_constant(self) -> bool:
        return self._constant

    def ndim(self) -> int:
        return self._value.dim()

    def to_format(self, data_format: DataFormat) -> Tensor:
        return Tensor(self._value.to(dtype_to_convert_to(data_format)), self._constant)

    def clone(self) -> Tensor:
        return Tensor(self._value.clone())

    def detach(self) -> Tensor:
        return Tensor(self._value.detach())

    def set_src_layer(self, layer: str) -> Self:
        """Upstream's generated modules label their tensors; errors here name source lines."""
        return self

    def __repr__(self) -> str:
        return f"forge.Tensor({self._value!r})"


Operand: TypeAlias = TensorBase | torch.Tensor | float
SomeTensor: TypeAlias = TensorBase | torch.Tensor | np.ndarray[Any, Any]


def unwrapped(value: Any) -> Any:
    """The torch tensor behind one of forge's, and anything else as it is."""
    if isinstance(value, TensorBase):
        return value.value()
    return value.to_torch() if isinstance(value, runtime.Tensor) else value


def unwrapped_arguments(
    args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    return list(map(unwrapped, args)), {key: unwrapped(value) for key, value in kwargs.items()}


def to_pt_tensor(tensor: SomeTensor) -> torch.Tensor:
    value = torch.from_numpy(tensor) if isinstance(tensor, np.ndarray) else unwrapped(tensor)
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"expected a tensor, not {type(tensor).__name__}")
    return value


def to_pt_tensors(tensors: SomeTensor | Sequence[SomeTensor]) -> tuple[torch.Tensor, ...]:
    return tuple(map(to_pt_tensor, tensors if isinstance(tensors, Sequence) else [tensors]))


def to_forge_tensors(tensors: Sequence[Any]) -> tuple[Any, ...]:
    """Wraps each tensor, inside lists and dicts too. As upstream does, it drops None."""
    present = tuple(tensor for tensor in tensors if tensor is not None)
    return tuple(tree_map(lambda t: t if isinstance(t, Tensor) else Tensor(t), present))
