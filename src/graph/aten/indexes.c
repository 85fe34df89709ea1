/* Computes with indexes, for the rows that gather and scatter. */
#include <inttypes.h>

#include "base/numbers.h"
#include "graph/aten/movement.h"
#include "ops/scan.h"
#include "ops/sequence.h"

tw_value aten_spread_number(tw_builder *builder, tw_arg number, tw_dtype dtype, tw_shape shape)
{
    tw_dtype operand_dtype = dtype == TW_BOOL ? TW_FLOAT32 : dtype;
    return tw_emit_broadcast(
        builder, tw_emit_function(builder, TW_FN_IDENTITY, &number, operand_dtype, dtype), shape);
}

tw_value aten_running_total(tw_builder *builder, tw_value counts)
{
    counts = aten_flatten(builder, counts);
    return tw_emit(builder, &tw_op_scan, &(tw_scan_params){TW_SCAN_SUM, .dtype = TW_INT64}, &counts,
                   1);
}

tw_value aten_positions(tw_builder *builder, int64_t count)
{
    tw_sequence_params params = {count, .step.integer = 1, .on_ints = true, .dtype = TW_INT64};
    return tw_emit(builder, &tw_op_sequence, &params, NULL, 0);
}

tw_value aten_require_total(tw_builder *builder, tw_value totals, int64_t least, int64_t most,
                            const char *message)
{
    int64_t count = tw_shape_of(builder, totals).dims[0];
    if (count == 0)
        return least > 0 ? tw_builder_fail(builder, TW_ERR_INVALID, "%s", message) : totals;
    tw_value last = tw_emit_slice(builder, totals, (tw_slice_params){0, count - 1, 1, 1});
    tw_value holds =
        ATEN_INDEX_TEST(builder, "a >= b && a <= c", TW_VALUE(last), TW_INT(least), TW_INT(most));
    return ATEN_INDEXES(builder, "a * b", TW_VALUE(totals),
                        TW_VALUE(aten_require(builder, holds, message)));
}

tw_value aten_take_along(tw_builder *builder, tw_value values, int64_t axis, tw_value index)
{
    return tw_emit(builder, &tw_op_index_select, &(tw_index_params){(int32_t)axis},
                   (tw_value[]){values, index}, 2);
}

tw_value aten_put_along(tw_builder *builder, tw_value values, tw_scatter_params params,
                        tw_value index, tw_value updates)
{
    tw_shape wanted = tw_shape_of(builder, values), given = tw_shape_of(builder, updates);
    int64_t axis = params.index.axis;
    index = aten_lay_along(builder, index, axis, wanted.rank);
    wanted.dims[axis] = tw_shape_of(builder, index).dims[axis];
    if (!tw_shape_equal(&wanted, &given))
        return tw_builder_fail(builder, TW_ERR_INVALID, "the index needs values of %s, not %s",
                               tw_shape_text(&wanted).text, tw_shape_text(&given).text);
    return tw_emit(builder, &tw_op_scatter, &params, (tw_value[]){values, index, updates}, 3);
}

tw_value aten_add_back(tw_builder *builder, tw_value gradient, int64_t axis, tw_value index,
                       int64_t size)
{
    gradient = aten_merge_axes(builder, gradient, axis, tw_shape_of(builder, index).rank);
    tw_shape shape = aten_splice(builder, tw_shape_of(builder, gradient), axis, 1, TW_SHAPE(size));
    tw_value zeros = aten_spread_number(builder, TW_INT(0), tw_dtype_of(builder, gradient), shape);
    return aten_put_along(builder, zeros, (tw_scatter_params){{(int32_t)axis}, TW_SCATTER_ADD},
                          index, gradient);
}

/* Finds the indexed axes, and gives the shape that their index tensors broadcast to. */
static tw_shape find_span(tw_builder *builder, tw_arg list, int64_t rank, aten_indices *indices)
{
    tw_shape shape = {0};
    for (int64_t i = 0; list.kind == TW_ARG_LIST && i < (int64_t)list.list.count; i++) {
        tw_arg item = list.list.items[i];
        if (item.kind == TW_ARG_NONE)
            continue;
        if (aten_is_mask(builder, item))
            tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                            "a boolean mask picks a number of elements that depends on its values");
        if (item.kind != TW_ARG_VALUE || i >= rank)
            tw_builder_fail(builder, TW_ERR_INVALID,
                            "'indices' must hold a tensor or None for at most %" PRId64 " axes",
                            rank);
        if (builder->status != TW_OK)
            break;
        tw_shape own = tw_shape_of(builder, item.value);
        if (!tw_shape_broadcast(&shape, &own, &shape))
            tw_builder_fail(builder, TW_ERR_INVALID, "indices of %s and %s do not broadcast",
                            tw_shape_text(&shape).text, tw_shape_text(&own).text);
        indices->first = indices->count ? indices->first : i;
        indices->count = i - indices->first + 1;
    }
    if (indices->count == 0)
        tw_builder_fail(builder, TW_ERR_INVALID, "'indices' must be a list with a tensor in it");
    return shape;
}

/* `whole` holds the sizes of the axes that have no index tensor. The result is negative where an
 * index is out of range, which then fails the run. */
static tw_value merge_indices(tw_builder *builder, const tw_arg *items, const int64_t *sizes,
                              int64_t count, const tw_shape *whole)
{
    tw_value merged = TW_NO_VALUE;
    tw_shape ones = tw_shape_with_rank(&(tw_shape){0}, whole->rank);
    for (int64_t i = 0, next_whole = 0; i < count; i++) {
        tw_value index;
        if (items[i].kind == TW_ARG_NONE) {
            index = aten_lay_along(builder, aten_positions(builder, sizes[i]), next_whole++,
                                   whole->rank);
        } else {
            tw_shape own = tw_shape_of(builder, items[i].value);
            index = tw_emit_reshape(builder, items[i].value,
                                    aten_splice(builder, own, own.rank, 0, ones));
            index = ATEN_INDEXES(builder, "where(a < 0, a + b, where(a < b, a, -1))",
                                 TW_VALUE(index), TW_INT(sizes[i]));
        }
        merged = i == 0 ? index
                        : ATEN_INDEXES(builder, "where(a < 0 || b < 0, -1, a * c + b)",
                                       TW_VALUE(merged), TW_VALUE(index), TW_INT(sizes[i]));
    }
    return merged;
}

aten_indices aten_read_indices(const aten_call *call, tw_value values)
{
    tw_builder *builder = call->builder;
    tw_arg list = aten_arg(call, "indices", TW_NONE);
    tw_shape from = tw_shape_of(builder, values), whole = {0};
    aten_indices indices = {0};
    int64_t picked_rank = find_span(builder, list, from.rank, &indices).rank;
    if (builder->status != TW_OK)
        return (aten_indices){0};
    const tw_arg *items = list.list.items + indices.first;
    const int64_t *sizes = from.dims + indices.first;
    for (int64_t i = 0; i < indices.count; i++)
        if (items[i].kind == TW_ARG_NONE)
            whole.dims[whole.rank++] = sizes[i];
    indices.counts_back = indices.count == 1;
    indices.index = indices.counts_back
                        ? items[0].value
                        : merge_indices(builder, items, sizes, indices.count, &whole);
    indices.shape = aten_splice(builder, from, indices.first, indices.count,
                                tw_shape_of(builder, indices.index));
    /* Index tensors that are not neighbours put their axes first. */
    int64_t moved = whole.rank ? picked_rank : 0;
    for (int64_t i = 0; i < indices.shape.rank; i++)
        indices.order[i] = i < moved                   ? indices.first + i
                           : i < moved + indices.first ? i - moved
                                                       : i;
    return indices;
}
