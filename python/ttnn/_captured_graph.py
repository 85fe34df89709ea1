"""A recording as the list of nodes that upstream's graph capture gives."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tilework._report.entries import Allocated, Buffer, Chip, CircularBuffers, Freed, Op, Tensor
from ttnn import _report_text
from ttnn.types import BufferType

Node = dict[str, Any]

# Upstream writes these two in Python, so its capture sees the C++ functions behind them.
_NAMES = {
    "ttnn.from_torch": "tt::tt_metal::detail::convert_python_tensor_to_tt_tensor",
    "ttnn.to_torch": "tt::tt_metal::detail::convert_tt_tensor_to_torch_tensor",
}
_INPUT = re.compile(r"inputs\[(\d+)\]")


def of_run(chips: list[Chip], ops: list[Op]) -> list[Node]:
    graph, devices = _Graph({}), {chip: number for number, chip in enumerate(chips)}
    for chip in chips:
        graph.add_frees(chip, -1, devices[chip])
    for op in ops:
        graph.add_op(op, devices[op.chip])
        graph.add_frees(op.chip, op.index, devices[op.chip])
    return graph.end()


def of_op(op: Op, device: int, tensor_ids: Mapping[Tensor, int]) -> list[Node]:
    graph = _Graph(tensor_ids)
    graph.add_op(op, device)
    return graph.end()


class _Graph:
    def __init__(self, tensor_ids: Mapping[Tensor, int]) -> None:
        self._tensor_ids = tensor_ids
        self._nodes: list[Node] = []
        self._buffers: dict[Buffer, Node] = {}
        self._tensors: dict[Tensor, Node] = {}
        self._device = 0
        self._scope = self._last_end = self._add("capture_start", None)

    def add_op(self, op: Op, device: int) -> None:
        def spelt_out(match: re.Match[str]) -> str:
            index = int(match[1])
            return _report_text.tensor(op.inputs[index]) if index < len(op.inputs) else match[0]

        name, outer = _NAMES.get(op.name, op.name.replace(".", "::")), self._scope
        start = self._add("function_start", outer, name=name, inputs=len(op.site.arguments))
        start["arguments"] = [_INPUT.sub(spelt_out, value) for _, value in op.site.arguments]
        if self._last_end is not outer:
            _connect(self._last_end, start)
        self._scope, self._device = start, device
        for tensor in op.inputs:
            _connect(self._tensor(tensor), start)
        for event in op.events:
            if isinstance(event, Allocated):
                self._add_buffer_event("buffer_allocate", event.buffer)
            elif isinstance(event, Freed):
                self._add_buffer_event("buffer_deallocate", event.buffer)
            elif isinstance(event, CircularBuffers):
                self._add_program(event, op.chip)
        self._last_end = self._add("function_end", start, name=name)
        for tensor in op.outputs:
            _connect(self._last_end, self._tensor(tensor))
        self._scope = outer

    def add_frees(self, chip: Chip, after: int, device: int) -> None:
        self._device = device
        for buffer in chip.freed_after.get(after, ()):
            self._add_buffer_event("buffer_deallocate", buffer)

    def end(self) -> list[Node]:
        self._add("capture_end", self._last_end)
        return self._nodes

    def _add(self, kind: str, parent: Node | None, **params: object) -> Node:
        node = {
            "counter": len(self._nodes),
            "node_type": kind,
            "params": {name: str(value) for name, value in params.items()},
            "arguments": [],
            "connections": [],
        }
        self._nodes.append(node)
        if parent:
            _connect(parent, node)
        return node

    def _tensor(self, tensor: Tensor) -> Node:
        buffer = tensor.buffer
        known = self._tensors.get(tensor) if buffer in self._buffers else None
        if known and buffer and known["counter"] in self._buffers[buffer]["connections"]:
            return known
        shape, dtype, layout = _report_text.formats(tensor.shape, tensor.dtype, tensor.layout)
        number = self._tensor_ids.get(tensor, len(self._nodes))
        node = self._add("tensor", None, tensor_id=number, shape=shape, dtype=dtype, layout=layout)
        if buffer:
            node["params"] |= {
                "address": str(buffer.address),
                "memory_config": _report_text.memory_config_of(tensor.spec),
                "buffer_type": str(BufferType[tensor.spec.memory].value),
                "size": str(tensor.spec.stored_bytes),
            }
            self._tensors[tensor] = node
            _connect(self._buffer(buffer), node)
        return node

    def _describe(self, buffer: Buffer) -> dict[str, object]:
        spec = buffer.spec
        return {
            "size": spec.page_size * spec.page_count,
            "type": "L1" if spec.memory.startswith("L1") else "DRAM",
            "layout": spec.memory_layout,
            "device_id": self._device,
        }

    def _buffer(self, buffer: Buffer) -> Node:
        if buffer not in self._buffers:
            self._buffers[buffer] = self._add("buffer", self._scope, **self._describe(buffer))
        return self._buffers[buffer]

    def _add_buffer_event(self, kind: str, buffer: Buffer) -> None:
        subject, spec = self._buffer(buffer), buffer.spec
        pages = {"page_size": spec.page_size, "num_cores": spec.shard_count}
        place = {"address": buffer.address, "max_size_per_bank": spec.bank_bytes}
        _connect(self._add(kind, self._scope, **self._describe(buffer), **pages, **place), subject)
        if kind == "buffer_deallocate":  # the next call of a compiled model allocates it again
            del self._buffers[buffer]

    def _add_program(self, program: CircularBuffers, chip: Chip) -> None:
        """An estimate is one buffer on every core."""
        (width, height), address = chip.card.grid, chip.card.l1_base
        cores = _report_text.cores(program.cores or [(0, 0, width - 1, height - 1)])
        shared = {"core_range_set": cores, "globally_allocated": 0, "device_id": self._device}
        for _, size in program.parts or [("", program.size)]:
            address += -address % chip.card.alignment
            self._add("circular_buffer_allocate", self._scope, size=size, address=address, **shared)
            address += size
        freed = self._add("circular_buffer_deallocate_all", self._scope, device_id=self._device)
        _connect(freed, self._scope)


def _connect(source: Node, target: Node) -> None:
    source["connections"].append(target["counter"])
