/* Building a graph from ATen ops, and giving values to its weights. */
#ifndef TILEWORK_GRAPH_H
#define TILEWORK_GRAPH_H

#include "tilework/args.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Holds shapes and the names of weights, never their values. For one thread at a time.
 * A call that fails leaves the graph usable. */
typedef struct tw_graph tw_graph;

/* The caller owns *out_graph, which is NULL on failure. */
TW_API TW_MUST_USE tw_status tw_graph_create(tw_graph **out_graph, tw_error *err);

/* Accepts NULL. */
TW_API void tw_graph_destroy(tw_graph *graph);

/* Programs take their inputs, and give their outputs, in the order of these calls. */
TW_API TW_MUST_USE tw_status tw_graph_add_input(tw_graph *graph, const char *name, tw_type type,
                                                tw_value *out_value, tw_error *err);
TW_API TW_MUST_USE tw_status tw_graph_add_output(tw_graph *graph, tw_value value, tw_error *err);

/* A slot, which tw_weights_bind fills by name before the first run. */
TW_API TW_MUST_USE tw_status tw_graph_add_weight(tw_graph *graph, const char *name, tw_type type,
                                                 tw_value *out_value, tw_error *err);

/* A slot that is bound as a weight is, but read anew by each run: nothing is folded or packed from
 * it, and a run may update it. */
TW_API TW_MUST_USE tw_status tw_graph_add_state(tw_graph *graph, const char *name, tw_type type,
                                                tw_value *out_value, tw_error *err);

/* Each run leaves `value` in the memory of `target`, an input or a state of the same type. Ops that
 * read `target` still see what it held before. A run that fails may have changed a part of it. */
TW_API TW_MUST_USE tw_status tw_graph_add_update(tw_graph *graph, tw_value target, tw_value value,
                                                 tw_error *err);

/* Adds an ATen op, named without namespace or overload ("conv2d"). Arguments go by the names or in
 * the order of PyTorch's schema; those with defaults may be left out. `out_results` has room for
 * all that PyTorch gives. Those that we do not compute, such as a pool's indices, are TW_NO_VALUE.
 */
TW_API TW_MUST_USE tw_status tw_graph_add_op(tw_graph *graph, const char *name, const tw_arg *args,
                                             size_t arg_count, tw_value *out_results,
                                             size_t result_count, tw_error *err);

/* Says which line the following ops come from. */
TW_API TW_MUST_USE tw_status tw_graph_set_source(tw_graph *graph, tw_source source, tw_error *err);

/* The dtype is TW_DTYPE_NONE if `value` is not in the graph. */
TW_API tw_type tw_graph_value_type(const tw_graph *graph, tw_value value);

/* The ops that tw_graph_add_op knows; NULL past the last. */
TW_API const char *tw_graph_op_name(size_t index);

/* Named weights, and everything folded or packed from them. Programs that share a set of weights
 * share those results too. Safe to use from several threads. */
typedef struct tw_weights tw_weights;

/* The caller owns one reference to *out_weights, which is NULL on failure. */
TW_API TW_MUST_USE tw_status tw_weights_create(tw_weights **out_weights, tw_error *err);

/* Accepts NULL. */
TW_API void tw_weights_release(tw_weights *weights);

/* Borrows the array's memory until the name is bound again or the last reference is released.
 * Bind again after changing the values: the next run then packs what depends on them anew. */
TW_API TW_MUST_USE tw_status tw_weights_bind(tw_weights *weights, const char *name,
                                             const tw_array *array, tw_error *err);

/* What the set holds besides the arrays that it borrows: all that is folded, packed or made dense.
 */
TW_API uint64_t tw_weights_packed_bytes(tw_weights *weights);

#define TW_WEIGHT_BYTES_COMPARED_WHOLE 8192

/* Treats each weight whose values have changed as bound again. Of one that spans more than
 * TW_WEIGHT_BYTES_COMPARED_WHOLE it looks only at a few, and may miss a change to single elements.
 */
TW_API void tw_weights_notice_changes(tw_weights *weights);

#ifdef __cplusplus
}
#endif
#endif
