/* The plan that runs: a fused graph as one schedule with one arena. */
#ifndef TW_GRAPH_HOST_PLAN_H
#define TW_GRAPH_HOST_PLAN_H

#include "graph/constants.h"

/* An input or a state: memory of the caller's, which each run looks at anew. */
typedef struct tw_live_array {
    const tw_value_info *value;
    tw_array array; /* of the present run */
    void *dense;    /* room for it, if it comes with other strides or overlaps another */
    size_t slot;    /* of a state, among the weights */
} tw_live_array;

/* How far a run has come: the counts of inputs taken, of outputs given and of tasks done. */
typedef struct tw_progress {
    size_t inputs, outputs, tasks;
    bool is_paused;
} tw_progress;

typedef struct tw_host_plan {
    tw_graph *graph;
    tw_weights *weights;
    tw_schedule schedule; /* its first buffers are the live arrays, then the outputs */
    tw_constant *constants;
    tw_stamp refreshed_at;
    tw_live_array *live; /* the inputs, then the states */
    size_t live_count;
    tw_progress progress;
} tw_host_plan;

/* `graph` has been through tw_graph_simplify. Free the plan on failure too. */
TW_MUST_USE tw_status tw_host_plan_init(tw_host_plan *plan, const tw_graph *graph,
                                        tw_weights *weights, tw_error *err);
void tw_host_plan_free(tw_host_plan *plan);

TW_MUST_USE tw_status tw_host_plan_prepare(tw_host_plan *plan, tw_error *err);

/* A whole run, or a half of one: the first has the leading arrays, the second the trailing ones. */
typedef struct tw_run {
    enum {
        TW_WHOLE_RUN,
        TW_FIRST_HALF,
        TW_SECOND_HALF
    } part;
    const tw_array *inputs, *outputs;
    size_t input_count, output_count;
    double *out_seconds; /* may be NULL */
} tw_run;

/* The index of the first of `given` arrays among all `total`. */
static inline size_t tw_run_first(const tw_run *run, size_t given, size_t total)
{
    return run->part == TW_SECOND_HALF ? total - given : 0;
}

/* The arrays have been checked against the graph. */
TW_MUST_USE tw_status tw_host_plan_run(tw_host_plan *plan, const tw_run *run, tw_error *err);

#endif
