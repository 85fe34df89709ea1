/* Matrix products of integers. */
#ifndef TW_OPS_PRODUCT_INTEGERS_H
#define TW_OPS_PRODUCT_INTEGERS_H

#include "ops/op.h"

/* [..., M, K] by [..., K, N], whose leading axes broadcast. Sums are exact, and wrap around. */
typedef struct tw_integer_matmul_params {
    int64_t dtype;
} tw_integer_matmul_params;
extern const tw_op_def tw_op_integer_matmul;

#endif
