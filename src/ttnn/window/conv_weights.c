/* A prepared weight is a matrix of the size that upstream gives it. Its top left corner holds one
 * row for each (kernel row, kernel column, input channel), and one column for each output channel.
 * Groups lie on its diagonal: a card stores them dense. */
#include "ttnn/window/conv.h"

static tw_shape plain_shape(const tw_conv *conv)
{
    const int64_t *kernel = conv->sliding.window.size;
    return TW_SHAPE(conv->out_channels, conv->sliding.channels / conv->groups, kernel[0],
                    kernel[1]);
}

/* The weights within a view of the whole matrix, as [groups, O / groups, C / groups, rows,
 * columns]. */
static tw_view diagonal_of(const tw_conv *conv, const tw_view *matrix)
{
    const int64_t *kernel = conv->sliding.window.size;
    int64_t channels = conv->sliding.channels, row = matrix->strides[2];
    int64_t inputs = channels / conv->groups, outputs = conv->out_channels / conv->groups;
    tw_view view = *matrix;
    view.shape = TW_SHAPE(conv->groups, outputs, inputs, kernel[0], kernel[1]);
    const int64_t strides[] = {inputs * row + outputs, 1, row, kernel[1] * channels * row,
                               channels * row};
    for (int64_t axis = 0; axis < view.shape.rank; axis++)
        view.strides[axis] = strides[axis];
    return view;
}

static tw_spec matrix_spec(const tw_conv *conv, int64_t height, int64_t width)
{
    return (tw_spec){conv->weights_dtype, TW_SHAPE(1, 1, height, width), TW_TILED};
}

static bool is_prepared(const tw_tensor *tensor, int64_t height, int64_t width)
{
    const tw_shape *shape = &tensor->spec.shape;
    return tensor->buffer->device && tensor->spec.layout == TW_TILED && shape->rank == 4 &&
           shape->dims[0] == 1 && shape->dims[1] == 1 && shape->dims[2] >= height &&
           shape->dims[3] >= width;
}

typedef tw_view part_of_matrix(const tw_conv *conv, const tw_view *matrix);

static tw_status fill_part(tw_call *call, const tw_conv *conv, tw_view *source,
                           part_of_matrix *part, tw_tensor *prepared)
{
    /* A block format is packed as a whole. */
    bool is_staged = tw_dtype_is_block(prepared->spec.dtype);
    tw_view matrix;
    if (is_staged)
        TW_TRY(tw_call_scratch(call, tw_spec_type(&prepared->spec), &matrix));
    else
        TW_TRY(tw_call_view(call, prepared, &matrix));
    tw_view target = part(conv, &matrix);
    TW_TRY(tw_call_reshape_view(call, source, &target.shape));
    tw_copy_params params = {.dtype = target.dtype};
    TW_TRY(tw_call_run(call, &tw_op_copy, &(tw_op_args){&params, source, 1}, &target));
    return is_staged ? tw_call_copy(call, &matrix, prepared) : TW_OK;
}

tw_status tw_conv_prepare_weights(tw_call *call, const tw_conv *conv, tw_matrix size,
                                  tw_tensor *weights, tw_tensor **out_prepared)
{
    tw_shape plain = plain_shape(conv);
    tw_shape grouped =
        TW_SHAPE(conv->groups, plain.dims[0], plain.dims[1], plain.dims[2], plain.dims[3]);
    TW_TRY(tw_call_need_floats(call, weights, "weight_tensor"));
    if (!tw_shape_equal(&weights->spec.shape, &plain)) {
        int64_t rows = conv->sliding.channels * plain.dims[2] * plain.dims[3];
        if (!is_prepared(weights, rows, conv->out_channels) ||
            weights->spec.dtype != conv->weights_dtype)
            return tw_refuse(call,
                             "weight_tensor is %s; it must be %s (OIHW), or what this convolution "
                             "prepared in %s",
                             tw_spec_text(&weights->spec).text, tw_shape_text(&plain).text,
                             tw_dtype_name(conv->weights_dtype));
        const tw_shape *origin = &weights->buffer->prepared_from;
        if (origin->rank > 0 && !tw_shape_equal(origin, &grouped))
            return tw_refuse(
                call,
                "weight_tensor was prepared for another convolution: its [groups, O, I, H, W] "
                "is %s, and this one's is %s",
                tw_shape_text(origin).text, tw_shape_text(&grouped).text);
        *out_prepared = weights;
        return TW_OK;
    }
    if (weights->spec.layout != TW_ROW_MAJOR)
        return tw_refuse(call, "Host conv weights should be in row-major layout: tiles would pad "
                               "each kernel to 32x32; use ROW_MAJOR_LAYOUT for weight_tensor");

    tw_spec spec = matrix_spec(conv, size.height, size.width);
    tw_view source;
    TW_TRY(tw_call_create(call, &spec, out_prepared));
    (*out_prepared)->buffer->prepared_from = grouped;
    TW_TRY(tw_call_view(call, weights, &source));
    return fill_part(call, conv, &source, diagonal_of, *out_prepared);
}

tw_status tw_conv_weights_view(tw_call *call, const tw_conv *conv, tw_tensor *prepared,
                               tw_view *out_view)
{
    tw_shape plain = plain_shape(conv);
    TW_TRY(tw_call_view(call, prepared, out_view));
    *out_view = diagonal_of(conv, out_view);
    return tw_call_reshape_view(call, out_view, &plain);
}

static tw_view first_row_of(const tw_conv *conv, const tw_view *matrix)
{
    tw_view row = tw_view_slice(matrix, 2, 0, 1, 1);
    return tw_view_slice(&row, 3, 0, conv->out_channels, 1);
}

tw_status tw_conv_prepare_bias(tw_call *call, const tw_conv *conv, tw_matrix size, tw_tensor *bias,
                               tw_tensor **out_prepared)
{
    TW_TRY(tw_call_need_floats(call, bias, "bias_tensor"));
    bool is_matrix = is_prepared(bias, 1, conv->out_channels);
    if (is_matrix && bias->spec.dtype == conv->weights_dtype) {
        *out_prepared = bias;
        return TW_OK;
    }
    tw_shape plain = TW_SHAPE(1, 1, 1, conv->out_channels);
    if (!is_matrix && !tw_shape_equal(&bias->spec.shape, &plain))
        return tw_refuse(call, "bias_tensor has the shape %s; it must be %s",
                         tw_shape_text(&bias->spec.shape).text, tw_shape_text(&plain).text);

    tw_spec spec = matrix_spec(conv, 1, size.width);
    tw_view source;
    TW_TRY(tw_call_create(call, &spec, out_prepared));
    TW_TRY(tw_conv_bias_view(call, conv, bias, &source));
    return fill_part(call, conv, &source, first_row_of, *out_prepared);
}

tw_status tw_conv_bias_view(tw_call *call, const tw_conv *conv, tw_tensor *bias, tw_view *out_view)
{
    TW_TRY(tw_call_view(call, bias, out_view));
    *out_view = first_row_of(conv, out_view);
    return tw_call_reshape_view(call, out_view, &TW_SHAPE(conv->out_channels));
}
