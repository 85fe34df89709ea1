/* Primitives that compare the values along one axis. They follow PyTorch: the two zeros are equal,
 * and of equal values the first comes first. Positions are int64. */
#ifndef TW_OPS_ORDER_H
#define TW_OPS_ORDER_H

#include "ops/op.h"

/* The position of the largest or the smallest value, or of the first NaN. The axis stays, with
 * size 1. */
typedef struct tw_arg_extreme_params {
    int32_t axis;
    int32_t largest;
} tw_arg_extreme_params;
extern const tw_op_def tw_op_arg_extreme;

/* Gives the first `count` values in sorted order, where a NaN is the largest, and their positions.
 * With a second input, of integers in the shape of the first, its values stand for the positions.
 */
typedef struct tw_sort_params {
    int32_t axis;
    int32_t descending;
    int64_t count;
} tw_sort_params;
extern const tw_op_def tw_op_sort;

/* Draws one label from each row of logits, by their softmax. */
typedef enum tw_sample_input {
    TW_SAMPLE_LOGITS, /* [..., K], in descending order */
    TW_SAMPLE_LABELS, /* integers of the same shape */

    /* These have the shape of the result, [..., 1]. */
    TW_SAMPLE_TOP_K, /* how many logits take part, from 1 to K */
    TW_SAMPLE_TOP_P, /* of those, the fewest whose probabilities exceed this */
    TW_SAMPLE_SCALE, /* multiplies the logits */
    TW_SAMPLE_INPUT_COUNT,
} tw_sample_input;

typedef struct tw_sample_params {
    uint64_t seed;
} tw_sample_params;
extern const tw_op_def tw_op_sample;

#endif
