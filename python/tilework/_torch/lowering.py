"""Walks a functional ATen graph and hands each node to the C library."""

import ctypes
import hashlib
import operator
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from tilework import _C
from tilework._tensors import Type, describe, dtype_name
from tilework._torch.complex_rewrites import complex_recipe, is_complex, touches_complex
from tilework._torch.decompose import Operand, Recipe, RefusalError, recipes_of, trace
from tilework._torch.embedding_rewrites import EMBEDDING_REWRITES
from tilework._torch.gradient_rewrites import GRADIENT_REWRITES
from tilework._torch.image_rewrites import IMAGE_REWRITES
from tilework._torch.nodes import (
    examples_of,
    inlined_body,
    is_update,
    live_nodes,
    op_name,
    row_name,
    works_in_place,
)
from tilework._torch.rewrites import REWRITES
from tilework._torch.source import Source, source_of
from tilework._torch.strided import STRIDED_OPS, add_strided

# These say where and how a tensor is stored. None of them changes a value.
_STORAGE_ARGUMENTS = {"copy", "device", "layout", "memory_format", "non_blocking", "pin_memory"}
_KNOWN_OPS = frozenset(_C.aten_op_names())
_SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool
_READS_A_NUMBER = {"item", "_local_scalar_dense"}
_CHANGES_NO_PAIR = {"view_as_complex", "view_as_complex_copy", "view_as_real", "view_as_real_copy"}
_OUR_RECIPES = REWRITES | EMBEDDING_REWRITES | GRADIENT_REWRITES | IMAGE_REWRITES
# Ops of other libraries that do what an ATen op does, with the same arguments.
_SAME_AS = {"transformers::grouped_mm_fallback": torch.ops.aten._grouped_mm.default}
_MAX_DEPTH = 24


class Input(NamedTuple):
    """The role of a placeholder that each run is given, under the name that errors use."""

    name: str


class Weight(NamedTuple):
    """The role of a placeholder that is bound by name. One that is updated becomes a state.

    A float64 weight is to be bound as float32, and a complex one as pairs of float32.
    """

    name: str
    is_state: bool = False  # even if it is not updated, since others change it between runs


@dataclass
class Lowered:
    graph: _C.Graph = field(default_factory=_C.Graph)
    # The names of the weights and states that the graph reads, and of the states alone.
    weights: list[str] = field(default_factory=list)
    states: set[str] = field(default_factory=set)
    # Tensors that the fx graph itself holds. They are weights too, named by their contents.
    constants: dict[str, torch.Tensor] = field(default_factory=dict)
    updated_inputs: list[int] = field(default_factory=list)
    # Outputs that are no tensors, by their position. The program gives the others, in order.
    other_outputs: dict[int, Any] = field(default_factory=dict)


class UnsupportedError(NotImplementedError):
    """Lists all that cannot be compiled. `nodes` has the reason for each node of the graph."""

    nodes: dict[Node, str]


def lower(
    module: GraphModule,
    roles: Mapping[str, Input | Weight] | None = None,
    sizes: Mapping[Any, int] | None = None,
) -> Lowered:
    """Lower a graph whose nodes have examples in `meta["val"]`, or raise UnsupportedError.

    `roles` goes by the names of placeholders. A tensor without one is an input; other placeholders
    are constants. `sizes` has a value for each SymPy symbol of a graph with symbolic shapes.
    `copy_(placeholder, value)` is an update; any other op in place is read as if it were not.
    """
    return _Lowering(sizes or {}).lower(module, roles or {})


@dataclass(frozen=True, slots=True)
class _Value:
    """A tensor of the C graph. Number 0 is a result that was not computed."""

    number: int


class _Lowering:
    def __init__(self, sizes: Mapping[Any, int]) -> None:
        self.result = Lowered()
        self.graph = self.result.graph
        self.sizes = dict(sizes)
        self.numbers: dict[Any, int | float | bool] = {}
        self.problems: dict[Node, str] = {}
        self.open_recipes: list[Recipe] = []
        self.source = Source(None, 0, "", "")
        self.narrowed_at = ""

    def lower(self, module: GraphModule, roles: Mapping[str, Input | Weight]) -> Lowered:
        *nodes, output = module.graph.nodes
        live = live_nodes(module.graph)
        updates = {node.args[0]: node for node in nodes if is_update(node)}
        found: dict[Node, Any] = {}
        inputs: list[Node] = []
        for node in nodes:
            role = roles.get(node.name, Input(node.name))
            is_tensor_placeholder = node.op == "placeholder" and _is_tensor(node.meta.get("val"))
            if is_tensor_placeholder and isinstance(role, Input):
                inputs.append(node)
            elif node not in live:
                continue
            try:
                if is_tensor_placeholder:
                    found[node] = self._add_placeholder(node, role, node in updates)
                elif any(found[operand] is _FAILED for operand in node.all_input_nodes):
                    found[node] = self._stand_in(node)
                else:
                    self._enter(node)
                    found[node] = self._add(module, node, found, live)
            except (NotImplementedError, ValueError) as error:
                self.problems[node] = str(error)
                found[node] = self._stand_in(node)
        if not self.problems:
            self._add_outputs(output, found)
        if self.problems:
            raise _report(self.problems)
        for target, update in updates.items():
            assert isinstance(target, Node)
            self.graph.add_update(found[target].number, found[update].number)
        self.result.updated_inputs = [i for i, node in enumerate(inputs) if node in updates]
        if self.narrowed_at:
            warnings.warn(f"float64 is computed as float32, at {self.narrowed_at}", stacklevel=2)
        return self.result

    def _enter(self, node: Node) -> None:
        """What the node decomposes to counts as its own line."""
        self.source = source_of(node)
        self.graph.set_source(self.source.file, self.source.line)
        if not self.narrowed_at and any(map(_is_float64, examples_of(node))):
            self.narrowed_at = str(self.source)

    def _stand_in(self, node: Node) -> Any:
        """Values of the right types let the walk go on and find the other problems."""
        try:
            values = [
                _Value(self.graph.add_input("", self._type(example)))
                if _is_tensor(example)
                else None
                for example in examples_of(node)
            ]
        except (NotImplementedError, ValueError):
            return _FAILED
        return _shaped(node, values) if any(values) else _FAILED

    def _add_placeholder(self, node: Node, role: Input | Weight, is_updated: bool) -> _Value:
        example = node.meta["val"]
        if _is_float64(example) and (is_updated or isinstance(role, Input)):
            raise NotImplementedError(f"'{role.name}' is float64; convert it with .float()")
        if is_complex(example) and (is_updated or isinstance(role, Input) or role.is_state):
            raise NotImplementedError(f"'{role.name}' is complex; keep it as torch.view_as_real")
        if isinstance(role, Input):
            return _Value(self.graph.add_input(role.name, self._type(example)))
        self.result.weights.append(role.name)
        if _is_float64(example):
            self.narrowed_at = self.narrowed_at or f"'{role.name}'"
        if is_updated or role.is_state:
            self.result.states.add(role.name)
        add = self.graph.add_state if role.name in self.result.states else self.graph.add_weight
        return _Value(add(role.name, self._type(example)))

    def _add_outputs(self, output: Node, found: dict[Node, Any]) -> None:
        for position, result in enumerate(_results_of(output)):
            value = map_arg(result, found.__getitem__)
            if not isinstance(value, _Value):
                self.result.other_outputs[position] = value
            elif not _is_tensor(result.meta["val"]):
                self.problems[result] = "a number that depends on a tensor cannot be an output"
            elif _is_float64(result.meta["val"]):
                self.problems[result] = "an output is float64; convert it with .float()"
            elif is_complex(result.meta["val"]):
                self.problems[result] = "an output is complex; give it as torch.view_as_real"
            else:
                self.graph.add_output(value.number)

    def _add(self, module: GraphModule, node: Node, found: dict[Node, Any], live: set[Node]) -> Any:
        example = node.meta.get("val")
        if node.op == "get_attr":
            held = operator.attrgetter(str(node.target))(module)
            return self._add_constant(held) if _is_tensor(held) else held
        if op_name(node) in _READS_A_NUMBER and self._depends_on_data(example):
            return self._call("view", self=found[node.all_input_nodes[0]], size=[])
        if node.op == "placeholder" or isinstance(example, _SYMBOLIC | int | float):
            return self._number(example, node)
        args: Any = map_arg(node.args, found.__getitem__)
        if node.target is operator.getitem:
            return args[0][args[1]]
        if block := inlined_body(node):
            return self._inline(found[block[0]], map_arg(block[1], found.__getitem__), True)
        if node.target is torch.ops.higher_order.cond:
            return self._add_both_branches(*args)
        if isinstance(node.target, OpOverload):
            return _shaped(node, self._add_op(node, node.target, found, live))
        raise NotImplementedError(f"{op_name(node)}: not implemented")

    def _inline(self, module: GraphModule, operands: Sequence[Any], has_lines: bool) -> list[Any]:
        *nodes, output = module.graph.nodes
        live = live_nodes(module.graph)
        placeholders = (node for node in nodes if node.op == "placeholder")
        found = dict(zip(placeholders, operands, strict=True))
        for node in nodes:
            if node in live and node not in found:
                if has_lines:
                    self._enter(node)
                found[node] = self._add(module, node, found, live)
        return list(map_arg(_results_of(output), found.__getitem__))

    def _add_both_branches(
        self, condition: Any, if_true: GraphModule, if_false: GraphModule, operands: Sequence[Any]
    ) -> list[Any]:
        if not isinstance(condition, _Value):
            return self._inline(if_true if condition else if_false, operands, True)
        condition = self._call("view", self=condition, size=[])
        branches = self._inline(if_true, operands, True), self._inline(if_false, operands, True)
        if len({tuple(self.graph.value_type(v.number) for v in side) for side in branches}) > 1:
            raise NotImplementedError("cond: its branches give different shapes")
        return [
            self._call("where", condition=condition, self=first, other=second)
            for first, second in zip(*branches, strict=True)
        ]

    def _add_constant(self, tensor: torch.Tensor) -> _Value:
        if tensor.is_complex():
            tensor = torch.view_as_real(tensor.detach().resolve_conj())
        tensor = tensor.detach().to("cpu", _narrowed(tensor.dtype)).resolve_neg().contiguous()
        contents = hashlib.sha256(describe(self._type(tensor)).encode())
        contents.update(ctypes.string_at(tensor.data_ptr(), tensor.nbytes))
        name = f"constant {contents.hexdigest()[:24]}"
        self.result.constants[name] = tensor
        return _Value(self.graph.add_weight(name, self._type(tensor)))

    def _add_op(
        self, node: Node, op: OpOverload, found: dict[Node, Any], live: set[Node]
    ) -> list[Any]:
        wanted = {user.args[1] for user in node.users if user in live and _picks(user, node)}
        first_failure = None
        for way in self._ways(node, op, found):
            try:
                if (values := way()) is not None:
                    self._check(node, values, wanted or {0})
                    return values
            except (NotImplementedError, ValueError) as error:
                first_failure = first_failure or error
        reason = str(first_failure or "not implemented")
        if reason.endswith("not implemented") and touches_complex(node):
            reason += " for complex numbers"
        name = f"{op_name(node)}: "
        # Of a chain of decompositions, the first and the last op are named.
        is_named = reason.startswith(name) or (self.open_recipes and ": " in reason)
        raise NotImplementedError(reason if is_named else name + reason)

    def _ways(
        self, node: Node, op: OpOverload, found: dict[Node, Any]
    ) -> Iterator[Callable[[], list[Any] | None]]:
        is_real = not touches_complex(node)
        if op.namespace == "aten" and op_name(node) in STRIDED_OPS:
            if is_real:
                yield lambda: [add_strided(node, found, self._call, self._number)]
            return
        if not is_real and op_name(node) in _CHANGES_NO_PAIR:
            yield lambda: [found[node.all_input_nodes[0]]]
        if own := (not is_real and complex_recipe(op)) or _OUR_RECIPES.get(op):
            yield lambda: self._decompose(node, own, found)
        same = _SAME_AS.get(op.name(), op)
        if is_real and row_name(same) in _KNOWN_OPS:
            yield lambda: self._add_row(node, same, found)
        for recipe in recipes_of(op):
            yield lambda recipe=recipe: self._decompose(node, recipe, found)  # type: ignore[misc]

    def _add_row(self, node: Node, op: OpOverload, found: dict[Node, Any]) -> list[Any]:
        arguments = {
            key: _argument(map_arg(value, found.__getitem__))
            for key, value in _row_arguments(node, op).items()
        }
        examples = examples_of(node)
        values = list(map(_Value, self.graph.add_op(row_name(op), arguments, len(examples))))
        if works_in_place(node):
            return [self._call("to", self=values[0], dtype=examples[0].dtype)]
        return values

    def _decompose(self, node: Node, recipe: Recipe, found: dict[Node, Any]) -> list[Any] | None:
        if recipe in self.open_recipes or len(self.open_recipes) >= _MAX_DEPTH:
            return None
        operands: list[Operand] = []
        values: list[_Value] = []

        def stand_for(operand: Node) -> Any:
            if not isinstance(found[operand], _Value):
                return found[operand]
            example = operand.meta["val"]
            if not _is_tensor(example):
                raise NotImplementedError("it takes a number that depends on a tensor's values")
            shape, strides = self._numbers(example.shape), self._numbers(example.stride())
            offset = self._number(example.storage_offset())
            operands.append(Operand(len(values), example.dtype, shape, strides, offset))
            values.append(found[operand])
            return operands[-1]

        args, kwargs = map_arg((node.args, node.kwargs), stand_for)
        try:
            traced = trace(recipe, args, kwargs, operands)
        except RefusalError as error:
            raise NotImplementedError(str(error)) from None
        except Exception as error:  # such as a shape that depends on values
            raise NotImplementedError("not implemented") from error
        if traced is None:
            return None
        self.open_recipes.append(recipe)
        try:
            return self._inline(traced, values, False)
        finally:
            self.open_recipes.pop()

    def _check(self, node: Node, values: list[Any], wanted: set[Any]) -> None:
        """A row that misread an overload must not pass unnoticed."""
        for index, (value, example) in enumerate(zip(values, examples_of(node), strict=True)):
            if index not in wanted or not _is_tensor(example):
                continue
            if not isinstance(value, _Value) or value.number == 0:
                raise NotImplementedError(f"result {index} is not implemented")
            given, expected = self.graph.value_type(value.number), self._type(example)
            if given != expected:
                raise NotImplementedError(
                    f"this form is not supported; it should give {describe(expected)}, "
                    f"not {describe(given)}"
                )

    def _call(self, name: str, /, **arguments: Any) -> _Value:
        named = {key: _argument(value) for key, value in arguments.items()}
        return _Value(self.graph.add_op(name, named, 1)[0])

    def _type(self, example: torch.Tensor) -> Type:
        if example.layout != torch.strided:
            raise NotImplementedError(f"{example.layout} tensors are not supported")
        if example.is_complex():
            return "float32", (*self._numbers(example.shape), 2)
        return dtype_name(_narrowed(example.dtype)), self._numbers(example.shape)

    def _numbers(self, numbers: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(map(self._number, numbers))

    def _depends_on_data(self, number: Any) -> bool:
        return isinstance(number, _SYMBOLIC) and not number.node.expr.free_symbols.issubset(
            self.sizes
        )

    def _number(self, number: Any, node: Node | None = None) -> Any:
        if not isinstance(number, _SYMBOLIC):
            return number
        expression = number.node.expr
        if expression not in self.numbers:
            if self._depends_on_data(number):
                subject = f"{op_name(node)}: a number" if node else "a shape"
                raise NotImplementedError(f"{subject} depends on a tensor's values")
            self.numbers[expression] = expression.xreplace(self.sizes)
        return number.node.pytype(self.numbers[expression])


_FAILED = object()


def _is_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor)


def _is_float64(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in (torch.float64, torch.complex128)


def _narrowed(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype == torch.float64 else dtype


def _picks(user: Node, node: Node) -> bool:
    return user.target is operator.getitem and user.args[0] is node


def _shaped(node: Node, values: list[Any]) -> Any:
    return values if isinstance(node.meta.get("val"), list | tuple) else values[0]


def _results_of(output: Node) -> Any:
    results = output.args[0]
    return results if isinstance(results, list | tuple) else [results]


def _row_arguments(node: Node, op: OpOverload) -> dict[str, Any]:
    named = dict(zip((arg.name for arg in op._schema.arguments), node.args, strict=False))
    return {key: arg for key, arg in (named | node.kwargs).items() if key not in _STORAGE_ARGUMENTS}


def _argument(value: object) -> object:
    if isinstance(value, _Value):
        return {"value": value.number}
    if isinstance(value, list | tuple):
        return [_argument(item) for item in value]
    return {"dtype": dtype_name(_narrowed(value))} if isinstance(value, torch.dtype) else value


def _report(problems: dict[Node, str]) -> UnsupportedError:
    places_of: dict[str, list[str]] = defaultdict(list)
    for node, problem in problems.items():
        place = f"'{node.name}'" if node.op == "placeholder" else str(source_of(node))
        places_of[problem].append(place)
    lines = ["The model uses what Tilework cannot compile:"]
    for problem, places in places_of.items():
        # A block that is repeated is listed once, by its line.
        distinct = list({place.partition(" (in ")[0]: place for place in reversed(places)}.values())
        lines.append(f"  {problem}" + f" ({len(places)} uses)" * (len(places) > 1))
        lines += [f"      at {place}" for place in reversed(distinct)]
    lines.append("With torch.compile and torch_ttnn.backend, such ops can run in PyTorch.")
    error = UnsupportedError("\n".join(lines))
    error.nodes = problems
    return error
