"""Carries a float32 run beside a real one. PyTorch is the reference here, and no op's stand-in.

Errors are taken to be independent, so their squares add up, and each has a share of the sum.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from tilework.precision import Cause, OpError, PrecisionReport

_AS_GOOD_AS_INFINITE = 1e30  # masks are filled with the lowest value of their dtype
_KEPT_SHARES = 12
_LISTED_CAUSES = 5
_MOST_OPERANDS_TRIED_ALONE = 4


class Origin(NamedTuple):
    op: str
    source: str
    reason: str


class Loss(NamedTuple):
    """Part of an op's own error. Each cure, the mildest first, leaves a share of its length."""

    reason: str
    square: float
    cures: Sequence[tuple[str, float]] = ()


@dataclass
class Traced:
    """A tensor of the real run, and its twin of the float32 run."""

    actual: torch.Tensor
    reference: torch.Tensor
    error: float = 0.0
    shares: dict[Origin, float] = field(default_factory=dict)

    @classmethod
    def exact(cls, values: torch.Tensor) -> Traced:
        return cls(values, values)


class Result(NamedTuple):
    """One result of an op. `compute` gives it in float32, from the operands' values."""

    op: str
    source: str
    dtype: str
    values: torch.Tensor
    compute: Callable[[list[torch.Tensor]], torch.Tensor]
    # Takes the float32 result of the actual operands, and the square of the op's own error.
    explain: Callable[[torch.Tensor, float], list[Loss]]


def widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def squared_distance(first: torch.Tensor, second: torch.Tensor) -> float:
    """A NaN or an infinity that the other side lacks counts as a huge distance."""
    if first is second:
        return 0.0
    square = float((first.double() - second.double()).square_().sum())
    if square < _AS_GOOD_AS_INFINITE:
        return square
    huge = _AS_GOOD_AS_INFINITE
    left, right = (t.double().nan_to_num(nan=0).clamp(-huge, huge) for t in (first, second))
    return float((left - right).square().sum()) + huge**2 * int(
        (first.isnan() != second.isnan()).sum()
    )


def relative_error(actual: torch.Tensor, reference: torch.Tensor) -> float:
    return _relative(squared_distance(actual, reference), reference)


def _relative(square: float, reference: torch.Tensor) -> float:
    if square == 0:
        return 0.0
    values = reference.double()
    length = float(values.where(values.abs() < _AS_GOOD_AS_INFINITE, 0).norm())
    if math.sqrt(square) > _AS_GOOD_AS_INFINITE / 2:
        return math.inf
    return math.sqrt(square) / length if length else 1.0


class Tracker:
    def __init__(self, threshold: float) -> None:
        self.report = PrecisionReport(threshold)
        self._cures: dict[Origin, Sequence[tuple[str, float]]] = {}

    def follow(self, result: Result, operands: Sequence[Traced]) -> Traced:
        """Adds the result to the report. Whatever `compute` raises leaves the report as it was."""
        local = result.compute([operand.actual for operand in operands])
        inexact = [operand for operand in operands if operand.error]
        reference = result.compute([o.reference for o in operands]) if inexact else local

        squares: dict[Origin, float] = defaultdict(float)
        carried = squared_distance(local, reference)
        for operand, part in _parts(result, operands, reference) if carried else ():
            for origin, share in operand.shares.items():
                squares[origin] += carried * part * share
        own = squared_distance(result.values, local)
        for loss in result.explain(local, own) if own else ():
            origin = Origin(result.op, result.source, loss.reason)
            squares[origin] += loss.square
            self._cures[origin] = loss.cures

        kept = sorted(squares.items(), key=lambda item: -item[1])[:_KEPT_SHARES]
        total = sum(squares.values())
        shares = {origin: square / total for origin, square in kept if square}
        traced = Traced(result.values, reference, relative_error(result.values, reference), shares)
        self.report.ops.append(
            OpError(
                result.op,
                result.source,
                result.dtype,
                tuple(result.values.shape),
                traced.error,
                max((operand.error for operand in inexact), default=0.0),
                _relative(own, local),
                self._causes(traced),
            )
        )
        return traced

    def _causes(self, traced: Traced) -> tuple[Cause, ...]:
        """As many as it takes to bring the error well under the threshold."""
        causes: list[Cause] = []
        threshold, left = self.report.threshold, 1.0
        error = min(traced.error, _AS_GOOD_AS_INFINITE)
        for origin, share in traced.shares.items() if error > threshold else ():
            if error * math.sqrt(max(left, 0)) < threshold / 2 or len(causes) == _LISTED_CAUSES:
                break
            cures = self._cures[origin]
            enough = (c for c, kept in cures if error * math.sqrt(share) * kept < threshold / 2)
            causes.append(Cause(*origin, share, next(enough, cures[-1][0] if cures else "")))
            left -= share
        return tuple(causes)


def _parts(
    result: Result, operands: Sequence[Traced], reference: torch.Tensor
) -> list[tuple[Traced, float]]:
    """How much of the error that came with the operands is owed to each."""
    inexact = [operand for operand in operands if operand.error]
    squares = [min(operand.error, _AS_GOOD_AS_INFINITE) ** 2 for operand in inexact]
    if 1 < len(inexact) <= _MOST_OPERANDS_TRIED_ALONE:
        trials = ([o.actual if o is one else o.reference for o in operands] for one in inexact)
        alone = [squared_distance(result.compute(values), reference) for values in trials]
        squares = alone if any(alone) else squares
    total = sum(squares)
    return [(operand, square / total) for operand, square in zip(inexact, squares, strict=True)]
