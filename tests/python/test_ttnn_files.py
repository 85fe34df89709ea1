import os
import random as chance
import warnings

import pytest
import torch
from ttnn_support import random, sharded, stored

import tilework
import ttnn

# Encoded by flatc from upstream's schema: uint8 [2, 3], row-major, in L1 shards of [2, 2] on two
# cores, and shared by both chips of a mesh.
FOREIGN_HEADER = bytes.fromhex(
    "080000000000000006ffffffa40000008c00000004000000020000004800000004000000caffffff000000011c00"
    "000004000000f2feffff040000000200000000000000010000000000000000000000080000000000000000000a00"
    "1000070008000c000a000000000000011c0000000400000032ffffff040000000200000000000000000000000000"
    "0000000000000800000000000000000000005affffff0400000002000000010000000200000084ffffffa8000000"
    "1400000000000e0014000600070008000c0010000e00000000000501840000001c00000004000000010000000200"
    "000000000a000e000400060008000a000000030001001000000000000a001000040008000c000a0000000c000000"
    "0200000002000000daffffff04000000010000000c00000008000e000400080008000000180000000c0000000000"
    "0600080004000600000001000000fcffffff0400040004000000020000000200000003000000"
)
TWO_CORES = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (1, 0))])
ND = ttnn.MemoryConfig(ttnn.BufferType.L1, ttnn.NdShardSpec([2, 32, 32], TWO_CORES))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tensorbin"


def foreign_file(header=FOREIGN_HEADER):
    return len(header).to_bytes(8, "little") + header + bytes([1, 2, 3, 0, 4, 5, 6, 0])


@pytest.mark.parametrize(
    "shape, dtype, layout, options",
    [
        ((), ttnn.float32, "ROW_MAJOR", {}),
        ((0, 3), ttnn.bfloat16, "TILE", {}),
        ((5,), ttnn.int32, "TILE", {}),
        ((2, 33, 47), ttnn.bfloat8_b, "TILE", {"memory_config": ttnn.L1_MEMORY_CONFIG}),
        ((33, 47), ttnn.bfloat4_b, "TILE", {"tile": ttnn.Tile([16, 16])}),
        ((3, 5, 7), ttnn.uint8, "ROW_MAJOR", {}),
        (
            (3, 20),
            ttnn.uint16,
            "ROW_MAJOR",
            {"memory_config": sharded("WIDTH_SHARDED", 2, 1, (3, 16))},
        ),
        (
            (70, 70),
            ttnn.uint32,
            "TILE",
            {"memory_config": sharded("BLOCK_SHARDED", 2, 3, (32, 64))},
        ),
        ((3, 40, 40), ttnn.bfloat16, "TILE", {"memory_config": ND}),
    ],
)
def test_a_file_keeps_the_values_and_the_spec(device, path, shape, dtype, layout, options):
    values = torch.randint(0, 100, shape).float()
    tensor = ttnn.from_torch(values, dtype, layout=ttnn.Layout[layout], device=device, **options)
    ttnn.dump_tensor(path, tensor)
    for target in None, device:
        loaded = ttnn.load_tensor(path, device=target)
        assert (loaded.spec, loaded.device()) == (tensor.spec, target)
        assert torch.equal(stored(loaded), stored(tensor))
    assert os.listdir(path.parent) == [path.name]


def test_a_file_keeps_explicit_padding(path):
    padded = ttnn.from_torch(torch.rand(2, 3, 5)).pad([2, 4, 9], [0, 0, 0], 7)
    ttnn.dump_tensor(path, padded)
    loaded = ttnn.load_tensor(path)
    assert loaded.shape == padded.shape
    assert torch.equal(loaded.to_torch_with_padded_shape(), padded.to_torch_with_padded_shape())


def test_a_file_of_another_writer_loads(device, path):
    path.write_bytes(foreign_file())
    tensor = ttnn.load_tensor(path, device=device)
    assert tensor.to_list() == [[1, 2, 3], [4, 5, 6]]
    assert tensor.memory_config() == sharded("WIDTH_SHARDED", 2, 1, (2, 2))
    ttnn.dump_tensor(path, tensor)
    assert path.read_bytes()[-8:] == foreign_file()[-8:]


def test_a_file_that_is_split_over_chips_needs_every_shard(path):
    storage = (0).to_bytes(8, "little") + (8).to_bytes(8, "little")
    before, _, after = FOREIGN_HEADER.rpartition(storage)
    path.write_bytes(foreign_file(before + b"\x08" + storage[1:] + after))
    with pytest.raises(RuntimeError, match="cut short"):
        ttnn.load_tensor(path)


def test_a_file_that_is_cut_short_is_refused(path):
    whole = foreign_file()
    for size in [0, 7, 8, len(whole) - 1, *chance.Random(0).sample(range(len(whole)), 20)]:
        path.write_bytes(whole[:size])
        with pytest.raises(RuntimeError, match="a.tensorbin: .*(corruption|cut short)"):
            ttnn.load_tensor(path)


def test_bad_names_are_refused_and_leave_nothing(path, tmp_path):
    tensor, _ = random(None, 2, 2)
    with pytest.raises(RuntimeError, match="does not exist"):
        ttnn.load_tensor(path)
    with pytest.raises(RuntimeError, match="must have .tensorbin extension"):
        ttnn.dump_tensor(tmp_path / "a.bin", tensor)
    with pytest.raises(RuntimeError, match="Cannot open"):
        ttnn.dump_tensor(path / "b.tensorbin", tensor)
    path.mkdir()
    with pytest.raises(RuntimeError, match="Failed to write"):
        ttnn.dump_tensor(path, tensor)
    with pytest.raises(RuntimeError, match="not a file"):
        ttnn.load_tensor(path)
    assert os.listdir(tmp_path) == [path.name]


def test_as_tensor_uses_its_cache_only_for_the_same_shape(device, tmp_path):
    def convert(values, memory_config=ttnn.DRAM_MEMORY_CONFIG):
        place = {"device": device, "memory_config": memory_config}
        name = tmp_path / "new" / "w"
        return ttnn.as_tensor(
            values, ttnn.float32, cache_file_name=name, preprocess=torch.t, **place
        )

    values, other = torch.randn(3, 4), torch.randn(5, 4)
    assert torch.equal(stored(convert(values)), values.T)
    file = tmp_path / "new" / "w_dtype_FLOAT32_layout_ROW_MAJOR.tensorbin"
    written = file.read_bytes()
    for ignored in torch.zeros(3, 4), None:
        assert torch.equal(stored(convert(ignored)), values.T)
    with pytest.warns(tilework.PortabilityWarning, match="upstream would put it there") as caught:
        assert convert(None, ttnn.L1_MEMORY_CONFIG).memory_config() == ttnn.L1_MEMORY_CONFIG
    assert caught[0].filename == __file__
    with pytest.warns(tilework.PortabilityWarning, match="upstream would use it"):
        assert torch.equal(stored(convert(other)), other.T)
    assert file.read_bytes() == written

    file.write_bytes(b"something else")
    with pytest.warns(UserWarning, match="not used or changed"):
        assert torch.equal(stored(convert(other)), other.T)
    assert file.read_bytes() == b"something else"
    with pytest.raises(RuntimeError, match="memory_config must be specified"):
        convert(values, None)


@pytest.mark.parametrize(
    "dtype, layout, tile",
    [
        (ttnn.bfloat8_b, ttnn.TILE_LAYOUT, None),
        (ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, None),
        (ttnn.bfloat16, ttnn.TILE_LAYOUT, ttnn.Tile([16, 16])),
    ],
)
def test_a_cache_of_another_format_is_neither_used_nor_changed(tmp_path, dtype, layout, tile):
    file = tmp_path / "w_dtype_BFLOAT16_layout_TILE.tensorbin"
    ttnn.dump_tensor(file, ttnn.from_torch(torch.zeros(32, 32), dtype, layout=layout, tile=tile))
    written = file.read_bytes()
    options = {"layout": ttnn.TILE_LAYOUT, "cache_file_name": tmp_path / "w"}
    with pytest.warns(tilework.PortabilityWarning, match="upstream would use it"):
        assert stored(ttnn.as_tensor(torch.ones(32, 32), ttnn.bfloat16, **options)).min() == 1
    with pytest.raises(RuntimeError, match="not the tensor that was asked for"):
        ttnn.as_tensor(None, ttnn.bfloat16, **options)
    assert file.read_bytes() == written


def test_a_cache_of_weights_in_dram_shards_is_used_without_a_warning(device, tmp_path):
    banks = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (11, 0))])
    shards = ttnn.ShardSpec(banks, [64, 64], ttnn.ShardOrientation.ROW_MAJOR)
    memory = ttnn.MemoryConfig(ttnn.TensorMemoryLayout.WIDTH_SHARDED, ttnn.BufferType.DRAM, shards)
    options = {"device": device, "memory_config": memory, "cache_file_name": tmp_path / "w"}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        made, cached = (
            ttnn.as_tensor(values, ttnn.bfloat4_b, layout=ttnn.TILE_LAYOUT, **options)
            for values in (torch.randn(1, 1, 64, 512), None)
        )
    assert cached.spec == made.spec
    assert torch.equal(stored(cached), stored(made))
