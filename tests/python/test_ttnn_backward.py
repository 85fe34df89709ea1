"""The `_bw` ops against autograd."""

import inspect
import warnings

import pytest
import torch
from ttnn_support import assert_near, random, stored, tiled

import tilework
import ttnn

words = str.split
SHAPE = (2, 35, 21)
WITHIN_ONE, POSITIVE = (-0.95, 0.95), (0.2, 4.0)
DOMAINS = {
    **dict.fromkeys(["acos", "asin", "atanh", "erfinv", "log1p", "tan"], WITHIN_ONE),
    **dict.fromkeys(
        words("digamma lgamma log log10 log2 polygamma pow rpow rsqrt sqrt xlogy"),
        POSITIVE,
    ),
    "acosh": (1.1, 5.0),
    "logit": (0.05, 0.95),
    "logiteps": (-0.5, 1.5),
    "multigammaln": (1.7, 6.0),
}
T = "tensor"

# For ops that take more than one tensor: each call's further arguments, then its options.
CALLS = {
    "add": [([T], {}), ([2.0], {})],
    "addalpha": [([T, 0.3], {})],
    "addcdiv": [([T, T, 0.3], {})],
    "addcmul": [([T, T, 0.3], {})],
    "assign": [([], {}), ([T], {})],
    "bias_gelu": [([T], {}), ([T], {"approximate": "tanh"}), ([0.5], {"approximate": "tanh"})],
    "celu": [([], {"alpha": 0.7})],
    "clamp": [([-1, 2], {}), ([None, 2], {}), ([T, None], {})],
    "clip": [([-1, None], {}), ([None, T], {})],
    "div": [([T], {}), ([3.0], {}), ([T], {"round_mode": "floor"})],
    "div_no_nan": [([3.0], {}), ([0.0], {})],
    "elu": [([], {"alpha": 0.7})],
    "fmod": [([T], {}), ([3.0], {})],
    "gelu": [([], {}), ([], {"approximate": "tanh"})],
    "hardshrink": [([], {"lambd": 1.5})],
    "hardtanh": [([], {}), ([], {"min": -2.0, "max": 0.5})],
    "leaky_relu": [([], {}), ([], {"negative_slope": 0.3})],
    "lerp": [([T, T], {}), ([T, 0.3], {})],
    "logiteps": [([], {}), ([], {"eps": 0.2})],
    "mul": [([T], {}), ([2.5], {})],
    "polygamma": [([1], {}), ([4], {})],
    "pow": [([2.5], {}), ([0], {})],
    "rdiv": [([3.0], {}), ([3.0], {"round_mode": "trunc"})],
    "remainder": [([T], {}), ([3.0], {})],
    "rpow": [([0.5], {})],
    "softplus": [([], {}), ([], {"beta": 2.0, "threshold": 3.0})],
    "softshrink": [([], {"lambd": 1.5})],
    "sub": [([T], {}), ([2.0], {})],
    "subalpha": [([T, 0.3], {})],
    "threshold": [([0.5, 9.0], {})],
    **{
        name: [([T], {})]
        for name in words(
            "atan2 hypot ldexp logaddexp logaddexp2 max min rsub squared_difference xlogy"
        )
    },
}
TESTED_APART = words("angle concat conj embedding imag polar prod real repeat where")
NAMES = sorted({name[:-3] for name in dir(ttnn) if name.endswith("_bw")} - {*TESTED_APART})


def check(results, expected, rtol=2e-4):
    assert isinstance(results, list)
    for result, values in zip(results, expected, strict=True):
        torch.testing.assert_close(stored(result), values, rtol=rtol, atol=2e-5, equal_nan=True)


def run(operation, device, *args, **options):
    """The results of the op, and of its golden function."""
    operands = [tiled(arg, device) if isinstance(arg, torch.Tensor) else arg for arg in args]
    return operation(*operands, **options), ttnn.get_golden_function(operation)(*args, **options)


@pytest.mark.parametrize("name", NAMES)
def test_gradient_is_that_of_autograd(device, name):
    def values():
        return torch.empty(SHAPE).uniform_(*DOMAINS.get(name, (-7, 7)))

    for extra, options in CALLS.get(name, [([], {})]):
        args = [values() if arg is T else arg for arg in [T, *extra]]
        check(*run(getattr(ttnn, f"{name}_bw"), device, torch.randn(SHAPE), *args, **options))


@pytest.mark.parametrize(
    "name",
    words(
        "abs acos acosh asin digamma hardsigmoid hardswish hardtanh log log1p "
        "logit reciprocal relu relu6 sqrt max min"
    ),
)
def test_kinks_and_poles_follow_pytorch(device, name):
    points = [0.0] if name == "digamma" else [-3.0, -1.0, 0.0, 1.0, 3.0, 6.0]
    x, grad = torch.cartesian_prod(torch.tensor(points), torch.tensor([-2.0, 0.0, 1.0])).T
    others = [x.flip(0)] if name in ("max", "min") else []
    check(*run(getattr(ttnn, f"{name}_bw"), device, grad, x, *others))


def test_where_sends_the_gradient_to_the_chosen_side(device):
    grad, a, b = torch.randn(3, *SHAPE)
    check(*run(ttnn.where_bw, device, grad, (a > 0).int(), a, b))


def test_fused_gelu_returns_a_tensor(device):
    grad, x = torch.randn(2, *SHAPE)
    result, expected = run(ttnn.experimental.gelu_bw, device, grad, x, approximate="tanh")
    check([result], expected)


def test_outputs_can_be_given_and_left_out(device):
    (grad, g), (a, x), (b, _), (given, _) = (random(device, 40, 8) for _ in range(4))
    first, second = ttnn.mul_bw(grad, a, b, are_required_outputs=[False, True], other_grad=given)
    assert first is None
    assert_near(second, g * x)
    assert_near(given, g * x)
    [placed] = ttnn.exp_bw(grad, a, memory_config=ttnn.L1_MEMORY_CONFIG)
    assert placed.memory_config() == ttnn.L1_MEMORY_CONFIG
    assert "input_grad" in inspect.signature(ttnn.exp_bw).parameters


@pytest.mark.parametrize("dim", range(4))
def test_concat(device, dim):
    a = torch.randn(2, 3, 32, 64)
    b = a.narrow(dim, 0, 1)
    check(*run(ttnn.concat_bw, device, torch.randn_like(torch.cat([a, b], dim)), a, b, dim))


@pytest.mark.filterwarnings("ignore::tilework.PortabilityWarning")
@pytest.mark.parametrize("counts", [[3, 1, 1, 1], [1, 4, 1, 1], [2, 2, 3, 2]])
def test_repeat(device, counts):
    x = torch.randn(1, 2, 5, 33)
    check(*run(ttnn.repeat_bw, device, torch.randn_like(x.repeat(counts)), x, counts))


@pytest.mark.filterwarnings("ignore::tilework.PortabilityWarning")
@pytest.mark.parametrize("zeros", [0, 1, 30])
@pytest.mark.parametrize("dim", [None, 0, -2, 3])
def test_prod(device, dim, zeros):
    x = torch.empty(2, 3, 5, 7).uniform_(0.7, 1.35) * torch.randn(2, 3, 5, 7).sign()
    x.view(-1)[torch.randperm(x.numel())[:zeros]] = 0
    grad = torch.randn_like(x.sum() if dim is None else x.sum(dim, keepdim=True))
    check(*run(ttnn.prod_bw, device, grad, x, dim=dim))


@pytest.mark.parametrize(
    ("name", "extra", "harmless", "phrase"),
    [
        ("pow", [2.0], 1.0, "infinity where input_tensor is not positive"),
        ("rpow", [2.0], 1.0, "NaN where input_tensor is negative"),
        ("atanh", [], 0.0, "NaN where grad_tensor is 0"),
    ],
)
def test_values_that_a_card_gets_wrong_are_right_and_warn(device, name, extra, harmless, phrase):
    operation, grad = getattr(ttnn, f"{name}_bw"), torch.tensor([1.0, 0.0])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check(*run(operation, device, grad, torch.full([2], harmless), *extra))
    with pytest.warns(tilework.PortabilityWarning, match=phrase):
        check(*run(operation, device, grad, torch.full([2], -0.5), *extra))


def test_refusals(device):
    x, _ = random(device, 1, 1, 32, 32)
    row, _ = random(device, 1, 1, 1, 32)
    rows, _ = random(device, 1, 1, 32, 32, layout=ttnn.ROW_MAJOR_LAYOUT)
    blocks, _ = random(device, 1, 1, 32, 32, dtype=ttnn.bfloat8_b)
    for call, phrase in [
        (lambda: ttnn.pow_bw(x, x, -1), "exponent >= 0.0"),
        (lambda: ttnn.clamp_bw(x, x), "can be None"),
        (lambda: ttnn.gelu_bw(x, x, approximate="erf"), "Incorrect approximate mode"),
        (lambda: ttnn.div_bw(x, x, x, round_mode="up"), "Incorrect rounding mode"),
        (lambda: ttnn.add_bw(x, x, x, are_required_outputs=[False, False]), "Atleast one"),
        (lambda: ttnn.add_bw(x, x, x, are_required_outputs=[True]), "2 items"),
        (lambda: ttnn.mul_bw(x, x, row), "not summed over"),
        (lambda: ttnn.exp_bw(x, x, input_grad=row), "but the result is"),
        (lambda: ttnn.sin_bw(x, rows), "tilized"),
        (lambda: ttnn.logaddexp_bw(x, x, blocks), "not supported"),
        (lambda: ttnn.concat_bw(x, x, row, 2), "joined along dim 2"),
        (lambda: ttnn.repeat_bw(x, x, [2, 1, 1, 1]), "the repeated input is"),
    ]:
        with pytest.raises(RuntimeError, match=phrase):
            call()


def test_a_gradient_written_over_an_operand_of_the_next_warns(device):
    (grad, _), (a, _), (b, _) = (random(device, 3, 5) for _ in range(3))
    with pytest.warns(tilework.PortabilityWarning, match="input_grad shares its buffer with"):
        ttnn.mul_bw(grad, a, b, input_grad=a)
