"""The results of a race as Markdown."""

import statistics
from collections.abc import Sequence

from bench.machine import Ceilings
from bench.models import FURTHER_MODELS
from bench.race import Result
from bench.runtimes import RUNTIMES

Results = dict[str, dict[str, Result]]  # by model, then by runtime


def table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """Columns are padded, so that it reads as well in a terminal. Numbers go to the right."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * (width - 1) + "-:"[i >= text_columns] for i, width in enumerate(widths)]

    def line(cells: Sequence[str]) -> str:
        padded = [
            cell.ljust(widths[i]) if i < text_columns else cell.rjust(widths[i])
            for i, cell in enumerate(cells)
        ]
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *rows]))


def milliseconds(result: Result) -> str:
    return f"{result.median * 1e3:.2f} ±{result.spread:.0%}"


def speed_ratio(results: dict[str, Result]) -> float | None:
    """Tilework's speed over that of the fastest peer, if both ran."""
    peers = [result.median for name, result in results.items() if name != "tilework"]
    return min(peers) / results["tilework"].median if peers and "tilework" in results else None


def speed_section(results: Results, ceilings: Ceilings) -> str:
    rows, ratios = [], []
    for model, by_runtime in results.items():
        row = {"Model": model}
        for name, result in by_runtime.items():
            row[RUNTIMES[name].title] = milliseconds(result)
        if ours := by_runtime.get("tilework"):
            row["Arithmetic at the ceiling"] = f"{ours.facts['flops'] / ceilings.flops * 1e3:.2f}"
        if ratio := speed_ratio(by_runtime):
            row["Speed over fastest peer"] = f"{ratio:.2f}x"
            ratios += [ratio] * (model not in FURTHER_MODELS)
        rows.append(row)
    text = "Milliseconds a call: the median of the rounds, ± half their interquartile range."
    if len(ratios) > 1:
        text += (
            f" Geometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios):.2f}x."
        )
    return f"{text}\n\n{_keyed_table(rows)}"


def compile_section(results: Results) -> str | None:
    rows = []
    is_cold = all("compile" in r and "compile" in r["compile"].facts for r in results.values())
    for model, by_runtime in results.items():
        ours = by_runtime.get("tilework")
        if ours is None:
            return None
        row = {"Model": model}
        row |= {part.title(): f"{ours.facts[part]:.2f}" for part in ("export", "build", "prepare")}
        row["All of forge.compile"] = f"{ours.facts['compile']:.2f}"
        if is_cold:
            peer = by_runtime["compile"]
            row["torch.compile"] = f"{peer.facts['compile']:.2f}"
            row["Share"] = f"{ours.facts['compile'] / peer.facts['compile']:.0%}"
        rows.append(row)
    text = "Seconds to compile in a new process."
    if "torch.compile" in rows[0]:
        text += " For torch.compile: the first call, with default options and an empty cache."
    return f"{text}\n\n{_keyed_table(rows)}"


def check_section(results: Results) -> str:
    rows = [
        [model, RUNTIMES[name].title, result.variant, f"{result.error:.1e}"]
        for model, by_runtime in results.items()
        for name, result in by_runtime.items()
    ]
    text = "What was raced, and its largest error against PyTorch over the largest output."
    return f"{text}\n\n{table(['Model', 'Runtime', 'Fastest variant', 'Error'], rows, 3)}"


def _keyed_table(rows: list[dict[str, str]]) -> str:
    return table(list(rows[0]), [list(row.values()) for row in rows])
