/* Sums down the columns of a matrix, as for each channel of some pixels. */
#include "kernels/per_isa.h"

enum {
    VECTORS = TW_REGISTERS / 8,
    /* Rows summed in registers: few, so that memory is read nearly in order and sums stay exact. */
    STRIP_ROWS = 16,
};

#define EACH_VECTOR                                                                                \
    TW_UNROLL                                                                                      \
    for (int v = 0; v < vectors; v++)

TW_INLINE void add_to(float *total, tw_vf sum, int64_t count)
{
    tw_vf_store_up_to(total, tw_vf_load_up_to(total, count) + sum, count);
}

TW_INLINE void sum_columns(const tw_column_sums *strip, bool is_centred, int vectors,
                           int64_t column, int64_t count)
{
    tw_vf sums[VECTORS], products[VECTORS], a_centre[VECTORS], b_centre[VECTORS];
    EACH_VECTOR {
        int64_t at = column + v * TW_LANES;
        sums[v] = products[v] = tw_vf_splat(0);
        a_centre[v] = is_centred ? tw_vf_load_up_to(strip->a_centre + at, count) : sums[v];
        b_centre[v] = is_centred ? tw_vf_load_up_to(strip->b_centre + at, count) : sums[v];
    }
    for (int64_t row = 0; row < strip->rows; row++) {
        EACH_VECTOR {
            int64_t at = column + v * TW_LANES;
            tw_vf a = tw_vf_load_up_to(strip->a + row * strip->a_step + at, count) - a_centre[v];
            tw_vf b = tw_vf_load_up_to(strip->b + row * strip->b_step + at, count) - b_centre[v];
            sums[v] += a;
            products[v] = tw_vf_fma(a, b, products[v]);
        }
    }
    EACH_VECTOR {
        if (is_centred)
            add_to(strip->sums + column + v * TW_LANES, sums[v], count);
        add_to(strip->products + column + v * TW_LANES, products[v], count);
    }
}

TW_INLINE void sum_block(const tw_column_sums *block, bool is_centred)
{
    tw_column_sums strip = *block;
    for (int64_t row = 0; row < block->rows; row += STRIP_ROWS) {
        strip.a = block->a + row * block->a_step;
        strip.b = block->b + row * block->b_step;
        strip.rows = block->rows - row < STRIP_ROWS ? block->rows - row : STRIP_ROWS;
        int64_t column = 0;
        for (; column + VECTORS * TW_LANES <= strip.columns; column += VECTORS * TW_LANES)
            sum_columns(&strip, is_centred, VECTORS, column, TW_LANES);
        for (; column + TW_LANES <= strip.columns; column += TW_LANES)
            sum_columns(&strip, is_centred, 1, column, TW_LANES);
        if (column < strip.columns)
            sum_columns(&strip, is_centred, 1, column, strip.columns & (TW_LANES - 1));
    }
}

void PER_ISA(tw_column_sums)(const tw_column_sums *block)
{
    if (block->sums)
        sum_block(block, true);
    else
        sum_block(block, false);
}
