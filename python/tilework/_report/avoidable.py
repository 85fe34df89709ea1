"""Work and room that a recorded program could do without."""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Literal, NamedTuple

from tilework._report.entries import Allocated, Buffer, Chip, Op, Spec

Kind = Literal["round trip", "layout changes cancel", "held too long"]

# These give the values of their operand in another layout or memory.
_CONVERSIONS = frozenset(
    f"ttnn.{name}"
    for name in (
        *("to_layout", "tensor.to_layout", "tilize", "untilize", "untilize_with_unpadding"),
        *("tilize_with_val_padding", "tilize_with_zero_padding"),
        *("to_memory_config", "interleaved_to_sharded", "sharded_to_interleaved", "reshard"),
    )
)


@dataclass
class Finding:
    """All the times that one thing happened between the same two lines."""

    kind: Kind
    message: str
    op: Op  # where to change the program, the first time
    count: int
    bytes: int  # moved, written or held, all times together

    @property
    def source(self) -> str:
        return self.op.source

    def __str__(self) -> str:
        return f"{self.source}: {self.kind}, {self.count}x: {self.message}"


class _Case(NamedTuple):
    kind: Kind
    op: Op
    other: Op
    spec: Spec
    size: int
    is_at_peak: bool = False


def find(chips: list[Chip]) -> list[Finding]:
    """The largest first."""
    groups: dict[tuple[object, ...], list[_Case]] = {}
    for chip in chips:
        # A card plan frees each tensor after its last use, and never visits the host.
        finders = (_cancelling,) if chip.is_plan else (_round_trips, _cancelling, _held)
        for case in itertools.chain.from_iterable(finder(chip) for finder in finders):
            key = case.kind, case.op.source, case.op.name, case.other.source, case.spec.memory
            groups.setdefault(key, []).append(case)
    findings = []
    for cases in groups.values():
        shown = max(cases, key=lambda case: (case.is_at_peak, case.size))
        size = sum(case.size for case in cases)
        findings.append(Finding(shown.kind, _message(shown), shown.op, len(cases), size))
    return sorted(findings, key=lambda finding: -finding.bytes)


def _message(case: _Case) -> str:
    site = case.other.site
    other = case.other.name + (f" at {os.path.basename(site.file)}:{site.line}" * bool(site.file))
    if case.kind == "round trip":
        return (
            f"{case.spec} goes to the host, and {other} sends back as many values. If they come "
            "from these, do the work between with ttnn ops."
        )
    if case.kind == "layout changes cancel":
        return (
            f"{other} makes {case.spec} in {case.spec.memory} again, and nothing else reads what "
            "lies between. Use the original."
        )
    peak = f" It is there at the {case.spec.memory} peak." if case.is_at_peak else ""
    return (
        f"{case.spec} from {other} is last used here, but stays in {case.spec.memory} while later "
        f"tensors are made.{peak} Deallocate it after this line."
    )


def _round_trips(chip: Chip) -> Iterator[_Case]:
    """The recorder cannot follow values on the host, so it pairs transfers by their counts."""
    first_seen: dict[int, int] = {}
    first_reader: dict[Buffer | None, Op] = {}
    for op in chip.ops:
        first_seen.setdefault(id(op.site), op.index)
        for tensor in op.inputs:
            first_reader.setdefault(tensor.buffer, op)
    first_reader.pop(None, None)

    downloads: dict[int, Op] = {}
    for op in chip.ops:
        if op.downloaded and op.inputs:
            downloads[prod(op.inputs[0].shape)] = op
        elif op.uploaded and op.inputs and op.inputs[0].is_on_host:
            download = downloads.pop(prod(op.inputs[0].shape), None)
            reader = first_reader.get(op.outputs[0].buffer, op) if op.outputs else op
            # Values that go to an earlier line are the next input of a loop.
            if download and first_seen[id(reader.site)] > first_seen[id(download.site)]:
                size = download.downloaded + op.uploaded
                yield _Case("round trip", download, op, download.inputs[0].spec, size)


def _form(spec: Spec) -> tuple[object, ...]:
    return spec[: Spec._fields.index("value_bytes")]


def _cancelling(chip: Chip) -> Iterator[_Case]:
    readers: Counter[Buffer | None] = Counter()
    conversions = []
    for op in chip.ops:
        if op.name in _CONVERSIONS and op.outputs:
            source, result = op.inputs[0], op.outputs[0]
            if source.buffer is result.buffer:
                continue
            if source.buffer and result.buffer and source.dtype == result.dtype:
                conversions.append(op)
        if op.name != "ttnn.deallocate":
            readers.update({tensor.buffer for tensor in op.inputs})

    chains: dict[Buffer | None, list[Op]] = {}  # the conversions that led to each buffer
    for op in conversions:
        source, result = op.inputs[0], op.outputs[0]
        chain = chains.pop(source.buffer, []) if readers[source.buffer] == 1 else []
        chain.append(op)
        forms = [_form(link.inputs[0].spec) for link in chain]
        if _form(result.spec) not in forms[:-1]:
            chains[result.buffer] = chain
            continue
        loop = chain[forms.index(_form(result.spec)) :]
        size = sum(link.outputs[0].spec.stored_bytes for link in loop)
        yield _Case("layout changes cancel", loop[0], op, result.spec, size)


def _held(chip: Chip) -> Iterator[_Case]:
    """What was uploaded to DRAM is taken for a weight, which the next run needs."""
    if not chip.ops:
        return
    peaks = {
        "DRAM": max(chip.ops, key=lambda op: op.dram_peak).index,
        "L1": max(chip.ops, key=lambda op: op.l1_peak).index,
    }
    made_so_far = {
        memory: list(itertools.accumulate(_allocates(op, memory) for op in chip.ops))
        for memory in peaks
    }
    for buffer in chip.buffers:
        memory, used = buffer.spec.memory, buffer.last_use
        if memory not in peaks or used is None or buffer.first < 0:
            continue
        maker = chip.ops[buffer.first]
        last = len(chip.ops) - 1 if buffer.last is None else buffer.last
        is_weight = maker.uploaded and memory == "DRAM"
        is_result = buffer.last is None and used == buffer.first  # to be read after the recording
        if not (is_weight or is_result) and made_so_far[memory][last] > made_so_far[memory][used]:
            size = buffer.spec.bank_bytes * chip.card.banks(memory)
            is_at_peak = used < peaks[memory] <= last
            yield _Case("held too long", chip.ops[used], maker, buffer.spec, size, is_at_peak)


def _allocates(op: Op, memory: str) -> int:
    return sum(type(e) is Allocated and e.buffer.spec.memory == memory for e in op.events)
