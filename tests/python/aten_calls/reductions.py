"""Reductions and scans."""

import torch

aten = torch.ops.aten


def reductions(x):
    return [
        *(x.sum(), x.sum((1, 3)), x.mean(-1, keepdim=True), x.mean((2, 3)), x.prod(1)),
        *(x.amax((0, 2)), x.amin(1, keepdim=True), x.max(), x.max(1)[0], x.min(2, True).values),
        *((x > 0).sum(1), x.sum(1, dtype=torch.float16), x[0, 0, 0, 0].sum(0), x[:, :0].sum(1)),
        *(x.cumsum(1), x.cumprod(-1), (x > 0).cumsum(2), x[0, 0, 0, 0].cumsum(0)),
        *(x.softmax(1), x.log_softmax(-1), x[0, 0, 0, 0].softmax(0)),
        *(aten._softmax(x, 0, False), aten._log_softmax(x, 2, False)),
    ]


CALLS = [reductions]
