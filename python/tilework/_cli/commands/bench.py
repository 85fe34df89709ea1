"""Time a compiled model beside eager PyTorch."""

import argparse
import collections
import time
from collections.abc import Callable
from typing import Any

import tilework
from tilework._cli import arguments, targets
from tilework._cli.commands import verify
from tilework._cli.progress import Progress
from tilework._cli.report import Exit, Report, UsageError, table

_ROUNDS = 5
_KERNELS_SHOWN = 5
_TITLES = {"tilework": "Tilework", "pytorch": "eager PyTorch"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        metavar="N",
        type=arguments.amount,
        default=2.0,
        help="how long each side is timed (default: 2)",
    )
    verify.add_tolerance(parser)
    targets.add_arguments(parser)


def execute(options: argparse.Namespace, progress: Progress) -> Report:
    if targets.is_program_file(options.target) and options.tolerance is not None:
        raise UsageError("--tolerance does not apply to a saved program, which is timed alone")
    subject = targets.open_subject(options, progress)
    settings = tilework.settings()
    data = subject.facts()
    runners: dict[str, Callable[[], object]] = {
        "tilework": lambda: subject.program(*subject.inputs)
    }
    if subject.model is not None:
        checked = verify.check(subject, options, progress)
        if checked.status != Exit.OK:  # the speed of a wrong answer is of no use
            return checked
        data, runners["pytorch"] = checked.data, subject.model.bind(subject.inputs)
    with progress.step("Timing"):
        times = _race(runners, options.seconds)
        kernels = _kernel_shares(subject)

    data |= {"threads": settings.threads, "isa": settings.isa, **times, "kernels": kernels}
    lines = table(
        (
            _TITLES[name],
            f"{each['median_ms']:.3f} ms",
            f"(median of {each['runs']}; least {each['least_ms']:.3f}, most {each['most_ms']:.3f})",
        )
        for name, each in times.items()
    )
    if "pytorch" in times:
        data["speedup"] = times["pytorch"]["median_ms"] / times["tilework"]["median_ms"]
        lines.append(f"Tilework runs at {data['speedup']:.2f}x the speed of eager PyTorch.")
    shares = (f"{name} {share:.0%}" for name, share in list(kernels.items())[:_KERNELS_SHOWN])
    lines += [f"Threads: {settings.threads} ({settings.isa})", f"Kernels: {', '.join(shares)}"]
    return Report(data, lines)


def _race(runners: dict[str, Callable[[], object]], seconds: float) -> dict[str, dict[str, Any]]:
    """In alternating rounds, so that a machine whose speed drifts favours neither side."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(_ROUNDS):
        for name, runner in runners.items():
            runner()  # the other side has had the cache
            end = time.perf_counter() + seconds / _ROUNDS
            while True:
                start = time.perf_counter()
                runner()
                now = time.perf_counter()
                times[name].append(1e3 * (now - start))
                if now >= end:
                    break
    return {
        name: {
            "median_ms": sorted(each)[len(each) // 2],
            "least_ms": min(each),
            "most_ms": max(each),
            "runs": len(each),
        }
        for name, each in times.items()
    }


def _kernel_shares(subject: targets.Subject) -> dict[str, float]:
    seconds: dict[str, float] = collections.defaultdict(float)
    for step in subject.program.profile(*subject.inputs):
        seconds[step.kernel] += step.seconds
    total = sum(seconds.values()) or 1
    return {name: seconds[name] / total for name in sorted(seconds, key=lambda k: -seconds[k])}
