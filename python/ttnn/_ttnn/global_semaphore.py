"""Counters that kernels share. They take L1 for as long as they live."""

from __future__ import annotations

from tilework import _C
from ttnn._tensor import Tensor
from ttnn.device import Device
from ttnn.types import BufferType, CoreRangeSet


class global_semaphore:
    """Made by `create_global_semaphore`."""

    def __init__(self, counters: Tensor) -> None:
        self._counters = counters


def create_global_semaphore(
    mesh_device: Device,
    cores: CoreRangeSet,
    initial_value: int,
    buffer_type: BufferType = BufferType.L1,
) -> global_semaphore:
    """A counter on each of the cores."""
    arguments = mesh_device, cores, initial_value, buffer_type
    return global_semaphore(_C.ttnn_call("device.create_global_semaphore", arguments, {}))


def get_global_semaphore_address(global_semaphore: global_semaphore) -> int:
    """The same on each core."""
    return global_semaphore._counters.buffer_address()


def reset_global_semaphore_value(global_semaphore: global_semaphore, reset_value: int) -> None:
    """Sets every counter."""
    _C.ttnn_call("device.reset_global_semaphore", (global_semaphore._counters, reset_value), {})
