/* Where each maximum of a pool lies. */
#include "base/error.h"
#include "ops/images.h"
#include "ops/staging.h"
#include "ops/window.h"

static void find_in_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_window *window = call->state;
    const tw_view *input = &call->inputs[0], *output = &call->outputs[0];
    const int64_t *dims = input->shape.dims;
    for (int64_t row = begin; row < end; row++) {
        tw_taps down = tw_window_taps(window, 0, row % output->shape.dims[1], dims[1]);
        const float *top = tw_view_floats(input) + row / output->shape.dims[1] * input->strides[0] +
                           down.position * input->strides[1];
        int64_t *indices = (int64_t *)output->data + tw_view_locate(output, 2, row);
        int64_t rows_apart = down.count > 1 ? window->dilation[0] : 0;
        for (int64_t column = 0; column < output->shape.dims[2]; column++, indices += dims[3]) {
            tw_taps along = tw_window_taps(window, 1, column, dims[2]);
            int64_t columns_apart = along.count > 1 ? window->dilation[1] : 0;
            tw_pool_window pixels = {
                .input = top + along.position * input->strides[2],
                .rows = down.count,
                .row_step = rows_apart * input->strides[1],
                .columns = along.count,
                .column_step = columns_apart * input->strides[2],
                .channels = dims[3],
            };
            tw_pool_places places = {down.position * dims[2] + along.position, rows_apart * dims[2],
                                     columns_apart, indices};
            call->kernels->find_maxima(&pixels, &places);
        }
    }
}

static const tw_task_def indices_task = {"pool indices", find_in_rows};

static void indices_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const int64_t *dims = outputs[0].shape.dims;
    tw_view operands[2] = {tw_stage_input(schedule, &args->inputs[0], args->inputs[0].shape)};
    bool suits = outputs[0].dtype == TW_INT64 && tw_view_is_dense(&outputs[0]);
    operands[1] = suits ? outputs[0]
                        : tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY,
                                             (tw_type){TW_INT64, outputs[0].shape});
    tw_task task = {
        .def = &indices_task,
        .items = dims[0] * dims[1],
        .state = &((const tw_pool2d_params *)args->params)->window,
        .state_size = sizeof(tw_window),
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
