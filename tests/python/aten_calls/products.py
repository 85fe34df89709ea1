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


def vector_products(x):
    a, v, u = x[0, 0], x[0, 0, 0], x[1, 0, :, 0]
    return [
        *(a.mv(v), a.T @ u, v.dot(v), v.vdot(a[1]), torch.outer(u, v), a[:, :0].mv(v[:0])),
        *(torch.addmv(u, a, v), torch.addmv(u[0], a, v, beta=-1, alpha=3)),
    ]


def batched_products(x):
    a, b, term = x[0], x[1].mT, x[0, :, :1, :5]
    wide = x.reshape(2, 1, 2, 1, 2, 1, 5, 7)
    return [
        *(torch.baddbmm(term, a, b), torch.baddbmm(term[0, 0], a, b, beta=0.5)),
        *(torch.baddbmm(term / 0, a, b, beta=0, alpha=0.125), wide @ wide.transpose(0, 1).mT),
        *(torch.addbmm(term[0], a, b), torch.addbmm(term[1], a, b, beta=2, alpha=-1)),
    ]


def integer_products(x):
    big, small = (x * 1e9).long(), (x * 20).to(torch.int8)
    return [
        *(
            big @ big[0].mT,
            small @ small.mT,
            big[0, 0] @ big[0, 0, 0],
            big[..., :0] @ big.mT[0, 0, :0],
        ),
        torch.addmm(big[0, 0, 0], big[0, 0].T, big[0, 1], beta=3, alpha=2**40 + 1),
        aten._int_mm(small[0, 0], small[1, 1].T),
    ]


def grouped_products(x):
    whole = x.flatten()[:256].round().bfloat16()
    ends = torch.tensor([3, 3, 8], dtype=torch.int32)
    return [aten._grouped_mm(whole[:64].view(8, 8), whole[64:].view(3, 8, 8).mT, ends)]


CALLS = [grouped_products, products, vector_products, batched_products, integer_products]
