/* Convolutions and their gradients. All run as 2-d ones on [N, H, W, C]: one spatial axis is an
 * image of height 1, and of three the first joins the batch while its taps join the channels. */
#include <inttypes.h>

#include "base/numbers.h"
#include "graph/aten/windows.h"
#include "ops/images.h"

enum {
    DEPTH,
    HEIGHT,
    WIDTH,
    AXES,
};

enum {
    MAX_FIGURE = 1 << 24,
    MAX_DEPTH_TAPS = 1024, /* each takes nodes of its own */
};

/* A row's variant is its number of spatial axes, if that is fixed, with this flag. */
#define TRANSPOSED 4

typedef struct geometry {
    int64_t axes, groups;
    bool is_transposed, has_batch;
    int64_t size[AXES], stride[AXES], dilation[AXES];
    int64_t pad_before[AXES], pad_after[AXES], output_padding[AXES];
} geometry;

static int64_t reach_of(const geometry *conv, int axis)
{
    return (conv->size[axis] - 1) * conv->dilation[axis];
}

/* The sizes of the spatial axes of PyTorch's tensor. */
static int64_t side_of(const geometry *conv, const tw_shape *shape, int axis)
{
    return axis < AXES - conv->axes ? 1 : tw_shape_back(shape, axis - AXES);
}

/* `least` is also the default. */
static void read_figures(const aten_call *call, const char *name, int64_t axes, int64_t least,
                         int64_t figures[AXES])
{
    int64_t given[TW_MAX_RANK] = {least}, count = aten_ints(call, name, given, TW_MAX_RANK);
    if (count > 1 && count != axes)
        tw_builder_fail(call->builder, TW_ERR_INVALID, "'%s' must have 1 or %" PRId64 " entries",
                        name, axes);
    for (int64_t axis = 0; axis < AXES; axis++) {
        int64_t index = axis - (AXES - axes),
                figure = index < 0 ? least : given[count > 1 ? index : 0];
        figures[axis] = tw_clamp(figure, least, MAX_FIGURE);
        if (figures[axis] != figure)
            tw_builder_fail(call->builder, TW_ERR_INVALID,
                            "'%s' holds %" PRId64 ", which is not from %" PRId64 " to %d", name,
                            figure, least, MAX_FIGURE);
    }
}

static void read_window(const aten_call *call, const tw_shape *weight, geometry *conv)
{
    bool same = aten_text_is(call, "padding", "same");
    read_figures(call, "stride", conv->axes, 1, conv->stride);
    read_figures(call, "dilation", conv->axes, 1, conv->dilation);
    if (!same && !aten_text_is(call, "padding", "valid"))
        read_figures(call, "padding", conv->axes, 0, conv->pad_before);
    if (conv->is_transposed)
        read_figures(call, "output_padding", conv->axes, 0, conv->output_padding);
    for (int axis = 0; axis < AXES; axis++) {
        conv->size[axis] = side_of(conv, weight, axis);
        int most = axis == DEPTH ? MAX_DEPTH_TAPS : MAX_FIGURE;
        if (conv->size[axis] < 1 || conv->size[axis] > most) {
            tw_builder_fail(call->builder, TW_ERR_INVALID,
                            "a side of the weight %s is not from 1 to %d",
                            tw_shape_text(weight).text, most);
            return;
        }
        int64_t reach = reach_of(conv, axis);
        conv->pad_before[axis] = same ? reach / 2 : conv->pad_before[axis];
        conv->pad_after[axis] = same ? reach - reach / 2 : conv->pad_before[axis];
    }
}

/* Fails the builder unless the arguments suit each other. */
static geometry read_geometry(tw_builder *builder, const aten_call *call)
{
    tw_shape input = tw_shape_of(builder, aten_tensor(call, "input"));
    tw_shape weight = tw_shape_of(builder, aten_tensor(call, "weight"));
    int fixed_axes = call->row->variant % TRANSPOSED;
    geometry conv = {
        .axes = fixed_axes ? fixed_axes : weight.rank - 2,
        .groups = aten_int(call, "groups", 1),
        .stride = {1, 1, 1},
        .is_transposed = aten_int(call, "transposed", call->row->variant >= TRANSPOSED) != 0,
        .has_batch = input.rank == weight.rank,
    };
    int64_t channels = input.dims[conv.has_batch];
    if (conv.axes < 1 || conv.axes > AXES || weight.rank != conv.axes + 2 ||
        input.rank != conv.axes + 1 + conv.has_batch || conv.groups < 1 ||
        conv.groups > weight.dims[0] || weight.dims[0] % conv.groups ||
        channels != (conv.is_transposed ? weight.dims[0] : weight.dims[1] * conv.groups))
        tw_builder_fail(builder, TW_ERR_INVALID,
                        "a weight of %s in %" PRId64 " groups does not suit an input of %s",
                        tw_shape_text(&weight).text, conv.groups, tw_shape_text(&input).text);
    else
        read_window(call, &weight, &conv);
    return conv;
}

static tw_window window_of(const geometry *conv)
{
    tw_window window;
    for (int i = 0; i < 2; i++) {
        window.size[i] = conv->size[HEIGHT + i];
        window.stride[i] = conv->stride[HEIGHT + i];
        window.dilation[i] = conv->dilation[HEIGHT + i];
        window.pad_before[i] = conv->pad_before[HEIGHT + i];
        window.pad_after[i] = conv->pad_after[HEIGHT + i];
    }
    return window;
}

static int64_t windows_along(const geometry *conv, int axis, int64_t size)
{
    int64_t room = size + conv->pad_before[axis] + conv->pad_after[axis] - reach_of(conv, axis) - 1;
    return room < 0 ? 0 : room / conv->stride[axis] + 1;
}

/* The side of a transposed convolution's result without its output padding; -1 if too large. */
static int64_t spread_along(const geometry *conv, int axis, int64_t size)
{
    if (size > TW_MAX_ELEMENTS / conv->stride[axis])
        return -1;
    return (size - 1) * conv->stride[axis] + reach_of(conv, axis) + 1 - conv->pad_before[axis] -
           conv->pad_after[axis];
}

/* Channels last, as [N * depth, H, W, C]. */
typedef struct volume {
    tw_value images;
    int64_t batch, depth;
} volume;

static volume volume_of(tw_builder *builder, const geometry *conv, tw_value x)
{
    tw_shape shape = tw_shape_of(builder, x);
    shape = tw_shape_with_rank(&shape, conv->axes + 2);
    x = aten_channels_to_end(builder, tw_emit_reshape(builder, x, shape));
    int64_t depth = side_of(conv, &shape, DEPTH);
    tw_shape images = TW_SHAPE(shape.dims[0] * depth, side_of(conv, &shape, HEIGHT),
                               side_of(conv, &shape, WIDTH), shape.dims[1]);
    return (volume){tw_emit_reshape(builder, x, images), shape.dims[0], depth};
}

static tw_value tensor_of(tw_builder *builder, const geometry *conv, volume x)
{
    tw_shape images = tw_shape_of(builder, x.images), shape = {conv->axes + 2, {x.batch}};
    images.dims[0] = x.depth;
    for (int64_t i = 0; i <= conv->axes; i++)
        shape.dims[1 + i] = images.dims[AXES - conv->axes + i];
    tw_value result = aten_channels_from_end(builder, tw_emit_reshape(builder, x.images, shape));
    return conv->has_batch ? result : aten_drop_axes(builder, result, 1 << 0);
}

/* Elements `start` to `start + count` of an axis, with zeros where it has none. */
static tw_value cut(tw_builder *builder, tw_value x, int64_t axis, int64_t start, int64_t count)
{
    tw_pad_params pad = {0};
    pad.before[axis] = tw_max(-start, 0);
    pad.after[axis] = tw_max(start + count - tw_shape_of(builder, x).dims[axis], 0);
    if (pad.before[axis] || pad.after[axis])
        x = tw_emit(builder, &tw_op_pad, &pad, &x, 1);
    return tw_emit_slice(builder, x, (tw_slice_params){axis, tw_max(start, 0), count, 1});
}

/* The images under the first `windows` windows of the depth, with channels [groups, taps, C]. */
static tw_value unfold_depth(tw_builder *builder, const geometry *conv, volume x, int64_t windows)
{
    if (conv->axes < AXES)
        return x.images;
    tw_shape shape = tw_shape_of(builder, x.images);
    const int64_t *dims = shape.dims, taps = conv->size[DEPTH], stride = conv->stride[DEPTH];
    tw_value slices[MAX_DEPTH_TAPS] = {0},
             padded = tw_emit_reshape(builder, x.images,
                                      TW_SHAPE(x.batch, x.depth, dims[1] * dims[2], conv->groups,
                                               dims[3] / conv->groups));
    padded = cut(builder, padded, 1, -conv->pad_before[DEPTH],
                 (windows - 1) * stride + reach_of(conv, DEPTH) + 1);
    for (int64_t tap = 0; tap < taps; tap++)
        slices[tap] = tw_emit_slice(
            builder, padded, (tw_slice_params){1, tap * conv->dilation[DEPTH], windows, stride});
    tw_value joined =
        taps > 1 ? tw_emit(builder, &tw_op_concat, &(tw_concat_params){4}, slices, (int)taps)
                 : slices[0];
    return joined ? tw_emit_reshape(builder, joined,
                                    TW_SHAPE(x.batch * windows, dims[1], dims[2], taps * dims[3]))
                  : TW_NO_VALUE;
}

/* The transpose of unfold_depth: adds each tap's channels where its window has them. */
static tw_value fold_depth(tw_builder *builder, const geometry *conv, volume x, int64_t depth)
{
    tw_shape shape = tw_shape_of(builder, x.images);
    const int64_t *dims = shape.dims, taps = conv->size[DEPTH], stride = conv->stride[DEPTH];
    int64_t pixels = dims[1] * dims[2], channels = dims[3] / taps;
    tw_value sum = TW_NO_VALUE,
             split = tw_emit_reshape(builder, x.images,
                                     TW_SHAPE(x.batch, x.depth, 1, pixels, conv->groups, taps,
                                              channels / conv->groups));
    for (int64_t tap = 0; tap < taps && builder->status == TW_OK; tap++) {
        tw_value term = cut(builder, cut(builder, split, 5, tap, 1), 2, 0, stride);
        term =
            tw_emit_reshape(builder, term, TW_SHAPE(x.batch, x.depth * stride, pixels, channels));
        term = cut(builder, term, 1, conv->pad_before[DEPTH] - tap * conv->dilation[DEPTH], depth);
        sum = sum ? tw_emit_floats(builder, TW_FN_ADD, TW_FLOAT32, TW_VALUE(sum), TW_VALUE(term))
                  : term;
    }
    return builder->status == TW_OK
               ? tw_emit_reshape(builder, sum,
                                 TW_SHAPE(x.batch * depth, dims[1], dims[2], channels))
               : TW_NO_VALUE;
}

/* [O, a, b, ...] to [O, b, a, ...], given as `shape`. */
static tw_value swap_within_outputs(tw_builder *builder, tw_value weight, int64_t a, int64_t b,
                                    tw_shape shape)
{
    if (a > 1 && b > 1) {
        int64_t area = tw_shape_back(&shape, -1) * tw_shape_back(&shape, -2);
        weight = aten_swap_axes(
            builder, tw_emit_reshape(builder, weight, TW_SHAPE(shape.dims[0], a, b, area)), 1, 2);
    }
    return tw_emit_reshape(builder, weight, shape);
}

/* Gives the first `depth` windows of the depth. */
static volume convolve(tw_builder *builder, const geometry *conv, volume x, tw_value weight,
                       tw_value bias, int64_t depth)
{
    tw_shape shape = tw_shape_of(builder, weight);
    int64_t channels = shape.dims[1], taps = conv->size[DEPTH];
    tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {unfold_depth(builder, conv, x, depth),
                                               [TW_PRODUCT_BIAS] = bias};
    inputs[TW_PRODUCT_WEIGHT] = swap_within_outputs(
        builder, weight, channels, taps,
        TW_SHAPE(shape.dims[0], taps * channels, conv->size[HEIGHT], conv->size[WIDTH]));
    tw_conv2d_params params = {
        {.dtype = tw_dtype_of(builder, x.images)}, window_of(conv), conv->groups};
    return (volume){tw_emit(builder, &tw_op_conv2d, &params, inputs, TW_PRODUCT_INPUT_COUNT),
                    x.batch, depth};
}

/* PyTorch's [groups * C, O, depth, H, W] as [groups * depth * O, C, H, W]. */
static tw_value transposed_weight(tw_builder *builder, const geometry *conv, tw_value weight)
{
    tw_shape shape = tw_shape_of(builder, weight);
    int64_t channels = shape.dims[0] / conv->groups, outputs = shape.dims[1];
    const int64_t *size = conv->size;
    if (conv->axes == 2 && conv->groups == 1)
        return aten_swap_axes(builder, weight, 0, 1);
    weight = tw_emit_reshape(
        builder, weight,
        TW_SHAPE(conv->groups, channels, outputs, size[DEPTH], size[HEIGHT] * size[WIDTH]));
    weight = tw_emit_permute(builder, weight, (int64_t[TW_MAX_RANK]){0, 3, 2, 1, 4});
    return tw_emit_reshape(
        builder, weight,
        TW_SHAPE(conv->groups * size[DEPTH] * outputs, channels, size[HEIGHT], size[WIDTH]));
}

static volume spread(tw_builder *builder, const geometry *conv, volume x, tw_value weight,
                     tw_value bias)
{
    bool is_flat = conv->axes < AXES;
    tw_dtype dtype = tw_dtype_of(builder, x.images);
    tw_conv_transpose2d_params params = {
        {{.dtype = is_flat ? dtype : TW_FLOAT32}, window_of(conv), conv->groups},
        {conv->output_padding[HEIGHT], conv->output_padding[WIDTH]},
    };
    tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {x.images, transposed_weight(builder, conv, weight),
                                               is_flat ? bias : TW_NO_VALUE};
    x.images = tw_emit(builder, &tw_op_conv_transpose2d, &params, inputs, TW_PRODUCT_INPUT_COUNT);
    if (is_flat || !x.images)
        return x;
    int64_t depth = spread_along(conv, DEPTH, x.depth) + conv->output_padding[DEPTH];
    tw_value sum = fold_depth(builder, conv, x, depth);
    if (bias) {
        bias = tw_emit_reshape(builder, bias, TW_SHAPE(tw_shape_of(builder, sum).dims[3]));
        sum = tw_emit_floats(builder, TW_FN_ADD, dtype, TW_VALUE(sum), TW_VALUE(bias));
    }
    return (volume){tw_emit_cast(builder, sum, dtype), x.batch, depth};
}

/* The shape of the call's result; the builder fails if there can be none. */
static tw_shape result_shape(tw_builder *builder, const aten_call *call, const geometry *conv)
{
    tw_shape input = tw_shape_of(builder, aten_tensor(call, "input")), shape = input;
    tw_shape weight = tw_shape_of(builder, aten_tensor(call, "weight"));
    if (builder->status != TW_OK)
        return shape;
    shape.dims[conv->has_batch] =
        conv->is_transposed ? weight.dims[1] * conv->groups : weight.dims[0];
    for (int axis = AXES - (int)conv->axes; axis < AXES; axis++) {
        int64_t size = side_of(conv, &input, axis), added = conv->output_padding[axis];
        int64_t result =
            conv->is_transposed ? spread_along(conv, axis, size) : windows_along(conv, axis, size);
        if (added >= tw_max(conv->stride[axis], conv->dilation[axis]))
            tw_builder_fail(builder, TW_ERR_INVALID,
                            "'output_padding' must be less than the stride or the dilation");
        if (size < 1 || size > TW_MAX_ELEMENTS / conv->stride[axis] || result + added < 1)
            tw_builder_fail(
                builder, TW_ERR_INVALID,
                "a weight of %s with this stride and padding does not fit an input of %s",
                tw_shape_text(&weight).text, tw_shape_text(&input).text);
        shape.dims[shape.rank + axis - AXES] = result + added;
    }
    return shape;
}

static tw_value convolution(tw_builder *builder, aten_call *call)
{
    geometry conv = read_geometry(builder, call);
    tw_shape shape = result_shape(builder, call, &conv);
    tw_value weight = aten_tensor(call, "weight"), bias = aten_optional_tensor(call, "bias");
    if (builder->status != TW_OK)
        return TW_NO_VALUE;
    volume x = volume_of(builder, &conv, aten_tensor(call, "input"));
    x = conv.is_transposed
            ? spread(builder, &conv, x, weight, bias)
            : convolve(builder, &conv, x, weight, bias, side_of(&conv, &shape, DEPTH));
    return x.images ? tensor_of(builder, &conv, x) : TW_NO_VALUE;
}

static tw_value input_gradient(tw_builder *builder, geometry conv, volume gradient, tw_value input,
                               tw_value weight)
{
    tw_shape shape = tw_shape_of(builder, input), given = tw_shape_of(builder, gradient.images);
    given.dims[0] = gradient.depth;
    volume result;
    if (conv.is_transposed) {
        /* Output padding can make room for windows that have no input. */
        result =
            convolve(builder, &conv, gradient, weight, TW_NO_VALUE, side_of(&conv, &shape, DEPTH));
        for (int axis = HEIGHT; axis < AXES; axis++)
            result.images = cut(builder, result.images, axis, 0, side_of(&conv, &shape, axis));
    } else {
        for (int axis = 0; axis < AXES; axis++)
            conv.output_padding[axis] =
                side_of(&conv, &shape, axis) - spread_along(&conv, axis, given.dims[axis]);
        result = spread(builder, &conv, gradient, weight, TW_NO_VALUE);
    }
    return result.images ? tensor_of(builder, &conv, result) : TW_NO_VALUE;
}

/* `x` lies under the windows, and `windows` has a pixel for each. */
static tw_value weight_gradient(tw_builder *builder, const geometry *conv, volume x, volume windows,
                                tw_value weight)
{
    tw_shape shape = tw_shape_of(builder, weight);
    tw_conv2d_weight_gradient_params params = {window_of(conv), conv->groups,
                                               tw_dtype_of(builder, weight)};
    tw_value inputs[] = {unfold_depth(builder, conv, x, windows.depth), windows.images};
    return swap_within_outputs(builder,
                               tw_emit(builder, &tw_op_conv2d_weight_gradient, &params, inputs, 2),
                               conv->size[DEPTH], shape.dims[1], shape);
}

static tw_value convolution_backward(tw_builder *builder, aten_call *call)
{
    geometry conv = read_geometry(builder, call);
    tw_value input = aten_tensor(call, "input"), weight = aten_tensor(call, "weight");
    tw_value given = aten_tensor(call, "grad_output");
    tw_shape shape = result_shape(builder, call, &conv), given_shape = tw_shape_of(builder, given);
    int64_t wanted[3] = {0};
    if (aten_ints(call, "output_mask", wanted, 3) != 3)
        return tw_builder_fail(builder, TW_ERR_INVALID, "'output_mask' must hold three flags");
    if (builder->status != TW_OK || !tw_shape_equal(&shape, &given_shape))
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "the gradient is %s, but the convolution gives %s",
                               tw_shape_text(&given_shape).text, tw_shape_text(&shape).text);
    volume gradient = volume_of(builder, &conv, given), x = volume_of(builder, &conv, input);
    if (wanted[2]) {
        tw_reduce_params sum = {.fn = TW_FN_ADD, .axes = 7, .dtype = tw_dtype_of(builder, weight)};
        tw_value sums = tw_emit(builder, &tw_op_reduce, &sum, &gradient.images, 1);
        aten_set_result(call, 2,
                        tw_emit_reshape(builder, sums, TW_SHAPE(shape.dims[conv.has_batch])));
    }
    if (wanted[1])
        aten_set_result(call, 1,
                        conv.is_transposed ? weight_gradient(builder, &conv, gradient, x, weight)
                                           : weight_gradient(builder, &conv, x, gradient, weight));
    return wanted[0] ? input_gradient(builder, conv, gradient, input, weight) : TW_NO_VALUE;
}

#define PLAIN_PARAMS "input weight bias stride padding dilation groups"
#define TRANSPOSED_PARAMS "input weight bias stride padding output_padding groups dilation"
#define GEOMETRY "stride padding dilation transposed output_padding groups"

/* The last four flags of _convolution choose among methods on a GPU. A bias's gradient has a value
 * for each channel whatever `bias_sizes` says, as in PyTorch. */
const aten_row tw_aten_convolutions[] = {
    {"conv1d", PLAIN_PARAMS, convolution, .variant = 1},
    {"conv2d", PLAIN_PARAMS, convolution, .variant = 2},
    {"conv3d", PLAIN_PARAMS, convolution, .variant = 3},
    {"conv_transpose1d", TRANSPOSED_PARAMS, convolution, .variant = TRANSPOSED + 1},
    {"conv_transpose2d", TRANSPOSED_PARAMS, convolution, .variant = TRANSPOSED + 2},
    {"conv_transpose3d", TRANSPOSED_PARAMS, convolution, .variant = TRANSPOSED + 3},
    {"convolution", "input weight bias " GEOMETRY, convolution},
    {"_convolution",
     "input weight bias " GEOMETRY " benchmark deterministic cudnn_enabled allow_tf32",
     convolution},
    {"convolution_backward", "grad_output input weight bias_sizes " GEOMETRY " output_mask",
     convolution_backward},
    {0},
};
