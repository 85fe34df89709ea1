/* What the methods of convolution and of its gradients share. */
#ifndef TW_OPS_PRODUCT_CONVOLUTION_H
#define TW_OPS_PRODUCT_CONVOLUTION_H

#include "ops/images.h"
#include "ops/product/product.h"

/* As tw_stage_input, with the window's padding around each image. */
tw_view tw_stage_padded(tw_schedule *schedule, const tw_view *input, const tw_window *window);

#endif
