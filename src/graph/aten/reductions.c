/* Reductions and scans. */
#include <math.h>

#include "graph/aten/formulas.h"
#include "graph/aten/movement.h"
#include "ops/scan.h"

/* "self" and the axes that "dim" names. */
typedef struct reduction {
    tw_value x;
    tw_dtype dtype;
    int32_t axes;
    int64_t each;  /* values for one result */
    tw_shape kept; /* of the result, with the axes */
} reduction;

static reduction reduction_of(const aten_call *call)
{
    tw_builder *builder = call->builder;
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x), reduced = shape;
    int32_t axes = aten_axes(call, shape.rank);
    for (int64_t axis = 0; axis < shape.rank; axis++)
        (axes >> axis & 1 ? &shape : &reduced)->dims[axis] = 1;
    return (reduction){x, tw_dtype_of(builder, x), axes, tw_shape_count(&reduced), shape};
}

static tw_value finish(const aten_call *call, const reduction *of, tw_value result)
{
    return aten_int(call, "keepdim", false) ? result
                                            : aten_drop_axes(call->builder, result, of->axes);
}

static tw_value reduce_floats(tw_builder *builder, const reduction *of, tw_fn fn, tw_value x)
{
    return aten_reduce(builder, x, (tw_reduce_params){fn, false, of->axes, TW_FLOAT32});
}

static tw_value squared_distances(tw_builder *builder, const reduction *of, tw_value centres)
{
    tw_reduce_params params = {TW_FN_ADD, false, of->axes, TW_FLOAT32};
    return tw_emit(builder, &tw_op_reduce, &params, (tw_value[]){of->x, centres}, 2);
}

/* Variant 1 is the mean. */
static tw_value reduce(tw_builder *builder, aten_call *call)
{
    reduction of = reduction_of(call);
    tw_fn fn = call->row->fn;
    bool widens = !tw_dtype_is_float(of.dtype) && (fn == TW_FN_ADD || fn == TW_FN_MUL);
    tw_reduce_params params = {fn, call->row->variant, of.axes,
                               aten_dtype(call, widens ? TW_INT64 : of.dtype)};
    /* The primitive widens as it reads. */
    if (params.dtype != TW_FLOAT32 && !(widens && params.dtype == TW_INT64))
        of.x = tw_emit_cast(builder, of.x, params.dtype);
    return finish(call, &of, aten_reduce(builder, of.x, params));
}

/* TW_FN_MAXIMUM for whether any of `truths` holds, or TW_FN_MINIMUM for all. */
static tw_value reduce_truths(tw_builder *builder, const reduction *of, tw_fn fn, tw_value truths)
{
    if (of->each == 0)
        return aten_spread_number(builder, TW_INT(fn == TW_FN_MINIMUM), TW_BOOL, of->kept);
    return aten_reduce(builder, truths, (tw_reduce_params){fn, false, of->axes, TW_BOOL});
}

static tw_value any_or_all(tw_builder *builder, aten_call *call)
{
    reduction of = reduction_of(call);
    tw_value truths = tw_emit_cast(builder, of.x, TW_BOOL);
    /* Here an empty list names no axis. */
    if (call->args[1].kind != TW_ARG_LIST || call->args[1].list.count > 0)
        truths = finish(call, &of, reduce_truths(builder, &of, call->row->fn, truths));
    return tw_emit_cast(builder, truths, of.dtype == TW_UINT8 ? TW_UINT8 : TW_BOOL);
}

/* Compares every pair, so `assume_unique` would save nothing. */
static tw_value isin(tw_builder *builder, aten_call *call)
{
    tw_arg elements = aten_arg(call, "element", call->args[0]),
           tests = aten_arg(call, "test_element", call->args[1]);
    tw_dtype dtype = aten_promote(builder, (tw_arg[]){elements, tests}, 2);
    tw_shape shape = tw_shape_of(builder, elements.kind == TW_ARG_VALUE ? elements.value : 0);
    if (elements.kind == TW_ARG_VALUE)
        elements.value =
            aten_lay_along(builder, tw_emit_cast(builder, elements.value, dtype), 0, 2);
    if (tests.kind == TW_ARG_VALUE)
        tests.value = aten_lay_along(builder, tw_emit_cast(builder, tests.value, dtype), 1, 2);
    bool inverts = aten_int(call, "invert", false);
    tw_value pairs = ATEN_EMIT(builder, inverts ? TW_FN_NE : TW_FN_EQ, ATEN_TRUTH, elements, tests);
    tw_shape both = tw_shape_of(builder, pairs);
    reduction of = {.axes = 1 << 1, .each = both.dims[1], .kept = shape};
    return tw_emit_reshape(
        builder, reduce_truths(builder, &of, inverts ? TW_FN_MINIMUM : TW_FN_MAXIMUM, pairs),
        shape);
}

/* Variant 1 is the standard deviation. A second result is the mean. */
static tw_value variance(tw_builder *builder, aten_call *call)
{
    reduction of = reduction_of(call);
    if (!tw_dtype_is_float(of.dtype))
        return tw_builder_fail(builder, TW_ERR_INVALID, "'self' must be of a float type");
    double correction = aten_real(call, "correction", aten_real(call, "unbiased", 1));
    tw_value means =
        aten_reduce(builder, of.x, (tw_reduce_params){TW_FN_ADD, true, of.axes, TW_FLOAT32});
    if (call->result_count > 1)
        aten_set_result(call, 1, finish(call, &of, tw_emit_cast(builder, means, of.dtype)));
    return finish(call, &of,
                  ATEN_FLOATS(builder, of.dtype, call->row->variant ? "sqrt(a / b)" : "a / b",
                              TW_VALUE(squared_distances(builder, &of, means)),
                              TW_FLOAT(fmax((double)of.each - correction, 0))));
}

static tw_value norm_in_floats(tw_builder *builder, const reduction *of, double order)
{
    if (order == 2 && of->each != 1) {
        tw_value zeros = aten_spread_number(builder, TW_INT(0), TW_FLOAT32, of->kept);
        return ATEN_FLOATS(builder, TW_FLOAT32, "sqrt(a)",
                           TW_VALUE(squared_distances(builder, of, zeros)));
    }
    bool is_plain = order == 1 || isinf(order) || of->each == 1;
    tw_value terms = ATEN_FLOATS(builder, TW_FLOAT32,
                                 order == 0 ? "a != 0"
                                 : is_plain ? "abs(a)"
                                            : "pow(abs(a), b)",
                                 TW_VALUE(of->x), TW_FLOAT(order));
    tw_fn fn = !isinf(order) ? TW_FN_ADD : order > 0 ? TW_FN_MAXIMUM : TW_FN_MINIMUM;
    tw_value total = reduce_floats(builder, of, fn, terms);
    return order == 0 || is_plain ? total
                                  : ATEN_FLOATS(builder, TW_FLOAT32, "pow(a, b)", TW_VALUE(total),
                                                TW_FLOAT(1 / order));
}

static tw_value vector_norm(tw_builder *builder, aten_call *call)
{
    reduction of = reduction_of(call);
    tw_dtype dtype = aten_dtype(call, of.dtype);
    if (!tw_dtype_is_float(dtype))
        return tw_builder_fail(builder, TW_ERR_INVALID, "the result must be of a float type");
    tw_value norms = norm_in_floats(builder, &of, aten_real(call, "ord", aten_real(call, "p", 2)));
    return finish(call, &of, tw_emit_cast(builder, norms, dtype));
}

static tw_value logsumexp(tw_builder *builder, aten_call *call)
{
    reduction of = reduction_of(call);
    tw_arg shift = TW_INT(0);
    if (of.each > 0)
        shift = TW_VALUE(ATEN_FLOATS(builder, TW_FLOAT32, "where(isinf(a), 0, a)",
                                     TW_VALUE(reduce_floats(builder, &of, TW_FN_MAXIMUM, of.x))));
    tw_value terms = ATEN_FLOATS(builder, TW_FLOAT32, "exp(a - b)", TW_VALUE(of.x), shift);
    return finish(call, &of,
                  ATEN_FLOATS(builder, tw_dtype_is_float(of.dtype) ? of.dtype : TW_FLOAT32,
                              "log(a) + b", TW_VALUE(reduce_floats(builder, &of, TW_FN_ADD, terms)),
                              shift));
}

static tw_value scan_along(tw_builder *builder, tw_value x, tw_scan_params params)
{
    tw_value lines = aten_with_an_axis(builder, x);
    return tw_emit_reshape(builder, tw_emit(builder, &tw_op_scan, &params, &lines, 1),
                           tw_shape_of(builder, x));
}

/* The variant is a tw_scan_kind. */
static tw_value scan(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_dtype own = tw_dtype_of(builder, x);
    tw_scan_params params = {
        .kind = (tw_scan_kind)call->row->variant,
        .axis = (int32_t)aten_axis_in(call, "dim", 0, x),
        .dtype = aten_dtype(call, tw_dtype_is_float(own) ? own : TW_INT64),
    };
    return scan_along(builder, tw_emit_cast(builder, x, params.dtype), params);
}

/* The position is the last at which the extreme so far was met, or a NaN. */
static tw_value running_extreme(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    tw_scan_params params = {(tw_scan_kind)call->row->variant,
                             (int32_t)aten_axis_in(call, "dim", 0, x),
                             .dtype = tw_dtype_of(builder, x)};
    tw_value extremes = scan_along(builder, x, params);
    if (call->result_count < 2)
        return extremes;
    tw_value meets = ATEN_FORMULA(builder, params.dtype, TW_BOOL, "a == b || isnan(a)", TW_VALUE(x),
                                  TW_VALUE(extremes));
    tw_arg places =
        shape.rank
            ? TW_VALUE(aten_lay_along(builder, aten_positions(builder, shape.dims[params.axis]),
                                      params.axis, shape.rank))
            : TW_INT(0);
    tw_value met = ATEN_INDEXES(builder, "a * b", TW_VALUE(meets), places);
    aten_set_result(call, 1,
                    scan_along(builder, met,
                               (tw_scan_params){TW_SCAN_MAXIMUM, params.axis, .dtype = TW_INT64}));
    return extremes;
}

#define VARIANCE "self dim unbiased keepdim correction"

const aten_row tw_aten_reductions[] = {
    {"sum", "self dim keepdim dtype", reduce, TW_FN_ADD},
    {"mean", "self dim keepdim dtype", reduce, TW_FN_ADD, 1},
    {"prod", "self dim keepdim dtype", reduce, TW_FN_MUL},
    {"amax", "self dim keepdim", reduce, TW_FN_MAXIMUM},
    {"amin", "self dim keepdim", reduce, TW_FN_MINIMUM},
    {"any", "self dim keepdim", any_or_all, TW_FN_MAXIMUM},
    {"all", "self dim keepdim", any_or_all, TW_FN_MINIMUM},
    {"isin", "elements test_elements assume_unique invert element test_element", isin},
    {"var", VARIANCE, variance},
    {"var_mean", VARIANCE, variance},
    {"std", VARIANCE, variance, .variant = 1},
    {"std_mean", VARIANCE, variance, .variant = 1},
    {"linalg_vector_norm", "self ord dim keepdim dtype", vector_norm},
    {"norm", "self p dim keepdim dtype", vector_norm},
    {"logsumexp", "self dim keepdim", logsumexp},
    {"cumsum", "self dim dtype", scan, .variant = TW_SCAN_SUM},
    {"cumprod", "self dim dtype", scan, .variant = TW_SCAN_PRODUCT},
    {"logcumsumexp", "self dim", scan, .variant = TW_SCAN_LOG_SUM_EXP},
    {"cummax", "self dim", running_extreme, .variant = TW_SCAN_MAXIMUM},
    {"cummin", "self dim", running_extreme, .variant = TW_SCAN_MINIMUM},
    {0},
};
