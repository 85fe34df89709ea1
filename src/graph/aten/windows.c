/* Convolution, pooling and upsampling. PyTorch has channels first and the primitives have them
 * last, so each is wrapped in permutes, which a pass cancels. A row's variant is its number of
 * spatial axes; one axis is handled as an image of height 1. */
#include <math.h>

#include "base/numbers.h"
#include "graph/aten/aten.h"

typedef struct image {
    tw_value value; /* [N, H, W, C] */
    int64_t axes;
    bool has_batch;
} image;

static image channels_last(tw_builder *builder, tw_value x, int64_t axes)
{
    tw_shape shape = tw_shape_of(builder, x);
    if (axes < 1 || axes > 2 || shape.rank < axes + 1 || shape.rank > axes + 2) {
        tw_builder_fail(builder, TW_ERR_UNSUPPORTED, "an input of %s is not supported here",
                        tw_shape_text(&shape).text);
        return (image){TW_NO_VALUE, 2};
    }
    image result = {.axes = axes, .has_batch = shape.rank == axes + 2};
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

static tw_value channels_first(tw_builder *builder, const image *input, tw_value result)
{
    if (input->axes == 2)
        result = tw_emit_permute(builder, result, (int64_t[TW_MAX_RANK]){0, 3, 1, 2});
    else
        result = aten_swap_axes(builder, aten_drop_axes(builder, result, 1 << 1), 1, 2);
    return input->has_batch ? result : aten_drop_axes(builder, result, 1 << 0);
}

/* `pair` holds the defaults, and keeps the one for the height if there is a single axis. */
static void read_pair(const aten_call *call, const char *name, const image *input, int64_t pair[2])
{
    int64_t given[2], count = aten_ints(call, name, given, input->axes);
    for (int64_t axis = 2 - input->axes; axis < 2 && count; axis++)
        pair[axis] = given[count == 1 ? 0 : axis];
}

static void read_padding(const aten_call *call, const image *input, tw_window *window)
{
    bool same = aten_text_is(call, "padding", "same");
    if (!same && !aten_text_is(call, "padding", "valid"))
        read_pair(call, "padding", input, window->pad_before);
    for (int axis = 0; axis < 2; axis++) {
        /* The bounds only stop an overflow; the primitive refuses figures so large. */
        int64_t overhang = tw_min(window->size[axis] - 1, INT32_MAX) *
                           tw_clamp(window->dilation[axis], 0, INT32_MAX);
        window->pad_before[axis] = same ? overhang / 2 : window->pad_before[axis];
        window->pad_after[axis] = same ? overhang - overhang / 2 : window->pad_before[axis];
    }
}

static tw_value convolution(tw_builder *builder, aten_call *call)
{
    if (aten_int(call, "transposed", false))
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "a transposed convolution is not supported");
    tw_value weight = aten_tensor(call, "weight");
    tw_shape taps = tw_shape_of(builder, weight);
    image input = channels_last(builder, aten_tensor(call, "input"),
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
    read_pair(call, "stride", &input, params.window.stride);
    read_pair(call, "dilation", &input, params.window.dilation);
    read_padding(call, &input, &params.window);
    tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {input.value, weight,
                                               aten_optional_tensor(call, "bias")};
    return channels_first(builder, &input,
                          tw_emit(builder, &tw_op_conv2d, &params, inputs, TW_PRODUCT_INPUT_COUNT));
}

/* The row's function is TW_FN_ADD for an average. The indices of a maximum are not given. */
static tw_value pool(tw_builder *builder, aten_call *call)
{
    image input = channels_last(builder, aten_tensor(call, "self"), call->row->variant);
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
    read_pair(call, "kernel_size", &input, window->size);
    window->stride[0] = window->size[0];
    window->stride[1] = window->size[1];
    read_pair(call, "stride", &input, window->stride);
    read_pair(call, "dilation", &input, window->dilation);
    read_padding(call, &input, window);
    return channels_first(builder, &input,
                          tw_emit(builder, &tw_op_pool2d, &params, &input.value, 1));
}

static tw_value adaptive_pool(tw_builder *builder, aten_call *call)
{
    image input = channels_last(builder, aten_tensor(call, "self"), call->row->variant);
    tw_adaptive_pool2d_params params = {{1, -1}, call->row->fn == TW_FN_ADD};
    read_pair(call, "output_size", &input, params.output_size);
    tw_shape shape = tw_shape_of(builder, input.value);
    if (params.output_size[0] == shape.dims[1] && params.output_size[1] == shape.dims[2])
        return aten_tensor(call, "self");
    return channels_first(builder, &input,
                          tw_emit(builder, &tw_op_adaptive_pool2d, &params, &input.value, 1));
}

/* From whichever of its arguments the overload has; zero unless they agree on a whole number. */
static int64_t upsampling_factor(const aten_call *call, int axis, int64_t size, int64_t output_size)
{
    tw_arg factors = aten_arg(call, "scale_factors", TW_NONE);
    double factor =
        aten_real(call, axis ? "scales_w" : "scales_h", (double)output_size / (double)size);
    if (factors.kind == TW_ARG_LIST && factors.list.count == 2)
        factor = tw_scalar_of(call->builder, factors.list.items[axis], false).real;
    bool is_whole = factor >= 1 && factor <= INT32_MAX && factor == floor(factor);
    return is_whole && (!output_size || factor * (double)size == (double)output_size)
               ? (int64_t)factor
               : 0;
}

static tw_value upsample_nearest(tw_builder *builder, aten_call *call)
{
    image input =
        channels_last(builder, aten_tensor(call, aten_has(call, "self") ? "self" : "input"), 2);
    tw_shape shape = tw_shape_of(builder, input.value);
    tw_shape spread = TW_SHAPE(shape.dims[0], shape.dims[1], 1, shape.dims[2], 1, shape.dims[3]);
    tw_value x = tw_emit_reshape(builder, input.value, spread);
    int64_t size[2] = {0};
    read_pair(call, "output_size", &input, size);
    spread.dims[2] = upsampling_factor(call, 0, shape.dims[1], size[0]);
    spread.dims[4] = upsampling_factor(call, 1, shape.dims[2], size[1]);
    if (!spread.dims[2] || !spread.dims[4])
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "only whole scale factors are supported");
    x = tw_emit_broadcast(builder, x, spread);
    if (!x)
        return TW_NO_VALUE;
    shape.dims[1] *= spread.dims[2];
    shape.dims[2] *= spread.dims[4];
    return channels_first(builder, &input, tw_emit_reshape(builder, x, shape));
}

#define CONV_PARAMS "input weight bias stride padding dilation groups"
#define MAX_POOL_PARAMS "self kernel_size stride padding dilation ceil_mode"
#define AVG_POOL_PARAMS                                                                            \
    "self kernel_size stride padding ceil_mode count_include_pad divisor_override"

const aten_row tw_aten_windows[] = {
    {"conv1d", CONV_PARAMS, convolution, .variant = 1},
    {"conv2d", CONV_PARAMS, convolution, .variant = 2},
    {"convolution", "input weight bias stride padding dilation transposed output_padding groups",
     convolution},
    {"max_pool1d", MAX_POOL_PARAMS, pool, TW_FN_MAXIMUM, 1},
    {"max_pool2d", MAX_POOL_PARAMS, pool, TW_FN_MAXIMUM, 2},
    {"max_pool2d_with_indices", MAX_POOL_PARAMS, pool, TW_FN_MAXIMUM, 2},
    {"avg_pool1d", AVG_POOL_PARAMS, pool, TW_FN_ADD, 1},
    {"avg_pool2d", AVG_POOL_PARAMS, pool, TW_FN_ADD, 2},
    {"adaptive_avg_pool1d", "self output_size", adaptive_pool, TW_FN_ADD, 1},
    {"adaptive_avg_pool2d", "self output_size", adaptive_pool, TW_FN_ADD, 2},
    {"_adaptive_avg_pool2d", "self output_size", adaptive_pool, TW_FN_ADD, 2},
    {"adaptive_max_pool2d", "self output_size", adaptive_pool, TW_FN_MAXIMUM, 2},
    {"upsample_nearest2d", "input output_size scale_factors self scales_h scales_w",
     upsample_nearest},
    {0},
};
