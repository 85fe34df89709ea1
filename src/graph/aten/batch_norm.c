/* Batch and instance norms. */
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

/* Variant 1 is instance_norm, which keeps the images of a batch apart. */
static tw_value batch_norm(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "input"), bias = aten_optional_tensor(call, "bias");
    tw_shape shape = tw_shape_of(builder, x);
    if (aten_int(call, call->row->variant ? "use_input_stats" : "training", false)) {
        if (aten_has(call, "running_mean"))
            return tw_builder_fail(
                builder, TW_ERR_UNSUPPORTED,
                "it updates its statistics, and "
                "training is not implemented; call model.eval() before compiling");
        int32_t axes = ((1 << shape.rank) - 1) & ~(call->row->variant ? 3 : 2);
        return finish_norm(builder, call, standardise(builder, call, x, axes));
    }
    tw_value scale = inverse_deviation(builder, call, aten_tensor(call, "running_var"));
    scale = affine(builder, scale, aten_optional_tensor(call, "weight"), TW_NO_VALUE, TW_FLOAT32);
    tw_value shift = tw_emit_floats(builder, TW_FN_MUL, TW_FLOAT32,
                                    TW_VALUE(aten_tensor(call, "running_mean")), TW_VALUE(scale));
    shift = tw_emit_floats(builder, TW_FN_SUB, TW_FLOAT32, bias ? TW_VALUE(bias) : TW_INT(0),
                           TW_VALUE(shift));
    scale = per_channel(builder, scale, &shape);
    return affine(builder, x, scale, per_channel(builder, shift, &shape), tw_dtype_of(builder, x));
}

/* `momentum` only matters in training, and the cuDNN flags only on a GPU. */
const aten_row tw_aten_batch_norms[] = {
    {"batch_norm", "input weight bias running_mean running_var training momentum eps cudnn_enabled",
     batch_norm},
    {"_native_batch_norm_legit_no_training",
     "input weight bias running_mean running_var momentum eps", batch_norm},
    {"_native_batch_norm_legit_functional",
     "input weight bias running_mean running_var training momentum eps", batch_norm},
    {"instance_norm",
     "input weight bias running_mean running_var use_input_stats momentum eps cudnn_enabled",
     batch_norm, .variant = 1},
    {0},
};
