/* A primitive that no TT-NN op does, spelled with others that have one.
 *
 * An expansion adds nodes to the graph, which nothing but the card plan reads. What depends only on
 * shapes, such as an index or a matrix of shares, comes out as a constant. */
#ifndef TW_PROGRAM_CARD_EXPAND_H
#define TW_PROGRAM_CARD_EXPAND_H

#include "graph/aten/movement.h"

/* Gives the elements of one of the node's results, in any shape and format, or TW_NO_VALUE. */
typedef tw_value tw_expansion(tw_builder *builder, const tw_node *node);

/* expand_indexing.c */
tw_expansion tw_expand_restride, tw_expand_set_slice, tw_expand_scatter, tw_expand_search,
    tw_expand_sorted_values, tw_expand_sorted_positions, tw_expand_scan;

/* expand_linear.c */
tw_expansion tw_expand_resize, tw_expand_pool2d, tw_expand_adaptive_pool2d,
    tw_expand_average_pool_gradient, tw_expand_integer_matmul, tw_expand_grouped_matmul;

/* expand_taps.c */
tw_expansion tw_expand_conv2d, tw_expand_conv_transpose2d, tw_expand_conv2d_weight_gradient,
    tw_expand_max_pool2d_indices, tw_expand_max_pool_gradient;

/* Shared by the expansions (expand.c) */

/* Whether `matrices` of this size, padded to tiles, are few enough to compare all pairs in. */
bool tw_pairs_are_few(int64_t matrices, int64_t rows, int64_t columns);

/* [lines, size]: the lines along `axis`, in the order of the other axes. */
tw_value tw_emit_lines(tw_builder *builder, tw_value value, int64_t axis);

/* The way back to `shape`, whose `axis` takes the length that the lines have now. */
tw_value tw_emit_from_lines(tw_builder *builder, tw_value lines, tw_shape shape, int64_t axis);

tw_value tw_emit_product(tw_builder *builder, tw_value a, tw_value b, tw_dtype dtype);

/* The axis stays, with size 1. */
tw_value tw_emit_reduction(tw_builder *builder, tw_fn fn, tw_value floats, int64_t axis);

#endif
