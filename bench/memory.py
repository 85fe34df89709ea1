"""Peak resident memory of a saved model in twrun and in ONNX Runtime. Linux only.

As a program it prints ONNX Runtime's figure. Arguments: case folder, exporter, threads.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.case_files import ONNX_EXPORTERS, CaseFiles
from bench.runtimes import onnxruntime_variant

MIB = 2**20
ALLOWANCE = 50e6
UNITS = {"B": 1, "KiB": 2**10, "MiB": MIB, "GiB": 2**30}


@dataclass(frozen=True)
class Peaks:
    weights: int
    twrun: int
    onnxruntime: int


def measure(files: CaseFiles, threads: int) -> Peaks:
    if not shutil.which("twrun"):
        raise ValueError("twrun is not on the PATH; `make bench` puts it there")
    options = ["--bench", "--seconds", "0.1", "--threads", str(threads)]
    report = subprocess.check_output(["twrun", files.program, *options], text=True)
    ((size, unit),) = re.findall(r"peak memory ([\d.]+) (\w+)", report)
    command = [sys.executable, "-m", "bench.memory", str(files.folder)]
    quiet, root = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}, Path(__file__).parents[1]
    peer = min(
        int(subprocess.check_output([*command, name, str(threads)], cwd=root, env=quiet))
        for name in ONNX_EXPORTERS
    )
    return Peaks(files.program.stat().st_size, round(float(size) * UNITS[unit]), peer)


def section(peaks: dict[str, Peaks]) -> str:
    from bench.tables import table  # it imports PyTorch, which the peer's process is spared

    header = ["Model", "Weights", "twrun", "ONNX Runtime", "Twice the weights + 50 MB"]
    rows = [
        [model]
        + [f"{n / MIB:.0f}" for n in (p.weights, p.twrun, p.onnxruntime, 2 * p.weights + ALLOWANCE)]
        for model, p in peaks.items()
    ]
    text = "Peak resident MiB: all of twrun, and ONNX Runtime above Python with its imports."
    return f"{text}\n\n{table(header, rows)}"


def status(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def main() -> None:
    import onnxruntime  # noqa: F401

    folder, exporter, threads = sys.argv[1:]
    start = status("VmRSS")
    run = onnxruntime_variant(CaseFiles(Path(folder)), int(threads), exporter).run
    for _ in range(3):
        run()
    print(status("VmHWM") - start)


if __name__ == "__main__":
    main()
