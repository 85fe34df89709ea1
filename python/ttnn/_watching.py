"""The call of an op when fast runtime mode is off: hooks, the comparison and the report."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

from tilework import _dry_run
from ttnn import _comparison, _settings, database, decorators
from ttnn._schemas import Operation, PythonOperation

# Ops that are called by an op, a hook or a comparison are not watched.
_is_inside = contextvars.ContextVar("is_inside", default=False)

# Takes an op, its arguments and a function that makes the call, and gives the op's result.
Interceptor = Callable[[Operation, tuple[tuple[Any, ...], dict[str, Any]], Callable[[], Any]], Any]
_interceptor = contextvars.ContextVar[Interceptor | None]("interceptor", default=None)
# Like an interceptor, but it sees a Python op as one call.
tracer = contextvars.ContextVar[Interceptor | None]("tracer", default=None)
# Gets the name of each op that has ended well, in any thread.
after_call: Callable[[str], None] | None = None


def start() -> None:
    """Until this is called, an op costs nothing for the sake of watching."""
    for kind in Operation, PythonOperation:
        kind.__call__ = _call  # type: ignore[method-assign]


@contextlib.contextmanager
def intercepted(interceptor: Interceptor | None) -> Iterator[None]:
    """Sends this thread's calls of C ops through `interceptor`, in fast runtime mode too.

    One that was there before sees them too, unless `interceptor` is None.
    """
    start()
    outer = _interceptor.get()
    token = _interceptor.set(_chained(interceptor, outer) if interceptor and outer else interceptor)
    try:
        yield
    finally:
        _interceptor.reset(token)


def _chained(inner: Interceptor, outer: Interceptor) -> Interceptor:
    return lambda op, arguments, run: inner(op, arguments, lambda: outer(op, arguments, run))


def _call(operation: Operation, /, *args: Any, **kwargs: Any) -> Any:
    if record := tracer.get():
        outer = tracer.set(None)
        try:
            return record(operation, (args, kwargs), lambda: _call(operation, *args, **kwargs))
        finally:
            tracer.reset(outer)
    if (interceptor := _interceptor.get()) and operation.is_cpp_operation:
        with intercepted(None):
            return interceptor(operation, (args, kwargs), lambda: _call(operation, *args, **kwargs))
    output = _call_with_hooks(operation, args, kwargs)
    if after_call:
        after_call(operation.__name__)
    return output


def _call_with_hooks(operation: Operation, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    config = _settings.current()
    if config.enable_fast_runtime_mode or _is_inside.get():
        return operation._run(args, kwargs)
    token = _is_inside.set(True)
    try:
        _run_hooks(decorators.PRE_OPERATION_HOOKS, operation, args, kwargs)
        output = _run(operation, args, kwargs, config)
        _run_hooks(decorators.POST_OPERATION_HOOKS, operation, args, kwargs, output)
        return output
    finally:
        _is_inside.reset(token)


def _run_hooks(hooks: list[Callable[..., Any]], *arguments: object) -> None:
    for hook in list(hooks):
        if (result := hook(*arguments)) is not None:
            raise RuntimeError(f"operation hook {hook} returned {result} but must return None")


def _run(
    operation: Operation, args: tuple[Any, ...], kwargs: dict[str, Any], config: _settings.Config
) -> Any:
    compares = config.enable_comparison_mode and not _dry_run.is_on()
    golden = operation.golden_function if compares else None
    expected = None
    if golden:  # first, since the op may change or free its operands
        torch_args, torch_kwargs = _comparison.golden_inputs(operation, args, kwargs)
        expected = golden(*torch_args, **torch_kwargs)

    with contextlib.ExitStack() as stack:
        entry = None
        if config.enable_logging and config.report_path:
            entry = stack.enter_context(database.Entry(config, operation, args, kwargs))
        output = operation._run(args, kwargs)
        if entry:
            entry.add_output(output)
        correlations = _comparison.compare(operation, expected, output, config) if golden else []
        if entry:
            entry.add_comparisons(correlations)
    return output
