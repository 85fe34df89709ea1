/* A check on values that only a run can make. */
#ifndef TW_OPS_REQUIRE_H
#define TW_OPS_REQUIRE_H

#include "ops/op.h"

/* Gives its input, and fails the run with the message if any of it is zero. */
typedef struct tw_require_params {
    char message[256];
} tw_require_params;
extern const tw_op_def tw_op_require;

/* The same, and it stays in a graph that does not read its result. */
extern const tw_op_def tw_op_assert;

#endif
