"""Enums, shapes, and the base of the classes that describe cores and memory."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any, Final, Self

TILE_SIZE: Final = 32


class _EnumType(enum.EnumType):
    def __getattr__(cls, name: str) -> Any:
        if name == "__entries":  # pybind11's table of members
            members: dict[str, object] = dict(cls.__members__)
            return {key: (member, None) for key, member in members.items()}
        # Python 3.11 finds members this way.
        if name not in vars(cls).get("_member_map_", ()):
            raise AttributeError(f"{cls.__name__} has no member {name}")
        return cls[name]


class _Enum(enum.Enum, metaclass=_EnumType):
    def __int__(self) -> int:
        return int(self._value_)

    @property
    def _spelling(self) -> str:
        return self._name_


class DataType(_Enum):
    """A number format. Those ending in _B share an exponent among 16 values."""

    BFLOAT16 = 0
    FLOAT32 = 1
    UINT32 = 2
    BFLOAT8_B = 3
    BFLOAT4_B = 4
    UINT8 = 5
    UINT16 = 6
    INT32 = 7
    INVALID = 8

    @property
    def _spelling(self) -> str:
        return self._name_.lower()


class Layout(_Enum):
    """Values lie row by row, or in tiles."""

    ROW_MAJOR = 0
    TILE = 1
    INVALID = 2


class StorageType(_Enum):
    """Where a tensor is."""

    HOST = 0
    DEVICE = 1


class BufferType(_Enum):
    """A kind of memory on a chip."""

    DRAM = 0
    L1 = 1
    L1_SMALL = 3
    TRACE = 4


class TensorMemoryLayout(_Enum):
    """How pages are spread over the banks."""

    INTERLEAVED = 0
    HEIGHT_SHARDED = 2
    WIDTH_SHARDED = 3
    BLOCK_SHARDED = 4


class ShardOrientation(_Enum):
    """Whether shards walk the cores along rows or along columns."""

    ROW_MAJOR = 0
    COL_MAJOR = 1


class MathFidelity(_Enum):
    """How many fraction bits of its operands a product uses."""

    LoFi = 0
    HiFi2 = 2
    HiFi3 = 3
    HiFi4 = 4


class Arch(_Enum):
    """A generation of chips."""

    GRAYSKULL = 1
    WORMHOLE_B0 = 2
    BLACKHOLE = 3


class ShardStrategy(_Enum):
    """Whether rows, columns or both are split over the cores."""

    HEIGHT = 1
    WIDTH = 2
    BLOCK = 3


class ShardDistributionStrategy(_Enum):
    """How shards of any rank are dealt to the cores."""

    ROUND_ROBIN_1D = 0
    GRID_2D = 1


class ShardShapeAlignment(_Enum):
    """How far a shard shape is rounded up."""

    NONE = 0
    REQUIRED = 1
    RECOMMENDED = 2


class Shape(tuple[int, ...]):
    """The dimensions of a tensor. Equal to a list or a tuple of the same numbers.

    Counted from the end, every shape has at least four dimensions; the missing ones are 1.
    """

    __slots__ = ()

    def __new__(cls, shape: Iterable[int]) -> Self:
        return super().__new__(cls, shape)

    @property
    def rank(self) -> int:
        return len(self)

    def to_rank(self, rank: int) -> Shape:
        """With leading ones added or removed."""
        dims = [1] * rank + list(self)
        if any(size != 1 for size in dims[: len(self)]):
            raise RuntimeError(f"Can't convert shape rank: {self} has no form of rank {rank}")
        return Shape(dims[len(self) :])

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            raise TypeError("a ttnn.Shape cannot be sliced; slice list(shape)")
        if -len(self) <= index < len(self):
            return super().__getitem__(index)
        if -4 <= index < 0:
            return 1
        raise RuntimeError(f"ShapeBase[] index out of range: {self} has no dimension {index}")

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


class _Serializable(_Value):
    """Has upstream's JSON form, where enums are numbers."""

    def _to_data(self) -> Any:
        raise NotImplementedError

    @classmethod
    def _from_data(cls, data: Any) -> Self:
        raise NotImplementedError

    def to_json(self) -> str:
        import json  # seldom needed, and slow to import

        return json.dumps(self._to_data(), separators=(",", ":"), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> Self:
        import json

        try:
            return cls._from_data(json.loads(text))
        except (KeyError, TypeError, ValueError) as error:
            raise RuntimeError(f"this is not the JSON of a {cls.__name__}: {error!r}") from error
