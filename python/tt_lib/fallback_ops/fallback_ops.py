"""PyTorch's functions and layers on ttnn tensors. Vectors of weights may have any rank."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from tt_lib.fallback_ops.conversion_wrapper import convert_tt_tensors_wrapper as _on_host

_Optional = torch.Tensor | None

ceil, floor, trunc = _on_host(torch.ceil), _on_host(torch.floor), _on_host(torch.trunc)
chunk, concat, permute = _on_host(torch.chunk), _on_host(torch.concat), _on_host(torch.permute)
interpolate, pad = _on_host(F.interpolate), _on_host(F.pad)
silu, softmax = _on_host(F.silu), _on_host(F.softmax)
repeat_interleave = _on_host(torch.repeat_interleave)
torch_argmax, torch_argmin = _on_host(torch.argmax), _on_host(torch.argmin)
unary_fmod = binary_fmod = _on_host(torch.fmod)
bitwise_not = _on_host(torch.bitwise_not)
unary_bitwise_and = binary_bitwise_and = _on_host(torch.bitwise_and)
unary_bitwise_or = binary_bitwise_or = _on_host(torch.bitwise_or)
unary_bitwise_xor = binary_bitwise_xor = _on_host(torch.bitwise_xor)
unary_bitwise_left_shift = binary_bitwise_left_shift = _on_host(torch.bitwise_left_shift)
unary_bitwise_right_shift = binary_bitwise_right_shift = _on_host(torch.bitwise_right_shift)


def _shaped(values: _Optional, shape: Sequence[int] = (-1,)) -> _Optional:
    return None if values is None else values.reshape(shape)


@_on_host
def full(size: Sequence[int], fill_value: float) -> torch.Tensor:
    """A tensor of one value."""
    return torch.full(tuple(size), float(fill_value))


@_on_host
def tensor_slice(input: torch.Tensor, slices: Sequence[Any]) -> torch.Tensor:
    """`input[slices]`."""
    return input[tuple(slices)]


@_on_host
def reshape(input: torch.Tensor, N: int, C: int, H: int, W: int) -> torch.Tensor:
    """To rank 4."""
    return input.reshape(N, C, H, W)


@_on_host
def repeat(input: torch.Tensor, sizes: Sequence[int]) -> torch.Tensor:
    """`input.repeat(sizes)`."""
    return input.repeat(*sizes)


@_on_host
def conv2d(
    input: torch.Tensor, weight: torch.Tensor, bias: _Optional = None, *args: Any, **kwargs: Any
) -> torch.Tensor:
    """`torch.nn.functional.conv2d`."""
    return F.conv2d(input, weight, _shaped(bias), *args, **kwargs)


@_on_host
def group_norm(
    input: torch.Tensor,
    num_groups: int,
    weight: _Optional = None,
    bias: _Optional = None,
    eps: float = 1e-5,
) -> torch.Tensor:
    """`torch.nn.functional.group_norm`."""
    return F.group_norm(input, num_groups, _shaped(weight), _shaped(bias), eps)


@_on_host
def layer_norm(
    input: torch.Tensor,
    normalized_shape: int | Sequence[int],
    weight: _Optional = None,
    bias: _Optional = None,
    eps: float = 1e-5,
) -> torch.Tensor:
    """`torch.nn.functional.layer_norm`."""
    shape = [normalized_shape] if isinstance(normalized_shape, int) else normalized_shape
    return F.layer_norm(input, shape, _shaped(weight, shape), _shaped(bias, shape), eps)


class _Layer(torch.nn.Module):
    """Holds PyTorch's layer as `pt_fallback`."""

    def __init__(self, layer: Any, channels_last: bool = False, reshape_2d: bool = False) -> None:
        super().__init__()
        self.pt_fallback, self.channels_last, self.reshape_2d = layer, channels_last, reshape_2d

    @_on_host
    def _load(self, weights: torch.Tensor, biases: _Optional, shape: Sequence[int]) -> None:
        """`shape` is that of the biases, and of the weights of a norm."""
        layer = self.pt_fallback
        is_norm = not isinstance(layer, torch.nn.Conv2d)
        layer.weight = torch.nn.Parameter(weights.reshape(shape) if is_norm else weights)
        layer.bias = None if biases is None else torch.nn.Parameter(biases.reshape(shape))

    @_on_host
    def forward(self, input: torch.Tensor) -> Any:
        if not self.channels_last:
            output = self.pt_fallback(input)
        else:
            output = self.pt_fallback(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return output.reshape(1, 1, -1, output.shape[-1]) if self.reshape_2d else output


class Conv2d(_Layer):
    """`torch.nn.Conv2d`, whose arguments follow the weights and the biases."""

    def __init__(self, weights: Any, biases: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(torch.nn.Conv2d(*args, **kwargs))
        self._load(weights, biases, [-1])


class GroupNorm(_Layer):
    """`torch.nn.GroupNorm`, whose arguments follow the weights and the biases."""

    def __init__(self, weights: Any, biases: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(torch.nn.GroupNorm(*args, **kwargs))
        self._load(weights, biases, [self.pt_fallback.num_channels])


class LayerNorm(_Layer):
    """`torch.nn.LayerNorm`, whose arguments follow the weights and the biases."""

    def __init__(self, weights: Any, biases: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(torch.nn.LayerNorm(*args, **kwargs))
        self._load(weights, biases, self.pt_fallback.normalized_shape)


class BatchNorm2d(_Layer):
    """`torch.nn.BatchNorm2d`, whose arguments follow its tensors. It starts in training mode."""

    @_on_host
    def __init__(
        self,
        weights: Any,
        biases: Any,
        running_mean: Any,
        running_var: Any,
        num_batches_tracked: Any,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(layer := torch.nn.BatchNorm2d(*args, **kwargs))
        self._load(weights, biases, [layer.num_features])
        layer.running_mean = running_mean.reshape(layer.num_features)
        layer.running_var = running_var.reshape(layer.num_features)
        layer.num_batches_tracked = torch.tensor(int(num_batches_tracked))


class MaxPool2d(_Layer):
    """`torch.nn.MaxPool2d`. `reshape_2d` flattens all dimensions of the result but the last."""

    def __init__(
        self, *args: Any, channels_last: bool = False, reshape_2d: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(torch.nn.MaxPool2d(*args, **kwargs), channels_last, reshape_2d)


class AdaptiveAvgPool2d(_Layer):
    """`torch.nn.AdaptiveAvgPool2d`."""

    def __init__(self, output_size: Any, channels_last: bool = False) -> None:
        super().__init__(torch.nn.AdaptiveAvgPool2d(output_size), channels_last)
