/* Rounding to a block format, for values that are kept in another. */
#ifndef TW_OPS_ROUND_BLOCKS_H
#define TW_OPS_ROUND_BLOCKS_H

#include "ops/op.h"

/* Each 16 values along `axis` share an exponent. The result is bfloat16, which holds it exactly. */
typedef struct tw_round_blocks_params {
    int64_t axis, format;
} tw_round_blocks_params;
extern const tw_op_def tw_op_round_blocks;

#endif
