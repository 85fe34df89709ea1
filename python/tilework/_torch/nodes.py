"""What the nodes of an ATen graph say about themselves."""

from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node

_ASSERTIONS = {"_assert_async", "_linalg_check_errors"}


def works_in_place(node: Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


def row_name(op: OpOverload) -> str:
    """No overload, and no mark of working in place."""
    name = op._schema.name.removeprefix("aten::")
    if name.startswith("__i") and op._schema.is_mutable:
        return "__" + name.removeprefix("__i")
    return name if name.endswith("__") else name.removesuffix("_")


def op_name(node: Node) -> str:
    if isinstance(node.target, OpOverload):
        return row_name(node.target)
    return str(getattr(node.target, "__name__", node.target))


def examples_of(node: Node) -> list[Any]:
    example = node.meta.get("val")
    return list(example) if isinstance(example, list | tuple) else [example]


def is_update(node: Node) -> bool:
    """How a functional graph says that an input or a buffer has changed."""
    if node.target is not torch.ops.aten.copy_.default:
        return False
    return isinstance(target := node.args[0], Node) and target.op == "placeholder"


def live_nodes(graph: Graph) -> set[Node]:
    """Those that the outputs, the updates and the assertions on tensors need."""
    live: set[Node] = set()
    for node in reversed(graph.nodes):
        if node in live or node.op == "output" or is_update(node) or op_name(node) in _ASSERTIONS:
            live.add(node)
            live.update(node.all_input_nodes)
    return live


def inlined_body(node: Node) -> tuple[Node, tuple[Any, ...]] | None:
    """The subgraph and the operands of a `with` block that changes no value."""
    name = op_name(node) if isinstance(node.target, torch._ops.HigherOrderOperator) else ""
    if name == "wrap_with_set_grad_enabled":
        body, *operands = node.args[1:]
    elif name == "wrap_with_autocast" and not node.args[2]:
        body, *operands = node.args[4:]
    else:
        return None
    assert isinstance(body, Node)
    return body, tuple(operands)
