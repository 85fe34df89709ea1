#include "ops/indexing.h"

#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/indexed_axis.h"
#include "ops/move.h"
#include "ops/staging.h"
#include "ops/walk.h"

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
    const tw_view *values = &call->inputs[VALUES], *result = call->outputs;
    bool is_plain =
        tw_can_move(values, result) && !tw_view_is_tiled(values) && !tw_view_is_tiled(result);
    int64_t size = tw_dtype_size(values->dtype);
    for (int64_t item = begin; item < end; item++) {
        tw_block blocks[3];
        tw_walk_blocks(&state->walk, call->inputs, item, blocks);
        const int64_t *index = (const int64_t *)call->inputs[INDEX].data + blocks[INDEX].at;
        for (int64_t row = 0; row < blocks[INDEX].rows; row++) {
            int64_t distance = 0;
            if (!follow(call, state->axis, index[row * blocks[INDEX].row_step], &distance))
                return;
            tw_block source = row_of(blocks[VALUES], row), target = row_of(blocks[2], row);
            source.at += distance;
            if (is_plain && source.step == 1 && target.step == 1)
                memcpy((char *)result->data + target.at * size,
                       (const char *)values->data + source.at * size,
                       (size_t)(source.columns * size));
            else
                tw_copy_block(values, &source, result, &target, call->scratch);
        }
    }
}

/* `size` is a constant after inlining. */
ALWAYS_INLINE bool pick(int64_t size, const tw_task_call *call, tw_block from, const int64_t *index,
                        char *to)
{
    indexed_axis axis = ((const gather_state *)call->state)->axis;
    const char *values = call->inputs[VALUES].data;
    for (int64_t row = 0; row < from.rows; row++) {
        int64_t at = from.at + row * from.row_step;
        for (int64_t i = 0; i < from.columns; i++, at += from.step, to += size) {
            int64_t distance = 0;
            if (!follow(call, axis, *index++, &distance))
                return false;
            memcpy(to, values + (at + distance) * size, (size_t)size);
        }
    }
    return true;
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
        if (!(size == 4   ? pick(4, call, from, index, picked.data)
              : size == 2 ? pick(2, call, from, index, picked.data)
              : size == 8 ? pick(8, call, from, index, picked.data)
                          : pick(1, call, from, index, picked.data)))
            return;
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
