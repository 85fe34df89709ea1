"""Fills the fields and writes the files through which upstream's tools look at a compiled graph."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from torch.fx import Graph, Node

import ttnn
from tilework.program import CardStep, Program
from torch_ttnn._option import TorchTtnnOption
from torch_ttnn.mem_utils import MemoryManager
from torch_ttnn.metrics import collect_input_variations_from_list_nodes
from torch_ttnn.utils import get_opname
from ttnn._files import replacing


def record(option: TorchTtnnOption, original: Graph, ran: Sequence[Program | Node]) -> None:
    """`ran` has the programs of the graph's first call, and the nodes that PyTorch ran between."""
    listing = original if option.bypass_compile else _listing(ran)
    option._out_fx_graphs.append(listing)
    if option.metrics_path:
        option.original_schema_list += collect_input_variations_from_list_nodes(original.nodes)
        option.compiled_schema_list += collect_input_variations_from_list_nodes(listing.nodes)
    if option.gen_graphviz:
        stem = f"metrics/{option.metrics_path}/{len(option._out_fx_graphs) - 1:02}"
        for name, graph in ("origin", original), ("card", listing):
            with replacing(f"{stem}.{name}.dot") as path:
                path.write_text(_dot(graph, chained=graph is not original))
    programs = [step for step in ran if isinstance(step, Program)]
    if option.run_mem_analysis and programs:
        option.memory_manager = MemoryManager([program.memory() for program in programs])
        if option.verbose:
            print(option.memory_manager.logs)


def estimate(primitive: str) -> NoReturn:
    """The target of a card step that no TT-NN op stands behind."""
    raise NotImplementedError(f"the card plan only estimates {primitive}")


def _listing(ran: Sequence[Program | Node]) -> Graph:
    """The calls in their order, without operands: a graph to read, not to run."""
    graph = Graph()
    for step in ran:
        if isinstance(step, Node):
            graph.create_node("call_function", step.target, name=step.name)
            continue
        for card_step in step.card_steps():
            args = (card_step.op,) if card_step.estimate else ()
            name = card_step.op.replace(".", "_")
            node = graph.create_node("call_function", _target_of(card_step), args, name=name)
            node.meta["card_step"] = card_step
    graph.output(())
    return graph


def _target_of(step: CardStep) -> Callable[..., Any]:
    return estimate if step.estimate else operator.attrgetter(step.op)(ttnn)


def _dot(graph: Graph, chained: bool) -> str:
    lines = ["digraph {"]
    for index, node in enumerate(graph.nodes):
        label = get_opname(node).replace("\\", "\\\\").replace('"', '\\"')
        lines.append(f'  "{node.name}" [label="{label}"];')
        sources = [node.prev] * (index > 0) if chained else node.all_input_nodes
        lines += [f'  "{source.name}" -> "{node.name}";' for source in sources]
    return "\n".join([*lines, "}\n"])
