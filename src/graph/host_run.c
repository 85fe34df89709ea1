/* Runs a host plan. The weights' lock guards the plan's arena too. */
#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "graph/host_plan.h"

static tw_status prepare_locked(tw_host_plan *plan, tw_error *err)
{
    if (plan->refreshed_at == plan->weights->latest)
        return TW_OK;
    TW_TRY(tw_schedule_allocate(&plan->schedule, err));
    TW_TRY(tw_constants_refresh(&plan->schedule, plan->constants, plan->weights, err));
    plan->refreshed_at = plan->weights->latest;
    return TW_OK;
}

tw_status tw_host_plan_prepare(tw_host_plan *plan, tw_error *err)
{
    pthread_mutex_lock(&plan->weights->lock);
    tw_status status = prepare_locked(plan, err);
    pthread_mutex_unlock(&plan->weights->lock);
    return status;
}

static tw_status bind_input(tw_host_plan *plan, size_t index, const tw_array *input, tw_error *err)
{
    tw_buffer *buffer = &plan->schedule.buffers[1 + index];
    tw_view given = tw_view_of_array(input);
    buffer->data = input->data;
    if (tw_view_is_dense(&given))
        return TW_OK;
    if (!plan->dense_inputs[index])
        plan->dense_inputs[index] = tw_pages_alloc(buffer->bytes);
    buffer->data = plan->dense_inputs[index];
    if (!buffer->data)
        return tw_fail_no_memory(err);
    tw_view dense = tw_view_dense(buffer->data, input->type);
    return tw_op_run(&tw_op_copy, &(tw_op_args){&(tw_copy_params){dense.dtype}, &given, 1}, &dense,
                     err);
}

static void log_tasks(const tw_task *tasks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tw_type type = tw_view_type(&tasks[i].operands[tasks[i].input_count]);
        const tw_source *source = &tasks[i].source;
        tw_log("%s -> %s (%s:%d)", tasks[i].def->name, tw_type_text(&type).text,
               source->file ? source->file : "?", source->line);
    }
}

static tw_status run_locked(tw_host_plan *plan, const tw_array *inputs, const tw_array *outputs,
                            double *out_seconds, tw_error *err)
{
    tw_schedule *schedule = &plan->schedule;
    TW_TRY(prepare_locked(plan, err));
    for (size_t i = 0; i < plan->graph->input_count; i++)
        TW_TRY(bind_input(plan, i, &inputs[i], err));
    for (size_t i = 0; i < plan->graph->output_count; i++)
        schedule->buffers[1 + plan->graph->input_count + i].data = outputs[i].data;
    size_t count = schedule->task_count - schedule->first_task;
    if (count == 0)
        return TW_OK;
    tw_task *tasks = &schedule->tasks[schedule->first_task];
    for (size_t i = 0; i < count; i++)
        tw_schedule_bind(schedule, &tasks[i]);
    if (tw_log_enabled())
        log_tasks(tasks, count);
    return tw_schedule_execute(schedule, tasks, count, out_seconds, err);
}

tw_status tw_host_plan_run(tw_host_plan *plan, const tw_array *inputs, const tw_array *outputs,
                           double *out_seconds, tw_error *err)
{
    pthread_mutex_lock(&plan->weights->lock);
    tw_status status = run_locked(plan, inputs, outputs, out_seconds, err);
    pthread_mutex_unlock(&plan->weights->lock);
    return status;
}
