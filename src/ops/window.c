#include "ops/window.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/numbers.h"

#define MAX_WINDOW_FIGURE (1 << 24)

static tw_status check_pair(const char *name, const int64_t pair[2], int64_t least, tw_error *err)
{
    if (tw_min(pair[0], pair[1]) < least || tw_max(pair[0], pair[1]) > MAX_WINDOW_FIGURE)
        return tw_fail(err, TW_ERR_INVALID,
                       "the %s is (%" PRId64 ", %" PRId64 "); each must be from %" PRId64 " to %d",
                       name, pair[0], pair[1], least, MAX_WINDOW_FIGURE);
    return TW_OK;
}

tw_status tw_window_check(const tw_window *window, const tw_shape *input, tw_error *err)
{
    if (input->rank != 4)
        return tw_fail(err, TW_ERR_INVALID, "the input is %s, not [N, H, W, C]",
                       tw_shape_text(input).text);
    TW_TRY(check_pair("window", window->size, 1, err));
    TW_TRY(check_pair("stride", window->stride, 1, err));
    TW_TRY(check_pair("dilation", window->dilation, 1, err));
    TW_TRY(check_pair("padding", window->pad_before, 0, err));
    return check_pair("padding", window->pad_after, 0, err);
}

tw_status tw_window_output(const tw_window *window, bool ceil_mode, const tw_shape *input,
                           tw_shape *out_shape, tw_error *err)
{
    TW_TRY(tw_window_check(window, input, err));
    tw_shape padded = *input;
    *out_shape = *input;
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = input->dims[1 + axis], stride = window->stride[axis];
        int64_t span = (window->size[axis] - 1) * window->dilation[axis] + 1;
        padded.dims[1 + axis] += window->pad_before[axis] + window->pad_after[axis];
        int64_t room = padded.dims[1 + axis] - span + (ceil_mode ? stride - 1 : 0);
        if (room < 0 || size == 0)
            return tw_fail(err, TW_ERR_INVALID,
                           "a window that spans %" PRId64 " does not fit a %s of %" PRId64
                           " with its padding",
                           span, axis ? "width" : "height", size);
        int64_t count = room / stride + 1;
        /* A window that rounding up added must start before the padding at the end. */
        if (ceil_mode && (count - 1) * stride >= size + window->pad_before[axis])
            count--;
        out_shape->dims[1 + axis] = count;
    }
    return tw_shape_check(&padded, err);
}

tw_taps tw_window_taps(const tw_window *window, int axis, int64_t output_index, int64_t input_size)
{
    int64_t start = output_index * window->stride[axis] - window->pad_before[axis];
    int64_t dilation = window->dilation[axis], end = window->size[axis];
    int64_t skipped = start < 0 ? tw_div_up(-start, dilation) : 0;
    if (start + (end - 1) * dilation >= input_size)
        end = tw_div_up(tw_max(input_size - start, 0), dilation);
    return skipped < end ? (tw_taps){skipped, end - skipped, start + skipped * dilation}
                         : (tw_taps){0};
}

int64_t tw_window_trim(tw_window *window, int axis, int64_t input_size, int64_t output_size)
{
    int64_t last = window->size[axis] - 1, dilation = window->dilation[axis];
    int64_t before = window->pad_before[axis] - (output_size - 1) * window->stride[axis];
    int64_t after = last * dilation - window->pad_before[axis] - (input_size - 1);
    before = tw_clamp(before / dilation, 0, last);
    after = tw_clamp(after / dilation, 0, last - before);
    window->size[axis] -= before + after;
    window->pad_before[axis] -= before * dilation;
    window->pad_after[axis] -= after * dilation;
    return before;
}
