#include "ops/require.h"

#include <string.h>

#include "base/error.h"
#include "ops/lines.h"
#include "ops/schedule.h"
#include "ops/walk.h"

typedef struct require_state {
    tw_require_params params;
    tw_walk walk;
} require_state;

static void check_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const require_state *state = call->state;
    tw_domain domain = tw_domain_of(call->inputs[0].dtype);
    for (int64_t index = begin; index < end; index++) {
        tw_block blocks[2];
        tw_walk_blocks(&state->walk, call->inputs, index, blocks);
        const void *values = tw_block_read(&call->inputs[0], &blocks[0], domain, call->scratch);
        bool has_zero = false;
        for (int64_t i = 0; i < blocks[0].rows * blocks[0].columns; i++)
            has_zero |= domain == TW_INTS ? ((const int64_t *)values)[i] == 0
                                          : ((const float *)values)[i] == 0;
        if (has_zero)
            *call->failure = state->params.message; /* the state outlives the run */
        tw_block_write(&call->outputs[0], &blocks[1], domain, values);
    }
}

static const tw_task_def require_task = {"require", check_blocks};

static tw_status require_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_require_params *params = args->params;
    if (!memchr(params->message, '\0', sizeof params->message))
        return tw_fail(err, TW_ERR_INVALID, "the message is too long");
    outputs[0] = tw_view_type(&args->inputs[0]);
    return TW_OK;
}

static void require_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_view operands[] = {args->inputs[0], outputs[0]};
    require_state state = {*(const tw_require_params *)args->params,
                           tw_walk_plan(operands, 2, TW_BLOCK_VALUES)};
    tw_task task = {
        .def = &require_task,
        .items = state.walk.block_count,
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = TW_BLOCK_VALUES * sizeof(int64_t),
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
        .overwritable = 1,
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_require = {
    .name = "require",
    .params_size = sizeof(tw_require_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = require_infer,
    .plan = require_plan,
    .move_axes = tw_op_names_no_axis,
};

const tw_op_def tw_op_assert = {
    .name = "assert",
    .params_size = sizeof(tw_require_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .is_assertion = true,
    .infer = require_infer,
    .plan = require_plan,
};
