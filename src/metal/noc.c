/* Transfers between L1, the L1 of other cores and DRAM. */
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "metal/machine.h"

enum {
    COORDINATE_MASK = (1 << TW_NOC_COORDINATE_BITS) - 1,
    MOST_NUMBERED = (1 << (TW_NOC_MULTICAST_SHIFT - TW_NOC_UPPER_SHIFT)) - 1,
    POLL_BYTES = 64, /* a longer read is never taken for polling */
};

#define OFFSET_MASK (((uint64_t)1 << TW_NOC_X_SHIFT) - 1)

/* The far end of a transfer. */
typedef struct endpoint {
    const tw_banked *tensor; /* in DRAM; else the bank is a core */
    uint32_t bank, address;
} endpoint;

static uint32_t coordinate(uint64_t address, int shift)
{
    return address >> shift & COORDINATE_MASK;
}

uint64_t tw_noc_page_address(bool in_dram, bool is_coordinates, uint32_t bank, uint32_t base,
                             uint64_t offset)
{
    tw_instance *self = tw_running;
    const tw_machine *machine = self->core->machine;
    uint64_t x = is_coordinates ? bank >> 8 : bank, y = in_dram ? TW_NOC_DRAM_ROW : bank & 0xFF;
    int64_t banks = in_dram ? machine->card->dram_banks : machine->core_count;
    if (!is_coordinates && bank >= banks)
        tw_fault(self, "there is no bank %u; %s has %" PRId64, bank, in_dram ? "DRAM" : "L1",
                 banks);
    if (!in_dram && !is_coordinates) {
        tw_grid at = machine->cores[bank].on_noc;
        x = (uint64_t)at.x, y = (uint64_t)at.y;
    }
    uint64_t start = in_dram ? base : tw_l1_offset(self, base);

    /* The number lets a page past the end be told from a page of the next tensor. */
    const tw_banked *tensor = tw_banked_find(&machine->tensors, in_dram, (int64_t)start);
    uint64_t number = tensor ? (uint64_t)(tensor - machine->tensors.items) + 1 : 0;
    return (number <= MOST_NUMBERED ? number : 0) << TW_NOC_UPPER_SHIFT |
           (y & COORDINATE_MASK) << TW_NOC_Y_SHIFT | (x & COORDINATE_MASK) << TW_NOC_X_SHIFT |
           (start + offset < OFFSET_MASK ? start + offset : OFFSET_MASK);
}

static const tw_core *find_core(tw_instance *self, uint32_t x, uint32_t y)
{
    const tw_machine *machine = self->core->machine;
    if (machine->logical_x[x] < 0 || machine->logical_y[y] < 0) {
        tw_grid first = machine->cores[0].on_noc;
        tw_grid last = machine->cores[machine->core_count - 1].on_noc;
        tw_fault(self,
                 "no compute core has the NoC coordinates (%u, %u), which go from (%" PRId64
                 ", %" PRId64 ") to (%" PRId64 ", %" PRId64
                 "); convert logical ones with device.worker_core_from_logical_core",
                 x, y, first.x, first.y, last.x, last.y);
    }
    return &machine->cores[machine->logical_y[y] * machine->card->grid.x + machine->logical_x[x]];
}

static void check_within(tw_instance *self, const tw_banked *tensor, uint32_t bank, int64_t address,
                         uint32_t size, const char *verb)
{
    if (address < tensor->address)
        tw_fault(self, "it %s outside the tensor %s, %" PRId64 " bytes before its start", verb,
                 tw_spec_text(tensor->spec).text, tensor->address - address);
    int64_t page = tw_banked_page_at(tensor, bank, address);
    int64_t last = tw_banked_page_at(tensor, bank, address + tw_max(size, 1) - 1);
    if (!tensor->shard_pages && last >= tensor->page_count &&
        (tensor->in_dram || page >= tensor->page_count))
        tw_fault(self,
                 "it %s %u bytes from page %" PRId64
                 " on, outside the tensor %s, which has %" PRId64 " pages of %" PRId64 " bytes",
                 verb, size, page, tw_spec_text(tensor->spec).text, tensor->page_count,
                 tensor->page_size);
    if (address + size > tensor->end)
        tw_fault(self,
                 "it %s %u bytes that end %" PRId64
                 " bytes outside the tensor %s, which has %" PRId64 " pages of %" PRId64 " bytes",
                 verb, size, address + size - tensor->end, tw_spec_text(tensor->spec).text,
                 tensor->page_count, tensor->page_size);
}

static endpoint resolve(tw_instance *self, uint64_t address, uint32_t size, const char *verb)
{
    const tw_machine *machine = self->core->machine;
    uint32_t x = coordinate(address, TW_NOC_X_SHIFT), y = coordinate(address, TW_NOC_Y_SHIFT);
    uint64_t number = address >> TW_NOC_UPPER_SHIFT;
    int64_t offset = (int64_t)(address & OFFSET_MASK);
    if (number > MOST_NUMBERED)
        tw_fault(self, "it is given a multicast address, and takes that of one core or bank");
    const tw_banked *tensor =
        number - 1 < machine->tensors.count ? &machine->tensors.items[number - 1] : NULL;

    /* Upstream's examples still have Grayskull's place for the first bank of DRAM. */
    if (x == 1 && y == 0) {
        if (strcmp(machine->card->arch, "grayskull") != 0)
            tw_warn(self, "the NoC coordinates (1, 0) are DRAM only on Grayskull; use "
                          "get_noc_addr_from_bank_id<true>(0, address)");
        x = 0, y = TW_NOC_DRAM_ROW;
    }
    if (y == TW_NOC_DRAM_ROW && x < machine->card->dram_banks) {
        if (!tensor || !tensor->in_dram)
            tensor = tw_banked_find(&machine->tensors, true, offset);
        if (!tensor)
            tw_fault(self,
                     "it %s DRAM address %" PRId64 " of bank %u, outside every tensor that has "
                     "values; pass it the buffer_address() of one that is still allocated",
                     verb, offset, x);
        check_within(self, tensor, x, offset, size, verb);
        return (endpoint){tensor, x, (uint32_t)offset};
    }

    const tw_core *core = find_core(self, x, y);
    uint32_t bank = (uint32_t)(core - machine->cores);
    if (tensor && !tensor->in_dram)
        check_within(self, tensor, bank, offset, size, verb);
    uint32_t within = tw_l1_offset(self, (uintptr_t)offset);
    tw_check_bounds(self, core, within, size, verb);
    return (endpoint){NULL, bank, within};
}

static void check_alignment(tw_instance *self, uint32_t local, endpoint far, bool reads)
{
    const tw_card *card = self->core->machine->card;
    uint32_t alignment =
        (uint32_t)(far.tensor && reads ? card->dram_alignment : card->l1_alignment);
    if (local % alignment != far.address % alignment)
        tw_fault(self,
                 "misaligned transfer: L1 address %u and %s address %u must leave the same "
                 "remainder by %u, and leave %u and %u; a card would move the wrong bytes",
                 local, far.tensor ? "DRAM" : "the far L1", far.address, alignment,
                 local % alignment, far.address % alignment);
}

void tw_noc_read(uint64_t source, uint32_t target, uint32_t size, uint32_t noc)
{
    tw_instance *self = tw_running;
    if (size == 0)
        return;
    endpoint far = resolve(self, source, size, "reads");
    target = tw_l1_offset(self, target);
    check_alignment(self, target, far, true);
    tw_check_bounds(self, self->core, target, size, "writes");
    tw_check_unpublished(self, target, size);

    if (!tw_reserve((void *)&self->reads, &self->read_capacity, self->read_count + 1,
                    sizeof(tw_read)))
        tw_fault_no_memory(self);
    self->reads_start = self->read_count ? (uint32_t)tw_min(self->reads_start, target) : target;
    self->reads_end = (uint32_t)tw_max(self->reads_end, target + size);
    self->reads[self->read_count++] =
        (tw_read){far.tensor, far.bank, far.address, target, size, noc, self->context.site};
    uint32_t place = (far.address ^ far.bank << 24) + target * 0x9E3779B1u;
    self->core->has_stirred |= size > POLL_BYTES || place != self->last_read;
    self->last_read = place;
}

static void land(tw_instance *self, const tw_read *read)
{
    tw_core *core = self->core;
    uint8_t *target = core->l1 + read->target;
    if (read->tensor)
        tw_banked_copy(read->tensor, read->bank, read->source, read->size, target, false);
    else if (read->is_due)
        memcpy(target, core->staged.data + read->staged, read->size);
    else
        memmove(target, core->l1 + read->source, read->size);
}

static void land_reads(tw_instance *self, uint32_t noc, bool on_any_noc)
{
    tw_core *core = self->core;
    bool has_due = false;
    for (size_t i = 0; i < self->read_count; i++) {
        tw_read *read = &self->reads[i];
        read->is_due = (on_any_noc || read->noc == noc) && !read->tensor &&
                       &core->machine->cores[read->bank] != core;
        has_due |= read->is_due;
    }
    if (has_due) {
        core->has_due_reads = true;
        tw_rest(self);
        if (core->staged.is_broken)
            tw_fault_no_memory(self);
    }

    size_t left = 0;
    for (size_t i = 0; i < self->read_count; i++) {
        if (on_any_noc || self->reads[i].noc == noc)
            land(self, &self->reads[i]);
        else
            self->reads[left++] = self->reads[i];
    }
    self->read_count = left;
    if (left == 0)
        self->reads_end = 0;
}

void tw_noc_read_barrier(uint32_t noc)
{
    tw_dawdle(tw_running);
    land_reads(tw_running, noc, false);
}

void tw_noc_drain(tw_instance *self)
{
    if (self->read_count)
        tw_warn(self, "it ends with a read in flight, which on a card may land in the next "
                      "program's buffers; call noc_async_read_barrier() first");
    land_reads(self, 0, true);
}

void tw_noc_stage_reads(tw_core *core)
{
    core->staged.size = 0;
    for (int role = 0; core->has_due_reads && role < TW_METAL_COMPUTE; role++) {
        const tw_instance *reader = &core->instances[role];
        for (size_t i = 0; i < reader->read_count; i++) {
            tw_read *read = &reader->reads[i];
            read->staged = core->staged.size;
            if (read->is_due)
                tw_bytes_add(&core->staged, core->machine->cores[read->bank].l1 + read->source,
                             read->size);
        }
    }
}

static void post(tw_instance *self, tw_write write, const void *payload)
{
    tw_core *core = self->core;
    write.payload = core->payloads.size;
    write.sender = self;
    write.site = self->context.site;
    write.call = self->context.call;
    tw_bytes_add(&core->payloads, payload, write.size);
    if (core->payloads.is_broken || !tw_reserve((void *)&core->writes, &core->write_capacity,
                                                core->write_count + 1, sizeof write))
        tw_fault_no_memory(self);
    core->writes[core->write_count++] = write;
    core->has_progressed = self->has_unflushed_writes = true;
}

static tw_write write_to(const tw_instance *self, endpoint far, uint32_t size)
{
    const tw_core *core = &self->core->machine->cores[far.bank];
    tw_grid at = {core->x, core->y};
    return (tw_write){far.tensor, {at, at}, far.bank, .target = far.address, .size = size};
}

static void post_from_l1(tw_instance *self, tw_write write, uint32_t source, bool is_semaphore)
{
    write.source = tw_l1_offset(self, source);
    write.has_source = !is_semaphore;
    check_alignment(self, write.source, (endpoint){write.tensor, 0, write.target}, false);
    tw_check_bounds(self, self->core, write.source, write.size, "reads");
    tw_check_landed(self, write.source, write.size, "sends");
    tw_dawdle(self);
    post(self, write, self->core->l1 + write.source);
}

void tw_noc_write(uint32_t source, uint64_t target, uint32_t size, bool is_semaphore)
{
    tw_instance *self = tw_running;
    if (size > 0)
        post_from_l1(self, write_to(self, resolve(self, target, size, "writes"), size), source,
                     is_semaphore);
}

static tw_core_range find_rectangle(tw_instance *self, uint64_t targets, uint32_t noc)
{
    if (!(targets >> TW_NOC_MULTICAST_SHIFT))
        tw_fault(self, "it takes an address from get_noc_multicast_addr, and is given another");
    const tw_core *first =
        find_core(self, coordinate(targets, TW_NOC_UPPER_SHIFT),
                  coordinate(targets, TW_NOC_UPPER_SHIFT + TW_NOC_COORDINATE_BITS));
    const tw_core *last =
        find_core(self, coordinate(targets, TW_NOC_X_SHIFT), coordinate(targets, TW_NOC_Y_SHIFT));
    if (noc ? first->x < last->x || first->y < last->y : first->x > last->x || first->y > last->y)
        tw_warn(self,
                "on NoC %u a multicast must start at its %s corner; a card would go round the "
                "wrong way and hang",
                noc, noc ? "highest" : "lowest");
    return (tw_core_range){{tw_min(first->x, last->x), tw_min(first->y, last->y)},
                           {tw_max(first->x, last->x), tw_max(first->y, last->y)}};
}

void tw_noc_multicast(uint32_t source, uint64_t targets, uint32_t size, bool is_semaphore,
                      uint32_t count, bool loops_back, uint32_t noc)
{
    tw_instance *self = tw_running;
    const tw_machine *machine = self->core->machine;
    tw_write write = {.cores = find_rectangle(self, targets, noc),
                      .target = tw_l1_offset(self, targets & OFFSET_MASK),
                      .size = size,
                      .skips_sender = !loops_back};
    uint32_t reached = 0;
    for (int64_t y = write.cores.first.y; y <= write.cores.last.y; y++) {
        for (int64_t x = write.cores.first.x; x <= write.cores.last.x; x++) {
            const tw_core *core = &machine->cores[y * machine->card->grid.x + x];
            if (core == self->core && !loops_back)
                continue;
            tw_check_bounds(self, core, write.target, size, "writes");
            reached++;
        }
    }
    if (reached != count)
        tw_fault(self,
                 "num_dests is %u, but the multicast reaches %u cores (the sender counts only in "
                 "the _loopback_src form); a card would hang in the next write barrier",
                 count, reached);
    post_from_l1(self, write, source, is_semaphore);
}

void tw_noc_write_word(uint64_t target, uint32_t value, bool adds)
{
    tw_instance *self = tw_running;
    endpoint far = resolve(self, target, sizeof value, "writes");
    if (far.tensor)
        tw_fault(self, "its target is in DRAM, and must be in L1");
    if (far.address % sizeof value)
        tw_fault(self, "misaligned transfer: L1 address %u is not a multiple of 4", far.address);
    tw_write write = write_to(self, far, sizeof value);
    write.adds = adds;
    tw_dawdle(self);
    post(self, write, &value);
}

void tw_noc_write_barrier(void)
{
    if (tw_running->has_unflushed_writes)
        tw_rest(tw_running);
}

/* A barrier lasts to the end of the round, so a source that has changed by then had none. */
void tw_noc_check_sources(tw_core *core)
{
    for (size_t i = 0; !core->has_failed && i < core->write_count; i++) {
        const tw_write *write = &core->writes[i];
        if (!write->has_source || memcmp(core->l1 + write->source,
                                         core->payloads.data + write->payload, write->size) == 0)
            continue;
        core->has_failed = true;
        tw_error_set(&core->failure,
                     "%s, %s: its source at L1 address %u is overwritten before its write barrier; "
                     "call noc_async_write_barrier() or noc_async_writes_flushed() before the "
                     "bytes are popped or used again, and cb_wait_front before they are sent",
                     tw_instance_text(write->sender, &write->site).text, write->call,
                     write->source);
    }
}

static void deliver_to_core(tw_core *core, const tw_write *write, const void *payload)
{
    uint32_t sum;
    if (write->adds) {
        memcpy(&sum, payload, sizeof sum);
        sum += tw_l1_word(core, write->target);
        payload = &sum;
    }
    memcpy(core->l1 + write->target, payload, write->size);
    int id = tw_semaphore_at(write->target);
    if (id >= 0)
        core->signallers[id] = write->sender;
}

void tw_noc_deliver(const tw_core *sender, int member, int team_size)
{
    const tw_machine *machine = sender->machine;
    for (size_t i = 0; i < sender->write_count; i++) {
        const tw_write *write = &sender->writes[i];
        uint8_t *payload = (uint8_t *)sender->payloads.data + write->payload;
        if (write->tensor) {
            if ((int)write->bank % team_size == member)
                tw_banked_copy(write->tensor, write->bank, write->target, write->size, payload,
                               true);
            continue;
        }
        for (int64_t y = write->cores.first.y; y <= write->cores.last.y; y++) {
            for (int64_t x = write->cores.first.x; x <= write->cores.last.x; x++) {
                tw_core *core = &machine->cores[y * machine->card->grid.x + x];
                if (tw_max(core->lane, 0) % team_size == member &&
                    !(core == sender && write->skips_sender))
                    deliver_to_core(core, write, payload);
            }
        }
    }
}
