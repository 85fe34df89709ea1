/* For rules that recognise several nodes at once. They look at values of the new graph. */
#ifndef TW_GRAPH_PATTERNS_H
#define TW_GRAPH_PATTERNS_H

#include "graph/passes.h"

/* One function on floats, whose operands are values or numbers. */
typedef struct tw_step {
    tw_fn fn; /* TW_FN_COUNT if the node is anything else */
    tw_arg operands[TW_FN_MAX_ARITY];
} tw_step;

tw_step tw_step_of(const tw_builder *builder, tw_value value);
tw_step tw_step_of_match(const tw_match *node);

/* If the step is `fn` of a value and a number, in an order that `fn` allows, gives the value. */
tw_value tw_step_with_number(const tw_step *step, tw_fn fn, double *out_number);

/* If the step multiplies or divides a value by a number, gives the value and updates *factor. */
tw_value tw_step_scales(const tw_step *step, double *factor);

/* The input, if `value` is a cast from floats to floats. */
tw_value tw_float_cast_of(const tw_builder *builder, tw_value value);

#endif
