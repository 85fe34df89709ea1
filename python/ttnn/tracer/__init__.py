"""Records the PyTorch and ttnn calls of a block as a graph, to draw or to write out as code."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ttnn import _portability, _settings
from ttnn.tracer._codegen import codegen
from ttnn.tracer._drawing import visualize
from ttnn.tracer._graph import (
    InputTensorIndex,
    Node,
    PositionalArgumentName,
    TorchFunction,
    TorchModule,
    TorchModuleInput,
    TorchParameter,
    TorchTensor,
    TTNNOperation,
    TTNNTensor,
    flatten_graph,
    get_graph,
)

__all__ = [
    "InputTensorIndex",
    "Node",
    "PositionalArgumentName",
    "TTNNOperation",
    "TTNNTensor",
    "TorchFunction",
    "TorchModule",
    "TorchModuleInput",
    "TorchParameter",
    "TorchTensor",
    "codegen",
    "disable_tracing",
    "enable_tracing",
    "flatten_graph",
    "get_graph",
    "is_tracing_enabled",
    "trace",
    "visualize",
]

_running: list[contextlib.ExitStack] = []


def is_tracing_enabled() -> bool:
    """Whether a trace is being recorded."""
    return bool(_running)


def _start() -> None:
    from ttnn.tracer._recording import recording

    if _running:
        raise ValueError("Tracing is already enabled; traces do not nest")
    stack = contextlib.ExitStack()
    stack.enter_context(recording())
    _running.append(stack)


def _warn_if_fast() -> None:
    if _settings.current().enable_fast_runtime_mode:
        _portability.warn(
            "upstream refuses to trace in fast runtime mode; set "
            "ttnn.CONFIG.enable_fast_runtime_mode = False",
            stacklevel=3,
        )


def enable_tracing() -> None:
    """Records this thread's calls until it calls `disable_tracing`."""
    _warn_if_fast()
    _start()


def disable_tracing() -> None:
    """Ends the trace, if there is one."""
    if _running:
        _running.pop().close()


@contextlib.contextmanager
def _trace() -> Iterator[None]:
    _start()
    try:
        yield
    finally:
        disable_tracing()


def trace() -> contextlib.AbstractContextManager[None]:
    """Each tensor that the `with` block makes gets a `graph`, a `node` and an `output_index`."""
    _warn_if_fast()
    return _trace()
