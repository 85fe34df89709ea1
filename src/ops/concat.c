#include "base/error.h"
#include "kernels/formats.h"
#include "ops/staging.h"

#define MAX_INPUTS 4096

static int64_t axis_of(const tw_op_args *args)
{
    return ((const tw_concat_params *)args->params)->axis;
}

static tw_status concat_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    int64_t axis = axis_of(args);
    const tw_shape *first = &args->inputs[0].shape;
    TW_TRY(tw_op_check_axis(axis, first, err));
    outputs[0] = tw_view_type(&args->inputs[0]);
    for (int i = 1; i < args->input_count; i++) {
        tw_shape shape = args->inputs[i].shape;
        outputs[0].shape.dims[axis] += shape.dims[axis];
        shape.dims[axis] = first->dims[axis];
        if (!tw_shape_equal(&shape, first))
            return tw_fail(
                err, TW_ERR_INVALID, "tensor %d is %s, which does not join %s along axis %d", i,
                tw_shape_text(&args->inputs[i].shape).text, tw_shape_text(first).text, (int)axis);
    }
    return TW_OK;
}

static bool concat_place_input(const tw_op_args *args, int index, const tw_view *output,
                               tw_view *out_view)
{
    int64_t axis = axis_of(args), start = 0;
    for (int i = 0; i < index; i++)
        start += args->inputs[i].shape.dims[axis];
    *out_view = tw_view_slice(output, axis, start, args->inputs[index].shape.dims[axis], 1);
    return true;
}

/* Whether two inputs would share an exponent of the result. */
static bool splits_a_group(const tw_op_args *args, const tw_view *output)
{
    int64_t axis = axis_of(args);
    if (!tw_dtype_is_block(output->dtype) || axis != output->shape.rank - 1)
        return false;
    for (int i = 0; i < args->input_count - 1; i++)
        if (args->inputs[i].shape.dims[axis] % TW_BLOCK_GROUP)
            return true;
    return false;
}

static void concat_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_view whole = outputs[0];
    if (splits_a_group(args, &whole))
        whole = tw_schedule_floats(schedule, whole.shape);
    int64_t axis = axis_of(args), start = 0;
    for (int i = 0; i < args->input_count; i++) {
        int64_t size = args->inputs[i].shape.dims[axis];
        tw_view part = tw_view_slice(&whole, axis, start, size, 1);
        tw_schedule_copy(schedule, &args->inputs[i], &part);
        start += size;
    }
    tw_stage_finish(schedule, &whole, outputs);
}

static void concat_move_axes(void *params, const int64_t *new_axis, int64_t rank)
{
    (void)rank;
    tw_concat_params *concat = params;
    concat->axis = new_axis[concat->axis];
}

const tw_op_def tw_op_concat = {
    .name = "concat",
    .params_size = sizeof(tw_concat_params),
    .min_inputs = 1,
    .max_inputs = MAX_INPUTS,
    .output_count = 1,
    .writes_in_order = true,
    .infer = concat_infer,
    .plan = concat_plan,
    .place_input = concat_place_input,
    .move_axes = concat_move_axes,
};
