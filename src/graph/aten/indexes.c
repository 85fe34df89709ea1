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

static tw_value index_if(tw_builder *builder, tw_value index, tw_value is_valid)
{
    return aten_on_indexes(builder, TW_FN_WHERE, TW_VALUE(is_valid), TW_VALUE(index), TW_INT(-1));
}

tw_value aten_index_if_total(tw_builder *builder, tw_value index, tw_value totals, int64_t expected)
{
    tw_slice_params last = {0, tw_shape_of(builder, totals).dims[0] - 1, 1, 1};
    tw_value total = tw_emit_slice(builder, totals, last);
    return index_if(builder, index,
                    aten_test_indexes(builder, TW_FN_EQ, TW_VALUE(total), TW_INT(expected)));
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

/* Counts a negative index from the end, and gives whether it is then in range. */
static tw_value settle(tw_builder *builder, tw_value *index, int64_t size)
{
    tw_arg given = TW_VALUE(*index);
    tw_value is_negative = aten_test_indexes(builder, TW_FN_LT, given, TW_INT(0));
    tw_value from_end = aten_on_indexes(builder, TW_FN_ADD, given, TW_INT(size));
    *index =
        aten_on_indexes(builder, TW_FN_WHERE, TW_VALUE(is_negative), TW_VALUE(from_end), given);
    return aten_test_indexes(builder, TW_FN_LOGICAL_AND,
                             TW_VALUE(aten_test_indexes(builder, TW_FN_GE, given, TW_INT(-size))),
                             TW_VALUE(aten_test_indexes(builder, TW_FN_LT, given, TW_INT(size))));
}

/* `whole` holds the sizes of the axes that have no index tensor. */
static tw_value merge_indices(tw_builder *builder, const tw_arg *items, const int64_t *sizes,
                              int64_t count, const tw_shape *whole)
{
    tw_value merged = TW_NO_VALUE, all_valid = TW_NO_VALUE;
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
            tw_value is_valid = settle(builder, &index, sizes[i]);
            all_valid = i == 0 ? is_valid
                               : aten_test_indexes(builder, TW_FN_LOGICAL_AND, TW_VALUE(all_valid),
                                                   TW_VALUE(is_valid));
        }
        if (i > 0) {
            merged = aten_on_indexes(builder, TW_FN_MUL, TW_VALUE(merged), TW_INT(sizes[i]));
            index = aten_on_indexes(builder, TW_FN_ADD, TW_VALUE(merged), TW_VALUE(index));
        }
        merged = index;
    }
    return index_if(builder, merged, all_valid);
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
