#include "ops/sequence.h"

#include "base/numbers.h"
#include "ops/lines.h"
#include "ops/schedule.h"

static double real_at(const tw_sequence_params *params, int64_t index)
{
    int64_t to_last = params->count - 1 - index;
    return to_last < params->counted_back ? params->last - (double)to_last * params->step.real
                                          : params->first.real + (double)index * params->step.real;
}

static int64_t integer_at(const tw_sequence_params *params, int64_t index)
{
    if (params->on_ints)
        return (int64_t)((uint64_t)params->first.integer +
                         (uint64_t)index * (uint64_t)params->step.integer);
    double real = real_at(params, index);
    return real >= -0x1p63 && real < 0x1p63 ? (int64_t)real : INT64_MIN;
}

static void write_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_sequence_params *params = call->state;
    const tw_view *output = &call->outputs[0];
    tw_domain domain = params->on_ints ? TW_INTS : tw_domain_of(params->dtype);
    for (int64_t first = begin * TW_BLOCK_VALUES; first < end * TW_BLOCK_VALUES;
         first += TW_BLOCK_VALUES) {
        int64_t count = tw_min(TW_BLOCK_VALUES, params->count - first);
        tw_block block = tw_lines_block(output, 1, 0, first, count);
        void *values = tw_block_target(output, &block, domain, call->scratch);
        for (int64_t i = 0; i < count; i++) {
            if (domain == TW_INTS)
                ((int64_t *)values)[i] = integer_at(params, first + i);
            else
                ((float *)values)[i] = (float)real_at(params, first + i);
        }
        tw_block_write(output, &block, domain, values);
    }
}

static const tw_task_def sequence_task = {"sequence", write_blocks};

static tw_status sequence_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    (void)err;
    const tw_sequence_params *params = args->params;
    outputs[0] = (tw_type){params->dtype, TW_SHAPE(params->count)};
    return TW_OK;
}

static void sequence_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_sequence_params *params = args->params;
    tw_task task = {
        .def = &sequence_task,
        .items = tw_div_up(params->count, TW_BLOCK_VALUES),
        .state = params,
        .state_size = sizeof *params,
        .scratch_bytes = TW_BLOCK_VALUES * sizeof(int64_t),
        .operands = (tw_view[]){outputs[0]},
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_sequence = {
    .name = "sequence",
    .params_size = sizeof(tw_sequence_params),
    .output_count = 1,
    .infer = sequence_infer,
    .plan = sequence_plan,
};
