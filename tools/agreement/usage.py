"""What a call uses while it runs: from upstream's graph capture, or from Tilework's recorder.

Both give the end of the highest DRAM buffer, the address of the lowest L1 buffer, and the bytes of
circular buffers of the largest program. A call that runs no program gives nothing.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ttnn


def _facts(dram_ends: list[int], l1_addresses: list[int], circular: list[int]) -> dict[str, Any]:
    return {
        "reach while running": [max(dram_ends, default=None), min(l1_addresses, default=None)],
        "circular buffers": max(circular, default=0),
    }


def _up(value: int, step: int) -> int:
    return -(-value // step) * step


@contextmanager
def of_upstream(device: ttnn.Device) -> Iterator[dict[str, Any]]:
    found: dict[str, Any] = {}
    graph = importlib.import_module("ttnn.graph")
    graph.begin_graph_capture(graph.RunMode.NORMAL)
    try:
        yield found
    finally:
        nodes = graph.end_graph_capture()
    base = ttnn._ttnn.reports.get_device_info(device).address_at_first_l1_cb_buffer
    alignment = 64 if ttnn.device.is_blackhole(device) else 32
    dram_ends, l1_addresses, circular, has_run = [], [], [], False
    for node in nodes:
        kind, params = node["node_type"], node["params"]
        has_run |= kind == "circular_buffer_allocate"
        if kind == "circular_buffer_allocate" and not int(params["globally_allocated"]):
            circular.append(int(params["address"]) + int(params["size"]) - base)
        elif kind == "buffer_allocate" and params["type"] != "DRAM":
            l1_addresses.append(int(params["address"]))
        elif kind == "buffer_allocate" and (page := int(params["page_size"])):
            banks = int(params["num_cores"]) or device.dram_grid_size().x
            pages = _up(int(params["size"]) // page, banks) // banks
            dram_ends.append(int(params["address"]) + pages * _up(page, alignment))
    if has_run:
        found |= _facts(dram_ends, l1_addresses, circular)


@contextmanager
def of_tilework(device: ttnn.Device) -> Iterator[dict[str, Any]]:
    import tilework

    found: dict[str, Any] = {}
    with tilework.record() as run:
        yield found
    buffers = [buffer for chip in run.chips for buffer in chip.buffers]
    programs = [program for op in run.ops for program in op.circular_buffers]
    found |= _facts(
        [b.address + b.spec.bank_bytes for b in buffers if b.spec.memory == "DRAM"],
        [b.address for b in buffers if b.spec.memory != "DRAM"],
        [program.size for program in programs],
    )
    largest = max(programs, key=lambda program: program.size, default=None)
    found["estimates"] = {
        "circular buffers": largest is None or largest.is_estimate,
        "reach while running": any(op.temporaries for op in run.ops),
    }
    found["note"] = next((op.warning for op in run.ops if op.warning), "")
