"""Image ops that work one axis after another, and that PyTorch does not decompose."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
Ints = Sequence[int]
_NEAREST = 1
_ZEROS, _BORDER, _REFLECTION = range(3)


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
    pooled = pool(planes.flatten(2)[:, None], True)
    return pooled.reshape(*x.shape[:-3], pooled.shape[2], *planes.shape[2:]).to(x.dtype)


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
        places.append(indices[:, 0] if in_depth else indices.flatten(2))
        return values

    values = _pool_volume(x, pool)
    depths = places[1] // places[1].shape[2]
    indices = depths * (x.shape[-2] * x.shape[-1]) + places[0].gather(1, depths)
    return values, indices.reshape(values.shape)


def _adaptive_maxima(x: Tensor, output_size: Ints) -> tuple[Tensor, Tensor]:
    """Gathers each window, with its last pixel repeated up to the size of the largest."""
    places, rank = torch.zeros(1, dtype=torch.int64), len(output_size)
    for old, new in zip(x.shape[-rank:], output_size, strict=True):
        widest = max(-(-(i + 1) * old // new) - i * old // new for i in range(new))
        starts = torch.arange(new)[:, None] * old
        along = torch.minimum(starts // new + torch.arange(widest), (starts + old - 1) // new)
        places = (places[..., None, :, None] * old + along[:, None, :]).flatten(-2)
    values, best = x.flatten(-rank)[..., places].max(-1, keepdim=True)
    return values[..., 0], places.expand(*best.shape[:-1], -1).gather(-1, best)[..., 0]


def _adaptive_max_pool2d(x: Tensor, output_size: Ints) -> Any:
    """The row gives the values, so the indices cost nothing unless they are read."""
    values, indices = aten.adaptive_max_pool2d(x, output_size)
    return values, _adaptive_maxima(x, indices.shape[-2:])[1]


def _source_of(position: Tensor, size: int, padding: int, corners: bool) -> Tensor:
    """From -1 to 1, to pixels. A position that is held at an edge gets no gradient."""
    last = size - 1
    position = (position + 1) / 2 * last if corners else ((position + 1) * size - 1) / 2
    if padding == _REFLECTION:
        start, span = (0, max(last, 1)) if corners else (-0.5, size)
        distance = (position - start).abs()
        rest = distance % span
        position = torch.where(distance.detach() // span % 2 == 0, rest, span - rest) + start
    if padding == _ZEROS:
        return position
    return torch.where(position <= 0, 0, torch.where(position >= last, last, position))


def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool) -> Tensor:
    """Linear or nearest, for any number of spatial axes."""
    sizes, pixels = x.shape[2:], x.flatten(2).float()
    points = grid.float().flatten(1, -2)[:, None].unbind(-1)

    def taps(position: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
        position = _source_of(position, size, padding, corners)
        if mode == _NEAREST:
            return [(position.detach().round(), torch.ones_like(position))]
        below = position.detach().floor()
        return [(below, below + 1 - position), (below + 1, position - below)]

    terms = []
    for corner in itertools.product(*map(taps, reversed(points), sizes)):
        place: Any = 0
        inside: Any = True
        for (position, _), size in zip(corner, sizes, strict=True):
            inside = (position >= 0) & (position < size) & inside
            place = place * size + torch.where(inside, position, 0).long()
        values = pixels.gather(2, place.expand(-1, x.shape[1], -1))
        weight = functools.reduce(torch.mul, (weight for _, weight in corner))
        terms.append(torch.where(inside, values * weight, 0))
    total: Tensor = functools.reduce(torch.add, terms)
    return total.reshape(*x.shape[:2], *grid.shape[1:-1]).to(x.dtype)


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
    aten.adaptive_max_pool2d.default: _adaptive_max_pool2d,
    aten.adaptive_max_pool3d.default: _adaptive_maxima,
    aten.grid_sampler_3d.default: grid_sample,
    aten._upsample_bilinear2d_aa.default: functools.partial(_antialiased, _triangle),
    aten._upsample_bicubic2d_aa.default: functools.partial(_antialiased, _cubic),
}
IMAGE_REWRITES |= {
    getattr(aten, f"{name}_backward").default: functools.partial(
        _resize_gradient, getattr(aten, resize).default
    )
    for resize, others in _RESIZES_OF_GRADIENTS.items()
    for name in (resize, *others)
}
