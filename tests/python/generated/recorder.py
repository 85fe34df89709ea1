"""Builds an ATen graph while PyTorch computes the reference, many times faster than an export."""

import contextlib
import math
import operator
import random

import torch
from torch.fx.node import map_aggregate, map_arg
from torch.utils._python_dispatch import TorchDispatchMode

import tilework
from tilework._torch.nodes import is_update, row_name

ROWS = set(tilework.supported_ops())


class Recorder(TorchDispatchMode):
    def __init__(self, seed):
        super().__init__()
        self.rng = random.Random(seed)
        self.dtype = torch.bfloat16 if self.chance(0.1) else torch.float32
        self.trains = self.chance(0.2)
        self.graph, self.nodes, self.is_recording = torch.fx.Graph(), {}, True
        self.inputs, self.weights, self.results = [], [], []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if not self.is_recording:
            return op(*args, **kwargs)
        if row_name(op) not in ROWS and op._can_decompose():
            with self:
                return op.decompose(*args, **kwargs)
        operands = map_aggregate((args, kwargs), self.node_of)
        result = op(*args, **kwargs)
        node = self.graph.call_function(op, *operands)
        if torch.is_tensor(result):
            self.note(result, node)
            self.results.append(result)
            return result
        node.meta["val"] = result
        for index, part in enumerate(result):
            if part is not None:
                self.note(part, self.graph.call_function(operator.getitem, (node, index)))
        return result

    def node_of(self, value):
        return self.nodes[value] if torch.is_tensor(value) else value

    def note(self, tensor, node):
        node.meta["val"], self.nodes[tensor] = tensor, node

    @contextlib.contextmanager
    def paused(self):
        self.is_recording = False
        yield
        self.is_recording = True

    def chance(self, share):
        return self.rng.random() < share

    def pick(self, *choices):
        return self.rng.choice(choices)

    def new(self, shape, weights=0.5, make=torch.randn, learns=True):
        """A weight, with the chance `weights`, or else an input."""
        with self.paused():
            tensor = make(shape)
            if tensor.is_floating_point():
                tensor = tensor.to(self.dtype).requires_grad_(self.trains and learns)
        self.note(tensor, self.graph.placeholder(f"given{len(self.nodes)}"))
        (self.weights if self.chance(weights) else self.inputs).append(tensor)
        return tensor

    def is_tame(self, tensor):
        with self.paused(), torch.no_grad():
            return tensor.dtype == self.dtype and tensor.abs().max().item() < 30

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
        return self.rng.choice([1, 2, 4, 4, 4, 4, 4, 7, 16, 16, 33, 70])

    def axis(self, x):
        return self.rng.choice([-1, -1, self.rng.randrange(x.dim())])


def replay(graph, given, disturb=None):
    """The graph's results in PyTorch. `disturb` may change each new tensor in place."""
    found = dict(given)
    for node in graph.nodes:
        if node.op == "placeholder":
            found.setdefault(node, node.meta["val"])
            continue
        if node.op == "output" or is_update(node):
            continue
        args, kwargs = map_arg((node.args, node.kwargs), found.__getitem__)
        if node.target is operator.getitem:
            found[node] = args[0][args[1]]
            continue
        if node.target._schema.is_mutable:
            args = (args[0].clone(), *args[1:])
        result = found[node] = node.target(*args, **kwargs)
        if disturb and not node.target.is_view:
            for part in [result] if torch.is_tensor(result) else result:
                if part is not None and part.is_floating_point() and part.numel():
                    disturb(part)
    return found
