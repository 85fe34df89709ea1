"""Card plans as fx graphs, whose targets are the `ttnn` callables themselves."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import torch
from torch.fx import Graph, Node

import ttnn
from tilework import _tensors
from tilework._card.names import Names
from tilework._card.plan import CardPlan, Device, Result, Slot, Step, Upload, Value
from tilework._card.replay import resolve, target_of

# Makes a program's plan, or is a node that PyTorch ran.
Part: TypeAlias = Callable[[], CardPlan] | Node

_TORCH_DTYPES = {"bfloat8_b": "bfloat16", "bfloat4_b": "bfloat16"}


class LazyGraphs(Sequence[Graph]):
    """Few callers look at the graphs, so each is built when it is first read."""

    def __init__(self) -> None:
        self._makers: list[Callable[[], Graph]] = []

    def add(self, make: Callable[[], Graph]) -> None:
        self._makers.append(functools.cache(make))

    def __len__(self) -> int:
        return len(self._makers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [make() for make in self._makers[index]]
        return self._makers[index]()


def estimate(primitive: str, *operands: object) -> NoReturn:
    """The target of a card step that no TT-NN op stands behind."""
    raise NotImplementedError(f"the card plan only estimates {primitive}")


def listing(parts: Sequence[Part]) -> Graph:
    """Each plan has placeholders and outputs of its own. PyTorch's nodes come without operands."""
    graph = Graph()
    device = graph.placeholder("device")
    outputs = []
    for part in parts:
        if isinstance(part, Node):
            graph.create_node("call_function", part.target, name=part.name)
        else:
            outputs += _PlanNodes(graph, device, part()).outputs
    graph.output(tuple(outputs))
    return graph


class _PlanNodes:
    """The placeholders are the inputs and then the constants. Updates follow the outputs."""

    def __init__(self, graph: Graph, device: Node, plan: CardPlan) -> None:
        self._graph, self._device = graph, device
        self._names = Names(plan)
        self._values = {value: self._placeholder(value) for value in self._names.values}
        self._slots: dict[int, Node] = {}
        for step in plan.steps:
            self._add(step)
        self.outputs = list(map(self._download, [*plan.outputs, *plan.updates.values()]))

    def _placeholder(self, value: Value) -> Node:
        node = self._graph.placeholder(self._names.values[value])
        node.target = node.name  # which fx has made unique among the plans
        node.meta.update(val=_example(value.type), card_value=value)
        return node

    def _operand(self, argument: Slot | Upload | Device) -> Node:
        match argument:
            case Slot(number):
                return self._slots[number]
            case Upload(value, shape) if shape != value.type[1]:
                return self._graph.call_method("reshape", (self._values[value], shape))
            case Upload(value):
                return self._values[value]
        return self._device

    def _add(self, step: Step) -> None:
        if step.clears_programs:
            self._graph.call_method("clear_program_cache", (self._device,))
        if step.estimates:
            operands = map(self._slots.__getitem__, step.reads)
            node = self._graph.call_function(estimate, (step.estimates, *operands))
        else:
            args = tuple(resolve(list(step.args), self._operand))
            kwargs = {key: resolve(item, self._operand) for key, item in step.kwargs.items()}
            name = self._names.slots.get(step.slot, "deallocate")
            node = self._graph.create_node("call_function", target_of(step), args, kwargs, name)
        node.meta["card_step"] = step
        if step.item is not None:
            node = self._graph.call_method("__getitem__", (node, step.item))
        if step.type:
            node.meta["val"] = _example(step.holds or step.type)
        self._slots[step.slot] = node

    def _download(self, result: Result) -> Node:
        dtype, shape = result.type
        args = self._slots[result.slot], getattr(torch, dtype)
        node = self._graph.create_node("call_function", ttnn.to_torch, args, name="to_torch")
        return self._graph.call_method("reshape", (node, shape))


def _example(tensor_type: _tensors.Type) -> torch.Tensor:
    dtype, shape = tensor_type
    return _tensors.empty((_TORCH_DTYPES.get(dtype, dtype), shape), "meta")
