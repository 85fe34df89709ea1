/* Primitives that only look at their input in another way. */
#include <inttypes.h>

#include "base/error.h"
#include "ops/staging.h"

static const tw_shape *wanted_shape(const tw_op_args *args)
{
    return &((const tw_shape_params *)args->params)->shape;
}

static tw_status reshape_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_shape *from = &args->inputs[0].shape, *to = wanted_shape(args);
    TW_TRY(tw_shape_check(to, err));
    if (tw_shape_count(from) != tw_shape_count(to))
        return tw_fail(err, TW_ERR_INVALID, "%s and %s have different numbers of elements",
                       tw_shape_text(from).text, tw_shape_text(to).text);
    outputs[0] = (tw_type){args->inputs[0].dtype, *to};
    return TW_OK;
}

static bool reshape_alias(const tw_op_args *args, tw_view *out_view)
{
    return tw_view_reshape(&args->inputs[0], wanted_shape(args), out_view);
}

static bool reshape_place_input(const tw_op_args *args, int index, const tw_view *output,
                                tw_view *out_view)
{
    return tw_view_reshape(output, &args->inputs[index].shape, out_view);
}

static void reshape_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_view from = args->inputs[0], to = outputs[0];
    if (!reshape_place_input(args, 0, &outputs[0], &to))
        from = tw_stage_reshape(schedule, &from, to.shape);
    tw_schedule_copy(schedule, &from, &to);
}

const tw_op_def tw_op_reshape = {
    .name = "reshape",
    .params_size = sizeof(tw_shape_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = reshape_infer,
    .alias = reshape_alias,
    .plan = reshape_plan,
    .place_input = reshape_place_input,
};

static tw_status broadcast_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_shape *from = &args->inputs[0].shape, *to = wanted_shape(args);
    TW_TRY(tw_shape_check(to, err));
    outputs[0].dtype = args->inputs[0].dtype;
    if (!tw_shape_broadcast(from, to, &outputs[0].shape) || !tw_shape_equal(&outputs[0].shape, to))
        return tw_fail(err, TW_ERR_INVALID, "%s does not broadcast to %s", tw_shape_text(from).text,
                       tw_shape_text(to).text);
    return TW_OK;
}

static bool broadcast_alias(const tw_op_args *args, tw_view *out_view)
{
    *out_view = tw_view_broadcast(&args->inputs[0], wanted_shape(args));
    return true;
}

const tw_op_def tw_op_broadcast = {
    .name = "broadcast",
    .params_size = sizeof(tw_shape_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = broadcast_infer,
    .alias = broadcast_alias,
};

static bool permute_alias(const tw_op_args *args, tw_view *out_view)
{
    *out_view = tw_view_permute(&args->inputs[0], ((const tw_permute_params *)args->params)->order);
    return true;
}

static tw_status permute_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const int64_t *order = ((const tw_permute_params *)args->params)->order;
    const tw_shape *shape = &args->inputs[0].shape;
    bool seen[TW_MAX_RANK] = {0};
    for (int64_t i = 0; i < shape->rank; i++) {
        TW_TRY(tw_op_check_axis(order[i], shape, err));
        if (seen[order[i]])
            return tw_fail(err, TW_ERR_INVALID, "axis %" PRId64 " is named twice", order[i]);
        seen[order[i]] = true;
    }
    tw_view view = tw_view_permute(&args->inputs[0], order);
    outputs[0] = tw_view_type(&view);
    return TW_OK;
}

const tw_op_def tw_op_permute = {
    .name = "permute",
    .params_size = sizeof(tw_permute_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = permute_infer,
    .alias = permute_alias,
};

static tw_status slice_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_slice_params *slice = args->params;
    const tw_shape *shape = &args->inputs[0].shape;
    TW_TRY(tw_op_check_axis(slice->axis, shape, err));
    int64_t size = shape->dims[slice->axis];
    if (slice->step < 1)
        return tw_fail(err, TW_ERR_INVALID, "the step is %" PRId64 "; it must be positive",
                       slice->step);
    if (slice->start < 0 || slice->start > size || slice->count < 0 ||
        (slice->count > 0 &&
         (slice->start == size || slice->count - 1 > (size - 1 - slice->start) / slice->step)))
        return tw_fail(err, TW_ERR_INVALID,
                       "%" PRId64 " elements from index %" PRId64 " are outside axis %" PRId64
                       " of %s",
                       slice->count, slice->start, slice->axis, tw_shape_text(shape).text);
    outputs[0] = tw_view_type(&args->inputs[0]);
    outputs[0].shape.dims[slice->axis] = slice->count;
    return TW_OK;
}

static bool slice_alias(const tw_op_args *args, tw_view *out_view)
{
    const tw_slice_params *slice = args->params;
    *out_view =
        tw_view_slice(&args->inputs[0], slice->axis, slice->start, slice->count, slice->step);
    return true;
}

static void slice_move_axes(void *params, const int64_t *new_axis, int64_t rank)
{
    (void)rank;
    tw_slice_params *slice = params;
    slice->axis = new_axis[slice->axis];
}

const tw_op_def tw_op_slice = {
    .name = "slice",
    .params_size = sizeof(tw_slice_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = slice_infer,
    .alias = slice_alias,
    .move_axes = slice_move_axes,
};
