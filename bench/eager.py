"""Times eager ttnn ops on tiled bfloat16 beside the same ops in PyTorch."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

import tilework
import ttnn
from bench.machine import describe_hardware
from bench.tables import table

Call = Callable[[], Any]


@dataclass(frozen=True)
class Case:
    title: str
    ours: Call
    theirs: Call
    tolerance: float = 2**-7  # of the largest expected value


def cases(device: ttnn.Device) -> Iterator[Case]:
    def pair(title: str, ours: Any, theirs: Any, *shapes: tuple[int, ...], **options: Any) -> Case:
        values = [torch.randn(shape).bfloat16() for shape in shapes]
        tiled = [ttnn.from_torch(x, layout=ttnn.TILE_LAYOUT, device=device) for x in values]
        title = f"{title} of {' and '.join('x'.join(map(str, shape)) for shape in shapes)}"
        return Case(title, partial(ours, *tiled), partial(theirs, *values), **options)

    # From 32 MiB on, glibc maps each of PyTorch's results anew, and page faults decide the race.
    large = (2048, 2048)
    yield pair("add", ttnn.add, torch.add, (32, 32), (32, 32))
    yield pair("add", ttnn.add, torch.add, large, large)
    yield pair("multiply", ttnn.multiply, torch.mul, large, (1, 2048))
    yield pair("relu", ttnn.relu, torch.relu, large)
    yield pair("exp", ttnn.exp, torch.exp, large)
    yield pair("gelu", ttnn.gelu, F.gelu, large)
    yield pair("silu", ttnn.silu, F.silu, large)
    for left, right in [((1024, 1024), (1024, 1024)), ((32, 2048), large)]:
        # The default math fidelity drops the last bit of the left operand.
        yield pair("matmul", ttnn.matmul, torch.matmul, left, right, tolerance=2**-5)
    yield pair(
        "repeat_interleave by 32",
        lambda x: ttnn.repeat_interleave(x, 32, dim=3),
        lambda x: x.repeat_interleave(32, dim=3),
        (1, 1, 32, 5120),
    )


def check(case: Case) -> None:
    expected, actual = case.theirs().float(), ttnn.to_torch(case.ours()).float()
    bound = case.tolerance * expected.abs().max().item()
    torch.testing.assert_close(actual, expected, rtol=0, atol=bound)


def time_in_turns(calls: list[Call], rounds: int, seconds: float) -> list[float]:
    """The median seconds of each call."""

    def turn(call: Call, count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        return (time.perf_counter() - start) / count

    counts = [max(1, int(seconds / min(turn(call, 1) for _ in range(3)))) for call in calls]
    turns = [list(map(turn, calls, counts)) for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def start_up(script: str) -> float:
    """Seconds that `script` takes in a new interpreter, without the interpreter's own start."""
    timed = f"from time import perf_counter as now; start = now(); {script}; print(now() - start)"
    runs = [subprocess.check_output([sys.executable, "-c", timed]) for _ in range(5)]
    return statistics.median(map(float, runs))


def report(device: ttnn.Device, rounds: int, seconds: float) -> str:
    rows = []
    for case in cases(device):
        check(case)
        fill = partial(case.theirs().fill_, 1)
        ours, theirs, filling = time_in_turns([case.ours, case.theirs, fill], rounds, seconds)
        times = [f"{value * 1e6:,.1f}" for value in (ours, theirs, filling)]
        rows.append([case.title, *times, f"{theirs / ours:.2f}x", f"{ours / filling:.1f}x"])
    header = ["Op", "Tilework", "PyTorch", "Fill", "Speed over PyTorch", "Time over fill"]
    return table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.eager", description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="turns of each; default: 15")
    parser.add_argument("--seconds", type=float, default=0.05, help="of a turn; default: 0.05")
    options = parser.parse_args()
    if options.rounds < 1 or not 0 <= options.seconds <= 60:
        parser.error("--rounds must be at least 1, and --seconds between 0 and 60")

    settings = tilework.settings()
    torch.set_num_threads(settings.threads)
    torch.manual_seed(0)
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA")
    print(f"- Hardware: {describe_hardware()}")
    print(f"- Tilework {tilework.__version__} on {settings.isa}, {settings.threads} threads")
    print(
        f"- PyTorch {torch.__version__} on {torch.backends.cpu.get_cpu_capability()}"
        + (f", oneDNN limited to {limit}" if limit else "")
    )
    print("\nMicroseconds a call. Fill is PyTorch's time to set every value of a result.\n")
    with ttnn.manage_device(device_id=0) as device:
        print(report(device, options.rounds, options.seconds))

    ours, theirs = start_up("import ttnn; ttnn.open_device(device_id=0)"), start_up("import torch")
    print(
        f"\nimport ttnn and open_device: {ours * 1e3:.0f} ms; import torch: {theirs * 1e3:.0f} ms "
        f"({ours / theirs:.0%})"
    )


if __name__ == "__main__":
    main()
