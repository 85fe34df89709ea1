"""A log of how full the banks are each time that a card would compile a program."""

from __future__ import annotations

import os
import weakref
from typing import TYPE_CHECKING

from tilework import _C

if TYPE_CHECKING:
    from ttnn.device import Device

_COLUMNS = "op,programs,buffer_type,size_per_bank,allocated_per_bank,largest_free_block"


class _Report:
    def __init__(self, open_devices: dict[int, Device]) -> None:
        self._devices = open_devices
        self._counts = weakref.WeakKeyDictionary(
            {device: device.num_program_cache_entries() for device in open_devices.values()}
        )
        folder = os.path.abspath(os.path.join("generated", "reports"))
        os.makedirs(folder, exist_ok=True)
        self._path = os.path.join(folder, "program_memory_usage_summary.csv")
        with open(self._path, "w", encoding="utf-8") as file:
            print(_COLUMNS, file=file)

    def __call__(self, op: str) -> None:
        for device in list(self._devices.values()):
            before = self._counts.get(device, 0)
            count = self._counts[device] = device.num_program_cache_entries()
            if count > before:
                with open(self._path, "a", encoding="utf-8") as file:
                    for kind, (_, _, *sizes) in _C.ttnn_banks(device):
                        print(op, count, kind, *sizes, sep=",", file=file)


def EnableMemoryReports() -> None:
    """Starts `generated/reports/program_memory_usage_summary.csv` anew.

    It gets a line for each buffer type after each op that adds to a program cache.
    """
    from ttnn import _watching, device

    if _watching.after_call is None:
        _watching.after_call = _Report(device._open_devices)
        _watching.start()


def DisableMemoryReports() -> None:
    """Adds no more lines."""
    from ttnn import _watching

    _watching.after_call = None
