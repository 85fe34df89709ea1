/* Lowers a graph to planned calls.
 *
 * Each call is tried as it is added, in a dry run on a device with the card's L1 and endless DRAM.
 * So the rows themselves say what a card would refuse, and which spec each result has. Between
 * calls every tensor is interleaved in DRAM.
 *
 * After a failure every function here does nothing and returns slot zero; a lowering need not
 * check. */
#ifndef TW_PROGRAM_CARD_BUILDER_H
#define TW_PROGRAM_CARD_BUILDER_H

#include "base/error.h"
#include "program/card/steps.h"
#include "ttnn/configs.h"

typedef struct tw_card_builder {
    tw_card_plan *plan;
    const tw_graph *graph;
    tw_fidelity fidelity;
    tw_device *probe;
    tw_tensor **operands; /* indexed by slot; all NULL between calls */
    size_t operand_capacity;

    /* Both are indexed by tw_value. A slot holds the value's elements in row-major order, in
     * whatever shape suited its maker; so a reshape in the graph is only another name. */
    tw_value *same_as;
    tw_card_slot *slots;
    size_t value_count, same_as_capacity, slot_capacity;

    tw_source source;
    tw_status status;
    tw_error error;
} tw_card_builder;

#define TW_SLOT(slot) TW_VALUE(slot)

/* Adding calls (builder.c) */

tw_card_slot tw_card_call(tw_card_builder *builder, const char *op, const tw_arg *args,
                          size_t count);

/* Keeps one of the op's several results, counted from 0. */
tw_card_slot tw_card_call_for(tw_card_builder *builder, int result, const char *op,
                              const tw_arg *args, size_t count);

/* A call on constants, which runs before all others. An equal one is not made again. */
tw_card_slot tw_card_set_up(tw_card_builder *builder, const char *op, const tw_arg *args,
                            size_t count);

/* An input or a constant, in the dtype, shape and layout of `spec`. */
tw_card_slot tw_card_upload(tw_card_builder *builder, tw_value value, const tw_spec *spec,
                            bool to_device);

/* Makes the node an estimate step, for the reason given. Returns zero. */
tw_card_slot tw_card_give_up(tw_card_builder *builder, const char *format, ...) TW_PRINTF(2);

/* Whether a call was refused. The refusal is forgotten, so that another way can be tried. */
bool tw_card_was_refused(tw_card_builder *builder);

void tw_card_note(tw_card_builder *builder, tw_card_slot slot, const char *format, ...)
    TW_PRINTF(3);

/* A copy, since adding a call moves the others. */
tw_spec tw_card_spec(const tw_card_builder *builder, tw_card_slot slot);

/* A list that lives in `items`, which has room for TW_MAX_RANK. */
tw_arg tw_card_ints(const tw_shape *ints, tw_arg *items);

/* The `compute_kernel_config` of a product, in `items`, which has room for three. */
tw_arg tw_card_compute_config(const tw_card_builder *builder, tw_dtype dtype, tw_arg *items);

/* The forms of values (forms.c) */

static inline tw_type tw_card_type(const tw_card_builder *builder, tw_value value)
{
    return builder->graph->values[value].type;
}

/* The format in which a card keeps `dtype`. */
tw_dtype tw_card_dtype(tw_dtype dtype);

/* That of a product's weight, where its input is kept in `dtype`. */
tw_dtype tw_card_weight_dtype(const tw_node *product, tw_dtype dtype);

/* The value in this dtype, shape and layout: uploaded so, or converted from how it is kept. */
tw_card_slot tw_card_get(tw_card_builder *builder, tw_value value, tw_dtype dtype,
                         const tw_shape *shape, tw_layout layout);

/* The value as it is kept. */
tw_card_slot tw_card_get_any(tw_card_builder *builder, tw_value value);

tw_card_slot tw_card_convert(tw_card_builder *builder, tw_card_slot slot, tw_dtype dtype,
                             const tw_shape *shape, tw_layout layout);

/* Makes `slot`, cast if need be, hold the value. */
void tw_card_set(tw_card_builder *builder, tw_value value, tw_card_slot slot);

/* Whether tiles would add little padding. */
bool tw_card_suits_tiles(const tw_shape *shape);

/* A shape of rank 4 for an op that takes the value in any: the one it has, or one that suits tiles.
 */
tw_shape tw_card_free_shape(const tw_card_builder *builder, tw_value value);

/* The layout in which to move a value from one shape to another: tiles, unless it is kept in rows
 * or either shape would be mostly padding. */
tw_layout tw_card_layout(const tw_card_builder *builder, tw_value value, const tw_shape *from,
                         const tw_shape *to);

/* Merges neighbouring axes that an op treats alike, since the last two are padded to tiles. */
typedef struct tw_folding {
    int64_t rank;               /* at least 4 */
    int64_t place[TW_MAX_RANK]; /* of each axis; negative for one of size 1 that is dropped */
} tw_folding;

#define TW_AXIS_ALONE (-1)

/* Axes of equal kind merge, but never the last, nor one that is TW_AXIS_ALONE. */
tw_folding tw_fold_axes(const tw_shape *shape, const int64_t *kinds);
tw_shape tw_fold_shape(const tw_folding *folding, const tw_shape *shape);

/* Merges the axes of `shape` on either side of `axis`, and gives its new place. */
int64_t tw_fold_around(tw_shape *shape, int64_t axis);

/* Lowerings (lower*.c): each gives the slot of the node's result. */

typedef tw_card_slot tw_lowering(tw_card_builder *builder, const tw_node *node);

tw_lowering tw_lower_copy, tw_lower_broadcast, tw_lower_permute, tw_lower_slice, tw_lower_concat,
    tw_lower_pad, tw_lower_elementwise, tw_lower_reduce, tw_lower_scan, tw_lower_softmax,
    tw_lower_matmul, tw_lower_conv2d, tw_lower_pool2d, tw_lower_adaptive_pool2d;

tw_lowering tw_lower_random, tw_lower_require, tw_lower_arg_extreme;

tw_lowering tw_lower_resize, tw_lower_sort;

/* Repeats the axes of size 1 in `slot` up to `shape`, which has its rank. */
tw_card_slot tw_card_broadcast(tw_card_builder *builder, tw_card_slot slot, const tw_shape *shape);

/* Fails only if the host does; what no TT-NN op can do becomes an estimate step. */
TW_MUST_USE tw_status tw_card_lower_graph(tw_card_builder *builder, tw_error *err);

#endif
