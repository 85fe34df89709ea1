/* Layer and RMS normalisation along the last axis, in one pass over memory. */
#ifndef TW_OPS_NORMALIZE_H
#define TW_OPS_NORMALIZE_H

#include "ops/op.h"

/* All but the first are optional. */
typedef enum tw_normalize_input {
    TW_NORMALIZE_INPUT,
    TW_NORMALIZE_WEIGHT, /* as many values as a row has, in any shape */
    TW_NORMALIZE_BIAS,
    TW_NORMALIZE_RESIDUAL, /* of the input's shape; added to it first */
    TW_NORMALIZE_INPUT_COUNT,
} tw_normalize_input;

/* (x - mean) / sqrt(variance + epsilon) * weight + bias */
typedef struct tw_normalize_params {
    double epsilon;
    int32_t removes_mean; /* otherwise the mean counts as zero */
    tw_dtype dtype;
} tw_normalize_params;
extern const tw_op_def tw_op_normalize;

/* Also gives each row's mean and 1 / sqrt(variance + epsilon), as float32 [..., 1]. */
extern const tw_op_def tw_op_normalize_with_statistics;

typedef enum tw_normalize_backward_input {
    TW_NORMALIZE_BACKWARD_GRADIENT,
    TW_NORMALIZE_BACKWARD_INPUT,
    TW_NORMALIZE_BACKWARD_INVERSE_DEVIATION, /* one value for each row, in any shape */
    TW_NORMALIZE_BACKWARD_MEAN,              /* the same; absent for an RMS norm */
    TW_NORMALIZE_BACKWARD_WEIGHT,            /* optional */
    TW_NORMALIZE_BACKWARD_INPUT_COUNT,
} tw_normalize_backward_input;

typedef struct tw_normalize_backward_params {
    int64_t dtype; /* of the input's gradient */
} tw_normalize_backward_params;

/* Gives the gradients of the input, the weight and the bias; the last two as float32 vectors. */
extern const tw_op_def tw_op_normalize_backward;

/* Gives only the first of them. */
extern const tw_op_def tw_op_normalize_input_gradient;

#endif
