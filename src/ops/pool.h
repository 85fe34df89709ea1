/* The windows of pools, and the gradients of pools. Images are [N, H, W, C]. */
#ifndef TW_OPS_POOL_H
#define TW_OPS_POOL_H

#include "ops/primitives.h"

typedef struct tw_pooling {
    tw_pool2d_params params;
    int64_t is_adaptive; /* the windows follow from the sizes of the input and the result */
} tw_pooling;

/* One axis of a window, and its factor in the divisor of an average. */
typedef struct tw_pool_extent {
    int64_t position, count, weight;
} tw_pool_extent;

tw_pool_extent tw_pool_extent_of(const tw_pooling *pooling, int axis, int64_t index, int64_t size,
                                 int64_t output_size);

/* From the gradient of an average pool's result to that of its input. */
typedef struct tw_average_pool_gradient_params {
    tw_pooling pooling;
    int64_t image[2]; /* the height and width of the pool's input */
} tw_average_pool_gradient_params;
extern const tw_op_def tw_op_average_pool_gradient;

/* The same for a maximum, whose indices (y * W + x) are the second input. */
typedef struct tw_max_pool_gradient_params {
    int64_t image[2];
} tw_max_pool_gradient_params;
extern const tw_op_def tw_op_max_pool_gradient;

#endif
