"""The report that ttnn-visualizer opens: db.sqlite and config.json."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import sqlite3
from pathlib import Path

from tilework import _sources
from tilework._files import replacing
from tilework._report.entries import Allocated, Buffer, Chip, Freed, Op, Tensor
from ttnn import _captured_graph, _report_text, database
from ttnn._ttnn import reports
from ttnn.types import BufferType, TensorMemoryLayout

# The format repeats every live buffer after every op.
MOST_BUFFER_ROWS = 20_000_000

# These mark the two files as ours. SQLite keeps the first at a fixed place in its header.
_APPLICATION_ID, _APPLICATION_ID_PLACE = b"TWRK", slice(68, 72)
_CONFIG_MARK = "tilework_format_version"


def save(folder: str | os.PathLike[str], ops: list[Op]) -> None:
    target = Path(folder)
    database_path, config_path = target / database.SQLITE_DB_PATH, target / database.CONFIG_PATH
    if target.exists() and not target.is_dir():
        raise NotADirectoryError(f"{target} is a file; give the name of a folder")
    for path in database_path, config_path:
        if os.path.lexists(path) and not _is_ours(path):
            raise FileExistsError(f"{path} is not from save_visualizer; choose another folder")
    if (rows := _count_buffer_rows(ops)) > MOST_BUFFER_ROWS:
        raise ValueError(
            f"the visualizer's format needs {rows:,} rows for these buffers, and the limit is "
            f"{MOST_BUFFER_ROWS:,}; record fewer ops, or use save_html"
        )

    with replacing(config_path) as new_config, replacing(database_path) as new_database:
        config = {"report_name": target.resolve().name, _CONFIG_MARK: database.FORMAT_VERSION}
        new_config.write_text(json.dumps(config, indent=4))
        try:
            _write_database(new_database, ops)
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot write {database_path}: {error}") from None


def _write_database(path: Path, ops: list[Op]) -> None:
    connection = database.connect(path, without="buffer_pages")
    with contextlib.closing(connection), connection:
        connection.execute(f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)}")
        writer = _Writer(connection)
        for number, op in enumerate(ops, 1):
            writer.add_op(number, op)


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    if path.name == database.SQLITE_DB_PATH:
        return start[_APPLICATION_ID_PLACE] == _APPLICATION_ID
    return f'"{_CONFIG_MARK}"'.encode() in start


def _count_buffer_rows(ops: list[Op]) -> int:
    rows = 0
    for chip in (op.chip for op in ops if op.index == 0):
        for buffer in chip.buffers:
            life = (len(chip.ops) if buffer.last is None else buffer.last + 1) - buffer.first
            rows += life * (1 + sum(map(bool, buffer.spec.core_pages)))
    return rows


class _Writer:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._devices: dict[Chip, int] = {}
        self._files: dict[str, int] = {}
        self._live: dict[Chip, dict[Buffer, None]] = {}
        self._tensors: dict[Chip, dict[Tensor, int]] = {}
        self._tensor_numbers = itertools.count(1)

    def add_op(self, number: int, op: Op) -> None:
        if op.index == 0:
            self._begin(op.chip)
        device = self._devices[op.chip]
        self._add("operations", (number, op.name, 0.0 if op.chip.is_plan else op.host_seconds))
        self._add("operation_arguments", *((number, *pair) for pair in op.site.arguments))
        self._add_source(number, op)
        if op.failure:
            self._add("errors", (number, op.name, "RuntimeError", op.failure, _trace(op), ""))

        numbers: dict[Tensor, int] = {}
        for table, tensors in ("input_tensors", op.inputs), ("output_tensors", op.outputs):
            for index, tensor in enumerate(tensors):
                numbers[tensor] = self._number_of(tensor, op.chip)
                self._add(table, (number, index, numbers[tensor]))
        graph = _captured_graph.of_op(op, device, numbers)
        self._add("captured_graph", (number, json.dumps(graph, separators=(",", ":"))))

        live = self._live[op.chip]
        for event in op.events:
            if isinstance(event, Allocated):
                live[event.buffer] = None
            elif isinstance(event, Freed):
                del live[event.buffer]
        self._add_buffers(number, op.chip)
        for buffer in op.chip.freed_after.get(op.index, ()):
            del live[buffer]

    def _add(self, table: str, *rows: tuple[object, ...]) -> None:
        database.add_rows(self._connection, table, rows)

    def _begin(self, chip: Chip) -> None:
        """Each call of a compiled model starts with an empty card."""
        earlier = (each for each in chip.buffers if each.first < 0 and each.last != -1)
        self._live[chip], self._tensors[chip] = dict.fromkeys(earlier), {}
        if chip not in self._devices:
            self._devices[chip], card = len(self._devices), chip.card
            info = reports.device_info(card.grid, card.l1_base, card.l1_end, card.ranges["L1"][1])
            self._add("devices", (self._devices[chip], *info))

    def _add_source(self, number: int, op: Op) -> None:
        file = op.site.file
        if file and file not in self._files:
            self._files[file] = len(self._files) + 1
            self._add("source_files", (self._files[file], file, "".join(_sources.lines_of(file))))
        self._add("stack_traces", (number, _trace(op), self._files.get(file)))

    def _number_of(self, tensor: Tensor, chip: Chip) -> int:
        known, spec, buffer = self._tensors[chip], tensor.spec, tensor.buffer
        if buffer and tensor in known:
            return known[tensor]
        known[tensor] = number = next(self._tensor_numbers)
        place: tuple[object, ...] = (None,) * 4
        if buffer:
            memory = _report_text.memory_config_of(spec)
            place = memory, self._devices[chip], buffer.address, BufferType[spec.memory].value
        formats = _report_text.formats(spec.shape, spec.dtype, spec.layout)
        self._add("tensors", (number, *formats, *place, spec.stored_bytes))
        return number

    def _add_buffers(self, number: int, chip: Chip) -> None:
        width, buffers, chunks = chip.card.grid[0], [], []
        for buffer in self._live[chip]:
            spec, address = buffer.spec, buffer.address
            start, memory = (number, self._devices[chip], address), BufferType[spec.memory].value
            layout = TensorMemoryLayout[spec.memory_layout].value
            buffers.append((*start, spec.bank_bytes, memory, layout))
            for bank, pages in enumerate(spec.core_pages):
                if pages:
                    core, size = (bank, bank % width, bank // width), pages * spec.page_size
                    chunks.append((*start, *core, address, size, spec.page_size, pages, memory))
        self._add("buffers", *buffers)
        self._add("buffer_chunks", *chunks)


def _trace(op: Op) -> str:
    """One frame, as Python writes it."""
    site = op.site
    return f'  File "{site.file}", line {site.line}, in {op.name}\n' if site.file else ""
