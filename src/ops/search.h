/* Binary search in sorted rows. */
#ifndef TW_OPS_SEARCH_H
#define TW_OPS_SEARCH_H

#include "ops/op.h"

/* Inputs: rising rows [R, N], and values [R, M] of the same dtype. For each value it gives, as
 * int64, how many in its row are less. A NaN goes after them all. */
typedef struct tw_search_params {
    int32_t counts_equal; /* also those that are equal */
} tw_search_params;
extern const tw_op_def tw_op_search;

#endif
