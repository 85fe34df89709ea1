/* Where the pages of a buffer in L1 lie. */
#ifndef TW_CARD_PAGES_H
#define TW_CARD_PAGES_H

#include "card/card.h"

typedef struct tw_page {
    tw_grid core;
    int64_t number; /* within the tensor, row by row */
    int64_t offset; /* from the buffer's address */
} tw_page;

/* `index` is below the count of tw_spec_pages. False for a page that a short shard leaves unused.
 * Interleaved pages go over the cores row by row, where a card shuffles them. */
bool tw_card_locate_page(const tw_card *card, const tw_spec *spec, int64_t index,
                         tw_page *out_page);

/* The cores of a sharded spec, in the order in which a kernel's accessor deals shards to them.
 * Returns how many there are. */
int64_t tw_shard_banks(const tw_spec *spec, tw_grid out_cores[TW_MAX_GRID * TW_MAX_GRID]);

/* By which kernels name a compute core. */
tw_grid tw_card_noc_coordinates(const tw_card *card, tw_grid core);

/* The pages on each core of the card, row by row. A short shard counts as a full one. */
void tw_card_count_pages(const tw_card *card, const tw_spec *spec, int64_t *out_counts);

#endif
