"""Which nodes of a graph from AOT autograd do work, and how long their results are needed.

Only tensors that own their memory, the roots, pass between steps. A view is made again wherever it
is read, so it aliases what it would in eager PyTorch, and a transposed weight stays a weight.
"""

import operator
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch.fx import GraphModule, Node
from torch.types import py_sym_types

from tilework._torch.nodes import examples_of, is_update, works_in_place
from torch_ttnn._symbols import Formula, Layout, Origin, formula_of, origins_in, symbols_in

aten = torch.ops.aten

# A mark in `node.meta`: this result only goes to our backward graph, which takes any strides.
KEPT_DENSE = "tilework_kept_dense"


class Dataflow:
    def __init__(self, module: GraphModule) -> None:
        graph = module.graph
        self.attributes = {
            node: operator.attrgetter(str(node.target))(module)
            for node in graph.find_nodes(op="get_attr")
        }
        self.operations: list[Node] = []
        self.position: dict[Node, int] = {}
        self.last_read: dict[Node, int] = {}
        self.roots: dict[Node, Node] = {}  # of views
        self.formulas: dict[Node, Formula] = {}  # of numbers
        self.layouts: dict[Node, Layout] = {}
        self.origins: dict[Node, list[Origin]] = {}
        self.mutated: set[Node] = set()
        self.measured: set[Node] = set()  # values that show a size or a number found in data
        self._known_symbols: set[object] = set()
        inputs = graph.find_nodes(op="placeholder")
        # Numbers first: a saved tensor need not have the strides of its example.
        for node in sorted(inputs, key=lambda node: isinstance(example_of(node), torch.Tensor)):
            self._note_origins(node)
        for position, node in enumerate(graph.nodes):
            self.position[node] = position
            self._add(node)

    def root_of(self, node: Node) -> Node:
        return self.roots.get(node, node)

    def roots_read_by(self, node: Node) -> list[Node]:
        return [self.root_of(read) for read in node.all_input_nodes if read not in self.formulas]

    def operands_of(self, node: Node) -> Iterator[Node]:
        """All that an operation reads: numbers, views, and what those are views of."""
        for operand in node.all_input_nodes:
            yield operand
            if operand in self.roots:
                yield from self.operands_of(operand)

    def symbols_of(self, node: Node) -> set[sympy.Symbol]:
        if node in self.layouts:
            return self.layouts[node].symbols()
        return set(symbols_in(self.formulas.get(node)))

    def results_of(self, node: Node) -> Iterator[Node]:
        """The node, and the items that are picked from it."""
        yield node
        for user in node.users:
            if user.target is operator.getitem:
                yield from self.results_of(user)

    def _add(self, node: Node) -> None:
        example = example_of(node)
        if is_plain(example):
            self.layouts[node] = Layout.of(example)
        is_number = isinstance(example, (*py_sym_types, int, float))
        if is_number:
            self.formulas[node] = formula_of(example)
        if node.op in ("placeholder", "get_attr") or node.target is _ASSERT_METADATA:
            return
        # PyTorch works out numbers that come from data, since the graph's checks rest on them.
        if node.meta.get("unbacked_bindings") or (
            (is_number or node.target is operator.getitem)
            and not self.measured.isdisjoint(node.all_input_nodes)
        ):
            self.measured.add(node)
            self._note_origins(node)
        elif is_number:
            return
        elif self._is_view(node):
            self.roots[node] = self.root_of(node.all_input_nodes[0])
            return
        if node.target is not operator.getitem:
            self._add_operation(node)

    def _add_operation(self, node: Node) -> None:
        for root in self.roots_read_by(node):
            self.last_read[root] = self.position[node]
        if node.op != "output":
            self.operations.append(node)
        if is_update(node):
            self.roots[node] = node.all_input_nodes[0]
            self.mutated.add(node.all_input_nodes[0])
        elif works_in_place(node):
            self.mutated.update(self.roots_read_by(node))

    def _note_origins(self, node: Node) -> None:
        for origin in origins_in(example_of(node)):
            if origin.symbol not in self._known_symbols:
                self._known_symbols.add(origin.symbol)
                self.origins.setdefault(node, []).append(origin)

    def _is_view(self, node: Node) -> bool:
        if node.target is operator.getitem:
            return node.all_input_nodes[0] in self.roots
        if not isinstance(node.target, torch._ops.OpOverload) or node.meta.get(KEPT_DENSE):
            return False
        if not node.target.is_view and node.target is not aten._unsafe_view.default:
            return False
        base, views = example_of(node.all_input_nodes[0]), examples_of(node)
        return is_plain(base) and all(is_plain(view) and view.dtype == base.dtype for view in views)


_ASSERT_METADATA = aten._assert_tensor_metadata.default  # Dynamo's guards have checked it


def example_of(node: Node) -> Any:
    return node.meta.get("val")


def is_plain(example: object) -> bool:
    """Whether a dtype, sizes and strides say all there is to say about a value."""
    return (
        isinstance(example, torch.Tensor)
        and example.layout == torch.strided
        and not (example.is_conj() or example.is_neg())
    )
