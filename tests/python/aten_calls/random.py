"""Random ops, where their values are certain."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def dropouts(x):
    return [
        *(F.dropout(x, 0.5, False), F.dropout2d(x, 0.5, False), F.alpha_dropout(x, 0.5)),
        *(F.dropout(x, 1.0), F.feature_alpha_dropout(x, 1.0, True), F.dropout(x, 0.0)),
        *(*aten.native_dropout(x, 1.0, True), *aten.native_dropout(x, 0.5, False)),
        aten.native_dropout_backward(x, x > 0, 1.25),
    ]


def certain_draws(x):
    only_largest = (x[0, 0] == x[0, 0].amax(1, True)).float()
    return [
        *(torch.rand(9).floor(), torch.rand_like(x).floor(), aten.uniform(x, 3, 4).floor()),
        *(torch.randn(3) < 9, torch.randn_like(x) < 9, aten.exponential(x) > 0),
        *(torch.normal(x, 0), aten.normal_functional(x, 2, 0), (x > 0).float().bernoulli()),
        *(torch.randint(4, 5, (3,)), torch.randint_like(x, 1), aten.random.to(x, 1)),
        *(torch.randperm(50).sort()[0], only_largest.multinomial(1)),
        only_largest.multinomial(9, replacement=True),
    ]


CALLS = [dropouts, certain_draws]
