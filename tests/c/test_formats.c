/* The number formats and the tile layout, bit for bit. */
#include <math.h>

#include "check.h"
#include "kernels/kernels.h"
#include "support.h"
#include "tensor/block.h"
#include "tensor/float_bits.h"

static void bfloat16_rounds_ties_to_even(void)
{
    CHECK(tw_bfloat16_from_float(tw_float_from_bits(0x3F808000)) == 0x3F80);
    CHECK(tw_bfloat16_from_float(tw_float_from_bits(0x3F818000)) == 0x3F82);
    CHECK(tw_bfloat16_from_float(0.1f) == 0x3DCD);
    CHECK(tw_bfloat16_from_float(3.4e38f) == 0x7F80);
    CHECK(tw_bfloat16_from_float(tw_float_from_bits(0xFFFFFFFF)) == 0x7FC0);
    CHECK(tw_bfloat16_from_float(tw_float_from_bits(0x7F800001)) == 0x7FC0);
}

static void float16_round_trips_and_rounds_ties_to_even(void)
{
    CHECK(tw_float16_to_float(0x3C00) == 1 && tw_float16_to_float(0x8001) == -0x1p-24f);
    for (uint16_t code = 0; code < 0x7BFF; code++) {
        float low = tw_float16_to_float(code), middle = (low + tw_float16_to_float(code + 1)) / 2;
        CHECK(tw_float16_from_float(-low) == (code | 0x8000));
        CHECK(tw_float16_from_float(middle) == code + code % 2);
        CHECK(tw_float16_from_float(nextafterf(middle, INFINITY)) == code + 1);
    }
    CHECK(tw_float16_from_float(65519) == 0x7BFF && tw_float16_from_float(65520) == 0x7C00);
    CHECK(isnan(tw_float16_to_float(tw_float16_from_float(NAN))));
}

static const tw_format_kernels *block_kernels(tw_isa isa, int bits)
{
    return &tw_kernels_for(isa)->formats[bits == 8 ? TW_GROUPS_BFLOAT8 : TW_GROUPS_BFLOAT4];
}

static void expect_group(int bits, const float *values, uint8_t exponent, const uint8_t *codes,
                         const float *decoded)
{
    for (tw_isa isa = TW_ISA_SCALAR; isa < TW_ISA_COUNT; isa++) {
        if (!tw_cpu_supports(isa))
            continue;
        uint8_t actual[1 + TW_BLOCK_GROUP];
        float back[TW_BLOCK_GROUP];
        tw_groups group = {actual, .count = 1, .header_bytes = 1};
        block_kernels(isa, bits)->pack(values, &group);
        CHECK(actual[0] == exponent && memcmp(actual + 1, codes, 2 * (size_t)bits) == 0);
        block_kernels(isa, bits)->unpack(&group, back);
        for (int i = 0; i < TW_BLOCK_GROUP; i++)
            CHECK(tw_float_bits(back[i]) == tw_float_bits(decoded[i]));
    }
}

/* The rules of the format, in doubles. */
static void expect_rounded_group(int bits, const float *values)
{
    int shared = 0;
    for (int i = 0; i < TW_BLOCK_GROUP; i++)
        shared = (int)fmax(shared, tw_float_bits(values[i]) >> 23 & 0xFF);
    uint8_t codes[TW_BLOCK_GROUP] = {0};
    float decoded[TW_BLOCK_GROUP];
    for (int i = 0; i < TW_BLOCK_GROUP; i++) {
        double aligned = isnormal(values[i]) ? floor(ldexp(fabsf(values[i]), 150 - shared)) : 0;
        double magnitude = fmin(nearbyint(ldexp(aligned, bits - 25)), (1 << (bits - 1)) - 1);
        int is_negative = values[i] < 0 && magnitude > 0;
        codes[i * bits / 8] |= (is_negative << (bits - 1) | (int)magnitude) << (i * bits % 8);
        double size = ldexp(magnitude, shared - 125 - bits);
        decoded[i] = copysignf(size < 0x1p-126 ? 0 : (float)size, is_negative ? -1 : 1);
    }
    expect_group(bits, values, (uint8_t)shared, codes, decoded);
}

static void block_floats_round_alike_at_every_exponent(void)
{
    for (int64_t round = 0; round < 4000; round++) {
        float values[TW_BLOCK_GROUP];
        int64_t top = round % 255, spread = round % 3 ? 9 : 40;
        for (int i = 0; i < TW_BLOCK_GROUP; i++) {
            int64_t exponent = top - pick(0, top < spread ? top : spread);
            /* Short fractions make ties. */
            int64_t fraction = pick(0, 0x7FFFFF) & (round % 2 ? -1 : -0x8000);
            values[i] =
                tw_float_from_bits((uint32_t)(pick(0, 1) << 31 | exponent << 23 | fraction));
        }
        expect_rounded_group(8, values);
        expect_rounded_group(4, values);
    }
}

static void vector_bfloat16_rounds_like_the_scalar_code(void)
{
    static const uint32_t tails[] = {0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF};
    static float values[1 << 16];
    static uint16_t codes[1 << 16];
    tw_groups groups = {(uint8_t *)codes, .count = (1 << 16) / TW_BLOCK_GROUP};
    for (tw_isa isa = TW_ISA_SCALAR; isa < TW_ISA_COUNT; isa++)
        for (int tail = 0; tail < 6 && tw_cpu_supports(isa); tail++) {
            const tw_format_kernels *format = &tw_kernels_for(isa)->formats[TW_GROUPS_BFLOAT16];
            for (uint32_t i = 0; i < 1 << 16; i++)
                values[i] = tw_float_from_bits(i << 16 | tails[tail]);
            format->pack(values, &groups);
            for (int i = 0; i < 1 << 16; i++)
                CHECK(codes[i] == tw_bfloat16_from_float(values[i]));
            format->unpack(&groups, values);
            for (int i = 0; i < 1 << 16; i++)
                CHECK(tw_float_bits(values[i]) == (uint32_t)codes[i] << 16);
        }
}

/* Small whole numbers, which every format holds. */
static float value_at(int64_t at)
{
    return (float)(at * at / 3 % 15 - 7);
}

static void any_block_of_any_tile_reads_what_was_written(void)
{
    static const tw_dtype dtypes[] = {TW_FLOAT32, TW_BFLOAT16, TW_BFLOAT8_B, TW_BFLOAT4_B,
                                      TW_INT32};
    static float storage[2 * 64 * 96], values[64 * 96];
    for (int round = 0; round < 300; round++) {
        tw_tile tile = {1 << pick(0, 5), 16 << pick(0, 1)};
        int64_t width = 32 * pick(1, 3), count = 64 * width;
        tw_view view =
            tw_view_tiled(storage, (tw_type){dtypes[round % 5], TW_SHAPE(64, width)}, tile);
        for (int64_t at = 0; at < count; at++)
            values[at] = value_at(at);
        CHECK(tw_block_write(&view, &(tw_block){0, 2, count / 2, count / 2, 1}, TW_FLOATS, values));

        int64_t steps[] = {1, 1, 1, 0, 3, width, width + 1};
        tw_block block = {pick(0, 99), pick(1, 5), pick(0, 99), 0, steps[pick(0, 6)]};
        block.columns = pick(1, block.step > 3 ? 40 : 300);
        tw_block_read(&view, &block, TW_FLOATS, values);
        for (int64_t i = 0; i < block.rows * block.columns; i++)
            CHECK(values[i] == value_at(block.at + i / block.columns * block.row_step +
                                        i % block.columns * block.step));
    }
}

static void block_floats_match_worked_examples(void)
{
    const float small[16] = {1, -0.3f, 1.999f, 0.375f, 1.0f / 128, 3.0f / 128, -0.001f, -0.0f};
    expect_group(8, small, 0x7F, (uint8_t[16]){0x40, 0x93, 0x7F, 0x18, 0, 2},
                 (float[16]){1, -0.296875f, 1.984375f, 0.375f, 0, 0.03125f});
    expect_group(4, small, 0x7F, (uint8_t[8]){0x94, 0x27}, (float[16]){1, -0.25f, 1.75f, 0.5f});
    const float large[16] = {100, 1, 0.4f, -3.14159f};
    expect_group(8, large, 0x85, (uint8_t[16]){0x64, 1, 0, 0x83}, (float[16]){100, 1, 0, -3});
    expect_group(4, large, 0x85, (uint8_t[8]){6}, (float[16]){96});
    expect_group(8, (float[16]){INFINITY, 1}, 0xFF, (uint8_t[16]){0x40}, (float[16]){INFINITY});
    expect_group(8, (float[16]){1e-40f}, 0, (uint8_t[16]){0}, (float[16]){0});
}

static tw_status convert(const tw_view *from, const tw_view *to)
{
    tw_copy_params params = {to->dtype, .check_range = true};
    return tw_op_run(&tw_op_copy, &(tw_op_args){&params, from, 1}, to, &err);
}

static void tiles_hold_four_faces(void)
{
    CHECK(tw_tile_bytes(TW_FLOAT32, TW_FULL_TILE) == 4096 &&
          tw_tile_bytes(TW_BFLOAT16, TW_FULL_TILE) == 2048);
    CHECK(tw_tile_bytes(TW_BFLOAT8_B, TW_FULL_TILE) == 1088 &&
          tw_tile_bytes(TW_BFLOAT4_B, TW_FULL_TILE) == 576);
    tw_view rows = dense_tensor(TW_INT32, TW_SHAPE(33, 40));
    for (int64_t i = 0; i < 33L * 40; i++)
        set(&rows, i, (double)i);
    static int32_t tiles[4][4][16][16];
    tw_view tiled = tw_view_tiled(tiles, tw_view_type(&rows), TW_FULL_TILE);
    CHECK_OK(convert(&rows, &tiled));
    CHECK(tiles[0][0][1][2] == 42 && tiles[0][1][0][0] == 16 && tiles[0][2][0][0] == 16 * 40);
    CHECK(tiles[0][3][15][15] == 31 * 40 + 31 && tiles[1][0][0][7] == 39 && tiles[1][0][0][8] == 0);
    CHECK(tiles[2][0][0][0] == 32 * 40 && tiles[3][0][0][0] == 32 * 40 + 32);
    free_tensors();
}

static void block_tiles_hold_exponents_then_codes(void)
{
    static float values[17][17] = {[0][0] = 1, [0][16] = 100, [16][0] = -0.5f, [1][1] = 4};
    static uint8_t tile[1088];
    tw_view rows = tw_view_dense(values, (tw_type){TW_FLOAT32, TW_SHAPE(17, 17)});
    tw_view tiled = tw_view_tiled(tile, (tw_type){TW_BFLOAT8_B, rows.shape}, TW_FULL_TILE);
    CHECK_OK(convert(&rows, &tiled));
    CHECK(tile[0] == 0x7F && tile[1] == 0x81 && tile[16] == 0x85 && tile[32] == 0x7E);
    CHECK(tile[64] == 0x40 && tile[64 + 17] == 0x40 && tile[64 + 256] == 0x64 &&
          tile[64 + 512] == 0xC0);
    CHECK(get(&tiled, 16) == 100 && get(&tiled, 16L * 17) == -0.5);
}

static void integers_never_pass_through_float(void)
{
    int64_t wide[] = {(1 << 24) + 1, -5};
    int32_t narrow[2];
    tw_view from = tw_view_dense(wide, (tw_type){TW_INT64, TW_SHAPE(2)});
    tw_view to = tw_view_dense(narrow, (tw_type){TW_INT32, TW_SHAPE(2)});
    CHECK_OK(convert(&from, &to));
    CHECK(narrow[0] == (1 << 24) + 1 && narrow[1] == -5);
    to.dtype = TW_UINT32;
    CHECK_FAILS(convert(&from, &to), TW_ERR_INVALID, "does not fit");
    from = tw_view_dense((float[]){NAN, 1}, (tw_type){TW_FLOAT32, TW_SHAPE(2)});
    CHECK_FAILS(convert(&from, &to), TW_ERR_INVALID, "does not fit");
}

static void shapes_past_the_limits_are_refused(void)
{
    CHECK_FAILS(tw_shape_check(&TW_SHAPE(INT64_MAX, INT64_MAX, 0), &err), TW_ERR_INVALID, "limit");
    CHECK_FAILS(tw_shape_check(&TW_SHAPE(2, -1), &err), TW_ERR_INVALID, "negative");
    CHECK_FAILS(tw_shape_check(&(tw_shape){.rank = 9}, &err), TW_ERR_INVALID, "rank 9");
}

RUN_TESTS(bfloat16_rounds_ties_to_even, float16_round_trips_and_rounds_ties_to_even,
          block_floats_match_worked_examples, block_floats_round_alike_at_every_exponent,
          vector_bfloat16_rounds_like_the_scalar_code, any_block_of_any_tile_reads_what_was_written,
          tiles_hold_four_faces, block_tiles_hold_exponents_then_codes,
          integers_never_pass_through_float, shapes_past_the_limits_are_refused)
