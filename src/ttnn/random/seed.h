#ifndef TW_TTNN_RANDOM_SEED_H
#define TW_TTNN_RANDOM_SEED_H

#include "ttnn/call.h"

/* The argument `seed`. Zero or None asks for other values each time. */
uint64_t tw_seed_or_fresh(const tw_call *call);

#endif
