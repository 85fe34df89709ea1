"""Traces one ATen call into simpler ones. It sees types and strides, and computes nothing."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import _disable_current_modes

from tilework._torch.nodes import works_in_place

Recipe = Callable[..., Any]


class RefusalError(Exception):
    """A recipe's reason for not taking a call, which the user is told."""


class Operand(NamedTuple):
    """A tensor argument, which becomes input `number` of the traced graph."""

    number: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


def recipes_of(op: OpOverload) -> Iterator[Recipe]:
    """PyTorch's ways to compute `op` from other ops."""
    if op._schema.is_mutable:
        yield _on_a_copy(op)
        return
    if op in decomposition_table:
        yield decomposition_table[op]
    if op._can_decompose():
        yield op.decompose
    if op.namespace == "prims":
        yield vars(op)["impl_aten"]


@functools.cache
def _on_a_copy(op: OpOverload) -> Recipe:
    return lambda target, *args, **kwargs: op(target.clone(), *args, **kwargs)


_traced: dict[tuple[Recipe, str], GraphModule | None] = {}
_MAX_TRACED = 4096


def trace(recipe: Recipe, args: Any, kwargs: Any, operands: list[Operand]) -> GraphModule | None:
    """A functional graph, or None if the recipe declines. The arguments hold `operands`."""
    # The text tells 1 from 1.0 and from True, which are equal as keys.
    key = recipe, repr((args, kwargs, torch.get_default_dtype()))
    if key not in _traced:
        if len(_traced) >= _MAX_TRACED:
            _traced.clear()
        with _outside_any_trace():
            _traced[key] = _trace(recipe, args, kwargs, operands)
    return _traced[key]


class _DeclinedError(Exception):
    pass


def _trace(recipe: Recipe, args: Any, kwargs: Any, operands: list[Operand]) -> GraphModule | None:
    def call(*tensors: torch.Tensor) -> list[Any]:
        named = {key: _filled(value, tensors) for key, value in kwargs.items()}
        result = recipe(*_filled(args, tensors), **named)
        if result is NotImplemented:
            raise _DeclinedError
        return list(result) if isinstance(result, list | tuple) else [result]

    with FakeTensorMode(allow_non_fake_inputs=True):
        fakes = [_fake(operand) for operand in operands]
    try:
        traced = make_fx(call, tracing_mode="fake")(*fakes)
        if any(map(works_in_place, traced.graph.nodes)):
            traced = make_fx(torch.func.functionalize(traced), tracing_mode="fake")(*fakes)
    except _DeclinedError:
        return None
    # One that writes to an operand would change what later nodes read.
    return None if any(map(works_in_place, traced.graph.nodes)) else traced


def _filled(value: Any, tensors: tuple[torch.Tensor, ...]) -> Any:
    if isinstance(value, Operand):
        return tensors[value.number]
    if isinstance(value, list | tuple):
        return [_filled(item, tensors) for item in value]
    return torch.device("cpu") if isinstance(value, torch.device) else value


def _fake(operand: Operand) -> torch.Tensor:
    _, dtype, shape, strides, offset = operand
    if offset == 0:
        return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    last = sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    storage = torch.empty(offset + last + 1, dtype=dtype, device="cpu")
    return storage.as_strided(shape, strides, offset)


@contextmanager
def _outside_any_trace() -> Iterator[None]:
    with (
        _disable_current_modes(),
        torch._guards.tracing(None),
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        yield
