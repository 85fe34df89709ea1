"""Where a run loses precision, compared with the same ops in float32."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tilework import _dry_run

DEFAULT_THRESHOLD = 0.02


class Cause(NamedTuple):
    """Ops of one line whose own error is part of a later one."""

    op: str
    source: str
    reason: str  # such as "rounds to bfloat16"
    share: float  # of the later error's square
    cure: str  # empty if none is known


class OpError(NamedTuple):
    """An error is the length of the difference over the length of the float32 result."""

    op: str
    source: str  # "file:line", then the layer of a compiled model
    dtype: str
    shape: tuple[int, ...]
    error: float  # with all that came before
    operand_error: float  # the largest
    own_error: float  # given its operands as they were
    causes: tuple[Cause, ...]  # of an error above the threshold, the largest first


@dataclass
class PrecisionReport:
    """Print it, or read `first` and `worst`."""

    threshold: float = DEFAULT_THRESHOLD
    ops: list[OpError] = field(default_factory=list)
    # The float32 run starts afresh from the results of these.
    not_compared: Counter[str] = field(default_factory=Counter)
    cure: str = ""  # for a compiled model as a whole; it has been tried

    def __post_init__(self) -> None:
        if not 0 < self.threshold < float("inf"):
            raise ValueError(f"threshold must be a positive number, not {self.threshold}")

    @property
    def offenders(self) -> list[OpError]:
        return [op for op in self.ops if op.error > self.threshold]

    @property
    def first(self) -> OpError | None:
        """The first op whose error passes the threshold."""
        return next(iter(self.offenders), None)

    @property
    def worst(self) -> OpError | None:
        """The offender that adds most to the error of its operands."""
        return max(self.offenders, key=_growth, default=None)

    def __str__(self) -> str:
        first, worst = self.first, self.worst
        lines = [
            f"Of {len(self.ops)} results, {len(self.offenders) or 'none'} differ from a float32 "
            f"run by more than {_percent(self.threshold)}."
        ]
        if first and worst:
            lines += _describe("First and worst" if first is worst else "First", first)
            lines += _describe("Worst", worst) if first is not worst else []
        if self.cure:
            lines.append(f"Cure: {self.cure}.")
        if self.not_compared:
            names = (f"{name} ({count})" for name, count in self.not_compared.items())
            lines.append(f"Not compared: {', '.join(names)}.")
        return "\n".join(lines)


@contextlib.contextmanager
def compare_precision(threshold: float = DEFAULT_THRESHOLD) -> Iterator[PrecisionReport]:
    """Compare each `ttnn` op that this thread calls in the block with a float32 run."""
    from tilework._precision.tracker import Tracker
    from ttnn._precision import following

    if _dry_run.is_on():
        raise _dry_run.refusal("compare_precision")
    tracker = Tracker(threshold)
    with following(tracker):
        yield tracker.report


def _growth(op: OpError) -> float:
    return op.error - op.operand_error if op.error > op.operand_error else 0.0


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{100 * share:.0f}%"


def _describe(title: str, op: OpError) -> list[str]:
    size = f"error {_percent(op.error)}" if op.error < float("inf") else "a wrong NaN or infinity"
    lines = [
        f"{title}: {op.op} at {op.source}, {op.dtype} {list(op.shape)}: {size}, "
        f"from {_percent(op.operand_error)} in its operands"
    ]
    for cause in op.causes:
        cure = f"; cure: {cause.cure}" if cause.cure else ""
        lines.append(f"  {cause.share:4.0%}  {cause.op} at {cause.source} {cause.reason}{cure}")
    return lines
