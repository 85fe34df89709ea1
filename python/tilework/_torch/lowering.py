"""Walks an exported graph and hands each node to the C library."""

import operator
from collections import defaultdict
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind, TensorArgument
from torch.fx import Node

from tilework import _C
from tilework._tensors import describe, dtype_name, type_of
from tilework._torch.export import works_in_place
from tilework._torch.source import source_of

# These say where and how a tensor is stored. None of them changes a value.
_STORAGE_ARGUMENTS = {"copy", "device", "layout", "memory_format", "non_blocking", "pin_memory"}
_KNOWN_OPS = frozenset(_C.aten_op_names())
_NO_VALUE = 0


def lower(exported: ExportedProgram) -> tuple[_C.Graph, dict[str, torch.Tensor]]:
    """Give the graph and the weights that it reads, or list everything that is not supported."""
    lowering = _Lowering(exported)
    lowering.add_nodes()
    if lowering.problems:
        raise NotImplementedError(_report(lowering.problems))
    return lowering.graph, lowering.weights


class _Lowering:
    def __init__(self, exported: ExportedProgram) -> None:
        self.exported = exported
        self.graph = _C.Graph()
        self.weights: dict[str, torch.Tensor] = {}
        self.problems: dict[str, list[str]] = defaultdict(list)
        self.results: dict[Node, list[int]] = {}
        self.stored = exported.state_dict | exported.constants
        self.input_specs = {spec.arg.name: spec for spec in exported.graph_signature.input_specs}

    def add_nodes(self) -> None:
        *nodes, output = self.exported.graph.nodes
        live = {output}
        for node in reversed(self.exported.graph.nodes):
            if node in live:
                live.update(node.all_input_nodes)
        for node in nodes:
            spec = self.input_specs.get(node.name)
            if node in live or (spec and spec.kind == InputKind.USER_INPUT):
                self._add_or_note(node)
        self._add_outputs(output)

    def _add_or_note(self, node: Node) -> None:
        try:
            self.results[node] = self._add(node)
        except (NotImplementedError, ValueError) as error:
            place = f"'{node.name}'" if node.op == "placeholder" else str(source_of(node))
            self.problems[str(error)].append(place)
            # Stand-ins of the right types let the walk go on and find the other problems.
            self.results[node] = [self._stand_in(example) for example in _examples(node)]

    def _stand_in(self, example: object) -> int:
        try:
            if isinstance(example, torch.Tensor) and _is_static(example):
                return self.graph.add_input("", type_of(example))
        except (NotImplementedError, ValueError):
            pass
        return _NO_VALUE

    def _add(self, node: Node) -> list[int]:
        if node.op == "placeholder":
            return [self._add_placeholder(node)]
        if node.target is operator.getitem:
            return [self._pick(node)]
        if isinstance(node.target, torch._ops.OpOverload) and node.target.namespace == "aten":
            return self._add_op(node, node.target)
        if node.op == "get_attr":  # the body of a control-flow op, which is reported itself
            return [_NO_VALUE]
        raise NotImplementedError(f"{op_name(node)}: not implemented")

    def _add_placeholder(self, node: Node) -> int:
        spec, example = self.input_specs[node.name], node.meta["val"]
        if not isinstance(example, torch.Tensor):
            raise NotImplementedError("an input that is not a tensor is not supported")
        if spec.target is None:
            return self.graph.add_input(node.name, type_of(example))
        self.weights[spec.target] = self.stored[spec.target]
        return self.graph.add_weight(spec.target, type_of(example))

    def _pick(self, node: Node) -> int:
        source, index = node.args
        assert isinstance(source, Node) and isinstance(index, int)
        value = self.results[source][index]
        if value == _NO_VALUE and not self._follows_a_problem(source):
            raise NotImplementedError(f"{op_name(source)}: result {index} is not implemented")
        return value

    def _follows_a_problem(self, node: Node) -> bool:
        return bool(self.problems) and self.results[node][0] == _NO_VALUE

    def _add_op(self, node: Node, op: torch._ops.OpOverload) -> list[int]:
        name = op_name(node)
        examples = _examples(node)
        if name not in _KNOWN_OPS:
            raise NotImplementedError(f"{name}: not implemented")
        if any(map(self._follows_a_problem, node.all_input_nodes)):
            return [self._stand_in(example) for example in examples]
        named = dict(zip((arg.name for arg in op._schema.arguments), node.args, strict=False))
        arguments = {
            key: self._argument(value)
            for key, value in (named | node.kwargs).items()
            if key not in _STORAGE_ARGUMENTS
        }
        source = source_of(node)
        self.graph.set_source(source.file, source.line)
        values = self.graph.add_op(name, arguments, len(examples))
        if works_in_place(node):
            to_own_dtype = {
                "self": {"value": values[0]},
                "dtype": self._argument(examples[0].dtype),
            }
            values = self.graph.add_op("to", dict(to_own_dtype), 1)
        # A row that misread an overload must not pass unnoticed.
        for value, example in zip(values, examples, strict=True):
            if value != _NO_VALUE and self.graph.value_type(value) != type_of(example):
                raise NotImplementedError(
                    f"{name}: this form is not supported; it should give "
                    f"{describe(type_of(example))}, not {describe(self.graph.value_type(value))}"
                )
        return values

    def _argument(self, value: object) -> object:
        if isinstance(value, Node):
            return {"value": self.results[value][0]}
        if isinstance(value, list | tuple):
            return [self._argument(item) for item in value]
        return {"dtype": dtype_name(value)} if isinstance(value, torch.dtype) else value

    def _add_outputs(self, output: Node) -> None:
        specs = self.exported.graph_signature.output_specs
        for spec, result in zip(specs, _output_list(output), strict=True):
            if spec.kind != OutputKind.USER_OUTPUT:
                problem = "changing an input, a buffer or a parameter in place is not implemented"
                self.problems[problem].append(f"{source_of(result)} ('{spec.target}')")
            elif isinstance(spec.arg, TensorArgument) and not self.problems:
                self.graph.add_output(self.results[result][0])


def _output_list(output: Node) -> Any:
    return output.args[0]


def _examples(node: Node) -> list[Any]:
    example = node.meta.get("val")
    return list(example) if isinstance(example, list | tuple) else [example]


def _is_static(tensor: torch.Tensor) -> bool:
    return all(isinstance(size, int) for size in tensor.shape)


def op_name(node: Node) -> str:
    if not isinstance(node.target, torch._ops.OpOverload):
        return str(getattr(node.target, "__name__", node.target))
    name = node.target._schema.name.removeprefix("aten::")
    if name.startswith("__i") and works_in_place(node):
        return "__" + name.removeprefix("__i")
    return name if name.endswith("__") else name.removesuffix("_")


def _report(problems: dict[str, list[str]]) -> str:
    lines = ["The model uses what Tilework cannot compile:"]
    for problem, places in problems.items():
        # A block that is repeated is listed once, by its line.
        distinct = list({place.partition(" (in ")[0]: place for place in reversed(places)}.values())
        lines.append(f"  {problem}" + f" ({len(places)} uses)" * (len(places) > 1))
        lines += [f"      at {place}" for place in reversed(distinct)]
    lines.append("tilework.supported_ops() lists the ops that it knows.")
    return "\n".join(lines)
