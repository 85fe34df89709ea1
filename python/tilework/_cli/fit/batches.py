"""Finds the largest batch that fits, in few trials: each may be an export or a whole script."""

import math
from collections.abc import Callable

from tilework._cli.fit.verdict import Verdict

MOST = 2**20
_GROWTH = 8
_PREDICTIONS = 7


def search(trial: Callable[[int], Verdict], batch: int, first: Verdict) -> tuple[int, str]:
    """A batch that fits while the next does not, or 0; and a remark if the search was cut short."""
    fitting, failing, stride = 0, MOST + 1, 1
    peaks: list[tuple[int, int]] = []
    verdict = first
    while True:
        if verdict.verdict == "incomplete":
            return fitting, f"batch {batch} is incomplete: {verdict.reason}"
        fitting, failing = (batch, failing) if verdict.verdict == "fits" else (fitting, batch)
        if failing == fitting + 1:
            return fitting, f"no batch above {MOST} was tried" * (fitting == MOST)
        if verdict.dram_peak is not None:
            peaks.append((batch, verdict.dram_peak))
        guess = _predict(peaks, first.dram_size) if verdict.dram_peak is not None else None
        if fitting == 0:
            batch = 1
        elif guess is not None and guess < failing:
            batch = max(guess, fitting + 1)
        elif guess is not None:
            # Holes between tensors cost a little more than the peak says.
            batch, stride = max(failing - stride, (fitting + failing) // 2), 2 * stride
        elif failing > MOST:
            batch = min(fitting * _GROWTH, MOST)
        else:
            is_wide = failing > 4 * fitting
            batch = math.isqrt(fitting * failing) if is_wide else (fitting + failing) // 2
        verdict = trial(batch)


def _predict(peaks: list[tuple[int, int]], size: int | None) -> int | None:
    """DRAM grows about in a line. Where it does not, halving takes over."""
    if size is None or not 2 <= len(peaks) <= _PREDICTIONS:
        return None
    (before, peak_before), (latest, peak) = peaks[-2:]
    slope = (peak - peak_before) / (latest - before)
    return min(latest + math.floor((size - peak) / slope), MOST) if slope > 0 else None
