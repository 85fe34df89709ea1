"""as_strided and its kin address the storage of PyTorch's tensor, which the C graph does not know.

Their rows take a tensor in row-major order for the storage, so one is put together first.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.multiprocessing.reductions import StorageWeakRef

from tilework._torch.nodes import op_name

STRIDED_OPS = {"as_strided", "as_strided_copy", "as_strided_scatter"}


class _Geometry(NamedTuple):
    size: Sequence[int]
    stride: Sequence[int]
    storage_offset: int

    def end(self) -> int:
        steps = zip(self.size, self.stride, strict=True)
        reach = sum((size - 1) * stride for size, stride in steps)
        return self.storage_offset + (reach + 1 if all(self.size) else 0)

    def counted_from(self, start: int) -> dict[str, Any]:
        return self._replace(storage_offset=self.storage_offset - start)._asdict()

    def is_dense(self) -> bool:
        run = 1
        for stride, size in sorted(zip(self.stride, self.size, strict=True)):
            if size > 1 and stride != run:
                return False
            run *= size
        return True

    def holds(self, view: "_Geometry") -> bool:
        if view.storage_offset < self.storage_offset or view.end() > self.end():
            return False
        if self.is_dense():
            return True
        is_own = np.zeros(self.end(), bool)
        own, viewed = (
            np.ndarray(g.size, bool, is_own, g.storage_offset, g.stride) for g in (self, view)
        )
        own[...] = True
        return bool(viewed.all())


def add_strided(
    node: Node, found: dict[Node, Any], call: Callable[..., Any], number: Callable[[Any], int]
) -> Any:
    """`call` adds a row, and `number` evaluates a size that may be symbolic."""

    def geometry_of(tensor: Node) -> _Geometry:
        example = tensor.meta["val"]
        size, stride = [*map(number, example.shape)], [*map(number, example.stride())]
        return _Geometry(size, stride, number(example.storage_offset()))

    def storage_of(tensor: Node, own: _Geometry, start: int, end: int) -> Any:
        zeros = call("new_zeros", self=found[tensor], size=[end - start])
        return call("as_strided_scatter", self=zeros, src=found[tensor], **own.counted_from(start))

    assert isinstance(node.target, OpOverload)
    names = (argument.name for argument in node.target._schema.arguments)
    named: dict[str, Any] = dict(zip(names, node.args, strict=False)) | node.kwargs
    given, own = named["self"], geometry_of(named["self"])
    writes = op_name(node) == "as_strided_scatter"
    if writes and any(s == 0 and size > 1 for size, s in zip(own.size, own.stride, strict=True)):
        raise NotImplementedError("writing to an expanded tensor is not supported")
    size, stride, offset = map_arg(
        (named["size"], named["stride"], named.get("storage_offset")), found.__getitem__
    )
    view = _Geometry(size, stride, own.storage_offset if offset is None else offset)
    if not all(isinstance(item, int) for item in (*size, *stride, view.storage_offset)):
        raise NotImplementedError("it takes a number that depends on a tensor's values")
    if not all(size):
        return found[given] if writes else call("new_zeros", self=found[given], size=size)

    if writes:
        start, end = min(own.storage_offset, view.storage_offset), max(own.end(), view.end())
        storage, source = storage_of(given, own, start, end), found[named["src"]]
        storage = call("as_strided_scatter", self=storage, src=source, **view.counted_from(start))
        return call("as_strided", self=storage, **own.counted_from(start))
    owner = _owner_of(given)
    own = geometry_of(owner)
    if not own.holds(view):
        raise NotImplementedError("it reads memory that belongs to no tensor of the model")
    storage = storage_of(owner, own, own.storage_offset, own.end())
    return call("as_strided", self=storage, **view.counted_from(own.storage_offset))


class LayoutNeeds(NamedTuple):
    """A model that calls as_strided sees how its inputs are stored, and was traced on new ones."""

    sees_strides: bool = False
    sees_offsets: frozenset[int] = frozenset()

    @classmethod
    def of(cls, graph: Graph, input_names: Sequence[str]) -> "LayoutNeeds":
        calls = [node for node in graph.nodes if op_name(node) in STRIDED_OPS]
        owners = {_owner_of(node.all_input_nodes[0]).name for node in calls}
        return cls(bool(calls), frozenset(i for i, n in enumerate(input_names) if n in owners))

    def check(self, tensors: Sequence[torch.Tensor]) -> None:
        for index, tensor in enumerate(tensors if self.sees_strides else ()):
            if not tensor.is_contiguous() or (
                index in self.sees_offsets and tensor.storage_offset()
            ):
                raise ValueError(
                    f"the model calls as_strided, so input {index} must be contiguous and start "
                    "its storage; pass tensor.clone(memory_format=torch.contiguous_format)"
                )


def _owner_of(tensor: Node) -> Node:
    """The earliest tensor of which this is a view."""
    while True:
        maker: Any = tensor.args[0] if tensor.target is operator.getitem else tensor
        if not (isinstance(maker.target, OpOverload) and maker.target.is_view):
            return tensor
        source = maker.all_input_nodes[0]
        if _memory_of(source.meta["val"]) != _memory_of(tensor.meta["val"]):
            return tensor
        tensor = source


def _memory_of(example: torch.Tensor) -> tuple[StorageWeakRef, torch.dtype]:
    return StorageWeakRef(example.untyped_storage()), example.dtype
