"""Layer and group norms."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def norms(x):
    c, w = x[0, :, 0, 0], x[0, 0, 0]
    return [
        *(F.layer_norm(x, (7,), w, -w), F.layer_norm(x, (5, 7), eps=0.5)),
        aten.native_layer_norm(x, [7], None, w, 0.1)[0],
        F.group_norm(x, 2, c, -c),
    ]


CALLS = [norms]
