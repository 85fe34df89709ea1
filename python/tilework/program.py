"""A compiled graph: run it, time it, and ask what it needs of a card."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tilework import _C, _dry_run, _fork_guard, _tensors, _trial_marks
from tilework.precision import DEFAULT_THRESHOLD, PrecisionReport

if TYPE_CHECKING:
    import pathlib

    import torch

    from tilework._card.plan import CardPlan, Value
    from tilework._card.replay import Observer
    from tilework._torch.module_program import ModuleSource

_Result = TypeVar("_Result")


class Memory(NamedTuple):
    """Sizes in bytes. The card's figures come from a dry run of the card plan."""

    card: str
    dram_peak: int  # over all banks
    dram_size: int
    l1_peak: int  # on the fullest core
    l1_size: int
    host_scratch: int  # the host plan's arena, without inputs, outputs and weights
    estimated_steps: int  # card steps with no TT-NN op behind them; a card may need more for these


class TensorInfo(NamedTuple):
    """An input or an output. Outputs have no names."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class CardStep(NamedTuple):
    """One TT-NN call of the card plan, with the dtype and shape of its result."""

    op: str
    dtype: str
    shape: tuple[int, ...]
    source: str
    estimate: bool
    note: str


class KernelTime(NamedTuple):
    """One kernel of the host plan in one run, with the dtype and shape of its result."""

    kernel: str
    dtype: str
    shape: tuple[int, ...]
    source: str
    flops: float
    bytes: float
    seconds: float


class Program:
    """Call it with torch tensors to get a list of new ones. Calls from threads take turns."""

    _name = b""

    def __init__(self, native: _C.Program) -> None:
        _trial_marks.note_work()
        self._lock = _fork_guard.new_lock()
        self._adopt(native)

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        if _dry_run.is_on():
            return self._run_dry(inputs)
        return self._run(_C.Program.run, inputs)[0]

    def profile(self, *inputs: torch.Tensor) -> list[KernelTime]:
        """Run once and give the time of each kernel."""
        if _dry_run.is_on():
            raise RuntimeError("a dry run computes nothing, so there is nothing to time")
        return [
            KernelTime(kernel, *result, _source_text(*source), flops, size, seconds)
            for kernel, result, source, flops, size, seconds in self._run(
                _C.Program.profile, inputs
            )[1]
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .twp file, for `tilework.load` or twrun, with the weights as they are now."""
        with self._lock:
            self._catch_up()
            self._native.save(os.fspath(path))

    def inputs(self) -> list[TensorInfo]:
        named = zip(self._native.input_names(), self._input_types, strict=True)
        return [TensorInfo(name, *input_type) for name, input_type in named]

    def outputs(self) -> list[TensorInfo]:
        return [TensorInfo("", *output_type) for output_type in self._output_types]

    def data_format(self) -> str | None:
        """The number format that it was compiled in, or None if it keeps the model's dtypes."""
        return self._native.data_format()

    def is_random(self) -> bool:
        return self._is_random

    def memory(self) -> Memory:
        return Memory(*self._native.memory(), sum(step.estimate for step in self.card_steps()))

    def packed_bytes(self) -> int:
        """Host memory in folded and packed weights, those of programs that share them included."""
        return self._native.packed_bytes()

    def card_steps(self) -> list[CardStep]:
        return [
            CardStep(op, *result, _source_text(*source), estimate, note)
            for op, result, source, estimate, note in self._native.card_steps()
        ]

    def card_plan(self, math_fidelity: object = None) -> CardPlan:
        """The calls with their arguments. `math_fidelity` replaces the plan's own."""
        from tilework._card.plan import describe, plan_of

        native = self._native

        def read(value: Value) -> torch.Tensor:
            result = _tensors.empty(value.type)
            with self._lock:
                self._catch_up_plan()
                if self._native is not native:
                    raise RuntimeError("the model has changed since this plan; ask for a new one")
                _C.read_constant(native, value.number, _tensors.array_of(result))
            return result

        return plan_of(describe(native), read, math_fidelity)

    def run_card_plan(
        self, *inputs: torch.Tensor, math_fidelity: object = None, observe: Observer | None = None
    ) -> list[torch.Tensor]:
        """Run the card plan with values, in the card's formats. Changes no state and no input.

        `observe(step, args, kwargs, result)` is called after each of the plan's `ttnn` calls.
        Raises NotImplementedError if the plan has estimate steps.
        """
        from tilework._card import replay

        with self._lock:
            operands = self._card_inputs(inputs)
            return replay.run(self.card_plan(math_fidelity), operands, observe)

    def compare_precision(
        self,
        *inputs: torch.Tensor,
        threshold: float = DEFAULT_THRESHOLD,
        card_plan: bool = False,
        math_fidelity: object = None,
    ) -> PrecisionReport:
        """Compare each op with a float32 run: those of the model, or those of the card plan."""
        from tilework._precision import compiled

        if math_fidelity is not None and not card_plan:
            raise ValueError("math_fidelity acts only on the card plan; pass card_plan=True too")
        with self._lock:
            source = self._source()
            if card_plan:
                return compiled.compare_card_plan(self, source, inputs, math_fidelity, threshold)
            if source is None:
                raise NotImplementedError(
                    "only a module that forge compiled for inference can be compared layer by "
                    "layer; try card_plan=True"
                )
            return compiled.compare_layers(source, self._checked(inputs), threshold)

    def _source(self) -> ModuleSource | None:
        """What the program could be compiled again from."""
        return None

    def to_python(
        self,
        folder: str | os.PathLike[str],
        sample_inputs: Sequence[torch.Tensor] | None = None,
        *,
        math_fidelity: object = None,
    ) -> pathlib.Path:
        """Write the card plan as `model.py`, a plain `ttnn` script, with its weights beside it.

        With `sample_inputs`, running the script compares its outputs with those computed here.
        Raises FileExistsError rather than replace a file, and NotImplementedError if the plan has
        estimate steps. Returns the script's path.
        """
        from tilework._card.folder import write

        with self._lock:
            inputs = None if sample_inputs is None else self._card_inputs(sample_inputs)
            self._catch_up_plan()
            return write(self.card_plan(math_fidelity), folder, inputs)

    def _catch_up_plan(self) -> None:
        """Called under the lock before the card plan's constants are read."""
        self._catch_up()

    def _card_inputs(self, inputs: Sequence[object]) -> list[torch.Tensor]:
        """Called under the lock. Brings the plan up to date, and gives what it takes."""
        self._catch_up()
        return self._checked(inputs)

    def _set_name(self, name: str) -> None:
        """What reports call it. Set it before the first run."""
        self._name = name.encode(errors="replace")
        self._native.set_name(self._name)

    def _adopt(self, native: _C.Program) -> None:
        self._native = native
        native.set_name(self._name)
        self._input_types = native.input_types()
        self._output_types = native.output_types()
        self._is_random = native.is_random()

    def _catch_up(self) -> None:
        """Called under the lock before each run, for a program whose weights can change."""

    def _replan(self) -> None:
        """What is left of `_catch_up` in a dry run, which reads no weights."""

    def _run_dry(self, inputs: Sequence[Any]) -> list[Any]:
        self._checked(inputs)
        with self._lock:
            self._replan()
            self._native.record_call()
            return list(map(_dry_run.result, self._output_types))

    def _checked(self, inputs: Sequence[object]) -> list[torch.Tensor]:
        """The C library checks too, but has no name for what NumPy or float64 would be."""
        try:
            tensors = [_tensors.operand(given, f"input {i}") for i, given in enumerate(inputs)]
        except TypeError as error:
            raise TypeError(f"{error}; {self._expectation()}") from None
        if len(tensors) != len(self._input_types):
            count = f"{len(tensors)} input" + "s" * (len(tensors) != 1)
            raise ValueError(f"got {count}, but {self._expectation()}")
        for index, given in enumerate(map(_tensors.type_of, tensors)):
            if given != self._input_types[index]:
                raise ValueError(
                    f"input {index}: got {_tensors.describe(given)}, but expected "
                    f"{_tensors.describe(self._input_types[index])}, as in the sample inputs"
                )
        return tensors

    def _expectation(self) -> str:
        types = ", ".join(map(_tensors.describe, self._input_types))
        return f"the program takes {len(self._input_types)}: {types}"

    def _run(
        self,
        method: Callable[[_C.Program, list[_tensors.Array], int], _Result],
        inputs: Sequence[object],
    ) -> tuple[list[torch.Tensor], _Result]:
        tensors = self._checked(inputs)
        with self._lock:
            self._catch_up()
            return self._run_locked(method, tensors)

    def _run_locked(
        self, method: Callable[..., _Result], tensors: list[torch.Tensor]
    ) -> tuple[list[torch.Tensor], _Result]:
        outputs = [_tensors.empty(output) for output in self._output_types]
        arrays = [_tensors.array_of(tensor) for tensor in tensors + outputs]
        if self._is_random:
            self._native.seed(_tensors.draw_seed())
        return outputs, method(self._native, arrays, len(tensors))


def _source_text(file: str | None, line: int) -> str:
    return f"{file}:{line}" if file else ""
