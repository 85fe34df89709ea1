"""Upsampling, grid sampling, folding and moving channels, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from ttnn_images import assert_golden
from ttnn_support import assert_near, random, sharded, stored

import tilework
import ttnn


def rows(device, *shape, **options):
    return random(device, *shape, layout=ttnn.ROW_MAJOR_LAYOUT, **options)[0]


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32, ttnn.bfloat8_b])
def test_upsample_takes_tiles(device, dtype):
    tensor, x = random(device, 1, 4, 32, 64, dtype=dtype)
    result = ttnn.upsample(tensor, 2)
    assert result.layout == ttnn.ROW_MAJOR_LAYOUT
    assert torch.equal(stored(result), x.repeat_interleave(2, 1).repeat_interleave(2, 2))


@pytest.mark.parametrize(
    ("shape", "factors"), [((1, 1, 32, 160), (1, 1, 1, 32)), ((2, 3, 5, 7), (2, 1, 3, 2))]
)
def test_upsample_scales_any_dim_with_a_warning(device, shape, factors):
    tensor, x = random(device, *shape)
    for dim, factor in enumerate(factors):
        x = x.repeat_interleave(factor, dim)
    with pytest.warns(tilework.PortabilityWarning, match="only for the height and the width"):
        assert torch.equal(stored(assert_golden(ttnn.upsample, tensor, factors)), x)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_upsample_keeps_each_cores_pixels(device, mode):
    tensor = rows(device, 2, 6, 5, 32, memory_config=sharded("HEIGHT_SHARDED", 4, 1, (15, 32)))
    result = assert_golden(ttnn.upsample, tensor, (3, 2), mode=mode)
    assert result.memory_config() == sharded("HEIGHT_SHARDED", 4, 1, (90, 32))


def test_bilinear_upsample_shards_an_interleaved_input(device):
    tensor = rows(device, 1, 7, 3, 64)
    result = assert_golden(ttnn.upsample, tensor, 4, mode="bilinear")
    assert result.memory_config() == sharded("HEIGHT_SHARDED", 7, 1, (48, 64))
    assert not ttnn.upsample(
        tensor, 2, mode="bilinear", memory_config=tensor.memory_config()
    ).is_sharded()


@pytest.mark.parametrize(
    ("factor", "options", "phrase"),
    [
        (2, {"mode": "bicubic"}, "only supported modes"),
        (2, {"mode": "bilinear"}, "divisible by 32"),
        (0, {}, "greater than 0"),
        (2**31, {}, r"2\^44"),
        (2, {"memory_config": ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG}, "should be same"),
    ],
)
def test_upsample_refusals(device, factor, options, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        ttnn.upsample(rows(device, 1, 4, 4, 8), factor, **options)


@pytest.mark.parametrize("in_channels", [False, True])
@pytest.mark.parametrize("memory", [None, sharded("HEIGHT_SHARDED", 4, 1, (6, 8))])
def test_grid_sample_with_several_points_to_a_row(device, memory, in_channels):
    grid = rows(device, 2, 3, 4, 8, dtype=ttnn.float32, memory_config=memory)
    tensor = rows(device, 2, 5, 7, 32)
    result = assert_golden(ttnn.grid_sample, tensor, grid, batch_output_channels=in_channels)
    assert result.shape == ((2, 3, 4, 128) if in_channels else (2, 3, 16, 32))
    assert result.is_sharded() == (memory is not None)


def test_grid_sample_with_a_prepared_grid(device):
    tensor, points = rows(device, 2, 5, 7, 32), torch.randn(2, 6, 9, 2)
    grid = ttnn.prepare_grid_sample_grid(ttnn.from_torch(points), [2, 5, 7, 32])
    assert (grid.shape, grid.dtype) == ((2, 6, 9, 6), ttnn.bfloat16)
    result = ttnn.grid_sample(tensor, ttnn.to_device(grid, device), use_precomputed_grid=True)
    expected = F.grid_sample(stored(tensor).movedim(3, 1), points, align_corners=False)
    assert_near(result, expected.movedim(1, 3))


@pytest.mark.parametrize(
    ("channels", "grid", "options", "phrase"),
    [
        (8, (1, 2, 2, 2), {}, "divisible by TILE_WIDTH"),
        (32, (2, 2, 2, 2), {}, "Batch size mismatch"),
        (32, (1, 2, 2, 2), {"use_precomputed_grid": True}, "multiple of 6"),
        (32, (1, 2, 2, 2), {"padding_mode": "border"}, "Only zeros"),
        (32, (1, 2, 2, 2), {"batch_output_channels": True}, "K > 1"),
    ],
)
def test_grid_sample_refusals(device, channels, grid, options, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        ttnn.grid_sample(rows(device, 1, 4, 4, channels), rows(device, *grid), **options)


@pytest.mark.parametrize("layout", [ttnn.ROW_MAJOR_LAYOUT, ttnn.TILE_LAYOUT])
@pytest.mark.parametrize("padding", [(0, 0), (1, 3), (0, 2, 1, 2, 1, 4)])
def test_fold_in_dram(device, layout, padding):
    tensor, _ = random(device, 2, 4, 6, 3, layout=layout)
    assert_golden(ttnn.fold, tensor, 2, 3, padding=padding)


def test_fold_of_shards_is_flat_and_gives_each_core_whole_rows(device):
    tensor = rows(device, 1, 6, 6, 8, memory_config=sharded("HEIGHT_SHARDED", 3, 1, (12, 8)))
    result = ttnn.fold(tensor, 2, 2, padding=(1, 1))
    assert result.memory_config() == sharded("HEIGHT_SHARDED", 4, 1, (4, 32))
    patches = F.unfold(stored(tensor).movedim(3, 1), 2, padding=1, stride=2).reshape(8, 4, 16)
    assert torch.equal(stored(result), patches.permute(2, 1, 0).reshape(1, 1, 16, 32))


def test_fold_through_transposes(device):
    options = {"use_transpose_as_fold": True, "padding": (1, 1, 2, 2, 0, 1)}
    tensor = rows(device, 2, 3, 6, 8, memory_config=sharded("HEIGHT_SHARDED", 2, 1, (18, 8)))
    assert assert_golden(ttnn.fold, tensor, 2, 2, **options).is_sharded()
    options |= {"padding": (0, 0, 0, 0, 0, 1), "output_shape": (2, 3, 4, 16)}
    assert_golden(ttnn.fold, rows(device, 2, 3, 6, 8), 2, 2, **options)


def test_fold_refusals(device):
    with pytest.raises(RuntimeError, match="width must be divisible by stride_w"):
        ttnn.fold(rows(device, 1, 4, 5, 8), 2, 2)
    with pytest.raises(RuntimeError, match="multiples of 16 bytes"):
        ttnn.fold(rows(device, 1, 4, 4, 3, memory_config=ttnn.L1_MEMORY_CONFIG), 2, 2)


def test_channels_move_first_and_back(device):
    tensor, _ = random(device, 1, 1, 96, 3, memory_config=sharded("HEIGHT_SHARDED", 2, 1, (64, 32)))
    planes = assert_golden(ttnn.experimental.convert_to_chw, tensor)
    assert planes.memory_config() == sharded("WIDTH_SHARDED", 2, 1, (3, 64))
    pixels = ttnn.experimental.convert_to_hwc(planes)
    assert pixels.memory_config() == sharded("HEIGHT_SHARDED", 2, 1, (64, 8))
    assert torch.equal(stored(pixels), F.pad(stored(tensor), (0, 5)))
    with pytest.raises(RuntimeError, match="less than or equal to 32"):
        ttnn.experimental.convert_to_hwc(tensor)
