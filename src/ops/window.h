/* Arithmetic of sliding windows. Axis 0 is the height and axis 1 the width. */
#ifndef TW_OPS_WINDOW_H
#define TW_OPS_WINDOW_H

#include "ops/primitives.h"

/* Refuses figures out of range, and an input that is not [N, H, W, C]. */
TW_MUST_USE tw_status tw_window_check(const tw_window *window, const tw_shape *input,
                                      tw_error *err);

/* Checks the window against an [N, H, W, C] input. The result has the input's channels. */
TW_MUST_USE tw_status tw_window_output(const tw_window *window, bool ceil_mode,
                                       const tw_shape *input, tw_shape *out_shape, tw_error *err);

/* The taps of one window that fall inside the input. */
typedef struct tw_taps {
    int64_t skipped, count;
    int64_t position; /* in the input, of the first that is inside; 0 if none is */
} tw_taps;

tw_taps tw_window_taps(const tw_window *window, int axis, int64_t output_index, int64_t input_size);

/* Drops the taps at each end that only ever see padding, as on an image of one pixel. The size of
 * the result stays. Gives the number of taps dropped at the start. */
int64_t tw_window_trim(tw_window *window, int axis, int64_t input_size, int64_t output_size);

#endif
