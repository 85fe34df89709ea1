/* What a batch norm sums over the pixels of each channel, in one pass over memory. Inputs are
 * [G, pixels, C], and each of the two results is float32 [G, 1, C]. There are no parameters. */
#ifndef TW_OPS_CHANNEL_SUMS_H
#define TW_OPS_CHANNEL_SUMS_H

#include "ops/op.h"

/* The mean, and the mean squared distance from it. */
extern const tw_op_def tw_op_channel_moments;

/* For a gradient, an input and [G, 1, C] means: the sums of the gradient, and of the gradient times
 * the input's distance from the mean. */
extern const tw_op_def tw_op_channel_gradient_sums;

#endif
