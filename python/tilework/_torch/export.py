"""Exports a module as a graph of ATen ops that can be read as if none worked in place."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import ExportedProgram
from torch.fx import Graph, Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_DATA = vars(torch._C.TensorBase)["data"]


class _TraceData(TorchFunctionMode):
    """torch.export loses track of `tensor.data`, and drops an assignment to it without a word."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if getattr(func, "__self__", None) is _DATA and isinstance(args[0], FakeTensor):
            if func.__name__ == "__get__":
                return args[0].detach()
            raise NotImplementedError("assigning to a tensor's .data in forward is not supported")
        return func(*args, **(kwargs or {}))


def export(module: torch.nn.Module, examples: Sequence[torch.Tensor]) -> ExportedProgram:
    try:
        with torch.no_grad(), _TraceData():
            exported = torch.export.export(module, tuple(examples), strict=False)
    except Exception as error:
        error.add_note(f"Raised while torch.export traced {type(module).__name__}.")
        raise
    # Functionalizing traces the model again, which takes as long as all the rest of a compile.
    return exported.run_decompositions({}) if _needs_functionalizing(exported.graph) else exported


def _storages(node: Node) -> Iterator[StorageWeakRef]:
    for leaf in tree_leaves(node.meta.get("val")):
        if isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided:
            yield StorageWeakRef(leaf.untyped_storage())


def works_in_place(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _needs_functionalizing(graph: Graph) -> bool:
    """`x.relu_()` can be read as `relu(x)` if nothing sees the old tensor's memory afterwards."""
    position = {node: index for index, node in enumerate(graph.nodes)}
    last_read: dict[StorageWeakRef, int] = {}
    for node, index in position.items():
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            return True
        storages = list(_storages(node))
        if works_in_place(node):
            # The copy that stands for `self.buffer = new` claims the storage of `new`.
            written = node.all_input_nodes and list(_storages(node.all_input_nodes[0]))
            if len(storages) != 1 or written != storages or "out" in node.kwargs:
                return True
            if last_read.get(storages[0], 0) != index:
                return True
        # The caller sees inputs and weights after the run.
        readers = (
            [len(position)] if node.op == "placeholder" else map(position.__getitem__, node.users)
        )
        last = max(readers, default=0)
        for storage in storages:
            last_read[storage] = max(last, last_read.get(storage, 0))
    return False
