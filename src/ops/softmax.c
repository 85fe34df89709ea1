#include "base/error.h"
#include "ops/lines.h"
#include "ops/staging.h"

static void softmax_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_softmax_params *params = call->state;
    const tw_view *input = &call->inputs[0], *output = &call->outputs[0];
    for (int64_t row = begin; row < end; row++) {
        /* Dense float32 rows are used where they lie; others pass through scratch. */
        tw_block from = tw_lines_row(input, row), to = tw_lines_row(output, row);
        const float *x = tw_block_read(input, &from, TW_FLOATS, call->scratch);
        float *y = tw_block_target(output, &to, TW_FLOATS, call->scratch);
        call->kernels->softmax(from.columns, x, y, params->log);
        tw_block_write(output, &to, TW_FLOATS, y);
    }
}

static const tw_task_def softmax_task = {"softmax", softmax_rows};

static tw_status softmax_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_softmax_params *params = args->params;
    outputs[0] = tw_view_type(&args->inputs[0]);
    TW_TRY(tw_op_check_float("input", outputs[0].dtype, err));
    return tw_op_check_axis(params->axis, &outputs[0].shape, err);
}

static void softmax_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_softmax_params *params = args->params;
    const tw_shape *shape = &outputs[0].shape;
    int64_t width = shape->dims[params->axis];
    tw_task task = {
        .def = &softmax_task,
        .items = tw_shape_count(shape) / width,
        .state = params,
        .state_size = sizeof *params,
        .scratch_bytes = (size_t)width * sizeof(float),
        .operands = (tw_view[]){tw_lines_along(&args->inputs[0], params->axis),
                                tw_lines_along(&outputs[0], params->axis)},
        .input_count = 1,
        .output_count = 1,
        .overwritable = 1,
    };
    tw_schedule_add(schedule, &task);
}

static void softmax_move_axes(void *params, const int64_t *new_axis, int64_t rank)
{
    (void)rank;
    tw_softmax_params *softmax = params;
    softmax->axis = (int32_t)new_axis[softmax->axis];
}

const tw_op_def tw_op_softmax = {
    .name = "softmax",
    .params_size = sizeof(tw_softmax_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = softmax_infer,
    .plan = softmax_plan,
    .move_axes = softmax_move_axes,
};
