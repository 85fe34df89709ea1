/* The part of a schedule that depends on weights alone: folding and packing. It runs lazily, and
 * what the rest reads of it is kept with the weights, under the recipe that makes it. */
#ifndef TW_GRAPH_CONSTANTS_H
#define TW_GRAPH_CONSTANTS_H

#include "graph/ir.h"
#include "graph/weights.h"
#include "ops/schedule.h"

/* One for each buffer of the schedule. */
typedef struct tw_constant {
    const tw_value_info *weight; /* if the buffer is one */
    tw_digest recipe;
    bool is_kept; /* a run reads it */
    size_t kept_index;

    /* For one refresh. */
    tw_stamp stamp;
    bool is_stale;
    size_t last_reader;
} tw_constant;

/* All of these need the weights' lock. */

/* Moves the tasks that compute constants to the front, before `first_task`. */
TW_MUST_USE tw_status tw_constants_split(tw_schedule *schedule, tw_constant *constants,
                                         tw_weights *weights, tw_error *err);

/* Computes whatever is out of date, and gives every constant that a run reads its data. */
TW_MUST_USE tw_status tw_constants_refresh(tw_schedule *schedule, tw_constant *constants,
                                           tw_weights *weights, tw_error *err);

void tw_constants_release(const tw_schedule *schedule, tw_constant *constants, tw_weights *weights);

#endif
