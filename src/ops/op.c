#include "ops/op.h"

#include "base/error.h"
#include "ops/schedule.h"
#include "ops/staging.h"

static tw_status check_and_infer(const tw_op_def *op, const tw_op_args *args, tw_type *outputs,
                                 tw_error *err)
{
    if (args->input_count < op->min_inputs || args->input_count > op->max_inputs)
        return tw_fail(err, TW_ERR_INVALID, "takes %d to %d tensors, not %d", op->min_inputs,
                       op->max_inputs, args->input_count);
    for (int i = 0; i < op->min_inputs; i++)
        if (!tw_view_is_present(&args->inputs[i]))
            return tw_fail(err, TW_ERR_INVALID, "tensor %d is missing", i);
    TW_TRY(op->infer(args, outputs, err));
    for (int i = 0; i < op->output_count; i++) {
        if (!tw_dtype_is_valid(outputs[i].dtype))
            return tw_fail(err, TW_ERR_INVALID, "the result has no dtype");
        TW_TRY(tw_shape_check(&outputs[i].shape, err));
    }
    return TW_OK;
}

tw_status tw_op_infer(const tw_op_def *op, const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    tw_status status = check_and_infer(op, args, outputs, err);
    if (status != TW_OK)
        tw_error_prepend(err, "%s: ", op->name);
    return status;
}

void tw_schedule_op(tw_schedule *schedule, const tw_op_def *op, const tw_op_args *args,
                    const tw_view *outputs)
{
    tw_view alias;
    if (op->alias && op->alias(args, &alias)) {
        tw_schedule_copy(schedule, &alias, &outputs[0]);
        return;
    }
    /* Values that share an exponent must be written together. */
    tw_view targets[TW_MAX_OUTPUTS];
    int64_t elements = 0;
    for (int i = 0; i < op->output_count; i++) {
        bool staged = tw_dtype_is_block(outputs[i].dtype) && !op->writes_in_order;
        targets[i] = staged ? tw_schedule_floats(schedule, outputs[i].shape) : outputs[i];
        elements += tw_shape_count(&outputs[i].shape);
    }
    if (elements == 0)
        return;
    size_t first = schedule->task_count;
    op->plan(schedule, args, targets);
    for (size_t i = first; i < schedule->task_count; i++)
        schedule->tasks[i].is_random |= op->is_random;
    for (int i = 0; i < op->output_count; i++)
        tw_stage_finish(schedule, &targets[i], &outputs[i]);
}

static tw_status plan_and_run(tw_schedule *schedule, const tw_op_def *op, const tw_op_args *args,
                              const tw_view *outputs, tw_error *err)
{
    TW_TRY(tw_schedule_init(schedule, err));
    schedule->runs_once = true;
    tw_schedule_op(schedule, op, args, outputs);
    TW_TRY(tw_schedule_lay_out(schedule, err));
    TW_TRY(tw_schedule_allocate(schedule, err));
    for (size_t i = 0; i < schedule->task_count; i++)
        tw_schedule_bind(schedule, &schedule->tasks[i]);
    return tw_schedule_execute(schedule, schedule->tasks, schedule->task_count, NULL, err);
}

tw_status tw_op_run(const tw_op_def *op, const tw_op_args *args, const tw_view *outputs,
                    tw_error *err)
{
    tw_type types[TW_MAX_OUTPUTS];
    TW_TRY(tw_op_infer(op, args, types, err));
    for (int i = 0; i < op->output_count; i++) {
        tw_shape filled;
        bool is_fill = args->input_count == 0 &&
                       tw_shape_broadcast(&types[i].shape, &outputs[i].shape, &filled);
        if (!tw_shape_equal(is_fill ? &filled : &types[i].shape, &outputs[i].shape))
            return tw_fail(err, TW_ERR_INVALID, "%s: the result is %s, but the output is %s",
                           op->name, tw_shape_text(&types[i].shape).text,
                           tw_shape_text(&outputs[i].shape).text);
    }
    tw_schedule schedule;
    tw_status status = plan_and_run(&schedule, op, args, outputs, err);
    tw_schedule_free(&schedule);
    return status;
}

void tw_op_names_no_axis(void *params, const int64_t *new_axis, int64_t rank)
{
    (void)params, (void)new_axis, (void)rank;
}

tw_status tw_op_check_axis(int64_t axis, const tw_shape *shape, tw_error *err)
{
    if (axis < 0 || axis >= shape->rank)
        return tw_fail(err, TW_ERR_INVALID, "shape %s has no axis %lld", tw_shape_text(shape).text,
                       (long long)axis);
    return TW_OK;
}

tw_status tw_op_check_float(const char *role, tw_dtype dtype, tw_error *err)
{
    if (!tw_dtype_is_valid(dtype) || !tw_dtype_is_float(dtype))
        return tw_fail(err, TW_ERR_UNSUPPORTED, "the %s is %s; cast it to a float type", role,
                       tw_dtype_name(dtype));
    return TW_OK;
}
