"""How full a device's banks are."""

from __future__ import annotations

import os
from typing import NamedTuple

from tilework import _C
from tilework._files import replacing
from ttnn.types import BufferType


class MemoryView(NamedTuple):
    """The banks of one buffer type. Addresses in `block_table` count from the bank's base."""

    num_banks: int
    total_bytes_per_bank: int
    total_bytes_allocated_per_bank: int
    total_bytes_free_per_bank: int
    largest_contiguous_bytes_free_per_bank: int
    block_table: list[dict[str, str]]


def _blocks(device: _C.DeviceHandle, kind: str, base: int, end: int) -> list[tuple[int, int, bool]]:
    """The address and size of each block and hole in their order, and whether it is taken."""
    taken = sorted(row[2:4] for row in _C.ttnn_buffers(device, False) if row[0] == kind)
    blocks, reached = [], base
    for address, size in [*taken, (end, 0)]:
        blocks += [(reached - base, address - reached, False), (address - base, size, True)]
        reached = address + size
    return [block for block in blocks if block[1] > 0]


def get_memory_view(device: _C.DeviceHandle, buffer_type: BufferType) -> MemoryView:
    """The sizes, and a table of the blocks and the holes, whose values are text as upstream's."""
    count, base, size, used, largest_hole = dict(_C.ttnn_banks(device))[buffer_type.name]
    blocks = _blocks(device, buffer_type.name, base, base + size)
    table = [
        {
            "blockID": str(index),
            "address": str(address),
            "size": str(length),
            "prevID": str(index - 1),
            "nextID": str(index + 1 if index + 1 < len(blocks) else -1),
            "allocated": "yes" if is_taken else "no",
        }
        for index, (address, length, is_taken) in enumerate(blocks)
    ]
    return MemoryView(count, size, used, size - used, largest_hole, table)


def dump_device_memory_state(device: _C.DeviceHandle, prefix: str = "") -> None:
    """Writes every block to `generated/reports/<prefix>detailed_memory_usage.csv`."""
    lines = ["buffer_type,address,size,allocated"] + [
        f"{kind.name},{block['address']},{block['size']},{block['allocated']}"
        for kind in BufferType
        for block in get_memory_view(device, kind).block_table
    ]
    path = os.path.join("generated", "reports", f"{prefix}detailed_memory_usage.csv")
    with replacing(path) as temporary:
        temporary.write_text("\n".join(lines) + "\n")
