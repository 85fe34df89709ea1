/* A convolution as the card sees it: its description, its layout in L1, and its weight matrix. */
#ifndef TW_TTNN_CONV_H
#define TW_TTNN_CONV_H

#include "ttnn/matmul/blocking.h"
#include "ttnn/window/halo.h"

/* What a Conv2dConfig says about memory. */
typedef struct tw_conv_options {
    tw_memory_layout scheme; /* TW_INTERLEAVED if none is asked for */
    tw_core_set cores;
    bool uses_cores, column_major, wants_best_shards;
    int64_t block_rows;  /* act_block_h in tiles; zero for all of a core's rows */
    int64_t block_parts; /* act_block_w_div */
    bool frees_input, moves_halo, tables_in_dram, in_place;
    bool doubles_activations, doubles_weights, full_inner_dim, reuses_activations;
    int splits_reader, folds; /* -1 if not set */
} tw_conv_options;

typedef struct tw_conv {
    tw_sliding sliding;
    int64_t out_channels, groups;
    tw_spec input; /* it may have more channels than the convolution reads */
    tw_dtype weights_dtype, output_dtype;
    tw_layout output_layout;
    bool has_bias, is_transposed;
    tw_conv_options options;
    tw_compute_config compute;
    tw_digest arithmetic; /* tells apart programs that differ in nothing above */
} tw_conv;

/* It is a matmul, and needs no halo. */
bool tw_conv_is_pointwise(const tw_conv *conv);

/* A card has a program of its own for this, whose weights have no zeros between the groups. */
bool tw_conv_is_1d_depthwise(const tw_conv *conv);

/* The product that a pointwise convolution is. It points into `conv` and `weights`. */
tw_product tw_conv_product(const tw_conv *conv, const tw_spec *weights);

/* All in L1 (conv_layout.c) */

/* Sizes count tiles. */
typedef struct tw_conv_blocks {
    int64_t act_height, act_width;
    int64_t out_height, out_width; /* of one core */
    int64_t steps;                 /* along the weight matrix */
    bool multicasts;               /* activations go between the cores that split the channels */
} tw_conv_blocks;

typedef struct tw_conv_layout {
    bool reshards; /* `input` is a copy, not the convolution's own */
    tw_spec input, halo, output;
    tw_conv_blocks blocks;
    tw_matrix weights; /* the size of the prepared matrix */
    tw_circular_buffers buffers;
} tw_conv_layout;

/* Fills in the options of an interleaved input that asks for no scheme: those that take least L1.
 */
void tw_conv_choose_scheme(tw_conv *conv, const tw_ledger *ledger);

/* The input has shards, or the options have a scheme. */
tw_conv_layout tw_conv_lay_out(const tw_conv *conv, const tw_card *card);

/* The row-major shards that a slice of a DRAM tensor is read into. */
tw_spec tw_conv_slice_shards(const tw_conv *conv, tw_grid grid);

/* What a core holds at once by upstream's reckoning, which decides how many slices it takes. */
int64_t tw_conv_reckon_slice(const tw_conv *conv, bool is_whole, const tw_ledger *ledger);

/* What a core holds at once. */
int64_t tw_conv_layout_bytes(const tw_conv_layout *layout, const tw_ledger *ledger);

/* The way through the card (conv_plan.c) */

typedef enum tw_conv_path {
    TW_CONV_MATMUL, /* pointwise, on interleaved tensors */
    TW_CONV_IN_L1,
    TW_CONV_IN_SLICES, /* from DRAM through L1 */
} tw_conv_path;

typedef struct tw_conv_plan {
    tw_conv_path path;
    bool from_dram; /* the result goes there too, whatever memory_config says */
    bool folds;     /* the stride is first folded into the channels */
    tw_conv conv;   /* after folding, with every choice made */
    int axis;       /* of the slices */
    int64_t slice_count;
    tw_matrix weights; /* the size of the prepared matrix */
} tw_conv_plan;

/* Chooses as upstream does. `slicing` is a slice type, or -1 to go by where the input lies. */
TW_MUST_USE tw_status tw_conv_make_plan(tw_call *call, const tw_conv *conv, int slicing,
                                        int64_t slice_count, tw_conv_plan *out_plan);

enum {
    TW_SLICE_KINDS = 4
};

/* The slices that may differ in size, each as the convolution that runs in L1. Gives their number.
 */
int tw_conv_slices(const tw_conv_plan *plan, tw_grid grid, tw_conv out_slices[TW_SLICE_KINDS]);

/* Charges the plan of `conv` and places its result, which has no values yet (conv_replay.c). */
TW_MUST_USE tw_status tw_conv_replay(tw_call *call, const tw_conv *conv, const tw_conv_plan *plan,
                                     tw_tensor *input, tw_tensor **out_result);

/* Weights (conv_weights.c) */

/* Each gives a tiled matrix in DRAM, which is the argument itself if that is one already. */
TW_MUST_USE tw_status tw_conv_prepare_weights(tw_call *call, const tw_conv *conv, tw_matrix size,
                                              tw_tensor *weights, tw_tensor **out_prepared);
TW_MUST_USE tw_status tw_conv_prepare_bias(tw_call *call, const tw_conv *conv, tw_matrix size,
                                           tw_tensor *bias, tw_tensor **out_prepared);

/* Prepared tensors as [height, width, C / groups, O], which is the order in memory, and as [O]. */
TW_MUST_USE tw_status tw_conv_weights_view(tw_call *call, const tw_conv *conv, tw_tensor *prepared,
                                           tw_view *out_view);
TW_MUST_USE tw_status tw_conv_bias_view(tw_call *call, const tw_conv *conv, tw_tensor *bias,
                                        tw_view *out_view);

#endif
