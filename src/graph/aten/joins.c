/* Joins, repeats, and ops that put the elements of a tensor in another order or clear some. */
#include <stdlib.h>

#include "base/numbers.h"
#include "graph/aten/movement.h"
#include "ops/rearrange.h"

tw_value aten_join(tw_builder *builder, tw_value *parts, int count, int64_t axis)
{
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (tw_shape_of(builder, parts[i]).dims[axis] > 0)
            parts[kept++] = parts[i];
    return kept > 1 ? tw_emit(builder, &tw_op_concat, &(tw_concat_params){axis}, parts, kept)
                    : parts[0];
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
        part =
            call->row->variant ? aten_insert_axis(builder, part, aten_int(call, "dim", 0)) : part;
        /* PyTorch lets a tensor of shape [0] join anything. */
        tw_shape shape = tw_shape_of(builder, part);
        if (!tw_shape_equal(&shape, &TW_SHAPE(0)) || (count == 0 && i + 1 == given))
            parts[count++] = part;
    }
    tw_value result = count ? parts[0] : TW_NO_VALUE;
    tw_concat_params params = {aten_axis_in(call, "dim", 0, result)};
    if (count > 1)
        result = tw_emit(builder, &tw_op_concat, &params, parts, count);
    free(parts);
    return result;
}

tw_value aten_repeat_along(tw_builder *builder, tw_value value, int64_t axis, int64_t times,
                           bool interleaved)
{
    if (times == 1)
        return value;
    int64_t place = axis + interleaved;
    tw_shape shape = aten_splice(builder, tw_shape_of(builder, value), place, 0, TW_SHAPE(times));
    value = tw_emit_broadcast(builder, aten_insert_axis(builder, value, place), shape);
    return aten_merge_axes(builder, value, axis, 2);
}

static tw_value repeat(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape repeats = aten_shape(call, "repeats"), shape = tw_shape_of(builder, x);
    if (repeats.rank < shape.rank)
        return tw_builder_fail(builder, TW_ERR_INVALID, "'repeats' needs an entry for each axis");
    x = tw_emit_reshape(builder, x, tw_shape_with_rank(&shape, repeats.rank));
    /* From the back, where a copy has the fewest elements while its runs are shortest. */
    for (int64_t axis = repeats.rank - 1; axis >= 0; axis--)
        x = aten_repeat_along(builder, x, axis, repeats.dims[axis], false);
    return x;
}

static tw_value flip(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x), dims = aten_shape(call, "dims");
    tw_flip_params params = {0};
    int32_t named = 0;
    for (int64_t i = 0; i < dims.rank; i++) {
        int64_t axis = aten_axis(builder, dims.dims[i], shape.rank);
        if (named >> axis & 1)
            return tw_builder_fail(builder, TW_ERR_INVALID, "'dims' names an axis twice");
        named |= 1 << axis;
        params.axes |= (axis < shape.rank && shape.dims[axis] > 1) << axis;
    }
    return params.axes ? tw_emit(builder, &tw_op_flip, &params, &x, 1) : x;
}

static tw_value roll_along(tw_builder *builder, tw_value x, int64_t axis, int64_t shift)
{
    int64_t size = tw_shape_of(builder, x).dims[axis];
    if (size == 0)
        return x;
    shift = (shift % size + size) % size;
    tw_value parts[] = {tw_emit_slice(builder, x, (tw_slice_params){axis, size - shift, shift, 1}),
                        tw_emit_slice(builder, x, (tw_slice_params){axis, 0, size - shift, 1})};
    return aten_join(builder, parts, 2, axis);
}

static tw_value roll(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x), shifts = aten_shape(call, "shifts"), dims = {0};
    dims.rank = aten_ints(call, "dims", dims.dims, TW_MAX_RANK);
    if (shifts.rank != tw_max(dims.rank, 1))
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "'shifts' needs an entry for each of 'dims'");
    x = dims.rank ? x : aten_flatten(builder, x);
    for (int64_t i = 0; i < shifts.rank; i++) {
        /* Larger numbers are cut off as they are read, which would change the remainder. */
        if (llabs(shifts.dims[i]) > TW_MAX_ELEMENTS)
            return tw_builder_fail(builder, TW_ERR_INVALID, "a shift is past the limit of 2^44");
        x = roll_along(builder, x, aten_axis(builder, dims.dims[i], shape.rank), shifts.dims[i]);
    }
    return tw_emit_reshape(builder, x, shape);
}

/* The formula says, of a row, a column and "diagonal", whether an element stays. */
static tw_value triangle(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    if (shape.rank < 2)
        return tw_builder_fail(builder, TW_ERR_INVALID, "it needs at least two dimensions");
    tw_value rows =
        aten_lay_along(builder, aten_positions(builder, tw_shape_back(&shape, -2)), 0, 2);
    tw_value columns = aten_positions(builder, tw_shape_back(&shape, -1));
    tw_value stays = ATEN_INDEX_TEST(builder, call->row->formula, TW_VALUE(rows), TW_VALUE(columns),
                                     TW_INT(aten_int(call, "diagonal", 0)));
    tw_dtype dtype = tw_dtype_of(builder, x);
    return tw_emit_function(builder, TW_FN_WHERE,
                            (tw_arg[]){TW_VALUE(stays), TW_VALUE(x), TW_INT(0)}, dtype, dtype);
}

const aten_row tw_aten_joins[] = {
    {"cat", "tensors dim", concatenate},
    {"concat", "tensors dim", concatenate},
    {"stack", "tensors dim", concatenate, .variant = 1},
    {"repeat", "self repeats", repeat},
    {"flip", "self dims", flip},
    {"roll", "self shifts dims", roll},
    {"triu", "self diagonal", triangle, .formula = "b - a >= c"},
    {"tril", "self diagonal", triangle, .formula = "b - a <= c"},
    {0},
};
