/* Matrix products, norms and attention. Norms give their result, but not their statistics. */
#include <math.h>

#include "graph/aten/aten.h"

#define CALL_EVAL "training is not implemented; call model.eval() before compiling"

/* Follows torch.matmul for vectors too. */
static tw_value multiply(tw_builder *builder, tw_value left, tw_value right, tw_value bias)
{
    tw_shape a = tw_shape_of(builder, left), b = tw_shape_of(builder, right);
    tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {
        a.rank == 1 ? tw_emit_reshape(builder, left, TW_SHAPE(1, a.dims[0])) : left,
        b.rank == 1 ? tw_emit_reshape(builder, right, TW_SHAPE(b.dims[0], 1)) : right,
        bias,
    };
    tw_epilogue params = {.dtype = tw_dtype_of(builder, left)};
    tw_value product = tw_emit(builder, &tw_op_matmul, &params, inputs, TW_PRODUCT_INPUT_COUNT);
    int32_t added_axes = (a.rank == 1) | (b.rank == 1) << 1;
    return product ? aten_drop_axes(builder, product,
                                    added_axes << (tw_shape_of(builder, product).rank - 2))
                   : product;
}

static tw_value scaled(tw_builder *builder, tw_value x, double factor)
{
    return factor == 1 ? x
                       : tw_emit_floats(builder, TW_FN_MUL, tw_dtype_of(builder, x), TW_VALUE(x),
                                        TW_FLOAT(factor));
}

/* `term` may be absent, and may have any shape that broadcasts. */
static tw_value multiply_add(tw_builder *builder, tw_value left, tw_value right, tw_value term)
{
    tw_shape shape = tw_shape_of(builder, term), weight = tw_shape_of(builder, right);
    if (!term || (shape.rank == 1 && weight.rank == 2 && shape.dims[0] == weight.dims[1]))
        return multiply(builder, left, right, term);
    tw_value product = multiply(builder, left, right, TW_NO_VALUE);
    return tw_emit_floats(builder, TW_FN_ADD, tw_dtype_of(builder, left), TW_VALUE(product),
                          TW_VALUE(term));
}

static tw_value matmul(tw_builder *builder, aten_call *call)
{
    return multiply(builder, aten_tensor(call, "self"),
                    aten_tensor(call, aten_has(call, "mat2") ? "mat2" : "other"), TW_NO_VALUE);
}

static tw_value linear(tw_builder *builder, aten_call *call)
{
    tw_value weight = aten_swap_axes(builder, aten_tensor(call, "weight"), 0, -1);
    return multiply_add(builder, aten_tensor(call, "input"), weight,
                        aten_optional_tensor(call, "bias"));
}

static tw_value addmm(tw_builder *builder, aten_call *call)
{
    /* With a beta of 0 not even a NaN in `self` counts. */
    double beta = aten_real(call, "beta", 1);
    tw_value term = beta == 0 ? TW_NO_VALUE : scaled(builder, aten_tensor(call, "self"), beta);
    tw_value left = scaled(builder, aten_tensor(call, "mat1"), aten_real(call, "alpha", 1));
    return multiply_add(builder, left, aten_tensor(call, "mat2"), term);
}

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
            return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                                   "it updates its statistics, and " CALL_EVAL);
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

static tw_value attention(tw_builder *builder, aten_call *call)
{
    if (aten_real(call, "dropout_p", 0) != 0)
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED, "it has dropout, and " CALL_EVAL);
    if (aten_has(call, "attn_mask") || aten_int(call, "is_causal", false) ||
        aten_int(call, "enable_gqa", false))
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "attn_mask, is_causal and enable_gqa are not supported");
    tw_value query = aten_tensor(call, "query"),
             keys = aten_swap_axes(builder, aten_tensor(call, "key"), -2, -1);
    tw_shape shape = tw_shape_of(builder, query);
    double scale = aten_real(call, "scale", 1 / sqrt((double)tw_shape_back(&shape, -1)));
    tw_value scores =
        multiply(builder, tw_emit_cast(builder, query, TW_FLOAT32), keys, TW_NO_VALUE);
    scores = scaled(builder, scores, scale);
    tw_softmax_params last_axis = {.axis = (int32_t)tw_shape_of(builder, scores).rank - 1};
    tw_value shares = tw_emit(builder, &tw_op_softmax, &last_axis, &scores, 1);
    return tw_emit_cast(builder, multiply(builder, shares, aten_tensor(call, "value"), TW_NO_VALUE),
                        tw_dtype_of(builder, query));
}

static tw_value dropout(tw_builder *builder, aten_call *call)
{
    if (aten_int(call, "train", true) && aten_real(call, "p", 0) != 0)
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED, CALL_EVAL);
    return aten_tensor(call, aten_has(call, "self") ? "self" : "input");
}

/* `momentum` only matters in training, and the cuDNN flags only on a GPU. */
const aten_row tw_aten_layers[] = {
    {"linear", "input weight bias", linear},
    {"matmul", "self other", matmul},
    {"mm", "self mat2", matmul},
    {"bmm", "self mat2", matmul},
    {"addmm", "self mat1 mat2 beta alpha", addmm},
    {"batch_norm", "input weight bias running_mean running_var training momentum eps cudnn_enabled",
     batch_norm},
    {"_native_batch_norm_legit_no_training",
     "input weight bias running_mean running_var momentum eps", batch_norm},
    {"_native_batch_norm_legit_functional",
     "input weight bias running_mean running_var training momentum eps", batch_norm},
    {"instance_norm",
     "input weight bias running_mean running_var use_input_stats momentum eps cudnn_enabled",
     batch_norm, .variant = 1},
    {"layer_norm", "input normalized_shape weight bias eps cudnn_enable", layer_norm},
    {"native_layer_norm", "input normalized_shape weight bias eps", layer_norm},
    {"group_norm", "input num_groups weight bias eps cudnn_enabled", group_norm},
    {"scaled_dot_product_attention",
     "query key value attn_mask dropout_p is_causal scale enable_gqa", attention},
    {"dropout", "input p train self", dropout},
    {"feature_dropout", "input p train self", dropout},
    {"alpha_dropout", "input p train self", dropout},
    {0},
};
