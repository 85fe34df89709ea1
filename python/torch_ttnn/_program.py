"""The program of a segment for one set of shapes, and a bounded cache of those."""

from collections.abc import Hashable, Sequence

import torch

from tilework import _C, _dry_run, _tensors
from tilework._torch.lowering import Lowered
from tilework.program import Program
from torch_ttnn._call import with_strides
from torch_ttnn._export import Exporter
from torch_ttnn._piece import Order, inverse_of
from torch_ttnn._symbols import Layout
from torch_ttnn._weights import Weights

MAX_PROGRAMS = 32
MAX_SCRATCH_BYTES = 1 << 30


class SegmentProgram(Program):
    """Takes and gives tensors with the strides that PyTorch has for them."""

    def __init__(
        self,
        lowered: Lowered,
        weights: Weights,
        card: str | None,
        input_orders: Sequence[Order],
        outputs: Sequence[tuple[Order, Layout | None]],
        export: Exporter | None,
    ) -> None:
        """An output with no layout stays dense."""
        self._constants = weights.bind_constants(lowered.constants)
        super().__init__(_C.Program(lowered.graph, weights.native, None, None, card))
        self.scratch_bytes = self._native.memory()[-1]
        self._export = export
        self._updated = lowered.updated_inputs
        self._permuted = [(index, order) for index, order in enumerate(input_orders) if order]
        self._restrided = [
            (index, order and inverse_of(order), layout)
            for index, (order, layout) in enumerate(outputs)
            if layout and not layout.is_contiguous()
        ]

    def run(self, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        for index, order in self._permuted:
            inputs[index] = inputs[index].permute(order)
        outputs = self._run_dry(inputs) if _dry_run.is_on() else self._compute(inputs)
        for index, inverse, layout in self._restrided:
            # Detached, because autograd forbids changing in place a view that a graph returns.
            output = outputs[index].permute(inverse).detach() if inverse else outputs[index]
            outputs[index] = with_strides(output, layout)
        return outputs

    def _compute(self, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        tensors = [_tensors.readable(tensor, "an input") for tensor in inputs]
        with self._lock:
            if self._export:
                self._export(self, tensors)
                self._export = None
            outputs, _ = self._run_locked(_C.Program.run, tensors)
        for index in self._updated:
            if tensors[index] is not inputs[index]:
                inputs[index].copy_(tensors[index])
        return outputs


class ProgramCache:
    """Drops those used longest ago. Threads that race may compile one twice, and no worse."""

    def __init__(self) -> None:
        self._programs: dict[Hashable, SegmentProgram] = {}

    def find(self, key: Hashable) -> SegmentProgram | None:
        program = self._programs.pop(key, None)
        if program:
            self._programs[key] = program
        return program

    def keep(self, key: Hashable, program: SegmentProgram) -> SegmentProgram:
        self._programs[key] = program
        scratch = 0
        for age, (older, kept) in enumerate(reversed(list(self._programs.items()))):
            scratch += kept.scratch_bytes
            # Two always stay: a full batch and a last, shorter one take turns.
            if age >= MAX_PROGRAMS or (age >= 2 and scratch > MAX_SCRATCH_BYTES):
                self._programs.pop(older, None)
        return program
