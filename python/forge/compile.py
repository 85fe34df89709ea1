"""forge.compile."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from forge import config
from forge.compiled_graph_state import CompiledModel
from forge.verify.config import DeprecatedVerifyConfig
from tilework._torch.arguments import Arguments
from tilework._torch.module_program import ModuleProgram
from tilework._torch.trees import leaves, tensors_in


def compile_main(
    module: torch.nn.Module,
    sample_inputs: Sequence[Any] | Mapping[str, Any] | torch.Tensor,
    module_name: str | None = None,
    optimizer: object = None,
    training: bool = False,
    attach_to: CompiledModel | None = None,
    compiler_cfg: config.CompilerConfig | None = None,
    verify_cfg: DeprecatedVerifyConfig | None = None,
) -> CompiledModel:
    """Compile `module` for inputs with the shapes and dtypes of `sample_inputs`.

    They are its arguments, which may be nested, or a dict of its keyword arguments.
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
    args, kwargs = _as_arguments(sample_inputs)
    samples = tensors_in((args, kwargs))
    float_dtypes = {t.dtype for t in (*samples, *module.parameters()) if t.is_floating_point()}
    math_fidelity, data_format = config.resolve(compiler_cfg, verify_cfg, float_dtypes)
    _switch_to_eval(module)
    program = ModuleProgram(
        module, Arguments(module, args, kwargs), math_fidelity, data_format=data_format
    )
    return CompiledModel(program, module_name or type(module).__name__)


def _as_arguments(sample_inputs: Any) -> tuple[list[Any], dict[str, Any]]:
    for path, leaf in leaves(sample_inputs):
        if hasattr(leaf, "__array_interface__") and getattr(leaf, "ndim", 0):
            raise TypeError(
                f"sample_inputs must hold tensors, but item {path or 0} is a "
                f"{type(leaf).__name__}; convert it with torch.as_tensor"
            )
    if isinstance(sample_inputs, Mapping):
        return [], dict(sample_inputs)
    return list(sample_inputs) if isinstance(sample_inputs, list | tuple) else [sample_inputs], {}


def _switch_to_eval(module: torch.nn.Module) -> None:
    modal = (torch.nn.modules.batchnorm._NormBase, torch.nn.modules.dropout._DropoutNd)
    if any(layer.training and isinstance(layer, modal) for layer in module.modules()):
        warnings.warn(
            f"forge.compile called eval() on {type(module).__name__}, which was in training mode",
            stacklevel=3,
        )
    module.eval()
