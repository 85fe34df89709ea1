/* Views, joins, splits and padding. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "graph/aten/aten.h"

static int64_t axis_of(const aten_call *call, const char *name, int64_t otherwise, tw_value value)
{
    return aten_axis(call->builder, aten_int(call, name, otherwise),
                     tw_shape_of(call->builder, value).rank);
}

/* `shape` with `removed` axes from `at` on replaced by those of `inserted`. */
static tw_shape splice(tw_builder *builder, tw_shape shape, int64_t at, int64_t removed,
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

static tw_value flatten(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    int64_t first = axis_of(call, "start_dim", 0, x), last = axis_of(call, "end_dim", -1, x),
            size = 1;
    if (first > last)
        return tw_builder_fail(builder, TW_ERR_INVALID, "start_dim comes after end_dim");
    if (shape.rank == 0)
        return tw_emit_reshape(builder, x, TW_SHAPE(1));
    for (int64_t i = first; i <= last; i++)
        size *= shape.dims[i];
    return tw_emit_reshape(builder, x,
                           splice(builder, shape, first, last - first + 1, TW_SHAPE(size)));
}

static tw_value unflatten(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    int64_t axis = axis_of(call, "dim", 0, x);
    return tw_emit_reshape(builder, x,
                           splice(builder, shape, axis, 1,
                                  resolve(builder, aten_shape(call, "sizes"), shape.dims[axis])));
}

static tw_value insert_axis(tw_builder *builder, tw_value x, int64_t dim)
{
    tw_shape shape = tw_shape_of(builder, x);
    return tw_emit_reshape(
        builder, x,
        splice(builder, shape, aten_axis(builder, dim, shape.rank + 1), 0, TW_SHAPE(1)));
}

static tw_value unsqueeze(tw_builder *builder, aten_call *call)
{
    return insert_axis(builder, aten_tensor(call, "self"), aten_int(call, "dim", 0));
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

static tw_value repeat(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape repeats = aten_shape(call, "repeats"), shape = tw_shape_of(builder, x);
    x = tw_emit_reshape(builder, x, tw_shape_with_rank(&shape, repeats.rank));
    for (int64_t axis = 0; axis < repeats.rank && builder->status == TW_OK; axis++) {
        if (repeats.dims[axis] == 1)
            continue;
        shape = tw_shape_of(builder, x);
        x = tw_emit_broadcast(builder, insert_axis(builder, x, axis),
                              splice(builder, shape, axis, 0, TW_SHAPE(repeats.dims[axis])));
        shape.dims[axis] *= builder->status == TW_OK ? repeats.dims[axis] : 1;
        x = tw_emit_reshape(builder, x, shape);
    }
    return x;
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

static tw_value slice(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    int64_t axis = axis_of(call, "dim", 0, x), size = tw_shape_of(builder, x).dims[axis],
            step = aten_int(call, "step", 1);
    int64_t start = tw_clamp(from_start(aten_int(call, "start", 0), size), 0, size);
    int64_t end = tw_clamp(from_start(aten_int(call, "end", size), size), start, size);
    return tw_emit_slice(
        builder, x, (tw_slice_params){axis, start, tw_div_up(end - start, tw_max(step, 1)), step});
}

static tw_value narrow(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    int64_t axis = axis_of(call, "dim", 0, x),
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
    int64_t axis = axis_of(call, "dim", 0, x);
    return pick_index(builder, x, axis,
                      from_start(aten_int(call, "index", 0), tw_shape_of(builder, x).dims[axis]));
}

static tw_value unbind(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    int64_t axis = axis_of(call, "dim", 0, x);
    for (int64_t i = 1; i < tw_shape_of(builder, x).dims[axis] && builder->status == TW_OK; i++)
        aten_set_result(call, (size_t)i, pick_index(builder, x, axis, i));
    return pick_index(builder, x, axis, 0);
}

/* The second argument is a list of sizes, one size for all parts, or for variant 1 their number. */
static tw_value split(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    int64_t axis = axis_of(call, "dim", 0, x), size = tw_shape_of(builder, x).dims[axis], start = 0;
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

/* Variant 1 stacks. */
static tw_value concatenate(tw_builder *builder, aten_call *call)
{
    tw_arg tensors = call->args[0];
    size_t given = tensors.kind == TW_ARG_LIST ? tensors.list.count : 0;
    bool all_tensors = given > 0;
    for (size_t i = 0; i < given; i++)
        all_tensors &= tensors.list.items[i].kind == TW_ARG_VALUE;
    if (!all_tensors)
        return tw_builder_fail(builder, TW_ERR_INVALID, "'tensors' must be a list of tensors");
    tw_value *parts = malloc(given * sizeof *parts);
    if (!parts)
        return tw_builder_fail(builder, TW_ERR_NO_MEMORY, "the host is out of memory");
    tw_dtype dtype = aten_promote(builder, tensors.list.items, given);
    int count = 0;
    for (size_t i = 0; i < given; i++) {
        tw_value part = tw_emit_cast(builder, tensors.list.items[i].value, dtype);
        part = call->row->variant ? insert_axis(builder, part, aten_int(call, "dim", 0)) : part;
        /* PyTorch lets a tensor of shape [0] join anything. */
        tw_shape shape = tw_shape_of(builder, part);
        if (!tw_shape_equal(&shape, &TW_SHAPE(0)) || (count == 0 && i + 1 == given))
            parts[count++] = part;
    }
    tw_value result = count ? parts[0] : TW_NO_VALUE;
    tw_concat_params params = {axis_of(call, "dim", 0, result)};
    if (count > 1)
        result = tw_emit(builder, &tw_op_concat, &params, parts, count);
    free(parts);
    return result;
}

static tw_value pad(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    if (aten_has(call, "mode") && !aten_text_is(call, "mode", "constant"))
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "only the mode \"constant\" is supported");
    int64_t amounts[2 * TW_MAX_RANK] = {0}, count = aten_ints(call, "pad", amounts, 2 * shape.rank);
    if (count % 2)
        return tw_builder_fail(builder, TW_ERR_INVALID, "'pad' must hold pairs");
    tw_arg value = aten_arg(call, "value", TW_INT(0));
    tw_pad_params params = {
        .value = tw_scalar_of(builder, value, !tw_dtype_is_float(tw_dtype_of(builder, x)))};
    bool grows = false;
    for (int64_t pair = 0; pair < count / 2; pair++) {
        /* Negative amounts cut. */
        int64_t axis = shape.rank - 1 - pair, before = amounts[2 * pair],
                after = amounts[2 * pair + 1];
        int64_t kept = shape.dims[axis] + tw_min(before, 0) + tw_min(after, 0);
        x = tw_emit_slice(builder, x, (tw_slice_params){axis, tw_max(-before, 0), kept, 1});
        params.before[axis] = tw_max(before, 0);
        params.after[axis] = tw_max(after, 0);
        grows |= before > 0 || after > 0;
    }
    return grows ? tw_emit(builder, &tw_op_pad, &params, &x, 1) : x;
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
    {"view", "self size", reshape},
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
    {"repeat", "self repeats", repeat},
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
    {"cat", "tensors dim", concatenate},
    {"concat", "tensors dim", concatenate},
    {"stack", "tensors dim", concatenate, .variant = 1},
    {"pad", "self pad mode value", pad},
    {"constant_pad_nd", "self pad value", pad},
    {0},
};
