"""What a compiled model shows about a card. tests/c/test_card_plan.c checks the plans' values."""

import pytest
import torch
import torch.nn.functional as F
from compiling import Apply
from torch import nn

import forge
import tilework

MiB = 2**20


@pytest.fixture(autouse=True)
def n150(monkeypatch):
    monkeypatch.setenv("TILEWORK_CARD", "n150")


def blank(*shape, dtype=torch.float32):
    """Takes no memory, and compiling reads no value."""
    return torch.zeros((), dtype=dtype).expand(shape)


def plan(model, *inputs):
    model = model if isinstance(model, nn.Module) else Apply(model)
    return forge.compile(model.eval(), list(inputs)).program


def work(program):
    """The calls between setting up and freeing."""
    chores = ("from_torch", "prepare_conv_weights", "prepare_conv_bias", "deallocate")
    names = [step.op.removeprefix("ttnn.") for step in program.card_steps()]
    return [name for name in names if name not in chores]


def notes(program):
    return [step.note for step in program.card_steps() if step.note]


def test_a_pointwise_weight_is_a_matrix_not_a_tile_for_each_value():
    program = plan(nn.Conv2d(960, 1280, 1), blank(1, 960, 1, 1))
    assert 960 * 1280 * 4 <= program.memory().dram_peak < 1.2 * 960 * 1280 * 4
    assert [name for name in work(program) if name != "reshape"] == ["conv2d"]


def test_a_weight_that_is_read_many_times_is_stored_once():
    conv = nn.Conv2d(256, 256, 3, padding=1)
    once, often = (plan(nn.Sequential(*[conv] * count), blank(1, 256, 4, 4)) for count in (1, 9))
    assert work(often).count("conv2d") == 9
    assert often.memory().dram_peak < 1.1 * once.memory().dram_peak


def test_activations_are_freed_after_their_last_use():
    def chain(x):
        for _ in range(10):
            x = x.tanh()
        return x

    assert plan(chain, blank(1024, 768)).memory().dram_peak == 2 * 1024 * 768 * 4


def classifier():
    return nn.Sequential(
        nn.Conv2d(3, 64, 7, 2, 3),
        nn.BatchNorm2d(64),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(64, 70, 3, padding=2, dilation=2, groups=2),
        nn.Conv2d(70, 70, 5, groups=70),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(70, 10),
    )


@pytest.mark.parametrize(
    "shape",
    [(1, 3, 33, 47), (256, 3, 224, 224), (1031, 3, 224, 224), (2, 3, 2160, 3840), (2, 3, 20, 4000)],
)
def test_any_batch_and_size_fits_with_real_ops(shape):
    program = plan(classifier(), blank(*shape))
    memory = program.memory()
    assert 0 < memory.l1_peak <= memory.l1_size
    assert not any(step.estimate for step in program.card_steps())
    assert notes(program) == ["casts float32 to bfloat16", "casts bfloat16 to float32"]


def test_a_bfloat16_model_keeps_its_folded_weights_in_bfloat16():
    program = plan(classifier().bfloat16(), blank(1, 3, 64, 64, dtype=torch.bfloat16))
    assert {step.dtype for step in program.card_steps()} == {"bfloat16"}


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (torch.relu, (2**26,)),
        (torch.sum, (2**26,)),
        (lambda x: x.exp() + 1, (2**13, 2**13, 1, 1)),
        (lambda x: x.permute(7, 6, 5, 4, 3, 2, 1, 0) * 2, (2, 16, 16, 16, 16, 16, 16, 2)),
    ],
)
def test_thin_shapes_are_not_blown_up_by_tiles(function, shape):
    program = plan(function, blank(*shape))
    assert program.memory().dram_peak <= 12 * 256 * MiB
    assert not any(step.estimate for step in program.card_steps())


def test_narrowed_types_are_reported():
    program = plan(lambda ids, x: x.masked_fill(ids > 1, 0), blank(4, dtype=torch.int64), blank(4))
    assert "casts int64 to int32" in notes(program)
    assert {step.dtype for step in program.card_steps()} <= {"int32", "bfloat16", "float32"}


@pytest.mark.parametrize(
    ("function", "shapes", "reason"),
    [
        (lambda x: x.logcumsumexp(1), [(4, 5)], "only sums and products"),
        (F.conv2d, [(1, 3, 16, 16), (4, 3, 12, 12)], "not constants"),
        (lambda x: F.max_pool2d(x, 2), [(1, 64, 2, 2**20)], "Out of Memory"),
    ],
)
def test_what_no_op_can_do_is_an_estimate(function, shapes, reason):
    steps = plan(function, *(blank(*shape) for shape in shapes)).card_steps()
    (estimate,) = [step for step in steps if step.estimate]
    assert reason in estimate.note


@pytest.mark.parametrize(
    ("shape", "axis"), [((2, 32, 90, 120), 3), ((64, 96, 128), 1), ((4096, 128), 1)]
)
def test_a_running_sum_pads_no_axis_of_one_to_a_tile(shape, axis):
    x = blank(*shape)
    assert plan(lambda x: x.cumsum(axis), x).memory().dram_peak < 6 * x.numel() * 4


def test_empty_tensors_take_no_memory():
    assert plan(lambda x: x.relu() + 1, blank(0, 5)).memory().dram_peak == 0


def test_a_model_too_large_names_its_line_and_may_fit_another_card(monkeypatch):
    class Gram(nn.Module):
        def forward(self, x):
            return (x @ x.T).exp().sum()

    model, inputs = Gram(), blank(45000, 8)
    with pytest.raises(tilework.OutOfMemory, match=r"(?s)n150.*45000, 45000.*test_card_plan\.py:"):
        plan(model, inputs)
    monkeypatch.setenv("TILEWORK_CARD", "p150")
    memory = plan(model, inputs).memory()
    assert memory.card == "p150" and 2 * 45000**2 * 4 <= memory.dram_peak < memory.dram_size
