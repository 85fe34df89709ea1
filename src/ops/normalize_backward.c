/* An item is a fixed run of rows, with sums of its own for the gradients of the weight and the
 * bias. A reduction adds those up, so the thread count changes no bit. */
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/lines.h"
#include "ops/normalize.h"
#include "ops/staging.h"

enum {
    LEAST_ROWS = 16, /* of a run that has sums */
    MOST_RUNS = 128,
};

typedef struct backward_state {
    int64_t rows, run_rows, has_sums;
} backward_state;

static const float *read_row(const tw_view *view, int64_t row, float *buffer)
{
    tw_block block = tw_lines_row(view, row);
    return tw_block_read(view, &block, TW_FLOATS, buffer);
}

static void differentiate_row(const tw_task_call *call, int64_t index, tw_normal_gradient *row)
{
    const tw_view *inputs = call->inputs, *output = &call->outputs[0];
    float *scratch = call->scratch;
    tw_block to = tw_lines_row(output, index);
    row->gradient = read_row(&inputs[TW_NORMALIZE_BACKWARD_GRADIENT], index, scratch);
    row->input = read_row(&inputs[TW_NORMALIZE_BACKWARD_INPUT], index, scratch + row->count);
    row->result = tw_block_target(output, &to, TW_FLOATS, scratch);
    row->statistics = (tw_row_statistics){
        row->removes_mean ? tw_view_floats(&inputs[TW_NORMALIZE_BACKWARD_MEAN])[index] : 0,
        tw_view_floats(&inputs[TW_NORMALIZE_BACKWARD_INVERSE_DEVIATION])[index]};
    call->kernels->normalize_backward(row);
    tw_block_write(output, &to, TW_FLOATS, row->result);
}

static void differentiate_runs(const tw_task_call *call, int64_t begin, int64_t end)
{
    const backward_state *state = call->state;
    const tw_view *weight = &call->inputs[TW_NORMALIZE_BACKWARD_WEIGHT];
    tw_normal_gradient row = {
        .count = tw_shape_back(&call->outputs[0].shape, -1),
        .weight = tw_view_is_present(weight) ? tw_view_floats(weight) : NULL,
        .removes_mean = tw_view_is_present(&call->inputs[TW_NORMALIZE_BACKWARD_MEAN]),
    };
    for (int64_t run = begin; run < end; run++) {
        if (state->has_sums) {
            row.weight_sums = tw_view_floats(&call->outputs[1]) + 2 * run * row.count;
            row.bias_sums = row.weight_sums + row.count;
            memset(row.weight_sums, 0, 2 * (size_t)row.count * sizeof(float));
        }
        int64_t first = run * state->run_rows;
        for (int64_t index = first; index < tw_min(first + state->run_rows, state->rows); index++)
            differentiate_row(call, index, &row);
    }
}

static const tw_task_def backward_task = {"normalize_backward", differentiate_runs};

static int64_t count_rows(const tw_shape *shape)
{
    tw_shape rows = *shape;
    rows.rank--;
    return tw_shape_count(&rows);
}

static tw_status input_gradient_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    static const char *const roles[] = {"gradient", "input", "deviation", "mean", "weight"};
    const tw_normalize_backward_params *params = args->params;
    const tw_shape *shape = &args->inputs[TW_NORMALIZE_BACKWARD_INPUT].shape;
    TW_TRY(tw_op_check_axis(shape->rank - 1, shape, err));
    for (int i = 0; i < args->input_count; i++) {
        const tw_view *operand = &args->inputs[i];
        if (!tw_view_is_present(operand))
            continue;
        TW_TRY(tw_op_check_float(roles[i], operand->dtype, err));
        int64_t count =
            i == TW_NORMALIZE_BACKWARD_WEIGHT ? tw_shape_back(shape, -1) : count_rows(shape);
        if (i <= TW_NORMALIZE_BACKWARD_INPUT ? !tw_shape_equal(&operand->shape, shape)
                                             : tw_shape_count(&operand->shape) != count)
            return tw_fail(err, TW_ERR_INVALID, "a %s of %s does not suit an input of %s", roles[i],
                           tw_shape_text(&operand->shape).text, tw_shape_text(shape).text);
    }
    outputs[0] = (tw_type){(tw_dtype)params->dtype, *shape};
    return tw_op_check_float("result", outputs[0].dtype, err);
}

static tw_status backward_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    TW_TRY(input_gradient_infer(args, outputs, err));
    outputs[1] = outputs[2] = (tw_type){TW_FLOAT32, TW_SHAPE(tw_shape_back(&outputs[0].shape, -1))};
    return TW_OK;
}

/* `sums` is NULL, or [runs, 2, width]. */
static void plan_runs(tw_schedule *schedule, const tw_op_args *args, const tw_view *result,
                      int64_t run_rows, const tw_view *sums)
{
    tw_view operands[TW_NORMALIZE_BACKWARD_INPUT_COUNT + 2] = {
        [TW_NORMALIZE_BACKWARD_INPUT_COUNT] = *result, sums ? *sums : (tw_view){0}};
    for (int i = 0; i < args->input_count; i++) {
        const tw_view *input = &args->inputs[i];
        operands[i] =
            i <= TW_NORMALIZE_BACKWARD_INPUT
                ? *input
                : tw_stage_input(schedule, input, TW_SHAPE(tw_shape_count(&input->shape)));
    }
    backward_state state = {count_rows(&result->shape), run_rows, sums != NULL};
    tw_task task = {
        .def = &backward_task,
        .items = tw_div_up(state.rows, run_rows),
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = 2 * (size_t)tw_shape_back(&result->shape, -1) * sizeof(float),
        .operands = operands,
        .input_count = TW_NORMALIZE_BACKWARD_INPUT_COUNT,
        .output_count = sums ? 2 : 1,
        .overwritable = 1 << TW_NORMALIZE_BACKWARD_GRADIENT | 1 << TW_NORMALIZE_BACKWARD_INPUT,
    };
    tw_schedule_add(schedule, &task);
}

static void input_gradient_plan(tw_schedule *schedule, const tw_op_args *args,
                                const tw_view *outputs)
{
    plan_runs(schedule, args, &outputs[0], 1, NULL);
}

static void backward_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    int64_t rows = count_rows(&outputs[0].shape), width = outputs[1].shape.dims[0];
    int64_t run_rows = tw_max(LEAST_ROWS, tw_div_up(rows, MOST_RUNS));
    tw_view sums = tw_schedule_floats(schedule, TW_SHAPE(tw_div_up(rows, run_rows), 2, width));
    plan_runs(schedule, args, &outputs[0], run_rows, &sums);
    tw_reduce_params over_runs = {.fn = TW_FN_ADD, .axes = 1, .dtype = TW_FLOAT32};
    for (int i = 0; i < 2; i++) {
        tw_view terms = tw_view_slice(&sums, 1, i, 1, 1),
                total = tw_split_axes(&outputs[1 + i], TW_SHAPE(1, 1, width));
        tw_schedule_op(schedule, &tw_op_reduce, &(tw_op_args){&over_runs, &terms, 1}, &total);
    }
}

const tw_op_def tw_op_normalize_input_gradient = {
    .name = "normalize_input_gradient",
    .params_size = sizeof(tw_normalize_backward_params),
    .min_inputs = TW_NORMALIZE_BACKWARD_MEAN,
    .max_inputs = TW_NORMALIZE_BACKWARD_INPUT_COUNT,
    .output_count = 1,
    .infer = input_gradient_infer,
    .plan = input_gradient_plan,
};

const tw_op_def tw_op_normalize_backward = {
    .name = "normalize_backward",
    .params_size = sizeof(tw_normalize_backward_params),
    .min_inputs = TW_NORMALIZE_BACKWARD_MEAN,
    .max_inputs = TW_NORMALIZE_BACKWARD_INPUT_COUNT,
    .output_count = 3,
    .first_result_only = &tw_op_normalize_input_gradient,
    .infer = backward_infer,
    .plan = backward_plan,
};
