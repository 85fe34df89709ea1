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


def transposed_convolutions(x):
    w, bias = x.reshape(4, 2, 5, 7)[:, :, :3, :2], x[0, :, 0, 0]
    return [
        F.conv_transpose2d(x, w, bias[:2]).relu(),
        F.conv_transpose2d(x[0], w, bias, (2, 3), (1, 0), (1, 2), 2, (1, 2)),
        F.conv_transpose1d(x[:, :, 0], w[..., 0], bias[:2], 2, 1, 1),
        aten._convolution(x, w, None, [2, 2], [0, 1], [1, 1], True, [1, 0], 1, *[False] * 4),
    ]


def volumes(x):
    video = x.reshape(1, 2, 4, 5, 7)
    w = x.reshape(2, 2, 2, 5, 7)[..., :3, :2]
    return [
        F.conv3d(video, w, x[:, 0, 0, 0], (2, 1, 2), (1, 0, 1)),
        F.conv3d(video[0], w[:, :1], padding="same", dilation=(3, 1, 1), groups=2),
        F.conv_transpose3d(video, w, x[0, :, 0, 0], (3, 1, 2), 1, (2, 0, 1), 2),
    ]


def convolution_gradients(x):
    w, y = x[:, :, :3, :2], x[:, 1:3, 1:4, :4]
    geometry = [2, 2], [1, 1], [1, 1], False, [0, 0], 1
    return aten.convolution_backward(y, x, w, [2], *geometry, [True] * 3)


CALLS = [convolutions, transposed_convolutions, volumes, convolution_gradients]
