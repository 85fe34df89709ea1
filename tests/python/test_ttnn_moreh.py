"""The moreh ops against PyTorch and its autograd."""

import pytest
import torch
from torch.nn import functional
from ttnn_support import assert_near, random, stored, tiled

import ttnn
from ttnn.operations import moreh

SHAPE = (2, 6, 35, 9)
INF = float("inf")


def leaf(device, *shape):
    tensor, values = random(device, *shape)
    return tensor, values.requires_grad_()


def backward(device, result):
    """Gives `result` a random gradient, and returns that."""
    tensor, values = random(device, *result.shape)
    result.backward(values)
    return tensor


def blank(device, values):
    return tiled(torch.full(values.shape, torch.nan), device, ttnn.bfloat16)


def near(tensor, expected, tolerance=None):
    assert_near(tensor, expected.detach().reshape(list(tensor.shape)), tolerance)


@pytest.mark.parametrize(
    ("dim", "shape"), [(1, [2, 35, 9]), ([0, 2], [6, 1, 9]), (-1, [2, 6, 35, 1]), (None, [1, 1])]
)
@pytest.mark.parametrize("name", ["sum", "mean"])
def test_sum_and_mean(device, name, dim, shape):
    x, values = leaf(device, *SHAPE)
    expected = getattr(torch, name)(values, dim)
    result = getattr(moreh, name)(x, dim=dim)
    assert result.shape == shape
    near(result, expected)
    given = blank(device, values)
    gradient = getattr(moreh, f"{name}_backward")
    gradient(backward(device, expected), dim=dim, keepdim=False, input_grad=given)
    near(given, values.grad)


@pytest.mark.parametrize("p", [2, 2.5, -1.5, 1, INF, -INF])
def test_norm(device, p):
    x, values = leaf(device, *SHAPE)
    expected = torch.linalg.vector_norm(values, p, [1, 3], keepdim=True)
    result = moreh.norm(x, p, dim=[1, 3], keepdim=True)
    near(result, expected)
    grad = backward(device, expected)
    near(moreh.norm_backward(x, result, grad, p, dim=[1, 3], keepdim=True), values.grad, 2**-6)


@pytest.mark.parametrize("dim", [0, 2, 3])
@pytest.mark.parametrize("name", ["softmax", "softmin", "logsoftmax"])
def test_softmax(device, name, dim):
    x, values = leaf(device, *SHAPE)
    expected = getattr(functional, name.replace("log", "log_"))(values, dim)
    result = getattr(moreh, name)(x, dim)
    near(result, expected)
    gradient = getattr(moreh, f"{name}_backward")(result, backward(device, expected), dim)
    near(gradient, values.grad, 2**-6)


@pytest.mark.parametrize(
    ("name", "shapes", "reference", "outputs"),
    [
        ("matmul", [(3, 1, 5, 33), (2, 33, 7)], torch.matmul, ["input_a", "input_b"]),
        ("bmm", [(3, 5, 33), (3, 33, 7)], torch.bmm, ["input", "mat2"]),
        ("dot", [(1, 1, 1, 70)] * 2, lambda a, b: a @ b.mT, ["input", "other"]),
        ("linear", [(2, 5, 33), (7, 33), (1, 7)], functional.linear, ["input", "weight", "bias"]),
        ("linear", [(5, 33), (7, 33), (1, 1)], functional.linear, ["input", "weight", "bias"]),
    ],
)
def test_product(device, name, shapes, reference, outputs):
    tensors, values = zip(*(leaf(device, *shape) for shape in shapes), strict=True)
    bias = {"bias": tensors[2]} if len(tensors) == 3 else {}
    expected = reference(*values)
    near(getattr(moreh, name)(*tensors[:2], **bias), expected)
    given = {f"{key}_grad": blank(device, v) for key, v in zip(outputs, values, strict=True)}
    gradient = getattr(moreh, f"{name}_backward")
    results = gradient(backward(device, expected), *tensors[:2], **bias, **given)
    for result, operand in zip(results, values, strict=True):
        near(result, operand.grad)


def test_matmul_transposes(device):
    (a, x), (b, y) = random(device, 2, 33, 5), random(device, 7, 33)
    near(moreh.matmul(a, b, transpose_input=True, transpose_other=True), x.mT @ y.T)


@pytest.mark.parametrize("name", ["layer_norm", "group_norm"])
def test_layer_and_group_norm(device, name):
    is_layer = name == "layer_norm"
    affine, statistics = ((35, 9), (2, 6)) if is_layer else ((1, 1, 1, 6), (1, 1, 2, 2))
    (x, values), (gamma, scale), (beta, shift) = (leaf(device, *s) for s in (SHAPE, affine, affine))
    if is_layer:
        expected = functional.layer_norm(values, affine, scale, shift, 0.1)
    else:
        expected = functional.group_norm(values, 2, scale.flatten(), shift.flatten(), 0.1)
    given = {key: blank(device, torch.empty(statistics)) for key in ("mean", "rstd")}
    result, mean, rstd = getattr(moreh, name)(x, 2, 0.1, gamma, beta, **given)
    near(result, expected)
    assert getattr(moreh, name)(x, 2)[1:] == [None, None]

    leaves = {"input": values, "gamma": scale, "beta": shift}
    given = {f"{key}_grad": blank(device, value) for key, value in leaves.items()}
    gradient = getattr(moreh, f"{name}_backward")
    results = gradient(backward(device, expected), x, mean, rstd, 2, gamma=gamma, **given)
    for result, value in zip(results, leaves.values(), strict=True):
        near(result, value.grad, 2**-6)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_nll_loss(device, reduction):
    (x, values), classes = leaf(device, *SHAPE), torch.randint(6, (2, 35, 9))
    weight, divisor = tiled(torch.rand(6), device, ttnn.bfloat16), random(device, 1)[0]
    target = tiled(classes, device, ttnn.int32)
    options = {"weight_tensor": weight, "ignore_index": 1}
    expected = functional.nll_loss(
        values, classes, stored(weight), ignore_index=1, reduction=reduction
    )
    near(moreh.nll_loss(x, target, reduction, divisor_tensor=divisor, **options), expected)
    grad, options["input_grad_tensor"] = backward(device, expected), blank(device, values)
    if reduction == "none":
        result = moreh.nll_loss_unreduced_backward(target, grad, **options)
    else:
        is_mean = reduction == "mean"
        result = moreh.nll_loss_backward(target, grad, is_mean, divisor_tensor=divisor, **options)
    near(result, values.grad)
    with pytest.raises(RuntimeError, match="nor one of the 6 classes"):
        moreh.nll_loss(x, tiled(classes + 1, device, ttnn.int32), "sum")


def steps(device, kind, **settings):
    """Yields the step's number, the parameter and a gradient; then checks the parameter."""
    param, values = leaf(device, 35, 9)
    optimizer = kind([values], **settings)
    for step in (1, 2, 3):
        grad, values.grad = random(device, 35, 9)
        yield step, param, grad
        optimizer.step()
        near(param, values)


@pytest.mark.parametrize("amsgrad", [False, True])
@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
def test_adam_updates_in_place(device, kind, amsgrad):
    settings = {"lr": 0.5, "eps": 0.1, "weight_decay": 0.3, "amsgrad": amsgrad}
    names = ["exp_avg", "exp_avg_sq", "max_exp_avg_sq"]
    state = {name: tiled(torch.zeros(35, 9), device, ttnn.bfloat16) for name in names}
    tensors = {f"{name}_{side}": state[name] for name in names for side in ("in", "out")}
    for step, param, grad in steps(device, kind, betas=(0.5, 0.6), **settings):
        results = getattr(moreh, kind.__name__.lower())(
            param, grad, beta1=0.5, beta2=0.6, step=step, param_out=param, **tensors, **settings
        )
        assert (results[3] is not None) == amsgrad


@pytest.mark.parametrize(
    "settings", [{}, {"momentum": 0.7, "dampening": 0.4}, {"momentum": 0.7, "nesterov": True}]
)
def test_sgd(device, settings):
    settings, buffer = {"lr": 0.5, "weight_decay": 0.2, **settings}, None
    for step, param, grad in steps(device, torch.optim.SGD, **settings):
        _, buffer = moreh.sgd(param, grad, buffer, param, momentum_initialized=step > 1, **settings)


@pytest.mark.parametrize("p", [2, 0.8, INF])
def test_clip_grad_norm(device, p):
    tensors, leaves = zip(*(leaf(device, *shape) for shape in [SHAPE, (3,), (4, 5)]), strict=True)
    for value in leaves:
        value.grad = value.detach().clone()
    near(moreh.clip_grad_norm(tensors, 1.5, p), torch.nn.utils.clip_grad_norm_(leaves, 1.5, p))
    for tensor, value in zip(tensors, leaves, strict=True):
        near(tensor, value.grad)
    with pytest.raises(RuntimeError, match="non-finite"):
        moreh.clip_grad_norm([blank(device, leaves[1])], 1.5, p, True)


def test_abs_pow_and_arange(device):
    x, values = random(device, *SHAPE)
    near(moreh.abs(x, 1.5), values.abs() ** 1.5)
    near(moreh.arange(9.5, -4, -0.3, x), torch.arange(9.5, -4, -0.3))
    wide = moreh.arange(2**30, 2**30 + 3, 1, x, dtype=ttnn.int32, untilize_out=True)
    assert ttnn.to_torch(wide).tolist() == [2**30, 2**30 + 1, 2**30 + 2]


@pytest.mark.parametrize(
    ("layout", "shape"), [(ttnn.TILE_LAYOUT, [2, 1, 3, 9]), (ttnn.ROW_MAJOR_LAYOUT, [2, 3, 9])]
)
def test_getitem(device, layout, shape):
    def picked(*rows):
        indexes = [ttnn.from_torch(torch.tensor(row), ttnn.int32, device=device) for row in rows]
        return moreh.getitem(x, indexes, [1, 2])

    x, values = random(device, *SHAPE, layout=layout)
    result = picked([5, -6, 2], [0, 34, -1])
    assert torch.equal(stored(result), values[:, [5, -6, 2], [0, 34, -1]].reshape(shape))
    with pytest.raises(RuntimeError, match="range"):
        picked([0], [35])


@pytest.mark.parametrize("batch", [(), (2,)])
def test_fold(device, batch):
    geometry = (7, 8), (3, 2), (2, 1), (1, 0), (1, 2)
    x, values = random(device, *batch, 12, 20, layout=ttnn.ROW_MAJOR_LAYOUT)
    assert_near(moreh.fold(x, None, *geometry), functional.fold(values, *geometry))


def test_refusals(device):
    x, wide = random(device, 4, 6)[0], random(device, 4, 6, dtype=ttnn.float32)[0]
    by_height = moreh.SoftmaxOpParallelizationStrategy.SMALL_H
    for call, phrase in [
        (lambda: moreh.sum(wide, 0), "must be bfloat16"),
        (lambda: moreh.sum(x, 0, output=x), "but the result is"),
        (lambda: moreh.sum_backward(x), "shape of the input"),
        (lambda: moreh.softmax(x, -1), "not negative"),
        (lambda: moreh.softmax(x, 1, strategy=by_height), "strategy"),
        (lambda: moreh.dot(x, x), r"must be \[1, 1, 1, K\]"),
        (lambda: moreh.linear_backward(random(device, 4, 4)[0], x, x), "input_grad is required"),
        (lambda: moreh.layer_norm(x, 3), "normalized_dims"),
        (lambda: moreh.adam(x, x, x, x, amsgrad=True), "max_exp_avg_sq_in"),
        (lambda: moreh.arange(0, 5, -1, x), "do not lead"),
    ]:
        with pytest.raises(RuntimeError, match=phrase):
            call()
