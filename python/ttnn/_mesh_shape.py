"""Shapes of meshes, and places in them."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any, Self


class _Numbers(tuple[int, ...]):
    __slots__ = ()

    def __new__(cls, *numbers: Any) -> Self:
        if len(numbers) == 1 and isinstance(numbers[0], Iterable):
            numbers = tuple(numbers[0])
        made = super().__new__(cls, map(operator.index, numbers))
        if any(number < 0 for number in made):
            raise TypeError(f"{made} has a negative number")
        return made

    def dims(self) -> int:
        """The number of axes."""
        return len(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self)})"


class MeshShape(_Numbers):
    """How many chips lie along each axis: `MeshShape(rows, columns)` or `MeshShape([...])`."""

    __slots__ = ()

    def mesh_size(self) -> int:
        """The number of chips."""
        return math.prod(self) if self else 0

    def _index_of(self, coordinate: MeshCoordinate) -> int:
        if len(coordinate) != len(self) or any(map(operator.ge, coordinate, self)):
            raise RuntimeError(f"{coordinate} is out of bounds of {self}")
        return sum(place * math.prod(self[axis + 1 :]) for axis, place in enumerate(coordinate))


class MeshCoordinate(_Numbers):
    """The place of a chip in a mesh."""

    __slots__ = ()


class MeshCoordinateRange:
    """A whole `MeshShape`, or a box of places that includes both corners."""

    def __init__(
        self, start: MeshShape | MeshCoordinate, end: MeshCoordinate | None = None
    ) -> None:
        if end is None:
            start, end = MeshCoordinate([0] * len(start)), MeshCoordinate(n - 1 for n in start)
        if len(start) != len(end) or any(map(operator.gt, start, end)):
            raise RuntimeError(f"{start} and {end} are not the first and last corner of a box")
        self._corners = start, end

    def __iter__(self) -> Iterator[MeshCoordinate]:
        axes = (range(first, last + 1) for first, last in zip(*self._corners, strict=True))
        return map(MeshCoordinate, itertools.product(*axes))

    def __repr__(self) -> str:
        return "MeshCoordinateRange(start={}, end={})".format(*self._corners)
