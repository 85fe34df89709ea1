#include "kernels/per_isa.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__ARM_NEON) && defined(__aarch64__)
#include <arm_neon.h>
#endif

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
