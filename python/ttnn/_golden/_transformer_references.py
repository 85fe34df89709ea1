"""References for precision reports, of transformer ops for which upstream has no golden function.

Each takes the op's arguments by name. So does the split into heads, whose golden function knows
only one order of columns.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ttnn._golden import Golden
from ttnn._golden.transformer import _by_heads, _concatenate_heads

_TILE = 32


def _attend(q: Tensor, k: Tensor, v: Tensor, at: Tensor, named: dict[str, Any]) -> Tensor:
    """`at` has the queries' positions, in a shape that broadcasts to the scores."""
    if (table := named.get("page_table_tensor")) is not None:
        k, v = (cache[table.long()].transpose(1, 2).flatten(2, 3) for cache in (k, v))
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scale = q.shape[-1] ** -0.5 if named.get("scale") is None else named["scale"]
    scores = q @ k.mT * scale
    if named.get("attn_mask") is not None:
        scores = scores + named["attn_mask"]
    lag, window = at - torch.arange(k.shape[2]), named.get("sliding_window_size")
    if named.get("is_causal", True):
        scores = scores.masked_fill((lag < 0) | (lag >= (window or k.shape[2])), -torch.inf)
    elif window:
        scores = scores.masked_fill(lag.abs() > window // 2, -torch.inf)
    if (sinks := named.get("attention_sink")) is not None:
        sinks = sinks.reshape(q.shape[1], -1)[:, :1, None] * scale
        scores = torch.cat([scores, sinks.expand(*scores.shape[:3], 1)], -1)
    sees_nothing = scores.isneginf().all(-1, keepdim=True)
    weights: Tensor = scores.softmax(-1).masked_fill(sees_nothing, 0)
    return weights[..., : k.shape[2]] @ v


def _prefill(
    input_tensor_q: Tensor, input_tensor_k: Tensor, input_tensor_v: Tensor, **named: Any
) -> Tensor:
    at = torch.arange(input_tensor_q.shape[2])[:, None] + named.get("chunk_start_idx", 0)
    return _attend(input_tensor_q, input_tensor_k, input_tensor_v, at, named)


def _decode(
    input_tensor_q: Tensor, input_tensor_k: Tensor, input_tensor_v: Tensor, **named: Any
) -> Tensor:
    q, at = input_tensor_q.permute(1, 2, 0, 3), torch.tensor(0)
    if named.get("is_causal", True):
        at = _indexes(named, "cur_pos")[: len(q)].reshape(-1, 1, 1, 1)
    elif named.get("sliding_window_size"):
        raise NotImplementedError
    if named.get("attn_mask") is not None:
        named["attn_mask"] = named["attn_mask"].flatten(0, 1)[: len(q), :, None]
    return _attend(q, input_tensor_k, input_tensor_v, at, named).permute(2, 0, 1, 3)


def _indexes(named: dict[str, Any], name: str) -> Tensor:
    """They come as numbers or in a tensor."""
    given = named.get(f"{name}_tensor")
    return torch.as_tensor(named.get(name, 0) if given is None else given).flatten().long()


def _split_heads(input_tensor: Tensor, num_heads: int, groups: int, **named: Any) -> list[Tensor]:
    """The columns are `groups` runs, each of some queries, keys and values."""
    counts = [num_heads, *2 * [named.get("num_kv_heads") or num_heads]]
    if named.get("kv_input_tensor") is None:
        runs = _by_heads(input_tensor, sum(counts)).unflatten(1, (groups, -1))
    else:
        queries = _by_heads(input_tensor, num_heads)
        pairs = _by_heads(named["kv_input_tensor"], 2 * counts[1])
        runs = torch.cat([part.unflatten(1, (groups, -1)) for part in (queries, pairs)], 2)
    q, k, v = (part.flatten(1, 2) for part in runs.split([n // groups for n in counts], 2))
    return [q, k.mT if named.get("transpose_key", named.get("transpose_k_heads", True)) else k, v]


def _split_users_heads(input_tensor: Tensor, **named: Any) -> list[Tensor]:
    if named.get("batch_offset") is not None:
        input_tensor = input_tensor.narrow(2, int(named["batch_offset"]), named["slice_size"])
    parts = _split_heads(input_tensor, groups=1, transpose_key=False, **named)
    return [part.transpose(1, 2) for part in parts]


def _join_heads(input_tensor: Tensor, **_: Any) -> Tensor:
    return _concatenate_heads(input_tensor)


def _join_users_heads(input_tensor: Tensor, num_heads: int, **_: Any) -> Tensor:
    rows = input_tensor[:, :, :num_heads].flatten(2)
    return functional.pad(rows, (0, 0, 0, -rows.shape[1] % _TILE))


def _rotate(
    input_tensor: Tensor, cos_cache: Tensor, sin_cache: Tensor, trans_mat: Tensor, **named: Any
) -> Tensor:
    rows = 1 if named.get("is_decode_mode") else input_tensor.shape[2]
    turned: Tensor = (input_tensor.unflatten(3, (-1, _TILE)) @ trans_mat[0, 0, :_TILE]).flatten(3)
    return input_tensor * cos_cache[:, :, :rows] + turned * sin_cache[:, :, :rows]


def _fill(cache_tensor: Tensor, input_tensor: Tensor, batch_idx: int, **_: Any) -> Tensor:
    cache_tensor[batch_idx, :, : input_tensor.shape[2]] = input_tensor[0]
    return cache_tensor


def _fill_pages(
    cache_tensor: Tensor, input_tensor: Tensor, page_table: Tensor, **named: Any
) -> Tensor:
    pages = page_table[_indexes(named, "batch_idx")[0]]
    for page, rows in zip(pages, input_tensor[0].split(cache_tensor.shape[2], 1), strict=False):
        cache_tensor[page, :, : rows.shape[1]] = rows
    return cache_tensor


def _update_pages(cache_tensor: Tensor, input_tensor: Tensor, **named: Any) -> Tensor:
    table, (_, heads, page_size, _) = named.get("page_table"), cache_tensor.shape
    for user, at in enumerate(_indexes(named, "update_idxs").tolist()):
        if at >= 0:
            own = 0 if named.get("share_cache") else user
            page = own if table is None else table[user, at // page_size]
            cache_tensor[page, :, at % page_size] = input_tensor[0, user, :heads]
    return cache_tensor


# These also take `groups`, which follows from how the operand is sharded.
SPLITS = dict.fromkeys(
    (
        "transformer.split_query_key_value_and_split_heads",
        "experimental.split_query_key_value_and_split_heads",
        "experimental.create_qkv_heads",
        "experimental.nlp_create_qkv_heads",
    ),
    _split_heads,
)

REFERENCES: dict[str, Golden] = {
    **SPLITS,
    "transformer.scaled_dot_product_attention": _prefill,
    "transformer.chunked_scaled_dot_product_attention": _prefill,
    "transformer.scaled_dot_product_attention_decode": _decode,
    "transformer.paged_scaled_dot_product_attention_decode": _decode,
    "experimental.nlp_create_qkv_heads_decode": _split_users_heads,
    "experimental.nlp_concat_heads": _join_heads,
    "experimental.nlp_concat_heads_decode": _join_users_heads,
    "experimental.rotary_embedding_llama": _rotate,
    "experimental.paged_fill_cache": _fill_pages,
    "experimental.paged_update_cache": _update_pages,
    "fill_cache": _fill,
}
