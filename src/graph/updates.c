#include "graph/updates.h"

#include <stdlib.h>

static bool copies_to_same_place(const tw_task *task, int32_t from, int32_t to)
{
    return task->is_copy && task->operands[0].buffer == from && task->operands[1].buffer == to &&
           tw_view_same_geometry(&task->operands[0], &task->operands[1]);
}

static bool writes(const tw_task *task, int32_t buffer)
{
    for (int i = task->input_count; i < tw_task_operand_count(task); i++)
        if (task->operands[i].buffer == buffer)
            return true;
    return false;
}

static bool can_share_memory(const tw_schedule *schedule, int32_t fresh, int32_t target)
{
    bool is_overwritten = false;
    for (size_t t = 0; t < schedule->task_count; t++) {
        const tw_task *task = &schedule->tasks[t];
        bool overwrites = writes(task, fresh) && !copies_to_same_place(task, target, fresh);
        for (int i = 0; i < task->input_count; i++) {
            if (task->operands[i].buffer != target)
                continue;
            const tw_view *output = &task->operands[task->input_count];
            bool lies_under_output = i < 32 && task->overwritable >> i & 1 &&
                                     output->buffer == fresh &&
                                     tw_view_same_geometry(&task->operands[i], output);
            if (is_overwritten || (overwrites && !lies_under_output))
                return false;
        }
        is_overwritten |= overwrites;
    }
    return true;
}

void tw_update_in_place(tw_schedule *schedule, int32_t fresh, int32_t target)
{
    if (!can_share_memory(schedule, fresh, target))
        return;
    size_t kept = 0;
    for (size_t t = 0; t < schedule->task_count; t++) {
        tw_task *task = &schedule->tasks[t];
        for (int i = 0; i < tw_task_operand_count(task); i++)
            if (task->operands[i].buffer == fresh)
                task->operands[i].buffer = target;
        if (copies_to_same_place(task, target, target))
            free(task->operands);
        else
            schedule->tasks[kept++] = *task;
    }
    schedule->task_count = kept;
}
