/* Places a schedule's temporaries in one arena. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "ops/schedule.h"

#define MAX_ARENA_BYTES ((size_t)1 << 56)

typedef struct lifetime {
    size_t last_task;
    bool is_placed;
} lifetime;

typedef struct planner {
    tw_buffer *buffers;
    lifetime *lifetimes;
    int32_t *live; /* buffers, by rising offset */
    size_t live_count;
} planner;

static size_t end_of(const tw_buffer *buffer)
{
    return buffer->arena_offset + (size_t)tw_round_up((int64_t)buffer->bytes, TW_CACHE_LINE);
}

/* Whether input `index` dies in this task, and is only ever read where output 0 is written. */
static bool can_overwrite(const planner *plan, const tw_task *task, size_t now, int index)
{
    const tw_view *output = &task->operands[task->input_count];
    int32_t buffer = task->operands[index].buffer;
    if (!buffer || plan->buffers[buffer].kind != TW_BUFFER_TEMPORARY ||
        plan->lifetimes[buffer].last_task != now || plan->buffers[buffer].bytes == 0 ||
        plan->buffers[buffer].bytes != plan->buffers[output->buffer].bytes)
        return false;
    for (int i = 0; i < task->input_count; i++)
        if (task->operands[i].buffer == buffer &&
            !(i < 32 && task->overwritable >> i & 1 &&
              tw_view_same_geometry(&task->operands[i], output)))
            return false;
    return true;
}

static bool place_over_input(planner *plan, const tw_task *task, size_t now, int32_t buffer)
{
    for (int i = 0; i < task->input_count; i++) {
        if (!can_overwrite(plan, task, now, i))
            continue;
        int32_t dying = task->operands[i].buffer;
        plan->buffers[buffer].arena_offset = plan->buffers[dying].arena_offset;
        for (size_t at = 0; at < plan->live_count; at++)
            plan->live[at] = plan->live[at] == dying ? buffer : plan->live[at];
        return true;
    }
    return false;
}

/* The lowest gap, which is also the likeliest to be in the cache. */
static void place_in_first_gap(planner *plan, int32_t buffer)
{
    tw_buffer *placed = &plan->buffers[buffer];
    size_t at = 0;
    placed->arena_offset = 0;
    for (; at < plan->live_count && end_of(placed) > plan->buffers[plan->live[at]].arena_offset;
         at++)
        placed->arena_offset = end_of(&plan->buffers[plan->live[at]]);
    memmove(plan->live + at + 1, plan->live + at, (plan->live_count++ - at) * sizeof(int32_t));
    plan->live[at] = buffer;
}

static void drop_dead(planner *plan, size_t now)
{
    size_t kept = 0;
    for (size_t at = 0; at < plan->live_count; at++)
        if (plan->lifetimes[plan->live[at]].last_task > now)
            plan->live[kept++] = plan->live[at];
    plan->live_count = kept;
}

static tw_status place_all(tw_schedule *schedule, planner *plan, tw_error *err)
{
    for (size_t now = schedule->first_task; now < schedule->task_count; now++)
        for (int i = 0; i < tw_task_operand_count(&schedule->tasks[now]); i++)
            plan->lifetimes[schedule->tasks[now].operands[i].buffer].last_task = now;

    for (size_t now = schedule->first_task; now < schedule->task_count; now++) {
        const tw_task *task = &schedule->tasks[now];
        for (int i = 0; i < tw_task_operand_count(task); i++) {
            int32_t buffer = task->operands[i].buffer;
            if (!buffer || plan->buffers[buffer].kind != TW_BUFFER_TEMPORARY ||
                plan->lifetimes[buffer].is_placed)
                continue;
            plan->lifetimes[buffer].is_placed = true;
            if (i != task->input_count || !place_over_input(plan, task, now, buffer))
                place_in_first_gap(plan, buffer);
            if (end_of(&plan->buffers[buffer]) > schedule->arena_bytes)
                schedule->arena_bytes = end_of(&plan->buffers[buffer]);
            if (schedule->arena_bytes > MAX_ARENA_BYTES)
                return tw_fail(err, TW_ERR_NO_MEMORY, "the intermediates need over 2^56 bytes");
        }
        drop_dead(plan, now);
    }
    return TW_OK;
}

tw_status tw_schedule_lay_out(tw_schedule *schedule, tw_error *err)
{
    if (schedule->out_of_memory)
        return tw_fail_no_memory(err);
    if (schedule->buffer_count == 1)
        return TW_OK;
    planner plan = {
        .buffers = schedule->buffers,
        .lifetimes = calloc(schedule->buffer_count, sizeof(lifetime)),
        .live = calloc(schedule->buffer_count, sizeof(int32_t)),
    };
    tw_status status =
        plan.lifetimes && plan.live ? place_all(schedule, &plan, err) : tw_fail_no_memory(err);
    free(plan.lifetimes);
    free(plan.live);
    return status;
}
