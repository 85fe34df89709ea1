"""From a PyTorch module to a tree of ttnn tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container
from typing import Any

import torch

import ttnn
from ttnn.model_preprocessing._parameters import ParameterDict, ParameterList, make_parameter_dict

Chooser = Callable[[torch.nn.Module, str], bool]
Preprocessor = Callable[..., Any]

torch_dtype_to_ttnn_dtype = {
    torch.uint8: ttnn.uint8,
    torch.int16: ttnn.uint16,
    torch.int32: ttnn.int32,
    torch.int64: ttnn.uint32,
} | dict.fromkeys((torch.float16, torch.bfloat16, torch.float32, torch.float64), ttnn.bfloat16)


def preprocess_linear_weight(
    weight: torch.Tensor,
    *,
    dtype: ttnn.DataType,
    layout: ttnn.Layout = ttnn.TILE_LAYOUT,
    weights_mesh_mapper: ttnn.TensorToMesh | None = None,
) -> ttnn.Tensor:
    """Transposed to [inputs, outputs], as `ttnn.linear` takes it."""
    return ttnn.from_torch(weight.T, dtype, layout=layout, mesh_mapper=weights_mesh_mapper)


def preprocess_linear_bias(
    bias: torch.Tensor,
    *,
    dtype: ttnn.DataType,
    layout: ttnn.Layout = ttnn.TILE_LAYOUT,
    weights_mesh_mapper: ttnn.TensorToMesh | None = None,
) -> ttnn.Tensor:
    """As one row."""
    row = bias.reshape(1, -1)
    return ttnn.from_torch(row, dtype, layout=layout, mesh_mapper=weights_mesh_mapper)


def preprocess_layernorm_parameter(
    parameter: torch.Tensor, *, dtype: ttnn.DataType, layout: ttnn.Layout = ttnn.TILE_LAYOUT
) -> ttnn.Tensor:
    """As one row."""
    return preprocess_linear_bias(parameter, dtype=dtype, layout=layout)


def preprocess_embedding_weight(weight: torch.Tensor, *, dtype: ttnn.DataType) -> ttnn.Tensor:
    """Row-major."""
    return ttnn.from_torch(weight, dtype)


def fold_batch_norm2d_into_conv2d(
    conv: torch.nn.Conv2d, bn: torch.nn.BatchNorm2d
) -> tuple[torch.Tensor, torch.Tensor]:
    """The weight and the bias of one convolution that does the work of both, in PyTorch."""
    if bn.running_mean is None or bn.running_var is None:
        raise RuntimeError("BatchNorm2d must have track_running_stats=True to be folded")
    gain = (bn.weight if bn.affine else 1) / (bn.running_var + bn.eps).sqrt()
    offset = -bn.running_mean if conv.bias is None else conv.bias - bn.running_mean
    return conv.weight * gain.view(-1, 1, 1, 1), offset * gain + (bn.bias if bn.affine else 0)


_DEFAULTS: dict[type, dict[str, Callable[..., ttnn.Tensor]]] = {
    torch.nn.Linear: {"weight": preprocess_linear_weight, "bias": preprocess_linear_bias},
    torch.nn.LayerNorm: dict.fromkeys(("weight", "bias"), preprocess_layernorm_parameter),
    torch.nn.Embedding: {"weight": preprocess_embedding_weight},
}


def default_preprocessor(
    model: torch.nn.Module, name: str, ttnn_module_args: object
) -> ParameterDict:
    """The bfloat16 parameters of a linear layer, a layer norm or an embedding; else empty."""
    return ParameterDict(
        (key, convert(getattr(model, key), dtype=ttnn.bfloat16))
        for layer, converters in _DEFAULTS.items()
        if isinstance(model, layer)
        for key, convert in converters.items()
        if getattr(model, key) is not None
    )


def _run_custom(preprocessor: Preprocessor, model: object, name: str, **offered: object) -> Any:
    wanted = list(inspect.signature(preprocessor).parameters)
    if len(wanted) < 2:
        raise RuntimeError("Custom preprocessor must have at least two parameters: model and name")
    if unknown := [key for key in wanted[2:] if key not in offered]:
        raise RuntimeError(
            f"Unsupported parameter: {unknown[0]}; after model and name a custom preprocessor "
            f"may take {' and '.join(offered)}"
        )
    return preprocessor(model, name, **{key: offered[key] for key in wanted[2:]})


def _own_parameters(model: torch.nn.Module, converts: bool) -> ParameterDict:
    found = ParameterDict(model.named_parameters(recurse=False))
    if converts:
        for key, values in found.items():
            found[key] = ttnn.from_torch(values, torch_dtype_to_ttnn_dtype[values.dtype])
    elif isinstance(model, torch.nn.Linear):
        found["weight"] = model.weight.T.contiguous()
    return found


def convert_torch_model_to_ttnn_model(
    model: torch.nn.Module,
    *,
    convert_to_ttnn: Chooser,
    custom_preprocessor: Preprocessor | None,
    name: str,
    ttnn_module_args: Any,
) -> Any:
    """The tree of one module. What `custom_preprocessor` gives for a module replaces its tree."""

    def convert(key: Any, child: torch.nn.Module) -> Any:
        return convert_torch_model_to_ttnn_model(
            child,
            convert_to_ttnn=convert_to_ttnn,
            custom_preprocessor=custom_preprocessor,
            name=f"{name}.{key}" if name else str(key),
            ttnn_module_args=ttnn_module_args.get(key) if ttnn_module_args else None,
        )

    if isinstance(model, torch.nn.ModuleList):
        return ParameterList(convert(*item) for item in enumerate(model.children()))
    offered = {"ttnn_module_args": ttnn_module_args, "convert_to_ttnn": convert_to_ttnn}
    if custom_preprocessor and (custom := _run_custom(custom_preprocessor, model, name, **offered)):
        return make_parameter_dict(custom)

    converts = convert_to_ttnn(model, name)
    if converts and (tree := default_preprocessor(model, name, ttnn_module_args)):
        members = [*model.named_children(), *model.named_parameters(recurse=False)]
        if left := [key for key, _ in members if key not in tree]:
            raise RuntimeError(
                f"Not all children or parameters were converted: {name or 'the model'} also has "
                f"{', '.join(left)}; give a custom_preprocessor for it"
            )
        return tree
    tree = _own_parameters(model, converts)
    for child_name, child in model.named_children():
        key = int(child_name) if child_name.isdigit() else child_name
        if subtree := convert(key, child):
            tree[key] = subtree
    return tree


def preprocess_remaining_children_and_parameters(
    model: torch.nn.Module,
    name: str,
    convert_to_ttnn: Chooser,
    custom_preprocessor: Preprocessor | None,
    parameters: dict[Any, Any],
    ttnn_module_args: Any,
    *,
    already_preprocessed_children: Container[str],
) -> dict[Any, Any]:
    """For a custom preprocessor: adds to `parameters` what it has not converted itself."""
    for key, values in _own_parameters(model, convert_to_ttnn(model, name)).items():
        if key not in already_preprocessed_children:
            parameters[key] = values
    for key, child in model.named_children():
        if key not in already_preprocessed_children:
            parameters[key] = convert_torch_model_to_ttnn_model(
                child,
                convert_to_ttnn=convert_to_ttnn,
                custom_preprocessor=custom_preprocessor,
                name=name,
                ttnn_module_args=ttnn_module_args.get(key) if ttnn_module_args else None,
            )
    return parameters
