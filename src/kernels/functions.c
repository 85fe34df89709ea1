/* The table of element-wise functions. */
#include "kernels/int_math.h"
#include "kernels/per_isa.h"
#include "kernels/special.h"
#include "kernels/vec_math.h"

TW_INLINE tw_vf truth(tw_vi mask)
{
    return (tw_vf)(mask & (tw_vi)tw_vf_splat(1.0f));
}

TW_INLINE tw_vf hardsigmoid(tw_vf x)
{
    return tw_vf_clamp(x + 3.0f, 0.0f, 6.0f) * (1.0f / 6);
}

TW_INLINE tw_vf gelu(tw_vf x)
{
    tw_vf tail = 0.5f * tw_vf_erf_tail(tw_vf_abs(x) * 0.707106781f);
    return x * tw_vf_select(x < 0.0f, tail, 1.0f - tail);
}

/* (1 + tanh u) / 2 is sigmoid(2u). */
TW_INLINE tw_vf gelu_tanh(tw_vf x)
{
    return x / tw_vf_one_over_sigmoid(x * POLYNOMIAL(x * x, 1.59576912f * 0.044715f, 1.59576912f));
}

/* tanh(ln(1 + e)) is n / (n + 2), with n = e * (e + 2). */
TW_INLINE tw_vf mish(tw_vf x)
{
    tw_vf e = tw_vf_exp(tw_vf_at_most(x, tw_vf_splat(20.0f))), n = e * (e + 2.0f);
    return x * (n / (n + 2.0f));
}

TW_INLINE tw_vf softplus(tw_vf x, tw_vf beta, tw_vf threshold)
{
    return tw_vf_select(x * beta > threshold, x, tw_vf_log1p(tw_vf_exp(x * beta)) / beta);
}

/* Models mostly ask for squares and cubes. */
TW_INLINE tw_vf power(tw_vf base, tw_vf exponent)
{
    tw_vf product = base * base * tw_vf_select(exponent == 3.0f, base, tw_vf_splat(1.0f));
    tw_vi is_other = (exponent != 2.0f) & (exponent != 3.0f);
    if (!tw_vi_any(is_other))
        return product;
    return tw_vf_select(is_other, tw_vf_each_pair(powf, base, exponent), product);
}

TW_INLINE tw_vf keep_fraction(tw_vf x, tw_vf bits)
{
    tw_vu dropped = 23 - (tw_vu) __builtin_convertvector(tw_vf_clamp(bits, 0, 23), tw_vi);
    return tw_vf_select(tw_vf_is_nan(x), x, (tw_vf)((tw_vu)x >> dropped << dropped));
}

TW_INLINE tw_vf xlogy(tw_vf a, tw_vf b)
{
    return tw_vf_select((a == 0.0f) & ~tw_vf_is_nan(b), tw_vf_splat(0), a * tw_vf_log(b));
}

TW_INLINE tw_vf logaddexp(tw_vf a, tw_vf b)
{
    tw_vf gap = tw_vf_select(a == b, tw_vf_splat(0), tw_vf_abs(a - b)); /* equal infinities too */
    return tw_vf_max(a, b) + tw_vf_log1p(tw_vf_exp(-gap));
}

static float floor_remainder(float a, float b)
{
    float rest = fmodf(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* As Python's //, which agrees with the remainder where floor(a / b) would not. */
static float floor_div(float a, float b)
{
    if (b == 0)
        return a / b;
    double rest = fmodf(a, b);
    return (float)(rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0)));
}

typedef tw_vf vector_formula(tw_vf a, tw_vf b, tw_vf c);

/* The tail takes the same arithmetic, so a value does not depend on how work was split. The loads
 * of operands that a formula does not use are compiled away. */
TW_INLINE void map_floats(vector_formula *formula, int64_t count, const void *const *operands,
                          float *y)
{
    const float *a = operands[0], *b = operands[1], *c = operands[2];
    int64_t i = 0;
    for (; i + TW_LANES <= count; i += TW_LANES)
        tw_vf_store(y + i, formula(tw_vf_load(a + i), tw_vf_load(b + i), tw_vf_load(c + i)));
    int64_t rest = count - i;
    if (rest)
        tw_vf_store_part(y + i,
                         formula(tw_vf_load_part(a + i, rest), tw_vf_load_part(b + i, rest),
                                 tw_vf_load_part(c + i, rest)),
                         rest);
}

TW_INLINE tw_vu load_pairs(tw_codes operand, int64_t at)
{
    tw_vu pairs;
    memcpy(&pairs, operand.codes + (at & operand.mask), sizeof pairs);
    return pairs;
}

/* The upper halves become the nearest bfloat16. */
TW_INLINE tw_vu round_upper(tw_vf x)
{
    tw_vu bits = (tw_vu)x;
    return (tw_vu)tw_vf_select(tw_vf_is_nan(x), (tw_vf)((tw_vu){0} + 0x7FC00000),
                               (tw_vf)(bits + 0x7FFF + (bits >> 16 & 1)));
}

/* A lane holds two values, which are computed apart, so that nothing moves between lanes. */
TW_INLINE void map_codes(vector_formula *formula, int64_t count, tw_codes a, tw_codes b,
                         uint16_t *y)
{
    enum {
        AHEAD = 2048
    };
    tw_vf a_low = tw_vf_splat(a.value), a_high = a_low, b_low = tw_vf_splat(b.value),
          b_high = b_low;
    for (int64_t i = 0; i < count; i += 2 * TW_LANES) {
        if (a.codes) {
            __builtin_prefetch(a.codes + i + AHEAD);
            a_low = (tw_vf)(load_pairs(a, i) << 16);
            a_high = (tw_vf)(load_pairs(a, i) & 0xFFFF0000);
        }
        if (b.codes) {
            __builtin_prefetch(b.codes + i + AHEAD);
            b_low = (tw_vf)(load_pairs(b, i) << 16);
            b_high = (tw_vf)(load_pairs(b, i) & 0xFFFF0000);
        }
        __builtin_prefetch(y + i + AHEAD, 1);
        tw_vu pairs = round_upper(formula(a_low, b_low, a_low)) >> 16 |
                      (round_upper(formula(a_high, b_high, a_high)) & 0xFFFF0000);
        memcpy(y + i, &pairs, sizeof pairs);
    }
}

#define MAYBE_UNUSED __attribute__((unused))

/* Each defines the tw_map `name` from a formula in a, b and c. */
#define ON_FLOATS(name, formula)                                                                   \
    TW_INLINE tw_vf name##_formula(tw_vf a, tw_vf b MAYBE_UNUSED, tw_vf c MAYBE_UNUSED)            \
    {                                                                                              \
        return (formula);                                                                          \
    }                                                                                              \
    static void name(int64_t count, const void *const *operands, void *result)                     \
    {                                                                                              \
        map_floats(name##_formula, count, operands, result);                                       \
    }

/* Defines the tw_code_map `name` from the formula of the tw_map `floats`. */
#define ON_CODES(name, floats)                                                                     \
    static void name(int64_t count, tw_codes a, tw_codes b, uint16_t *result)                      \
    {                                                                                              \
        map_codes(floats##_formula, count, a, b, result);                                          \
    }

#define ON_INTS(name, formula)                                                                     \
    static void name(int64_t count, const void *const *operands, void *result)                     \
    {                                                                                              \
        const int64_t *all_a = operands[0], *all_b = operands[1], *all_c = operands[2];            \
        for (int64_t i = 0; i < count; i++) {                                                      \
            int64_t a MAYBE_UNUSED = all_a[i], b MAYBE_UNUSED = all_b[i],                          \
                      c MAYBE_UNUSED = all_c[i];                                                   \
            ((int64_t *)result)[i] = (formula);                                                    \
        }                                                                                          \
    }

ON_FLOATS(identity_floats, a)
ON_FLOATS(neg_floats, -a)
ON_FLOATS(abs_floats, tw_vf_abs(a))
ON_FLOATS(sign_floats, truth(a > 0.0f) - truth(a < 0.0f))
ON_FLOATS(square_floats, (a * a))
ON_FLOATS(sqrt_floats, tw_vf_sqrt(a))
ON_FLOATS(rsqrt_floats, 1.0f / tw_vf_sqrt(a))
ON_FLOATS(reciprocal_floats, 1.0f / a)
ON_FLOATS(exp_floats, tw_vf_exp(a))
ON_FLOATS(log_floats, tw_vf_log(a))
ON_FLOATS(sin_floats, tw_vf_sine(a, 0, sinf))
ON_FLOATS(cos_floats, tw_vf_sine(a, 1, cosf))
ON_FLOATS(tanh_floats, tw_vf_tanh(a))
ON_FLOATS(erf_floats, tw_vf_erf(a))
ON_FLOATS(floor_floats, tw_vf_floor(a))
ON_FLOATS(ceil_floats, -tw_vf_floor(-a))
ON_FLOATS(relu_floats, tw_vf_at_least(a, tw_vf_splat(0)))
ON_FLOATS(sigmoid_floats, tw_vf_sigmoid(a))
ON_FLOATS(silu_floats, a / tw_vf_one_over_sigmoid(a))
ON_FLOATS(mish_floats, mish(a))
ON_FLOATS(gelu_floats, gelu(a))
ON_FLOATS(gelu_tanh_floats, gelu_tanh(a))
ON_FLOATS(hardsigmoid_floats, hardsigmoid(a))
ON_FLOATS(hardswish_floats, (a * hardsigmoid(a)))
ON_FLOATS(not_floats, truth(a == 0.0f))
ON_FLOATS(exp2_floats, tw_vf_exp2(a))
ON_FLOATS(expm1_floats, tw_vf_expm1(a))
ON_FLOATS(log2_floats, tw_vf_log_to_base(a, 1.0f, 1.44269504f))
ON_FLOATS(log10_floats, tw_vf_log_to_base(a, 0.301029996f, 0.434294482f))
ON_FLOATS(log1p_floats, tw_vf_log1p(a))
ON_FLOATS(cbrt_floats, tw_vf_each(cbrtf, a))
ON_FLOATS(tan_floats, tw_vf_each(tanf, a))
ON_FLOATS(asin_floats, tw_vf_each(asinf, a))
ON_FLOATS(acos_floats, tw_vf_each(acosf, a))
ON_FLOATS(atan_floats, tw_vf_each(atanf, a))
ON_FLOATS(sinh_floats, tw_vf_each(sinhf, a))
ON_FLOATS(cosh_floats, tw_vf_each(coshf, a))
ON_FLOATS(asinh_floats, tw_vf_each(asinhf, a))
ON_FLOATS(acosh_floats, tw_vf_each(acoshf, a))
ON_FLOATS(atanh_floats, tw_vf_each(atanhf, a))
ON_FLOATS(erfc_floats, tw_vf_each(erfcf, a))
ON_FLOATS(erfinv_floats, tw_vf_each(tw_erfinv, a))
ON_FLOATS(lgamma_floats, tw_vf_each(tw_lgamma, a))
ON_FLOATS(digamma_floats, tw_vf_each(tw_digamma, a))
ON_FLOATS(i0_floats, tw_vf_each(tw_bessel_i0, a))
ON_FLOATS(i1_floats, tw_vf_each(tw_bessel_i1, a))
ON_FLOATS(round_floats, tw_vf_round(a))
ON_FLOATS(trunc_floats, tw_vf_trunc(a))
ON_FLOATS(signbit_floats, truth((tw_vi)a < 0))
ON_FLOATS(isnan_floats, truth(tw_vf_is_nan(a)))
ON_FLOATS(isinf_floats, truth(tw_vf_abs(a) == INFINITY))
ON_FLOATS(isfinite_floats, truth(tw_vf_abs(a) < INFINITY))
ON_FLOATS(add_floats, a + b)
ON_FLOATS(sub_floats, a - b)
ON_FLOATS(mul_floats, (a * b))
ON_FLOATS(div_floats, a / b)
ON_FLOATS(pow_floats, power(a, b))
ON_FLOATS(maximum_floats, tw_vf_max(a, b))
ON_FLOATS(minimum_floats, tw_vf_min(a, b))
ON_FLOATS(leaky_relu_floats, tw_vf_select(a > 0.0f, a, (a * b)))
ON_FLOATS(elu_floats, tw_vf_select(a > 0.0f, a, tw_vf_expm1(a) * b))
ON_FLOATS(keep_fraction_floats, keep_fraction(a, b))
ON_FLOATS(eq_floats, truth(a == b))
ON_FLOATS(ne_floats, truth(a != b))
ON_FLOATS(lt_floats, truth(a < b))
ON_FLOATS(le_floats, truth(a <= b))
ON_FLOATS(gt_floats, truth(a > b))
ON_FLOATS(ge_floats, truth(a >= b))
ON_FLOATS(and_floats, truth((a != 0.0f) & (b != 0.0f)))
ON_FLOATS(or_floats, truth((a != 0.0f) | (b != 0.0f)))
ON_FLOATS(atan2_floats, tw_vf_each_pair(atan2f, a, b))
ON_FLOATS(hypot_floats, tw_vf_each_pair(hypotf, a, b))
ON_FLOATS(nextafter_floats, tw_vf_each_pair(nextafterf, a, b))
ON_FLOATS(copysign_floats, tw_vf_with_sign_of(tw_vf_abs(a), b))
ON_FLOATS(polygamma_floats, tw_vf_each_pair(tw_polygamma, a, b))
ON_FLOATS(xlogy_floats, xlogy(a, b))
ON_FLOATS(logaddexp_floats, logaddexp(a, b))
ON_FLOATS(trunc_div_floats, tw_vf_trunc(a / b))
ON_FLOATS(floor_div_floats, tw_vf_each_pair(floor_div, a, b))
ON_FLOATS(fmod_floats, tw_vf_each_pair(fmodf, a, b))
ON_FLOATS(remainder_floats, tw_vf_each_pair(floor_remainder, a, b))
ON_FLOATS(logical_xor_floats, truth((a != 0.0f) ^ (b != 0.0f)))
ON_FLOATS(clamp_floats, tw_vf_min(tw_vf_max(a, b), c))
ON_FLOATS(where_floats, tw_vf_select(a != 0.0f, b, c))
ON_FLOATS(softplus_floats, softplus(a, b, c))

ON_CODES(identity_codes, identity_floats)
ON_CODES(neg_codes, neg_floats)
ON_CODES(abs_codes, abs_floats)
ON_CODES(square_codes, square_floats)
ON_CODES(relu_codes, relu_floats)
ON_CODES(add_codes, add_floats)
ON_CODES(sub_codes, sub_floats)
ON_CODES(mul_codes, mul_floats)
ON_CODES(div_codes, div_floats)
ON_CODES(maximum_codes, maximum_floats)
ON_CODES(minimum_codes, minimum_floats)
ON_CODES(leaky_relu_codes, leaky_relu_floats)
ON_CODES(eq_codes, eq_floats)
ON_CODES(ne_codes, ne_floats)
ON_CODES(lt_codes, lt_floats)
ON_CODES(le_codes, le_floats)
ON_CODES(gt_codes, gt_floats)
ON_CODES(ge_codes, ge_floats)

ON_INTS(identity_ints, a)
ON_INTS(neg_ints, WRAP(0, -, a))
ON_INTS(abs_ints, int_abs(a))
ON_INTS(sign_ints, (a > 0) - (a < 0))
ON_INTS(square_ints, WRAP(a, *, a))
ON_INTS(relu_ints, int_max(a, 0))
ON_INTS(not_ints, !a)
ON_INTS(signbit_ints, a < 0)
ON_INTS(isnan_ints, 0)
ON_INTS(isfinite_ints, 1)
ON_INTS(bitwise_not_ints, ~a)
ON_INTS(add_ints, WRAP(a, +, b))
ON_INTS(sub_ints, WRAP(a, -, b))
ON_INTS(mul_ints, WRAP(a, *, b))
ON_INTS(pow_ints, int_power(a, b))
ON_INTS(maximum_ints, int_max(a, b))
ON_INTS(minimum_ints, int_min(a, b))
ON_INTS(eq_ints, a == b)
ON_INTS(ne_ints, a != b)
ON_INTS(lt_ints, a < b)
ON_INTS(le_ints, a <= b)
ON_INTS(gt_ints, a > b)
ON_INTS(ge_ints, a >= b)
ON_INTS(and_ints, (a && b))
ON_INTS(or_ints, a || b)
ON_INTS(trunc_div_ints, int_trunc_div(a, b))
ON_INTS(floor_div_ints, int_floor_div(a, b))
ON_INTS(fmod_ints, int_fmod(a, b))
ON_INTS(remainder_ints, int_remainder(a, b))
ON_INTS(logical_xor_ints, !a != !b)
ON_INTS(bitwise_and_ints, (a & b))
ON_INTS(bitwise_or_ints, a | b)
ON_INTS(bitwise_xor_ints, a ^ b)
ON_INTS(left_shift_ints, int_left_shift(a, b))
ON_INTS(right_shift_ints, int_right_shift(a, b))
ON_INTS(gcd_ints, int_gcd(a, b))
ON_INTS(lcm_ints, int_lcm(a, b))
ON_INTS(clamp_ints, int_min(int_max(a, b), c))
ON_INTS(where_ints, a ? b : c)

const tw_function PER_ISA(tw_functions)[TW_FN_COUNT] = {
    [TW_FN_IDENTITY] = {"identity", 1, identity_floats, identity_ints, identity_codes},
    [TW_FN_NEG] = {"neg", 1, neg_floats, neg_ints, neg_codes},
    [TW_FN_ABS] = {"abs", 1, abs_floats, abs_ints, abs_codes},
    [TW_FN_SIGN] = {"sign", 1, sign_floats, sign_ints},
    [TW_FN_SQUARE] = {"square", 1, square_floats, square_ints, square_codes},
    [TW_FN_SQRT] = {"sqrt", 1, sqrt_floats, NULL},
    [TW_FN_RSQRT] = {"rsqrt", 1, rsqrt_floats, NULL},
    [TW_FN_RECIPROCAL] = {"reciprocal", 1, reciprocal_floats, NULL},
    [TW_FN_EXP] = {"exp", 1, exp_floats, NULL},
    [TW_FN_LOG] = {"log", 1, log_floats, NULL},
    [TW_FN_SIN] = {"sin", 1, sin_floats, NULL},
    [TW_FN_COS] = {"cos", 1, cos_floats, NULL},
    [TW_FN_TANH] = {"tanh", 1, tanh_floats, NULL},
    [TW_FN_ERF] = {"erf", 1, erf_floats, NULL},
    [TW_FN_FLOOR] = {"floor", 1, floor_floats, identity_ints},
    [TW_FN_CEIL] = {"ceil", 1, ceil_floats, identity_ints},
    [TW_FN_RELU] = {"relu", 1, relu_floats, relu_ints, relu_codes},
    [TW_FN_SIGMOID] = {"sigmoid", 1, sigmoid_floats, NULL},
    [TW_FN_SILU] = {"silu", 1, silu_floats, NULL},
    [TW_FN_MISH] = {"mish", 1, mish_floats, NULL},
    [TW_FN_GELU] = {"gelu", 1, gelu_floats, NULL},
    [TW_FN_GELU_TANH] = {"gelu_tanh", 1, gelu_tanh_floats, NULL},
    [TW_FN_HARDSIGMOID] = {"hardsigmoid", 1, hardsigmoid_floats, NULL},
    [TW_FN_HARDSWISH] = {"hardswish", 1, hardswish_floats, NULL},
    [TW_FN_LOGICAL_NOT] = {"logical_not", 1, not_floats, not_ints},
    [TW_FN_EXP2] = {"exp2", 1, exp2_floats, NULL},
    [TW_FN_EXPM1] = {"expm1", 1, expm1_floats, NULL},
    [TW_FN_LOG2] = {"log2", 1, log2_floats, NULL},
    [TW_FN_LOG10] = {"log10", 1, log10_floats, NULL},
    [TW_FN_LOG1P] = {"log1p", 1, log1p_floats, NULL},
    [TW_FN_CBRT] = {"cbrt", 1, cbrt_floats, NULL},
    [TW_FN_TAN] = {"tan", 1, tan_floats, NULL},
    [TW_FN_ASIN] = {"asin", 1, asin_floats, NULL},
    [TW_FN_ACOS] = {"acos", 1, acos_floats, NULL},
    [TW_FN_ATAN] = {"atan", 1, atan_floats, NULL},
    [TW_FN_SINH] = {"sinh", 1, sinh_floats, NULL},
    [TW_FN_COSH] = {"cosh", 1, cosh_floats, NULL},
    [TW_FN_ASINH] = {"asinh", 1, asinh_floats, NULL},
    [TW_FN_ACOSH] = {"acosh", 1, acosh_floats, NULL},
    [TW_FN_ATANH] = {"atanh", 1, atanh_floats, NULL},
    [TW_FN_ERFC] = {"erfc", 1, erfc_floats, NULL},
    [TW_FN_ERFINV] = {"erfinv", 1, erfinv_floats, NULL},
    [TW_FN_LGAMMA] = {"lgamma", 1, lgamma_floats, NULL},
    [TW_FN_DIGAMMA] = {"digamma", 1, digamma_floats, NULL},
    [TW_FN_I0] = {"i0", 1, i0_floats, NULL},
    [TW_FN_I1] = {"i1", 1, i1_floats, NULL},
    [TW_FN_ROUND] = {"round", 1, round_floats, identity_ints},
    [TW_FN_TRUNC] = {"trunc", 1, trunc_floats, identity_ints},
    [TW_FN_SIGNBIT] = {"signbit", 1, signbit_floats, signbit_ints},
    [TW_FN_ISNAN] = {"isnan", 1, isnan_floats, isnan_ints},
    [TW_FN_ISINF] = {"isinf", 1, isinf_floats, isnan_ints},
    [TW_FN_ISFINITE] = {"isfinite", 1, isfinite_floats, isfinite_ints},
    [TW_FN_BITWISE_NOT] = {"bitwise_not", 1, NULL, bitwise_not_ints},
    [TW_FN_ADD] = {"add", 2, add_floats, add_ints, add_codes},
    [TW_FN_SUB] = {"sub", 2, sub_floats, sub_ints, sub_codes},
    [TW_FN_MUL] = {"mul", 2, mul_floats, mul_ints, mul_codes},
    [TW_FN_DIV] = {"div", 2, div_floats, NULL, div_codes},
    [TW_FN_POW] = {"pow", 2, pow_floats, pow_ints},
    [TW_FN_MAXIMUM] = {"maximum", 2, maximum_floats, maximum_ints, maximum_codes},
    [TW_FN_MINIMUM] = {"minimum", 2, minimum_floats, minimum_ints, minimum_codes},
    [TW_FN_LEAKY_RELU] = {"leaky_relu", 2, leaky_relu_floats, NULL, leaky_relu_codes},
    [TW_FN_ELU] = {"elu", 2, elu_floats, NULL},
    [TW_FN_KEEP_FRACTION] = {"keep_fraction", 2, keep_fraction_floats, NULL},
    [TW_FN_EQ] = {"eq", 2, eq_floats, eq_ints, eq_codes},
    [TW_FN_NE] = {"ne", 2, ne_floats, ne_ints, ne_codes},
    [TW_FN_LT] = {"lt", 2, lt_floats, lt_ints, lt_codes},
    [TW_FN_LE] = {"le", 2, le_floats, le_ints, le_codes},
    [TW_FN_GT] = {"gt", 2, gt_floats, gt_ints, gt_codes},
    [TW_FN_GE] = {"ge", 2, ge_floats, ge_ints, ge_codes},
    [TW_FN_LOGICAL_AND] = {"logical_and", 2, and_floats, and_ints},
    [TW_FN_LOGICAL_OR] = {"logical_or", 2, or_floats, or_ints},
    [TW_FN_ATAN2] = {"atan2", 2, atan2_floats, NULL},
    [TW_FN_HYPOT] = {"hypot", 2, hypot_floats, NULL},
    [TW_FN_NEXTAFTER] = {"nextafter", 2, nextafter_floats, NULL},
    [TW_FN_COPYSIGN] = {"copysign", 2, copysign_floats, NULL},
    [TW_FN_POLYGAMMA] = {"polygamma", 2, polygamma_floats, NULL},
    [TW_FN_XLOGY] = {"xlogy", 2, xlogy_floats, NULL},
    [TW_FN_LOGADDEXP] = {"logaddexp", 2, logaddexp_floats, NULL},
    [TW_FN_TRUNC_DIV] = {"trunc_div", 2, trunc_div_floats, trunc_div_ints},
    [TW_FN_FLOOR_DIV] = {"floor_div", 2, floor_div_floats, floor_div_ints},
    [TW_FN_FMOD] = {"fmod", 2, fmod_floats, fmod_ints},
    [TW_FN_REMAINDER] = {"remainder", 2, remainder_floats, remainder_ints},
    [TW_FN_LOGICAL_XOR] = {"logical_xor", 2, logical_xor_floats, logical_xor_ints},
    [TW_FN_BITWISE_AND] = {"bitwise_and", 2, NULL, bitwise_and_ints},
    [TW_FN_BITWISE_OR] = {"bitwise_or", 2, NULL, bitwise_or_ints},
    [TW_FN_BITWISE_XOR] = {"bitwise_xor", 2, NULL, bitwise_xor_ints},
    [TW_FN_LEFT_SHIFT] = {"left_shift", 2, NULL, left_shift_ints},
    [TW_FN_RIGHT_SHIFT] = {"right_shift", 2, NULL, right_shift_ints},
    [TW_FN_GCD] = {"gcd", 2, NULL, gcd_ints},
    [TW_FN_LCM] = {"lcm", 2, NULL, lcm_ints},
    [TW_FN_CLAMP] = {"clamp", 3, clamp_floats, clamp_ints},
    [TW_FN_WHERE] = {"where", 3, where_floats, where_ints},
    [TW_FN_SOFTPLUS] = {"softplus", 3, softplus_floats, NULL},
};
