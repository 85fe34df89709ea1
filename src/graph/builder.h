/* Adds primitives to a graph. After a failure every call does nothing and gives TW_NO_VALUE, so a
 * composition needs one check at its end. Movements that change nothing add no node. */
#ifndef TW_GRAPH_BUILDER_H
#define TW_GRAPH_BUILDER_H

#include "base/error.h"
#include "graph/ir.h"

typedef struct tw_builder {
    tw_graph *graph;
    tw_error *err;
    tw_status status;
} tw_builder;

/* Keeps the first failure. */
tw_value tw_builder_fail(tw_builder *builder, tw_status status, const char *format, ...)
    TW_PRINTF(3);

static inline tw_shape tw_shape_of(const tw_builder *builder, tw_value value)
{
    return builder->graph->values[value].type.shape;
}

static inline tw_dtype tw_dtype_of(const tw_builder *builder, tw_value value)
{
    return builder->graph->values[value].type.dtype;
}

static inline bool tw_is_constant(const tw_builder *builder, tw_value value)
{
    return builder->graph->values[value].is_constant;
}

/* The node that computes `value`, if it is an `op`. Adding a node moves it, but not its parameters
 * and inputs. */
const tw_node *tw_made_by(const tw_builder *builder, tw_value value, const tw_op_def *op);

tw_value tw_emit(tw_builder *builder, const tw_op_def *op, const void *params,
                 const tw_value *inputs, int input_count);

tw_value tw_emit_reshape(tw_builder *builder, tw_value value, tw_shape shape);
tw_value tw_emit_broadcast(tw_builder *builder, tw_value value, tw_shape shape);
tw_value tw_emit_permute(tw_builder *builder, tw_value value, const int64_t *order);
tw_value tw_emit_slice(tw_builder *builder, tw_value value, tw_slice_params slice);
tw_value tw_emit_cast(tw_builder *builder, tw_value value, tw_dtype dtype);

/* `operands` are values or numbers, as many as `fn` takes. It computes on integers if
 * `operand_dtype` is an integer format. Values get leading axes up to the highest rank among them.
 */
tw_value tw_emit_function(tw_builder *builder, tw_fn fn, const tw_arg *operands,
                          tw_dtype operand_dtype, tw_dtype dtype);

/* The same for a function on floats: tw_emit_floats(builder, TW_FN_ADD, dtype, TW_VALUE(x),
 * TW_FLOAT(1)) */
#define tw_emit_floats(builder, fn, dtype, ...)                                                    \
    tw_emit_function((builder), (fn), (const tw_arg[TW_FN_MAX_ARITY]){__VA_ARGS__}, TW_FLOAT32,    \
                     (dtype))

/* A number as an operand of an integer or a float expression. */
tw_scalar tw_scalar_of(tw_builder *builder, tw_arg number, bool as_integer);

/* The place of `value` in `list`, which gains it if it is new. -1 if the list is full. */
int tw_intern_value(tw_value list[TW_EXPR_MAX_INPUTS], uint8_t *count, tw_value value);

#endif
