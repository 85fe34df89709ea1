#include "ops/expr.h"

#include <assert.h>
#include <math.h>

#include "base/error.h"
#include "kernels/kernels.h"

const tw_function *tw_function_of(tw_fn fn)
{
    return &tw_kernels_for(TW_ISA_SCALAR)->functions[fn];
}

int tw_expr_constant(tw_expr *expr, tw_scalar value)
{
    assert(expr->constant_count < TW_EXPR_MAX_CONSTANTS);
    expr->constants[expr->constant_count] = value;
    return TW_EXPR_FIRST_CONSTANT + expr->constant_count++;
}

int tw_expr_apply(tw_expr *expr, tw_fn fn, int a, int b, int c)
{
    assert(expr->step_count < TW_EXPR_MAX_STEPS);
    /* Unused operands repeat the first, so that every operand can be read. */
    int arity = tw_function_of(fn)->arity;
    expr->steps[expr->step_count] = (tw_expr_step){
        (uint8_t)fn, {(uint8_t)a, (uint8_t)(arity > 1 ? b : a), (uint8_t)(arity > 2 ? c : a)}};
    return TW_EXPR_FIRST_STEP + expr->step_count++;
}

tw_expr tw_expr_of(tw_fn fn, int input_count, const double *constants)
{
    tw_expr expr = {.input_count = (uint8_t)input_count};
    int operands[TW_FN_MAX_ARITY] = {0, 1, 2};
    for (int i = input_count; i < tw_function_of(fn)->arity; i++)
        operands[i] = tw_expr_constant(&expr, (tw_scalar){.real = constants[i - input_count]});
    tw_expr_apply(&expr, fn, operands[0], operands[1], operands[2]);
    return expr;
}

int tw_expr_inline(tw_expr *expr, const tw_expr *inner, const int *inputs)
{
    if (expr->step_count + inner->step_count > TW_EXPR_MAX_STEPS ||
        expr->constant_count + inner->constant_count > TW_EXPR_MAX_CONSTANTS)
        return -1;
    int renamed[TW_EXPR_REGISTERS] = {0};
    for (int i = 0; i < inner->input_count; i++)
        renamed[i] = inputs[i];
    for (int i = 0; i < inner->constant_count; i++)
        renamed[TW_EXPR_FIRST_CONSTANT + i] = tw_expr_constant(expr, inner->constants[i]);
    int result = renamed[0];
    for (int i = 0; i < inner->step_count; i++) {
        const uint8_t *from = inner->steps[i].operands;
        result = tw_expr_apply(expr, inner->steps[i].fn, renamed[from[0]], renamed[from[1]],
                               renamed[from[2]]);
        renamed[TW_EXPR_FIRST_STEP + i] = result;
    }
    return result;
}

/* NaN unless the operand is a constant. */
static float constant_value(const tw_expr *expr, int operand)
{
    bool is_constant = operand >= TW_EXPR_FIRST_CONSTANT && operand < TW_EXPR_FIRST_STEP;
    return is_constant ? (float)expr->constants[operand - TW_EXPR_FIRST_CONSTANT].real : NAN;
}

bool tw_expr_is_clamp(const tw_expr *expr, float *out_low, float *out_high)
{
    *out_low = -INFINITY;
    *out_high = INFINITY;
    const tw_expr_step *step = &expr->steps[0];
    if (expr->step_count != 1 || expr->on_ints || step->operands[0] != 0)
        return expr->step_count == 0;
    if (step->fn == TW_FN_RELU) {
        *out_low = 0;
        return true;
    }
    float low = constant_value(expr, step->operands[1]),
          high = constant_value(expr, step->operands[2]);
    if (step->fn != TW_FN_CLAMP || isnan(low) || isnan(high))
        return false;
    *out_low = low;
    *out_high = high;
    return true;
}

static bool is_defined(const tw_expr *expr, int operand, int steps_before)
{
    if (operand >= TW_EXPR_FIRST_STEP)
        return operand - TW_EXPR_FIRST_STEP < steps_before;
    if (operand >= TW_EXPR_FIRST_CONSTANT)
        return operand - TW_EXPR_FIRST_CONSTANT < expr->constant_count;
    return operand < expr->input_count;
}

tw_status tw_expr_check(const tw_expr *expr, tw_error *err)
{
    if (expr->input_count > TW_EXPR_MAX_INPUTS || expr->constant_count > TW_EXPR_MAX_CONSTANTS ||
        expr->step_count > TW_EXPR_MAX_STEPS)
        return tw_fail(err, TW_ERR_INVALID, "the expression is too long");
    for (int i = 0; i < expr->step_count; i++) {
        const tw_expr_step *step = &expr->steps[i];
        if (step->fn >= TW_FN_COUNT)
            return tw_fail(err, TW_ERR_INVALID, "there is no function %d", step->fn);
        const tw_function *function = tw_function_of(step->fn);
        if (expr->on_ints && !function->ints)
            return tw_fail(err, TW_ERR_INVALID,
                           "%s is not defined on integers; cast to a float type", function->name);
        if (!expr->on_ints && !function->floats)
            return tw_fail(err, TW_ERR_INVALID, "%s is defined only on integers", function->name);
        for (int k = 0; k < TW_FN_MAX_ARITY; k++)
            if (!is_defined(expr, step->operands[k], i))
                return tw_fail(err, TW_ERR_INVALID, "operand %d of %s is not defined", k,
                               function->name);
    }
    return TW_OK;
}
