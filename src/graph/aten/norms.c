/* Layer, RMS and group norms, and their gradients. */
#include <float.h>
#include <inttypes.h>

#include "graph/aten/aten.h"
#include "ops/normalize.h"

enum {
    REMOVES_MEAN = 1,
    GIVES_STATISTICS = 2,
};

/* The axes of "normalized_shape" as one row. */
typedef struct row_shapes {
    tw_shape input, row, flat, statistics;
} row_shapes;

static row_shapes read_row_shapes(tw_builder *builder, const aten_call *call)
{
    tw_shape input = tw_shape_of(builder, aten_tensor(call, "input"));
    row_shapes shapes = {input, aten_shape(call, "normalized_shape"), input, input};
    int64_t first = input.rank - shapes.row.rank;
    bool fits = first >= 0 && shapes.row.rank > 0;
    for (int64_t i = 0; fits && i < shapes.row.rank; i++) {
        fits = input.dims[first + i] == shapes.row.dims[i];
        shapes.statistics.dims[first + i] = 1;
    }
    if (!fits) {
        tw_builder_fail(builder, TW_ERR_INVALID, "the input %s does not end in normalized_shape %s",
                        tw_shape_text(&input).text, tw_shape_text(&shapes.row).text);
        return shapes;
    }
    shapes.flat.rank = first + 1;
    shapes.flat.dims[first] = tw_shape_count(&shapes.row);
    return shapes;
}

static tw_value row_norm(tw_builder *builder, aten_call *call)
{
    row_shapes shapes = read_row_shapes(builder, call);
    bool removes_mean = call->row->variant & REMOVES_MEAN,
         gives_statistics = call->row->variant & GIVES_STATISTICS;
    tw_value inputs[] = {tw_emit_reshape(builder, aten_tensor(call, "input"), shapes.flat),
                         aten_optional_tensor(call, "weight"), aten_optional_tensor(call, "bias")};
    tw_normalize_params params = {aten_real(call, "eps", removes_mean ? 1e-5 : FLT_EPSILON),
                                  removes_mean, tw_dtype_of(builder, inputs[0])};
    tw_value result =
        tw_emit(builder, gives_statistics ? &tw_op_normalize_with_statistics : &tw_op_normalize,
                &params, inputs, TW_NORMALIZE_RESIDUAL);
    for (int i = 1; result && gives_statistics && i < 3; i++) {
        tw_value statistic = tw_emit_reshape(builder, result + i, shapes.statistics);
        if (removes_mean)
            aten_set_result(call, (size_t)i, tw_emit_cast(builder, statistic, params.dtype));
        else if (i == 2)
            aten_set_result(call, 1, statistic);
    }
    return tw_emit_reshape(builder, result, shapes.input);
}

static bool is_wanted(const aten_call *call, int64_t index)
{
    int64_t flags[3] = {0};
    aten_ints(call, "output_mask", flags, 3);
    return flags[index];
}

/* A parameter's gradient has its dtype; if it is absent, that of the weight or else the input. */
static void set_parameter_gradient(aten_call *call, int64_t index, tw_value sums, tw_shape shape)
{
    tw_value model =
        aten_optional_tensor(call, index == 2 && aten_has(call, "bias") ? "bias" : "weight");
    tw_builder *builder = call->builder;
    tw_dtype dtype = tw_dtype_of(builder, model ? model : aten_tensor(call, "input"));
    if (is_wanted(call, index))
        aten_set_result(call, (size_t)index,
                        tw_emit_cast(builder, tw_emit_reshape(builder, sums, shape), dtype));
}

static tw_value row_norm_backward(tw_builder *builder, aten_call *call)
{
    row_shapes shapes = read_row_shapes(builder, call);
    bool removes_mean = call->row->variant & REMOVES_MEAN;
    tw_value x = aten_tensor(call, "input");
    tw_value inputs[TW_NORMALIZE_BACKWARD_INPUT_COUNT] = {
        tw_emit_reshape(builder, aten_tensor(call, "grad_out"), shapes.flat),
        tw_emit_reshape(builder, x, shapes.flat),
        aten_tensor(call, "rstd"),
        removes_mean ? aten_tensor(call, "mean") : TW_NO_VALUE,
        aten_optional_tensor(call, "weight"),
    };
    tw_value first = tw_emit(builder, &tw_op_normalize_backward,
                             &(tw_normalize_backward_params){tw_dtype_of(builder, x)}, inputs,
                             TW_NORMALIZE_BACKWARD_INPUT_COUNT);
    for (int i = 1; first && i < (removes_mean ? 3 : 2); i++)
        set_parameter_gradient(call, i, first + i, shapes.row);
    return is_wanted(call, 0) ? tw_emit_reshape(builder, first, shapes.input) : TW_NO_VALUE;
}

/* A group norm is sums over each channel's pixels, arithmetic on those, and one element-wise pass.
 * None of that minds where the channels lie, so an image stays channels-last. */
typedef struct grouping {
    tw_builder *builder;
    tw_shape channels;  /* [N, C, 1...] */
    tw_shape by_groups; /* [N, G, C / G] */
    int32_t pixel_axes;
    double pixels;
} grouping;

static grouping read_grouping(tw_builder *builder, const aten_call *call)
{
    tw_shape shape = tw_shape_of(builder, aten_tensor(call, "input"));
    int64_t groups = aten_int(call, aten_has(call, "group") ? "group" : "num_groups", 0);
    grouping split = {builder, shape};
    if (shape.rank < 2 || groups < 1 || shape.dims[1] % groups) {
        tw_builder_fail(builder, TW_ERR_INVALID,
                        "the channels of %s do not divide into %" PRId64 " groups",
                        tw_shape_text(&shape).text, groups);
        return split;
    }
    int64_t pixels = 1;
    for (int64_t axis = 2; axis < shape.rank; axis++) {
        pixels *= shape.dims[axis];
        split.channels.dims[axis] = 1;
        split.pixel_axes |= 1 << axis;
    }
    if (aten_int(call, "N", shape.dims[0]) != shape.dims[0] ||
        aten_int(call, "C", shape.dims[1]) != shape.dims[1] ||
        aten_int(call, "HxW", pixels) != pixels)
        tw_builder_fail(builder, TW_ERR_INVALID, "N, C and HxW are not those of %s",
                        tw_shape_text(&shape).text);
    split.by_groups = TW_SHAPE(shape.dims[0], groups, shape.dims[1] / groups);
    split.pixels = (double)pixels;
    return split;
}

static tw_value combine(const grouping *split, tw_fn fn, tw_value a, tw_value b)
{
    return tw_emit_floats(split->builder, fn, TW_FLOAT32, TW_VALUE(a), TW_VALUE(b));
}

/* With a `centre`, of the squared distances from it. */
static tw_value reduce(const grouping *split, tw_value x, tw_value centre, int32_t axes, bool mean)
{
    tw_reduce_params params = {.fn = TW_FN_ADD, .mean = mean, .axes = axes, .dtype = TW_FLOAT32};
    return tw_emit(split->builder, &tw_op_reduce, &params, (const tw_value[]){x, centre},
                   centre ? 2 : 1);
}

/* From one value per channel to one per group. */
static tw_value group_mean(const grouping *split, tw_value x)
{
    return reduce(split, tw_emit_reshape(split->builder, x, split->by_groups), TW_NO_VALUE, 1 << 2,
                  true);
}

/* The other way. */
static tw_value spread(const grouping *split, tw_value x)
{
    tw_shape groups = split->by_groups;
    groups.dims[2] = 1;
    x = tw_emit_broadcast(split->builder, tw_emit_reshape(split->builder, x, groups),
                          split->by_groups);
    return tw_emit_reshape(split->builder, x, split->channels);
}

/* `fn` of x and the weight or the bias, if the call has it. */
static tw_value with_parameter(const grouping *split, const aten_call *call, tw_fn fn, tw_value x,
                               const char *name)
{
    tw_value parameter = aten_optional_tensor(call, name);
    tw_shape shape = split->channels;
    shape.dims[0] = 1;
    return parameter ? combine(split, fn, x, tw_emit_reshape(split->builder, parameter, shape)) : x;
}

static tw_value group_norm(tw_builder *builder, aten_call *call)
{
    grouping split = read_grouping(builder, call);
    tw_value x = aten_tensor(call, "input");
    tw_dtype dtype = tw_dtype_of(builder, x);
    if (!tw_dtype_is_float(dtype))
        return tw_builder_fail(builder, TW_ERR_INVALID, "the input must hold floats");
    tw_value mean = group_mean(&split, reduce(&split, x, TW_NO_VALUE, split.pixel_axes, true));
    tw_value centre = spread(&split, mean);
    tw_value variance = group_mean(&split, reduce(&split, x, centre, split.pixel_axes, true));
    variance = tw_emit_floats(builder, TW_FN_ADD, TW_FLOAT32, TW_VALUE(variance),
                              TW_FLOAT(aten_real(call, "eps", 1e-5)));
    tw_value inverse = tw_emit_floats(builder, TW_FN_RSQRT, TW_FLOAT32, TW_VALUE(variance));
    tw_shape statistics = TW_SHAPE(split.by_groups.dims[0], split.by_groups.dims[1]);
    for (size_t i = 1; call->row->variant & GIVES_STATISTICS && i < 3; i++)
        aten_set_result(call, i,
                        tw_emit_cast(builder,
                                     tw_emit_reshape(builder, i == 1 ? mean : inverse, statistics),
                                     dtype));
    tw_value scale = with_parameter(&split, call, TW_FN_MUL, spread(&split, inverse), "weight");
    x = combine(&split, TW_FN_MUL, combine(&split, TW_FN_SUB, x, centre), scale);
    return tw_emit_cast(builder, with_parameter(&split, call, TW_FN_ADD, x, "bias"), dtype);
}

/* From the sum over each channel, the mean over its group of the same times the weight. */
static tw_value weighted_mean(const grouping *split, const aten_call *call, tw_value sums)
{
    tw_value mean = group_mean(split, with_parameter(split, call, TW_FN_MUL, sums, "weight"));
    return spread(split, tw_emit_floats(split->builder, TW_FN_DIV, TW_FLOAT32, TW_VALUE(mean),
                                        TW_FLOAT(split->pixels)));
}

static tw_value group_norm_backward(tw_builder *builder, aten_call *call)
{
    grouping split = read_grouping(builder, call);
    tw_value x = aten_tensor(call, "input"), inverse = spread(&split, aten_tensor(call, "rstd"));
    tw_value gradient =
        tw_emit_reshape(builder, aten_tensor(call, "grad_out"), tw_shape_of(builder, x));
    tw_value centred = combine(&split, TW_FN_SUB, x, spread(&split, aten_tensor(call, "mean")));
    tw_value products = reduce(&split, combine(&split, TW_FN_MUL, gradient, centred), TW_NO_VALUE,
                               split.pixel_axes, false);
    products = combine(&split, TW_FN_MUL, products, inverse);
    tw_value sums = reduce(&split, gradient, TW_NO_VALUE, split.pixel_axes, false);
    for (int i = 1; i < 3; i++)
        set_parameter_gradient(call, i,
                               reduce(&split, i == 1 ? products : sums, TW_NO_VALUE, 1, false),
                               TW_SHAPE(split.channels.dims[1]));

    tw_value slope = combine(&split, TW_FN_MUL, weighted_mean(&split, call, products), inverse);
    tw_value result = with_parameter(&split, call, TW_FN_MUL, gradient, "weight");
    result = combine(&split, TW_FN_SUB, result, weighted_mean(&split, call, sums));
    result = combine(&split, TW_FN_SUB, result, combine(&split, TW_FN_MUL, centred, slope));
    result = tw_emit_floats(builder, TW_FN_MUL, tw_dtype_of(builder, x), TW_VALUE(result),
                            TW_VALUE(inverse));
    return is_wanted(call, 0) ? result : TW_NO_VALUE;
}

const aten_row tw_aten_norms[] = {
    {"layer_norm", "input normalized_shape weight bias eps cudnn_enable", row_norm,
     .variant = REMOVES_MEAN},
    {"native_layer_norm", "input normalized_shape weight bias eps", row_norm,
     .variant = REMOVES_MEAN | GIVES_STATISTICS},
    {"native_layer_norm_backward",
     "grad_out input normalized_shape mean rstd weight bias output_mask", row_norm_backward,
     .variant = REMOVES_MEAN},
    {"rms_norm", "input normalized_shape weight eps", row_norm},
    {"_fused_rms_norm", "input normalized_shape weight eps", row_norm, .variant = GIVES_STATISTICS},
    {"_fused_rms_norm_backward", "grad_out input normalized_shape rstd weight output_mask",
     row_norm_backward},
    {"group_norm", "input num_groups weight bias eps cudnn_enabled", group_norm},
    {"native_group_norm", "input weight bias N C HxW group eps", group_norm,
     .variant = GIVES_STATISTICS},
    {"native_group_norm_backward", "grad_out input mean rstd weight N C HxW group output_mask",
     group_norm_backward},
    {0},
};
