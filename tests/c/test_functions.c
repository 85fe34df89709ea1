/* Every element-wise function against libm in double precision. */
#include <math.h>

#include "base/numbers.h"
#include "check.h"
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

static double reference(tw_fn fn, double a, double b, double c)
{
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
        tw_view inputs[3];
        int64_t count = 1500 + fn; /* a different tail each time */
        /* These two take b as a setting, which is never NaN, zero or huge. */
        bool plain_b = fn == TW_FN_KEEP_FRACTION || fn == TW_FN_SOFTPLUS;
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
        for (int64_t i = 0; i < 300 && fn == TW_FN_POW; i++)
            set(&inputs[1], i, (double)(i % 4));
        expect_function(fn, inputs, 0);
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

RUN_TESTS(floats_over_their_range, integers_are_exact, small_arguments_keep_their_digits,
          operands_broadcast_in_any_layout)
