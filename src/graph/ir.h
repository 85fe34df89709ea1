/* The graph: primitives in the order in which they run. */
#ifndef TW_GRAPH_IR_H
#define TW_GRAPH_IR_H

#include "base/table.h"
#include "graph/journal.h"
#include "ops/primitives.h"
#include "tilework/graph.h"

#define TW_MAX_VALUES (1 << 20)

typedef enum tw_value_kind {
    TW_VALUE_RESULT,
    TW_VALUE_INPUT,
    TW_VALUE_WEIGHT,
    TW_VALUE_STATE,
} tw_value_kind;

typedef struct tw_value_info {
    tw_value_kind kind;
    tw_type type;
    bool is_constant; /* a weight, or computed from weights alone */
    int32_t node;     /* that computes a result */
    char *name;       /* of any but a result */
    tw_value update;  /* what an input or a state holds after a run, if it changes */
} tw_value_info;

typedef struct tw_node {
    const tw_op_def *op;
    void *params;
    tw_value *inputs; /* TW_NO_VALUE for an absent one; products always have all four */
    int input_count;
    tw_value output; /* the first; further outputs take the following numbers */
    tw_source source;
} tw_node;

struct tw_graph {
    tw_value_info *values; /* indexed by tw_value; entry 0 is unused */
    size_t value_count, value_capacity;
    tw_node *nodes;
    size_t node_count, node_capacity;
    tw_value *inputs;
    size_t input_count, input_capacity;
    tw_value *outputs;
    size_t output_count, output_capacity;

    tw_value *updated; /* the values that have an `update` */
    size_t updated_count, updated_capacity;

    char **files; /* owns the file names of all sources */
    size_t file_count, file_capacity;
    tw_source source; /* given to new nodes */
    tw_table known;   /* finds a weight or a node that was added before */
    tw_journal journal;
};

/* NULL for an input or a weight. */
static inline const tw_node *tw_graph_producer(const tw_graph *graph, tw_value value)
{
    const tw_value_info *info = &graph->values[value];
    return value != TW_NO_VALUE && info->kind == TW_VALUE_RESULT ? &graph->nodes[info->node] : NULL;
}

/* Checks and adds a primitive, or finds the same one added before. Gives its first output. */
TW_MUST_USE tw_status tw_graph_add_node(tw_graph *graph, const tw_op_def *op, const void *params,
                                        const tw_value *inputs, int input_count,
                                        tw_value *out_value, tw_error *err);

/* For each value, how often live nodes, outputs and updates read it. The caller frees the array,
 * which is NULL if the host is out of memory. */
int32_t *tw_graph_count_readers(const tw_graph *graph);
bool tw_node_is_read(const tw_node *node, const int32_t *readers);

#endif
