/* The product of a mixture of experts: each run of rows meets a matrix of its own. */
#ifndef TW_OPS_PRODUCT_GROUPED_H
#define TW_OPS_PRODUCT_GROUPED_H

#include "ops/op.h"

/* No parameters. Inputs: rows [M, K], weights [G, K, N], and G integers, the end of each group's
 * rows. The result is [M, N], with zeros after the last group. Ends that fall, or pass M, fail the
 * run. The weights of a group without rows are not read. */
extern const tw_op_def tw_op_grouped_matmul;

#endif
