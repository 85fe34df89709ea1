/* softmax(scale * queries * keys' + mask) * values, without ever holding a whole row of scores. */
#ifndef TW_OPS_PRODUCT_ATTENTION_H
#define TW_OPS_PRODUCT_ATTENTION_H

#include "ops/product/streamed.h"

typedef enum tw_attention_input {
    TW_ATTENTION_QUERIES, /* [B, H, Q, D] */
    TW_ATTENTION_KEYS,    /* [B, G, K, D]; each head serves H / G neighbouring heads of queries */
    TW_ATTENTION_VALUES,  /* [B, G, K, E] */

    /* The rest are optional. */
    TW_ATTENTION_MASK,  /* broadcasts to [B, H, Q, K]; floats are added, and a false hides a key */
    TW_ATTENTION_SINKS, /* [H]: one more logit for each row, whose value is zero */
    TW_ATTENTION_POSITIONS, /* [B] integers, each added to `first_position` */
    TW_ATTENTION_PAGES,     /* [B, P] integers. Keys and values are then [pages, G, K / P, ...]. */
    TW_ATTENTION_SEGMENTS,  /* ascending integers; a query sees only keys between the same two */
    TW_ATTENTION_KEPT,      /* broadcasts as the mask does; where it is zero, so is the score */
    TW_ATTENTION_INPUT_COUNT,
} tw_attention_input;

/* A reach that hides no key. */
#define TW_ATTENTION_ALL TW_MAX_ELEMENTS

/* Query i has position p = first_position + i, and sees the keys from p - reach_back to
 * p + reach_ahead. A query that sees none gives zeros. The result is [B, H, Q, E].
 *
 * Keys that a whole block of queries cannot see are not read, so a NaN among them does no harm. */
typedef struct tw_attention_params {
    double scale, sink_scale;
    int64_t first_position, reach_back, reach_ahead;
    tw_dropped_bits dropped; /* of queries and weights of values; of keys and values */
    tw_dtype dtype;
    int16_t joins_heads;     /* results are [B, Q, H, E], which is how the next layer wants them */
    int16_t blind_gives_nan; /* for a query that sees no key, as a plain softmax does */
} tw_attention_params;
extern const tw_op_def tw_op_attention;

/* Also gives the logarithm of each softmax's denominator, as float32 [B, H, Q]. */
extern const tw_op_def tw_op_attention_with_log_sums;

/* These follow the queries, keys, values and the optional mask. */
typedef enum tw_attention_backward_input {
    TW_ATTENTION_GRADIENT = TW_ATTENTION_MASK + 1, /* [B, H, Q, E] */
    TW_ATTENTION_RESULT,                           /* the same */
    TW_ATTENTION_LOG_SUMS,
    TW_ATTENTION_BACKWARD_INPUT_COUNT,
} tw_attention_backward_input;

/* Gives the gradients of the queries, the keys and the values. It drops no bits. */
extern const tw_op_def tw_op_attention_backward;

#endif
