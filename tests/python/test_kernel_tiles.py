"""The compute API against PyTorch. One kernel has every op, each behind a run-time argument."""

import pytest
import torch
from kernel_support import COMPUTE, READER, WRITER, cb, kernel, run, tiled
from kernel_support import kernel_settings as kernel_settings
from torch.nn import functional

import ttnn

READ = """
void kernel_main() {
    for (uint32_t cb = 0; cb < 2; cb++) {
        InterleavedAddrGenFast<true> input = {
            get_common_arg_val<uint32_t>(cb), uint32_t(get_tile_size(cb)), get_dataformat(cb)};
        for (uint32_t tile = 0; tile < 2; tile++)
            noc_async_read_tile(tile, input, get_write_ptr(cb) + tile * input.page_size);
        noc_async_read_barrier();
        cb_push_back(cb, 2);
    }
}
"""
WRITE = """
void kernel_main() {
    InterleavedAddrGen<true> output = {get_common_arg_val<uint32_t>(0), get_tile_size(16)};
    cb_wait_front(16, 2);
    for (uint32_t tile = 0; tile < 2; tile++)
        noc_async_write_tile(tile, output, get_read_ptr(16) + tile * output.page_size);
    noc_async_write_barrier();
}
"""
HALF, TWO = "0x3F000000", "0x40000000"


def first(values, rows=32, columns=32):
    """A tile that is zero outside its first rows and columns."""
    return functional.pad(values.reshape(rows, columns), (0, 32 - columns, 0, 32 - rows))


def cut(values, bits):
    return (values.view(torch.int32) & -(1 << 23 - bits)).view(torch.float32)


def in_faces(tile):
    return tile.reshape(2, 16, 2, 16).transpose(1, 2).flatten()


# Each makes register 0 from tile t of circular buffers 0 and 1.
ON_THE_MATRIX_UNIT = {
    "add_tiles(0, 1, t, t, 0)": torch.add,
    "sub_tiles(0, 1, t, t, 0)": torch.sub,
    "mul_tiles(0, 1, t, t, 0)": torch.mul,
    "add_tiles_init(0, 1, true); copy_tile(0, t, 0); add_tiles(0, 1, t, t, 0)": (
        lambda a, b: 2 * a + b
    ),
    "add_tiles_bcast_rows(0, 1, t, t, 0)": lambda a, b: a + b[:1],
    "sub_tiles_bcast_cols(0, 1, t, t, 0)": lambda a, b: a - b[:, :1],
    "mul_tiles_bcast<BroadcastType::SCALAR>(0, 1, t, t, 0)": lambda a, b: a * b[0, 0],
    "unary_bcast<BroadcastType::COL>(0, t, 0)": lambda a, b: a[:, :1].expand(32, 32),
    "copy_tile(0, t, 0); binary_dest_reuse_tiles<ELWSUB, "
    "EltwiseBinaryReuseDestType::DEST_TO_SRCB>(1, t, 0)": lambda a, b: b - a,
    "transpose_wh_tile(0, t, 0)": lambda a, b: a.T,
    "matmul_tiles(0, 1, t, t, 0, false)": torch.matmul,
    "matmul_tiles(0, 1, t, t, 0, 0); matmul_tiles(1, 0, t, t, 0, 0)": lambda a, b: a @ b + b @ a,
    "mm_init(0, 1, 16, 1); matmul_tiles(0, 1, t, t, 0, true)": lambda a, b: a @ b.T,
    "reduce_tile(0, 1, t, t, 0)": lambda a, b: first(a.sum(1) * b[0, 0], columns=1),
    "reduce_tile(0, 1, t, t, 0); reduce_tile(1, 1, t, t, 0)": (
        lambda a, b: first((a + b).sum(1) * b[0, 0], columns=1)
    ),
    "reduce_tile<PoolType::MAX, REDUCE_COL>(0, 1, t, t, 0)": (
        lambda a, b: first(a.amax(0) * b[0, 0], rows=1)
    ),
    "reduce_tile<PoolType::SUM, REDUCE_SCALAR>(0, 1, t, t, 0)": (
        lambda a, b: first(a.sum() * b[0, 0] ** 2, 1, 1)
    ),
    "llk_pack_relu_config(ReluType::ZERO_RELU); copy_tile(0, t, 0)": lambda a, b: a.relu(),
}
# Before these, the tiles are copied to registers 0 and 1.
ON_THE_VECTOR_UNIT = {
    **{
        f"{name}_tile_init(); {name}_tile(0)": lambda a, b, name=name: getattr(torch, name)(a)
        for name in ("exp", "abs", "negative", "square", "sin", "tanh", "erf", "sigmoid", "floor")
    },
    "gelu_tile<false>(0)": lambda a, b: functional.gelu(a),
    "recip_tile(0, VectorMode::C)": lambda a, b: torch.cat([1 / a[:, :16], a[:, 16:]], 1),
    "exp_tile<true, true, true>(0, VectorMode::R, 0x3F00)": (
        lambda a, b: torch.cat([(a[:16] / 2).exp(), a[16:]])
    ),
    "gtz_tile(0)": lambda a, b: (a > 0).float(),
    "power_tile(0, 3)": lambda a, b: a**3,
    f"rsub_unary_tile(0, {TWO})": lambda a, b: 2 - a,
    f"relu_max_tile(0, {HALF})": lambda a, b: a.clamp(0, 0.5),
    f"leaky_relu_tile(0, {HALF})": lambda a, b: functional.leaky_relu(a, 0.5),
    f"softplus_tile(0, {TWO}, {HALF}, {TWO})": lambda a, b: functional.softplus(a, 2, 2),
    "fill_tile(0, 1.5f)": lambda a, b: torch.full_like(a, 1.5),
    "div_binary_tile(0, 1, 0)": torch.div,
    "rsub_binary_tile(0, 1, 0)": lambda a, b: b - a,
    "max_tile(0, 1)": torch.maximum,
    "typecast_tile<0, 8>(0); add_unary_tile_int32(0, -3); typecast_tile<8, 0>(0)": (
        lambda a, b: a.trunc() - 3
    ),
}
STEPS = ON_THE_MATRIX_UNIT | {
    f"copy_tile(0, t, 0); copy_tile(1, t, 1); {code}": expected
    for code, expected in ON_THE_VECTOR_UNIT.items()
}

# These fill both tiles of circular buffer 16 themselves.
TILIZE, UNTILIZE = "tilize_block(0, 2, 16)", "untilize_block(0, 2, 16)"
PACK_UNTILIZE = "pack_untilize_block<2>(0, 1, 16)"
BLOCK = "acquire_dst(); matmul_block(0, 1, 0, 0, 0, 0, 2, 1, 1); pack_tile_block(0, 16, 2)"
ACCUMULATE = """acquire_dst(); copy_tile(0, 0, 0); copy_tile(1, 0, 1); pack_tile<true>(0, 16, 1);
    pack_tile<true>(1, 16, 0); pack_reconfig_l1_acc(1); pack_tile<true>(1, 16, 1)"""
WHOLE = [TILIZE, UNTILIZE, PACK_UNTILIZE, BLOCK, ACCUMULATE]


def source_of(steps, whole=()):
    cases = [
        f"for (int t = 0; t < 2; t++) {{ acquire_dst(); {code}; pack_tile(0, 16); release_dst(); }}"
        for code in steps
    ]
    cases += [code + "; release_dst();" * ("acquire" in code) + ";" for code in whole]
    return """
        #define REDUCE_OP PoolType::SUM
        #define REDUCE_DIM ReduceDim::REDUCE_ROW
        #include "compute_kernel_api/reduce.h"
        namespace NAMESPACE { void MAIN {
            mm_init(0, 1, 16);
            cb_wait_front(0, 2); cb_wait_front(1, 2); cb_reserve_back(16, 2);
            switch (get_arg_val<int>(0)) { CASES }
            cb_push_back(16, 2);
        } }""".replace("CASES", "\n".join(f"case {i}: {c} break;" for i, c in enumerate(cases)))


def compute(device, source, case, a, b, dtypes=(ttnn.float32,) * 3, config=COMPUTE):
    tensors = [tiled(t, device, dtype) for t, dtype in zip((a, b, a), dtypes, strict=True)]
    kernels = [
        kernel(READ, READER, tensors=tensors[:2]),
        kernel(source, config, [case]),
        kernel(WRITE, WRITER, tensors=tensors[2:]),
    ]
    return run(tensors, kernels, map(cb, (0, 1, 16), (2, 2, 2), dtypes))


def compute_floats(device, code, a, b, **options):
    case = [*STEPS, *WHOLE].index(code)
    return compute(device, source_of(STEPS, WHOLE), case, a, b, **options)


def by_tiles(function, a, b):
    return torch.cat(
        [function(*pair) for pair in zip(a.split(32, 1), b.split(32, 1), strict=True)], 1
    )


@pytest.mark.parametrize("code", STEPS)
def test_an_op_on_tiles(device, code):
    a, b = torch.randn(2, 32, 64)
    actual = compute_floats(device, code, a, b)
    torch.testing.assert_close(actual, by_tiles(STEPS[code], a, b), rtol=1e-5, atol=2e-5)


def test_tilizing_and_untilizing_move_the_bytes(device):
    a = torch.randn(32, 64)

    def bytes_of(matrix):
        return torch.cat([in_faces(tile) for tile in matrix.split(32, 1)])

    assert torch.equal(compute_floats(device, TILIZE, a, a), bytes_of(a).reshape(32, 64))
    for code in UNTILIZE, PACK_UNTILIZE:
        assert torch.equal(bytes_of(compute_floats(device, code, a, a)), a.flatten())


def test_blocks_and_the_packers_sums(device):
    a, b = torch.randn(2, 32, 64)
    torch.testing.assert_close(compute_floats(device, BLOCK, a, b), a[:, :32] @ b)
    expected = torch.cat([b[:, :32], (a + b)[:, :32]], 1)
    assert torch.equal(compute_floats(device, ACCUMULATE, a, b), expected)


@pytest.mark.parametrize(("fidelity", "bits"), [("LoFi", 4), ("HiFi2", 9)])
def test_a_fidelity_cuts_the_operands(device, fidelity, bits):
    a, b = torch.randn(2, 32, 64)
    config = ttnn.ComputeConfigDescriptor(ttnn.MathFidelity[fidelity])
    actual = compute_floats(device, "matmul_tiles(0, 1, t, t, 0, false)", a, b, config=config)
    torch.testing.assert_close(actual, by_tiles(torch.matmul, cut(a, 6), cut(b, bits)))


def test_block_floats_are_unpacked_and_packed(device):
    dtypes = ttnn.bfloat4_b, ttnn.bfloat16, ttnn.bfloat8_b

    def rounded(values, dtype):
        return ttnn.to_torch(tiled(values, device, dtype)).float()

    a, b = torch.randn(2, 32, 64)
    actual = compute(device, source_of(["add_tiles(0, 1, t, t, 0)"]), 0, a, b, dtypes)
    assert torch.equal(actual, rounded(rounded(a, dtypes[0]) + rounded(b, dtypes[1]), dtypes[2]))


def test_integers_keep_all_their_bits(device):
    a, b = torch.randint(-(2**31), 2**31, (2, 32, 64), dtype=torch.int32)
    steps = ["copy_tile(0, t, 0); transpose_wh_tile(1, t, 1); add_int32_tile(0, 1, 0)"]
    source, dtypes = source_of([*steps, "copy_tile(0, t, 0); exp_tile(0)"]), [ttnn.int32] * 3
    actual = compute(device, source, 0, a, b, dtypes)
    assert torch.equal(actual, by_tiles(lambda x, y: x + y.T, a, b))
    with pytest.raises(RuntimeError, match="exp_tile: it needs floats"):
        compute(device, source, 1, a, b, dtypes)
