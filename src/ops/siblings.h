/* Merging matrix products, such as the projections to queries, keys and values. */
#ifndef TW_OPS_SIBLINGS_H
#define TW_OPS_SIBLINGS_H

#include "ops/schedule.h"

/* Neighbouring tasks of a run that are of one kind that `merges`, share their first input and need
 * nothing of each other become one, whose items threads share out with no barrier between. Their
 * operands stay apart, so each weight is packed as it would be alone. Call it before
 * tw_schedule_lay_out. The first `input_count` buffers may arrive after a pause in the run, so a
 * task that needs a further one of them stays apart. */
void tw_schedule_merge_siblings(tw_schedule *schedule, size_t input_count);

#endif
