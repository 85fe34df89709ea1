"""Questions about fx graphs, which upstream's tools import from here."""

import operator
from collections.abc import Sequence
from typing import cast

from torch._ops import OpOverload
from torch.fx import Graph, Node


def get_opname(node: Node) -> str:
    if isinstance(node.target, OpOverload):
        return str(node.target)
    return str(getattr(node.target, "__name__", node.target))


def get_node_name(node: Node | str | None) -> str:
    return node.name if isinstance(node, Node) else node or ""


def is_operation(node: Node) -> bool:
    return node.op not in ("placeholder", "output")


def users_have_getitem(node: Node) -> Node | None:
    return next((user for user in node.users if user.target is operator.getitem), None)


def get_input_nodes(graph: Graph) -> list[Node]:
    return list(graph.find_nodes(op="placeholder"))


def get_output_nodes(graph: Graph) -> Sequence[Node | None]:
    return cast(Sequence[Node | None], graph.output_node().args[0])
