"""A program that trains the module it was compiled from."""

import functools
import os
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch

from tilework import _C, _dry_run, _fork_guard, _overlap, _tensors
from tilework._torch import joint
from tilework._torch.arguments import Arguments
from tilework._torch.export import FlatModule
from tilework._torch.held import HeldTensors
from tilework._torch.module_program import CompileTimes, ModuleProgram
from tilework._torch.recycling import RecycledTensors
from tilework._torch.step import Step
from tilework.program import Memory, Program

_KEPT_OUTLINES = 4
_KEPT_TRACES = 32

_Result = TypeVar("_Result")
Pairs: TypeAlias = list[tuple[torch.Tensor, torch.Tensor]]


class OptimizerRoom(NamedTuple):
    """Bytes of the card's DRAM: what stays there through a step, and the peak of an update."""

    state: int = 0
    update: int = 0


class Gradients(NamedTuple):
    """Each gradient follows its tensor."""

    of_inputs: Pairs
    of_weights: Pairs


class _Call(NamedTuple):
    """What a trace depends on, apart from the module."""

    types: tuple[_tensors.Type, ...]
    need_gradients: tuple[bool, ...] | None  # None when there is no backward pass
    autocast: torch.dtype | None


class _Trace:
    def __init__(self, module: FlatModule, sources: list[joint.Source]) -> None:
        self.sources = sources
        whole = joint.trace(module, sources)
        self.differentiable = tuple(sorted(whole.tangents))
        self.read = [i for i, n in enumerate(whole.sources) if n.users and i not in whole.changes]
        # The outputs that got a gradient last time are likely to get one again.
        self.expected = self.differentiable
        self.step_for = functools.cache(
            lambda outputs: Step(joint.narrowed(whole, outputs), sources)
        )


@dataclass(eq=False)
class ForwardPass:
    """What the backward pass needs, and enough to run the forward pass again."""

    trace: _Trace
    held: HeldTensors
    tensors: list[torch.Tensor]  # for each source of the trace
    given: list[torch.Tensor]  # to the first half
    seed: int | None
    outputs: list[torch.Tensor]
    results: list[torch.Tensor]  # of the first half, where the second reads them
    versions: dict[int, int]  # of the sources that the second half may read
    output_versions: list[int]

    @property
    def differentiable(self) -> Sequence[int]:
        return self.trace.differentiable

    @property
    def is_spent(self) -> bool:
        return not self.results


class TrainingProgram(Program):
    """Calling it runs a forward pass alone. Its plans and profile are those of a whole step.

    Saved activations stay in the arena, which holds those of one pass. A backward pass that finds
    them overwritten runs its forward pass again.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        arguments: Arguments,
        samples: Sequence[torch.Tensor],
        math_fidelity: str | None,
        data_format: str | None,
        optimizer_room: Callable[[list[torch.Tensor]], OptimizerRoom] | None,
    ) -> None:
        if data_format not in (None, "float32", "bfloat16"):
            raise NotImplementedError(
                f"weights cannot be trained as {data_format}; use float32 or bfloat16"
            )
        _C.share_openmp()
        self._lock = _fork_guard.new_lock()
        self._module = module
        self._arguments = arguments
        self._flat = FlatModule(module, arguments)
        self._samples_need_gradients = [sample.requires_grad for sample in samples]
        self._options = math_fidelity, data_format
        self._optimizer_room = optimizer_room
        self._weights = _C.Weights()
        self._constants: dict[str, torch.Tensor] = {}
        self._held = HeldTensors(module)
        self._traces: dict[_Call, _Trace] = {}
        self._outlines = deque([(self._held, self._traces)], _KEPT_OUTLINES)
        self._evaluation: tuple[Step, _C.Program] | None = None
        self._planned: Step | None = None
        self._in_arena: ForwardPass | None = None
        start = time.perf_counter()
        trace = self._trace_for(samples, True)
        traced_at = time.perf_counter()
        self._plan(trace.step_for(trace.expected))
        self.timings = CompileTimes(traced_at - start, time.perf_counter() - traced_at, 0.0)

    def __call__(self, *args: Any, **kwargs: Any) -> list[torch.Tensor]:
        inputs = self._checked(self._arguments.flatten(args, kwargs))
        with self._lock:
            step = self._trace_for(inputs, False).step_for(())
            if self._evaluation is None or self._evaluation[0] is not step:
                self._evaluation = step, self._compile(step)
            tensors, native = self._held.tensors + inputs, self._evaluation[1]
            results = self._begin(native, step, _given(step, tensors), _seed_for(native))
            return _apply_changes(step, tensors, results)

    def forward(self, args: Sequence[Any], kwargs: dict[str, Any]) -> ForwardPass:
        checked = self._checked(self._arguments.flatten(args, kwargs))
        with self._lock:
            trace = self._trace_for(checked, True)
            step = trace.step_for(trace.expected)
            self._plan(step)
            tensors = self._held.tensors + checked
            given, seed = _given(step, tensors), _seed_for(self._native)
            results = self._begin(self._native, step, given, seed)
            outputs = _apply_changes(step, tensors, results)
            versions = {index: _version(tensors[index]) for index in trace.read}
            self._in_arena = ForwardPass(
                trace, self._held, tensors, given, seed, outputs, results, versions,
                list(map(_version, outputs)),
            )  # fmt: skip
            return self._in_arena

    def check(self, run: ForwardPass) -> None:
        """Raises RuntimeError if the backward pass of `run` cannot be had."""
        if run.is_spent:
            raise RuntimeError(
                "backward() was called twice for one forward pass; run another first"
            )
        with self._lock:
            self._catch_up()
        if not run.held.lies_like(self._held):
            raise RuntimeError(
                "a weight was replaced between the forward and the backward pass; "
                "run the forward pass again"
            )
        for index, version in run.versions.items():
            if _version(run.tensors[index]) != version:
                raise RuntimeError(
                    f"'{run.trace.sources[index].name}' was changed between the forward and the "
                    "backward pass; call backward() first, or run the forward pass again"
                )

    def backward(self, run: ForwardPass, tangents: Mapping[int, torch.Tensor]) -> Gradients:
        """`tangents` has the gradients of some outputs, by index. Call `check` first."""
        with self._lock:
            run.trace.expected = tuple(sorted(tangents))
            step = run.trace.step_for(run.trace.expected)
            if _dry_run.is_on():
                self._plan(step)
                return _dry_gradients(run, step)
            late = [_tensors.readable(tangents[i], "a gradient") for i in step.differentiable]
            if any(map(_dry_run.is_result, run.results)):
                raise _dry_run.refusal("backward() of a forward pass")
            is_intact = self._in_arena is run and self._planned is step
            if not is_intact or run.output_versions != list(map(_version, run.outputs)):
                self._plan(step)
                run.results = self._begin(self._native, step, run.given, run.seed)
            gradients, arrays = self._gradients.take()
            self._in_arena = None
            self._native.finish([*map(_tensors.array_of, late), *arrays], len(late))
            pairs = [(run.tensors[i], g) for i, g in zip(step.graded, gradients, strict=True)]
            weight_count = sum(index < len(run.held.tensors) for index in step.graded)
            run.tensors = run.given = run.outputs = run.results = []
            return Gradients(pairs[weight_count:], pairs[:weight_count])

    def trainable(self) -> dict[str, torch.Tensor]:
        """The module's own tensors that require a gradient, by name."""
        with self._lock:
            self._catch_up()
            return self._trainable()

    def memory(self) -> Memory:
        memory = super().memory()
        peak = max(memory.dram_peak + self._room.state, self._room.update)
        return memory._replace(dram_peak=peak)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the module, as it is in eval() mode, as a program for inference."""
        modes = [(layer, layer.training) for layer in self._module.modules()]
        try:
            fidelity, data_format = self._options
            module = self._module.eval()
            ModuleProgram(module, self._arguments, fidelity, data_format=data_format).save(path)
        finally:
            for layer, mode in modes:
                layer.training = mode

    def refresh_weights(self) -> None:
        """Each step reads every weight anyway."""

    def _trainable(self) -> dict[str, torch.Tensor]:
        held = zip(self._held.sources, self._held.tensors, strict=True)
        return {source.name: t for source, t in held if source.needs_gradient and t.is_leaf}

    def _checked(self, inputs: Sequence[object]) -> list[torch.Tensor]:
        if len(inputs) != len(self._arguments.types):
            raise ValueError(
                f"the count of inputs is {len(inputs)}, but the samples had "
                f"{len(self._arguments.types)}: {', '.join(self._arguments.names)}"
            )
        return [_tensors.operand(given, f"input {i}") for i, given in enumerate(inputs)]

    def _catch_up(self) -> None:
        if self._held.is_current():
            return
        held = HeldTensors(self._module)
        known = [traces for other, traces in self._outlines if other.traces_like(held)]
        self._held, self._traces = held, known[0] if known else {}
        if not known:
            self._outlines.append((held, self._traces))

    def _trace_for(self, inputs: Sequence[torch.Tensor], trains: bool) -> _Trace:
        self._catch_up()
        flags = tuple(
            tensor.requires_grad or (as_sample and tensor.is_floating_point())
            for tensor, as_sample in zip(inputs, self._samples_need_gradients, strict=True)
        )
        autocast = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
        call = _Call(tuple(map(_tensors.type_of, inputs)), flags if trains else None, autocast)
        if call not in self._traces:
            given = map(joint.Source, self._arguments.names, call.types, flags)
            try:
                with torch.inference_mode(False), torch.set_grad_enabled(trains):
                    self._traces[call] = _Trace(self._flat, [*self._held.sources, *given])
            except Exception as error:
                pairs = zip(self._arguments.names, call.types, self._arguments.types, strict=True)
                for name, got, sample in pairs:
                    if got != sample:
                        got_text, sample_text = map(_tensors.describe, (got, sample))
                        error.add_note(f"'{name}' is {got_text}, and its sample was {sample_text}.")
                raise
            if len(self._traces) > _KEPT_TRACES:
                del self._traces[next(iter(self._traces))]
        return self._traces[call]

    def _compile(self, step: Step) -> _C.Program:
        for name in step.constants.keys() - self._constants.keys():
            self._weights.bind(name, _tensors.array_of(step.constants[name]))
            self._constants[name] = step.constants[name]
        return _C.Program(step.graph, self._weights, *self._options)

    def _plan(self, step: Step) -> None:
        """Only one step has a plan, and so an arena, at a time. Planning is quick."""
        self._in_arena = None
        if step is self._planned:
            return
        native = self._compile(step)
        weights = list(self._trainable().values())
        room = self._optimizer_room(weights) if self._optimizer_room else OptimizerRoom()
        card, peak, size, *_ = native.memory()
        if peak + room.state > size:
            raise _C.OutOfMemory(
                f"the step does not fit the {card} (TILEWORK_CARD=none runs it anyway). Out of "
                f"Memory: its passes need {peak} B of DRAM and the optimizer's state {room.state} "
                f"B, of {size} B; use a smaller batch, fewer trained weights, or SGD"
            )
        self._planned = None  # until all of it is in place, since Ctrl-C may come in between
        self._adopt(native)
        self._gradients = RecycledTensors(step.late_types)
        self._planned, self._room = step, room

    def _begin(
        self, native: _C.Program, step: Step, given: list[torch.Tensor], seed: int | None
    ) -> list[torch.Tensor]:
        if _dry_run.is_on():
            native.record_call()
            return list(map(_dry_run.result, step.early_types))
        self._held.bind(self._weights, step.states)
        if seed is not None:
            native.seed(seed)
        results = list(map(_tensors.empty, step.early_types))
        native.begin(list(map(_tensors.array_of, given + results)), len(given))
        return results

    def _run(
        self, method: Callable[..., _Result], inputs: Sequence[object]
    ) -> tuple[list[torch.Tensor], _Result]:
        """A whole step that changes nothing, for `profile`."""
        with self._lock:
            return self._run_locked(method, self._card_inputs(inputs))

    def _catch_up_plan(self) -> None:
        self._catch_up()
        steps = (trace.step_for(trace.expected) for trace in self._traces.values())
        if self._planned is None or not any(step is self._planned for step in steps):
            raise RuntimeError("the module has changed since its last step; call it again first")
        self._held.bind(self._weights, self._planned.states)

    def _card_inputs(self, inputs: Sequence[object]) -> list[torch.Tensor]:
        """Those of a whole step, with ones as the outputs' gradients."""
        checked = self._checked(inputs)
        trace = self._trace_for(checked, True)
        step = trace.step_for(trace.expected)
        self._plan(step)
        self._held.bind(self._weights, step.states)
        ones = [_tensors.empty(step.early_types[i]).fill_(1) for i in step.differentiable]
        return _given(step, self._held.tensors + checked) + ones


def _given(step: Step, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """The backward pass may read what the forward pass changes, so that is copied."""
    if not _dry_run.is_on():
        _overlap.check_views_apart(tensors, step.names, step.changed)
    return [
        _tensors.operand(tensors[i], "a buffer").detach().clone()
        if i in step.changed
        else tensors[i]
        for i in step.given
    ]


def _apply_changes(
    step: Step, tensors: list[torch.Tensor], results: list[torch.Tensor]
) -> list[torch.Tensor]:
    """Gives the outputs."""
    if not _dry_run.is_on():
        for index, value in zip(step.changed, results[step.output_count :], strict=True):
            tensors[index].detach().copy_(value)
    return results[: step.output_count]


def _dry_gradients(run: ForwardPass, step: Step) -> Gradients:
    """Weights get none, so that no optimizer changes them."""
    inputs = [run.tensors[index] for index in step.graded if index >= len(run.held.tensors)]
    run.tensors = run.given = run.outputs = run.results = []
    return Gradients([(each, _dry_run.result(_tensors.type_of(each))) for each in inputs], [])


def _seed_for(native: _C.Program) -> int | None:
    return _tensors.draw_seed() if native.is_random() else None


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version
