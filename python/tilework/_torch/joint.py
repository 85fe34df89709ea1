"""Traces a module's forward and backward passes as one graph, with AOT autograd."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import torch
from torch._export.utils import _compiling_state_context
from torch._functorch._aot_autograd import descriptors
from torch._functorch.aot_autograd import aot_export_joint_with_descriptors
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export._trace import _ignore_backend_decomps
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils._pytree import tree_leaves

from tilework import _tensors
from tilework._torch.export import FlatModule

aten = torch.ops.aten

Place: TypeAlias = tuple[dict[str, Any], str]


class Source(NamedTuple):
    """A tensor that the graph reads: an input, or one that the module holds in `places`."""

    name: str
    type: _tensors.Type
    needs_gradient: bool
    places: tuple[Place, ...] = ()


@dataclass
class Joint:
    """Dicts are keyed by the index of a source or, for tangents, of an output."""

    graph: Graph
    sources: list[Node]
    outputs: list[Node]
    changes: dict[int, Node]
    tangents: dict[int, Node]
    gradients: dict[int, Node]


def trace(module: FlatModule, sources: Sequence[Source]) -> Joint:
    function = _Function(module, sources)
    with FakeTensorMode(allow_non_fake_inputs=True):
        examples = [_tensors.empty(s.type).requires_grad_(s.needs_gradient) for s in sources]
    try:
        # Models skip their checks of values when told that they are compiled, and without oneDNN
        # a recurrent layer comes as its products.
        with ExitStack() as stack, _compiling_state_context(), _ignore_backend_decomps():
            # Not sooner: a custom backward function may read the layers.
            stack.callback(function.restore_layers)
            traced = aot_export_joint_with_descriptors(stack, function, tuple(examples))
    except Exception as error:
        error.add_note("Raised while AOT autograd traced the model.")
        raise
    if torch.is_grad_enabled():
        _refuse_hidden_weights(traced.graph_module)
    joint = _read(traced.graph_module.graph)
    _turn_assignments_into_changes(joint, function.assigned, sources)
    _give_lines_to_backward_nodes(joint.graph)
    return joint


class _Function(torch.nn.Module):
    """The module as a function of all its tensors. What it assigns follows its outputs."""

    def __init__(self, module: FlatModule, sources: Sequence[Source]) -> None:
        super().__init__()
        self._wrapped = (module,)  # not a child, or its weights would be passed a second time
        self._sources = sources
        holders: list[dict[str, Any]] = [
            h for m in module.modules() for h in (vars(m), m._parameters, m._buffers)
        ]
        self._contents = [(holder, holder.copy()) for holder in holders]
        self.assigned: dict[int, bool] = {}  # for the index of a source, whether it is a buffer

    def restore_layers(self) -> None:
        for holder, content in self._contents:
            holder.clear()
            holder.update(content)

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        (module,) = self._wrapped
        self.restore_layers()
        inputs = []
        for source, tensor in zip(self._sources, tensors, strict=True):
            for holder, key in source.places:
                holder[key] = tensor
            if not source.places:  # autograd lets no one work in place on a leaf
                inputs.append(tensor.clone() if tensor.requires_grad else tensor)
        if mode := get_proxy_mode():
            mode.tracer.record_stack_traces = mode.tracer._record_forward_stack_traces_only = True
        outputs = module.call(inputs)
        assigned = dict(self._assignments(module, tensors))
        if not outputs:
            raise ValueError("the model returns no tensor")
        # As copies, which cost nothing here, results need no rules for aliases.
        return [t.clone() for t in (*outputs, *map(torch.Tensor.detach, assigned.values()))]

    def _assignments(
        self, module: torch.nn.Module, tensors: Sequence[torch.Tensor]
    ) -> Iterator[tuple[int, torch.Tensor]]:
        buffers = {id(layer._buffers) for layer in module.modules()}
        for index, source in enumerate(self._sources):
            for holder, key in source.places:
                if holder.get(key) is not tensors[index] and torch.is_tensor(holder.get(key)):
                    self.assigned[index] = id(holder) in buffers
                    yield index, holder[key]


def _read(graph: Graph) -> Joint:
    joint = Joint(graph, [], [], {}, {}, {})
    for node in graph.find_nodes(op="placeholder"):
        role = node.meta["desc"]
        if isinstance(role, descriptors.PlainAOTInput):
            joint.sources.append(node)
        elif isinstance(getattr(role, "output", None), descriptors.PlainAOTOutput):
            joint.tangents[role.output.idx] = node
        else:
            raise NotImplementedError(f"the model has an effect that cannot be compiled: {role}")
    end = graph.output_node()
    for role, node in zip(end.meta["desc"], tree_leaves(end.args[0]), strict=True):
        if isinstance(role, descriptors.PlainAOTOutput):
            joint.outputs.append(node)
        elif isinstance(role, descriptors.InputMutationAOTOutput):
            joint.changes[_index_of(role.mutated_input)] = node
        elif isinstance(role, descriptors.GradAOTOutput) and node is not None:
            joint.gradients[_index_of(role.grad_of)] = node
    return joint


def _index_of(role: descriptors.AOTInput) -> int:
    assert isinstance(role, descriptors.PlainAOTInput)
    return role.idx


def _turn_assignments_into_changes(
    joint: Joint, assigned: dict[int, bool], sources: Sequence[Source]
) -> None:
    """An attribute that is assigned and never read, as weight_norm's `weight` is, is no state."""
    count = len(joint.outputs) - len(assigned)
    for (index, is_buffer), node in zip(assigned.items(), joint.outputs[count:], strict=True):
        if is_buffer or joint.sources[index].users:
            joint.changes[index] = node
    del joint.outputs[count:]
    for index, node in joint.changes.items():
        new_type, source = _tensors.type_of(node.meta["val"]), sources[index]
        if new_type != source.type:
            raise NotImplementedError(
                f"forward changes {source.name} from {_tensors.describe(source.type)} to "
                f"{_tensors.describe(new_type)}; a compiled model keeps its dtype and shape"
            )


def _refuse_hidden_weights(module: GraphModule) -> None:
    """The tracer takes them for constants, so they would silently get no gradient."""
    for node in module.graph.find_nodes(op="get_attr"):
        held = operator.attrgetter(str(node.target))(module)
        if isinstance(held, torch.Tensor) and held.requires_grad:
            raise NotImplementedError(
                f"the model uses a tensor of {_tensors.describe(_tensors.type_of(held))} that "
                "requires a gradient, but is no attribute of a layer; register it as a parameter, "
                "or in an nn.ParameterList"
            )


def _give_lines_to_backward_nodes(graph: Graph) -> None:
    """A backward op has the sequence number of its forward op."""
    lines: dict[int, str | None] = {}
    for node in graph.nodes:
        if node.meta.get("partitioner_tag") != "is_backward":
            lines.setdefault(node.meta.get("seq_nr", -1), node.stack_trace)
        else:
            node.meta["stack_trace"] = lines.get(node.meta.get("seq_nr", -1))


def narrowed(joint: Joint, outputs: Sequence[int]) -> Joint:
    """The graph for when only `outputs` get a gradient.

    Zeros for the others would not do: they turn into NaN where a slope is infinite, and would give
    a gradient to weights that PyTorch leaves without one.
    """
    graph, copies = Graph(), dict[Node, Node]()
    graph.owning_module = joint.graph.owning_module
    graph.graph_copy(joint.graph, copies)
    tangents = {index: copies[joint.tangents[index]] for index in outputs}
    present = _downstream(graph, list(tangents.values()))
    missing = [copies[node] for index, node in joint.tangents.items() if index not in tangents]
    absent = _downstream(graph, missing) - present
    gradients = {i: copies[n] for i, n in joint.gradients.items() if copies[n] not in absent}

    for node in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        if node in present:
            node.args = tuple(_zeros(graph, term) if term in absent else term for term in node.args)
    for node in missing:
        node.replace_all_uses_with(_zeros(graph, node))
        graph.erase_node(node)
    return Joint(
        graph,
        [copies[node] for node in joint.sources],
        [copies[node] for node in joint.outputs],
        {index: copies[node] for index, node in joint.changes.items()},
        tangents,
        gradients,
    )


def _downstream(graph: Graph, starts: list[Node]) -> set[Node]:
    reached = set(starts)
    for node in graph.nodes:
        if node in reached:
            reached.update(node.users)
    return reached


def _zeros(graph: Graph, like: Any) -> Node:
    """One zero, broadcast, so that it takes no room."""
    example = like.meta["val"]
    with graph.inserting_before(next(n for n in graph.nodes if n.op != "placeholder")):
        zero = graph.call_function(aten.zeros.default, ([],), {"dtype": example.dtype})
        zeros = graph.call_function(aten.expand.default, (zero, list(example.shape)))
    zero.meta["val"] = torch.empty((), dtype=example.dtype, device="meta")
    zeros.meta["val"] = example
    return zeros
