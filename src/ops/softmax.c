#include "base/error.h"
#include "base/numbers.h"
#include "ops/lines.h"
#include "ops/staging.h"

enum {
    WIDEST_BUNDLE = 16,
    BUNDLE_VALUES = 1 << 18,
};

typedef struct softmax_state {
    int64_t log, bundle;
} softmax_state;

static void softmax_bundles(const tw_task_call *call, int64_t begin, int64_t end)
{
    const softmax_state *state = call->state;
    const tw_view *input = &call->inputs[0], *output = &call->outputs[0];
    int64_t length = tw_shape_back(&input->shape, -1);
    float *line = (float *)call->scratch + length * state->bundle;
    for (int64_t item = begin; item < end; item++) {
        /* Dense float32 rows are used where they lie; others pass through scratch. */
        tw_block from = tw_lines_block(input, state->bundle, item, 0, length);
        tw_block to = tw_lines_block(output, state->bundle, item, 0, length);
        const float *x = tw_block_read(input, &from, TW_FLOATS, call->scratch);
        float *y = tw_block_target(output, &to, TW_FLOATS, call->scratch);
        if (state->bundle == 1)
            call->kernels->softmax(length, x, y, state->log);
        for (int64_t lane = 0; state->bundle > 1 && lane < from.columns; lane++) {
            for (int64_t i = 0; i < length; i++)
                line[i] = x[i * from.columns + lane];
            call->kernels->softmax(length, line, line, state->log);
            for (int64_t i = 0; i < length; i++)
                y[i * from.columns + lane] = line[i];
        }
        tw_block_write(output, &to, TW_FLOATS, y);
    }
}

static const tw_task_def softmax_task = {"softmax", softmax_bundles};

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
    tw_view lines[] = {tw_lines_along(&args->inputs[0], params->axis),
                       tw_lines_along(&outputs[0], params->axis)};
    int64_t length = outputs[0].shape.dims[params->axis];
    softmax_state state = {params->log, tw_lines_bundle(&lines[0], tw_clamp(BUNDLE_VALUES / length,
                                                                            1, WIDEST_BUNDLE))};
    tw_task task = {
        .def = &softmax_task,
        .items = tw_lines_bundle_count(&lines[0], state.bundle),
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = (size_t)(length * (state.bundle + 1)) * sizeof(float),
        .operands = lines,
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
