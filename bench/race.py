"""Races runtimes on one model: a process each, in alternating rounds, one running at a time."""

import json
import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.case_files import CaseFiles
from bench.models import Case
from bench.runtimes import RUNTIMES
from bench.worker import median_call

# The largest error allowed against eager PyTorch, as a share of its largest output.
TOLERANCE = 1e-4


class RaceError(Exception):
    """A runtime failed, or gave a wrong answer."""


@dataclass
class Result:
    variant: str
    facts: dict[str, float]
    rounds: list[float] = field(default_factory=list)  # each round's median call, in seconds
    error: float = 0.0

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    @property
    def spread(self) -> float:
        """Half the interquartile range of the rounds, as a share of their median."""
        low, _, high = statistics.quantiles(self.rounds, method="inclusive")
        return (high - low) / 2 / self.median


class Worker:
    """A runtime's process. It is stopped between turns, because idle thread pools spin."""

    def __init__(
        self,
        runtime: str,
        files: CaseFiles,
        threads: int,
        module: str = "bench.worker",
        arguments: Sequence[str] = (),
    ) -> None:
        self._title = RUNTIMES[runtime].title
        self._log = files.folder / f"{runtime}.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, runtime, files.folder, str(threads), *arguments],
                cwd=Path(__file__).parents[1],
                env=_environment(runtime, files, threads),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )

    def wait_until_ready(self) -> Result:
        return Result(**self._reply())

    def run_round(self, seconds: float, result: Result) -> None:
        assert self._process.stdin
        self._process.send_signal(signal.SIGCONT)
        self._process.stdin.write(f"{seconds}\n".encode())
        reply = self._reply()
        if reply["error"] > TOLERANCE:
            raise RaceError(
                f"{self._title} differs from PyTorch by {reply['error']:.2g} of the largest "
                f"output; {TOLERANCE:g} is allowed"
            )
        result.rounds.append(reply["seconds"])
        result.error = max(result.error, reply["error"])

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _reply(self) -> Any:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            status, tail = self._process.wait(), self._log.read_text(errors="replace")[-4000:]
            raise RaceError(f"{self._title} ended with status {status}:\n{tail}")
        self._process.send_signal(signal.SIGSTOP)
        return json.loads(line)


def race(
    case: Case,
    files: CaseFiles,
    runtimes: Sequence[str],
    threads: int,
    rounds: int,
    seconds: float,
    progress: Callable[[str], None],
) -> dict[str, Result]:
    with ExitStack() as stack:
        progress("saving the model")
        files.write(case, with_onnx=any(RUNTIMES[name].reads_onnx for name in runtimes))

        workers, results = {}, {}
        for name in runtimes:
            progress(f"setting up {RUNTIMES[name].title}")
            workers[name] = stack.enter_context(closing(Worker(name, files, threads)))
            results[name] = workers[name].wait_until_ready()

        progress(f"timing {rounds} rounds")
        take_turns(workers, results, rounds, seconds)
        return results


def take_turns(
    workers: dict[str, Worker], results: dict[str, Result], rounds: int, seconds: float
) -> None:
    names = list(workers)
    for index in range(rounds):
        first = index % len(names)
        for name in [*names[first:], *names[:first]]:
            workers[name].run_round(seconds, results[name])


def alternate(
    runs: dict[str, Callable[[], object]], rounds: int, seconds: float
) -> dict[str, Result]:
    """The same turns, for calls that share this process."""
    results = {name: Result(name, {}) for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            results[name].rounds.append(median_call(run, seconds))
    return results


def _environment(runtime: str, files: CaseFiles, threads: int) -> dict[str, str]:
    environment = {
        **os.environ,
        "OMP_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": "1",  # NumPy only carries data
        "ORT_DISABLE_TELEMETRY": "1",
        # A cache of its own for torch.compile, which keeps precompiled headers under TMPDIR.
        "TORCHINDUCTOR_CACHE_DIR": str(files.inductor_cache),
        "TMPDIR": str(files.folder),
    }
    if runtime != "tilework":
        # PyTorch allocates in every op. With these, glibc keeps freed pages as tcmalloc would.
        environment["MALLOC_MMAP_MAX_"] = "0"
        environment["MALLOC_TRIM_THRESHOLD_"] = str(2**32)
    return environment
