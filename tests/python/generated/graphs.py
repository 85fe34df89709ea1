"""Compiles a random graph under every setting, and compares each program with PyTorch."""

import contextlib
import functools
import math
import types

import torch

import tilework
from generated import graph_steps, image_steps
from generated.recorder import Recorder, replay
from generated.settings import ISAS, PASSES, configured
from tilework import _C, _tensors
from tilework._torch.lowering import Weight, lower

# What one op may be off by, as a share of its largest result. Winograd's method sets the first.
OP_ERROR = {"float32": 5e-6, "bfloat16": 2**-8, "bfloat8_b": 2**-6}
MOST_VALUES_ON_A_CARD = 100_000


def without_onednn():
    """Its gradient of a strided 1x1 convolution corrupts the heap in PyTorch 2.13 on AVX2."""
    return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)


def grow(r):
    """The outputs of a new graph."""
    if r.chance(0.35):
        values, steps, length = [image_steps.new_image(r)], image_steps.STEPS, r.pick(2, 3, 5)
        most_values = 700_000
    else:
        values = [r.new([r.size() for _ in range(r.rng.randint(2, 3))] + [4] * r.chance(0.4), 0.1)]
        steps, length, most_values = graph_steps.STEPS, r.pick(4, 10), 10_000
    for _ in range(length):
        x = values[-1] if r.chance(0.85) else r.pick(*values)
        if x.numel() < most_values and r.is_tame(x):
            values.append(r.pick(*steps)(r, x))
    outputs = [values[-1], *r.rng.choices(r.results or values, k=r.pick(0, 0, 1, 2))]
    if r.trains:
        learners = [tensor for tensor in r.inputs + r.weights if tensor.requires_grad]
        incoming = r.new(values[-1].shape, 0, learns=False)
        with without_onednn():
            gradients = torch.autograd.grad(values[-1], learners, incoming, allow_unused=True)
        outputs += [gradient for gradient in gradients if gradient is not None]
    return outputs


def largest(tensor):
    return tensor.float().nan_to_num(0, 0, 0).abs().max().item() if tensor.numel() else 0


def distance(a, b):
    """The largest difference; infinite unless both have the same NaNs and infinities."""
    if torch.equal(a, b):
        return 0
    errors = (a.float() - b.float()).abs()
    if math.isfinite(error := errors.max().item()):
        return error
    same = (a == b) | (a.isnan() & b.isnan())
    return largest(errors) if (same | errors.isfinite()).all() else math.inf


class Case:
    """A graph, some of whose inputs it may update."""

    def __init__(self, seed):
        torch.manual_seed(seed)
        self.recorder = r = Recorder(seed)
        self.unbounded = False  # whether a result differed where noise alone can make a NaN
        # In inference mode, ops such as matmul arrive whole, as they do from an export.
        with torch.inference_mode(not r.trains and r.chance(0.7)), r:
            outputs = [r.nodes[tensor] for tensor in grow(r)]
        self.inputs = [r.nodes[tensor] for tensor in r.inputs]
        self.results = outputs + self.add_updates()
        r.graph.output(outputs)
        self.weights, roles = _C.Weights(), {}
        for tensor in r.weights:
            name = r.nodes[tensor].name
            roles[name] = Weight(name)
            self.weights.bind(name, _tensors.array_of(tensor))
        self.lowered = lower(types.SimpleNamespace(graph=r.graph), roles)
        for name, tensor in self.lowered.constants.items():
            self.weights.bind(name, _tensors.array_of(tensor))

    def add_updates(self):
        """What each input holds after a run."""
        r, after = self.recorder, list(self.inputs)
        for index, old in enumerate(r.inputs if r.chance(0.3) else []):
            alike = [t for t in r.results if (t.dtype, t.shape) == (old.dtype, old.shape)]
            if alike and r.chance(0.6):
                after[index] = r.nodes[r.pick(*alike)]
                update = r.graph.call_function(
                    torch.ops.aten.copy_.default, (self.inputs[index], after[index])
                )
                update.meta["val"] = old
        return after

    def compile(self, data_format=None, **settings):
        with configured(**settings):
            return tilework.Program(_C.Program(self.lowered.graph, self.weights, None, data_format))


class Reference:
    """PyTorch's results, and how far the rounding of the ops before them can move each."""

    def __init__(self, case, inputs=None):
        self.case, self.inputs = case, inputs or [t.detach() for t in case.recorder.inputs]
        self.spreads = functools.cache(self.spreads)
        self.results = self.replay() if inputs else [n.meta["val"].detach() for n in case.results]

    def replay(self, disturb=None):
        backend = without_onednn() if self.case.recorder.trains else contextlib.nullcontext()
        with torch.inference_mode(), backend:
            given = zip(self.case.inputs, self.inputs, strict=True)
            found = replay(self.case.recorder.graph, given, disturb)
        return [found[node] for node in self.case.results]

    def spreads(self, op_error):
        """From runs with noise after every op. Opposite signs cross any jump that is near."""

        def disturbed(seed, sign):
            generator = torch.Generator().manual_seed(seed)

            def disturb(tensor):
                noise = torch.rand(tensor.shape, generator=generator).round() * 2 - 1
                tensor.add_(noise, alpha=sign * op_error * largest(tensor))

            return self.replay(disturb)

        runs = [disturbed(seed, sign) for seed in (0, 1) for sign in (1, -1)]
        return [
            max(distance(run[index], result) for run in runs)
            for index, result in enumerate(self.results)
        ]

    def run(self, program):
        inputs = [tensor.clone() for tensor in self.inputs]
        return program(*inputs) + inputs

    def check(self, results, what, data_format=None):
        op_error = OP_ERROR[data_format or _tensors.dtype_name(self.case.recorder.dtype)]
        for index, (got, wanted) in enumerate(zip(results, self.results, strict=False)):
            where = f"{what}: result {index}"
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), where
            if not (error := distance(got, wanted)):
                continue
            bound = 3 * op_error * max(largest(wanted), 0.25)
            if error > bound:
                bound += 3 * self.spreads(op_error)[index]
                self.case.unbounded |= math.isinf(bound)
                assert error <= bound, f"{where} is off by {error}, and may be by {bound}"


def assert_same_bits(first, second, what):
    for a, b in zip(first, second, strict=True):
        assert torch.equal(*(t.reshape(-1).view(torch.uint8) for t in (a, b))), (
            f"{what} changed a result"
        )


def kernels_of(program, reference):
    steps = program.profile(*(tensor.clone() for tensor in reference.inputs))
    return [(step.kernel, step.shape, step.bytes) for step in steps]


def defines_special_values(node):
    """PyTorch's fused attention turns NaNs into zeros, and its casts to integers vary by CPU."""
    if node.name.startswith(("to_", "_to_copy")) and node.args[0].meta["val"].is_floating_point():
        return node.meta["val"].dtype not in (torch.int32, torch.int64)
    return "scaled_dot_product" not in node.name


def check_special_values(case, reference, program, counts):
    r, inputs = case.recorder, [tensor.clone() for tensor in reference.inputs]
    # Whether such a weight meets the zeros of the padding depends on the method.
    filters = {node.args[1] for node in r.graph.nodes if node.name.startswith("conv")}
    pairs = zip(case.inputs, inputs, strict=True)
    floats = [t for node, t in pairs if t.is_floating_point() and node not in filters]
    if floats and all(map(defines_special_values, r.graph.nodes)):
        target = r.pick(floats[0], *floats).view(-1)
        target[r.rng.randrange(len(target))] = r.pick(math.nan, math.nan, math.inf, -math.inf)
        spoiled = Reference(case, inputs)
        spoiled.check(spoiled.run(program), "with a NaN or an infinity")
        counts["special values"] += 1


def check_card_plan(reference, program, counts):
    steps = program.card_steps()
    if any(step.estimate or math.prod(step.shape) > MOST_VALUES_ON_A_CARD for step in steps):
        return
    narrows = any(step.dtype == "bfloat16" for step in steps)
    results = program.run_card_plan(*reference.inputs)
    reference.check(results, "the card plan", "bfloat16" if narrows else None)
    counts["card plans"] += 1


def check_settings(case, counts):
    reference, program = Reference(case), case.compile()
    usual = reference.run(program)
    reference.check(usual, "with every pass")
    kernels = kernels_of(program, reference)
    counts.update({f"kernel {kernel}" for kernel, _, _ in kernels})

    if not case.recorder.trains:
        check_special_values(case, reference, program, counts)
    assert_same_bits(usual, reference.run(program), "an earlier run")
    for threads in (2, 3, case.recorder.rng.randint(4, 16)):
        results = reference.run(case.compile(threads=threads))
        assert_same_bits(usual, results, f"{threads} threads")
    for isa in ISAS:
        if isa != tilework.settings().isa:
            reference.check(reference.run(case.compile(isa=isa, threads=2)), isa)
    for name in [*PASSES, "all"]:
        other = case.compile(skip=name)
        results = reference.run(other)
        reference.check(results, f"without {name}")
        if counts[f"changed by {name}"] < 10:  # enough to show that the graphs reach the pass
            counts[f"changed by {name}"] += kernels_of(other, reference) != kernels or not all(
                map(torch.equal, usual, results)
            )
    if not case.recorder.trains:  # gradients sum up more rounding than the noise stands for
        narrow = case.recorder.pick("bfloat16", "bfloat8_b")
        other = case.compile(narrow, isa=case.recorder.pick(*ISAS))
        reference.check(reference.run(other), f"in {narrow}", narrow)
    check_card_plan(reference, program, counts)


def check_graph(seed, counts):
    """`counts` is a Counter of what was run."""
    case = Case(seed)
    try:
        check_settings(case, counts)
        counts["unbounded"] += case.unbounded
    except Exception as error:
        lines = (
            f"{node.name} {getattr(node.meta.get('val'), 'shape', '')} = {node.target}{node.args}"
            for node in case.recorder.graph.nodes
        )
        error.add_note(f"In graph {seed}, of {case.recorder.dtype}:\n" + "\n".join(lines))
        raise
