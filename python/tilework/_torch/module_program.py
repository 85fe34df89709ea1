"""A program that follows the module it was compiled from."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import torch

from tilework import _C, _tensors
from tilework._torch.export import export
from tilework._torch.lowering import lower
from tilework._torch.watch import ModuleWatch
from tilework.program import Program


class CompileTimes(NamedTuple):
    """Seconds spent in torch.export, in making both plans, and in folding and packing weights."""

    export: float
    build: float
    prepare: float


class ModuleProgram(Program):
    """Sees new weights, and compiles again after a change of modes, layers, hooks or attributes."""

    def __init__(
        self, module: torch.nn.Module, samples: Sequence[torch.Tensor], math_fidelity: str | None
    ) -> None:
        _C.share_openmp()
        self._module = module
        self._samples = [(_tensors.type_of(sample), sample.device) for sample in samples]
        self._math_fidelity = math_fidelity
        super().__init__(self._compile())

    def refresh_weights(self) -> None:
        """Have the next call read every weight again."""
        with self._lock:
            self._watch.forget()

    def _compile(self) -> _C.Program:
        start = time.perf_counter()
        # New tensors: export would merge two inputs whose samples are one object.
        exported = export(self._module, [_tensors.empty(*sample) for sample in self._samples])
        exported_at = time.perf_counter()
        graph, tensors = lower(exported)
        watch = ModuleWatch(self._module, tensors)
        native = _C.Program(graph, watch.weights, self._math_fidelity)
        built_at = time.perf_counter()
        # A model on the meta device can be planned but not run.
        if not any(tensor.is_meta for tensor in tensors.values()):
            watch.update()
            native.prepare()
        self._watch = watch
        self.timings = CompileTimes(
            exported_at - start, built_at - exported_at, time.perf_counter() - built_at
        )
        return native

    def _catch_up(self) -> None:
        if not self._watch.update():
            self._adopt(self._compile())
            self._watch.update()
