"""Graph capture: the calls, tensors and buffers of a stretch of a program, as a list of nodes."""

from __future__ import annotations

import contextlib
import enum
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tilework
from tilework._files import replacing

_Node = dict[str, Any]

_TITLES = {
    "capture_start": "Capture Start",
    "capture_end": "Capture End",
    "function_start": "Function Start: {name}",
    "function_end": "Function End:   {name}",
    "tensor": "Add Tensor: {tensor_id}",
    "buffer": "Add Device Buffer",
    "buffer_allocate": "Allocate Device Buffer",
    "buffer_deallocate": "Deallocate Device Buffer",
    "circular_buffer_allocate": "Allocate Circular Buffer",
    "circular_buffer_deallocate_all": "Deallocate All Circular Buffers",
}

_captures: list[tuple[tilework.Run, contextlib.ExitStack]] = []  # the innermost last


class RunMode(enum.Enum):
    """Under NO_DISPATCH ops compute nothing, as in `tilework.dry_run`."""

    NORMAL = 0
    NO_DISPATCH = 1


def begin_graph_capture(run_mode: RunMode = RunMode.NORMAL) -> None:
    """Starts a capture of every device. Captures nest."""
    if not isinstance(run_mode, RunMode):
        raise TypeError(f"run_mode must be a ttnn.graph.RunMode, not {run_mode!r}")
    with contextlib.ExitStack() as stack:
        if run_mode is RunMode.NO_DISPATCH:
            stack.enter_context(tilework.dry_run())
        _captures.append((stack.enter_context(tilework.record()), stack.pop_all()))


def end_graph_capture() -> list[_Node]:
    """Ends the latest capture, and gives its nodes in the order of their counters."""
    from ttnn import _captured_graph

    if not _captures:
        raise RuntimeError("no graph is being captured; call ttnn.graph.begin_graph_capture first")
    run, stack = _captures.pop()
    stack.close()
    return _captured_graph.of_run(run.chips, run.ops)


def extract_calltrace(trace: list[_Node]) -> list[str]:
    """The names of the functions that were called."""
    return [node["params"]["name"] for node in trace if node["node_type"] == "function_start"]


def extract_peak_L1_memory_usage(trace: list[_Node]) -> int:
    """Upstream's figure: L1 buffers over all cores, plus the circular buffers of one core.

    For what one core must hold, use `l1_peak` of `tilework.record`.
    """
    made = {node["connections"][0] for node in trace if node["node_type"] == "buffer_allocate"}
    buffers = circular = peak = 0
    for node in trace:
        kind, params = node["node_type"], node["params"]
        if kind == "circular_buffer_allocate":
            circular += int(params["size"])
        elif kind == "circular_buffer_deallocate_all":
            circular = 0
        elif params.get("type") == "L1" and node["counter"] not in made:
            buffers += int(params["size"]) * (-1 if kind == "buffer_deallocate" else 1)
        peak = max(peak, buffers + circular)
    return peak


def pretty_format(captured_graph: list[_Node]) -> str:
    """A line for each node, indented within its function."""
    lines, depth = [], 0
    for node in captured_graph:
        kind = node["node_type"]
        if kind not in _TITLES:
            raise ValueError(f"Unknown node type: {kind}")
        depth -= kind == "function_end"
        lines.append("    " * depth + _TITLES[kind].format_map(node["params"]) + "\n")
        depth += kind == "function_start"
    return "".join(lines)


def pretty_print(captured_graph: list[_Node]) -> None:
    """Prints `pretty_format`."""
    print(pretty_format(captured_graph))


def visualize_node(graphviz_graph: Any, node: _Node) -> None:
    """Draws one node; the default of `visualize`."""
    detail = node["params"].get("name") or node["params"].get("tensor_id", "")
    graphviz_graph.node(f"node_{node['counter']}", f"{node['node_type']}\n{detail}".strip())


def visualize_edge(graphviz_graph: Any, source_node_id: int, sink_node_id: int) -> None:
    """Draws one connection; the default of `visualize`."""
    graphviz_graph.edge(f"node_{source_node_id}", f"node_{sink_node_id}")


def visualize(
    captured_graph: list[_Node],
    *,
    file_name: str | os.PathLike[str] | None = None,
    visualize_node: Callable[[Any, _Node], None] = visualize_node,
    visualize_edge: Callable[[Any, int, int], None] = visualize_edge,
) -> Any:
    """A `graphviz.Digraph` with a box around each function. A file needs Graphviz's `dot` too."""
    suffix = Path(file_name).suffix if file_name is not None else ".svg"
    if suffix not in (".svg", ".png", ".pdf"):
        raise ValueError(f"file_name must have a .svg, .png or .pdf suffix, not {suffix!r}")
    try:
        import graphviz
    except ImportError:
        raise ImportError("ttnn.graph.visualize needs a package: pip install graphviz") from None

    style = {"shape": "box", "style": "filled", "fillcolor": "white", "fontsize": "10"}
    scopes = [graphviz.Digraph(node_attr=style)]
    for node in captured_graph:
        if node["node_type"] == "function_start":
            look = {"label": node["params"]["name"], "bgcolor": "aliceblue"}
            scopes.append(graphviz.Digraph(f"cluster_{node['counter']}", graph_attr=look))
        visualize_node(scopes[-1], node)
        if node["node_type"] == "function_end" and len(scopes) > 1:
            scopes[-2].subgraph(scopes.pop())
    if len(scopes) > 1:
        raise ValueError("Call stack not empty: a function of the graph has no end")
    for node in captured_graph:
        for target in node["connections"]:
            visualize_edge(scopes[0], node["counter"], target)
    if file_name is not None:
        picture = scopes[0].pipe(format=suffix[1:])
        with replacing(file_name) as temporary:
            temporary.write_bytes(picture)
    return scopes[0]
