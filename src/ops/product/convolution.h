/* What the methods of convolution and of its gradients share. */
#ifndef TW_OPS_PRODUCT_CONVOLUTION_H
#define TW_OPS_PRODUCT_CONVOLUTION_H

#include "ops/images.h"
#include "ops/product/product.h"

/* As tw_stage_input, with the window's padding around each image. */
tw_view tw_stage_padded(tw_schedule *schedule, const tw_view *input, const tw_window *window);

/* [O, C / groups, height, width] weights as tw_pack_for_gemm gives them, with a depth of [height,
 * width, C / groups]. */
tw_view tw_pack_filters(tw_schedule *schedule, const tw_view *weight, int64_t groups);

#endif
