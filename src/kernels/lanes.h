/* Moving values into the lanes of a vector, out of them, and between them. */
#ifndef TW_KERNELS_LANES_H
#define TW_KERNELS_LANES_H

#include "kernels/per_isa.h"

/* Lanes to and from `size` bytes each, which is 1 or 2. Compilers spread these badly unaided. */
#if defined(__AVX512F__) && !defined(TW_PORTABLE_LANES)
TW_INLINE tw_vu widen(int size, const void *source)
{
    return (tw_vu)(size == 1 ? _mm512_cvtepu8_epi32(_mm_loadu_si128(source))
                             : _mm512_cvtepu16_epi32(_mm256_loadu_si256(source)));
}

TW_INLINE void narrow(int size, tw_vu x, void *target)
{
    if (size == 1)
        _mm_storeu_si128(target, _mm512_cvtepi32_epi8((__m512i)x));
    else
        _mm256_storeu_si256(target, _mm512_cvtepi32_epi16((__m512i)x));
}

TW_INLINE tw_vi widen_signed_bytes(const void *source)
{
    return (tw_vi)_mm512_cvtepi8_epi32(_mm_loadu_si128(source));
}

TW_INLINE tw_vf widen_float16(const void *source)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(source));
}
#elif defined(__AVX2__) && !defined(TW_PORTABLE_LANES)
TW_INLINE tw_vu widen(int size, const void *source)
{
    return (tw_vu)(size == 1 ? _mm256_cvtepu8_epi32(_mm_loadu_si64(source))
                             : _mm256_cvtepu16_epi32(_mm_loadu_si128(source)));
}

TW_INLINE void narrow(int size, tw_vu x, void *target)
{
    __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)x),
                                      _mm256_extracti128_si256((__m256i)x, 1));
    if (size == 1)
        _mm_storeu_si64(target, _mm_packus_epi16(halves, halves));
    else
        _mm_storeu_si128(target, halves);
}

TW_INLINE tw_vi widen_signed_bytes(const void *source)
{
    return (tw_vi)_mm256_cvtepi8_epi32(_mm_loadu_si64(source));
}

TW_INLINE tw_vf widen_float16(const void *source)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(source));
}
#else
typedef uint8_t lanes_8 __attribute__((vector_size(TW_LANES)));
typedef uint16_t lanes_16 __attribute__((vector_size(2 * TW_LANES)));

TW_INLINE tw_vu widen(int size, const void *source)
{
    lanes_8 bytes = {0};
    lanes_16 halves = {0};
    memcpy(size == 1 ? (void *)&bytes : (void *)&halves, source, (size_t)(size * TW_LANES));
    return __builtin_convertvector(size == 1 ? __builtin_convertvector(bytes, lanes_16) : halves,
                                   tw_vu);
}

TW_INLINE void narrow(int size, tw_vu x, void *target)
{
    lanes_16 halves = __builtin_convertvector(x, lanes_16);
    lanes_8 bytes = __builtin_convertvector(halves, lanes_8);
    memcpy(target, size == 1 ? (void *)&bytes : (void *)&halves, (size_t)(size * TW_LANES));
}

TW_INLINE tw_vi widen_signed_bytes(const void *source)
{
    return (tw_vi)(widen(1, source) << 24) >> 24;
}

TW_INLINE tw_vf widen_float16(const void *source)
{
#if defined(TW_PORTABLE_LANES)
    tw_vu code = widen(2, source), magnitude = code & 0x7FFF;
    tw_vf value = tw_vf_select(magnitude < 0x0400,
                               __builtin_convertvector((tw_vi)magnitude, tw_vf) * 0x1p-24f,
                               (tw_vf)((magnitude << 13) + (112U << 23)));
    return (tw_vf)((tw_vu)value | (code >> 15 << 31) | ((tw_vu)(magnitude >= 0x7C00) & 0x7F800000));
#else
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(source)));
#endif
}
#endif

TW_INLINE tw_vi lane_numbers(void)
{
    tw_vi lanes = {0};
    TW_UNROLL
    for (int lane = 0; lane < TW_LANES; lane++)
        lanes[lane] = lane;
    return lanes;
}

/* Lane i takes lane sources[i] of `a` followed by `b`. For constant sources. */
TW_INLINE tw_vf shuffle_two(tw_vf a, tw_vf b, tw_vi sources)
{
#if defined(__clang__)
    return tw_vf_select(sources < (int32_t)TW_LANES, tw_vf_shuffle(a, sources),
                        tw_vf_shuffle(b, sources));
#else
    return __builtin_shuffle(a, b, sources);
#endif
}

#endif
