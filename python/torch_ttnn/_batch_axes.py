"""Finds out whether a graph treats each sample of its batch by itself, and where the batch lies.

The batch is a symbol in the graph's shapes, so each tensor shows which of its axes holds it.
"""

import math
import operator
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from tilework._torch.source import source_of

_RESHAPES = {"view", "_unsafe_view", "reshape", "_reshape_alias", "squeeze", "unsqueeze"}
_FILLS = {"full", "zeros", "ones", "empty", "new_full", "new_zeros", "new_ones", "new_empty"}
_MOVES_AXES = {"permute", "transpose", "t", "stack", "expand"}
_ALONG_ANY_AXIS = {
    *("mm", "bmm", "addmm", "baddbmm", "native_layer_norm", "embedding", "index", "_to_copy"),
    *("clone", "detach", "alias", "copy", "full_like", "zeros_like", "ones_like", "empty_like"),
}
_ON_MATRICES = ("tril", "triu", "attention", "linalg")
_BY_POSITION = ("index_put", "as_strided", "take", "put", "masked_scatter", "repeat", "eye")


class MixesSamplesError(Exception):
    """Says which operation does."""


class Place(NamedTuple):
    axis: int
    outer: Any = 1  # the size of what a reshape has merged into the axis ahead of the batch


def _expression(size: object) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt | torch.SymFloat) else size


def _tensors(node: Node) -> Iterator[torch.Tensor]:
    value = node.meta.get("val")
    items = value if isinstance(value, list | tuple) else [value]
    return (item for item in items if isinstance(item, torch.Tensor))


def _name(node: Node) -> str:
    return str(getattr(getattr(node.target, "overloadpacket", node.target), "__name__", ""))


def _arguments(node: Node) -> dict[str, Any]:
    schema = getattr(node.target, "_schema", None)
    defaults = {each.name: each.default_value for each in (schema.arguments if schema else ())}
    return defaults | dict(zip(defaults, node.args, strict=False)) | dict(node.kwargs)


class BatchAxes:
    def __init__(self, graph: Graph, symbols: Collection[Any]) -> None:
        self._symbols = set(symbols)
        self._positions: set[Node] = set()  # the numbers of the samples, which only index the batch
        self.places: dict[Node, Place] = {}
        for node in graph.nodes:
            if node.op == "output":
                self._check_outputs(node)
            elif any(True for _ in _tensors(node)):
                self._follow(node)

    def has_batch(self, size: object) -> bool:
        return bool(self._symbols & getattr(_expression(size), "free_symbols", set()))

    def _need(self, holds: object, node: Node) -> None:
        if not holds:
            raise MixesSamplesError(f"{_name(node) or node.name} at {source_of(node)}")

    def _axis_of(self, node: Node, tensor: torch.Tensor) -> int | None:
        axes = [axis for axis, size in enumerate(tensor.shape) if self.has_batch(size)]
        if not axes:
            return None
        size = _expression(tensor.shape[axes[0]])
        is_multiple = any(not self.has_batch(size / symbol) for symbol in self._symbols)
        self._need(len(axes) == 1 and is_multiple, node)
        return axes[0]

    def _follow(self, node: Node) -> None:
        name, inputs = _name(node), node.all_input_nodes
        batched = [each for each in inputs if each in self.places]
        if any(self.has_batch(each.meta.get("val")) for each in inputs):
            self._need(name in {*_RESHAPES, *_FILLS, "expand", "arange"}, node)
            self._need(not self.has_batch(_value(_arguments(node).get("fill_value"))), node)
        # A batch norm's other results are empty unless it trains.
        axes = [self._axis_of(node, tensor) for tensor in _tensors(node)]
        if axes[0] is None:
            self._need(not batched or name in _FILLS, node)
            return
        place = Place(axes[0], self.places[batched[0]].outer if batched else 1)
        if name == "arange":
            self._need(len(node.args) == 1, node)
            self._positions.add(node)
        elif name in _RESHAPES:
            self._need(batched, node)
            place = self._reshaped(node, batched[0], place.axis)
        elif name in _FILLS:
            place = Place(place.axis)
        elif node.target is not operator.getitem:
            self._need(all(self.places[each].outer == place.outer for each in batched), node)
            for each in batched:
                self._need(self._keeps_apart(node, each), node)
        if name != "index" and self._positions.intersection(inputs):
            self._need(name in {*_RESHAPES, "expand", "slice"}, node)
            self._positions.add(node)
        self.places[node] = place

    def _reshaped(self, node: Node, source: Node, axis: int) -> Place:
        def ahead(of: Node, end: int) -> Any:
            return math.prod(map(_expression, of.meta["val"].shape[:end]))

        former = self.places[source]
        before, after = ahead(source, former.axis) * former.outer, ahead(node, axis)
        self._need(before % after == 0, node)
        return Place(axis, before // after)

    def _keeps_apart(self, node: Node, operand: Node) -> bool:
        name, arguments = _name(node), _arguments(node)
        axis, rank = self.places[operand].axis, operand.meta["val"].dim()
        if torch.Tag.pointwise in getattr(node.target, "tags", ()) or name in _MOVES_AXES:
            return True
        if name == "index":
            source, indexes = arguments["self"], [*arguments["indices"], *[None] * 8]
            at_batch = indexes[self.places[source].axis] if source in self.places else None
            if operand is source:
                return at_batch is None or at_batch in self._positions
            return operand not in self._positions or operand is at_batch
        if name == "slice" and arguments["dim"] % rank == axis:
            return not arguments["start"] and arguments["step"] == 1
        if name == "embedding":
            return operand is not arguments["weight"]
        if "batch_norm" in name and "no_training" not in name and arguments.get("training", True):
            return False
        if name.startswith(_BY_POSITION):
            return False
        for key in "dim", "dims":
            if key in arguments:
                dims = (
                    arguments[key] if isinstance(arguments[key], list | tuple) else [arguments[key]]
                )
                return bool(dims) and None not in dims and axis not in (dim % rank for dim in dims)
        if any(word in name for word in _ON_MATRICES):
            return bool(axis < rank - 2)
        if name in ("mm", "bmm", "addmm", "baddbmm"):
            return bool(axis != (rank - 2 if operand is node.args[-1] else rank - 1))
        return name in _ALONG_ANY_AXIS or (axis == 0 and operand is not arguments.get("weight"))

    def _check_outputs(self, output: Node) -> None:
        for node in output.all_input_nodes:
            self._need(not self.has_batch(node.meta.get("val")), node)
            self._need(node not in self._positions, node)
            self._need(node not in self.places or self.places[node].outer == 1, node)


def _value(argument: object) -> object:
    return argument.meta.get("val") if isinstance(argument, Node) else argument
