"""Runs consecutive operations of a graph as one program, compiled for each set of shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.fx import Node

from tilework._torch.lowering import UnsupportedError, Weight
from torch_ttnn._call import Call
from torch_ttnn._dataflow import KEPT_DENSE, Dataflow
from torch_ttnn._export import Exporter
from torch_ttnn._piece import Order, Piece, order_of
from torch_ttnn._program import ProgramCache, SegmentProgram
from torch_ttnn._weights import Weights


class CannotLowerError(Exception):
    """Has the reason for each operation that the lowering refused."""

    def __init__(self, reasons: dict[Node, str]) -> None:
        self.reasons = reasons


class Instance(NamedTuple):
    """One model's use of a graph. Dynamo gives all the instances of a class the same graph."""

    weights: Weights
    slots: dict[Node, str]  # the placeholders that are weights, and their names
    card: str | None
    segments: dict["Segment", tuple[list[Node], ProgramCache]]  # with the inputs that stay live
    export: Exporter | None


class Segment:
    def __init__(self, flow: Dataflow, operations: Sequence[Node]) -> None:
        self._flow = flow
        self.operations = operations
        end = flow.position[operations[-1]]
        results = [result for node in operations for result in flow.results_of(node)]
        read = dict.fromkeys(root for node in operations for root in flow.roots_read_by(node))
        outside = read.keys() - results - flow.attributes.keys()
        self.inputs = [root for root in read if root in outside]
        self.outputs = [node for node in results if flow.last_read.get(node, 0) > end]
        self._spent = [root for root in self.inputs if flow.last_read[root] <= end]
        operands = {operand for node in operations for operand in flow.operands_of(node)}
        self._symbols = list(set().union(*map(flow.symbols_of, operands.union(results))))
        self._pieces: dict[tuple[Order, ...], Piece] = {}

    def run(self, call: Call, instance: Instance) -> SegmentProgram:
        if self not in instance.segments:
            live = [node for node in self.inputs if node not in instance.slots]
            instance.segments[self] = live, ProgramCache()
        live, programs = instance.segments[self]
        tensors = [call.values[node] for node in live]
        key = *map(call.symbols.__getitem__, self._symbols), *map(torch.Tensor.stride, tensors)
        program = programs.find(key) or programs.keep(key, self._compile(call, instance, live))
        for node, tensor in zip(self.outputs, program.run(tensors), strict=True):
            call.values[node] = tensor
        call.forget(self._spent)
        return program

    def _compile(self, call: Call, instance: Instance, live: list[Node]) -> SegmentProgram:
        inputs: dict[Node, Order] = dict.fromkeys(self.inputs)
        for node in live:
            inputs[node] = order_of(call.values[node].shape, call.values[node].stride())
        layouts = [
            None if node.meta.get(KEPT_DENSE) else self._flow.layouts[node].at(call.symbols)
            for node in self.outputs
        ]
        orders = [order_of(layout.shape, layout.strides) if layout else None for layout in layouts]
        key = *inputs.values(), *orders
        if key not in self._pieces:
            outputs = dict(zip(self.outputs, orders, strict=True))
            self._pieces[key] = Piece(self._flow, self.operations, inputs, outputs)
        piece = self._pieces[key]
        roles = {
            piece.name_of(node): Weight(instance.slots[node])
            for node in self.inputs
            if node in instance.slots
        }
        try:
            lowered = piece.lower(roles, call.symbols)
        except UnsupportedError as error:
            raise CannotLowerError(self._blame(piece, error.nodes)) from None
        return SegmentProgram(
            lowered,
            instance.weights,
            instance.card,
            [inputs[node] for node in live],
            list(zip(orders, layouts, strict=True)),
            instance.export,
        )

    def _blame(self, piece: Piece, problems: dict[Node, str]) -> dict[Node, str]:
        """A view or an input that is refused counts against the operations that read it."""
        reasons = {piece.originals[node]: reason for node, reason in problems.items()}
        operands = reasons.keys() - {r for n in self.operations for r in self._flow.results_of(n)}
        blamed = {}
        for node in self.operations:
            read = filter(operands.__contains__, self._flow.operands_of(node))
            for culprit in filter(reasons.__contains__, (*read, *self._flow.results_of(node))):
                blamed[node] = reasons[culprit]
        return blamed
