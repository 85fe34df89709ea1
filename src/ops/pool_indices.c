/* Where each maximum of a pool lies. */
#include <math.h>

#include "base/error.h"
#include "ops/images.h"
#include "ops/staging.h"
#include "ops/window.h"

static void keep_greater(int64_t channels, const float *restrict pixel, int32_t index,
                         float *restrict greatest, int32_t *restrict indices)
{
    for (int64_t i = 0; i < channels; i++) {
        bool wins = pixel[i] > greatest[i] || isnan(pixel[i]);
        greatest[i] = wins ? pixel[i] : greatest[i];
        indices[i] = wins ? index : indices[i];
    }
}

static void find_in_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_window *window = call->state;
    const tw_view *input = &call->inputs[0], *output = &call->outputs[0];
    const int64_t *dims = input->shape.dims;
    float *greatest = call->scratch;
    for (int64_t row = begin; row < end; row++) {
        const float *image =
            tw_view_floats(input) + row / output->shape.dims[1] * input->strides[0];
        tw_taps down = tw_window_taps(window, 0, row % output->shape.dims[1], dims[1]);
        int32_t *indices = (int32_t *)output->data + tw_view_locate(output, 2, row);
        for (int64_t column = 0; column < output->shape.dims[2]; column++, indices += dims[3]) {
            tw_taps along = tw_window_taps(window, 1, column, dims[2]);
            for (int64_t i = 0; i < dims[3]; i++) {
                greatest[i] = -INFINITY;
                indices[i] = (int32_t)(down.position * dims[2] + along.position);
            }
            for (int64_t tap = 0; tap < down.count * along.count; tap++) {
                int64_t y = down.position + tap / along.count * window->dilation[0];
                int64_t x = along.position + tap % along.count * window->dilation[1];
                keep_greater(dims[3], image + y * input->strides[1] + x * input->strides[2],
                             (int32_t)(y * dims[2] + x), greatest, indices);
            }
        }
    }
}

static const tw_task_def indices_task = {"pool indices", find_in_rows};

static void indices_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const int64_t *dims = outputs[0].shape.dims;
    tw_view operands[2] = {tw_stage_input(schedule, &args->inputs[0], args->inputs[0].shape)};
    operands[1] =
        tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){TW_INT32, outputs[0].shape});
    tw_task task = {
        .def = &indices_task,
        .items = dims[0] * dims[1],
        .state = &((const tw_pool2d_params *)args->params)->window,
        .state_size = sizeof(tw_window),
        .scratch_bytes = (size_t)dims[3] * sizeof(float),
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
    tw_stage_finish(schedule, &operands[1], &outputs[0]);
}

static tw_status indices_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const int64_t *dims = args->inputs[0].shape.dims;
    if (((const tw_pool2d_params *)args->params)->average)
        return tw_fail(err, TW_ERR_INVALID, "an average has no indices");
    TW_TRY(tw_op_pool2d.infer(args, outputs, err));
    if (dims[1] > INT32_MAX / dims[2])
        return tw_fail(err, TW_ERR_UNSUPPORTED, "an image may have at most 2^31 - 1 pixels");
    outputs[0].dtype = TW_INT64;
    return TW_OK;
}

const tw_op_def tw_op_max_pool2d_indices = {
    .name = "max_pool2d_indices",
    .params_size = sizeof(tw_pool2d_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = indices_infer,
    .plan = indices_plan,
};
