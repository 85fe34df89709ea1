"""Pools, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from ttnn_images import SCHEMES, assert_golden, flat, images
from ttnn_support import assert_near, sharded, stored

import tilework
import ttnn


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("scheme", [None, *SCHEMES])
def test_pools(device, scheme, ceil_mode):
    tensor, x = images(device, 2, 40, 10, 9, dtype=ttnn.bfloat8_b)
    window = ([3, 2], [2, 2], [1, 1])
    options = {"ceil_mode": ceil_mode, "applied_shard_scheme": scheme}
    result = ttnn.max_pool2d(tensor, 2, 10, 9, 40, *window, [1, 2], **options)
    assert (result.dtype, result.layout) == (ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT)
    assert result.is_sharded() and scheme in (None, result.memory_config().memory_layout)
    assert torch.equal(stored(result), flat(F.max_pool2d(x, *window, [1, 2], ceil_mode)))
    for average in ({}, {"count_include_pad": False}, {"divisor_override": 5}):
        result = ttnn.avg_pool2d(tensor, 2, 10, 9, 40, *window, **options, **average)
        assert_near(result, flat(F.avg_pool2d(x, *window, ceil_mode, **average)))


def test_height_sharded_pool_leaves_no_core_idle(device):
    tensor, _ = images(device, 1, 64, 24, 24, layout=ttnn.ROW_MAJOR_LAYOUT)
    window = ([2, 2], [2, 2], [0, 0], [1, 1])
    result = ttnn.max_pool2d(tensor, 1, 24, 24, 64, *window, applied_shard_scheme=SCHEMES[0])
    shards = result.memory_config().shard_spec
    assert (shards.num_cores(), shards.shape) == (48, [3, 64])


def test_adaptive_and_global_pools(device):
    tensor, x = images(device, 2, 16, 6, 8)
    result = ttnn.adaptive_max_pool2d(tensor, 2, 6, 8, 16, [3, 2])
    assert_near(result, flat(F.adaptive_max_pool2d(x, (3, 2))))
    with pytest.warns(tilework.PortabilityWarning, match="does not divide"):
        result = ttnn.adaptive_avg_pool2d(tensor, 2, 6, 8, 16, [4, 3])
    assert_near(result, flat(F.adaptive_avg_pool2d(x, (4, 3))))
    result = ttnn.global_avg_pool2d(ttnn.reshape(tensor, (2, 6, 8, 16)))
    assert_near(result, x.mean((2, 3)).reshape(2, 1, 1, 16))


def test_pools_refuse_float32(device):
    tensor, _ = images(device, 1, 16, 4, 4, dtype=ttnn.float32)
    with pytest.raises(RuntimeError, match="Only BFLOAT16.*typecast"):
        ttnn.max_pool2d(tensor, 1, 4, 4, 16, [2, 2], [2, 2], [0, 0], [1, 1])


def test_padding_is_neither_zeros_nor_stray_memory(device):
    values = -1 - torch.rand(1, 1, 81, 32, dtype=torch.bfloat16)
    tensor = ttnn.from_torch(values, device=device)
    assert_golden(ttnn.max_pool2d, tensor, 1, 9, 9, 32, [3, 3], [1, 1], [1, 1], [1, 1])


@pytest.mark.parametrize("counts", [True, False])
def test_uneven_padding_and_tiled_results(device, counts):
    arguments = images(device, 2, 24, 7, 8)[0], 2, 7, 8, 24, [4, 3], [2, 1], [2, 1, 0, 1]
    result_as = {"dtype": ttnn.bfloat8_b, "output_layout": ttnn.TILE_LAYOUT}
    result = assert_golden(ttnn.max_pool2d, *arguments, [1, 1], **result_as)
    assert (result.dtype, result.layout) == tuple(result_as.values())
    assert_golden(ttnn.avg_pool2d, *arguments, count_include_pad=counts)


def test_max_pool_gives_indices_and_frees_a_sharded_input(device):
    shards = sharded("HEIGHT_SHARDED", 4, 1, (45, 24))
    tensor, x = images(device, 2, 24, 10, 9, layout=ttnn.ROW_MAJOR_LAYOUT, memory_config=shards)
    window = ([3, 2], [2, 1], [1, 1], [1, 2])
    options = {"return_indices": True, "memory_config": ttnn.DRAM_MEMORY_CONFIG}
    values, indices = ttnn.max_pool2d(
        tensor, 2, 10, 9, 24, *window, **options, deallocate_input=True
    )
    expected = [flat(part) for part in F.max_pool2d(x, *window, return_indices=True)]
    assert not tensor.is_allocated() and not indices.is_sharded() and indices.dtype == ttnn.uint16
    assert torch.equal(stored(values), expected[0])
    assert torch.equal(ttnn.to_torch(indices).long(), expected[1])
    golden = ttnn.max_pool2d.golden_function(flat(x), 2, 10, 9, 24, *window, **options)
    assert torch.equal(golden[1], expected[1])


@pytest.mark.parametrize("pool", [ttnn.adaptive_max_pool2d, ttnn.adaptive_avg_pool2d])
def test_adaptive_pools_that_one_window_can_do_give_no_warning(device, pool):
    assert_golden(pool, images(device, 1, 16, 5, 11)[0], 1, 5, 11, 16, [2, 3])


@pytest.mark.parametrize(
    ("kernel", "options", "phrase"),
    [
        ([4, 3], {"return_indices": True}, "less than or equal to 9"),
        ([2, 2], {"return_indices": True, "output_layout": ttnn.TILE_LAYOUT}, "Only ROW_MAJOR"),
        ([2, 2], {"dtype": ttnn.float32}, "output data formats"),
        ([1, 1], {}, "half of kernel size"),
    ],
)
def test_max_pool_refusals(device, kernel, options, phrase):
    tensor, _ = images(device, 1, 16, 4, 4)
    with pytest.raises(RuntimeError, match=phrase):
        ttnn.max_pool2d(tensor, 1, 4, 4, 16, kernel, [1, 1], [1, 1], [1, 1], **options)


def test_in_place_halo_warns_that_a_card_refuses_it(device):
    arguments = images(device, 1, 16, 4, 4)[0], 1, 4, 4, 16, [2, 2], [2, 2], [0, 0], [1, 1]
    with pytest.warns(tilework.PortabilityWarning, match="in_place_halo"):
        assert_golden(ttnn.max_pool2d, *arguments, in_place_halo=True)
