"""ForgeModule, forge.op and its losses, against the same spelled in PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from compiling import assert_near
from torch import nn

import forge
from forge import op
from forge.tensor import to_forge_tensors
from forge.verify import verify


def last(image):
    return image.permute(0, 2, 3, 1)


def calls(x, y, w, v, i):
    """An op's name, its arguments and what it should give. Images are (2, 4, 6, 7)."""
    square, row, whole = x[..., :6], y[0, 0, 0], (4 * x).int()
    unary = "Abs Atan Erf Exp Reciprocal Relu Sigmoid Tanh"
    yield from ((name, [x], getattr(torch, name.lower())(x)) for name in unary.split())
    for name, function in {"Sine": "sin", "Cosine": "cos", "Log": "log", "Sqrt": "sqrt"}.items():
        yield name, [y], getattr(torch, function)(y)
    binary = {"Add": "add", "Subtract": "sub", "Multiply": "mul", "Divide": "div", "Max": "maximum"}
    binary |= {"Min": "minimum", "Heaviside": "heaviside", "Remainder": "remainder", "Equal": "eq"}
    binary |= {"NotEqual": "ne", "Less": "lt", "LessEqual": "le", "Greater": "gt"}
    binary |= {"GreaterEqual": "ge", "LogicalAnd": "logical_and"}
    for name, function in binary.items():
        yield name, [x.round(), row.ceil()], getattr(torch, function)(x.round(), row.ceil()).float()
    yield "Power", [2, x], 2**x
    yield "BitwiseAnd", [whole, 6], whole & 6
    yield "LogicalNot", [whole], whole == 0
    yield "Identity", [x], x
    yield "Cast", [x, forge.DataFormat.Float16_b], x.bfloat16()
    yield "Clip", [x, -0.5, 1], x.clamp(-0.5, 1)
    yield "Gelu", [x, "tanh"], F.gelu(x, approximate="tanh")
    yield "LeakyRelu", [x, 0.3], F.leaky_relu(x, 0.3)
    yield "Pow", [x, 3], x**3
    yield "Where", [whole, x, y], torch.where(whole != 0, x, y)
    yield "Constant", [{"constant": 2.5}], torch.tensor([2.5])
    yield "ReduceSum", [x, 1], x.sum(1, True)
    yield "ReduceAvg", [x, -1, False], x.mean(-1)
    yield "ReduceMax", [x, 2], x.amax(2, True)
    yield "Argmax", [x, -2], x.argmax(-2)
    yield "CumSum", [x, 1], x.cumsum(1)

    yield "Concatenate", [x, y, {"axis": -2}], torch.cat([x, y], 2)
    yield "Stack", [x, y, {"axis": 1}], torch.stack([x, y], 1)
    yield "Transpose", [x, 1, -1], x.transpose(1, 3)
    yield "Reshape", [x, (8, -1)], x.reshape(8, 42)
    yield "Squeeze", [x[:1], 0], x[0]
    yield "Unsqueeze", [x, 1], x[:, None]
    yield "Repeat", [row, [2, 2]], row.repeat(2, 2)
    yield "RepeatInterleave", [x, 2, 1], x.repeat_interleave(2, 1)
    yield "PixelShuffle", [x, 2], F.pixel_shuffle(x, 2)
    yield "Broadcast", [row, -2, 3], row.expand(3, 7)
    yield "Index", [x, -1, 1, -1, 2], x[..., 1:-1:2]
    yield "Index", [x, 1, -1], x[:, -1:]
    yield "Select", [x, -1, (0, 2), 3], F.pad(x[..., [0, 1, 3, 4, 6]], (0, 1))
    yield "Select", [x, 2, 4], x[:, :, 4:5]
    yield "AdvIndex", [x, i[None], 2], x[:, :, i]
    yield "Embedding", [i, x[0, 0]], x[0, 0][i]
    yield "IndexCopy", [x, i, y[:, :2], 1], x.index_copy(1, i.long(), y[:, :2])
    yield (
        "Pad",
        [last(x), (1, 2, 0, 3), "reflect", 0, True],
        last(F.pad(x, (1, 2, 0, 3), "reflect")),
    )
    yield "ConstantPad", [x[0, 0], [1, 0, 2, 3], 5], F.pad(x[0, 0], (2, 3, 1, 0), value=5)
    filled, updated = x.clone(), x.clone()
    filled[1, :, :2] = y[0, :, :2]
    updated[0, :, 3], updated[1, :, 1] = y[0, :, 0], y[1, :, 0]
    yield "FillCache", [x, y[:1, :, :2], 1], filled
    yield "UpdateCache", [x, y[:, :, :1], i], updated

    yield "Matmul", [square, y, row], square @ y + row
    yield "Softmax", [x, {"dim": 1}], x.softmax(1)
    yield "LogSoftmax", [x, {"dim": -1}], x.log_softmax(-1)
    yield "Layernorm", [x, row[None], -row], F.layer_norm(x, [7], row, -row)
    yield "Batchnorm", [x, v, -v, 2 * v, v * v], F.batch_norm(x, 2 * v, v * v, v, -v)
    yield "Dropout", [x, 0.5, False], x

    yield "Conv2d", [x, w, v.view(1, 1, 1, 4)], F.conv2d(F.pad(x, (1, 0, 1, 1)), w, v)
    yield "Conv2d", [x, w, None, 2, (2, 1)], F.conv2d(x, w, None, 2, (2, 1))
    uneven = last(F.conv2d(F.pad(x, (1, 3, 0, 2)), w, dilation=2))
    yield "Conv2d", [last(x), w, None, 1, [0, 1, 2, 3], 2, 1, True], uneven
    yield "Conv2dTranspose", [x, w, v, 2, (1, 0, 1, 0)], F.conv_transpose2d(x, w, v, 2, (1, 0))
    yield "MaxPool1d", [x[0], 3, 2, 1], F.max_pool1d(x[0], 3, 2, 1)
    yield "MaxPool2d", [x, (3, 5)], F.max_pool2d(x, (3, 5), 1, (1, 2))
    yield "MaxPool2d", [x, 2, 2, [1, 0, 0, 0]], F.max_pool2d(F.pad(x, (1, 0), value=-99), 2)
    yield "AvgPool1d", [x[0], 3], F.avg_pool1d(x[0], 3, 1, 1)
    yield "AvgPool2d", [x, (3, 2), 2, [0, 0, 1, 1]], F.avg_pool2d(x, (3, 2), 2, (1, 0))
    yield "Resize1d", [x[0], 10, "linear"], F.interpolate(x[0], 10, mode="linear")
    yield (
        "Resize2d",
        [x, [5, 9], "bilinear", True],
        F.interpolate(x, [5, 9], None, "bilinear", True),
    )
    yield "Upsample2d", [last(x), (2, 3), "nearest", True], last(F.interpolate(x, [12, 21]))
    yield "Downsample2d", [square, 2], square[..., ::2, ::2]


class Calls(forge.ForgeModule):
    def __init__(self, table):
        super().__init__("calls")
        self.table = [(name, arguments) for name, arguments, _ in table]

    def forward(self, inputs):
        tensors, results = iter(inputs), []
        for name, arguments in self.table:
            given = [next(tensors) if isinstance(a, torch.Tensor) else a for a in arguments]
            named = given.pop() if isinstance(given[-1], dict) else {}
            results.append(getattr(op, name)("", *given, **named))
        return results


def test_every_op():
    x, y = torch.randn(2, 4, 6, 7), torch.rand(2, 4, 6, 7) + 0.5
    table = list(
        calls(x, y, torch.randn(4, 4, 3, 2), torch.rand(4) + 1, torch.tensor([3, 1]).int())
    )
    assert {name for name, *_ in table} == set(op.__all__) - {"loss", "MaxPool2dModule"}
    inputs = [a for _, arguments, _ in table for a in arguments if isinstance(a, torch.Tensor)]
    results = forge.compile(Calls(table), [inputs])(inputs)
    for (name, _, expected), actual in zip(table, results, strict=True):
        try:
            assert_near(expected, actual)
        except AssertionError as error:
            raise AssertionError(name) from error


@pytest.mark.parametrize(
    ("call", "error", "phrase"),
    [
        (lambda x: op.Relu(x), TypeError, "a name first"),
        (lambda x: op.Index("pick", x, 0, 2, 9), ValueError, "size 4(.|\n)*'pick'"),
        (lambda x: op.Select("", x, 0, (1, 3), 2), ValueError, "cannot take 3"),
        (lambda x: op.Cast("", x, forge.DataFormat.Bfp8_b), NotImplementedError, "Bfp8_b"),
        (lambda x: op.loss.MSELoss("")(x, x.value()[0]), ValueError, "one dtype and shape"),
        (lambda x: op.loss.L1Loss("", "median"), ValueError, "reduction"),
        (lambda x: forge.Parameter(4, 3).set_value(x), ValueError, r"\[4, 3\], not \[4, 5\]"),
    ],
)
def test_refusals(call, error, phrase):
    with pytest.raises(error, match=phrase):
        call(forge.Tensor.create_from_shape((4, 5)))


class Scaled(forge.ForgeModule):
    def __init__(self):
        super().__init__("scaled")
        self.add_parameter("layer.weight", forge.Parameter(5, 3))
        self.add_constant("scale")
        self.biases = [forge.Parameter(torch.randn(3))]
        self.pool = op.MaxPool2dModule("pool", 1)

    def forward(self, x):
        product = op.Matmul("", self.pool(x), self.get_parameter("layer.weight"), self.biases[0])
        return 1 - product * self.get_constant("scale")


@pytest.mark.parametrize("training", [False, True])
def test_parameters_and_constants_stay_shared(training):
    module, weight, x = Scaled(), torch.randn(5, 3), torch.randn(1, 1, 2, 5)
    inputs = to_forge_tensors([x])
    module.set_constant("scale", torch.rand(3))
    with pytest.raises(RuntimeError, match="'layer.weight' has no value"):
        forge.compile(module, inputs, training=training)
    module.set_parameter("layer.weight", weight)
    compiled = forge.compile(module, inputs, training=training)
    verify(inputs, module, compiled, with_backward=training)
    weight.mul_(3)
    module.set_constant("scale", torch.full((3,), 2.0))
    module.biases[0].set_value(torch.zeros(3))
    assert_near(1 - 2 * x @ weight, compiled(*inputs)[0].detach())
    assert len(module.get_parameters()) == 2


class Losses(forge.ForgeModule):
    def __init__(self, losses):
        super().__init__("losses")
        self.losses = losses

    def forward(self, *inputs):
        return [loss(*inputs[: 3 if "Triplet" in loss.name else 2]) for loss in self.losses]


def test_losses_and_their_gradients():
    rows = [(name, {}) for name in ("L1Loss", "MSELoss", "BCELoss", "BCEWithLogitsLoss")]
    rows += [("KLDivLoss", {"reduction": "sum"}), ("CrossEntropyLoss", {})]
    rows += [("HuberLoss", {"delta": 0.3, "reduction": "none"})]
    rows += [("TripletMarginLoss", {"margin": 2.0, "p": 3.0, "swap": True})]
    ours = [getattr(op.loss, name)(name, **options) for name, options in rows]
    x, classes, other = torch.rand(4, 5).requires_grad_(), torch.randint(5, (4,)), torch.rand(4, 5)
    inputs = [x, F.one_hot(classes, 5).float(), other]
    expected = [
        getattr(nn, name)(**options)(*inputs[: 3 if "Triplet" in name else 2])
        for name, options in rows
    ] + [F.nll_loss(x, classes)]

    compiled = forge.compile(Losses([*ours, op.loss.NLLLoss("")]), inputs, training=True)
    actual = compiled(*inputs)
    for wanted, got in zip(expected, actual, strict=True):
        assert_near(wanted if wanted.dim() else wanted.view(1, 1), got.detach())
    sum(loss.sum() for loss in actual).backward()
    compiled.backward()
    assert_near(torch.autograd.grad(sum(loss.sum() for loss in expected), x)[0], x.grad)


def test_a_class_that_is_ruled_out_costs_nothing():
    logits, classes = torch.tensor([[1.0, -torch.inf, 2.0]]), torch.tensor([0])
    inputs = [logits, F.one_hot(classes, 3).float()]
    (loss,) = forge.compile(op.loss.CrossEntropyLoss(""), inputs)(*inputs)
    assert_near(F.cross_entropy(logits, classes).view(1, 1), loss)
