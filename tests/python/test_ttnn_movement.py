"""Data movement: values against PyTorch, then views, placement and refusals."""

import warnings

import pytest
import torch
import torch.nn.functional as F
from ttnn_support import assert_near, random, sharded, stored, tiled

import tilework
import ttnn

L1, DRAM = ttnn.L1_MEMORY_CONFIG, ttnn.DRAM_MEMORY_CONFIG
ROWS, TILES = ttnn.ROW_MAJOR_LAYOUT, ttnn.TILE_LAYOUT
each_layout = pytest.mark.parametrize("layout", [ROWS, TILES], ids=["rows", "tiles"])


def rows(values, device, dtype=None, **options):
    return ttnn.from_torch(values, dtype, device=device, **options)


def assert_same(tensor, expected):
    torch.testing.assert_close(stored(tensor), expected.float(), rtol=0, atol=0)


def ten_times(x):
    return [x] * 10


# The arguments after a tensor of [2, 1, 67, 80]; a callable makes the first argument from it.
MOVES = [
    ("reshape", (-1, 40)),
    ("reshape", (134, 80)),
    ("reshape", (5, 2, 67, 16)),
    ("squeeze",),
    ("squeeze", [0, -3]),
    ("unsqueeze", -1),
    ("unsqueeze", 3),
    ("view", (2, 67, 80)),
    *[("transpose", a, b) for a in range(3) for b in range(a + 1, 4)],
    ("permute", (3, 0, 2, 1)),
    ("slice", [1, 0, 32, 32], [2, 1, 67, 80]),
    ("slice", [0, 0, 5, -70], [2, 1, -1, 77]),
    ("pad", [(0, 2), (0, 30), (0, 17)], 3),
    ("pad", [(0, 3), (0, 1)], 3),
    *[("concat", ten_times, dim) for dim in range(4)],
    *[("stack", ten_times, dim) for dim in (0, -2, -1)],
    ("split", 33, -1),
    ("split", [1, 64, 2], 2),
    ("chunk", 3, 2),
    ("roll", [5, -33], [3, 2]),
    ("roll", 7),
    ("repeat", (2, 3, 1, 1)),
    ("repeat", (2, 2, 2, 3, 2)),
    ("expand", (-1, 3, 67, -1)),
    *[("repeat_interleave", 3, dim) for dim in range(4)],
    *[("repeat_interleave", times, -1) for times in (2, 32, 33)],
]
FORMATS = [
    (ttnn.bfloat16, ROWS),
    (ttnn.bfloat16, TILES),
    (ttnn.bfloat8_b, TILES),
    (ttnn.int32, TILES),
    (ttnn.uint8, TILES),
]


@pytest.mark.filterwarnings("ignore::tilework.PortabilityWarning")
@pytest.mark.parametrize(("dtype", "layout"), FORMATS, ids=lambda x: x.name)
@pytest.mark.parametrize("move", MOVES, ids=lambda move: move[0])
def test_moves_keep_values_and_format(device, move, dtype, layout):
    # Integers below 128 are exact in every format, whichever values share an exponent.
    values = torch.randint(0, 100, (2, 1, 67, 80), dtype=torch.int32)
    values = values + 2**30 if dtype == ttnn.int32 else values.float()
    tensor = ttnn.from_torch(values, dtype, layout=layout, device=device)
    name, *arguments = move
    first = arguments.pop(0) if arguments and callable(arguments[0]) else lambda x: x
    op = getattr(ttnn, name)
    results = op(first(tensor), *arguments)
    expected = ttnn.get_golden_function(op)(first(values), *arguments)
    if not isinstance(expected, list):
        results, expected = [results], [expected]
    joins_padding = name == "roll" or (
        name in ("concat", "stack")
        and arguments[0] % results[0].shape.rank >= results[0].shape.rank - 2
    )
    if joins_padding and dtype == ttnn.bfloat8_b:
        dtype = ttnn.bfloat16
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.layout) == (dtype, layout)
        assert torch.equal(ttnn.to_torch(result).to(values.dtype), wanted)


@each_layout
def test_repeats_at_the_highest_rank(device, layout):
    tensor, values = random(device, 2, 2, 1, 2, 1, 2, 3, 5, layout=layout)
    times = (2, 1, 2, 2, 1, 1, 2, 3)
    assert_same(ttnn.repeat(tensor, times), values.repeat(times))
    for dim in (0, 6, 7):
        assert_same(ttnn.repeat_interleave(tensor, 2, dim), values.repeat_interleave(2, dim))
    assert ttnn.repeat_interleave(tensor, 0, 1).shape[1] == 0


@each_layout
@pytest.mark.parametrize("on_device", [True, False])
def test_indexing(device, layout, on_device):
    tensor, values = random(device if on_device else None, 3, 40, 7, layout=layout)
    for key in (1, (..., slice(2, -1)), (-1, slice(3, 35)), (slice(1, 1), ...)):
        assert_same(tensor[key], values[key])
    if on_device:
        assert_same(tensor[::2, 3, ::3], values[::2, 3, ::3])
    for key, error in [(3, IndexError), ((0,) * 4, IndexError), (None, TypeError)]:
        with pytest.raises(error):
            tensor[key]


@pytest.mark.parametrize(
    ("layout", "before", "after", "is_view"),
    [
        (TILES, (2, 32, 40), (64, 40), True),
        (TILES, (2, 3, 5, 40), (6, 5, 40), True),
        (TILES, (2, 5, 40), (10, 40), False),
        (TILES, (64, 32), (32, 64), False),
        (ROWS, (2, 5, 40), (10, 40), True),
        (ROWS, (4, 8), (8, 4), False),
    ],
)
def test_reshape_is_a_view_where_upstreams_is(device, layout, before, after, is_view):
    tensor, _ = random(device, *before, layout=layout)
    assert (ttnn.reshape(tensor, after).buffer_address() == tensor.buffer_address()) == is_view
    assert ttnn.reshape(tensor, after, memory_config=L1).memory_config() == L1


def test_older_reshapes(device):
    tensor, values = random(device, 64, 32)
    assert_same(ttnn.reshape_on_device(tensor, 1, 1, -1, 64), values.reshape(1, 1, 32, 64))
    assert_same(ttnn.experimental.view(tensor, 2, 1, 32, 32), values.reshape(2, 1, 32, 32))
    assert_same(ttnn.unsqueeze_to_4D(tensor), values[None, None])
    assert_same(ttnn.reshape(tensor, (40, 32), (64, 32)), values[:40])
    with pytest.warns(tilework.PortabilityWarning, match="scrambles"):
        assert_same(ttnn.experimental.view(tensor, (32, 64)), values.reshape(32, 64))
    shards = rows(
        values.bfloat16(), device, memory_config=sharded("HEIGHT_SHARDED", 2, 1, [32, 32])
    )
    assert ttnn.experimental.view(shards, (32, 64)).memory_config().shard_spec.shape == [16, 64]


def test_padding_can_be_set_and_reached(device):
    tensor, values = random(device, 5, 7)
    turned = ttnn.transpose(tensor, 0, 1, pad_value=2)
    assert_same(turned[:32, :9], F.pad(values.T, (0, 4, 0, 25), value=2))
    assert_same(ttnn.reshape(turned, turned.padded_shape), F.pad(values.T, (0, 27, 0, 25), value=2))
    assert ttnn.pad(tensor, [(0, 1)], 1).buffer_address() == tensor.buffer_address()
    tensor, values = random(device, 1, 2, 3, 4, layout=ROWS)
    padded = ttnn.pad(tensor, [2, 2, 5, 8], [1, 0, 1, 3], 7)
    assert_same(padded, F.pad(values, (3, 1, 1, 1, 0, 0, 1, 0), value=7))


def test_placement_follows_upstream(device):
    tensor, _ = random(device, 1, 2, 32, 64, memory_config=L1)
    in_l1 = [ttnn.permute(tensor, (0, 2, 1, 3)), ttnn.repeat(tensor, (2, 1, 1, 1)), tensor[:, 1:]]
    in_l1.append(ttnn.repeat_interleave(tensor, 2, 3))
    in_dram = [ttnn.concat([tensor] * 2), ttnn.repeat_interleave(tensor, 2, 1)]
    assert [result.memory_config() for result in in_l1 + in_dram] == [L1] * 4 + [DRAM] * 2


def test_repeat_interleave_between_permutes_fits_only_in_dram(device):
    tensor, values = random(device, 1, 1, 32, 1024, memory_config=L1)
    turned = ttnn.repeat_interleave(ttnn.permute(tensor, (3, 0, 1, 2)), 48, 0)
    assert_same(ttnn.permute(turned, (1, 2, 3, 0)), values.repeat_interleave(48, 3))
    with pytest.raises(tilework.OutOfMemory):
        ttnn.to_memory_config(turned, L1)


def test_temporaries_of_an_unaligned_concat_count(device):
    """Both operands and their join fit L1. With their row-major copies they do not."""
    aligned = ttnn.empty((2048, 4096), ttnn.bfloat16, TILES, device, L1)
    assert ttnn.concat([aligned] * 2, memory_config=L1).shape == (4096, 4096)
    unaligned = ttnn.reshape(aligned, (2047, 4096), (2048, 4096))
    with pytest.raises(tilework.OutOfMemory):
        ttnn.concat([unaligned] * 2, memory_config=L1)


def test_programs_are_counted_once(device):
    tensor, _ = random(device, 64, 64)
    for _ in range(2):
        tensor[32:], tensor[1:]
    assert device.num_program_cache_entries() == 1 + 3
    device.set_program_cache_misses_allowed(False)
    tensor[32:]
    with pytest.raises(RuntimeError, match="cache miss"):
        tensor[:32]


def test_sharded_moves(device):
    by_height = sharded("HEIGHT_SHARDED", 2, 1, [64, 32])
    tensor, values = random(device, 1, 2, 64, 32, layout=ROWS, memory_config=by_height)
    turned = ttnn.permute(tensor, (0, 3, 1, 2))
    assert_same(turned, values.permute(0, 3, 1, 2))
    assert turned.memory_config().shard_spec.shape == [32, 64]
    padded = ttnn.pad(tensor, [(1, 1), (8, 0)], 0)
    assert_same(padded, F.pad(values, (8, 0, 1, 1)))
    assert padded.memory_config().shard_spec.shape == [66, 40]
    wide = sharded("HEIGHT_SHARDED", 2, 1, [64, 64])
    joined = ttnn.concat([tensor, tensor], -1, groups=4, memory_config=wide)
    assert_same(joined, ttnn.get_golden_function(ttnn.concat)([values, values], -1, groups=4))
    with pytest.raises(RuntimeError, match="same memory layout"):
        ttnn.concat([tensor, tensor], -1)


@pytest.mark.parametrize(("dtype", "layout"), FORMATS[:3], ids=lambda x: x.name)
def test_slice_write_changes_only_its_box(device, dtype, layout):
    whole, part = torch.randint(0, 99, (3, 40, 50)).float(), torch.randint(0, 99, (2, 7, 9)).float()
    target = ttnn.from_torch(whole, dtype, layout=layout, device=device)
    source = ttnn.from_torch(part, dtype, layout=layout, device=device)
    ttnn.slice_write(source, target, [1, 30, 3], [3, 37, 21], [1, 1, 2])
    whole[1:, 30:37, 3:21:2] = part
    assert_same(target, whole)


def test_padded_slices_write_back(device):
    tensor, values = random(device, 2, 6, 5, 12, layout=ROWS)
    box = [0, 1, 0, 0], [2, 5, 4, 12], [1, 1, 1, 1]
    memory = sharded("HEIGHT_SHARDED", 2, 1, [16, 16])
    piece = ttnn.padded_slice(tensor, *box, memory_config=memory)
    assert_same(piece, F.pad(values[:, 1:5, :4].reshape(1, 1, 32, 12), (0, 4)))
    target, expected = random(device, 2, 6, 5, 12, layout=ROWS)
    expected[:, 1:5, :4] = values[:, 1:5, :4]
    assert_same(ttnn.slice_write(piece, target, *box), expected)


@each_layout
def test_slice_takes_bounds_from_tensors(device, layout):
    tensor, values = random(device, 128, 40, layout=layout)
    starts, ends = rows(torch.tensor([64, 0]), device), rows(torch.tensor([96, 40]), device)
    assert_same(ttnn.slice(tensor, starts, ends, slice_dim=0, num_devices=4), values[64:96])


def test_results_go_into_given_tensors(device):
    tensor, values = random(device, 1, 40)
    whole, part = random(device, 35, 40)[0], random(device, 1, 8)[0]
    ttnn.experimental.broadcast_to(tensor, [35, 40], output=whole)
    ttnn.slice(tensor, [0, 32], [1, 40], output_tensor=part)
    assert_same(whole, values.expand(35, 40))
    assert_same(part, values[:, 32:])


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_gather_and_scatter(device, dim):
    tensor, values = random(device, 4, 35, 40)
    source, updates = random(device, 4, 34, 39)
    places = torch.rand(4, 35, 40).argsort(dim)[:3, :33, :37]
    index = tiled(places, device, ttnn.uint16)
    assert_same(ttnn.gather(tensor, dim, index), values.gather(dim, places))
    assert_same(ttnn.scatter(tensor, dim, index, source), values.scatter(dim, places, updates))


def test_ops_that_take_lists_of_indexes(device):
    places = torch.tensor([[4, 0, 2], [1, 3, 2]])
    tensor, values = random(device, 2, 5, 40)
    source, updates = random(device, 2, 3, 40)
    index = tiled(places, device, ttnn.uint32)
    flat, flat_values = random(device, 5, 2, 3, 4, layout=ROWS)
    batches, batch_values = random(device, 3, 2, 3, 4, layout=ROWS)
    ids = rows(places[0], device)
    for op, arguments, references in [
        (ttnn.tosa_gather, (tensor, index), (values, places)),
        (ttnn.tosa_scatter, (tensor, index, source), (values, places, updates)),
        (ttnn.index_fill, (tensor, 1, ids, 2.5), (values, 1, places[0], 2.5)),
        (ttnn.indexed_fill, (ids, flat, batches), (places[0], flat_values, batch_values)),
    ]:
        assert_same(op(*arguments), ttnn.get_golden_function(op)(*references))
    count, found = ttnn.nonzero(rows(torch.tensor([[[[0, 4, 0, 2.0]]]]), device))
    assert (stored(count)[0, 0, 0, 0], stored(found).flatten().tolist()) == (2, [1, 3, 0, 0])


@each_layout
@pytest.mark.parametrize("index_layout", [ROWS, TILES])
@pytest.mark.parametrize("index_dtype", [ttnn.uint32, ttnn.bfloat16])
@pytest.mark.parametrize("shape", [(7,), (2, 32)])
def test_embedding(device, layout, index_layout, index_dtype, shape):
    table, weights = random(device, 50, 64, layout=layout)
    tokens = torch.randint(0, 50, shape)
    index = ttnn.from_torch(tokens, index_dtype, layout=index_layout, device=device)
    result = ttnn.embedding(index, table, padding_idx=3)
    assert result.layout == layout
    assert_same(result, weights[tokens])
    narrow = ttnn.embedding(index, table, layout=TILES, dtype=ttnn.bfloat8_b)
    assert narrow.dtype == ttnn.bfloat8_b
    assert_near(narrow, weights[tokens])


def test_embedding_gradient_sums_repeated_tokens(device):
    tokens = torch.randint(0, 10, (2, 32))
    table, weights = random(device, 40, 64)
    gradient, upstream = random(device, 1, 1, 64, 64)
    F.embedding(tokens, weights.requires_grad_()).backward(upstream.reshape(2, 32, 64))
    assert_near(ttnn.embedding_bw(rows(tokens, device), table, gradient), weights.grad[None, None])


def nines(x, layout=TILES, dtype=ttnn.uint32):
    return ttnn.from_torch(torch.full((4, 4), 9), dtype, layout=layout, device=x.device())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ttnn.reshape(x, (-1, -1)), "Only one dimension"),
        (lambda x: ttnn.view(x, (6, 4)), "last dimension can not change"),
        (lambda x: ttnn.squeeze(x, [0, -2]), "multiple times"),
        (lambda x: ttnn.unsqueeze(x, 3), "range"),
        (lambda x: ttnn.pad(x, [(1, 0)], 0), "front padding"),
        (lambda x: ttnn.concat([x, x], groups=2), "height-sharded"),
        (lambda x: ttnn.split(x, [1, 1]), "sum to at least"),
        (lambda x: ttnn.split(x, 0), "greater than 0"),
        (lambda x: ttnn.roll(x, [1, 2], [0]), "same length"),
        (lambda x: ttnn.slice_write(x, x, [0, 0], [2, 2], [1, 1]), "should match"),
        (lambda x: ttnn.repeat_interleave(x, 2**32 - 1, 1), "Out of Memory"),
        (lambda x: ttnn.gather(x, 1, nines(x)), "out of range"),
        (lambda x: ttnn.gather(x, 1, nines(x, ROWS)), "tilized"),
        (lambda x: ttnn.scatter(x, 0, nines(x), x), "out of range"),
        (lambda x: ttnn.embedding(nines(x), x), "out of range"),
        (lambda x: ttnn.embedding(nines(x, dtype=ttnn.int32), x), "UINT32 or BFLOAT16"),
        (
            lambda x: ttnn.embedding(x, x, embeddings_type=ttnn.EmbeddingsType.BINARY),
            "2 embeddings",
        ),
    ],
)
def test_refusals(device, call, message):
    with pytest.raises(RuntimeError, match=message):
        call(random(device, 4, 6)[0])


def test_a_cards_faults_are_warned_of_and_not_copied(device):
    values = torch.tensor([[1 + 2**-20, 3.0]])
    with pytest.warns(tilework.PortabilityWarning, match="through bfloat16"):
        result = ttnn.repeat_interleave(tiled(values, device), 2, 1)
    assert_same(result, values.repeat_interleave(2, 1))
    with pytest.warns(tilework.PortabilityWarning, match="would refuse 0:99"):
        assert_same(tiled(values, device)[:, :99], values)
    tensor, wide = random(device, 1, 1, 64, 96)
    with pytest.warns(tilework.PortabilityWarning, match="halves"):
        assert_same(ttnn.split(tensor, [32, 64], 3)[1], wide[..., 32:])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ttnn.repeat_interleave(tiled(values.bfloat16(), device), 2, 1)


def test_reshape_on_the_host_turns_rows_into_padding(device):
    values = torch.randn(1, 4, 32, 64).bfloat16()
    fewer = ttnn.reshape(tiled(values, None), ttnn.Shape([1, 4, 8, 64]))
    assert fewer.padded_shape == values.shape
    assert torch.equal(ttnn.to_torch(ttnn.to_device(fewer, device)), values[:, :, :8])
    with pytest.raises(RuntimeError, match="different volumes"):
        ttnn.reshape(tiled(values, device), ttnn.Shape([1, 4, 8, 64]))


def test_concat_converts_interleaved_tensors_to_one_layout(device):
    rows, blocks = {"layout": ttnn.ROW_MAJOR_LAYOUT}, {"dtype": ttnn.bfloat8_b}
    for first, (width, second), layout in [
        (rows, (64, blocks), ttnn.ROW_MAJOR_LAYOUT),
        ({}, (64, rows), ttnn.TILE_LAYOUT),
        (blocks, (16, rows), ttnn.ROW_MAJOR_LAYOUT),
    ]:
        a, x = random(device, 1, 1, 32, 32, **first)
        b, y = random(device, 1, 1, 32, width, **second)
        result = ttnn.concat([a, b], -1)
        assert (result.layout, result.dtype) == (layout, ttnn.bfloat16)
        assert torch.equal(stored(result), torch.cat([x, y], -1))
    for first, second, height in (blocks, rows, 32), (rows, {}, 20):
        tensors = [random(device, 1, 1, height, 32, **options)[0] for options in (first, second)]
        with pytest.raises(RuntimeError, match="same dtypes and layouts"):
            ttnn.concat(tensors, -1)


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b])
def test_concat_across_tile_padding_gives_bfloat16(device, dtype):
    a, x = random(device, 1, 4, 40, dtype=dtype)
    b, y = random(device, 1, 80, 40, dtype=ttnn.bfloat8_b)
    result = ttnn.concat([a, b], 1)
    assert (result.layout, result.dtype) == (ttnn.TILE_LAYOUT, ttnn.bfloat16)
    assert torch.equal(stored(result), torch.cat([x, y], 1))
