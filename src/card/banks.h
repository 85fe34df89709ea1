/* The banks of one buffer type. They move in lock-step, so one list of holes serves them all. */
#ifndef TW_CARD_BANKS_H
#define TW_CARD_BANKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tw_span {
    int64_t address, size;
} tw_span;

/* Sizes and addresses are those within one bank. */
typedef struct tw_banks {
    int64_t count;
    tw_span range;
    bool top_down;
    int64_t used;
    size_t block_count;
    tw_span *holes; /* in order of address; no two touch */
    size_t hole_count, hole_capacity;
} tw_banks;

/* False if the host is out of memory. */
bool tw_banks_init(tw_banks *banks, int64_t count, tw_span range, bool top_down);
void tw_banks_destroy(tw_banks *banks);

/* Call before tw_banks_take, so that giving back cannot fail. False if the host is out of memory.
 */
bool tw_banks_prepare(tw_banks *banks);

/* First fit for a positive size. Returns the address, or -1 if no hole is large enough. */
int64_t tw_banks_take(tw_banks *banks, int64_t size);
/* False unless all of the block is free. */
bool tw_banks_take_at(tw_banks *banks, tw_span block);
void tw_banks_give_back(tw_banks *banks, tw_span block);

/* Shrinks or grows the range at its low end, below which nothing may be taken. False if the host is
 * out of memory. */
bool tw_banks_move_start(tw_banks *banks, int64_t address);

int64_t tw_banks_largest_hole(const tw_banks *banks);

/* The end of the range if nothing is taken. */
int64_t tw_banks_lowest_taken(const tw_banks *banks);

static inline int64_t tw_banks_free(const tw_banks *banks)
{
    return banks->range.size - banks->used;
}

#endif
