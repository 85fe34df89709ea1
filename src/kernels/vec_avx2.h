/* The AVX2 part of vec.h, which includes it. */

TW_INLINE tw_vf tw_vf_fma(tw_vf a, tw_vf b, tw_vf c)
{
    return _mm256_fmadd_ps(a, b, c);
}

TW_INLINE tw_vf tw_vf_at_least(tw_vf x, tw_vf low)
{
    return _mm256_max_ps(low, x);
}

TW_INLINE tw_vf tw_vf_at_most(tw_vf x, tw_vf high)
{
    return _mm256_min_ps(high, x);
}

TW_INLINE tw_vf tw_vf_sqrt(tw_vf x)
{
    return _mm256_sqrt_ps(x);
}

TW_INLINE tw_vf tw_vf_floor(tw_vf x)
{
    return _mm256_floor_ps(x);
}

TW_INLINE tw_vf tw_vf_load_part(const float *source, int64_t count)
{
    return _mm256_maskload_ps(source, (__m256i)((tw_vi){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
}

TW_INLINE void tw_vf_store_part(float *target, tw_vf x, int64_t count)
{
    /* A masked store is microcoded on AMD. */
    __m128 rest = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(target, rest);
        rest = _mm256_extractf128_ps(x, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(target + (count & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1)
        _mm_store_ss(target + (count & 6), rest);
}

TW_INLINE int tw_vi_any(tw_vi mask)
{
    return _mm256_movemask_ps((__m256)mask) != 0;
}
