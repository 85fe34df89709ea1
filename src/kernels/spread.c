/* Broadcasts within one face of a tile, or one block. */
#include "kernels/per_isa.h"

void PER_ISA(tw_spread_face)(float *face, int64_t rows, bool first_row, bool first_column)
{
    for (int64_t row = 0; row < rows; row++) {
        const float *from = face + (first_row ? 0 : row * TW_BLOCK_GROUP);
        TW_UNROLL
        for (int64_t i = 0; i < TW_BLOCK_GROUP; i += TW_LANES)
            tw_vf_store(face + row * TW_BLOCK_GROUP + i,
                        first_column ? tw_vf_splat(*from) : tw_vf_load(from + i));
    }
}

void PER_ISA(tw_spread_column)(const tw_plain_block *whole)
{
    const tw_plain_block block = *whole;
    const float *column = block.source, *end = block.target + block.rows * block.columns;
    for (int64_t row = 0; row < block.rows; row++) {
        tw_vf value = tw_vf_splat(column[row * block.source_step]);
        float *target = block.target + row * block.columns;
        /* A vector may reach into the next rows, which are written after it. */
        TW_KEEP_LOOP
        for (int64_t i = 0; i < block.columns; i += TW_LANES)
            tw_vf_store_up_to(target + i, value, end - (target + i));
    }
}
