"""What more threads gain, and what it costs to share the cores with PyTorch's."""

from collections.abc import Callable
from functools import partial

import torch

import forge
import tilework
from bench import models
from bench.race import Result, alternate
from bench.tables import milliseconds, table

MODELS = ("resnet50", "mobilenet_v1")
MATRIX_SIDE = 512


def compiled_call(name: str, threads: int) -> Callable[[], object]:
    model, inputs = models.build(name, 1)
    tilework.configure(threads=threads)
    return partial(forge.compile(model, inputs), *inputs)


def race_model(name: str, threads: int, rounds: int, seconds: float) -> dict[str, Result]:
    alone, team = compiled_call(name, 1), compiled_call(name, threads)
    matrix = torch.randn(MATRIX_SIDE, MATRIX_SIDE)
    product = partial(torch.mm, matrix, matrix, out=torch.empty_like(matrix))
    runs: dict[str, Callable[[], object]] = {"one": alone, "all": team, "op": product}
    return alternate({**runs, "both": lambda: (team(), product())}, rounds, seconds)


def measure(threads: int, rounds: int, seconds: float) -> tuple[str, dict[str, Result]]:
    header = ["Model", "1 thread", f"{threads} threads", "Gain", "Op", "In turn", "Over the sum"]
    rows = []
    results: dict[str, Result] = {}
    for name in MODELS:
        times = race_model(name, threads, rounds, seconds)
        one, team, op, both = times.values()
        gain, excess = one.median / team.median, both.median / (team.median + op.median) - 1
        cells = [milliseconds(one), milliseconds(team), f"{gain:.2f}x", milliseconds(op)]
        rows.append([name, *cells, milliseconds(both), f"{excess:+.1%}"])
        results |= {f"{name} {key}": result for key, result in times.items()}
    text = (
        "Milliseconds a call by thread count, and in turn with a PyTorch op: "
        f"a product of two {MATRIX_SIDE}x{MATRIX_SIDE} matrices."
    )
    return f"{text}\n\n{table(header, rows)}", results
