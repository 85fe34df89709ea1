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

static tw_status copy_view(const tw_view *from, const tw_view *to, tw_error *err)
{
    return tw_op_run(&tw_op_copy, &(tw_op_args){&(tw_copy_params){to->dtype}, from, 1}, to, err);
}

static tw_status find_live_arrays(tw_host_plan *plan, const tw_array *inputs, tw_error *err)
{
    for (size_t i = 0; i < plan->live_count; i++) {
        tw_live_array *live = &plan->live[i];
        if (i >= plan->graph->input_count) {
            TW_TRY(tw_weights_find_state(plan->weights, live->value->name, &live->value->type,
                                         &live->slot, err));
        }
        live->array = live->slot ? plan->weights->slots[live->slot - 1].array : inputs[i];
        const tw_shape *shape = &live->array.type.shape;
        for (int64_t axis = 0; live->value->update && axis < shape->rank; axis++)
            if (shape->dims[axis] > 1 && live->array.strides[axis] == 0 && tw_shape_count(shape))
                return tw_fail(err, TW_ERR_INVALID,
                               "the program writes to '%s', whose elements share memory; clone it",
                               live->value->name);
    }
    return TW_OK;
}

/* An array that is not dense is read before the run, so the bytes of its buffer are enough. */
static bool overlaps_another(const tw_host_plan *plan, size_t index)
{
    const tw_buffer *buffers = &plan->schedule.buffers[1];
    uintptr_t start = (uintptr_t)plan->live[index].array.data;
    for (size_t i = 0; i < plan->live_count; i++) {
        uintptr_t other = (uintptr_t)plan->live[i].array.data;
        if (i != index && start < other + buffers[i].bytes && other < start + buffers[index].bytes)
            return true;
    }
    return false;
}

static tw_status bind_live_array(tw_host_plan *plan, size_t index, tw_error *err)
{
    tw_live_array *live = &plan->live[index];
    tw_buffer *buffer = &plan->schedule.buffers[1 + index];
    tw_view given = tw_view_of_array(&live->array);
    buffer->data = live->array.data;
    if (tw_view_is_dense(&given) && !(live->value->update && overlaps_another(plan, index)))
        return TW_OK;
    if (!live->dense)
        live->dense = tw_pages_alloc(buffer->bytes);
    buffer->data = live->dense;
    if (!buffer->data)
        return tw_fail_no_memory(err);
    tw_view dense = tw_view_dense(buffer->data, live->array.type);
    return copy_view(&given, &dense, err);
}

static tw_status finish_updates(tw_host_plan *plan, tw_error *err)
{
    for (size_t i = 0; i < plan->live_count; i++) {
        const tw_live_array *live = &plan->live[i];
        if (!live->value->update)
            continue;
        if (plan->schedule.buffers[1 + i].data != live->array.data) {
            tw_view dense = tw_view_dense(live->dense, live->array.type),
                    given = tw_view_of_array(&live->array);
            TW_TRY(copy_view(&dense, &given, err));
        }
        if (live->slot)
            tw_weights_state_changed(plan->weights, live->slot);
    }
    return TW_OK;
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
    TW_TRY(find_live_arrays(plan, inputs, err));
    for (size_t i = 0; i < plan->live_count; i++)
        TW_TRY(bind_live_array(plan, i, err));
    for (size_t i = 0; i < plan->graph->output_count; i++)
        schedule->buffers[1 + plan->live_count + i].data = outputs[i].data;
    size_t count = schedule->task_count - schedule->first_task;
    if (count == 0)
        return TW_OK;
    tw_task *tasks = &schedule->tasks[schedule->first_task];
    for (size_t i = 0; i < count; i++)
        tw_schedule_bind(schedule, &tasks[i]);
    if (tw_log_enabled())
        log_tasks(tasks, count);
    TW_TRY(tw_schedule_execute(schedule, tasks, count, out_seconds, err));
    return finish_updates(plan, err);
}

tw_status tw_host_plan_run(tw_host_plan *plan, const tw_array *inputs, const tw_array *outputs,
                           double *out_seconds, tw_error *err)
{
    pthread_mutex_lock(&plan->weights->lock);
    tw_status status = run_locked(plan, inputs, outputs, out_seconds, err);
    pthread_mutex_unlock(&plan->weights->lock);
    return status;
}
