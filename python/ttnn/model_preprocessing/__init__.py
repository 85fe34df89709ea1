"""Turns the parameters of a PyTorch model into a tree of ttnn tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

import ttnn
from ttnn.model_preprocessing._cache import cached, git_hash
from ttnn.model_preprocessing._conversion import (
    Chooser,
    Preprocessor,
    convert_torch_model_to_ttnn_model,
    default_preprocessor,
    fold_batch_norm2d_into_conv2d,
    preprocess_embedding_weight,
    preprocess_layernorm_parameter,
    preprocess_linear_bias,
    preprocess_linear_weight,
    preprocess_remaining_children_and_parameters,
    torch_dtype_to_ttnn_dtype,
)
from ttnn.model_preprocessing._module_args import (
    Conv2dArgs,
    ConvTranspose2dArgs,
    GroupNormArgs,
    MaxPool2dArgs,
    infer_ttnn_module_args,
    merge_ttnn_module_args_into_parameters,
)
from ttnn.model_preprocessing._parameters import (
    ModuleArgs,
    ParameterDict,
    ParameterList,
    make_parameter_dict,
    move_to_device,
)

__all__ = [
    "Conv2dArgs",
    "ConvTranspose2dArgs",
    "GroupNormArgs",
    "MaxPool2dArgs",
    "ModuleArgs",
    "ParameterDict",
    "ParameterList",
    "convert_torch_model_to_ttnn_model",
    "default_preprocessor",
    "fold_batch_norm2d_into_conv2d",
    "from_torch",
    "git_hash",
    "infer_ttnn_module_args",
    "make_parameter_dict",
    "merge_ttnn_module_args_into_parameters",
    "move_to_device",
    "preprocess_embedding_weight",
    "preprocess_layernorm_parameter",
    "preprocess_linear_bias",
    "preprocess_linear_weight",
    "preprocess_model",
    "preprocess_model_parameters",
    "preprocess_remaining_children_and_parameters",
    "torch_dtype_to_ttnn_dtype",
]


def preprocess_model(
    *,
    model_name: str | None = None,
    version: str | None = None,
    initialize_model: Callable[[], torch.nn.Module] | None = None,
    convert_to_ttnn: Chooser | None = None,
    custom_preprocessor: Preprocessor | None = None,
    device: ttnn.Device | None = None,
    prefix: str | None = "",
    run_model: Callable[[Any], object] | None = None,
    reader_patterns_cache: object = None,
) -> Any:
    """The parameters of `initialize_model()`, which is put in eval mode, as a `ParameterDict`.

    `custom_preprocessor(module, name)` may give a module's subtree. Modules for which
    `convert_to_ttnn(module, name)` is false keep PyTorch tensors. Names start with `prefix`.
    With `run_model`, layers also get their `ttnn_module_args`. With a `model_name` and
    `ttnn.CONFIG.enable_model_cache`, the tree is kept on disk for this `version`.
    `reader_patterns_cache` is no longer used, upstream or here.
    """

    def convert() -> Any:
        if initialize_model is None:
            raise RuntimeError(
                f"Cached weights for {model_name} don't exist; give initialize_model"
            )
        model = initialize_model()
        if model.training:
            model.eval()
        module_args = infer_ttnn_module_args(model=model, run_model=run_model, device=device)
        tree = convert_torch_model_to_ttnn_model(
            model,
            convert_to_ttnn=convert_to_ttnn or (lambda module, name: True),
            custom_preprocessor=custom_preprocessor,
            name=prefix or "",
            ttnn_module_args=module_args,
        )
        return merge_ttnn_module_args_into_parameters(tree, module_args) if module_args else tree

    with (
        ttnn.manage_config("enable_logging", False),
        ttnn.manage_config("enable_comparison_mode", False),
    ):
        if model_name is not None and ttnn.CONFIG.enable_model_cache:
            tree = cached(model_name, version, convert)
        else:
            tree = convert()
        return tree if device is None else move_to_device(tree, device)


preprocess_model_parameters = from_torch = preprocess_model
