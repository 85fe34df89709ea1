/* A prepared weight is a matrix of the size that upstream gives it. Its top left corner holds one
 * row for each (kernel row, kernel column, input channel), and one column for each output channel.
 * Groups lie on its diagonal: a card stores them dense. A transposed kernel is stored flipped. */
#include "base/numbers.h"
#include "ttnn/window/conv.h"

/* The weights that a matrix stands for, as [groups, O, C / groups, height, width]. */
static tw_shape form_of(const tw_conv *conv)
{
    const int64_t *kernel = conv->sliding.window.size;
    return TW_SHAPE(tw_conv_is_1d_depthwise(conv) ? 1 : conv->groups, conv->out_channels,
                    conv->sliding.channels / conv->groups, kernel[0], kernel[1]);
}

static int64_t rows_of(const tw_shape *form)
{
    return form->dims[0] * form->dims[2] * form->dims[3] * form->dims[4];
}

/* The weights within a view of the whole matrix, as [groups, O / groups, C / groups, rows,
 * columns]. */
static tw_view diagonal_of(const tw_view *matrix, const tw_shape *form)
{
    int64_t groups = form->dims[0], outputs = form->dims[1] / groups, inputs = form->dims[2];
    int64_t row = matrix->strides[matrix->shape.rank - 2], tap = groups * inputs * row;
    tw_view view = *matrix;
    view.shape = *form;
    view.shape.dims[1] = outputs;
    const int64_t strides[] = {inputs * row + outputs, 1, row, form->dims[4] * tap, tap};
    for (int64_t axis = 0; axis < view.shape.rank; axis++)
        view.strides[axis] = strides[axis];
    return view;
}

static void flip_kernel(tw_view *view)
{
    for (int64_t axis = view->shape.rank - 2; axis < view->shape.rank; axis++)
        *view = tw_view_slice(view, axis, view->shape.dims[axis] - 1, view->shape.dims[axis], -1);
}

/* Where to write a part of `matrix`. Follow with finish_matrix: a block format is packed whole. */
static tw_status begin_matrix(tw_call *call, tw_tensor *matrix, tw_view *out_view)
{
    if (tw_dtype_is_block(matrix->spec.dtype))
        return tw_call_scratch(call, tw_spec_type(&matrix->spec), out_view);
    return tw_call_view(call, matrix, out_view);
}

static tw_status finish_matrix(tw_call *call, const tw_view *view, tw_tensor *matrix)
{
    return tw_dtype_is_block(matrix->spec.dtype) ? tw_call_copy(call, view, matrix) : TW_OK;
}

/* `weights` has the axes of the diagonal, but may have more or fewer input channels. */
static tw_status fill_matrix(tw_call *call, tw_view weights, const tw_shape *form,
                             tw_tensor *matrix)
{
    tw_view whole;
    TW_TRY(begin_matrix(call, matrix, &whole));
    tw_view diagonal = diagonal_of(&whole, form);
    diagonal.shape.dims[2] = weights.shape.dims[2] = tw_min(weights.shape.dims[2], form->dims[2]);
    TW_TRY(tw_call_reshape_view(call, &weights, &diagonal.shape));
    TW_TRY(tw_call_copy_view(call, &weights, &diagonal));
    return finish_matrix(call, &whole, matrix);
}

static bool is_matrix(const tw_tensor *tensor, int64_t height, int64_t width)
{
    const tw_shape *shape = &tensor->spec.shape;
    int64_t rows = tw_shape_back(shape, -2), columns = tw_shape_back(shape, -1);
    return tensor->buffer->device && tensor->spec.layout == TW_TILED && rows >= height &&
           columns >= width && tw_shape_count(shape) == rows * columns;
}

static tw_shape plain_shape(const tw_conv *conv)
{
    const int64_t *kernel = conv->sliding.window.size;
    int64_t inputs = conv->sliding.channels, outputs = conv->out_channels;
    if (conv->is_transposed)
        return TW_SHAPE(inputs, outputs / conv->groups, kernel[0], kernel[1]);
    return TW_SHAPE(outputs, inputs / conv->groups, kernel[0], kernel[1]);
}

/* Upstream pads the channels of weights and input each by itself, so they need not quite agree. */
static bool is_plain(const tw_conv *conv, tw_shape *shape)
{
    tw_shape plain = plain_shape(conv);
    if (shape->rank == 3 && conv->sliding.input[1] == 1)
        shape->dims[shape->rank++] = 1;
    if (shape->rank == 4 && conv->groups == 1 && !conv->is_transposed &&
        tw_div_up(shape->dims[1], TW_TILE_SIZE) == tw_div_up(plain.dims[1], TW_TILE_SIZE))
        plain.dims[1] = shape->dims[1];
    return tw_shape_equal(shape, &plain);
}

static tw_status check_prepared(tw_call *call, const tw_conv *conv, const tw_tensor *weights)
{
    tw_shape form = form_of(conv), plain = plain_shape(conv);
    const tw_shape *origin = &weights->buffer->prepared_from;
    if (origin->rank > 0 && !tw_shape_equal(origin, &form))
        return tw_refuse(
            call,
            "weight_tensor was prepared for another convolution: its [groups, O, I, H, W] "
            "is %s, and this one's is %s",
            tw_shape_text(origin).text, tw_shape_text(&form).text);
    bool any_dtype = conv->is_transposed || tw_conv_is_pointwise(conv);
    if (!is_matrix(weights, rows_of(&form), conv->out_channels) || weights->spec.shape.rank < 2 ||
        (weights->spec.dtype != conv->weights_dtype && !any_dtype))
        return tw_refuse(
            call,
            "weight_tensor is %s; it must be %s (%s), or what this convolution prepared in %s",
            tw_spec_text(&weights->spec).text, tw_shape_text(&plain).text,
            conv->is_transposed ? "IOHW" : "OIHW", tw_dtype_name(conv->weights_dtype));
    return TW_OK;
}

tw_status tw_conv_prepare_weights(tw_call *call, const tw_conv *conv, tw_matrix size,
                                  tw_tensor *weights, tw_tensor **out_prepared)
{
    tw_shape shape = weights->spec.shape, form = form_of(conv);
    TW_TRY(tw_call_need_floats(call, weights, "weight_tensor"));
    if (is_matrix(weights, rows_of(&form), conv->out_channels) || !is_plain(conv, &shape)) {
        *out_prepared = weights;
        return check_prepared(call, conv, weights);
    }
    if (weights->spec.layout != TW_ROW_MAJOR)
        return tw_refuse(call, "Host conv weights should be in row-major layout: tiles would pad "
                               "each kernel to 32x32; use ROW_MAJOR_LAYOUT for weight_tensor");

    tw_view source;
    const int64_t *dims = shape.dims;
    TW_TRY(tw_call_view(call, weights, &source));
    TW_TRY(tw_call_reshape_view(
        call, &source, &TW_SHAPE(conv->groups, dims[0] / conv->groups, dims[1], dims[2], dims[3])));
    if (conv->is_transposed)
        source = tw_view_permute(&source, (int64_t[]){0, 2, 1, 3, 4});
    if (tw_fields_flag(&call->args, "mirror_kernel"))
        flip_kernel(&source);

    tw_spec spec = {conv->weights_dtype,
                    TW_SHAPE(1, 1, tw_max(size.height, rows_of(&form)), size.width), TW_TILED};
    TW_TRY(tw_call_create(call, &spec, out_prepared));
    tw_tensor_narrow(*out_prepared, &TW_SHAPE(1, 1, rows_of(&form), conv->out_channels));
    (*out_prepared)->buffer->prepared_from = form;
    return fill_matrix(call, source, &form, *out_prepared);
}

tw_status tw_conv_weights_view(tw_call *call, const tw_conv *conv, tw_tensor *prepared,
                               tw_view *out_view)
{
    tw_shape form = form_of(conv);
    TW_TRY(tw_call_view(call, prepared, out_view));
    *out_view = diagonal_of(out_view, &form);
    if (conv->is_transposed)
        flip_kernel(out_view);
    *out_view = tw_view_permute(out_view, (int64_t[]){3, 4, 2, 0, 1});
    return tw_call_reshape_view(call, out_view,
                                &TW_SHAPE(form.dims[3], form.dims[4], form.dims[2], form.dims[1]));
}

static tw_view first_row_of(const tw_view *matrix, int64_t length)
{
    tw_view row = *matrix;
    row.shape = TW_SHAPE(length);
    row.strides[0] = 1;
    return row;
}

tw_status tw_conv_prepare_bias(tw_call *call, const tw_conv *conv, tw_matrix size, tw_tensor *bias,
                               tw_tensor **out_prepared)
{
    TW_TRY(tw_call_need_floats(call, bias, "bias_tensor"));
    bool is_prepared = is_matrix(bias, 1, conv->out_channels);
    if (is_prepared && bias->spec.dtype == conv->weights_dtype) {
        *out_prepared = bias;
        return TW_OK;
    }
    tw_shape plain = TW_SHAPE(1, 1, 1, conv->out_channels);
    if (!is_prepared && !tw_shape_equal(&bias->spec.shape, &plain))
        return tw_refuse(call, "bias_tensor has the shape %s; it must be %s",
                         tw_shape_text(&bias->spec.shape).text, tw_shape_text(&plain).text);
    if (!is_prepared && bias->spec.layout != TW_ROW_MAJOR)
        return tw_refuse(call, "Host conv bias layout should be in row_major layout");

    tw_spec spec = {conv->weights_dtype, TW_SHAPE(1, 1, TW_TILE_SIZE, size.width), TW_TILED};
    tw_view source, whole;
    TW_TRY(tw_call_create(call, &spec, out_prepared));
    TW_TRY(tw_conv_bias_view(call, conv, bias, &source));
    TW_TRY(begin_matrix(call, *out_prepared, &whole));
    tw_view row = first_row_of(&whole, conv->out_channels);
    TW_TRY(tw_call_copy_view(call, &source, &row));
    TW_TRY(finish_matrix(call, &whole, *out_prepared));
    tw_tensor_narrow(*out_prepared, &plain);
    return TW_OK;
}

tw_status tw_conv_bias_view(tw_call *call, const tw_conv *conv, tw_tensor *bias, tw_view *out_view)
{
    TW_TRY(tw_call_view(call, bias, out_view));
    *out_view = first_row_of(out_view, conv->out_channels);
    return TW_OK;
}

/* Views the first argument as [groups, O / groups, I, H, W]. */
static tw_status view_groups(tw_call *call, int64_t groups, tw_view *out_view)
{
    tw_tensor *weights = tw_fields_tensor(&call->args, "conv_weight_tensor");
    const int64_t *dims = weights->spec.shape.dims;
    TW_TRY(tw_need_images(call, weights, "conv_weight_tensor"));
    if (weights->spec.layout != TW_ROW_MAJOR)
        return tw_refuse(call, "Convolution weights should be in row major layout");
    if (groups == 0 || dims[0] % groups)
        return tw_refuse(call, "num_groups must divide the output channels");
    TW_TRY(tw_call_view(call, weights, out_view));
    return tw_call_reshape_view(call, out_view,
                                &TW_SHAPE(groups, dims[0] / groups, dims[1], dims[2], dims[3]));
}

static tw_status to_tiled_layout(tw_call *call)
{
    int64_t block_height = tw_fields_int(&call->args, "in1_block_h") * TW_TILE_SIZE;
    int64_t block_width = tw_fields_int(&call->args, "in1_block_w") * TW_TILE_SIZE;
    if (block_height == 0 || block_width == 0)
        return tw_refuse(call, "in1_block_h and in1_block_w must be greater than 0");
    tw_view weights;
    tw_tensor *matrix;
    TW_TRY(view_groups(call, 1, &weights));
    tw_spec spec = {tw_fields_dtype(&call->args, "output_dtype", weights.dtype),
                    TW_SHAPE(1, 1, tw_round_up(rows_of(&weights.shape), block_height),
                             tw_round_up(weights.shape.dims[1], block_width)),
                    TW_TILED};
    TW_TRY(tw_call_create_on_host(call, &spec, &matrix));
    TW_TRY(fill_matrix(call, weights, &weights.shape, matrix));
    return tw_call_return(call, matrix);
}

static tw_status to_grouped_layout(tw_call *call)
{
    tw_view weights, whole;
    tw_tensor *dense;
    TW_TRY(view_groups(call, tw_fields_int(&call->args, "num_groups"), &weights));
    const int64_t *dims = weights.shape.dims;
    tw_spec spec = {tw_fields_dtype(&call->args, "output_dtype", weights.dtype),
                    TW_SHAPE(dims[0] * dims[1], dims[0] * dims[2], dims[3], dims[4])};
    TW_TRY(tw_call_create_on_host(call, &spec, &dense));
    TW_TRY(tw_call_view(call, dense, &whole));
    tw_view diagonal = whole;
    diagonal.shape = weights.shape;
    diagonal.strides[0] = dims[1] * whole.strides[0] + dims[2] * whole.strides[1];
    for (int axis = 0; axis < 4; axis++)
        diagonal.strides[1 + axis] = whole.strides[axis];
    TW_TRY(tw_call_copy_view(call, &weights, &diagonal));
    return tw_call_return(call, dense);
}

const tw_ttnn_op tw_conv_weight_ops[] = {
    {"convert_conv_weight_tensor_to_tiled_layout",
     "AnyTensor conv_weight_tensor, size in1_block_h, size in1_block_w, DataType? "
     "output_dtype=None",
     to_tiled_layout,
     .doc = "Turns [O, I, H, W] weights into a [1, 1, H * W * I, O] matrix on the host, padded to "
            "whole blocks of tiles."},
    {"convert_conv_weight_tensor_to_grouped_layout",
     "AnyTensor conv_weight_tensor, size num_groups, DataType? output_dtype=None",
     to_grouped_layout,
     .doc = "Turns the weights of a grouped convolution into those of a dense one, on the host."},
    {0},
};
