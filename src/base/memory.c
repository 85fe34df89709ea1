#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20
};

/* AddressSanitizer guards only the heap. */
#ifdef TW_SANITIZE
#define MAP_FROM ((size_t)64 << 20)
#else
#define MAP_FROM ((size_t)HUGE_PAGE)
#endif

static size_t whole_pages(size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (bytes + page - 1) / page * page;
}

/* Starts on a huge page: streaming weights through 4 KiB pages costs a TLB miss on each. */
static void *map_aligned(size_t bytes)
{
    if (bytes > SIZE_MAX / 2)
        return NULL;
    size_t size = whole_pages(bytes);
    char *mapped =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)mapped % HUGE_PAGE;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + size, HUGE_PAGE - lead);
#ifdef MADV_HUGEPAGE
    madvise(mapped + lead, size, MADV_HUGEPAGE);
#endif
    return mapped + lead;
}

void *tw_pages_alloc(size_t bytes)
{
    if (bytes >= MAP_FROM)
        return map_aligned(bytes);
    void *block = NULL;
    if (posix_memalign(&block, TW_CACHE_LINE, bytes ? bytes : 1) != 0)
        return NULL;
    return memset(block, 0, bytes);
}

void tw_pages_free(void *pages, size_t bytes)
{
    if (pages && bytes >= MAP_FROM)
        munmap(pages, whole_pages(bytes));
    else
        free(pages);
}

bool tw_reserve(void *items_address, size_t *capacity, size_t needed, size_t item_size)
{
    if (needed <= *capacity)
        return true;
    if (needed > SIZE_MAX / 4 / item_size)
        return false;
    size_t wanted = 2 * needed + 2;
    void *items;
    memcpy((void *)&items, items_address, sizeof items);
    void *grown = realloc(items, wanted * item_size);
    if (!grown)
        return false;
    memcpy(items_address, (const void *)&grown, sizeof grown);
    *capacity = wanted;
    return true;
}

void *tw_duplicate(const void *source, size_t bytes)
{
    void *copy = malloc(bytes ? bytes : 1);
    return copy && bytes ? memcpy(copy, source, bytes) : copy;
}
