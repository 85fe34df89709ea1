/* Pooling. A row's variant is its number of spatial axes. */
#include "graph/aten/windows.h"

/* The row's function is TW_FN_ADD for an average. The indices of a maximum are not given. */
static tw_value pool(tw_builder *builder, aten_call *call)
{
    aten_image input = aten_channels_last(builder, aten_tensor(call, "self"), call->row->variant);
    bool average = call->row->fn == TW_FN_ADD;
    int64_t divisor = aten_int(call, "divisor_override", 0);
    if (aten_has(call, "divisor_override") &&
        (divisor == 0 || divisor < INT32_MIN || divisor > INT32_MAX))
        return tw_builder_fail(builder, TW_ERR_INVALID, "'divisor_override' is zero or too large");
    tw_pool2d_params params = {
        .window = {.size = {1, 0}, .dilation = {1, 1}},
        .average = average,
        .ceil_mode = aten_int(call, "ceil_mode", false) != 0,
        .count_padding = aten_int(call, "count_include_pad", average) != 0,
        .divisor = (int32_t)divisor,
    };
    tw_window *window = &params.window;
    aten_read_pair(call, "kernel_size", &input, window->size);
    window->stride[0] = window->size[0];
    window->stride[1] = window->size[1];
    aten_read_pair(call, "stride", &input, window->stride);
    aten_read_pair(call, "dilation", &input, window->dilation);
    aten_read_padding(call, &input, window);
    return aten_channels_first(builder, &input,
                               tw_emit(builder, &tw_op_pool2d, &params, &input.value, 1));
}

static tw_value adaptive_pool(tw_builder *builder, aten_call *call)
{
    aten_image input = aten_channels_last(builder, aten_tensor(call, "self"), call->row->variant);
    tw_adaptive_pool2d_params params = {{1, -1}, call->row->fn == TW_FN_ADD};
    aten_read_pair(call, "output_size", &input, params.output_size);
    tw_shape shape = tw_shape_of(builder, input.value);
    if (params.output_size[0] == shape.dims[1] && params.output_size[1] == shape.dims[2])
        return aten_tensor(call, "self");
    return aten_channels_first(builder, &input,
                               tw_emit(builder, &tw_op_adaptive_pool2d, &params, &input.value, 1));
}

#define MAX_POOL_PARAMS "self kernel_size stride padding dilation ceil_mode"
#define AVG_POOL_PARAMS                                                                            \
    "self kernel_size stride padding ceil_mode count_include_pad divisor_override"

const aten_row tw_aten_pools[] = {
    {"max_pool1d", MAX_POOL_PARAMS, pool, TW_FN_MAXIMUM, 1},
    {"max_pool2d", MAX_POOL_PARAMS, pool, TW_FN_MAXIMUM, 2},
    {"max_pool2d_with_indices", MAX_POOL_PARAMS, pool, TW_FN_MAXIMUM, 2},
    {"avg_pool1d", AVG_POOL_PARAMS, pool, TW_FN_ADD, 1},
    {"avg_pool2d", AVG_POOL_PARAMS, pool, TW_FN_ADD, 2},
    {"adaptive_avg_pool1d", "self output_size", adaptive_pool, TW_FN_ADD, 1},
    {"adaptive_avg_pool2d", "self output_size", adaptive_pool, TW_FN_ADD, 2},
    {"_adaptive_avg_pool2d", "self output_size", adaptive_pool, TW_FN_ADD, 2},
    {"adaptive_max_pool2d", "self output_size", adaptive_pool, TW_FN_MAXIMUM, 2},
    {0},
};
