"""What a subcommand gives back, and help with its text."""

import enum
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Exit(enum.IntEnum):
    OK = 0
    ERROR = 1
    USAGE = 2
    DOES_NOT_FIT = 3
    MISMATCH = 4
    INCOMPLETE = 5
    INTERRUPTED = 130


class UsageError(Exception):
    """The command line is wrong."""


class Report(NamedTuple):
    """The same facts for scripts and for people."""

    data: dict[str, Any]
    lines: list[str]
    status: Exit = Exit.OK


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.{int(unit != 'B')}f} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"


def table(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def printable(text: str) -> str:
    """Labels and names come from files, and must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)
