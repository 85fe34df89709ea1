"""Reductions, scans and sorting."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ttnn._golden import Golden


def _over_dims(reduce: Golden, *, corrects: bool = False) -> Golden:
    def golden(
        input_tensor: Tensor,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        *,
        scalar: float = 1,
        correction: bool = True,
        **_: Any,
    ) -> Any:
        dims = [dim] if isinstance(dim, int) else list(dim or range(input_tensor.dim()))
        options = {"correction": int(correction)} if corrects else {}
        return reduce(input_tensor * scalar, dim=dims, keepdim=keepdim, **options)

    return golden


def _prod(input_tensor: Tensor, dim: int | None = None, keepdim: bool = False, **_: Any) -> Tensor:
    return input_tensor.prod() if dim is None else input_tensor.prod(dim, keepdim)


def _running(accumulate: Golden, *, backward: bool = False) -> Golden:
    def golden(values: Tensor, dim: int, *, reverse_order: bool = backward, **_: Any) -> Any:
        flips = [dim] if reverse_order else []
        return accumulate(values.flip(flips), dim).flip(flips)

    return golden


def _ema(input_tensor: Tensor, alpha: float, **_: Any) -> Tensor:
    averages = [torch.zeros(())]
    for values in input_tensor.float().unbind(-1):
        averages.append(alpha * averages[-1] + (1 - alpha) * values)
    return torch.stack(averages[1:], -1).to(input_tensor.dtype)


def _moe(
    input_tensor: Tensor,
    expert_mask_tensor: Tensor,
    topk_mask_tensor: Tensor,
    k: int = 32,
    **_: Any,
) -> Tensor:
    logits, experts = (input_tensor + expert_mask_tensor).topk(k)
    weights = (logits + topk_mask_tensor).softmax(-1)
    return weights.where(experts == 0, 0).sum(-1, keepdim=True)


GOLDEN: dict[str, Golden] = {
    "sum": _over_dims(torch.sum),
    "mean": _over_dims(torch.mean),
    "max": _over_dims(torch.amax),
    "min": _over_dims(torch.amin),
    "std": _over_dims(torch.std, corrects=True),
    "var": _over_dims(torch.var, corrects=True),
    "prod": _prod,
    "experimental.fast_reduce_nc": lambda input, *, dims, **_: input.sum(dims, keepdim=True),
    "cumsum": _running(torch.cumsum),
    "cumprod": _running(torch.cumprod),
    "moreh_cumsum": _running(torch.cumsum),
    "moreh_cumsum_backward": _running(torch.cumsum, backward=True),
    "ema": _ema,
    "argmax": lambda input_tensor, dim=None, keepdim=False, **_: input_tensor.argmax(dim, keepdim),
    "sort": lambda input_tensor, dim=-1, descending=False, stable=False, **_: input_tensor.sort(
        dim=dim, descending=descending, stable=True
    ),
    "topk": lambda input_tensor, k=32, dim=-1, largest=True, sorted=True, **_: input_tensor.topk(
        k, dim, largest, sorted
    ),
    "moe": _moe,
}
