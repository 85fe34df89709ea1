"""The ops of upstream's older package."""

import pytest
import torch
import torch.nn.functional as F
from ttnn_support import assert_near, random

import ttnn
from tt_lib.fallback_ops import fallback_ops
from tt_lib.fused_ops.softmax import softmax


@pytest.mark.parametrize(
    ("shape", "options", "layout", "on_device"),
    [
        ((1, 1, 64, 32), {}, ttnn.TILE_LAYOUT, True),
        ((1, 1, 128, 16), {}, ttnn.ROW_MAJOR_LAYOUT, True),
        ((1, 1, 2048, 1), {}, ttnn.ROW_MAJOR_LAYOUT, False),
        ((1, 1, 64, 32), {"output_layout": ttnn.ROW_MAJOR_LAYOUT}, ttnn.ROW_MAJOR_LAYOUT, True),
        ((1, 1, 64, 32), {"output_on_device": False}, ttnn.TILE_LAYOUT, False),
    ],
)
def test_where_a_fallback_puts_its_result(device, shape, options, layout, on_device):
    tensor, values = random(device, 32, 64, dtype=ttnn.float32)
    result = fallback_ops.reshape(tensor, *shape, **options)
    assert (result.layout, result.device() is device) == (layout, on_device)
    assert torch.equal(ttnn.to_torch(result), values.reshape(shape).bfloat16())


def test_fallbacks_take_and_give_lists_and_need_a_device(device, monkeypatch):
    tensor, values = random(device, 4, 8)
    left, right = fallback_ops.chunk(tensor, 2, -1)
    assert_near(fallback_ops.concat([right, left], -1), values.roll(4, -1)[None, None])
    monkeypatch.setattr(ttnn, "GetDefaultDevice", lambda: None)
    with pytest.raises(RuntimeError, match="SetDefaultDevice"):
        fallback_ops.full([2, 2], 3)


def test_fallback_layers(device):
    (tensor, x), (kernel, weight) = random(device, 2, 4, 6, 6), random(device, 4, 4, 3, 3)
    (gains, gain), (shifts, shift) = random(device, 1, 1, 1, 4), random(device, 1, 1, 1, 4)
    gain, shift = gain.flatten(), shift.flatten()
    convolved = F.conv2d(x, weight, shift, padding=1)
    assert_near(fallback_ops.Conv2d(kernel, shifts, 4, 4, 3, padding=1)(tensor), convolved)
    assert_near(fallback_ops.conv2d(tensor, kernel, shifts, padding=1), convolved)
    assert_near(
        fallback_ops.GroupNorm(gains, shifts, 2, 4)(tensor), F.group_norm(x, 2, gain, shift)
    )
    norm = fallback_ops.BatchNorm2d(gains, shifts, shifts, torch.ones(4), torch.ones(1), 4).eval()
    assert_near(norm(tensor), F.batch_norm(x, shift, torch.ones(4), gain, shift))
    assert_near(
        fallback_ops.LayerNorm(gains, None, 4)(shifts)[0, 0, 0], F.layer_norm(shift, [4], gain)
    )
    pooled = F.max_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1).reshape(1, 1, -1, 6)
    assert_near(fallback_ops.MaxPool2d(2, channels_last=True, reshape_2d=True)(tensor), pooled)


@pytest.mark.parametrize("stable", [False, True])
def test_fused_softmax(device, stable):
    tensor, values = random(device, 1, 2, 32, 64)
    assert_near(softmax(tensor, stable), values.softmax(-1), 2**-5)
