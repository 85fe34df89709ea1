/* What the rows that move and index data share. */
#ifndef TW_GRAPH_ATEN_MOVEMENT_H
#define TW_GRAPH_ATEN_MOVEMENT_H

#include "graph/aten/formulas.h"
#include "ops/indexing.h"

/* Axes and views (movement.c) */

/* The axis of `value` that the argument `name` gives. */
int64_t aten_axis_in(const aten_call *call, const char *name, int64_t otherwise, tw_value value);

/* What "dim" names with "start", "end" and "step", or with "index" if the row has that. */
tw_slice_params aten_slice_in(const aten_call *call, tw_value value);

/* `shape` with `removed` axes from `at` on replaced by those of `inserted`. */
tw_shape aten_splice(tw_builder *builder, tw_shape shape, int64_t at, int64_t removed,
                     tw_shape inserted);

tw_value aten_insert_axis(tw_builder *builder, tw_value x, int64_t dim);

/* With one axis in place of `count`, which may be none. */
tw_value aten_merge_axes(tw_builder *builder, tw_value value, int64_t first, int64_t count);

/* All the elements along one axis of `rank`. */
tw_value aten_lay_along(tw_builder *builder, tw_value value, int64_t axis, int64_t rank);

static inline tw_value aten_flatten(tw_builder *builder, tw_value value)
{
    return aten_lay_along(builder, value, 0, 1);
}

/* PyTorch indexes a tensor without axes as if it had one. */
static inline tw_value aten_with_an_axis(tw_builder *builder, tw_value value)
{
    return tw_shape_of(builder, value).rank ? value : aten_flatten(builder, value);
}

/* Joining (joins.c and padding.c) */

/* Parts without elements along the axis are left out of `parts`. */
tw_value aten_join(tw_builder *builder, tw_value *parts, int count, int64_t axis);

/* Repeats the whole axis, or if `interleaved` each of its places. */
tw_value aten_repeat_along(tw_builder *builder, tw_value value, int64_t axis, int64_t times,
                           bool interleaved);

tw_value aten_pad_with_zeros(tw_builder *builder, tw_value value, int64_t axis, int64_t before,
                             int64_t after);

/* Indexes (indexes.c). Those that are computed are int64. */

#define ATEN_INDEXES(builder, text, ...)                                                           \
    ATEN_FORMULA(builder, TW_INT64, TW_INT64, text, __VA_ARGS__)
#define ATEN_INDEX_TEST(builder, text, ...)                                                        \
    ATEN_FORMULA(builder, TW_INT64, TW_BOOL, text, __VA_ARGS__)

/* From 0 to `count` - 1. */
tw_value aten_positions(tw_builder *builder, int64_t count);

/* Of the flattened elements. */
tw_value aten_running_total(tw_builder *builder, tw_value counts);

/* The running `totals`, after a check at each run that the last is from `least` to `most`. */
tw_value aten_require_total(tw_builder *builder, tw_value totals, int64_t least, int64_t most,
                            const char *message);

/* One number in every place of `shape`. */
tw_value aten_spread_number(tw_builder *builder, tw_arg number, tw_dtype dtype, tw_shape shape);

tw_value aten_take_along(tw_builder *builder, tw_value values, int64_t axis, tw_value index);

/* `index` is a list, with an entry for each place that `updates` has along the axis. */
tw_value aten_put_along(tw_builder *builder, tw_value values, tw_scatter_params params,
                        tw_value index, tw_value updates);

/* The gradient of aten_take_along, for values whose axis has `size` places. */
tw_value aten_add_back(tw_builder *builder, tw_value gradient, int64_t axis, tw_value index,
                       int64_t size);

/* The list "indices" of advanced indexing, as one index into `count` merged axes from `first` on.
 * Its axes are those that the index tensors broadcast to, then the whole axes between them. */
typedef struct aten_indices {
    tw_value index;
    int64_t first, count;
    bool counts_back;
    tw_shape shape;             /* of what the index takes */
    int64_t order[TW_MAX_RANK]; /* in which PyTorch has those axes */
} aten_indices;

aten_indices aten_read_indices(const aten_call *call, tw_value values);

static inline bool aten_is_mask(const tw_builder *builder, tw_arg index)
{
    tw_dtype dtype = index.kind == TW_ARG_VALUE ? tw_dtype_of(builder, index.value) : TW_DTYPE_NONE;
    return dtype == TW_BOOL || dtype == TW_UINT8;
}

#endif
