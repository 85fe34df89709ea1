/* Ops that compare the values along an axis. Of equal values, the first comes first. */
#include <inttypes.h>

#include "graph/aten/formulas.h"
#include "graph/aten/movement.h"
#include "ops/order.h"

/* The lines of "self" along "dim". If the call has no "dim", `flattens` makes one line of all. */
typedef struct lines {
    tw_value values;
    int32_t axis;
    int64_t length;
    tw_shape reduced; /* of a result with one value for each line */
} lines;

static lines lines_of(const aten_call *call, bool flattens)
{
    tw_builder *builder = call->builder;
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    bool keeps = aten_int(call, "keepdim", false);
    if (shape.rank == 0 || (flattens && !aten_has(call, "dim"))) {
        aten_axis_in(call, "dim", 0, x);
        return (lines){aten_flatten(builder, x), 0, tw_shape_count(&shape),
                       tw_shape_with_rank(&(tw_shape){0}, keeps ? shape.rank : 0)};
    }
    int64_t axis = aten_axis_in(call, "dim", -1, x);
    return (lines){x, (int32_t)axis, shape.dims[axis],
                   aten_splice(builder, shape, axis, 1, keeps ? TW_SHAPE(1) : (tw_shape){0})};
}

static tw_value find_extreme(tw_builder *builder, const lines *of, bool largest)
{
    return tw_emit(builder, &tw_op_arg_extreme, &(tw_arg_extreme_params){of->axis, largest},
                   &of->values, 1);
}

static tw_value arg_extreme(tw_builder *builder, aten_call *call)
{
    lines of = lines_of(call, true);
    return tw_emit_reshape(builder, find_extreme(builder, &of, call->row->fn == TW_FN_MAXIMUM),
                           of.reduced);
}

static tw_value extreme(tw_builder *builder, aten_call *call)
{
    tw_fn fn = call->row->fn;
    if (aten_has(call, "other"))
        return aten_emit_binary(builder, fn, call->args[0], aten_arg(call, "other", TW_NONE));
    tw_value x = aten_tensor(call, "self");
    if (call->result_count > 1)
        aten_set_result(call, 1, arg_extreme(builder, call));
    int32_t axes = aten_axes(call, tw_shape_of(builder, x).rank);
    x = aten_reduce(builder, x, (tw_reduce_params){fn, false, axes, tw_dtype_of(builder, x)});
    return aten_int(call, "keepdim", false) ? x : aten_drop_axes(builder, x, axes);
}

/* Gives the values, and the positions in *out_positions. */
static tw_value sort_lines(tw_builder *builder, const lines *of, bool descending, int64_t count,
                           tw_value *out_positions)
{
    tw_value values = tw_emit(builder, &tw_op_sort, &(tw_sort_params){of->axis, descending, count},
                              &of->values, 1);
    *out_positions = values ? values + 1 : TW_NO_VALUE;
    return values;
}

/* Variant 1 gives only the positions. The order is always stable, and always sorted. */
static tw_value sort(tw_builder *builder, aten_call *call)
{
    lines of = lines_of(call, false);
    bool is_top = aten_find_param(call->row, "k") >= 0;
    tw_value positions,
        values = sort_lines(builder, &of, aten_int(call, is_top ? "largest" : "descending", is_top),
                            is_top ? aten_int(call, "k", -1) : of.length, &positions);
    if (tw_shape_of(builder, aten_tensor(call, "self")).rank == 0) {
        values = tw_emit_reshape(builder, values, (tw_shape){0});
        positions = tw_emit_reshape(builder, positions, (tw_shape){0});
    }
    if (call->row->variant)
        return positions;
    if (call->result_count > 1)
        aten_set_result(call, 1, positions);
    return values;
}

/* The position of the value that has `place` in rising order, from 1. */
static tw_value find_place(tw_builder *builder, const lines *of, int64_t place)
{
    if (place < 1 || place > of->length)
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "there is no value number %" PRId64 " among %" PRId64, place,
                               of->length);
    tw_value positions;
    sort_lines(builder, of, false, place, &positions);
    return tw_emit_slice(builder, positions, (tw_slice_params){of->axis, place - 1, 1, 1});
}

static tw_value values_at(tw_builder *builder, const lines *of, tw_value positions)
{
    return tw_emit(builder, &tw_op_gather, &(tw_index_params){of->axis},
                   (tw_value[]){of->values, positions}, 2);
}

static tw_value pick(aten_call *call, const lines *of, tw_value positions)
{
    tw_builder *builder = call->builder;
    if (call->result_count > 1)
        aten_set_result(call, 1, tw_emit_reshape(builder, positions, of->reduced));
    return tw_emit_reshape(builder, values_at(builder, of, positions), of->reduced);
}

static tw_value kthvalue(tw_builder *builder, aten_call *call)
{
    lines of = lines_of(call, false);
    return pick(call, &of, find_place(builder, &of, aten_int(call, "k", 0)));
}

/* The lower of two middle values, or the first NaN. */
static tw_value median(tw_builder *builder, aten_call *call)
{
    lines of = lines_of(call, true);
    tw_value middle = find_place(builder, &of, (of.length + 1) / 2);
    if (!tw_dtype_is_float(tw_dtype_of(builder, of.values)))
        return pick(call, &of, middle);
    tw_value largest = find_extreme(builder, &of, true);
    tw_value has_nan =
        ATEN_EMIT(builder, TW_FN_ISNAN, ATEN_TRUTH, TW_VALUE(values_at(builder, &of, largest)));
    return pick(call, &of,
                ATEN_INDEXES(builder, "where(a, b, c)", TW_VALUE(has_nan), TW_VALUE(largest),
                             TW_VALUE(middle)));
}

const aten_row tw_aten_ordering[] = {
    {"argmax", "self dim keepdim", arg_extreme, TW_FN_MAXIMUM},
    {"argmin", "self dim keepdim", arg_extreme, TW_FN_MINIMUM},
    {"max", "self dim keepdim other", extreme, TW_FN_MAXIMUM},
    {"min", "self dim keepdim other", extreme, TW_FN_MINIMUM},
    {"sort", "self dim descending stable", sort},
    {"argsort", "self dim descending stable", sort, .variant = 1},
    {"topk", "self k dim largest sorted", sort},
    {"kthvalue", "self k dim keepdim", kthvalue},
    {"median", "self dim keepdim", median},
    {0},
};
