#include "graph/constants.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"

static bool is_constant_task(const tw_schedule *schedule, const tw_task *task)
{
    for (int i = 0; i < tw_task_operand_count(task); i++)
        if (task->operands[i].buffer &&
            schedule->buffers[task->operands[i].buffer].kind != TW_BUFFER_CONSTANT)
            return false;
    return !task->is_random;
}

/* A temporary is constant unless some task that writes it is not. A buffer may have several
 * writers, as a concatenation has, so this goes round until nothing changes. */
static void classify_buffers(tw_schedule *schedule)
{
    for (size_t i = 1; i < schedule->buffer_count; i++)
        if (schedule->buffers[i].kind == TW_BUFFER_TEMPORARY)
            schedule->buffers[i].kind = TW_BUFFER_CONSTANT;
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t t = 0; t < schedule->task_count; t++) {
            const tw_task *task = &schedule->tasks[t];
            for (int i = task->input_count; i < tw_task_operand_count(task); i++) {
                tw_buffer *written = &schedule->buffers[task->operands[i].buffer];
                if (written->kind == TW_BUFFER_CONSTANT && !is_constant_task(schedule, task)) {
                    written->kind = TW_BUFFER_TEMPORARY;
                    changed = true;
                }
            }
        }
    }
}

static tw_status move_constant_tasks_first(tw_schedule *schedule, tw_error *err)
{
    tw_task *all = tw_duplicate(schedule->tasks, schedule->task_count * sizeof *all);
    if (!all)
        return tw_fail_no_memory(err);
    for (size_t t = 0; t < schedule->task_count; t++)
        if (is_constant_task(schedule, &all[t]))
            schedule->tasks[schedule->first_task++] = all[t];
    for (size_t t = 0, next = schedule->first_task; t < schedule->task_count; t++)
        if (!is_constant_task(schedule, &all[t]))
            schedule->tasks[next++] = all[t];
    free(all);
    return TW_OK;
}

/* No activation's shape enters a recipe, so programs for other shapes arrive at the same ones. */
static void extend_recipes(const tw_schedule *schedule, const tw_task *task, tw_constant *constants)
{
    uintptr_t code[] = {(uintptr_t)task->def, (uintptr_t)schedule->kernels};
    tw_digest work = tw_digest_add(tw_digest_add((tw_digest){0}, code, sizeof code), task->state,
                                   task->state_size);
    for (int i = 0; i < tw_task_operand_count(task); i++) {
        tw_view geometry = task->operands[i];
        geometry.buffer = 0;
        work = tw_digest_add(work, &geometry, sizeof geometry);
        work = tw_digest_add(work, &constants[task->operands[i].buffer].recipe, sizeof(tw_digest));
    }
    for (int i = task->input_count; i < tw_task_operand_count(task); i++)
        constants[task->operands[i].buffer].recipe = tw_digest_add(work, &i, sizeof i);
}

tw_status tw_constants_split(tw_schedule *schedule, tw_constant *constants, tw_weights *weights,
                             tw_error *err)
{
    classify_buffers(schedule);
    TW_TRY(move_constant_tasks_first(schedule, err));
    for (size_t i = 1; i < schedule->buffer_count; i++) {
        tw_digest name = tw_digest_of_text(constants[i].weight ? constants[i].weight->name : "");
        constants[i].recipe = tw_digest_add(name, &schedule->buffers[i].bytes, sizeof(size_t));
    }
    for (size_t t = 0; t < schedule->first_task; t++)
        extend_recipes(schedule, &schedule->tasks[t], constants);

    for (size_t t = schedule->first_task; t < schedule->task_count; t++) {
        for (int i = 0; i < schedule->tasks[t].input_count; i++) {
            int32_t buffer = schedule->tasks[t].operands[i].buffer;
            tw_constant *constant = &constants[buffer];
            if (!buffer || schedule->buffers[buffer].kind != TW_BUFFER_CONSTANT ||
                constant->weight || constant->is_kept)
                continue;
            TW_TRY(tw_weights_use(weights, constant->recipe, schedule->buffers[buffer].bytes,
                                  &constant->kept_index, err));
            constant->is_kept = true;
        }
    }
    return TW_OK;
}

void tw_constants_release(const tw_schedule *schedule, tw_constant *constants, tw_weights *weights)
{
    for (size_t i = 1; i < schedule->buffer_count; i++)
        if (constants[i].is_kept)
            tw_weights_stop_using(weights, constants[i].kept_index);
}

static tw_status stamp_buffers(tw_schedule *schedule, tw_constant *constants, tw_weights *weights,
                               tw_error *err)
{
    for (size_t i = 1; i < schedule->buffer_count; i++) {
        const tw_value_info *weight = constants[i].weight;
        constants[i].stamp = TW_STAMP_OF_NO_WEIGHT;
        if (weight)
            TW_TRY(tw_weights_find(weights, weight->name, &weight->type, &schedule->buffers[i].data,
                                   &constants[i].stamp, err));
    }
    for (size_t t = 0; t < schedule->first_task; t++) {
        const tw_task *task = &schedule->tasks[t];
        for (int out = task->input_count; out < tw_task_operand_count(task); out++) {
            tw_stamp *stamp = &constants[task->operands[out].buffer].stamp;
            for (int in = 0; in < task->input_count; in++)
                if (constants[task->operands[in].buffer].stamp > *stamp)
                    *stamp = constants[task->operands[in].buffer].stamp;
        }
    }
    return TW_OK;
}

static tw_status allocate(void **data, size_t bytes, tw_error *err)
{
    if (!*data)
        *data = tw_pages_alloc(bytes);
    return *data ? TW_OK
                 : tw_fail(err, TW_ERR_NO_MEMORY,
                           "the host has no room for %zu bytes of packed weights", bytes);
}

static tw_status find_stale_results(tw_schedule *schedule, tw_constant *constants,
                                    tw_weights *weights, tw_error *err)
{
    for (size_t i = 1; i < schedule->buffer_count; i++) {
        constants[i].is_stale = false;
        if (!constants[i].is_kept)
            continue;
        tw_derived *kept = &weights->derived[constants[i].kept_index];
        TW_TRY(allocate(&kept->data, kept->bytes, err));
        schedule->buffers[i].data = kept->data;
        constants[i].is_stale = kept->stamp != constants[i].stamp;
        if (constants[i].is_stale)
            kept->stamp = TW_STAMP_NEVER;
    }
    return TW_OK;
}

/* A constant that exists only while those that are kept are computed. */
static bool is_passing(const tw_schedule *schedule, const tw_constant *constants, size_t buffer)
{
    return buffer && schedule->buffers[buffer].kind == TW_BUFFER_CONSTANT &&
           !constants[buffer].weight && !constants[buffer].is_kept;
}

static bool writes_stale(const tw_task *task, const tw_constant *constants)
{
    for (int i = task->input_count; i < tw_task_operand_count(task); i++)
        if (constants[task->operands[i].buffer].is_stale)
            return true;
    return false;
}

static void find_stale_sources(const tw_schedule *schedule, tw_constant *constants)
{
    for (size_t t = schedule->first_task; t-- > 0;) {
        const tw_task *task = &schedule->tasks[t];
        for (int i = writes_stale(task, constants) ? task->input_count : 0; i-- > 0;) {
            size_t buffer = (size_t)task->operands[i].buffer;
            if (is_passing(schedule, constants, buffer) && !constants[buffer].is_stale) {
                constants[buffer].is_stale = true;
                constants[buffer].last_reader = t;
            }
        }
    }
}

static void free_data(tw_buffer *buffer)
{
    tw_pages_free(buffer->data, buffer->bytes);
    buffer->data = NULL;
}

static tw_status compute_stale(tw_schedule *schedule, const tw_constant *constants,
                               const tw_mapping *mapping, tw_error *err)
{
    for (size_t t = 0; t < schedule->first_task; t++) {
        tw_task *task = &schedule->tasks[t];
        if (!writes_stale(task, constants))
            continue;
        for (int i = 0; i < tw_task_operand_count(task); i++) {
            size_t buffer = (size_t)task->operands[i].buffer;
            if (is_passing(schedule, constants, buffer))
                TW_TRY(allocate(&schedule->buffers[buffer].data, schedule->buffers[buffer].bytes,
                                err));
        }
        tw_schedule_bind(schedule, task);
        TW_TRY(tw_schedule_execute(schedule, task, 1, NULL, err));
        for (int i = 0; i < task->input_count; i++) {
            size_t buffer = (size_t)task->operands[i].buffer;
            if (is_passing(schedule, constants, buffer) && constants[buffer].last_reader == t)
                free_data(&schedule->buffers[buffer]);
            tw_mapping_evict(mapping, schedule->buffers[buffer].data,
                             schedule->buffers[buffer].bytes);
        }
    }
    return TW_OK;
}

tw_status tw_constants_refresh(tw_schedule *schedule, tw_constant *constants, tw_weights *weights,
                               tw_error *err)
{
    TW_TRY(stamp_buffers(schedule, constants, weights, err));
    TW_TRY(find_stale_results(schedule, constants, weights, err));
    find_stale_sources(schedule, constants);
    tw_status status = compute_stale(schedule, constants, weights->mapping, err);
    for (size_t i = 1; i < schedule->buffer_count; i++) {
        if (is_passing(schedule, constants, i))
            free_data(&schedule->buffers[i]);
        if (constants[i].is_kept && status == TW_OK)
            weights->derived[constants[i].kept_index].stamp = constants[i].stamp;
    }
    return status;
}
