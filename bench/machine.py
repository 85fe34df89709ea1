"""The hardware, and the ceilings that it sets."""

import json
import os
import platform
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Ceilings:
    isa: str
    flops: float  # each second, two for a multiply-add
    bytes: float  # read from memory each second


def measure_ceilings(threads: int) -> Ceilings:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-O2", "-ffp-contract=fast", "-pthread"]
    if platform.machine() == "x86_64":
        # Tuning for some CPUs would split the vectors, or avoid chains of fused multiply-adds.
        flags += ["-march=native", "-mtune=skylake-avx512", "-mprefer-vector-width=512"]
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "ceilings"), Path(__file__).with_name("ceilings.c")
        subprocess.run([*compiler, *flags, source, "-o", program], check=True)
        return Ceilings(**json.loads(subprocess.check_output([program, str(threads)])))


def describe_hardware() -> str:
    system = f"{platform.system()} {platform.machine()}"
    return f"{_processor()}, {os.cpu_count()} logical cores, {system}"


def _processor() -> str:
    if platform.system() == "Darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return "unnamed processor"
