/* Pooling. A row's variant is its number of spatial axes. */
#include "graph/aten/windows.h"
#include "ops/images.h"

static tw_value pool(tw_builder *builder, aten_call *call)
{
    aten_image input = aten_channels_last(builder, aten_tensor(call, "self"), call->row->variant);
    tw_pool2d_params params = aten_read_pool(call, &input);
    return aten_channels_first(builder, &input,
                               tw_emit(builder, &tw_op_pool2d, &params, &input.value, 1));
}

static tw_value max_pool_with_indices(tw_builder *builder, aten_call *call)
{
    aten_image input = aten_channels_last(builder, aten_tensor(call, "self"), call->row->variant);
    tw_pool2d_params params = aten_read_pool(call, &input);
    tw_value indices = tw_emit(builder, &tw_op_max_pool2d_indices, &params, &input.value, 1);
    if (call->result_count > 1)
        aten_set_result(call, 1, aten_channels_first(builder, &input, indices));
    return pool(builder, call);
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
    {"max_pool2d_with_indices", MAX_POOL_PARAMS, max_pool_with_indices, TW_FN_MAXIMUM, 2},
    {"avg_pool1d", AVG_POOL_PARAMS, pool, TW_FN_ADD, 1},
    {"avg_pool2d", AVG_POOL_PARAMS, pool, TW_FN_ADD, 2},
    {"adaptive_avg_pool1d", "self output_size", adaptive_pool, TW_FN_ADD, 1},
    {"adaptive_avg_pool2d", "self output_size", adaptive_pool, TW_FN_ADD, 2},
    {"_adaptive_avg_pool2d", "self output_size", adaptive_pool, TW_FN_ADD, 2},
    {"adaptive_max_pool2d", "self output_size", adaptive_pool, TW_FN_MAXIMUM, 2},
    {0},
};
