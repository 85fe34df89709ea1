/* Functions across the lanes of vectors. */
#ifndef TW_KERNELS_VEC_ACROSS_H
#define TW_KERNELS_VEC_ACROSS_H

#include "kernels/lanes.h"

/* The first `count` lanes of `x`, and `filler` in the others. */
TW_INLINE tw_vf tw_vf_first(tw_vf x, int64_t count, float filler)
{
    return count >= TW_LANES
               ? x
               : tw_vf_select(lane_numbers() < (int32_t)count, x, tw_vf_splat(filler));
}

/* Exchanges each lane with the one whose number differs in the bit `distance`. */
TW_INLINE tw_vf tw_vf_exchange(tw_vf x, int distance)
{
    return tw_vf_shuffle(x, lane_numbers() ^ distance);
}

/* Compilers unroll a loop fully only if it counts in equal steps. */
#define TW_LANE_BITS (TW_LANES == 16 ? 4 : TW_LANES == 8 ? 3 : TW_LANES == 4 ? 2 : 0)

TW_INLINE float tw_vf_sum(tw_vf x)
{
    TW_UNROLL
    for (int bit = TW_LANE_BITS - 1; bit >= 0; bit--)
        x += tw_vf_exchange(x, 1 << bit);
    return x[0];
}

/* May pass over a NaN. */
TW_INLINE float tw_vf_largest(tw_vf x)
{
    TW_UNROLL
    for (int bit = TW_LANE_BITS - 1; bit >= 0; bit--)
        x = tw_vf_at_least(x, tw_vf_exchange(x, 1 << bit));
    return x[0];
}

/* Lane i is the sum of vectors[i]. Overwrites them. */
TW_INLINE tw_vf tw_vf_sums(tw_vf vectors[TW_LANES])
{
    TW_UNROLL
    for (int bit = TW_LANE_BITS - 1; bit >= 0; bit--) {
        int distance = 1 << bit;
        tw_vi is_high = (lane_numbers() & distance) != 0;
        TW_UNROLL
        for (int i = 0; i < TW_LANES / 2; i++) {
            if (i >= distance)
                continue;
            tw_vf low = vectors[i], high = vectors[i + distance];
            vectors[i] = tw_vf_select(is_high, high, low) +
                         tw_vf_exchange(tw_vf_select(is_high, low, high), distance);
        }
    }
    return vectors[0];
}

#endif
