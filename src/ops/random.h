/* Random values from a counter-based generator: each depends on the seed and its position in
 * row-major order alone, never on threads, layout or the CPU. */
#ifndef TW_OPS_RANDOM_H
#define TW_OPS_RANDOM_H

#include "ops/expr.h"
#include "ops/op.h"

/* Evaluates `expr` on floats. Its input 0 is a draw from [0, 1), a multiple of 2^-24; its other
 * inputs are the tensors, which broadcast to `shape`. */
typedef struct tw_random_params {
    tw_expr expr;
    tw_shape shape;
    uint64_t seed;
    int64_t dtype;
} tw_random_params;
extern const tw_op_def tw_op_random;

#endif
