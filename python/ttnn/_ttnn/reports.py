"""The buffers and the pages that devices hold."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tilework import _C
from ttnn.device import Device
from ttnn.types import BufferType, TensorMemoryLayout


class BufferInfo(NamedTuple):
    """A live buffer. Its size counts pages without the gaps that align them."""

    device_id: int
    address: int
    max_size_per_bank: int
    buffer_type: BufferType
    buffer_layout: TensorMemoryLayout


class BufferPageInfo(NamedTuple):
    """A page of the L1 buffer at `address`. Banks are numbered row by row, unlike a card's."""

    device_id: int
    address: int
    core_y: int
    core_x: int
    bank_id: int
    page_index: int
    page_address: int
    page_size: int
    buffer_type: BufferType


class DeviceInfo(NamedTuple):
    """The cores and their L1, in bytes. Only cores that compute are modelled."""

    num_y_cores: int
    num_x_cores: int
    num_y_compute_cores: int
    num_x_compute_cores: int
    worker_l1_size: int
    l1_num_banks: int
    l1_bank_size: int
    address_at_first_l1_bank: int
    address_at_first_l1_cb_buffer: int
    num_banks_per_storage_core: int
    num_compute_cores: int
    num_storage_cores: int
    total_l1_memory: int
    total_l1_for_tensors: int
    total_l1_for_interleaved_buffers: int
    total_l1_for_sharded_buffers: int
    cb_limit: int


def _several(devices: Device | Iterable[Device]) -> Iterable[Device]:
    return devices if isinstance(devices, Iterable) else [devices]


def get_buffers(devices: Device | Iterable[Device]) -> list[BufferInfo]:
    """The live buffers of every type, the oldest first."""
    return [
        BufferInfo(device.id(), address, size * count, BufferType[kind], TensorMemoryLayout[layout])
        for device in _several(devices)
        for kind, layout, address, _, size, count, _ in _C.ttnn_buffers(device, False)
    ]


def get_buffer_pages(devices: Device | Iterable[Device]) -> list[BufferPageInfo]:
    """The pages of the live buffers in L1 and L1_SMALL."""
    found = []
    for device in _several(devices):
        for kind, _, address, _, size, _, pages in _C.ttnn_buffers(device, True):
            chip, width, memory = device.id(), device.core_grid.x, BufferType[kind]
            found += [
                BufferPageInfo(
                    chip, address, y, x, y * width + x, index, address + at, size, memory
                )
                for x, y, index, at in pages
            ]
    return found


def get_device_info(device: Device) -> DeviceInfo:
    """The sizes that a report of the device begins with."""
    banks = dict(_C.ttnn_banks(device))
    _, small_address, small_size, *_ = banks["L1_SMALL"]
    info, l1_size = device._info(), small_address + small_size
    return device_info(info["grid"], l1_size - info["l1_size"], l1_size, banks["L1"][2])


def device_info(grid: tuple[int, int], l1_base: int, l1_size: int, bank_size: int) -> DeviceInfo:
    """The same from figures, for a device that may be gone."""
    x, y = grid
    cores = x * y
    return DeviceInfo(
        *(y, x) * 2,
        worker_l1_size=l1_size,
        l1_num_banks=cores,
        l1_bank_size=bank_size,
        address_at_first_l1_bank=0,
        address_at_first_l1_cb_buffer=l1_base,
        num_banks_per_storage_core=1,
        num_compute_cores=cores,
        num_storage_cores=0,
        total_l1_memory=cores * l1_size,
        total_l1_for_tensors=0,
        total_l1_for_interleaved_buffers=cores * bank_size,
        total_l1_for_sharded_buffers=cores * bank_size,
        cb_limit=l1_size - l1_base,
    )
