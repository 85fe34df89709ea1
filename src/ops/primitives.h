/* Every primitive and its parameters. Axes are never negative. A `dtype` is that of the result.
 * Fields are sized to leave no padding, because graphs compare parameters as bytes. */
#ifndef TW_OPS_PRIMITIVES_H
#define TW_OPS_PRIMITIVES_H

#include "ops/expr.h"
#include "ops/op.h"

/* Data movement */

/* Converts format and layout. Floats become integers by dropping their fraction. */
typedef struct tw_copy_params {
    tw_dtype dtype;
    int32_t check_range; /* a value that does not fit an integer format is an error, not wrapped */
} tw_copy_params;
extern const tw_op_def tw_op_copy;

typedef struct tw_shape_params {
    tw_shape shape;
} tw_shape_params;
extern const tw_op_def tw_op_reshape;
extern const tw_op_def tw_op_broadcast;

typedef struct tw_permute_params {
    int64_t order[TW_MAX_RANK]; /* axis i of the result is axis order[i] of the input */
} tw_permute_params;
extern const tw_op_def tw_op_permute;

typedef struct tw_slice_params {
    int64_t axis, start, count, step;
} tw_slice_params;
extern const tw_op_def tw_op_slice;

/* Any number of inputs; the result has the dtype of the first. */
typedef struct tw_concat_params {
    int64_t axis;
} tw_concat_params;
extern const tw_op_def tw_op_concat;

typedef struct tw_pad_params {
    int64_t before[TW_MAX_RANK], after[TW_MAX_RANK];
    tw_scalar value; /* .integer for an integer input */
} tw_pad_params;
extern const tw_op_def tw_op_pad;

/* Arithmetic */

/* Inputs broadcast against each other. With none, the result is a scalar that fills any output. */
typedef struct tw_elementwise_params {
    tw_expr expr;
    int64_t dtype;
} tw_elementwise_params;
extern const tw_op_def tw_op_elementwise;

/* Reduced axes stay, with size 1. It computes on integers if the input and `dtype` both are.
 * With a second input, of the result's shape, it reduces the squared distances from those values.
 */
typedef struct tw_reduce_params {
    tw_fn fn;     /* TW_FN_ADD, TW_FN_MUL, TW_FN_MAXIMUM or TW_FN_MINIMUM */
    int32_t mean; /* divides by the number of values */
    int32_t axes; /* a bit for each */
    tw_dtype dtype;
} tw_reduce_params;
extern const tw_op_def tw_op_reduce;

typedef struct tw_softmax_params {
    int32_t axis;
    int32_t log;
    int32_t is_safe; /* a line of only -inf gives shares of zero, not NaN */
} tw_softmax_params;
extern const tw_op_def tw_op_softmax;

/* Takes the gradient of a softmax's result, and that result. */
extern const tw_op_def tw_op_softmax_backward;

/* Products: activation(input * weight + bias + residual), accumulated in float32 */

typedef enum tw_product_input {
    TW_PRODUCT_INPUT,
    TW_PRODUCT_WEIGHT,
    TW_PRODUCT_BIAS,     /* optional; one value per output channel, along its last axis */
    TW_PRODUCT_RESIDUAL, /* optional; has the shape of the result */
    TW_PRODUCT_INPUT_COUNT,
} tw_product_input;

typedef struct tw_epilogue {
    /* Of one input. That of a matmul may have the residual as a second, which is then not added. */
    tw_expr activation;
    int64_t dtype;
    /* Set for a weight that stays from run to run: the float format in which it is kept. A matmul
     * rounds it to that and packs it; in a block format 16 output channels share an exponent. */
    int64_t weight_format;
} tw_epilogue;

/* [..., M, K] by [..., K, N], whose leading axes broadcast. Its parameters are a tw_epilogue. */
extern const tw_op_def tw_op_matmul;

/* A sliding window; each pair is height, then width. */
typedef struct tw_window {
    int64_t size[2], stride[2], dilation[2], pad_before[2], pad_after[2];
} tw_window;

/* Input and result are [N, H, W, C]; the weight is [O, C / groups, size[0], size[1]]. */
typedef struct tw_conv2d_params {
    tw_epilogue epilogue;
    tw_window window;
    int64_t groups;
} tw_conv2d_params;
extern const tw_op_def tw_op_conv2d;

/* Pooling: input and result are [N, H, W, C], of the same dtype */

typedef struct tw_pool2d_params {
    tw_window window;
    int32_t average; /* otherwise the maximum */
    int32_t ceil_mode;
    int32_t count_padding; /* an average divides by the padding that it covers, too */
    int32_t divisor;       /* of an average, if not zero */
} tw_pool2d_params;
extern const tw_op_def tw_op_pool2d;

typedef struct tw_adaptive_pool2d_params {
    int64_t output_size[2];
    int64_t average; /* otherwise the maximum */
} tw_adaptive_pool2d_params;
extern const tw_op_def tw_op_adaptive_pool2d;

#endif
