/* The start and the end of one vector of sums, shared by all products. `count` columns are left. */
#ifndef TW_KERNELS_SUMS_H
#define TW_KERNELS_SUMS_H

#include "kernels/per_isa.h"

/* sum + a * b. With only 16 registers, GCC spills a tile unless each sum keeps its own. */
TW_INLINE tw_vf add_in_place(tw_vf a, tw_vf b, tw_vf sum)
{
#if TW_REGISTERS == 16 && !defined(TW_PORTABLE_LANES)
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#else
    return tw_vf_fma(a, b, sum);
#endif
}

TW_INLINE tw_vf load_bias(const tw_sums *sums, int64_t column, int64_t count)
{
    return sums->bias ? tw_vf_load_up_to(sums->bias + column, count) : tw_vf_splat(0);
}

TW_INLINE tw_vf load_addend(const tw_sums *sums, int64_t row, int64_t column, int64_t count)
{
    return tw_vf_load_up_to(sums->addend + row * sums->addend_step + column, count);
}

TW_INLINE void store_sum(const tw_sums *sums, int64_t row, int64_t column, int64_t count, tw_vf sum)
{
    tw_vf_store_up_to(sums->result + row * sums->result_step + column,
                      tw_vf_clamp(sum, sums->low, sums->high), count);
}

#endif
