"""Partitions of a chip's cores. Their L1 is modelled; which of them an op runs on is not."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from tilework import _C
from ttnn.types import CoreRangeSet

_MOST_SUB_DEVICES = 8
_manager_numbers = itertools.count(1)


class SubDevice:
    """Some compute cores, and then perhaps some Ethernet cores."""

    def __init__(self, cores: Iterable[CoreRangeSet]) -> None:
        sets = list(cores)
        if not all(isinstance(item, CoreRangeSet) for item in sets):
            raise TypeError("a SubDevice takes a list of ttnn.CoreRangeSet")
        self._compute_cores = sets[0]._key() if sets else frozenset()


class SubDeviceId(NamedTuple):
    """The place of a sub-device in its manager's list."""

    id: int

    def __repr__(self) -> str:
        return f"SubDeviceId({self.id})"


class SubDeviceManagerId(NamedTuple):
    """Names one partition of a device."""

    id: int


class _Manager(NamedTuple):
    sub_device_count: int
    local_l1_size: int


_WHOLE_CHIP = _Manager(1, 0)


class _PartitionedDevice(_C.DeviceHandle):
    """The methods of a device that concern its sub-devices."""

    def __init__(self) -> None:
        self._managers: dict[SubDeviceManagerId, _Manager] = {}
        self._loaded = _WHOLE_CHIP

    def create_sub_device_manager(
        self, sub_devices: Iterable[SubDevice], local_l1_size: int
    ) -> SubDeviceManagerId:
        """Describes a partition, whose sub-devices keep `local_l1_size` bytes of each core."""
        parts = [sub_device._compute_cores for sub_device in sub_devices]
        cores = frozenset().union(*parts)
        width, height = self._info()["grid"]
        if len(parts) > _MOST_SUB_DEVICES:
            raise RuntimeError(
                f"Number of sub-devices specified {len(parts)} is larger than the max number of "
                f"sub-devices {_MOST_SUB_DEVICES}"
            )
        if outside := [(x, y) for x, y in cores if x >= width or y >= height]:
            raise RuntimeError(
                f"Tensix cores specified in sub device must be within device grid, which is "
                f"{width} by {height}; {max(outside)} is not"
            )
        if len(cores) != sum(map(len, parts)):
            raise RuntimeError("SubDevices specified for SubDeviceManager intersect")
        key = SubDeviceManagerId(next(_manager_numbers))
        self._managers[key] = _Manager(len(parts), local_l1_size)
        return key

    def load_sub_device_manager(self, sub_device_manager_id: SubDeviceManagerId) -> None:
        """Uses that partition from now on. Tensors lose the L1 that it keeps."""
        self._load(self._manager(sub_device_manager_id))

    def clear_loaded_sub_device_manager(self) -> None:
        """Makes the chip one sub-device again."""
        self._load(_WHOLE_CHIP)

    def remove_sub_device_manager(self, sub_device_manager_id: SubDeviceManagerId) -> None:
        """Forgets a partition that is not loaded."""
        if self._manager(sub_device_manager_id) is self._loaded:
            raise RuntimeError(
                "Cannot remove active sub device manager; call clear_loaded_sub_device_manager"
            )
        del self._managers[sub_device_manager_id]

    def set_sub_device_stall_group(self, sub_device_ids: Iterable[SubDeviceId]) -> None:
        """Checks the ids. Ops have finished when they return, so nothing is left to wait for."""
        sub_device_ids = list(sub_device_ids)
        if not sub_device_ids:
            raise RuntimeError("sub_device_ids to stall must not be empty")
        self._check_sub_devices(sub_device_ids)

    def reset_sub_device_stall_group(self) -> None:
        """Waits for all sub-devices again, as Tilework always does."""

    def _manager(self, key: SubDeviceManagerId) -> _Manager:
        if key not in self._managers:
            raise RuntimeError(f"Sub device manager does not exist on this device: {key}")
        return self._managers[key]

    def _load(self, manager: _Manager) -> None:
        _C.ttnn_call("device.load_sub_device_manager", (self, manager.local_l1_size), {})
        self._loaded = manager

    def _check_sub_devices(self, sub_device_ids: Iterable[SubDeviceId]) -> None:
        count = self._loaded.sub_device_count
        for sub_device in sub_device_ids:
            if not isinstance(sub_device, SubDeviceId):
                raise TypeError(f"expected a ttnn.SubDeviceId, not {type(sub_device).__name__}")
            if sub_device.id not in range(count):
                raise RuntimeError(
                    f"SubDevice index {sub_device.id} out of bounds: the loaded manager has {count}"
                )
