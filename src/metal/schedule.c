/* The rounds of machine.h. */
#include <string.h>

#include "base/numbers.h"
#include "base/threads.h"
#include "metal/machine.h"

enum {
    SLICE_STEPS = 1 << 14,

    /* Rounds in which nothing changes, after which kernels that still run count as hung: those
     * that load one address over and over, and any others. */
    POLLING_ROUNDS = 32,
    IDLE_ROUNDS = 1024,
    POLLING_REPEATS = 64,
    /* The same for rounds in which cores change nothing but their own L1. */
    STIRRING_ROUNDS = 1 << 16,

    LATEST_START = 16, /* in rounds, under a seed */
    LONGEST_REST = 8,
};

_Thread_local tw_instance *tw_running;
static _Thread_local int64_t current_round;

static uint64_t draw(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

void tw_suspend(tw_instance *self, tw_state state)
{
    self->state = state;
    tw_coroutine_yield(&self->coroutine);
}

void tw_rest(tw_instance *self)
{
    self->wakes_in_round = current_round + 1;
    tw_suspend(self, TW_RESTING);
}

void tw_dawdle(tw_instance *self)
{
    uint64_t chance = self->core->machine->seed ? draw(&self->core->random) : 1;
    if (chance % 4 != 0)
        return;
    chance /= 4;
    self->wakes_in_round = current_round + (int64_t)(chance % 2 ? 0 : chance / 2 % LONGEST_REST);
    tw_suspend(self, TW_RESTING);
}

static void end_slice(void)
{
    tw_rest(tw_running);
}

static void fail(const char *cause)
{
    tw_fault(tw_running, "%s", cause);
}

static void warn(const char *cause)
{
    tw_warn(tw_running, "%s", cause);
}

static const tw_kernel_calls calls = {
    .fail = fail,
    .warn = warn,
    .end_slice = end_slice,
    .touch = tw_touch,
    .argument = tw_get_argument,
    .print = tw_print,
    .reserve = tw_cb_reserve,
    .push = tw_cb_push,
    .wait = tw_cb_wait,
    .pop = tw_cb_pop,
    .has_pages = tw_cb_has_pages,
    .cb_address = tw_cb_address,
    .page_address = tw_noc_page_address,
    .read = tw_noc_read,
    .read_barrier = tw_noc_read_barrier,
    .write = tw_noc_write,
    .multicast = tw_noc_multicast,
    .write_word = tw_noc_write_word,
    .write_barrier = tw_noc_write_barrier,
    .semaphore = tw_get_semaphore,
    .set_semaphore = tw_set_semaphore,
    .await_semaphore = tw_await_semaphore,
    .dest = tw_tile_dest,
    .unpack = tw_tile_unpack,
    .pack = tw_tile_pack,
    .map = tw_tile_map,
    .convert = tw_tile_convert,
    .multiply = tw_tile_multiply,
    .reduce = tw_tile_reduce,
    .peek = tw_tile_peek,
};

static void run_kernel(void)
{
    tw_instance *self = tw_running;
    tw_coroutine_begin(&self->coroutine);
    self->image->exports->run(&self->context);
    self->context.call = NULL;
    tw_noc_drain(self);
    tw_registers_check_released(self);
    self->core->has_progressed = true;
    tw_suspend(self, TW_FINISHED);
}

static bool can_run(const tw_instance *instance)
{
    const tw_cb *cb = &instance->core->cbs[instance->subject % TW_METAL_CB_INDEXES];
    switch (instance->state) {
    case TW_READY:
        return true;
    case TW_RESTING:
        return current_round >= instance->wakes_in_round;
    case TW_NEEDS_ROOM:
        return cb->pages - tw_cb_filled(cb) >= instance->wanted;
    case TW_NEEDS_PAGES:
        return tw_cb_filled(cb) >= instance->wanted;
    case TW_NEEDS_SEMAPHORE:
        return tw_semaphore_is_reached(instance);
    default:
        return false;
    }
}

static void resume(tw_instance *instance)
{
    tw_image *image = instance->image;
    if (image->resident != instance->globals) {
        if (image->resident)
            memcpy(image->resident, image->exports->globals, image->globals_size);
        memcpy(image->exports->globals, instance->globals, image->globals_size);
        image->resident = instance->globals;
    }
    instance->state = TW_READY;
    tw_running = instance;
    tw_coroutine_resume(&instance->coroutine);
}

/* Consumers go first, so that one which forgets to wait finds nothing. */
static tw_instance *choose(tw_core *core)
{
    int first = core->machine->seed ? (int)(draw(&core->random) % TW_METAL_ROLE_COUNT) : 0;
    for (int i = 0; i < TW_METAL_ROLE_COUNT; i++) {
        tw_instance *instance =
            &core->instances[TW_METAL_COMPUTE - (first + i) % TW_METAL_ROLE_COUNT];
        if (can_run(instance))
            return instance;
    }
    return NULL;
}

static void run_core(tw_core *core)
{
    core->write_count = core->payloads.size = 0;
    core->has_progressed = core->has_stirred = core->has_due_reads = false;
    for (int role = 0; role < TW_METAL_ROLE_COUNT; role++) {
        core->instances[role].context.steps_left = SLICE_STEPS;
        core->instances[role].has_unflushed_writes = false;
        core->instances[role].repeats = 0;
    }
    for (tw_instance *next; !core->has_failed && (next = choose(core)) != NULL;)
        resume(next);
    if (core->bottom)
        tw_windows_leave_bottom();
    core->bottom = 0;
    tw_noc_check_sources(core);
}

typedef struct survey {
    bool has_failed, has_progressed, has_stirred, has_due_reads, has_writes;
    bool has_waiters, has_pollers, has_workers;
} survey;

static survey look_over(const tw_machine *machine)
{
    survey all = {0};
    for (int i = 0; i < machine->core_count; i++) {
        const tw_core *core = &machine->cores[i];
        if (core->lane < 0)
            continue;
        all.has_failed |= core->has_failed;
        all.has_progressed |= core->has_progressed;
        all.has_stirred |= core->has_stirred;
        all.has_due_reads |= core->has_due_reads;
        all.has_writes |= core->write_count > 0;
        for (int role = 0; role < TW_METAL_ROLE_COUNT; role++) {
            const tw_instance *instance = &core->instances[role];
            bool rests = instance->state == TW_RESTING, polls = instance->repeats > POLLING_REPEATS;
            all.has_pollers |= rests && polls;
            all.has_workers |= rests && !polls;
            all.has_waiters |= instance->state != TW_ABSENT && instance->state != TW_FINISHED;
        }
    }
    return all;
}

static void deliver(const tw_machine *machine, tw_member member)
{
    uint64_t state = tw_mix(machine->seed, (uint64_t)current_round);
    uint64_t chance = machine->seed ? draw(&state) : 0;
    int count = machine->core_count, first = (int)(chance / 2 % (unsigned)count);
    for (int i = 0; i < count; i++)
        tw_noc_deliver(&machine->cores[(first + (chance % 2 ? count - i : i)) % count],
                       member.index, member.team_size);
}

static void each_own_core(tw_machine *machine, tw_member member, void (*step)(tw_core *core))
{
    for (int i = 0; i < machine->core_count; i++) {
        tw_core *core = &machine->cores[i];
        if (core->lane >= 0 && core->lane % member.team_size == member.index)
            step(core);
    }
}

static void start_core(tw_core *core)
{
    uint64_t seed = core->machine->seed;
    core->random = tw_mix(tw_mix(seed, (uint64_t)core->x), (uint64_t)core->y);
    for (int role = 0; role < TW_METAL_ROLE_COUNT; role++) {
        tw_instance *instance = &core->instances[role];
        if (instance->state == TW_ABSENT)
            continue;
        tw_coroutine *coroutine = &instance->coroutine;
        tw_coroutine_init(coroutine, coroutine->stack, TW_STACK_BYTES, run_kernel);
        instance->context.calls = &calls;
        /* Below the limit there is room for one more frame, and for a fault's message. */
        instance->context.stack_limit = (uintptr_t)coroutine->stack + TW_STACK_BYTES / 2;
        instance->context.stack_end = (uintptr_t)coroutine->stack + TW_STACK_BYTES;
        instance->state = TW_RESTING;
        instance->wakes_in_round = seed ? (int64_t)(draw(&core->random) % LATEST_START) : 0;
    }
}

/* Every member reaches the same verdicts, from state that nobody changes between the barriers. */
static void run_rounds(void *context, tw_member member)
{
    tw_machine *machine = context;
    each_own_core(machine, member, start_core);
    int64_t idle = 0, fruitless = 0;
    for (current_round = 0;; current_round++) {
        each_own_core(machine, member, run_core);
        tw_team_barrier(member);
        survey all = look_over(machine);
        if (member.index == 0)
            tw_print_flush(machine);
        if (all.has_failed)
            return;
        if (all.has_due_reads) {
            each_own_core(machine, member, tw_noc_stage_reads);
            tw_team_barrier(member);
        }
        if (all.has_writes)
            deliver(machine, member);
        if (!all.has_waiters)
            return;
        idle = all.has_progressed || all.has_stirred ? 0 : idle + 1;
        fruitless = all.has_progressed ? 0 : fruitless + 1;
        if (fruitless > STIRRING_ROUNDS || idle > (all.has_workers   ? IDLE_ROUNDS
                                                   : all.has_pollers ? POLLING_ROUNDS
                                                                     : 0))
            break;
        tw_team_barrier(member);
    }
    if (member.index == 0)
        machine->is_deadlocked = true;
}

void tw_machine_run(tw_machine *machine)
{
    tw_team_run(machine->lane_count, run_rounds, machine);
}
