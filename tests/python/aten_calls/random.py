"""Random ops, where their values are certain."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def dropouts(x):
    return [
        *(F.dropout(x, 0.5, False), F.dropout2d(x, 0.5, False), F.alpha_dropout(x, 0.5)),
    ]


CALLS = [dropouts]
