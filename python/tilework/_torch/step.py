"""A joint graph, lowered so that one program runs its forward half and then its backward half."""

from collections.abc import Sequence

from torch.fx import Graph, GraphModule, Node

from tilework import _tensors
from tilework._torch.joint import Joint, Source
from tilework._torch.lowering import Input, Weight, lower


class Step:
    """Lists hold indices of sources, except `differentiable`, which holds indices of outputs.

    The first half takes `given` and gives the outputs, then new values for `changed`. The second
    takes the gradients of `differentiable` and gives those of `graded`. Other sources are states.
    """

    def __init__(self, joint: Joint, sources: Sequence[Source]) -> None:
        self.names = [f"'{source.name}'" for source in sources]
        self.changed = list(joint.changes)
        self.given = [i for i, s in enumerate(sources) if not s.places or i in joint.changes]
        self.differentiable = sorted(joint.tangents)
        self.graded = list(joint.gradients)
        self.output_count = len(joint.outputs)
        early = [*joint.outputs, *joint.changes.values()]
        self.early_types = [_tensors.type_of(node.meta["val"]) for node in early]
        self.late_types = [sources[index].type for index in self.graded]

        module = _with_results(joint, [*early, *joint.gradients.values()])
        placeholders = module.graph.find_nodes(op="placeholder")
        roles: dict[str, Input | Weight] = {
            node.name: Input(source.name) if index in self.given else Weight(source.name, True)
            for index, (node, source) in enumerate(zip(placeholders, sources, strict=False))
        }
        lowered = lower(module, roles)
        self.graph, self.constants, self.states = lowered.graph, lowered.constants, lowered.states


def _with_results(joint: Joint, results: list[Node]) -> GraphModule:
    graph, copies = Graph(), dict[Node, Node]()
    graph.graph_copy(joint.graph, copies)
    graph.output([copies[node] for node in results])
    assert joint.graph.owning_module is not None
    return GraphModule(joint.graph.owning_module, graph)
