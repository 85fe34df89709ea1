#include "ops/random.h"

#include "base/error.h"
#include "ops/evaluator.h"
#include "ops/schedule.h"
#include "ops/walk.h"

#define DRAW_BYTES (TW_BLOCK_VALUES * sizeof(int64_t))

/* View 0 of the walk is dense, so that its offsets are positions. */
typedef struct random_state {
    tw_expr expr;
    tw_walk walk;
    uint64_t stream;
} random_state;

/* Output number `index` of SplitMix64 from the state `key`. */
static inline uint64_t split_mix(uint64_t key, int64_t index)
{
    uint64_t bits = key + ((uint64_t)index + 1) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

static void draw(uint64_t key, tw_block positions, bool as_ints, void *values)
{
    float *floats = values;
    uint64_t *ints = values;
    for (int64_t row = 0; row < positions.rows; row++) {
        int64_t index = positions.at + row * positions.row_step;
        if (as_ints)
            for (int64_t i = 0; i < positions.columns; i++, index += positions.step)
                *ints++ = split_mix(key, index);
        else
            for (int64_t i = 0; i < positions.columns; i++, index += positions.step)
                *floats++ = (float)(int32_t)(split_mix(key, index) >> 40) * 0x1p-24f;
    }
}

static void draw_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const random_state *state = call->state;
    tw_view views[TW_WALK_MAX_VIEWS];
    bool on_ints = state->expr.on_ints;
    views[0] = tw_view_dense(call->scratch,
                             (tw_type){on_ints ? TW_INT64 : TW_FLOAT32, TW_SHAPE(TW_BLOCK_VALUES)});
    /* Mixing keeps the streams of neighbouring seeds apart. */
    uint64_t key = split_mix(state->stream, (int64_t)call->seed);
    for (int i = 0; i < state->expr.input_count; i++)
        views[i + 1] = call->inputs[i];
    tw_evaluator evaluator;
    tw_evaluator_init(&evaluator, &state->expr, call->kernels, (char *)call->scratch + DRAW_BYTES,
                      state->walk.block_rows * state->walk.block_columns);
    for (int64_t index = begin; index < end; index++) {
        tw_block blocks[TW_WALK_MAX_VIEWS];
        tw_walk_blocks(&state->walk, views, index, blocks);
        draw(key, blocks[0], on_ints, call->scratch);
        blocks[0] = (tw_block){0, blocks[0].rows, blocks[0].columns, blocks[0].columns, 1};
        tw_evaluator_run(&evaluator, views, blocks);
    }
}

static const tw_task_def random_task = {"random", draw_blocks};

static tw_status random_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_random_params *params = args->params;
    const tw_expr *expr = &params->expr;
    TW_TRY(tw_expr_check(expr, err));
    TW_TRY(tw_shape_check(&params->shape, err));
    if (expr->step_count == 0 || expr->input_count != args->input_count + 1)
        return tw_fail(err, TW_ERR_INVALID, "the expression must take a draw and %d tensors",
                       args->input_count);
    for (int i = 0; i < args->input_count; i++) {
        const tw_view *input = &args->inputs[i];
        tw_shape both;
        if (expr->on_ints && tw_dtype_is_float(input->dtype))
            return tw_fail(err, TW_ERR_INVALID, "tensor %d must hold integers", i);
        if (!tw_view_is_present(input) ||
            !tw_shape_broadcast(&input->shape, &params->shape, &both) ||
            !tw_shape_equal(&both, &params->shape))
            return tw_fail(err, TW_ERR_INVALID, "tensor %d does not broadcast to %s", i,
                           tw_shape_text(&params->shape).text);
    }
    outputs[0] = (tw_type){(tw_dtype)params->dtype, params->shape};
    return TW_OK;
}

static void random_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_random_params *params = args->params;
    const tw_shape *shape = &outputs[0].shape;
    tw_view views[TW_WALK_MAX_VIEWS] = {tw_view_dense(NULL, (tw_type){TW_FLOAT32, *shape})};
    for (int i = 0; i < args->input_count; i++)
        views[i + 1] = tw_view_broadcast(&args->inputs[i], shape);
    views[args->input_count + 1] = outputs[0];

    random_state state = {params->expr, tw_walk_plan(views, args->input_count + 2, TW_BLOCK_VALUES),
                          params->seed + schedule->random_streams++};
    tw_task task = {
        .def = &random_task,
        .items = state.walk.block_count,
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = DRAW_BYTES + tw_evaluator_scratch_bytes(&params->expr),
        .operands = views + 1,
        .input_count = args->input_count,
        .output_count = 1,
        .overwritable = UINT32_MAX,
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_random = {
    .name = "random",
    .params_size = sizeof(tw_random_params),
    .max_inputs = TW_EXPR_MAX_INPUTS - 1,
    .output_count = 1,
    .is_random = true,
    .writes_in_order = true,
    .infer = random_infer,
    .plan = random_plan,
};
