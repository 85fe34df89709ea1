/* Scattering. An item is a block of lines along the axis, so no two threads write to one place.
 * The operands are the index, the updates and the result, each at the start of its lines. */
#include "ops/indexed_axis.h"
#include "ops/walk.h"

typedef struct scatter_state {
    tw_walk walk;
    indexed_axis axis;
    int64_t count, index_stride, update_stride, mode;
    int64_t is_one_list; /* of indexes, for all lines */
} scatter_state;

static const tw_fn combiners[] = {
    [TW_SCATTER_ADD] = TW_FN_ADD,
    [TW_SCATTER_MULTIPLY] = TW_FN_MUL,
    [TW_SCATTER_MAXIMUM] = TW_FN_MAXIMUM,
    [TW_SCATTER_MINIMUM] = TW_FN_MINIMUM,
};

static void update_adjacent(const tw_task_call *call, int64_t count, void *to, const void *from)
{
    int64_t mode = ((const scatter_state *)call->state)->mode;
    tw_dtype dtype = call->outputs[0].dtype;
    if (mode == TW_SCATTER_REPLACE) {
        memcpy(to, from, (size_t)(count * tw_dtype_size(dtype)));
        return;
    }
    const tw_function *function = &call->kernels->functions[combiners[mode]];
    (dtype == TW_FLOAT32 ? function->floats : function->ints)(count, (const void *[]){to, from, to},
                                                              to);
}

/* `size` and `mode` are mostly constants after inlining. */
ALWAYS_INLINE bool update_each(int64_t size, int64_t mode, const tw_task_call *call,
                               const int64_t *at, const int64_t *steps, int64_t count)
{
    indexed_axis axis = ((const scatter_state *)call->state)->axis;
    const int64_t *index = (const int64_t *)call->inputs[0].data + at[0];
    const char *from = (const char *)call->inputs[1].data + at[1] * size;
    char *line = (char *)call->outputs[0].data + at[2] * size;
    int64_t index_step = steps[0], from_step = steps[1] * size, step = steps[2], distance = 0;
    bool is_one_run = index_step == 0 && from_step == size && step == 1;
    for (int64_t i = 0; i < count; i++) {
        if (!follow(call, axis, index[i * index_step], &distance))
            return false;
        void *to = line + (i * step + distance) * size;
        const void *update = from + i * from_step;
        if (is_one_run) {
            update_adjacent(call, count, to, update);
            break;
        }
        if (mode == TW_SCATTER_REPLACE)
            memcpy(to, update, (size_t)size);
        else if (mode == TW_SCATTER_ADD && size == sizeof(float))
            *(float *)to += *(const float *)update;
        else
            update_adjacent(call, 1, to, update);
    }
    return true;
}

static bool scatter_line(const tw_task_call *call, const int64_t *at, const int64_t *steps,
                         int64_t count)
{
    int64_t size = tw_dtype_size(call->outputs[0].dtype);
    int64_t mode = ((const scatter_state *)call->state)->mode;
    if (size == 4 && mode == TW_SCATTER_ADD)
        return update_each(4, TW_SCATTER_ADD, call, at, steps, count);
    if (size == 4 && mode == TW_SCATTER_REPLACE)
        return update_each(4, TW_SCATTER_REPLACE, call, at, steps, count);
    return update_each(size, mode, call, at, steps, count);
}

/* A cache that is updated in place stays as it was if one of its positions is wrong. */
static bool list_is_in_range(const tw_task_call *call)
{
    const scatter_state *state = call->state;
    const int64_t *index = (const int64_t *)call->inputs[0].data + call->inputs[0].offset;
    for (int64_t i = 0, distance = 0; i < state->count; i++)
        if (!follow(call, state->axis, index[i * state->index_stride], &distance))
            return false;
    return true;
}

static void scatter_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const scatter_state *state = call->state;
    int64_t along[] = {state->index_stride, state->update_stride, 0};
    if (state->is_one_list && !list_is_in_range(call))
        return;
    for (int64_t item = begin; item < end; item++) {
        tw_block blocks[3];
        tw_walk_blocks(&state->walk, call->inputs, item, blocks);
        int64_t across[] = {blocks[0].step, blocks[1].step, blocks[2].step};
        /* The inner loop goes the way in which the result lies closer together. */
        bool goes_along = blocks[2].columns == 1 || state->axis.stride < across[2];
        const int64_t *outer = goes_along ? across : along, *inner = goes_along ? along : across;
        int64_t lines = goes_along ? blocks[2].columns : state->count;
        int64_t length = goes_along ? state->count : blocks[2].columns;
        for (int64_t row = 0; row < blocks[2].rows; row++) {
            for (int64_t line = 0; line < lines; line++) {
                int64_t at[3];
                for (int v = 0; v < 3; v++)
                    at[v] = blocks[v].at + row * blocks[v].row_step + line * outer[v];
                if (!scatter_line(call, at, inner, length))
                    return;
            }
        }
    }
}

static const tw_task_def scatter_task = {"scatter", scatter_blocks};

static tw_status scatter_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    TW_TRY(check_index(args, err));
    const tw_shape *index = &args->inputs[INDEX].shape, *updates = &args->inputs[UPDATES].shape;
    tw_shape both;
    if (!tw_shape_broadcast(index, updates, &both) || !tw_shape_equal(&both, updates))
        return tw_fail(err, TW_ERR_INVALID, "the index %s does not broadcast to the updates %s",
                       tw_shape_text(index).text, tw_shape_text(updates).text);
    outputs[0] = tw_view_type(&args->inputs[VALUES]);
    return check_fits(args, UPDATES, err);
}

static void scatter_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_scatter_params *params = args->params;
    const tw_view *values = &args->inputs[VALUES];
    tw_dtype dtype = plain_dtype(values->dtype);
    if (params->mode != TW_SCATTER_REPLACE)
        dtype = tw_dtype_is_float(dtype) ? TW_FLOAT32 : TW_INT64;
    tw_view result = outputs[0];
    if (result.dtype != dtype || tw_view_is_tiled(&result))
        result = tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){dtype, result.shape});
    tw_view updates = stage_plain(schedule, &args->inputs[UPDATES], dtype);
    tw_view index = stage_plain(schedule, &args->inputs[INDEX], TW_INT64);
    tw_schedule_copy(schedule, values, &result);

    tw_view operands[] = {tw_view_broadcast(&index, &updates.shape), updates, result};
    int64_t axis = params->index.axis;
    scatter_state state = {.axis = axis_of(&params->index, &result),
                           .count = updates.shape.dims[axis],
                           .index_stride = operands[0].strides[axis],
                           .update_stride = updates.strides[axis],
                           .mode = params->mode,
                           .is_one_list = true};
    for (int64_t i = 0; i < updates.shape.rank; i++)
        state.is_one_list &= i == axis || operands[0].strides[i] == 0;
    tw_view starts[3];
    for (int v = 0; v < 3; v++) {
        starts[v] = operands[v];
        starts[v].shape = updates.shape;
        starts[v].shape.dims[axis] = tw_min(state.count, 1);
    }
    /* Lines that lie side by side share cache lines, and are better done together. */
    state.walk = tw_walk_plan(starts, 3, state.axis.stride == 1 ? 4 : 256);
    tw_task task = {
        .def = &scatter_task,
        .items = state.walk.block_count,
        .state = &state,
        .state_size = sizeof state,
        .operands = operands,
        .input_count = 2,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
    tw_stage_finish(schedule, &result, outputs);
}

const tw_op_def tw_op_scatter = {
    .name = "scatter",
    .params_size = sizeof(tw_scatter_params),
    .min_inputs = 3,
    .max_inputs = 3,
    .output_count = 1,
    .writes_in_order = true,
    .infer = scatter_infer,
    .plan = scatter_plan,
};
