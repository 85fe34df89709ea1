#include "ops/rearrange.h"

#include <inttypes.h>

#include "base/error.h"
#include "ops/staging.h"

static tw_status flip_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    outputs[0] = tw_view_type(&args->inputs[0]);
    if (((const tw_flip_params *)args->params)->axes >> outputs[0].shape.rank)
        return tw_fail(err, TW_ERR_INVALID, "an axis is outside %s",
                       tw_shape_text(&outputs[0].shape).text);
    return TW_OK;
}

/* Not an alias, so that no other primitive has to cope with negative strides. */
static void flip_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_view from = args->inputs[0];
    for (int64_t axis = 0; axis < from.shape.rank; axis++)
        if (((const tw_flip_params *)args->params)->axes >> axis & 1)
            from = tw_view_slice(&from, axis, from.shape.dims[axis] - 1, from.shape.dims[axis], -1);
    tw_schedule_copy(schedule, &from, outputs);
}

static void flip_move_axes(void *params, const int64_t *new_axis, int64_t rank)
{
    tw_flip_params *flip = params, moved = {0};
    for (int64_t i = 0; i < rank; i++)
        moved.axes |= (flip->axes >> i & 1) << new_axis[i];
    *flip = moved;
}

const tw_op_def tw_op_flip = {
    .name = "flip",
    .params_size = sizeof(tw_flip_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .writes_in_order = true,
    .infer = flip_infer,
    .plan = flip_plan,
    .move_axes = flip_move_axes,
};

static bool restride_alias(const tw_op_args *args, tw_view *out_view)
{
    const tw_restride_params *params = args->params;
    tw_view from = args->inputs[0], view = from;
    int64_t axis = params->axis, count = params->shape.rank;
    int64_t unit = tw_shape_count(&params->shape) ? from.strides[axis] : 0;
    view.offset += params->start * unit;
    view.shape = (tw_shape){from.shape.rank - 1 + count};
    for (int64_t i = 0; i < view.shape.rank; i++) {
        if (i >= axis && i < axis + count) {
            view.shape.dims[i] = params->shape.dims[i - axis];
            view.strides[i] = view.shape.dims[i] > 1 ? params->steps[i - axis] * unit : 0;
        } else {
            view.shape.dims[i] = from.shape.dims[i < axis ? i : i - count + 1];
            view.strides[i] = from.strides[i < axis ? i : i - count + 1];
        }
    }
    *out_view = view;
    return true;
}

static tw_status restride_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_restride_params *params = args->params;
    const tw_shape *from = &args->inputs[0].shape;
    TW_TRY(tw_op_check_axis(params->axis, from, err));
    TW_TRY(tw_shape_check(&params->shape, err));
    if (from->rank - 1 + params->shape.rank > TW_MAX_RANK)
        return tw_fail(err, TW_ERR_UNSUPPORTED, "the result would have more than %d dimensions",
                       TW_MAX_RANK);
    int64_t last = params->start, reach = 0;
    bool fits = last >= 0;
    for (int64_t i = 0; i < params->shape.rank; i++)
        fits = fits && params->steps[i] >= 0 &&
               !__builtin_mul_overflow(params->steps[i], params->shape.dims[i] - 1, &reach) &&
               !__builtin_add_overflow(last, reach, &last);
    if (!fits || (tw_shape_count(&params->shape) > 0 && last >= from->dims[params->axis]))
        return tw_fail(err, TW_ERR_INVALID,
                       "a view of %s with these strides and this offset is outside the %" PRId64
                       " elements that it looks at",
                       tw_shape_text(&params->shape).text, from->dims[params->axis]);
    tw_view view;
    restride_alias(args, &view);
    outputs[0] = tw_view_type(&view);
    return TW_OK;
}

const tw_op_def tw_op_restride = {
    .name = "restride",
    .params_size = sizeof(tw_restride_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = restride_infer,
    .alias = restride_alias,
};

static tw_status set_slice_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    tw_type slice;
    TW_TRY(tw_op_slice.infer(args, &slice, err));
    if (!tw_shape_equal(&slice.shape, &args->inputs[1].shape))
        return tw_fail(err, TW_ERR_INVALID, "%s cannot replace a slice of %s",
                       tw_shape_text(&args->inputs[1].shape).text,
                       tw_shape_text(&slice.shape).text);
    outputs[0] = tw_view_type(&args->inputs[0]);
    return TW_OK;
}

static void set_slice_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_slice_params *slice = args->params;
    tw_view place = tw_view_slice(outputs, slice->axis, slice->start, slice->count, slice->step);
    tw_schedule_copy(schedule, &args->inputs[0], outputs);
    tw_schedule_copy(schedule, &args->inputs[1], &place);
}

static void set_slice_move_axes(void *params, const int64_t *new_axis, int64_t rank)
{
    tw_op_slice.move_axes(params, new_axis, rank);
}

const tw_op_def tw_op_set_slice = {
    .name = "set_slice",
    .params_size = sizeof(tw_slice_params),
    .min_inputs = 2,
    .max_inputs = 2,
    .output_count = 1,
    .infer = set_slice_infer,
    .plan = set_slice_plan,
    .move_axes = set_slice_move_axes,
};

static tw_status bitcast_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    tw_type from = tw_view_type(&args->inputs[0]);
    tw_type to = {((const tw_bitcast_params *)args->params)->dtype, from.shape};
    if (!tw_dtype_is_valid(to.dtype) || tw_dtype_is_block(to.dtype) ||
        tw_dtype_is_block(from.dtype))
        return tw_fail(err, TW_ERR_INVALID,
                       "both formats must keep each value in bytes of its own");
    int64_t bytes = tw_shape_back(&from.shape, -1) * tw_dtype_size(from.dtype);
    int64_t size = tw_dtype_size(to.dtype);
    if (bytes % size || (from.shape.rank == 0 && bytes != size))
        return tw_fail(err, TW_ERR_INVALID, "the last dimension of %s cannot be read as %s",
                       tw_type_text(&from).text, tw_dtype_name(to.dtype));
    if (to.shape.rank > 0)
        to.shape.dims[to.shape.rank - 1] = bytes / size;
    outputs[0] = to;
    return TW_OK;
}

/* Not an alias: the input may lie at an address that the wider format cannot have. */
static void bitcast_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_type type = {((const tw_bitcast_params *)args->params)->dtype, outputs[0].shape};
    tw_view bytes = tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, type);
    tw_view as_input = tw_view_dense(NULL, tw_view_type(&args->inputs[0]));
    as_input.buffer = bytes.buffer;
    tw_schedule_copy(schedule, &args->inputs[0], &as_input);
    tw_schedule_copy(schedule, &bytes, outputs);
}

const tw_op_def tw_op_bitcast = {
    .name = "bitcast",
    .params_size = sizeof(tw_bitcast_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .writes_in_order = true,
    .infer = bitcast_infer,
    .plan = bitcast_plan,
};
