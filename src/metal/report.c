/* Words for a kernel's mistakes. */
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "metal/machine.h"
#include "metal/recipe.h"

enum {
    MOST_LINES = 8
};

tw_text tw_site_text(tw_kernel_site site)
{
    tw_text text;
    const char *slash = strrchr(site.file, '/');
    (void)snprintf(text.text, sizeof text.text, "%.100s:%d", slash ? slash + 1 : site.file,
                   site.line);
    return text;
}

tw_text tw_instance_text(const tw_instance *instance, const tw_kernel_site *site)
{
    const char *name = tw_kernel_file_name(instance->kernel);
    tw_text text, line = site && site->file ? tw_site_text(*site) : (tw_text){""};
    size_t length = strlen(name);
    bool is_own = strncmp(line.text, name, length) == 0 && line.text[length] == ':';
    (void)snprintf(text.text, sizeof text.text, "core (%d, %d), %s kernel %.70s%s%.70s",
                   instance->core->x, instance->core->y, tw_role_names[instance->kernel->role],
                   is_own ? line.text : name, is_own || !*line.text ? "" : " in ",
                   is_own ? "" : line.text);
    return text;
}

static void describe(const tw_instance *self, tw_error *message, const char *format, va_list args)
{
    char cause[1024];
    (void)vsnprintf(cause, sizeof cause, format, args);
    const char *call = self->context.call;
    tw_error_set(message, "%s%s%s: %s", tw_instance_text(self, &self->context.site).text,
                 call ? ", " : "", call ? call : "", cause);
}

void tw_fault(tw_instance *self, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    describe(self, &self->core->failure, format, args);
    va_end(args);
    self->core->has_failed = true;
    for (;;)
        tw_suspend(self, TW_FINISHED);
}

void tw_fault_no_memory(tw_instance *self)
{
    self->core->is_out_of_memory = true;
    tw_fault(self, "the host is out of memory");
}

void tw_warn(tw_instance *self, const char *format, ...)
{
    if (*self->core->warning.message)
        return;
    va_list args;
    va_start(args, format);
    describe(self, &self->core->warning, format, args);
    va_end(args);
}

static bool is_live(const tw_instance *instance)
{
    return instance->state != TW_ABSENT && instance->state != TW_FINISHED;
}

static const tw_instance *instance_at(const tw_machine *machine, int index)
{
    return &machine->cores[index / TW_METAL_ROLE_COUNT].instances[index % TW_METAL_ROLE_COUNT];
}

/* The address that a kernel waits on or polls; 0 if none. */
static uint32_t watched_by(const tw_instance *instance)
{
    if (instance->state == TW_NEEDS_SEMAPHORE)
        return instance->subject;
    return instance->state == TW_RESTING && instance->repeats > 1 ? instance->polled : 0;
}

/* The kernel that has served this wait before, or NULL. */
static const tw_instance *supplier_of(const tw_instance *waiter)
{
    const tw_cb *cb = &waiter->core->cbs[waiter->subject % TW_METAL_CB_INDEXES];
    if (waiter->state == TW_NEEDS_PAGES)
        return cb->producer;
    if (waiter->state == TW_NEEDS_ROOM)
        return cb->consumer;
    int id = tw_semaphore_at(watched_by(waiter));
    return id < 0 ? NULL : waiter->core->signallers[id];
}

static void append_kernel(tw_error *err, const tw_instance *waiter, const tw_instance *other)
{
    if (other == waiter) {
        tw_error_append(err, "this kernel itself");
        return;
    }
    tw_error_append(err, "the %s kernel %.70s", tw_role_names[other->kernel->role],
                    tw_kernel_file_name(other->kernel));
    if (other->core != waiter->core)
        tw_error_append(err, " on core (%d, %d)", other->core->x, other->core->y);
    tw_error_append(err, ", which %s", is_live(other) ? "is stuck too" : "has finished");
}

/* Without a history: the core's other kernels, or for a semaphore those that have asked for it. */
static void append_suspects(tw_error *err, const tw_instance *waiter, int semaphore)
{
    const tw_machine *machine = waiter->core->machine;
    const tw_metal_kernel *named[3] = {0};
    int count = 0;
    for (int i = 0; count < 3 && i < machine->core_count * TW_METAL_ROLE_COUNT; i++) {
        const tw_instance *other = instance_at(machine, i);
        bool is_suspect = semaphore < 0 ? other->core == waiter->core
                                        : (other->known_semaphores >> semaphore & 1) != 0;
        if (other == waiter || other->state == TW_ABSENT || !is_suspect ||
            other->kernel == named[0] || other->kernel == named[1])
            continue;
        tw_error_append(err, count ? ", or " : "; that falls to ");
        append_kernel(err, waiter, other);
        named[count++] = other->kernel;
    }
    if (count == 0)
        tw_error_append(err, semaphore < 0 ? ", and the core has no other kernel"
                                           : ", and no other kernel has asked for its address");
}

static void append_cb_wait(tw_error *err, const tw_instance *waiter)
{
    const tw_cb *cb = &waiter->core->cbs[waiter->subject];
    bool needs_room = waiter->state == TW_NEEDS_ROOM;
    tw_error_append(err,
                    "waits in %s(%u, %u), and circular buffer %u holds %" PRId64
                    " of %u pages (%" PRId64 " pushed, %" PRId64 " popped). ",
                    needs_room ? "cb_reserve_back" : "cb_wait_front", waiter->subject,
                    waiter->wanted, waiter->subject, tw_cb_filled(cb), cb->pages, cb->pushed,
                    cb->popped);
    const char *remedy = needs_room ? "cb_pop_front" : "cb_push_back";
    if (supplier_of(waiter)) {
        tw_error_append(err, "It needs a %s from ", remedy);
        append_kernel(err, waiter, supplier_of(waiter));
    } else {
        tw_error_append(err, "No kernel has called %s on it", remedy);
        append_suspects(err, waiter, -1);
    }
}

static void append_semaphore_wait(tw_error *err, const tw_instance *waiter)
{
    uint32_t address = watched_by(waiter);
    int id = tw_semaphore_at(address);
    if (waiter->state == TW_NEEDS_SEMAPHORE)
        tw_error_append(err, "waits in %s for %u in ", waiter->context.call, waiter->wanted);
    else
        tw_error_append(err, "after that line, keeps reading ");
    if (id >= 0)
        tw_error_append(err, "semaphore %d", id);
    else
        tw_error_append(err, "the word at L1 address %u", address);
    tw_error_append(err, ", which holds %u", tw_l1_word(waiter->core, address & ~3u));
    if (supplier_of(waiter)) {
        tw_error_append(err, ". The last signal came from ");
        append_kernel(err, waiter, supplier_of(waiter));
    } else if (id >= 0) {
        tw_error_append(err, ". No signal has reached it");
        append_suspects(err, waiter, id);
    }
}

/* A wait that no other stuck kernel explains. */
static bool is_cause(const tw_instance *waiter)
{
    const tw_instance *supplier = supplier_of(waiter);
    return !supplier || supplier == waiter || !is_live(supplier);
}

static bool are_alike(const tw_instance *a, const tw_instance *b)
{
    return a->kernel == b->kernel && a->state == b->state &&
           a->context.site.line == b->context.site.line && is_cause(a) == is_cause(b);
}

/* Says nothing, and gives false, if an earlier kernel is stuck in the same way. */
static bool append_wait(const tw_machine *machine, int index, tw_error *err)
{
    const tw_instance *waiter = instance_at(machine, index);
    int others = 0;
    for (int i = 0; i < machine->core_count * TW_METAL_ROLE_COUNT; i++) {
        if (i == index || !are_alike(waiter, instance_at(machine, i)))
            continue;
        if (i < index)
            return false;
        others++;
    }
    tw_error_append(err, "\n  %s: ", tw_instance_text(waiter, &waiter->context.site).text);
    if (waiter->state == TW_NEEDS_PAGES || waiter->state == TW_NEEDS_ROOM)
        append_cb_wait(err, waiter);
    else if (watched_by(waiter))
        append_semaphore_wait(err, waiter);
    else
        tw_error_append(err, "runs on in a loop that changes nothing");
    tw_error_append(err, ".");
    if (others)
        tw_error_append(err, " The same on %d more core%s.", others, others > 1 ? "s" : "");
    return true;
}

void tw_explain_deadlock(const tw_machine *machine, tw_error *err)
{
    tw_error_set(err, "Deadlock: no kernel can go on, and a card would hang.");
    int lines = 0;
    for (int causes = 1; causes >= 0; causes--) {
        for (int i = 0; i < machine->core_count * TW_METAL_ROLE_COUNT; i++) {
            const tw_instance *waiter = instance_at(machine, i);
            if (is_live(waiter) && is_cause(waiter) == causes)
                lines += append_wait(machine, i, lines < MOST_LINES ? err : NULL);
        }
    }
    if (lines > MOST_LINES)
        tw_error_append(err, "\n  And %d more.", lines - MOST_LINES);
}
