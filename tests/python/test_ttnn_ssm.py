"""The state-space ops."""

import pytest
import torch
from ttnn_support import assert_near, random, sharded, stored

import tilework
import ttnn

WIDE = 32 * 5120
narrow_floats = pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b])


@pytest.mark.parametrize(
    ("a_width", "b_width", "dtype"),
    [(32, 5120, ttnn.bfloat8_b), (WIDE, 5120, ttnn.bfloat16), (32, WIDE, ttnn.bfloat16)],
)
def test_repeat_and_interleave_eltwise_mul(device, a_width, b_width, dtype):
    (a, x), (b, y) = random(device, 1, 1, 3, a_width), random(device, 1, 1, 3, b_width)
    with pytest.warns(tilework.PortabilityWarning, match="rows that pad"):
        result = ttnn.experimental.repeat_and_interleave_eltwise_mul(a, b, dtype=dtype)
    expected = x.repeat(1, 1, 1, WIDE // a_width) * y.repeat_interleave(WIDE // b_width, -1)
    assert_near(result, expected)


@narrow_floats
def test_hc_sum_reduce(device, dtype):
    x, values = random(device, 1, 1, 64, 2048, dtype=dtype)
    result = ttnn.experimental.hc_sum_reduce(x)
    assert_near(result, values.unflatten(-1, (64, 32)).sum(-1))
    coarse = ttnn.experimental.hc_sum_reduce(x, math_fidelity=ttnn.MathFidelity.LoFi)
    assert not torch.equal(stored(coarse), stored(result))


@narrow_floats
def test_prefix_scan_carries_its_state_from_call_to_call(device, dtype):
    tiles, row = (sharded("WIDTH_SHARDED", 3, 1, [height, 96]) for height in (32, 1))
    h_prev, state = random(device, 1, 1, 1, 288, layout=ttnn.ROW_MAJOR_LAYOUT, memory_config=row)
    for _ in range(2):
        (a, factors), (bx, terms) = (
            random(device, 1, 1, 32, 288, dtype=dtype, memory_config=tiles) for _ in range(2)
        )
        rows = [
            state := f * state + t
            for f, t in zip(factors.split(1, 2), terms.split(1, 2), strict=True)
        ]
        assert_near(ttnn.experimental.prefix_scan(a, bx, h_prev), torch.cat(rows, 2))
        assert_near(h_prev, state)
        state = stored(h_prev)


def test_refusals(device):
    x, _ = random(device, 1, 1, 32, 32)
    row, _ = random(device, 1, 1, 1, 32, layout=ttnn.ROW_MAJOR_LAYOUT)
    ops = ttnn.experimental
    for call, phrase in [
        (lambda: ops.hc_sum_reduce(x), "multiple of latent size"),
        (lambda: ops.hc_sum_reduce(random(device, 2, 1, 32, 1024)[0]), "Batch not supported"),
        (lambda: ops.repeat_and_interleave_eltwise_mul(x, x), "Use eltwise mul"),
        (lambda: ops.repeat_and_interleave_eltwise_mul(x, random(device, 1, 1, 32, 64)[0]), "5120"),
        (lambda: ops.prefix_scan(x, x, row), "to be sharded"),
    ]:
        with pytest.raises(RuntimeError, match=phrase):
            call()
