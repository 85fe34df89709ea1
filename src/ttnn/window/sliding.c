#include "ttnn/window/sliding.h"

#include <inttypes.h>

#include "base/numbers.h"

/* Keeps the product of any two window sizes far from overflow. */
#define LARGEST_WINDOW ((int64_t)1 << 24)

tw_status tw_sliding_read_images(tw_call *call, const char *height, const char *width,
                                 const char *channels, tw_sliding *sliding)
{
    const char *names[] = {"batch_size", height, width, channels};
    tw_shape shape = {.rank = 4};
    for (int i = 0; i < 4; i++) {
        shape.dims[i] = names[i] ? tw_fields_int(&call->args, names[i]) : 1;
        if (shape.dims[i] == 0)
            return tw_refuse(call, "%s must be greater than 0", names[i]);
    }
    *sliding = (tw_sliding){
        .batch = shape.dims[0], .channels = shape.dims[3], .input = {shape.dims[1], shape.dims[2]}};
    return tw_shape_check(&shape, call->err);
}

tw_status tw_read_pair(tw_call *call, const char *name, int64_t least, int64_t out_pair[2])
{
    out_pair[0] = out_pair[1] = least;
    if (!tw_fields_has(&call->args, name))
        return TW_OK;
    tw_items list = tw_fields_items(&call->args, name);
    if (list.count != 1 && list.count != 2)
        return tw_refuse(call, "%s must be (height, width)", name);
    for (size_t axis = 0; axis < 2; axis++) {
        out_pair[axis] = list.items[axis % list.count].integer;
        if (out_pair[axis] < least || out_pair[axis] > LARGEST_WINDOW)
            return tw_refuse(call, "%s must be %sat most 2^24", name,
                             least ? "greater than 0 and " : "");
    }
    return TW_OK;
}

tw_status tw_read_window(tw_call *call, tw_window *out_window)
{
    TW_TRY(tw_read_pair(call, "kernel_size", 1, out_window->size));
    TW_TRY(tw_read_pair(call, "stride", 1, out_window->stride));
    TW_TRY(tw_read_pair(call, "dilation", 1, out_window->dilation));
    tw_items list = tw_fields_items(&call->args, "padding");
    if (list.count != 1 && list.count != 2 && list.count != 4)
        return tw_refuse(call, "padding must be (height, width) or (top, bottom, left, right)");
    for (size_t axis = 0; axis < 2; axis++) {
        size_t first = axis * list.count / 2;
        out_window->pad_before[axis] = list.items[first].integer;
        out_window->pad_after[axis] = list.items[first + list.count / 4].integer;
    }
    return TW_OK;
}

tw_status tw_sliding_finish(tw_call *call, bool ceil_mode, tw_sliding *sliding)
{
    const tw_window *window = &sliding->window;
    for (int axis = 0; axis < 2; axis++) {
        int64_t stride = window->stride[axis], extent = tw_window_extent(window, axis);
        int64_t padded = tw_sliding_padded_side(sliding, axis);
        if (extent > padded)
            return tw_refuse(call,
                             "Effective kernel size (%" PRId64 ") cannot exceed padded input size "
                             "(%" PRId64 ")",
                             extent, padded);
        int64_t steps = (padded - extent + (ceil_mode ? stride - 1 : 0)) / stride;
        sliding->overhang[axis] = tw_max(steps * stride + extent - padded, 0);
        /* A last window that starts in the padding does not count. */
        sliding->output[axis] =
            steps + !(ceil_mode && steps * stride >= padded - window->pad_after[axis]);
    }
    return tw_shape_check(&TW_SHAPE(sliding->batch, tw_sliding_padded_side(sliding, 0),
                                    tw_sliding_padded_side(sliding, 1), sliding->channels),
                          call->err);
}

tw_status tw_sliding_view(tw_call *call, const tw_sliding *sliding, tw_tensor *input,
                          tw_view *out_view)
{
    const tw_shape *shape = &input->spec.shape;
    tw_shape images =
        TW_SHAPE(sliding->batch, sliding->input[0], sliding->input[1], sliding->channels);
    int64_t rows = tw_sliding_input_rows(sliding), width = tw_shape_back(shape, -1);
    if (width < sliding->channels || tw_shape_count(shape) / width != rows)
        return tw_refuse(call,
                         "Input tensor shape %s does not match expected shape %s or [1, 1, "
                         "%" PRId64 ", %" PRId64 "]; channels come last",
                         tw_shape_text(shape).text, tw_shape_text(&images).text, rows,
                         sliding->channels);
    TW_TRY(tw_call_need_floats(call, input, "input_tensor"));
    TW_TRY(tw_call_view(call, input, out_view));
    if (width > sliding->channels)
        *out_view = tw_view_slice(out_view, shape->rank - 1, 0, sliding->channels, 1);
    return tw_call_reshape_view(call, out_view, &images);
}

tw_status tw_need_images(tw_call *call, const tw_tensor *tensor, const char *name)
{
    const tw_shape *shape = &tensor->spec.shape;
    if (shape->rank == 4 && tw_shape_count(shape) > 0)
        return TW_OK;
    return tw_refuse(call, "%s must be 4D and not empty, but is %s", name,
                     tw_shape_text(shape).text);
}
