"""Updates many tensors in place by one rule, as one program."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import torch

from tilework import _C, _dry_run, _fork_guard, _tensors

Types: TypeAlias = tuple[tuple[_tensors.Type, ...], ...]


class Value:
    """A float32 tensor of the graph that a rule builds."""

    def __init__(self, graph: _C.Graph, number: int) -> None:
        self.graph, self.number = graph, number

    def apply(self, op: str, /, first: str = "self", **arguments: object) -> Value:
        named = {
            key: {"value": value.number} if isinstance(value, Value) else value
            for key, value in ({first: self} | arguments).items()
        }
        return Value(self.graph, self.graph.add_op(op, named, 1)[0])

    def __add__(self, other: Value | float) -> Value:
        return self.apply("add", other=other)

    def __sub__(self, other: Value) -> Value:
        return self.apply("sub", other=other)

    def __mul__(self, other: Value) -> Value:
        return self.apply("mul", other=other)

    def __truediv__(self, other: Value) -> Value:
        return self.apply("div", other=other)

    def to(self, dtype: str) -> Value:
        return self.apply("to", dtype={"dtype": dtype})


# Takes the numbers, then the tensors of one group, and gives new values for the first of those.
Rule: TypeAlias = Callable[..., Sequence[Value]]


class Plan(NamedTuple):
    program: _C.Program
    changed: list[int]  # the inputs that a run writes
    lock: threading.RLock


def update(
    rule: Rule, groups: Sequence[Sequence[torch.Tensor]], numbers: Sequence[float] = ()
) -> None:
    """The numbers are inputs of the program, so new ones need no new plan."""
    program, changed, lock = plan(rule, types_of(groups), len(numbers))
    if _dry_run.is_on():
        return
    given = [tensor for group in groups for tensor in group]
    tensors = [_tensors.readable(tensor, "a tensor to update") for tensor in given]
    inputs = [*tensors, torch.tensor(numbers, dtype=torch.float32)]
    with lock:
        program.run([_tensors.array_of(tensor) for tensor in inputs], len(inputs))
    for index in changed:
        if tensors[index] is not given[index]:
            given[index].detach().copy_(tensors[index].detach())
    # Compiled models and autograd both learn of a change from the version.
    torch.autograd.graph.increment_version([given[index] for index in changed])


def types_of(groups: Sequence[Sequence[torch.Tensor]]) -> Types:
    return tuple(tuple(map(_tensors.type_of, group)) for group in groups)


@functools.lru_cache(maxsize=16)
def plan(rule: Rule, groups: Types, number_count: int) -> Plan:
    graph = _C.Graph()
    operands = [[Value(graph, graph.add_input("", each)) for each in group] for group in groups]
    packed = Value(graph, graph.add_input("numbers", ("float32", (number_count,))))
    numbers = [packed.apply("select", dim=0, index=i) for i in range(number_count)]
    changed, first = [], 0
    for types, group in zip(groups, operands, strict=True):
        results = rule(numbers, *(operand.to("float32") for operand in group))
        for index, result in enumerate(results):
            graph.add_update(group[index].number, result.to(types[index][0]).number)
            changed.append(first + index)
        first += len(group)
    return Plan(_C.Program(graph, _C.Weights(), None), changed, _fork_guard.new_lock())


def bytes_on_card(types: Sequence[_tensors.Type]) -> int:
    """The DRAM that tensors of these types take together."""
    if not types:
        return 0
    graph = _C.Graph()
    for each in types:
        graph.add_output(graph.add_input("", each))
    return _C.Program(graph, _C.Weights(), None).memory()[1]
