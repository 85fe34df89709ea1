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


def batch_norms_with_all_results(x):
    weight, bias, mean, variance = (x[0, :, 0, i].abs() for i in range(4))
    tensors = weight, bias, mean, variance
    return [
        aten._native_batch_norm_legit_functional(x, *tensors, True, 0.3, 0.01),
        aten._native_batch_norm_legit_functional(x[..., 0], *tensors, False, 0.3, 0.01),
        aten._native_batch_norm_legit.no_stats(x[..., 0], None, bias, True, 0.1, 0.01),
        aten._native_batch_norm_legit_no_training(x, *tensors, 0.1, 0.01),
        aten.native_batch_norm(x[..., None], weight, None, None, None, True, 0.1, 0.01),
        aten._batch_norm_no_update(x, *tensors, 0.1, 0.01),
        aten._batch_norm_with_update_functional(x, *tensors, 0.2, 0.01),
    ]


def batch_norm_gradients(x):
    weight, *statistics = (x[0, :, 0, i].abs() + 0.5 for i in range(5))
    backward, gradient = aten.native_batch_norm_backward, x.sin()
    return [
        backward(gradient, x, weight, *statistics, True, 0.01, [True] * 3),
        backward(gradient, x, weight, *statistics, False, 0.01, [True] * 3),
        backward(gradient, x, *[None] * 3, *statistics[2:], True, 0.1, [True, False, False])[0],
    ]


CALLS = [batch_norms, batch_norms_with_all_results, batch_norm_gradients]
