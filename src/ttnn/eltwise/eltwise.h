/* What the unary, binary and ternary families share. */
#ifndef TW_TTNN_ELTWISE_H
#define TW_TTNN_ELTWISE_H

#include "ttnn/call.h"

#define TW_OUTPUT_OPTIONS "MemoryConfig? memory_config=None, Tensor? output_tensor=None"

/* Each of these is also an activation. */
extern const tw_ttnn_op tw_unary_ops[];

/* An expression and the tensors that are its inputs. */
typedef struct tw_eltwise {
    tw_expr expr;
    tw_tensor *inputs[TW_FN_MAX_ARITY];
    tw_dtype dtype; /* of the result, unless the caller names another */
} tw_eltwise;

/* The arithmetic, on floats or on integers, follows `dtype`. */
tw_eltwise tw_eltwise_begin(tw_dtype dtype);

/* These add to the expression and give the new operand. `arg` is a tensor or a number. */
TW_MUST_USE tw_status tw_eltwise_operand(tw_call *call, tw_eltwise *eltwise, const tw_arg *arg,
                                         int *out_operand);
TW_MUST_USE tw_status tw_eltwise_apply(tw_call *call, tw_eltwise *eltwise, tw_fn fn,
                                       const int operands[TW_FN_MAX_ARITY], int *out_operand);

/* Broadcasts the inputs, places the result after the first of them, computes and returns it. */
TW_MUST_USE tw_status tw_eltwise_finish(tw_call *call, const tw_eltwise *eltwise);

/* Applies an Activation argument to *operand, in place. None adds nothing. */
TW_MUST_USE tw_status tw_eltwise_activate(tw_call *call, tw_eltwise *eltwise,
                                          const tw_arg *activation, int *operand);

/* The start of a product's epilogue: an expression of one float input and no step. */
static inline tw_eltwise tw_eltwise_epilogue(void)
{
    return (tw_eltwise){.expr.input_count = 1, .dtype = TW_FLOAT32};
}

#endif
