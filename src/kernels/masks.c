/* Bools to floats and back. */
#include "kernels/per_isa.h"

/* Loops of a fixed length become vector code at any level of optimisation. */
#define RUN 64

void PER_ISA(tw_unpack_mask)(int64_t count, const uint8_t *restrict mask, float *restrict values)
{
    for (; count >= RUN; count -= RUN, mask += RUN, values += RUN)
        for (int i = 0; i < RUN; i++)
            values[i] = mask[i];
    for (int64_t i = 0; i < count; i++)
        values[i] = mask[i];
}

void PER_ISA(tw_pack_mask)(int64_t count, const float *restrict values, uint8_t *restrict mask)
{
    for (; count >= RUN; count -= RUN, mask += RUN, values += RUN)
        for (int i = 0; i < RUN; i++)
            mask[i] = values[i] != 0;
    for (int64_t i = 0; i < count; i++)
        mask[i] = values[i] != 0;
}
