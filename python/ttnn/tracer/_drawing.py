"""Draws a trace with Graphviz."""

from __future__ import annotations

import os
import pathlib
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tilework._files import replacing
from ttnn.tracer._graph import (
    Graph,
    InputTensorIndex,
    Node,
    TorchModule,
    get_graph,
    inline,
    new_graph,
    sources_of,
)

_PICTURES = ".svg", ".png", ".pdf"


def _has_graphviz() -> bool:
    import shutil

    return shutil.which("dot") is not None


@dataclass(frozen=True)
class Drawing:
    """A graph in Graphviz's language. A notebook shows it as a picture."""

    source: str

    def pipe(self, format: str = "svg") -> bytes:
        """The picture, as Graphviz's `dot` renders it."""
        import subprocess

        command = ["dot", f"-T{format}"]
        done = subprocess.run(command, input=self.source.encode(), capture_output=True)
        if done.returncode:
            raise RuntimeError(f"Graphviz failed: {done.stderr.decode(errors='replace')}")
        return done.stdout

    def _repr_svg_(self) -> str | None:
        return self.pipe().decode() if _has_graphviz() else None


def _quoted(text: object) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
    return '"' + str(text).translate(str.maketrans(escapes)) + '"'


def _attributes(values: Mapping[str, object]) -> str:
    return "[" + " ".join(f"{_quoted(key)}={_quoted(item)}" for key, item in values.items()) + "]"


def _title(step: Any) -> str:
    return f"{step.pretty_name} {getattr(step, 'path', None) or ''}".rstrip()


def _label(attributes: dict[str, Any], verbose: bool) -> Iterator[str]:
    step = attributes["operation"]
    yield _title(step)
    for name, value in getattr(step, "arg_name_value_pairs", []) if verbose else []:
        if not isinstance(value, InputTensorIndex):
            yield f"{name}={value}" if isinstance(name, str) else str(value)
    columns = (attributes[key] for key in ("shapes", "dtypes", "layouts", "memory_configs"))
    for shape, dtype, layout, memory in zip(*columns, strict=True):
        words = [str(list(shape)), str(dtype)]
        words += [layout.name] if layout is not None else []
        words += [memory.buffer_type.name, memory.memory_layout.name] if memory else []
        yield " ".join(words)


def _module_titles(graph: Graph) -> Iterator[tuple[Node, str]]:
    for node, step in graph.nodes(data="operation"):
        if isinstance(step, TorchModule):
            yield node, _title(step)
            yield from _module_titles(step.graph)


def _statements(graph: Graph, depth: float, show_modules: bool, verbose: bool) -> Iterator[str]:
    flat, titles = new_graph(), dict(_module_titles(graph))
    inline(graph, flat, {}, depth)
    for node, attributes in flat.nodes(data=True):
        # Graphviz merges the subgraphs of one name.
        frames = [
            f"subgraph cluster_{module.unique_id} {{ label={_quoted(titles[module])}; "
            for module in (attributes["modules"] if show_modules else ())
        ]
        label = _attributes({"label": "\n".join(_label(attributes, verbose))})
        yield f"{''.join(frames)}n{node.unique_id} {label}{' }' * len(frames)}"
    for node in flat:
        for index, source in enumerate(sources_of(flat, node)):
            label = _attributes({"label": f"{source.output_index} to {index}"})
            yield f"n{source.node.unique_id} -> n{node.unique_id} {label}"


def visualize(
    output: object,
    *,
    show_modules: bool = True,
    max_depth: int | None = None,
    file_name: str | os.PathLike[str] | None = None,
    graph_attr: Mapping[str, object] | None = None,
    node_attr: Mapping[str, object] | None = None,
    edge_attr: Mapping[str, object] | None = None,
    verbose: bool = False,
) -> Drawing:
    """Draws the trace that made `output`, with a frame around each call of a module.

    Modules at level `max_depth`, from 1, stay closed. `verbose` adds the arguments of each call.
    A `file_name` ends in .dot, or in .svg, .png or .pdf, which need Graphviz's `dot`.
    """
    path = None if file_name is None else pathlib.Path(file_name)
    if path and path.suffix not in (".dot", *_PICTURES):
        raise ValueError(f"file_name must end in .dot, {', '.join(_PICTURES)}, but it is {path}")
    if max_depth is not None and (max_depth < 1 or not show_modules):
        raise RuntimeError("max_depth must be greater than 0, and needs show_modules=True")
    depth = float("inf") if max_depth is None else max_depth - 1
    font = {"fontname": "Helvetica", "fontsize": 10}
    lines = [
        f"graph {_attributes({**font, 'labeljust': 'l', **(graph_attr or {})})}",
        f"node {_attributes({**font, 'shape': 'box', 'style': 'rounded', **(node_attr or {})})}",
        f"edge {_attributes({**font, **(edge_attr or {})})}",
        *_statements(get_graph(output), depth, show_modules, verbose),
    ]
    drawing = Drawing("digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n")
    if path and path.suffix in _PICTURES and not _has_graphviz():
        warnings.warn(f"{path} is not written: install Graphviz, or use .dot", stacklevel=2)
    elif path:
        data = drawing.source.encode() if path.suffix == ".dot" else drawing.pipe(path.suffix[1:])
        with replacing(path) as new:
            new.write_bytes(data)
    return drawing
