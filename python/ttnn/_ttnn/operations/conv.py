"""How a convolution shards its input, for models that shard it beforehand."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ttnn._schemas import OPERATIONS
from ttnn.core import num_cores_to_corerangeset
from ttnn.types import (
    BufferType,
    CoreRangeSet,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
)


@dataclass(kw_only=True)
class ParallelConfig:
    """The cores that share images, and how."""

    grid: CoreRangeSet
    shard_scheme: TensorMemoryLayout
    shard_orientation: ShardOrientation


def determine_parallel_config(
    shard_layout: TensorMemoryLayout,
    batch_size: int,
    input_channels: int,
    output_height: int,
    output_width: int,
    output_channels: int,
    input_channels_alignment: int,
    compute_grid_size: Iterable[int],
    block_shard_orientation: ShardOrientation,
    enable_channels_padding: bool,
    is_shard_height_tile_multiple: bool = True,
    is_shard_width_tile_multiple: bool = True,
) -> ParallelConfig:
    """The most cores that leave none idle."""
    count, row = OPERATIONS["_conv.count_cores"](**locals())
    in_blocks = shard_layout == TensorMemoryLayout.BLOCK_SHARDED
    return ParallelConfig(
        grid=num_cores_to_corerangeset(count, (row, -(-count // row)), row_wise=True),
        shard_scheme=shard_layout,
        shard_orientation=block_shard_orientation if in_blocks else ShardOrientation.ROW_MAJOR,
    )


def create_sharded_memory_config_from_parallel_config(
    tensor_shape: Sequence[int], parallel_config: ParallelConfig, tile_size: int
) -> MemoryConfig:
    """Even L1 shards of [N, H, W, C], whose height is a multiple of `tile_size`."""
    grid, scheme = parallel_config.grid, parallel_config.shard_scheme
    batch, height, width, channels = tensor_shape
    down, across = grid.num_cores(), 1
    if scheme == TensorMemoryLayout.WIDTH_SHARDED:
        down, across, tile_size = 1, down, 1
    elif scheme == TensorMemoryLayout.BLOCK_SHARDED:
        across, down = grid.bounding_box().grid_size()
        if parallel_config.shard_orientation == ShardOrientation.COL_MAJOR:
            down, across = across, down
    if channels % across:
        raise RuntimeError(f"{across} cores cannot share {channels} channels equally; pad them")
    shard = -(-batch * height * width // (down * tile_size)) * tile_size, channels // across
    shards = ShardSpec(grid, shard, parallel_config.shard_orientation)
    return MemoryConfig(scheme, BufferType.L1, shards)
