"""What crosses from a forward graph to its backward graph. PyTorch runs both here."""

import copy

import pytest
import torch
from compiling import assert_near
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func

from tilework._torch.partition import partition


def saved_by(model, x, dynamic):
    saved = []

    def run(graph, _):
        return make_boxed_func(graph.forward)

    def note_saved(graph, _):
        saved.extend(graph.graph.output_node().args[0][1:])
        return run(graph, _)

    reference = copy.deepcopy(model)
    backend = aot_autograd(fw_compiler=note_saved, bw_compiler=run, partition_fn=partition)
    torch.compiler.reset()
    torch.compile(model, backend=backend, dynamic=dynamic)(x).square().sum().backward()
    reference(x).square().sum().backward()
    for expected, actual in zip(reference.parameters(), model.parameters(), strict=True):
        assert_near(expected.grad, actual.grad, 1e-4)
    return [node for node in saved if isinstance(node.meta["val"], torch.Tensor)]


@pytest.mark.parametrize("dynamic", [False, True])
def test_images_cross_channels_last_and_weights_as_they_are(dynamic):
    features = [nn.Conv2d(3, 5, 3, bias=False), nn.GroupNorm(1, 5), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*features, nn.Flatten(), nn.Linear(5 * 3 * 4, 7))
    saved = saved_by(model, torch.randn(2, 3, 8, 10), dynamic)
    computed = [node.meta["val"] for node in saved if node.op != "placeholder"]
    assert [tensor.shape[-1] for tensor in computed if tensor.dim() == 4] == [5] * 4
    assert all(tensor.shape[0] == 2 for tensor in computed)  # so none is a view of a weight
