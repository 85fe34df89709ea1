"""Attention, its gradient, and PyTorch's fused layers."""

import math

import torch
import torch.nn.functional as F

aten = torch.ops.aten
attend = F.scaled_dot_product_attention
flash = aten._scaled_dot_product_flash_attention_for_cpu
flash_backward = aten._scaled_dot_product_flash_attention_for_cpu_backward


def attention(x):
    q, k, v = x * 0.5, x[:, :, 1:].sin(), x[:, :, :4, :3].cos()
    terms = x[0, 0, :, :4]
    return [
        *(attend(q, k, v), attend(q, k, v, scale=0.1), attend(q, k, v, is_causal=True)),
        *(attend(q, k, v, terms), attend(q, k, v, terms > 1), attend(q, k, v, x[:, :1, :1, :4])),
        *(attend(q[0], k[0], v[0], x[0, :, :, :4]), attend(q[0, 0], k[0, 0], v[0, 0], terms)),
        *(attend(q[:, None], k, v[:1], terms), attend(q[:, :1], k, v), attend(q, k[0, 0], v)),
        attend(q, k[:, :2], v[:, :2], enable_gqa=True),
        attend(q, k[:, :2], v[:, :1], is_causal=True, enable_gqa=True),
    ]


def flash_attention(x):
    q, k, v = x * 0.5, x[:, :, 1:].sin(), x[:, :, :4].cos()
    mask = torch.where(x[:, :1, :, :4] > 1, 0.5, -math.inf)
    results = []
    for heads, causal, options in [(4, False, {"attn_mask": mask}), (2, True, {"scale": 0.3})]:
        operands = q, k[:, :heads], v[:, :heads]
        saved = flash(*operands, 0.0, causal, **options)
        results += [*saved, *flash_backward(x, *operands, *saved, 0.0, causal, **options)]
    return results


def fused_layers(x):
    flat, tokens = x.reshape(-1).sin() * 0.5, x[:, 0, :, :6]
    square, row = flat[:36].reshape(6, 6), flat[40:46]
    weights = flat[50:158].reshape(18, 6), flat[160:178], square, row
    padding = torch.cat([x[:, 0, :1, 0] > 100, x[:, 0, 1:, 0] > 0], 1)
    others = x[:, 1, :, :6], x[:, 2, :, :6]
    layer = row + 1, row, row - 1, -row, flat[:54].reshape(9, 6), flat[:9]
    layer += flat[60:114].reshape(6, 9), row
    heads, encoder = aten._native_multi_head_attention, aten._transformer_encoder_layer_fwd
    return [
        *heads(tokens, *others, 6, 2, *weights),
        heads(tokens, tokens, tokens, 6, 3, *weights, padding, False, True, 1)[0],
        encoder(tokens, 6, 2, *weights, True, True, 1e-3, *layer),
        encoder(tokens, 6, 3, *weights, False, False, 1e-5, *layer, padding, 1),
    ]


CALLS = [attention, flash_attention, fused_layers]
