/* The NEON part of vec.h, which includes it. */

TW_INLINE tw_vf tw_vf_fma(tw_vf a, tw_vf b, tw_vf c)
{
    return vfmaq_f32(c, a, b);
}

TW_INLINE tw_vf tw_vf_at_least(tw_vf x, tw_vf low)
{
    return vmaxq_f32(x, low);
}

TW_INLINE tw_vf tw_vf_at_most(tw_vf x, tw_vf high)
{
    return vminq_f32(x, high);
}

TW_INLINE tw_vf tw_vf_sqrt(tw_vf x)
{
    return vsqrtq_f32(x);
}

TW_INLINE tw_vf tw_vf_floor(tw_vf x)
{
    return vrndmq_f32(x);
}

TW_INLINE tw_vf tw_vf_load_part(const float *source, int64_t count)
{
    return (tw_vf){count > 0 ? source[0] : 0, count > 1 ? source[1] : 0, count > 2 ? source[2] : 0,
                   0};
}

TW_INLINE void tw_vf_store_part(float *target, tw_vf x, int64_t count)
{
    if (count > 0)
        target[0] = x[0];
    if (count > 1)
        target[1] = x[1];
    if (count > 2)
        target[2] = x[2];
}

TW_INLINE int tw_vi_any(tw_vi mask)
{
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}
