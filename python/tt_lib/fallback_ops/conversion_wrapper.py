"""The way to PyTorch and back."""

import functools
from collections.abc import Callable
from typing import Any

import torch

import ttnn
from ttnn._comparison import leaves, mapped


def _to_torch(tensor: ttnn.Tensor) -> torch.Tensor:
    values: torch.Tensor = ttnn.to_torch(tensor)
    return values.float() if values.is_floating_point() else values


def _to_ttnn(values: torch.Tensor, layout: ttnn.Layout, device: ttnn.Device | None) -> ttnn.Tensor:
    values = values.detach().reshape([1] * (4 - values.dim()) + list(values.shape))
    height, width = values.shape[-2:]
    if height % ttnn.TILE_SIZE or width % ttnn.TILE_SIZE:
        layout = ttnn.ROW_MAJOR_LAYOUT
    dtype = ttnn.bfloat16 if values.is_floating_point() else None
    device = None if width % 2 else device
    tensor: ttnn.Tensor = ttnn.from_torch(values, dtype, layout=layout, device=device)
    return tensor


def convert_tt_tensors_wrapper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a PyTorch function take and give ttnn tensors.

    A result has at least rank 4, and floats become bfloat16. It has `output_layout`, unless that
    would need padding. With `output_on_device`, one of even width goes to the device of the first
    operand that has one, or else to the default device.
    """

    @functools.wraps(function)
    def on_host(
        *args: Any,
        output_layout: ttnn.Layout = ttnn.TILE_LAYOUT,
        output_on_device: bool = True,
        **kwargs: Any,
    ) -> Any:
        devices = (tensor.device() for tensor in leaves((args, kwargs), ttnn.Tensor))
        device = next(filter(None, devices), ttnn.GetDefaultDevice()) if output_on_device else None
        args, kwargs = mapped((args, kwargs), ttnn.Tensor, _to_torch)
        result = function(*args, **kwargs)

        def convert(values: torch.Tensor) -> ttnn.Tensor:
            if output_on_device and device is None:
                raise RuntimeError(
                    "the result of a fallback op has no device to go to; give an operand on one, "
                    "output_on_device=False, or call ttnn.SetDefaultDevice"
                )
            return _to_ttnn(values, output_layout, device)

        return mapped(list(result) if isinstance(result, tuple) else result, torch.Tensor, convert)

    return on_host
