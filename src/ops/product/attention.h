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
    TW_ATTENTION_INPUT_COUNT,
} tw_attention_input;

/* A reach that hides no key. */
#define TW_ATTENTION_ALL TW_MAX_ELEMENTS

/* Query i has position p = first_position + i, and sees the keys from p - reach_back to
 * p + reach_ahead. A query that sees none gives zeros. The result is [B, H, Q, E]. */
typedef struct tw_attention_params {
    double scale, sink_scale;
    int64_t first_position, reach_back, reach_ahead;
    tw_dropped_bits dropped; /* of queries and weights of values; of keys and values */
    int64_t dtype;
} tw_attention_params;
extern const tw_op_def tw_op_attention;

#endif
