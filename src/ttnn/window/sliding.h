/* What convolutions and pools share: a window sliding over images. */
#ifndef TW_TTNN_SLIDING_H
#define TW_TTNN_SLIDING_H

#include "ttnn/call.h"

/* Each pair is height, then width. It has no padding bytes, since it goes into programs' keys. */
typedef struct tw_sliding {
    int64_t batch, channels;
    int64_t input[2], output[2];
    tw_window window;
    int64_t overhang[2]; /* further padding at the end, for the windows that ceil_mode adds */
    int64_t gaps[2];     /* the zeros that a transposed convolution puts between pixels */
} tw_sliding;

#define TW_UNIT_WINDOW ((tw_window){.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}})

static inline int64_t tw_window_extent(const tw_window *window, int axis)
{
    return (window->size[axis] - 1) * window->dilation[axis] + 1;
}

static inline bool tw_window_is_padded(const tw_window *window)
{
    return window->pad_before[0] || window->pad_before[1] || window->pad_after[0] ||
           window->pad_after[1];
}

/* The input with its gaps. */
static inline int64_t tw_sliding_spread_side(const tw_sliding *sliding, int axis)
{
    return (sliding->input[axis] - 1) * (sliding->gaps[axis] + 1) + 1;
}

static inline int64_t tw_sliding_padded_side(const tw_sliding *sliding, int axis)
{
    return sliding->window.pad_before[axis] + tw_sliding_spread_side(sliding, axis) +
           sliding->window.pad_after[axis] + sliding->overhang[axis];
}

static inline int64_t tw_sliding_input_rows(const tw_sliding *sliding)
{
    return sliding->batch * sliding->input[0] * sliding->input[1];
}

static inline int64_t tw_sliding_output_rows(const tw_sliding *sliding)
{
    return sliding->batch * sliding->output[0] * sliding->output[1];
}

/* Reads `batch_size` and the three sizes named here, which must be positive. A NULL name is 1. */
TW_MUST_USE tw_status tw_sliding_read_images(tw_call *call, const char *height, const char *width,
                                             const char *channels, tw_sliding *sliding);

/* One number or two, from `least` to 2^24. Both are `least` if the op has no such parameter. */
TW_MUST_USE tw_status tw_read_pair(tw_call *call, const char *name, int64_t least,
                                   int64_t out_pair[2]);

/* Reads kernel_size, stride, padding and dilation. */
TW_MUST_USE tw_status tw_read_window(tw_call *call, tw_window *out_window);

/* Works out the output's size. */
TW_MUST_USE tw_status tw_sliding_finish(tw_call *call, bool ceil_mode, tw_sliding *sliding);

/* A tensor that holds the images, flat or not, as [N, H, W, C]. Further channels are ignored. */
TW_MUST_USE tw_status tw_sliding_view(tw_call *call, const tw_sliding *sliding, tw_tensor *input,
                                      tw_view *out_view);

/* Refuses an operand, called `name`, that is not [N, H, W, C] with at least one value. */
TW_MUST_USE tw_status tw_need_images(tw_call *call, const tw_tensor *tensor, const char *name);

#endif
