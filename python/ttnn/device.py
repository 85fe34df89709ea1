"""Opening and closing devices. TILEWORK_CARD says which card they stand for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tilework import _C
from ttnn.types import Arch, CoreCoord, CoreGrid


class MeshDevice(_C.DeviceHandle):
    """One chip, with a ledger of its memory. Made by `open_device`."""

    def id(self) -> int:
        return 0

    def get_num_devices(self) -> int:
        return 1

    def arch(self) -> Arch:
        return Arch[self._info()["arch"].upper()]

    def compute_with_storage_grid_size(self) -> CoreCoord:
        return CoreCoord(*self._info()["grid"])

    def dram_grid_size(self) -> CoreCoord:
        return CoreCoord(self._info()["dram_banks"], 1)

    @property
    def core_grid(self) -> CoreGrid:
        x, y = self._info()["grid"]
        return CoreGrid(x=x, y=y)

    def __repr__(self) -> str:
        return f"<ttnn.MeshDevice: a model of the {self._info()['card']}>"


Device = MeshDevice

_open_devices: dict[int, Device] = {}


def open_device(
    device_id: int = 0,
    *,
    l1_small_size: int = 0,
    trace_region_size: int = 0,
    num_command_queues: int = 1,
) -> Device:
    """A new, empty device. Its ops run in the order of their calls, whichever queue they name."""
    if device_id != 0:
        raise NotImplementedError(f"device_id is {device_id}; Tilework implements only device 0")
    if num_command_queues not in (1, 2):
        raise ValueError(f"num_command_queues is {num_command_queues}; a card has 1 or 2")
    device = Device(l1_small_size, trace_region_size)
    _open_devices[device._key()] = device
    return device


def close_device(device: Device) -> None:
    """Its tensors can no longer be used."""
    if not isinstance(device, Device):
        raise TypeError(f"ttnn.close_device takes a device, not {type(device).__name__}")
    device._close()
    _open_devices.pop(device._key(), None)


@contextlib.contextmanager
def manage_device(device_id: int) -> Iterator[Device]:
    device = open_device(device_id)
    try:
        yield device
    finally:
        close_device(device)


def synchronize_device(device: Device, cq_id: int | None = None) -> None:
    """Waits for an op that another thread is running; your own have finished when they return."""
    device._info()


def get_arch_name() -> str:
    return _C.ttnn_default_arch()
