"""Batch and instance norms."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def batch_norms(x):
    c = x[0, :, 0, 0]
    return [
        F.batch_norm(x, c, c.abs(), c * 2, c * 3, eps=0.1),
        F.batch_norm(x[..., 0, 0], c, c.abs()),
        aten._native_batch_norm_legit_no_training(x, c, None, c, c.abs(), 0.1, 0.2)[0],
        aten._native_batch_norm_legit_functional(x, c, c, c, c.abs(), False, 0.1, 0.2)[0],
        *(F.batch_norm(x, None, None, c, training=True), F.instance_norm(x, bias=c)),
    ]


CALLS = [batch_norms]
