"""What surrounds the ops: golden functions, hooks, and ops of one's own."""

from __future__ import annotations

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from ttnn import _schemas, _settings
from ttnn._schemas import Operation as Operation

__all__ = [
    "attach_golden_function",
    "create_module_if_not_exists",
    "get_fallback_function",
    "get_golden_function",
    "query_registered_operations",
    "register_post_operation_hook",
    "register_pre_operation_hook",
    "register_python_operation",
]

_Function = Callable[..., Any]

FastOperation = Operation
PRE_OPERATION_HOOKS: list[_Function] = []
POST_OPERATION_HOOKS: list[_Function] = []
_python_operations: dict[str, Operation] = {}


@contextlib.contextmanager
def _registered(hook: _Function, hooks: list[_Function]) -> Iterator[None]:
    _settings.current()._warn_if_fast("an operation hook")
    hooks.append(hook)
    try:
        yield
    finally:
        hooks.remove(hook)


def register_pre_operation_hook(hook: _Function) -> contextlib.AbstractContextManager[None]:
    """Calls `hook(operation, args, kwargs)` before each op of the `with` block."""
    return _registered(hook, PRE_OPERATION_HOOKS)


def register_post_operation_hook(hook: _Function) -> contextlib.AbstractContextManager[None]:
    """Calls `hook(operation, args, kwargs, output)` after each op of the `with` block."""
    return _registered(hook, POST_OPERATION_HOOKS)


def get_golden_function(operation: Operation) -> _Function:
    """The op in plain PyTorch."""
    golden: _Function | None = getattr(operation, "golden_function", None)
    if golden is None:
        raise RuntimeError(f"{operation} does not have a golden function")
    return golden


def attach_golden_function(
    operation: Operation,
    golden_function: _Function | None,
    *,
    preprocess_golden_function_inputs: _Function | None = None,
    postprocess_golden_function_outputs: _Function | None = None,
) -> None:
    """Gives an op another golden function, and perhaps its own ways to and from PyTorch."""
    operation.golden_function = golden_function
    operation.preprocess_golden_function_inputs = preprocess_golden_function_inputs
    operation.postprocess_golden_function_outputs = postprocess_golden_function_outputs


def get_fallback_function(operation: Operation) -> _Function:
    """The golden function on ttnn tensors. Results take the format and device of the first."""
    from ttnn import _comparison

    golden = get_golden_function(operation)

    def fallback(*args: Any, **kwargs: Any) -> Any:
        torch_args, torch_kwargs = _comparison.golden_inputs(operation, args, kwargs)
        convert = operation.postprocess_golden_function_outputs or _comparison.like_first_input
        return convert(golden(*torch_args, **torch_kwargs), args, kwargs)

    return fallback


def create_module_if_not_exists(module_name: str) -> types.ModuleType:
    """The module of this dotted name, made empty with its parents if it is not loaded."""
    if module_name not in sys.modules:
        parent, _, child = module_name.rpartition(".")
        sys.modules[module_name] = types.ModuleType(module_name)
        if parent:
            setattr(create_module_if_not_exists(parent), child, sys.modules[module_name])
    return sys.modules[module_name]


def register_python_operation(
    *,
    name: str,
    is_experimental: bool = False,
    is_method: bool = False,
    golden_function: _Function | None = None,
    doc: str | None = None,
    **conversions: _Function | None,
) -> Callable[[_Function], Any]:
    """Makes a function an op, and unless `is_method` gives it its dotted `name` within ttnn.

    The other options are those of `attach_golden_function`.
    """

    def register(function: _Function) -> Any:
        operation = _schemas.PythonOperation(name, function, doc)
        operation.is_experimental = is_experimental
        attach_golden_function(operation, golden_function, **conversions)
        if is_method:
            return functools.wraps(function)(lambda *args, **kwargs: operation(*args, **kwargs))
        module, _, last_name = name.rpartition(".")
        if not name.startswith("ttnn."):
            raise RuntimeError(f'Module path must start with "ttnn.", and that of {name} does not')
        if name in _python_operations or name.removeprefix("ttnn.") in _schemas.OPERATIONS:
            raise RuntimeError(f'Operation with name "{name}" is already registered')
        _python_operations[name] = operation
        setattr(create_module_if_not_exists(module), last_name, operation)
        return operation

    return register


def query_registered_operations(include_experimental: bool = False) -> list[Operation]:
    """All ops, in the order of their names."""
    found = {
        value.python_fully_qualified_name: value
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] == "ttnn"
        for value in vars(module).values()
        if isinstance(value, Operation)
    }
    return [
        found[name]
        for name in sorted(found)
        if include_experimental or not name.startswith("ttnn.experimental.")
    ]
