"""Reductions, scans, ordering and losses."""

import math

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def reductions(x):
    return [
        *(x.sum(), x.sum((1, 3)), x.mean(-1, keepdim=True), x.mean((2, 3)), x.prod(1)),
        *(x.amax((0, 2)), x.amin(1, keepdim=True), x.max(), x.max(1)[0], x.min(2, True).values),
        *((x > 0).sum(1), x.sum(1, dtype=torch.float16), x[0, 0, 0, 0].sum(0), x[:, :0].sum(1)),
        *(x.cumsum(1), x.cumprod(-1), (x > 0).cumsum(2), x[0, 0, 0, 0].cumsum(0)),
    ]


def statistics(x):
    point, nothing, whole = x[0, 0, 0, 0], x[:, :0], x[0].long()
    finite = x.clamp(-9, 9)  # PyTorch's running mean turns an infinity into a NaN
    return [
        *(x.var(), x.var(1, False), x.std((0, 3), correction=0.5), point.var(correction=0)),
        *(*torch.var_mean(finite, 2, keepdim=True), *torch.std_mean(finite, (1, 2))),
        *(torch.linalg.vector_norm(x, p, (1, 3)) for p in (0, 1, 2, 3, -1.5, math.inf, -math.inf)),
        *(aten.norm(x), torch.linalg.vector_norm(nothing, dim=1), torch.linalg.vector_norm(point)),
        *(x.logsumexp((1, 2)), (x * 100).logsumexp(0), nothing.logsumexp(1), whole.logsumexp(1)),
        *(x.any(), (x > 2).any(1), (x > -2).all((0, 2), True), aten.any.dims(x.relu(), [])),
        *(nothing.any(1), nothing.all(), whole.byte().all(0), x.logcumsumexp(2)),
        *(torch.isin(whole, whole[0, 0]), torch.isin(whole, 1, invert=True), torch.isin(2, whole)),
        *(
            torch.cdist(finite[0], finite[0, 0], 1),
            torch.cdist(finite, finite),
            F.pdist(finite[0, 0]),
        ),
    ]


def ordering(x):
    tied, point = x.round(), x[0, 0, 0, 0]
    return [
        *(tied.argmax(), tied.argmin(1), x.argmax(keepdim=True), point.argmax(0), x[:0].argmax(1)),
        *(*tied.max(2), *tied.min(-1, True), *point.max(0), *(x > 0).max(1), *point.sort()),
        *(*tied.sort(stable=True, dim=1, descending=True), x.argsort(2), *x[:, :0].sort(1)),
        *(*x.topk(3), *x.topk(2, 1, largest=False), *x.topk(0), *x.kthvalue(2, 1)),
        *(x.median(), *tied.median(1), *tied.cummax(3), *tied.cummin(1), *point.cummax(0)),
    ]


def likelihoods(x):
    classes, weights = x[:, 0].argsort(-1) % 4, x[0, :, 0, 0].abs()
    rows, labels, one = x[0, :, :, 0].T, classes[0, :, 0], x[0, 0, 0, 0]
    results = [
        F.nll_loss(x, classes),
        F.cross_entropy(x, classes),
        aten.nll_loss(rows[0], labels[0]),
    ]
    for reduction, weight in enumerate((weights, weights, None)):
        for forward, backward, given in (
            (aten.nll_loss_forward, aten.nll_loss_backward, (rows, labels)),
            (aten.nll_loss2d_forward, aten.nll_loss2d_backward, (x, classes)),
        ):
            loss, total = forward(*given, weight, reduction, 2)
            results += [loss, total, backward(loss + one, *given, weight, reduction, 2, total)]
    return results


CALLS = [reductions, statistics, ordering, likelihoods]
