"""Convolutions."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def convolutions(x):
    w, row = x[:, :, :3, :2], x[:, :, 0]
    return [
        *(F.conv2d(x, w), F.conv2d(x[0], w, padding="same"), F.conv2d(x, w, padding="valid")),
        F.conv2d(x, w[:, :2], x[:, 0, 0, 0], (2, 1), (0, 3), (1, 2), 2),
        aten.convolution(x, w, None, [2], [1], [1], False, [0], 1),
        F.conv1d(row, w[..., 0], None, 2, 1, 2),
    ]


CALLS = [convolutions]
