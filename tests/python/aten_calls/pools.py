"""Pooling."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def pools(x):
    row = x[:, :, 0]
    return [
        *(F.max_pool2d(x, 2), F.max_pool2d(x[0], (2, 3), 2, 1, (2, 1), ceil_mode=True)),
        *(F.max_pool2d(x, 3, 1, return_indices=True)[0], F.max_pool1d(row, 3, 2, 1)),
        *(F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 2, 2, 1, True, False)),
        *(F.avg_pool2d(x, (2, 5), 1, (0, 2), divisor_override=3), F.avg_pool1d(row, 2)),
        *(F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, (3, None))),
        *(aten._adaptive_avg_pool2d(x, [8, 9]), F.adaptive_avg_pool1d(row, 3)),
        *(F.adaptive_max_pool2d(x, (2, 3)), F.adaptive_avg_pool2d(x, (5, 7))),
        F.avg_pool3d(x[:0, None], 2),
    ]


CALLS = [pools]
