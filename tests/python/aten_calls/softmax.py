"""Softmax and its gradients."""

import math

import torch

aten = torch.ops.aten


def softmax(x):
    masked = torch.where(x > 1, x, -math.inf)
    return [
        *(x.softmax(1), x.log_softmax(-1), x[0, 0, 0, 0].softmax(0)),
        *(aten._softmax(x, 0, False), aten._log_softmax(x, 2, False)),
        *(x.bfloat16().softmax(-1, torch.float32), masked.softmax(1)),
        *(aten._safe_softmax(masked, 1), aten._safe_softmax(masked, -1)),
    ]


def softmax_gradients(x):
    return [
        backward(x.sin(), forward(x, dim), dim, torch.float32)
        for forward, backward in [
            (torch.softmax, aten._softmax_backward_data),
            (torch.log_softmax, aten._log_softmax_backward_data),
        ]
        for dim in (1, -1)
    ]


CALLS = [softmax, softmax_gradients]
