#ifndef TW_BASE_MEMORY_H
#define TW_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

#define TW_CACHE_LINE 64

/* Zeroed, aligned to a cache line, and committed only when touched. NULL if the host refuses. */
void *tw_pages_alloc(size_t bytes);

/* Accepts NULL. `bytes` is what was asked for. */
void tw_pages_free(void *pages, size_t bytes);

/* Makes room for `needed` items in a malloc'ed array. `items_address` points to the array's
 * pointer. On failure the array is as it was. */
bool tw_reserve(void *items_address, size_t *capacity, size_t needed, size_t item_size);

/* A malloc'ed copy, never NULL for zero bytes. */
void *tw_duplicate(const void *source, size_t bytes);

#endif
