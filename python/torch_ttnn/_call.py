"""The values of one call of a graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from torch_ttnn._dataflow import Dataflow
from torch_ttnn._symbols import Layout, Symbols, evaluate


class Call:
    def __init__(self, flow: Dataflow, values: dict[Node, Any]) -> None:
        self._flow = flow
        self.values = values
        self.symbols: Symbols = {}
        for node in flow.origins:
            if node in values:
                self._read_symbols(node)

    def put(self, node: Node, value: object) -> None:
        self.values[node] = value
        if node in self._flow.origins:
            self._read_symbols(node)

    def forget(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self.values.pop(node, None)

    def get(self, node: Node) -> Any:
        """The value as PyTorch would have it."""
        if node in self.values:
            return self.values[node]
        if node in self._flow.formulas:
            return evaluate(self._flow.formulas[node], self.symbols)
        root = self._flow.roots[node]
        view, base = (self._flow.layouts[each].at(self.symbols) for each in (node, root))
        tensor = self.values[root] = with_strides(self.values[root], base)
        offset = tensor.storage_offset() + view.offset - base.offset
        return tensor.as_strided(view.shape, view.strides, offset)

    def _read_symbols(self, node: Node) -> None:
        for origin in self._flow.origins[node]:
            self.symbols[origin.symbol] = origin.read(self.values[node])


def with_strides(tensor: torch.Tensor, layout: Layout) -> torch.Tensor:
    """`tensor`, or a copy if its elements lie elsewhere than the layout says."""
    axes = zip(layout.shape, tensor.stride(), layout.strides, strict=True)
    if 0 in layout.shape or all(size == 1 or got == wanted for size, got, wanted in axes):
        return tensor
    copy = tensor.new_empty_strided(layout.shape, layout.strides)
    # A broadcast axis has room for one element.
    once = tuple(slice(None if stride else 1) for stride in layout.strides)
    copy[once].copy_(tensor[once])
    return copy
