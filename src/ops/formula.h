/* Turns our own text, such as "t = tanh(x); grad * (1 - t * t)", into steps of an expression.
 *
 * From the loosest binding to the tightest: `name = value;` before the result, `||`, `&&`,
 * comparisons, `+ -`, `* /`, and the prefixes `-` and `!`. Values are numbers (also inf, nan, pi,
 * and 0x1F), names, and calls of the functions of kernels/functions.c. Equal steps and constants
 * are shared, and functions of constants are computed at once. */
#ifndef TW_OPS_FORMULA_H
#define TW_OPS_FORMULA_H

#include "ops/expr.h"

typedef struct tw_formula_name {
    const char *name;
    int operand;
} tw_formula_name;

/* A list of names for tw_formula_scope, as in TW_NAMES({"x", 0}, {"y", y}). */
#define TW_NAMES(...) ((const tw_formula_name[]){__VA_ARGS__, {0}})

typedef struct tw_formula_scope {
    const tw_formula_name *names; /* NULL, or ended by an entry of zeros */

    /* Optional, and asked once for each other name. It may add an input or a constant to the
     * expression, and leaves *out_operand alone if it does not know the name. */
    tw_status (*look_up)(void *context, const char *name, int *out_operand);
    void *context;
} tw_formula_scope;

/* Appends to `expr`, on floats or integers as that says. The result is always the last step. After
 * a failure `expr` may hold some of the steps. `out_operand` may be NULL. */
TW_MUST_USE tw_status tw_formula_append(tw_expr *expr, const char *text,
                                        const tw_formula_scope *scope, int *out_operand,
                                        tw_error *err);

#endif
