"""The tables of upstream's SQLite report, and the report that `enable_logging` writes."""

from __future__ import annotations

import contextlib
import json
import re
import threading
import time
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import tilework
from ttnn import _report_text, _schemas, _settings, _tensor
from ttnn._comparison import leaves
from ttnn._storage import dump_tensor
from ttnn._ttnn import reports
from ttnn.device import Device

if TYPE_CHECKING:
    import sqlite3
    from collections.abc import Iterable
    from pathlib import Path

SQLITE_DB_PATH = "db.sqlite"
TENSORS_PATH = "tensors"
CONFIG_PATH = "config.json"

SQLITE_CONNECTION: sqlite3.Connection | None = None
DEVICE_IDS_IN_DATABASE: set[int] = set()

FORMAT_VERSION = 1


class Operation(NamedTuple):
    """A row of `operations`. The duration is the host's, in seconds."""

    operation_id: int
    name: str
    duration: float


class ErrorRecord(NamedTuple):
    """A row of `errors`."""

    operation_id: int
    operation_name: str
    error_type: str
    error_message: str
    stack_trace: str
    timestamp: str


class Buffer(NamedTuple):
    """A row of `buffers`: one that was live after an op."""

    operation_id: int
    device_id: int
    address: int
    max_size_per_bank: int
    buffer_type: int
    buffer_layout: int


class BufferPage(NamedTuple):
    """A row of `buffer_pages`: a page of L1 that was taken after an op."""

    operation_id: int
    device_id: int
    address: int
    core_y: int
    core_x: int
    bank_id: int
    page_index: int
    page_address: int
    page_size: int
    buffer_type: int


_COMPARISONS = "tensor_id UNIQUE, golden_tensor_id, matches, desired_pcc, actual_pcc"
_TABLES = {
    "operations": ", ".join(Operation._fields),
    "errors": ", ".join(ErrorRecord._fields),
    "buffers": ", ".join(Buffer._fields),
    "buffer_pages": ", ".join(BufferPage._fields),
    "devices": ", ".join(("device_id UNIQUE", *reports.DeviceInfo._fields)),
    "tensors": "tensor_id UNIQUE, shape, dtype, layout, memory_config, device_id, address, "
    "buffer_type, size",
    "input_tensors": "operation_id, input_index, tensor_id",
    "output_tensors": "operation_id, output_index, tensor_id",
    "operation_arguments": "operation_id, name, value",
    "stack_traces": "operation_id, stack_trace, source_file_id",
    "source_files": "id, path, contents",
    "captured_graph": "operation_id, captured_graph",
    "buffer_chunks": "operation_id, device_id, address, bank_id, core_x, core_y, chunk_address, "
    "chunk_size, page_size, num_pages, buffer_type",
    "local_tensor_comparison_records": _COMPARISONS,
    "global_tensor_comparison_records": _COMPARISONS,
}

# ttnn-visualizer looks these up by text, which matches a number only in a column that has a type.
_KEYS = re.compile(r"\b(\w+_id|id|address|buffer_type)\b")

_lock = threading.RLock()
_connected_folder: Path | None = None
_tensor_ids: dict[int, int] = {}  # by id(), since == between tensors is an op


def connect(path: Path, without: str) -> sqlite3.Connection:
    """Makes the tables but one: where `buffer_chunks` exists, readers ignore `buffer_pages`."""
    import sqlite3

    connection = sqlite3.connect(path, check_same_thread=False)
    try:
        connection.execute("BEGIN")
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        for table, columns in _TABLES.items():
            if table != without:
                typed = _KEYS.sub(r"\g<0> INT", columns)
                connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({typed})")
        connection.commit()
    except BaseException:
        connection.close()
        raise
    return connection


def add_rows(
    connection: sqlite3.Connection, table: str, rows: Iterable[tuple[object, ...]]
) -> None:
    """Each row has all the columns of the table."""
    marks = ", ".join("?" for _ in _TABLES[table].split(","))
    connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({marks})", rows)


def get_or_create_sqlite_db(report_path: Path) -> sqlite3.Connection:
    """The connection to the report in this folder. A report that is there is continued."""
    global SQLITE_CONNECTION, _connected_folder
    if SQLITE_CONNECTION is not None and report_path == _connected_folder:
        return SQLITE_CONNECTION
    if SQLITE_CONNECTION is not None:
        SQLITE_CONNECTION.close()
        SQLITE_CONNECTION = None
    _settings.save_config_to_json_file(report_path / CONFIG_PATH)
    connection = connect(report_path / SQLITE_DB_PATH, without="buffer_chunks")
    SQLITE_CONNECTION, _connected_folder = connection, report_path
    _tensor_ids.clear()
    return connection


def _summary(value: object) -> str:
    """Without the values of tensors."""
    if type(value) in (list, tuple):
        return f"[{', '.join(map(_summary, value))}]"  # type: ignore[call-overload]
    shape, dtype = getattr(value, "shape", None), getattr(value, "dtype", None)
    return f"{type(value).__name__}({list(shape)}, {dtype})" if shape and dtype else repr(value)


class Entry:
    """Writes one call to the report, as a context around it."""

    def __init__(
        self,
        config: _settings.Config,
        operation: _schemas.Operation,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        import traceback

        assert config.report_path is not None
        self._config, self._folder, self._name = config, config.report_path, operation.__name__
        self._devices = set(leaves((args, kwargs), Device))
        self._duration: float | None = None
        self._run: tilework.Run | None = None
        with _lock:
            self._id = self._next_id("operations", "operation_id")
            self._add("operations", (self._id, self._name, None))
        self._add("stack_traces", (self._id, "".join(traceback.format_stack()[:-3]), None))
        for name, value in [*enumerate(args), *kwargs.items()]:
            self._add("operation_arguments", (self._id, str(name), _summary(value)))
        for index, tensor in enumerate(leaves((args, kwargs), _tensor.Tensor)):
            tensor_id = _tensor_ids.get(id(tensor)) or self._add_tensor(tensor)
            self._add("input_tensors", (self._id, index, tensor_id))
            self._devices.add(tensor.device())
        self._devices.discard(None)

    def __enter__(self) -> Self:
        self._recording = contextlib.ExitStack()
        if self._config.enable_graph_report:
            self._run = self._recording.enter_context(tilework.record())
        self._start = time.perf_counter()
        return self

    def add_output(self, output: object) -> None:
        self._duration = time.perf_counter() - self._start
        for index, tensor in enumerate(leaves(output, _tensor.Tensor)):
            self._add("output_tensors", (self._id, index, self._add_tensor(tensor)))

    def add_comparisons(self, correlations: list[tuple[_tensor.Tensor, float]]) -> None:
        wanted = self._config.comparison_mode_pcc
        for tensor, found in correlations:
            row = _tensor_ids[id(tensor)], None, found >= wanted, wanted, found
            self._add("local_tensor_comparison_records", row)

    def __exit__(self, kind: type | None, error: BaseException | None, _: object) -> None:
        import traceback

        self._recording.close()
        if self._run:
            self._add_graph(self._run)
        if kind:
            builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
            trace, now = "".join(traceback.format_exception(error)), time.strftime("%FT%T")
            self._add("errors", (self._id, self._name, builtin.__name__, str(error), trace, now))
        for device in self._devices:
            self._add("devices", (device.id(), *reports.get_device_info(device)))
            DEVICE_IDS_IN_DATABASE.add(device.id())
        self._add_numbers("buffers", reports.get_buffers(self._devices))
        if self._config.enable_detailed_buffer_report:
            self._add_numbers("buffer_pages", reports.get_buffer_pages(self._devices))
        with _lock, get_or_create_sqlite_db(self._folder) as connection:
            update = "UPDATE operations SET duration = ? WHERE operation_id = ?"
            connection.execute(update, (self._duration, self._id))

    def _add(self, table: str, *rows: tuple[object, ...]) -> None:
        with _lock:
            add_rows(get_or_create_sqlite_db(self._folder), table, rows)

    def _add_graph(self, run: tilework.Run) -> None:
        from ttnn import _captured_graph

        graph = _captured_graph.of_run(run.chips, run.ops)
        self._add("captured_graph", (self._id, json.dumps(graph)))

    def _add_numbers(self, table: str, rows: list[Any]) -> None:
        self._add(table, *((self._id, *map(int, row)) for row in rows))

    def _next_id(self, table: str, column: str) -> int:
        query = f"SELECT coalesce(max({column}), 0) + 1 FROM {table}"
        return int(get_or_create_sqlite_db(self._folder).execute(query).fetchone()[0])

    def _add_tensor(self, tensor: _tensor.Tensor) -> int:
        device = tensor.device()
        place: tuple[object, ...] = (None,) * 4
        if device and tensor.is_allocated():
            memory = tensor.memory_config()
            text = _report_text.memory_config(*tensor._memory())
            place = text, device.id(), tensor.buffer_address(), int(memory.buffer_type)
        with _lock:
            tensor_id = self._next_id("tensors", "tensor_id")
            formats = _report_text.formats(tensor._shape(), tensor._dtype(), tensor._layout())
            self._add("tensors", (tensor_id, *formats, *place, None))
        _tensor_ids[id(tensor)] = tensor_id
        weakref.finalize(tensor, _tensor_ids.pop, id(tensor), None)
        if self._config.enable_detailed_tensor_report and tensor.is_allocated():
            (self._folder / TENSORS_PATH).mkdir(exist_ok=True)
            dump_tensor(self._folder / TENSORS_PATH / f"{tensor_id}.tensorbin", tensor)
        return tensor_id
