/* A core's L1: what lies where, and the uses of it that need no circular buffer and no NoC. */
#include <inttypes.h>
#include <string.h>

#include "metal/machine.h"

typedef struct region {
    uint64_t start, end; /* empty if nothing lies at the address */
    uint32_t cbs;        /* a bit for each index that lies on it alone */
    const tw_banked *tensor;
    const char *name; /* of anything else */
} region;

int tw_semaphore_at(uint32_t address)
{
    uint32_t id = (address - TW_SEMAPHORES_AT) / TW_SEMAPHORE_STEP;
    return id < TW_METAL_SEMAPHORES ? (int)id : -1;
}

static region firmware_region(const tw_core *core, uint32_t address)
{
    int id = tw_semaphore_at(address);
    if (id >= 0 && core->semaphores >> id & 1) {
        uint32_t start = TW_SEMAPHORES_AT + (uint32_t)id * TW_SEMAPHORE_STEP;
        return (region){start, start + TW_SEMAPHORE_STEP, .name = "a semaphore"};
    }
    if (address - TW_ZEROS_AT < TW_ZEROS_BYTES)
        return (region){TW_ZEROS_AT, TW_ZEROS_AT + TW_ZEROS_BYTES, .name = "MEM_ZEROS"};
    uint32_t role = (address - TW_ARGUMENTS_AT) / TW_ARGUMENTS_STEP;
    if (role < TW_METAL_ROLE_COUNT && core->instances[role].kernel) {
        const tw_instance *owner = &core->instances[role];
        uint32_t start = TW_ARGUMENTS_AT + role * TW_ARGUMENTS_STEP;
        uint64_t end = start + 4 * (owner->args.count + owner->kernel->common_args.count);
        if (address < end)
            return (region){start, end, .name = "the runtime arguments"};
    }
    return (region){0};
}

static region region_at(const tw_core *core, uint32_t address)
{
    if (address < core->machine->card->l1_base)
        return firmware_region(core, address);
    region found = {0};
    for (uint32_t left = core->static_cbs; left; left &= left - 1) {
        const tw_cb *cb = &core->cbs[__builtin_ctz(left)];
        if (address >= cb->address && address < tw_cb_end(cb))
            found = (region){cb->address, tw_cb_end(cb), found.cbs | (left & -left)};
    }
    const tw_banked *tensor =
        found.cbs ? NULL : tw_banked_find(&core->machine->tensors, false, address);
    if (tensor)
        return (region){(uint64_t)tensor->address, (uint64_t)tensor->end, .tensor = tensor};
    return found;
}

static tw_text region_text(region place)
{
    tw_text text;
    if (place.cbs)
        (void)snprintf(text.text, sizeof text.text, "circular buffer %d", __builtin_ctz(place.cbs));
    else if (place.tensor)
        (void)snprintf(text.text, sizeof text.text, "the tensor %.150s",
                       tw_spec_text(place.tensor->spec).text);
    else
        (void)snprintf(text.text, sizeof text.text, "%s", place.name);
    return text;
}

/* Names the circular buffer that the kernel most likely meant. */
static void append_nearest(tw_error *text, const tw_core *core, uint32_t known, uint32_t address)
{
    int nearest = -1;
    for (int i = 0; i < TW_METAL_CB_INDEXES; i++)
        if ((known & core->static_cbs) >> i & 1 && tw_cb_end(&core->cbs[i]) <= address &&
            (nearest < 0 || core->cbs[i].address > core->cbs[nearest].address))
            nearest = i;
    if (nearest >= 0)
        tw_error_append(text, "; that is %u bytes past the end of circular buffer %d",
                        address - tw_cb_end(&core->cbs[nearest]), nearest);
}

void tw_check_bounds(tw_instance *self, const tw_core *core, uint32_t address, uint64_t size,
                     const char *verb)
{
    region place = region_at(core, address);
    bool is_stray = core == self->core && place.cbs && !(place.cbs & self->known_cbs);
    if (address + size <= place.end && !is_stray)
        return;

    tw_error text;
    tw_error_set(&text, "it %s %" PRIu64 " bytes at L1 address %u", verb, size, address);
    if (core != self->core)
        tw_error_append(&text, " of core (%d, %d)", core->x, core->y);
    if (is_stray)
        tw_error_append(&text, ", outside its own buffers and inside %s", region_text(place).text);
    else if (place.end)
        tw_error_append(
            &text, ", which runs %" PRIu64 " bytes outside %s (%" PRIu64 " bytes at %" PRIu64 ")",
            address + size - place.end, region_text(place).text, place.end - place.start,
            place.start);
    else
        tw_error_append(&text, ", outside every circular buffer, semaphore and tensor there");
    if (is_stray || !place.end)
        append_nearest(&text, core, self->known_cbs, address);
    tw_fault(self, "%s", text.message);
}

void tw_check_landed(tw_instance *self, uint32_t address, uint64_t size, const char *verb)
{
    for (int role = 0; role < TW_METAL_COMPUTE; role++) {
        const tw_instance *reader = &self->core->instances[role];
        if (address >= reader->reads_end || address + size <= reader->reads_start)
            continue;
        for (size_t i = 0; i < reader->read_count; i++) {
            const tw_read *read = &reader->reads[i];
            if (address < read->target + read->size && read->target < address + size)
                tw_fault(self,
                         "it %s data before its read barrier: the %s kernel's read at %s has yet "
                         "to land in %s; call noc_async_read_barrier() first",
                         verb, tw_role_names[role], tw_site_text(read->site).text,
                         region_text(region_at(self->core, read->target)).text);
        }
    }
}

uint32_t tw_l1_offset(tw_instance *self, uintptr_t address)
{
    const tw_machine *machine = self->core->machine;
    uintptr_t into_windows = address - (uintptr_t)machine->cores[0].l1;
    if (address >= TW_WINDOW_BYTES && into_windows / TW_WINDOW_BYTES >= (size_t)machine->core_count)
        tw_fault(self, "it uses an address outside L1; only circular buffers, semaphores and L1 "
                       "tensors lie there, not DRAM tensors, NoC addresses or its own variables");
    return address % TW_WINDOW_BYTES;
}

uint32_t tw_l1_word(const tw_core *core, uint32_t address)
{
    uint32_t word;
    memcpy(&word, core->l1 + address, sizeof word);
    return word;
}

void tw_touch(uintptr_t address, size_t size, bool writes)
{
    tw_instance *self = tw_running;
    tw_core *core = self->core;
    const char *last_call = self->context.call;
    self->context.call =
        self->context.site.file ? "through a pointer after that line" : "through a pointer";
    uint32_t offset = tw_l1_offset(self, address);
    tw_check_bounds(self, core, offset, size > TW_WINDOW_BYTES ? TW_WINDOW_BYTES : size,
                    writes ? "writes" : "reads");
    tw_check_landed(self, offset, size, writes ? "overwrites" : "uses");

    if (address < TW_WINDOW_BYTES && !core->bottom)
        core->bottom = tw_windows_take_bottom(core->l1);
    if (address < TW_WINDOW_BYTES ? address < core->bottom
                                  : address != (uintptr_t)core->l1 + offset)
        tw_fault(self, "Tilework cannot make a pointer of L1 address %u, since it %s", offset,
                 address < TW_WINDOW_BYTES ? "is too low for this host"
                                           : "came from another core's kernel");

    core->has_stirred |= writes;
    self->repeats = !writes && offset == self->polled ? self->repeats + 1 : 0;
    self->polled = offset;
    self->context.call = last_call;
}

uint32_t tw_get_argument(uint32_t index, bool is_common, bool wants_address)
{
    tw_instance *self = tw_running;
    size_t count = is_common ? self->kernel->common_args.count : self->args.count;
    /* The address just past the last is that of an empty array. */
    if (index >= count + wants_address)
        tw_fault(self, "it reads %sruntime argument %u, outside the %zu that it was given%s",
                 is_common ? "common " : "", index, count,
                 is_common ? "" : " on this core; runtime_args is indexed [x][y]");
    uint32_t address = TW_ARGUMENTS_AT + self->kernel->role * TW_ARGUMENTS_STEP +
                       4 * (index + (is_common ? (uint32_t)self->args.count : 0));
    return wants_address ? self->context.core.window + address : tw_l1_word(self->core, address);
}

/* A core that lacks a semaphore may still need its address on another core. */
uint32_t tw_get_semaphore(uint32_t id)
{
    tw_instance *self = tw_running;
    size_t count = self->core->machine->program->semaphore_count;
    if (id >= count)
        tw_fault(self, "there is no semaphore %u; the program has %zu", id, count);
    self->known_semaphores |= 1u << id;
    return self->context.core.window + TW_SEMAPHORES_AT + id * TW_SEMAPHORE_STEP;
}

static uint32_t find_word(tw_instance *self, uintptr_t address, const char *verb)
{
    uint32_t offset = tw_l1_offset(self, address);
    tw_check_bounds(self, self->core, offset, sizeof(uint32_t), verb);
    tw_dawdle(self);
    return offset;
}

void tw_set_semaphore(uintptr_t address, uint32_t value)
{
    tw_core *core = tw_running->core;
    memcpy(core->l1 + find_word(tw_running, address, "writes"), &value, sizeof value);
    core->has_progressed = true;
}

bool tw_semaphore_is_reached(const tw_instance *instance)
{
    uint32_t value = tw_l1_word(instance->core, instance->subject);
    return instance->takes_more ? value >= instance->wanted : value == instance->wanted;
}

void tw_await_semaphore(uintptr_t address, uint32_t value, bool or_more)
{
    tw_instance *self = tw_running;
    self->subject = find_word(self, address, "reads");
    self->wanted = value;
    self->takes_more = or_more;
    if (!tw_semaphore_is_reached(self))
        tw_suspend(self, TW_NEEDS_SEMAPHORE);
}
