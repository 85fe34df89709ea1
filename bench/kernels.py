"""Times a multicast matmul kernel beside ttnn.matmul, and counts the compilers that it starts."""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import ttnn
from examples.kernels.multicast_matmul import matmul_program

SIZE = 1024
GRID = ttnn.CoreGrid(x=8, y=8)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def products(device: ttnn.MeshDevice) -> dict[str, Callable[[], ttnn.Tensor]]:
    torch.manual_seed(0)
    tensors = [
        ttnn.from_torch(values, layout=ttnn.TILE_LAYOUT, device=device)
        for values in torch.randn(3, SIZE, SIZE).bfloat16()
    ]
    program = matmul_program(device, tensors, GRID)
    exact = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4)
    return {
        "kernels on 64 cores": lambda: ttnn.generic_op(tensors, program),
        "ttnn.matmul": lambda: ttnn.matmul(*tensors[:2], compute_kernel_config=exact),
    }


def race(rounds: int) -> None:
    with ttnn.manage_device(0) as device:
        calls = products(device)
        ours, built_in = (ttnn.to_torch(call()).float() for call in calls.values())
        torch.testing.assert_close(ours, built_in, rtol=2**-7, atol=1e-3)
        times = [[seconds(call) for call in calls.values()] for _ in range(rounds)]
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    print(f"{SIZE}-cubed bfloat16 product at HiFi4, median of {rounds} alternating calls")
    for name, median in zip(calls, medians, strict=True):
        print(f"  {name:22}{median * 1e3:8.1f} ms")
    print(f"  {'ratio':22}{medians[0] / medians[1]:8.2f}")


def first_launch() -> None:
    with ttnn.manage_device(0) as device:
        print(seconds(next(iter(products(device).values()))))


def count_compilers(folder: Path) -> None:
    """Two new processes share a cache, and their compiler is a script that notes each start."""
    compiler = os.environ.get("CXX") or shutil.which("c++") or "g++"
    starts, script = folder / "starts", folder / "compiler"
    script.write_text(f'#!/bin/sh\necho >> {shlex.quote(str(starts))}\nexec {compiler} "$@"\n')
    script.chmod(0o700)
    print("first launch in a new process")
    for name in "with an empty cache", "with that cache":
        starts.write_text("")
        command = [sys.executable, "-m", "bench.kernels", "--first-launch"]
        taken = float(subprocess.check_output(command, env=os.environ | {"CXX": str(script)}))
        print(f"  {name:22}{taken * 1e3:8.1f} ms, {len(starts.read_text())} compilers started")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30, help="timed calls of each product")
    parser.add_argument("--first-launch", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.first_launch:
        first_launch()
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TILEWORK_KERNEL_CACHE"] = folder
        count_compilers(Path(folder))
        race(arguments.rounds)


if __name__ == "__main__":
    main()
