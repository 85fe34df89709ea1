"""Questions about a tensor, and builders of core sets and sharded memory configs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ttnn._printing import set_printoptions as set_printoptions
from ttnn._tensor import Tensor
from ttnn.types import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    CoreGrid,
    CoreRange,
    CoreRangeSet,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    ShardStrategy,
    StorageType,
    TensorMemoryLayout,
)


def divup(a: int, b: int) -> int:
    return -(-a // b)


def roundup(a: int, b: int) -> int:
    return divup(a, b) * b


def has_storage_type_of(tensor: Tensor, storage_type: StorageType) -> bool:
    """Whether the tensor is on the host or on a device, as asked."""
    return tensor.storage_type() is storage_type


def is_tensor_storage_on_device(tensor: Tensor) -> bool:
    """True for a device tensor, even once it is deallocated."""
    return has_storage_type_of(tensor, StorageType.DEVICE)


def is_sharded(tensor: Tensor) -> bool:
    """Whether the tensor lies in shards on a device."""
    return tensor.is_sharded()


def get_memory_config(tensor: Tensor) -> MemoryConfig | None:
    """None unless the tensor holds memory on a device."""
    is_placed = is_tensor_storage_on_device(tensor) and tensor.is_allocated()
    return tensor.memory_config() if is_placed else None


def has_tile_padding(tensor: Tensor, *, dim: int | None = None) -> bool:
    """Along `dim`, or else along either of the last two dimensions of a matrix."""
    shape, padded = tensor.shape, tensor.padded_shape
    if dim is None:
        return len(shape) > 1 and (shape[-2], shape[-1]) != (padded[-2], padded[-1])
    dim += len(shape) if dim < 0 else 0
    return bool(shape[dim] != padded[dim])


def num_cores_to_corerangeset(
    target_num_cores: int, grid_size: Iterable[int], row_wise: bool = False
) -> CoreRangeSet:
    """The first cores of a grid, column by column unless `row_wise`."""
    if target_num_cores == 0:
        return CoreRangeSet([])
    x, y = grid_size
    grid = CoreRangeSet([CoreRange((0, 0), (x - 1, y - 1))])
    return num_cores_to_corerangeset_in_subcoregrids((0, 0), target_num_cores, grid, row_wise)


def num_cores_to_corerangeset_in_subcoregrids(
    start_core: Iterable[int],
    target_num_cores: int,
    sub_core_grids: CoreRangeSet,
    row_wise: bool = False,
) -> CoreRangeSet:
    """The cores from `start_core` on, range by range, and in each by columns unless `row_wise`."""
    cores, start = sub_core_grids._cores(row_wise), CoreCoord(start_core)._spelling
    if start not in cores:
        raise RuntimeError(f"Start core must be contained within {sub_core_grids}; {start} is not")
    cores = cores[cores.index(start) :]
    if target_num_cores <= 0:
        raise RuntimeError("Target number of cores must be greater than 0")
    if target_num_cores > len(cores):
        raise RuntimeError(
            f"Target number of cores {target_num_cores} is greater than total number of available "
            f"cores {len(cores)}"
        )
    return CoreRangeSet._of_cores(cores[:target_num_cores], row_wise)


def _cores_of(core_grid: object) -> CoreRangeSet:
    match core_grid:
        case CoreRangeSet():
            return core_grid
        case CoreGrid(x=x, y=y):
            return CoreRangeSet([CoreRange((0, 0), (x - 1, y - 1))])
        case [CoreGrid(y=y) as full_rows, CoreGrid(x=x)]:
            return CoreRangeSet([*_cores_of(full_rows).ranges(), CoreRange((0, y), (x - 1, y))])
    raise RuntimeError("Invalid core_grid type: give a CoreGrid, two of them, or a CoreRangeSet")


def _unsplit_config(
    shape: Sequence[int], core_grid: object, strategy: object, orientation: object, is_shard: bool
) -> tuple[MemoryConfig, ShardSpec]:
    """With `shape` as its one shard: the last two dimensions if `is_shard`, or else all rows."""
    if not isinstance(shape, list | tuple) or len(shape) < 2:
        raise RuntimeError(f"Invalid input shape: {shape!r} is not a list of two sizes or more")
    if isinstance(strategy, ShardStrategy):
        strategy = TensorMemoryLayout[f"{strategy.name}_SHARDED"]
    if not isinstance(strategy, TensorMemoryLayout):
        raise RuntimeError(f"Invalid sharding strategy: {strategy!r} is not a ttnn.ShardStrategy")
    if not isinstance(orientation, ShardOrientation):
        raise RuntimeError(f"Invalid shard orientation: {orientation!r} is no ShardOrientation")
    *leading, width = shape
    sizes = [leading[-1] if is_shard else math.prod(leading), width]
    if is_shard and orientation is ShardOrientation.COL_MAJOR:
        sizes.reverse()
    shards = ShardSpec(_cores_of(core_grid), sizes, orientation)
    return MemoryConfig(strategy, BufferType.L1, shards), shards


def _shard_counts(layout: TensorMemoryLayout, shards: ShardSpec) -> tuple[int, int]:
    """Down and across the tensor."""
    if layout is TensorMemoryLayout.HEIGHT_SHARDED:
        return shards.num_cores(), 1
    if layout is TensorMemoryLayout.WIDTH_SHARDED:
        return 1, shards.num_cores()
    x, y = shards.grid.bounding_box().grid_size()
    if layout is not TensorMemoryLayout.BLOCK_SHARDED or x * y != shards.num_cores():
        raise RuntimeError(f"Invalid sharding scheme: {layout} on the cores {shards.grid}")
    return (y, x) if shards.orientation is ShardOrientation.ROW_MAJOR else (x, y)


def create_sharded_memory_config(
    shape: Sequence[int],
    core_grid: CoreGrid | CoreRangeSet | Sequence[CoreGrid],
    strategy: ShardStrategy,
    orientation: ShardOrientation | None = None,
    use_height_and_width_as_shard_shape: bool = False,
) -> MemoryConfig:
    """An L1 config that splits `shape` evenly over the cores.

    With `use_height_and_width_as_shard_shape`, its last two dimensions are the shard instead,
    swapped under COL_MAJOR.
    """
    is_shard = use_height_and_width_as_shard_shape
    if isinstance(core_grid, CoreRangeSet) and not is_shard:
        raise RuntimeError("height and width must be shard shape with CoreRangeSet")
    orientation = orientation or ShardOrientation.ROW_MAJOR
    config, shards = _unsplit_config(shape, core_grid, strategy, orientation, is_shard)
    if not is_shard:
        (height, width), (down, across) = shards.shape, _shard_counts(config.memory_layout, shards)
        if height % down or width % across:
            raise RuntimeError(
                f"Invalid sharding core_grid: {height} by {width} values do not split into {down} "
                f"by {across} equal shards"
            )
        shards.shape = [height // down, width // across]
    return config


def create_sharded_memory_config_(
    shape: Sequence[int],
    core_grid: CoreGrid | CoreRangeSet | Sequence[CoreGrid],
    strategy: ShardStrategy | TensorMemoryLayout,
    orientation: ShardOrientation,
    use_height_and_width_as_shard_shape: bool = False,
    tile_layout: bool = False,
) -> MemoryConfig:
    """Like `create_sharded_memory_config`, but the last shards may be short.

    With `tile_layout`, block shards are whole tiles high.
    """
    is_shard = use_height_and_width_as_shard_shape
    config, shards = _unsplit_config(shape, core_grid, strategy, orientation, is_shard)
    if not is_shard:
        (height, width), (down, across) = shards.shape, _shard_counts(config.memory_layout, shards)
        in_tiles = tile_layout and config.memory_layout is TensorMemoryLayout.BLOCK_SHARDED
        height = roundup(divup(height, down), TILE_SIZE if in_tiles else 1)
        shards.shape = [height, divup(width, across)]
    if tile_layout and all(size % TILE_SIZE for size in shards.shape):
        raise RuntimeError(f"Incorrect tensor shape: shards of {shards.shape} are not whole tiles")
    return config
