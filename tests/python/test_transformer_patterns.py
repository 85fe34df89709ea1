"""Attention, norms and GELU that a model spells out become fused kernels, with the same values."""

import math

import pytest
import torch
import torch.nn.functional as F
from compiling import check, kernels

LEAST = torch.finfo(torch.float32).min


def repeat_heads(x, times):
    batch, heads, *rest = x.shape
    return x[:, :, None].expand(batch, heads, times, *rest).reshape(batch, heads * times, *rest)


def scaled_and_masked(q, k, v, mask):
    return (q @ k.mT / math.sqrt(8) + mask).softmax(-1, torch.float32).to(q.dtype) @ v


def scaled_queries(q, k, v, mask):
    return ((q * 0.3) @ k.mT - mask.clamp(-2)).softmax(-1) @ v


def filled(q, k, v, mask):
    return (q @ k.mT * 0.3).masked_fill(mask < -1, -math.inf).softmax(-1) @ v


def filled_then_edited(q, k, v, mask):
    scores = torch.where(mask > -1, q @ k.mT + mask[0], -3.0) * q[..., :1].abs() + 2
    return scores.masked_fill(mask > 1, 0.5).softmax(-1) @ v


def flat_batch(q, k, v, mask):
    slopes = k[..., 0].reshape(8, 1, 7).nan_to_num()
    scores = slopes.baddbmm(q.reshape(8, 5, 8), k.reshape(8, 7, 8).mT, beta=0.5, alpha=0.3)
    shares = (scores.view(2, 4, 5, 7) + mask).softmax(-1)
    return torch.bmm(shares.view(8, 5, 7), v.reshape(8, 7, 3))


def windows(q, k, v, mask):
    scores = (q @ k.mT).view(1, 2, 4, 5, 7) + mask[None]
    return scores.view(2, 4, 5, 7).softmax(-1) @ v


def shared_keys(q, k, v, mask):
    return torch.ops.aten._safe_softmax(q @ k[0, 0].mT + mask, -1) @ v[:, :1]


def attention_inputs():
    """One query sees no key, one only keys at the least float, and one a key that is NaN."""
    q, k, v = torch.randn(2, 4, 5, 8), torch.randn(2, 4, 7, 8), torch.randn(2, 4, 7, 3)
    mask = torch.randn(2, 1, 5, 7)
    mask[1, 0, 0], mask[1, 0, 1], mask[0, 0, 1:, 6] = -math.inf, LEAST, -math.inf
    mask[0, 0, 0, 6], k[0, 2, 6] = 0, math.nan
    return q, k, v, mask


@pytest.mark.parametrize(
    "model",
    [
        scaled_and_masked,
        scaled_queries,
        filled,
        filled_then_edited,
        flat_batch,
        windows,
        shared_keys,
    ],
)
def test_attention_is_fused(model):
    inputs = attention_inputs()
    steps = kernels(check(model, *inputs), *inputs)
    assert steps.count("attention") == 1 and "softmax" not in steps


def test_what_is_not_attention_is_left_alone():
    def others(q, k, v):
        shares, square = (q @ k.mT).softmax(-1), (q * 2) @ q.mT
        return [
            *(shares @ v, shares, (k @ k.mT).softmax(-2) @ v, (v @ v.mT).log_softmax(-1) @ v),
            (square * square[:, :, :1]).softmax(-1) @ q,
            (1 - k @ q.mT).softmax(-1) @ q,
            ((q + 1) @ k.mT * v[:, :, None, :, 0]).softmax(-1) @ v,
        ]

    inputs = torch.randn(2, 4, 5, 8), torch.randn(2, 4, 7, 8), torch.randn(2, 4, 7, 3)
    assert "attention" not in kernels(check(others, *inputs), *inputs)


@pytest.mark.parametrize("eager", [False, True])
def test_heads_are_neither_copied_nor_repeated(eager):
    def layer(q, k, v, mask):
        q, k, v = (x.view(2, 9, -1, 8).transpose(1, 2) for x in (q, k, v))
        attend = scaled_and_masked if eager else F.scaled_dot_product_attention
        heads = attend(q, repeat_heads(k, 3), repeat_heads(v, 3), mask)
        return heads.transpose(1, 2).reshape(2, 9, 48)

    inputs = [torch.randn(2, 9, width) for width in (48, 16, 16)]
    inputs += [torch.randn(2, 1, 9, 9)]
    assert kernels(check(layer, *inputs), *inputs) == ["attention"]


@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize("hidden", [-math.inf, LEAST, -1e9])
def test_a_long_cache_that_is_mostly_hidden(queries, hidden):
    """The last of the batch sees no key, so it gets zeros or the mean of all values."""
    q, k, v = torch.randn(4, 2, queries, 16), torch.randn(4, 1, 700, 16), torch.randn(4, 1, 700, 16)
    mask = torch.full((4, 1, queries, 700), hidden)
    mask[0, ..., :70], mask[1, ..., 330:333], mask[2, :, 0, ::300] = 0, 0, 0
    check(lambda *inputs: F.scaled_dot_product_attention(*inputs, enable_gqa=True), q, k, v, mask)


@pytest.mark.parametrize("empty", ["batch", "heads", "queries", "keys", "depth", "width"])
def test_empty_attention(empty):
    sizes = {"batch": 2, "heads": 2, "queries": 6, "keys": 3, "depth": 4, "width": 5, empty: 0}
    b, h, q, k, d, e = sizes.values()
    inputs = torch.randn(b, h, q, d), torch.randn(b, h, k, d), torch.randn(b, h, k, e)
    check(F.scaled_dot_product_attention, *inputs)


def rms_with_casts(x, w):
    wide = x.float()
    return w * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-2)).to(x.dtype)


def rms_of_a_sum(x, w):
    x = x + x.detach().view(3, 5, 24)
    return x / torch.sqrt(1e-2 + (x * x).sum(-1, keepdim=True) / 24) * w


def layer_norm_by_means(x, w):
    mean = x.mean(-1, keepdim=True)
    return w * ((x - mean) / torch.sqrt((x - mean).pow(2).mean(-1, keepdim=True) + 1e-2)) + w


def layer_norm_by_variance(x, w):
    variance = x.var(-1, keepdim=True, unbiased=False)
    return (x - x.mean(-1, keepdim=True)) * (variance + 1e-2) ** -0.5 * w + w


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.bfloat16, 0.02)])
@pytest.mark.parametrize(
    "model", [rms_with_casts, rms_of_a_sum, layer_norm_by_means, layer_norm_by_variance]
)
def test_a_norm_is_one_kernel(model, dtype, tolerance):
    inputs = (torch.randn(3, 5, 24) + 1).to(dtype), torch.randn(24).to(dtype)
    steps = kernels(check(model, *inputs, tolerance=tolerance), *inputs)
    assert steps[-1] == "normalize" and set(steps[:-1]) <= {"convert"}


def test_what_is_nearly_a_norm_keeps_its_values():
    def others(x, w):
        def scale(y, dim=-1):
            return (y.pow(2).mean(dim, keepdim=True) + 0.1).rsqrt()

        centred = x - x.mean(-1, keepdim=True)
        return [
            *(x * scale(x, 1), x * scale(x + 1), centred * scale(x), x / scale(x * 2)),
            centred / (x.var(-1, keepdim=True) + 0.1).sqrt(),
            x * (x.pow(2).sum(-1, keepdim=True) + 0.1).rsqrt(),
            (F.layer_norm(x, [6]) + w) * w,
            F.layer_norm(x, [6], eps=0.1) * w[:, None],
            F.layer_norm(x + w, [6], w) * w,
        ]

    check(others, torch.randn(2, 6, 6) + 1, torch.randn(6))


GELUS = [
    lambda x: 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x.pow(3.0)))),
    lambda x: x * 0.5 * (1.0 + torch.tanh(0.79788456 * x * (1 + 0.044715 * x * x))),
    lambda x: x * 0.5 * (1.0 + torch.erf(x / math.sqrt(2.0))),
]


@pytest.mark.parametrize(
    ("written", "form"), list(zip(GELUS, ["tanh", "tanh", "none"], strict=True))
)
def test_a_written_gelu_gives_the_bits_of_the_built_in(written, form):
    x = torch.linspace(-9, 9, 999)
    ours, built_in = check(
        lambda x: (written(x) * x.cos(), F.gelu(x, approximate=form) * x.cos()), x
    )(x)
    assert torch.equal(ours, built_in)


def test_what_is_nearly_a_gelu_keeps_its_values():
    def others(x):
        return [
            0.5 * x * (1 + torch.tanh(0.8 * (x + 0.044715 * x**3))),
            x * 0.51 * (1.0 + torch.erf(x / math.sqrt(2.0))),
            x * 0.501 * (1.0 + torch.tanh(x * 0.70710678)),
        ]

    check(others, torch.linspace(-4, 4, 99), tolerance=1e-6)
