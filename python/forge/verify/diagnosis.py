"""Says where a mismatch that `verify` found comes from."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from forge.compiled_graph_state import CompiledModel
from forge.verify.config import VerifyConfig
from tilework._precision.tracker import relative_error
from tilework._torch.trees import tensors_in
from tilework.precision import DEFAULT_THRESHOLD


def diagnose(
    inputs: Sequence[Any],
    framework_model: object,
    compiled: CompiledModel,
    outputs: Sequence[tuple[torch.Tensor, torch.Tensor]],
    config: VerifyConfig,
) -> str:
    """`outputs` has pairs of an expected tensor and the one that failed to match it."""
    module = compiled.framework_module.module
    if name := _other_weight(framework_model, module):
        return f"The framework model is not the one that was compiled: '{name}' differs."
    error = min(_error(expected, actual) for expected, actual in outputs)
    try:
        report = compiled.program.compare_precision(
            *tensors_in(inputs),
            threshold=min(DEFAULT_THRESHOLD, error / 2) or DEFAULT_THRESHOLD,
            card_plan=config.card_plan,
            math_fidelity=config.math_fidelity,
        )
    except Exception as failure:  # the mismatch is the news
        return f"The layers could not be compared one by one: {failure}"
    if report.first or report.not_compared:
        return str(report)
    return (
        f"{report} So rounding in the compiled model is not the cause. The framework model may "
        "round more, draw random values or differ from the compiled one; after a write through "
        ".data, call refresh_weights()."
    )


def _error(expected: torch.Tensor, actual: torch.Tensor) -> float:
    if expected.numel() != actual.numel():
        return math.inf
    return relative_error(actual.detach().flatten(), expected.detach().flatten())


def _other_weight(framework_model: object, module: torch.nn.Module) -> str | None:
    if framework_model is module or not isinstance(framework_model, torch.nn.Module):
        return None
    ours = module.state_dict()
    for name, tensor in framework_model.state_dict().items():
        twin = ours.get(name)
        if not isinstance(twin, torch.Tensor) or twin.shape != tensor.shape:
            continue
        if relative_error(twin, tensor.to(twin.dtype)):
            return name
    return None
