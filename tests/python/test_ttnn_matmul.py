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
