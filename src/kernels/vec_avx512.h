/* The AVX-512 part of vec.h, which includes it. */

TW_INLINE tw_vf tw_vf_fma(tw_vf a, tw_vf b, tw_vf c)
{
    return _mm512_fmadd_ps(a, b, c);
}

TW_INLINE tw_vf tw_vf_at_least(tw_vf x, tw_vf low)
{
    return _mm512_max_ps(low, x);
}

TW_INLINE tw_vf tw_vf_at_most(tw_vf x, tw_vf high)
{
    return _mm512_min_ps(high, x);
}

TW_INLINE tw_vf tw_vf_sqrt(tw_vf x)
{
    return _mm512_sqrt_ps(x);
}

TW_INLINE tw_vf tw_vf_floor(tw_vf x)
{
    return _mm512_floor_ps(x);
}

TW_INLINE tw_vf tw_vf_load_part(const float *source, int64_t count)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), source);
}

TW_INLINE void tw_vf_store_part(float *target, tw_vf x, int64_t count)
{
    _mm512_mask_storeu_ps(target, (__mmask16)((1u << count) - 1), x);
}

TW_INLINE int tw_vi_any(tw_vi mask)
{
    return _mm512_movepi32_mask((__m512i)mask) != 0;
}
