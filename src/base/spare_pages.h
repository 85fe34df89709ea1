/* Memory that eager ops have freed, kept for the next op: a fresh mapping costs a page fault and a
 * clearing for each page, which is more than most ops cost. */
#ifndef TW_BASE_SPARE_PAGES_H
#define TW_BASE_SPARE_PAGES_H

#include "base/memory.h"

#define TW_MOST_SPARE_BYTES ((size_t)256 << 20)

/* As tw_pages_alloc. Without `zeroed` the block holds anything. */
void *tw_pages_borrow(size_t bytes, bool zeroed);

/* As tw_pages_free, but keeps the block if it is among the latest. */
void tw_pages_give_back(void *pages, size_t bytes);

/* The same for the intermediates of an op. Their sizes all differ, so the largest block is kept for
 * all of them. `bytes` becomes its size. */
void *tw_pages_borrow_arena(size_t *bytes);
void tw_pages_give_back_arena(void *pages, size_t bytes);

void tw_pages_drop_spares(void);

#endif
