#include "ops/recurrence.h"

#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/schedule.h"
#include "tensor/block.h"

/* The columns of one work item. */
#define STRIP ((int64_t)256)

static tw_block part_of(const tw_view *view, int64_t row, int64_t first, int64_t count)
{
    int64_t step = view->strides[view->shape.rank - 1];
    return (tw_block){view->offset + row * view->strides[0] + first * step, 1, 0, count, step};
}

static const float *read_part(const tw_view *view, int64_t row, int64_t first, int64_t count,
                              float *buffer)
{
    tw_block block = part_of(view, row, first, count);
    return tw_block_read(view, &block, TW_FLOATS, buffer);
}

static void write_part(const tw_view *view, int64_t row, int64_t first, int64_t count,
                       const float *values)
{
    tw_block block = part_of(view, row, first, count);
    tw_block_write(view, &block, TW_FLOATS, values);
}

static void run_strips(const tw_task_call *call, int64_t begin, int64_t end)
{
    static const tw_fn steps[] = {TW_FN_MUL, TW_FN_ADD};
    const tw_shape *shape = &call->outputs[0].shape;
    float *state = call->scratch, *buffer = state + STRIP;
    for (int64_t first = begin * STRIP; first < end * STRIP; first += STRIP) {
        int64_t count = tw_min(STRIP, shape->dims[1] - first);
        memcpy(state, read_part(&call->inputs[2], 0, first, count, buffer),
               (size_t)count * sizeof(float));
        for (int64_t row = 0; row < shape->dims[0]; row++) {
            for (int i = 0; i < 2; i++) {
                const float *operand = read_part(&call->inputs[i], row, first, count, buffer);
                call->kernels->functions[steps[i]].floats(
                    count, (const void *[]){state, operand, state}, state);
            }
            write_part(&call->outputs[0], row, first, count, state);
        }
        write_part(&call->outputs[1], 0, first, count, state);
    }
}

static const tw_task_def recurrence_task = {"recurrence", run_strips};

static tw_status recurrence_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_recurrence_params *params = args->params;
    const tw_view *inputs = args->inputs;
    for (int i = 0; i < args->input_count; i++)
        TW_TRY(tw_op_check_float("input", inputs[i].dtype, err));
    if (inputs[0].shape.rank != 2 || !tw_shape_equal(&inputs[0].shape, &inputs[1].shape) ||
        !tw_shape_equal(&inputs[2].shape, &TW_SHAPE(inputs[0].shape.dims[1])))
        return tw_fail(err, TW_ERR_INVALID,
                       "the inputs must be [T, W], [T, W] and [W], not %s, %s and %s",
                       tw_shape_text(&inputs[0].shape).text, tw_shape_text(&inputs[1].shape).text,
                       tw_shape_text(&inputs[2].shape).text);
    outputs[0] = (tw_type){(tw_dtype)params->dtype, inputs[0].shape};
    outputs[1] = tw_view_type(&inputs[2]);
    return TW_OK;
}

static void recurrence_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_view *inputs = args->inputs;
    tw_task task = {
        .def = &recurrence_task,
        .items = tw_div_up(outputs[0].shape.dims[1], STRIP),
        .state = args->params,
        .state_size = sizeof(tw_recurrence_params),
        .scratch_bytes = 2 * STRIP * sizeof(float),
        .operands = (tw_view[]){inputs[0], inputs[1], inputs[2], outputs[0], outputs[1]},
        .input_count = 3,
        .output_count = 2,
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_recurrence = {
    .name = "recurrence",
    .params_size = sizeof(tw_recurrence_params),
    .min_inputs = 3,
    .max_inputs = 3,
    .output_count = 2,
    .writes_in_order = true,
    .infer = recurrence_infer,
    .plan = recurrence_plan,
};
