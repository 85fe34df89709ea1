"""forge.compile."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch

from forge import config
from forge.compiled_graph_state import CompiledModel
from forge.module import PyTorchModule, as_torch_module
from forge.optimizers import Optimizer
from forge.tensor import unwrapped_arguments
from forge.training import TrainableModel
from forge.verify.config import DeprecatedVerifyConfig
from forge.verify.verify import verify_samples
from tilework._torch.arguments import Arguments
from tilework._torch.module_program import ModuleProgram
from tilework._torch.training import TrainingProgram
from tilework._torch.trees import leaves, tensors_in


def compile_main(
    module: torch.nn.Module,
    sample_inputs: Sequence[Any] | Mapping[str, Any] | torch.Tensor,
    module_name: str | None = None,
    optimizer: Optimizer | torch.optim.Optimizer | None = None,
    training: bool = False,
    attach_to: CompiledModel | None = None,
    compiler_cfg: config.CompilerConfig | None = None,
    verify_cfg: DeprecatedVerifyConfig | None = None,
) -> CompiledModel:
    """Compile `module` for inputs with the shapes and dtypes of `sample_inputs`.

    They are its arguments, which may be nested, or a dict of its keyword arguments.
    An optimizer, or a model to attach to, implies training, which keeps the module's mode.
    Otherwise, as upstream does, it calls `module.eval()`.
    Raises NotImplementedError with every unsupported op and its line, and tilework.OutOfMemory if
    the model does not fit the card.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    _check_training_arguments(optimizer, attach_to)
    named = PyTorchModule(module_name or type(module).__name__, as_torch_module(module))
    args, kwargs = _as_arguments(sample_inputs)
    samples = tensors_in((args, kwargs))
    float_dtypes = {t.dtype for t in (*samples, *named.parameters()) if t.is_floating_point()}
    math_fidelity, data_format = config.resolve(compiler_cfg, verify_cfg, float_dtypes)
    arguments = Arguments(named.module, args, kwargs)
    compiled: CompiledModel
    if training or optimizer or attach_to or config.asks_for_training(compiler_cfg, verify_cfg):
        ours = optimizer if isinstance(optimizer, Optimizer) else None
        room = ours.room_for if ours else None
        program = TrainingProgram(
            named.module, arguments, samples, math_fidelity, data_format, room
        )
        named.is_loss = getattr(module, "is_loss", False)
        attached = cast(TrainableModel | None, attach_to)
        compiled = TrainableModel(program, named, optimizer, attached)
    else:
        _switch_to_eval(named.module)
        compiled = CompiledModel(
            ModuleProgram(named.module, arguments, math_fidelity, data_format=data_format), named
        )
    if verify_cfg is not None:
        verify_samples(args, kwargs, compiled, verify_cfg)
    return compiled


def _check_training_arguments(optimizer: object, attach_to: object) -> None:
    if not isinstance(optimizer, Optimizer | torch.optim.Optimizer | None):
        raise TypeError(
            f"optimizer must be of torch.optim or forge.optimizers, not {type(optimizer).__name__}"
        )
    if not isinstance(attach_to, TrainableModel | None):
        raise TypeError("attach_to must be a model that forge.compile compiled with training=True")


def _as_arguments(sample_inputs: Any) -> tuple[list[Any], dict[str, Any]]:
    for path, leaf in leaves(sample_inputs):
        if hasattr(leaf, "__array_interface__") and getattr(leaf, "ndim", None):
            raise TypeError(
                f"sample_inputs must hold tensors, but item {path or 0} is a "
                f"{type(leaf).__name__}; convert it with torch.as_tensor"
            )
    if isinstance(sample_inputs, Mapping):
        return unwrapped_arguments([], sample_inputs)
    is_list = isinstance(sample_inputs, list | tuple)
    return unwrapped_arguments(sample_inputs if is_list else [sample_inputs], {})


def _switch_to_eval(module: torch.nn.Module) -> None:
    modal = (torch.nn.modules.batchnorm._NormBase, torch.nn.modules.dropout._DropoutNd)
    if any(layer.training and isinstance(layer, modal) for layer in module.modules()):
        warnings.warn(
            f"forge.compile called eval() on {type(module).__name__}, which was in training mode",
            stacklevel=3,
        )
    module.eval()
