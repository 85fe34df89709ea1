"""Matrix products."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def products(x):
    a, v = x[0, 0], x[0, 0, 0]
    return [
        *(x @ x.mT, x @ a.T, a @ x.mT, x @ v, v @ x.mT, v @ v, a.mm(a.T), x[0].bmm(x[1].mT)),
        *(F.linear(x, a), F.linear(v, a, a[:, 0]), F.linear(x, v), x[..., :0] @ a.T[:0]),
        *(torch.addmm(v, a.T, a), torch.addmm(v[:, None], a.T, a, beta=2, alpha=0.5)),
    ]


CALLS = [products]
