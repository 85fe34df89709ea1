"""What the tests of ttnn share."""

import pytest
import torch

import ttnn

# The largest error, as a share of the largest expected value.
TOLERANCES = {ttnn.float32: 2e-5, ttnn.bfloat16: 2**-7, ttnn.bfloat8_b: 2**-5}
each_float = pytest.mark.parametrize("dtype", TOLERANCES, ids=lambda dtype: dtype.name)
HIFI4 = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4)


def tiled(values, device, dtype=None, **options):
    return ttnn.from_torch(values, dtype, layout=ttnn.TILE_LAYOUT, device=device, **options)


def stored(tensor):
    return ttnn.to_torch(tensor, torch.float32)


def random(device, *shape, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, **options):
    """A tensor, and the values that it holds after rounding."""
    tensor = ttnn.from_torch(torch.randn(shape), dtype, layout=layout, device=device, **options)
    return tensor, stored(tensor)


def assert_near(tensor, expected, tolerance=None):
    scale = expected.float().abs().max().item() if expected.numel() else 0
    bound = (tolerance or TOLERANCES[tensor.dtype]) * scale
    torch.testing.assert_close(stored(tensor), expected.float(), rtol=0, atol=bound)


def sharded(layout, x, y, shape):
    cores = ttnn.CoreRangeSet({ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(x - 1, y - 1))})
    shards = ttnn.ShardSpec(cores, shape, ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(ttnn.TensorMemoryLayout[layout], ttnn.BufferType.L1, shards)
