/* Maximum and average pooling, with fixed or adaptive windows. */
#include "ops/pool.h"

#include "base/error.h"
#include "base/numbers.h"
#include "ops/bands.h"
#include "ops/staging.h"
#include "ops/window.h"

/* Lets threads share a pool whose result is a single pixel. */
#define CHANNELS_PER_ITEM 256

tw_pool_extent tw_pool_extent_of(const tw_pooling *pooling, int axis, int64_t index, int64_t size,
                                 int64_t output_size)
{
    if (pooling->is_adaptive) {
        int64_t first = index * size / output_size;
        int64_t count = tw_div_up((index + 1) * size, output_size) - first;
        return (tw_pool_extent){first, count, count};
    }
    const tw_window *window = &pooling->params.window;
    tw_taps taps = tw_window_taps(window, axis, index, size);
    int64_t to_padded_end =
        size + window->pad_before[axis] + window->pad_after[axis] - index * window->stride[axis];
    int64_t weight =
        pooling->params.count_padding ? tw_min(window->size[axis], to_padded_end) : taps.count;
    return (tw_pool_extent){taps.position, taps.count, weight};
}

static void pool_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_pool2d_params *params = &((const tw_pooling *)call->state)->params;
    const tw_view *input = &call->inputs[0], *output = &call->outputs[0];
    int64_t height = output->shape.dims[1], channels = output->shape.dims[3];
    int64_t chunks = tw_div_up(channels, CHANNELS_PER_ITEM);
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / chunks, channel = item % chunks * CHANNELS_PER_ITEM;
        tw_pool_extent down =
            tw_pool_extent_of(call->state, 0, row % height, input->shape.dims[1], height);
        const float *top = tw_view_floats(input) + row / height * input->strides[0] +
                           down.position * input->strides[1] + channel;
        float *results = (float *)output->data + tw_view_locate(output, 2, row) + channel;
        for (int64_t x = 0; x < output->shape.dims[2]; x++) {
            tw_pool_extent along =
                tw_pool_extent_of(call->state, 1, x, input->shape.dims[2], output->shape.dims[2]);
            tw_pool_window window = {
                .input = top + along.position * input->strides[2],
                .rows = down.count,
                .row_step = input->strides[1] * (down.count > 1 ? params->window.dilation[0] : 1),
                .columns = along.count,
                .column_step =
                    input->strides[2] * (along.count > 1 ? params->window.dilation[1] : 1),
                .channels = tw_min(CHANNELS_PER_ITEM, channels - channel),
                .divisor = (float)(params->divisor ? params->divisor : down.weight * along.weight),
                .result = results + x * output->strides[2],
            };
            (params->average ? call->kernels->average_pool : call->kernels->max_pool)(&window);
        }
    }
}

static void pool_whole_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    int64_t chunks = tw_div_up(call->outputs[0].shape.dims[3], CHANNELS_PER_ITEM);
    pool_rows(call, begin * chunks, end * chunks);
}

static const tw_task_def pool_task = {"pool", pool_rows, .run_rows = pool_whole_rows};

static void schedule_pool(tw_schedule *schedule, const tw_pooling *state, const tw_view *input,
                          const tw_view *output)
{
    const int64_t *dims = output->shape.dims;
    tw_view operands[2] = {tw_stage_input(schedule, input, input->shape)};
    operands[1] = tw_stage_output(schedule, output, output->shape);
    tw_task task = {
        .def = &pool_task,
        .items = dims[0] * dims[1] * tw_div_up(dims[3], CHANNELS_PER_ITEM),
        .state = state,
        .state_size = sizeof *state,
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
    };
    if (!state->is_adaptive)
        task.rows = tw_rows_under(&state->params.window, operands, 2);
    tw_schedule_add(schedule, &task);
    tw_stage_finish(schedule, &operands[1], output);
}

static tw_status pool_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_pool2d_params *params = args->params;
    outputs[0].dtype = args->inputs[0].dtype;
    TW_TRY(tw_op_check_float("input", outputs[0].dtype, err));
    if (params->average && (params->window.dilation[0] != 1 || params->window.dilation[1] != 1))
        return tw_fail(err, TW_ERR_UNSUPPORTED, "an average cannot be dilated");
    return tw_window_output(&params->window, params->ceil_mode, &args->inputs[0].shape,
                            &outputs[0].shape, err);
}

static void pool_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_pooling state = {.params = *(const tw_pool2d_params *)args->params};
    schedule_pool(schedule, &state, &args->inputs[0], &outputs[0]);
}

const tw_op_def tw_op_pool2d = {
    .name = "pool2d",
    .params_size = sizeof(tw_pool2d_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = pool_infer,
    .plan = pool_plan,
};

static tw_status adaptive_pool_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_adaptive_pool2d_params *params = args->params;
    const tw_shape *shape = &args->inputs[0].shape;
    outputs[0] = tw_view_type(&args->inputs[0]);
    TW_TRY(tw_op_check_float("input", outputs[0].dtype, err));
    if (shape->rank != 4 || shape->dims[1] == 0 || shape->dims[2] == 0)
        return tw_fail(err, TW_ERR_INVALID,
                       "the input is %s, not [N, H, W, C] with at least one pixel",
                       tw_shape_text(shape).text);
    for (int axis = 0; axis < 2; axis++) {
        if (params->output_size[axis] > INT64_MAX / 2 / shape->dims[1 + axis])
            return tw_fail(err, TW_ERR_INVALID, "the output size is too large");
        outputs[0].shape.dims[1 + axis] = params->output_size[axis];
    }
    return TW_OK;
}

static void adaptive_pool_plan(tw_schedule *schedule, const tw_op_args *args,
                               const tw_view *outputs)
{
    const tw_adaptive_pool2d_params *params = args->params;
    tw_pooling state = {.params = {.window.dilation = {1, 1}, .average = params->average != 0},
                        .is_adaptive = true};
    schedule_pool(schedule, &state, &args->inputs[0], &outputs[0]);
}

const tw_op_def tw_op_adaptive_pool2d = {
    .name = "adaptive_pool2d",
    .params_size = sizeof(tw_adaptive_pool2d_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = adaptive_pool_infer,
    .plan = adaptive_pool_plan,
};
