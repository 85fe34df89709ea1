"""Random graphs of what the passes look for, and of near misses, with shared values and updates."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from compiling import assert_near
from torch.utils._python_dispatch import TorchDispatchMode

import tilework
from tilework import _C, _tensors
from tilework._torch.nodes import row_name

ROWS = set(tilework.supported_ops())


class Recorder(TorchDispatchMode):
    """Builds the graph while PyTorch computes the reference, many times faster than an export."""

    def __init__(self, seed, dtype):
        super().__init__()
        self.rng, self.dtype = random.Random(seed), dtype
        self.graph, self.weights = _C.Graph(), _C.Weights()
        self.numbers, self.inputs, self.results, self.is_recording = {}, [], [], False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if self.is_recording and row_name(op) not in ROWS:
            with self:
                return op.decompose(*args, **kwargs)
        result = op(*args, **kwargs)
        if self.is_recording:
            named = dict(zip((each.name for each in op._schema.arguments), args, strict=False))
            named = {
                key: self.encode(value)
                for key, value in (named | kwargs).items()
                if key not in ("copy", "device", "layout", "memory_format", "pin_memory")
            }
            results = [result] if torch.is_tensor(result) else result
            numbers = self.graph.add_op(row_name(op), named, len(results))
            self.numbers.update(zip(results, numbers, strict=True))
            self.results.append(results[0])
        return result

    def encode(self, value):
        if isinstance(value, list | tuple):
            return [self.encode(item) for item in value]
        if isinstance(value, torch.dtype):
            return {"dtype": _tensors.dtype_name(value)}
        return {"value": self.numbers[value]} if torch.is_tensor(value) else value

    def new(self, shape, weights=0.5, make=torch.randn):
        self.is_recording = False
        tensor = make(shape)
        tensor = tensor.to(self.dtype) if tensor.is_floating_point() else tensor
        name, self.is_recording = str(len(self.numbers)), True
        if self.rng.random() < weights:
            self.numbers[tensor] = self.graph.add_weight(name, _tensors.type_of(tensor))
            self.weights.bind(name, _tensors.array_of(tensor))
        else:
            self.numbers[tensor] = self.graph.add_input(name, _tensors.type_of(tensor))
            self.inputs.append(tensor)
        return tensor

    def is_tame(self, tensor):
        self.is_recording = False
        is_tame = tensor.dtype == self.dtype and tensor.abs().max().item() < 30
        self.is_recording = True
        return is_tame

    def like(self, shape):
        """An earlier value if there is one, so that it gains a reader."""
        known = [t for t in self.results + self.inputs if t.numel() == math.prod(shape)]
        if known and self.rng.random() < 0.4 and self.is_tame(old := self.rng.choice(known)):
            return old.reshape(shape)
        return self.new(shape)

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        shape = [self.rng.choice([size, size, 1]) for size in shape]
        return shape[self.rng.choice([0, self.rng.randint(0, len(shape))]) :]

    def operand(self, x):
        if self.rng.random() < 0.2:
            return self.rng.choice([0.5, -0.7, 2, 0])
        return self.like(self.narrowed(x.shape))

    def mask(self, x):
        return self.new(self.narrowed(x.shape), make=lambda shape: torch.rand(shape) < 0.3)

    def size(self):
        return self.rng.choice([1, 2, 4, 4, 4, 4, 16])

    def axis(self, x):
        return self.rng.choice([-1, -1, self.rng.randrange(x.dim())])


def arithmetic(r, x):
    return r.rng.choice(
        [
            lambda: x + r.operand(x),
            lambda: x * r.operand(x),
            lambda: x - r.operand(x),
            lambda: r.like(r.narrowed(x.shape)) - x,
            lambda: x * r.new(x.shape[-1:], weights=1) + r.new(x.shape[-1:], weights=1),
            lambda: r.like(x.shape) + x,
            lambda: x / r.new(r.narrowed(x.shape), make=lambda shape: torch.rand(shape) + 0.5),
            lambda: x.masked_fill(r.mask(x), r.rng.choice([0.0, -2.0])),
            lambda: torch.where(r.mask(x), x, r.like(r.narrowed(x.shape))),
            lambda: x + r.mask(x),
            lambda: r.rng.choice([torch.relu, torch.tanh, F.gelu, F.hardtanh, F.silu])(x),
            lambda: 0.5 * x * (1 + torch.erf(x / math.sqrt(2))),
        ]
    )()


def movement(r, x):
    axis, order = r.axis(x), r.rng.sample(range(x.dim()), x.dim())
    size = x.shape[axis]
    part = x.narrow(axis, size // 2, size - size // 2)
    return r.rng.choice(
        [
            lambda: x.permute(order),
            lambda: x.reshape([x.shape[i] for i in order]),
            lambda: x.flatten(0, 1) if x.dim() > 2 else x[None],
            lambda: x.unsqueeze(axis) if x.dim() < 5 else x[0],
            lambda: part,
            lambda: x.narrow(axis, 0, 1).expand(x.shape),
            lambda: torch.cat([-part, x.narrow(axis, 0, size // 2)], axis),
            lambda: torch.cat([arithmetic(r, x), r.like(x.shape)], axis),
            lambda: x.slice_scatter(arithmetic(r, part), axis, size // 2),
            lambda: x.flip(axis),
            lambda: x.cumsum(axis) / size,
            lambda: x.amax(axis, keepdim=True),
            lambda: F.pad(x, (1, 0, 0, 1)),
        ]
    )()


def product(r, x):
    depth, width = x.shape[-1], r.size()
    if r.rng.random() < 0.5:
        return F.linear(x, r.like([width, depth]), r.rng.choice([None, r.new([width])])) / 2
    return x @ r.like([*r.narrowed(x.shape[:-2]), depth, width])


def image_op(r, x):
    x = x.reshape(-1, *[1, *x.shape][-3:])
    channels, side = x.shape[1], r.rng.choice([1, 3])
    groups = r.rng.choice([1, channels, math.gcd(channels, 2)])
    each = r.rng.choice([1, 2, 4])

    def convolve(function, *shape):
        weight = r.new([*shape, side, side], 0.9, lambda shape: torch.randn(shape) / side / 2)
        bias = r.rng.choice([None, r.new([groups * each], 0.9)])
        y = function(x, weight, bias, r.rng.randint(1, 2), side // 2, groups=groups)
        return y * r.new([groups * each, 1, 1], 0.9) if r.rng.random() < 0.5 else y

    return r.rng.choice(
        [
            lambda: convolve(F.conv2d, groups * each, channels // groups),
            lambda: convolve(F.conv_transpose2d, channels, each),
            lambda: F.max_pool2d(x, 3, 1, 1),
            lambda: F.avg_pool2d(x, 3, 2, 1),
        ]
    )()


def attention(r, q):
    keys = r.size()
    k = r.like([*r.narrowed(q.shape[:-2]), keys, q.shape[-1]])
    v = r.like([*r.narrowed(q.shape[:-2]), keys, r.size()])
    if q.dim() == k.dim() == v.dim() == 4 and r.rng.random() < 0.5:
        axis = r.rng.randint(0, 1)
        q, k, v = (x.repeat_interleave(2, axis) if x.shape[axis] > 1 else x for x in (q, k, v))
    scores = (q * 0.5 if r.rng.random() < 0.5 else q) @ k.transpose(-1, -2)
    shape = scores.shape
    for _ in range(r.rng.randint(0, 3)):
        if r.rng.random() < 0.3:
            scores = scores.reshape(*r.rng.choice([[-1], [1, -1], shape[-3::-1]]), *shape[-2:])
        scores = arithmetic(r, scores)
    if r.rng.random() < 0.3:
        hidden = r.new(shape[-2:], make=lambda shape: (torch.rand(shape) < 0.6).triu(1))
        scores = scores.masked_fill(hidden, -math.inf)
    return scores.softmax(r.axis(scores)).reshape(shape) @ v


def norm(r, x):
    def mean(y):
        axis = r.axis(y)
        if r.rng.random() < 0.2:
            return y.mean(axis).unsqueeze(axis)
        return y.mean(axis, keepdim=True)

    def square(y):
        return y * y if r.rng.random() < 0.5 else y**2

    centred = x - mean(x)
    y, measured = r.rng.choice([(x, x), (centred, centred), (centred, x), (x, centred)])
    return r.rng.choice(
        [
            lambda: y * (mean(square(measured)) + 0.5).rsqrt(),
            lambda: y / (0.5 + mean(square(measured))).sqrt(),
            lambda: y / (x.var(r.axis(x), keepdim=True, correction=0) + 0.5).sqrt(),
            lambda: F.layer_norm(x, x.shape[-1:], r.new(x.shape[-1:]), eps=0.5),
        ]
    )()


def check_random_graph(seed, dtype=torch.float32, length=10, tolerance=1e-3):
    torch.manual_seed(seed)
    r = Recorder(seed, dtype)
    steps = [arithmetic] * 4 + [movement] * 3 + [product, product, image_op, attention, norm]
    # In inference mode, ops such as matmul arrive whole, as they do from an export.
    with torch.inference_mode(seed % 2 == 0), r:
        values = [r.new([r.size() for _ in range(r.rng.randint(2, 4))], weights=0.1)]
        for _ in range(length):
            x = values[-1] if r.rng.random() < 0.8 else r.rng.choice(values)
            if x.numel() < 5000 and r.is_tame(x):
                values.append(r.rng.choice(steps)(r, x))
    outputs = [values[-1], *r.rng.choices(r.results or values, k=r.rng.randint(0, 2))]
    for output in outputs:
        r.graph.add_output(r.numbers[output])
    after = list(r.inputs)
    for index, old in enumerate(r.inputs):
        alike = [t for t in r.results + r.inputs if (t.dtype, t.shape) == (old.dtype, old.shape)]
        if seed % 3 == 0 and r.rng.random() < 0.6:
            after[index] = r.rng.choice(alike)
            r.graph.add_update(r.numbers[old], r.numbers[after[index]])
    program = tilework.Program(_C.Program(r.graph, r.weights, None))
    for _ in range(2):
        inputs = [tensor.clone() for tensor in r.inputs]
        for wanted, got in zip(outputs + after, program(*inputs) + inputs, strict=True):
            if wanted.is_floating_point() and wanted.abs().le(1).all():
                torch.testing.assert_close(got, wanted, rtol=0, atol=tolerance)
            else:
                assert_near(wanted, got, tolerance)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_graphs(first):
    for seed in range(first, first + 50):
        check_random_graph(seed)
