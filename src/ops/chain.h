/* A task made of others, which it runs by bands of rows. bands.c decides which. */
#ifndef TW_OPS_CHAIN_H
#define TW_OPS_CHAIN_H

#include "ops/schedule.h"

#define TW_MOST_LINKS 12

/* What rows a to b of the chain's result need of something: its rows from a * pace + first up to
 * b * pace + end. Those may lie outside the image. */
typedef struct tw_reach {
    int64_t pace, first, end;
} tw_reach;

/* The part of a buffer between two links that is in use. It slides down each image. */
typedef struct tw_sliding_rows {
    int32_t buffer;
    int64_t height, step; /* in floats */
    tw_reach reach;
    size_t scratch_at;
} tw_sliding_rows;

typedef struct tw_link {
    const tw_task_def *def;
    tw_row_access rows;
    tw_reach reach;
    int operand_count;
    int8_t slides[TW_MOST_ROW_OPERANDS]; /* the index of each operand's; -1 if it is whole */
    size_t state_at;
} tw_link;

typedef struct tw_chain {
    int link_count, slide_count;
    int64_t band_rows, segments;
    tw_link links[TW_MOST_LINKS];
    tw_sliding_rows slides[TW_MOST_LINKS];
} tw_chain;

static inline int64_t tw_chain_rows_held(const tw_chain *chain, tw_reach reach)
{
    return chain->band_rows * reach.pace + reach.end - reach.first;
}

/* Replaces the first of the chain's tasks, and frees the others. False if the host is out of
 * memory. */
bool tw_chain_join(tw_schedule *schedule, const tw_chain *chain, tw_task *tasks);

#endif
