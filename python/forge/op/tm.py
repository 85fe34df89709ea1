"""Ops that move or pick elements."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from forge.op._spelling import op, require

Concatenate = op(lambda *operands, axis: torch.cat(operands, axis))
Embedding = op(lambda indices, embedding_table: F.embedding(indices.long(), embedding_table))
IndexCopy = op(lambda operandA, index, value, dim: operandA.index_copy(dim, index.long(), value))
PixelShuffle = op(lambda operandA, upscale_factor: F.pixel_shuffle(operandA, upscale_factor))
Repeat = op(lambda operandA, repeats: operandA.repeat(list(repeats)))
RepeatInterleave = op(lambda operandA, repeats, dim: operandA.repeat_interleave(repeats, dim))
Reshape = op(lambda operandA, shape: operandA.reshape(list(shape)))
Squeeze = op(lambda operandA, dim: operandA.squeeze(dim))
Stack = op(lambda *operands, axis: torch.stack(operands, axis))
Transpose = op(lambda operandA, dim0, dim1: operandA.transpose(dim0, dim1))
Unsqueeze = op(lambda operandA, dim: operandA.unsqueeze(dim))


@op
def AdvIndex(operandA: torch.Tensor, operandB: torch.Tensor, dim: int = 0) -> torch.Tensor:
    """A matrix of indices counts as one list of them."""
    require(operandB.dim() <= 2, f"the indices have rank {operandB.dim()}; at most 2 is allowed")
    return operandA.index_select(dim, operandB.long().reshape(-1))


@op
def Broadcast(operandA: torch.Tensor, dim: int, shape: int) -> torch.Tensor:
    """Gives axis `dim` the size `shape`, after adding leading axes if it has too few."""
    sizes = [1] * (max(dim + 1, -dim) - operandA.dim()) + list(operandA.shape)
    sizes[dim] = shape
    return operandA.expand(sizes)


@op
def Index(
    operandA: torch.Tensor, dim: int, start: int, stop: int | None = None, stride: int = 1
) -> torch.Tensor:
    """A slice of one axis; without `stop`, one element long."""
    size = operandA.size(dim)
    if stride < 0 and size == 1:
        return operandA.clone()
    stop = (start + 1 or size) if stop is None else stop
    require(
        stride > 0 and -size <= start < size and stop <= size,
        f"{start}:{stop}:{stride} is not a forward slice of an axis of size {size}",
    )
    return operandA[(slice(None),) * (dim % operandA.dim()) + (slice(start, stop, stride),)]


@op
def Select(
    operandA: torch.Tensor, dim: int, index: int | Sequence[int], stride: int = 0
) -> torch.Tensor:
    """Of every `stride` elements, those at `index`: a start and a length. Past the end, zeros."""
    size = operandA.size(dim)
    start, length = (index, 1) if isinstance(index, int) else index
    stride = stride or size
    require(
        0 <= start < start + length <= stride <= size,
        f"cannot take {length} from {start} on, in strides of {stride}, of an axis of size {size}",
    )
    axis, count = dim % operandA.dim(), -((start - size) // stride)
    whole = F.pad(operandA, [0, 0] * (operandA.dim() - 1 - axis) + [0, count * stride - size])
    groups: torch.Tensor = whole.unflatten(axis, (count, stride))
    return groups.narrow(axis + 1, start, length).flatten(axis, axis + 1)


@op
def Pad(
    operandA: torch.Tensor,
    pad: Sequence[int],
    mode: str = "constant",
    value: float = 0.0,
    channel_last: bool = False,
) -> torch.Tensor:
    """`pad` is (left, right) or (left, right, top, bottom)."""
    require(len(pad) in (2, 4), f"pad must have 2 or 4 numbers, not {len(pad)}")
    image = operandA.movedim(-1, 1) if channel_last else operandA
    padded = F.pad(image, list(pad), mode, value if mode == "constant" else None)
    return padded.movedim(1, -1) if channel_last else padded


@op
def ConstantPad(operandA: torch.Tensor, padding: Sequence[int], value: float = 0.0) -> torch.Tensor:
    """`padding` has a pair for each axis, from the first on."""
    require(len(padding) == 2 * operandA.dim(), "padding must have two numbers for each axis")
    pairs = zip(padding[-2::-2], padding[::-2], strict=True)
    return F.pad(operandA, [side for pair in pairs for side in pair], value=value)


@op
def FillCache(cache: torch.Tensor, input: torch.Tensor, batch_offset: int = 0) -> torch.Tensor:
    """A new cache that begins with `input`. Both are (batch, heads, positions, width)."""
    users = _users(cache, input, batch_offset)
    filled = users.slice_scatter(input, 2, 0, input.shape[2])
    return cache.slice_scatter(filled, 0, batch_offset, batch_offset + input.shape[0])


@op
def UpdateCache(
    cache: torch.Tensor,
    input: torch.Tensor,
    update_index: torch.Tensor | int,
    batch_offset: int = 0,
) -> torch.Tensor:
    """A new cache with one position of each user replaced."""
    users = _users(cache, input, batch_offset)
    require(input.shape[2] == 1, f"the input must hold one position, not {input.shape[2]}")
    positions = torch.as_tensor(update_index).long().reshape(-1, 1, 1, 1).expand_as(input)
    updated = users.scatter(2, positions, input)
    return cache.slice_scatter(updated, 0, batch_offset, batch_offset + input.shape[0])


def _users(cache: torch.Tensor, input: torch.Tensor, batch_offset: int) -> torch.Tensor:
    require(
        cache.dim() == input.dim() == 4
        and cache.shape[1::2] == input.shape[1::2]
        and input.shape[2] <= cache.shape[2]
        and 0 <= batch_offset <= cache.shape[0] - input.shape[0],
        f"{list(input.shape)} does not fit a cache of {list(cache.shape)} at user {batch_offset}",
    )
    return cache.narrow(0, batch_offset, input.shape[0])
