/* Circular buffers. A reserve is not required, since working kernels leave it out where there is
 * room; what is checked is that the room, or the data, is there. */
#include <inttypes.h>

#include "base/numbers.h"
#include "metal/machine.h"

tw_cb *tw_cb_of(tw_instance *self, uint32_t index)
{
    if (index >= TW_METAL_CB_INDEXES || !self->core->cbs[index].pages)
        tw_fault(self, "there is no circular buffer %u on this core; add a CBDescriptor for it",
                 index);
    return &self->core->cbs[index];
}

static uint32_t page_at(const tw_cb *cb, int64_t count)
{
    return cb->address + (uint32_t)(count % cb->pages) * cb->page_size;
}

static void await_pages(tw_instance *self, tw_state state, uint32_t index, uint32_t pages)
{
    const tw_cb *cb = &self->core->cbs[index];
    if (pages > cb->pages)
        tw_fault(self,
                 "Deadlock: it waits for %u pages, but circular buffer %u has room for only %u; "
                 "raise its total_size",
                 pages, index, cb->pages);
    tw_dawdle(self);
    self->subject = index;
    self->wanted = pages;
    if ((state == TW_NEEDS_PAGES ? tw_cb_filled(cb) : cb->pages - tw_cb_filled(cb)) < pages)
        tw_suspend(self, state);
}

void tw_cb_reserve(uint32_t index, uint32_t pages)
{
    tw_instance *self = tw_running;
    tw_cb_of(self, index)->producer = self;
    await_pages(self, TW_NEEDS_ROOM, index, pages);
}

void tw_cb_wait(uint32_t index, uint32_t pages)
{
    tw_instance *self = tw_running;
    tw_cb *cb = tw_cb_of(self, index);
    cb->consumer = self;
    await_pages(self, TW_NEEDS_PAGES, index, pages);
    cb->awaited = tw_max(cb->awaited, cb->popped + pages);
}

bool tw_cb_has_pages(uint32_t index, uint32_t pages, bool at_back)
{
    tw_cb *cb = tw_cb_of(tw_running, index);
    bool has = (at_back ? cb->pages - tw_cb_filled(cb) : tw_cb_filled(cb)) >= pages;
    if (has && !at_back)
        cb->awaited = tw_max(cb->awaited, cb->popped + pages);
    return has;
}

/* A card wraps its pointers only when they land exactly on the end. */
static void check_no_wrap(tw_instance *self, uint32_t index, int64_t from, uint32_t pages)
{
    const tw_cb *cb = &self->core->cbs[index];
    if (from % cb->pages + pages > cb->pages)
        tw_fault(self,
                 "overrun of circular buffer %u: %u pages from page %" PRId64 " cross the end of "
                 "its %u; make its size a multiple of every count that is pushed or popped",
                 index, pages, from % cb->pages, cb->pages);
}

void tw_cb_push(uint32_t index, uint32_t pages)
{
    tw_instance *self = tw_running;
    tw_cb *cb = tw_cb_of(self, index);
    tw_dawdle(self);
    if (tw_cb_filled(cb) + pages > cb->pages)
        tw_fault(self,
                 "overrun of circular buffer %u: it pushes %u pages, but only %" PRId64
                 " of %u are free; call cb_reserve_back for as many first",
                 index, pages, cb->pages - tw_cb_filled(cb), cb->pages);
    check_no_wrap(self, index, cb->pushed, pages);
    tw_check_landed(self, page_at(cb, cb->pushed), (uint64_t)pages * cb->page_size, "publishes");
    cb->pushed += pages;
    cb->packed = 0;
    cb->producer = self;
    self->core->has_progressed |= pages > 0;
}

void tw_cb_pop(uint32_t index, uint32_t pages)
{
    tw_instance *self = tw_running;
    tw_cb *cb = tw_cb_of(self, index);
    if (tw_cb_filled(cb) < pages && !cb->lies_on_tensor)
        tw_fault(self,
                 "underrun of circular buffer %u: it pops %u pages, but only %" PRId64
                 " are there; call cb_wait_front for as many first",
                 index, pages, tw_cb_filled(cb));
    check_no_wrap(self, index, cb->popped, pages);
    tw_dawdle(self);
    cb->popped += pages;
    cb->consumer = self;
    self->core->has_progressed |= pages > 0;
}

uint32_t tw_cb_address(uint32_t index, bool at_back)
{
    tw_instance *self = tw_running;
    const tw_cb *cb = tw_cb_of(self, index);
    self->known_cbs |= 1u << index;
    return self->context.core.window + page_at(cb, at_back ? cb->pushed : cb->popped);
}

static uint32_t find_bytes(tw_instance *self, uint32_t index, int64_t from, uint64_t offset,
                           uint64_t size)
{
    const tw_cb *cb = &self->core->cbs[index];
    uint64_t address = page_at(cb, from) + offset;
    if (address + size > tw_cb_end(cb))
        tw_fault(self,
                 "the tile lies outside circular buffer %u: it ends at byte %" PRIu64
                 " of %u, in %u pages of %u bytes, where a %s tile has %" PRId64,
                 index, address + size - cb->address, cb->pages * cb->page_size, cb->pages,
                 cb->page_size, tw_dtype_name(cb->dtype), tw_full_tile_bytes(cb->dtype));
    tw_check_landed(self, (uint32_t)address, size, "uses");
    return (uint32_t)address;
}

uint32_t tw_cb_front_bytes(tw_instance *self, uint32_t index, uint64_t offset, uint64_t size)
{
    const tw_cb *cb = &self->core->cbs[index];
    uint32_t address = find_bytes(self, index, cb->popped, offset, size);
    int64_t pages = tw_div_up((int64_t)(offset + size), cb->page_size);
    if (cb->lies_on_tensor || cb->popped + pages <= cb->awaited)
        return address;
    if (pages > tw_cb_filled(cb))
        tw_fault(self,
                 "underrun of circular buffer %u: it needs %" PRId64 " pages, but only %" PRId64
                 " are there; call cb_wait_front for as many first",
                 index, pages, tw_cb_filled(cb));
    tw_warn(self,
            "it uses %" PRId64 " pages of circular buffer %u without cb_wait_front for as many; on "
            "a card they may come too late",
            pages, index);
    return address;
}

uint32_t tw_cb_back_bytes(tw_instance *self, uint32_t index, uint64_t offset, uint64_t size)
{
    const tw_cb *cb = &self->core->cbs[index];
    int64_t pages = tw_div_up((int64_t)(offset + size), cb->page_size);
    if (pages > cb->pages - tw_cb_filled(cb) && !cb->lies_on_tensor)
        tw_fault(self,
                 "overrun of circular buffer %u: it needs %" PRId64 " free pages, but only %" PRId64
                 " of %u are; call cb_reserve_back for as many first",
                 index, pages, cb->pages - tw_cb_filled(cb), cb->pages);
    return find_bytes(self, index, cb->pushed, offset, size);
}

void tw_check_unpublished(tw_instance *self, uint32_t address, uint32_t size)
{
    for (uint32_t left = self->core->static_cbs & self->known_cbs; left; left &= left - 1) {
        const tw_cb *cb = &self->core->cbs[__builtin_ctz(left)];
        if (cb->producer != self || cb->consumer == self || address < cb->address ||
            address >= tw_cb_end(cb))
            continue;
        int64_t total = (int64_t)cb->pages * cb->page_size;
        int64_t past_back = ((int64_t)address - page_at(cb, cb->pushed) + total) % total;
        if (tw_cb_filled(cb) > 0 && past_back + size > total - tw_cb_filled(cb) * cb->page_size &&
            cb->consumer)
            tw_fault(self,
                     "overrun of circular buffer %d: it overwrites pages that the %s kernel has "
                     "yet to pop; call cb_reserve_back for all that it writes",
                     __builtin_ctz(left), tw_role_names[cb->consumer->kernel->role]);
    }
}
