/* Row-major blocks to floats, as they are or transposed. */
#include "kernels/lanes.h"

typedef enum plain_format {
    FLOAT32,
    BFLOAT16,
    FLOAT16,
} plain_format;

TW_INLINE tw_vf load(plain_format format, const void *source)
{
    return format == FLOAT32    ? tw_vf_load(source)
           : format == BFLOAT16 ? (tw_vf)(widen(2, source) << 16)
                                : widen_float16(source);
}

TW_INLINE void unpack_rows(plain_format format, tw_plain_block block)
{
    int64_t size = format == FLOAT32 ? 4 : 2, rest = block.columns % TW_LANES;
    for (int64_t row = 0; row < block.rows; row++) {
        const char *source = (const char *)block.source + row * block.source_step * size;
        float *target = block.target + row * block.target_step;
        TW_KEEP_LOOP
        for (int64_t left = block.columns / TW_LANES; left > 0; left--) {
            tw_vf_store(target, load(format, source));
            source += TW_LANES * size;
            target += TW_LANES;
        }
        if (rest && format == FLOAT32) {
            tw_vf_store_part(target, tw_vf_load_part((const void *)source, rest), rest);
        } else if (rest) {
            uint16_t last[TW_LANES] = {0};
            memcpy(last, source, (size_t)(rest * size));
            tw_vf_store_part(target, load(format, last), rest);
        }
    }
}

void PER_ISA(tw_copy_float32)(const tw_plain_block *block)
{
    unpack_rows(FLOAT32, *block);
}

void PER_ISA(tw_widen_bfloat16)(const tw_plain_block *block)
{
    unpack_rows(BFLOAT16, *block);
}

void PER_ISA(tw_widen_float16)(const tw_plain_block *block)
{
    unpack_rows(FLOAT16, *block);
}

/* Swaps the two blocks off the diagonal of each square of twice their side. */
TW_INLINE void swap_corners(tw_vf *lines, int32_t side)
{
    tw_vi lanes = lane_numbers();
    tw_vi first = lanes + (((lanes & side) != 0) & ((int32_t)TW_LANES - side));
    TW_UNROLL
    for (int i = 0; i < TW_LANES; i++) {
        if (side >= TW_LANES || (i & side))
            continue;
        tw_vf upper = lines[i], lower = lines[(i + side) % TW_LANES];
        lines[i] = shuffle_two(upper, lower, first);
        lines[(i + side) % TW_LANES] = shuffle_two(upper, lower, first + side);
    }
}

/* At most TW_LANES rows and columns. */
TW_INLINE void transpose_square(const tw_plain_block *block, int64_t row, int64_t column,
                                int64_t rows, int64_t columns)
{
    const float *source = (const float *)block->source + row * block->source_step + column;
    float *target = block->target + column * block->target_step + row;
    tw_vf lines[TW_LANES];
    TW_UNROLL
    for (int i = 0; i < TW_LANES; i++)
        lines[i] =
            i < rows ? tw_vf_load_up_to(source + i * block->source_step, columns) : (tw_vf){0};
    swap_corners(lines, 1);
    swap_corners(lines, 2);
    swap_corners(lines, 4);
    swap_corners(lines, 8);
    TW_UNROLL
    for (int i = 0; i < TW_LANES; i++)
        if (i < columns)
            tw_vf_store_up_to(target + i * block->target_step, lines[i], rows);
}

void PER_ISA(tw_transpose)(const tw_plain_block *whole)
{
    const tw_plain_block block = *whole;
    for (int64_t row = 0; row < block.rows; row += TW_LANES) {
        for (int64_t column = 0; column < block.columns; column += TW_LANES) {
            int64_t rows = block.rows - row, columns = block.columns - column;
            if (rows >= TW_LANES && columns >= TW_LANES)
                transpose_square(&block, row, column, TW_LANES, TW_LANES);
            else
                transpose_square(&block, row, column, rows, columns);
        }
    }
}
