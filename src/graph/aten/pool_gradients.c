/* The gradients of 2-d pools. Of `self` they use only the shape. */
#include "graph/aten/windows.h"
#include "ops/pool.h"

/* Makes sure that the result has the shape of `self`, and gives it PyTorch's order of axes. */
static tw_value like_input(tw_builder *builder, const aten_image *input, tw_value result)
{
    tw_shape shape = tw_shape_of(builder, result), wanted = tw_shape_of(builder, input->value);
    if (!tw_shape_equal(&shape, &wanted))
        return tw_builder_fail(
            builder, TW_ERR_INVALID,
            "the gradient and the input differ in their batch or their channels");
    return aten_channels_first(builder, input, result);
}

static tw_value read_images(tw_builder *builder, const aten_call *call, const char *name)
{
    return aten_channels_last(builder, aten_tensor(call, name), 2).value;
}

static tw_value average_backward(tw_builder *builder, aten_call *call)
{
    aten_image input = aten_channels_last(builder, aten_tensor(call, "self"), 2);
    tw_shape shape = tw_shape_of(builder, input.value);
    tw_value gradient = read_images(builder, call, "grad_output");
    tw_average_pool_gradient_params params = {{{.average = true}, true},
                                              {shape.dims[1], shape.dims[2]}};
    if (aten_find_param(call->row, "kernel_size") >= 0)
        params.pooling = (tw_pooling){aten_read_pool(call, &input)};
    return like_input(builder, &input,
                      tw_emit(builder, &tw_op_average_pool_gradient, &params, &gradient, 1));
}

static tw_value maximum_backward(tw_builder *builder, aten_call *call)
{
    aten_image input = aten_channels_last(builder, aten_tensor(call, "self"), 2);
    tw_shape shape = tw_shape_of(builder, input.value);
    tw_value inputs[] = {read_images(builder, call, "grad_output"),
                         read_images(builder, call, "indices")};
    if (aten_find_param(call->row, "kernel_size") >= 0) {
        tw_pool2d_params pool = aten_read_pool(call, &input);
        tw_shape pooled =
            tw_shape_of(builder, tw_emit(builder, &tw_op_pool2d, &pool, &input.value, 1));
        tw_shape given = tw_shape_of(builder, inputs[0]);
        if (!tw_shape_equal(&pooled, &given))
            return tw_builder_fail(builder, TW_ERR_INVALID,
                                   "the gradient lacks the shape of the pool's result");
    }
    tw_max_pool_gradient_params params = {{shape.dims[1], shape.dims[2]}};
    return like_input(builder, &input,
                      tw_emit(builder, &tw_op_max_pool_gradient, &params, inputs, 2));
}

const aten_row tw_aten_pool_gradients[] = {
    {"avg_pool2d_backward",
     "grad_output self kernel_size stride padding ceil_mode count_include_pad divisor_override",
     average_backward, TW_FN_ADD},
    {"_adaptive_avg_pool2d_backward", "grad_output self", average_backward},
    {"max_pool2d_with_indices_backward",
     "grad_output self kernel_size stride padding dilation ceil_mode indices", maximum_backward,
     TW_FN_MAXIMUM},
    {"adaptive_max_pool2d_backward", "grad_output self indices", maximum_backward},
    {0},
};
