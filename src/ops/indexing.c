#include "ops/indexing.h"

#include <stdatomic.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/move.h"
#include "ops/staging.h"
#include "ops/walk.h"

enum {
    VALUES,
    INDEX,
    UPDATES,
};

/* The indexed axis of the values. */
typedef struct indexed_axis {
    int64_t size, stride, counts_back;
} indexed_axis;

static indexed_axis axis_of(const tw_index_params *params, const tw_view *values)
{
    return (indexed_axis){values->shape.dims[params->axis], values->strides[params->axis],
                          params->counts_back};
}

/* How far along the axis `index` leads; -1 once it has failed the run. */
static inline int64_t follow(const tw_task_call *call, indexed_axis axis, int64_t index)
{
    index += index < 0 && axis.counts_back ? axis.size : 0;
    if (index >= 0 && index < axis.size)
        return index * axis.stride;
    atomic_store(call->failure, "an index is out of range for the dimension that it indexes");
    return -1;
}

static tw_status check_index(const tw_op_args *args, tw_error *err)
{
    const tw_index_params *params = args->params;
    tw_dtype dtype = args->inputs[INDEX].dtype;
    if (tw_dtype_is_float(dtype))
        return tw_fail(err, TW_ERR_INVALID, "the index is %s; cast it to an integer type",
                       tw_dtype_name(dtype));
    return tw_op_check_axis(params->axis, &args->inputs[VALUES].shape, err);
}

static tw_status check_fits(const tw_op_args *args, int input, tw_error *err)
{
    const tw_shape *whole = &args->inputs[VALUES].shape, *part = &args->inputs[input].shape;
    int64_t axis = ((const tw_index_params *)args->params)->axis;
    bool fits = part->rank == whole->rank;
    for (int64_t i = 0; i < whole->rank && fits; i++)
        fits = i == axis || part->dims[i] <= whole->dims[i];
    if (!fits)
        return tw_fail(err, TW_ERR_INVALID,
                       "%s cannot index %s: it must have the same rank, and be no larger except "
                       "along axis %d",
                       tw_shape_text(part).text, tw_shape_text(whole).text, (int)axis);
    return TW_OK;
}

static tw_dtype plain_dtype(tw_dtype dtype)
{
    return tw_dtype_is_block(dtype) ? TW_FLOAT32 : dtype;
}

/* The same values, row-major and in `dtype`. What is broadcast stays so. */
static tw_view stage_plain(tw_schedule *schedule, const tw_view *view, tw_dtype dtype)
{
    if (view->dtype == dtype && !tw_view_is_tiled(view))
        return *view;
    tw_view distinct = *view;
    for (int64_t axis = 0; axis < view->shape.rank; axis++)
        if (view->strides[axis] == 0)
            distinct.shape.dims[axis] = tw_min(view->shape.dims[axis], 1);
    tw_view copy =
        tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){dtype, distinct.shape});
    tw_schedule_copy(schedule, &distinct, &copy);
    return tw_view_broadcast(&copy, &view->shape);
}

static inline void move_element(int64_t size, char *to, const char *from)
{
    if (size == 4)
        memcpy(to, from, 4);
    else if (size == 2)
        memcpy(to, from, 2);
    else if (size == 8)
        memcpy(to, from, 8);
    else
        *to = *from;
}

/* Gathering. Its operands are the values where the index is zero, the index, and the result. */

typedef struct gather_state {
    tw_walk walk;
    indexed_axis axis;
} gather_state;

static tw_block row_of(tw_block block, int64_t row)
{
    return (tw_block){block.at + row * block.row_step, 1, 0, block.columns, block.step};
}

/* One index serves a whole row, which is read where it lies: a table is never copied. */
static void gather_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const gather_state *state = call->state;
    for (int64_t item = begin; item < end; item++) {
        tw_block blocks[3];
        tw_walk_blocks(&state->walk, call->inputs, item, blocks);
        const int64_t *index = (const int64_t *)call->inputs[INDEX].data + blocks[INDEX].at;
        for (int64_t row = 0; row < blocks[INDEX].rows; row++) {
            int64_t distance = follow(call, state->axis, index[row * blocks[INDEX].row_step]);
            if (distance < 0)
                return;
            tw_block source = row_of(blocks[VALUES], row), target = row_of(blocks[2], row);
            source.at += distance;
            tw_copy_block(&call->inputs[VALUES], &source, call->outputs, &target, call->scratch);
        }
    }
}

static void gather_elements(const tw_task_call *call, int64_t begin, int64_t end)
{
    const gather_state *state = call->state;
    const tw_view *values = &call->inputs[VALUES];
    int64_t size = tw_dtype_size(values->dtype);
    tw_view picked = {(char *)call->scratch + TW_COPY_SCRATCH_BYTES, .dtype = values->dtype};
    for (int64_t item = begin; item < end; item++) {
        tw_block blocks[3];
        tw_walk_blocks(&state->walk, call->inputs, item, blocks);
        tw_block from = blocks[VALUES];
        const int64_t *index =
            tw_block_read(&call->inputs[INDEX], &blocks[INDEX], TW_INTS, call->scratch);
        char *to = picked.data;
        for (int64_t row = 0; row < from.rows; row++) {
            for (int64_t i = 0; i < from.columns; i++, to += size) {
                int64_t distance = follow(call, state->axis, *index++);
                if (distance < 0)
                    return;
                int64_t at = from.at + row * from.row_step + i * from.step + distance;
                move_element(size, to, (const char *)values->data + at * size);
            }
        }
        tw_block dense = {0, from.rows, from.columns, from.columns, 1};
        tw_copy_block(&picked, &dense, call->outputs, &blocks[2], call->scratch);
    }
}

static const tw_task_def gather_rows_task = {"gather rows", gather_rows};
static const tw_task_def gather_elements_task = {"gather", gather_elements};

/* Lays the axes of the values against those of the result, of which `count` replace `axis`. */
static tw_view at_index_zero(const tw_view *values, int64_t axis, int64_t count,
                             const tw_shape *shape)
{
    tw_view view = *values;
    view.shape = *shape;
    for (int64_t i = axis; i < shape->rank; i++)
        view.strides[i] = i < axis + count ? 0 : values->strides[i - count + 1];
    return view;
}

/* `index` has the shape of the result. */
static void schedule_gather(tw_schedule *schedule, const tw_op_args *args, const tw_view *index,
                            const tw_view *result)
{
    const tw_index_params *params = args->params;
    tw_view values = args->inputs[VALUES];
    int64_t count = result->shape.rank - values.shape.rank + 1;
    tw_view operands[] = {at_index_zero(&values, params->axis, count, &result->shape), *index,
                          *result};
    tw_walk walk = tw_walk_plan(operands, 3, TW_BLOCK_VALUES);
    bool by_rows = walk.strides[INDEX][walk.rank - 1] == 0;
    if (by_rows) {
        operands[INDEX] = stage_plain(schedule, index, TW_INT64);
    } else {
        values = stage_plain(schedule, &values, plain_dtype(values.dtype));
        operands[VALUES] = at_index_zero(&values, params->axis, count, &result->shape);
    }
    gather_state state = {tw_walk_plan(operands, 3, TW_BLOCK_VALUES), axis_of(params, &values)};
    tw_task task = {
        .def = by_rows ? &gather_rows_task : &gather_elements_task,
        .items = state.walk.block_count,
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = 2 * TW_COPY_SCRATCH_BYTES,
        .operands = operands,
        .input_count = 2,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
}

static tw_status gather_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    TW_TRY(check_index(args, err));
    outputs[0] = (tw_type){args->inputs[VALUES].dtype, args->inputs[INDEX].shape};
    return check_fits(args, INDEX, err);
}

static void gather_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    schedule_gather(schedule, args, &args->inputs[INDEX], outputs);
}

const tw_op_def tw_op_gather = {
    .name = "gather",
    .params_size = sizeof(tw_index_params),
    .min_inputs = 2,
    .max_inputs = 2,
    .output_count = 1,
    .writes_in_order = true,
    .infer = gather_infer,
    .plan = gather_plan,
};

static tw_status index_select_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    TW_TRY(check_index(args, err));
    const tw_shape *values = &args->inputs[VALUES].shape, *index = &args->inputs[INDEX].shape;
    if (values->rank + index->rank - 1 > TW_MAX_RANK)
        return tw_fail(err, TW_ERR_INVALID, "the result would have more than %d dimensions",
                       TW_MAX_RANK);
    int64_t axis = ((const tw_index_params *)args->params)->axis;
    tw_shape shape = {values->rank + index->rank - 1};
    for (int64_t i = 0; i < shape.rank; i++)
        shape.dims[i] = i < axis                 ? values->dims[i]
                        : i < axis + index->rank ? index->dims[i - axis]
                                                 : values->dims[i - index->rank + 1];
    outputs[0] = (tw_type){args->inputs[VALUES].dtype, shape};
    return TW_OK;
}

static void index_select_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_view *given = &args->inputs[INDEX];
    int64_t axis = ((const tw_index_params *)args->params)->axis;
    tw_view index = *given;
    index.shape = outputs[0].shape;
    for (int64_t i = 0; i < index.shape.rank; i++)
        index.strides[i] = i >= axis && i < axis + given->shape.rank ? given->strides[i - axis] : 0;
    schedule_gather(schedule, args, &index, outputs);
}

const tw_op_def tw_op_index_select = {
    .name = "index_select",
    .params_size = sizeof(tw_index_params),
    .min_inputs = 2,
    .max_inputs = 2,
    .output_count = 1,
    .writes_in_order = true,
    .infer = index_select_infer,
    .plan = index_select_plan,
};

/* Scattering. An item is a block of lines along the axis, so no two threads write to one place.
 * The operands are the index, the updates and the result, each at the start of its lines. */

typedef struct scatter_state {
    tw_walk walk;
    indexed_axis axis;
    int64_t count, index_stride, update_stride, adds;
} scatter_state;

static inline void update(tw_dtype dtype, int64_t size, bool adds, void *to, const void *from)
{
    if (!adds)
        move_element(size, to, from);
    else if (dtype == TW_FLOAT32)
        *(float *)to += *(const float *)from;
    else
        *(uint64_t *)to += *(const uint64_t *)from;
}

static bool scatter_line(const tw_task_call *call, const int64_t *at, const int64_t *steps,
                         int64_t count)
{
    const scatter_state *state = call->state;
    indexed_axis axis = state->axis;
    tw_dtype dtype = call->outputs[0].dtype;
    int64_t size = tw_dtype_size(dtype);
    bool adds = state->adds;
    const int64_t *index = (const int64_t *)call->inputs[0].data + at[0];
    const char *from = (const char *)call->inputs[1].data + at[1] * size;
    char *to = (char *)call->outputs[0].data + at[2] * size;
    for (int64_t i = 0; i < count; i++) {
        int64_t distance = follow(call, axis, index[i * steps[0]]);
        if (distance < 0)
            return false;
        update(dtype, size, adds, to + (i * steps[2] + distance) * size,
               from + i * steps[1] * size);
    }
    return true;
}

static void scatter_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const scatter_state *state = call->state;
    int64_t along[] = {state->index_stride, state->update_stride, 0};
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
    if (params->adds)
        dtype = tw_dtype_is_float(dtype) ? TW_FLOAT32 : TW_INT64;
    tw_view result = outputs[0];
    if (result.dtype != dtype || tw_view_is_tiled(&result))
        result = tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){dtype, result.shape});
    tw_schedule_copy(schedule, values, &result);

    tw_view updates = stage_plain(schedule, &args->inputs[UPDATES], dtype);
    tw_view index = stage_plain(schedule, &args->inputs[INDEX], TW_INT64);
    tw_view operands[] = {tw_view_broadcast(&index, &updates.shape), updates, result};
    int64_t axis = params->index.axis;
    scatter_state state = {.axis = axis_of(&params->index, &result),
                           .count = updates.shape.dims[axis],
                           .index_stride = operands[0].strides[axis],
                           .update_stride = updates.strides[axis],
                           .adds = params->adds};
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

static void list_nonzero(const tw_task_call *call, int64_t begin, int64_t end)
{
    (void)begin, (void)end;
    const float *values = tw_view_floats(&call->inputs[0]);
    int64_t *found = call->outputs[1].data, size = call->inputs[0].shape.dims[0], count = 0;
    memset(found, 0, (size_t)size * sizeof *found);
    for (int64_t i = 0; i < size; i++)
        if (values[i] != 0)
            found[count++] = i;
    *(int64_t *)call->outputs[0].data = count;
}

static const tw_task_def nonzero_task = {"nonzero", list_nonzero};

static tw_status nonzero_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_shape *shape = &args->inputs[0].shape;
    if (shape->rank != 1)
        return tw_fail(err, TW_ERR_INVALID, "%s is not of rank 1", tw_shape_text(shape).text);
    outputs[0] = (tw_type){TW_INT64};
    outputs[1] = (tw_type){TW_INT64, *shape};
    return TW_OK;
}

static void nonzero_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_view operands[3] = {tw_stage_input(schedule, args->inputs, args->inputs[0].shape)};
    for (int i = 0; i < 2; i++)
        operands[i + 1] = tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY,
                                             (tw_type){TW_INT64, outputs[i].shape});
    tw_task task = {&nonzero_task, 1, .operands = operands, .input_count = 1, .output_count = 2};
    tw_schedule_add(schedule, &task);
    for (int i = 0; i < 2; i++)
        tw_schedule_copy(schedule, &operands[i + 1], &outputs[i]);
}

const tw_op_def tw_op_nonzero = {
    .name = "nonzero",
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 2,
    .infer = nonzero_infer,
    .plan = nonzero_plan,
};
