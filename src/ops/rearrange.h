/* Primitives that move values in patterns which their parameters fix. */
#ifndef TW_OPS_REARRANGE_H
#define TW_OPS_REARRANGE_H

#include "ops/op.h"

typedef struct tw_flip_params {
    int32_t axes; /* a bit for each */
} tw_flip_params;
extern const tw_op_def tw_op_flip;

/* A view in which the axes of `shape` take the place of `axis`, and walk along it from `start` by
 * their `steps`. They may overlap, as sliding windows do. */
typedef struct tw_restride_params {
    int64_t axis, start;
    tw_shape shape;
    int64_t steps[TW_MAX_RANK];
} tw_restride_params;
extern const tw_op_def tw_op_restride;

/* Inputs: values, and what replaces the slice of them that its tw_slice_params name. */
extern const tw_op_def tw_op_set_slice;

/* Reads the same bytes as another format. If that has another width, the last axis changes size. */
typedef struct tw_bitcast_params {
    tw_dtype dtype;
} tw_bitcast_params;
extern const tw_op_def tw_op_bitcast;

#endif
