"""Creation, and the ops that change only a tensor's place, layout or format."""

from collections.abc import Sequence
from typing import Any

import torch

from ttnn._golden import Golden


def _same(tensor: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    return tensor


def _to_torch(
    tensor: torch.Tensor, dtype: Any = None, *, torch_rank: int | None = None, **_: Any
) -> torch.Tensor:
    if torch_rank is not None and tensor.dim() > torch_rank:
        tensor = tensor.reshape(tensor.shape[tensor.dim() - torch_rank :])
    return tensor if dtype is None else tensor.to(dtype)


def _cast(tensor: torch.Tensor, *dtypes: Any, dtype: Any = None, **named: Any) -> torch.Tensor:
    """Floats keep their precision, so that the error of a format shows."""
    name = (dtype or named.get("output_dtype") or dtypes[-1]).name
    if "INT" not in name:
        return tensor if tensor.is_floating_point() else tensor.float()
    whole = tensor.to(torch.int64)
    if name == "UINT16":
        whole = whole.clamp(0, 2**16 - 1)
    elif name == "UINT32" and tensor.is_floating_point():
        whole = whole.clamp(0, 2**32 - 1)
    return whole.to(torch.int32)


def _unpadded(tensor: torch.Tensor, output_tensor_end: Sequence[int], **_: Any) -> torch.Tensor:
    return tensor[tuple(slice(last + 1) for last in output_tensor_end)]


def _arange(*bounds: int, **named: Any) -> torch.Tensor:
    given = {name: named[name] for name in ("start", "end", "step") if name in named}
    return torch.arange(*bounds, **given)


def _band(
    input_tensor: torch.Tensor,
    grid: Any,
    shard_shape: Any,
    num_slices: int,
    slice_index: int,
    *_: Any,
    **__: Any,
) -> torch.Tensor:
    return input_tensor.reshape(num_slices, 1, 1, -1, input_tensor.shape[-1])[slice_index]


def _with_band(
    input_tensor: torch.Tensor,
    cache_tensor: torch.Tensor,
    num_slices: int,
    slice_index: int,
    **_: Any,
) -> torch.Tensor:
    cache_tensor.view(num_slices, -1)[slice_index] = input_tensor.flatten()
    return cache_tensor


_KEEP_VALUES = """from_torch to_device from_device to_layout to_memory_config clone move reallocate
    interleaved_to_sharded sharded_to_interleaved reshard tilize untilize tilize_with_val_padding
    tilize_with_zero_padding fill_implicit_tile_padding copy assign"""

GOLDEN: dict[str, Golden] = dict.fromkeys(_KEEP_VALUES.split(), _same) | {
    "to_torch": _to_torch,
    "to_dtype": _cast,
    "typecast": _cast,
    "untilize_with_unpadding": _unpadded,
    "interleaved_to_sharded_partial": _band,
    "sharded_to_interleaved_partial": _with_band,
    "arange": _arange,
    "empty": lambda shape, *_, **__: torch.empty(tuple(shape)),
    "zeros": lambda shape, *_, **__: torch.zeros(tuple(shape)),
    "ones": lambda shape, *_, **__: torch.ones(tuple(shape)),
    "full": lambda shape, fill_value, *_, **__: torch.full(tuple(shape), fill_value),
    "empty_like": lambda tensor, *_, **__: torch.empty_like(tensor),
    "zeros_like": lambda tensor, *_, **__: torch.zeros_like(tensor),
    "ones_like": lambda tensor, *_, **__: torch.ones_like(tensor),
    "full_like": lambda tensor, fill_value, *_, **__: torch.full_like(tensor, fill_value),
}
