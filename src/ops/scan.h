/* Running totals along one axis. */
#ifndef TW_OPS_SCAN_H
#define TW_OPS_SCAN_H

#include "ops/op.h"

typedef enum tw_scan_kind {
    TW_SCAN_SUM,
    TW_SCAN_PRODUCT,
    TW_SCAN_MAXIMUM, /* a NaN stays, here and in the next */
    TW_SCAN_MINIMUM,
    TW_SCAN_LOG_SUM_EXP, /* floats only, here and in the next */
    TW_SCAN_AVERAGE,     /* decay * total + (1 - decay) * value, from zero */
} tw_scan_kind;

/* It computes on integers, which wrap, if the input and `dtype` both are; otherwise the total is a
 * double. */
typedef struct tw_scan_params {
    tw_scan_kind kind;
    int32_t axis;
    int32_t reverse; /* from the last position to the first */
    tw_dtype dtype;
    double decay;
} tw_scan_params;
extern const tw_op_def tw_op_scan;

#endif
