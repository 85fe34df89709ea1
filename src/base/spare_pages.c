#include "base/spare_pages.h"

#include <stdatomic.h>
#include <string.h>

enum {
    MOST_SPARES = 32
};

typedef struct block {
    void *pages;
    size_t bytes;
} block;

static struct {
    block blocks[MOST_SPARES]; /* the oldest first */
    size_t count, bytes;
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
    while (spares.count == MOST_SPARES || spares.bytes + bytes > TW_MOST_SPARE_BYTES)
        drop_oldest();
    spares.blocks[spares.count++] = (block){pages, bytes};
    spares.bytes += bytes;
    unlock();
}

void tw_pages_drop_spares(void)
{
    if (!try_lock())
        return;
    while (spares.count > 0)
        drop_oldest();
    unlock();
}
