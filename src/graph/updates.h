/* Lets a schedule compute the new value of an input or a state right where the old one lies. */
#ifndef TW_GRAPH_UPDATES_H
#define TW_GRAPH_UPDATES_H

#include "ops/schedule.h"

/* The last tasks of the schedule copy the temporary `fresh` to `target`, which nothing else writes.
 * If no task needs an old value after it would be overwritten, `target` takes the temporary's place
 * and the copies between the two go. So a primitive that copies its first input and then changes a
 * part of it, as a scatter does, costs only that part. */
void tw_update_in_place(tw_schedule *schedule, int32_t fresh, int32_t target);

#endif
