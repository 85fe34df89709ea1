"""Ops that are spelled out in other ops: complex numbers, rare layers and their gradients."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from compiling import Apply, assert_near, check
from dynamo_support import fresh_dynamo, strictly  # noqa: F401
from torch import nn

import forge
import tilework


def rotate(x, angles):
    turns = torch.polar(torch.ones_like(angles), angles)[:, None] * 0.5
    return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turns).flatten(-2)


def test_complex_arithmetic():
    def arithmetic(a, b):
        z, w = torch.complex(a, b), b[0] * 1j + 2
        results = [z / w - a, z.conj().mT @ z, torch.cat([z[1:], a]).sum(0), (z * 0.3).exp() ** 2]
        return *map(torch.view_as_real, results), z.abs(), z.angle(), z.conj().imag

    check(arithmetic, torch.randn(3, 4), torch.randn(3, 4))


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", torch.randn(4, dtype=torch.complex64))

    def forward(self, x):
        return torch.view_as_real(torch.view_as_complex(x) * self.turns)


def test_a_complex_buffer_is_followed():
    model, x = Rotary(), torch.randn(4, 2)
    compiled = check(model, x)
    model.turns.mul_(1j)
    assert_near(model(x), compiled(x)[0])


def test_complex_numbers_need_no_fallback():
    x, angles = torch.randn(5, 2, 8), torch.randn(5, 4)
    assert_near(rotate(x, angles), strictly(rotate)(x, angles))


def test_complex_inputs_and_outputs_are_refused():
    z = torch.ones(2, dtype=torch.complex64)
    for function, sample in ((torch.abs, z), (torch.fft.rfft, torch.ones(4))):
        with pytest.raises(NotImplementedError, match=r"is complex; .* torch\.view_as_real"):
            check(function, sample)


def test_fourier_transforms():
    def transforms(x, long):
        return [
            torch.fft.fftn(x, dim=(0, 2)).real,
            torch.fft.irfft(torch.fft.rfft(x, dim=1, norm="ortho") * x[:, :3], 7, 1),
            torch.view_as_real(torch.fft.rfft(long)),
        ]

    check(transforms, torch.randn(3, 4, 5), torch.randn(2, 1500))
    with pytest.raises(NotImplementedError, match="no prime factor above 4096"):
        check(lambda x: torch.fft.rfft(x).real, torch.ones(4099))


def test_a_singular_matrix_fails_the_run(tmp_path):
    compiled = check(torch.linalg.inv, torch.eye(3))
    compiled.program.save(tmp_path / "inverse.twp")
    checked = check(lambda x: torch.linalg.inv_ex(x, check_errors=True)[0], torch.eye(3))
    for program in (compiled, checked, tilework.load(tmp_path / "inverse.twp")):
        with pytest.raises(ValueError, match="singular"):
            program(torch.ones(3, 3))


def test_an_inverse_needs_no_fallback():
    inverse = strictly(lambda x: torch.linalg.inv(x * 2) + 1)
    assert_near(torch.eye(3) / 2 + 1, inverse(torch.eye(3)))
    with pytest.raises(torch.linalg.LinAlgError, match="singular"):
        inverse(torch.ones(3, 3))


def test_counts_and_ranks():
    def counts(x, whole):
        return [
            *(x.nanmedian(), *x.nanmedian(0), whole.mode(1, True).values),
            *(torch.nonzero_static(whole, size=50), whole.float().histc(4)),
            torch.linspace(4.3, whole[0, 0] - 9, 7, dtype=torch.int64),
        ]

    x = torch.randn(6, 7)
    x[1:3, 2:5] = math.nan
    check(counts, x, torch.randint(4, (6, 7)))


@pytest.mark.parametrize(
    ("function", "flag"), [(F.batch_norm, "training"), (F.instance_norm, "use_input_stats")]
)
def test_running_statistics_move_outside_training(function, flag):
    def normalize(*tensors):
        return function(*tensors, **{flag: True})

    ours = [torch.randn(4, 3, 5), torch.randn(3), torch.rand(3)]
    theirs = copy.deepcopy(ours)
    (result,) = forge.compile(Apply(normalize), ours)(*ours)
    for wanted, got in zip([normalize(*theirs), *theirs], [result, *ours], strict=True):
        assert_near(wanted, got)


def pools(x, _):
    return [
        *(F.avg_pool3d(x, 2, 1, 1), F.adaptive_avg_pool3d(x, (2, 3, 2)), F.max_pool3d(x, 2, 1)),
        *(F.adaptive_max_pool3d(x, (2, 3, 2)), F.adaptive_max_pool2d(x[0], (3, 2))),
    ]


def grids(x, grid):
    plane = x[:, :, 0], grid[:, 0, ..., :2]
    return [
        F.grid_sample(x, grid, "nearest", "border", align_corners=True),
        F.grid_sample(*plane, padding_mode="reflection", align_corners=False),
    ]


def others(x, grid):
    rows, few = x[0, 0, :, :, :3].flatten(0, 1), grid[0, 0, 0]
    return [
        *(torch.cdist(rows, few, 3), F.pdist(rows), F.bilinear(rows[:2], few, x[0, :, :, :3, 0])),
        *(rows.masked_scatter(rows > 0, x), F.rrelu(x), x.sgn() * x),
        *(rotate(x[0, 0, ..., :4] * 2, x[0, 1, :, 0, :2]), torch.fft.rfft(rows).abs()),
        torch.linalg.solve_triangular(rows[:3], few.mT, upper=False, unitriangular=True),
    ]


@pytest.mark.parametrize("function", [pools, grids, others])
def test_gradients(function):
    ours = [torch.randn(shape, requires_grad=True) for shape in ((1, 2, 3, 4, 5), (1, 2, 3, 2, 3))]
    theirs = copy.deepcopy(ours)
    compiled = forge.compile(Apply(function), ours, training=True)
    results = function(*theirs), compiled(*ours)
    for outputs in results:
        sum(output.sin().sum() for output in outputs).backward()
    compiled.backward()
    for wanted, got in zip(*results, strict=True):
        assert_near(wanted, got.detach())
    for wanted, got in zip(theirs, ours, strict=True):
        assert (wanted.grad is None) == (got.grad is None)
        if wanted.grad is not None:
            assert_near(wanted.grad, got.grad, 1e-4)
