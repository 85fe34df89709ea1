"""Runs a module and its compiled form on the same inputs, and compares every output."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch.utils import _pytree as pytree

from forge.compiled_graph_state import CompiledModel
from forge.verify.config import DeprecatedVerifyConfig, DepricatedVerifyConfig, VerifyConfig

__all__ = ["DeprecatedVerifyConfig", "DepricatedVerifyConfig", "VerifyConfig", "verify"]

_DUMP_VERSION = 1


class DtypeMismatchError(TypeError, ValueError):
    """Upstream raised TypeError for this in 2025, and ValueError in 2026."""


def verify(
    inputs: Sequence[torch.Tensor],
    framework_model: Callable[..., object],
    compiled_model: CompiledModel,
    verify_cfg: VerifyConfig | None = None,
    with_backward: bool = False,
) -> tuple[tuple[torch.Tensor, ...], list[torch.Tensor]]:
    """Give PyTorch's outputs and the compiled model's, or raise ValueError where they differ."""
    config = VerifyConfig() if verify_cfg is None else verify_cfg
    _check_arguments(inputs, framework_model, compiled_model, config)
    if with_backward:
        raise NotImplementedError("with_backward is not supported: only inference is compiled")

    # The compiled model goes first, because the module may update buffers that both read.
    actual = compiled_model(*_copies(inputs))
    with torch.no_grad():
        named = _named_tensors(framework_model(*_copies(inputs)))
    expected = tuple(named.values())

    if config.dump_tensors:
        tensors = {"inputs": list(inputs), "framework": list(expected), "compiled": actual}
        _dump(tensors, Path(config.dump_tensors_path))
    if config.enabled:
        _compare_outputs(named, actual, config)
    return expected, actual


def _check_arguments(inputs: object, framework: object, compiled: object, config: object) -> None:
    if not isinstance(inputs, Sequence):
        raise TypeError(f"inputs must be a list of tensors, not {type(inputs).__name__}")
    if not inputs:
        raise ValueError("Input tensors must be provided")
    for index, tensor in enumerate(inputs):
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"input {index} must be a torch.Tensor, not {type(tensor).__name__}")
    # A model compared with itself would always pass.
    if isinstance(framework, CompiledModel) or not callable(framework):
        raise TypeError(f"framework_model must be a PyTorch module, not {type(framework).__name__}")
    if not isinstance(compiled, CompiledModel):
        raise TypeError(
            f"compiled_model must come from forge.compile, but is a {type(compiled).__name__}"
        )
    if not isinstance(config, VerifyConfig):
        raise TypeError(f"verify_cfg must be a VerifyConfig, not {type(config).__name__}")
    if config.verify_emitc_correctness:
        raise NotImplementedError(
            "VerifyConfig.verify_emitc_correctness is not supported: no C++ is generated"
        )


def _copies(inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """A model may work in place on its inputs."""
    return [tensor.detach().clone() for tensor in inputs]


def _named_tensors(result: object) -> dict[str, torch.Tensor]:
    """The tensors in a model's result, in the order in which a compiled model returns them."""
    named: dict[str, torch.Tensor] = {}
    for path, leaf in pytree.tree_leaves_with_path(result):
        if isinstance(leaf, torch.Tensor):
            name, place = f"output {len(named)}", pytree.keystr(path)
            obvious = place in ("", f"[{len(named)}]")
            named[name if obvious else f"{name} (result{place})"] = leaf
    return named


def _compare_outputs(
    expected: dict[str, torch.Tensor], actual: list[torch.Tensor], config: VerifyConfig
) -> None:
    if config.verify_size and len(expected) != len(actual):
        raise ValueError(
            f"Number of outputs does not match: the framework model has {len(expected)}, "
            f"the compiled model {len(actual)}"
        )
    if not expected or not actual:
        raise ValueError("There is nothing to compare: a model returned no tensor")

    failures = []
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
                failures.append(f"{name}, shape {tuple(want.shape)}: {error}")
    if failures:
        raise ValueError("\n".join(failures))


def _dump(tensors: dict[str, list[torch.Tensor]], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, "tensors.pt")
        torch.save({"version": _DUMP_VERSION, **tensors}, draft)
        draft.replace(folder / draft.name)
