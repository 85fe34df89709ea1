"""Enums, shapes and the descriptions of cores and memory.

Each class has a `_spelling`: the plain data that the C library takes for it.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from typing import Any, Final, Self

from tilework import _C

TILE_SIZE: Final = 32


class _Enum(enum.Enum):
    @property
    def _spelling(self) -> str:
        return self._name_


class DataType(_Enum):
    BFLOAT16 = 0
    FLOAT32 = 1
    UINT32 = 2
    BFLOAT8_B = 3
    BFLOAT4_B = 4
    UINT8 = 5
    UINT16 = 6
    INT32 = 7

    @property
    def _spelling(self) -> str:
        return self._name_.lower()


class Layout(_Enum):
    ROW_MAJOR = 0
    TILE = 1


class StorageType(_Enum):
    HOST = 0
    DEVICE = 1


class BufferType(_Enum):
    DRAM = 0
    L1 = 1
    L1_SMALL = 3
    TRACE = 4


class TensorMemoryLayout(_Enum):
    INTERLEAVED = 0
    HEIGHT_SHARDED = 2
    WIDTH_SHARDED = 3
    BLOCK_SHARDED = 4


class ShardOrientation(_Enum):
    ROW_MAJOR = 0
    COL_MAJOR = 1


class MathFidelity(_Enum):
    LoFi = 0
    HiFi2 = 2
    HiFi3 = 3
    HiFi4 = 4


class Arch(_Enum):
    GRAYSKULL = 1
    WORMHOLE_B0 = 2
    BLACKHOLE = 3


# Every unary op can be fused.
UnaryOpType: Any = _Enum(  # type: ignore[call-arg]
    "UnaryOpType",
    [name.upper() for name in _C.ttnn_activations()],
    module=__name__,
)


class Shape(tuple[int, ...]):
    """The dimensions of a tensor. Equal to a list or a tuple of the same numbers."""

    __slots__ = ()

    @property
    def rank(self) -> int:
        return len(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __repr__(self) -> str:
        return f"Shape({list(self)})"


class _Value:
    """Compared, hashed and shown by its fields."""

    def _key(self) -> object:
        return tuple(vars(self).values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        fields = ", ".join(f"{name.lstrip('_')}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class CoreCoord(_Value):
    def __init__(self, x: int, y: int) -> None:
        self.x, self.y = x, y

    def __iter__(self) -> Iterator[int]:
        return iter((self.x, self.y))

    @property
    def _spelling(self) -> tuple[int, int]:
        return self.x, self.y


class CoreGrid(_Value):
    def __init__(self, *, x: int, y: int) -> None:
        self.x, self.y = x, y

    @property
    def num_cores(self) -> int:
        return self.x * self.y

    @property
    def _spelling(self) -> tuple[int, int]:
        return self.x, self.y


class CoreRange(_Value):
    """A rectangle of cores that includes both corners."""

    def __init__(self, start: Iterable[int], end: Iterable[int]) -> None:
        self.start, self.end = CoreCoord(*start), CoreCoord(*end)

    @property
    def _spelling(self) -> tuple[int, ...]:
        return *self.start, *self.end


class CoreRangeSet(_Value):
    def __init__(self, core_ranges: Iterable[CoreRange]) -> None:
        self._ranges = tuple(core_ranges)

    def ranges(self) -> list[CoreRange]:
        return list(self._ranges)

    def num_cores(self) -> int:
        return len(self._key())

    def _key(self) -> frozenset[tuple[int, int]]:
        return frozenset(
            (x, y)
            for cores in self._ranges
            for x in range(cores.start.x, cores.end.x + 1)
            for y in range(cores.start.y, cores.end.y + 1)
        )

    @property
    def _spelling(self) -> tuple[CoreRange, ...]:
        return self._ranges


class ShardSpec(_Value):
    def __init__(
        self, grid: CoreRangeSet, shard_shape: Iterable[int], shard_orientation: ShardOrientation
    ) -> None:
        self.grid, self.shape, self.orientation = grid, list(shard_shape), shard_orientation

    def num_cores(self) -> int:
        return self.grid.num_cores()

    def _key(self) -> object:
        return self.grid, tuple(self.shape), self.orientation

    @property
    def _spelling(self) -> tuple[object, ...]:
        return "ShardSpec", self.grid, self.shape, self.orientation


class MemoryConfig(_Value):
    def __init__(
        self,
        memory_layout: TensorMemoryLayout = TensorMemoryLayout.INTERLEAVED,
        buffer_type: BufferType = BufferType.DRAM,
        shard_spec: ShardSpec | None = None,
    ) -> None:
        self.memory_layout = memory_layout
        self.buffer_type = buffer_type
        self.shard_spec = shard_spec

    @classmethod
    def _of(cls, tensor: _C.TensorHandle) -> Self:
        layout, buffer, corners, shape, is_column_major = tensor._memory()
        grid = CoreRangeSet(CoreRange(corner[:2], corner[2:]) for corner in corners)
        shards = ShardSpec(grid, shape, ShardOrientation(int(is_column_major))) if corners else None
        return cls(TensorMemoryLayout[layout], BufferType[buffer], shards)

    def is_sharded(self) -> bool:
        return self.memory_layout is not TensorMemoryLayout.INTERLEAVED

    @property
    def interleaved(self) -> bool:
        return not self.is_sharded()

    @property
    def _spelling(self) -> tuple[object, ...]:
        return "MemoryConfig", self.memory_layout, self.buffer_type, self.shard_spec


class Tile(_Value):
    def __init__(self, tile_shape: Iterable[int] = (TILE_SIZE, TILE_SIZE)) -> None:
        self.tile_shape = Shape(tile_shape)

    @property
    def _spelling(self) -> Shape:
        return self.tile_shape


class UnaryWithParam(_Value):
    """An activation to fuse, with the numbers that its op takes."""

    def __init__(self, op_type: enum.Enum, *params: float) -> None:
        self.op_type, self.params = op_type, params

    @property
    def _spelling(self) -> tuple[object, ...]:
        return self.op_type, *self.params
