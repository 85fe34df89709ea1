/* The table of element-wise functions. */
#include "kernels/per_isa.h"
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
    return x * tw_vf_sigmoid(x * POLYNOMIAL(x * x, 1.59576912f * 0.044715f, 1.59576912f));
}

/* tanh(ln(1 + e)) is n / (n + 2), with n = e * (e + 2). */
TW_INLINE tw_vf mish(tw_vf x)
{
    tw_vf e = tw_vf_exp(tw_vf_at_most(x, tw_vf_splat(20.0f))), n = e * (e + 2.0f);
    return x * (n / (n + 2.0f));
}

TW_INLINE tw_vf softplus(tw_vf x, tw_vf beta, tw_vf threshold)
{
    return tw_vf_select(x * beta > threshold, x, tw_vf_each(log1pf, tw_vf_exp(x * beta)) / beta);
}

TW_INLINE tw_vf power(tw_vf base, tw_vf exponent)
{
    for (int i = 0; i < TW_LANES; i++)
        base[i] = powf(base[i], exponent[i]);
    return base;
}

TW_INLINE tw_vf keep_fraction(tw_vf x, tw_vf bits)
{
    tw_vu dropped = 23 - (tw_vu) __builtin_convertvector(tw_vf_clamp(bits, 0, 23), tw_vi);
    return tw_vf_select(tw_vf_is_nan(x), x, (tw_vf)((tw_vu)x >> dropped << dropped));
}

/* Integers wrap, as PyTorch's do; C promises that only for unsigned ones. */
#define WRAP(a, operator, b) ((int64_t)((uint64_t)(a)operator(uint64_t)(b)))

static inline int64_t int_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t int_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t int_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    int64_t result = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base = WRAP(base, *, base))
        result = bits & 1 ? WRAP(result, *, base) : result;
    return result;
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

#define ON_INTS(name, formula)                                                                     \
    static void name(int64_t count, const void *const *operands, void *result)                     \
    {                                                                                              \
        const int64_t *all_a = operands[0], *all_b = operands[1], *all_c = operands[2];            \
        for (int64_t i = 0; i < count; i++) {                                                      \
            int64_t a = all_a[i], b MAYBE_UNUSED = all_b[i], c MAYBE_UNUSED = all_c[i];            \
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
ON_FLOATS(log_floats, tw_vf_each(logf, a))
ON_FLOATS(sin_floats, tw_vf_each(sinf, a))
ON_FLOATS(cos_floats, tw_vf_each(cosf, a))
ON_FLOATS(tanh_floats, tw_vf_tanh(a))
ON_FLOATS(erf_floats, tw_vf_erf(a))
ON_FLOATS(floor_floats, tw_vf_floor(a))
ON_FLOATS(ceil_floats, -tw_vf_floor(-a))
ON_FLOATS(relu_floats, tw_vf_at_least(a, tw_vf_splat(0)))
ON_FLOATS(sigmoid_floats, tw_vf_sigmoid(a))
ON_FLOATS(silu_floats, a / (1.0f + tw_vf_exp(-a)))
ON_FLOATS(mish_floats, mish(a))
ON_FLOATS(gelu_floats, gelu(a))
ON_FLOATS(gelu_tanh_floats, gelu_tanh(a))
ON_FLOATS(hardsigmoid_floats, hardsigmoid(a))
ON_FLOATS(hardswish_floats, (a * hardsigmoid(a)))
ON_FLOATS(not_floats, truth(a == 0.0f))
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
ON_FLOATS(clamp_floats, tw_vf_min(tw_vf_max(a, b), c))
ON_FLOATS(where_floats, tw_vf_select(a != 0.0f, b, c))
ON_FLOATS(softplus_floats, softplus(a, b, c))

ON_INTS(identity_ints, a)
ON_INTS(neg_ints, WRAP(0, -, a))
ON_INTS(abs_ints, a < 0 ? WRAP(0, -, a) : a)
ON_INTS(sign_ints, (a > 0) - (a < 0))
ON_INTS(square_ints, WRAP(a, *, a))
ON_INTS(relu_ints, int_max(a, 0))
ON_INTS(not_ints, !a)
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
ON_INTS(clamp_ints, int_min(int_max(a, b), c))
ON_INTS(where_ints, a ? b : c)

const tw_function PER_ISA(tw_functions)[TW_FN_COUNT] = {
    [TW_FN_IDENTITY] = {"identity", 1, identity_floats, identity_ints},
    [TW_FN_NEG] = {"neg", 1, neg_floats, neg_ints},
    [TW_FN_ABS] = {"abs", 1, abs_floats, abs_ints},
    [TW_FN_SIGN] = {"sign", 1, sign_floats, sign_ints},
    [TW_FN_SQUARE] = {"square", 1, square_floats, square_ints},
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
    [TW_FN_RELU] = {"relu", 1, relu_floats, relu_ints},
    [TW_FN_SIGMOID] = {"sigmoid", 1, sigmoid_floats, NULL},
    [TW_FN_SILU] = {"silu", 1, silu_floats, NULL},
    [TW_FN_MISH] = {"mish", 1, mish_floats, NULL},
    [TW_FN_GELU] = {"gelu", 1, gelu_floats, NULL},
    [TW_FN_GELU_TANH] = {"gelu_tanh", 1, gelu_tanh_floats, NULL},
    [TW_FN_HARDSIGMOID] = {"hardsigmoid", 1, hardsigmoid_floats, NULL},
    [TW_FN_HARDSWISH] = {"hardswish", 1, hardswish_floats, NULL},
    [TW_FN_LOGICAL_NOT] = {"logical_not", 1, not_floats, not_ints},
    [TW_FN_ADD] = {"add", 2, add_floats, add_ints},
    [TW_FN_SUB] = {"sub", 2, sub_floats, sub_ints},
    [TW_FN_MUL] = {"mul", 2, mul_floats, mul_ints},
    [TW_FN_DIV] = {"div", 2, div_floats, NULL},
    [TW_FN_POW] = {"pow", 2, pow_floats, pow_ints},
    [TW_FN_MAXIMUM] = {"maximum", 2, maximum_floats, maximum_ints},
    [TW_FN_MINIMUM] = {"minimum", 2, minimum_floats, minimum_ints},
    [TW_FN_LEAKY_RELU] = {"leaky_relu", 2, leaky_relu_floats, NULL},
    [TW_FN_ELU] = {"elu", 2, elu_floats, NULL},
    [TW_FN_KEEP_FRACTION] = {"keep_fraction", 2, keep_fraction_floats, NULL},
    [TW_FN_EQ] = {"eq", 2, eq_floats, eq_ints},
    [TW_FN_NE] = {"ne", 2, ne_floats, ne_ints},
    [TW_FN_LT] = {"lt", 2, lt_floats, lt_ints},
    [TW_FN_LE] = {"le", 2, le_floats, le_ints},
    [TW_FN_GT] = {"gt", 2, gt_floats, gt_ints},
    [TW_FN_GE] = {"ge", 2, ge_floats, ge_ints},
    [TW_FN_LOGICAL_AND] = {"logical_and", 2, and_floats, and_ints},
    [TW_FN_LOGICAL_OR] = {"logical_or", 2, or_floats, or_ints},
    [TW_FN_CLAMP] = {"clamp", 3, clamp_floats, clamp_ints},
    [TW_FN_WHERE] = {"where", 3, where_floats, where_ints},
    [TW_FN_SOFTPLUS] = {"softplus", 3, softplus_floats, NULL},
};
