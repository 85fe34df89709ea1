/* Every element-wise function against libm in double precision. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "check.h"
#include "kernels/kernels.h"
#include "support.h"
#include "tensor/float_bits.h"

static double larger(double a, double b)
{
    return isnan(a) || a > b ? a : b;
}

static double smaller(double a, double b)
{
    return isnan(a) || a < b ? a : b;
}

static double erfinv_by_bisection(double x)
{
    double low = 0, high = 6, size = fabs(x);
    for (int i = 0; i < 130; i++)
        *(erf((low + high) / 2) < size ? &low : &high) = (low + high) / 2;
    return size < 1 ? copysign(low, x) : size == 1 ? x * INFINITY : NAN;
}

/* The mean of e^(x cos t) cos(order t) over half a turn. */
static double bessel_by_integral(int order, double x)
{
    double sum = 0;
    for (int i = 0; i < 100; i++)
        sum += exp(x * cos((i + 0.5) * M_PI / 100)) * cos(order * (i + 0.5) * M_PI / 100);
    return fabs(x) > 100 ? (order ? x : 1) * INFINITY : sum / 100;
}

/* The defining series, with an integral in place of its far terms. */
static double polygamma_by_series(double order, double x)
{
    if (x <= 0 && x == floor(x) && isfinite(x))
        return order ? pow(-1, order + 1) * INFINITY : x == 0 ? -1 / x : NAN;
    double sum = 0, end = x + 1999.5;
    for (int k = 0; k < 2000; k++)
        sum += pow(x + k, -order - 1);
    if (order == 0 || x == -INFINITY)
        return x == -INFINITY ? NAN : log(end) - sum;
    return pow(-1, order + 1) * tgamma(order + 1) * (sum + pow(end, -order) / order);
}

static double integer_reference(tw_fn fn, int64_t a, int64_t b)
{
    int64_t divisor = llabs(a) + llabs(b);
    while (divisor > 1 && (a % divisor || b % divisor))
        divisor--;
    bool shifts_out = b < 0 || b > 63;
    const double results[TW_FN_COUNT] = {
        [TW_FN_BITWISE_NOT] = (double)(-a - 1),
        [TW_FN_BITWISE_AND] = (double)(a & b),
        [TW_FN_BITWISE_OR] = (double)(a | b),
        [TW_FN_BITWISE_XOR] = (double)(a ^ b),
        [TW_FN_LEFT_SHIFT] = shifts_out ? 0 : ldexp((double)a, (int)b),
        [TW_FN_RIGHT_SHIFT] = floor(ldexp((double)a, shifts_out ? -64 : (int)-b)),
        [TW_FN_GCD] = (double)divisor,
        [TW_FN_LCM] = divisor ? (double)llabs(a * b) / (double)divisor : 0,
    };
    return results[fn];
}

static double reference(tw_fn fn, double a, double b, double c)
{
    if (!tw_function_of(fn)->floats)
        return integer_reference(fn, (int64_t)a, (int64_t)b);
    if (fn == TW_FN_ERFINV)
        return erfinv_by_bisection(a);
    if (fn == TW_FN_I0 || fn == TW_FN_I1)
        return bessel_by_integral(fn == TW_FN_I1, a);
    if (fn == TW_FN_DIGAMMA || fn == TW_FN_POLYGAMMA)
        return polygamma_by_series(fn == TW_FN_DIGAMMA ? 0 : b, a);
    bool wraps = fmod(a, b) != 0 && (a < 0) != (b < 0);
    double gate = smaller(larger(a + 3, 0), 6) / 6;
    uint32_t kept = UINT32_MAX << (23 - (b >= 0 ? (int)fmin(b, 23) : 0));
    const double results[TW_FN_COUNT] = {
        [TW_FN_IDENTITY] = a,
        [TW_FN_NEG] = -a,
        [TW_FN_ABS] = fabs(a),
        [TW_FN_SIGN] = (a > 0) - (a < 0),
        [TW_FN_SQUARE] = a * a,
        [TW_FN_SQRT] = sqrt(a),
        [TW_FN_RSQRT] = 1 / sqrt(a),
        [TW_FN_RECIPROCAL] = 1 / a,
        [TW_FN_EXP] = exp(a),
        [TW_FN_LOG] = log(a),
        [TW_FN_SIN] = sin(a),
        [TW_FN_COS] = cos(a),
        [TW_FN_TANH] = tanh(a),
        [TW_FN_ERF] = erf(a),
        [TW_FN_FLOOR] = floor(a),
        [TW_FN_CEIL] = ceil(a),
        [TW_FN_RELU] = larger(a, 0),
        [TW_FN_SIGMOID] = 1 / (1 + exp(-a)),
        [TW_FN_SILU] = a / (1 + exp(-a)),
        [TW_FN_MISH] = a * tanh(log1p(exp(a))),
        [TW_FN_GELU] = a * (1 + erf(a / sqrt(2))) / 2,
        [TW_FN_GELU_TANH] = a * (1 + tanh(sqrt(2 / M_PI) * (a + 0.044715 * a * a * a))) / 2,
        [TW_FN_HARDSIGMOID] = gate,
        [TW_FN_HARDSWISH] = a * gate,
        [TW_FN_LOGICAL_NOT] = a == 0,
        [TW_FN_EXP2] = exp2(a),
        [TW_FN_EXPM1] = expm1(a),
        [TW_FN_LOG2] = log2(a),
        [TW_FN_LOG10] = log10(a),
        [TW_FN_LOG1P] = log1p(a),
        [TW_FN_CBRT] = cbrt(a),
        [TW_FN_TAN] = tan(a),
        [TW_FN_ASIN] = asin(a),
        [TW_FN_ACOS] = acos(a),
        [TW_FN_ATAN] = atan(a),
        [TW_FN_SINH] = sinh(a),
        [TW_FN_COSH] = cosh(a),
        [TW_FN_ASINH] = asinh(a),
        [TW_FN_ACOSH] = acosh(a),
        [TW_FN_ATANH] = atanh(a),
        [TW_FN_ERFC] = erfc(a),
        [TW_FN_LGAMMA] = lgamma(a),
        [TW_FN_TRUNC] = trunc(a),
        [TW_FN_SIGNBIT] = signbit(a) != 0,
        [TW_FN_ISNAN] = isnan(a) != 0,
        [TW_FN_ISINF] = isinf(a) != 0,
        [TW_FN_ISFINITE] = isfinite(a) != 0,
        [TW_FN_ATAN2] = atan2(a, b),
        [TW_FN_HYPOT] = hypot(a, b),
        [TW_FN_COPYSIGN] = copysign(a, b),
        [TW_FN_FMOD] = fmod(a, b),
        [TW_FN_ROUND] = rint(a),
        [TW_FN_NEXTAFTER] = nextafterf((float)a, (float)b),
        [TW_FN_XLOGY] = a == 0 && !isnan(b) ? 0 : a * log(b),
        [TW_FN_LOGADDEXP] = a == b ? a + M_LN2 : larger(a, b) + log1p(exp(-fabs(a - b))),
        [TW_FN_TRUNC_DIV] = trunc((double)(float)(a / b)),
        [TW_FN_FLOOR_DIV] = b == 0     ? a / b
                            : isinf(a) ? NAN
                                       : trunc(a / b) - wraps,
        [TW_FN_REMAINDER] = fmod(a, b) + (wraps ? b : 0),
        [TW_FN_LOGICAL_XOR] = (a != 0) != (b != 0),
        [TW_FN_ADD] = a + b,
        [TW_FN_SUB] = a - b,
        [TW_FN_MUL] = a * b,
        [TW_FN_DIV] = a / b,
        [TW_FN_POW] = pow(a, b),
        [TW_FN_MAXIMUM] = larger(a, b),
        [TW_FN_MINIMUM] = smaller(a, b),
        [TW_FN_LEAKY_RELU] = a > 0 ? a : a * b,
        [TW_FN_ELU] = a > 0 ? a : b * expm1(a),
        [TW_FN_KEEP_FRACTION] = isnan(a) ? a : tw_float_from_bits(tw_float_bits((float)a) & kept),
        [TW_FN_EQ] = a == b,
        [TW_FN_NE] = a != b,
        [TW_FN_LT] = a<b, [TW_FN_LE] = a <= b, [TW_FN_GT] = a> b,
        [TW_FN_GE] = a >= b,
        [TW_FN_LOGICAL_AND] = a != 0 && b != 0,
        [TW_FN_LOGICAL_OR] = a != 0 || b != 0,
        [TW_FN_CLAMP] = smaller(larger(a, b), c),
        [TW_FN_WHERE] = a != 0 ? b : c,
        [TW_FN_SOFTPLUS] = a * b > c ? a : log1p(exp(a * b)) / b,
    };
    return results[fn];
}

static void expect_function(tw_fn fn, const tw_view *inputs, double tolerance)
{
    int arity = tw_function_of(fn)->arity;
    int64_t count = inputs[0].shape.dims[0];
    tw_elementwise_params params = {tw_expr_of(fn, arity, NULL), inputs[0].dtype};
    params.expr.on_ints = inputs[0].dtype == TW_INT64;
    double *expected = new_doubles(count);
    for (int64_t i = 0; i < count; i++)
        expected[i] =
            (float)reference(fn, get(&inputs[0], i), get(&inputs[1], i), get(&inputs[2], i));
    expect_values(&tw_op_elementwise, &(tw_op_args){&params, inputs, arity}, expected, tolerance);
    free_tensors();
}

static void floats_over_their_range(void)
{
    const double specials[] = {0,    -0.0, 1,    -1,    NAN,  INFINITY, -INFINITY,
                               88.5, 89,   -104, 1e-20, 1e10, -1e10};
    const int64_t special_count = TW_COUNT_OF(specials);
    for (tw_fn fn = TW_FN_IDENTITY; fn < TW_FN_COUNT; fn++) {
        if (!tw_function_of(fn)->floats)
            continue;
        tw_view inputs[3];
        int64_t count = 1500 + fn; /* a different tail each time */
        /* These take b as a setting, which is never NaN, zero or huge. */
        bool plain_b = fn == TW_FN_KEEP_FRACTION || fn == TW_FN_SOFTPLUS || fn == TW_FN_POLYGAMMA;
        for (int k = 0; k < 3; k++) {
            inputs[k] = random_tensor(TW_FLOAT32, TW_SHAPE(count));
            for (int64_t i = 0; i < count; i++) {
                double value = get(&inputs[k], i) * (i % 2 ? 12 : 1);
                if (i < special_count * special_count)
                    value = specials[k == 1 ? i / special_count : (i + k) % special_count];
                set(&inputs[k], i, k && plain_b ? (double)pick(1, 8) : value);
            }
        }
        expect_function(fn, inputs, 6e-7);
    }
}

static void integers_are_exact(void)
{
    for (tw_fn fn = TW_FN_IDENTITY; fn < TW_FN_COUNT; fn++) {
        if (!tw_function_of(fn)->ints)
            continue;
        tw_view inputs[3];
        for (int k = 0; k < 3; k++)
            inputs[k] = random_tensor(TW_INT64, TW_SHAPE(300));
        bool divides = fn >= TW_FN_TRUNC_DIV && fn <= TW_FN_REMAINDER;
        for (int64_t i = 0; i < 300; i++) {
            if (fn == TW_FN_POW || (fn == TW_FN_LEFT_SHIFT && get(&inputs[1], i) < 64 && i % 9))
                set(&inputs[1], i, (double)(i % 4));
            else if ((divides && get(&inputs[1], i) == 0) || fn == TW_FN_LEFT_SHIFT)
                set(&inputs[1], i, -1);
        }
        expect_function(fn, inputs, 0);
    }
}

static void integer_division_never_traps(void)
{
    for (tw_fn fn = TW_FN_TRUNC_DIV; fn <= TW_FN_REMAINDER; fn++) {
        int64_t a[] = {7, INT64_MIN}, b[] = {0, -1}, result[2];
        tw_function_of(fn)->ints(2, (const void *[]){a, b, a}, result);
        CHECK(result[0] == 0 && result[1] == (fn <= TW_FN_FLOOR_DIV ? INT64_MIN : 0));
    }
}

/* A relative bound, from denormals to the largest floats. */
static void vector_forms_are_within_a_few_ulp(void)
{
    const tw_fn functions[] = {TW_FN_LOG,   TW_FN_LOG2, TW_FN_LOG10, TW_FN_LOG1P, TW_FN_EXP2,
                               TW_FN_EXPM1, TW_FN_SIN,  TW_FN_COS,   TW_FN_ROUND};
    enum {
        COUNT = 4000
    };
    for (size_t f = 0; f < TW_COUNT_OF(functions); f++) {
        float x[COUNT], y[COUNT];
        double expected[COUNT];
        for (int i = 0; i < COUNT; i++) {
            x[i] = tw_float_from_bits((uint32_t)pick(0, UINT16_MAX) << 16 |
                                      (uint32_t)pick(0, UINT16_MAX));
            expected[i] = reference(functions[f], x[i], 1, 1);
        }
        for (tw_isa isa = TW_ISA_SCALAR; isa < TW_ISA_COUNT; isa++) {
            if (!tw_cpu_supports(isa))
                continue;
            tw_kernels_for(isa)->functions[functions[f]].floats(COUNT, (const void *[]){x, x, x},
                                                                y);
            for (int i = 0; i < COUNT; i++)
                CHECK(y[i] == (float)expected[i] || (isnan(y[i]) && isnan(expected[i])) ||
                      fabs(y[i] - expected[i]) <= 4e-7 * fabs(expected[i]) + 0x1p-149);
        }
    }
}

/* Near zero an absolute bound says nothing, so compare f(x) / x. */
static void small_arguments_keep_their_digits(void)
{
    const tw_fn functions[] = {TW_FN_TANH, TW_FN_ERF, TW_FN_ELU};
    for (size_t f = 0; f < TW_COUNT_OF(functions); f++) {
        tw_view input = dense_tensor(TW_FLOAT32, TW_SHAPE(200));
        double expected[200];
        for (int i = 0; i < 200; i++) {
            set(&input, i, -pow(0.9, i));
            expected[i] = reference(functions[f], get(&input, i), 1, 0) / get(&input, i);
        }
        tw_elementwise_params params = {tw_expr_of(functions[f], 1, (double[]){1}), TW_FLOAT32};
        tw_expr_apply(&params.expr, TW_FN_DIV, TW_EXPR_FIRST_STEP, 0, 0);
        expect_values(&tw_op_elementwise, &(tw_op_args){&params, &input, 1}, expected, 8e-7);
        free_tensors();
    }
}

static void operands_broadcast_in_any_layout(void)
{
    for (int round = 0; round < 200; round++) {
        tw_shape shape = {.rank = pick(0, 5)}, shapes[2] = {shape, shape};
        for (int64_t axis = 0; axis < shape.rank; axis++) {
            int64_t size = pick(round % 20 ? 1 : 0, axis + 2 >= shape.rank ? 40 : 2),
                    lacking = pick(0, 3);
            for (int k = 0; k < 2; k++)
                shapes[k].dims[axis] = lacking == k ? 1 : size;
            shape.dims[axis] = size;
        }
        tw_view inputs[] = {random_tensor(TW_FLOAT32, shapes[0]),
                            random_tensor(round % 2 ? TW_BFLOAT16 : TW_INT8, shapes[1])};
        tw_view a = tw_view_broadcast(&inputs[0], &shape),
                b = tw_view_broadcast(&inputs[1], &shape);
        double *expected = new_doubles(tw_shape_count(&shape));
        for (int64_t i = 0; i < tw_shape_count(&shape); i++)
            expected[i] = get(&a, i) - get(&b, i);
        tw_elementwise_params params = {tw_expr_of(TW_FN_SUB, 2, NULL), TW_FLOAT32};
        expect_values(&tw_op_elementwise, &(tw_op_args){&params, inputs, 2}, expected, 1e-7);
        free_tensors();
    }
}

RUN_TESTS(floats_over_their_range, integers_are_exact, integer_division_never_traps,
          vector_forms_are_within_a_few_ulp, small_arguments_keep_their_digits,
          operands_broadcast_in_any_layout)
