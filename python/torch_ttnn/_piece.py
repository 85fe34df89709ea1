"""A run of a graph's operations, copied into a graph of its own for lowering."""

from collections.abc import Sequence
from typing import TypeAlias, cast

import torch
from torch.fx import Graph, GraphModule, Node

from tilework._torch.nodes import is_update
from tilework._torch.relowering import Relowering
from torch_ttnn._dataflow import Dataflow, example_of

aten = torch.ops.aten

# The axes of a tensor from the outermost in memory; None if they need no permuting.
Order: TypeAlias = tuple[int, ...] | None


def order_of(shape: Sequence[int], strides: Sequence[int]) -> Order:
    """Axes of size 1 and broadcast axes stay where they are."""
    order = list(range(len(shape)))
    places = [axis for axis in order if shape[axis] > 1 and strides[axis] > 0]
    by_stride = sorted(places, key=lambda axis: -strides[axis])
    for place, axis in zip(places, by_stride, strict=True):
        order[place] = axis
    return None if places == by_stride else tuple(order)


def inverse_of(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


class Piece:
    """Its inputs and outputs are permuted into their memory's order, so that none is copied."""

    def __init__(
        self,
        flow: Dataflow,
        operations: Sequence[Node],
        inputs: dict[Node, Order],
        outputs: dict[Node, Order],
    ) -> None:
        self._flow = flow
        self._graph = Graph()
        # Lowering reads only the graph and its attributes; a GraphModule would generate code.
        self._module = cast(GraphModule, torch.nn.Module())
        self._module.graph = self._graph
        self.lower = Relowering(self._module).lower
        self.originals: dict[Node, Node] = {}
        self._placeholders = {node: self._add_input(node, order) for node, order in inputs.items()}
        self._copies = {
            node: self._permute(self._placeholders[node], order and inverse_of(order), node)
            for node, order in inputs.items()
        }
        for node in operations:
            if is_update(node):
                self._add_update(node, inputs[node.all_input_nodes[0]])
            else:
                self._copy(node)
        self._graph.output(
            [self._permute(self._copy(node), order, node) for node, order in outputs.items()]
        )

    def name_of(self, input_node: Node) -> str:
        return self._placeholders[input_node].name

    def _add_input(self, node: Node, order: Order) -> Node:
        placeholder = self._graph.placeholder(node.name)
        example = example_of(node)
        placeholder.meta["val"] = example.permute(order) if order else example
        self.originals[placeholder] = node
        return placeholder

    def _add_update(self, node: Node, order: Order) -> None:
        target, value = cast(tuple[Node, Node], node.args[:2])
        operands = self._placeholders[target], self._permute(self._copy(value), order, node)
        update = self._graph.call_function(aten.copy_.default, operands)
        update.meta = node.meta | {"val": example_of(operands[0])}
        self.originals[update] = node

    def _copy(self, node: Node) -> Node:
        if node not in self._copies:
            if node in self._flow.formulas:
                copy = self._graph.placeholder(node.name)
                copy.meta["val"] = example_of(node)
            else:
                copy = self._graph.node_copy(node, self._copy)
            if node.op == "get_attr":
                copy.target = copy.name
                setattr(self._module, copy.name, self._flow.attributes[node])
            self._copies[node], self.originals[copy] = copy, node
        return self._copies[node]

    def _permute(self, copy: Node, order: Sequence[int] | None, original: Node) -> Node:
        if not order:
            return copy
        permuted = self._graph.call_function(aten.permute.default, (copy, list(order)))
        permuted.meta = original.meta | {"val": example_of(copy).permute(order)}
        self.originals[permuted] = original
        return permuted
