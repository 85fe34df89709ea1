/* Ops that read where a tensor of indexes says, and searches. */
#include <inttypes.h>

#include "base/numbers.h"
#include "graph/aten/movement.h"
#include "ops/search.h"

/* Its other arguments concern only the gradient. */
static tw_value embedding(tw_builder *builder, aten_call *call)
{
    tw_value table = aten_tensor(call, "weight");
    if (tw_shape_of(builder, table).rank != 2)
        return tw_builder_fail(builder, TW_ERR_INVALID, "'weight' must have two dimensions");
    return aten_take_along(builder, table, 0, aten_tensor(call, "indices"));
}

static tw_value index_select(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self"), index = aten_tensor(call, "index");
    tw_shape shape = tw_shape_of(builder, x);
    if (tw_shape_of(builder, index).rank > 1)
        return tw_builder_fail(builder, TW_ERR_INVALID, "'index' must have at most one dimension");
    tw_value taken = aten_take_along(builder, aten_with_an_axis(builder, x),
                                     aten_axis_in(call, "dim", 0, x), aten_flatten(builder, index));
    return shape.rank ? taken : tw_emit_reshape(builder, taken, shape);
}

static tw_value gather(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self"), index = aten_tensor(call, "index");
    tw_shape shape = tw_shape_of(builder, index);
    tw_index_params params = {(int32_t)aten_axis_in(call, "dim", 0, x)};
    /* PyTorch lets an empty index have any shape. */
    if (tw_shape_count(&shape) == 0)
        return aten_spread_number(builder, TW_INT(0), tw_dtype_of(builder, x), shape);
    tw_value inputs[] = {aten_with_an_axis(builder, x), aten_with_an_axis(builder, index)};
    return tw_emit_reshape(builder, tw_emit(builder, &tw_op_gather, &params, inputs, 2), shape);
}

static tw_value index_by_tensors(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    aten_indices indices = aten_read_indices(call, x);
    tw_index_params params = {(int32_t)indices.first, indices.counts_back};
    tw_value inputs[] = {aten_merge_axes(builder, x, indices.first, indices.count), indices.index};
    return tw_emit_permute(builder, tw_emit(builder, &tw_op_index_select, &params, inputs, 2),
                           indices.order);
}

static tw_value take(tw_builder *builder, aten_call *call)
{
    tw_value inputs[] = {aten_flatten(builder, aten_tensor(call, "self")),
                         aten_tensor(call, "index")};
    return tw_emit(builder, &tw_op_index_select, &(tw_index_params){.counts_back = true}, inputs,
                   2);
}

/* `rows` has one axis, or else the leading axes of `values`. */
static tw_value search(tw_builder *builder, tw_value rows, tw_value values, bool counts_equal)
{
    tw_shape shape = tw_shape_of(builder, values), given = tw_shape_of(builder, rows);
    int64_t outer = tw_max(given.rank - 1, 0);
    bool matches = given.rank == 1 || (given.rank > 1 && given.rank == shape.rank);
    for (int64_t i = 0; i < outer; i++)
        matches &= given.dims[i] == shape.dims[i];
    if (!matches)
        return tw_builder_fail(
            builder, TW_ERR_INVALID,
            "sorted rows of %s must have one dimension, or all but the last of %s",
            tw_shape_text(&given).text, tw_shape_text(&shape).text);
    values = aten_merge_axes(builder, values, outer, shape.rank - outer);
    tw_value inputs[] = {aten_merge_axes(builder, rows, 0, outer),
                         aten_merge_axes(builder, values, 0, outer)};
    return tw_emit_reshape(
        builder, tw_emit(builder, &tw_op_search, &(tw_search_params){counts_equal}, inputs, 2),
        shape);
}

/* The variant is the place of the sorted rows among the first two arguments. */
static tw_value searchsorted(tw_builder *builder, aten_call *call)
{
    tw_value rows = aten_tensor(call, call->row->variant ? "boundaries" : "sorted_sequence");
    tw_value sorter = aten_optional_tensor(call, "sorter");
    bool right = aten_int(call, "right", false) || aten_text_is(call, "side", "right");
    if (aten_has(call, "side") && !aten_text_is(call, "side", right ? "right" : "left"))
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "'side' must be \"left\" or \"right\", and agree with 'right'");
    tw_arg wanted = aten_arg(call, "self", TW_NONE);
    tw_dtype dtype = aten_promote(builder, call->args, 2);
    tw_value values = wanted.kind == TW_ARG_VALUE
                          ? tw_emit_cast(builder, wanted.value, dtype)
                          : aten_spread_number(builder, wanted, dtype, (tw_shape){0});
    if (sorter)
        rows = tw_emit(builder, &tw_op_gather,
                       &(tw_index_params){(int32_t)tw_shape_of(builder, rows).rank - 1},
                       (tw_value[]){rows, sorter}, 2);
    return tw_emit_cast(builder, search(builder, tw_emit_cast(builder, rows, dtype), values, right),
                        aten_int(call, "out_int32", false) ? TW_INT32 : TW_INT64);
}

/* Each position, as often as `repeats` says. The run fails unless those add up to `total`. */
static tw_value repeated_positions(tw_builder *builder, tw_value repeats, int64_t total)
{
    repeats =
        ATEN_INDEXES(builder, "where(a < 0 || a > b, b + 1, a)", TW_VALUE(repeats), TW_INT(total));
    tw_value ends = aten_require_total(builder, aten_running_total(builder, repeats), total, total,
                                       "the repeats are negative or do not add up to output_size");
    return search(builder, ends, aten_positions(builder, total), true);
}

static tw_value repeat_interleave(tw_builder *builder, aten_call *call)
{
    tw_arg repeats = aten_arg(call, "repeats", TW_NONE);
    tw_value counts = repeats.kind == TW_ARG_VALUE ? aten_flatten(builder, repeats.value) : 0;
    tw_value x =
        aten_has(call, "self") || !counts
            ? aten_tensor(call, "self")
            : tw_emit_cast(builder, aten_positions(builder, tw_shape_of(builder, counts).dims[0]),
                           tw_dtype_of(builder, counts));
    x = aten_has(call, "dim") ? x : aten_flatten(builder, x);
    tw_shape shape = tw_shape_of(builder, x);
    int64_t axis = aten_axis_in(call, "dim", 0, x), size = shape.dims[axis];
    if (counts && !aten_has(call, "output_size"))
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "with a tensor of repeats it needs an output_size");
    if (counts) {
        counts = tw_emit_broadcast(builder, counts, TW_SHAPE(size));
        return aten_take_along(
            builder, x, axis,
            repeated_positions(builder, counts, aten_int(call, "output_size", 0)));
    }
    if (!aten_has(call, "repeats"))
        return tw_builder_fail(builder, TW_ERR_INVALID, "'repeats' is missing");
    x = aten_repeat_along(builder, x, axis, aten_int(call, "repeats", 1), true);
    size = tw_shape_of(builder, x).dims[axis];
    if (aten_int(call, "output_size", size) != size)
        return tw_builder_fail(builder, TW_ERR_INVALID, "'output_size' must be %" PRId64, size);
    return x;
}

const aten_row tw_aten_gathers[] = {
    {"embedding", "weight indices padding_idx scale_grad_by_freq sparse", embedding},
    {"index_select", "self dim index", index_select},
    {"gather", "self dim index sparse_grad", gather},
    {"index", "self indices", index_by_tensors},
    {"_unsafe_index", "self indices", index_by_tensors},
    {"take", "self index", take},
    {"searchsorted", "sorted_sequence self out_int32 right side sorter", searchsorted},
    {"bucketize", "self boundaries out_int32 right", searchsorted, .variant = 1},
    {"repeat_interleave", "self repeats dim output_size", repeat_interleave},
    {0},
};
