"""Data-parallel torch_ttnn."""

import pytest
import torch
from torch import nn

import tilework
import torch_ttnn


def compiled(model, mesh):
    torch._dynamo.reset()
    options = torch_ttnn.TorchTtnnOption(device=mesh, data_parallel=True)
    return torch.compile(model, backend=torch_ttnn.backend, options=options)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
        self.attention = nn.MultiheadAttention(8, 2)
        self.token = nn.Parameter(torch.randn(1, 1, 8))

    def forward(self, images, scales):
        rows = self.stem(images).view(len(images), 8, -1).transpose(1, 2)
        rows = torch.cat([self.token.expand(len(images), -1, -1), rows], 1).transpose(0, 1)
        return self.attention(rows, rows, rows, need_weights=False)[0].softmax(-1) * scales


@torch.no_grad()
@pytest.mark.filterwarnings("error::tilework.PortabilityWarning")
def test_each_chip_takes_its_share_of_the_batch(mesh):
    model, inputs = Network().eval(), (torch.randn(24, 3, 6, 6), torch.rand(24, 1))
    on_mesh = compiled(model, mesh)
    with tilework.record() as run:
        torch.testing.assert_close(on_mesh(*inputs), model(*inputs), atol=1e-5, rtol=1e-4)
    (plan,) = (chip for chip in run.chips if chip.is_plan)
    assert len(run.ops) == 8 * len(plan.ops)
    shapes = {op.inputs[0].shape for op in plan.ops if op.uploaded}
    assert (3, 3, 6, 6) in shapes
    assert (24, 3, 6, 6) not in shapes


@torch.no_grad()
@pytest.mark.parametrize(
    ("function", "batch", "reason"),
    [
        (lambda x: x - x.mean(0), 16, "mean"),
        (lambda x: x.softmax(0), 16, "softmax"),
        (lambda x: x @ x.T, 16, "mm"),
        (lambda x: x.T.reshape(-1, 5), 16, "view"),
        (lambda x: x + torch.arange(len(x))[:, None], 16, "add"),
        (lambda x: x / len(x), 16, "div"),
        (lambda x: x + 1, 6, "a batch of 6"),
    ],
)
def test_what_cannot_be_split_runs_whole_and_says_why(mesh, function, batch, reason):
    x = torch.randn(batch, 5)
    with pytest.warns(tilework.PortabilityWarning, match=f"runs this graph whole.*{reason}"):
        torch.testing.assert_close(compiled(function, mesh)(x), function(x))
