"""Reductions, scans and the ops that rank values."""

import pytest
import torch
from ttnn_support import assert_near, each_float, random, sharded, stored, tiled

import tilework
import ttnn

pytestmark = pytest.mark.filterwarnings("error::tilework.PortabilityWarning")


def row_major(values, device, dtype=None):
    return ttnn.from_torch(values, dtype, device=device)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "std", "var"])
@pytest.mark.parametrize("dim", [None, -1, (0, 2), [1, 3]])
def test_scaled_reductions(device, name, dim):
    tensor, values = random(device, 3, 2, 37, 45, dtype=ttnn.float32)
    op, scalar = getattr(ttnn, name), 1 if name in ("std", "var") else -1.5
    options = {"scalar": scalar, "correction": False}
    assert_near(op(tensor, dim, **options), op.golden_function(values, dim, **options))


def test_the_variance_is_accurate_for_a_large_mean_where_a_card_is_not(device):
    values = torch.randn(5, 300) + 1000
    with pytest.warns(tilework.PortabilityWarning, match="correction"):
        result = ttnn.var(tiled(values, device), -1, scalar=2)
    assert_near(result, (2 * values.double()).var(-1))


def test_scalars_and_empty_tensors(device):
    scalar, empty = tiled(torch.tensor(3.0), device), tiled(torch.zeros(2, 0), device)
    assert stored(ttnn.mean(scalar)).tolist() == 3
    assert stored(ttnn.std(scalar)).isnan()
    assert stored(ttnn.sum(empty, 1, True)).tolist() == [[0], [0]]
    assert stored(ttnn.var(empty, 1)).isnan().tolist() == [True, True]
    assert ttnn.max(empty, 0).shape == [0]
    assert stored(ttnn.cumsum(scalar, 0)).tolist() == 3
    assert [stored(part).tolist() for part in ttnn.sort(scalar)] == [3, 0]


def test_a_sum_after_exp_leaves_out_the_padding(device):
    tensor, values = random(device, 1, 10, dtype=ttnn.float32)
    assert_near(ttnn.sum(ttnn.exp(tensor), dim=1, keepdim=True), values.exp().sum(1, True))


def test_a_sharded_input_gives_a_sharded_sum(device):
    memory = sharded("WIDTH_SHARDED", 4, 1, (64, 32))
    tensor, values = random(device, 1, 1, 64, 128, memory_config=memory)
    result = ttnn.sum(tensor, 2, True)
    assert result.memory_config() == sharded("WIDTH_SHARDED", 4, 1, (32, 32))
    assert_near(result, values.sum(2, True))


def test_integers_never_pass_through_floats(device):
    values = torch.tensor([[2**24 + 1, 1, 1]], dtype=torch.int32)
    tensor = tiled(values, device)
    assert ttnn.to_torch(ttnn.cumsum(tensor, 1)).tolist() == values.cumsum(1).tolist()
    with pytest.warns(tilework.PortabilityWarning, match="no int32"):
        assert ttnn.to_torch(ttnn.sum(tensor)).item() == 2**24 + 3


@pytest.mark.parametrize(
    ("op", "shape", "dim"),
    [
        (ttnn.mean, (1, 1, 32, 2**16), 0),
        (ttnn.sort, (1, 2**11, 32, 32), 0),
        (ttnn.cumsum, (1, 1, 32, 2**16), 3),
        (ttnn.prod, (1, 1, 32, 2**16), 3),
    ],
)
def test_the_transposed_copy_of_a_composite_counts(device, op, shape, dim):
    """Moving the axis into or out of the tiles makes a copy that is mostly padding."""
    tensor = ttnn.empty(shape, ttnn.bfloat16, ttnn.TILE_LAYOUT, device, ttnn.L1_MEMORY_CONFIG)
    with pytest.raises(tilework.OutOfMemory, match="Not enough space"):
        op(tensor, dim)


@pytest.mark.parametrize("dim", [0, 2, -1])
def test_prod(device, dim):
    tensor, values = random(device, 3, 2, 5, 7, dtype=ttnn.float32)
    assert_near(ttnn.prod(tensor, dim, True), ttnn.prod.golden_function(values, dim, True))


def test_prod_of_everything_and_into_an_output(device):
    values = (1 + torch.randn(2, 1, 32, 32) / 64).bfloat16()
    tensor, output = tiled(values, device), tiled(values[:1], device)
    assert_near(ttnn.prod(tensor), values.double().prod())
    ttnn.prod(tensor, output, dims=[0])
    assert_near(output, values.float().prod(0, True))


def test_fast_reduce_nc_gives_the_padded_shape(device):
    tensor, values = random(device, 2, 3, 30, 40)
    result = ttnn.experimental.fast_reduce_nc(tensor, dims=[0, 1])
    assert_near(result, torch.nn.functional.pad(values.sum((0, 1), True), (0, 24, 0, 2)))
    assert device.num_program_cache_entries() == 2


@each_float
@pytest.mark.parametrize("name", ["cumsum", "cumprod", "moreh_cumsum", "moreh_cumsum_backward"])
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_scans(device, name, dim, dtype):
    tensor, values = random(device, 3, 35, 50, dtype=dtype)
    op = getattr(ttnn, name)
    assert_near(op(tensor, dim), op.golden_function(values, dim))


def test_a_scan_casts_first_and_fills_its_output(device):
    values = torch.tensor([[1.75, 2.75, 3.75]])
    out = tiled(torch.zeros(1, 3, dtype=torch.int32), device)
    ttnn.cumsum(tiled(values, device), 1, dtype=ttnn.int32, reverse_order=True, out=out)
    assert ttnn.to_torch(out).tolist() == [[6, 5, 3]]


def test_ema(device):
    tensor, values = random(device, 1, 2, 5, 70)
    assert_near(ttnn.ema(tensor, 0.25), ttnn.ema.golden_function(values, 0.25))


@pytest.mark.parametrize(("layout", "dim"), [(tiled, -1), (row_major, 2), (row_major, None)])
def test_argmax(device, layout, dim):
    values = torch.randint(9, (3, 5, 70)).bfloat16()
    result = ttnn.argmax(layout(values, device), dim)
    assert (result.dtype, result.layout) == (ttnn.uint32, ttnn.ROW_MAJOR_LAYOUT)
    assert ttnn.to_torch(result).tolist() == ttnn.argmax.golden_function(values, dim).tolist()


def test_sub_core_grids_are_checked(device):
    def columns(*xs):
        return ttnn.CoreRangeSet([ttnn.CoreRange((x, 0), (x, 3)) for x in xs])

    rows = row_major(torch.eye(4).bfloat16(), device)
    result = ttnn.argmax(rows, -1, sub_core_grids=columns(0, 2), use_multicore=True)
    assert ttnn.to_torch(result).tolist() == [0, 1, 2, 3]
    with pytest.raises(RuntimeError, match=r"ranges in sub_core_grids \(3\)"):
        ttnn.argmax(rows, -1, sub_core_grids=columns(0, 2, 4), use_multicore=True)
    with pytest.raises(RuntimeError, match=r"ranges in sub_core_grids \(2\)"):
        ttnn.topk(random(device, 1, 8192)[0], 1, sub_core_grids=columns(0, 2))
    with pytest.warns(tilework.PortabilityWarning, match="past the 8 by 8 cores"):
        ttnn.topk(random(device, 1, 64)[0], 1, sub_core_grids=columns(9))


def test_argmax_on_another_dim_warns(device):
    tensor, values = random(device, 40, 70)
    with pytest.warns(tilework.PortabilityWarning, match="last dim"):
        assert ttnn.to_torch(ttnn.argmax(tensor, 0)).tolist() == values.argmax(0).tolist()


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b])
@pytest.mark.parametrize(("dim", "descending"), [(-1, True), (-1, False), (1, True)])
def test_sort_and_topk(device, dim, descending, dtype):
    tensor, values = random(device, 2, 40, 150, dtype=dtype)
    expected = ttnn.sort.golden_function(values, dim, descending)
    for count, (result, indices) in (
        (values.shape[dim], ttnn.sort(tensor, dim, descending)),
        (5, ttnn.topk(tensor, 5, dim, descending)),
    ):
        assert_near(result, expected.values.narrow(dim, 0, count))
        assert indices.dtype == ttnn.uint16
        assert torch.equal(ttnn.to_torch(indices).long(), expected.indices.narrow(dim, 0, count))


def test_topk_of_long_rows(device):
    values = torch.zeros(1, 70000, dtype=torch.bfloat16)
    values[0, 69999], values[0, 7] = 2, 1
    assert ttnn.to_torch(ttnn.topk(tiled(values, device), 2)[1]).tolist() == [[69999, 7]]
    labels = tiled(torch.arange(8192, dtype=torch.int32)[None] + 100, device, ttnn.uint16)
    _, indices = ttnn.topk(tiled(values[:, :8192], device), 1, indices_tensor=labels)
    assert ttnn.to_torch(indices).tolist() == [[107]]


@pytest.mark.parametrize(
    "length, last_core, reads_labels",
    [(8960, None, True), (64128, None, False), (8192, (3, 3), True), (8192, (7, 1), False)],
)
def test_topk_reads_labels_only_where_cores_share_a_row(device, length, last_core, reads_labels):
    values = tiled((torch.arange(length) == 7)[None], device, ttnn.bfloat16)
    cores = last_core and ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), last_core)])

    def best(offset):
        labels = tiled(torch.arange(length, dtype=torch.int32)[None] + offset, device, ttnn.uint16)
        return stored(ttnn.topk(values, 1, sub_core_grids=cores, indices_tensor=labels)[1]).item()

    assert best(0) == 7
    if reads_labels:
        assert best(100) == 107
    else:
        with pytest.warns(tilework.PortabilityWarning, match="indices_tensor has no effect"):
            assert best(100) == 7


def test_moe(device):
    values = torch.stack([torch.randperm(64) / 16 for _ in range(32)]).reshape(1, 1, 32, 64)
    masks = [torch.where(torch.arange(n) < kept, 0, -torch.inf) for n, kept in ((64, 8), (32, 2))]
    masks = [mask.reshape(1, 1, 1, -1) for mask in masks]
    result = ttnn.moe(*(tiled(x, device, ttnn.bfloat16) for x in (values, *masks)), 32)
    assert_near(result, ttnn.moe.golden_function(values, *masks))


def test_sampling(device):
    values = torch.stack([torch.randperm(64) / 64 for _ in range(32)]).reshape(1, 1, 32, 64)
    labels = torch.arange(100, 164, dtype=torch.int32).expand(1, 1, 32, 64)

    def sample(k, p, **options):
        settings = [
            row_major(torch.full((32,), number), device, dtype)
            for number, dtype in ((k, ttnn.uint32), (p, ttnn.bfloat16), (1.0, ttnn.bfloat16))
        ]
        operands = tiled(values, device, ttnn.bfloat16), row_major(labels, device)
        return ttnn.to_torch(ttnn.sampling(*operands, *settings, **options)).flatten() - 100

    best = values[0, 0].topk(4).indices
    assert sample(32, 0.0).tolist() == sample(1, 1.0).tolist() == best[:, 0].tolist()
    assert (sample(4, 1.0, seed=3)[:, None] == best).any(1).all()
    assert torch.equal(sample(32, 1.0, seed=3), sample(32, 1.0, seed=3))
    assert not torch.equal(sample(32, 1.0), sample(32, 1.0))


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda x: ttnn.sum(x, 4), "out of range"),
        (lambda x: ttnn.var(x, 0), "too few elements"),
        (lambda x: ttnn.max(x[:, :0], 1), "non-zero size"),
        (lambda x: ttnn.prod(x, keepdim=True), "Not possible to keepdim"),
        (lambda x: ttnn.experimental.fast_reduce_nc(x, dims=[3]), "before the last two"),
        (lambda x: ttnn.cumsum(ttnn.to_layout(x, ttnn.ROW_MAJOR_LAYOUT), 1), "tilized"),
        (lambda x: ttnn.cumsum(x, 1, out=x[:, :1]), "Shape mismatch"),
        (lambda x: ttnn.ema(x[0], 0.5), "must be 4D"),
        (lambda x: ttnn.argmax(x, -1, use_multicore=True), "ROW_MAJOR"),
        (lambda x: ttnn.topk(ttnn.typecast(x, ttnn.float32)), "Unsupported data type"),
        (lambda x: ttnn.topk(x, 64, out=(x, x)), "UINT16 or UINT32"),
        (lambda x: ttnn.sort(x, out=(x,)), "the values and the indices"),
        (lambda x: ttnn.moe(x, x, x, 2), "K must be equal to 32"),
        (lambda x: ttnn.sampling(x, x, x, x, x), "input_indices_tensor must be"),
    ],
)
def test_refusals(device, call, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        call(random(device, 1, 2, 32, 64)[0])
