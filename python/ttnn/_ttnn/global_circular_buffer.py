"""Circular buffers that outlive a program. They take L1 for as long as they live."""

from __future__ import annotations

from collections.abc import Iterable

from tilework import _C
from ttnn._tensor import Tensor
from ttnn.device import Device
from ttnn.types import BufferType, CoreCoord, CoreRangeSet


class global_circular_buffer:
    """Made by `create_global_circular_buffer`."""

    def __init__(self, data: Tensor, bookkeeping: Tensor) -> None:
        self._buffers = data, bookkeeping


def create_global_circular_buffer(
    device: Device,
    sender_receiver_core_mapping: Iterable[tuple[CoreCoord, CoreRangeSet]],
    size: int,
    buffer_type: BufferType = BufferType.L1,
) -> global_circular_buffer:
    """`size` bytes on each sender and each of its receivers."""
    groups = [[(core.x, core.y), *others._key()] for core, others in sender_receiver_core_mapping]
    cores = [core for group in groups for core in group]
    if len(set(cores)) != len(cores):
        raise RuntimeError("Duplicate cores found: a core sends or receives, and only once")
    most_receivers = max(map(len, groups), default=1) - 1
    arguments = device, [core * 2 for core in cores], size, most_receivers, buffer_type
    buffers = _C.ttnn_call("device.create_global_circular_buffer", arguments, {})
    return global_circular_buffer(*buffers)
