/* Reductions, scans and softmax. */
#include "graph/aten/aten.h"
#include "ops/scan.h"

/* Variant 1 is the mean. Of max and min along a dim, only the values are given, not the indices. */
static tw_value reduce(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_fn fn = call->row->fn;
    if (aten_has(call, "other"))
        return aten_emit_binary(builder, fn, TW_VALUE(x), aten_arg(call, "other", TW_NONE));
    tw_dtype own = tw_dtype_of(builder, x);
    bool widens = !tw_dtype_is_float(own) && (fn == TW_FN_ADD || fn == TW_FN_MUL);
    tw_reduce_params params = {fn, call->row->variant,
                               aten_axes(call, tw_shape_of(builder, x).rank),
                               aten_dtype(call, widens ? TW_INT64 : own)};
    if (aten_has(call, "dtype"))
        x = tw_emit_cast(builder, x, params.dtype);
    x = tw_emit(builder, &tw_op_reduce, &params, &x, 1);
    return aten_int(call, "keepdim", false) ? x : aten_drop_axes(builder, x, params.axes);
}

/* The variant is a tw_scan_kind. */
static tw_value scan(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    tw_dtype own = tw_dtype_of(builder, x);
    tw_scan_params params = {
        .kind = (tw_scan_kind)call->row->variant,
        .axis = (int32_t)aten_axis(builder, aten_int(call, "dim", 0), shape.rank),
        .dtype = aten_dtype(call, tw_dtype_is_float(own) ? own : TW_INT64),
    };
    x = tw_emit_cast(builder, x, params.dtype);
    x = shape.rank ? x : tw_emit_reshape(builder, x, TW_SHAPE(1));
    return tw_emit_reshape(builder, tw_emit(builder, &tw_op_scan, &params, &x, 1), shape);
}

/* Variant 1 takes the logarithm. */
static tw_value softmax(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    x = tw_emit_cast(builder, x,
                     aten_int(call, "half_to_float", false)
                         ? TW_FLOAT32
                         : aten_dtype(call, tw_dtype_of(builder, x)));
    x = shape.rank ? x : tw_emit_reshape(builder, x, TW_SHAPE(1));
    tw_softmax_params params = {(int32_t)aten_axis(builder, aten_int(call, "dim", -1), shape.rank),
                                call->row->variant};
    return tw_emit_reshape(builder, tw_emit(builder, &tw_op_softmax, &params, &x, 1), shape);
}

const aten_row tw_aten_reductions[] = {
    {"sum", "self dim keepdim dtype", reduce, TW_FN_ADD},
    {"mean", "self dim keepdim dtype", reduce, TW_FN_ADD, 1},
    {"prod", "self dim keepdim dtype", reduce, TW_FN_MUL},
    {"amax", "self dim keepdim", reduce, TW_FN_MAXIMUM},
    {"amin", "self dim keepdim", reduce, TW_FN_MINIMUM},
    {"max", "self dim keepdim other", reduce, TW_FN_MAXIMUM},
    {"min", "self dim keepdim other", reduce, TW_FN_MINIMUM},
    {"cumsum", "self dim dtype", scan, .variant = TW_SCAN_SUM},
    {"cumprod", "self dim dtype", scan, .variant = TW_SCAN_PRODUCT},
    {"softmax", "self dim dtype", softmax},
    {"_softmax", "self dim half_to_float", softmax},
    {"log_softmax", "self dim dtype", softmax, .variant = 1},
    {"_log_softmax", "self dim half_to_float", softmax, .variant = 1},
    {0},
};
