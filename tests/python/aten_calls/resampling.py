"""Resizing and sampling images."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def resizes(x):
    return [
        *(F.interpolate(x, scale_factor=(2, 3)), F.interpolate(x, size=(5, 14))),
    ]


CALLS = [resizes]
