"""Lowers one graph many times, for other sizes or weights, without studying each node again."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from tilework._torch.lowering import (
    _OUR_RECIPES,
    Input,
    Lowered,
    Weight,
    _argument,
    _Lowering,
    _row_arguments,
    _Value,
)
from tilework._torch.nodes import examples_of, op_name, works_in_place
from tilework._torch.source import Source


class _RowCall(NamedTuple):
    name: str
    fixed: dict[str, object]
    varying: dict[str, Any]  # the arguments that hold nodes
    result_count: int
    is_list: bool
    expected: list[tuple[int, str, tuple[Any, ...]]]  # results, with their dtypes and shapes


class Relowering:
    """The graph must not change between calls."""

    def __init__(self, module: GraphModule) -> None:
        self._module = module
        self._sources: dict[Node, Source] = {}
        self._calls: dict[Node, _RowCall] = {}

    def lower(self, roles: Mapping[str, Input | Weight], sizes: Mapping[Any, Any]) -> Lowered:
        return _Remembering(sizes, self._sources, self._calls).lower(self._module, roles)


class _Remembering(_Lowering):
    """Repeats the row that took a node last time. If that fails, it starts on the node afresh."""

    def __init__(
        self, sizes: Mapping[Any, int], sources: dict[Node, Source], calls: dict[Node, _RowCall]
    ) -> None:
        super().__init__(sizes)
        self._sources = sources
        self._calls = calls

    def _enter(self, node: Node) -> None:
        if node in self._sources:
            self.source = self._sources[node]
            self.graph.set_source(self.source.file, self.source.line)
        else:
            super()._enter(node)
            self._sources[node] = self.source

    def _add(self, module: GraphModule, node: Node, found: dict[Node, Any], live: set[Node]) -> Any:
        call = self._calls.get(node)
        result = call and self._repeat(call, found)
        return result or super()._add(module, node, found, live)

    def _repeat(self, call: _RowCall, found: dict[Node, Any]) -> _Value | list[_Value] | None:
        arguments = call.fixed.copy()
        for key, value in call.varying.items():
            is_node = isinstance(value, Node)
            arguments[key] = _argument(found[value] if is_node else map_arg(value, found.get))
        try:
            numbers = self.graph.add_op(call.name, arguments, call.result_count)
        except (NotImplementedError, ValueError):
            return None
        for index, dtype, shape in call.expected:
            if not numbers[index]:
                return None
            if self.graph.value_type(numbers[index]) != (dtype, self._numbers(shape)):
                return None
        return list(map(_Value, numbers)) if call.is_list else _Value(numbers[0])

    def _add_row(self, node: Node, op: OpOverload, found: dict[Node, Any]) -> list[Any]:
        values = super()._add_row(node, op, found)
        # What a recipe does depends on the sizes, and so do the graphs that it gives.
        if not (self.open_recipes or op in _OUR_RECIPES or works_in_place(node)):
            self._calls[node] = self._describe(node, op)
        return values

    def _describe(self, node: Node, op: OpOverload) -> _RowCall:
        examples, is_list = examples_of(node), isinstance(node.meta.get("val"), list | tuple)
        call = _RowCall(op_name(node), {}, {}, len(examples), is_list, [])
        for key, value in _row_arguments(node, op).items():
            nodes: list[Node] = []
            map_arg(value, nodes.append)
            if nodes:
                call.varying[key] = value
            else:
                call.fixed[key] = _argument(value)
        for index in [user.args[1] for user in node.users] if is_list else [0]:
            if isinstance(index, int) and isinstance(example := examples[index], torch.Tensor):
                call.expected.append((index, self._type(example)[0], tuple(example.shape)))
        return call
