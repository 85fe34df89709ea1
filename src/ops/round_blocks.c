/* An item is one group. */
#include "ops/round_blocks.h"

#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/schedule.h"
#include "tensor/block.h"

static tw_block group_of(const tw_view *view, int64_t line, int64_t first)
{
    int64_t last = view->shape.rank - 1, step = view->strides[last];
    return (tw_block){tw_view_locate(view, last, line) + first * step, 1, 0,
                      tw_min(TW_BLOCK_GROUP, view->shape.dims[last] - first), step};
}

static void round_groups(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_format_kernels *format =
        tw_format_kernels_of(*(const tw_dtype *)call->state, call->kernels->formats);
    const tw_shape *shape = &call->inputs->shape;
    int64_t lines = tw_shape_count(shape) / tw_shape_back(shape, -1);
    for (int64_t item = begin; item < end; item++) {
        int64_t line = item % lines, first = item / lines * TW_BLOCK_GROUP;
        tw_block from = group_of(call->inputs, line, first),
                 to = group_of(call->outputs, line, first);
        float values[TW_BLOCK_GROUP] = {0};
        memmove(values, tw_block_read(call->inputs, &from, TW_FLOATS, values),
                (size_t)from.columns * sizeof(float));
        uint8_t bytes[1 + TW_BLOCK_GROUP];
        tw_groups group = {bytes, .count = 1, .header_bytes = 1};
        format->pack(values, &group);
        format->unpack(&group, values);
        tw_block_write(call->outputs, &to, TW_FLOATS, values);
    }
}

static const tw_task_def round_task = {"round to blocks", round_groups};

static tw_status round_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_round_blocks_params *params = args->params;
    TW_TRY(tw_op_check_float("input", args->inputs[0].dtype, err));
    TW_TRY(tw_op_check_axis(params->axis, &args->inputs[0].shape, err));
    if (params->format != TW_BFLOAT8_B && params->format != TW_BFLOAT4_B)
        return tw_fail(err, TW_ERR_INVALID, "the format must be bfloat8_b or bfloat4_b");
    outputs[0] = (tw_type){TW_BFLOAT16, args->inputs[0].shape};
    return TW_OK;
}

static void round_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_round_blocks_params *params = args->params;
    const tw_shape *shape = &outputs[0].shape;
    int64_t order[TW_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7}, length = shape->dims[params->axis];
    order[params->axis] = shape->rank - 1;
    order[shape->rank - 1] = params->axis;
    tw_dtype format = (tw_dtype)params->format;
    tw_view operands[] = {tw_view_permute(args->inputs, order), tw_view_permute(outputs, order)};
    tw_task task = {
        .def = &round_task,
        .items = tw_shape_count(shape) / length * tw_div_up(length, TW_BLOCK_GROUP),
        .state = &format,
        .state_size = sizeof format,
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_round_blocks = {
    .name = "round to blocks",
    .params_size = sizeof(tw_round_blocks_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = round_infer,
    .plan = round_plan,
};
