/* A composition of element-wise functions, evaluated block by block. */
#ifndef TW_OPS_EXPR_H
#define TW_OPS_EXPR_H

#include "kernels/functions.h"
#include "tilework/base.h"

/* An operand is an input, a constant or the result of an earlier step. */
enum {
    TW_EXPR_MAX_INPUTS = 8,
    TW_EXPR_MAX_CONSTANTS = 16,
    TW_EXPR_MAX_STEPS = 39, /* odd, which leaves tw_expr without padding */
    TW_EXPR_FIRST_CONSTANT = TW_EXPR_MAX_INPUTS,
    TW_EXPR_FIRST_STEP = TW_EXPR_FIRST_CONSTANT + TW_EXPR_MAX_CONSTANTS,
    TW_EXPR_REGISTERS = TW_EXPR_FIRST_STEP + TW_EXPR_MAX_STEPS,
};

typedef struct tw_expr_step {
    uint8_t fn;
    uint8_t operands[TW_FN_MAX_ARITY];
} tw_expr_step;

typedef union tw_scalar {
    double real;
    int64_t integer;
} tw_scalar;

/* Its value is that of its last step. All zeros, with no step, means "no activation". */
typedef struct tw_expr {
    bool on_ints; /* every operand is an int64; otherwise a float */
    uint8_t input_count, constant_count, step_count;
    tw_expr_step steps[TW_EXPR_MAX_STEPS];
    tw_scalar constants[TW_EXPR_MAX_CONSTANTS];
} tw_expr;

/* The row of a function, for its name and arity. */
const tw_function *tw_function_of(tw_fn fn);

/* These add to `expr`, which must have room, and return the new operand. Input i is operand i. */
int tw_expr_constant(tw_expr *expr, tw_scalar value);
int tw_expr_apply(tw_expr *expr, tw_fn fn, int a, int b, int c);

/* `fn` on floats: its first `input_count` operands are inputs, and the rest come from `constants`.
 */
tw_expr tw_expr_of(tw_fn fn, int input_count, const double *constants);

/* Appends the steps of `inner`, with its input i replaced by the operand inputs[i]. Returns the
 * operand that holds its value, or -1, with `expr` unchanged, if there is no room. */
int tw_expr_inline(tw_expr *expr, const tw_expr *inner, const int *inputs);

/* Whether `expr` only holds its one input between two bounds, as no step at all and ReLU do. */
bool tw_expr_is_clamp(const tw_expr *expr, float *out_low, float *out_high);

TW_MUST_USE tw_status tw_expr_check(const tw_expr *expr, tw_error *err);

#endif
