"""Convolutions, pools and resizing. Images are channels-first unless `channel_last` is set."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
import torch.nn.functional as F

from forge.module import ForgeModule
from forge.op._spelling import op, require
from forge.tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | str | Sequence[int]


def _pair(sizes: Sizes) -> list[int]:
    return [sizes] * 2 if isinstance(sizes, int) else list(sizes)


def _in_layout(
    function: Callable[[torch.Tensor], torch.Tensor], image: torch.Tensor, channel_last: bool
) -> torch.Tensor:
    return function(image.movedim(-1, 1)).movedim(1, -1) if channel_last else function(image)


def _sides(padding: Padding, same: list[int], top_first: bool) -> list[int]:
    """Left, right, top, bottom. Convolutions list four sides as top, left, bottom, right."""
    if isinstance(padding, str):
        require(padding == "same", f"padding must be 'same' or numbers, not {padding!r}")
        return same
    sides = _pair(padding)
    require(len(sides) in (2, 4), f"padding must have 1, 2 or 4 numbers, not {len(sides)}")
    if len(sides) == 2:
        return [sides[1], sides[1], sides[0], sides[0]]
    return [sides[1], sides[3], sides[0], sides[2]] if top_first else sides


def _half_of(kernel: Sequence[int]) -> list[int]:
    return [kernel[1] // 2] * 2 + [kernel[0] // 2] * 2


def _is_symmetric(sides: list[int]) -> bool:
    return sides[::2] == sides[1::2]


def _convolve(
    function: Callable[..., torch.Tensor],
    image: torch.Tensor,
    weights: torch.Tensor,
    bias: torch.Tensor | None,
    channel_last: bool,
    **window: Any,
) -> torch.Tensor:
    """In the weights' dtype, with a result in the image's."""
    flat_bias = None if bias is None else bias.reshape(-1).to(weights.dtype)
    result = _in_layout(
        lambda x: function(x, weights, flat_bias, **window), image.to(weights.dtype), channel_last
    )
    return result.to(image.dtype)


@op
def Conv2d(
    activations: torch.Tensor,
    weights: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = "same",
    dilation: Sizes = 1,
    groups: int = 1,
    channel_last: bool = False,
) -> torch.Tensor:
    height, width = weights.shape[2:]
    same = [width // 2, (width - 1) // 2, height // 2, (height - 1) // 2]
    sides = _sides(padding, same, top_first=True)
    if not _is_symmetric(sides):
        activations, sides = F.pad(activations, [0, 0] * channel_last + sides), [0] * 4
    window = {"stride": stride, "padding": sides[2::-2], "dilation": dilation, "groups": groups}
    return _convolve(F.conv2d, activations, weights, bias, channel_last, **window)


@op
def Conv2dTranspose(
    activations: torch.Tensor,
    weights: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = "same",
    dilation: Sizes = 1,
    groups: int = 1,
    channel_last: bool = False,
    output_padding: Sizes = 0,
) -> torch.Tensor:
    sides = _sides(padding, _half_of(weights.shape[2:]), top_first=True)
    require(_is_symmetric(sides), f"padding must be the same on opposite sides, not {padding}")
    window = {"stride": stride, "padding": sides[2::-2], "dilation": dilation, "groups": groups}
    window["output_padding"] = output_padding
    return _convolve(F.conv_transpose2d, activations, weights, bias, channel_last, **window)


def _max_pool(
    image: torch.Tensor, kernel: list[int], sides: list[int], **window: Any
) -> torch.Tensor:
    is_within_half = all(side <= half for side, half in zip(sides, _half_of(kernel), strict=True))
    if not (_is_symmetric(sides) and is_within_half):
        image, sides = F.pad(image, sides, value=-math.inf), [0] * 4
    result: torch.Tensor = F.max_pool2d(image, kernel, padding=sides[2::-2], **window)
    return result


@op
def MaxPool1d(
    activations: torch.Tensor,
    kernel_size: int,
    stride: int = 1,
    padding: int = 0,
    dilation: int = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> torch.Tensor:
    require(not return_indices, "return_indices is not supported")
    window = {"stride": (1, stride), "dilation": (1, dilation), "ceil_mode": ceil_mode}
    rows = activations.unsqueeze(-2)
    return _max_pool(rows, [1, kernel_size], [padding, padding, 0, 0], **window).squeeze(-2)


@op
def MaxPool2d(
    activations: torch.Tensor,
    kernel_size: Sizes,
    stride: Sizes = 1,
    padding: Padding = "same",
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    max_pool_add_sub_surround: bool = False,
    max_pool_add_sub_surround_value: float = 1.0,
    channel_last: bool = False,
) -> torch.Tensor:
    """Padding counts as minus infinity, so the two `surround` arguments have nothing to mend."""
    require(not return_indices, "return_indices is not supported")
    kernel = _pair(kernel_size)
    sides = _sides(padding, _half_of(kernel), top_first=False)
    window = {"stride": stride, "dilation": dilation, "ceil_mode": ceil_mode}
    return _in_layout(lambda x: _max_pool(x, kernel, sides, **window), activations, channel_last)


@op
def AvgPool1d(
    activations: torch.Tensor,
    kernel_size: Sizes,
    stride: Sizes = 1,
    padding: Padding = "same",
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> torch.Tensor:
    kernel = _pair(kernel_size)[0]
    sides = _sides(padding, [kernel // 2] * 4, top_first=False)
    require(len(set(sides)) == 1, f"padding must be the same on both sides, not {padding}")
    step = _pair(stride)[0]
    return F.avg_pool1d(activations, kernel, step, sides[0], ceil_mode, count_include_pad)


@op
def AvgPool2d(
    activations: torch.Tensor,
    kernel_size: Sizes,
    stride: Sizes = 1,
    padding: Padding = "same",
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    channel_last: bool = False,
) -> torch.Tensor:
    kernel = _pair(kernel_size)
    sides = _sides(padding, _half_of(kernel), top_first=False)
    require(_is_symmetric(sides), f"padding must be the same on opposite sides, not {padding}")
    window = (kernel, _pair(stride), sides[2::-2], ceil_mode, count_include_pad, divisor_override)
    return _in_layout(lambda x: F.avg_pool2d(x, *window), activations, channel_last)


def _resize(
    image: torch.Tensor, sizes: Sequence[int], mode: str, align_corners: bool, channel_last: bool
) -> torch.Tensor:
    aligns = None if mode == "nearest" else bool(align_corners)
    return _in_layout(
        lambda x: F.interpolate(x, list(sizes), None, mode, aligns), image, channel_last
    )


def _scaled(
    scale: Callable[[int, int], int],
    image: torch.Tensor,
    factors: Sizes,
    mode: str,
    channel_last: bool,
) -> torch.Tensor:
    sizes = image.shape[1:3] if channel_last else image.shape[2:]
    return _resize(image, list(map(scale, sizes, _pair(factors))), mode, False, channel_last)


Resize1d = op(
    lambda operandA, size, mode="nearest", align_corners=False, channel_last=False: _resize(
        operandA, [size], mode, align_corners, channel_last
    )
)
Resize2d = op(
    lambda operandA, sizes, mode="nearest", align_corners=False, channel_last=False: _resize(
        operandA, sizes, mode, align_corners, channel_last
    )
)
Upsample2d = op(
    lambda operandA, scale_factor, mode="nearest", channel_last=False: _scaled(
        int.__mul__, operandA, scale_factor, mode, channel_last
    )
)
Downsample2d = op(
    lambda operandA, scale_factor, mode="nearest", channel_last=False: _scaled(
        int.__floordiv__, operandA, scale_factor, mode, channel_last
    )
)


class MaxPool2dModule(ForgeModule):
    """Takes the arguments of MaxPool2d, without the image."""

    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(name)
        self.args, self.kwargs = args, kwargs

    def forward(self, activations: Tensor) -> Tensor:
        return MaxPool2d(self.name, activations, *self.args, **self.kwargs)
