/* The plan that runs: a fused graph as one schedule with one arena. */
#ifndef TW_GRAPH_HOST_PLAN_H
#define TW_GRAPH_HOST_PLAN_H

#include "graph/constants.h"

typedef struct tw_host_plan {
    tw_graph *graph;
    tw_weights *weights;
    tw_schedule schedule; /* its first buffers are the graph's inputs, then its outputs */
    tw_constant *constants;
    tw_stamp refreshed_at;
    void **dense_inputs; /* room for an input that came with other strides */
} tw_host_plan;

/* `graph` has been through tw_graph_simplify. Free the plan on failure too. */
TW_MUST_USE tw_status tw_host_plan_init(tw_host_plan *plan, const tw_graph *graph,
                                        tw_weights *weights, tw_error *err);
void tw_host_plan_free(tw_host_plan *plan);

TW_MUST_USE tw_status tw_host_plan_prepare(tw_host_plan *plan, tw_error *err);

/* The arrays have been checked against the graph. `out_seconds` may be NULL. */
TW_MUST_USE tw_status tw_host_plan_run(tw_host_plan *plan, const tw_array *inputs,
                                       const tw_array *outputs, double *out_seconds, tw_error *err);

#endif
