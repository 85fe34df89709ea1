/* Runs tasks on a team of threads. */
#include <stdatomic.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/threads.h"
#include "ops/schedule.h"

/* Below this many bytes' worth of work, waking a team costs more than it saves. */
#define WORK_FOR_A_TEAM 262144.0
#define FLOPS_PER_BYTE 4.0

typedef struct job {
    const tw_schedule *schedule;
    const tw_task *tasks;
    size_t task_count;
    double *seconds;
    const char *_Atomic failure;
} job;

static char *memory_of(const tw_schedule *schedule, int thread)
{
    return schedule->thread_memory + (size_t)thread * schedule->thread_bytes;
}

/* How many items of a thread's share are claimed. Tasks use two counters in turn, so that one can
 * be reset while the other is in use. */
static _Atomic int64_t *claimed_of(const tw_schedule *schedule, int thread, size_t task_index)
{
    return (_Atomic int64_t *)(memory_of(schedule, thread) +
                               task_index % 2 * (TW_THREAD_HEADER_BYTES / 2));
}

/* Takes half of what is left at a time: few claims, and little to wait for at the end. */
static void drain_share(const tw_task *task, const tw_task_call *call, _Atomic int64_t *claimed,
                        int64_t first, int64_t count)
{
    int64_t least = tw_div_up(count, 32),
            done = atomic_load_explicit(claimed, memory_order_relaxed);
    while (done < count) {
        int64_t end = tw_min(count, done + tw_max(least, (count - done) / 2));
        if (atomic_compare_exchange_weak_explicit(claimed, &done, end, memory_order_relaxed,
                                                  memory_order_relaxed)) {
            task->def->run(call, first + done, first + end);
            done = end;
        }
    }
}

/* Each thread starts on the same part of every task, whose data its cache holds, and then helps. */
static void share_items(const job *work, size_t index, const tw_task_call *call, tw_member member)
{
    const tw_task *task = &work->tasks[index];
    atomic_store_explicit(claimed_of(work->schedule, member.index, index + 1), 0,
                          memory_order_relaxed);
    for (int turn = 0; turn < member.team_size; turn++) {
        int owner = (member.index + turn) % member.team_size;
        int64_t first = tw_div_up(task->items * owner, member.team_size);
        int64_t end = tw_div_up(task->items * (owner + 1), member.team_size);
        drain_share(task, call, claimed_of(work->schedule, owner, index), first, end - first);
    }
}

static void run_tasks(void *context, tw_member member)
{
    job *work = context;
    bool keeps_time = work->seconds && member.index == 0;
    for (size_t index = 0; index < work->task_count; index++) {
        const tw_task *task = &work->tasks[index];
        tw_task_call call = {
            .inputs = task->operands,
            .outputs = task->operands + task->input_count,
            .state = task->state,
            .scratch = memory_of(work->schedule, member.index) + TW_THREAD_HEADER_BYTES,
            .kernels = work->schedule->kernels,
            .failure = &work->failure,
            .seed = work->schedule->seed,
        };
        double start = keeps_time ? tw_seconds_now() : 0;
        uint64_t mode = task->def->flushes_denormals ? tw_cpu_flush_denormals() : 0;
        /* What follows a failure would hide its cause, and write nonsense to states. */
        bool goes_on = !atomic_load_explicit(&work->failure, memory_order_relaxed);
        if (goes_on && member.team_size == 1)
            task->def->run(&call, 0, task->items);
        else if (goes_on)
            share_items(work, index, &call, member);
        if (task->def->flushes_denormals)
            tw_cpu_restore_float_mode(mode);
        tw_team_barrier(member);
        if (keeps_time)
            work->seconds[index] = tw_seconds_now() - start;
    }
}

static bool is_worth_a_team(const tw_task *tasks, size_t task_count)
{
    double work = 0;
    for (size_t i = 0; i < task_count && work < WORK_FOR_A_TEAM; i++)
        work += tasks[i].items > 1 ? tasks[i].bytes + tasks[i].flops / FLOPS_PER_BYTE : 0;
    return work >= WORK_FOR_A_TEAM;
}

tw_status tw_schedule_execute(const tw_schedule *schedule, const tw_task *tasks, size_t task_count,
                              double *out_seconds, tw_error *err)
{
    int threads = is_worth_a_team(tasks, task_count) ? schedule->threads : 1;
    for (int thread = 0; thread < threads; thread++)
        atomic_init(claimed_of(schedule, thread, 0), 0);
    job work = {schedule, tasks, task_count, .failure = NULL};
    work.seconds = out_seconds;
    tw_team_run(threads, run_tasks, &work);
    const char *failure = work.failure;
    return failure ? tw_fail(err, TW_ERR_INVALID, "%s", failure) : TW_OK;
}
