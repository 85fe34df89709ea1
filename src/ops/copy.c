/* Copies between any two formats and layouts. */
#include <stdatomic.h>

#include "ops/move.h"
#include "ops/staging.h"
#include "ops/tile_copy.h"
#include "ops/walk.h"

/* Long enough for the cost of finding a block not to count. */
#define TILE_BYTES_PER_ITEM 32768

typedef struct copy_state {
    tw_walk walk;
    int64_t check_range;
} copy_state;

static void copy_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const copy_state *state = call->state;
    /* The arena has laid the copy on top of a source that nothing else needs. */
    if (call->inputs->data == call->outputs->data &&
        tw_view_same_geometry(call->inputs, call->outputs))
        return;
    for (int64_t index = begin; index < end; index++) {
        tw_block blocks[2];
        tw_walk_blocks(&state->walk, call->inputs, index, blocks);
        if (!tw_copy_block(call->inputs, &blocks[0], call->outputs, &blocks[1], call->scratch) &&
            state->check_range)
            atomic_store(call->failure, "a value does not fit its new integer type");
    }
}

static const tw_task_def move_task = {"copy", copy_blocks};
static const tw_task_def convert_task = {"convert", copy_blocks};

static void add_copy_task(tw_schedule *schedule, tw_view *operands, copy_state state)
{
    tw_task task = {
        .def = tw_can_move(&operands[0], &operands[1]) ? &move_task : &convert_task,
        .items = state.walk.block_count,
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = TW_COPY_SCRATCH_BYTES,
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
        .overwritable = 1,
        .is_copy = true,
    };
    tw_schedule_add(schedule, &task);
}

static void schedule_by_values(tw_schedule *schedule, tw_view from, tw_view to, bool check_range)
{
    tw_view operands[] = {from, to};
    bool by_faces = tw_can_move(&from, &to) && (tw_view_is_tiled(&from) || tw_view_is_tiled(&to));
    tw_walk walk =
        by_faces ? tw_walk_plan_faces(operands, 2) : tw_walk_plan(operands, 2, TW_BLOCK_VALUES);
    add_copy_task(schedule, operands, (copy_state){walk, check_range});
}

static void schedule_copy(tw_schedule *schedule, const tw_view *source, const tw_view *target,
                          bool check_range)
{
    tw_view from = tw_view_broadcast(source, &target->shape), to = *target, bytes[2];
    tw_shape taken = to.shape;
    if (tw_shape_count(&taken) == 0)
        return;
    if (tw_find_whole_tiles(&from, &to, bytes, &taken)) {
        add_copy_task(schedule, bytes, (copy_state){tw_walk_plan(bytes, 2, TILE_BYTES_PER_ITEM)});
    } else if (!tw_schedule_stretch(schedule, &from, &to, &taken)) {
        schedule_by_values(schedule, from, to, check_range);
        return;
    }
    /* The ragged edges are left. */
    for (int64_t axis = 0; axis < taken.rank; axis++) {
        int64_t start = taken.dims[axis], rest = to.shape.dims[axis] - start;
        if (rest > 0)
            schedule_by_values(schedule, tw_view_slice(&from, axis, start, rest, 1),
                               tw_view_slice(&to, axis, start, rest, 1), false);
        from.shape.dims[axis] = to.shape.dims[axis] = start;
    }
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
