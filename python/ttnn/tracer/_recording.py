"""Builds a trace's graph from PyTorch's function mode and module hooks, and from ttnn's ops."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, resolve_name
from torch.utils.weak import WeakIdKeyDictionary

from tilework._torch.hooks import around_every_module
from ttnn import _watching
from ttnn._schemas import Operation
from ttnn._tensor import Tensor
from ttnn.tracer._graph import (
    Arguments,
    Graph,
    InputTensorIndex,
    Node,
    Port,
    PositionalArgumentName,
    TorchFunction,
    TorchModule,
    TorchModuleInput,
    TorchParameter,
    TorchTensor,
    TTNNOperation,
    TTNNTensor,
    connect,
    new_graph,
    tensors_in,
)

_ids = itertools.count()


def _without_tensors(value: Any, found: list[Any]) -> Any:
    """Moves the tensors to `found`, and leaves their indices."""
    if isinstance(value, Tensor | torch.Tensor):
        found.append(value)
        return InputTensorIndex(len(found) - 1)
    if isinstance(value, dict):
        return {key: _without_tensors(item, found) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([_without_tensors(item, found) for item in value])
    if isinstance(value, slice):
        return slice(*_without_tensors((value.start, value.stop, value.step), found))
    return value


def _arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Arguments, list[Any]]:
    found: list[Any] = []
    pairs: Arguments = [(PositionalArgumentName(index), item) for index, item in enumerate(args)]
    pairs += kwargs.items()
    return [(name, _without_tensors(item, found)) for name, item in pairs], found


def _add_node(graph: Graph, step: Any, results: list[Any]) -> Node:
    number = next(_ids)
    node = Node(number, f"{step.pretty_name}_{number}")
    graph.add_node(
        node,
        operation=step,
        shapes=tuple(tuple(tensor.shape) for tensor in results),
        dtypes=tuple(tensor.dtype for tensor in results),
        layouts=tuple(tensor.layout if isinstance(tensor, Tensor) else None for tensor in results),
        memory_configs=tuple(
            tensor.memory_config() if isinstance(tensor, Tensor) and tensor.device() else None
            for tensor in results
        ),
    )
    return node


class _Scope:
    """The whole trace, or one call of a module."""

    def __init__(self, module: torch.nn.Module | None = None, caller: _Scope | None = None) -> None:
        self.module, self.caller = module, caller
        self.graph = new_graph()
        self.ports = WeakIdKeyDictionary()
        self.inputs: list[tuple[Port, Port]] = []  # here, and in the caller
        self.input_steps = WeakIdKeyDictionary()

    @functools.cached_property
    def paths(self) -> dict[int, str]:
        """Of the module's descendants, parameters and buffers, by identity."""
        if self.module is None:
            return {}
        members = self.module.named_modules, self.module.named_parameters, self.module.named_buffers
        return {id(member): path for named in members for path, member in named()}

    def port_of(self, tensor: Any) -> Port:
        """A tensor of the caller's becomes an input at its first use, however it got here."""
        if tensor not in self.ports:
            path = self.paths.get(id(tensor), "")
            step: object
            if self.caller and not path:
                step = self.input_steps[tensor] = TorchModuleInput("input", "input")
            elif isinstance(tensor, Tensor):
                step = TTNNTensor("ttnn.Tensor")
            elif isinstance(tensor, torch.nn.Parameter):
                step = TorchParameter("torch.nn.Parameter", tensor, path)
            else:
                step = TorchTensor("torch.Tensor", tensor, path)
            self.ports[tensor] = Port(_add_node(self.graph, step, [tensor]))
            if self.caller and not path:
                self.inputs.append((self.ports[tensor], self.caller.port_of(tensor)))
        port: Port = self.ports[tensor]
        return port

    def add_call(self, step: object, sources: list[Port], results: list[Any]) -> None:
        node = _add_node(self.graph, step, results)
        connect(self.graph, sources, node)
        for index, tensor in enumerate(results):
            self.ports[tensor] = Port(node, index)
            # A model's own tensors are saved and copied with their attributes.
            if id(tensor) not in self.paths and not isinstance(tensor, torch.nn.Parameter):
                tensor.graph, tensor.node, tensor.output_index = self.graph, node, index

    def name_inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        assert self.module is not None
        # A compiled forward has no signature, and a module's own hooks may change the arguments.
        with contextlib.suppress(TypeError, ValueError):
            bound = inspect.signature(self.module.forward).bind(*args, **kwargs)
            for name, value in reversed(bound.arguments.items()):
                for tensor in tensors_in(value):
                    if step := self.input_steps.get(tensor):
                        step.name = step.pretty_name = name


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        self.scope = _Scope()

    @property
    def is_listening(self) -> bool:
        """Not on other threads, and not within a ttnn op."""
        return _watching.tracer.get() == self.run_operation

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if not self.is_listening:
            return result
        results = [args[0]] if function is torch.Tensor.__setitem__ else list(tensors_in(result))
        if results:
            name = resolve_name(function) or f"{function.__module__}.{function.__name__}"
            pairs, operands = _arguments(args, kwargs or {})
            step = TorchFunction(name, function, pairs, isinstance(result, list | tuple))
            self.scope.add_call(step, [self.scope.port_of(tensor) for tensor in operands], results)
        return result

    def run_operation(
        self, operation: Operation, arguments: tuple[Any, Any], call: Callable[[], Any]
    ) -> Any:
        pairs, operands = _arguments(*arguments)
        sources = [self.scope.port_of(tensor) for tensor in operands]  # the op may free them
        result = call()
        results: list[Any] = []
        step = TTNNOperation(
            operation.__name__, operation, pairs, _without_tensors(result, results)
        )
        self.scope.add_call(step, sources, results)
        return result

    def enter_module(self, module: torch.nn.Module, _: object) -> None:
        if self.is_listening:
            self.scope = _Scope(module, self.scope)

    def leave_module(self, module: torch.nn.Module, args: tuple[Any, ...], *rest: Any) -> None:
        """`rest` is the keywords and the result; after an exception, only the result."""
        inner = self.scope
        if not self.is_listening or inner.module is not module or inner.caller is None:
            return
        self.scope = inner.caller
        if len(rest) < 2:
            return
        results = list(tensors_in(rest[1]))
        step = TorchModule(
            type(module).__name__, module, self.scope.paths.get(id(module)), inner.graph
        )
        step.outputs = [inner.port_of(tensor) for tensor in results]
        step.inputs = [port for port, _ in inner.inputs]
        inner.name_inputs(args, rest[0])
        self.scope.add_call(step, [source for _, source in inner.inputs], results)


@contextlib.contextmanager
def recording() -> Iterator[None]:
    recorder = _Recorder()
    _watching.start()
    token = _watching.tracer.set(recorder.run_operation)
    try:
        with (
            around_every_module(recorder.enter_module, recorder.leave_module, always_leave=True),
            recorder,
        ):
            yield
    finally:
        _watching.tracer.reset(token)
