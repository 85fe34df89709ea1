"""Exports a module as a graph of ATen ops that can be read as if none worked in place."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch._export.utils import _get_decomp_for_cia
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from tilework._overlap import check_views_apart
from tilework._tensors import type_of
from tilework._torch import aliases, trees
from tilework._torch.arguments import Arguments
from tilework._torch.lowering import Input, Weight
from tilework._torch.nodes import inlined_body, op_name, works_in_place
from tilework._torch.source import WRAPPED
from tilework._torch.strided import LayoutNeeds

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


class Exported(NamedTuple):
    """What `lowering.lower` takes, and the tensors behind the weights' names."""

    module: GraphModule
    roles: dict[str, Input | Weight]
    tensors: dict[str, torch.Tensor]
    layout_needs: LayoutNeeds = LayoutNeeds()


class FlatModule(torch.nn.Module):
    """A module as tensors in and tensors out. Its weights' names begin with WRAPPED."""

    def __init__(
        self, module: torch.nn.Module, arguments: Arguments, groups: aliases.Groups = ()
    ) -> None:
        super().__init__()
        self.add_module(WRAPPED, module)
        self._nest: Callable[[Sequence[torch.Tensor]], Any] = lambda tensors: arguments.nest(
            aliases.split(tensors, groups)
        )

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        with _buffers_replaced_in_place(self):
            return self.call(tensors)

    def call(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        given = args, kwargs = self._nest(tensors)
        before = trees.tensors_in(given)
        outputs = trees.tensors_in(self.get_submodule(WRAPPED)(*args, **kwargs))
        if list(map(id, trees.tensors_in(given))) != list(map(id, before)):
            raise NotImplementedError(
                "the model puts other tensors into one of its inputs, as a cache that grows does; "
                "use a static cache, or torch.compile with torch_ttnn.backend"
            )
        return outputs


@contextmanager
def _buffers_replaced_in_place(module: torch.nn.Module) -> Iterator[None]:
    """torch.export drops `self.buffer = new` in a submodule without a word."""
    held = [
        (f"{path}.{key}".removeprefix(f"{WRAPPED}."), layer._buffers, key, old)
        for path, layer in module.named_modules()
        for key, old in layer._buffers.items()
        if old is not None
    ]
    yield
    writes = []
    for name, holder, key, old in held:
        new, holder[key] = holder.get(key), old
        if new is old:
            continue
        if new is None or type_of(new) != type_of(old):
            raise NotImplementedError(
                f"forward gives the buffer '{name}' another shape or dtype; if that is a cache, "
                "run the model once before compiling it"
            )
        writes.append((old, new.clone()))
    for old, new in writes:
        old.copy_(new)


def export(module: torch.nn.Module, arguments: Arguments, groups: aliases.Groups = ()) -> Exported:
    examples = aliases.join(arguments.new_tensors(), groups, share=False)
    try:
        with torch.no_grad(), _TraceData():
            flat = FlatModule(module, arguments, groups)
            program = torch.export.export(flat, tuple(examples), strict=False)
    except Exception as error:
        error.add_note(f"Raised while torch.export traced {type(module).__name__}.")
        raise
    needs = LayoutNeeds.of(program.graph, list(map(str, program.graph_signature.user_inputs)))
    # Functionalizing traces the model again, which takes as long as all the rest of a compile.
    if _needs_functionalizing(program.graph_module):
        # Left whole, an instance norm would still hide its writes.
        op = torch.ops.aten.instance_norm.default
        hides = any(
            map(_updates_statistics, program.graph.find_nodes(op="call_function", target=op))
        )
        try:
            program = program.run_decompositions({op: _get_decomp_for_cia(op)} if hides else {})
        except AssertionError:  # all that PyTorch says of a write to a tensor with an alias
            _check_weights_apart(module)
            raise
    if groups:
        return _described(program, [])
    return _described(program, arguments.names)._replace(layout_needs=needs)


def _check_weights_apart(module: torch.nn.Module) -> None:
    buffers = dict(module.named_buffers())
    held = buffers | dict(module.named_parameters())
    names = [f"the module's '{name}'" for name in held]
    check_views_apart(list(held.values()), names, range(len(buffers)))


def _described(program: ExportedProgram, input_names: list[str]) -> Exported:
    stored = program.state_dict | program.constants
    names = iter(input_names)
    exported = Exported(program.graph_module, {}, {})
    placeholders = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    by_target = dict(placeholders)
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.USER_INPUT:
            exported.roles[spec.arg.name] = Input(next(names, spec.arg.name))
        elif spec.target is not None:
            name = spec.target.removeprefix(f"{WRAPPED}.")
            exported.roles[spec.arg.name] = Weight(name)
            exported.tensors[name] = stored[spec.target]
            by_target[spec.target] = placeholders[spec.arg.name]

    # Export lists what was written among the outputs.
    output = program.graph.output_node()
    results: Any = output.args[0]
    kept = []
    for spec, result in zip(program.graph_signature.output_specs, results, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            kept.append(result)
        elif spec.target is not None:
            target = by_target[spec.target]
            with program.graph.inserting_before(output):
                update = program.graph.call_function(torch.ops.aten.copy_.default, (target, result))
            update.meta = result.meta | {"val": target.meta["val"]}
    output.args = (tuple(kept),)
    return exported


def _storages(node: Node) -> Iterator[StorageWeakRef]:
    for leaf in tree_leaves(node.meta.get("val")):
        if isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided:
            yield StorageWeakRef(leaf.untyped_storage())


def _updates_statistics(node: Node) -> bool:
    """The schemas of these ops do not say that they write to their running statistics."""
    if op_name(node) not in ("batch_norm", "instance_norm", "native_batch_norm"):
        return False
    running_mean, _, is_training = node.args[3:6]
    return running_mean is not None and bool(is_training)


def _needs_functionalizing(module: Any) -> bool:
    """`x.relu_()` can be read as `relu(x)` if nothing sees the old tensor's memory afterwards."""
    position = {node: index for index, node in enumerate(module.graph.nodes)}
    last_read: dict[StorageWeakRef, int] = {}
    for node, index in position.items():
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            block = inlined_body(node)
            if not block or _needs_functionalizing(module.get_submodule(str(block[0].target))):
                return True
        if _updates_statistics(node):
            return True
        storages = list(_storages(node))
        if works_in_place(node):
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
