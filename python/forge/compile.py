"""forge.compile."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from forge import config
from forge.compiled_graph_state import CompiledModel
from forge.verify.config import DeprecatedVerifyConfig
from tilework._torch.module_program import ModuleProgram


def compile_main(
    module: torch.nn.Module,
    sample_inputs: Sequence[torch.Tensor] | torch.Tensor,
    module_name: str | None = None,
    optimizer: object = None,
    training: bool = False,
    attach_to: CompiledModel | None = None,
    compiler_cfg: config.CompilerConfig | None = None,
    verify_cfg: DeprecatedVerifyConfig | None = None,
) -> CompiledModel:
    """Compile `module` for inputs with the shapes and dtypes of `sample_inputs`.

    As upstream does, it calls `module.eval()`.
    Raises NotImplementedError with every unsupported op and its line, and tilework.OutOfMemory if
    the model does not fit the card.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    if training or optimizer is not None or attach_to is not None:
        raise NotImplementedError(
            "training, optimizer and attach_to are not supported: only inference is compiled"
        )
    samples = _as_list(sample_inputs)
    float_dtypes = {t.dtype for t in (*samples, *module.parameters()) if t.is_floating_point()}
    math_fidelity = config.resolve(compiler_cfg, verify_cfg, float_dtypes)
    _switch_to_eval(module)
    program = ModuleProgram(module, samples, math_fidelity)
    return CompiledModel(program, module_name or type(module).__name__)


def _as_list(sample_inputs: Any) -> list[torch.Tensor]:
    samples = list(sample_inputs) if isinstance(sample_inputs, list | tuple) else [sample_inputs]
    for index, sample in enumerate(samples):
        if not isinstance(sample, torch.Tensor):
            raise TypeError(
                f"sample_inputs must be a list of tensors, but item {index} is a "
                f"{type(sample).__name__}; wrap the module in one that takes only tensors"
            )
    return samples


def _switch_to_eval(module: torch.nn.Module) -> None:
    modal = (torch.nn.modules.batchnorm._NormBase, torch.nn.modules.dropout._DropoutNd)
    if any(layer.training and isinstance(layer, modal) for layer in module.modules()):
        warnings.warn(
            f"forge.compile called eval() on {type(module).__name__}, which was in training mode",
            stacklevel=3,
        )
    module.eval()
