/* Ops that write where a tensor of indexes or a mask says. */
#include <inttypes.h>
#include <math.h>

#include "base/numbers.h"
#include "graph/aten/movement.h"

/* What the argument "reduce" can name. */
typedef struct reduction {
    const char *name;
    tw_scatter_mode mode;
    bool is_mean;
} reduction;

/* Without the argument, the row's variant is the mode. */
static reduction reduction_in(const aten_call *call)
{
    static const reduction reductions[] = {
        {"add", TW_SCATTER_ADD},           {"sum", TW_SCATTER_ADD},
        {"mean", TW_SCATTER_ADD, true},    {"prod", TW_SCATTER_MULTIPLY},
        {"multiply", TW_SCATTER_MULTIPLY}, {"amax", TW_SCATTER_MAXIMUM},
        {"max", TW_SCATTER_MAXIMUM},       {"amin", TW_SCATTER_MINIMUM},
        {"min", TW_SCATTER_MINIMUM},
    };
    for (size_t i = 0; i < TW_COUNT_OF(reductions); i++)
        if (aten_text_is(call, "reduce", reductions[i].name))
            return reductions[i];
    if (aten_has(call, "reduce"))
        tw_builder_fail(call->builder, TW_ERR_INVALID,
                        "'reduce' must be \"sum\", \"prod\", \"mean\", \"amax\" or \"amin\"");
    return (reduction){.mode = (tw_scatter_mode)call->row->variant};
}

static tw_arg neutral_value(tw_scatter_mode mode, tw_dtype dtype)
{
    bool is_minimum = mode == TW_SCATTER_MINIMUM;
    if (!is_minimum && mode != TW_SCATTER_MAXIMUM)
        return TW_INT(mode == TW_SCATTER_MULTIPLY);
    if (dtype == TW_BOOL)
        return TW_INT(is_minimum);
    if (tw_dtype_is_float(dtype))
        return TW_FLOAT(is_minimum ? INFINITY : -INFINITY);
    return TW_INT(is_minimum ? tw_dtypes[dtype].max : tw_dtypes[dtype].min);
}

/* Where updates of one shape go. */
typedef struct places {
    tw_index_params along;
    tw_value index;
    tw_shape shape;
} places;

/* `updates` is a tensor or a number. */
static tw_value put(tw_builder *builder, tw_value x, const places *to, tw_scatter_mode mode,
                    tw_arg updates)
{
    tw_dtype dtype = tw_dtype_of(builder, x);
    tw_value values = updates.kind == TW_ARG_VALUE
                          ? tw_emit_cast(builder, updates.value, dtype)
                          : aten_spread_number(builder, updates, dtype, to->shape);
    return tw_emit(builder, &tw_op_scatter, &(tw_scatter_params){to->along, mode},
                   (tw_value[]){x, to->index, values}, 3);
}

/* As the call's "reduce" and "include_self" say. */
static tw_value combine(const aten_call *call, tw_value x, const places *to, tw_arg updates)
{
    tw_builder *builder = call->builder;
    reduction how = reduction_in(call);
    tw_dtype dtype = tw_dtype_of(builder, x);
    bool includes_self = aten_int(call, "include_self", true), is_float = tw_dtype_is_float(dtype);
    if (!includes_self)
        x = put(builder, x, to, TW_SCATTER_REPLACE, neutral_value(how.mode, dtype));
    if (!how.is_mean)
        return put(builder, x, to, how.mode, updates);
    tw_dtype wide = is_float ? TW_FLOAT32 : dtype;
    tw_value sums = put(builder, tw_emit_cast(builder, x, wide), to, TW_SCATTER_ADD, updates);
    tw_value counts =
        aten_spread_number(builder, TW_INT(includes_self), TW_INT64, tw_shape_of(builder, x));
    counts = put(builder, counts, to, TW_SCATTER_ADD, TW_INT(1));
    return ATEN_FORMULA(builder, wide, dtype,
                        is_float ? "a / maximum(b, 1)" : "floor_div(a, maximum(b, 1))",
                        TW_VALUE(sums), TW_VALUE(counts));
}

static tw_value scatter(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    places to = {{(int32_t)aten_axis_in(call, "dim", 0, x)},
                 aten_with_an_axis(builder, aten_tensor(call, "index"))};
    to.shape = tw_shape_of(builder, to.index);
    if (tw_shape_count(&to.shape) == 0)
        return x;
    tw_arg updates = aten_arg(call, "src", aten_arg(call, "value", TW_NONE));
    if (updates.kind == TW_ARG_VALUE) {
        updates.value = aten_with_an_axis(builder, updates.value);
        if (tw_shape_of(builder, updates.value).rank != to.shape.rank)
            return tw_builder_fail(builder, TW_ERR_INVALID, "'src' must have the rank of 'index'");
        for (int64_t axis = 0; axis < to.shape.rank; axis++)
            updates.value = tw_emit_slice(builder, updates.value,
                                          (tw_slice_params){axis, 0, to.shape.dims[axis], 1});
    }
    return tw_emit_reshape(builder, combine(call, aten_with_an_axis(builder, x), &to, updates),
                           tw_shape_of(builder, x));
}

/* Whole slices of `x`, at the list "index" along "dim". */
static places slices_in(const aten_call *call, tw_value x)
{
    tw_builder *builder = call->builder;
    tw_value index = aten_tensor(call, "index");
    if (tw_shape_of(builder, index).rank > 1)
        tw_builder_fail(builder, TW_ERR_INVALID, "'index' must have at most one dimension");
    int64_t axis = aten_axis_in(call, "dim", 0, x);
    places to = {{(int32_t)axis}, .shape = tw_shape_of(builder, x)};
    to.index = aten_lay_along(builder, index, axis, to.shape.rank);
    to.shape.dims[axis] = tw_shape_of(builder, to.index).dims[axis];
    return to;
}

static tw_value put_slices(tw_builder *builder, aten_call *call)
{
    tw_value given = aten_tensor(call, "self"), x = aten_with_an_axis(builder, given);
    tw_value source = aten_with_an_axis(builder, aten_tensor(call, "source"));
    places to = slices_in(call, x);
    tw_shape shape = tw_shape_of(builder, source);
    if (!tw_shape_equal(&shape, &to.shape))
        return tw_builder_fail(builder, TW_ERR_INVALID, "'source' must be %s, not %s",
                               tw_shape_text(&to.shape).text, tw_shape_text(&shape).text);
    tw_dtype dtype = tw_dtype_of(builder, source);
    if (aten_real(call, "alpha", 1) != 1)
        source = tw_emit_function(builder, TW_FN_MUL,
                                  (tw_arg[]){TW_VALUE(source), aten_arg(call, "alpha", TW_NONE)},
                                  dtype, dtype);
    return tw_emit_reshape(builder, combine(call, x, &to, TW_VALUE(source)),
                           tw_shape_of(builder, given));
}

static tw_value index_fill(tw_builder *builder, aten_call *call)
{
    tw_value given = aten_tensor(call, "self"), x = aten_with_an_axis(builder, given);
    places to = slices_in(call, x);
    to.along.counts_back = true;
    tw_arg value = aten_arg(call, "value", TW_NONE);
    if (value.kind == TW_ARG_VALUE)
        value.value = tw_emit_broadcast(
            builder, tw_emit_reshape(builder, value.value, (tw_shape){0}), to.shape);
    return tw_emit_reshape(builder, put(builder, x, &to, TW_SCATTER_REPLACE, value),
                           tw_shape_of(builder, given));
}

/* With `rank` axes, by adding or dropping leading ones. */
static tw_value with_rank(tw_builder *builder, tw_value values, int64_t rank)
{
    tw_shape shape = tw_shape_of(builder, values);
    return tw_emit_reshape(builder, values,
                           shape.rank > rank
                               ? aten_splice(builder, shape, 0, shape.rank - rank, (tw_shape){0})
                               : tw_shape_with_rank(&shape, rank));
}

static tw_value choose(tw_builder *builder, tw_value mask, tw_value chosen, tw_value x)
{
    tw_dtype dtype = tw_dtype_of(builder, x);
    return tw_emit_function(builder, TW_FN_WHERE,
                            (tw_arg[]){TW_VALUE(mask), TW_VALUE(chosen), TW_VALUE(x)}, dtype,
                            dtype);
}

/* Deals the slices of `values` out to the places where the flat `mask` is set; the others get
 * zeros. The run fails if there are too few or, unless `may_remain`, too many. */
static tw_value deal_out(tw_builder *builder, tw_value values, int64_t axis, tw_value mask,
                         bool may_remain)
{
    int64_t count = tw_shape_of(builder, values).dims[axis];
    tw_value totals = aten_require_total(
        builder, aten_running_total(builder, mask), may_remain ? 0 : count, count,
        "the number of values does not match the places where the mask is set");
    tw_value index = ATEN_INDEXES(builder, "a * b", TW_VALUE(mask), TW_VALUE(totals));
    return aten_take_along(builder, aten_pad_with_zeros(builder, values, axis, 1, 0), axis, index);
}

static tw_value put_by_mask(const aten_call *call, tw_value given, int64_t axis, tw_value mask,
                            tw_value values)
{
    tw_builder *builder = call->builder;
    tw_shape shape = tw_shape_of(builder, given), covered = tw_shape_of(builder, mask);
    tw_shape expected = aten_splice(builder, shape, axis, covered.rank, covered);
    if (builder->status != TW_OK || !tw_shape_equal(&expected, &shape))
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "the mask %s does not match %s from dimension %" PRId64 " on",
                               tw_shape_text(&covered).text, tw_shape_text(&shape).text, axis);
    tw_value x = aten_merge_axes(builder, given, axis, covered.rank);
    tw_shape merged = tw_shape_of(builder, x);
    mask = tw_emit_cast(builder, aten_flatten(builder, mask), TW_BOOL);
    values = with_rank(builder, values, merged.rank);
    if (tw_shape_of(builder, values).dims[axis] != 1)
        values = deal_out(builder, values, axis, mask, false);
    values = tw_emit_broadcast(builder, values, merged);
    if (aten_int(call, "accumulate", false))
        values = aten_emit_binary(builder, TW_FN_ADD, TW_VALUE(x), TW_VALUE(values));
    return tw_emit_reshape(
        builder, choose(builder, aten_lay_along(builder, mask, axis, merged.rank), values, x),
        shape);
}

/* The place of the one tensor in a list of indices if that is a mask; otherwise -1. */
static int64_t find_lone_mask(const tw_builder *builder, tw_arg list)
{
    int64_t place = -1, given = 0;
    for (size_t i = 0; list.kind == TW_ARG_LIST && i < list.list.count; i++) {
        given += list.list.items[i].kind != TW_ARG_NONE;
        place = aten_is_mask(builder, list.list.items[i]) ? (int64_t)i : place;
    }
    return given == 1 ? place : -1;
}

static tw_scatter_mode accumulation_in(const aten_call *call)
{
    return aten_int(call, "accumulate", false) ? TW_SCATTER_ADD : TW_SCATTER_REPLACE;
}

static tw_value index_put(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_value values = tw_emit_cast(builder, aten_tensor(call, "values"), tw_dtype_of(builder, x));
    tw_arg list = aten_arg(call, "indices", TW_NONE);
    int64_t masked = find_lone_mask(builder, list);
    if (masked >= 0)
        return put_by_mask(call, x, masked, list.list.items[masked].value, values);

    aten_indices indices = aten_read_indices(call, x);
    tw_shape in_torch = indices.shape;
    int64_t back[TW_MAX_RANK] = {0};
    for (int64_t i = 0; i < in_torch.rank; i++) {
        in_torch.dims[i] = indices.shape.dims[indices.order[i]];
        back[indices.order[i]] = i;
    }
    values = tw_emit_broadcast(builder, with_rank(builder, values, in_torch.rank), in_torch);
    values = aten_merge_axes(builder, tw_emit_permute(builder, values, back), indices.first,
                             tw_shape_of(builder, indices.index).rank);
    tw_scatter_params params = {{(int32_t)indices.first, indices.counts_back},
                                accumulation_in(call)};
    tw_value merged = aten_merge_axes(builder, x, indices.first, indices.count);
    return tw_emit_reshape(builder, aten_put_along(builder, merged, params, indices.index, values),
                           tw_shape_of(builder, x));
}

static tw_value put_flat(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_scatter_params params = {{.counts_back = true}, accumulation_in(call)};
    tw_value flat =
        aten_put_along(builder, aten_flatten(builder, x), params, aten_tensor(call, "index"),
                       aten_flatten(builder, aten_tensor(call, "source")));
    return tw_emit_reshape(builder, flat, tw_shape_of(builder, x));
}

static tw_value masked_scatter(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_value mask = tw_emit_cast(builder, aten_tensor(call, "mask"), TW_BOOL);
    tw_shape shape = tw_shape_of(builder, x), covered = tw_shape_of(builder, mask);
    if (!tw_shape_broadcast(&shape, &covered, &shape))
        return tw_builder_fail(builder, TW_ERR_INVALID, "the mask %s does not broadcast with %s",
                               tw_shape_text(&covered).text, tw_shape_text(&shape).text);
    tw_value flat = aten_flatten(builder, tw_emit_broadcast(builder, mask, shape));
    tw_value dealt =
        deal_out(builder, aten_flatten(builder, aten_tensor(call, "source")), 0, flat, true);
    return choose(builder, mask, tw_emit_reshape(builder, dealt, shape), x);
}

static tw_value embedding_backward(tw_builder *builder, aten_call *call)
{
    tw_value given = aten_tensor(call, "indices"), ids = aten_flatten(builder, given);
    tw_value gradient = aten_merge_axes(builder, aten_tensor(call, "grad_output"), 0,
                                        tw_shape_of(builder, given).rank);
    tw_dtype dtype = tw_dtype_of(builder, gradient);
    int64_t rows = aten_int(call, "num_weights", 0), padding = aten_int(call, "padding_idx", -1);
    if (aten_int(call, "scale_grad_by_freq", false)) {
        tw_value ones = aten_spread_number(builder, TW_INT(1), TW_INT64, tw_shape_of(builder, ids));
        tw_value uses =
            aten_take_along(builder, aten_add_back(builder, ones, 0, ids, rows), 0, ids);
        gradient = tw_emit_floats(builder, TW_FN_DIV, TW_FLOAT32, TW_VALUE(gradient),
                                  TW_VALUE(aten_lay_along(builder, uses, 0, 2)));
    }
    if (padding >= 0) {
        tw_value is_padding = ATEN_INDEX_TEST(builder, "a == b", TW_VALUE(ids), TW_INT(padding));
        gradient = tw_emit_floats(builder, TW_FN_WHERE, tw_dtype_of(builder, gradient),
                                  TW_VALUE(aten_lay_along(builder, is_padding, 0, 2)), TW_INT(0),
                                  TW_VALUE(gradient));
    }
    return tw_emit_cast(builder, aten_add_back(builder, gradient, 0, ids, rows), dtype);
}

/* As a scatter, so that a class out of range fails the run. */
static tw_value one_hot(tw_builder *builder, aten_call *call)
{
    int64_t classes = aten_int(call, "num_classes", -1);
    if (classes < 0)
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "without num_classes its shape depends on the values");
    tw_value index = aten_insert_axis(builder, aten_tensor(call, "self"), -1);
    tw_shape shape = tw_shape_of(builder, index);
    int64_t axis = tw_max(shape.rank - 1, 0);
    places to = {{(int32_t)axis}, index, shape};
    shape.dims[axis] = classes;
    return put(builder, aten_spread_number(builder, TW_INT(0), TW_INT64, shape), &to,
               TW_SCATTER_REPLACE, TW_INT(1));
}

const aten_row tw_aten_scatters[] = {
    {"scatter", "self dim index src reduce value", scatter},
    {"scatter_add", "self dim index src", scatter, .variant = TW_SCATTER_ADD},
    {"scatter_reduce", "self dim index src reduce include_self", scatter},
    {"index_copy", "self dim index source", put_slices},
    {"index_add", "self dim index source alpha", put_slices, .variant = TW_SCATTER_ADD},
    {"index_reduce", "self dim index source reduce include_self", put_slices},
    {"index_fill", "self dim index value", index_fill},
    {"index_put", "self indices values accumulate", index_put},
    {"_unsafe_index_put", "self indices values accumulate", index_put},
    {"put", "self index source accumulate", put_flat},
    {"masked_scatter", "self mask source", masked_scatter},
    {"embedding_dense_backward", "grad_output indices num_weights padding_idx scale_grad_by_freq",
     embedding_backward},
    {"one_hot", "self num_classes", one_hot},
    {0},
};
