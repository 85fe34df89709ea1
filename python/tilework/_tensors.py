"""Describes PyTorch's tensors to the C library, and allocates them for it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from tilework import _dry_run

if TYPE_CHECKING:
    import torch

Type: TypeAlias = tuple[str, tuple[int, ...]]
Array: TypeAlias = tuple[int, str, Sequence[int], Sequence[int]]


@functools.cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def type_of(tensor: torch.Tensor) -> Type:
    return dtype_name(tensor.dtype), tuple(tensor.shape)


def describe(tensor_type: Type) -> str:
    return f"{tensor_type[0]} {list(tensor_type[1])}"


def readable(tensor: object, role: str) -> torch.Tensor:
    """`tensor`, or a copy if its memory does not hold its values as they are."""
    import torch

    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{role} must be a torch.Tensor, not {type(tensor).__name__}")
    if type(tensor) is not torch.Tensor and _dry_run.is_result(tensor):
        raise _dry_run.refusal(role)
    if not tensor.is_cpu or tensor.layout != torch.strided:
        raise ValueError(
            f"{role} must be a strided tensor on the CPU, not {tensor.layout} on {tensor.device}"
        )
    if not is_aligned(tensor):
        return tensor.clone()
    return tensor.resolve_neg() if tensor.is_neg() else tensor


def operand(tensor: Any, role: str) -> torch.Tensor:
    """As `readable`, for what a dry run does not read."""
    given: torch.Tensor = tensor if _dry_run.stands_in(tensor) else readable(tensor, role)
    return given


def is_aligned(tensor: torch.Tensor) -> bool:
    """A tensor mapped from a safetensors file may begin at any byte."""
    return tensor.data_ptr() % tensor.element_size() == 0


def array_of(tensor: torch.Tensor) -> Array:
    """Valid for as long as the caller keeps the tensor's storage alive."""
    return tensor.data_ptr(), dtype_name(tensor.dtype), tensor.shape, tensor.stride()


def empty(tensor_type: Type, device: torch.device | str = "cpu") -> torch.Tensor:
    import torch

    return torch.empty(tensor_type[1], dtype=getattr(torch, tensor_type[0]), device=device)


def draw_seed() -> int:
    """From PyTorch's generator, so that `torch.manual_seed` repeats a run's random values."""
    import torch

    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())
