"""Softmax and the norms, with their circular buffers."""

import re

import pytest
import torch
from torch.nn import functional
from ttnn_support import assert_near, each_float, random, sharded, stored, tiled

import tilework
import ttnn

pytestmark = pytest.mark.filterwarnings("error::tilework.PortabilityWarning")

L1_BASE, TILE = 101664, 2048
NARROW_SUMS = ttnn.WormholeComputeKernelConfig(fp32_dest_acc_en=False)


def buffer_bytes(device, call):
    """The circular buffers of `call`, from the error when a tensor leaves them no room."""
    held = []
    for width in (2**bits for bits in range(19, 8, -1)):
        memory = sharded("HEIGHT_SHARDED", 1, 1, (1, width))
        try:
            while True:
                held += [
                    ttnn.empty((1, width), ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, device, memory)
                ]
        except tilework.OutOfMemory:
            continue
    with pytest.raises(tilework.OutOfMemory, match="clash with L1 buffers") as error:
        call()
    return int(re.search(r"region ends at (\d+)", str(error.value))[1]) - L1_BASE


def softmax_blocks(grid, block_h, block_w):
    return ttnn.SoftmaxShardedMultiCoreProgramConfig(
        compute_with_storage_grid_size=grid, subblock_w=1, block_h=block_h, block_w=block_w
    )


def norm_blocks(grid, block_h, block_w, **fields):
    fields = {"subblock_w": 1, "inplace": False} | fields
    return ttnn.LayerNormShardedMultiCoreProgramConfig(
        compute_with_storage_grid_size=grid, block_h=block_h, block_w=block_w, **fields
    )


# Softmax


def test_fully_masked_short_rows_are_uniform(device):
    values = torch.full((16, 7, 7), torch.finfo(torch.bfloat16).min, dtype=torch.bfloat16)
    assert_near(ttnn.softmax(tiled(values, device)), torch.full((16, 7, 7), 1 / 7))


@each_float
@pytest.mark.parametrize("op", [ttnn.scale_mask_softmax, ttnn.scale_mask_softmax_in_place])
@pytest.mark.parametrize(("mask_rows", "is_causal"), [(1, False), (20, True)])
def test_scale_mask_softmax(device, op, mask_rows, is_causal, dtype):
    tensor, values = random(device, 2, 3, 20, 70, dtype=dtype)
    mask, mask_values = random(device, 2, 1, mask_rows, 70)
    result = op(tensor, 0.5, mask, is_causal_mask=is_causal)
    assert_near(result, op.golden_function(values, 0.5, mask_values))
    assert torch.equal(stored(tensor), values if op is ttnn.scale_mask_softmax else stored(result))


@pytest.mark.parametrize("name", ["attention_softmax", "attention_softmax_"])
def test_attention_softmax(device, name):
    (tensor, values), (mask, mask_values) = (
        random(device, 2, 3, 40, 40),
        random(device, 2, 1, 1, 40),
    )
    op = getattr(ttnn.transformer, name)
    expected = op.golden_function(values, head_size=16, attention_mask=mask_values)
    assert_near(op(tensor, head_size=16, attention_mask=mask), expected)


def test_a_mask_that_is_not_causal_gives_only_its_first_row(device):
    (tensor, values), (mask, rows) = random(device, 1, 1, 64, 64), random(device, 1, 1, 64, 64)
    with pytest.warns(tilework.PortabilityWarning, match="first row"):
        ttnn.scale_mask_softmax_in_place(tensor, 1.0, mask)
    assert_near(tensor, (values + rows[:, :, :1]).softmax(-1))


def test_an_in_place_softmax_cuts_a_wide_mask(device):
    (tensor, values), (mask, row) = random(device, 1, 1, 8, 40), random(device, 1, 1, 1, 128)
    with pytest.warns(tilework.PortabilityWarning, match="wider than the input"):
        ttnn.scale_mask_softmax_in_place(tensor, 1.0, mask)
    assert_near(tensor, (values + row[..., :40]).softmax(-1))


def test_sharded_softmax_with_each_kind_of_mask(device):
    memory, config = sharded("HEIGHT_SHARDED", 3, 2, (32, 64)), softmax_blocks((3, 2), 1, 2)
    tensor, values = random(device, 2, 1, 96, 64, memory_config=memory)
    ttnn.softmax_in_place(tensor, program_config=config)
    assert_near(tensor, values.softmax(-1))

    tensor, values = random(device, 2, 1, 96, 64, memory_config=memory)
    mask, rows = random(device, 2, 1, 2, 32, layout=ttnn.ROW_MAJOR_LAYOUT)
    ttnn.scale_mask_softmax_in_place(tensor, 2.0, mask, program_config=config)
    assert_near(tensor, (2 * values + rows.reshape(2, 1, 1, 64)).softmax(-1))

    tensor, values = random(device, 2, 1, 96, 64, memory_config=memory)
    mask, rows = random(device, 1, 1, 64, 64)
    ttnn.scale_causal_mask_hw_dims_softmax_in_place(tensor, 2.0, mask, program_config=config)
    assert_near(tensor, (2 * values + rows.repeat(1, 1, 3, 1).reshape(2, 1, 96, 64)).softmax(-1))


@pytest.mark.parametrize(
    ("shape", "dim", "tiles"),
    [
        ((32, 512), -1, 3 * 16 + 16 + 4),  # three rows, two blocks of output, and single tiles
        ((32, 32000), -1, 3 * 80 + 16 + 7),  # in pieces
        ((512, 32), 0, 4 * 16 + 5),
        ((32000, 32), 0, 12),
        ((2, 32, 32), 0, 10),
    ],
)
def test_the_buffers_of_softmax(device, shape, dim, tiles):
    tensor = ttnn.empty(shape, ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
    assert buffer_bytes(device, lambda: ttnn.softmax(tensor, dim)) == tiles * TILE


def test_rows_too_long_to_keep_and_too_short_for_pieces_do_not_fit(device):
    tensor, values = random(device, 1, 1, 1, 8192)
    with pytest.raises(tilework.OutOfMemory, match="beyond max L1 size"):
        ttnn.softmax(tensor)
    assert_near(ttnn.softmax(tensor, numeric_stable=False), values.softmax(-1))


def test_rows_that_overflow_an_unstable_softmax_become_zeros(device):
    values = torch.randn(1, 1, 32, 64).bfloat16().float()
    values[..., 3, 5], values[..., 4, 5] = 90, 88
    tensor, expected = tiled(values, device, ttnn.bfloat16), values.softmax(-1)
    assert_near(ttnn.softmax(tensor), expected)
    assert_near(ttnn.softmax(tensor, -2, numeric_stable=False), values.softmax(-2))
    expected[..., 3, :] = 0
    with pytest.warns(tilework.PortabilityWarning, match="exp overflows"):
        assert_near(ttnn.softmax(tensor, numeric_stable=False), expected)
    mask = tiled(torch.zeros(1, 1, 1, 64), device, ttnn.bfloat16)
    with pytest.warns(tilework.PortabilityWarning, match="exp overflows"):
        ttnn.transformer.attention_softmax_(tensor, head_size=1, attention_mask=mask)
    assert_near(tensor, expected)


# layer_norm and rms_norm


@each_float
@pytest.mark.parametrize("op", [ttnn.layer_norm, ttnn.rms_norm])
@pytest.mark.parametrize("layout", [ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT])
def test_row_norms(device, op, layout, dtype):
    shape = (96,) if layout == ttnn.TILE_LAYOUT else (1, 1, 3, 32)
    tensor, values = random(device, 2, 37, 96, dtype=dtype)
    operands = {
        "weight": random(device, *shape, layout=layout),
        "bias": random(device, *shape, layout=layout),
        "residual_input_tensor": random(device, 2, 37, 96, dtype=dtype),
    }
    tensors, references = ({name: pair[i] for name, pair in operands.items()} for i in (0, 1))
    expected = op.golden_function(values, epsilon=0.1, **references)
    assert_near(op(tensor, epsilon=0.1, **tensors), expected)


def test_an_unaligned_row_is_right_here_and_warns(device):
    tensor, values = random(device, 5, 40)
    with pytest.warns(tilework.PortabilityWarning, match="tile padding"):
        assert_near(ttnn.layer_norm(tensor), functional.layer_norm(values, (40,)))


@pytest.mark.parametrize("inplace", [False, True])
def test_sharded_layer_norm(device, inplace):
    memory = sharded("BLOCK_SHARDED", 2, 3, (32, 64))
    tensor, values = random(device, 1, 1, 96, 128, memory_config=memory)
    config = norm_blocks((2, 3), 1, 2, inplace=inplace, use_welford=inplace)
    result = ttnn.layer_norm(tensor, program_config=config)
    assert result.memory_config() == memory
    assert_near(result, functional.layer_norm(values, (128,)))
    assert torch.equal(stored(tensor), stored(result) if inplace else values)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
@pytest.mark.parametrize("is_sharded", [False, True])
def test_two_halves_around_a_gather_make_the_whole(device, name, is_sharded):
    before, after = (getattr(ttnn, f"{name}_{stage}_all_gather") for stage in ("pre", "post"))
    values = (torch.randn(1, 1, 32, 256) + torch.linspace(-1, 2, 256)).bfloat16()
    memory = sharded("WIDTH_SHARDED", 2, 1, (32, 64)) if is_sharded else None
    options = {"program_config": norm_blocks((2, 1), 1, 2)} if is_sharded else {}
    parts = [tiled(part, device, memory_config=memory) for part in values.chunk(2, -1)]
    stats = torch.cat([ttnn.to_torch(before(part, **options)) for part in parts], -1)
    one_core = sharded("WIDTH_SHARDED", 1, 1, stats.shape[-2:]) if is_sharded else None
    with tilework.compare_precision() as report:
        result = after(parts[1], tiled(stats, device, memory_config=one_core), **options)
    assert report.first is None and bool(report.not_compared) == is_sharded
    assert_near(result, getattr(functional, name)(values.float(), (256,))[..., 128:], 2**-6)
    if not is_sharded:
        assert_near(before(parts[1]), before.golden_function(values[..., 128:]))
        assert_near(result, after.golden_function(values[..., 128:], stats))


@pytest.mark.parametrize(
    ("op", "width", "tiles"),
    [
        (ttnn.rms_norm, 512, 2 * 16 + 16 + 14),
        (ttnn.layer_norm, 512, 16 + 8 + 4 + 2 * (2 * 16 + 12)),  # float32 takes two
        (ttnn.layer_norm, 16384, 120 + 8 + 4 + 2 * (2 * 120 + 12)),  # in pieces
    ],
)
def test_the_buffers_of_row_norms(device, op, width, tiles):
    tensor = ttnn.empty((32, width), ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
    assert buffer_bytes(device, lambda: op(tensor)) == tiles * TILE


def test_the_buffers_of_a_sharded_layer_norm(device):
    tensor, _ = random(
        device, 1, 1, 192, 256, memory_config=sharded("BLOCK_SHARDED", 2, 3, (64, 128))
    )
    options = {"program_config": norm_blocks((2, 3), 2, 4, inplace=True)}
    found = buffer_bytes(
        device, lambda: ttnn.layer_norm(tensor, compute_kernel_config=NARROW_SUMS, **options)
    )
    assert found == (2 * 8 + 2 * (2 + 2 + 2) + 3 + 1 + 2) * TILE


def test_rms_norm_has_no_fallback_for_long_rows(device):
    tensor = ttnn.empty((32, 16384), ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
    with pytest.raises(tilework.OutOfMemory, match="beyond max L1 size"):
        ttnn.rms_norm(tensor)


# group_norm


def group_operands(device, channels, groups, cores):
    weight, bias = torch.randn(2, channels).bfloat16()
    operands = {
        name: ttnn.from_torch(
            ttnn.create_group_norm_weight_bias_rm(x, channels, cores), device=device
        )
        for name, x in (("weight", weight), ("bias", bias))
    }
    mask = ttnn.create_group_norm_input_mask(channels, groups, cores)
    return weight.float(), bias.float(), operands | {"input_mask": tiled(mask, device)}


@pytest.mark.parametrize("by_height", [False, True])
def test_sharded_group_norm(device, by_height):
    memory, grid = ttnn.determine_expected_group_norm_sharded_config_and_grid_size(
        device=device,
        num_channels=320,
        num_groups=32,
        input_nhw=128,
        is_height_sharded=by_height,
        is_row_major=True,
    )
    assert (grid.x, grid.y) == ((4, 1) if by_height else (8, 4))
    tensor, values = random(
        device, 2, 1, 64, 320, layout=ttnn.ROW_MAJOR_LAYOUT, memory_config=memory
    )
    cores = 1 if by_height else grid.x
    weight, bias, operands = group_operands(device, 320, 32, cores)
    negative = tiled(ttnn.create_group_norm_input_negative_mask(320, 32, cores), device)
    with tilework.compare_precision() as report:
        ttnn.group_norm(tensor, num_groups=32, core_grid=grid, negative_mask=negative, **operands)
    assert len(report.ops) == 1 and report.first is None
    expected = functional.group_norm(values.movedim(-1, 1), 32, weight, bias).movedim(1, -1)
    assert_near(tensor, expected)
    prepared = {name: stored(operands[name]) for name in ("weight", "bias")}
    golden = ttnn.group_norm.golden_function
    assert_near(tensor, golden(values, num_groups=32, memory_config=memory, **prepared))
    found = buffer_bytes(
        device, lambda: ttnn.group_norm(tensor, num_groups=32, core_grid=grid, **operands)
    )
    shard, repacked = (10, 0) if by_height else (2, 4)
    assert found == (4 * shard + repacked + 3 * 2 + 8) * TILE


def test_interleaved_group_norm(device):
    grid = ttnn.CoreGrid(x=2, y=4)
    tensor, values = random(device, 2, 1, 256, 192)
    weight = torch.randn(192).bfloat16()
    prepared, mask = ttnn.dram_group_norm_params_from_torch(weight, 192, 4, device, core_grid=grid)
    reciprocals = ttnn.create_group_norm_reciprocals(2, 192, 16, 16, 4, grid)
    assert torch.equal(reciprocals, (1 / torch.arange(1, 193)).expand(8, -1))

    def run(**options):
        options = {"input_mask": mask, "weight": prepared, "inplace": False} | options
        return ttnn.group_norm(tensor, num_groups=4, core_grid=grid, **options)

    assert_near(
        run(), functional.group_norm(values.movedim(-1, 1), 4, weight.float()).movedim(1, -1)
    )
    with pytest.warns(tilework.PortabilityWarning, match="does not mark the groups"):
        run(input_mask=ttnn.ones_like(mask))
    blocks = 7 * (4 // 2) * 2
    assert buffer_bytes(device, lambda: run(num_out_blocks=2)) == (blocks + 3 + 3 + 4 + 9) * TILE


# batch_norm


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm(device, training):
    tensor, values = random(device, 3, 5, 7, 40, dtype=ttnn.float32)
    given = {
        name: torch.rand(1, 5, 1, 1) for name in ("running_mean", "running_var", "weight", "bias")
    }
    tensors = {name: tiled(x, device) for name, x in given.items()}
    result = ttnn.batch_norm(tensor, training=training, momentum=0.25, **tensors)
    assert_near(result, ttnn.batch_norm.golden_function(values, training=training, **given))
    variance, mean = torch.var_mean(values, (0, 2, 3), keepdim=True, correction=0)
    for name, batch in (("running_mean", mean), ("running_var", variance)):
        assert_near(tensors[name], given[name].lerp(batch, 0.25 * training))


def in_blocks(x):
    return ttnn.to_memory_config(x, sharded("BLOCK_SHARDED", 2, 2, (32, 64)))


def in_rows(x):
    return ttnn.to_memory_config(x, sharded("HEIGHT_SHARDED", 2, 1, (32, 128)))


def group_norm(x, **options):
    return ttnn.group_norm(x, **{"num_groups": 4, "core_grid": ttnn.CoreGrid(x=2, y=2)} | options)


@pytest.mark.filterwarnings("ignore::tilework.PortabilityWarning")
@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda x: ttnn.softmax_in_place(x, 2), "supports dim -1"),
        (lambda x: ttnn.softmax_in_place(ttnn.repeat(x, (1, 1, 1, 256))), "too large to run"),
        (lambda x: ttnn.scale_mask_softmax(x, 2.0), "Scale value must not be set"),
        (lambda x: ttnn.scale_mask_softmax(x, 2.0, x), "Mask height must be"),
        (lambda x: ttnn.scale_mask_softmax(x, 2.0, x[:, :, :1, :32]), "inner dimensions"),
        (lambda x: ttnn.transformer.attention_softmax_(x, head_size=4), "attention_mask is not"),
        (
            lambda x: ttnn.softmax_in_place(x, program_config=softmax_blocks((2, 1), 1, 4)),
            "sharded",
        ),
        (
            lambda x: ttnn.scale_mask_softmax_in_place(
                in_rows(x), 1.0, x[:, :, :1], program_config=softmax_blocks((2, 2), 1, 4)
            ),
            "number of shards must equal",
        ),
        (lambda x: ttnn.layer_norm(ttnn.to_layout(x, ttnn.ROW_MAJOR_LAYOUT)), "tilized"),
        (lambda x: ttnn.layer_norm(x, weight=x), "TILE_HEIGHT"),
        (lambda x: ttnn.layer_norm(x, residual_input_tensor=x[:, :, :32]), "shapes must match"),
        (lambda x: ttnn.layer_norm(in_rows(x)), "Height sharded inputs are not supported"),
        (lambda x: ttnn.layer_norm(in_blocks(x)), "is being used with sharded input"),
        (lambda x: ttnn.layer_norm(x, program_config=norm_blocks((2, 2), 1, 2)), "non-sharded"),
        (
            lambda x: ttnn.layer_norm(in_blocks(x), program_config=norm_blocks((2, 2), 1, 4)),
            "block_w",
        ),
        (lambda x: ttnn.layer_norm(in_blocks(x), program_config=norm_blocks((1, 2), 1, 2)), "box"),
        (
            lambda x: ttnn.rms_norm(
                x, program_config=ttnn.LayerNormDefaultProgramConfig(use_welford=True)
            ),
            "Welford",
        ),
        (lambda x: ttnn.layer_norm_post_all_gather(x, x[..., :32]), "2 tiles for each device"),
        (lambda x: group_norm(x), "In-place operation not supported"),
        (lambda x: group_norm(x, core_grid=None), "Automatic grid size"),
        (lambda x: group_norm(x, num_groups=5), "divisible by the number of groups"),
        (lambda x: group_norm(x, core_grid=ttnn.CoreGrid(x=8, y=8)), "Reduce grid_size"),
        (lambda x: group_norm(in_blocks(x), input_mask=x), "must match number of groups"),
        (lambda x: ttnn.batch_norm(x), "must be defined in evaluation mode"),
        (lambda x: ttnn.batch_norm(x, training=True, weight=x), "must have 1 values"),
    ],
)
def test_refusals(device, call, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        call(random(device, 1, 1, 64, 128)[0])
