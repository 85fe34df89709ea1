#include "ops/normalize.h"

#include "base/error.h"
#include "ops/lines.h"
#include "ops/staging.h"

static const float *read_row(const tw_view *view, int64_t row, float *buffer)
{
    if (!tw_view_is_present(view))
        return NULL;
    tw_block block = tw_lines_row(view, row);
    return tw_block_read(view, &block, TW_FLOATS, buffer);
}

static const float *staged_values(const tw_view *view)
{
    return tw_view_is_present(view) ? tw_view_floats(view) : NULL;
}

static void write_statistic(const tw_view *view, int64_t row, float value)
{
    tw_block block = tw_lines_row(view, row);
    tw_block_write(view, &block, TW_FLOATS, &value);
}

static void compute_rows(const tw_task_call *call, int64_t begin, int64_t end,
                         bool keeps_statistics)
{
    const tw_normalize_params *params = call->state;
    const tw_view *inputs = call->inputs, *output = &call->outputs[0];
    float *scratch = call->scratch;
    tw_normal_row row = {
        .count = tw_shape_back(&output->shape, -1),
        .weight = staged_values(&inputs[TW_NORMALIZE_WEIGHT]),
        .bias = staged_values(&inputs[TW_NORMALIZE_BIAS]),
        .epsilon = params->epsilon,
        .removes_mean = params->removes_mean,
    };
    for (int64_t index = begin; index < end; index++) {
        tw_block to = tw_lines_row(output, index);
        row.input = read_row(&inputs[TW_NORMALIZE_INPUT], index, scratch);
        row.residual = read_row(&inputs[TW_NORMALIZE_RESIDUAL], index, scratch + row.count);
        row.result = tw_block_target(output, &to, TW_FLOATS, scratch);
        tw_row_statistics statistics = call->kernels->normalize(&row);
        tw_block_write(output, &to, TW_FLOATS, row.result);
        if (keeps_statistics) {
            write_statistic(&call->outputs[1], index, statistics.mean);
            write_statistic(&call->outputs[2], index, statistics.inverse_deviation);
        }
    }
}

static void normalize_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    compute_rows(call, begin, end, false);
}

static void normalize_and_measure_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    compute_rows(call, begin, end, true);
}

static const tw_task_def normalize_task = {"normalize", normalize_rows};
static const tw_task_def measuring_task = {"normalize", normalize_and_measure_rows};

static tw_status normalize_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    static const char *const roles[] = {"input", "weight", "bias", "residual"};
    const tw_normalize_params *params = args->params;
    const tw_shape *shape = &args->inputs[0].shape;
    TW_TRY(tw_op_check_axis(shape->rank - 1, shape, err));
    for (int i = 0; i < args->input_count; i++) {
        const tw_view *operand = &args->inputs[i];
        if (!tw_view_is_present(operand))
            continue;
        TW_TRY(tw_op_check_float(roles[i], operand->dtype, err));
        bool is_row = i == TW_NORMALIZE_WEIGHT || i == TW_NORMALIZE_BIAS;
        if (is_row ? tw_shape_count(&operand->shape) != tw_shape_back(shape, -1)
                   : !tw_shape_equal(&operand->shape, shape))
            return tw_fail(err, TW_ERR_INVALID, "a %s of %s does not suit an input of %s", roles[i],
                           tw_shape_text(&operand->shape).text, tw_shape_text(shape).text);
    }
    outputs[0] = (tw_type){params->dtype, *shape};
    return tw_op_check_float("result", params->dtype, err);
}

static tw_status with_statistics_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    TW_TRY(normalize_infer(args, outputs, err));
    outputs[1] = (tw_type){TW_FLOAT32, outputs[0].shape};
    outputs[1].shape.dims[outputs[1].shape.rank - 1] = 1;
    outputs[2] = outputs[1];
    return TW_OK;
}

static void plan_rows(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs,
                      int output_count)
{
    int64_t width = tw_shape_back(&outputs[0].shape, -1);
    tw_view operands[TW_NORMALIZE_INPUT_COUNT + TW_MAX_OUTPUTS] = {0};
    for (int i = 0; i < output_count; i++)
        operands[TW_NORMALIZE_INPUT_COUNT + i] = outputs[i];
    for (int i = 0; i < args->input_count; i++)
        operands[i] = i == TW_NORMALIZE_WEIGHT || i == TW_NORMALIZE_BIAS
                          ? tw_stage_input(schedule, &args->inputs[i], TW_SHAPE(width))
                          : args->inputs[i];
    tw_task task = {
        .def = output_count == 1 ? &normalize_task : &measuring_task,
        .items = output_count == 1 ? tw_shape_count(&outputs[0].shape) / width
                                   : tw_shape_count(&outputs[1].shape),
        .state = args->params,
        .state_size = sizeof(tw_normalize_params),
        .scratch_bytes = 2 * (size_t)width * sizeof(float),
        .operands = operands,
        .input_count = TW_NORMALIZE_INPUT_COUNT,
        .output_count = output_count,
        .overwritable = 1 << TW_NORMALIZE_INPUT | 1 << TW_NORMALIZE_RESIDUAL,
    };
    tw_schedule_add(schedule, &task);
}

static void normalize_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    plan_rows(schedule, args, outputs, 1);
}

static void with_statistics_plan(tw_schedule *schedule, const tw_op_args *args,
                                 const tw_view *outputs)
{
    plan_rows(schedule, args, outputs, 3);
}

static void set_dtype(void *params, tw_dtype dtype)
{
    ((tw_normalize_params *)params)->dtype = dtype;
}

const tw_op_def tw_op_normalize = {
    .name = "normalize",
    .params_size = sizeof(tw_normalize_params),
    .min_inputs = 1,
    .max_inputs = TW_NORMALIZE_INPUT_COUNT,
    .output_count = 1,
    .infer = normalize_infer,
    .plan = normalize_plan,
    .set_dtype = set_dtype,
};

const tw_op_def tw_op_normalize_with_statistics = {
    .name = "normalize_with_statistics",
    .params_size = sizeof(tw_normalize_params),
    .min_inputs = 1,
    .max_inputs = TW_NORMALIZE_INPUT_COUNT,
    .output_count = 3,
    .first_result_only = &tw_op_normalize,
    .infer = with_statistics_infer,
    .plan = with_statistics_plan,
};
