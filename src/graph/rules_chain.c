/* Merges element-wise nodes, so that a chain of them is one pass over memory. */
#include "graph/passes.h"

/* The producer of an input, if computing it inside the node costs no extra work: it has no other
 * reader, is not broadcast, and is not a constant that could be computed once. */
static const tw_node *mergeable_producer(const tw_builder *builder, const tw_match *node, int index)
{
    tw_value input = node->inputs[index];
    const tw_node *producer = tw_graph_producer(builder->graph, input);
    tw_shape shape = tw_shape_of(builder, input);
    bool mergeable = producer && tw_float_expr(producer->op, producer->params) &&
                     node->is_only_reader[index] && !tw_is_constant(builder, input) &&
                     tw_shape_equal(&shape, &node->type.shape);
    return mergeable ? producer : NULL;
}

/* Gives the operand that holds the producer's value, or -1 if the expression is full. */
static int merge_producer(const tw_node *producer, tw_expr *expr, tw_value *inputs)
{
    int places[TW_EXPR_MAX_INPUTS] = {0};
    for (int i = 0; i < producer->input_count; i++) {
        places[i] = tw_intern_value(inputs, &expr->input_count, producer->inputs[i]);
        if (places[i] < 0)
            return -1;
    }
    return tw_expr_inline(expr, tw_float_expr(producer->op, producer->params), places);
}

tw_value tw_fuse_chain(tw_builder *builder, const tw_match *node)
{
    const tw_expr *last = tw_float_expr(node->op, node->params);
    if (!last)
        return TW_NO_VALUE;
    tw_elementwise_params merged = {.dtype = node->type.dtype};
    tw_value inputs[TW_EXPR_MAX_INPUTS] = {0};
    int places[TW_EXPR_MAX_INPUTS] = {0};
    for (int i = 0; i < node->input_count; i++) {
        const tw_node *producer = mergeable_producer(builder, node, i);
        places[i] = producer ? merge_producer(producer, &merged.expr, inputs)
                             : tw_intern_value(inputs, &merged.expr.input_count, node->inputs[i]);
        if (places[i] < 0)
            return TW_NO_VALUE;
    }
    if (tw_expr_inline(&merged.expr, last, places) < 0)
        return TW_NO_VALUE;
    return tw_emit(builder, &tw_op_elementwise, &merged, inputs, merged.expr.input_count);
}
