"""Convolutions, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from ttnn_images import SCHEMES, assert_golden, flat, images, l1_small_used
from ttnn_support import HIFI4, assert_near, each_float, random, sharded, stored, tiled

import tilework
import ttnn

HEIGHT, WIDTH, BLOCK = (
    ttnn.TensorMemoryLayout[f"{by}_SHARDED"] for by in ("HEIGHT", "WIDTH", "BLOCK")
)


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
        (3, 8, (2, 2), {"stride": (2, 3)}),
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
    assert matrix.device() is device and matrix.shape == (
        1,
        1,
        channels * kernel[0] * kernel[1],
        outputs,
    )
    assert_near(result, flat(expected))
    again = ttnn.conv2d(**call, weight_tensor=matrix, bias_tensor=row)
    assert torch.equal(stored(again), stored(result))


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b])
def test_a_convolution_large_enough_for_winograd(device, dtype):
    tensor, x = images(device, 2, 64, 45, 47, dtype=dtype)
    weight, bias, plain = parameters(64, 64, (3, 3), None)
    call = sizes(device, x.shape, 64, (3, 3)) | {"padding": (1, 1), "compute_config": HIFI4}
    result = ttnn.conv2d(input_tensor=tensor, **call, **plain)
    assert_near(result, flat(F.conv2d(x, weight, bias, padding=1)))


def test_none_is_false_in_the_flags_of_a_conv_config():
    config = ttnn.Conv2dConfig(reallocate_halo_output=None, force_split_reader=None)
    config.in_place = None
    assert config.reallocate_halo_output is False and config.in_place is False
    assert config.force_split_reader is None


def test_a_pointwise_result_lies_only_on_the_cores_that_have_a_block(device):
    tensor, x = images(device, 2, 64, 8, 8, memory_config=ttnn.L1_MEMORY_CONFIG)
    weight, bias, plain = parameters(64, 64, (1, 1), None)
    grid = sharded("BLOCK_SHARDED", 2, 8, [32, 32]).shard_spec.grid
    config = ttnn.Conv2dConfig(shard_layout=BLOCK, override_sharding_config=True, core_grid=grid)
    call = sizes(device, x.shape, 64, (1, 1)) | plain
    result = ttnn.conv2d(input_tensor=tensor, conv_config=config, **call)
    assert result.memory_config() == sharded("BLOCK_SHARDED", 2, 4, [32, 32])
    assert_near(result, flat(F.conv2d(x, weight, bias)))


def test_zero_groups_are_one_group(device):
    tensor, x = images(device, 1, 3, 8, 8)
    weight, bias, plain = parameters(4, 3, (3, 3), None)
    call = sizes(device, x.shape, 4, (3, 3)) | plain
    assert_near(ttnn.conv2d(input_tensor=tensor, groups=0, **call), flat(F.conv2d(x, weight, bias)))


@pytest.mark.parametrize("kernel", [(1, 1), (3, 3)])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_conv2d_in_l1_is_sharded_and_frees_its_input(device, scheme, kernel):
    options = {"layout": ttnn.ROW_MAJOR_LAYOUT, "memory_config": ttnn.L1_MEMORY_CONFIG}
    tensor, x = images(device, 1, 64, 12, 12, **options)
    weight, bias, plain = parameters(64, 64, kernel, ttnn.bfloat16)
    config = ttnn.Conv2dConfig(shard_layout=scheme, deallocate_activation=True)
    for is_sharded in False, True:
        call = sizes(device, x.shape, 64, kernel)
        result = ttnn.conv2d(input_tensor=tensor, conv_config=config, **call, **plain)
        assert result.memory_config().memory_layout == scheme
        # Width shards without padding need no halo, and only a halo or a reshard frees them.
        assert tensor.is_allocated() == (is_sharded and scheme == WIDTH)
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
    with pytest.raises(tilework.OutOfMemory, match="L1 buffer"):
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


@pytest.mark.parametrize("change", [{"kernel_size": (1, 1)}, {"groups": 8}, {"out_channels": 4}])
def test_weights_prepared_for_another_convolution_are_refused(device, change):
    tensor, x = images(device, 1, 8, 6, 6)
    call = sizes(device, x.shape, 8, (3, 3)) | {"input_tensor": tensor}
    _, _, plain = parameters(8, 8, (3, 3), ttnn.bfloat16)
    _, (matrix, _) = ttnn.conv2d(**call, **plain, return_weights_and_bias=True)
    with pytest.raises(RuntimeError, match="prepared for another convolution"):
        ttnn.conv2d(**call | change, weight_tensor=matrix)


ROWS = {"layout": ttnn.ROW_MAJOR_LAYOUT}
IN_L1 = {"slice_config": ttnn.Conv2dL1FullSliceConfig}


def convolution(device, shape, outputs, kernel, **options):
    """The arguments of a convolution of [N, H, W, C] rows in DRAM."""
    batch, channels, height, width = shape
    call = sizes(device, shape, outputs, kernel) | options
    call["input_tensor"] = random(device, batch, height, width, channels, **ROWS)[0]
    return call | parameters(outputs, channels, kernel, ttnn.bfloat16)[2]


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ({}, {"stride": (3, 3), "padding": (0, 3)}),
        ({"enable_kernel_stride_folding": True}, {"stride": (2, 2), "padding": (1, 1)}),
        ({"enable_activation_reuse": True, "shard_layout": HEIGHT}, {"padding": (40, 20)} | IN_L1),
        ({"shard_layout": BLOCK, "full_inner_dim": True, "transpose_shards": True}, IN_L1),
        ({"output_layout": ttnn.ROW_MAJOR_LAYOUT, "config_tensors_in_dram": True}, {}),
        ({"activation": ttnn.UnaryWithParam(ttnn.UnaryOpType.SILU)}, {"padding": (9, 0, 1, 2)}),
    ],
)
@pytest.mark.parametrize("slices", [0, 3])
def test_conv2d_options_leave_the_values_alone(device, config, options, slices):
    slicing = ttnn.Conv2dSliceConfig(slice_type=ttnn.Conv2dDRAMSliceHeight, num_slices=slices)
    call = convolution(device, (2, 5, 12, 18), 7, (3, 3), **{"slice_config": slicing} | options)
    assert_golden(ttnn.conv2d, **call, conv_config=ttnn.Conv2dConfig(**config))


def test_conv2d_warns_that_a_card_cannot_fold_flat_images(device):
    call = convolution(device, (1, 3, 8, 8), 8, (2, 2), stride=(2, 2))
    call["input_tensor"] = ttnn.reshape(call["input_tensor"], (1, 1, 64, 3))
    with pytest.warns(tilework.PortabilityWarning, match="flat input"):
        assert_golden(ttnn.conv2d, **call)


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        ({"enable_activation_reuse": True, "shard_layout": BLOCK}, "not supported for block"),
        ({"enable_kernel_stride_folding": True}, "must be divisible by stride"),
        ({"override_sharding_config": True}, "core_grid and shard_layout"),
        ({"act_block_h_override": 8}, "multiple of 32"),
    ],
)
def test_conv2d_config_refusals(device, config, phrase):
    call = convolution(device, (1, 8, 9, 9), 8, (3, 3), stride=(2, 2), **IN_L1)
    with pytest.raises(RuntimeError, match=phrase):
        ttnn.conv2d(**call, conv_config=ttnn.Conv2dConfig(**config))


def test_index_tables_stay_until_the_program_cache_is_cleared(device):
    config = ttnn.Conv2dConfig(shard_layout=HEIGHT)
    call = convolution(device, (1, 8, 4, 8), 8, (3, 3), padding=(1, 1), conv_config=config, **IN_L1)
    for _ in range(2):
        ttnn.conv2d(**call)
        # One core: 5 runs of padding, 4 of pixels and 4 of windows, in five tables of 32 bytes.
        assert l1_small_used(device) == 5 * 32
        assert device.num_program_cache_entries() == 4  # shard, halo, move, convolution
    device.disable_and_clear_program_cache()
    ttnn.conv2d(**call)
    assert l1_small_used(device) == 0


def test_many_convolutions_fill_l1_small_unless_their_tables_are_in_dram():
    device = ttnn.open_device(device_id=0, l1_small_size=512)

    def run_many(**config):
        for width in range(4, 12):
            call = convolution(device, (1, 8, 4, width), 8, (3, 3), padding=(1, 1))
            ttnn.conv2d(**call, conv_config=ttnn.Conv2dConfig(**config))

    try:
        run_many(config_tensors_in_dram=True)
        with pytest.raises(tilework.OutOfMemory, match="L1_SMALL buffer"):
            run_many()
        assert l1_small_used(device) == 3 * 5 * 32
    finally:
        ttnn.close_device(device)


@pytest.mark.parametrize(("groups", "has_bias"), [(1, True), (4, False), (40, False), (40, True)])
def test_conv1d(device, groups, has_bias):
    tensor, x = random(None, 2, 21, 40, **ROWS)
    weight, bias, plain = parameters(40, 40 // groups, (3,), ttnn.bfloat16)
    call = {"device": device, "in_channels": 40, "out_channels": 40, "batch_size": 2}
    call |= {"input_tensor": tensor, "input_length": 21, "kernel_size": 3, "groups": groups}
    call |= {"stride": 2, "padding": (2, 1), "dilation": 2}
    if not has_bias:
        bias, plain["bias_tensor"] = None, None
    result, length, (matrix, row) = ttnn.conv1d(
        **call, **plain, return_output_dim=True, return_weights_and_bias=True
    )
    expected = F.conv1d(F.pad(x.mT, (2, 1)), weight, bias, 2, 0, 2, groups)
    assert length == expected.shape[2] and result.is_sharded()
    assert matrix.shape[2] == (3 if groups == 40 and not has_bias else 3 * 40)
    assert_near(result, flat(expected[..., None]))
    assert_near(ttnn.conv1d(**call, weight_tensor=matrix, bias_tensor=row), stored(result))
    assert_golden(ttnn.conv1d, **call, **plain)


def transposed(device, kernel, groups=1, **options):
    call = sizes(device, (2, 6, 5, 7), 10, kernel) | options | {"groups": groups}
    call["weight_tensor"] = parameters(6, 10 // groups, kernel, ttnn.bfloat16)[2]["weight_tensor"]
    call["bias_tensor"] = parameters(10, 1, kernel, ttnn.bfloat16)[2]["bias_tensor"]
    return call | {"input_tensor": images(device, 2, 6, 5, 7)[0]}


@pytest.mark.parametrize("mirror_kernel", [True, False])
@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "dilation", "output_padding"),
    [((3, 3), 2, 1, 1, 1), ((2, 4), (2, 3), (0, 1), (2, 1), 0), ((1, 1), 1, 0, 1, 0)],
)
def test_conv_transpose2d_and_its_prepared_weights(
    device, kernel, stride, padding, dilation, output_padding, mirror_kernel
):
    call = transposed(device, kernel, stride=stride, padding=padding, dilation=dilation)
    mirror = {"mirror_kernel": mirror_kernel}
    result = assert_golden(ttnn.conv_transpose2d, **call, **mirror, output_padding=output_padding)

    tensor, weight, bias = (call.pop(f"{name}_tensor") for name in ("input", "weight", "bias"))
    about = call | {"input_memory_config": tensor.memory_config(), "input_layout": tensor.layout}
    about["input_dtype"] = tensor.dtype
    call["weight_tensor"] = ttnn.prepare_conv_transpose2d_weights(
        weight_tensor=weight, weights_format="IOHW", has_bias=True, **about, **mirror
    )
    call["bias_tensor"] = ttnn.prepare_conv_transpose2d_bias(bias_tensor=bias, **about)
    again = ttnn.conv_transpose2d(input_tensor=tensor, output_padding=output_padding, **call)
    assert torch.equal(stored(again), stored(result))


@each_float
def test_conv_transpose2d_reads_its_kernel_backwards_in_any_format(device, dtype):
    call = transposed(device, (3, 4), stride=2, conv_config=ttnn.Conv2dConfig(weights_dtype=dtype))
    assert_golden(ttnn.conv_transpose2d, **call)


@pytest.mark.parametrize(
    "options", [{"groups": 2}, {"stride": 4, "output_padding": 3}, {"stride": 3, "padding": 3}]
)
def test_conv_transpose2d_warns_where_a_card_is_wrong(device, options):
    with pytest.warns(tilework.PortabilityWarning, match="a card"):
        assert_golden(ttnn.conv_transpose2d, **transposed(device, (2, 2), **options))


def test_weights_converted_by_hand(device):
    call = convolution(device, (1, 32, 5, 5), 12, (2, 2))
    weight = parameters(12, 8, (2, 2), ttnn.bfloat16)[2]["weight_tensor"]
    expected = ttnn.conv2d(**call | {"weight_tensor": weight, "groups": 4})
    dense = ttnn.convert_conv_weight_tensor_to_grouped_layout(weight, 4)
    matrix = ttnn.convert_conv_weight_tensor_to_tiled_layout(dense, 3, 1)
    assert (dense.shape, matrix.shape) == ((12, 32, 2, 2), (1, 1, 192, 32))
    result = ttnn.conv2d(**call | {"weight_tensor": ttnn.to_device(matrix, device)})
    assert_near(result, stored(expected))


def volume_convolution(device, channels=32, **config):
    config = {"output_channels": 32, "kernel_size": (2, 3, 2), "stride": (2, 1, 2)} | config
    return {
        "input_tensor": random(device, 1, 5, 4, 6, channels, **ROWS)[0],
        "weight_tensor": tiled(
            torch.randint(-8, 9, (12 * channels, 32)) / 8, device, ttnn.bfloat16
        ),
        "bias_tensor": random(device, 1, 32)[0],
        "config": ttnn.Conv3dConfig(**{"padding": (0, 2, 1)} | config),
        "compute_kernel_config": HIFI4,
    }


@pytest.mark.parametrize("block", [0, 16])
@pytest.mark.parametrize("mode", ["zeros", "replicate"])
def test_conv3d(device, mode, block):
    grid = device.compute_with_storage_grid_size()
    options = {"padding_mode": mode, "C_in_block": block, "compute_with_storage_grid_size": grid}
    assert_golden(ttnn.experimental.conv3d, **volume_convolution(device, **options))


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        ({"padding": (1, 0, 0)}, r"\(0,x,x\)"),
        ({"C_in_block": 16}, "number of cores"),
        ({"kernel_size": (1, 1, 1)}, r"weight_tensor must be .*\[32, 32\]"),
        ({"T_out_block": 2000}, "circular buffers"),
    ],
)
def test_conv3d_refusals(device, config, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        ttnn.experimental.conv3d(**volume_convolution(device, **config))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_parallel_config_gives_the_shards_that_conv2d_would(device, scheme):
    helpers, grid = ttnn._ttnn.operations.conv, device.compute_with_storage_grid_size()
    orientation = ttnn.ShardOrientation.ROW_MAJOR
    side = ttnn.get_conv_output_dim(17, 3, 1, 1, 2)
    split = helpers.determine_parallel_config(
        scheme, 1, 96, side, side, 96, 32, grid, orientation, True
    )
    tensor, _ = images(device, 1, 96, 17, 17)
    call = convolution(device, (1, 96, 17, 17), 96, (3, 3), padding=1, dilation=2, **IN_L1)
    config = ttnn.Conv2dConfig(shard_layout=scheme)
    result = ttnn.conv2d(**call | {"input_tensor": tensor}, conv_config=config)
    assert result.memory_config() == helpers.create_sharded_memory_config_from_parallel_config(
        result.padded_shape, split, 32
    )


def test_conv2d_takes_weights_that_were_prepared_beforehand(device):
    tensor, x = images(device, 2, 12, 10, 8, dtype=ttnn.bfloat16)
    weight, bias, plain = parameters(18, 4, (3, 3), ttnn.bfloat16)
    steps = {"stride": (2, 1), "padding": (1, 1), "dilation": (1, 1), "groups": 3}
    call = sizes(device, x.shape, 18, (3, 3)) | steps
    about = call | {"input_memory_config": tensor.memory_config(), "input_layout": tensor.layout}
    about["input_dtype"] = tensor.dtype
    call["weight_tensor"] = ttnn.prepare_conv_weights(
        weight_tensor=plain["weight_tensor"], weights_format="OIHW", has_bias=True, **about
    )
    call["bias_tensor"] = ttnn.prepare_conv_bias(bias_tensor=plain["bias_tensor"], **about)
    assert_near(ttnn.conv2d(input_tensor=tensor, **call), flat(F.conv2d(x, weight, bias, **steps)))
