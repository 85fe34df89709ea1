/* The linear recurrence of state-space models. */
#ifndef TW_OPS_RECURRENCE_H
#define TW_OPS_RECURRENCE_H

#include "ops/op.h"

/* state[t] = factors[t] * state[t - 1] + terms[t], kept in float32. The inputs are the factors and
 * the terms, [T, W], and the state before the first step, [W]. The results are every state, [T, W],
 * and the last, [W], which has the dtype of the third input and may lie on top of it. */
typedef struct tw_recurrence_params {
    int64_t dtype;
} tw_recurrence_params;
extern const tw_op_def tw_op_recurrence;

#endif
