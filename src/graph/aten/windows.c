#include "graph/aten/windows.h"

#include "base/numbers.h"

aten_image aten_channels_last(tw_builder *builder, tw_value x, int64_t axes)
{
    tw_shape shape = tw_shape_of(builder, x);
    if (axes < 1 || axes > 2 || shape.rank < axes + 1 || shape.rank > axes + 2) {
        tw_builder_fail(builder, TW_ERR_UNSUPPORTED, "an input of %s is not supported here",
                        tw_shape_text(&shape).text);
        return (aten_image){TW_NO_VALUE, 2};
    }
    aten_image result = {.axes = axes, .has_batch = shape.rank == axes + 2};
    shape = tw_shape_with_rank(&shape, axes + 2);
    x = tw_emit_reshape(builder, x, shape);
    if (axes == 2) {
        result.value = tw_emit_permute(builder, x, (int64_t[TW_MAX_RANK]){0, 2, 3, 1});
    } else {
        x = aten_swap_axes(builder, x, 1, 2);
        result.value =
            tw_emit_reshape(builder, x, TW_SHAPE(shape.dims[0], 1, shape.dims[2], shape.dims[1]));
    }
    return result;
}

tw_value aten_channels_first(tw_builder *builder, const aten_image *input, tw_value result)
{
    if (input->axes == 2)
        result = tw_emit_permute(builder, result, (int64_t[TW_MAX_RANK]){0, 3, 1, 2});
    else
        result = aten_swap_axes(builder, aten_drop_axes(builder, result, 1 << 1), 1, 2);
    return input->has_batch ? result : aten_drop_axes(builder, result, 1 << 0);
}

tw_value aten_channels_to_end(tw_builder *builder, tw_value x)
{
    int64_t rank = tw_shape_of(builder, x).rank, order[TW_MAX_RANK] = {0};
    for (int64_t i = 1; i < rank; i++)
        order[i] = i + 1 < rank ? i + 1 : 1;
    return tw_emit_permute(builder, x, order);
}

tw_value aten_channels_from_end(tw_builder *builder, tw_value x)
{
    int64_t rank = tw_shape_of(builder, x).rank, order[TW_MAX_RANK] = {0};
    for (int64_t i = 1; i < rank; i++)
        order[i] = i > 1 ? i - 1 : rank - 1;
    return tw_emit_permute(builder, x, order);
}

void aten_read_pair(const aten_call *call, const char *name, const aten_image *input,
                    int64_t pair[2])
{
    int64_t given[2], count = aten_ints(call, name, given, input->axes);
    for (int64_t axis = 2 - input->axes; axis < 2 && count; axis++)
        pair[axis] = given[count == 1 ? 0 : axis];
}

void aten_read_padding(const aten_call *call, const aten_image *input, tw_window *window)
{
    bool same = aten_text_is(call, "padding", "same");
    if (!same && !aten_text_is(call, "padding", "valid"))
        aten_read_pair(call, "padding", input, window->pad_before);
    for (int axis = 0; axis < 2; axis++) {
        /* The bounds only stop an overflow; the primitive refuses figures so large. */
        int64_t overhang = tw_min(window->size[axis] - 1, INT32_MAX) *
                           tw_clamp(window->dilation[axis], 0, INT32_MAX);
        window->pad_before[axis] = same ? overhang / 2 : window->pad_before[axis];
        window->pad_after[axis] = same ? overhang - overhang / 2 : window->pad_before[axis];
    }
}

tw_pool2d_params aten_read_pool(const aten_call *call, const aten_image *input)
{
    bool average = call->row->fn == TW_FN_ADD;
    int64_t divisor = aten_int(call, "divisor_override", 0);
    if (aten_has(call, "divisor_override") &&
        (divisor == 0 || divisor < INT32_MIN || divisor > INT32_MAX))
        tw_builder_fail(call->builder, TW_ERR_INVALID, "'divisor_override' is zero or too large");
    tw_pool2d_params params = {
        .window = {.size = {1, 0}, .dilation = {1, 1}},
        .average = average,
        .ceil_mode = aten_int(call, "ceil_mode", false) != 0,
        .count_padding = aten_int(call, "count_include_pad", average) != 0,
        .divisor = (int32_t)divisor,
    };
    tw_window *window = &params.window;
    aten_read_pair(call, "kernel_size", input, window->size);
    window->stride[0] = window->size[0];
    window->stride[1] = window->size[1];
    aten_read_pair(call, "stride", input, window->stride);
    aten_read_pair(call, "dilation", input, window->dilation);
    aten_read_padding(call, input, window);
    return params;
}
