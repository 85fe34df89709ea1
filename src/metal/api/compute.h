// The matrix unit, the unpacker and the packer. Each op is a few steps through two spare registers.
#pragma once

#include "common.h"

namespace ckernel
{
enum EltwiseBinaryType {
    ELWMUL,
    ELWDIV,
    ELWADD,
    ELWSUB,
};
enum class EltwiseBinaryReuseDestType {
    NONE,
    DEST_TO_SRCA,
    DEST_TO_SRCB,
};
enum BroadcastType {
    NONE,
    COL,
    ROW,
    SCALAR,
};
enum ReduceDim {
    REDUCE_ROW,
    REDUCE_COL,
    REDUCE_SCALAR,
};
enum PoolType {
    SUM,
    AVG,
    MAX,
};
enum ReluType {
    NO_RELU,
    ZERO_RELU,
};
constexpr uint32_t TILE_R_DIM = 32, TILE_C_DIM = 32, FACE_R_DIM = 16, FACE_C_DIM = 16;
} // namespace ckernel
using namespace ckernel;

#ifndef DST_ACCUM_MODE
constexpr bool DST_ACCUM_MODE = TW_FLOAT32_DEST;
#endif

namespace tilework
{
// What the init calls leave behind.
static struct {
    bool has_started, can_multiply, adds_to_dest;
    uint32_t matmul_flags, copy_flags, pack_flags;
} setup;

// A negative index must not pass for a spare register.
constexpr int32_t dest(uint32_t index)
{
    return index > INT32_MAX ? INT32_MAX : index;
}

constexpr tw_tile_operand in(int32_t tile)
{
    return {tile, 0};
}

constexpr uint32_t spread(BroadcastType type)
{
    return (type & ROW ? TW_UNPACK_FIRST_ROW : 0) | (type & COL ? TW_UNPACK_FIRST_COLUMN : 0);
}

inline void apply(const tw_kernel_calls *calls, tw_fn function, int32_t tile, int32_t a, int32_t b)
{
    calls->map(function, tile, in(a), in(b), in(b), 0);
}

constexpr tw_fn function_of(EltwiseBinaryType type)
{
    return type == ELWMUL ? TW_FN_MUL : type == ELWADD ? TW_FN_ADD : TW_FN_SUB;
}

// The matrix unit always adds a product to what the register holds.
template <EltwiseBinaryType type>
void combine(const tw_kernel_calls *calls, BroadcastType broadcast, tw_tile_place a,
             tw_tile_place b, int32_t tile)
{
    static_assert(type != ELWDIV, "the matrix unit cannot divide; use div_binary_tile");
    bool multiplies = type == ELWMUL, adds = multiplies || setup.adds_to_dest;
    calls->unpack(a, TW_SPARE_A, multiplies ? TW_UNPACK_SOURCE_A : 0);
    calls->unpack(b, TW_SPARE_B, (multiplies ? TW_UNPACK_SOURCE_B : 0) | spread(broadcast));
    apply(calls, function_of(type), adds ? TW_SPARE_A : tile, TW_SPARE_A, TW_SPARE_B);
    if (adds)
        apply(calls, TW_FN_ADD, tile, tile, TW_SPARE_A);
}

inline void multiply(const tw_kernel_calls *calls, uint32_t cb_a, uint32_t cb_b, uint32_t a,
                     uint32_t b, uint32_t first, bool transposes, uint32_t columns, uint32_t rows,
                     uint32_t depth)
{
    if (!setup.can_multiply)
        calls->warn("no mm_init or mm_init_short has set up the matrix unit; a card would hang or "
                    "give wrong values");
    if (transposes && !setup.matmul_flags)
        calls->fail("transpose is set here but not in the last mm_init, which a card follows");
    for (uint32_t column = 0; column < columns; column++) {
        calls->unpack({cb_b, b + column}, TW_SPARE_B, TW_UNPACK_SOURCE_A | setup.matmul_flags);
        for (uint32_t row = 0; row < rows; row++) {
            calls->unpack({cb_a, a + row * depth}, TW_SPARE_A, TW_UNPACK_SOURCE_B);
            calls->multiply(dest(first + row * columns + column));
        }
    }
}

constexpr uint32_t transposed_if(bool transposes)
{
    return transposes ? TW_UNPACK_TRANSPOSED : 0;
}

inline void set_pack_flag(uint32_t flag, bool is_on)
{
    setup.pack_flags = (setup.pack_flags & ~flag) | (is_on ? flag : 0);
}

inline void move_tile(const tw_kernel_calls *calls, tw_tile_place source, tw_tile_place target)
{
    calls->unpack(source, TW_SPARE_A, 0);
    calls->pack(TW_SPARE_A, target, setup.pack_flags);
}
} // namespace tilework

// Formats are read from the circular buffers at each call, so these have nothing to set.
#define TW_NO_SETUP(name)                                                                          \
    template <auto... options, typename... Arguments> void name(Arguments...)                      \
    {                                                                                              \
    }
#define TW_FULL_SETUP(name)                                                                        \
    template <auto... options, typename... Arguments> void name(Arguments...)                      \
    {                                                                                              \
        tilework::setup = {true};                                                                  \
    }
#define TW_BROADCAST_SETUP(name)                                                                   \
    inline void name(uint32_t, uint32_t)                                                           \
    {                                                                                              \
        tilework::setup.adds_to_dest = false;                                                      \
    }

#define TW_PAIR uint32_t cb_a, uint32_t cb_b, uint32_t tile_a, uint32_t tile_b, uint32_t dst
#define TW_COMBINE(type, broadcast)                                                                \
    tilework::combine<type>(TW_CALL, broadcast, {cb_a, tile_a}, {cb_b, tile_b}, tilework::dest(dst))

// clang-format off
TW_FULL_SETUP(compute_kernel_hw_startup) TW_FULL_SETUP(binary_op_init_common)
TW_FULL_SETUP(unary_op_init_common) TW_FULL_SETUP(init_sfpu) TW_FULL_SETUP(init_bcast)
TW_FULL_SETUP(unary_bcast_init) TW_FULL_SETUP(transpose_wh_init)

TW_NO_SETUP(reconfig_data_format) TW_NO_SETUP(reconfig_data_format_srca)
TW_NO_SETUP(reconfig_data_format_srcb) TW_NO_SETUP(pack_reconfig_data_format)
TW_NO_SETUP(binary_dest_reuse_tiles_init) TW_NO_SETUP(transpose_wh_init_short)
TW_NO_SETUP(tilize_init) TW_NO_SETUP(tilize_init_short_with_dt) TW_NO_SETUP(tilize_uninit)
TW_NO_SETUP(tilize_uninit_with_dt) TW_NO_SETUP(fast_tilize_init) TW_NO_SETUP(fast_tilize_uninit)
TW_NO_SETUP(fast_tilize_init_with_dt) TW_NO_SETUP(untilize_init) TW_NO_SETUP(untilize_uninit)
TW_NO_SETUP(pack_untilize_init) TW_NO_SETUP(pack_untilize_dest_init) TW_NO_SETUP(pack_untilize_uninit)

TW_BROADCAST_SETUP(add_bcast_rows_init_short) TW_BROADCAST_SETUP(add_bcast_cols_init_short)
TW_BROADCAST_SETUP(add_bcast_scalar_init_short) TW_BROADCAST_SETUP(sub_bcast_cols_init_short)
TW_BROADCAST_SETUP(mul_bcast_rows_init_short) TW_BROADCAST_SETUP(mul_bcast_cols_init_short)
TW_BROADCAST_SETUP(mul_tiles_bcast_scalar_init_short) TW_BROADCAST_SETUP(sub_tiles_bcast_scalar_init_short)

inline void tile_regs_acquire(TW_SITE) { TW_CALL->dest(TW_DEST_ACQUIRE); }
inline void tile_regs_commit(TW_SITE) { TW_CALL->dest(TW_DEST_COMMIT); }
inline void tile_regs_wait(TW_SITE) { TW_CALL->dest(TW_DEST_WAIT); }
inline void tile_regs_release(TW_SITE) { TW_CALL->dest(TW_DEST_RELEASE); }
inline void acquire_dst(TW_SITE) { TW_CALL->dest(TW_DEST_ACQUIRE | TW_DEST_WAIT); }
inline void release_dst(TW_SITE) { TW_CALL->dest(TW_DEST_COMMIT | TW_DEST_RELEASE); }

inline void copy_tile_to_dst_init_short(uint32_t, uint32_t transposes = 0) { tilework::setup.copy_flags = tilework::transposed_if(transposes); }
inline void copy_tile_to_dst_init_short_with_dt(uint32_t, uint32_t cb, uint32_t transposes = 0) { copy_tile_to_dst_init_short(cb, transposes); }
inline void copy_tile_init(uint32_t cb) { copy_tile_to_dst_init_short(cb); }

inline void pack_reconfig_l1_acc(uint32_t adds) { tilework::set_pack_flag(TW_PACK_ADDS, adds); }
inline void llk_pack_reconfig_l1_acc(uint32_t adds) { pack_reconfig_l1_acc(adds); }
inline void llk_pack_relu_config(ReluType relu) { tilework::set_pack_flag(TW_PACK_RELU, relu); }

inline void add_tiles_init(uint32_t, uint32_t, bool adds = false) { tilework::setup.adds_to_dest = adds; }
inline void sub_tiles_init(uint32_t, uint32_t, bool adds = false) { tilework::setup.adds_to_dest = adds; }
inline void mul_tiles_init(uint32_t, uint32_t) { tilework::setup.adds_to_dest = false; }
template <bool, EltwiseBinaryType> void binary_tiles_init(uint32_t, uint32_t, bool adds = false) { tilework::setup.adds_to_dest = adds; }

inline void add_tiles(TW_PAIR, TW_SITE) { TW_COMBINE(ELWADD, NONE); }
inline void sub_tiles(TW_PAIR, TW_SITE) { TW_COMBINE(ELWSUB, NONE); }
inline void mul_tiles(TW_PAIR, TW_SITE) { TW_COMBINE(ELWMUL, NONE); }
inline void add_tiles_bcast_rows(TW_PAIR, TW_SITE) { TW_COMBINE(ELWADD, ROW); }
inline void add_tiles_bcast_cols(TW_PAIR, TW_SITE) { TW_COMBINE(ELWADD, COL); }
inline void add_tiles_bcast_scalar(TW_PAIR, TW_SITE) { TW_COMBINE(ELWADD, SCALAR); }
inline void sub_tiles_bcast_cols(TW_PAIR, TW_SITE) { TW_COMBINE(ELWSUB, COL); }
inline void sub_tiles_bcast_scalar(TW_PAIR, TW_SITE) { TW_COMBINE(ELWSUB, SCALAR); }
inline void mul_tiles_bcast_rows(TW_PAIR, TW_SITE) { TW_COMBINE(ELWMUL, ROW); }
inline void mul_tiles_bcast_cols(TW_PAIR, TW_SITE) { TW_COMBINE(ELWMUL, COL); }
inline void mul_tiles_bcast_scalar(TW_PAIR, TW_SITE) { TW_COMBINE(ELWMUL, SCALAR); }
template <BroadcastType broadcast> void add_tiles_bcast(TW_PAIR, TW_SITE) { TW_COMBINE(ELWADD, broadcast); }
template <BroadcastType broadcast> void sub_tiles_bcast(TW_PAIR, TW_SITE) { TW_COMBINE(ELWSUB, broadcast); }
template <BroadcastType broadcast> void mul_tiles_bcast(TW_PAIR, TW_SITE) { TW_COMBINE(ELWMUL, broadcast); }
template <EltwiseBinaryType type, BroadcastType broadcast> void any_tiles_bcast(TW_PAIR, TW_SITE) { TW_COMBINE(type, broadcast); }

// The sizes that follow the flag are given again to matmul_block.
#define TW_BLOCK_SETUP uint32_t transposes = 0, uint32_t = 1, uint32_t = 1, uint32_t = 1
inline void mm_init_short(uint32_t, uint32_t, uint32_t transposes = 0) { tilework::setup.can_multiply = true; tilework::setup.matmul_flags = tilework::transposed_if(transposes); }
inline void mm_init(uint32_t, uint32_t, uint32_t, uint32_t transposes = 0) { tilework::setup = {true}; mm_init_short(0, 0, transposes); }
inline void mm_init_short_with_dt(uint32_t, uint32_t, uint32_t, uint32_t transposes = 0) { mm_init_short(0, 0, transposes); }
inline void mm_block_init(uint32_t, uint32_t, uint32_t, TW_BLOCK_SETUP) { mm_init(0, 0, 0, transposes); }
inline void mm_block_init_short(uint32_t, uint32_t, TW_BLOCK_SETUP) { mm_init_short(0, 0, transposes); }
inline void mm_block_init_short_with_dt(uint32_t, uint32_t, uint32_t, TW_BLOCK_SETUP) { mm_init_short(0, 0, transposes); }
inline void mm_block_init_short_with_both_dt(uint32_t, uint32_t, uint32_t, uint32_t, TW_BLOCK_SETUP) { mm_init_short(0, 0, transposes); }
// clang-format on

inline void matmul_tiles(TW_PAIR, uint32_t transposes, TW_SITE)
{
    tilework::multiply(TW_CALL, cb_a, cb_b, tile_a, tile_b, dst, transposes, 1, 1, 1);
}

// One step of the depth, which only says how far apart the rows of the first operand are.
inline void matmul_block(TW_PAIR, uint32_t transposes, uint32_t columns, uint32_t rows,
                         uint32_t depth, TW_SITE)
{
    tilework::multiply(TW_CALL, cb_a, cb_b, tile_a, tile_b, dst, transposes, columns, rows, depth);
}

template <EltwiseBinaryType type = ELWADD,
          EltwiseBinaryReuseDestType reuse = EltwiseBinaryReuseDestType::NONE>
void binary_dest_reuse_tiles(uint32_t cb, uint32_t tile, uint32_t dst, TW_SITE)
{
    static_assert(reuse != EltwiseBinaryReuseDestType::NONE && type != ELWDIV,
                  "choose DEST_TO_SRCA or DEST_TO_SRCB, and ELWADD, ELWSUB or ELWMUL");
    bool dest_first = reuse == EltwiseBinaryReuseDestType::DEST_TO_SRCA;
    uint32_t source = dest_first ? TW_UNPACK_SOURCE_B : TW_UNPACK_SOURCE_A;
    int32_t held = tilework::dest(dst);
    TW_CALL->unpack({cb, tile}, TW_SPARE_A, type == ELWMUL ? source : 0);
    tilework::apply(TW_CALL, tilework::function_of(type), held, dest_first ? held : TW_SPARE_A,
                    dest_first ? TW_SPARE_A : held);
}

inline void copy_tile(uint32_t cb, uint32_t tile, uint32_t dst, TW_SITE)
{
    TW_CALL->unpack({cb, tile}, tilework::dest(dst), tilework::setup.copy_flags);
}

inline void copy_block_matmul_partials(uint32_t cb, uint32_t tile, uint32_t dst, uint32_t count,
                                       TW_SITE)
{
    for (uint32_t i = 0; i < count; i++)
        copy_tile(cb, tile + i, dst + i, tw_site);
}

template <BroadcastType broadcast>
void unary_bcast(uint32_t cb, uint32_t tile, uint32_t dst, TW_SITE)
{
    TW_CALL->unpack({cb, tile}, tilework::dest(dst), tilework::spread(broadcast));
}

inline void transpose_wh_tile(uint32_t cb, uint32_t tile, uint32_t dst, TW_SITE)
{
    TW_CALL->unpack({cb, tile}, tilework::dest(dst), TW_UNPACK_TRANSPOSED);
}

// As on a card, `tile` counts only out of order.
template <bool out_of_order = false>
void pack_tile(uint32_t dst, uint32_t cb, uint32_t tile = 0, TW_SITE)
{
    if (!tilework::setup.has_started)
        TW_CALL->warn("nothing has set up the packer, so a card would hang; start the kernel with "
                      "binary_op_init_common, init_sfpu, mm_init or the like");
    TW_CALL->pack(tilework::dest(dst), {cb, tile},
                  tilework::setup.pack_flags | (out_of_order ? 0 : TW_PACK_NEXT));
}

inline void pack_tile_block(uint32_t dst, uint32_t cb, uint32_t count, TW_SITE)
{
    for (uint32_t i = 0; i < count; i++)
        pack_tile(dst + i, cb, 0, tw_site);
}

inline void tilize_block(uint32_t rows_cb, uint32_t width, uint32_t tiles_cb, uint32_t first_in = 0,
                         uint32_t first_out = 0, TW_SITE)
{
    for (uint32_t i = 0; i < width; i++)
        tilework::move_tile(TW_CALL, {rows_cb, first_in + i, width}, {tiles_cb, first_out + i});
}
#define fast_tilize_block tilize_block

template <uint32_t = 1>
void untilize_block(uint32_t tiles_cb, uint32_t width, uint32_t rows_cb, TW_SITE)
{
    for (uint32_t i = 0; i < width; i++)
        tilework::move_tile(TW_CALL, {tiles_cb, i}, {rows_cb, i, width});
}

// Block number `block` of `part` tiles in each of `rows` rows of tiles that are `width` wide.
template <uint32_t part = 8, uint32_t width = part>
void pack_untilize_block(uint32_t tiles_cb, uint32_t rows, uint32_t rows_cb, uint32_t block = 0,
                         TW_SITE)
{
    for (uint32_t i = 0; i < rows * part; i++)
        tilework::move_tile(TW_CALL, {tiles_cb, i},
                            {rows_cb, i / part * width + block * part + i % part, width});
}

template <uint32_t part = 8, uint32_t width = part>
void pack_untilize_dest(uint32_t rows_cb, uint32_t rows = 1, uint32_t block = 0, TW_SITE)
{
    for (uint32_t i = 0; i < rows * part; i++)
        TW_CALL->pack(i, {rows_cb, i / part * width + block * part + i % part, width},
                      tilework::setup.pack_flags);
}

#include "vector_ops.h"
