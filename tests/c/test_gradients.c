#include <math.h>

#include "base/error.h"
#include "check.h"
#include "ops/formula.h"
#include "ops/gradients.h"
#include "support.h"

static tw_expr compile(const char *text)
{
    tw_expr expr = {.input_count = 5};
    tw_formula_scope scope = {TW_NAMES({"a", 0}, {"b", 1}, {"c", 2}, {"d", 3}, {"g", 4})};
    CHECK_OK(tw_formula_append(&expr, text, &scope, NULL, &err));
    return expr;
}

static double evaluate(tw_expr expr, const double *point)
{
    tw_view inputs[5], output = dense_tensor(TW_FLOAT32, (tw_shape){0});
    for (int i = 0; i < expr.input_count; i++) {
        inputs[i] = dense_tensor(TW_FLOAT32, (tw_shape){0});
        set(&inputs[i], 0, point[i]);
    }
    tw_elementwise_params params = {expr, TW_FLOAT32};
    CHECK_OK(tw_op_run(&tw_op_elementwise, &(tw_op_args){&params, inputs, expr.input_count},
                       &output, &err));
    double value = get(&output, 0);
    free_tensors();
    return value;
}

/* Whether the function is defined around the point. */
static bool check_slope(tw_fn fn, const char *formula, int operand, double a)
{
    const double step = 1.0 / 512;
    double point[] = {a, 2, 2.5, 0, -3};
    double gradient = evaluate(compile(formula), point);
    tw_expr function = tw_expr_of(fn, tw_function_of(fn)->arity, NULL);
    point[operand] += step;
    double above = evaluate(function, point);
    point[operand] -= 2 * step;
    double expected = point[4] * (above - evaluate(function, point)) / (2 * step);
    if (isnan(expected))
        return false;
    tw_error_set(&err, "%s at %g: %g, not %g", formula, a, gradient, expected);
    CHECK(fabs(gradient - expected) < 2e-3 * fmax(1, fabs(expected)));
    return true;
}

static void gradients_are_the_slopes_of_their_functions(void)
{
    int checked = 0;
    for (tw_fn fn = 0; fn < TW_FN_COUNT; fn++) {
        const tw_gradient *row = tw_gradient_find(tw_function_of(fn)->name);
        for (int i = 0; row && i < TW_FN_MAX_ARITY; i++) {
            if (!row->of[i])
                continue;
            CHECK(check_slope(fn, row->of[i], i, -0.6) + check_slope(fn, row->of[i], i, 0.7) +
                      check_slope(fn, row->of[i], i, 2.25) >
                  0);
            checked++;
        }
    }
    CHECK(checked > 60);
}

static void every_formula_fits_an_expression(void)
{
    for (const tw_gradient *row = tw_gradients; row->function; row++)
        for (int i = 0; i < TW_FN_MAX_ARITY; i++)
            CHECK(!row->of[i] || compile(row->of[i]).step_count > 0);
}

RUN_TESTS(gradients_are_the_slopes_of_their_functions, every_formula_fits_an_expression)
