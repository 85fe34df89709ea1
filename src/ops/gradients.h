/* The gradients of element-wise functions, as formulas (ops/formula.h). They follow PyTorch, also
 * at kinks and poles. */
#ifndef TW_OPS_GRADIENTS_H
#define TW_OPS_GRADIENTS_H

#include "kernels/functions.h"

/* In the formulas, g is the gradient of the result, and a, b, c and d are the function's operands.
 */
typedef struct tw_gradient {
    const char *function;            /* has the name in kernels/functions.c, if it is there */
    const char *of[TW_FN_MAX_ARITY]; /* for a, b and c; NULL for one that is only a setting */
} tw_gradient;

/* Ended by a row of zeros. */
extern const tw_gradient tw_gradients[];

/* NULL if there is no such row. */
const tw_gradient *tw_gradient_find(const char *function);

#endif
