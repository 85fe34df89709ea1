"""Losses, quantization and plus_one."""

import pytest
import torch
from ttnn_support import assert_near, random, stored, tiled

import tilework
import ttnn


@pytest.mark.parametrize("mode", ttnn.LossReductionMode)
@pytest.mark.parametrize("loss", [ttnn.l1_loss, ttnn.mse_loss], ids=repr)
def test_loss(device, loss, mode):
    (a, x), (b, y) = random(device, 3, 40, 9), random(device, 3, 40, 9)
    assert_near(loss(a, b, reduction=mode), ttnn.get_golden_function(loss)(x, y, reduction=mode))


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_quantization_is_that_of_pytorch(device, axis):
    x = torch.randn(3, 35, 20)
    if axis is None:
        expected = torch.quantize_per_tensor(x, 1 / 64, -7, torch.qint32)
        settings = [1 / 64, tiled(torch.tensor([-7], dtype=torch.int32), device)]
    else:
        scales = 2.0 ** -torch.randint(3, 8, [x.shape[axis]])
        zeros = torch.randint(-9, 9, scales.shape, dtype=torch.int32)
        expected = torch.quantize_per_channel(x, scales, zeros, axis % 3, torch.qint32)
        settings = [tiled(scales, device), tiled(zeros, device)]
    quantized = ttnn.quantize(tiled(x, device), *settings, axis=axis)
    assert torch.equal(ttnn.to_torch(quantized), expected.int_repr())
    restored = ttnn.dequantize(quantized, *settings, axis=axis, dtype=ttnn.float32)
    assert torch.equal(stored(restored), expected.dequantize())
    assert ttnn.dequantize(quantized, *settings, axis=axis).dtype == ttnn.bfloat16
    coarse = ttnn.requantize(quantized, *settings, 0.25, 2, axis=axis)
    assert torch.equal(stored(coarse), (expected.dequantize() * 4).round() + 2)


def test_quantization_saturates(device):
    huge = tiled(torch.tensor([-1e30, 1e30]), device)
    assert ttnn.to_torch(ttnn.quantize(huge, 1.0, 0)).tolist() == [-(2**31), 2**31 - 128]


def test_quantization_refusals(device):
    x, vector = random(device, 4, 6)[0], random(device, 4)[0]
    for call, phrase in [
        (lambda: ttnn.quantize(x, vector, 0), "only takes scalar-tensor scales"),
        (lambda: ttnn.quantize(x, vector, 0, axis=1), "for each index of the axis"),
        (lambda: ttnn.quantize(x, vector, 0, axis=0), "not numbers"),
        (lambda: ttnn.quantize(x, vector, vector, axis=0), "zero_point"),
        (lambda: ttnn.quantize(x, 1.0, 0.5), "must be an int"),
        (lambda: ttnn.quantize(x, 1.0, 0, dtype=ttnn.uint8), "int32 outputs"),
        (lambda: ttnn.dequantize(x, 1.0, 0), "int32"),
    ]:
        with pytest.raises(RuntimeError, match=phrase):
            call()


def test_plus_one_counts_in_place(device):
    top = 2**31 - 1
    x = ttnn.from_torch(torch.tensor([-1, 0, top - 1, top], dtype=torch.int32), device=device)
    ttnn.plus_one(x, skip_negative_entries=True)
    assert ttnn.to_torch(x).tolist() == [-1, 1, top, top]
    assert ttnn.to_torch(ttnn.plus_one(x)).tolist() == [0, 2, -top - 1, -top - 1]
    with pytest.warns(tilework.PortabilityWarning, match="unchanged"):
        ttnn.plus_one(ttnn.to_memory_config(x, ttnn.L1_MEMORY_CONFIG))
    with pytest.raises(RuntimeError, match="ROW_MAJOR"):
        ttnn.plus_one(ttnn.to_layout(x, ttnn.TILE_LAYOUT))
