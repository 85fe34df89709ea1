#include <math.h>

#include "check.h"
#include "ops/formula.h"
#include "support.h"

static tw_status compile(tw_expr *expr, const char *text)
{
    expr->input_count = 2;
    tw_formula_scope scope = {TW_NAMES({"x", 0}, {"y", 1})};
    return tw_formula_append(expr, text, &scope, NULL, &err);
}

static void expect(bool on_ints, const char *text, double x, double y, double expected)
{
    tw_dtype dtype = on_ints ? TW_INT32 : TW_FLOAT32;
    tw_elementwise_params params = {.expr.on_ints = on_ints, .dtype = dtype};
    CHECK_OK(compile(&params.expr, text));
    tw_view inputs[] = {dense_tensor(dtype, (tw_shape){0}), dense_tensor(dtype, (tw_shape){0})};
    set(&inputs[0], 0, x);
    set(&inputs[1], 0, y);
    expect_values(&tw_op_elementwise, &(tw_op_args){&params, inputs, 2}, &expected, 1e-6);
    free_tensors();
}

static void operators_bind_as_in_c(void)
{
    expect(false, "x - y - 1", 7, 2, 4);
    expect(false, "x / y / 2 + -x * (y + 1.5e-1)", 8, 2, 2 - 8 * 2.15);
    expect(false, "x > 1 || y > 1 && y < 0", 2, 2, 1);
    expect(false, "!(x <= y) + (x != y) + (x >= y) + (x == y)", 3, 2, 3);
    expect(false, "t = tanh(x); t = t * t; y * (1 - t)", 0.5, 3, 3 * (1 - pow(tanh(0.5), 2)));
    expect(false, "where(x < inf, cos(pi * y), nan)", 0, 1, -1);
    expect(false, "t = x + 1; u = t * t; t", 2, 0, 3);
    expect(false, "x == y", 2, 2, 1);
    expect(true, "maximum(x, -3) * 0x10 + (2 - 5) * y", -9, 4, -60);
}

static void equal_parts_are_shared_and_constants_folded(void)
{
    tw_expr expr = {0};
    CHECK_OK(compile(&expr, "(exp(x) + sqrt(4)) * (exp(x) + 2) + 6 / 3"));
    CHECK(expr.step_count == 4 && expr.constant_count == 1);
}

static void bad_text_is_refused(void)
{
    static const char *const cases[][2] = {
        {"x + z", "a known name at 'z'"},
        {"tanhh(x)", "a known function"},
        {"pow(x)", "another operand"},
        {"exp(x, y)", "')'"},
        {"x y", "an operator"},
        {"x +", "a value"},
        {"t = x t", "';'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK_FAILS(compile(&(tw_expr){0}, cases[i][0]), TW_ERR_INVALID, cases[i][1]);
    CHECK_FAILS(compile(&(tw_expr){.on_ints = true}, "exp(x)"), TW_ERR_INVALID, "on integers");
    CHECK_FAILS(compile(&(tw_expr){.on_ints = true}, "x * 0.5"), TW_ERR_INVALID, "needs floats");

    char sum[2 * TW_EXPR_MAX_STEPS + 4] = "x";
    for (size_t i = 1; i + 1 < sizeof sum; i++)
        sum[i] = i % 2 ? '+' : 'y';
    CHECK_FAILS(compile(&(tw_expr){0}, sum), TW_ERR_UNSUPPORTED, "at most");
}

RUN_TESTS(operators_bind_as_in_c, equal_parts_are_shared_and_constants_folded, bad_text_is_refused)
