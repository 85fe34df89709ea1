/* The number formats and the tile layout, bit for bit. */
#include <math.h>

#include "check.h"
#include "support.h"
#include "tensor/block_float.h"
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

static void expect_group(int bits, const float *values, uint8_t exponent, const uint8_t *codes,
                         const float *decoded)
{
    uint8_t actual[TW_BLOCK_GROUP];
    float back[TW_BLOCK_GROUP];
    CHECK(tw_block_float_encode(bits, values, actual) == exponent);
    CHECK(memcmp(actual, codes, 2 * (size_t)bits) == 0);
    tw_block_float_decode(bits, exponent, actual, back);
    for (int i = 0; i < TW_BLOCK_GROUP; i++)
        CHECK(tw_float_bits(back[i]) == tw_float_bits(decoded[i]));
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
          block_floats_match_worked_examples, tiles_hold_four_faces,
          block_tiles_hold_exponents_then_codes, integers_never_pass_through_float,
          shapes_past_the_limits_are_refused)
