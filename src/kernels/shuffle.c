#include "kernels/per_isa.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__ARM_NEON) && defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__AVX512BW__)

/* A vector holds whole rows. Each lane first fetches the lane that its pattern names. */
void PER_ISA(tw_shuffle_rows)(int64_t rows, int64_t row_bytes, const uint8_t *restrict pattern,
                              const uint8_t *restrict from, uint8_t *restrict to)
{
    __m512i order =
        row_bytes == 32   ? _mm512_broadcast_i64x4(_mm256_loadu_si256((const void *)pattern))
        : row_bytes == 64 ? _mm512_loadu_si512(pattern)
                          : _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)pattern));
    __m512i lane_bits = _mm512_set1_epi64(row_bytes / 8 - 2);
    __m512i words =
        _mm512_or_si512(_mm512_and_si512(lane_bits, _mm512_srli_epi64(order, 3)),
                        _mm512_andnot_si512(lane_bits, _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7)));
    int64_t at = 0, end = rows * row_bytes;
    for (; at + 64 <= end; at += 64) {
        __m512i lanes = _mm512_permutexvar_epi64(words, _mm512_loadu_si512(from + at));
        _mm512_storeu_si512(to + at, _mm512_shuffle_epi8(lanes, order));
    }
    if (at < end) {
        __mmask64 rest = ((__mmask64)1 << (end - at)) - 1;
        __m512i lanes = _mm512_permutexvar_epi64(words, _mm512_maskz_loadu_epi8(rest, from + at));
        _mm512_mask_storeu_epi8(to + at, rest, _mm512_shuffle_epi8(lanes, order));
    }
}

#else

/* Sixteen bytes of one row. */
static inline void shuffle_lane(const uint8_t *pattern, const uint8_t *row, uint8_t *to)
{
#if defined(__AVX2__)
    __m128i source = _mm_loadu_si128((const void *)(row + (pattern[0] & -16)));
    _mm_storeu_si128((void *)to, _mm_shuffle_epi8(source, _mm_loadu_si128((const void *)pattern)));
#elif defined(__ARM_NEON) && defined(__aarch64__)
    uint8x16_t source = vld1q_u8(row + (pattern[0] & -16));
    vst1q_u8(to, vqtbl1q_u8(source, vandq_u8(vld1q_u8(pattern), vdupq_n_u8(15))));
#else
    for (int i = 0; i < 16; i++)
        to[i] = row[pattern[i]];
#endif
}

void PER_ISA(tw_shuffle_rows)(int64_t rows, int64_t row_bytes, const uint8_t *restrict pattern,
                              const uint8_t *restrict from, uint8_t *restrict to)
{
    int64_t done = 0, end = rows * row_bytes;
#if defined(__AVX2__)
    for (; done + 32 <= row_bytes; done += 32) {
        __m256i order = _mm256_loadu_si256((const void *)(pattern + done));
        const uint8_t *low = from + (pattern[done] & -16),
                      *high = from + (pattern[done + 16] & -16);
        for (int64_t at = 0; at < end; at += row_bytes) {
            __m256i source =
                _mm256_loadu2_m128i((const void *)(high + at), (const void *)(low + at));
            _mm256_storeu_si256((void *)(to + at + done), _mm256_shuffle_epi8(source, order));
        }
    }
#endif
    for (; done < row_bytes; done += 16)
        for (int64_t at = 0; at < end; at += row_bytes)
            shuffle_lane(pattern + done, from + at, to + at + done);
}

#endif
