"""ttnn.TensorSpec: all that a card knows of a tensor, but its values."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

from tilework import _C
from ttnn._cores import CoreRange, CoreRangeSet
from ttnn._memory import MemoryConfig, NdShardSpec, Tile
from ttnn._values import (
    BufferType,
    DataType,
    Layout,
    Shape,
    ShardDistributionStrategy,
    ShardOrientation,
    ShardShapeAlignment,
    TensorMemoryLayout,
    _Value,
)

_ROW_MAJOR = ShardOrientation.ROW_MAJOR
_RECOMMENDED_ROW_BYTES = 64
_ELEMENT_BYTES = {DataType.UINT8: 1, DataType.UINT16: 2, DataType.BFLOAT16: 2}


def _memory_and_tile(args: Sequence[Any], named: dict[str, Any]) -> tuple[MemoryConfig, Any]:
    """Of whichever form the first of these arguments begins."""
    names = ["buffer_type", "tile"]
    if args and isinstance(args[0], TensorMemoryLayout):
        names = ["memory_layout", "shard_spec", *names]
    elif args and isinstance(args[0], NdShardSpec):
        names = ["nd_shard_spec", *names]
    if len(args) > len(names):
        raise TypeError(f"after the layout, this TensorSpec takes only {', '.join(names)}")
    fields = dict(**dict(zip(names, args, strict=False)), **named)
    tile = fields.pop("tile", None)
    return MemoryConfig(**fields), tile


class TensorSpec(_Value):
    """After the layout come `buffer_type` and `tile`.

    For shards, put `memory_layout` and `shard_spec`, or `nd_shard_spec`, before those two.
    """

    shape: Shape
    dtype: DataType
    layout: Layout
    memory_config: MemoryConfig
    tile: Tile

    def __init__(
        self, shape: Iterable[int], dtype: DataType, layout: Layout, *args: Any, **named: Any
    ) -> None:
        spelling = "TensorSpec", list(shape), dtype, layout, *_memory_and_tile(args, named)
        self._read(_C.ttnn_call("tensor.describe", (spelling,), {}))

    @classmethod
    def _of(cls, tensor: _C.TensorHandle) -> Self:
        spec = cls.__new__(cls)
        spec._read(tensor)
        return spec

    def _read(self, tensor: _C.TensorHandle) -> None:
        self.shape = Shape(tensor._shape())
        self.dtype, self.layout = DataType[tensor._dtype().upper()], Layout[tensor._layout()]
        self.memory_config, self.tile = MemoryConfig._of(tensor), Tile(*tensor._tile())
        self._padded_shape = Shape(tensor._padded_shape())

    def _key(self) -> object:
        return *vars(self).values(), self.memory_config.nd_shard_spec

    @property
    def _spelling(self) -> tuple[object, ...]:
        return "TensorSpec", self.shape, self.dtype, self.layout, self.memory_config, self.tile

    def sharded(self, *args: Any, **named: Any) -> TensorSpec:
        """`(nd_shard_spec, shard_alignment)`, or `(shard_shape, grid, shard_alignment, ...)`."""
        is_spec = "nd_shard_spec" in named or (args and isinstance(args[0], NdShardSpec))
        return self._with_shards(*args, **named) if is_spec else self._with_shape(*args, **named)

    def _with_shards(
        self,
        nd_shard_spec: NdShardSpec,
        shard_alignment: ShardShapeAlignment = ShardShapeAlignment.RECOMMENDED,
    ) -> TensorSpec:
        shape, grid, *distribution = vars(nd_shard_spec).values()
        return self._with_shape(shape, grid, shard_alignment, *distribution)

    def _with_shape(
        self,
        shard_shape: Iterable[int],
        grid: CoreRangeSet,
        shard_alignment: ShardShapeAlignment = ShardShapeAlignment.RECOMMENDED,
        orientation: ShardOrientation = _ROW_MAJOR,
        shard_distribution_strategy: ShardDistributionStrategy = (
            ShardDistributionStrategy.ROUND_ROBIN_1D
        ),
    ) -> TensorSpec:
        units: Sequence[int] = ()
        if self.layout is Layout.TILE and shard_alignment is not ShardShapeAlignment.NONE:
            units = self.tile.tile_shape
        elif shard_alignment is ShardShapeAlignment.RECOMMENDED:
            units = [_RECOMMENDED_ROW_BYTES // _ELEMENT_BYTES.get(self.dtype, 4)]
        dims = list(shard_shape)
        for back in range(-min(len(units), len(dims)), 0):
            dims[back] += -dims[back] % units[back]
        shards = NdShardSpec(dims, grid, orientation, shard_distribution_strategy)
        buffer_type: BufferType = self.memory_config.buffer_type
        return TensorSpec(self.shape, self.dtype, self.layout, shards, buffer_type, self.tile)

    def sharded_across_dims(
        self, dims: Iterable[int], grid: CoreRangeSet, orientation: ShardOrientation = _ROW_MAJOR
    ) -> TensorSpec:
        """Shards that are as thin as possible along `dims`, and whole along the rest."""
        shard = list(self._padded_shape)
        for dim in dims:
            shard[dim] = 1
        return self._with_shape(shard, grid, orientation=orientation)

    def sharded_across_dims_except(
        self, dims: Iterable[int], grid: CoreRangeSet, orientation: ShardOrientation = _ROW_MAJOR
    ) -> TensorSpec:
        axes = range(len(self._padded_shape))
        return self.sharded_across_dims(set(axes) - {axes[dim] for dim in dims}, grid, orientation)

    def _split(self, down: int, across: int) -> list[int]:
        *leading, width = self._padded_shape or (1,)
        return [-(-math.prod(leading) // down), -(-width // across)]

    def height_sharded(
        self, grid: CoreRangeSet, orientation: ShardOrientation = _ROW_MAJOR
    ) -> TensorSpec:
        shard = self._split(grid.num_cores(), 1)
        return self._with_shape(shard, grid, ShardShapeAlignment.REQUIRED, orientation)

    def width_sharded(
        self, grid: CoreRangeSet, orientation: ShardOrientation = _ROW_MAJOR
    ) -> TensorSpec:
        shard = self._split(1, grid.num_cores())
        return self._with_shape(shard, grid, ShardShapeAlignment.REQUIRED, orientation)

    def block_sharded(
        self, grid: CoreRange | CoreRangeSet, orientation: ShardOrientation = _ROW_MAJOR
    ) -> TensorSpec:
        ranges = grid.ranges() if isinstance(grid, CoreRangeSet) else [grid]
        if len(ranges) != 1:
            raise RuntimeError(f"Block sharding requires a single CoreRange, not {grid}")
        x, y = ranges[0].grid_size()
        shard = self._split(y, x) if orientation is _ROW_MAJOR else self._split(x, y)
        return self._with_shape(shard, CoreRangeSet(ranges), orientation=orientation)


class TensorAccessorArgs:
    """The numbers by which a kernel finds the pages of a device tensor."""

    def __init__(self, tensor: _C.TensorHandle) -> None:
        self._numbers: list[int] = _C.ttnn_call("tensor.accessor_args", (tensor,), {})

    def get_compile_time_args(self) -> list[int]:
        return list(self._numbers)

    def get_common_runtime_args(self) -> list[int]:
        """None: Python's constructor fixes everything at compile time."""
        return []
