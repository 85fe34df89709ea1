"""Writes a trace as Python: a function for each kind of module call, and one for the whole."""

from __future__ import annotations

import enum
import itertools
import keyword
import math
import sys
from collections.abc import Iterable
from typing import Any

from ttnn.tracer._graph import (
    Graph,
    InputTensorIndex,
    Port,
    TorchFunction,
    TorchModule,
    TorchModuleInput,
    TTNNOperation,
    get_graph,
    sources_of,
    traced_tensors,
)
from ttnn.types import Shape

_TOP = "top_level_module"
_RESERVED = "_", "config", "float", "getattr", "parameters", "slice", "torch", "ttnn", _TOP


def _is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def _fresh(wish: str, taken: set[str]) -> str:
    stem = wish if _is_name(wish) else "unnamed"
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
    taken.add(name := next(name for name in names if name not in taken))
    return name


def _member(path: str) -> str:
    text = "parameters"
    for part in path.split(".") if path else []:
        if part.isascii() and part.isdigit():
            text = f"{text}[{int(part)}]"
        else:
            text = f"{text}.{part}" if _is_name(part) else f"getattr({text}, {part!r})"
    return text


def _tuple(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({listed[0]},)" if len(listed) == 1 else f"({', '.join(listed)})"


def _packed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else _tuple(names)


def _targets(results: object, names: list[str]) -> str:
    """The left side of an assignment that takes apart what an op returned."""
    if isinstance(results, InputTensorIndex):
        return names[results.index]
    if isinstance(results, list | tuple):
        return _tuple(_targets(item, names) for item in results)
    return "_"


class _Writer:
    def __init__(self, root: object) -> None:
        self.root = root  # the module that `parameters` stands for at the top
        self.taken = set(_RESERVED)
        self.functions: dict[tuple[str, str], str] = {}  # names, by kind of module and text
        self.entries: list[tuple[str, object]] = []  # of `config`

    def entry(self, value: object) -> str:
        """What has no spelling, such as a device, is looked up in `config`."""
        key = next((key for key, known in self.entries if known is value), None)
        if key is None:
            self.entries.append((key := f"{type(value).__name__}_{len(self.entries)}", value))
        return f"config[{key!r}]"

    def literal(self, value: Any, operands: list[str]) -> str:
        import torch

        package = vars(sys.modules["ttnn"])
        match value:
            case InputTensorIndex(index):
                return operands[index]
            case enum.Enum() if package.get(type(value).__name__) is type(value):
                return f"ttnn.{type(value).__name__}.{value.name}"
            case float() if not math.isfinite(value):
                return f"float({str(value)!r})"
            case _ if type(value) in (bool, int, float, complex, str, type(None), type(...)):
                return repr(value)
            case torch.dtype() | torch.layout() | torch.memory_format():
                return str(value)
            case torch.device():
                return f"torch.{value!r}"
            case slice():
                return "slice" + self.literal((value.start, value.stop, value.step), operands)
            case tuple():
                return _tuple(self.literal(item, operands) for item in value)
            case list() | Shape():
                return f"[{', '.join(self.literal(item, operands) for item in value)}]"
            case dict():
                pairs = ([self.literal(side, operands) for side in pair] for pair in value.items())
                return "{" + ", ".join(map(": ".join, pairs)) + "}"
        constants = (name for name in package if name.endswith("_MEMORY_CONFIG"))
        name = next((name for name in constants if package[name] is value), None)
        return f"ttnn.{name}" if name else self.entry(value)

    def call(self, step: TorchFunction | TTNNOperation, operands: list[str]) -> str:
        arguments = []
        for name, value in step.arg_name_value_pairs:
            text = self.literal(value, operands)
            if isinstance(name, str):
                text = f"{name}={text}" if _is_name(name) else f"**{{{name!r}: {text}}}"
            arguments.append(text)
        function = step.function if isinstance(step, TorchFunction) else step.operation
        first, *rest = step.pretty_name.split(".")
        found = sys.modules[first] if first in ("torch", "ttnn") else None
        for part in rest:
            found = getattr(found, part, None)
        callee = step.pretty_name if callable(found) else self.entry(function)
        return f"{callee}({', '.join(arguments)})"

    def module_call(self, step: TorchModule, operands: list[str]) -> str:
        key = step.pretty_name, self.function(step.graph, step.outputs)
        if key not in self.functions:
            self.functions[key] = _fresh(step.pretty_name, self.taken)
        if step.path is not None:
            module = _member(step.path)
        else:
            module = "parameters" if step.module is self.root else self.entry(step.module)
        return f"{self.functions[key]}({', '.join(['config', *operands])}, parameters={module})"

    def function(self, graph: Graph, outputs: list[Port]) -> str:
        """All that follows a function's name."""
        names: dict[Port, str] = {}
        lines: list[str] = []
        taken, inputs = set(_RESERVED), []
        for node, attributes in graph.nodes(data=True):
            step, shapes = attributes["operation"], attributes["shapes"]
            if not isinstance(step, TorchModule | TorchFunction | TTNNOperation):
                if path := getattr(step, "path", ""):
                    names[Port(node)] = _member(path)
                else:
                    wish = step.name if isinstance(step, TorchModuleInput) else "input"
                    inputs.append(names.setdefault(Port(node), _fresh(wish, taken)))
                continue
            operands = [names[port] for port in sources_of(graph, node)]
            results = [_fresh(f"value_{len(lines)}", taken) for _ in shapes]
            if isinstance(step, TorchModule):
                left, right = _packed(results), self.module_call(step, operands)
            elif isinstance(step, TTNNOperation):
                left, right = _targets(step.results, results), self.call(step, operands)
            else:
                left = _tuple(results) if step.returns_sequence else results[0]
                right = self.call(step, operands)
                if step.pretty_name == "torch.Tensor.__setitem__":
                    left, results = "", operands[:1]
            names.update((Port(node, index), name) for index, name in enumerate(results))
            note = "  # " + ", ".join(str(list(shape)) for shape in shapes) if shapes else ""
            lines.append(f"{left} = {right}{note}" if left and shapes else right)
        lines.append(f"return {_packed([names[port] for port in outputs])}")
        body = "".join(f"    {line}\n" for line in lines)
        return f"({', '.join(['config', *inputs])}, *, parameters=None):\n{body}"


def codegen(output: object) -> str:
    """Python source whose `top_level_module` repeats the trace and returns the tensors of `output`.

    It takes a `config`, the tensors from outside in the order of their first use, and the first
    module that was called as `parameters`. `config` is a dict of the arguments that have no
    spelling, which a comment lists.
    """
    graph = get_graph(output)
    steps = (step for _, step in graph.nodes(data="operation"))
    writer = _Writer(next((step.module for step in steps if isinstance(step, TorchModule)), None))
    ports = [Port(tensor.node, tensor.output_index) for tensor in traced_tensors(output)]
    top = writer.function(graph, ports)
    header = "import torch\n\nimport ttnn\n"
    if writer.entries:
        notes = (f"config[{key!r}]: {value!r}" for key, value in writer.entries)
        header += "\n" + "".join(f"# {ascii(note)[1:-1]}\n" for note in notes)
    functions = [f"def {name}{text}" for (_, text), name in writer.functions.items()]
    return "\n\n".join([header, *functions, f"def {_TOP}{top}"])
