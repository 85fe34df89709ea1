/* One vector of floats, for the compiler's target. Arithmetic and comparisons are the operators of
 * the GCC and Clang vector extension; only the few functions here differ between targets.
 *
 * TW_PORTABLE_LANES asks for plain C instead: 1 for the scalar build, and 16 to run the AVX-512
 * build's tile shapes on any CPU. */
#ifndef TW_KERNELS_VEC_H
#define TW_KERNELS_VEC_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define TW_INLINE static inline __attribute__((always_inline))
/* Builds that are only tested would take longer to unroll their loops than to run them. */
#if defined(TW_SANITIZE) || TW_PORTABLE_LANES > 1
#define TW_UNROLL
#define TW_KEEP_LOOP
#elif defined(__clang__)
#define TW_UNROLL _Pragma("clang loop unroll(full)")
#define TW_KEEP_LOOP _Pragma("clang loop unroll(disable)")
#else
#define TW_UNROLL _Pragma("GCC unroll 32")
#define TW_KEEP_LOOP _Pragma("GCC unroll 1")
#endif

#if defined(TW_PORTABLE_LANES)
#define TW_LANES ((int64_t)TW_PORTABLE_LANES)
#define TW_REGISTERS (TW_PORTABLE_LANES == 16 ? 32 : 16)
#elif defined(__AVX512F__)
#include <immintrin.h>
#define TW_LANES ((int64_t)16)
#define TW_REGISTERS 32
#elif defined(__AVX2__)
#include <immintrin.h>
#define TW_LANES ((int64_t)8)
#define TW_REGISTERS 16
#else
#include <arm_neon.h>
#define TW_LANES ((int64_t)4)
#define TW_REGISTERS 32
#endif

typedef float tw_vf __attribute__((vector_size(4 * TW_LANES)));
typedef int32_t tw_vi __attribute__((vector_size(4 * TW_LANES))); /* comparisons give 0 or -1 */
typedef uint32_t tw_vu __attribute__((vector_size(4 * TW_LANES)));
typedef float tw_vf_unaligned __attribute__((vector_size(4 * TW_LANES), aligned(4)));

TW_INLINE tw_vf tw_vf_splat(float x)
{
    return x - (tw_vf){0};
}

TW_INLINE tw_vf tw_vf_load(const float *source)
{
    return *(const tw_vf_unaligned *)source;
}

TW_INLINE void tw_vf_store(float *target, tw_vf x)
{
    *(tw_vf_unaligned *)target = x;
}

TW_INLINE tw_vf tw_vf_select(tw_vi mask, tw_vf yes, tw_vf no)
{
    return (tw_vf)((mask & (tw_vi)yes) | (~mask & (tw_vi)no));
}

/* Lane i takes lane sources[i]. One instruction where those are constants. */
TW_INLINE tw_vf tw_vf_shuffle(tw_vf x, tw_vi sources)
{
#if defined(__clang__)
    tw_vf result = x;
    TW_UNROLL
    for (int lane = 0; lane < TW_LANES; lane++)
        result[lane] = x[sources[lane] % TW_LANES];
    return result;
#else
    return __builtin_shuffle(x, sources);
#endif
}

/* Each target defines:
 *   fma(a, b, c)                        a * b + c
 *   at_least(x, low), at_most(x, high)  a NaN in x stays
 *   sqrt(x), floor(x)
 *   tw_vi_any(mask)                     whether a comparison held in some lane
 *   load_part(source, count)            count < TW_LANES; the other lanes are zero
 *   store_part(target, x, count)        count < TW_LANES */
#if defined(TW_PORTABLE_LANES)
#include "kernels/vec_portable.h"
#elif defined(__AVX512F__)
#include "kernels/vec_avx512.h"
#elif defined(__AVX2__)
#include "kernels/vec_avx2.h"
#else
#include "kernels/vec_neon.h"
#endif

/* These take min(count, TW_LANES) values. */
TW_INLINE tw_vf tw_vf_load_up_to(const float *source, int64_t count)
{
    return count >= TW_LANES ? tw_vf_load(source) : tw_vf_load_part(source, count);
}

TW_INLINE void tw_vf_store_up_to(float *target, tw_vf x, int64_t count)
{
    if (count >= TW_LANES)
        tw_vf_store(target, x);
    else
        tw_vf_store_part(target, x, count);
}

TW_INLINE tw_vf tw_vf_clamp(tw_vf x, float low, float high)
{
    return tw_vf_at_most(tw_vf_at_least(x, tw_vf_splat(low)), tw_vf_splat(high));
}

TW_INLINE tw_vf tw_vf_abs(tw_vf x)
{
    return (tw_vf)((tw_vi)x & INT32_MAX);
}

TW_INLINE tw_vi tw_vf_is_nan(tw_vf x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

/* NaN if either is. */
TW_INLINE tw_vf tw_vf_max(tw_vf a, tw_vf b)
{
    return (tw_vf)((tw_vi)tw_vf_at_least(a, b) | tw_vf_is_nan(b));
}

TW_INLINE tw_vf tw_vf_min(tw_vf a, tw_vf b)
{
    return (tw_vf)((tw_vi)tw_vf_at_most(a, b) | tw_vf_is_nan(b));
}

#endif
