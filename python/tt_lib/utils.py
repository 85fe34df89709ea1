"""Rounding to tiles, and padding of PyTorch tensors before they go to a device."""

import math
import struct
from typing import TypeVar

import torch

import ttnn

_Data = TypeVar("_Data")


def divup(a: int, b: int) -> int:
    """The quotient, rounded up."""
    return -(-a // b)


def roundup(a: float, b: int) -> int:
    """The least multiple of `b` that is not below `a`."""
    return math.ceil(a / b) * b


def roundup32(a: float) -> int:
    """Rounds up to whole tiles."""
    return roundup(a, ttnn.TILE_SIZE)


_nearest_32 = roundup32
_nearest_y = roundup


def _pad_to_tiles(x: torch.Tensor) -> torch.Tensor:
    height, width = x.shape[-2:]
    padding = 0, roundup32(width) - width, 0, roundup32(height) - height
    return torch.nn.functional.pad(x.to(torch.get_default_dtype()), padding)


def _check_rank(x: torch.Tensor) -> None:
    if not 1 <= x.dim() <= 4:
        raise ValueError(f"the tensor has {x.dim()} dimensions; it must have 1 to 4")


def pad_activation(x: torch.Tensor) -> torch.Tensor:
    """A float tensor of rank 4 and whole tiles. The first of several dimensions is the batch."""
    _check_rank(x)
    batch, rest = (x.shape[0], x.shape[1:]) if x.dim() > 1 else (1, x.shape)
    return _pad_to_tiles(x.reshape(batch, *[1] * (3 - len(rest)), *rest))


def pad_weight(x: torch.Tensor) -> torch.Tensor:
    """A float tensor of whole tiles. A vector or a matrix gets rank 4."""
    _check_rank(x)
    return _pad_to_tiles(x if x.dim() > 2 else x.reshape(1, 1, -1, x.shape[-1]))


def tilize(x: _Data) -> _Data:
    """Returns `x`, as upstream does since tensors have ordered their own tiles."""
    return x


untilize = tilize


def tilize_to_list(x: torch.Tensor) -> list[float]:
    """The values in row-major order."""
    return x.flatten().tolist()


def tt2torch(ttx: ttnn.Tensor) -> torch.Tensor:
    """The values of a tensor on the host or on a device."""
    return ttnn.to_torch(ttx)


tt2torch_rm = tt2torch


def float_to_bits(x: float) -> int:
    """The bits of a float32, as a signed integer."""
    return int.from_bytes(struct.pack("<f", x), "little", signed=True)


def print_diff_argmax(a: torch.Tensor, b: torch.Tensor, annotation: str = "") -> float:
    """Prints where the two differ most, and returns that difference."""
    a, b = (side.flatten() for side in torch.broadcast_tensors(a, b))
    at = int((a - b).abs().argmax())
    print(f"{annotation} largest difference at element {at}: {a[at]} and {b[at]}".lstrip())
    return abs(float(a[at]) - float(b[at]))


def is_close(
    a: torch.Tensor,
    b: torch.Tensor,
    rtol: float = 0.08,
    atol: float = 0.08,
    max_mag: float = 4.0,
    max_mag_fraction: float = 0.02,
) -> torch.Tensor:
    """Whether each pair is near by difference, or by the ratio of magnitudes (plus 0 or 1)."""
    close = (a - b).abs() < max(atol, max_mag * max_mag_fraction)
    for offset in 0, 1:
        close |= ((a.abs() + offset) / (b.abs() + offset) - 1).abs() < rtol
    return close.all()
