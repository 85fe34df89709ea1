#include "ops/schedule.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/spare_pages.h"

tw_status tw_schedule_init(tw_schedule *schedule, tw_error *err)
{
    *schedule = (tw_schedule){.buffer_count = 1, .thread_bytes = TW_THREAD_HEADER_BYTES};
    tw_settings settings;
    TW_TRY(tw_settings_get(&settings, err));
    schedule->threads = settings.threads;
    schedule->cache_bytes = tw_cpu_l2_bytes();
    schedule->kernels = tw_kernels_for(tw_isa_from_name(settings.isa));
    return TW_OK;
}

void tw_schedule_free(tw_schedule *schedule)
{
    for (size_t i = 0; i < schedule->task_count; i++)
        free(schedule->tasks[i].operands);
    free(schedule->tasks);
    free(schedule->buffers);
    if (schedule->runs_once)
        tw_pages_give_back_arena(schedule->arena, schedule->arena_bytes);
    else
        tw_pages_free(schedule->arena, schedule->arena_bytes);
    free(schedule->thread_memory);
    *schedule = (tw_schedule){0};
}

tw_view tw_schedule_buffer(tw_schedule *schedule, tw_buffer_kind kind, tw_type type)
{
    tw_view view = tw_view_dense(NULL, type);
    if (!tw_reserve((void *)&schedule->buffers, &schedule->buffer_capacity,
                    schedule->buffer_count + 1, sizeof(tw_buffer))) {
        schedule->out_of_memory = true;
        return view;
    }
    view.buffer = (int32_t)schedule->buffer_count++;
    size_t bytes = (size_t)(tw_shape_count(&type.shape) * tw_dtype_size(type.dtype));
    schedule->buffers[view.buffer] = (tw_buffer){.kind = kind, .bytes = bytes};
    return view;
}

tw_view tw_schedule_floats(tw_schedule *schedule, tw_shape shape)
{
    return tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){TW_FLOAT32, shape});
}

/* Broadcast elements count once. */
static double distinct_bytes(const tw_view *view)
{
    double bytes = tw_dtypes[view->dtype].bits / 8.0;
    for (int64_t i = 0; i < view->shape.rank; i++)
        bytes *= view->strides[i] ? (double)view->shape.dims[i] : 1;
    return bytes;
}

void tw_schedule_add(tw_schedule *schedule, const tw_task *task)
{
    if (task->items == 0)
        return;
    size_t operand_bytes = (size_t)tw_task_operand_count(task) * sizeof(tw_view);
    tw_view *operands = malloc(operand_bytes + task->state_size);
    if (!operands || !tw_reserve((void *)&schedule->tasks, &schedule->task_capacity,
                                 schedule->task_count + 1, sizeof(tw_task))) {
        free(operands);
        schedule->out_of_memory = true;
        return;
    }
    tw_task *added = &schedule->tasks[schedule->task_count++];
    *added = *task;
    added->operands = memcpy(operands, task->operands, operand_bytes);
    added->state = (char *)operands + operand_bytes;
    if (task->state_size)
        memcpy((char *)operands + operand_bytes, task->state, task->state_size);
    added->source = schedule->source;
    for (int i = 0; i < tw_task_operand_count(task); i++)
        added->bytes += distinct_bytes(&operands[i]);
    tw_schedule_reserve_scratch(schedule, task->scratch_bytes);
}

void tw_schedule_reserve_scratch(tw_schedule *schedule, size_t bytes)
{
    int64_t needed = TW_THREAD_HEADER_BYTES + tw_round_up((int64_t)bytes, 2L * TW_CACHE_LINE);
    schedule->thread_bytes = (size_t)tw_max((int64_t)schedule->thread_bytes, needed);
}

tw_status tw_schedule_allocate(tw_schedule *schedule, tw_error *err)
{
    size_t thread_total = schedule->thread_bytes * (size_t)schedule->threads;
    if (!schedule->thread_memory)
        schedule->thread_memory = aligned_alloc(TW_CACHE_LINE, thread_total);
    if (!schedule->arena)
        schedule->arena = schedule->runs_once ? tw_pages_borrow_arena(&schedule->arena_bytes)
                                              : tw_pages_alloc(schedule->arena_bytes);
    if (!schedule->thread_memory || !schedule->arena)
        return tw_fail(err, TW_ERR_NO_MEMORY, "the host has no room for %zu bytes of intermediates",
                       schedule->arena_bytes + thread_total);
    for (size_t i = 1; i < schedule->buffer_count; i++)
        if (schedule->buffers[i].kind == TW_BUFFER_TEMPORARY)
            schedule->buffers[i].data = schedule->arena + schedule->buffers[i].arena_offset;
    return TW_OK;
}

void tw_schedule_bind(const tw_schedule *schedule, tw_task *task)
{
    for (int i = 0; i < tw_task_operand_count(task); i++)
        if (task->operands[i].buffer)
            task->operands[i].data = schedule->buffers[task->operands[i].buffer].data;
}
