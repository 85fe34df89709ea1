/* Further primitives on images, which are [N, H, W, C]. Each pair is height, then width. */
#ifndef TW_OPS_IMAGES_H
#define TW_OPS_IMAGES_H

#include "ops/primitives.h"

/* A product, with the inputs of tw_op_conv2d and a weight of the same shape, [O, C / groups,
 * size[0], size[1]]. Pixel i adds tap k to pixel i * stride + k * dilation - pad_before of the
 * result. */
typedef struct tw_conv_transpose2d_params {
    tw_conv2d_params conv; /* its padding is taken off the result */
    int64_t output_padding[2];
} tw_conv_transpose2d_params;
extern const tw_op_def tw_op_conv_transpose2d;

/* The gradient of the weight of tw_op_conv2d, from its input and the gradient of its result. That
 * gradient may lack rows and columns at the end, which then count as zeros. */
typedef struct tw_conv2d_weight_gradient_params {
    tw_window window;
    int64_t groups, dtype;
} tw_conv2d_weight_gradient_params;
extern const tw_op_def tw_op_conv2d_weight_gradient;

/* Where tw_op_pool2d, whose parameters it takes, finds each maximum: y * W + x, as int64. The first
 * of equal values wins, and so does the last NaN. */
extern const tw_op_def tw_op_max_pool2d_indices;

typedef enum tw_resize_mode {
    TW_RESIZE_NEAREST,       /* the pixel under a result's top left corner; takes any dtype */
    TW_RESIZE_NEAREST_EXACT, /* the pixel under its centre; takes any dtype */
    TW_RESIZE_BILINEAR,
} tw_resize_mode;

typedef struct tw_resize_params {
    int64_t size[2];
    double scale[2]; /* result pixels for each input pixel; zero for the ratio of the sizes */
    tw_resize_mode mode;
    int32_t align_corners; /* bilinear only; `scale` is then not used */
} tw_resize_params;
extern const tw_op_def tw_op_resize;

/* Sampling at the points of a grid takes two steps, so that the first can be done once.
 *
 * The first takes [..., 2] points, each (x, y) from -1 to 1 across the image. Its results are the
 * int32 [..., 2] (y, x) of the pixel up and left of each point, and the float32 [..., 4] weights of
 * the four pixels from there, row by row. Pixels outside the image weigh nothing. */
typedef struct tw_grid_taps_params {
    int64_t image[2];
    int64_t align_corners;
} tw_grid_taps_params;
extern const tw_op_def tw_op_grid_taps;

/* The second takes images, and those two results for [N, H', W'] points. It has no parameters. */
extern const tw_op_def tw_op_sample_taps;

#endif
