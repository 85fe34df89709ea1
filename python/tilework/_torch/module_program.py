"""A program that follows the module it was compiled from."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch

from tilework import _C, _dry_run
from tilework._torch import aliases
from tilework._torch.arguments import Arguments
from tilework._torch.export import export
from tilework._torch.lowering import lower
from tilework._torch.watch import ModuleWatch
from tilework.program import Program

_Result = TypeVar("_Result")


class CompileTimes(NamedTuple):
    """Seconds spent in torch.export, in making both plans, and in folding and packing weights."""

    export: float
    build: float
    prepare: float


class ModuleSource(NamedTuple):
    module: torch.nn.Module
    arguments: Arguments
    math_fidelity: str | None
    data_format: str | None

    def compile_in(self, data_format: str) -> Program:
        return ModuleProgram(self.module, self.arguments, self.math_fidelity, (), data_format)


class ModuleProgram(Program):
    """Sees new weights, and compiles again after a change of modes, layers, hooks or attributes."""

    def __init__(
        self,
        module: torch.nn.Module,
        arguments: Arguments,
        math_fidelity: str | None,
        groups: aliases.Groups = (),
        data_format: str | None = None,
    ) -> None:
        _C.share_openmp()
        self._module = module
        self._arguments = arguments
        self._math_fidelity = math_fidelity
        self._data_format = data_format
        self._groups = groups
        self._for_aliases: ModuleProgram | None = None
        super().__init__(self._compile())
        self._is_half_replaced = False

    def __call__(self, *args: Any, **kwargs: Any) -> list[torch.Tensor]:
        return super().__call__(*self._arguments.flatten(args, kwargs))

    def run_card_plan(
        self, *args: Any, math_fidelity: object = None, observe: Any = None, **kwargs: Any
    ) -> list[torch.Tensor]:
        inputs = self._arguments.flatten(args, kwargs)
        return super().run_card_plan(*inputs, math_fidelity=math_fidelity, observe=observe)

    def refresh_weights(self) -> None:
        """Have the next call read every weight again."""
        with self._lock:
            self._watch.forget()
            self._for_aliases = None

    def _compile(self) -> _C.Program:
        start = time.perf_counter()
        exported = export(self._module, self._arguments, self._groups)
        exported_at = time.perf_counter()
        lowered = lower(exported.module, exported.roles)
        tensors = {name: exported.tensors[name] for name in lowered.weights} | lowered.constants
        watch = ModuleWatch(self._module, tensors, lowered.states)
        native = _C.Program(lowered.graph, watch.weights, self._math_fidelity, self._data_format)
        built_at = time.perf_counter()
        # A model on the meta device can be planned but not run.
        if not _dry_run.is_on() and not any(tensor.is_meta for tensor in tensors.values()):
            watch.update()
            native.prepare()
        self._watch = watch
        self._updated_inputs = lowered.updated_inputs
        self._layout_needs = exported.layout_needs
        self.timings = CompileTimes(
            exported_at - start, built_at - exported_at, time.perf_counter() - built_at
        )
        return native

    def _compile_again(self) -> None:
        """Ctrl-C may come between the new watch and the new program."""
        self._is_half_replaced = True
        self._adopt(self._compile())
        self._is_half_replaced = False

    def _catch_up(self) -> None:
        if self._is_half_replaced or not self._watch.update():
            self._compile_again()
            self._watch.update()

    def _source(self) -> ModuleSource:
        return ModuleSource(self._module, self._arguments, self._math_fidelity, self._data_format)

    def _card_inputs(self, inputs: Sequence[object]) -> list[torch.Tensor]:
        tensors = super()._card_inputs(inputs)
        self._layout_needs.check(tensors)
        if self._updated_inputs and aliases.find_groups(tensors, self._updated_inputs):
            raise ValueError("the card plan is for inputs that share no memory; pass copies")
        return tensors

    def _replan(self) -> None:
        if self._is_half_replaced or not self._watch.has_same_graph():
            self._compile_again()

    def _run_locked(
        self, method: Callable[..., _Result], tensors: list[torch.Tensor]
    ) -> tuple[list[torch.Tensor], _Result]:
        self._layout_needs.check(tensors)
        written = [tensors[index] for index in self._updated_inputs]
        if written and (groups := aliases.find_groups(tensors, self._updated_inputs)):
            if self._for_aliases is None or self._for_aliases._groups != groups:
                self._for_aliases = ModuleProgram(
                    self._module, self._arguments, self._math_fidelity, groups, self._data_format
                )
            return self._for_aliases._run(method, aliases.join(tensors, groups, share=True))
        self._watch.check_inputs(tensors, self._updated_inputs)
        result = super()._run_locked(method, tensors)
        if written := written + self._watch.states():
            torch.autograd.graph.increment_version(written)
        return result
