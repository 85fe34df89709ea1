"""Compiling a function or a module, and comparing it with PyTorch by an error bound."""

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

import forge


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def assert_near(expected, actual, tolerance=1e-5):
    """Floats within `tolerance` of the largest finite value, and all else exactly."""
    expected = expected.detach()
    finite = expected[expected.isfinite()] if expected.is_floating_point() else torch.empty(0)
    scale = finite.abs().max().item() if finite.numel() else 0.0
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=True)


def assert_follows(model, compiled, *inputs, tolerance=1e-5):
    actual = compiled(*inputs)
    with torch.no_grad():
        expected = [leaf for leaf in tree_leaves(model(*inputs)) if leaf is not None]
    for wanted, got in zip(expected, actual, strict=True):
        assert_near(wanted, got, tolerance)


def check(model, *inputs, tolerance=1e-5):
    """Compile a module or a function, compare it with PyTorch, and return the compiled model."""
    model = (model if isinstance(model, nn.Module) else Apply(model)).eval()
    compiled = forge.compile(model, list(inputs))
    assert_follows(model, compiled, *inputs, tolerance=tolerance)
    return compiled


def norm(channels, kind=nn.BatchNorm2d):
    """A batch norm whose statistics and weights all matter."""
    layer = kind(channels)
    for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(tensor, 0.5, 1.5)
    return layer


def kernels(compiled, *inputs):
    return [step.kernel for step in compiled.program.profile(*inputs)]
