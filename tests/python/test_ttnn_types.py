"""Shapes, cores, memory configs and tensor specs."""

import pytest
import torch
from ttnn_support import sharded, tiled

import ttnn

ROWS, COLUMNS = ttnn.ShardOrientation.ROW_MAJOR, ttnn.ShardOrientation.COL_MAJOR
HEIGHT, WIDTH, BLOCK = ttnn.ShardStrategy


def cores(*corners):
    return ttnn.CoreRangeSet([ttnn.CoreRange(corner[:2], corner[2:]) for corner in corners])


def corners(grid):
    return [(*item.start, *item.end) for item in grid.ranges()]


def test_shape_counts_missing_leading_dimensions_as_one():
    shape = ttnn.Shape([2, 3])
    assert [shape[i] for i in (0, 1, -1, -2, -3, -4)] == [2, 3, 3, 2, 1, 1]
    assert shape == [2, 3] == shape.to_rank(4).to_rank(2)
    for wrong in (lambda: shape[2], lambda: shape[-5], lambda: shape.to_rank(1)):
        with pytest.raises(RuntimeError, match=r"Shape\(\[2, 3\]\)"):
            wrong()
    with pytest.raises(TypeError, match="cannot be sliced"):
        shape[:1]


def test_enums_list_their_members_as_pybind_does():
    assert ttnn.DataType.__entries["BFLOAT8_B"][0] is ttnn.bfloat8_b
    assert int(ttnn.BufferType.L1) == 1


def test_core_sets():
    right, left = (ttnn.CoreRange((x, 0), (x + 1, 2)) for x in (4, 0))
    assert ttnn.CoreRangeSet([right, left]).ranges() == [right, left]
    both = ttnn.CoreRangeSet({right, left})
    assert str(both) == "{[(x=0,y=0) - (x=1,y=2)], [(x=4,y=0) - (x=5,y=2)]}"
    assert both.bounding_box().grid_size() == ttnn.CoreCoord(6, 3)
    assert corners(both.subtract(cores((1, 0, 4, 2)))) == [(0, 0, 0, 2), (5, 0, 5, 2)]
    ring = cores((0, 0, 2, 2)).subtract(cores((1, 1, 1, 1)))
    assert corners(ring) == [(0, 0, 0, 2), (2, 0, 2, 2), (1, 0, 1, 0), (1, 2, 1, 2)]
    with pytest.raises(RuntimeError, match="overlap"):
        cores((0, 0, 1, 1), (1, 1, 2, 2))
    with pytest.raises(RuntimeError, match="Invalid core range"):
        cores((1, 0, 0, 0))


def test_first_cores_of_a_grid():
    grid = ttnn.CoreCoord(4, 3)
    assert corners(ttnn.num_cores_to_corerangeset(10, grid, True)) == [(0, 0, 3, 1), (0, 2, 1, 2)]
    assert corners(ttnn.num_cores_to_corerangeset(10, grid)) == [(0, 0, 2, 2), (3, 0, 3, 0)]
    parts = cores((1, 0, 2, 2), (5, 0, 6, 2))
    chosen = ttnn.num_cores_to_corerangeset_in_subcoregrids((2, 1), 6, parts, True)
    assert corners(chosen) == [(2, 1, 2, 1), (1, 2, 2, 2), (5, 0, 6, 0), (5, 1, 5, 1)]
    with pytest.raises(RuntimeError, match="13 is greater than total number of available cores 12"):
        ttnn.num_cores_to_corerangeset(13, grid)


@pytest.mark.parametrize(
    ("strategy", "orientation", "is_shard", "even", "uneven"),
    [
        (HEIGHT, ROWS, False, [16, 256], [17, 250]),
        (WIDTH, ROWS, False, [128, 32], [130, 32]),
        (BLOCK, ROWS, False, [64, 64], [65, 63]),
        (BLOCK, COLUMNS, False, [32, 128], [33, 125]),
        (BLOCK, COLUMNS, True, [256, 64], [250, 65]),
    ],
)
def test_sharded_memory_configs(strategy, orientation, is_shard, even, uneven):
    how = ttnn.CoreGrid(x=4, y=2), strategy, orientation, is_shard
    config = ttnn.create_sharded_memory_config((2, 64, 256), *how)
    assert config == ttnn.MemoryConfig(
        ttnn.TensorMemoryLayout[f"{strategy.name}_SHARDED"],
        ttnn.BufferType.L1,
        ttnn.ShardSpec(cores((0, 0, 3, 1)), even, orientation),
    )
    assert ttnn.create_sharded_memory_config_((2, 65, 250), *how).shard_spec.shape == uneven
    if not is_shard:
        with pytest.raises(RuntimeError, match="Invalid sharding core_grid"):
            ttnn.create_sharded_memory_config((2, 65, 250), *how)


def test_json_forms():
    config = sharded("BLOCK_SHARDED", 2, 3, [32, 64])
    assert config.to_json() == (
        '{"buffer_type":1,"created_with_nd_shard_spec":false,"memory_layout":4,"shard_spec":'
        '{"grid":[{"end":{"x":1,"y":2},"start":{"x":0,"y":0}}],"orientation":0,"shape":[32,64]}}'
    )
    assert ttnn.MemoryConfig.from_json(config.to_json()) == config
    shards = ttnn.NdShardSpec([2, 32, 32], cores((0, 0, 1, 1)), COLUMNS)
    text = ttnn.MemoryConfig(ttnn.BufferType.DRAM, shards).to_json()
    assert ttnn.MemoryConfig.from_json(text).nd_shard_spec == shards
    with pytest.raises(RuntimeError, match="not the JSON of a MemoryConfig"):
        ttnn.MemoryConfig.from_json("{}")


def test_tiles(device):
    tile = ttnn.Tile([16, 32], transpose_tile=True)
    assert (tile.face_shape, tile.num_faces, tile.partial_face) == ([16, 16], 2, 1)
    values = torch.randn(20, 40)
    tensor = tiled(values, device, tile=tile)
    assert (tensor.tile, tensor.padded_shape, tensor.volume()) == (tile, [32, 64], 2048)
    assert torch.equal(ttnn.to_torch(ttnn.to_memory_config(tensor, ttnn.L1_MEMORY_CONFIG)), values)
    with pytest.raises(RuntimeError, match="not 3 by 32"):
        ttnn.Tile([3, 32])


@pytest.mark.parametrize(
    ("method", "arguments", "shard", "layout", "flat_shard"),
    [
        ("height_sharded", [], [96, 128], "HEIGHT_SHARDED", [96, 128]),
        ("width_sharded", [], [384, 32], "WIDTH_SHARDED", [384, 32]),
        ("block_sharded", [], [192, 64], "BLOCK_SHARDED", [192, 64]),
        ("sharded_across_dims", [[0]], [1, 128, 128], "HEIGHT_SHARDED", [128, 128]),
        ("sharded_across_dims_except", [[0, -1]], [3, 32, 128], "BLOCK_SHARDED", None),
        ("sharded", [[2, 40, 40]], [2, 64, 64], "BLOCK_SHARDED", None),
    ],
)
def test_specs_choose_shards(device, method, arguments, shard, layout, flat_shard):
    plain = ttnn.TensorSpec([3, 100, 128], ttnn.float32, ttnn.TILE_LAYOUT, ttnn.BufferType.L1)
    spec = getattr(plain, method)(*arguments, cores((0, 0, 1, 1)))
    config = spec.memory_config
    assert (config.nd_shard_spec.shard_shape, config.memory_layout.name) == (shard, layout)
    assert (config.shard_spec and config.shard_spec.shape) == flat_shard
    values = torch.randn(3, 100, 128)
    tensor = ttnn.from_torch(values, spec=spec, device=device)
    assert tensor.spec == spec != plain
    assert torch.equal(ttnn.to_torch(tensor), values)
    with pytest.raises(RuntimeError, match="dtype must be None when spec is specified"):
        ttnn.from_torch(values, ttnn.float32, spec=spec)


def test_the_fullest_core_sets_the_cost_of_nd_shards(device):
    shards = ttnn.NdShardSpec([2, 32, 32], cores((0, 0, 1, 1)))
    config = ttnn.MemoryConfig(ttnn.BufferType.L1, shards)
    first, second = (tiled(torch.zeros(5, 32, 96), device, memory_config=config) for _ in range(2))
    # 3 by 3 shards of two tiles, on four cores.
    assert first.buffer_address() - second.buffer_address() == 3 * 2 * 4096
    with pytest.raises(RuntimeError, match="can't be less than shard shape rank"):
        tiled(torch.zeros(32, 96), device, memory_config=config)


def test_only_dram_banks_that_hold_a_shard_must_exist(device):
    shards = ttnn.ShardSpec(cores((0, 0, 12, 0)), [32, 32], ROWS)
    config = ttnn.MemoryConfig(ttnn.TensorMemoryLayout.WIDTH_SHARDED, ttnn.BufferType.DRAM, shards)
    assert tiled(torch.zeros(32, 12 * 32), device, memory_config=config).memory_config() == config
    with pytest.raises(RuntimeError, match="DRAM grid of the n150 is 12 by 1"):
        tiled(torch.zeros(32, 13 * 32), device, memory_config=config)


def test_accessor_args(device):
    values = torch.zeros(2, 96, 64)
    assert ttnn.TensorAccessorArgs(tiled(values, device)).get_compile_time_args() == [2]
    tensor = tiled(values, device, memory_config=sharded("HEIGHT_SHARDED", 3, 1, [64, 64]))
    # Sharded, rank 1, three banks, 12 pages in shards of 4, and the cores two by two.
    expected = [1, 1, 3, 12, 4, 0x13121212, 0x1412]
    assert ttnn.TensorAccessorArgs(tensor).get_compile_time_args() == expected
