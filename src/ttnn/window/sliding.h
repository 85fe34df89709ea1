/* What convolutions and pools share: a window sliding over images, and its split over the cores. */
#ifndef TW_TTNN_SLIDING_H
#define TW_TTNN_SLIDING_H

#include "ttnn/call.h"

/* Each pair is height, then width. */
typedef struct tw_sliding {
    int64_t batch, channels;
    int64_t input[2], output[2];
    tw_window window;
} tw_sliding;

static inline int64_t tw_window_extent(const tw_window *window, int axis)
{
    return (window->size[axis] - 1) * window->dilation[axis] + 1;
}

static inline int64_t tw_sliding_input_rows(const tw_sliding *sliding)
{
    return sliding->batch * sliding->input[0] * sliding->input[1];
}

static inline int64_t tw_sliding_output_rows(const tw_sliding *sliding)
{
    return sliding->batch * sliding->output[0] * sliding->output[1];
}

/* Reads `batch_size` and the three sizes named here, which must be positive. */
TW_MUST_USE tw_status tw_sliding_read_images(tw_call *call, const char *height, const char *width,
                                             const char *channels, tw_sliding *sliding);

/* Reads kernel_size, stride, padding and dilation, and works out the output's size. */
TW_MUST_USE tw_status tw_sliding_read_window(tw_call *call, bool ceil_mode, tw_sliding *sliding);

/* A tensor that holds the images, flat or not, as [N, H, W, C]. Further channels are ignored. */
TW_MUST_USE tw_status tw_sliding_view(tw_call *call, const tw_sliding *sliding, tw_tensor *input,
                                      tw_view *out_view);

/* How pixels and channels are shared out. */
typedef struct tw_split {
    tw_memory_layout scheme;
    bool column_major;
    int64_t pixel_cores, channel_cores;
    tw_core_set cores;
} tw_split;

/* The most cores, up to `limit`, that leave none idle when each takes a multiple of `step` units.
 */
int64_t tw_busy_cores(int64_t units, int64_t limit, int64_t step);

/* The most cores that a scheme has for pixels (y) and for channels (x). */
tw_grid tw_split_limits(tw_memory_layout scheme, bool column_major, tw_grid grid);

tw_split tw_split_make(tw_memory_layout scheme, bool column_major, int64_t pixel_cores,
                       int64_t channel_cores, tw_grid grid);
tw_split tw_split_of(const tw_memory_config *memory);

/* [1, 1, rows, channels] in L1 shards whose sides are multiples of `unit`. */
tw_spec tw_split_spec(const tw_split *split, tw_dtype dtype, tw_layout layout, tw_matrix size,
                      tw_matrix unit);

/* The halo: each core's own row-major copy of all the padded pixels that its outputs read. */
tw_spec tw_sliding_halo(const tw_sliding *sliding, const tw_split *split, const tw_spec *input,
                        const tw_spec *output);

/* Upstream keeps the halo's index tables in L1_SMALL. Their size is not modelled, only that there
 * must be room for one entry. */
TW_MUST_USE tw_status tw_sliding_charge_tables(tw_call *call, const tw_split *split);

/* The tensors of one sliding-window op in L1. */
typedef struct tw_sliding_tensors {
    tw_split split;
    tw_spec input, halo, output;
    bool reshards; /* `input` is a temporary, not the caller's tensor */
    bool frees_input, moves_halo;
} tw_sliding_tensors;

/* Makes upstream's allocations, in its order, up to the output. If the caller's tensor is freed on
 * the way, `view` is moved to a copy of its values. */
TW_MUST_USE tw_status tw_sliding_allocate(tw_call *call, const tw_sliding_tensors *tensors,
                                          tw_tensor *input, tw_view *view, tw_tensor **out_halo,
                                          tw_tensor **out_result);

#endif
