"""Data movement."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ttnn._golden import Golden


def _concat(tensors: Sequence[Tensor], dim: int = 0, groups: int = 1, **_: Any) -> Tensor:
    if groups == 1:
        return torch.cat(list(tensors), dim)
    by_group = zip(*(tensor.chunk(groups, -1) for tensor in tensors), strict=True)
    return torch.cat([piece for group in by_group for piece in group], -1)


def _pad(x: Tensor, padding: Sequence[Sequence[int]], value: float, **_: Any) -> Tensor:
    return F.pad(x, [side for pair in reversed(padding) for side in pair], value=value)


def _slice(
    x: Tensor,
    slice_start: Sequence[int],
    slice_end: Sequence[int],
    slice_step: Sequence[int] | None = None,
    **_: Any,
) -> Tensor:
    return x[tuple(map(slice, slice_start, slice_end, slice_step or [1] * x.dim()))]


def _embedding_bw(tokens: Tensor, weight: Tensor, gradient: Tensor, **_: Any) -> Tensor:
    rows = gradient.flatten(0, -2).float()
    sums = rows.new_zeros(weight.shape[-2:]).index_add(0, tokens.flatten().long(), rows)
    return sums.to(gradient.dtype)[None, None]


def _over_channels(index: Tensor, x: Tensor) -> Tensor:
    return index.long()[..., None].expand(-1, -1, x.shape[-1])


GOLDEN: dict[str, Golden] = {
    "reshape": lambda x, shape, *_, **__: x.reshape(tuple(shape)),
    "view": lambda x, shape, **_: x.reshape(tuple(shape)),
    "squeeze": lambda x, dim=None, **_: x.squeeze() if dim is None else x.squeeze(dim),
    "unsqueeze": lambda x, dim, **_: x.unsqueeze(dim),
    "unsqueeze_to_4D": lambda x, **_: x[(None,) * (4 - x.dim())],
    "permute": lambda x, dims, **_: x.permute(tuple(dims)).contiguous(),
    "transpose": lambda x, dim1, dim2, **_: x.transpose(dim1, dim2).contiguous(),
    "slice": _slice,
    "pad": _pad,
    "concat": _concat,
    "stack": lambda tensors, dim, **_: torch.stack(list(tensors), dim),
    "split": lambda x, split_size, dim=0, **_: list(x.split(split_size, dim)),
    "chunk": lambda x, chunks, dim, **_: list(x.chunk(chunks, dim)),
    "roll": lambda x, shifts, dim=(), **_: x.roll(shifts, dim),
    "repeat": lambda x, shape, **_: x.tile(tuple(shape)),
    "repeat_interleave": lambda x, repeats, dim=0, **_: x.repeat_interleave(repeats, dim),
    "expand": lambda x, output_shape, **_: x.expand(tuple(output_shape)),
    "experimental.broadcast_to": lambda x, output_shape, **_: x.expand(tuple(output_shape)),
    "gather": lambda x, dim, index, **_: x.gather(dim, index.long()),
    "tosa_gather": lambda x, index, **_: x.gather(1, _over_channels(index, x)),
    "scatter": lambda x, dim, index, src, **_: x.scatter(dim, index.long(), src),
    "tosa_scatter": lambda x, index, src, **_: x.scatter(1, _over_channels(index, x), src),
    "index_fill": lambda x, dim, index, value, **_: x.index_fill(dim, index.long(), value),
    "indexed_fill": lambda ids, a, b, **_: a.index_copy(0, ids.flatten().long(), b),
    "embedding": lambda tokens, weight, **_: F.embedding(tokens.long(), weight.flatten(0, -2)),
    "embedding_bw": _embedding_bw,
}
