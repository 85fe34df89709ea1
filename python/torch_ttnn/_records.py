"""Fills the fields and writes the files through which upstream's tools look at a compiled graph."""

import functools
from collections.abc import Sequence

from torch.fx import Graph, Node

from tilework._card.plan import describe, plan_of
from tilework._files import replacing
from tilework.program import Program
from torch_ttnn._listing import listing
from torch_ttnn._option import TorchTtnnOption
from torch_ttnn.mem_utils import MemoryManager
from torch_ttnn.metrics import collect_input_variations_from_list_nodes
from torch_ttnn.utils import get_opname


def record(option: TorchTtnnOption, original: Graph, ran: Sequence[Program | Node]) -> None:
    """`ran` has the programs of the graph's first call, and the nodes that PyTorch ran between."""
    parts = [
        step if isinstance(step, Node) else functools.partial(plan_of, describe(step._native))
        for step in ran
    ]
    graphs, is_bypassed = option._out_fx_graphs, option.bypass_compile
    graphs.add((lambda: original) if is_bypassed else functools.partial(listing, parts))
    if option.metrics_path:
        option.original_schema_list += collect_input_variations_from_list_nodes(original.nodes)
        option.compiled_schema_list += collect_input_variations_from_list_nodes(graphs[-1].nodes)
    if option.gen_graphviz:
        stem = f"metrics/{option.metrics_path}/{len(graphs) - 1:02}"
        for name, graph in ("origin", original), ("card", graphs[-1]):
            with replacing(f"{stem}.{name}.dot") as path:
                path.write_text(_dot(graph))
    programs = [step for step in ran if isinstance(step, Program)]
    if option.run_mem_analysis and programs:
        option.memory_manager = MemoryManager([program.memory() for program in programs])
        if option.verbose:
            print(option.memory_manager.logs)


def _dot(graph: Graph) -> str:
    lines = ["digraph {"]
    for node in graph.nodes:
        label = get_opname(node).replace("\\", "\\\\").replace('"', '\\"')
        lines.append(f'  "{node.name}" [label="{label}"];')
        lines += [f'  "{source.name}" -> "{node.name}";' for source in node.all_input_nodes]
    return "\n".join([*lines, "}\n"])
