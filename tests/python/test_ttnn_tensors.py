"""Formats, layouts, devices and the life of a tensor."""

import inspect
import os
import subprocess
import sys
import threading

import pytest
import torch
from ttnn_support import each_float, random, sharded, stored, tiled

import tilework
import ttnn

inf = float("inf")


@pytest.mark.parametrize(
    ("values", "in_8_bits", "in_4_bits"),
    [
        (
            [1, -0.3, 1.999, 0.375, 1 / 128, 3 / 128, -0.001, -0.0],
            [1, -0.296875, 1.984375, 0.375, 0, 0.03125, 0, 0],
            [1, -0.25, 1.75, 0.5, 0, 0, 0, 0],
        ),
        ([100, 1, 0.4, -3.14159], [100, 1, 0, -3], [96, 0, 0, 0]),
        ([inf, 1], [inf, 0], [inf, 0]),
    ],
)
def test_block_floats_share_an_exponent(values, in_8_bits, in_4_bits):
    for dtype, expected in ((ttnn.bfloat8_b, in_8_bits), (ttnn.bfloat4_b, in_4_bits)):
        tensor = ttnn.from_torch(torch.tensor([values]), dtype)
        assert tensor.layout == ttnn.TILE_LAYOUT
        assert ttnn.to_torch(tensor).tolist() == [expected]


def test_pad_value_takes_part_in_a_shared_exponent():
    values = torch.tensor([[1.0, 0.4]])
    assert stored(ttnn.from_torch(values, ttnn.bfloat8_b, pad_value=100)).tolist() == [[1, 0]]
    assert torch.equal(stored(tiled(values, None, pad_value=100)), values)
    assert ttnn.to_torch(tiled(torch.tensor([3, 4]), None, pad_value=7)).tolist() == [3, 4]


@pytest.mark.parametrize(
    ("given", "kept", "returned"),
    [
        (torch.float32, ttnn.float32, torch.float32),
        (torch.bfloat16, ttnn.bfloat16, torch.bfloat16),
        (torch.float16, ttnn.bfloat16, torch.bfloat16),
        (torch.int64, ttnn.uint32, torch.int32),
        (torch.int32, ttnn.int32, torch.int32),
        (torch.int16, ttnn.uint16, torch.int16),
        (torch.uint8, ttnn.uint8, torch.uint8),
    ],
)
def test_default_dtypes(given, kept, returned):
    values = torch.arange(-3, 3).to(given)
    tensor = ttnn.from_torch(values)
    assert (tensor.dtype, tensor.layout) == (kept, ttnn.ROW_MAJOR_LAYOUT)
    assert tensor.storage_type() == ttnn.StorageType.HOST
    torch.testing.assert_close(ttnn.to_torch(tensor), values.to(returned), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("values", "options", "phrase"),
    [
        (torch.tensor([True]), {}, "dtype="),
        (torch.zeros(1, dtype=torch.float64), {}, "dtype="),
        (torch.tensor([2**40]), {}, "fit"),
        (torch.zeros(1), {"dtype": ttnn.bfloat8_b, "layout": ttnn.ROW_MAJOR_LAYOUT}, "TILE_LAYOUT"),
    ],
)
def test_from_torch_refuses(values, options, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        ttnn.from_torch(values, **options)


@pytest.mark.parametrize(
    ("shape", "padded"),
    [
        ((), (32, 32)),
        ((5,), (32, 32)),
        ((0, 3), (0, 32)),
        ((1, 12, 768), (1, 32, 768)),
        ((2, 1, 2, 1, 2, 1, 33, 3), (2, 1, 2, 1, 2, 1, 64, 32)),
    ],
)
def test_layouts_keep_values(device, shape, padded):
    values = torch.randn(shape)
    rows = ttnn.to_device(ttnn.from_torch(values), device)
    tiles = ttnn.to_layout(rows, ttnn.TILE_LAYOUT)
    assert (rows.padded_shape, tiles.shape, tiles.padded_shape) == (shape or (1,), shape, padded)
    back = ttnn.from_device(ttnn.to_layout(tiles, ttnn.ROW_MAJOR_LAYOUT))
    assert back.device() is None and tiles.device() is device
    assert torch.equal(ttnn.to_torch(tiles), values) and torch.equal(ttnn.to_torch(back), values)


def test_strided_and_negated_views_and_tiny_tiles():
    values = torch.randn(6, 9)
    for view in (values.T, values[::2, 1:], values[:1].expand(4, 9), torch._neg_view(values)):
        assert torch.equal(ttnn.to_torch(tiled(view, None)), view.clone())
    tiny = tiled(values, None, tile=ttnn.Tile((4, 16)))
    assert tiny.padded_shape == [8, 16] and torch.equal(ttnn.to_torch(tiny), values)


@each_float
def test_typecast_rounds_as_from_torch_does(device, dtype):
    tensor, values = random(device, 33, 40, dtype=ttnn.float32)
    assert torch.equal(stored(ttnn.typecast(tensor, dtype)), stored(tiled(values, None, dtype)))


def test_creation(device):
    assert torch.equal(stored(ttnn.zeros((2, 3))), torch.zeros(2, 3))
    ones = ttnn.ones([3, 35], ttnn.bfloat8_b, ttnn.TILE_LAYOUT, device)
    assert torch.equal(stored(ones), torch.ones(3, 35))
    assert ttnn.to_torch(ttnn.full((2,), 2**30 + 1, ttnn.int32)).tolist() == [2**30 + 1] * 2
    with pytest.raises(RuntimeError, match="not a value of uint8"):
        ttnn.full((2,), 256, ttnn.uint8)


def test_shards_keep_values_and_their_config(device):
    tensor, values = random(device, 1, 1, 90, 64)
    config = sharded("BLOCK_SHARDED", 2, 3, (32, 32))
    shards = ttnn.to_memory_config(tensor, config)
    assert shards.memory_config() == config == ttnn.relu(shards).memory_config()
    assert ttnn.to_memory_config(shards, config).buffer_address() == shards.buffer_address()
    result = ttnn.sharded_to_interleaved(shards, ttnn.L1_MEMORY_CONFIG)
    assert result.memory_config() == ttnn.L1_MEMORY_CONFIG
    assert torch.equal(stored(result), values)


def test_the_function_forces_deallocation_and_the_method_does_not(device):
    source, values = random(device, 2, 32, 64)
    source.reshape(64, 64).deallocate()
    assert torch.equal(stored(source), values)
    ttnn.deallocate(source.reshape(16, 256))  # a copy
    assert source.is_allocated()
    ttnn.deallocate(source.reshape(64, 64))
    with pytest.raises(
        RuntimeError, match=r"relu: Buffer is not allocated.*deallocate at .*tensors"
    ):
        ttnn.relu(source)


def test_wrong_calls_name_the_cause(device):
    tensor, values = random(device, 32, 32)
    with pytest.raises(RuntimeError, match=r"add.*input_tensor_b.*host.*to_device"):
        ttnn.add(tensor, ttnn.from_torch(values))
    with pytest.raises(TypeError, match="from_torch"):
        ttnn.add(tensor, values)
    with pytest.raises(TypeError, match="no parameter 'memory'"):
        ttnn.relu(tensor, memory=ttnn.L1_MEMORY_CONFIG)
    with pytest.raises(TypeError, match="memory_config must be a ttnn.MemoryConfig"):
        ttnn.relu(tensor, memory_config=ttnn.TILE_LAYOUT)
    with pytest.raises(AttributeError, match="ttnn.dram_prefetcher is not implemented"):
        _ = ttnn.dram_prefetcher
    endless = []
    endless.append(endless)
    with pytest.raises(TypeError, match="nested"):
        ttnn.reshape(tensor, endless)


def test_signatures_and_configs_come_from_the_schemas():
    assert inspect.signature(ttnn.softmax).parameters["dim"].default == -1
    assert inspect.signature(ttnn.empty).parameters["dtype"].default is ttnn.bfloat16
    config = ttnn.Conv2dConfig()
    assert (config.output_layout, config.act_block_w_div) == (ttnn.TILE_LAYOUT, 1)
    with pytest.raises(AttributeError, match="no field activaton"):
        config.activaton = None
    with pytest.raises(TypeError, match="per_core_M"):
        ttnn.MatmulMultiCoreReuseProgramConfig(in0_block_w=1)


def test_portability_warning_points_at_the_caller_and_can_be_an_error(device, monkeypatch):
    tensor, _ = random(device, 32, 32)
    with pytest.warns(tilework.PortabilityWarning, match="would refuse") as caught:
        ttnn.slice(tensor, [0, 0], [1, 99])
    assert caught[0].filename == __file__
    monkeypatch.setenv("TILEWORK_STRICT", "1")
    with pytest.raises(RuntimeError, match="TILEWORK_STRICT"):
        ttnn.slice(tensor, [0, 0], [1, 99])


def test_threads_share_a_device(device):
    totals = []

    def count():
        total = one = ttnn.ones((64, 64), ttnn.float32, ttnn.TILE_LAYOUT, device)
        for _ in range(200):
            total = total + one
        totals.append(stored(total).unique().tolist())

    threads = [threading.Thread(target=count) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == [[201], [201]]


def run_script(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


SCRIPT = """import sys, ttnn
tensor = ttnn.ones((2, 3), device=ttnn.open_device(device_id=0))
assert "torch" not in sys.modules
"""


def test_needs_no_torch_and_exits_quietly_with_an_open_device():
    finished = run_script(SCRIPT)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_log_has_a_line_for_each_op():
    log = run_script(SCRIPT, TILEWORK_LOG="ops").stderr
    assert log == "tilework: ttnn.ones -> (bfloat16 [2, 3] ROW_MAJOR DRAM) at <string>:2\n"


def test_dtype_converts_only_where_it_does_upstream(device):
    tiles, _ = random(device, 64, 32, dtype=ttnn.float32)
    rows = ttnn.to_layout(tiles, ttnn.ROW_MAJOR_LAYOUT)
    assert ttnn.to_layout(rows, ttnn.TILE_LAYOUT, ttnn.bfloat16).dtype == ttnn.bfloat16
    assert ttnn.to_memory_config(tiles, ttnn.L1_MEMORY_CONFIG, ttnn.bfloat16).dtype == ttnn.bfloat16
    for op, tensor, target in [
        (ttnn.to_layout, tiles, ttnn.ROW_MAJOR_LAYOUT),
        (ttnn.to_layout, rows.cpu(), ttnn.TILE_LAYOUT),
        (ttnn.to_memory_config, tiles, ttnn.DRAM_MEMORY_CONFIG),
    ]:
        with pytest.warns(tilework.PortabilityWarning, match="dtype has no effect"):
            assert op(tensor, target, ttnn.bfloat16).dtype == ttnn.float32

    with pytest.raises(RuntimeError, match="dtype cannot be different"):
        ttnn.to_layout(random(device, 5, 5)[0], ttnn.ROW_MAJOR_LAYOUT, ttnn.float32)
    shards = ttnn.to_memory_config(tiles, sharded("HEIGHT_SHARDED", 2, 1, [32, 32]))
    with pytest.raises(RuntimeError, match="dtype cannot be specified"):
        ttnn.to_memory_config(shards, sharded("HEIGHT_SHARDED", 1, 1, [64, 32]), ttnn.bfloat16)


@pytest.mark.parametrize(
    ("value", "dtype"), [(70000, ttnn.uint8), (1e20, ttnn.int32), (-3.5, ttnn.uint8)]
)
def test_a_value_that_does_not_fit_its_integer_type_is_reported(device, value, dtype):
    values = torch.tensor([1, value])
    with pytest.raises(RuntimeError, match=f"does not fit {dtype.name.lower()}, whose integers"):
        tiled(values, device, dtype)
    with pytest.warns(tilework.PortabilityWarning, match=f"does not fit {dtype.name.lower()}"):
        assert ttnn.to_torch(ttnn.typecast(tiled(values, device), dtype))[0] == 1


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="torch.dtype.*own names for dtypes"):
        ttnn.from_torch(torch.ones(2), torch.float32)
    with pytest.raises(TypeError, match="takes a device"):
        ttnn.close_device(0)
    with pytest.raises(RuntimeError, match="to rank -1"):
        ttnn.to_torch(ttnn.ones([1]), torch_rank=-1)
