#include "ops/siblings.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum {
    MOST_SIBLINGS = 4,
};

typedef struct merged_state {
    const tw_task_def *def;
    int64_t input_count; /* of each */
    int64_t ends[MOST_SIBLINGS];
    size_t state_step;
    _Alignas(max_align_t) char states[];
} merged_state;

static void run_siblings(const tw_task_call *call, int64_t begin, int64_t end)
{
    const merged_state *state = call->state;
    tw_task_call own = *call;
    for (int64_t i = 0, first = 0; first < end; first = state->ends[i++]) {
        own.inputs = call->inputs + i * state->input_count;
        own.outputs = call->outputs + i;
        own.state = state->states + (size_t)i * state->state_step;
        if (begin < state->ends[i])
            state->def->run(&own, tw_max(begin, first) - first,
                            tw_min(end, state->ends[i]) - first);
    }
}

static const tw_task_def merged_task = {"merged matmuls", run_siblings, .flushes_denormals = true};

static bool touches(const tw_task *task, int32_t buffer)
{
    for (int i = 0; i < tw_task_operand_count(task); i++)
        if (task->operands[i].buffer == buffer)
            return true;
    return false;
}

static bool are_siblings(const tw_task *a, const tw_task *b)
{
    return a->def == b->def && a->def->merges && a->operands[0].buffer == b->operands[0].buffer &&
           !touches(a, b->operands[b->input_count].buffer) &&
           !touches(b, a->operands[a->input_count].buffer);
}

static bool needs_further_input(const tw_task *first, const tw_task *task, size_t input_count)
{
    for (int i = 0; i < task->input_count; i++) {
        int32_t buffer = task->operands[i].buffer;
        if (buffer && (size_t)buffer <= input_count && !touches(first, buffer))
            return true;
    }
    return false;
}

static size_t count_siblings(const tw_task *tasks, size_t available, size_t input_count)
{
    size_t count = 1;
    for (; count < available && count < MOST_SIBLINGS; count++)
        for (size_t i = 0; i < count; i++)
            if (!are_siblings(&tasks[i], &tasks[count]) ||
                needs_further_input(tasks, &tasks[count], input_count))
                return count;
    return count;
}

/* Replaces the first task, and frees the others. False if the host is out of memory. */
static bool merge(tw_task *tasks, size_t count)
{
    size_t inputs = (size_t)tasks->input_count;
    size_t state_step = (size_t)tw_round_up((int64_t)tasks->state_size, _Alignof(max_align_t));
    size_t state_at = (size_t)tw_round_up((int64_t)(count * (inputs + 1) * sizeof(tw_view)),
                                          _Alignof(max_align_t));
    tw_task merged = {.def = &merged_task,
                      .state_size = sizeof(merged_state) + count * state_step,
                      .input_count = (int)(count * inputs),
                      .output_count = (int)count,
                      .source = tasks->source};
    merged.operands = malloc(state_at + merged.state_size);
    if (!merged.operands)
        return false;
    merged_state *state = (void *)((char *)merged.operands + state_at);
    *state = (merged_state){tasks->def, (int64_t)inputs, .state_step = state_step};
    merged.state = state;
    for (size_t i = 0; i < count; i++) {
        memcpy(merged.operands + i * inputs, tasks[i].operands, inputs * sizeof(tw_view));
        merged.operands[count * inputs + i] = tasks[i].operands[inputs];
        memcpy(state->states + i * state_step, tasks[i].state, tasks[i].state_size);
        state->ends[i] = merged.items += tasks[i].items;
        merged.flops += tasks[i].flops;
        merged.bytes += tasks[i].bytes;
        free(tasks[i].operands);
    }
    *tasks = merged;
    return true;
}

void tw_schedule_merge_siblings(tw_schedule *schedule, size_t input_count)
{
    size_t kept = schedule->first_task;
    for (size_t at = kept, count; at < schedule->task_count; at += count) {
        count = count_siblings(&schedule->tasks[at], schedule->task_count - at, input_count);
        if (count > 1 && !merge(&schedule->tasks[at], count))
            count = 1;
        schedule->tasks[kept++] = schedule->tasks[at];
    }
    schedule->task_count = kept;
}
