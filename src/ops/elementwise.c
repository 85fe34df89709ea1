#include "base/error.h"
#include "ops/bands.h"
#include "ops/elementwise_tiles.h"
#include "ops/evaluator.h"
#include "ops/staging.h"
#include "ops/walk.h"

typedef struct elementwise_state {
    tw_expr expr;
    tw_walk walk;
} elementwise_state;

static void evaluate_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const elementwise_state *state = call->state;
    tw_evaluator evaluator;
    tw_evaluator_init(&evaluator, &state->expr, call->kernels, call->scratch,
                      state->walk.block_rows * state->walk.block_columns);
    const void *inputs[TW_EXPR_MAX_INPUTS] = {0};
    tw_block held[TW_EXPR_MAX_INPUTS] = {0};
    int count = state->expr.input_count;
    for (int64_t index = begin; index < end; index++) {
        tw_block blocks[TW_WALK_MAX_VIEWS];
        tw_walk_blocks(&state->walk, call->inputs, index, blocks);
        for (int i = 0; i < count; i++) {
            /* A broadcast operand often has the same block as before. */
            if (blocks[i].at == held[i].at && blocks[i].rows <= held[i].rows &&
                blocks[i].columns == held[i].columns)
                continue;
            inputs[i] = tw_evaluator_read(&evaluator, i, &call->inputs[i], &blocks[i]);
            held[i] = blocks[i];
        }
        tw_evaluator_write(&evaluator, inputs, call->outputs, &blocks[count]);
    }
}

static void evaluate_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    elementwise_state state = {((const elementwise_state *)call->state)->expr};
    int count = state.expr.input_count;
    int64_t height = call->outputs[0].shape.dims[1];
    tw_view views[TW_WALK_MAX_VIEWS];
    for (int i = 0; i <= count; i++) {
        views[i] =
            tw_view_slice(i < count ? &call->inputs[i] : call->outputs, 0, begin / height, 1, 1);
        views[i] = tw_view_slice(&views[i], 1, begin % height, end - begin, 1);
    }
    state.walk = tw_walk_plan(views, count + 1, TW_BLOCK_VALUES);
    tw_task_call part = *call;
    part.inputs = views;
    part.outputs = views + count;
    part.state = &state;
    evaluate_blocks(&part, 0, state.walk.block_count);
}

static const tw_task_def elementwise_task = {"elementwise", evaluate_blocks,
                                             .run_rows = evaluate_rows};

static tw_status elementwise_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_elementwise_params *params = args->params;
    TW_TRY(tw_expr_check(&params->expr, err));
    if (params->expr.step_count == 0 || params->expr.input_count != args->input_count)
        return tw_fail(err, TW_ERR_INVALID, "the expression is empty or does not take %d tensors",
                       args->input_count);
    outputs[0] = (tw_type){.dtype = (tw_dtype)params->dtype};
    for (int i = 0; i < args->input_count; i++) {
        const tw_view *input = &args->inputs[i];
        if (!tw_view_is_present(input) || (params->expr.on_ints && tw_dtype_is_float(input->dtype)))
            return tw_fail(err, TW_ERR_INVALID, "tensor %d is %s, which the expression cannot read",
                           i, tw_dtype_name(input->dtype));
        if (!tw_shape_broadcast(&outputs[0].shape, &input->shape, &outputs[0].shape))
            return tw_fail(err, TW_ERR_INVALID, "shapes %s and %s do not broadcast",
                           tw_shape_text(&outputs[0].shape).text,
                           tw_shape_text(&input->shape).text);
    }
    return TW_OK;
}

static void elementwise_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_expr *expr = &((const tw_elementwise_params *)args->params)->expr;
    tw_view operands[TW_WALK_MAX_VIEWS];
    for (int i = 0; i < args->input_count; i++)
        operands[i] = tw_view_broadcast(&args->inputs[i], &outputs[0].shape);
    operands[args->input_count] = outputs[0];
    if (tw_schedule_on_tiles(schedule, expr, operands))
        return;
    elementwise_state state = {*expr,
                               tw_walk_plan(operands, args->input_count + 1, TW_BLOCK_VALUES)};
    tw_task task = {
        .def = &elementwise_task,
        .items = state.walk.block_count,
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = tw_evaluator_scratch_bytes(expr),
        .operands = operands,
        .input_count = args->input_count,
        .output_count = 1,
        .overwritable = UINT32_MAX,
    };
    if (schedule->keeps_constants)
        task.rows = tw_rows_under(&(tw_window){.size = {1, 1}, .stride = {1, 1}}, operands,
                                  args->input_count + 1);
    tw_schedule_add(schedule, &task);
}

void tw_schedule_fill(tw_schedule *schedule, tw_scalar value, const tw_view *to)
{
    tw_elementwise_params params = {.expr.on_ints = !tw_dtype_is_float(to->dtype)};
    tw_expr_apply(&params.expr, TW_FN_IDENTITY, tw_expr_constant(&params.expr, value), 0, 0);
    elementwise_plan(schedule, &(tw_op_args){.params = &params}, to);
}

const tw_op_def tw_op_elementwise = {
    .name = "elementwise",
    .params_size = sizeof(tw_elementwise_params),
    .max_inputs = TW_EXPR_MAX_INPUTS,
    .output_count = 1,
    .writes_in_order = true,
    .infer = elementwise_infer,
    .plan = elementwise_plan,
    .move_axes = tw_op_names_no_axis,
};
