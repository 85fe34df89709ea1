"""What a trace holds: a `networkx.MultiDiGraph` whose nodes are in the order of the calls.

A node has an `operation` and the `shapes`, `dtypes`, `layouts` and `memory_configs` of its results.
An edge has a `source_output_index` and a `sink_input_index`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, NamedTuple, TypeAlias

from ttnn._tensor import Tensor

Graph: TypeAlias = Any


@dataclass(frozen=True, order=True)
class Node:
    """One call, or one tensor from outside."""

    unique_id: int
    name: str


class Port(NamedTuple):
    """One result of a node."""

    node: Node
    output_index: int = 0


@dataclass(frozen=True)
class PositionalArgumentName:
    """Stands for the name of an argument that was given by position."""

    index: int


@dataclass(frozen=True)
class InputTensorIndex:
    """Stands for a tensor among the arguments: the edge with this `sink_input_index`."""

    index: int


Arguments: TypeAlias = list[tuple[str | PositionalArgumentName, Any]]


@dataclass(eq=False, repr=False)
class _Step:
    pretty_name: str

    def __repr__(self) -> str:
        return self.pretty_name


@dataclass(eq=False, repr=False)
class TTNNTensor(_Step):
    """A ttnn tensor from outside. It is not held, so a trace changes no figure of memory."""


@dataclass(eq=False, repr=False)
class TorchTensor(_Step):
    """A PyTorch tensor from outside. `path` is empty unless it is a buffer of the module."""

    tensor: Any
    path: str = ""


@dataclass(eq=False, repr=False)
class TorchParameter(_Step):
    """A parameter, at `path` within the module that is being called."""

    parameter: Any
    path: str = ""


@dataclass(eq=False, repr=False)
class TorchModuleInput(_Step):
    """An input of a module, within that module's own graph."""

    name: str


@dataclass(eq=False, repr=False)
class TorchFunction(_Step):
    """A call of a PyTorch function, method or property."""

    function: Callable[..., Any]
    arg_name_value_pairs: Arguments
    returns_sequence: bool


@dataclass(eq=False, repr=False)
class TTNNOperation(_Step):
    """A call of a ttnn op. `results` is what it returned, with an index for each tensor."""

    operation: Callable[..., Any]
    arg_name_value_pairs: Arguments
    results: Any


@dataclass(eq=False, repr=False)
class TorchModule(_Step):
    """A call of a module, with its own graph. `path` leads to it from the module that called it."""

    module: Any
    path: str | None
    graph: Graph
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)


def new_graph() -> Graph:
    import networkx  # PyTorch depends on it

    return networkx.MultiDiGraph()


def tensors_in(value: object) -> Iterator[Any]:
    """Those of ttnn and of PyTorch, within sequences, mappings and dataclasses."""
    import torch

    if isinstance(value, Tensor | torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)
    elif is_dataclass(value) and not isinstance(value, type):
        for member in fields(value):
            yield from tensors_in(getattr(value, member.name, None))


def connect(graph: Graph, sources: list[Port], node: Node) -> None:
    for index, source in enumerate(sources):
        graph.add_edge(
            source.node, node, source_output_index=source.output_index, sink_input_index=index
        )


def sources_of(graph: Graph, node: Node) -> list[Port]:
    edges = sorted(graph.in_edges(node, data=True), key=lambda edge: edge[2]["sink_input_index"])
    return [Port(source, edge["source_output_index"]) for source, _, edge in edges]


def inline(
    graph: Graph, flat: Graph, moved: dict[Port, Port], depth: float, callers: tuple[Node, ...] = ()
) -> None:
    """Copies `graph` into `flat`, with the calls of modules opened up to `depth` levels.

    Each node gets the `modules` that it lay in, as their nodes.
    """
    for node, attributes in graph.nodes(data=True):
        step = attributes["operation"]
        sources = [moved.get(port, port) for port in sources_of(graph, node)]
        if isinstance(step, TorchModule) and depth > 0:
            moved.update(zip(step.inputs, sources, strict=True))
            inline(step.graph, flat, moved, depth - 1, (*callers, node))
            for index, port in enumerate(step.outputs):
                moved[Port(node, index)] = moved.get(port, port)
        elif Port(node) not in moved:
            flat.add_node(node, **attributes | {"modules": callers})
            connect(flat, sources, node)


def flatten_graph(graph: Graph) -> Graph:
    """A copy in which each call of a module is replaced by the calls that it made."""
    flat = new_graph()
    inline(graph, flat, {}, float("inf"))
    return flat


def traced_tensors(value: object) -> list[Any]:
    found = [tensor for tensor in tensors_in(value) if hasattr(tensor, "graph")]
    if not found:
        raise ValueError("no tensor of this value was made within `with ttnn.tracer.trace():`")
    return found


def get_graph(value: object, flatten: bool = False) -> Graph:
    """The graph of the trace that made the tensors of `value`, which may also be a graph."""
    import networkx

    graph = value
    if not isinstance(value, networkx.MultiDiGraph):
        graphs = list({id(tensor.graph): tensor.graph for tensor in traced_tensors(value)}.values())
        graph = graphs[0] if len(graphs) == 1 else networkx.compose_all(graphs)
    return flatten_graph(graph) if flatten else graph
