"""What the tests of torch_ttnn share."""

import contextlib

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

import torch_ttnn

CARRYING = {
    *("as_strided", "detach", "empty", "empty_strided", "permute", "alias", "view", "_unsafe_view"),
    *("transpose", "t", "select", "random_"),
}


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def strictly(model, dynamic=None, **options):
    options = torch_ttnn.TorchTtnnOption(allow_fallback=False, **options)
    return torch.compile(model, backend=torch_ttnn.backend, options=options, dynamic=dynamic)


@contextlib.contextmanager
def pytorch_computes(*names):
    """Exactly these ops, beside those that only carry tensors."""
    with profile(activities=[ProfilerActivity.CPU]) as watch:
        yield
    ran = {event.name for event in watch.events() if event.name.startswith("aten::")}
    assert {name.removeprefix("aten::") for name in ran} - CARRYING == set(names)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
