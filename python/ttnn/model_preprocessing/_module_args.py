"""Learns the sizes that a model's layers see, by running it once."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import torch

import ttnn
from tilework._torch.hooks import around_every_module
from ttnn._comparison import leaves
from ttnn.dot_access import DotAccessDict
from ttnn.model_preprocessing._parameters import ModuleArgs


class Conv2dArgs(ModuleArgs):
    """Those of a `torch.nn.Conv2d`."""


class ConvTranspose2dArgs(ModuleArgs):
    """Those of a `torch.nn.ConvTranspose2d`."""


class MaxPool2dArgs(ModuleArgs):
    """Those of a `torch.nn.MaxPool2d`."""


class GroupNormArgs(ModuleArgs):
    """Those of a `torch.nn.GroupNorm`."""


_WINDOW = "kernel_size stride padding dilation"
_CONVOLUTION = f"in_channels out_channels {_WINDOW} groups padding_mode"
_LAYERS: list[tuple[type, type[ModuleArgs], str]] = [
    (torch.nn.Conv2d, Conv2dArgs, _CONVOLUTION),
    (torch.nn.ConvTranspose2d, ConvTranspose2dArgs, f"{_CONVOLUTION} output_padding"),
    (torch.nn.MaxPool2d, MaxPool2dArgs, _WINDOW),
    (torch.nn.GroupNorm, GroupNormArgs, "num_groups num_channels eps affine"),
]


def _args_of(module: torch.nn.Module, inputs: object, device: object) -> ModuleArgs | None:
    for layer, kind, attributes in _LAYERS:
        if not isinstance(module, layer):
            continue
        shape = next(leaves(inputs, torch.Tensor)).shape
        args = kind((name, getattr(module, name)) for name in attributes.split())
        args.update(
            batch_size=shape[0], input_height=shape[-2], input_width=shape[-1], dtype=ttnn.bfloat16
        )
        if kind is MaxPool2dArgs:
            args["input_channels"] = shape[1]
        if "groups" in args:
            args.update(
                math_fidelity=ttnn.MathFidelity.HiFi4,
                weights_dtype=ttnn.bfloat16,
                use_1d_systolic_array=True,
                enable_auto_formatting=False,
                conv_blocking_and_parallelization_config_override={},
                device=device,
            )
        return args
    return None


def infer_ttnn_module_args(
    *, model: torch.nn.Module, run_model: Callable[[Any], object] | None, device: object
) -> Any:
    """The arguments of each convolution, max pool and group norm that `run_model(model)` calls.

    They are nested as the calls are, each under its module's last name. So the children of a
    `ModuleList`, which is never called, lie beside their parent's other children.
    """
    if run_model is None:
        return None
    names: dict[torch.nn.Module, str] = {}
    callers = [DotAccessDict()]
    thread = threading.get_ident()

    def enter(module: torch.nn.Module, _: object) -> None:
        if threading.get_ident() == thread:
            if module not in names:
                for path, descendant in module.named_modules():
                    names.setdefault(descendant, path.rpartition(".")[2])
            callers.append(DotAccessDict())

    def leave(module: torch.nn.Module, args: object, kwargs: object, _: object) -> None:
        if threading.get_ident() == thread:
            name, children = names[module], callers.pop()
            found = callers[-1][name] = _args_of(module, (args, kwargs), device) or children
            if name.isdigit():
                callers[-1][int(name)] = found

    with around_every_module(enter, leave):
        run_model(model)
    if "" not in callers[0]:
        raise RuntimeError("run_model called no module; call the model itself, not its forward")
    return callers[0][""]


def merge_ttnn_module_args_into_parameters(parameters: Any, ttnn_module_args: Any) -> Any:
    """Gives each layer of `parameters` its arguments as `ttnn_module_args`, without the device."""
    if isinstance(ttnn_module_args, ModuleArgs):
        ttnn_module_args.pop("device", None)
        parameters["ttnn_module_args"] = ttnn_module_args
        return parameters
    for key, child in parameters.items():
        if isinstance(child, dict) and key in ttnn_module_args:
            merge_ttnn_module_args_into_parameters(child, ttnn_module_args[key])
    return parameters
