/* Evenly spaced values. */
#ifndef TW_OPS_SEQUENCE_H
#define TW_OPS_SEQUENCE_H

#include "ops/expr.h"
#include "ops/op.h"

/* It takes no tensors. Value i is first + i * step, in integers that wrap or in doubles. */
typedef struct tw_sequence_params {
    int64_t count;
    tw_scalar first, step;
    int32_t on_ints;
    tw_dtype dtype;

    /* In doubles, this many values at the end are counted back from `last`, which is then exact. */
    int64_t counted_back;
    double last;
} tw_sequence_params;
extern const tw_op_def tw_op_sequence;

#endif
