/* Passes. Each copies a graph node by node through one rule, and drops what nothing reads. */
#ifndef TW_GRAPH_PASSES_H
#define TW_GRAPH_PASSES_H

#include "graph/builder.h"

/* What both plans start from: channels last, permutes cancelled, batch norms folded, and attention
 * and norms fused. */
TW_MUST_USE tw_status tw_graph_simplify(const tw_graph *graph, tw_graph **out_graph, tw_error *err);

/* Without the nodes that nothing reads. */
TW_MUST_USE tw_status tw_graph_copy(const tw_graph *graph, tw_graph **out_graph, tw_error *err);

/* For the host plan: residuals and activations join their products, and element-wise chains merge.
 */
TW_MUST_USE tw_status tw_graph_fuse(const tw_graph *graph, tw_graph **out_graph, tw_error *err);

/* Rounds the weights of products to `format`, which must have a rule, and activations to bfloat16
 * unless it is float32. Inputs and outputs keep their dtypes. */
TW_MUST_USE tw_status tw_graph_convert(const tw_graph *graph, tw_dtype format, tw_graph **out_graph,
                                       tw_error *err);

/* A node about to be copied. */
typedef struct tw_match {
    const tw_op_def *op;
    const void *params;
    tw_value *inputs; /* in the new graph; a rule that returns a value may overwrite them */
    const bool *is_only_reader; /* of each input and, if that is a view, of its source */
    int input_count;
    tw_type type;           /* of the result */
    const int32_t *readers; /* these two are for tw_is_read_once */
    size_t counted;
} tw_match;

/* Whether a result in the new graph has just one reader, copied so far or not. */
bool tw_is_read_once(const tw_match *node, tw_value value);

/* Gives what stands for the node's result in the new graph, or TW_NO_VALUE to copy the node. */
typedef tw_value tw_rule(tw_builder *builder, const tw_match *node);

tw_rule tw_fuse_attention;
tw_rule tw_fuse_norm;
tw_rule tw_fuse_norm_residual;
tw_rule tw_fuse_gelu;
tw_rule tw_sink_permute;
tw_rule tw_permute_to_reshape;
tw_rule tw_fold_into_weights;
tw_rule tw_fuse_epilogue;
tw_rule tw_fuse_chain;
tw_rule tw_split_at_concat;
tw_rule tw_reshape_before_matmul;
tw_rule tw_finish_matmul;

/* NULL if a model cannot be given this format. */
tw_rule *tw_rule_for_format(tw_dtype format);

/* Whether `reader` may take a value as it is before it is rounded to `stored`. For a narrow format
 * that holds only within smooth arithmetic whose result has the same format. */
bool tw_may_skip_rounding(tw_dtype stored, const tw_expr *reader, tw_dtype result);

/* The node's expression, if it is element-wise and both computes on and stores floats. */
const tw_expr *tw_float_expr(const tw_op_def *op, const void *params);

#endif
