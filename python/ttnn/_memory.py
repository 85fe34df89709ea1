"""Tiles, shard specs and memory configs."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, Self

from tilework import _C
from ttnn._cores import CoreRange, CoreRangeSet
from ttnn._values import (
    TILE_SIZE,
    BufferType,
    DataType,
    Shape,
    ShardDistributionStrategy,
    ShardOrientation,
    TensorMemoryLayout,
    _Serializable,
    _Value,
)

_FACE_SIZE = 16


class Tile(_Value):
    """The height and the width of a tile."""

    def __init__(
        self, tile_shape: Iterable[int] = (TILE_SIZE, TILE_SIZE), transpose_tile: bool = False
    ) -> None:
        height, width = self.tile_shape = Shape(tile_shape)
        if height not in (1, 2, 4, 8, 16, 32) or width not in (16, 32):
            raise RuntimeError(
                "Tile size is not valid for our hardware: a tile is 1, 2, 4, 8, 16 or 32 high and "
                f"16 or 32 wide, not {height} by {width}"
            )
        if transpose_tile and height < _FACE_SIZE:
            raise RuntimeError(f"Tile height must equal 16 or 32 in transpose mode, not {height}")
        self.face_shape = [min(height, _FACE_SIZE), _FACE_SIZE]
        self.num_faces = height // self.face_shape[0] * (width // _FACE_SIZE)
        self.partial_face, self.narrow_tile = int(height < TILE_SIZE), int(width < TILE_SIZE)
        self.transpose_within_face = self.transpose_of_faces = bool(transpose_tile)

    def get_tile_size(self, dtype: DataType) -> int:
        """The bytes of one tile, which are the page size of a tiled tensor."""
        size: int = _C.ttnn_call("tensor.tile_size", (self, dtype), {})
        return size

    def _key(self) -> object:
        return self._spelling

    def __repr__(self) -> str:
        return f"Tile with shape: {list(self.tile_shape)}"

    @property
    def _spelling(self) -> tuple[int, ...]:
        return (*self.tile_shape, True) if self.transpose_of_faces else self.tile_shape


def _checked_grid(grid: object) -> CoreRangeSet:
    if not isinstance(grid, CoreRangeSet):
        raise TypeError(f"the grid of a shard spec is a CoreRangeSet, not {type(grid).__name__}")
    return grid


class ShardSpec(_Serializable):
    """One shard on each core. Its shape counts rows and columns of the flattened tensor."""

    def __init__(
        self, grid: CoreRangeSet, shard_shape: Iterable[int], shard_orientation: ShardOrientation
    ) -> None:
        self.grid = _checked_grid(grid)
        self.shape = [operator.index(size) for size in shard_shape]
        self.orientation = shard_orientation
        if len(self.shape) != 2:
            raise TypeError(f"a ShardSpec has a height and a width, not {self.shape}")

    def num_cores(self) -> int:
        return self.grid.num_cores()

    def _key(self) -> object:
        return self.grid, tuple(self.shape), self.orientation

    @property
    def _spelling(self) -> tuple[object, ...]:
        return "ShardSpec", self.grid, self.shape, self.orientation

    def _to_data(self) -> Any:
        grid, orientation = self.grid._to_data(), int(self.orientation)
        return {"grid": grid, "shape": list(self.shape), "orientation": orientation}

    @classmethod
    def _from_data(cls, data: Any) -> Self:
        grid = CoreRangeSet._from_data(data["grid"])
        return cls(grid, data["shape"], ShardOrientation(data["orientation"]))


class NdShardSpec(_Serializable):
    """Shards of any rank, dealt to the cores in turn; a core may get several."""

    def __init__(
        self,
        shard_shape: Iterable[int],
        grid: CoreRangeSet,
        orientation: ShardOrientation = ShardOrientation.ROW_MAJOR,
        shard_distribution_strategy: ShardDistributionStrategy = (
            ShardDistributionStrategy.ROUND_ROBIN_1D
        ),
    ) -> None:
        self.shard_shape, self.grid = Shape(shard_shape), _checked_grid(grid)
        self.orientation = orientation
        self.shard_distribution_strategy = shard_distribution_strategy

    def num_cores(self) -> int:
        return self.grid.num_cores()

    @property
    def _spelling(self) -> tuple[object, ...]:
        return "NdShardSpec", *vars(self).values()

    def _to_data(self) -> Any:
        return {
            "shard_shape": list(self.shard_shape),
            "grid": self.grid._to_data(),
            "orientation": int(self.orientation),
            "shard_distribution_strategy": int(self.shard_distribution_strategy),
        }

    @classmethod
    def _from_data(cls, data: Any) -> Self:
        return cls(
            data["shard_shape"],
            CoreRangeSet._from_data(data["grid"]),
            ShardOrientation(data["orientation"]),
            ShardDistributionStrategy(data["shard_distribution_strategy"]),
        )


class MemoryConfig(_Serializable):
    """`MemoryConfig(memory_layout, buffer_type, shard_spec)` or `(buffer_type, nd_shard_spec)`.

    The config of a tensor has both kinds of shard spec where one can stand for the other.
    """

    def __init__(
        self,
        memory_layout: Any = TensorMemoryLayout.INTERLEAVED,
        buffer_type: Any = BufferType.DRAM,
        shard_spec: ShardSpec | None = None,
        *,
        nd_shard_spec: NdShardSpec | None = None,
    ) -> None:
        if isinstance(memory_layout, BufferType):
            memory_layout, buffer_type, nd_shard_spec = (
                TensorMemoryLayout.INTERLEAVED,
                memory_layout,
                nd_shard_spec or buffer_type,
            )
        if not (
            isinstance(memory_layout, TensorMemoryLayout)
            and isinstance(buffer_type, BufferType)
            and isinstance(shard_spec, ShardSpec | None)
            and isinstance(nd_shard_spec, NdShardSpec | None)
            and not (shard_spec and nd_shard_spec)
        ):
            raise TypeError(
                "a MemoryConfig takes (TensorMemoryLayout, BufferType, ShardSpec or None), or "
                "(BufferType, NdShardSpec)"
            )
        self.memory_layout = TensorMemoryLayout.BLOCK_SHARDED if nd_shard_spec else memory_layout
        self.buffer_type = buffer_type
        self.shard_spec, self.nd_shard_spec = shard_spec, nd_shard_spec
        self.created_with_nd_shard_spec = nd_shard_spec is not None

    @classmethod
    def _of(cls, tensor: _C.TensorHandle) -> Self:
        layout, buffer, corners, shape, is_column_major = tensor._memory()
        config = cls(TensorMemoryLayout[layout], BufferType[buffer])
        if not corners:
            return config
        grid = CoreRangeSet(CoreRange(corner[:2], corner[2:]) for corner in corners)
        orientation = ShardOrientation(int(is_column_major))
        given = tensor._nd_shard()
        dims = shape[-max(len(tensor._padded_shape()), 1) :]
        dims, on_grid, is_nd_only = given or (dims, layout == "BLOCK_SHARDED", False)
        strategy = ShardDistributionStrategy(int(on_grid))
        config.nd_shard_spec = NdShardSpec(dims, grid, orientation, strategy)
        config.shard_spec = None if is_nd_only else ShardSpec(grid, shape, orientation)
        config.created_with_nd_shard_spec = given is not None
        return config

    def is_sharded(self) -> bool:
        return self.memory_layout is not TensorMemoryLayout.INTERLEAVED

    @property
    def interleaved(self) -> bool:
        return not self.is_sharded()

    def with_shard_spec(self, shard_spec: ShardSpec | None) -> MemoryConfig:
        return MemoryConfig(self.memory_layout, self.buffer_type, shard_spec)

    def _key(self) -> object:
        return self.memory_layout, self.buffer_type, self.shard_spec

    @property
    def _spelling(self) -> tuple[object, ...]:
        if self.created_with_nd_shard_spec:
            return "MemoryConfig", self.memory_layout, self.buffer_type, None, self.nd_shard_spec
        return "MemoryConfig", self.memory_layout, self.buffer_type, self.shard_spec

    def _to_data(self) -> Any:
        name = "nd_shard_spec" if self.created_with_nd_shard_spec else "shard_spec"
        shards = getattr(self, name)
        return {
            "memory_layout": int(self.memory_layout),
            "buffer_type": int(self.buffer_type),
            "created_with_nd_shard_spec": self.created_with_nd_shard_spec,
        } | ({name: shards._to_data()} if shards else {})

    @classmethod
    def _from_data(cls, data: Any) -> Self:
        buffer_type = BufferType(data["buffer_type"])
        if data.get("created_with_nd_shard_spec"):
            return cls(buffer_type, NdShardSpec._from_data(data["nd_shard_spec"]))
        shards = ShardSpec._from_data(data["shard_spec"]) if "shard_spec" in data else None
        return cls(TensorMemoryLayout(data["memory_layout"]), buffer_type, shards)
