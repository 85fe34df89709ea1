"""Softmax and the norms."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ttnn._golden import Golden


def _softmax(input_tensor: Tensor, dim: int | None = -1, **_: Any) -> Tensor:
    return input_tensor.softmax(-1 if dim is None else dim)


def _scale_mask_softmax(
    input_tensor: Tensor, scale: float | None = None, mask: Tensor | None = None, **others: Any
) -> Tensor:
    scale, mask = others.get("scalar", scale), others.get("attention_mask", mask)
    logits = input_tensor.float() * (1 if scale is None else scale)
    return (logits if mask is None else logits + mask).softmax(-1)


def _attention_softmax(
    tensor: Tensor, *, head_size: int | None = None, attention_mask: Tensor | None = None, **_: Any
) -> Tensor:
    return _scale_mask_softmax(tensor, (head_size or 1) ** -0.5, attention_mask).to(tensor.dtype)


def _row_norm(normalize: Golden) -> Golden:
    def golden(
        input_tensor: Tensor,
        weight: Tensor | None = None,
        *,
        epsilon: float = 1e-12,
        bias: Tensor | None = None,
        residual_input_tensor: Tensor | None = None,
        **_: Any,
    ) -> Any:
        x, width = input_tensor.float(), input_tensor.shape[-1]
        if residual_input_tensor is not None:
            x = x + residual_input_tensor
        x = normalize(x, (width,), eps=epsilon)
        if weight is not None:
            x = x * weight.flatten()[:width]
        if bias is not None:
            x = x + bias.flatten()[:width]
        return x.to(input_tensor.dtype)

    return golden


def _statistics(*powers: int) -> Golden:
    """Of an interleaved input: the sum of each power, at the start of a tile."""

    def golden(input_tensor: Tensor, **_: Any) -> Tensor:
        sums = (input_tensor.float().pow(power).sum(-1, keepdim=True) for power in powers)
        return torch.cat([functional.pad(column, (0, 31)) for column in sums], -1)

    return golden


def _by_statistics(*, centres: bool) -> Golden:
    def golden(
        input_tensor: Tensor,
        stats: Tensor,
        *,
        epsilon: float = 1e-12,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        **_: Any,
    ) -> Any:
        sums = stats.float()[..., ::32].unflatten(-1, (-1, 1 + centres))
        moments = sums.mean(-2) / input_tensor.shape[-1]
        mean = moments[..., 1:] if centres else 0
        x = (input_tensor - mean) * (moments[..., :1] - mean**2 + epsilon).rsqrt()
        x = x if weight is None else x * weight.flatten()
        return x if bias is None else x + bias.flatten()

    return golden


def _group_norm(
    input_tensor: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: Any = None,
    **_: Any,
) -> Tensor:
    channels = input_tensor.shape[-1]
    shards = memory_config and memory_config.shard_spec
    each = shards.shape[1] if shards else channels

    def unpadded(values: Tensor | None) -> Tensor | None:
        if values is None:
            return None
        return values.float().reshape(channels // each, -1)[:, :each].flatten()

    x = input_tensor.float().movedim(-1, 1)
    x = functional.group_norm(x, num_groups, unpadded(weight), unpadded(bias), epsilon)
    return x.movedim(1, -1)


def _batch_norm(
    input: Tensor, *, training: bool = False, eps: float = 1e-5, momentum: float = 0.1, **given: Any
) -> Tensor:
    mean, variance, weight, bias = (
        None if given.get(name) is None else given[name].flatten().to(torch.float32, copy=True)
        for name in ("running_mean", "running_var", "weight", "bias")
    )
    if training:
        mean = variance = None
    result = functional.batch_norm(
        input.float(), mean, variance, weight, bias, training, momentum, eps
    )
    return result.to(input.dtype)


GOLDEN: dict[str, Golden] = {
    "softmax": _softmax,
    "softmax_in_place": _softmax,
    "scale_mask_softmax": _scale_mask_softmax,
    "scale_mask_softmax_in_place": _scale_mask_softmax,
    "scale_causal_mask_hw_dims_softmax_in_place": _scale_mask_softmax,
    "transformer.attention_softmax": _attention_softmax,
    "transformer.attention_softmax_": _attention_softmax,
    "layer_norm": _row_norm(functional.layer_norm),
    "rms_norm": _row_norm(functional.rms_norm),
    "layer_norm_pre_all_gather": _statistics(2, 1),
    "rms_norm_pre_all_gather": _statistics(2),
    "layer_norm_post_all_gather": _by_statistics(centres=True),
    "rms_norm_post_all_gather": _by_statistics(centres=False),
    "group_norm": _group_norm,
    "batch_norm": _batch_norm,
}
