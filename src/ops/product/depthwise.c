/* Depthwise convolution and other narrow groups, one row of the result at a time. */
#include "base/numbers.h"
#include "ops/bands.h"
#include "ops/product/product.h"
#include "ops/window.h"

typedef struct depthwise_state {
    tw_window window;
    int64_t group_channels;
    tw_finish finish;
} depthwise_state;

static void convolve_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const depthwise_state *state = call->state;
    const tw_window *window = &state->window;
    const tw_view *input = &call->inputs[TW_PRODUCT_INPUT], *result = &call->outputs[0];
    const tw_view *residual = &call->inputs[TW_PRODUCT_RESIDUAL];
    int64_t tap_row =
        window->size[1] * state->group_channels * TW_DEPTHWISE_VECTORS * call->kernels->lanes;
    tw_evaluator evaluator;
    if (state->finish.rest.step_count)
        tw_evaluator_init(&evaluator, &state->finish.rest, call->kernels, call->scratch,
                          TW_BLOCK_VALUES);

    for (int64_t item = begin; item < end; item++) {
        int64_t image = item / result->shape.dims[1], y = item % result->shape.dims[1];
        int64_t result_at = image * result->strides[0] + y * result->strides[1];
        tw_taps taps = tw_window_taps(window, 0, y, input->shape.dims[1]);
        tw_depthwise_row row = {
            .input = tw_view_floats(input) + image * input->strides[0] +
                     taps.position * input->strides[1],
            .weights = tw_view_floats(&call->inputs[TW_PRODUCT_WEIGHT]) + taps.skipped * tap_row,
            .panel_step = window->size[0] * tap_row,
            .row_step = taps.count > 1 ? input->strides[1] * window->dilation[0] : 0,
            .pixel_step = input->strides[2],
            .input_width = input->shape.dims[2],
            .window_rows = taps.count,
            .window_width = window->size[1],
            .stride = window->stride[1],
            .dilation = window->dilation[1],
            .pad_before = window->pad_before[1],
            .output_width = result->shape.dims[2],
            .channels = result->shape.dims[3],
            .group_channels = state->group_channels,
            .sums = tw_finish_sums(&state->finish, call, 0,
                                   image * residual->strides[0] + y * residual->strides[1],
                                   result_at, 2),
        };
        call->kernels->depthwise(&row);
        if (state->finish.rest.step_count)
            tw_evaluator_apply(&evaluator, result,
                               (tw_block){result->offset + result_at, row.output_width,
                                          result->strides[2], row.channels, 1});
    }
}

static const tw_task_def depthwise_task = {"conv depthwise", convolve_rows,
                                           .flushes_denormals = true, .run_rows = convolve_rows};
static const tw_task_def narrow_task = {"conv narrow groups", convolve_rows,
                                        .flushes_denormals = true, .run_rows = convolve_rows};

bool tw_has_narrow_groups(const tw_schedule *schedule, const tw_op_args *args)
{
    int64_t groups = ((const tw_conv2d_params *)args->params)->groups;
    const int64_t *dims = args->inputs[TW_PRODUCT_WEIGHT].shape.dims;
    return groups > 1 && dims[1] <= schedule->kernels->widest_group &&
           (dims[1] & (dims[1] - 1)) == 0 && dims[0] / groups % dims[1] == 0;
}

void tw_schedule_depthwise(tw_schedule *schedule, const tw_op_args *args, const tw_view *output)
{
    const tw_conv2d_params *conv = args->params;
    const int64_t *dims = output->shape.dims, *size = conv->window.size;
    int64_t group_channels = args->inputs[TW_PRODUCT_WEIGHT].shape.dims[1];

    /* A group with more outputs than inputs has its inputs repeated. */
    tw_shape shape = args->inputs[TW_PRODUCT_INPUT].shape;
    tw_shape spread =
        TW_SHAPE(shape.dims[0], shape.dims[1], shape.dims[2], conv->groups, 1, group_channels);
    tw_view input = tw_split_axes(&args->inputs[TW_PRODUCT_INPUT], spread);
    spread.dims[4] = dims[3] / shape.dims[3];
    input = tw_view_broadcast(&input, &spread);
    shape.dims[3] = dims[3];

    tw_view weights = tw_split_axes(&args->inputs[TW_PRODUCT_WEIGHT],
                                    TW_SHAPE(1, dims[3], group_channels, size[0], size[1]));
    weights = tw_view_permute(&weights, (int64_t[]){0, 1, 3, 4, 2});
    int64_t width = TW_DEPTHWISE_VECTORS * schedule->kernels->lanes;
    tw_view operands[TW_PRODUCT_OPERANDS] = {tw_stage_input(schedule, &input, shape)};
    operands[TW_PRODUCT_WEIGHT] = tw_pack_panels(schedule, &weights, width, width);
    tw_product_stage_ends(schedule, args, output, output->shape, operands);

    depthwise_state state = {conv->window, group_channels,
                             tw_finish_of(&conv->epilogue.activation)};
    tw_task task = {
        .def = group_channels == 1 ? &depthwise_task : &narrow_task,
        .items = dims[0] * dims[1],
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = tw_evaluator_scratch_bytes(&state.finish.rest),
        .operands = operands,
        .input_count = TW_PRODUCT_INPUT_COUNT,
        .output_count = 1,
        .overwritable = 1u << TW_PRODUCT_RESIDUAL,
        .flops = 2.0 * (double)tw_shape_count(&output->shape) *
                 (double)(size[0] * size[1] * group_channels),
        .rows = tw_rows_under(&conv->window, operands, TW_PRODUCT_OPERANDS),
    };
    tw_schedule_add(schedule, &task);
    tw_stage_finish(schedule, &operands[TW_PRODUCT_RESULT], output);
}
