"""Image ops that work one axis after another, and that PyTorch does not decompose."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
Ints = Sequence[int]


def _along_axes(x: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Each [old size, new size] matrix maps one spatial axis."""
    result = x.float()
    for axis, matrix in enumerate(matrices, 2):
        result = (result.transpose(axis, -1) @ matrix).transpose(axis, -1)
    return result.to(x.dtype)


def _triangle(distance: Tensor) -> Tensor:
    return (1 - distance).clamp_min(0)


def _cubic(distance: Tensor) -> Tensor:
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return torch.where(distance < 1, near, torch.where(distance < 2, far, 0))


def _antialiased(
    kernel: Callable[[Tensor], Tensor],
    x: Tensor,
    output_size: Ints,
    align_corners: bool,
    *scales: float | None,
) -> Any:
    def matrix(old: int, new: int, scale: float | None) -> Tensor:
        step = 1 / scale if scale else old / new
        if align_corners:
            step = (old - 1) / (new - 1) if new > 1 else 0
        centres = (torch.arange(new) + 0.5) * step
        weights = kernel((torch.arange(old)[:, None] + 0.5 - centres).abs() / max(step, 1))
        return torch.eye(old) if old == new else weights / weights.sum(0)

    if not x.is_floating_point():
        return NotImplemented
    return _along_axes(x, list(map(matrix, x.shape[2:], output_size, (*scales, None, None))))


def _resize_gradient(
    resize: Any, gradient: Tensor, output_size: Ints, input_size: Ints, *options: Any
) -> Tensor:
    """Resizing is linear, so what it makes of an identity matrix is its own matrix."""
    takes_corners = any(argument.name == "align_corners" for argument in resize._schema.arguments)
    corners, scales = options[:takes_corners], options[takes_corners:]

    def matrix(old: int, new: int, scale: float | None) -> Tensor:
        # Rows of two pixels: PyTorch's antialiasing treats a single column differently.
        identity = torch.eye(old)[None, :, :, None].expand(-1, -1, -1, 2)
        resized: Tensor = resize(identity, [new, 2], *corners, scale)
        return resized[0, :, :, 0].t()

    matrices = map(matrix, input_size[2:], output_size, (*scales, None, None, None))
    return _along_axes(gradient, list(matrices))


def _triple(numbers: Ints | int) -> list[int]:
    listed = [numbers] if isinstance(numbers, int) else list(numbers)
    return listed * (3 // len(listed))


def _as_planes(x: Tensor) -> Tensor:
    return x.reshape(math.prod(x.shape[:-3]), *x.shape[-3:])


def _pool_volume(x: Tensor, pool: Callable[[Tensor, bool], Tensor]) -> Tensor:
    """Pools each plane, and then the depth as the height of an image one plane wide."""
    planes = pool(_as_planes(x).float(), False)
    pooled = pool(planes.flatten(2), True)
    return pooled.reshape(*x.shape[:-3], pooled.shape[1], *planes.shape[2:]).to(x.dtype)


def _part(numbers: Ints | int, in_depth: bool, neutral: int) -> list[int]:
    depth, *plane = _triple(numbers)
    return [depth, neutral] if in_depth else plane


def _window(size: Ints, stride: Ints, padding: Ints | int, in_depth: bool) -> list[list[int]]:
    return [
        _part(size, in_depth, 1),
        _part(stride or size, in_depth, 1),
        _part(padding, in_depth, 0),
    ]


def _avg_pool3d(
    x: Tensor,
    size: Ints,
    stride: Ints = (),
    padding: Ints | int = 0,
    ceil_mode: bool = False,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Tensor:
    def pool(image: Tensor, in_depth: bool) -> Any:
        own_divisor = divisor and (divisor if in_depth else 1)
        window = _window(size, stride, padding, in_depth)
        return aten.avg_pool2d(image, *window, ceil_mode, count_padding, own_divisor)

    return _pool_volume(x, pool)


def _adaptive_avg_pool3d(x: Tensor, output_size: Ints) -> Tensor:
    def pool(image: Tensor, in_depth: bool) -> Any:
        return aten._adaptive_avg_pool2d(image, _part(output_size, in_depth, image.shape[-1]))

    return _pool_volume(x, pool)


def _max_pool3d(
    x: Tensor,
    size: Ints,
    stride: Ints = (),
    padding: Ints | int = 0,
    dilation: Ints | int = 1,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    places = []

    def pool(image: Tensor, in_depth: bool) -> Any:
        window = *_window(size, stride, padding, in_depth), _part(dilation, in_depth, 1)
        values, indices = aten.max_pool2d_with_indices(image, *window, ceil_mode)
        places.append(indices.flatten(2))
        return values

    values = _pool_volume(x, pool)
    depths = places[1] // places[1].shape[2]
    indices = depths * (x.shape[-2] * x.shape[-1]) + places[0].gather(1, depths)
    return values, indices.reshape(values.shape)


_RESIZES_OF_GRADIENTS = {
    "upsample_nearest2d": ["upsample_nearest1d", "upsample_nearest3d"],
    "_upsample_nearest_exact2d": ["_upsample_nearest_exact1d", "_upsample_nearest_exact3d"],
    "upsample_bilinear2d": ["upsample_linear1d", "upsample_trilinear3d"],
    "upsample_bicubic2d": [],
    "_upsample_bilinear2d_aa": [],
    "_upsample_bicubic2d_aa": [],
}

IMAGE_REWRITES: dict[torch._ops.OpOverload, Callable[..., Any]] = {
    aten.avg_pool3d.default: _avg_pool3d,
    aten._adaptive_avg_pool3d.default: _adaptive_avg_pool3d,
    aten.max_pool3d_with_indices.default: _max_pool3d,
    aten._upsample_bilinear2d_aa.default: functools.partial(_antialiased, _triangle),
    aten._upsample_bicubic2d_aa.default: functools.partial(_antialiased, _cubic),
} | {
    getattr(aten, f"{name}_backward").default: functools.partial(
        _resize_gradient, getattr(aten, resize).default
    )
    for resize, others in _RESIZES_OF_GRADIENTS.items()
    for name in (resize, *others)
}
