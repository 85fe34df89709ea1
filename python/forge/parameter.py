"""forge.Parameter."""

from typing import Any

import torch

from forge._C import DataFormat
from forge.tensor import SomeTensor, TensorBase, TensorShape, dtype_to_convert_to, to_pt_tensor


class Parameter(TensorBase, torch.nn.Module):
    """Made from a tensor, whose memory it shares, or from sizes, with `set_value` to follow.

    It is a layer with one weight, so compiled models follow it as they do any other.
    """

    tensor: torch.nn.Parameter | None

    def __init__(
        self,
        *args: Any,
        requires_grad: bool = True,
        name: str | None = None,
        dev_data_format: DataFormat | None = None,
    ) -> None:
        if not args:
            raise TypeError("a Parameter needs a tensor or the sizes of its axes")
        super().__init__()
        self.register_parameter("tensor", None)
        self.name = name
        given = args[0] if isinstance(args[0], torch.Tensor) else None
        self._sizes = args if given is None else tuple(given.shape)
        self._trainable = requires_grad
        self._format = dev_data_format
        if given is not None:
            self.set_value(given)

    @classmethod
    def create_from_torch(cls, torch_tensor: torch.Tensor) -> "Parameter":
        return cls(torch_tensor, requires_grad=torch_tensor.requires_grad)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(*self._sizes)

    @property
    def requires_grad(self) -> bool:
        return self._trainable

    def set_requires_grad(self, requires_grad: bool) -> None:
        if self.tensor is not None:
            self.tensor.requires_grad_(requires_grad)
        self._trainable = requires_grad

    def get_name(self) -> str | None:
        return self.name

    def has_value(self) -> bool:
        return self.tensor is not None

    def value(self) -> torch.Tensor:
        if self.tensor is None:
            raise RuntimeError(f"parameter '{self.name}' has no value; set one first")
        return self.tensor

    def set_value(self, value: SomeTensor) -> None:
        tensor = to_pt_tensor(value)
        if _without_ones(tensor.shape) != _without_ones(self.shape):
            raise ValueError(
                f"parameter '{self.name}' has shape {list(self.shape)}, not {list(tensor.shape)}"
            )
        if tensor.shape != self._sizes:
            tensor = tensor.detach().view(self._sizes)
        if tensor.is_floating_point() and self._format is not None:
            tensor = tensor.to(dtype_to_convert_to(self._format))
        if not isinstance(tensor, torch.nn.Parameter):
            tensor = torch.nn.Parameter(tensor.detach(), requires_grad=False)
        self.tensor = tensor
        tensor.requires_grad_(self._trainable and tensor.is_floating_point())

    def set_data_format(self, df: DataFormat) -> None:
        dtype_to_convert_to(df)
        self._format = df
        if self.tensor is not None:
            self.set_value(self.tensor)

    def extra_repr(self) -> str:
        return f"{self.name!r}, {list(self.shape)}"


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
