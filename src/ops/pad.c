/* Padding with a constant. */
#include "base/error.h"
#include "base/numbers.h"
#include "ops/staging.h"

static tw_status pad_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_pad_params *pad = args->params;
    outputs[0] = tw_view_type(&args->inputs[0]);
    for (int64_t i = 0; i < outputs[0].shape.rank; i++) {
        if (tw_min(pad->before[i], pad->after[i]) < 0 ||
            tw_max(pad->before[i], pad->after[i]) > TW_MAX_ELEMENTS)
            return tw_fail(err, TW_ERR_INVALID, "the padding of axis %d is negative or too large",
                           (int)i);
        outputs[0].shape.dims[i] += pad->before[i] + pad->after[i];
    }
    return TW_OK;
}

static void pad_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_pad_params *pad = args->params;
    tw_view inside = outputs[0];
    for (int64_t axis = 0; axis < inside.shape.rank; axis++) {
        int64_t size = args->inputs[0].shape.dims[axis];
        tw_view before = tw_view_slice(&inside, axis, 0, pad->before[axis], 1);
        tw_view after = tw_view_slice(&inside, axis, pad->before[axis] + size, pad->after[axis], 1);
        tw_schedule_fill(schedule, pad->value, &before);
        tw_schedule_fill(schedule, pad->value, &after);
        inside = tw_view_slice(&inside, axis, pad->before[axis], size, 1);
    }
    tw_schedule_copy(schedule, &args->inputs[0], &inside);
}

static void pad_move_axes(void *params, const int64_t *new_axis, int64_t rank)
{
    tw_pad_params *pad = params, old = *pad;
    for (int64_t i = 0; i < rank; i++) {
        pad->before[new_axis[i]] = old.before[i];
        pad->after[new_axis[i]] = old.after[i];
    }
}

const tw_op_def tw_op_pad = {
    .name = "pad",
    .params_size = sizeof(tw_pad_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = pad_infer,
    .plan = pad_plan,
    .move_axes = pad_move_axes,
};
