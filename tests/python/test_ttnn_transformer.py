import pytest
import torch
import torch.nn.functional as F
from ttnn_support import HIFI4, assert_near, random, sharded, stored, tiled

import tilework
import ttnn
from ttnn._golden._transformer_references import REFERENCES

T, X = ttnn.transformer, ttnn.experimental
EXACT = {"compute_kernel_config": HIFI4}
BY_HEIGHT = ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG
narrow = pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b], ids=lambda d: d.name)


@pytest.fixture(autouse=True)
def references_agree():
    """Each call here also checks what precision reports compare that op with."""
    with tilework.compare_precision() as report:
        yield
    for op in report.ops:
        assert op.own_error < 0.04, op
    assert not [name for name in report.not_compared if name.removeprefix("ttnn.") in REFERENCES]


def ints(device, values):
    return ttnn.from_torch(torch.as_tensor(values, dtype=torch.int32), device=device)


def chunks(q, k, grid=(8, 8)):
    return ttnn.SDPAProgramConfig(
        compute_with_storage_grid_size=grid, q_chunk_size=q, k_chunk_size=k
    )


def row_of_cores(first, count, shape):
    cores = ttnn.CoreRangeSet([ttnn.CoreRange((first, 0), (first + count - 1, 0))])
    shards = ttnn.ShardSpec(cores, shape, ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, shards)


def several(device, *shapes, **options):
    return zip(*(random(device, *shape, **options) for shape in shapes), strict=True)


def attend(q, k, v, visible=None, added=0, scale=None, sinks=None):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scale = scale or q.shape[-1] ** -0.5
    scores = q @ k.mT * scale + added
    if visible is not None:
        scores = scores.masked_fill(~visible, -torch.inf)
    if sinks is not None:
        sinks = (sinks * scale).reshape(-1, 1, 1).expand(*scores.shape[:3], 1)
        scores = torch.cat([scores, sinks], -1)
    return scores.softmax(-1)[..., : k.shape[2]].nan_to_num() @ v


def lag(queries, keys):
    return torch.arange(queries)[:, None] - torch.arange(keys)


def unpaged(cache, table):
    return cache[torch.tensor(table)].transpose(1, 2).flatten(2, 3)


@narrow
@pytest.mark.parametrize(
    ("options", "visible"),
    [
        ({}, lambda d: d >= 0),
        ({"is_causal": False, "scale": 0.3}, lambda d: None),
        ({"sliding_window_size": 9}, lambda d: (d >= 0) & (d < 9)),
        ({"sliding_window_size": 9, "is_causal": False}, lambda d: d.abs() <= 4),
    ],
)
def test_prefill(device, options, visible, dtype):
    tensors, values = several(device, (2, 4, 300, 64), *2 * [(2, 2, 300, 64)], dtype=dtype)
    result = T.scaled_dot_product_attention(*tensors, **options, **EXACT)
    assert_near(result, attend(*values, visible(lag(300, 300)), scale=options.get("scale")))


def test_masks_sinks_and_rows_that_see_nothing(device):
    tensors, values = several(device, (2, 3, 32, 32), *2 * [(2, 3, 64, 32)])
    added = torch.randn(2, 1, 32, 64).bfloat16()
    added[:, :, 5] = -torch.inf
    options = {"attn_mask": tiled(added, device), "is_causal": False, **EXACT}
    result = T.scaled_dot_product_attention(*tensors, **options)
    assert_near(result, attend(*values, added=added))
    assert not stored(result)[:, :, 5].any()
    sink, sinks = random(device, 1, 3, 1, 1)
    result = T.scaled_dot_product_attention(*tensors, attention_sink=sink, **options)
    assert_near(result, attend(*values, added=added, sinks=sinks))


def test_fidelity_drops_the_bits_of_the_values(device):
    x = tiled(torch.full((1, 1, 1, 32), 1.9921875), device, ttnn.bfloat16)
    low = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.LoFi)
    assert stored(T.scaled_dot_product_attention(x, x, x)).unique() == 1.9921875
    result = T.scaled_dot_product_attention(x, x, x, compute_kernel_config=low)
    assert stored(result).unique() == 1.9375


def test_chunked_and_latent_prefill(device):
    (q, k, v), (x, y, z) = several(device, (2, 2, 40, 64), *2 * [(6, 1, 32, 64)])
    table = [[4, 0, 2], [1, 5, 3]]
    y, z, visible = unpaged(y, table), unpaged(z, table), lag(40, 96) >= -32
    result = T.chunked_scaled_dot_product_attention(q, k, v, ints(device, table), 32, **EXACT)
    assert_near(result, attend(x, y, z, visible))
    result = T.chunked_flash_mla_prefill(q, k, 32, ints(device, table), 32, **EXACT)
    assert_near(result, attend(x, y, y[..., :32], visible))
    assert_near(T.flash_mla_prefill(q, q, 32, **EXACT), attend(x, x, x[..., :32], lag(40, 40) >= 0))
    with pytest.raises(RuntimeError, match="a page that the cache lacks"):
        T.chunked_scaled_dot_product_attention(q, k, v, ints(device, [[0, 6, 1]] * 2), 32)


def test_windowed_joint_and_ring(device):
    front, (q, k, v) = several(device, *3 * [(1, 2, 256, 32)])
    rear, others = several(device, *3 * [(1, 2, 13, 32)])
    window = (torch.arange(256) >= 70).int()
    result = T.windowed_scaled_dot_product_attention(*front, ints(device, [0, 70, 256]), **EXACT)
    assert_near(result, attend(q, k, v, window[:, None] == window))

    results = T.joint_scaled_dot_product_attention(
        *front, *rear, joint_strategy="rear", program_config=chunks(32, 32), **EXACT
    )
    whole = attend(*(torch.cat(pair, 2) for pair in zip((q, k, v), others, strict=True)))
    for result, expected in zip(results, whole.split(256, 2), strict=True):
        assert_near(result, expected)

    parts = attend(q, k, v, lag(256, 256) >= 0).chunk(4, 2)
    result = T.ring_distributed_scaled_dot_product_attention(*front, 2, 0, **EXACT)
    assert_near(result, torch.cat([parts[0], parts[3]], 2))


def decoded(q, k, v, positions, window=1000, **options):
    lags = torch.tensor(positions).reshape(-1, 1, 1, 1) - torch.arange(k.shape[2])
    result = attend(q.permute(1, 2, 0, 3), k, v, (lags >= 0) & (lags < window), **options)
    return result.permute(2, 0, 1, 3)


@narrow
def test_decode(device, dtype):
    q, x = random(device, 1, 3, 6, 64)
    (k, v), (y, z) = several(device, *2 * [(3, 2, 320, 64)], dtype=dtype)
    (sink, sinks), (mask, added) = random(device, 6, 1), random(device, 3, 1, 6, 320)
    at = [300, -1, 0]
    run = T.scaled_dot_product_attention_decode
    assert_near(run(q, k, v, cur_pos=at, **EXACT), decoded(x, y, z, at))
    options = {"sliding_window_size": 50, "attention_sink": sink, **EXACT}
    result = run(q, k, v, cur_pos_tensor=ints(device, at), **options)
    assert_near(result, decoded(x, y, z, at, 50, sinks=sinks))
    result = run(q, k, v, is_causal=False, attn_mask=mask, **EXACT)
    assert_near(result, decoded(x, y, z, [319] * 3, added=added.transpose(1, 2)))
    result = T.flash_multi_latent_attention_decode(q, k, 32, cur_pos=at, **EXACT)
    assert_near(result, decoded(x, y, y[..., :32], at))
    with pytest.raises(RuntimeError, match="it is 320 for user 1"):
        run(q, k, v, cur_pos=[0, 320, 0])
    with pytest.raises(RuntimeError, match="Sharded output not supported for GQA"):
        run(q, k, v, cur_pos=at, memory_config=BY_HEIGHT)


def test_paged_decode(device):
    (q, k, v), (x, y, z) = several(device, (1, 2, 4, 64), *2 * [(4, 2, 32, 64)])
    table, at = [[3, 0], [1, -1]], [40, 31]
    y, z = unpaged(y, table), unpaged(z, table)
    options = {"page_table_tensor": ints(device, table), "cur_pos_tensor": ints(device, at)} | EXACT
    assert_near(
        T.paged_scaled_dot_product_attention_decode(q, k, v, **options), decoded(x, y, z, at)
    )
    result = T.paged_flash_multi_latent_attention_decode(q, k, 32, **options)
    assert_near(result, decoded(x, y, y[..., :32], at))


@pytest.mark.parametrize(
    ("shape", "options", "phrase"),
    [
        ((1, 1, 32, 40), {}, "head_dim"),
        ((1, 32, 32), {}, "rank 4"),
        ((1, 1, 32, 32), {"program_config": chunks(48, 32)}, "q_chunk_size"),
        ((1, 1, 32, 32), {"program_config": chunks(32, 96)}, "power of 2"),
        ((1, 1, 32, 32), {"program_config": chunks(32, 32, (9, 8))}, "grid of the n150"),
        # 101664 + 2048 * (64 + 128 + 128 + 256 + 128 + 82 + 64) + 576 * 512
        ((1, 1, 512, 128), {"program_config": chunks(512, 512)}, "grow to 2137376 B"),
    ],
)
def test_attention_refusals(device, shape, options, phrase):
    x, _ = random(device, *shape)
    with pytest.raises(RuntimeError, match=phrase):
        T.scaled_dot_product_attention(x, x, x, **options)


def heads_of(x, counts, groups=1):
    """Of [batch, ..., rows, columns], whose columns are `groups` runs of the parts."""
    x = x.reshape(x.shape[0], x.shape[-2], groups, sum(counts) // groups, -1)
    return [
        part.flatten(2, 3).transpose(1, 2) for part in x.split([n // groups for n in counts], 3)
    ]


def assert_all_equal(results, expected):
    for result, values in zip(results, expected, strict=True):
        assert_near(result, values, 1e-9)


GRID = {"compute_with_storage_grid_size": (8, 8)}
PLAIN_KEYS = {"num_heads": 4, "num_kv_heads": 2, "transpose_k_heads": False}
BLOCKS = sharded("BLOCK_SHARDED", 2, 2, (32, 128))


@narrow
@pytest.mark.parametrize(
    ("op", "shape", "memory", "options", "counts", "groups"),
    [
        (X.nlp_create_qkv_heads, (2, 1, 35, 256), None, PLAIN_KEYS, (4, 2, 2), 1),
        (X.nlp_create_qkv_heads_vit, (1, 1, 32, 2304), None, {}, (12, 12, 12), 1),
        (X.nlp_create_qkv_heads_falcon7b, (1, 1, 32, 4672), None, {}, (71, 1, 1), 1),
        (X.create_qkv_heads, (2, 1, 32, 256), BLOCKS, PLAIN_KEYS, (4, 2, 2), 2),
        (
            X.nlp_create_qkv_heads,
            (1, 1, 32, 256),
            sharded("WIDTH_SHARDED", 2, 1, (32, 128)),
            PLAIN_KEYS,
            (4, 2, 2),
            2,
        ),
    ],
)
def test_split_heads(device, op, shape, memory, options, counts, groups, dtype):
    x, values = random(device, *shape, dtype=dtype, memory_config=memory)
    results = op(x, memory_config=memory and BY_HEIGHT, **options)
    assert_all_equal(results, heads_of(values, counts, groups))


@pytest.mark.parametrize(
    ("op", "shape", "memory", "options", "groups"),
    [
        (T.split_query_key_value_and_split_heads, (2, 35, 384), None, {}, 1),
        (T.split_query_key_value_and_split_heads, (2, 64, 384), (64, 192), {}, 4),
        (X.split_query_key_value_and_split_heads, (7, 1, 64, 384), None, GRID, 1),
        (X.split_query_key_value_and_split_heads, (2, 1, 64, 384), (64, 192), GRID, 2),
    ],
)
@narrow
def test_split_heads_transposes_the_keys(device, op, shape, memory, options, groups, dtype):
    memory = memory and sharded("BLOCK_SHARDED", 2, 2, memory)
    x, values = random(device, *shape, dtype=dtype, memory_config=memory)
    results = op(x, num_heads=4, memory_config=memory and BY_HEIGHT, **options)
    q, k, v = heads_of(values, (4, 4, 4), groups)
    assert_all_equal(results[::2], (q, v))
    assert_near(results[1], k.mT)
    if memory:
        assert results[1].memory_config() == sharded("HEIGHT_SHARDED", 2, 2, (64, 64))
    else:
        assert_all_equal(results[::2], op.golden_function(values, num_heads=4)[::2])


def test_split_heads_of_other_shapes(device):
    memory = sharded("BLOCK_SHARDED", 2, 2, (32, 64))
    (q, kv), (x, y) = several(device, *2 * [(2, 1, 32, 128)], memory_config=memory)
    op = X.create_qkv_heads_from_separate_tensors
    expected = [*heads_of(x, [4]), *heads_of(y, (2, 2), 2)]
    assert_all_equal(op(q, kv, memory_config=BY_HEIGHT, **PLAIN_KEYS), expected)
    assert all(map(torch.equal, op.golden_function(x, y, **PLAIN_KEYS), expected))
    q, kv = ttnn.sharded_to_interleaved(q), ttnn.sharded_to_interleaved(kv)
    assert_all_equal(
        X.nlp_create_qkv_heads(q, kv, **PLAIN_KEYS), heads_of(torch.cat([x, y], 3), (4, 2, 2))
    )
    assert_all_equal(X.nlp_create_qkv_heads_segformer(q)[:1], heads_of(x, [4]))

    pairs, values = random(device, 1, 5, 5, 256)
    results = X.nlp_create_qkv_heads_boltz(pairs, **PLAIN_KEYS)
    assert_all_equal(results, [part.transpose(0, 1) for part in heads_of(values[0], (4, 2, 2))])
    assert_all_equal([X.nlp_concat_heads_boltz(results[0])], [values[..., :128]])
    with pytest.raises(RuntimeError, match="multiple of 32"):
        T.split_query_key_value_and_split_heads(random(device, 1, 32, 96)[0], num_heads=2)


def test_heads_of_users_go_out_and_back(device):
    x, values = random(device, 1, 1, 5, 256, memory_config=sharded("WIDTH_SHARDED", 8, 1, (32, 32)))
    expected = [part.transpose(1, 2) for part in heads_of(values, (4, 2, 2))]
    q, k, v = X.nlp_create_qkv_heads_decode(x, num_heads=4, num_kv_heads=2)
    assert_all_equal((q, k, v), expected)
    assert k.memory_config() == row_of_cores(0, 5, (32, 32))
    joined = X.nlp_concat_heads_decode(q, num_heads=4)
    assert joined.memory_config() == sharded("WIDTH_SHARDED", 4, 1, (32, 32))
    assert_all_equal([joined], [F.pad(values[..., :128], (0, 0, 0, 27))])

    options = {"batch_offset": ints(device, [2]), "slice_size": 3, "overlap_qk_coregrid": False}
    results = X.nlp_create_qkv_heads_decode(x, num_heads=4, num_kv_heads=2, **options)
    assert_all_equal(results, [part[:, 2:] for part in expected])
    assert results[1].memory_config() == row_of_cores(3, 3, (32, 32))


@narrow
def test_concatenate_heads(device, dtype):
    x, values = random(device, 2, 4, 35, 32, dtype=dtype)
    expected = T.concatenate_heads.golden_function(values)
    assert_all_equal([T.concatenate_heads(x), X.nlp_concat_heads(x)], [expected, expected[:, None]])
    x = ttnn.to_memory_config(x, sharded("HEIGHT_SHARDED", 2, 2, (128, 32)))
    result = T.concatenate_heads(x, memory_config=ttnn.L1_BLOCK_SHARDED_MEMORY_CONFIG)
    assert result.memory_config() == sharded("BLOCK_SHARDED", 2, 2, (64, 64))
    assert_all_equal([result], [expected])


def test_the_concatenate_heads_of_bert_takes_one_shape(device):
    x, values = random(device, 7, 16, 384, 64)
    assert_all_equal([X.concatenate_heads(x, (8, 8))], [values.transpose(1, 2).flatten(2)[:, None]])
    with pytest.raises(RuntimeError, match="Unsupported input shape"):
        X.concatenate_heads(random(device, 7, 1, 32, 64)[0], (8, 8))


@narrow
@pytest.mark.parametrize("token", [None, 40])
def test_rotary_embedding(device, token, dtype):
    tensors, values = several(device, (1, 3, 32, 128), *2 * [(1, 1, 64, 128)], dtype=dtype)
    expected = X.rotary_embedding.golden_function(*values, token)
    result = X.rotary_embedding(*tensors, token, memory_config=BY_HEIGHT)
    assert result.memory_config() == row_of_cores(0, 3, (32, 128))
    assert_near(result, expected)
    x = values[0]
    assert_all_equal([X.rotate_half(tensors[0])], [torch.cat([-x[..., 64:], x[..., :64]], 3)])


def test_rotary_embedding_multiplies_only_the_bits_of_its_fidelity(device):
    fine = 1 + 2**-7
    x, cos, sin = (tiled(torch.full((1, 1, 32, 64), v), device) for v in (1 + 2**-5, fine, 0.0))
    for fidelity, expected in ("LoFi", 1), ("HiFi2", 1 + 2**-5), ("HiFi4", (1 + 2**-5) * fine):
        config = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity[fidelity])
        result = X.rotary_embedding(x, cos, sin, compute_kernel_config=config)
        assert stored(result).unique().tolist() == [expected]


def turned(x, cos, sin, matrix):
    return x * cos + (x.unflatten(3, (-1, 32)) @ matrix).flatten(3) * sin


def test_rotary_embedding_llama(device):
    tensors, (x, cos, sin, matrix) = several(
        device, (2, 3, 35, 64), *2 * [(1, 1, 70, 64)], (1, 1, 32, 32)
    )
    expected = turned(x, cos[:, :, :35], sin[:, :, :35], matrix)
    assert_near(X.rotary_embedding_llama(*tensors), expected)

    def on_cores(values, first=0):
        memory = row_of_cores(first, values.shape[1], (32, values.shape[3]))
        return tiled(values, device, ttnn.bfloat16, memory_config=memory)

    q, k = x[:1, :2, :5], x[1:, :2, :2]
    cos, sin = (angles[:, :, :4].transpose(1, 2) for angles in (cos, sin))
    matrices = on_cores(matrix.repeat(1, 4, 1, 1))
    angles = on_cores(cos[:, :2]), on_cores(sin[:, :2])
    expected = turned(q, cos[:, :2], sin[:, :2], matrix)
    assert_near(
        X.rotary_embedding_llama(on_cores(q), *angles, matrices, is_decode_mode=True), expected
    )
    results = X.rotary_embedding_llama_fused_qk(
        on_cores(q), on_cores(k, 2), on_cores(cos), on_cores(sin), matrices
    )
    assert_near(results[0], expected)
    assert_near(results[1], turned(k, cos[:, 2:], sin[:, 2:], matrix))


@narrow
@pytest.mark.parametrize(
    ("fill", "update"),
    [
        (ttnn.fill_cache, ttnn.update_cache),
        (ttnn.kv_cache.fill_cache_for_user_, ttnn.kv_cache.update_cache_for_token_),
    ],
)
def test_caches_change_in_place(device, fill, update, dtype):
    shapes = (3, 2, 96, 48), (1, 2, 64, 48), (1, 2, 32, 48)
    (cache, prompt, token), (expected, x, y) = several(device, *shapes, dtype=dtype)
    assert fill(cache, prompt, 1).buffer_address() == cache.buffer_address()
    update(cache, token, 17, batch_offset=4)
    expected[1, :, :64] = x
    expected[:, :, 17] = y[0, :, 4:7].transpose(0, 1)
    assert_all_equal([cache], [expected])
    part = X.nlp_kv_cache_load_slice(cache, seq_len_start=32, seq_len_end=96)
    assert part.memory_config() == row_of_cores(0, 6, (64, 64))
    assert_all_equal([part], [F.pad(expected[:, :, 32:], (0, 16))])
    with pytest.raises(RuntimeError, match="update index is 96"):
        update(cache, token, 96)


@narrow
def test_paged_caches(device, dtype):
    shapes = (6, 2, 32, 64), (6, 2, 32, 64), (1, 2, 64, 64), (1, 3, 2, 64)
    (keys, values, prompt, _), (k, v, x, y) = several(device, *shapes, dtype=dtype)
    first, second = (
        tiled(y, device, ttnn.bfloat16, memory_config=row_of_cores(at, 3, (32, 64)))
        for at in (0, 3)
    )
    table = ints(device, [[4, 0], [1, 5], [3, 2]])
    X.paged_fill_cache(keys, prompt, table, batch_idx_tensor=ints(device, [2]))
    k[3], k[2] = x[0].split(32, 1)
    options = {"update_idxs_tensor": ints(device, [33, -1, 2]), "page_table": table}
    X.paged_fused_update_cache(keys, first, values, second, **options)
    for cache in k, v:
        cache[0, :, 1], cache[3, :, 2] = y[0, 0], y[0, 2]
    assert_all_equal([keys, values], [k, v])

    with pytest.raises(RuntimeError, match="update index is 64"):
        X.paged_update_cache(
            keys, first, update_idxs_tensor=ints(device, [0, 1, 64]), page_table=table
        )
    assert_all_equal([keys], [k])

    shared, expected = random(device, 1, 2, 32, 64, dtype=dtype)
    X.paged_update_cache(shared, first, update_idxs=[7, 8, 9], share_cache=True)
    expected[0, :, 7:10] = y[0].transpose(0, 1)
    assert_all_equal([shared], [expected])


def test_filling_pages_from_another_format_warns(device):
    (cache, _), (x, values) = (
        random(device, 1, 1, 32, 32),
        random(device, 1, 1, 32, 32, dtype=ttnn.bfloat8_b),
    )
    with pytest.warns(tilework.PortabilityWarning, match="without converting"):
        assert_all_equal([X.paged_fill_cache(cache, x, ints(device, [[0]]))], [values])
