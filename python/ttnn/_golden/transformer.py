"""Splitting and joining heads, and rotary embeddings."""

from typing import Any

import torch

from ttnn._golden import Golden

Heads = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def _by_heads(columns: torch.Tensor, heads: int) -> torch.Tensor:
    """[batch, ..., rows, heads * size] as [batch, heads, rows, size]."""
    return columns.reshape(columns.shape[0], columns.shape[-2], heads, -1).transpose(1, 2)


def _finished(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, turn: bool) -> Heads:
    return query.contiguous(), (key.mT if turn else key).contiguous(), value.contiguous()


def _split_heads(
    input_tensor: torch.Tensor,
    kv_input_tensor: torch.Tensor | None = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_key: bool = True,
    **_: Any,
) -> Heads:
    if isinstance(kv_input_tensor, torch.Tensor):
        input_tensor = torch.cat([input_tensor, kv_input_tensor], -1)
    counts = [num_heads, *2 * [num_kv_heads or num_heads]]
    query, key, value = torch.split(_by_heads(input_tensor, sum(counts)), counts, 1)
    return _finished(query, key, value, transpose_key)


def _split_separate(
    input_tensor: torch.Tensor,
    kv_input_tensor: torch.Tensor,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_k_heads: bool = True,
    **_: Any,
) -> Heads:
    pairs = _by_heads(kv_input_tensor, 2 * (num_kv_heads or num_heads))
    query = _by_heads(input_tensor, num_heads)
    return _finished(query, pairs[:, 0::2], pairs[:, 1::2], transpose_k_heads)


def _concatenate_heads(input_tensor: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    return input_tensor.transpose(1, 2).flatten(2)


def _rotary_embedding(
    x: torch.Tensor,
    cos_cached: torch.Tensor,
    sin_cached: torch.Tensor,
    token_idx: int | None = None,
    **_: Any,
) -> torch.Tensor:
    rows = slice(x.shape[-2]) if token_idx is None else slice(token_idx, token_idx + 1)
    first, second = x.chunk(2, -1)
    return x * cos_cached[:, :, rows] + torch.cat([-second, first], -1) * sin_cached[:, :, rows]


GOLDEN: dict[str, Golden] = {
    "transformer.split_query_key_value_and_split_heads": _split_heads,
    "experimental.split_query_key_value_and_split_heads": _split_heads,
    "experimental.create_qkv_heads_from_separate_tensors": _split_separate,
    "transformer.concatenate_heads": _concatenate_heads,
    "experimental.concatenate_heads": _concatenate_heads,
    "experimental.rotary_embedding": _rotary_embedding,
}
