/* Views and splits. */
#include <inttypes.h>

#include "base/numbers.h"
#include "graph/aten/movement.h"
#include "ops/rearrange.h"

int64_t aten_axis_in(const aten_call *call, const char *name, int64_t otherwise, tw_value value)
{
    return aten_axis(call->builder, aten_int(call, name, otherwise),
                     tw_shape_of(call->builder, value).rank);
}

tw_shape aten_splice(tw_builder *builder, tw_shape shape, int64_t at, int64_t removed,
                     tw_shape inserted)
{
    tw_shape result = {.rank = shape.rank - removed + inserted.rank};
    if (result.rank > TW_MAX_RANK || at + removed > shape.rank) {
        tw_builder_fail(builder, TW_ERR_UNSUPPORTED, "the rank must be from 1 to %d here",
                        TW_MAX_RANK);
        return (tw_shape){0};
    }
    for (int64_t i = 0; i < result.rank; i++)
        result.dims[i] = i < at                   ? shape.dims[i]
                         : i < at + inserted.rank ? inserted.dims[i - at]
                                                  : shape.dims[i - inserted.rank + removed];
    return result;
}

/* Works out a size of -1. */
static tw_shape resolve(tw_builder *builder, tw_shape shape, int64_t count)
{
    int64_t open = 0;
    while (open < shape.rank && shape.dims[open] != -1)
        open++;
    if (open == shape.rank)
        return shape;
    tw_shape rest = shape;
    rest.dims[open] = 1;
    if (tw_shape_check(&rest, NULL) != TW_OK || tw_shape_count(&rest) == 0 ||
        count % tw_shape_count(&rest))
        tw_builder_fail(builder, TW_ERR_INVALID, "%" PRId64 " elements do not make the shape %s",
                        count, tw_shape_text(&shape).text);
    else
        shape.dims[open] = count / tw_shape_count(&rest);
    return shape;
}

static tw_value identity(tw_builder *builder, aten_call *call)
{
    (void)builder;
    return aten_tensor(call, "self");
}

static tw_shape target_shape(const aten_call *call)
{
    if (aten_has(call, "other"))
        return tw_shape_of(call->builder, aten_tensor(call, "other"));
    return aten_shape(call, aten_has(call, "shape") ? "shape" : "size");
}

static tw_value reshape(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    return tw_emit_reshape(builder, x,
                           resolve(builder, target_shape(call), tw_shape_count(&shape)));
}

static tw_value view(tw_builder *builder, aten_call *call)
{
    if (!aten_has(call, "dtype"))
        return reshape(builder, call);
    tw_value x = aten_tensor(call, "self");
    tw_dtype dtype = aten_dtype(call, TW_UINT8);
    if (dtype == tw_dtype_of(builder, x))
        return x;
    /* A byte other than 0 and 1 is no valid bool. */
    tw_bitcast_params params = {dtype == TW_BOOL ? TW_UINT8 : dtype};
    return tw_emit_cast(builder, tw_emit(builder, &tw_op_bitcast, &params, &x, 1), dtype);
}

tw_value aten_merge_axes(tw_builder *builder, tw_value value, int64_t first, int64_t count)
{
    tw_shape shape = tw_shape_of(builder, value);
    int64_t size = 1;
    for (int64_t i = first; i < tw_min(first + count, shape.rank); i++)
        size *= shape.dims[i];
    return tw_emit_reshape(builder, value,
                           aten_splice(builder, shape, first, count, TW_SHAPE(size)));
}

tw_value aten_lay_along(tw_builder *builder, tw_value value, int64_t axis, int64_t rank)
{
    tw_shape given = tw_shape_of(builder, value), shape = tw_shape_with_rank(&(tw_shape){0}, rank);
    return tw_emit_reshape(builder, value,
                           aten_splice(builder, shape, axis, 1, TW_SHAPE(tw_shape_count(&given))));
}

static tw_value flatten(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    int64_t first = aten_axis_in(call, "start_dim", 0, x),
            last = aten_axis_in(call, "end_dim", -1, x);
    if (first > last)
        return tw_builder_fail(builder, TW_ERR_INVALID, "start_dim comes after end_dim");
    return aten_merge_axes(builder, x, first, shape.rank ? last - first + 1 : 0);
}

static tw_value unflatten(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    int64_t axis = aten_axis_in(call, "dim", 0, x);
    return tw_emit_reshape(
        builder, x,
        aten_splice(builder, shape, axis, 1,
                    resolve(builder, aten_shape(call, "sizes"), shape.dims[axis])));
}

tw_value aten_insert_axis(tw_builder *builder, tw_value x, int64_t dim)
{
    tw_shape shape = tw_shape_of(builder, x);
    return tw_emit_reshape(
        builder, x,
        aten_splice(builder, shape, aten_axis(builder, dim, shape.rank + 1), 0, TW_SHAPE(1)));
}

static tw_value unsqueeze(tw_builder *builder, aten_call *call)
{
    return aten_insert_axis(builder, aten_tensor(call, "self"), aten_int(call, "dim", 0));
}

tw_value aten_drop_axes(tw_builder *builder, tw_value value, int32_t axes)
{
    tw_shape shape = tw_shape_of(builder, value), kept = {0};
    for (int64_t i = 0; i < shape.rank; i++)
        if (shape.dims[i] != 1 || !(axes >> i & 1))
            kept.dims[kept.rank++] = shape.dims[i];
    return tw_emit_reshape(builder, value, kept);
}

static tw_value squeeze(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    /* Unlike in a reduction, an empty list names no axis. */
    bool names_none = call->args[1].kind == TW_ARG_LIST && call->args[1].list.count == 0;
    return names_none ? x
                      : aten_drop_axes(builder, x, aten_axes(call, tw_shape_of(builder, x).rank));
}

static tw_value expand(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape from = tw_shape_of(builder, x), to = target_shape(call);
    for (int64_t i = 0; i < to.rank; i++)
        to.dims[i] = to.dims[i] == -1 ? tw_shape_back(&from, i - to.rank) : to.dims[i];
    return tw_emit_broadcast(builder, x, to);
}

static tw_value permute(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape order = aten_shape(call, "dims");
    int64_t rank = tw_shape_of(builder, x).rank, named = 0;
    for (int64_t i = 0; i < order.rank; i++) {
        order.dims[i] = aten_axis(builder, order.dims[i], rank);
        named |= 1 << order.dims[i];
    }
    if (order.rank != rank || named != (1 << rank) - 1)
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "'dims' must name each of the %" PRId64 " axes once", rank);
    return tw_emit_permute(builder, x, order.dims);
}

tw_value aten_swap_axes(tw_builder *builder, tw_value value, int64_t a, int64_t b)
{
    int64_t order[TW_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7}, rank = tw_shape_of(builder, value).rank;
    a = aten_axis(builder, a, rank);
    b = aten_axis(builder, b, rank);
    order[a] = b;
    order[b] = a;
    return tw_emit_permute(builder, value, order);
}

/* The variant is the first axis of those that take none; the second is the last. */
static tw_value transpose(tw_builder *builder, aten_call *call)
{
    return aten_swap_axes(builder, aten_tensor(call, "self"),
                          aten_int(call, "dim0", call->row->variant), aten_int(call, "dim1", -1));
}

static tw_value reverse_axes(tw_builder *builder, aten_call *call)
{
    static const int64_t falling[TW_MAX_RANK] = {7, 6, 5, 4, 3, 2, 1, 0};
    tw_value x = aten_tensor(call, "self");
    return tw_emit_permute(builder, x, falling + TW_MAX_RANK - tw_shape_of(builder, x).rank);
}

static int64_t from_start(int64_t index, int64_t size)
{
    return index < 0 ? index + size : index;
}

tw_slice_params aten_slice_in(const aten_call *call, tw_value value)
{
    int64_t axis = aten_axis_in(call, "dim", 0, value),
            size = tw_shape_of(call->builder, value).dims[axis];
    if (aten_find_param(call->row, "index") >= 0)
        return (tw_slice_params){axis, from_start(aten_int(call, "index", 0), size), 1, 1};
    int64_t start = tw_clamp(from_start(aten_int(call, "start", 0), size), 0, size);
    int64_t end = tw_clamp(from_start(aten_int(call, "end", size), size), start, size);
    int64_t step = aten_int(call, "step", 1);
    return (tw_slice_params){axis, start, tw_div_up(end - start, tw_max(step, 1)), step};
}

static tw_value slice(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    return tw_emit_slice(builder, x, aten_slice_in(call, x));
}

static tw_value narrow(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    int64_t axis = aten_axis_in(call, "dim", 0, x),
            start = from_start(aten_int(call, "start", 0), tw_shape_of(builder, x).dims[axis]);
    return tw_emit_slice(builder, x,
                         (tw_slice_params){axis, start, aten_int(call, "length", 0), 1});
}

static tw_value pick_index(tw_builder *builder, tw_value x, int64_t axis, int64_t index)
{
    return aten_drop_axes(builder, tw_emit_slice(builder, x, (tw_slice_params){axis, index, 1, 1}),
                          1 << axis);
}

static tw_value select_index(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_slice_params place = aten_slice_in(call, x);
    return pick_index(builder, x, place.axis, place.start);
}

static tw_value unbind(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    int64_t axis = aten_axis_in(call, "dim", 0, x);
    for (int64_t i = 1; i < tw_shape_of(builder, x).dims[axis] && builder->status == TW_OK; i++)
        aten_set_result(call, (size_t)i, pick_index(builder, x, axis, i));
    return pick_index(builder, x, axis, 0);
}

/* The second argument is a list of sizes, one size for all parts, or for variant 1 their number. */
static tw_value split(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    int64_t axis = aten_axis_in(call, "dim", 0, x), size = tw_shape_of(builder, x).dims[axis],
            start = 0;
    tw_arg sizes = call->args[1];
    bool is_list = sizes.kind == TW_ARG_LIST;
    if (is_list && sizes.list.count != call->result_count)
        return tw_builder_fail(builder, TW_ERR_INVALID, "it has %zu results", sizes.list.count);
    for (size_t i = 0; i < call->result_count && builder->status == TW_OK; i++) {
        int64_t count =
            tw_clamp(tw_scalar_of(builder, is_list ? sizes.list.items[i] : sizes, true).integer, -1,
                     TW_MAX_ELEMENTS);
        if (!is_list)
            count = tw_min(call->row->variant && count > 0 ? tw_div_up(size, count) : count,
                           size - start);
        aten_set_result(call, i,
                        tw_emit_slice(builder, x, (tw_slice_params){axis, start, count, 1}));
        start += count;
    }
    if (start != size || call->result_count == 0)
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "%zu parts of these sizes do not add up to %" PRId64,
                               call->result_count, size);
    return call->results[0];
}

/* What `self.copy_(src)` leaves in `self`. */
static tw_value copy(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_value source = tw_emit_cast(builder, aten_tensor(call, "src"), tw_dtype_of(builder, x));
    return tw_emit_broadcast(builder, source, tw_shape_of(builder, x));
}

const aten_row tw_aten_movement[] = {
    {"alias", "self", identity},
    {"clone", "self", identity},
    {"contiguous", "self", identity},
    {"detach", "self", identity},
    {"lift_fresh_copy", "self", identity},
    {"copy", "self src", copy},
    {"view", "self size dtype", view},
    {"_unsafe_view", "self size", reshape},
    {"reshape", "self shape", reshape},
    {"view_as", "self other", reshape},
    {"reshape_as", "self other", reshape},
    {"flatten", "self start_dim end_dim", flatten},
    {"unflatten", "self dim sizes", unflatten},
    {"squeeze", "self dim", squeeze},
    {"unsqueeze", "self dim", unsqueeze},
    {"expand", "self size implicit", expand},
    {"expand_as", "self other", expand},
    {"permute", "self dims", permute},
    {"transpose", "self dim0 dim1", transpose},
    {"mT", "self", transpose, .variant = -2},
    {"t", "self", reverse_axes},
    {"numpy_T", "self", reverse_axes},
    {"slice", "self dim start end step", slice},
    {"narrow", "self dim start length", narrow},
    {"select", "self dim index", select_index},
    {"unbind", "self dim", unbind},
    {"split", "self split_size dim", split},
    {"split_with_sizes", "self split_sizes dim", split},
    {"chunk", "self chunks dim", split, .variant = 1},
    {0},
};
