"""Cores, rectangles of cores, and sets of those."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, Self

from ttnn._values import _Serializable, _Value


class CoreCoord(_Serializable):
    """The column and the row of a core, or the size of a grid."""

    def __init__(self, x: Any, y: int | None = None) -> None:
        self.x, self.y = map(operator.index, x if y is None else (x, y))
        if self.x < 0 or self.y < 0:
            raise TypeError(f"a core has no negative coordinates, as {self} has")

    def __iter__(self) -> Iterator[int]:
        return iter((self.x, self.y))

    def __repr__(self) -> str:
        return f"(x={self.x},y={self.y})"

    @property
    def _spelling(self) -> tuple[int, int]:
        return self.x, self.y

    def _to_data(self) -> Any:
        return {"x": self.x, "y": self.y}

    @classmethod
    def _from_data(cls, data: Any) -> Self:
        return cls(data["x"], data["y"])


class CoreGrid(_Value):
    """A rectangle of cores that starts at (0, 0)."""

    def __init__(self, *, x: int, y: int) -> None:
        self.x, self.y = x, y

    @property
    def num_cores(self) -> int:
        return self.x * self.y

    def __repr__(self) -> str:
        return f"ttnn.CoreGrid(x={self.x}, y={self.y})"

    @property
    def _spelling(self) -> tuple[int, int]:
        return self.x, self.y


class CoreRange(_Serializable):
    """A rectangle of cores that includes both corners."""

    def __init__(self, start: Iterable[int], end: Iterable[int]) -> None:
        self.start, self.end = CoreCoord(start), CoreCoord(end)
        if self.end.x < self.start.x or self.end.y < self.start.y:
            raise RuntimeError(f"Invalid core range: {self} ends before it starts")

    def grid_size(self) -> CoreCoord:
        return CoreCoord(self.end.x - self.start.x + 1, self.end.y - self.start.y + 1)

    def _cores(self, row_wise: bool = True) -> list[tuple[int, int]]:
        xs, ys = range(self.start.x, self.end.x + 1), range(self.start.y, self.end.y + 1)
        return [(x, y) for y in ys for x in xs] if row_wise else list(itertools.product(xs, ys))

    def _without(self, hole: CoreRange) -> list[CoreRange]:
        """What is left and right of `hole` at full height, and then above and below it."""
        (x0, y0), (x1, y1) = self.start, self.end
        (left, top), (right, bottom) = (
            map(max, self.start, hole.start),
            map(min, self.end, hole.end),
        )
        if left > right or top > bottom:
            return [self]
        boxes = [
            (x0, y0, left - 1, y1),
            (right + 1, y0, x1, y1),
            (left, y0, right, top - 1),
            (left, bottom + 1, right, y1),
        ]
        return [CoreRange(b[:2], b[2:]) for b in boxes if b[0] <= b[2] and b[1] <= b[3]]

    def __repr__(self) -> str:
        return f"[{self.start} - {self.end}]"

    @property
    def _spelling(self) -> tuple[int, ...]:
        return *self.start, *self.end

    def _to_data(self) -> Any:
        return {"start": self.start._to_data(), "end": self.end._to_data()}

    @classmethod
    def _from_data(cls, data: Any) -> Self:
        return cls(CoreCoord._from_data(data["start"]), CoreCoord._from_data(data["end"]))


class CoreRangeSet(_Serializable):
    """Rectangles that do not overlap. A list keeps its order; a set is sorted.

    Two are equal if they have the same cores.
    """

    def __init__(self, core_ranges: Iterable[CoreRange]) -> None:
        ranges = list(core_ranges)
        if not all(isinstance(item, CoreRange) for item in ranges):
            raise TypeError("a CoreRangeSet takes a list or a set of ttnn.CoreRange")
        if isinstance(core_ranges, set | frozenset):
            ranges.sort(key=lambda item: tuple(item.start))
        self._ranges = tuple(ranges)
        if len(ranges) > 1 and len(self._key()) != self.num_cores():
            raise RuntimeError(f"Cannot create CoreRangeSet: the core ranges {self} overlap")

    @classmethod
    def _of_cores(cls, cores: Iterable[tuple[int, int]], row_wise: bool = True) -> Self:
        """Joins neighbours into lines, and then each line to an equal one before it."""
        along, across = (0, 1) if row_wise else (1, 0)
        boxes = [[*core, *core] for core in cores]
        for axis, other in ((along, across), (across, along)):
            joined: list[list[int]] = []
            open_ends: dict[tuple[int, int, int], list[int]] = {}
            for box in boxes:
                whole = open_ends.pop((box[other], box[2 + other], box[axis]), box)
                if whole is box:
                    joined.append(box)
                whole[2 + axis] = box[2 + axis]
                open_ends[box[other], box[2 + other], box[2 + axis] + 1] = whole
            boxes = joined
        return cls([CoreRange(box[:2], box[2:]) for box in boxes])

    def ranges(self) -> list[CoreRange]:
        return list(self._ranges)

    def num_cores(self) -> int:
        return sum(operator.mul(*item.grid_size()) for item in self._ranges)

    def bounding_box(self) -> CoreRange:
        if not self._ranges:
            raise RuntimeError("Cannot get bounding_box of an empty CoreRangeSet")
        left, top, right, bottom = zip(*(item._spelling for item in self._ranges), strict=True)
        return CoreRange((min(left), min(top)), (max(right), max(bottom)))

    def subtract(self, other: CoreRangeSet) -> CoreRangeSet:
        parts = self._merged()
        for hole in other._merged():
            parts = [rest for part in parts for rest in part._without(hole)]
        return CoreRangeSet(parts)

    def _merged(self) -> list[CoreRange]:
        by_rows = sorted(self._key(), key=lambda core: core[::-1])
        return sorted(self._of_cores(by_rows).ranges(), key=lambda item: tuple(item.start))

    def _cores(self, row_wise: bool = True) -> list[tuple[int, int]]:
        return [core for item in self._ranges for core in item._cores(row_wise)]

    def _key(self) -> frozenset[tuple[int, int]]:
        return frozenset(self._cores())

    def __repr__(self) -> str:
        return "{" + ", ".join(map(repr, self._ranges)) + "}"

    @property
    def _spelling(self) -> tuple[CoreRange, ...]:
        return self._ranges

    def _to_data(self) -> Any:
        return [item._to_data() for item in self._ranges]

    @classmethod
    def _from_data(cls, data: Any) -> Self:
        return cls([CoreRange._from_data(item) for item in data])
