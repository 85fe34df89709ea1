"""The process of one runtime: sets it up, then times one round for each line that it reads.

Arguments: runtime, case folder, threads. Each request is a duration; each reply is a line of JSON.
"""

import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.case_files import Array, CaseFiles
from bench.runtimes import RUNTIMES, Variant

TRIALS = 3
TRIAL_SECONDS = 0.3
WARM_UP_CALLS = 2
LEAST_CALLS = 3


def median_call(run: Callable[[], object], seconds: float) -> float:
    """The median time of a call, once caches and threads are warm again."""
    for _ in range(WARM_UP_CALLS):
        run()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < LEAST_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def relative_error(expected: Array, output: object) -> float:
    """The largest error as a share of the largest value; infinite for a wrong shape or a NaN."""
    want, got = np.asarray(expected, np.float64), np.asarray(output).astype(np.float64)
    if want.shape != got.shape:
        return math.inf
    error = float(np.abs(got - want).max() / np.abs(want).max())
    return math.inf if math.isnan(error) else error


def fastest(variants: list[Variant]) -> Variant:
    """It carries the facts of all. Trials alternate, so that a noisy moment picks no loser."""
    trials = [(median_call(v.run, TRIAL_SECONDS), v) for _ in range(TRIALS) for v in variants]
    _, best = min(trials, key=lambda trial: trial[0])
    facts = {name: value for variant in variants for name, value in variant.facts.items()}
    return Variant(best.name, best.run, facts)


def main() -> None:
    runtime, folder, threads = sys.argv[1:]
    # Replies keep the real standard output; whatever a library prints goes to standard error.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    files = CaseFiles(Path(folder))
    variant = fastest(list(RUNTIMES[runtime].variants(files, int(threads))))
    expected = files.expected()
    print(json.dumps({"variant": variant.name, "facts": variant.facts}), file=replies)
    for line in sys.stdin:
        seconds = median_call(variant.run, float(line))
        error = relative_error(expected, variant.run())
        print(json.dumps({"seconds": seconds, "error": error}), file=replies)


if __name__ == "__main__":
    main()
