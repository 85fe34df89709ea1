/* What the unary, binary and ternary families share. Products build their epilogues with it. */
#ifndef TW_TTNN_ELTWISE_H
#define TW_TTNN_ELTWISE_H

#include "ops/formula.h"
#include "ttnn/operands.h"

/* An expression and the tensors that are its inputs. */
typedef struct tw_eltwise {
    tw_expr expr;
    tw_tensor *inputs[TW_EXPR_MAX_INPUTS];
    tw_dtype dtype;      /* of the result, unless the caller names another */
    bool rounds_scalars; /* to bfloat16, unless the format is float32 or an integer one */
    bool converts_ints;  /* upstream casts them to floats, so they deserve no warning */
} tw_eltwise;

/* The arithmetic, on floats or on integers, follows `dtype`. */
tw_eltwise tw_eltwise_begin(tw_dtype dtype);

/* Makes `tensor` the next input, for which there must be room, and gives its operand. */
int tw_eltwise_input(tw_eltwise *eltwise, tw_tensor *tensor);

/* These add to the expression and give the new operand. `arg` is a tensor or a number. */
TW_MUST_USE tw_status tw_eltwise_operand(tw_call *call, tw_eltwise *eltwise, const tw_arg *arg,
                                         int *out_operand);
TW_MUST_USE tw_status tw_eltwise_apply(tw_call *call, tw_eltwise *eltwise, tw_fn fn,
                                       const int operands[TW_FN_MAX_ARITY], int *out_operand);

/* Appends a formula. Its names are those of `names`, which may be NULL, or else parameters of the
 * row that hold a tensor or a number; a, b and c also stand for the first three. `out_operand` may
 * be NULL. */
TW_MUST_USE tw_status tw_eltwise_formula(tw_call *call, tw_eltwise *eltwise, const char *formula,
                                         const tw_formula_name *names, int *out_operand);

/* The same with the parameters of `args`. */
TW_MUST_USE tw_status tw_eltwise_formula_of(tw_call *call, tw_eltwise *eltwise,
                                            const tw_fields *args, const char *formula,
                                            const tw_formula_name *names, int *out_operand);

/* Widens `shape` to cover every input. */
TW_MUST_USE tw_status tw_eltwise_broadcast(tw_call *call, const tw_eltwise *eltwise,
                                           tw_shape *shape);

/* Broadcasts the inputs and computes into the tensor given as the parameter `output_name`, or else
 * into a new one. */
TW_MUST_USE tw_status tw_eltwise_compute(tw_call *call, const tw_eltwise *eltwise,
                                         const char *output_name, tw_tensor **out_tensor);

/* Applies an Activation argument to *operand, in place. None adds nothing. */
TW_MUST_USE tw_status tw_eltwise_activate(tw_call *call, tw_eltwise *eltwise,
                                          const tw_arg *activation, int *operand);

/* The start of a product's epilogue: an expression of one float input and no step. */
static inline tw_eltwise tw_eltwise_epilogue(void)
{
    return (tw_eltwise){.expr.input_count = 1, .dtype = TW_FLOAT32};
}

#endif
