#include "ops/rotate_pairs.h"

#include "base/error.h"
#include "ops/lines.h"
#include "ops/schedule.h"

static void rotate_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_view *input = &call->inputs[0], *output = &call->outputs[0];
    for (int64_t row = begin; row < end; row++) {
        tw_block from = tw_lines_row(input, row), to = tw_lines_row(output, row);
        const float *x = tw_block_read(input, &from, TW_FLOATS, call->scratch);
        float *y = tw_block_target(output, &to, TW_FLOATS, call->scratch);
        for (int64_t i = 0; i < tw_shape_back(&input->shape, -1); i += 2) {
            float real = x[i];
            y[i] = -x[i + 1];
            y[i + 1] = real;
        }
        tw_block_write(output, &to, TW_FLOATS, y);
    }
}

static const tw_task_def rotate_pairs_task = {"rotate_pairs", rotate_rows};

static tw_status rotate_pairs_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_rotate_pairs_params *params = args->params;
    const tw_shape *shape = &args->inputs[0].shape;
    TW_TRY(tw_op_check_float("input", args->inputs[0].dtype, err));
    if (tw_shape_back(shape, -1) % 2 != 0)
        return tw_fail(err, TW_ERR_INVALID, "the last dimension of %s must be even",
                       tw_shape_text(shape).text);
    outputs[0] = (tw_type){(tw_dtype)params->dtype, *shape};
    return TW_OK;
}

static void rotate_pairs_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    int64_t width = tw_shape_back(&outputs[0].shape, -1);
    tw_task task = {
        .def = &rotate_pairs_task,
        .items = tw_shape_count(&outputs[0].shape) / width,
        .state = args->params,
        .state_size = sizeof(tw_rotate_pairs_params),
        .scratch_bytes = (size_t)width * sizeof(float),
        .operands = (tw_view[]){args->inputs[0], outputs[0]},
        .input_count = 1,
        .output_count = 1,
        .overwritable = 1,
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_rotate_pairs = {
    .name = "rotate_pairs",
    .params_size = sizeof(tw_rotate_pairs_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = rotate_pairs_infer,
    .plan = rotate_pairs_plan,
};
