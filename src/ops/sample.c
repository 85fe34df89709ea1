#include "base/error.h"
#include "base/numbers.h"
#include "ops/lines.h"
#include "ops/order.h"
#include "ops/schedule.h"

/* From 0 up to 1; a function of the seed and the row alone. */
static double draw(uint64_t seed, int64_t row)
{
    uint64_t bits = tw_mix(tw_mix(1, seed), (uint64_t)row);
    for (int round = 0; round < 3; round++)
        bits = tw_mix(bits, bits >> 32);
    return (double)(bits >> 11) * 0x1p-53;
}

static float setting_of(const tw_view *view, int64_t row)
{
    float value;
    tw_block block = tw_lines_row(view, row);
    return *(const float *)tw_block_read(view, &block, TW_FLOATS, &value);
}

/* How many probabilities it takes for their sum to exceed `bound`, or else all; and that sum. */
static int64_t count_past(const float *probabilities, int64_t count, double bound, double *out_sum)
{
    int64_t taken = 0;
    *out_sum = 0;
    while (taken < count && (taken == 0 || *out_sum <= bound))
        *out_sum += probabilities[taken++];
    return taken;
}

static void sample_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_sample_params *params = call->state;
    const tw_view *inputs = call->inputs;
    float *weights = call->scratch;
    for (int64_t row = begin; row < end; row++) {
        tw_block block = tw_lines_row(&inputs[TW_SAMPLE_LOGITS], row);
        float top_k = setting_of(&inputs[TW_SAMPLE_TOP_K], row);
        if (!(top_k >= 1 && top_k <= (float)block.columns)) {
            *call->failure = "a top-k is zero, or more than there are candidates";
            return;
        }
        int64_t count = tw_min((int64_t)top_k, block.columns);
        const float *logits = tw_block_read(&inputs[TW_SAMPLE_LOGITS], &block, TW_FLOATS, weights);
        float scale = setting_of(&inputs[TW_SAMPLE_SCALE], row);
        for (int64_t i = 0; i < count; i++)
            weights[i] = logits[i] * scale;
        call->kernels->softmax(count, weights, weights, false, false);

        double mass;
        count = count_past(weights, count, setting_of(&inputs[TW_SAMPLE_TOP_P], row), &mass);
        int64_t chosen = count_past(weights, count, mass * draw(params->seed, row), &mass) - 1;

        int64_t buffer;
        block = tw_lines_block(&inputs[TW_SAMPLE_LABELS], 1, row, chosen, 1);
        const void *label = tw_block_read(&inputs[TW_SAMPLE_LABELS], &block, TW_INTS, &buffer);
        block = tw_lines_row(&call->outputs[0], row);
        tw_block_write(&call->outputs[0], &block, TW_INTS, label);
    }
}

static const tw_task_def sample_task = {"sample", sample_rows};

static tw_status sample_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_view *logits = &args->inputs[TW_SAMPLE_LOGITS];
    const tw_view *labels = &args->inputs[TW_SAMPLE_LABELS];
    if (logits->shape.rank == 0 || tw_dtype_is_float(labels->dtype) ||
        !tw_shape_equal(&logits->shape, &labels->shape))
        return tw_fail(err, TW_ERR_INVALID, "it takes rows of logits and an integer for each");
    outputs[0] = tw_view_type(labels);
    outputs[0].shape.dims[labels->shape.rank - 1] = 1;
    for (int i = TW_SAMPLE_TOP_K; i < TW_SAMPLE_INPUT_COUNT; i++)
        if (!tw_shape_equal(&args->inputs[i].shape, &outputs[0].shape))
            return tw_fail(err, TW_ERR_INVALID, "tensor %d must have the shape %s", i,
                           tw_shape_text(&outputs[0].shape).text);
    return TW_OK;
}

static void sample_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_view operands[TW_SAMPLE_INPUT_COUNT + 1] = {[TW_SAMPLE_INPUT_COUNT] = outputs[0]};
    for (int i = 0; i < TW_SAMPLE_INPUT_COUNT; i++)
        operands[i] = args->inputs[i];
    tw_task task = {
        .def = &sample_task,
        .items = tw_shape_count(&outputs[0].shape),
        .state = args->params,
        .state_size = sizeof(tw_sample_params),
        .scratch_bytes = (size_t)tw_shape_back(&operands[0].shape, -1) * sizeof(float),
        .operands = operands,
        .input_count = TW_SAMPLE_INPUT_COUNT,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_sample = {
    .name = "sample",
    .params_size = sizeof(tw_sample_params),
    .min_inputs = TW_SAMPLE_INPUT_COUNT,
    .max_inputs = TW_SAMPLE_INPUT_COUNT,
    .output_count = 1,
    .is_random = true,
    .infer = sample_infer,
    .plan = sample_plan,
};
