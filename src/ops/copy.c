/* Copies between any two formats and layouts. */
#include <stdatomic.h>
#include <string.h>

#include "ops/staging.h"
#include "ops/walk.h"

typedef struct copy_state {
    tw_walk walk;
    int64_t check_range;
} copy_state;

/* `size` is a constant after inlining, so each element is one load and one store. */
static inline __attribute__((always_inline)) void
move_elements(int64_t size, const char *from, tw_block source, char *to, tw_block target)
{
    if (source.step == 1 && target.step == 1) {
        for (int64_t row = 0; row < source.rows; row++)
            memcpy(to + row * target.row_step * size, from + row * source.row_step * size,
                   (size_t)(source.columns * size));
        return;
    }
    /* The longer side goes in the inner loop: an image's three channels make a poor one. */
    if (source.rows > source.columns) {
        source = (tw_block){0, source.columns, source.step, source.rows, source.row_step};
        target = (tw_block){0, target.columns, target.step, target.rows, target.row_step};
    }
    for (int64_t row = 0; row < source.rows; row++)
        for (int64_t i = 0; i < source.columns; i++)
            memcpy(to + (row * target.row_step + i * target.step) * size,
                   from + (row * source.row_step + i * source.step) * size, (size_t)size);
}

static void move_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const copy_state *state = call->state;
    int64_t size = tw_dtype_size(call->inputs[0].dtype);
    for (int64_t index = begin; index < end; index++) {
        tw_block blocks[2];
        tw_walk_blocks(&state->walk, call->inputs, index, blocks);
        const char *from = (const char *)call->inputs[0].data + blocks[0].at * size;
        char *to = (char *)call->outputs[0].data + blocks[1].at * size;
        if (size == 4)
            move_elements(4, from, blocks[0], to, blocks[1]);
        else if (size == 2)
            move_elements(2, from, blocks[0], to, blocks[1]);
        else if (size == 8)
            move_elements(8, from, blocks[0], to, blocks[1]);
        else
            move_elements(1, from, blocks[0], to, blocks[1]);
    }
}

static void convert_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const copy_state *state = call->state;
    const tw_view *from = &call->inputs[0], *to = &call->outputs[0];
    tw_domain domain = tw_dtype_is_float(from->dtype) ? TW_FLOATS : TW_INTS;
    for (int64_t index = begin; index < end; index++) {
        tw_block blocks[2];
        tw_walk_blocks(&state->walk, call->inputs, index, blocks);
        void *buffer = tw_block_target(to, &blocks[1], domain, call->scratch);
        const void *values = tw_block_read(from, &blocks[0], domain, buffer);
        if (!tw_block_write(to, &blocks[1], domain, values) && state->check_range)
            atomic_store(call->failure, "a value does not fit its new integer type");
    }
}

static const tw_task_def move_task = {"copy", move_blocks};
static const tw_task_def convert_task = {"convert", convert_blocks};

static void schedule_copy(tw_schedule *schedule, const tw_view *from, const tw_view *to,
                          bool check_range)
{
    tw_view operands[] = {tw_view_broadcast(from, &to->shape), *to};
    copy_state state = {tw_walk_plan(operands, 2, TW_BLOCK_VALUES), check_range};
    bool same_bytes = from->dtype == to->dtype && !tw_view_is_tiled(from) && !tw_view_is_tiled(to);
    tw_task task = {
        .def = same_bytes ? &move_task : &convert_task,
        .items = state.walk.block_count,
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = TW_BLOCK_VALUES * sizeof(int64_t),
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
}

void tw_schedule_copy(tw_schedule *schedule, const tw_view *from, const tw_view *to)
{
    bool in_place =
        from->buffer == to->buffer && from->data == to->data && tw_view_same_geometry(from, to);
    if (!in_place)
        schedule_copy(schedule, from, to, false);
}

static tw_status copy_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    (void)err;
    outputs[0] = (tw_type){((const tw_copy_params *)args->params)->dtype, args->inputs[0].shape};
    return TW_OK;
}

static void copy_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_copy_params *params = args->params;
    schedule_copy(schedule, &args->inputs[0], &outputs[0], params->check_range);
}

const tw_op_def tw_op_copy = {
    .name = "copy",
    .params_size = sizeof(tw_copy_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .writes_in_order = true,
    .infer = copy_infer,
    .plan = copy_plan,
    .move_axes = tw_op_names_no_axis,
};
