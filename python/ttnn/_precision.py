"""Gives each tensor a float32 twin, which follows it through the ops' golden functions."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from tilework import _dry_run, _tensors
from tilework._precision.tracker import Loss, Result, Traced, Tracker, squared_distance, widened
from ttnn import _comparison, _schemas, _watching
from ttnn._golden._transformer_references import REFERENCES, SPLITS
from ttnn._schemas import OPERATIONS, Operation
from ttnn._tensor import _TORCH_DTYPES, Tensor, from_torch
from ttnn.types import DataType, Layout, MathFidelity

_FLOATS = [DataType.BFLOAT4_B, DataType.BFLOAT8_B, DataType.BFLOAT16, DataType.FLOAT32]
_IMPORTS = {"from_torch", "tensor.from_list"}
_UNDEFINED = {"empty", "empty_like"}
_OUR_FOLDER = os.path.dirname(__file__) + os.sep

_Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class _Twin(NamedTuple):
    held: torch.Tensor  # by the tensor; for prepared weights that is not what they stand for
    traced: Traced
    owner: weakref.ref[Tensor]


def _caller() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_OUR_FOLDER):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@contextlib.contextmanager
def following(tracker: Tracker) -> Iterator[None]:
    follower = _Follower(tracker)
    try:
        with _watching.intercepted(follower.call):
            yield
    finally:
        follower.twins.clear()


def _values(tensor: Tensor) -> torch.Tensor:
    """Recorders do not hear this read, which is not the program's."""
    if tensor._is_dry():
        raise _dry_run.refusal("compare_precision")
    name = tensor._dtype()
    values = _tensors.empty((_TORCH_DTYPES.get(name, name), tensor._shape()))
    tensor._peek(_tensors.array_of(values))
    values = widened(values)
    return values.int() & 0xFFFF if tensor.dtype is DataType.UINT16 else values


def _are_same(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.shape == second.shape and squared_distance(first, second) == 0


class _Follower:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.twins: dict[int, _Twin] = {}  # by id, since comparing tensors is an op

    def call(self, operation: Operation, arguments: _Arguments, run: Callable[[], Any]) -> Any:
        tensors = list(_comparison.leaves(arguments, Tensor))
        try:  # first, since the op may change or free them
            operands = [] if operation._name == "deallocate" else list(map(self._traced, tensors))
        except RuntimeError:  # a trace is being captured, or the op is about to refuse them too
            output = run()
            self._tracker.report.not_compared[operation.__name__] += 1
            return output
        output = run()
        for index, result in enumerate(_comparison.leaves(output, Tensor)):
            if operation._name in _UNDEFINED:
                break
            try:
                held = _values(result)
                traced = self._follow(operation, arguments, operands, index, result, held)
            except Exception:  # the golden function does not cover this call
                self._tracker.report.not_compared[operation.__name__] += 1
                continue
            for tensor in (result, *(t for t in tensors if _is_written_over(t, result))):
                self._keep(tensor, held, traced)
        return output

    def _keep(self, tensor: Tensor, held: torch.Tensor, traced: Traced) -> None:
        twins, key = self.twins, id(tensor)
        twins[key] = _Twin(held, traced, weakref.ref(tensor, lambda _: twins.pop(key, None)))

    def _traced(self, tensor: Tensor) -> Traced:
        """A tensor that was written behind our back starts afresh."""
        held, twin = _values(tensor), self.twins.get(id(tensor))
        return twin.traced if twin and _are_same(twin.held, held) else Traced.exact(held)

    def _follow(
        self,
        operation: Operation,
        arguments: _Arguments,
        operands: list[Traced],
        index: int,
        result: Tensor,
        held: torch.Tensor,
    ) -> Traced:
        name, named = operation._name, _by_name(operation, arguments)
        if name.startswith("prepare_conv"):
            return _as_prepared(operands[0], named)
        if index and named.get("return_weights_and_bias"):
            given = named["bias_tensor" if index > 1 else "weight_tensor"]
            places = (t is given for t in _comparison.leaves(arguments, Tensor))
            operand = operands[list(places).index(True)]
            return operand if index > 1 else _as_prepared(operand, named)
        # What these take or give depends on the shards, which a golden function does not see.
        if name.endswith("_all_gather") and named["input_tensor"].is_sharded():
            raise NotImplementedError
        if name == "conv_transpose2d" and named["weight_tensor"].device():
            arguments = arguments[0], arguments[1] | {"mirror_kernel": True}
        if name == "group_norm":
            memory = named["input_tensor"].memory_config()
            arguments = arguments[0], arguments[1] | {"memory_config": memory}
        has_reference = operation.golden_function or name in REFERENCES
        if not has_reference and operands and _are_same(operands[0].actual, held):
            return operands[0]

        def compute(values: list[torch.Tensor], **order: int) -> torch.Tensor:
            if name in _IMPORTS:
                exact = OPERATIONS["from_torch"]._run((arguments[0][0], DataType.FLOAT32), {})
                return (_values(exact) if held.is_floating_point() else held).reshape(held.shape)
            copies = (value.clone() for value in values)
            args, kwargs = _comparison.mapped(arguments, Tensor, lambda _: next(copies))
            if name in REFERENCES:
                golden = REFERENCES[name](**_by_name(operation, (args, kwargs)), **order)
            else:
                assert operation.golden_function is not None
                golden = operation.golden_function(*args, **kwargs)
            found: torch.Tensor = list(_comparison.leaves(golden, torch.Tensor))[index]
            return widened(found).reshape(held.shape)

        follow: Callable[[list[torch.Tensor]], torch.Tensor] = compute
        if name in SPLITS:
            heads = named.get("num_kv_heads") or named["num_heads"]
            actual = [operand.actual for operand in operands]
            follow = min(
                (
                    functools.partial(compute, groups=n)
                    for n in range(1, heads + 1)
                    if not heads % n
                ),
                key=lambda order: squared_distance(order(actual), held),
            )
        # Integers are exact, so the reference has broken a tie or cast in another way.
        is_whole = not held.is_floating_point()
        if is_whole and not _are_same(follow([operand.actual for operand in operands]), held):
            raise NotImplementedError
        explain = functools.partial(_losses, operation, named, result.dtype)
        dtype = result.dtype.name.lower()
        return self._tracker.follow(
            Result(operation.__name__, _caller(), dtype, held, follow, explain), operands
        )


def _as_prepared(weight: Traced, named: dict[str, Any]) -> Traced:
    """Preparing spends `mirror_kernel`, so the twin is turned to suit its default."""
    is_prepared = "weight_tensor" not in named or named["weight_tensor"].device()
    if is_prepared or named.get("mirror_kernel", True):
        return weight
    return Traced(
        weight.actual.flip(2, 3), weight.reference.flip(2, 3), weight.error, weight.shares
    )


def _is_written_over(operand: Tensor, result: Tensor) -> bool:
    return (
        operand._address() == result._address() >= 0
        and operand._shape() == result._shape()
        and operand.memory_config().buffer_type == result.memory_config().buffer_type
    )


def _by_name(operation: Operation, arguments: _Arguments) -> dict[str, Any]:
    return dict(zip(_schemas._defaults(operation._name), arguments[0], strict=False)) | arguments[1]


def _rounding(values: torch.Tensor, dtype: DataType) -> float:
    """The square of what storing them in this format loses."""
    if dtype is DataType.FLOAT32:
        return 0.0
    layout = Layout.ROW_MAJOR if dtype is DataType.BFLOAT16 else Layout.TILE
    return squared_distance(_values(from_torch(values, dtype, layout=layout)), values)


def _losses(
    operation: Operation, named: dict[str, Any], dtype: DataType, exact: torch.Tensor, own: float
) -> list[Loss]:
    parameters = _schemas._defaults(operation._name)
    losses = []
    rounding = min(_rounding(exact.float(), dtype), own) if dtype in _FLOATS else 0.0
    if rounding:
        how = "pass dtype=" if "dtype" in parameters else "typecast its operands to "
        cures = [
            (f"{how}ttnn.{wider.name.lower()}", math.sqrt(_rounding(exact, wider) / rounding))
            for wider in _FLOATS[_FLOATS.index(dtype) + 1 :]
        ]
        losses.append(Loss(f"rounds to {dtype.name.lower()}", rounding, cures))
    reason, changes = "computes inexactly", []
    config = named.get("compute_kernel_config", named.get("compute_config"))
    if getattr(config, "math_fidelity", None) not in (MathFidelity.HiFi3, MathFidelity.HiFi4):
        for key in parameters.keys() & {"compute_kernel_config", "compute_config"}:
            reason = "drops low bits of its operands"
            changes.append(f"pass a {key} with math_fidelity=ttnn.MathFidelity.HiFi4")
    weights = getattr(named.get("conv_config"), "weights_dtype", None)
    if weights in _FLOATS[:2]:
        reason = f"rounds its weights to {weights.name.lower()}"
        changes.insert(0, "set weights_dtype=ttnn.bfloat16")
    return [*losses, Loss(reason, own - rounding, [(" and ".join(changes), 0.0)])]
