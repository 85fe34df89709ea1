"""Making, printing, padding, converting, sharding and moving tensors."""

import numpy
import pytest
import torch
from ttnn_support import assert_near, random, sharded, stored, tiled

import tilework
import ttnn

ROWS, TILES = ttnn.ROW_MAJOR_LAYOUT, ttnn.TILE_LAYOUT
L1, DRAM = ttnn.L1_MEMORY_CONFIG, ttnn.DRAM_MEMORY_CONFIG
BY_HEIGHT = ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.ShardOrientation.ROW_MAJOR
DTYPES = [dtype for dtype in ttnn.DataType if dtype is not ttnn.DataType.INVALID]

pytestmark = pytest.mark.filterwarnings("error::tilework.PortabilityWarning")


def padded(values, shape, value):
    result = torch.full(shape, value, dtype=values.dtype)
    result[tuple(slice(size) for size in values.shape)] = values
    return result


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("shape", [(), (5,), (2, 0, 3), (2, 33, 17), (1, 2, 1, 2, 1, 1, 3, 2)])
def test_every_dtype_and_rank_goes_there_and_back(device, dtype, shape):
    values = torch.randint(0, 8, shape)
    flat = values.flatten().tolist()
    for tensor in (
        ttnn.Tensor(values, dtype, device, TILES),
        ttnn.Tensor(values.numpy(), dtype).to(TILES).to(device, L1),
        ttnn.Tensor(flat, shape, dtype, TILES, device, L1),
        ttnn.to_dtype(ttnn.Tensor(flat, shape, ttnn.float32, ROWS), dtype),
    ):
        assert (tensor.dtype, tensor.shape) == (dtype, shape)
        assert tensor.to_list() == ttnn.Tensor(tensor).cpu().to(ROWS).to_list() == values.tolist()


def test_numbers_come_out_as_they_are(device):
    assert ttnn.from_buffer([2**32 - 1], [1, 1], ttnn.uint32, device).item() == 2**32 - 1
    array = numpy.arange(6, dtype=numpy.int32).reshape(2, 3)[::-1]
    assert numpy.array_equal(ttnn.Tensor(array).to_numpy(), array)
    with pytest.raises(RuntimeError, match="exactly one element"):
        ttnn.Tensor(array).item()
    with pytest.raises(RuntimeError, match="size is 2 different from shape volume 3"):
        ttnn.from_buffer([1, 2], [3], ttnn.int32, device)


def test_printing(device):
    tensor = tiled(torch.arange(10.0).reshape(2, 5), device)
    ending = ", shape=Shape([2, 5]), dtype=DataType::FLOAT32, layout=Layout::TILE)"
    assert str(tensor) == (
        "ttnn.Tensor([[ 0.0000,  1.0000,  ...,  3.0000,  4.0000],\n"
        "             [ 5.0000,  6.0000,  ...,  8.0000,  9.0000]]" + ending
    )
    assert str(ttnn.Tensor(torch.tensor([1e-3, 5]))).startswith("ttnn.Tensor([ 1.0000e-03,  5.0")
    try:
        ttnn.set_printoptions(profile="full", sci_mode=True, precision=1)
        assert "[[ 0.0e+00,  1.0e+00,  2.0e+00," in str(tensor)
        ttnn.set_printoptions(profile="empty")
        assert str(tensor) == "ttnn.Tensor(..." + ending
    finally:
        ttnn.set_printoptions(profile="short")
    ttnn.deallocate(tensor)
    assert str(tensor) == "ttnn.Tensor(<buffer is not allocated>" + ending
    with pytest.raises(ValueError, match="empty, short, full"):
        ttnn.set_printoptions(profile="long")


def test_padding_travels_with_a_tensor_and_stays_out_of_its_values(device):
    values = torch.randn(2, 5, 7)
    whole = padded(values, (3, 64, 32), 9)
    host = ttnn.Tensor(values).pad([3, 64, 32], [0, 0, 0], 9)
    tensor = host.to(TILES).to(device)
    for holder in (host, tensor, ttnn.untilize(tensor), ttnn.clone(tensor).cpu().to(ROWS)):
        assert holder.shape == values.shape
        assert torch.equal(holder.to_torch(), values)
        assert torch.equal(holder.to_torch_with_padded_shape(), whole)
    assert_near(tensor + tensor, 2 * values)
    assert torch.equal(stored(ttnn.reshape(tensor, [1, 2, 5, 7]))[0], values)
    assert torch.equal(stored(ttnn.reshape(tensor, [3, 6, 8], [3, 64, 32])), whole[:, :6, :8])
    assert torch.equal(host.unpad([1, 2, 3], [3, 6, 9]).to_torch(), whole[1:, 2:6, 3:9])
    in_tiles = ttnn.Tensor(values).pad_to_tile(9)
    assert torch.equal(in_tiles.unpad_from_tile([2, 6, 7]).to_torch(), whole[:2, :6, :7])
    with pytest.warns(tilework.PortabilityWarning, match="a card computes on padding"):
        moved = ttnn.Tensor(values).pad([2, 6, 9], [0, 1, 2], 0)
    assert torch.equal(moved.unpad([0, 1, 2], [2, 6, 9]).to_torch(), values)


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32, ttnn.int32, ttnn.bfloat8_b])
def test_ops_that_set_and_cut_padding(device, dtype):
    values = torch.randint(-9, 9, (1, 2, 33, 20)).float()
    whole = padded(values, (1, 2, 64, 32), 3)
    rows = ttnn.from_torch(values, ttnn.bfloat16 if "B" in dtype.name else dtype, device=device)
    zeros = ttnn.tilize_with_zero_padding(rows, output_dtype=dtype)
    assert torch.equal(zeros.to_torch_with_padded_shape().float(), padded(values, whole.shape, 0))
    for tensor in (
        ttnn.tilize_with_val_padding(rows, whole.shape, 3, dtype=dtype),
        ttnn.fill_implicit_tile_padding(zeros, 3),
        tiled(values, device, dtype, pad_value=3),
        ttnn.format_input_tensor(rows, device, ttnn.pad_to_tile_shape(rows.shape), 3, TILES),
    ):
        assert torch.equal(tensor.to_torch_with_padded_shape().float(), whole)
        part = ttnn.untilize_with_unpadding(tensor, [0, 0, 34, 21])
        assert torch.equal(stored(part), whole[:, :1, :35, :22])
        back = ttnn.format_output_tensor(tensor, values.shape, device, TILES)
        assert (back.layout, back.padded_shape) == (ROWS, values.shape)


def test_shards_of_every_kind_keep_values(device):
    tensor, values = random(device, 1, 1, 96, 64)
    short = ttnn.interleaved_to_sharded(tensor, ttnn.CoreCoord(8, 8), [64, 64], *BY_HEIGHT)
    assert short.memory_config() == sharded("HEIGHT_SHARDED", 2, 1, [64, 64])
    idle = ttnn.reshard(short, sharded("BLOCK_SHARDED", 4, 4, [32, 32]))
    wide = ttnn.to_memory_config(idle, sharded("WIDTH_SHARDED", 2, 1, [96, 32]))
    rows = ttnn.untilize(short)
    narrow = ttnn.sharded_to_interleaved(wide, L1, ttnn.bfloat8_b)
    for holder in (short, idle, wide, rows, ttnn.tilize(rows)):
        assert torch.equal(stored(holder), values)
    assert (narrow.dtype, narrow.memory_config()) == (ttnn.bfloat8_b, L1)
    assert_near(narrow, values)


def test_slices_go_to_shards_and_back(device):
    tensor, values = random(device, 1, 2, 64, 32)
    cache = ttnn.zeros_like(tensor)
    for index in (0, 1):
        part = ttnn.interleaved_to_sharded_partial(tensor, (4, 1), [32, 32], 2, index, *BY_HEIGHT)
        band = ttnn.interleaved_to_sharded_partial.golden_function(values, None, None, 2, index)
        assert torch.equal(stored(part), band)
        merge = ttnn.sharded_to_interleaved_partial
        expected = merge.golden_function(band, stored(cache), 2, 1 - index)
        assert torch.equal(stored(merge(part, cache, 2, 1 - index)), expected)
    assert torch.equal(stored(cache), values.flip(1))


def test_converting_shards_needs_room_for_both_formats(device):
    tensor = ttnn.empty([1024, 352], ttnn.float32, TILES, device)
    config = sharded("HEIGHT_SHARDED", 1, 1, [1024, 352])
    with pytest.warns(tilework.PortabilityWarning, match=f"need {352 * 4096} B"):
        ttnn.interleaved_to_sharded(tensor, config, ttnn.bfloat16)


def test_out_of_memory_counts_only_the_cores_with_data(device):
    config = sharded("HEIGHT_SHARDED", 8, 1, [1024, 1024])
    with pytest.raises(tilework.OutOfMemory, match=f"allocate {2**22} B L1 buffer across 2 banks"):
        ttnn.empty([2048, 1024], ttnn.bfloat16, TILES, device, config)


@pytest.mark.parametrize("op", [ttnn.move, ttnn.reallocate])
def test_moving_closes_a_gap(device, op):
    gap, _ = random(device, 32, 32, memory_config=L1)
    tensor, values = random(device, 320, 320, memory_config=L1)
    address, view = tensor.buffer_address(), ttnn.Tensor(tensor)
    ttnn.deallocate(gap)
    assert op(tensor).buffer_address() == address  # a view holds it
    view.deallocate()
    moved = op(tensor)
    assert (moved.buffer_address(), tensor.is_allocated()) == (address + 2048, False)
    far = op(moved, memory_config=DRAM)
    assert (far.memory_config(), moved.is_allocated()) == (DRAM, False)
    assert torch.equal(stored(far), values)


def test_copies(device):
    tensor, values = random(device, 3, 40, dtype=ttnn.float32)
    into = [ttnn.allocate_tensor_on_device([3, 40], ttnn.bfloat16, TILES, device) for _ in range(2)]
    ttnn.copy(tensor, into[0])
    ttnn.assign(tensor, into[1])
    for result in (
        *into,
        ttnn.assign(tensor, memory_config=L1, dtype=ttnn.bfloat16),
        ttnn.clone(tensor, dtype=ttnn.bfloat16),
        ttnn.experimental.typecast(tensor, ttnn.bfloat16),
        ttnn.typecast(tensor, ttnn.float32, ttnn.bfloat16),
    ):
        assert torch.equal(result.to_torch(), values.bfloat16())

    host = ttnn.allocate_tensor_on_host(tensor.spec, device)
    other = ttnn.allocate_tensor_on_device(tensor.spec, device)
    ttnn.copy_device_to_host_tensor(tensor, host)
    ttnn.copy_host_to_device_tensor(host, other)
    assert torch.equal(stored(other), values)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([-3.5, 2.9, 70000.0], ttnn.uint16, [0, 2, 65535]),
        ([-3.5, 2.9, 3e9], ttnn.uint32, [0, 2, 3_000_000_000]),
        ([-3.5, 2.9, 70000.0], ttnn.int32, [-3, 2, 70000]),
        ([-3, 2, 70000], ttnn.uint16, [0, 2, 65535]),
    ],
)
def test_casts_to_integers(device, values, dtype, expected):
    source = torch.tensor(values)
    tensor = tiled(source, device, None if source.is_floating_point() else ttnn.int32)
    assert ttnn.typecast(tensor, dtype).to_list() == expected
    golden = ttnn.get_golden_function(ttnn.typecast)(source, dtype)
    assert torch.equal(golden, torch.tensor(expected).int())


def test_creation_follows_a_model(device):
    model, _ = random(device, 2, 3, 5, memory_config=L1)
    for tensor, value in (
        (ttnn.zeros_like(model), 0),
        (ttnn.ones_like(model), 1),
        (ttnn.full_like(model, -2.5), -2.5),
        (ttnn.moreh_full([2, 3, 5], 4, model), 4),
        (ttnn.moreh_full_like(model, 5), 5),
    ):
        assert tensor.spec == model.spec
        assert torch.equal(stored(tensor), torch.full((2, 3, 5), float(value)))
    assert ttnn.full_like(model, -2.5, ttnn.int32).to_list()[1][2] == [-2] * 5
    ttnn.zeros_like(model, optional_tensor=model)
    assert not stored(model).any()
    assert ttnn.empty_like(model).spec == ttnn.TensorSpec([2, 3, 5], ttnn.bfloat16, ROWS)
    assert ttnn.fill_rm(1, 1, 2, 3, 1, 2, model, 7, 4).to_list() == [[[[7, 7, 4], [4, 4, 4]]]]
    assert ttnn.fill_ones_rm(1, 1, 2, 2, 2, 1, model).to_list() == [[[[1, 0], [1, 0]]]]


@pytest.mark.parametrize("bounds", [(0,), (2500,), (-7, 4000, 3), (2**24 + 9, 2**24, -2)])
@pytest.mark.parametrize("layout", [ROWS, TILES])
def test_arange(device, bounds, layout):
    tensor = ttnn.arange(*bounds, dtype=ttnn.int32, device=device, layout=layout)
    assert tensor.to_list() == list(range(*bounds))


REFUSALS = {
    "Step must be nonzero": lambda *_: ttnn.arange(0, 4, 0),
    "Step direction": lambda *_: ttnn.arange(4, 0, 1),
    "does not fit uint16": lambda *_: ttnn.arange(-1, 4, dtype=ttnn.uint16),
    "only tilize row major": lambda tiles, _: ttnn.tilize(tiles),
    "divisible by TILE_HW": lambda _, rows: ttnn.tilize(rows),
    "divisible by tile size": lambda _, rows: ttnn.tilize_with_val_padding(rows, [64, 40], 0),
    "greater than or equal": lambda _, rows: ttnn.tilize_with_val_padding(rows, [32, 32], 0),
    "only untilize tile major": lambda _, rows: ttnn.untilize(rows),
    "within the padded shape": lambda tiles, _: ttnn.untilize_with_unpadding(tiles, [64, 0]),
    "Only tile layout supports dtype": lambda _, rows: ttnn.clone(rows, dtype=ttnn.float32),
    "must equal those of the destination": ttnn.copy,
    "different page config": lambda a, b: ttnn.copy_host_to_device_tensor(a.cpu(), b),
    "only supports host tensors": lambda tiles, _: ttnn.to_dtype(tiles, ttnn.float32),
    "must be sharded": lambda tiles, _: ttnn.reshard(tiles, L1),
    "must match physical width": lambda tiles, _: ttnn.to_memory_config(
        tiles, sharded("HEIGHT_SHARDED", 2, 1, [32, 64])
    ),
    "must match physical height": lambda tiles, _: ttnn.to_memory_config(
        tiles, sharded("WIDTH_SHARDED", 1, 1, [96, 32])
    ),
    "aligned to 16B": lambda _, rows: ttnn.interleaved_to_sharded(
        rows, (2, 1), [20, 20], *BY_HEIGHT
    ),
    "greater than total number": lambda tiles, _: ttnn.interleaved_to_sharded(
        tiles, (1, 1), [32, 32], *BY_HEIGHT
    ),
    "no slice 2 among 2": lambda tiles, _: ttnn.interleaved_to_sharded_partial(
        tiles, (1, 1), [32, 32], 2, 2, *BY_HEIGHT
    ),
}


@pytest.mark.parametrize("phrase", REFUSALS)
def test_refusals(device, phrase):
    tiles, rows = (random(device, 40, 20, layout=layout)[0] for layout in (TILES, ROWS))
    with pytest.raises(RuntimeError, match=phrase):
        REFUSALS[phrase](tiles, rows)


def test_general_ops_do_with_a_warning_what_a_card_refuses(device):
    rows, values = random(device, 40, 20, layout=ROWS)
    with pytest.warns(tilework.PortabilityWarning, match="a card refuses this: Shard page size"):
        result = ttnn.to_memory_config(rows, sharded("HEIGHT_SHARDED", 2, 1, [20, 20]))
    assert torch.equal(stored(result), values)
    with pytest.warns(tilework.PortabilityWarning, match="requires input to be on Device"):
        assert torch.equal(ttnn.typecast(rows.cpu(), ttnn.float32).to_torch(), values)
