"""Sets each kernel of one model beside the ceiling that bounds it."""

import statistics
from dataclasses import dataclass

import torch

from bench.machine import Ceilings
from bench.models import Case
from bench.race import TOLERANCE, RaceError
from bench.tables import table
from bench.worker import WARM_UP_CALLS, relative_error

_FIGURES = ["ms", "Of total", "GFLOP/s", "GB/s", "Bound by", "Of ceiling", "Lost ms"]


@dataclass(frozen=True)
class Step:
    kernel: str
    shape: tuple[int, ...]
    flops: float
    bytes: float
    seconds: float


def profile(case: Case, threads: int, runs: int) -> list[Step]:
    """Each kernel's median time over whole runs, in which caches are as cold as in real use."""
    import forge
    import tilework

    model, inputs = case
    tilework.configure(threads=threads)
    compiled = forge.compile(model, inputs)
    with torch.no_grad():
        error = relative_error(model(*inputs).numpy(), compiled(*inputs)[0])
    if error > TOLERANCE:
        raise RaceError(f"Tilework differs from PyTorch by {error:.2g} of the largest output")

    profiles = [compiled.program.profile(*inputs) for _ in range(WARM_UP_CALLS + runs)]
    steps = []
    for samples in zip(*profiles[WARM_UP_CALLS:], strict=True):
        first, seconds = samples[0], statistics.median(sample.seconds for sample in samples)
        steps.append(Step(first.kernel, tuple(first.shape), first.flops, first.bytes, seconds))
    return steps


def breakdown_section(steps: list[Step], ceilings: Ceilings) -> str:
    total = _seconds(steps)
    each = [
        [
            str(index),
            step.kernel,
            "x".join(map(str, step.shape)),
            *_figures([step], total, ceilings),
        ]
        for index, step in enumerate(steps)
    ]
    groups: dict[str, list[Step]] = {}
    for step in steps:
        groups.setdefault(step.kernel, []).append(step)
    ranked = sorted(groups.items(), key=lambda group: -_seconds(group[1]))
    totals = [
        [kernel, str(len(group)), *_figures(group, total, ceilings)]
        for kernel, group in [*ranked, ("all", steps)]
    ]
    return "\n\n".join(
        [
            "A kernel's ceiling is the longer of its arithmetic at the peak rate and its operands "
            "at memory bandwidth. Operands that are in cache can take it past 100%.",
            table(["Step", "Kernel", "Result", *_FIGURES], each, text_columns=3),
            table(["Kernel", "Steps", *_FIGURES], totals),
        ]
    )


def _seconds(steps: list[Step]) -> float:
    return max(sum(step.seconds for step in steps), 1e-9)  # a step may be shorter than a tick


def _figures(steps: list[Step], total: float, ceilings: Ceilings) -> list[str]:
    seconds = _seconds(steps)
    floors = [
        max((step.flops / ceilings.flops, "arithmetic"), (step.bytes / ceilings.bytes, "memory"))
        for step in steps
    ]
    floor, bounds = sum(time for time, _ in floors), {bound for _, bound in floors}
    return [
        f"{seconds * 1e3:.3f}",
        f"{seconds / total:.1%}",
        f"{sum(step.flops for step in steps) / seconds / 1e9:.1f}",
        f"{sum(step.bytes for step in steps) / seconds / 1e9:.1f}",
        bounds.pop() if len(bounds) == 1 else "both",
        f"{floor / seconds:.0%}",
        f"{(seconds - floor) * 1e3:.3f}",
    ]
