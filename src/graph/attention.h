/* Adds fused attention on operands of any rank. */
#ifndef TW_GRAPH_ATTENTION_H
#define TW_GRAPH_ATTENTION_H

#include "graph/builder.h"
#include "ops/product/attention.h"

/* [..., H, Q, D], [..., G, K, D] and [..., G, K, E], whose leading axes broadcast. The heads of
 * each divide H. The last two are optional, and broadcast to [..., H, Q, K]. */
typedef struct tw_attention_operands {
    tw_value queries, keys, values, mask, kept;
} tw_attention_operands;

/* For results with joined heads, which the functions here expect. */
tw_attention_params tw_attention_with(double scale, bool is_causal, tw_dtype dtype);

/* Gives [..., H, Q, E]. `out_log_sums` may be NULL. */
tw_value tw_emit_attention(tw_builder *builder, const tw_attention_params *params,
                           tw_attention_operands operands, tw_value *out_log_sums);

/* Between [B, H, T, D] and [B, T, H, D], either way. */
tw_value tw_emit_swap_heads(tw_builder *builder, tw_value value);

/* Between [..., M, N] and [..., N, M]. The rank is at least 2. */
tw_value tw_emit_transpose(tw_builder *builder, tw_value value);

#endif
