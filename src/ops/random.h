/* Random values from a counter-based generator: each depends on the seeds and its position in
 * row-major order alone, never on threads, layout or the CPU. */
#ifndef TW_OPS_RANDOM_H
#define TW_OPS_RANDOM_H

#include "ops/expr.h"
#include "ops/op.h"

/* Evaluates `expr`. Its input 0 is a draw: on floats a multiple of 2^-24 from [0, 1), and on
 * integers any int64. Its other inputs are the tensors, which broadcast to `shape`. Each use in a
 * schedule draws its own values, and others for each seed of the schedule. */
typedef struct tw_random_params {
    tw_expr expr;
    tw_shape shape;
    uint64_t seed;
    int64_t dtype;
} tw_random_params;
extern const tw_op_def tw_op_random;

#endif
