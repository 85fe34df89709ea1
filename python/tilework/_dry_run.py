"""Dry runs: plans and the ledger, without values."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tilework import _C

if TYPE_CHECKING:
    import torch

    from tilework._tensors import Type

is_on = _C.dry_run_is_on


class NoValues(RuntimeError):
    """Values were asked of a tensor that comes from a dry run."""


# Each list gets every NoValues, so that one which a script catches is still seen.
_watchers: list[list[NoValues]] = []


@contextlib.contextmanager
def dry_run() -> Iterator[None]:
    """Within the block, in every thread, ops and compiled models compute nothing.

    They make their checks and take the card's memory as ever. Their results have shapes and
    formats but no values, during the block and after it; asking for one raises NoValues.
    """
    _C.dry_run_begin()
    try:
        yield
    finally:
        _C.dry_run_end()


@contextlib.contextmanager
def watch_refusals() -> Iterator[list[NoValues]]:
    seen: list[NoValues] = []
    _watchers.append(seen)
    try:
        yield seen
    finally:
        _watchers[:] = [other for other in _watchers if other is not seen]


def refusal(asker: str) -> NoValues:
    error = NoValues(f"{asker} needs values, but the tensor comes from a dry run and has none")
    for seen in _watchers:
        seen.append(error)
    return error


def result(tensor_type: Type) -> torch.Tensor:
    from tilework._torch.dry_tensor import DryTensor

    return DryTensor.of_type(tensor_type)


def is_result(tensor: object) -> bool:
    """Whether it is a DryTensor, without importing PyTorch."""
    return hasattr(tensor, "comes_from_dry_run")


def stands_in(tensor: object) -> bool:
    """Whether it is a torch.Tensor that may go without values here."""
    return is_on() and (is_result(tensor) or getattr(tensor, "is_meta", False))
