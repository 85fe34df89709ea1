"""Reads the tapes of the C recorder, which src/device/tape.h describes."""

from __future__ import annotations

import itertools
import struct
from typing import Any

from tilework import _C
from tilework._report.entries import (
    Allocated,
    Buffer,
    Card,
    Chip,
    CircularBuffers,
    Event,
    Freed,
    Op,
    Site,
    Spec,
    Temporary,
    Tensor,
)

_INPUT, _OUTPUT, _ALLOCATE, _FREE, _PROGRAM, _ESTIMATED_PROGRAM, _TEMPORARY, _ORIGIN = range(8)
_ON_HOST = -1

# These take a tensor without looking at its values.
_NO_USE = frozenset({"ttnn.deallocate", "ttnn.tensor.share"})


def read(recorder: _C.Recorder) -> tuple[list[Chip], list[Op]]:
    """The chips on which anything happened or lay, and all ops in the order of their start."""
    chips: dict[int, Chip] = {}
    starts: list[tuple[float, list[Op]]] = []
    numbers = itertools.count()
    for position, (key, called_at) in enumerate(recorder.recordings()):
        if key not in chips:
            chips[key] = chip = _Reader(recorder.tape(position), is_plan=called_at > 0).chip
            if not chip.name and (chip.ops or chip.buffers):
                chip.name = f"device {next(numbers)}"
        chip = chips[key]
        starts += [(called_at, chip.ops)] if chip.is_plan else [(o.started, [o]) for o in chip.ops]
    starts.sort(key=lambda start: start[0])
    used = [chip for chip in chips.values() if chip.ops or chip.buffers]
    return used, [op for _, ops in starts for op in ops]


class _Reader:
    def __init__(self, tape: tuple[Any, ...], is_plan: bool) -> None:
        (*card, ranges), model, dram_peak, l1_peak, specs, sites, programs, ops, marks = tape
        self.chip = Chip(
            model or ("compiled model" if is_plan else ""),
            Card._make([*card, dict(ranges)]),
            is_plan,
            dram_peak,
            l1_peak,
        )
        self._memories = list(self.chip.card.ranges)
        self._specs = [
            Spec._make([*row[:6], tuple(row[6]), *row[7:-1], tuple(row[-1])]) for row in specs
        ]
        self._sites = [
            Site(f"ttnn.{op}" if op else "", file, line, tuple(arguments))
            for op, file, line, arguments in sites
        ]
        self._programs = [(tuple(cores), _parts(text)) for cores, text in programs]
        self._live: dict[tuple[str, int], Buffer] = {}
        self._site = Site("", "", 0, ())
        self._marks = struct.iter_unpack("IIq", marks)

        done = 0
        for site, first_mark, end_mark, *figures in ops:
            self._read_between_ops(first_mark - done)
            self._site, done = self._sites[site], end_mark
            index = len(self.chip.ops)
            marked = self._read_marks(end_mark - first_mark, index)
            self.chip.ops.append(Op(self.chip, index, self._site, *marked, *figures))
        self._read_between_ops(None)

    def _read_between_ops(self, count: int | None) -> None:
        index = len(self.chip.ops) - 1
        events = self._read_marks(count, index)[2] if count != 0 else ()
        if freed := [event.buffer for event in events if isinstance(event, Freed)]:
            self.chip.freed_after[index] = freed

    def _read_marks(
        self, count: int | None, index: int
    ) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...], tuple[Event, ...]]:
        tensors: tuple[list[Tensor], list[Tensor]] = [], []
        events: list[Event] = []
        for kind, subject, amount in itertools.islice(self._marks, count):
            if kind in (_INPUT, _OUTPUT):
                spec = self._specs[subject]
                buffer = self._live.get((spec.memory, amount))
                tensors[kind].append(Tensor(spec, buffer, amount == _ON_HOST))
                if buffer and self._site.name not in _NO_USE:
                    buffer.last_use = index
                if buffer and buffer.first == index and spec.value_bytes < buffer.spec.value_bytes:
                    # An op may allocate a padded shape, and then give only a part of it.
                    buffer.spec = buffer.spec._replace(
                        shape=spec.shape, value_bytes=spec.value_bytes
                    )
            elif kind == _ALLOCATE:
                buffer = Buffer(self._specs[subject], amount, self._site, index)
                self._live[buffer.spec.memory, amount] = buffer
                self.chip.buffers.append(buffer)
                events.append(Allocated(buffer))
            elif kind == _FREE:
                buffer = self._live.pop((self._memories[subject], amount))
                buffer.last = index
                events.append(Freed(buffer))
            elif kind == _PROGRAM:
                events.append(CircularBuffers(amount, False, *self._programs[subject]))
            elif kind == _ESTIMATED_PROGRAM:
                events.append(CircularBuffers(amount, True))
            elif kind == _TEMPORARY:
                events.append(Temporary(self._memories[subject], amount))
            elif kind == _ORIGIN:
                self._site = self._sites[subject]
        return tuple(tensors[_INPUT]), tuple(tensors[_OUTPUT]), tuple(events)


def _parts(text: str) -> tuple[tuple[str, int], ...]:
    lines = (line.partition(" ") for line in text.splitlines())
    return tuple((name, int(size)) for size, _, name in lines)
