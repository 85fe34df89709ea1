/* The plain C part of vec.h, which includes it. */

TW_INLINE tw_vf tw_vf_fma(tw_vf a, tw_vf b, tw_vf c)
{
    return a * b + c;
}

TW_INLINE tw_vf tw_vf_at_least(tw_vf x, tw_vf low)
{
    return tw_vf_select(x < low, low, x);
}

TW_INLINE tw_vf tw_vf_at_most(tw_vf x, tw_vf high)
{
    return tw_vf_select(x > high, high, x);
}

TW_INLINE tw_vf tw_vf_sqrt(tw_vf x)
{
    for (int i = 0; i < TW_LANES; i++)
        x[i] = sqrtf(x[i]);
    return x;
}

TW_INLINE tw_vf tw_vf_floor(tw_vf x)
{
    for (int i = 0; i < TW_LANES; i++)
        x[i] = floorf(x[i]);
    return x;
}

TW_INLINE tw_vf tw_vf_load_part(const float *source, int64_t count)
{
    tw_vf x = {0};
    for (int i = 0; i < TW_LANES && i < count; i++)
        x[i] = source[i];
    return x;
}

TW_INLINE void tw_vf_store_part(float *target, tw_vf x, int64_t count)
{
    for (int i = 0; i < TW_LANES && i < count; i++)
        target[i] = x[i];
}

TW_INLINE int tw_vi_any(tw_vi mask)
{
    int any = 0;
    for (int i = 0; i < TW_LANES; i++)
        any |= mask[i];
    return any != 0;
}
