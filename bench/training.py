"""Races a training step against eager PyTorch and torch.compile, and measures its memory."""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import torch

import tilework
from bench.case_files import CaseFiles
from bench.machine import describe_hardware
from bench.race import RaceError, Result, Worker, take_turns
from bench.runtimes import RUNTIMES
from bench.tables import speed_ratio, table
from bench.training_worker import MODELS

CASES = ["mlp:64", "mlp:2048", "resnet18:8"]
TRAINERS = ["tilework", "compile", "eager"]


def time_steps(case: str, options: argparse.Namespace) -> dict[str, Result]:
    with ExitStack() as stack:
        files = CaseFiles(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench"))))
        start = partial(Worker, module="bench.training_worker", arguments=case.split(":"))
        workers, results = {}, {}
        for name in options.runtimes:
            progress(f"{case}: setting up {RUNTIMES[name].title}")
            workers[name] = stack.enter_context(closing(start(name, files, options.threads)))
            results[name] = workers[name].wait_until_ready()
        take_turns(workers, results, options.rounds, options.seconds)
        return results


def measure_memory(case: str, runtime: str, threads: int, steps: int) -> dict[str, int]:
    progress(f"{case}: measuring the memory of {RUNTIMES[runtime].title}")
    arguments = [runtime, str(threads), *case.split(":"), str(steps)]
    command = [sys.executable, "-m", "bench.training_memory", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    if done.returncode:
        raise RaceError(f"{RUNTIMES[runtime].title} failed:\n{done.stderr[-4000:]}")
    figures: dict[str, int] = json.loads(done.stdout.splitlines()[-1])
    return figures


def report(options: argparse.Namespace) -> str:
    titles = [RUNTIMES[name].title for name in options.runtimes]
    speeds, sizes = [], []
    for case in options.cases:
        results = time_steps(case, options)
        ratio = speed_ratio(results)
        cells = [
            f"{result.median * 1e3:.2f} ±{result.spread:.0%}"
            + f" ({result.variant})" * (result.variant != "default")
            for result in results.values()
        ]
        speeds.append([case, *cells, f"{ratio:.2f}x" if ratio else ""])
        for name in options.runtimes:
            steps = options.steps if name == "tilework" else 0
            memory = measure_memory(case, name, options.threads, steps)
            figures = memory["peak"], memory["peak"] - memory["start"], memory["growth"]
            cells = [f"{size / 2**20:,.1f}" for size in figures]
            sizes.append([case, RUNTIMES[name].title, *cells[:2], cells[2] if steps else ""])
    growth = f"Growth in {options.steps:,} more steps"
    return "\n\n".join(
        [
            "Milliseconds a step: the median of the rounds, ± half their interquartile range.",
            table(["Model:batch", *titles, "Speed over fastest peer"], speeds),
            "Peak resident MiB of a process that compiles and takes 10 steps. The start is with "
            "PyTorch imported and the model built.",
            table(["Model:batch", "Runtime", "Peak", "Over the start", growth], sizes, 2),
        ]
    )


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def checked_case(text: str) -> str:
    name, _, batch = text.partition(":")
    if name not in MODELS or not batch.isdecimal() or int(batch) < 1:
        raise argparse.ArgumentTypeError(
            f"expected {' or '.join(MODELS)}, a colon and a batch size"
        )
    return text


def parse_arguments(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.training", description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", type=checked_case, default=CASES, help=f"default: {' '.join(CASES)}")
    add("--runtimes", nargs="+", default=TRAINERS, choices=TRAINERS, help="default: all")
    add("--threads", type=int, default=tilework.settings().threads, help="of every runtime")
    add("--rounds", type=int, default=15, help="turns of each runtime; default: 15")
    add("--seconds", type=float, default=0.3, help="length of a turn; default: 0.3")
    add("--steps", type=int, default=1000, help="over which memory may grow; default: 1000")
    options = parser.parse_args(arguments)
    if options.rounds < 2 or options.threads < 1 or options.steps < 0:
        parser.error("--rounds must be at least 2, --threads at least 1, and --steps at least 0")
    if not 0 <= options.seconds <= 60:
        parser.error("--seconds must be between 0 and 60")
    options.runtimes = list(dict.fromkeys(options.runtimes))
    return options


def main() -> None:
    options = parse_arguments()
    print(f"- Hardware: {describe_hardware()}")
    isa = tilework.settings().isa
    print(f"- Tilework {tilework.__version__} on {isa}, PyTorch {torch.__version__}")
    print(f"- float32, cross-entropy and SGD, {options.threads} threads\n", flush=True)
    try:
        print(report(options))
    except RaceError as error:
        sys.exit(f"bench.training: {error}")


if __name__ == "__main__":
    main()
