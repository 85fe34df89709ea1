"""Compiles one architecture and compares every output with PyTorch's."""

from dataclasses import dataclass
from typing import Any

import torch

import forge
from bench.sweep import small_models
from tilework._torch.trees import tensors_in

TOLERANCE = 1e-3
MATCHES, FAILS, NOT_EXPORTED, NOT_BUILT = "matches", "fails", "not exported", "not built"


@dataclass
class Verdict:
    architecture: str
    outcome: str
    error: float | None = None  # the largest, over the largest value of its output
    estimated_steps: int | None = None
    reason: str = ""


def _reason(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines()] or [""]
    if lines[0].endswith("cannot compile:"):
        return "; ".join(line for line in lines[1:-1] if not line.startswith("at "))[:300]
    return f"{type(error).__name__}: {lines[0][:200]}"


def _exports(model: torch.nn.Module, inputs: dict[str, Any]) -> bool:
    try:
        torch.export.export(model, (), inputs, strict=False)
    except Exception:
        return False
    return True


def relative_error(expected: torch.Tensor, actual: torch.Tensor) -> float:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return torch.inf
    expected, actual = expected.double(), actual.double()
    finite = expected.isfinite()
    if not torch.allclose(expected[~finite], actual[~finite], equal_nan=True):
        return torch.inf
    if not finite.any():
        return 0
    error = (expected - actual)[finite].abs().nan_to_num(torch.inf).max()
    return float(error / expected[finite].abs().max().clamp_min(1e-30))


@torch.no_grad()
def try_architecture(architecture: str) -> Verdict:
    try:
        model, make_inputs = small_models.build(architecture)
        samples, inputs = make_inputs(), make_inputs()
        expected = tensors_in(model(**inputs))
    except Exception as error:
        return Verdict(architecture, NOT_BUILT, reason=_reason(error))
    try:
        # forge has no fallback: whatever compiles runs wholly in C.
        compiled = forge.compile(model, samples)
        errors = [relative_error(*pair) for pair in zip(expected, compiled(**inputs), strict=True)]
    except Exception as error:
        outcome = FAILS if _exports(model, samples) else NOT_EXPORTED
        return Verdict(architecture, outcome, reason=_reason(error))
    outcome = MATCHES if max(errors) <= TOLERANCE else FAILS
    return Verdict(architecture, outcome, max(errors), compiled.program.memory().estimated_steps)
