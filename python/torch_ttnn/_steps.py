"""Divides a graph's operations into segments for our C and single steps for PyTorch."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, cast

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from tilework._torch.nodes import examples_of, is_update, op_name, works_in_place
from torch_ttnn import _fallback
from torch_ttnn._call import Call
from torch_ttnn._dataflow import Dataflow, example_of
from torch_ttnn._segment import Segment

_MAX_RANK = 8
_DTYPES = {
    *(torch.float32, torch.bfloat16, torch.float16, torch.bool),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8),
}


class TorchStep:
    def __init__(self, flow: Dataflow, node: Node) -> None:
        self._flow = flow
        self.node = node
        _, *self._items = results = list(flow.results_of(node))
        self._spent = [
            root
            for root in (*flow.roots_read_by(node), *results)
            if flow.last_read.get(root, 0) <= flow.position[node] and root not in flow.formulas
        ]

    def run(self, call: Call) -> None:
        args, kwargs = map_arg((self.node.args, self.node.kwargs), call.get)
        target: Any = self.node.target
        call.put(self.node, target(*args, **kwargs))
        for item in self._items:
            results, index = item.args
            call.put(item, call.get(cast(Node, results))[index])
        call.forget(self._spent)


Step: TypeAlias = Segment | TorchStep


def needs_pytorch(flow: Dataflow, node: Node) -> str | None:
    """Why an operation cannot be in a segment, as far as is known before lowering."""
    if node in flow.measured:
        return _fallback.DATA_DEPENDENT
    if works_in_place(node) and not is_update(node):
        return "it works in place"
    has_effect = example_of(node) is None or op_name(node) == "with_effects"
    return "it is called for its effect" if has_effect else None


def is_bookkeeping(node: Node) -> bool:
    """Checks, and sums on Python's numbers, which Dynamo passes as float64 scalars."""
    if op_name(node).startswith(("_assert", "sym_", "_local_scalar_dense")):
        return True
    if torch.ops.aten._linalg_check_errors.default in node.args[1:2]:  # inside with_effects
        return True
    examples = [each for read in (node, *node.all_input_nodes) for each in examples_of(read)]
    tensors = [example for example in examples if isinstance(example, torch.Tensor)]
    if not isinstance(node.target, torch._ops.OpOverload):
        return not tensors
    return all(t.dim() == 0 for t in tensors) and any(t.dtype == torch.float64 for t in tensors)


def obstacle_to_passing(flow: Dataflow, node: Node) -> str | None:
    """Why a value can be neither an input nor an output of a program."""
    example = example_of(node)
    if node not in flow.layouts:
        return "a value that is no plain strided tensor"
    if example.device.type != "cpu":
        return f"a tensor on {example.device}"
    if example.dim() > _MAX_RANK:
        return f"a tensor of rank {example.dim()}"
    return None if example.dtype in _DTYPES else f"a tensor of {example.dtype}"


def divide(flow: Dataflow, operations: Sequence[Node], reasons: dict[Node, str]) -> list[Step]:
    """`reasons` has the operations for PyTorch; those that must follow them there are added."""
    while True:
        steps: list[Step] = []
        for in_pytorch, run in itertools.groupby(operations, reasons.__contains__):
            if in_pytorch:
                steps += [TorchStep(flow, node) for node in run]
            else:
                steps.append(Segment(flow, list(run)))
        segments = [step for step in steps if isinstance(step, Segment)]
        passed = [node for segment in segments for node in (*segment.inputs, *segment.outputs)]
        stuck = [node for node in passed if obstacle_to_passing(flow, node)]
        if not stuck:
            return [step for step in steps if isinstance(step, TorchStep) or _has_effect(step)]
        _leave_to_pytorch(flow, operations, stuck, reasons)


def _has_effect(segment: Segment) -> bool:
    return bool(segment.outputs) or any(map(is_update, segment.operations))


def _leave_to_pytorch(
    flow: Dataflow, operations: Sequence[Node], stuck: list[Node], reasons: dict[Node, str]
) -> None:
    """All that touches a value that cannot be passed, and so on through other such values."""

    def touched_by(node: Node) -> Iterable[Node]:
        needed = filter(flow.last_read.__contains__, flow.results_of(node))
        return *flow.roots_read_by(node), *needed

    touching = defaultdict(list)
    for node in operations:
        for value in touched_by(node):
            touching[value].append(node)
    while stuck:
        value = stuck.pop()
        if obstacle := obstacle_to_passing(flow, value):
            for node in touching.pop(value, ()):
                reasons.setdefault(node, f"it takes or gives {obstacle}")
                stuck += touched_by(node)
