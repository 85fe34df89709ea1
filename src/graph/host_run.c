/* Runs a host plan. The weights' lock guards the plan's arena too. */
#include "base/error.h"
#include "base/lock.h"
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
    tw_lock(&plan->weights->lock);
    tw_status status = prepare_locked(plan, err);
    tw_unlock(&plan->weights->lock);
    return status;
}

static tw_status copy_view(const tw_view *from, const tw_view *to, tw_error *err)
{
    return tw_op_run(&tw_op_copy, &(tw_op_args){&(tw_copy_params){to->dtype}, from, 1}, to, err);
}

static tw_status find_live_arrays(tw_host_plan *plan, tw_error *err)
{
    for (size_t i = 0; i < plan->live_count; i++) {
        tw_live_array *live = &plan->live[i];
        if (i >= plan->graph->input_count) {
            TW_TRY(tw_weights_find_state(plan->weights, live->value->name, &live->value->type,
                                         &live->slot, err));
            live->array = plan->weights->slots[live->slot - 1].array;
        }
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

static bool has_buffer_in(const tw_view *views, int count, size_t begin, size_t end)
{
    for (int i = 0; i < count; i++)
        if ((size_t)views[i].buffer > begin && (size_t)views[i].buffer <= end)
            return true;
    return false;
}

/* The first half ends with the last task that writes one of its outputs. */
static tw_status find_pause(const tw_host_plan *plan, const tw_run *run, size_t *out_count,
                            tw_error *err)
{
    const tw_task *tasks = &plan->schedule.tasks[plan->schedule.first_task];
    size_t early = plan->live_count, late = early + run->output_count;
    while (*out_count > 0) {
        const tw_task *task = &tasks[*out_count - 1];
        if (has_buffer_in(task->operands + task->input_count, task->output_count, early, late))
            break;
        --*out_count;
    }
    bool can_pause = plan->graph->updated_count == 0;
    for (size_t i = 0; i < *out_count && can_pause; i++) {
        int count = tw_task_operand_count(&tasks[i]);
        can_pause =
            !has_buffer_in(tasks[i].operands, count, run->input_count, plan->graph->input_count) &&
            !has_buffer_in(tasks[i].operands, count, late, early + plan->graph->output_count);
    }
    return can_pause ? TW_OK
                     : tw_fail(err, TW_ERR_INVALID,
                               "the program cannot pause after %zu inputs and %zu outputs: it has "
                               "updates, or needs a later array first",
                               run->input_count, run->output_count);
}

static tw_status bind_arrays(tw_host_plan *plan, const tw_run *run, const tw_progress *done,
                             tw_error *err)
{
    for (size_t i = 0; i < run->input_count; i++)
        plan->live[done->inputs + i].array = run->inputs[i];
    TW_TRY(find_live_arrays(plan, err));
    for (size_t i = done->inputs; i < plan->live_count; i++)
        if (i < done->inputs + run->input_count || i >= plan->graph->input_count)
            TW_TRY(bind_live_array(plan, i, err));
    tw_buffer *outputs = &plan->schedule.buffers[1 + plan->live_count + done->outputs];
    for (size_t i = 0; i < run->output_count; i++)
        outputs[i].data = run->outputs[i].data;
    return TW_OK;
}

static tw_status run_locked(tw_host_plan *plan, const tw_run *run, tw_error *err)
{
    tw_schedule *schedule = &plan->schedule;
    tw_progress done = run->part == TW_SECOND_HALF ? plan->progress : (tw_progress){0};
    if (run->part == TW_SECOND_HALF &&
        (!done.is_paused || done.inputs + run->input_count != plan->graph->input_count ||
         done.outputs + run->output_count != plan->graph->output_count))
        return tw_fail(err, TW_ERR_INVALID, "no run has begun that lacks just these arrays");
    plan->progress.is_paused = false;
    size_t count = schedule->task_count - schedule->first_task - done.tasks;
    if (run->part == TW_FIRST_HALF && count > 0)
        TW_TRY(find_pause(plan, run, &count, err));
    TW_TRY(prepare_locked(plan, err));
    TW_TRY(bind_arrays(plan, run, &done, err));
    if (count > 0) {
        tw_task *tasks = &schedule->tasks[schedule->first_task + done.tasks];
        for (size_t i = 0; i < count; i++)
            tw_schedule_bind(schedule, &tasks[i]);
        if (tw_log_enabled())
            log_tasks(tasks, count);
        schedule->seed++;
        TW_TRY(tw_schedule_execute(schedule, tasks, count, run->out_seconds, err));
    }
    plan->progress =
        (tw_progress){run->input_count, run->output_count, count, run->part == TW_FIRST_HALF};
    return finish_updates(plan, err);
}

tw_status tw_host_plan_run(tw_host_plan *plan, const tw_run *run, tw_error *err)
{
    tw_lock(&plan->weights->lock);
    tw_status status = run_locked(plan, run, err);
    tw_unlock(&plan->weights->lock);
    return status;
}
