"""Builds the masks, weights and grids that `group_norm` wants."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import TYPE_CHECKING, Any

import ttnn
from ttnn._configs import _union
from ttnn.types import TILE_SIZE, CoreGrid, DataType, MemoryConfig, ShardOrientation, ShardStrategy

if TYPE_CHECKING:
    import torch

__all__ = [
    "LayerNormProgramConfig",
    "SoftmaxProgramConfig",
    "create_group_norm_input_mask",
    "create_group_norm_input_negative_mask",
    "create_group_norm_reciprocals",
    "create_group_norm_weight_bias_rm",
    "determine_expected_group_norm_sharded_config_and_grid_size",
    "dram_group_norm_params_from_torch",
]

SoftmaxProgramConfig = _union(
    "SoftmaxProgramConfig",
    "Any program config of a softmax.",
    lambda name: name.startswith("Softmax"),
)
LayerNormProgramConfig = _union(
    "LayerNormProgramConfig",
    "Any program config of `layer_norm` and `rms_norm`.",
    lambda name: name.startswith("LayerNorm") and "Distributed" not in name,
)


def _tiles(size: int) -> int:
    return -(-size // TILE_SIZE)


def _check_channels(channels: int, groups: int) -> None:
    if channels % TILE_SIZE or channels % groups:
        raise AssertionError(f"{channels} channels must be divisible by 32 and by {groups} groups")


def find_closest_largest_divisor(num: int, start_divisor: int) -> int:
    """The largest divisor of `num` up to `start_divisor`."""
    return max(n for n in range(1, start_divisor + 1) if num % n == 0)


def find_max_tile_span(W: int, group_size: int, tile_width: int) -> int:
    """The most tiles that one group touches, in a row of `W` channels."""
    ends = (start % tile_width + group_size for start in range(0, W, group_size))
    return -(-max(ends, default=0) // tile_width)


def dram_group_norm_virtual_columns(core_grid: CoreGrid, num_channels: int, num_groups: int) -> int:
    """The most columns of cores that split the channels into whole tiles."""
    if num_channels % TILE_SIZE:
        raise ValueError(f"{num_channels} channels are not whole tiles of 32")
    return find_closest_largest_divisor(num_channels // TILE_SIZE, min(core_grid.x, num_groups))


def get_group_norm_cores_across_channel(memory_layout: Any, core_grid: CoreGrid) -> int:
    """How many cores split the channels, for shards in COL_MAJOR orientation."""
    cores = {"HEIGHT_SHARDED": 1, "BLOCK_SHARDED": core_grid.y}
    return cores.get(memory_layout.name, core_grid.x * core_grid.y)


def determine_expected_group_norm_sharded_config_and_grid_size(
    *,
    device: Any,
    num_channels: int,
    num_groups: int,
    input_nhw: int,
    is_height_sharded: bool,
    is_row_major: bool = False,
) -> tuple[MemoryConfig, CoreGrid]:
    """The even sharding on the most cores, and its grid."""
    _check_channels(num_channels, num_groups)
    size = device.compute_with_storage_grid_size()
    for_rows, for_channels = (size.y, size.x) if is_row_major else (size.x, size.y)
    tiles = _tiles(input_nhw)
    if is_height_sharded:
        down, across = find_closest_largest_divisor(tiles, size.x * size.y), 1
        grid = CoreGrid(x=min(down, for_rows), y=-(-down // for_rows))
    else:
        down = find_closest_largest_divisor(tiles, for_rows)
        # A core takes whole groups, and rows of a multiple of 16 bytes.
        across = find_closest_largest_divisor(gcd(num_channels // 8, num_groups), for_channels)
        grid = CoreGrid(x=across, y=down) if is_row_major else CoreGrid(x=down, y=across)

    shard = (tiles // down * TILE_SIZE, num_channels // across)
    by_rows = is_height_sharded or is_row_major
    config = ttnn.create_sharded_memory_config(
        shard if is_row_major else shard[::-1],
        grid,
        ShardStrategy.HEIGHT if is_height_sharded else ShardStrategy.BLOCK,
        ShardOrientation.ROW_MAJOR if by_rows else ShardOrientation.COL_MAJOR,
        use_height_and_width_as_shard_shape=True,
    )
    return config, grid


def create_group_norm_weight_bias_rm(
    input_tensor: torch.Tensor, num_channels: int, num_cores_x: int
) -> torch.Tensor:
    """[1, 1, rows, 32], where the channels of each core start a new row."""
    each = num_channels // num_cores_x
    shares = input_tensor.reshape(-1, each)[: num_channels // each]
    padded = shares.new_zeros(len(shares), _tiles(each) * TILE_SIZE)
    padded[:, :each] = shares
    return padded.reshape(1, 1, -1, TILE_SIZE)


def create_group_norm_input_mask(
    num_channel: int, num_groups: int, num_cores_across_channel: int
) -> torch.Tensor:
    """[1, groups, 32, width], with ones where a group lies in the tiles that it touches."""
    import torch

    size = num_channel // num_groups
    if num_groups % num_cores_across_channel:
        raise ValueError(f"{num_groups} groups do not split over {num_cores_across_channel} cores")
    place_on_core = torch.arange(num_groups) % (num_groups // num_cores_across_channel)
    starts = (place_on_core * size % TILE_SIZE).reshape(1, -1, 1, 1)
    columns = torch.arange(find_max_tile_span(num_channel, size, TILE_SIZE) * TILE_SIZE)
    inside = (columns >= starts) & (columns < starts + size)
    return inside.to(torch.bfloat16).repeat(1, 1, TILE_SIZE, 1)


def create_group_norm_input_negative_mask(
    num_channel: int, num_groups: int, num_cores_across_channel: int
) -> torch.Tensor:
    """One minus the input mask."""
    return 1 - create_group_norm_input_mask(num_channel, num_groups, num_cores_across_channel)


def create_group_norm_reciprocals(
    N: int, C: int, H: int, W: int, num_groups: int, core_grid: CoreGrid
) -> torch.Tensor:
    """A row of 1, 1/2, 1/3 and so on for each core, as long as Welford's method needs there."""
    import torch

    rows = core_grid.x // dram_group_norm_virtual_columns(core_grid, C, num_groups) * core_grid.y
    count = C // num_groups * _tiles(H * W) // max(rows // N, 1)
    counts = torch.arange(1, count + 1, dtype=torch.float32)
    return counts.reciprocal().repeat(core_grid.x * core_grid.y, 1)


def dram_group_norm_params_from_torch(
    torch_params: torch.Tensor | Sequence[torch.Tensor],
    channels_per_device: int,
    groups_per_device: int,
    device: Any,
    mesh_axis: int | None = None,
    core_grid: CoreGrid | None = None,
    return_mask: bool = True,
    dtype: Any = DataType.BFLOAT16,
) -> Any:
    """The weight, or each of a list, as an interleaved `group_norm` takes it; and then the mask."""
    import torch

    _check_channels(channels_per_device, groups_per_device)
    if mesh_axis is not None and tuple(device.shape)[mesh_axis] != 1:
        raise NotImplementedError("a mesh of several chips is not implemented in Tilework")
    grid = core_grid or device.core_grid
    columns = dram_group_norm_virtual_columns(grid, channels_per_device, groups_per_device)

    def prepare(values: torch.Tensor) -> Any:
        if values.numel() != channels_per_device:
            raise AssertionError(f"{values.numel()} values for {channels_per_device} channels")
        rows = create_group_norm_weight_bias_rm(values, channels_per_device, columns)
        return ttnn.from_torch(rows, dtype=dtype, device=device)

    if isinstance(torch_params, torch.Tensor):
        result = prepare(torch_params)
    else:
        result = [prepare(values) for values in torch_params]
    if not return_mask:
        return result
    mask = create_group_norm_input_mask(channels_per_device, groups_per_device, columns)
    return result, ttnn.from_torch(mask, dtype=dtype, layout=ttnn.TILE_LAYOUT, device=device)
