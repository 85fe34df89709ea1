from functools import partial

import pytest
import torch
import torch.nn.functional as F
from ttnn_support import HIFI4, assert_near, each_float, random, sharded, stored, tiled

import tilework
import ttnn


@each_float
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((33, 50), (50, 7)),
        ((2, 3, 5, 40), (1, 40, 35)),
        ((2, 3, 5, 40), (2, 3, 40, 35)),
        ((40,), (40, 3)),
        ((3, 40), (40,)),
    ],
)
def test_shapes(device, left, right, dtype):
    (a, x), (b, y) = random(device, *left, dtype=dtype), random(device, *right, dtype=dtype)
    assert_near(ttnn.matmul(a, b, compute_kernel_config=HIFI4), x @ y)


def test_linear_with_everything(device):
    a, x = random(device, 2, 40, 5, memory_config=ttnn.L1_MEMORY_CONFIG)
    (b, y), (bias, shift) = random(device, 35, 40), random(device, 1, 35)
    options = {"transpose_a": True, "transpose_b": True, "compute_kernel_config": HIFI4}
    result = ttnn.linear(a, b, bias=bias, activation="gelu", dtype=ttnn.float32, **options)
    assert result.memory_config() == ttnn.DRAM_MEMORY_CONFIG
    assert_near(result, F.gelu(x.mT @ y.T + shift))


@pytest.mark.parametrize(
    ("fidelity", "expected"),
    [("LoFi", 3.8447265625), ("HiFi2", 3.9532470703125), ("HiFi4", 3.96881103515625)],
)
def test_fidelity_drops_operand_bits(device, fidelity, expected):
    x = tiled(torch.tensor([[1.9921875]]), device, ttnn.bfloat16)
    config = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity[fidelity])
    result = ttnn.matmul(x, x, dtype=ttnn.float32, compute_kernel_config=config)
    assert stored(result).item() == expected


def test_default_fidelities(device):
    x = tiled(torch.tensor([[1.9921875]]), device, ttnn.bfloat16)
    wide, one_core = ttnn.typecast(x, ttnn.float32), ttnn.CoreGrid(x=1, y=1)
    assert stored(ttnn.matmul(x, x, dtype=ttnn.float32)).item() == 3.9532470703125
    assert stored(ttnn.matmul(x, x, dtype=ttnn.float32, core_grid=one_core)).item() == 3.8447265625
    assert stored(wide @ wide).item() == 3.96881103515625


def by_rows(**changes):
    fields = {
        "compute_with_storage_grid_size": (4, 1),
        "in0_block_w": 2,
        "out_subblock_h": 1,
        "out_subblock_w": 3,
        "per_core_M": 1,
        "per_core_N": 3,
        "fuse_batch": True,
        "fused_activation": ttnn.UnaryOpType.RELU,
        "mcast_in0": False,
    }
    return ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(**fields | changes)


def test_program_config_shards_the_output_and_fuses_its_activation(device):
    a, x = random(device, 128, 64, memory_config=sharded("HEIGHT_SHARDED", 4, 1, (32, 64)))
    b, y = random(device, 64, 96)
    options = {"memory_config": ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG}
    result = ttnn.matmul(a, b, program_config=by_rows(), compute_kernel_config=HIFI4, **options)
    assert result.memory_config() == sharded("HEIGHT_SHARDED", 4, 1, (32, 96))
    assert_near(result, F.relu(x @ y))


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"program_config": by_rows(in0_block_w=3)}, "divisible by in0_block_w"),
        ({"program_config": by_rows(per_core_M=0)}, "per_core_M"),
        ({"program_config": by_rows(per_core_M=4, out_subblock_h=4)}, "fit in hardware"),
        ({"program_config": by_rows(compute_with_storage_grid_size=(3, 1))}, "number of cores"),
        ({"program_config": by_rows(), "core_grid": ttnn.CoreGrid(x=1, y=1)}, "both"),
        ({"transpose_b": True}, "width of the first tensor"),
    ],
)
def test_refusals(device, options, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        ttnn.matmul(random(device, 128, 64)[0], random(device, 64, 96)[0], **options)


def test_operands_must_be_tiled_and_the_left_batch_does_not_broadcast(device):
    square, _ = random(device, 1, 32, 32)
    with pytest.raises(RuntimeError, match="input_tensor_b.*to_layout"):
        square @ ttnn.to_layout(square, ttnn.ROW_MAJOR_LAYOUT)
    with pytest.raises(RuntimeError, match="ttnn.repeat"):
        square @ random(device, 2, 32, 32)[0]


def test_a_bias_of_several_rows_warns(device):
    x, values = random(device, 4, 4, dtype=ttnn.float32)
    with pytest.warns(tilework.PortabilityWarning, match="only the first row of the bias"):
        assert_near(ttnn.linear(x, x, bias=x), values @ values + values[0])


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b, ttnn.bfloat4_b], ids=str)
@pytest.mark.parametrize("transposed", [False, True])
def test_operands_past_the_block_sizes(device, dtype, transposed):
    a, x = random(device, 2, 110, 300, dtype=dtype)
    b, y = random(device, *((600, 300) if transposed else (300, 600)), dtype=dtype)
    options = {"transpose_b": transposed, "compute_kernel_config": HIFI4}
    assert_near(ttnn.matmul(a, b, dtype=ttnn.float32, **options), x @ (y.T if transposed else y))
    assert_near(ttnn.matmul(a, b, dtype=ttnn.bfloat8_b, **options), x @ (y.T if transposed else y))


@pytest.mark.parametrize("shape", [(5, 7), (7,), (), (2, 1, 7)])
def test_a_bias_that_is_added_afterwards_broadcasts(device, shape):
    (a, x), (b, y), (bias, shift) = (
        random(device, 5, 9),
        random(device, 9, 7),
        random(device, *shape),
    )
    options = {"memory_config": ttnn.L1_MEMORY_CONFIG, "compute_kernel_config": HIFI4}
    expected = ttnn.linear.golden_function(x, y, bias=shift, activation="relu")
    assert_near(ttnn.linear(a, b, bias=bias, activation="relu", **options), expected)


def test_a_product_over_nothing_is_its_bias(device):
    bias, shift = random(device, 1, 7)
    assert_near(
        ttnn.linear(random(device, 5, 0)[0], random(device, 0, 7)[0], bias=bias), shift.expand(5, 7)
    )


def blocks(kind, **fields):
    sizes = {"in0_block_w": 1, "per_core_M": 1, "per_core_N": 1, "fused_activation": None}
    if kind is not DRAM_SHARDED:
        sizes |= {
            "compute_with_storage_grid_size": (8, 8),
            "out_subblock_h": 1,
            "out_subblock_w": 1,
        }
    return kind(**sizes | fields)


DRAM_SHARDED = ttnn.MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig
BY_COLUMNS = partial(
    blocks, ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig, fuse_batch=True, mcast_in0=True
)
IN_2D = partial(blocks, ttnn.MatmulMultiCoreReuseMultiCastProgramConfig, transpose_mcast=False)
WIDE, TALL = sharded("WIDTH_SHARDED", 2, 1, (32, 32)), sharded("HEIGHT_SHARDED", 2, 1, (32, 64))
SQUARE = sharded("BLOCK_SHARDED", 2, 2, (32, 32))
IN_BANKS = ttnn.MemoryConfig(
    WIDE.memory_layout, ttnn.BufferType.DRAM, sharded("WIDTH_SHARDED", 12, 1, (64, 32)).shard_spec
)


@pytest.mark.parametrize(
    ("rows", "a_memory", "b_memory", "options", "result"),
    [
        (32, WIDE, None, {}, ("WIDTH_SHARDED", 2, 1, (32, 64))),
        (64, TALL, None, {}, ("HEIGHT_SHARDED", 2, 1, (32, 128))),
        (64, SQUARE, None, {}, ("BLOCK_SHARDED", 2, 2, (32, 64))),
        (64, None, None, {"core_grid": ttnn.CoreGrid(x=4, y=1)}, ("BLOCK_SHARDED", 4, 1, (64, 32))),
        (32, WIDE, None, {"program_config": BY_COLUMNS()}, ("WIDTH_SHARDED", 4, 1, (32, 32))),
        (64, SQUARE, None, {"program_config": IN_2D()}, ("BLOCK_SHARDED", 4, 2, (32, 32))),
        (
            32,
            WIDE,
            IN_BANKS,
            {"program_config": blocks(DRAM_SHARDED, per_core_N=2)},
            ("WIDTH_SHARDED", 2, 1, (32, 64)),
        ),
    ],
)
def test_the_shards_of_the_result(device, rows, a_memory, b_memory, options, result):
    a, x = random(device, rows, 64, memory_config=a_memory)
    b, y = random(device, 64, 128, memory_config=b_memory)
    memory = ttnn.MemoryConfig(ttnn.TensorMemoryLayout[result[0]], ttnn.BufferType.L1)
    product = ttnn.matmul(a, b, memory_config=memory, compute_kernel_config=HIFI4, **options)
    assert product.memory_config() == sharded(*result)
    assert_near(product, x @ y)


@pytest.mark.parametrize(
    ("rows", "memory", "config", "phrase"),
    [
        (64, TALL, BY_COLUMNS(), "must be INTERLEAVED or WIDTH_SHARDED"),
        (32, WIDE, BY_COLUMNS(fuse_batch=False), "Batch fusion"),
        (32, WIDE, BY_COLUMNS(in0_block_w=2), "shard width of input_tensor_a"),
        (32, WIDE, BY_COLUMNS(gather_in0=True), "at the same time"),
        (64, SQUARE, IN_2D(transpose_mcast=True), "COL_MAJOR"),
        (64, SQUARE, IN_2D(per_core_M=2), "shard height of input_tensor_a"),
        (32, WIDE, blocks(DRAM_SHARDED), "layout of input_tensor_b"),
        (64, None, IN_2D(per_core_M=32, per_core_N=32), "beyond max L1 size"),
    ],
)
def test_refusals_of_shards(device, rows, memory, config, phrase):
    a, b = random(device, rows, 64, memory_config=memory)[0], random(device, 64, 128)[0]
    with pytest.raises(RuntimeError, match=phrase):
        ttnn.matmul(a, b, program_config=config)


def test_a_ring_keeps_the_given_shards_and_may_untilize(device):
    (a, x), (b, y) = random(device, 32, 64, memory_config=WIDE), random(device, 64, 64)
    config = BY_COLUMNS(mcast_in0=False, gather_in0=True, untilize_out=True)
    result = ttnn.matmul(
        a, b, program_config=config, memory_config=WIDE, compute_kernel_config=HIFI4
    )
    assert (result.layout, result.memory_config()) == (ttnn.ROW_MAJOR_LAYOUT, WIDE)
    assert_near(result, x @ y)


def test_tiny_tiles(device):
    a, x = random(device, 20, 64, tile=ttnn.Tile((8, 32)))
    b, y = random(device, 64, 40, tile=ttnn.Tile((32, 16)))
    result = ttnn.matmul(a, b, program_config=IN_2D(), compute_kernel_config=HIFI4)
    assert result.padded_shape == [24, 48]
    assert_near(result, x @ y)
    with pytest.raises(RuntimeError, match="output tile height"):
        ttnn.matmul(a, b, output_tile=ttnn.Tile((16, 16)))


def test_a_program_config_reads_back_and_has_a_json_form():
    config = by_rows(fused_activation=(ttnn.UnaryOpType.GELU, True))
    assert (config.compute_with_storage_grid_size.x, config.out_block_w) == (4, 3)
    assert isinstance(config, ttnn.MatmulProgramConfig)
    assert type(config).from_json(config.to_json()) == config != by_rows()
    with pytest.raises(RuntimeError, match="not the JSON"):
        DRAM_SHARDED.from_json(config.to_json())


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (-2, 0), (0.5, 3)])
def test_addmm(device, alpha, beta):
    tensors, values = zip(
        *(random(device, *shape, dtype=ttnn.float32) for shape in [(5, 7), (5, 40), (40, 7)]),
        strict=True,
    )
    assert_near(
        ttnn.addmm(*tensors, alpha=alpha, beta=beta), torch.addmm(*values, alpha=alpha, beta=beta)
    )
    with pytest.raises(RuntimeError, match="shape matching"):
        ttnn.addmm(tensors[1], *tensors[1:])


@pytest.mark.parametrize(
    ("batch", "a_is_sparse", "b_is_sparse", "equation"),
    [
        ((2, 2), False, True, "abmk,cekn->abcemn"),
        ((1, 3), True, True, "cemk,cekn->cemn"),
        ((2, 3), True, False, "aemk,cekn->aemn"),
    ],
)
def test_sparse_matmul(device, batch, a_is_sparse, b_is_sparse, equation):
    (a, x), (b, y) = random(device, *batch, 5, 40), random(device, 1, 3, 40, 33)
    dense = torch.einsum(equation, x, y)
    chosen = (torch.arange(dense[..., 0, 0].numel()) % 2).reshape(dense.shape[:-2])
    options = {"is_input_a_sparse": a_is_sparse, "is_input_b_sparse": b_is_sparse}
    options |= {"sparsity": ttnn.from_torch(chosen.bfloat16(), device=device)}
    options |= {"program_config": BY_COLUMNS(), "compute_kernel_config": HIFI4}
    assert_near(ttnn.sparse_matmul(a, b, **options), dense * chosen[..., None, None])
    with pytest.warns(tilework.PortabilityWarning, match="a card may hang"):
        ttnn.sparse_matmul(a, b, nnz=chosen.numel(), **options)


@pytest.mark.parametrize(
    ("name", "shape", "options", "as_weights"),
    [
        ("attn_matmul", (32, 1, 64, 32), {}, lambda y: y),
        ("group_attn_matmul", (32, 2, 64, 32), {}, lambda y: y.repeat_interleave(2, 1)),
        (
            "attn_matmul_from_cache",
            (32, 1, 96, 32),
            {"num_tokens": 33, "transpose_hw": False},
            lambda y: y[:, :, :64],
        ),
        (
            "attn_matmul_from_cache",
            (32, 1, 96, 64),
            {"num_tokens": 5, "transpose_hw": True},
            lambda y: y[:, :, :32].mT,
        ),
    ],
)
def test_each_user_has_weights_of_their_own(device, name, shape, options, as_weights):
    (a, x), (b, y) = random(device, 1, 4, 32, 64), random(device, *shape)
    op = getattr(ttnn.experimental, name)
    result = op(a, b, compute_with_storage_grid_size=(8, 8), compute_kernel_config=HIFI4, **options)
    assert_near(result, (x.transpose(0, 2) @ as_weights(y)).transpose(0, 2))


def test_minimal_matmul(device):
    (a, x), (b, y), (bias, shift) = (
        random(device, 2, 5, 40),
        random(device, 1, 1, 40, 7),
        random(device, 7),
    )
    run = partial(
        ttnn.experimental.minimal_matmul, a, b, bias_tensor=bias, compute_kernel_config=HIFI4
    )
    assert_near(run(fused_activation=ttnn.UnaryOpType.RELU), F.relu(x @ y[0] + shift))
    sizes = {"M_block_size": 16, "N_block_size": 16, "compute_with_storage_grid_size": (2, 2)}
    with pytest.raises(tilework.OutOfMemory, match=f"grow to {101664 + 2048 * (64 + 768 + 16)} B"):
        run(config=ttnn.MinimalMatmulConfig(**sizes))


def test_a_config_without_multicast_gives_each_core_whole_matrices(device):
    def config(per_core_N):
        sizes = {"in0_block_w": 1, "out_subblock_h": 1, "out_subblock_w": 1, "per_core_M": 1}
        return ttnn.MatmulMultiCoreReuseProgramConfig(
            compute_with_storage_grid_size=(8, 8), per_core_N=per_core_N, **sizes
        )

    (a, x), (b, y) = random(device, 3, 32, 64), random(device, 3, 64, 64)
    assert_near(ttnn.matmul(a, b, program_config=config(2), compute_kernel_config=HIFI4), x @ y)
    with pytest.raises(RuntimeError, match="per_core_N"):
        ttnn.matmul(a, b, program_config=config(1))


@pytest.mark.parametrize(
    ("activation", "function"),
    [
        ("gelu_approx", F.gelu),
        (ttnn.UnaryWithParam(ttnn.UnaryOpType.LEAKY_RELU, 0.5), lambda x: F.leaky_relu(x, 0.5)),
        (ttnn.UnaryWithParam(ttnn.UnaryOpType.POWER, 2), torch.square),
    ],
)
def test_the_op_and_its_golden_take_the_numbers_of_an_activation(device, activation, function):
    (a, x), (b, y) = (random(device, 32, 32, dtype=ttnn.float32) for _ in range(2))
    golden = ttnn.matmul.golden_function(x, y, activation=activation)
    torch.testing.assert_close(golden, function(x @ y))
    assert_near(ttnn.matmul(a, b, activation=activation), golden)
