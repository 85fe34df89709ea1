"""Runs a module and its compiled form on the same inputs, and compares every output."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from forge.compiled_graph_state import CompiledModel
from forge.module import as_torch_module
from forge.tensor import unwrapped
from forge.verify.compare import compare_tensor_to_golden
from forge.verify.config import DeprecatedVerifyConfig, DepricatedVerifyConfig, VerifyConfig
from forge.verify.diagnosis import diagnose
from forge.verify.gradients import run_both_backward
from forge.verify.state import buffers_restored
from tilework._torch.trees import tensors_in, with_tensors

__all__ = ["DeprecatedVerifyConfig", "DepricatedVerifyConfig", "VerifyConfig", "verify"]
from tilework._files import replacing, save_with_torch

_DUMP_VERSION = 1


class DtypeMismatchError(TypeError, ValueError):
    """Upstream raised TypeError for this in 2025, and ValueError in 2026."""


def verify(
    inputs: Sequence[Any] | torch.Tensor,
    framework_model: Callable[..., object],
    compiled_model: CompiledModel,
    verify_cfg: VerifyConfig | None = None,
    with_backward: bool = False,
) -> tuple[tuple[torch.Tensor, ...], list[torch.Tensor]]:
    """Give PyTorch's outputs and the compiled model's, or raise ValueError where they differ.

    `with_backward` also compares the gradients of all inputs and weights, and leaves `.grad` alone.
    """
    config = VerifyConfig() if verify_cfg is None else verify_cfg
    if isinstance(inputs, torch.Tensor):  # as forge.compile takes it
        inputs = [inputs]
    _check_arguments(inputs, framework_model, compiled_model, config)
    given = list(map(unwrapped, inputs))
    if isinstance(framework_model, torch.nn.Module):
        framework_model = as_torch_module(framework_model)

    gradients: tuple[dict[str, torch.Tensor], list[torch.Tensor]] = {}, []
    if with_backward:
        result, actual, gradients = run_both_backward(given, framework_model, compiled_model)
    else:
        with torch.no_grad(), buffers_restored(compiled_model):
            result = _copies(framework_model(*_copies(given)))
        if config.card_plan:
            run = compiled_model.program.run_card_plan
            actual = run(*tensors_in(given), math_fidelity=config.math_fidelity)
        else:
            # Gradients must find their way back to a training model's inputs.
            actual = compiled_model(*_copies(given, keeps_graded=compiled_model.training()))
    named = _named_tensors(result)
    expected = tuple(named.values())

    if config.dump_tensors:
        tensors = {"inputs": tensors_in(given), "framework": list(expected), "compiled": actual}
        _dump(tensors, Path(config.dump_tensors_path))
    if config.enabled:
        if failures := _mismatches(named, actual, config):
            pairs = list(failures.values())
            cause = diagnose(given, framework_model, compiled_model, pairs, config)
            raise ValueError("\n".join([*failures, cause]))
        if gradients[0] and (failures := _mismatches(*gradients, config)):
            raise ValueError("\n".join(failures))
    return expected, actual


def verify_samples(
    args: list[Any], kwargs: dict[str, Any], compiled: CompiledModel, config: DeprecatedVerifyConfig
) -> None:
    """The check during a compile. There are no stages or single ops to run, only the whole."""
    wanted = config.verify_all or config.stages_for_intermediate_verification
    if config.enabled and config.enable_op_level_comparision:
        warnings.warn("enable_op_level_comparision compares only the outputs", stacklevel=3)
        wanted = True
    if not config.enabled or not (wanted or config.golden_compare_callback):
        return
    results = []
    for model in (compiled.framework_module, compiled):
        operands, named = _copies((args, kwargs))
        with torch.no_grad(), buffers_restored(compiled):
            results.append(_named_tensors(_copies(model(*operands, **named))))
    for (name, want), got in zip(results[0].items(), results[1].values(), strict=True):
        if not compare_tensor_to_golden(name, want, got, verify_cfg=config):
            raise ValueError(f"{name} of the compiled model differs from PyTorch's on the samples")


def _check_arguments(inputs: object, framework: object, compiled: object, config: object) -> None:
    if not isinstance(inputs, Sequence):
        raise TypeError(f"inputs must be a list of tensors, not {type(inputs).__name__}")
    if not inputs:
        raise ValueError("Input tensors must be provided")
    for index, given in enumerate(inputs):
        if isinstance(given, np.ndarray):
            raise TypeError(f"input {index} must be a torch.Tensor, not ndarray")
    # A model compared with itself would always pass.
    if isinstance(framework, CompiledModel) or not callable(framework):
        raise TypeError(f"framework_model must be a PyTorch module, not {type(framework).__name__}")
    if not isinstance(compiled, CompiledModel):
        raise TypeError(
            f"compiled_model must come from forge.compile, but is a {type(compiled).__name__}"
        )
    if not isinstance(config, VerifyConfig):
        raise TypeError(f"verify_cfg must be a VerifyConfig, not {type(config).__name__}")
    if config.math_fidelity is not None and not config.card_plan:
        raise ValueError("VerifyConfig.math_fidelity acts only on the card plan; set card_plan too")
    if config.card_plan and compiled.training():
        raise NotImplementedError("VerifyConfig.card_plan is for models compiled for inference")
    if config.verify_emitc_correctness:
        raise NotImplementedError(
            "VerifyConfig.verify_emitc_correctness is not supported: no C++ is generated"
        )


def _copies(inputs: Any, keeps_graded: bool = False) -> Any:
    """A model may work in place on its inputs, and may return one of its buffers."""
    copies = (
        tensor if keeps_graded and tensor.requires_grad else tensor.detach().clone()
        for tensor in tensors_in(inputs)
    )
    return with_tensors(inputs, copies)


def _named_tensors(result: object) -> dict[str, torch.Tensor]:
    """The tensors in a model's result, in the order in which a compiled model returns them."""
    named: dict[str, torch.Tensor] = {}
    places = {id(leaf): pytree.keystr(path) for path, leaf in pytree.tree_leaves_with_path(result)}
    for index, tensor in enumerate(tensors_in(result)):
        name, place = f"output {index}", places.get(id(tensor), "")
        named[name if place in ("", f"[{index}]") else f"{name} (result{place})"] = tensor
    return named


def _mismatches(
    expected: dict[str, torch.Tensor], actual: list[torch.Tensor], config: VerifyConfig
) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """The pairs whose values differ, by their messages. Any other difference raises."""
    if config.verify_size and len(expected) != len(actual):
        raise ValueError(
            f"Number of outputs does not match: the framework model has {len(expected)}, "
            f"the compiled model {len(actual)}"
        )
    if not expected or not actual:
        raise ValueError("There is nothing to compare: a model returned no tensor")

    failures = {}
    for (name, want), got in zip(expected.items(), actual, strict=False):
        if config.verify_dtype and want.dtype != got.dtype:
            raise DtypeMismatchError(
                f"{name}: Dtype mismatch: expected {want.dtype}, got {got.dtype}"
            )
        if config.verify_shape and want.shape != got.shape:
            raise ValueError(
                f"{name}: Shape mismatch: expected {tuple(want.shape)}, got {tuple(got.shape)}"
            )
        if config.verify_values:
            try:
                config.value_checker.check(want, got)
            except ValueError as error:
                failures[f"{name}, shape {tuple(want.shape)}: {error}"] = want, got
    return failures


def _dump(tensors: dict[str, list[torch.Tensor]], folder: Path) -> None:
    with replacing(folder / "tensors.pt") as draft:
        save_with_torch({"version": _DUMP_VERSION, **tensors}, draft)
