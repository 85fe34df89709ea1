"""One graph from AOT autograd, for all the shapes and the models that it is called with."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from tilework import _C, _dry_run
from tilework._torch.nodes import op_name
from tilework._torch.source import source_of
from tilework.program import Program
from torch_ttnn import _fallback, _records
from torch_ttnn._call import Call
from torch_ttnn._dataflow import Dataflow
from torch_ttnn._export import exporter_for
from torch_ttnn._option import TorchTtnnOption, card_of
from torch_ttnn._segment import CannotLowerError, Instance, Segment
from torch_ttnn._steps import (
    Step,
    TorchStep,
    divide,
    is_bookkeeping,
    needs_pytorch,
    obstacle_to_passing,
)
from torch_ttnn._weights import Weights
from torch_ttnn.utils import get_input_nodes, get_opname, get_output_nodes


class CompiledGraph:
    """All that can fail waits for the first call, where Dynamo neither wraps nor hides errors."""

    def __init__(self, module: GraphModule, option: TorchTtnnOption, packs_weights: bool) -> None:
        self._module = module
        self._option = option
        self._card = card_of(option)
        self._export = exporter_for(option)
        self._packs_weights = packs_weights
        self._flow = Dataflow(module)
        self._inputs = get_input_nodes(module.graph)
        self._outputs = get_output_nodes(module.graph)
        self._steps: list[Step] | None = None
        self._parts: dict[Segment, list[Step]] = {}  # of segments that could not be lowered whole
        self._parameters: list[int] = []
        self._buffers: list[int] = []
        self._instances: dict[tuple[int, ...], Instance] = {}
        self._latest_parameters: tuple[int, ...] | None = None
        self._is_recorded = False

    def run(self, args: list[Any]) -> list[Any]:
        """Empties `args`, so that each saved activation is freed after its last reader."""
        if self._steps is None:
            self._find_weights(args)
            self._steps = self._first_steps()
        instance = self._instance_for(args)
        call = Call(self._flow, self._flow.attributes | dict(zip(self._inputs, args, strict=True)))
        args.clear()
        ran: list[Program | Node] = []
        self._run(self._steps, call, instance, ran)
        if not self._is_recorded:
            self._is_recorded = True
            _records.record(self._option, self._module.graph, ran)
        outputs: list[Any] = [call.get(n) if isinstance(n, Node) else n for n in self._outputs]
        if _dry_run.is_on():
            # Dynamo would run what follows a DryTensor eagerly, without a word and without a plan.
            return [each._shell if _dry_run.is_result(each) else each for each in outputs]
        return outputs

    def _run(
        self, steps: Iterable[Step], call: Call, instance: Instance, ran: list[Program | Node]
    ) -> None:
        for step in steps:
            if isinstance(step, TorchStep):
                step.run(call)
                ran.append(step.node)
                continue
            if step not in self._parts:
                try:
                    ran.append(step.run(call, instance))
                    continue
                except CannotLowerError as error:
                    reasons = error.reasons
                self._parts[step] = self._divide(step.operations, reasons, set())
            self._run(self._parts[step], call, instance, ran)

    def _first_steps(self) -> list[Step]:
        operations = self._flow.operations
        names = _fallback.chosen_names(self._option.run_in_pytorch)
        chosen = {
            node
            for node in operations
            if self._option.bypass_compile or (names and _fallback.is_chosen(node, names))
        }
        reasons = {node: why for node in operations if (why := needs_pytorch(self._flow, node))}
        return self._divide(operations, reasons | dict.fromkeys(chosen, "chosen"), chosen)

    def _divide(
        self, operations: Sequence[Node], reasons: dict[Node, str], chosen: set[Node]
    ) -> list[Step]:
        steps = divide(self._flow, operations, reasons)
        unwanted: dict[str, str] = {}
        for node, reason in reasons.items():
            if node not in chosen and not is_bookkeeping(node):
                name = _fallback.packet_name(get_opname(node))
                reason = reason.removeprefix(f"{op_name(node)}: ")
                unwanted.setdefault(name, f"{reason}, at {source_of(node)}")
        _fallback.report(self._option, unwanted)
        return steps

    def _find_weights(self, args: list[Any]) -> None:
        """A large buffer stays an input: a cache may be one, and a sample would miss its change."""
        for index, (node, value) in enumerate(zip(self._inputs, args, strict=True)):
            if (
                not self._packs_weights
                or obstacle_to_passing(self._flow, node)
                or node in self._flow.mutated
                or self._flow.symbols_of(node)
            ):
                continue
            if isinstance(value, torch.nn.Parameter):
                self._parameters.append(index)
            elif _is_small_buffer(value):
                self._buffers.append(index)

    def _instance_for(self, args: list[Any]) -> Instance:
        tensors = tuple(map(args.__getitem__, self._parameters + self._buffers))
        instance = self._instances.get(tuple(map(id, tensors)))
        if instance is None:
            return self._add_instance(args)
        instance.weights.catch_up(tensors)
        return instance

    def _add_instance(self, args: list[Any]) -> Instance:
        parameters = tuple(id(args[index]) for index in self._parameters)
        if parameters == self._latest_parameters and self._buffers:
            # This model replaces its buffers, and each would cost a compile.
            self._buffers = []
            self._instances.clear()
        self._latest_parameters = parameters
        positions = self._parameters + self._buffers
        tensors = [args[index] for index in positions]
        key, instances = tuple(map(id, tensors)), self._instances
        weights = Weights(tensors, retire=lambda: instances.pop(key, None))
        slots = dict(zip(map(self._inputs.__getitem__, positions), weights.names, strict=True))
        instance = instances[key] = Instance(weights, slots, self._card, {}, self._export)
        return instance


def _is_small_buffer(tensor: torch.Tensor) -> bool:
    is_marked = hasattr(tensor, "_dynamo_static_input_type")
    return is_marked and tensor.is_contiguous() and tensor.nbytes <= _C.WEIGHT_BYTES_COMPARED_WHOLE
