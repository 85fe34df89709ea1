#include "base/spare_pages.h"

#include <stdatomic.h>
#include <string.h>

enum {
    MOST_SPARES = 64
};

typedef struct block {
    void *pages;
    size_t bytes;
} block;

static struct {
    block blocks[MOST_SPARES]; /* the oldest first */
    block arena;
    size_t count, bytes; /* the bytes include the arena's */
} spares;

/* Nobody waits for it: a thread that finds it taken does without spares. So a fork cannot hang. */
static atomic_flag is_taken = ATOMIC_FLAG_INIT;

static bool try_lock(void)
{
    return !atomic_flag_test_and_set_explicit(&is_taken, memory_order_acquire);
}

static void unlock(void)
{
    atomic_flag_clear_explicit(&is_taken, memory_order_release);
}

static block take(size_t index)
{
    block taken = spares.blocks[index];
    spares.count--;
    spares.bytes -= taken.bytes;
    memmove(&spares.blocks[index], &spares.blocks[index + 1],
            (spares.count - index) * sizeof(block));
    return taken;
}

static void drop_oldest(void)
{
    block oldest = take(0);
    tw_pages_free(oldest.pages, oldest.bytes);
}

static block take_arena(void)
{
    block taken = spares.arena;
    spares.arena = (block){0};
    spares.bytes -= taken.bytes;
    return taken;
}

static void drop_arena(void)
{
    block arena = take_arena();
    tw_pages_free(arena.pages, arena.bytes);
}

static void make_room(size_t bytes)
{
    while (spares.count > 0 && spares.bytes + bytes > TW_MOST_SPARE_BYTES)
        drop_oldest();
    if (spares.bytes + bytes > TW_MOST_SPARE_BYTES)
        drop_arena();
}

void *tw_pages_borrow(size_t bytes, bool zeroed)
{
    void *pages = NULL;
    if (try_lock()) {
        /* The latest is the likeliest to be in the cache. */
        for (size_t i = spares.count; i > 0 && !pages; i--)
            if (spares.blocks[i - 1].bytes == bytes)
                pages = take(i - 1).pages;
        unlock();
    }
    if (!pages)
        return tw_pages_alloc(bytes);
    return zeroed ? memset(pages, 0, bytes) : pages;
}

void tw_pages_give_back(void *pages, size_t bytes)
{
    if (!pages || bytes > TW_MOST_SPARE_BYTES || !try_lock()) {
        tw_pages_free(pages, bytes);
        return;
    }
    if (spares.count == MOST_SPARES)
        drop_oldest();
    make_room(bytes);
    spares.blocks[spares.count++] = (block){pages, bytes};
    spares.bytes += bytes;
    unlock();
}

void *tw_pages_borrow_arena(size_t *bytes)
{
    block spare = {0};
    if (try_lock()) {
        if (spares.arena.bytes >= *bytes)
            spare = take_arena();
        else
            drop_arena();
        unlock();
    }
    *bytes = spare.pages ? spare.bytes : *bytes;
    return spare.pages ? spare.pages : tw_pages_alloc(*bytes);
}

void tw_pages_give_back_arena(void *pages, size_t bytes)
{
    if (!pages || bytes > TW_MOST_SPARE_BYTES || !try_lock()) {
        tw_pages_free(pages, bytes);
        return;
    }
    drop_arena();
    make_room(bytes);
    spares.arena = (block){pages, bytes};
    spares.bytes += bytes;
    unlock();
}

void tw_pages_drop_spares(void)
{
    if (!try_lock())
        return;
    while (spares.count > 0)
        drop_oldest();
    drop_arena();
    unlock();
}
