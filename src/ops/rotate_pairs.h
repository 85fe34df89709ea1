/* Multiplies by i the complex numbers whose parts alternate along the last axis. */
#ifndef TW_OPS_ROTATE_PAIRS_H
#define TW_OPS_ROTATE_PAIRS_H

#include "ops/op.h"

/* Each pair (x, y) becomes (-y, x). */
typedef struct tw_rotate_pairs_params {
    int64_t dtype;
} tw_rotate_pairs_params;
extern const tw_op_def tw_op_rotate_pairs;

#endif
