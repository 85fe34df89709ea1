/* Vector code on plain arrays. Every file here but dispatch.c is compiled once per instruction set.
 * No kernel needs alignment or touches memory past the elements that it is given. */
#ifndef TW_KERNELS_KERNELS_H
#define TW_KERNELS_KERNELS_H

#include "base/cpu.h"
#include "kernels/formats.h"
#include "kernels/functions.h"
#include "kernels/training.h"

/* Rows of one register tile. */
#define TW_GEMM_TILE_ROWS 6
/* Vectors of channels in one panel of depthwise weights. */
#define TW_DEPTHWISE_VECTORS 2

/* How sums start and end: result = clamp(bias + addend + products, low, high). */
typedef struct tw_sums {
    const float *bias;   /* one per column; may be NULL */
    const float *addend; /* may be NULL, or `result` itself */
    float *result;
    int64_t addend_step, result_step; /* between rows or pixels */
    float low, high;
} tw_sums;

/* The values of a row that a product sums over: outer * inner runs of `length` adjacent floats. */
typedef struct tw_depth {
    int64_t outer, outer_step, inner, inner_step, length;
} tw_depth;

/* Some rows times one panel of packed weights. */
typedef struct tw_gemm_panel {
    const float *input;
    const int64_t *row_starts; /* in `input` */
    int64_t rows, columns;
    tw_depth depth;
    const float *weights; /* for each step of the depth, `columns` padded to whole vectors */
    int64_t weight_step;  /* between those steps; 0 if they are adjacent */
    tw_sums sums;
    const void *prefetch; /* as many bytes as these weights have are fetched from here meanwhile */
    /* If there are any, these rows are fetched from there instead. */
    int64_t prefetch_rows, prefetch_row_bytes, prefetch_row_step;
} tw_gemm_panel;

/* Some rows times weights whose columns, like the rows, are `length` adjacent floats. */
typedef struct tw_dots {
    const float *input, *weights;
    int64_t input_step, weight_step, rows, columns, length;
    tw_sums sums;
} tw_dots;

/* Rows of adjacent values, and where they go as floats. */
typedef struct tw_plain_block {
    const void *source;
    int64_t source_step, rows, columns;
    float *target;
    int64_t target_step;
} tw_plain_block;

typedef struct tw_narrow_kernels tw_narrow_kernels;

/* A stretch of one row of attention scores. */
typedef struct tw_score_run {
    float *scores;
    const float *kept; /* a score counts as zero where this is; may be NULL */
    const float *mask; /* added after scaling; may be NULL */
    int64_t count;
    float scale;
    uint32_t keep; /* a mask for the bits of each result */
} tw_score_run;

/* The logits so far: the largest, and the sum of e^(logit - largest). */
typedef struct tw_running_softmax {
    float largest, sum;
} tw_running_softmax;

/* `count` rows of `length` adjacent floats, `step` apart. */
typedef struct tw_float_rows {
    const float *first;
    int64_t count, step, length;
} tw_float_rows;

/* Writes a result for each row, or if `goes_down` combines the rows into a result for each column.
 */
typedef struct tw_fold {
    tw_float_rows rows;
    tw_fn fn; /* TW_FN_ADD, TW_FN_MUL, TW_FN_MAXIMUM or TW_FN_MINIMUM */
    bool goes_down;
    const float *centres; /* optional, one for each result: it sums squared distances from them */
    float *results;
} tw_fold;

/* One row of output pixels, channels last. */
typedef struct tw_depthwise_row {
    const float *input;   /* pixel 0 of the first row under the window */
    const float *weights; /* panels of [window_rows, window_width, group_channels, the vectors] */
    int64_t panel_step;
    int64_t row_step, pixel_step, input_width;
    int64_t window_rows, window_width, stride, dilation, pad_before;
    int64_t output_width, channels;
    int64_t
        group_channels; /* in and out alike: 1, or a power of 2 up to the table's widest_group */
    tw_sums sums;
} tw_depthwise_row;

#define TW_WINOGRAD_MAX_SIDE 6

/* The input under one tile of `size` by `size` output pixels, where the size is 2 or 4. */
typedef struct tw_winograd_patch {
    int64_t size, channels;
    const float *pixels[TW_WINOGRAD_MAX_SIDE][TW_WINOGRAD_MAX_SIDE];
    float *points; /* [(size + 2)^2, channels] */
} tw_winograd_patch;

/* One tile of the result, of which `height` by `width` pixels lie inside the image. */
typedef struct tw_winograd_tile {
    int64_t size, channels, height, width;
    const float *points;
    tw_sums rows[TW_WINOGRAD_MAX_SIDE - 2];
} tw_winograd_tile;

/* One output pixel, channels last. */
typedef struct tw_pool_window {
    const float *input;
    int64_t rows, row_step, columns, column_step, channels;
    float divisor; /* of an average */
    float *result;
} tw_pool_window;

/* result = (x - mean) / sqrt(variance + epsilon) * weight + bias, where x = input + residual. */
typedef struct tw_normal_row {
    int64_t count;
    const float *input, *residual, *weight, *bias; /* all but the input may be NULL */
    float *result;                                 /* may be the input or the residual */
    double epsilon;
    bool removes_mean; /* otherwise the mean counts as zero */
} tw_normal_row;

typedef struct tw_row_statistics {
    float mean, inverse_deviation;
} tw_row_statistics;

/* The gradient of the input of a tw_normal_row, from that of its result. */
typedef struct tw_normal_gradient {
    int64_t count;
    const float *gradient, *input, *weight; /* the weight may be NULL */
    float *result;                          /* may be the gradient or the input */
    float *weight_sums, *bias_sums;         /* gain this row's share; both or neither are NULL */
    tw_row_statistics statistics;
    bool removes_mean;
} tw_normal_gradient;

#define TW_BLEND_PIXELS 4

/* One output pixel, channels last: the weighted sum of `count` others. */
typedef struct tw_blend {
    const float *pixels[TW_BLEND_PIXELS];
    float weights[TW_BLEND_PIXELS];
    int64_t count, channels;
    float *result;
} tw_blend;

typedef struct tw_kernels {
    int64_t lanes;         /* floats in a vector */
    int64_t panel_columns; /* the most that one tw_gemm_panel takes */
    int64_t widest_group;  /* that a tw_depthwise_row takes */
    const tw_function *functions;
    const tw_format_kernels *formats; /* by tw_group_format */
    void (*gemm)(const tw_gemm_panel *panel);
    void (*dots)(const tw_dots *dots);
    const tw_narrow_kernels *narrow; /* by tw_narrow_format; see narrow.h */
    void (*copy_float32)(const tw_plain_block *block);
    void (*widen_bfloat16)(const tw_plain_block *block);
    void (*widen_float16)(const tw_plain_block *block);
    void (*transpose)(const tw_plain_block *block); /* of float32: its rows become columns */
    void (*unpack_face)(const tw_face *face);
    /* Fills each row with one float32 of the source. The target has no gaps. */
    void (*spread_column)(const tw_plain_block *block);
    void (*unpack_mask)(int64_t count, const uint8_t *mask, float *values);
    void (*pack_mask)(int64_t count, const float *values, uint8_t *mask);
    /* Repeats the first row, the first column or both over rows of 16 floats. */
    void (*spread_face)(float *face, int64_t rows, bool first_row, bool first_column);
    /* Turns scores into e^(logit - largest), and returns the factor that updates earlier ones. */
    float (*softmax_step)(const tw_score_run *run, tw_running_softmax *row);
    /* Turns scores into their softmax, and its gradients into those of the scores. */
    void (*score_gradients)(const tw_score_run *run, float log_sum, float mean_gradient,
                            float *gradients);
    void (*scale)(int64_t count, float factor, const float *x, float *y);
    bool (*all_below)(int64_t count, const float *x, float bound);
    /* results[i] = rows[i] . x, and sums += weights[i] * rows[i] */
    void (*dot_rows)(const tw_float_rows *rows, const float *x, float *results);
    void (*add_rows)(const tw_float_rows *rows, const float *weights, float *sums);
    void (*fold_rows)(const tw_fold *fold);
    void (*depthwise)(const tw_depthwise_row *row);
    void (*winograd_input)(const tw_winograd_patch *patch);
    bool (*winograd_output)(const tw_winograd_tile *tile); /* false if a sum was not finite */
    void (*winograd_weights)(const tw_winograd_run *run, int64_t column);
    void (*winograd_gradient)(const tw_winograd_gradient *tile);
    void (*winograd_taps)(const tw_winograd_run *run);
    void (*outer_products)(const tw_outer_products *products);
    void (*column_sums)(const tw_column_sums *block);
    void (*find_maxima)(const tw_pool_window *window, const tw_pool_places *places);
    void (*max_pool)(const tw_pool_window *window);
    void (*average_pool)(const tw_pool_window *window);
    void (*blend)(const tw_blend *blend);
    /* The result of these two may be an operand. A safe softmax of only -inf is zero, not NaN. */
    void (*softmax)(int64_t count, const float *x, float *y, bool take_log, bool is_safe);
    void (*softmax_backward)(int64_t count, const float *gradient, const float *y, float *result,
                             bool took_log);
    tw_row_statistics (*normalize)(const tw_normal_row *row);
    void (*normalize_backward)(const tw_normal_gradient *row);
    /* In each of `rows` adjacent rows, byte i of `to` is byte pattern[i] of `from`. A row is 16, 32
     * or 64 bytes, and each aligned 16 of the pattern name bytes of one aligned 16. */
    void (*shuffle_rows)(int64_t rows, int64_t row_bytes, const uint8_t *pattern,
                         const uint8_t *from, uint8_t *to);
} tw_kernels;

/* `isa` must be one that this CPU supports. */
const tw_kernels *tw_kernels_for(tw_isa isa);

#endif
