#include "base/error.h"
#include "base/numbers.h"
#include "ops/lines.h"
#include "ops/staging.h"

enum {
    WIDEST_BUNDLE = 16,
    BUNDLE_VALUES = 1 << 18,
};

typedef struct softmax_state {
    int64_t log, is_safe, bundle, input_count;
} softmax_state;

static void compute_line(const tw_task_call *call, int64_t length, const float *const *x, float *y)
{
    const softmax_state *state = call->state;
    if (state->input_count == 1)
        call->kernels->softmax(length, x[0], y, state->log, state->is_safe);
    else
        call->kernels->softmax_backward(length, x[0], x[1], y, state->log);
}

/* Values are [position][line], so each line is gathered first. */
static void compute_bundle(const tw_task_call *call, const tw_block *block, const float *const *x,
                           float *y)
{
    const softmax_state *state = call->state;
    int64_t length = block->rows;
    float *lines = (float *)call->scratch + state->input_count * length * state->bundle;
    for (int64_t lane = 0; lane < block->columns; lane++) {
        for (int64_t input = 0; input < state->input_count; input++)
            for (int64_t i = 0; i < length; i++)
                lines[input * length + i] = x[input][i * block->columns + lane];
        compute_line(call, length, (const float *[]){lines, lines + length}, lines);
        for (int64_t i = 0; i < length; i++)
            y[i * block->columns + lane] = lines[i];
    }
}

static void softmax_bundles(const tw_task_call *call, int64_t begin, int64_t end)
{
    const softmax_state *state = call->state;
    const tw_view *output = &call->outputs[0];
    int64_t length = tw_shape_back(&output->shape, -1);
    float *scratch = call->scratch;
    for (int64_t item = begin; item < end; item++) {
        /* Dense float32 rows are used where they lie; others pass through scratch. */
        const float *x[2] = {scratch, scratch};
        for (int64_t i = 0; i < state->input_count; i++) {
            tw_block from = tw_lines_block(&call->inputs[i], state->bundle, item, 0, length);
            x[i] = tw_block_read(&call->inputs[i], &from, TW_FLOATS,
                                 scratch + i * length * state->bundle);
        }
        tw_block to = tw_lines_block(output, state->bundle, item, 0, length);
        float *y = tw_block_target(output, &to, TW_FLOATS, scratch);
        if (state->bundle == 1)
            compute_line(call, length, x, y);
        else
            compute_bundle(call, &to, x, y);
        tw_block_write(output, &to, TW_FLOATS, y);
    }
}

static const tw_task_def softmax_task = {"softmax", softmax_bundles};
static const tw_task_def backward_task = {"softmax_backward", softmax_bundles};

static tw_status softmax_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_softmax_params *params = args->params;
    outputs[0] = tw_view_type(&args->inputs[0]);
    for (int i = 0; i < args->input_count; i++) {
        const tw_view *input = &args->inputs[i];
        TW_TRY(tw_op_check_float("input", input->dtype, err));
        if (!tw_shape_equal(&input->shape, &outputs[0].shape))
            return tw_fail(err, TW_ERR_INVALID, "a gradient of %s does not suit a result of %s",
                           tw_shape_text(&outputs[0].shape).text,
                           tw_shape_text(&input->shape).text);
    }
    return tw_op_check_axis(params->axis, &outputs[0].shape, err);
}

static void softmax_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_softmax_params *params = args->params;
    int count = args->input_count;
    tw_view lines[3];
    for (int i = 0; i <= count; i++)
        lines[i] = tw_lines_along(i < count ? &args->inputs[i] : &outputs[0], params->axis);
    int64_t length = outputs[0].shape.dims[params->axis];
    int64_t bundle = tw_lines_bundle(&lines[0], tw_clamp(BUNDLE_VALUES / length, 1, WIDEST_BUNDLE));
    softmax_state state = {params->log, params->is_safe, bundle, count};
    tw_task task = {
        .def = count == 1 ? &softmax_task : &backward_task,
        .items = tw_lines_bundle_count(&lines[0], bundle),
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = (size_t)(count * length * (bundle + 1)) * sizeof(float),
        .operands = lines,
        .input_count = count,
        .output_count = 1,
        .overwritable = count == 1 ? 1u : 3u,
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

const tw_op_def tw_op_softmax_backward = {
    .name = "softmax_backward",
    .params_size = sizeof(tw_softmax_params),
    .min_inputs = 2,
    .max_inputs = 2,
    .output_count = 1,
    .infer = softmax_infer,
    .plan = softmax_plan,
    .move_axes = softmax_move_axes,
};
