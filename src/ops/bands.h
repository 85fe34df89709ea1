/* Running neighbouring layers depth-first: a band of a few rows goes through all of them while it
 * is in the cache, and no barrier lies between them. */
#ifndef TW_OPS_BANDS_H
#define TW_OPS_BANDS_H

#include "ops/primitives.h"
#include "ops/schedule.h"

/* For a task whose operands, but for weights, are [N, H, W, C], with the result last, and whose
 * first input lies under `window`. All zeros if they have another form. */
tw_row_access tw_rows_under(const tw_window *window, const tw_view *operands, int count);

/* Replaces runs of tasks that work by rows with chains, where that is likely to save time. What
 * they hand each other then lies in each thread's own memory, a few rows at a time. No bit of a
 * result changes. Call it before tw_schedule_lay_out. */
void tw_schedule_chain_bands(tw_schedule *schedule);

#endif
