"""Resizing and sampling images, and pooling volumes."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def resizes(x):
    row, volume = x[:, :, 0], x[None]
    return [
        *(F.interpolate(x, scale_factor=(2, 3)), F.interpolate(x, size=(5, 14))),
        *(F.interpolate(x, (3, 11)), F.interpolate(x, scale_factor=1.7), F.interpolate(row, 9)),
        *(F.interpolate(x, (8, 4), mode="nearest-exact"), F.interpolate(volume, (3, 4, 9))),
        *(F.interpolate(row, 12, mode="linear"), F.interpolate(x, (9, 4), mode="bicubic")),
        F.interpolate(x, scale_factor=(1.5, 0.6), mode="bilinear"),
        F.interpolate(x, (9, 1), mode="bilinear", align_corners=True),
        F.interpolate(volume, (3, 4, 9), mode="trilinear"),
        F.interpolate(x, (2, 9), mode="bilinear", antialias=True),
        F.interpolate(x, scale_factor=0.7, mode="bicubic", antialias=True),
    ]


def resize_gradients(x):
    return [
        aten.upsample_nearest2d_backward(x, [5, 7], [2, 4, 3, 9]),
        aten.upsample_bilinear2d_backward(x, [5, 7], [2, 4, 3, 4], False),
        aten.upsample_bicubic2d_backward(x, [5, 7], [2, 4, 8, 3], True),
        aten.upsample_linear1d_backward(x[0], [7], [4, 5, 3], False, 2.5),
        aten.upsample_nearest3d_backward(x[None], [4, 5, 7], [1, 2, 2, 2, 3]),
    ]


def grids(x):
    grid = x[..., :2].tanh() * 1.2
    return [
        F.grid_sample(x, grid, align_corners=False),
        F.grid_sample(x, grid, "nearest", "border", align_corners=True),
    ]


def volume_pools(x):
    return [
        *(F.avg_pool3d(x, 2), F.avg_pool3d(x[None], (2, 3, 3), 2, 1, True, False)),
        *(F.avg_pool3d(x, 3, 1, divisor_override=5), F.adaptive_avg_pool3d(x, (3, 2, 4))),
        *F.max_pool3d(x[None], (2, 3, 2), 2, 1, (2, 1, 1), ceil_mode=True, return_indices=True),
        F.max_pool3d(x, 2),
    ]


CALLS = [resizes, resize_gradients, grids, volume_pools]
