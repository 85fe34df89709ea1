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

/* Adding this to a small number leaves its nearest integer in the low bits. */
#define INTEGER_SHIFTER 0x1.8p23f

/* 2^n * e^rest, where `shifted` is n + INTEGER_SHIFTER. */
TW_INLINE tw_vf tw_vf_scaled_exp(tw_vf shifted, tw_vf rest)
{
    /* 2^n in two factors, so that results near the ends of the range come out right. */
    tw_vu whole = (tw_vu)shifted - (tw_vu)tw_vf_splat(INTEGER_SHIFTER);
    tw_vu half = (tw_vu)((tw_vi)whole >> 1);
    tw_vf first = (tw_vf)((half + 127) << 23), second = (tw_vf)((whole - half + 127) << 23);
    return tw_vf_fma(tw_vf_small_expm1(rest), first, first) * second;
}

TW_INLINE tw_vf tw_vf_exp(tw_vf x)
{
    x = tw_vf_clamp(x, -104.0f, 89.0f);
    tw_vf shifted = tw_vf_fma(x, tw_vf_splat(1.44269504f), tw_vf_splat(INTEGER_SHIFTER));
    tw_vf n = shifted - INTEGER_SHIFTER;
    /* ln 2 in two parts, of which the first multiplies exactly. */
    tw_vf rest = tw_vf_fma(n, tw_vf_splat(-0.693359375f), x);
    return tw_vf_scaled_exp(shifted, tw_vf_fma(n, tw_vf_splat(2.12194440e-4f), rest));
}

/* e^x * 2^lift where that is finite, and zero where that would be denormal. Cheaper than tw_vf_exp.
 */
TW_INLINE tw_vf tw_vf_decay(tw_vf x, float lift)
{
    float bias = 127 + lift;
    x = tw_vf_at_least(x, tw_vf_splat(-bias * 0.693147181f));
    tw_vf shifted = tw_vf_fma(x, tw_vf_splat(1.44269504f), tw_vf_splat(INTEGER_SHIFTER + bias));
    tw_vf n = shifted - (INTEGER_SHIFTER + bias), power = (tw_vf)((tw_vu)shifted << 23);
    tw_vf rest = tw_vf_fma(n, tw_vf_splat(-0.693359375f), x);
    rest = tw_vf_fma(n, tw_vf_splat(2.12194440e-4f), rest);
    /* Fitted to e^rest, within 2e-8 of it. */
    return POLYNOMIAL(rest, 0.00138144672f, 0.00836878084f, 0.0416683927f, 0.166665196f,
                      0.49999994f, 1.0f, 1.0f) *
           power;
}

TW_INLINE tw_vf tw_vf_exp2(tw_vf x)
{
    x = tw_vf_clamp(x, -151.0f, 129.0f);
    tw_vf shifted = x + INTEGER_SHIFTER;
    return tw_vf_scaled_exp(shifted, (x - (shifted - INTEGER_SHIFTER)) * 0.693147181f);
}

TW_INLINE tw_vf tw_vf_expm1(tw_vf x)
{
    return tw_vf_select(tw_vf_abs(x) < 0.34f, tw_vf_small_expm1(x), tw_vf_exp(x) - 1.0f);
}

/* 1 + e^-x. The last half octave below the largest float gives infinity. */
TW_INLINE tw_vf tw_vf_one_over_sigmoid(tw_vf x)
{
    return 1.0f + tw_vf_decay(tw_vf_at_most(-x, tw_vf_splat(88.7f)), 0);
}

TW_INLINE tw_vf tw_vf_sigmoid(tw_vf x)
{
    return 1.0f / tw_vf_one_over_sigmoid(x);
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
    return sum * t * tw_vf_decay(-x * x, 0);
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

TW_INLINE tw_vf tw_vf_each_pair(float (*function)(float, float), tw_vf a, tw_vf b)
{
    for (int i = 0; i < TW_LANES; i++)
        a[i] = function(a[i], b[i]);
    return a;
}

/* The logarithm to the base in which 2 and e have these logarithms. */
TW_INLINE tw_vf tw_vf_log_to_base(tw_vf x, float log_of_2, float log_of_e)
{
    /* x is 2^n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). */
    tw_vi is_denormal = x < 0x1p-126f;
    tw_vu bits = (tw_vu)tw_vf_select(is_denormal, x * 0x1p23f, x);
    tw_vi n = (tw_vi)(bits - 0x3F3504F3) >> 23;
    tw_vf f = (tw_vf)(bits - ((tw_vu)n << 23)) - 1.0f;
    /* ln(1 + f) is 2 atanh(s), and 2s is f - sf. */
    tw_vf s = f / (2.0f + f), z = s * s;
    tw_vf tail = z * POLYNOMIAL(z, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3);
    tw_vf result = tw_vf_fma(__builtin_convertvector(n - (is_denormal & 23), tw_vf),
                             tw_vf_splat(log_of_2), tw_vf_fma(s, tail - f, f) * log_of_e);
    tw_vf at_edge = tw_vf_select(x == 0.0f, tw_vf_splat(-INFINITY), tw_vf_splat(NAN));
    return tw_vf_select(x > 0.0f, tw_vf_select(x < INFINITY, result, x), at_edge);
}

TW_INLINE tw_vf tw_vf_log(tw_vf x)
{
    return tw_vf_log_to_base(x, 0.693147181f, 1.0f);
}

TW_INLINE tw_vf tw_vf_log1p(tw_vf x)
{
    tw_vf sum = 1.0f + x, lost = (x - (sum - 1.0f)) / sum;
    lost = tw_vf_select(tw_vf_is_nan(lost), tw_vf_splat(0), lost);
    return tw_vf_select(sum == 1.0f, x, tw_vf_log(sum) + lost);
}

/* sin(x + quarter_turns * pi / 2); `far` gives it for arguments too large to reduce here. */
TW_INLINE tw_vf tw_vf_sine(tw_vf x, uint32_t quarter_turns, float (*far)(float))
{
    typedef double doubles __attribute__((vector_size(8 * TW_LANES)));
    tw_vf shifted = tw_vf_fma(x, tw_vf_splat(0.636619772f), tw_vf_splat(INTEGER_SHIFTER));
    /* pi / 2 in two parts, of which the first multiplies exactly. */
    doubles n = __builtin_convertvector(shifted - INTEGER_SHIFTER, doubles);
    doubles rest = __builtin_convertvector(x, doubles) - n * 0x1.921fb544p0;
    tw_vf r = __builtin_convertvector(rest - n * 0x1.0b4611a626331p-34, tw_vf), z = r * r;
    tw_vf sine =
        tw_vf_fma(z * POLYNOMIAL(z, 1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6), r, r);
    tw_vf cosine =
        POLYNOMIAL(z, -1.0f / 3628800, 1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1.0f);
    tw_vu quadrant = (tw_vu)shifted + quarter_turns;
    tw_vf result = tw_vf_select((quadrant & 1) != 0, cosine, sine);
    result = (tw_vf)((tw_vu)result ^ (quadrant >> 1 << 31));
    tw_vi is_far = tw_vf_abs(x) > 0x1p20f;
    return tw_vi_any(is_far) ? tw_vf_select(is_far, tw_vf_each(far, x), result) : result;
}

/* To the nearest integer, and to the even one from halfway. */
TW_INLINE tw_vf tw_vf_round(tw_vf x)
{
    tw_vf size = tw_vf_abs(x);
    return tw_vf_with_sign_of(tw_vf_select(size < 0x1p23f, size + 0x1p23f - 0x1p23f, size), x);
}

TW_INLINE tw_vf tw_vf_trunc(tw_vf x)
{
    return tw_vf_with_sign_of(tw_vf_floor(tw_vf_abs(x)), x);
}

#endif
