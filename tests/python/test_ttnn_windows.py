"""Convolutions and pools, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from ttnn_support import assert_near, each_float, random, stored

import tilework
import ttnn

SCHEMES = [layout for layout in ttnn.TensorMemoryLayout if layout.name != "INTERLEAVED"]


def images(device, batch, channels, height, width, **options):
    """Flat on the device, and as PyTorch takes them."""
    tensor, values = random(device, 1, 1, batch * height * width, channels, **options)
    return tensor, values.reshape(batch, height, width, channels).permute(0, 3, 1, 2)


def flat(values):
    return values.permute(0, 2, 3, 1).reshape(1, 1, -1, values.shape[1])


def parameters(outputs, inputs, kernel, dtype):
    """Eighths, which every format holds exactly."""
    weight = torch.randint(-8, 9, (outputs, inputs, *kernel)) / 8
    bias = torch.randint(-8, 9, (outputs,)) / 8
    tensors = {
        "weight_tensor": ttnn.from_torch(weight, dtype),
        "bias_tensor": ttnn.from_torch(bias.reshape(1, 1, 1, -1), dtype),
    }
    return weight, bias, tensors


def sizes(device, shape, outputs, kernel):
    names = ("batch_size", "in_channels", "input_height", "input_width")
    given = dict(zip(names, shape, strict=True))
    return given | {"device": device, "out_channels": outputs, "kernel_size": kernel}


@each_float
@pytest.mark.parametrize(
    ("channels", "outputs", "kernel", "options"),
    [
        (3, 10, (3, 3), {"stride": (2, 1), "padding": (1, 2)}),
        (40, 33, (1, 1), {}),
        (12, 18, (3, 2), {"groups": 3, "dilation": (2, 1)}),
        (35, 35, (3, 3), {"groups": 35, "padding": (1, 1)}),
        (3, 8, (2, 2), {"stride": (2, 2)}),
    ],
)
def test_conv2d_and_again_with_its_prepared_weights(
    device, channels, outputs, kernel, options, dtype
):
    tensor, x = images(device, 2, channels, 10, 8, dtype=dtype)
    weight, bias, plain = parameters(outputs, channels // options.get("groups", 1), kernel, None)
    expected = F.relu(F.conv2d(x, weight, bias, **options))
    config = ttnn.Conv2dConfig(weights_dtype=dtype, activation=ttnn.UnaryOpType.RELU)
    call = sizes(device, x.shape, outputs, kernel) | options
    call |= {"input_tensor": tensor, "conv_config": config}

    result, size, (matrix, row) = ttnn.conv2d(
        **call, **plain, return_output_dim=True, return_weights_and_bias=True
    )
    assert size == expected.shape[2:] and result.memory_config() == ttnn.DRAM_MEMORY_CONFIG
    assert (result.dtype, result.layout, matrix.dtype) == (dtype, ttnn.TILE_LAYOUT, dtype)
    assert matrix.device() is device and matrix.shape[:2] == (1, 1)
    assert_near(result, flat(expected))
    again = ttnn.conv2d(**call, weight_tensor=matrix, bias_tensor=row)
    assert torch.equal(stored(again), stored(result))


@pytest.mark.parametrize("kernel", [(1, 1), (3, 3)])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_conv2d_in_l1_is_sharded_and_frees_its_input(device, scheme, kernel):
    options = {"layout": ttnn.ROW_MAJOR_LAYOUT, "memory_config": ttnn.L1_MEMORY_CONFIG}
    tensor, x = images(device, 1, 64, 12, 12, **options)
    weight, bias, plain = parameters(64, 64, kernel, ttnn.bfloat16)
    config = ttnn.Conv2dConfig(shard_layout=scheme, deallocate_activation=True)
    for _ in range(2):
        call = sizes(device, x.shape, 64, kernel)
        result = ttnn.conv2d(input_tensor=tensor, conv_config=config, **call, **plain)
        assert result.memory_config().memory_layout == scheme and not tensor.is_allocated()
        assert_near(result, flat(F.conv2d(x, weight, bias)))
        side = x.shape[2] - kernel[0] + 1
        tensor, x = result, stored(result).reshape(1, side, side, 64).permute(0, 3, 1, 2)


def test_conv2d_takes_a_host_input_with_padded_channels_and_uneven_padding(device):
    tensor, values = random(None, 1, 6, 7, 8, layout=ttnn.ROW_MAJOR_LAYOUT)
    x = values[..., :3].permute(0, 3, 1, 2)
    weight, bias, plain = parameters(5, 3, (3, 3), ttnn.bfloat16)
    call = sizes(device, x.shape, 5, (3, 3))
    result = ttnn.conv2d(input_tensor=tensor, padding=(0, 1, 2, 0), **call, **plain)
    assert_near(result, flat(F.conv2d(F.pad(x, (2, 0, 0, 1)), weight, bias)))


def test_large_conv2d_fits_only_in_slices(device):
    device._set_dry_run(True)
    tensor = ttnn.empty((8, 512, 512, 64), device=device)
    call = sizes(device, (8, 64, 512, 512), 64, (3, 3)) | parameters(64, 64, (3, 3), None)[2]
    assert ttnn.conv2d(input_tensor=tensor, **call).shape == (1, 1, 8 * 510 * 510, 64)
    with pytest.raises(tilework.OutOfMemory, match="L1 buffer"):
        ttnn.conv2d(input_tensor=tensor, slice_config=ttnn.Conv2dL1FullSliceConfig, **call)
    halves = ttnn.Conv2dSliceConfig(slice_type=ttnn.Conv2dDRAMSliceHeight, num_slices=2)
    with pytest.warns(tilework.PortabilityWarning, match="estimate"):
        ttnn.conv2d(input_tensor=tensor, slice_config=halves, **call)


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"input_height": 5}, "does not match expected shape"),
        ({"out_channels": 6}, r"must be \[6, 8, 3, 3\]"),
        ({"groups": 3}, "multiples of groups"),
        ({"stride": (0, 1)}, "stride"),
        ({"dilation": (2, 2)}, "cannot exceed padded input"),
    ],
)
def test_conv2d_refusals(device, changes, phrase):
    call = sizes(device, (1, 8, 4, 4), 4, (3, 3)) | parameters(4, 8, (3, 3), None)[2] | changes
    with pytest.raises(RuntimeError, match=phrase):
        ttnn.conv2d(input_tensor=images(device, 1, 8, 4, 4)[0], **call)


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


@pytest.mark.parametrize("change", [{"kernel_size": (1, 1)}, {"groups": 8}, {"out_channels": 4}])
def test_weights_prepared_for_another_convolution_are_refused(device, change):
    tensor, x = images(device, 1, 8, 6, 6)
    call = sizes(device, x.shape, 8, (3, 3)) | {"input_tensor": tensor}
    _, _, plain = parameters(8, 8, (3, 3), ttnn.bfloat16)
    _, (matrix, _) = ttnn.conv2d(**call, **plain, return_weights_and_bias=True)
    with pytest.raises(RuntimeError, match="prepared for another convolution"):
        ttnn.conv2d(**call | change, weight_tensor=matrix)
