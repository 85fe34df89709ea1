"""The card's limits, with upstream's phrases and figures."""

import pytest
import torch
from ttnn_support import assert_near, random, sharded

import tilework
import ttnn


def empty(device, *shape, dtype=ttnn.bfloat16, memory_config=None):
    return ttnn.empty(shape, dtype, ttnn.TILE_LAYOUT, device, memory_config)


@pytest.mark.parametrize(
    ("shape", "total", "per_bank"),
    [
        ((1280, 960, 1, 1), 5033164800, 419430400),
        ((1024, 1024, 1, 1), 4294967296, 357916672),
        ((256, 1024, 1, 1), 1073741824, 89481216),
        ((512, 1024, 1, 1), 2147483648, 178958336),
    ],
)
def test_tiled_convolution_weights_fill_dram(device, shape, total, per_bank):
    held = []
    with pytest.raises(tilework.OutOfMemory) as failure:
        for _ in range(13):
            held.append(empty(device, *shape, dtype=ttnn.float32))
    message = str(failure.value)
    assert f"allocate {total} B DRAM buffer across 12 banks" in message
    assert f"store {per_bank} B, but bank size is only 1073741792 B" in message
    assert f"{list(shape)} TILE, padding factor 1024.0, from ttnn.empty at {__file__}" in message
    assert "ROW_MAJOR_LAYOUT" in message
    held.pop()
    assert empty(device, *shape, dtype=ttnn.float32).shape == shape


def test_fragmentation_is_told_from_exhaustion(device):
    thirds = [empty(device, 65536, 32000) for _ in range(3)]
    del thirds[::2]
    with pytest.raises(tilework.OutOfMemory, match="not in one piece"):
        empty(device, 65536, 40000)


def blocks(rows_per_core):
    return ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
        compute_with_storage_grid_size=(4, 64 // rows_per_core),
        in0_block_w=8,
        out_subblock_h=1,
        out_subblock_w=4,
        per_core_M=rows_per_core,
        per_core_N=4,
        transpose_mcast=False,
        fused_activation=None,
    )


def circular_end(rows_per_core):
    """Two blocks of each operand and one of the output, above the firmware."""
    return 101664 + 2048 * (2 * rows_per_core * 8 + 2 * 4 * 8 + rows_per_core * 4)


def test_circular_buffers_beyond_l1_are_refused_and_the_default_fits(device):
    (a, left), (b, right) = random(device, 2048, 768), random(device, 768, 512)
    with pytest.raises(tilework.OutOfMemory) as failure:
        ttnn.matmul(a, b, program_config=blocks(64))
    assert (
        f"on core range [(x=0,y=0) - (x=3,y=0)] grow to {circular_end(64)} B "
        "which is beyond max L1 size of 1499136 B"
    ) in str(failure.value)
    assert_near(ttnn.matmul(a, b), left @ right, 0.02)


def test_circular_buffers_clash_with_an_l1_tensor(device):
    a, b = empty(device, 2048, 768), empty(device, 768, 512)
    hog = empty(device, 64 * 32, 320 * 32, memory_config=ttnn.L1_MEMORY_CONFIG)
    phrase = f"allocated at {hog.buffer_address()} and .* region ends at {circular_end(16)}"
    with pytest.raises(tilework.OutOfMemory, match=rf"(?s)clash.*{phrase}.*\[2048, 10240\]"):
        ttnn.matmul(a, b, program_config=blocks(16))
    assert ttnn.matmul(a, b).shape == (2048, 512)
    ttnn.deallocate(hog)
    assert ttnn.matmul(a, b, program_config=blocks(16)).shape == (2048, 512)


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        (sharded("HEIGHT_SHARDED", 2, 1, (48, 64)), "must be tile"),
        (sharded("HEIGHT_SHARDED", 2, 1, (32, 64)), "must not exceed number of cores"),
        (sharded("HEIGHT_SHARDED", 9, 1, (32, 64)), "grid of the n150 is 8 by 8"),
        (sharded("WIDTH_SHARDED", 2, 1, (2**14, 64)), "L1 buffer across 1 banks"),
    ],
)
def test_bad_shards_are_refused(device, config, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        empty(device, 96, 64, memory_config=config)


def test_pools_need_l1_small():
    with ttnn.manage_device(0) as device:
        rows = ttnn.from_torch(torch.zeros(1, 1, 16, 16), ttnn.bfloat16, device=device)
        with pytest.raises(tilework.OutOfMemory, match=r"(?s)L1_SMALL.*l1_small_size"):
            ttnn.max_pool2d(rows, 1, 4, 4, 16, [2, 2], [2, 2], [0, 0], [1, 1])
    with pytest.raises(RuntimeError, match="closed"):
        ttnn.to_torch(rows)


def test_the_card_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("TILEWORK_CARD", "p150")
    with ttnn.manage_device(0) as device:
        assert device.core_grid == ttnn.CoreGrid(x=13, y=10)
        assert (device.arch(), ttnn.get_arch_name()) == (ttnn.Arch.BLACKHOLE, "blackhole")
    monkeypatch.setenv("TILEWORK_CARD", "none")
    with ttnn.manage_device(0) as device:
        assert empty(device, 2**20, 2**20, memory_config=ttnn.L1_MEMORY_CONFIG).is_allocated()
    monkeypatch.setenv("TILEWORK_CARD", "n1500")
    with pytest.raises(ValueError, match="TILEWORK_CARD is 'n1500'.*n150, n300"):
        ttnn.open_device(device_id=0)
