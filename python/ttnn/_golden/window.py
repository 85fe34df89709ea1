"""Convolutions, pools and resampling. Images come and go with their channels last."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ttnn._golden import Golden
from ttnn._golden.eltwise import activate


def _planes(values: Tensor, batch: int, height: int, width: int, channels: int) -> Tensor:
    return values.reshape(batch, height, width, -1)[..., :channels].permute(0, 3, 1, 2)


def _flat(planes: Tensor) -> Tensor:
    return planes.permute(0, 2, 3, 1).reshape(1, 1, -1, planes.shape[1])


def _sides(padding: Any) -> tuple[int, int, int, int]:
    """(left, right, top, bottom), as functional.pad takes them."""
    amounts = [padding] if isinstance(padding, int) else list(padding)
    top, bottom, left, right = (amounts[i * len(amounts) // 4] for i in range(4))
    return left, right, top, bottom


def _convolution(convolve: Callable[..., Tensor]) -> Golden:
    def golden(
        input_tensor: Tensor,
        weight_tensor: Tensor,
        in_channels: int,
        out_channels: int,
        batch_size: int,
        input_height: int,
        input_width: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias_tensor: Tensor | None = None,
        conv_config: Any = None,
        **options: Any,
    ) -> Tensor | list[Tensor]:
        planes = _planes(input_tensor, batch_size, input_height, input_width, in_channels).float()
        bias = None if bias_tensor is None else bias_tensor.float().flatten()[:out_channels]
        shared = {"bias": bias, "stride": stride, "dilation": dilation, "groups": groups}
        result = _flat(convolve(planes, weight_tensor.float(), padding, shared, **options))
        result = activate(result, [conv_config and conv_config.activation])
        returns_more = options.get("return_output_dim") or options.get("return_weights_and_bias")
        return [result] if returns_more else result

    return golden


@_convolution
def _conv2d(planes: Tensor, weight: Tensor, padding: Any, shared: Any, **_: Any) -> Tensor:
    return functional.conv2d(functional.pad(planes, _sides(padding)), weight, **shared)


@_convolution
def _conv_transpose2d(
    planes: Tensor,
    weight: Tensor,
    padding: Any,
    shared: Any,
    output_padding: Any = 0,
    mirror_kernel: bool = True,
    **_: Any,
) -> Tensor:
    weight = weight if mirror_kernel else weight.flip(2, 3)
    return functional.conv_transpose2d(
        planes, weight, padding=padding, output_padding=output_padding, **shared
    )


def _conv1d(
    *,
    weight_tensor: Tensor,
    input_length: int,
    stride: int = 1,
    padding: Any = 0,
    dilation: int = 1,
    **options: Any,
) -> Any:
    before, after = (padding, padding) if isinstance(padding, int) else padding
    return _conv2d(
        weight_tensor=weight_tensor.reshape(*weight_tensor.shape[:3], 1),
        input_height=input_length,
        input_width=1,
        stride=(stride, 1),
        padding=(before, after, 0, 0),
        dilation=(dilation, 1),
        **options,
    )


def _conv3d(
    *,
    input_tensor: Tensor,
    weight_tensor: Tensor,
    config: Any,
    bias_tensor: Tensor | None = None,
    **_: Any,
) -> Tensor:
    block = config.C_in_block or input_tensor.shape[-1]
    weight = weight_tensor.float().reshape(-1, *config.kernel_size, block, config.output_channels)
    sides = [amount for amount in reversed(config.padding) for _ in range(2)]
    mode = "constant" if config.padding_mode == "zeros" else config.padding_mode
    return functional.conv3d(
        functional.pad(input_tensor.float().movedim(-1, 1), sides, mode),
        weight.permute(5, 0, 4, 1, 2, 3).flatten(1, 2),
        None if bias_tensor is None else bias_tensor.float().flatten(),
        config.stride,
    ).movedim(1, -1)


def _even_and_rest(padding: Any) -> tuple[tuple[int, int], tuple[int, ...]]:
    """PyTorch's pools pad both ends alike, so what one end has more is padded beforehand."""
    left, right, top, bottom = _sides(padding)
    down, along = min(top, bottom), min(left, right)
    return (down, along), (left - along, right - along, top - down, bottom - down)


def _max_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    kernel_size: list[int],
    stride: list[int],
    padding: Any,
    dilation: list[int],
    ceil_mode: bool = False,
    return_indices: bool = False,
    **_: Any,
) -> Tensor | list[Tensor]:
    planes = _planes(input_tensor, batch_size, input_h, input_w, channels)
    even, rest = _even_and_rest(padding)
    planes = functional.pad(planes, rest, value=-torch.inf)
    values, indices = functional.max_pool2d(
        planes, kernel_size, stride, even, dilation, ceil_mode, return_indices=True
    )
    rows, columns = indices // planes.shape[3] - rest[2], indices % planes.shape[3] - rest[0]
    return [_flat(values), _flat(rows * input_w + columns)] if return_indices else _flat(values)


def _avg_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    kernel_size: list[int],
    stride: list[int],
    padding: Any,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    **_: Any,
) -> Tensor:
    planes = _planes(input_tensor, batch_size, input_h, input_w, channels).float()
    even, rest = _even_and_rest(padding)

    def pool(values: Tensor) -> Tensor:
        padded = functional.pad(values, rest)
        return functional.avg_pool2d(
            padded, kernel_size, stride, even, ceil_mode, count_include_pad, divisor_override
        )

    share = 1 if count_include_pad or divisor_override else pool(torch.ones_like(planes))
    return _flat(pool(planes) / share).to(input_tensor.dtype)


def _adaptive(pool: Callable[..., Tensor]) -> Golden:
    def golden(
        input_tensor: Tensor,
        batch_size: int,
        input_h: int,
        input_w: int,
        channels: int,
        output_size: Sequence[int],
        **_: Any,
    ) -> Tensor:
        planes = _planes(input_tensor, batch_size, input_h, input_w, channels)
        return _flat(pool(planes, output_size))

    return golden


def _upsample(input_tensor: Tensor, scale_factor: Any, mode: str = "nearest", **_: Any) -> Tensor:
    if not isinstance(scale_factor, int) and len(scale_factor) == 4:
        batch, *scale_factor, channels = scale_factor
        input_tensor = input_tensor.repeat_interleave(batch, 0).repeat_interleave(channels, 3)
    planes = input_tensor.permute(0, 3, 1, 2).double()
    result: Tensor = functional.interpolate(planes, scale_factor=scale_factor, mode=mode)
    return result.permute(0, 2, 3, 1).to(input_tensor.dtype)


def _grid_sample(
    input_tensor: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    use_precomputed_grid: bool = False,
    batch_output_channels: bool = False,
    **_: Any,
) -> Tensor:
    if use_precomputed_grid:
        raise NotImplementedError("PyTorch cannot read a prepared grid; pass the plain one")
    planes = input_tensor.permute(0, 3, 1, 2).float()
    points = grid.float().reshape(*grid.shape[:2], -1, 2)
    result = functional.grid_sample(planes, points, mode, padding_mode, align_corners=False)
    result = result.permute(0, 2, 3, 1).to(input_tensor.dtype)
    return result.reshape(*grid.shape[:3], -1) if batch_output_channels else result


def _fold(
    input: Tensor,
    stride_h: int,
    stride_w: int,
    use_transpose_as_fold: bool = False,
    output_shape: Sequence[int] | None = None,
    padding: Sequence[int] = (0, 0),
    **_: Any,
) -> Tensor:
    """Gives [N, H, W, C]; a card flattens that for an input in L1."""
    images = input.permute(0, 2, 3, 1) if use_transpose_as_fold else input
    images = functional.pad(images, (*(padding[4:] or (0, 0)), *_sides(padding[:4])))
    patches = images.unflatten(2, (-1, stride_w)).unflatten(1, (-1, stride_h))
    folded: Tensor = patches.transpose(2, 3).flatten(3)
    return folded[tuple(slice(size) for size in output_shape or ())]


def _convert_to_hwc(input: Tensor, **_: Any) -> Tensor:
    return functional.pad(input.mT, (0, -input.shape[2] % (16 // input.element_size())))


GOLDEN: dict[str, Golden] = {
    "conv1d": _conv1d,
    "conv2d": _conv2d,
    "conv_transpose2d": _conv_transpose2d,
    "experimental.conv3d": _conv3d,
    "max_pool2d": _max_pool2d,
    "avg_pool2d": _avg_pool2d,
    "adaptive_max_pool2d": _adaptive(functional.adaptive_max_pool2d),
    "adaptive_avg_pool2d": _adaptive(functional.adaptive_avg_pool2d),
    "global_avg_pool2d": lambda input_tensor, **_: input_tensor.mean((1, 2), keepdim=True),
    "upsample": _upsample,
    "grid_sample": _grid_sample,
    "fold": _fold,
    "experimental.convert_to_chw": lambda input, **_: input.mT,
    "experimental.convert_to_hwc": _convert_to_hwc,
}
