/* Layer and group norms. They give their result, but not their statistics. */
#include "graph/aten/aten.h"

/* Shapes a vector of one value per channel to broadcast against [N, C, ...]. */
static tw_value per_channel(tw_builder *builder, tw_value vector, const tw_shape *input)
{
    tw_shape shape = tw_shape_with_rank(&(tw_shape){0}, input->rank);
    shape.dims[1] = input->dims[1];
    return vector ? tw_emit_reshape(builder, vector, shape) : TW_NO_VALUE;
}

/* x * scale + shift, in float32 up to the last step. Either may be absent. */
static tw_value affine(tw_builder *builder, tw_value x, tw_value scale, tw_value shift,
                       tw_dtype dtype)
{
    if (scale)
        x = tw_emit_floats(builder, TW_FN_MUL, shift ? TW_FLOAT32 : dtype, TW_VALUE(x),
                           TW_VALUE(scale));
    if (shift)
        x = tw_emit_floats(builder, TW_FN_ADD, dtype, TW_VALUE(x), TW_VALUE(shift));
    return tw_emit_cast(builder, x, dtype);
}

static tw_value inverse_deviation(tw_builder *builder, const aten_call *call, tw_value variance)
{
    tw_value padded = tw_emit_floats(builder, TW_FN_ADD, TW_FLOAT32, TW_VALUE(variance),
                                     TW_FLOAT(aten_real(call, "eps", 1e-5)));
    return tw_emit_floats(builder, TW_FN_RSQRT, TW_FLOAT32, TW_VALUE(padded));
}

/* To a mean of 0 and a variance of 1 over `axes`, in float32. */
static tw_value standardise(tw_builder *builder, const aten_call *call, tw_value x, int32_t axes)
{
    tw_reduce_params mean = {TW_FN_ADD, true, axes, TW_FLOAT32};
    tw_value centred = tw_emit_floats(builder, TW_FN_SUB, TW_FLOAT32, TW_VALUE(x),
                                      TW_VALUE(tw_emit(builder, &tw_op_reduce, &mean, &x, 1)));
    tw_value squares = tw_emit_floats(builder, TW_FN_SQUARE, TW_FLOAT32, TW_VALUE(centred));
    tw_value scale =
        inverse_deviation(builder, call, tw_emit(builder, &tw_op_reduce, &mean, &squares, 1));
    return affine(builder, centred, scale, TW_NO_VALUE, TW_FLOAT32);
}

/* Applies the call's weight and bias per channel, and gives the result the input's dtype. */
static tw_value finish_norm(tw_builder *builder, const aten_call *call, tw_value standard)
{
    tw_shape shape = tw_shape_of(builder, standard);
    tw_value scale = per_channel(builder, aten_optional_tensor(call, "weight"), &shape);
    tw_value shift = per_channel(builder, aten_optional_tensor(call, "bias"), &shape);
    return affine(builder, standard, scale, shift,
                  tw_dtype_of(builder, aten_tensor(call, "input")));
}

static tw_value layer_norm(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "input");
    int64_t count = aten_shape(call, "normalized_shape").rank, rank = tw_shape_of(builder, x).rank;
    if (count > rank)
        return tw_builder_fail(builder, TW_ERR_INVALID, "the input has too few axes");
    tw_value standard = standardise(builder, call, x, ((1 << count) - 1) << (rank - count));
    return affine(builder, standard, aten_optional_tensor(call, "weight"),
                  aten_optional_tensor(call, "bias"), tw_dtype_of(builder, x));
}

static tw_value group_norm(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "input");
    tw_shape shape = tw_shape_of(builder, x);
    int64_t groups = aten_int(call, "num_groups", 0);
    if (shape.rank < 2 || groups < 1 || shape.dims[1] % groups)
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "the channels of %s do not divide into the groups",
                               tw_shape_text(&shape).text);
    int64_t each = shape.dims[1] / groups;
    for (int64_t i = 2; i < shape.rank; i++)
        each *= shape.dims[i];
    tw_value grouped = tw_emit_reshape(builder, x, TW_SHAPE(shape.dims[0], groups, each));
    tw_value standard = standardise(builder, call, grouped, 1 << 2);
    return finish_norm(builder, call, tw_emit_reshape(builder, standard, shape));
}

const aten_row tw_aten_norms[] = {
    {"layer_norm", "input normalized_shape weight bias eps cudnn_enable", layer_norm},
    {"native_layer_norm", "input normalized_shape weight bias eps", layer_norm},
    {"group_norm", "input num_groups weight bias eps cudnn_enabled", group_norm},
    {0},
};
