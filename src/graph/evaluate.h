/* The values of a graph that need no input: weights, states, and what is folded from weights. */
#ifndef TW_GRAPH_EVALUATE_H
#define TW_GRAPH_EVALUATE_H

#include "graph/ir.h"

/* Computes `value` from the weights as they are bound now, and keeps nothing. `result` has the
 * value's shape. Takes the lock of `weights`. */
TW_MUST_USE tw_status tw_graph_evaluate(const tw_graph *graph, tw_weights *weights, tw_value value,
                                        const tw_array *result, tw_error *err);

/* What to call a value: its own name, that of the largest weight it is folded from, or else that of
 * a primitive. The text belongs to the graph. */
const char *tw_graph_label(const tw_graph *graph, tw_value value);

#endif
