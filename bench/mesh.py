"""Times examples/llama_mesh.py on one chip and on eight, and measures what ranks hold and send."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ttnn
from examples.llama_mesh import Checkpoint, Llama, open_chips
from tilework import _C

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
PROMPT = list(range(100, 132))
LENGTH = 128
MIB = 1 << 20


def resident_bytes() -> int:
    """Without mapped files, such as the checkpoint."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024


def steps_of(model: Llama) -> dict[str, Callable[[], object]]:
    return {
        f"prefill of {len(PROMPT)}": lambda: model.logits(PROMPT, 0),
        "one token": lambda: model.logits(PROMPT[:1], len(PROMPT)),
    }


def race(weights: Checkpoint, chips: int, rounds: int) -> None:
    """The two take turns, so that both meet the same noise."""
    sides = [steps_of(Llama(open_chips(count), weights, LENGTH)) for count in (1, chips)]
    print(f"| Step | 1 chip, ms | {chips} chips, ms | Ratio |\n|---|--:|--:|--:|")
    for name in sides[0]:
        times: list[list[float]] = [[], []]
        for _ in range(rounds + 1):
            for steps, seconds in zip(sides, times, strict=True):
                start = time.perf_counter()
                steps[name]()
                seconds.append(time.perf_counter() - start)
        one, many = (statistics.median(seconds[1:]) * 1e3 for seconds in times)
        print(f"| {name} | {one:.1f} | {many:.1f} | {many / one:.2f} |")


def measure_rank(weights: Checkpoint, chips: int) -> None:
    mesh = open_chips(chips)
    before = resident_bytes()
    model = Llama(mesh, weights, LENGTH)
    figures: dict[str, Any] = {"rank": ttnn.distributed_context_get_rank()}
    figures["held"] = resident_bytes() - before
    for name, step in steps_of(model).items():
        earlier = _C.ranks_traffic()
        step()
        figures[name] = [now - then for now, then in zip(_C.ranks_traffic(), earlier, strict=True)]
    os.write(1, f"{json.dumps(figures)}\n".encode())  # in one piece, among the other ranks' lines


def run_ranks(options: argparse.Namespace, count: int) -> list[dict[str, Any]]:
    launcher = ["mpirun", "-n", str(count)] if count > 1 else []
    worker = ["-m", "bench.mesh", "--worker", "--model", options.model, f"--chips={options.chips}"]
    allowed = {"OMPI_MCA_rmaps_base_oversubscribe": "1", **os.environ}
    done = subprocess.run(
        [*launcher, sys.executable, *worker], env=allowed, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"The run on {count} ranks failed:\n{done.stderr}")
    ranks = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    return sorted(ranks, key=lambda figures: figures["rank"])


def compare_ranks(options: argparse.Namespace) -> None:
    whole = run_ranks(options, 1)[0]["held"]
    print(f"One process holds {whole / MIB:,.0f} MiB. Of each number of ranks, the largest:\n")
    print("| Ranks | Holds, MiB | Share | Step | Exchanges | Messages sent | Bytes sent |")
    print("|--:|--:|--:|---|--:|--:|--:|")
    for count in options.ranks:
        ranks = run_ranks(options, count)
        held = max(figures["held"] for figures in ranks)
        for name in list(ranks[0])[2:]:
            sent = " | ".join(f"{n:,}" for n in max(figures[name] for figures in ranks))
            print(f"| {count} | {held / MIB:,.0f} | {held / whole:.1%} | {name} | {sent} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--chips", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=9, help="0 leaves out the timing")
    parser.add_argument("--ranks", type=int, nargs="*", default=[2], help="numbers of ranks")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    weights = Checkpoint(options.model)
    if options.worker:
        measure_rank(weights, options.chips)
        return
    print(f"{options.model}, in bfloat16\n")
    if options.rounds:
        race(weights, options.chips, options.rounds)
        print()
    if options.ranks and not shutil.which("mpirun"):
        sys.exit("The ranks are not measured: install Open MPI or MPICH for mpirun.")
    if options.ranks:
        compare_ranks(options)


if __name__ == "__main__":
    main()
