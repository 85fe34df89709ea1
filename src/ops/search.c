#include "ops/search.h"

#include "base/error.h"
#include "ops/staging.h"
#include "ops/walk.h"

typedef struct search_state {
    tw_walk walk;
    int64_t length, counts_equal;
} search_state;

static inline bool comes_before(const search_state *state, tw_domain domain, const void *rows,
                                int64_t at, const void *values, int64_t i)
{
    if (domain == TW_INTS) {
        int64_t entry = ((const int64_t *)rows)[at], value = ((const int64_t *)values)[i];
        return state->counts_equal ? entry <= value : entry < value;
    }
    float entry = ((const float *)rows)[at], value = ((const float *)values)[i];
    return state->counts_equal ? !(entry > value) : !(entry >= value);
}

/* The operands are the start of each value's row, the values, and the result. */
static void search_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const search_state *state = call->state;
    tw_domain domain = call->inputs[0].dtype == TW_INT64 ? TW_INTS : TW_FLOATS;
    int64_t *found = (int64_t *)call->scratch + TW_BLOCK_VALUES;
    for (int64_t item = begin; item < end; item++) {
        tw_block blocks[3];
        tw_walk_blocks(&state->walk, call->inputs, item, blocks);
        const void *values = tw_block_read(&call->inputs[1], &blocks[1], domain, call->scratch);
        tw_block rows = blocks[0];
        for (int64_t i = 0; i < rows.rows * rows.columns; i++) {
            int64_t row = rows.at + i / rows.columns * rows.row_step + i % rows.columns * rows.step;
            int64_t low = 0, high = state->length;
            while (low < high) {
                int64_t middle = low + (high - low) / 2;
                if (comes_before(state, domain, call->inputs[0].data, row + middle, values, i))
                    low = middle + 1;
                else
                    high = middle;
            }
            found[i] = low;
        }
        tw_block_write(call->outputs, &blocks[2], TW_INTS, found);
    }
}

static const tw_task_def search_task = {"search", search_blocks};

static tw_status search_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    tw_type rows = tw_view_type(&args->inputs[0]), values = tw_view_type(&args->inputs[1]);
    if (rows.shape.rank != 2 || values.shape.rank != 2 || rows.dtype != values.dtype ||
        rows.shape.dims[0] != values.shape.dims[0])
        return tw_fail(err, TW_ERR_INVALID, "%s cannot be looked up in %s",
                       tw_type_text(&values).text, tw_type_text(&rows).text);
    outputs[0] = (tw_type){TW_INT64, values.shape};
    return TW_OK;
}

static void search_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_view *given = &args->inputs[0];
    tw_type plain = {tw_dtype_is_float(given->dtype) ? TW_FLOAT32 : TW_INT64, given->shape};
    tw_view rows = *given;
    if (rows.dtype != plain.dtype || !tw_view_is_dense(&rows)) {
        rows = tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, plain);
        tw_schedule_copy(schedule, given, &rows);
    }
    rows.shape = outputs[0].shape;
    rows.strides[1] = 0;
    tw_view operands[] = {rows, args->inputs[1], outputs[0]};
    search_state state = {tw_walk_plan(operands, 3, TW_BLOCK_VALUES), given->shape.dims[1],
                          ((const tw_search_params *)args->params)->counts_equal};
    tw_task task = {
        .def = &search_task,
        .items = state.walk.block_count,
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = sizeof(int64_t) * 2 * TW_BLOCK_VALUES,
        .operands = operands,
        .input_count = 2,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_search = {
    .name = "search",
    .params_size = sizeof(tw_search_params),
    .min_inputs = 2,
    .max_inputs = 2,
    .output_count = 1,
    .infer = search_infer,
    .plan = search_plan,
};
