/* Products that read their operands in place, in any format, and keep no float32 copy of either. */
#ifndef TW_OPS_PRODUCT_STREAMED_H
#define TW_OPS_PRODUCT_STREAMED_H

#include "ops/primitives.h"

/* How many of the lowest fraction bits of each float32 operand count as zero: from 0 to 22. */
typedef struct tw_dropped_bits {
    int32_t input, weight;
} tw_dropped_bits;

TW_MUST_USE tw_status tw_dropped_bits_check(tw_dropped_bits bits, tw_error *err);

/* As tw_op_matmul, without a residual or a weight format. */
typedef struct tw_streamed_matmul_params {
    tw_epilogue epilogue;
    tw_dropped_bits dropped;
} tw_streamed_matmul_params;
extern const tw_op_def tw_op_streamed_matmul;

#endif
