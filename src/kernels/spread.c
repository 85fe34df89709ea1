/* Broadcasts within one face of a tile. */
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
