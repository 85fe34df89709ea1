/* Convolutions. A row's variant is its number of spatial axes. */
#include "graph/aten/windows.h"

static tw_value convolution(tw_builder *builder, aten_call *call)
{
    if (aten_int(call, "transposed", false))
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "a transposed convolution is not supported");
    tw_value weight = aten_tensor(call, "weight");
    tw_shape taps = tw_shape_of(builder, weight);
    aten_image input = aten_channels_last(builder, aten_tensor(call, "input"),
                                          call->row->variant ? call->row->variant : taps.rank - 2);
    if (input.axes == 1) {
        taps = TW_SHAPE(taps.dims[0], taps.dims[1], 1, taps.dims[2]);
        weight = tw_emit_reshape(builder, weight, taps);
    }
    tw_conv2d_params params = {
        .epilogue.dtype = tw_dtype_of(builder, input.value),
        .window = {.size = {taps.dims[2], taps.dims[3]}, .stride = {1, 1}, .dilation = {1, 1}},
        .groups = aten_int(call, "groups", 1),
    };
    aten_read_pair(call, "stride", &input, params.window.stride);
    aten_read_pair(call, "dilation", &input, params.window.dilation);
    aten_read_padding(call, &input, &params.window);
    tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {input.value, weight,
                                               aten_optional_tensor(call, "bias")};
    return aten_channels_first(
        builder, &input, tw_emit(builder, &tw_op_conv2d, &params, inputs, TW_PRODUCT_INPUT_COUNT));
}

#define CONV_PARAMS "input weight bias stride padding dilation groups"

const aten_row tw_aten_convolutions[] = {
    {"conv1d", CONV_PARAMS, convolution, .variant = 1},
    {"conv2d", CONV_PARAMS, convolution, .variant = 2},
    {"convolution", "input weight bias stride padding dilation transposed output_padding groups",
     convolution},
    {0},
};
