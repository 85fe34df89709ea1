"""Attention."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def attention(x):
    return [
        F.scaled_dot_product_attention(x, x * 2, x.relu()),
        F.scaled_dot_product_attention(x, x, x, scale=0.1),
    ]


CALLS = [attention]
