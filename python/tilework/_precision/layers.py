"""Compares each node of a compiled module with PyTorch's, in float32."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg

from tilework import _C, _tensors
from tilework._precision.tracker import Loss, Result, Traced, Tracker, relative_error, widened
from tilework._torch.export import Exported
from tilework._torch.lowering import Input, lower
from tilework._torch.nodes import is_update, live_nodes, op_name, works_in_place
from tilework._torch.source import source_of
from tilework.precision import PrecisionReport
from tilework.program import Program


class _DrawsRandomValuesError(Exception):
    pass


class Layers:
    """A module's graph with each result as an output. That undoes most fusion."""

    def __init__(self, exported: Exported, inputs: Sequence[torch.Tensor]) -> None:
        self._module = exported.module
        graph = self._module.graph
        for update in list(filter(is_update, graph.nodes)):
            graph.erase_node(update)
        live = live_nodes(graph)
        self._nodes = [node for node in graph.nodes if node in live and node.op != "output"]
        self._outputs = graph.output_node().all_input_nodes
        self._kept = list(filter(_computes_a_tensor, self._nodes))
        graph.output_node().args = (tuple(self._kept),)
        self._lowered = lower(self._module, exported.roles)
        self._inputs = inputs
        given = iter(inputs)
        self._given = {
            name: next(given) if isinstance(role, Input) else exported.tensors[role.name]
            for name, role in exported.roles.items()
        }
        self._weights = {name: exported.tensors[name] for name in self._lowered.weights}
        self._weights |= self._lowered.constants

    @torch.no_grad()
    def compare(self, data_format: str | None, threshold: float) -> tuple[PrecisionReport, float]:
        """Also gives the largest error of an output."""
        tracker = Tracker(threshold)
        with torch.random.fork_rng([]):
            computed = dict(zip(self._kept, self._run(data_format), strict=True))
            found: dict[Node, Any] = {}
            for node in self._nodes:
                if node.op == "placeholder":
                    found[node] = Traced.exact(widened(self._given[node.name].detach()))
                elif node.op == "get_attr":
                    held = operator.attrgetter(str(node.target))(self._module)
                    found[node] = Traced.exact(widened(held)) if torch.is_tensor(held) else held
                elif node in computed:
                    found[node] = _follow(tracker, node, found, computed.pop(node), data_format)
                elif not isinstance(node.meta.get("val"), list | tuple):
                    found[node] = _pass_through(node, found)
        return tracker.report, max((found[node].error for node in self._outputs), default=0.0)

    def _run(self, data_format: str | None) -> list[torch.Tensor]:
        weights = _C.Weights()
        held = {
            name: _tensors.readable(t.float() if t.dtype == torch.float64 else t, "a weight")
            for name, t in self._weights.items()
        }
        for name, tensor in held.items():
            weights.bind(name, _tensors.array_of(tensor))
        native = _C.Program(self._lowered.graph, weights, None, data_format, "none")
        return Program(native)(*self._inputs)


def _producer(node: Node) -> Node:
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def _computes_a_tensor(node: Node) -> bool:
    example, op = node.meta.get("val"), _producer(node).target
    if node.op != "call_function" or not isinstance(example, torch.Tensor):
        return False
    is_view = isinstance(op, OpOverload) and op.is_view and op_name(_producer(node)) != "to"
    return not is_view and example.dtype != torch.float64


def _traced_operands(node: Node, found: dict[Node, Any]) -> list[Node]:
    return [n for n in _producer(node).all_input_nodes if isinstance(found[n], Traced)]


def _evaluate(node: Node, found: dict[Node, Any], values: list[torch.Tensor]) -> Any:
    producer: Any = _producer(node)
    given = dict(zip(_traced_operands(node, found), values, strict=True))
    if works_in_place(producer):
        given = {operand: value.clone() for operand, value in given.items()}
    arguments = map_arg((producer.args, producer.kwargs), lambda n: given.get(n, found[n]))
    args, kwargs = map_aggregate(arguments, _widened_argument)
    state = torch.get_rng_state()
    result = producer.target(*args, **kwargs)
    if not torch.equal(state, torch.get_rng_state()):
        raise _DrawsRandomValuesError
    result = result if producer is node else result[node.args[1]]
    return widened(result) if isinstance(result, torch.Tensor) else result


def _widened_argument(value: Any) -> Any:
    return torch.float32 if isinstance(value, torch.dtype) and value.is_floating_point else value


def _pass_through(node: Node, found: dict[Node, Any]) -> Any:
    """A view or a number, which loses nothing."""
    operands: list[Traced] = [found[operand] for operand in _traced_operands(node, found)]
    # A view needs the strides that it was traced with, which a dense result may lack.
    sides = [[o.actual for o in operands], [o.reference for o in operands]]
    try:
        actual, reference = (_evaluate(node, found, side) for side in sides)
    except RuntimeError:
        actual, reference = (_evaluate(node, found, [t.contiguous() for t in s]) for s in sides)
    if not isinstance(actual, torch.Tensor):
        return actual
    if not any(operand.error for operand in operands):
        return Traced.exact(actual)
    return Traced(actual, reference, relative_error(actual, reference), operands[0].shares)


def _follow(
    tracker: Tracker, node: Node, found: dict[Node, Any], values: torch.Tensor, format: str | None
) -> Traced:
    name, dtype = op_name(_producer(node)), _tensors.dtype_name(values.dtype)
    if "empty" in name:
        return Traced.exact(widened(values))
    reason = f"rounds to {format or dtype}"
    if format in ("bfloat8_b", "bfloat4_b"):
        reason = f"rounds to bfloat16, and any matrix of weights to {format}"
    result = Result(
        name,
        source_of(_producer(node)).place,
        dtype,
        widened(values),
        lambda operands: _evaluate(node, found, operands),
        lambda _, square: [Loss(reason, square)],
    )
    try:
        return tracker.follow(result, [found[operand] for operand in _traced_operands(node, found)])
    except _DrawsRandomValuesError:
        tracker.report.not_compared[name] += 1
        return Traced.exact(result.values)
