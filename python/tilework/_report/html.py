"""The report as one HTML file: the data, and the page in page/ that draws it."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import string
from collections.abc import Hashable, Iterable
from importlib import resources
from typing import Any, Generic, TypeVar

from tilework import _sources
from tilework._files import replacing
from tilework._report.avoidable import Finding
from tilework._report.entries import (
    Allocated,
    Buffer,
    Chip,
    CircularBuffers,
    Freed,
    Op,
    Site,
    Spec,
    Tensor,
)

_FORMAT_VERSION = 1
_SCRIPTS = "format", "recording", "timeline", "memory", "table", "lists", "inspector", "main"
_LINES_AROUND = 4
_LONGEST_LINE = 200

_Item = TypeVar("_Item", bound=Hashable)


class _Numbers(dict[_Item, int], Generic[_Item]):
    """Numbers its keys in the order in which they are asked for."""

    def __missing__(self, key: _Item) -> int:
        self[key] = len(self)
        return self[key]


def save(
    path: str | os.PathLike[str], chips: list[Chip], ops: list[Op], findings: list[Finding]
) -> None:
    if os.path.isdir(path):
        raise IsADirectoryError(f"{os.fspath(path)} is a folder; give the name of an HTML file")
    page = resources.files(__package__) / "page"
    script = "\n".join((page / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    data = json.dumps(_Data().of(chips, ops, findings), separators=(",", ":"))
    text = string.Template((page / "page.html").read_text("utf-8")).substitute(
        style=(page / "page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=data.replace("<", "\\u003c"),  # so that no name can end the element
    )
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8", newline="\n")


def _columns(rows: Iterable[tuple[Any, ...]], names: str) -> dict[str, Any]:
    columns = list(zip(*rows, strict=True))
    return {name: columns[i] if columns else () for i, name in enumerate(names.split())}


def _stretches(chips: list[Chip], ops: list[Op]) -> list[list[int]]:
    """The ops in order, as (chip, first op, count)."""
    numbers = {chip: number for number, chip in enumerate(chips)}
    stretches: list[list[int]] = []
    for op in ops:
        last = stretches[-1] if stretches else None
        if last and last[0] == numbers[op.chip] and last[1] + last[2] == op.index:
            last[2] += 1
        else:
            stretches.append([numbers[op.chip], op.index, 1])
    return stretches


class _Moments:
    """Numbers a chip's events, to find the one in each op at which a memory is fullest."""

    def __init__(self, chip: Chip) -> None:
        self._chip, self._now = chip, 0
        self.born = {buffer: 0 for buffer in chip.buffers if buffer.first < 0}
        self.died = dict.fromkeys(chip.freed_after.get(-1, ()), 0)

    def fullest(self, op: Op) -> tuple[int, int, CircularBuffers | None]:
        """For DRAM and for L1, with the circular buffers of that moment. Call it op by op."""
        grown = {"DRAM": 0, "L1": 0, "L1_SMALL": 0, "TRACE": 0}
        most, moments, running = grown.copy(), dict.fromkeys(grown, self._now), None
        for event in op.events:
            self._now += 1
            transient, program = 0, None
            if isinstance(event, Allocated | Freed):
                memory, is_new = event.buffer.spec.memory, isinstance(event, Allocated)
                (self.born if is_new else self.died)[event.buffer] = self._now
                grown[memory] += event.buffer.spec.bank_bytes * (1 if is_new else -1)
            elif isinstance(event, CircularBuffers):
                memory, transient, program = "L1", event.size, event
            else:
                memory, transient = event
            if grown[memory] + transient > most[memory]:
                most[memory], moments[memory] = grown[memory] + transient, self._now
                running = program if memory == "L1" else running
        self._now += 1
        self.died.update(dict.fromkeys(self._chip.freed_after.get(op.index, ()), self._now))
        return moments["DRAM"], moments["L1"], running


class _Data:
    """What page/recording.js reads. Anything that repeats is listed once."""

    def __init__(self) -> None:
        self._sites = _Numbers[tuple[str, Site]]()
        self._specs = _Numbers[Spec]()
        self._programs = _Numbers[CircularBuffers]()
        self._texts = _Numbers[str]({"": 0})

    def of(self, chips: list[Chip], ops: list[Op], findings: list[Finding]) -> dict[str, Any]:
        return {
            "version": _FORMAT_VERSION,
            "chips": [self._chip(chip) for chip in chips],
            "order": _stretches(chips, ops),
            "findings": [
                vars(finding) | {"op": finding.op.index, "chip": chips.index(finding.op.chip)}
                for finding in findings
            ],
            "specs": [spec._asdict() for spec in self._specs],
            "programs": [program._asdict() for program in self._programs],
            "texts": list(self._texts),
            **self._sites_and_files(),
        }

    def _chip(self, chip: Chip) -> dict[str, Any]:
        moments = _Moments(chip)
        numbers: dict[Buffer | None, int] = {buffer: i for i, buffer in enumerate(chip.buffers)}

        def tensors(group: tuple[Tensor, ...]) -> list[tuple[int, int]]:
            return [
                (self._specs[each.spec], numbers.get(each.buffer, -1 if each.is_on_host else -2))
                for each in group
            ]

        def row(op: Op) -> tuple[Any, ...]:
            *fullest, running = moments.fullest(op)
            return (
                self._sites[op.name, op.site],
                *(tensors(op.inputs), tensors(op.outputs), op.dram_peak, op.l1_peak, *fullest),
                self._programs[running] if running else -1,
                [self._programs[program] for program in op.circular_buffers],
                *(int(op.is_estimate), self._texts[op.failure], self._texts[op.warning]),
                *(op.uploaded, op.downloaded, op.received, op.dram_traffic, int(op.flops)),
                self._texts[op.fidelity],
                *(round(op.compute_seconds * 1e9, 1), round(op.dram_seconds * 1e9, 1)),
            )

        ops = _columns(
            map(row, chip.ops),
            "site inputs outputs dram l1 dram_moment l1_moment running programs is_estimate "
            "failure warning uploaded downloaded received traffic flops fidelity "
            "compute_ns dram_ns",
        )
        buffers = _columns(
            (
                (
                    *(self._specs[each.spec], self._sites[each.site.name, each.site]),
                    *(each.address, each.first, moments.born[each], moments.died.get(each, -1)),
                )
                for each in chip.buffers
            ),
            "spec site address first born died",
        )
        card = chip.card._asdict() | {"dram_size": chip.card.dram_size}
        figures = {
            name: getattr(chip, name) for name in ("name", "is_plan", "dram_peak", "l1_peak")
        }
        return figures | {"card": card, "ops": ops, "buffers": buffers}

    def _sites_and_files(self) -> dict[str, Any]:
        numbers = _Numbers[str]()
        sites = [
            (name, numbers[site.file], site.line, site.arguments) for name, site in self._sites
        ]
        texts = [_sources.lines_of(file) for file in numbers]
        shown: list[dict[int, str]] = [{} for _ in numbers]
        for file, line in {site[1:3] for site in sites}:
            end = min(line + _LINES_AROUND, len(texts[file]))
            for at in range(max(line - _LINES_AROUND, 1), end + 1):
                shown[file][at] = texts[file][at - 1].rstrip()[:_LONGEST_LINE]
        names = map(_sources.short_name, numbers)
        return {"sites": sites, "files": list(zip(names, shown, strict=True))}
