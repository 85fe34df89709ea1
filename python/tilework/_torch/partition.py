"""Splits AOT autograd's joint graph so that what is saved between the halves is never copied."""

import operator
from typing import Any

import torch
from torch._functorch.partitioners import default_partition, must_recompute
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils.checkpoint import CheckpointPolicy

aten = torch.ops.aten

# Our kernels for these give channels-last results, and element-wise ops keep that order.
_IMAGE_OPS = ("convolution", "pool", "upsample")


def partition(joint: GraphModule, inputs: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    """A `partition_fn` for AOT autograd. It saves the tensors that eager PyTorch saves.

    A view is saved as its base, so a transposed weight arrives as the forward graph's own input.
    An activation is saved with its axes in the order in which the host plan keeps them.
    """
    *nodes, _ = joint.graph.nodes
    last = max(i for i, node in enumerate(nodes) if _is_tagged_forward(node))
    forward = nodes[: last + 1]
    _save_random_results(forward)
    crossing = _Crossing(joint.graph, forward)
    for node in nodes[last + 1 :]:
        crossing.reroute_operands(node)
    joint.recompile()
    return default_partition(joint, inputs, **options)


def _is_tagged_forward(node: Node) -> bool:
    return node.op == "placeholder" or node.meta.get("partitioner_tag") == "is_forward"


def _save_random_results(forward: list[Node]) -> None:
    """Inside a checkpoint, only PyTorch's own kernels could draw the same values again."""
    for node in filter(must_recompute, forward):
        maker = node.all_input_nodes[0] if node.target is operator.getitem else node
        if torch.Tag.nondeterministic_seeded in getattr(maker.target, "tags", ()):
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE


class _Crossing:
    def __init__(self, graph: Graph, forward: list[Node]) -> None:
        self._graph = graph
        self._results = {node for node in forward if node.op == "call_function"}
        self._arrived: dict[Node, Node] = {}
        self._images: set[Node] = set()
        for node in forward:
            if self._is_image(node):
                self._images.add(node)

    def reroute_operands(self, reader: Node) -> None:
        for operand in reader.all_input_nodes:
            reader.replace_input_with(operand, self._arrival(operand, reader))

    def _arrival(self, node: Node, reader: Node) -> Node:
        """What the backward graph reads in place of `node`."""
        if node not in self._results or must_recompute(node):
            return node
        if node not in self._arrived:
            self._arrived[node] = (self._view_again if _is_view(node) else self._in_own_order)(
                node, reader
            )
        return self._arrived[node]

    def _view_again(self, view: Node, reader: Node) -> Node:
        operands = {operand: self._arrival(operand, reader) for operand in view.all_input_nodes}
        with self._graph.inserting_before(reader):
            again = self._graph.node_copy(view, operands.__getitem__)
        again.meta["partitioner_tag"] = "is_backward"
        return again

    def _in_own_order(self, node: Node, reader: Node) -> Node:
        example = node.meta.get("val")
        if not isinstance(example, torch.Tensor):
            return node
        axes = list(range(example.dim()))
        order = [0, *axes[2:], 1] if node in self._images else _order_of_strides(example)
        if order == axes:
            return node
        with self._graph.inserting_after(node):
            saved = self._permute(node, order, "is_forward")
        with self._graph.inserting_before(reader):
            return self._permute(saved, [order.index(axis) for axis in axes], "is_backward")

    def _permute(self, node: Node, order: list[int], tag: str) -> Node:
        permuted = self._graph.call_function(aten.permute.default, (node, order))
        permuted.meta = {"val": node.meta["val"].permute(order), "partitioner_tag": tag}
        return permuted

    def _is_image(self, node: Node) -> bool:
        rank = _rank(node)
        if node.op != "call_function" or rank < 3 or _rearranges(node):
            return False
        return any(word in str(node.target) for word in _IMAGE_OPS) or any(
            operand in self._images and _rank(operand) == rank for operand in node.all_input_nodes
        )


def _rank(node: Node) -> int:
    example = node.meta.get("val")
    first = example[0] if isinstance(example, list | tuple) and example else example
    return first.dim() if isinstance(first, torch.Tensor) else 0


def _rearranges(node: Node) -> bool:
    keeps_axes = (aten.detach.default, aten.alias.default, aten.slice.Tensor, operator.getitem)
    return _is_view(node) and node.target not in keeps_axes


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.all_input_nodes[0])
    # The meaning of as_strided depends on strides, which a saved tensor does not keep.
    if not isinstance(node.target, torch._ops.OpOverload) or node.target is aten.as_strided.default:
        return False
    return node.target.is_view or node.target is aten._unsafe_view.default


def _order_of_strides(tensor: torch.Tensor) -> list[int]:
    """Outermost axis first. Axes of size 1 stay in place, and no symbolic size gets a guard."""
    order = list(range(tensor.dim()))
    places = [axis for axis in order if not statically_known_true(tensor.shape[axis] == 1)]
    strides = tensor.stride()

    def outer_axes(axis: int) -> int:
        return sum(statically_known_true(strides[other] > strides[axis]) for other in places)

    for place, axis in zip(places, sorted(places, key=outer_axes), strict=True):
        order[place] = axis
    return order
