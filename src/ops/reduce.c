/* Sums, means, products and extremes over any set of axes. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/staging.h"
#include "ops/walk.h"

enum {
    LANES = TW_BLOCK_VALUES, /* values combined at a time */
    STRETCH = 64,            /* steps in one subtotal; two levels keep long float sums accurate */
    FEW_ITEMS = 32,          /* with fewer than this, a long reduction is cut into parts */
    PART_VALUES = 1 << 16,   /* the least that is worth a part */
    ITEM_VALUES = 1 << 13,   /* short reductions share an item until it reads this many */
    SHORTEST_ROW = 16,       /* that is worth a kernel's call */
};

/* An item is a block of results. With `across` set, a step is a block of the reduced axes, which
 * is read for one result after the other. Otherwise it is one position, read for all together. */
typedef struct reduce_state {
    tw_walk kept, reduced;
    tw_view positions; /* the reduced axes alone */
    int64_t fn, domain, across, is_centred;
    int64_t steps, parts, part_step; /* parts lie `part_step` apart in the output */
    double divisor;
} reduce_state;

typedef union lanes {
    float floats[LANES];
    int64_t ints[LANES];
} lanes;

typedef struct accumulator {
    lanes total, subtotal, terms, buffer, unpacked_centres;
    const float *centres; /* NULL if there are none */
} accumulator;

static void reset(const reduce_state *state, lanes *values, int64_t count)
{
    static const struct {
        float real;
        int64_t integer;
    } identities[TW_FN_COUNT] = {
        [TW_FN_MUL] = {1, 1},
        [TW_FN_MAXIMUM] = {-INFINITY, INT64_MIN},
        [TW_FN_MINIMUM] = {INFINITY, INT64_MAX},
    };
    if (state->domain == TW_INTS)
        for (int64_t i = 0; i < count; i++)
            values->ints[i] = identities[state->fn].integer;
    else
        for (int64_t i = 0; i < count; i++)
            values->floats[i] = identities[state->fn].real;
}

static void combine(const tw_task_call *call, int64_t count, lanes *into, const void *values)
{
    const reduce_state *state = call->state;
    const tw_function *function = &call->kernels->functions[state->fn];
    (state->domain == TW_INTS ? function->ints : function->floats)(
        count, (const void *[]){into, values, into}, into);
}

static bool lies_as_floats(const tw_view *view, const tw_block *block)
{
    return view->dtype == TW_FLOAT32 && !tw_view_is_tiled(view) && block->step == 1;
}

/* Combines up to `most` positions from `first` on into sums->subtotal, and gives their number. */
static int64_t step_down(const tw_task_call *call, tw_block block, int64_t first, int64_t most,
                         accumulator *sums)
{
    const reduce_state *state = call->state;
    const tw_view *input = &call->inputs[0], *positions = &state->positions;
    int64_t width = block.rows * block.columns, last = positions->shape.rank - 1, count = 1;
    block.at += tw_view_locate(positions, last + 1, first);
    bool in_place = block.rows == 1 && lies_as_floats(input, &block);
    if (block.rows == 1 && most > 1) {
        count = tw_min(most, positions->shape.dims[last] - first % positions->shape.dims[last]);
        block.rows = count = in_place ? count : tw_min(count, LANES / width);
        block.row_step = positions->strides[last];
    }
    const void *values = in_place ? (const float *)input->data + block.at
                                  : tw_block_read(input, &block, state->domain, &sums->buffer);
    if (state->domain == TW_INTS)
        for (int64_t i = 0; i < count; i++)
            combine(call, width, &sums->subtotal, (const int64_t *)values + i * width);
    else
        call->kernels->fold_rows(
            &(tw_fold){{values, count, in_place ? block.row_step : width, width},
                       (tw_fn)state->fn,
                       true,
                       sums->centres,
                       sums->subtotal.floats});
    return count;
}

/* Halves the values until one is left. */
static int64_t fold_ints(const tw_task_call *call, const int64_t *values, int64_t count,
                         lanes *room)
{
    memmove(room, values, (size_t)count * sizeof *values);
    for (; count > 1; count -= count / 2)
        combine(call, count / 2, room, room->ints + count - count / 2);
    return room->ints[0];
}

/* Combines block number `step` of the reduced axes into sums->subtotal. */
static void step_across(const tw_task_call *call, tw_block kept, int64_t step, accumulator *sums)
{
    const reduce_state *state = call->state;
    const tw_view *input = &call->inputs[0];
    tw_block first;
    tw_walk_blocks(&state->reduced, &state->positions, step, &first);
    bool in_place = first.rows == 1 && lies_as_floats(input, &first);
    int64_t length = first.rows * first.columns, count = in_place ? kept.columns : 1;
    for (int64_t i = 0; i < kept.rows * kept.columns; i += count) {
        tw_block block = first;
        block.at += kept.at + i / kept.columns * kept.row_step + i % kept.columns * kept.step;
        const void *values = in_place ? (const float *)input->data + block.at
                                      : tw_block_read(input, &block, state->domain, &sums->buffer);
        if (state->domain == TW_INTS)
            sums->terms.ints[i] = fold_ints(call, values, length, &sums->buffer);
        else
            call->kernels->fold_rows(&(tw_fold){{values, count, kept.step, length},
                                                (tw_fn)state->fn,
                                                false,
                                                sums->centres ? sums->centres + i : NULL,
                                                sums->terms.floats + i});
    }
    combine(call, kept.rows * kept.columns, &sums->subtotal, &sums->terms);
}

/* Combines steps first to end of a block of results into sums->total. */
static void accumulate(const tw_task_call *call, tw_block kept, int64_t first, int64_t end,
                       accumulator *sums)
{
    const reduce_state *state = call->state;
    int64_t width = kept.rows * kept.columns;
    reset(state, &sums->total, width);
    for (int64_t step = first; step < end;) {
        reset(state, &sums->subtotal, width);
        for (int64_t stop = tw_min(end, step + STRETCH); step < stop;) {
            if (state->across)
                step_across(call, kept, step++, sums);
            else
                step += step_down(call, kept, step, stop - step, sums);
        }
        combine(call, width, &sums->total, &sums->subtotal);
    }
}

static void reduce_items(const tw_task_call *call, int64_t begin, int64_t end)
{
    const reduce_state *state = call->state;
    accumulator *sums = call->scratch;
    for (int64_t item = begin; item < end; item++) {
        int64_t part = item / state->kept.block_count;
        tw_block blocks[3], *target = &blocks[1 + state->is_centred];
        tw_walk_blocks(&state->kept, call->inputs, item % state->kept.block_count, blocks);
        int64_t results = blocks[0].rows * blocks[0].columns;
        sums->centres = state->is_centred ? tw_block_read(&call->inputs[1], &blocks[1], TW_FLOATS,
                                                          &sums->unpacked_centres)
                                          : NULL;
        accumulate(call, blocks[0], state->steps * part / state->parts,
                   state->steps * (part + 1) / state->parts, sums);
        if (state->divisor != 1)
            for (int64_t i = 0; i < results; i++)
                sums->total.floats[i] /= (float)state->divisor;
        target->at += part * state->part_step;
        tw_block_write(&call->outputs[0], target, state->domain, &sums->total);
    }
}

static const tw_task_def reduce_task = {"reduce", reduce_items};

static bool is_reduced(int32_t axes, int64_t axis)
{
    return axes >> axis & 1;
}

static tw_status reduce_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_reduce_params *params = args->params;
    const tw_shape *shape = &args->inputs[0].shape;
    bool is_extreme = params->fn == TW_FN_MAXIMUM || params->fn == TW_FN_MINIMUM;
    if (!is_extreme && params->fn != TW_FN_ADD && params->fn != TW_FN_MUL)
        return tw_fail(err, TW_ERR_INVALID, "only add, mul, maximum and minimum can reduce");
    if (params->axes < 0 || params->axes >> shape->rank)
        return tw_fail(err, TW_ERR_INVALID, "an axis is outside shape %s",
                       tw_shape_text(shape).text);
    if (params->mean)
        TW_TRY(tw_op_check_float("result of a mean", params->dtype, err));
    outputs[0] = (tw_type){params->dtype, *shape};
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        if (!is_reduced(params->axes, axis))
            continue;
        if (is_extreme && shape->dims[axis] == 0)
            return tw_fail(err, TW_ERR_INVALID, "axis %d of %s is empty and has no %s", (int)axis,
                           tw_shape_text(shape).text, tw_function_of(params->fn)->name);
        outputs[0].shape.dims[axis] = 1;
    }
    if (args->input_count == 1)
        return TW_OK;
    if (!tw_view_is_present(&args->inputs[1]) ||
        !tw_shape_equal(&args->inputs[1].shape, &outputs[0].shape))
        return tw_fail(err, TW_ERR_INVALID, "the centres must have the shape of the result, %s",
                       tw_shape_text(&outputs[0].shape).text);
    if (params->fn != TW_FN_ADD)
        return tw_fail(err, TW_ERR_INVALID, "squared distances can only be added");
    return tw_op_check_float("result of squared distances", params->dtype, err);
}

/* Reads along whichever axis lies closest in memory, if it is long enough to fill vectors. */
static bool should_read_across(const tw_view *input, int32_t axes, int64_t results)
{
    int64_t closest = -1;
    for (int64_t axis = 0; axis < input->shape.rank; axis++)
        if (input->shape.dims[axis] > 1 &&
            (closest < 0 || input->strides[axis] < input->strides[closest]))
            closest = axis;
    int64_t each = tw_shape_count(&input->shape) / results;
    return closest >= 0 && each >= SHORTEST_ROW && (is_reduced(axes, closest) || results < 8);
}

/* Fills in the walks and the steps. `input` is followed by the centres, if there are any. */
static void plan_steps(reduce_state *state, const tw_view *input, int32_t axes,
                       const tw_view *output)
{
    tw_view starts = *input;
    starts.shape = output->shape;
    state->positions = (tw_view){0};
    for (int64_t axis = 0; axis < input->shape.rank; axis++) {
        if (!is_reduced(axes, axis))
            continue;
        state->positions.strides[state->positions.shape.rank] = input->strides[axis];
        state->positions.shape.dims[state->positions.shape.rank++] = input->shape.dims[axis];
    }
    state->steps = tw_shape_count(&state->positions.shape);
    tw_view_reshape(&state->positions, &TW_SHAPE(state->steps), &state->positions);
    state->across = should_read_across(input, axes, tw_shape_count(&output->shape));
    tw_view kept[] = {starts, state->is_centred ? input[1] : *output, *output};
    int count = 2 + (int)state->is_centred;
    state->kept = tw_walk_plan(
        kept, count, state->across ? tw_clamp(ITEM_VALUES / state->steps, 1, LANES) : LANES);
    /* A block of one row can be read with the next positions as further rows. */
    if (!state->across && state->kept.block_rows > 1 && state->kept.block_columns >= SHORTEST_ROW)
        state->kept = tw_walk_plan(kept, count, state->kept.block_columns);
    if (state->across) {
        state->reduced = tw_walk_plan(&state->positions, 1, LANES);
        state->steps = state->reduced.block_count;
    }
    state->parts = 1;
    state->part_step = 0;
}

static void add_task(tw_schedule *schedule, const reduce_state *state, const tw_view *input,
                     const tw_view *output)
{
    tw_task task = {
        .def = &reduce_task,
        .items = state->parts * state->kept.block_count,
        .state = state,
        .state_size = sizeof *state,
        .scratch_bytes = sizeof(accumulator),
        .operands = (tw_view[]){*input, state->is_centred ? input[1] : *output, *output},
        .input_count = 1 + (int)state->is_centred,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
}

static void reduce_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_reduce_params *params = args->params;
    const tw_view *input = &args->inputs[0], *output = &outputs[0];
    bool on_floats = tw_dtype_is_float(input->dtype) || tw_dtype_is_float(params->dtype);
    int64_t results = tw_shape_count(&output->shape),
            each = tw_shape_count(&input->shape) / results;
    reduce_state state = {.fn = params->fn,
                          .domain = on_floats ? TW_FLOATS : TW_INTS,
                          .is_centred = args->input_count > 1,
                          .divisor = 1};
    plan_steps(&state, input, params->axes, output);

    /* The number of parts follows from the shapes alone, so the threads do not change the sum. */
    int64_t parts = tw_min(FEW_ITEMS / state.kept.block_count,
                           each * state.kept.block_rows * state.kept.block_columns / PART_VALUES);
    tw_view partial;
    if (parts > 1) {
        /* Part p lies at index p of the first reduced axis. */
        int axis = __builtin_ctz((unsigned)params->axes);
        tw_type type = {on_floats ? TW_FLOAT32 : TW_INT64, output->shape};
        type.shape.dims[axis] = parts;
        partial = tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, type);
        tw_view first_part = tw_view_slice(&partial, axis, 0, 1, 1);
        plan_steps(&state, input, params->axes, &first_part);
        state.parts = parts;
        state.part_step = partial.strides[axis];
        add_task(schedule, &state, input, &partial);
        input = &partial;
        state.is_centred = false;
        plan_steps(&state, input, params->axes, output);
    }
    state.divisor = params->mean ? (double)each : 1;
    add_task(schedule, &state, input, output);
}

static void reduce_move_axes(void *params, const int64_t *new_axis, int64_t rank)
{
    tw_reduce_params *reduce = params;
    int32_t moved = 0;
    for (int64_t axis = 0; axis < rank; axis++)
        moved |= is_reduced(reduce->axes, axis) << new_axis[axis];
    reduce->axes = moved;
}

const tw_op_def tw_op_reduce = {
    .name = "reduce",
    .params_size = sizeof(tw_reduce_params),
    .min_inputs = 1,
    .max_inputs = 2,
    .output_count = 1,
    .infer = reduce_infer,
    .plan = reduce_plan,
    .move_axes = reduce_move_axes,
};
