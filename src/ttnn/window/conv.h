/* A convolution as the card sees it: its description, its layout in L1, and its weight matrix. */
#ifndef TW_TTNN_CONV_H
#define TW_TTNN_CONV_H

#include "ttnn/matmul/blocking.h"
#include "ttnn/window/sliding.h"

typedef struct tw_conv {
    tw_sliding sliding;
    int64_t out_channels, groups;
    tw_spec input; /* its shape is not used */
    tw_dtype weights_dtype, output_dtype;
    tw_layout output_layout;
    bool has_bias;
    tw_fields config;
    tw_compute_config compute;
} tw_conv;

typedef enum tw_conv_path {
    TW_CONV_MATMUL,  /* a 1x1 kernel on interleaved tensors */
    TW_CONV_IN_DRAM, /* through L1 in slices, one or more */
    TW_CONV_IN_L1,
} tw_conv_path;

typedef struct tw_conv_layout {
    tw_conv_path path;
    tw_matrix weights; /* the size of the prepared matrix */

    /* These describe the largest slice, and not the matmul path. */
    tw_sliding_tensors tensors;
    bool is_pointwise; /* it needs no halo */
    tw_circular_buffers buffers;
    int64_t l1_bytes; /* the most that a core holds at once */
    bool is_estimate; /* it uses an option whose buffers are not modelled */
} tw_conv_layout;

/* Chooses as upstream does: the fewest slices that fit, and the sharding that takes least L1. */
TW_MUST_USE tw_status tw_conv_lay_out(tw_call *call, const tw_conv *conv,
                                      tw_conv_layout *out_layout);

/* The product that a convolution on the matmul path is. It points into `conv` and `weights`. */
tw_product tw_conv_product(const tw_conv *conv, const tw_spec *weights);

/* Each gives a tiled matrix in DRAM, which is the argument itself if that is one already. */
TW_MUST_USE tw_status tw_conv_prepare_weights(tw_call *call, const tw_conv *conv, tw_matrix size,
                                              tw_tensor *weights, tw_tensor **out_prepared);
TW_MUST_USE tw_status tw_conv_prepare_bias(tw_call *call, const tw_conv *conv, tw_matrix size,
                                           tw_tensor *bias, tw_tensor **out_prepared);

/* Prepared tensors as the primitive takes them: [O, C / groups, height, width], and [O]. */
TW_MUST_USE tw_status tw_conv_weights_view(tw_call *call, const tw_conv *conv, tw_tensor *prepared,
                                           tw_view *out_view);
TW_MUST_USE tw_status tw_conv_bias_view(tw_call *call, const tw_conv *conv, tw_tensor *bias,
                                        tw_view *out_view);

#endif
