/* ATen ops as rows that add primitives to a graph. Each family is one file and one table. */
#ifndef TW_GRAPH_ATEN_H
#define TW_GRAPH_ATEN_H

#include "graph/builder.h"

#define ATEN_MAX_PARAMS 20

typedef struct aten_call aten_call;

typedef struct aten_row {
    const char *name;
    /* PyTorch's names for the arguments, in order and apart by spaces. Overloads share a row. An
     * argument that is not listed is refused, so none can be ignored by accident. "alpha=1" gives a
     * formula its default. */
    const char *params;
    /* Gives the first result. One that has more stores them with aten_set_result. */
    tw_value (*lower)(tw_builder *builder, aten_call *call);
    tw_fn fn; /* these three are for rows that share a `lower` */
    int variant;
    const char *formula;
} aten_row;

struct aten_call {
    const aten_row *row;
    tw_builder *builder;
    tw_arg args[ATEN_MAX_PARAMS]; /* in the order of the row's parameters */
    tw_value *results;
    size_t result_count;
};

/* Each ends with a row that has no name. */
extern const aten_row tw_aten_activations[];
extern const aten_row tw_aten_attention[];
extern const aten_row tw_aten_batch_norms[];
extern const aten_row tw_aten_convolutions[];
extern const aten_row tw_aten_creation[];
extern const aten_row tw_aten_elementwise[];
extern const aten_row tw_aten_gathers[];
extern const aten_row tw_aten_joins[];
extern const aten_row tw_aten_linear_systems[];
extern const aten_row tw_aten_losses[];
extern const aten_row tw_aten_movement[];
extern const aten_row tw_aten_padding[];
extern const aten_row tw_aten_scatters[];
extern const aten_row tw_aten_strided[];
extern const aten_row tw_aten_norms[];
extern const aten_row tw_aten_ordering[];
extern const aten_row tw_aten_pool_gradients[];
extern const aten_row tw_aten_pools[];
extern const aten_row tw_aten_products[];
extern const aten_row tw_aten_random[];
extern const aten_row tw_aten_reductions[];
extern const aten_row tw_aten_resampling[];
extern const aten_row tw_aten_softmax[];

/* NULL past the last. */
const aten_row *aten_row_at(size_t index);

/* The position of a parameter in the row, or -1. */
int aten_find_param(const aten_row *row, const char *name);

/* Reading arguments. One of the wrong kind fails the builder and gives a harmless value. One that
 * is left out, is None or is not in the row gives `otherwise`; tensors and shapes are required. */
tw_arg aten_arg(const aten_call *call, const char *name, tw_arg otherwise);
bool aten_has(const aten_call *call, const char *name);
tw_value aten_tensor(const aten_call *call, const char *name);
tw_value aten_optional_tensor(const aten_call *call, const char *name);
int64_t aten_int(const aten_call *call, const char *name, int64_t otherwise);
double aten_real(const aten_call *call, const char *name, double otherwise);
tw_dtype aten_dtype(const aten_call *call, tw_dtype otherwise);
bool aten_text_is(const aten_call *call, const char *name, const char *text);

/* Up to `capacity` integers; a lone one counts as a list. Gives their number. */
int64_t aten_ints(const aten_call *call, const char *name, int64_t *out_ints, int64_t capacity);
tw_shape aten_shape(const aten_call *call, const char *name);

/* An axis from 0, where negative ones count from the end. Rank 0 has the axis 0. */
int64_t aten_axis(tw_builder *builder, int64_t dim, int64_t rank);

/* A bit for each axis in the list "dim"; for all of them if there is none. */
int32_t aten_axes(const aten_call *call, int64_t rank);

void aten_set_result(aten_call *call, size_t index, tw_value value);

/* PyTorch's result type for these values and numbers. */
tw_dtype aten_promote(const tw_builder *builder, const tw_arg *operands, size_t count);

/* `value` without the axes of size 1 among `axes`. */
tw_value aten_drop_axes(tw_builder *builder, tw_value value, int32_t axes);

/* With PyTorch's promotion. */
tw_value aten_emit_binary(tw_builder *builder, tw_fn fn, tw_arg left, tw_arg right);

/* The type of a new tensor: "size" and "dtype", or those of "self" where the call has none. */
tw_type aten_new_type(const aten_call *call, tw_dtype otherwise);

static inline tw_value aten_reduce(tw_builder *builder, tw_value x, tw_reduce_params params)
{
    return tw_emit(builder, &tw_op_reduce, &params, &x, 1);
}

/* Dropout in training: each run zeroes other values with the probability `p`, and scales the rest.
 */
tw_value aten_dropout(tw_builder *builder, tw_value x, double p);

tw_value aten_swap_axes(tw_builder *builder, tw_value value, int64_t a, int64_t b);

/* As torch.matmul. `bias` may be absent. */
tw_value aten_multiply(tw_builder *builder, tw_value left, tw_value right, tw_value bias);

#endif
