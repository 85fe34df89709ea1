"""What element-wise ops, reductions and losses refuse, and where they must be exact."""

import math

import pytest
import torch
import torch.nn.functional as F
from compiling import Apply, check

import forge
from tilework import _C


def compiled(function, *inputs):
    return forge.compile(Apply(function).eval(), list(inputs))


@pytest.mark.parametrize("divide", [torch.floor_divide, torch.remainder, torch.fmod])
def test_an_integer_division_by_zero_fails_that_run_alone(divide):
    x, divisors = torch.tensor([7, -7, 0]), torch.tensor([2, -3, 5])
    model = check(divide, x, divisors)
    with pytest.raises(ValueError, match="integer division by zero"):
        model(x, x)
    assert torch.equal(model(x, divisors)[0], divide(x, divisors))


def test_an_assertion_on_a_tensor_is_checked_at_each_run():
    def root(x):
        torch._assert_async((x >= 0).all(), "100%s negative" + "é" * 300)
        return x.sqrt()

    model = check(root, torch.ones(3))
    with pytest.raises(ValueError, match="assertion of the model failed: 100%s negative"):
        model(torch.tensor([1.0, -1.0, 1.0]))


def test_a_class_out_of_range_fails_the_loss_and_its_gradient():
    def gradient(x, classes):
        return torch.ops.aten.nll_loss_backward(x[0, 0], x, classes, None, 2, -100, x[0, 0])

    x = torch.randn(3, 4)
    for function in (F.nll_loss, gradient):
        model = check(function, x, torch.tensor([0, -100, 3]))
        for wrong in (4, -1):
            with pytest.raises(ValueError, match="out of range"):
                model(x, torch.tensor([0, wrong, 3]))


def test_ignored_targets_hide_their_scores():
    x = torch.tensor([[math.nan, -math.inf], [1.0, 2.0]])
    check(lambda x, t: (F.nll_loss(x, t), F.nll_loss(x[:1], t[:1])), x, torch.tensor([-100, 1]))


def test_masks_and_positions_are_exact():
    def positions(ids):
        mask = ids != 2**53
        counted = mask.cumsum(-1) * mask + 2**40
        buckets = (torch.linspace(0, 30, 91) * 3).long()
        return counted, counted // 3, torch.where(mask, ids, -ids), ids.argmax(), buckets

    check(positions, torch.tensor([2**53, 2**53 + 1, 1, 2**53 - 1]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_functions_with_jumps_round_their_operands_as_pytorch_does(dtype):
    def jumps(x, y):
        return x % 0.3, x.fmod(y), x // 0.3, x.div(y, rounding_mode="trunc"), x == 0.3, x >= y / 7

    values = torch.arange(1, 200) / 10
    check(jumps, values.to(dtype), values.flip(0).to(dtype) / 9, tolerance=0)


def test_long_sums_keep_their_accuracy():
    x = torch.rand(300_000, 3) + 100
    totals, total, variances = compiled(lambda x: (x.sum(0), x.sum(), x.var(0)), x)(x)
    exact = x.double()
    torch.testing.assert_close(totals.double(), exact.sum(0), rtol=1e-6, atol=0)
    torch.testing.assert_close(total.double(), exact.sum(), rtol=1e-6, atol=0)
    torch.testing.assert_close(variances.double(), exact.var(0), rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("arange", {"end": 5, "step": 0}, "never leads"),
        ("arange", {"start": -(2**63), "end": 2**63 - 1}, "limit"),
        ("linspace", {"start": 0, "end": 1, "steps": -2}, "negative"),
        ("randint", {"low": 3, "high": 3, "size": [2]}, "range"),
        ("randint", {"high": 300, "size": [2], "dtype": {"dtype": "uint8"}}, "does not fit"),
        ("rand", {"size": [2], "generator": 1}, "'generator' is not supported"),
        ("dropout", {"input": ..., "p": 1.5}, "not from 0 to 1"),
        ("div", {"self": ..., "other": 2, "rounding_mode": "up"}, "rounding_mode"),
        ("topk", {"self": ..., "k": 4}, "does not have 4 values"),
        ("bitwise_and", {"self": ..., "other": 1}, "only on integers"),
        ("lerp", {"self": ..., "end": ...}, "'weight' is missing"),
        ("nll_loss", {"self": ..., "target": ...}, "integer targets"),
    ],
)
def test_bad_arguments_name_their_cause(name, arguments, message):
    graph = _C.Graph()
    x = {"value": graph.add_input("x", ("float32", (2, 3)))}
    with pytest.raises((ValueError, NotImplementedError), match=message):
        graph.add_op(name, {key: x if arg is ... else arg for key, arg in arguments.items()}, 1)
