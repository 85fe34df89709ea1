"""Queues, events and traces. Ops run in the order of their calls, whichever queue they name."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tilework import _C
from ttnn._mesh_shape import MeshCoordinateRange
from ttnn._sub_devices import SubDeviceId
from ttnn.device import Device, synchronize_device

__all__ = [
    "MeshEvent",
    "MeshTraceId",
    "QueueId",
    "begin_trace_capture",
    "command_queue",
    "event_synchronize",
    "get_current_command_queue_id_for_thread",
    "record_event",
    "wait_for_event",
]


class QueueId(int):
    """The number of a command queue."""

    def __repr__(self) -> str:
        return f"QueueId({int(self)})"


class MeshTraceId(int):
    """Names a trace of one device."""

    def __repr__(self) -> str:
        return f"MeshTraceId({int(self)})"


class MeshEvent(NamedTuple):
    """A point in a queue, which has been reached by the time that it is recorded."""

    device: Device
    cq_id: int


@contextlib.contextmanager
def command_queue(cq_id: int) -> Iterator[None]:
    """Sets the queue of this thread's calls within the `with` block that name none."""
    if cq_id not in (0, 1):
        raise ValueError(f"cq_id cannot be {cq_id!r}; a card has the queues 0 and 1")
    outer = _C.ttnn_default_queue()
    _C.ttnn_set_default_queue(cq_id)
    try:
        yield
    finally:
        _C.ttnn_set_default_queue(outer)


def get_current_command_queue_id_for_thread() -> QueueId:
    """That of the innermost `command_queue` block, or 0."""
    return QueueId(_C.ttnn_default_queue())


def record_event(
    mesh_device: Device,
    cq_id: int | None = None,
    sub_device_ids: Iterable[SubDeviceId] = (),
    device_range: MeshCoordinateRange | None = None,
) -> MeshEvent:
    """An event after all that the queue has been given so far."""
    queue = _C.ttnn_default_queue() if cq_id is None else cq_id
    synchronize_device(mesh_device, queue, sub_device_ids)
    for coordinate in device_range or ():
        mesh_device.get_device_id(coordinate)
    return MeshEvent(mesh_device, queue)


def wait_for_event(cq_id: int | None, mesh_event: MeshEvent) -> None:
    """Orders a queue after the event."""
    synchronize_device(mesh_event.device, cq_id)


def event_synchronize(mesh_event: MeshEvent) -> None:
    """Makes the host wait for the event."""
    synchronize_device(mesh_event.device, mesh_event.cq_id)


def begin_trace_capture(mesh_device: Device, *, cq_id: int | None = None) -> MeshTraceId:
    """From now on ops are checked, placed and recorded, but only `execute_trace` computes them."""
    return MeshTraceId(_C.ttnn_call("begin_trace_capture", (mesh_device,), {"cq_id": cq_id}))
