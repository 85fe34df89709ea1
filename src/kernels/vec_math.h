/* Transcendental functions on vectors. */
#ifndef TW_KERNELS_VEC_MATH_H
#define TW_KERNELS_VEC_MATH_H

#include "kernels/vec.h"

/* Highest power first. */
#define POLYNOMIAL(x, ...)                                                                         \
    tw_vf_horner((x), (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

TW_INLINE tw_vf tw_vf_horner(tw_vf x, const float *coefficients, size_t count)
{
    tw_vf sum = tw_vf_splat(coefficients[0]);
    TW_UNROLL
    for (size_t i = 1; i < count; i++)
        sum = tw_vf_fma(sum, x, tw_vf_splat(coefficients[i]));
    return sum;
}

TW_INLINE tw_vf tw_vf_with_sign_of(tw_vf magnitude, tw_vf x)
{
    return (tw_vf)((tw_vi)magnitude | ((tw_vi)x & INT32_MIN));
}

/* e^x - 1 by its series, for |x| up to ln(2) / 2. */
TW_INLINE tw_vf tw_vf_small_expm1(tw_vf x)
{
    tw_vf tail = POLYNOMIAL(x, 1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f);
    return tw_vf_fma(tail, x * x, x);
}

TW_INLINE tw_vf tw_vf_exp(tw_vf x)
{
    x = tw_vf_clamp(x, -104.0f, 89.0f);
    /* Adding this leaves the nearest integer in the low bits. */
    const tw_vf shifter = tw_vf_splat(0x1.8p23f);
    tw_vf shifted = tw_vf_fma(x, tw_vf_splat(1.44269504f), shifter), n = shifted - shifter;
    /* ln 2 in two parts, of which the first multiplies exactly. */
    tw_vf rest = tw_vf_fma(n, tw_vf_splat(-0.693359375f), x);
    rest = tw_vf_fma(n, tw_vf_splat(2.12194440e-4f), rest);
    /* 2^n in two factors, so that results near the ends of the range come out right. */
    tw_vu whole = (tw_vu)shifted - (tw_vu)shifter, half = (tw_vu)((tw_vi)whole >> 1);
    tw_vf first = (tw_vf)((half + 127) << 23), second = (tw_vf)((whole - half + 127) << 23);
    return tw_vf_fma(tw_vf_small_expm1(rest), first, first) * second;
}

TW_INLINE tw_vf tw_vf_expm1(tw_vf x)
{
    return tw_vf_select(tw_vf_abs(x) < 0.34f, tw_vf_small_expm1(x), tw_vf_exp(x) - 1.0f);
}

TW_INLINE tw_vf tw_vf_sigmoid(tw_vf x)
{
    return 1.0f / (1.0f + tw_vf_exp(-x));
}

TW_INLINE tw_vf tw_vf_tanh(tw_vf x)
{
    tw_vf grown = tw_vf_expm1(2.0f * tw_vf_at_most(tw_vf_abs(x), tw_vf_splat(10.0f)));
    return tw_vf_with_sign_of(grown / (grown + 2.0f), x);
}

/* 1 - erf(x) for x >= 0, within 1.5e-7: Abramowitz and Stegun, formula 7.1.26. */
TW_INLINE tw_vf tw_vf_erf_tail(tw_vf x)
{
    tw_vf t = 1.0f / tw_vf_fma(x, tw_vf_splat(0.3275911f), tw_vf_splat(1.0f));
    tw_vf sum =
        POLYNOMIAL(t, 1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f);
    return sum * t * tw_vf_exp(-x * x);
}

TW_INLINE tw_vf tw_vf_erf(tw_vf x)
{
    /* The series keeps the relative error small near zero. */
    tw_vf series = POLYNOMIAL(x * x, -1.0f / 1320, 1.0f / 216, -1.0f / 42, 0.1f, -1.0f / 3, 1.0f);
    tw_vf far = tw_vf_with_sign_of(1.0f - tw_vf_erf_tail(tw_vf_abs(x)), x);
    return tw_vf_select(tw_vf_abs(x) < 0.5f, 1.12837917f * x * series, far);
}

/* For functions too rare in models to be worth a vector form. */
TW_INLINE tw_vf tw_vf_each(float (*function)(float), tw_vf x)
{
    for (int i = 0; i < TW_LANES; i++)
        x[i] = function(x[i]);
    return x;
}

#endif
