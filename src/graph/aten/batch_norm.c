/* Batch and instance norms, and their gradients. All arithmetic is in float32. */
#include "graph/aten/windows.h"
#include "ops/channel_sums.h"

/* A row's variant. */
enum {
    PER_IMAGE = 1,     /* an instance norm */
    ALWAYS_TRAINS = 2, /* it has no flag for that */
    GIVES_SAVED = 4,   /* the mean and the inverse deviation */
    GIVES_RESERVE = 8, /* cuDNN's workspace, which is empty */
    GIVES_RUNNING = 16,
};

static tw_value plus(tw_builder *builder, tw_value a, tw_value b)
{
    return b ? tw_emit_floats(builder, TW_FN_ADD, TW_FLOAT32, TW_VALUE(a), TW_VALUE(b)) : a;
}

static tw_value minus(tw_builder *builder, tw_value a, tw_value b)
{
    return tw_emit_floats(builder, TW_FN_SUB, TW_FLOAT32, TW_VALUE(a), TW_VALUE(b));
}

static tw_value times(tw_builder *builder, tw_value a, tw_value b)
{
    return b ? tw_emit_floats(builder, TW_FN_MUL, TW_FLOAT32, TW_VALUE(a), TW_VALUE(b)) : a;
}

static tw_value scaled(tw_builder *builder, tw_value a, double factor)
{
    return tw_emit_floats(builder, TW_FN_MUL, TW_FLOAT32, TW_VALUE(a), TW_FLOAT(factor));
}

/* x * scale + shift, rounded once. The shift may be absent. */
static tw_value affine(tw_builder *builder, tw_value x, tw_value scale, tw_value shift,
                       tw_dtype dtype)
{
    if (!shift)
        return tw_emit_floats(builder, TW_FN_MUL, dtype, TW_VALUE(x), TW_VALUE(scale));
    return tw_emit_floats(builder, TW_FN_ADD, dtype, TW_VALUE(times(builder, x, scale)),
                          TW_VALUE(shift));
}

static tw_value inverse_deviation(tw_builder *builder, const aten_call *call, tw_value variance)
{
    tw_value padded = tw_emit_floats(builder, TW_FN_ADD, TW_FLOAT32, TW_VALUE(variance),
                                     TW_FLOAT(aten_real(call, "eps", 1e-5)));
    return tw_emit_floats(builder, TW_FN_RSQRT, TW_FLOAT32, TW_VALUE(padded));
}

static tw_value read_input(tw_builder *builder, const aten_call *call)
{
    tw_value x = aten_tensor(call, "input");
    tw_type type = builder->graph->values[x].type;
    if (type.shape.rank < 2 || !tw_dtype_is_float(type.dtype))
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "the input is %s, not floats of [N, C, ...]",
                               tw_type_text(&type).text);
    return x;
}

/* A value for each channel of the input. It stays absent if it may be. */
static tw_value read_vector(tw_builder *builder, const aten_call *call, const char *name,
                            bool is_optional)
{
    if (is_optional && !aten_has(call, name))
        return TW_NO_VALUE;
    tw_value vector = aten_tensor(call, name);
    tw_shape shape = tw_shape_of(builder, vector);
    int64_t channels = tw_shape_of(builder, aten_tensor(call, "input")).dims[1];
    if (tw_shape_count(&shape) != channels)
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "'%s' is %s, but the input has %lld channels", name,
                               tw_shape_text(&shape).text, (long long)channels);
    return tw_emit_reshape(builder, vector, TW_SHAPE(channels));
}

/* [N, ..., C] as the [G, pixels, C] of ops/channel_sums.h. */
static tw_shape shape_to_sum(const tw_shape *shape, bool per_image)
{
    tw_shape pixels = *shape;
    pixels.dims[0] = per_image ? 1 : pixels.dims[0];
    pixels.rank--;
    return TW_SHAPE(per_image ? shape->dims[0] : 1, tw_shape_count(&pixels),
                    tw_shape_back(shape, -1));
}

/* The results after the first. `saved` and `running` each hold one for the mean and one for the
 * variance. */
static void give_statistics(tw_builder *builder, aten_call *call, const tw_value saved[2],
                            const tw_value running[2])
{
    size_t count = 1;
    tw_dtype dtype = tw_dtype_of(builder, aten_tensor(call, "input"));
    for (int i = 0; i < 2 && call->row->variant & GIVES_SAVED; i++)
        aten_set_result(call, count++, tw_emit_cast(builder, saved[i], dtype));
    if (call->row->variant & GIVES_RESERVE) {
        tw_value none = tw_emit_slice(builder, saved[0], (tw_slice_params){.step = 1});
        aten_set_result(call, count++, tw_emit_cast(builder, none, TW_UINT8));
    }
    for (int i = 0; i < 2 && call->row->variant & GIVES_RUNNING; i++)
        aten_set_result(call, count++, running[i]);
}

static tw_value move_towards(tw_builder *builder, const aten_call *call, const char *name,
                             tw_value batch)
{
    tw_value running = read_vector(builder, call, name, false);
    double momentum = aten_real(call, "momentum", 0.1);
    return tw_emit_floats(builder, TW_FN_ADD, tw_dtype_of(builder, running),
                          TW_VALUE(scaled(builder, running, 1 - momentum)),
                          TW_VALUE(scaled(builder, batch, momentum)));
}

static tw_value by_own_statistics(tw_builder *builder, aten_call *call, tw_value input)
{
    int variant = call->row->variant;
    if (!(variant & GIVES_RUNNING) &&
        (aten_has(call, "running_mean") || aten_has(call, "running_var")))
        return tw_builder_fail(
            builder, TW_ERR_UNSUPPORTED,
            "it updates its statistics in place; use _native_batch_norm_legit_functional");
    tw_value x = aten_channels_to_end(builder, input);
    tw_shape shape = tw_shape_of(builder, x), flat = shape_to_sum(&shape, variant & PER_IMAGE);
    tw_shape each = TW_SHAPE(flat.dims[2]);
    if (variant & PER_IMAGE) {
        each = tw_shape_with_rank(&each, shape.rank);
        each.dims[0] = shape.dims[0];
    }
    tw_value pixels = tw_emit_reshape(builder, x, flat);
    tw_value moments = tw_emit(builder, &tw_op_channel_moments, NULL, &pixels, 1);
    if (!moments)
        return TW_NO_VALUE;
    tw_value mean = tw_emit_reshape(builder, moments, each);
    tw_value variance = tw_emit_reshape(builder, moments + 1, each);
    tw_value saved[] = {mean, inverse_deviation(builder, call, variance)}, running[2] = {0};
    if (variant & GIVES_RUNNING) {
        double count = (double)flat.dims[1];
        running[0] = move_towards(builder, call, "running_mean", mean);
        running[1] = move_towards(builder, call, "running_var",
                                  scaled(builder, variance, count / (count - 1)));
    }
    give_statistics(builder, call, saved, running);
    tw_value scale = times(builder, saved[1], read_vector(builder, call, "weight", true));
    tw_value bias = read_vector(builder, call, "bias", true);
    return aten_channels_from_end(
        builder, affine(builder, minus(builder, x, mean), scale, bias, tw_dtype_of(builder, x)));
}

/* One factor and one term for each channel, which a pass folds into the convolution before. */
static tw_value by_running_statistics(tw_builder *builder, aten_call *call, tw_value x)
{
    tw_value running[] = {read_vector(builder, call, "running_mean", false),
                          read_vector(builder, call, "running_var", false)};
    tw_value none = tw_emit_slice(builder, running[0], (tw_slice_params){.step = 1});
    give_statistics(builder, call, (tw_value[]){none, none}, running);
    tw_value scale = inverse_deviation(builder, call, running[1]);
    scale = times(builder, scale, read_vector(builder, call, "weight", true));
    tw_value shift = scaled(builder, times(builder, running[0], scale), -1);
    shift = plus(builder, shift, read_vector(builder, call, "bias", true));
    tw_shape shape = tw_shape_of(builder, x), each = tw_shape_with_rank(&(tw_shape){0}, shape.rank);
    each.dims[1] = shape.dims[1];
    scale = tw_emit_reshape(builder, scale, each);
    return affine(builder, x, scale, tw_emit_reshape(builder, shift, each),
                  tw_dtype_of(builder, x));
}

static tw_value batch_norm(tw_builder *builder, aten_call *call)
{
    tw_value x = read_input(builder, call);
    int variant = call->row->variant;
    if (!x)
        return TW_NO_VALUE;
    return aten_int(call, variant & PER_IMAGE ? "use_input_stats" : "training",
                    variant & ALWAYS_TRAINS)
               ? by_own_statistics(builder, call, x)
               : by_running_statistics(builder, call, x);
}

static tw_value batch_norm_backward(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_channels_to_end(builder, read_input(builder, call));
    tw_value gradient = aten_channels_to_end(builder, aten_tensor(call, "grad_out"));
    tw_shape shape = tw_shape_of(builder, x), given = tw_shape_of(builder, gradient);
    int64_t wanted[3] = {0};
    if (aten_ints(call, "output_mask", wanted, 3) != 3)
        return tw_builder_fail(builder, TW_ERR_INVALID, "'output_mask' must hold three flags");
    if (builder->status != TW_OK || !tw_shape_equal(&shape, &given))
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "the gradient and the input differ in shape");
    bool trains = aten_int(call, "train", false) != 0;
    tw_value weight = read_vector(builder, call, "weight", true);
    tw_value mean = read_vector(builder, call, trains ? "save_mean" : "running_mean", false);
    tw_value inverse = read_vector(builder, call, trains ? "save_invstd" : "running_var", false);
    inverse = trains ? inverse : inverse_deviation(builder, call, inverse);

    tw_shape flat = shape_to_sum(&shape, false), each = TW_SHAPE(flat.dims[2]);
    tw_value inputs[] = {tw_emit_reshape(builder, gradient, flat),
                         tw_emit_reshape(builder, x, flat),
                         tw_emit_reshape(builder, mean, TW_SHAPE(1, 1, flat.dims[2]))};
    tw_value sums = tw_emit(builder, &tw_op_channel_gradient_sums, NULL, inputs, 3);
    if (!sums)
        return TW_NO_VALUE;
    tw_value of_bias = tw_emit_reshape(builder, sums, each);
    tw_value of_weight = times(builder, tw_emit_reshape(builder, sums + 1, each), inverse);
    for (size_t i = 1; i < 3; i++)
        if (wanted[i])
            aten_set_result(call, i,
                            tw_emit_cast(builder, i == 1 ? of_weight : of_bias,
                                         tw_dtype_of(builder, weight ? weight : x)));
    if (!wanted[0])
        return TW_NO_VALUE;
    tw_value scale = times(builder, inverse, weight), rest = TW_NO_VALUE;
    if (trains) {
        /* The mean goes into the offset: x - mean would be one node with the forward pass's, and so
         * would be kept. */
        tw_value share = scaled(builder, scale, -1 / (double)flat.dims[1]);
        tw_value slope = times(builder, times(builder, of_weight, inverse), share);
        tw_value offset =
            minus(builder, times(builder, of_bias, share), times(builder, mean, slope));
        rest = affine(builder, x, slope, offset, TW_FLOAT32);
    }
    return aten_channels_from_end(builder,
                                  affine(builder, gradient, scale, rest, tw_dtype_of(builder, x)));
}

#define TENSORS "input weight bias running_mean running_var "

/* The cuDNN flags only matter on a GPU. */
const aten_row tw_aten_batch_norms[] = {
    {"batch_norm", TENSORS "training momentum eps cudnn_enabled", batch_norm},
    {"instance_norm", TENSORS "use_input_stats momentum eps cudnn_enabled", batch_norm,
     .variant = PER_IMAGE},
    {"native_batch_norm", TENSORS "training momentum eps", batch_norm, .variant = GIVES_SAVED},
    {"_native_batch_norm_legit", TENSORS "training momentum eps", batch_norm,
     .variant = GIVES_SAVED},
    {"_native_batch_norm_legit_no_training", TENSORS "momentum eps", batch_norm,
     .variant = GIVES_SAVED},
    {"_native_batch_norm_legit_functional", TENSORS "training momentum eps", batch_norm,
     .variant = GIVES_SAVED | GIVES_RUNNING},
    {"_batch_norm_no_update", TENSORS "momentum eps", batch_norm,
     .variant = GIVES_SAVED | GIVES_RESERVE},
    {"_batch_norm_with_update_functional", TENSORS "momentum eps", batch_norm,
     .variant = ALWAYS_TRAINS | GIVES_SAVED | GIVES_RESERVE | GIVES_RUNNING},
    {"native_batch_norm_backward",
     "grad_out input weight running_mean running_var save_mean save_invstd train eps output_mask",
     batch_norm_backward},
    {0},
};
