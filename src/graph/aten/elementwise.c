/* Element-wise ops, casts and filled tensors. */
#include <math.h>

#include "graph/aten/aten.h"

/* The dtype of a result, given the promoted dtype of the operands. */
enum {
    PROMOTED,
    FLOATING, /* float32 if that is an integer */
    TRUTH,    /* bool */
    BITWISE,  /* supported for bool operands */
};

/* PyTorch rounds both sides of a comparison to their common type first. */
static tw_arg rounded_to(tw_builder *builder, tw_arg operand, tw_dtype dtype)
{
    if (operand.kind == TW_ARG_VALUE)
        return dtype == TW_FLOAT32 || dtype == TW_INT64
                   ? operand
                   : TW_VALUE(tw_emit_cast(builder, operand.value, dtype));
    if (builder->status != TW_OK)
        return operand;
    const tw_dtype_traits *format = &tw_dtypes[dtype];
    tw_scalar number = tw_scalar_of(builder, operand, !format->is_float);
    union {
        int64_t wide;
        int32_t word;
        int16_t half;
        float real;
    } stored = {0};
    if (!format->is_float) {
        format->from_ints(&number.integer, 1, &stored, 1);
        format->to_ints(&stored, 1, 1, &number.integer);
        return TW_INT(number.integer);
    }
    float real = (float)number.real;
    format->from_floats(&real, 1, &stored, 1);
    format->to_floats(&stored, 1, 1, &real);
    return TW_FLOAT(real);
}

static tw_value emit_promoted(tw_builder *builder, tw_fn fn, int variant, const tw_arg *given)
{
    size_t arity = (size_t)tw_function_of(fn)->arity, condition = fn == TW_FN_WHERE;
    tw_dtype dtype = aten_promote(builder, given + condition, arity - condition);
    if (dtype == TW_DTYPE_NONE)
        return tw_builder_fail(builder, TW_ERR_INVALID, "an operand is missing");
    if (variant == BITWISE && dtype != TW_BOOL)
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED, "only bool operands are supported");
    if (variant == FLOATING && !tw_dtype_is_float(dtype))
        dtype = TW_FLOAT32;
    tw_arg operands[TW_FN_MAX_ARITY] = {0};
    for (size_t i = 0; i < arity; i++) {
        /* An integer tensor without axes may be wider than the result, and wraps around first. */
        bool wraps = i >= condition && !tw_dtype_is_float(dtype) && given[i].kind == TW_ARG_VALUE &&
                     tw_shape_of(builder, given[i].value).rank == 0;
        operands[i] = variant == TRUTH || wraps ? rounded_to(builder, given[i], dtype) : given[i];
    }
    return tw_emit_function(builder, fn, operands, dtype, variant == TRUTH ? TW_BOOL : dtype);
}

#define EMIT(builder, fn, variant, ...)                                                            \
    emit_promoted((builder), (fn), (variant), (const tw_arg[TW_FN_MAX_ARITY]){__VA_ARGS__})

/* The row's first arguments are the function's operands. */
static tw_value apply(tw_builder *builder, aten_call *call)
{
    return emit_promoted(builder, call->row->fn, call->row->variant, call->args);
}

/* Variant 1 is rsub, whose operands are the other way round. */
static tw_value add_or_subtract(tw_builder *builder, aten_call *call)
{
    tw_arg left = call->args[call->row->variant], right = call->args[!call->row->variant];
    if (aten_real(call, "alpha", 1) == 1)
        return EMIT(builder, call->row->fn, PROMOTED, left, right);
    tw_dtype dtype = aten_promote(builder, call->args, 2);
    tw_dtype wide = tw_dtype_is_float(dtype) ? TW_FLOAT32 : TW_INT64;
    tw_value scaled = tw_emit_function(
        builder, TW_FN_MUL, (tw_arg[]){right, aten_arg(call, "alpha", TW_NONE)}, wide, wide);
    return tw_emit_function(builder, call->row->fn, (tw_arg[]){left, TW_VALUE(scaled)}, dtype,
                            dtype);
}

tw_value aten_emit_binary(tw_builder *builder, tw_fn fn, tw_arg left, tw_arg right)
{
    return EMIT(builder, fn, PROMOTED, left, right);
}

static tw_value divide(tw_builder *builder, aten_call *call)
{
    if (aten_has(call, "rounding_mode"))
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED, "a rounding_mode is not supported");
    return apply(builder, call);
}

static tw_value power(tw_builder *builder, aten_call *call)
{
    tw_arg exponent = call->args[1];
    double number = exponent.kind == TW_ARG_VALUE ? NAN : aten_real(call, "exponent", NAN);
    int variant = exponent.kind == TW_ARG_FLOAT ? FLOATING : PROMOTED;
    if (call->args[0].kind == TW_ARG_VALUE &&
        tw_dtype_of(builder, call->args[0].value) != TW_BOOL) {
        if (number == 2)
            return EMIT(builder, TW_FN_SQUARE, variant, call->args[0]);
        if (fabs(number) == 0.5)
            return EMIT(builder, number > 0 ? TW_FN_SQRT : TW_FN_RSQRT, variant, call->args[0]);
    }
    return apply(builder, call);
}

static tw_value clamp(tw_builder *builder, aten_call *call)
{
    tw_arg x = call->args[0], low = aten_arg(call, "min", TW_NONE),
           high = aten_arg(call, "max", TW_NONE);
    if (high.kind == TW_ARG_NONE)
        return EMIT(builder, TW_FN_MAXIMUM, PROMOTED, x, low);
    if (low.kind == TW_ARG_NONE)
        return EMIT(builder, TW_FN_MINIMUM, PROMOTED, x, high);
    return EMIT(builder, TW_FN_CLAMP, PROMOTED, x, low, high);
}

/* For functions whose further operands are settings, which leave the dtype alone. */
static tw_value with_settings(tw_builder *builder, const aten_call *call, tw_arg first,
                              tw_arg second)
{
    tw_value x = aten_tensor(call, "self");
    tw_dtype dtype = tw_dtype_of(builder, x);
    return tw_emit_function(builder, call->row->fn, (tw_arg[]){TW_VALUE(x), first, second}, dtype,
                            dtype);
}

static tw_value hardtanh(tw_builder *builder, aten_call *call)
{
    return with_settings(builder, call, aten_arg(call, "min_val", TW_INT(-1)),
                         aten_arg(call, "max_val", TW_INT(1)));
}

static tw_value relu6(tw_builder *builder, aten_call *call)
{
    return with_settings(builder, call, TW_INT(0), TW_INT(6));
}

static tw_value leaky_relu(tw_builder *builder, aten_call *call)
{
    return with_settings(builder, call, aten_arg(call, "negative_slope", TW_FLOAT(0.01)), TW_NONE);
}

static tw_value prelu(tw_builder *builder, aten_call *call)
{
    tw_value slopes = aten_tensor(call, "weight");
    tw_shape given = tw_shape_of(builder, slopes);
    tw_shape shape =
        tw_shape_with_rank(&(tw_shape){0}, tw_shape_of(builder, aten_tensor(call, "self")).rank);
    shape.dims[1] = tw_shape_count(&given);
    return with_settings(builder, call, TW_VALUE(tw_emit_reshape(builder, slopes, shape)), TW_NONE);
}

static tw_value elu(tw_builder *builder, aten_call *call)
{
    if (aten_real(call, "scale", 1) != 1 || aten_real(call, "input_scale", 1) != 1)
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "a scale or input_scale is not supported");
    return with_settings(builder, call, aten_arg(call, "alpha", TW_INT(1)), TW_NONE);
}

static tw_value softplus(tw_builder *builder, aten_call *call)
{
    return with_settings(builder, call, aten_arg(call, "beta", TW_INT(1)),
                         aten_arg(call, "threshold", TW_INT(20)));
}

static tw_value gelu(tw_builder *builder, aten_call *call)
{
    bool by_tanh = aten_text_is(call, "approximate", "tanh");
    if (!by_tanh && aten_has(call, "approximate") && !aten_text_is(call, "approximate", "none"))
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "'approximate' must be \"none\" or \"tanh\"");
    return EMIT(builder, by_tanh ? TW_FN_GELU_TANH : TW_FN_GELU, FLOATING, call->args[0]);
}

static tw_value masked_fill(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_dtype dtype = tw_dtype_of(builder, x);
    tw_arg filler = rounded_to(builder, call->args[2], dtype);
    return tw_emit_function(builder, TW_FN_WHERE, (tw_arg[]){call->args[1], filler, TW_VALUE(x)},
                            dtype, dtype);
}

/* The dtype is given outright, by another tensor, or not at all. */
static tw_value cast(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self"), other = aten_optional_tensor(call, "other");
    return tw_emit_cast(builder, x, aten_dtype(call, tw_dtype_of(builder, other ? other : x)));
}

/* The variant is the value, unless the call gives one. */
static tw_value fill(tw_builder *builder, aten_call *call)
{
    tw_value like = aten_optional_tensor(call, "self");
    tw_arg value = aten_arg(call, "fill_value", aten_arg(call, "s", TW_FLOAT(call->row->variant)));
    tw_dtype natural = aten_has(call, "fill_value") ? aten_promote(builder, &value, 1) : TW_FLOAT32;
    tw_dtype dtype = aten_dtype(call, like ? tw_dtype_of(builder, like) : natural);
    tw_dtype operand_dtype = dtype == TW_BOOL ? TW_FLOAT32 : dtype;
    tw_value scalar = tw_emit_function(builder, TW_FN_IDENTITY, &value, operand_dtype, dtype);
    return tw_emit_broadcast(builder, scalar,
                             aten_has(call, "size") ? aten_shape(call, "size")
                                                    : tw_shape_of(builder, like));
}

const aten_row tw_aten_elementwise[] = {
    {"abs", "self", apply, TW_FN_ABS},
    {"ceil", "self", apply, TW_FN_CEIL},
    {"floor", "self", apply, TW_FN_FLOOR},
    {"neg", "self", apply, TW_FN_NEG},
    {"relu", "self", apply, TW_FN_RELU},
    {"sign", "self", apply, TW_FN_SIGN},
    {"square", "self", apply, TW_FN_SQUARE},
    {"cos", "self", apply, TW_FN_COS, FLOATING},
    {"erf", "self", apply, TW_FN_ERF, FLOATING},
    {"exp", "self", apply, TW_FN_EXP, FLOATING},
    {"hardsigmoid", "self", apply, TW_FN_HARDSIGMOID, FLOATING},
    {"hardswish", "self", apply, TW_FN_HARDSWISH, FLOATING},
    {"log", "self", apply, TW_FN_LOG, FLOATING},
    {"mish", "self", apply, TW_FN_MISH, FLOATING},
    {"reciprocal", "self", apply, TW_FN_RECIPROCAL, FLOATING},
    {"rsqrt", "self", apply, TW_FN_RSQRT, FLOATING},
    {"sigmoid", "self", apply, TW_FN_SIGMOID, FLOATING},
    {"silu", "self", apply, TW_FN_SILU, FLOATING},
    {"sin", "self", apply, TW_FN_SIN, FLOATING},
    {"sqrt", "self", apply, TW_FN_SQRT, FLOATING},
    {"tanh", "self", apply, TW_FN_TANH, FLOATING},
    {"elu", "self alpha scale input_scale", elu, TW_FN_ELU},
    {"gelu", "self approximate", gelu},
    {"hardtanh", "self min_val max_val", hardtanh, TW_FN_CLAMP},
    {"leaky_relu", "self negative_slope", leaky_relu, TW_FN_LEAKY_RELU},
    {"prelu", "self weight", prelu, TW_FN_LEAKY_RELU},
    {"relu6", "self", relu6, TW_FN_CLAMP},
    {"softplus", "self beta threshold", softplus, TW_FN_SOFTPLUS},

    {"add", "self other alpha", add_or_subtract, TW_FN_ADD},
    {"sub", "self other alpha", add_or_subtract, TW_FN_SUB},
    {"rsub", "self other alpha", add_or_subtract, TW_FN_SUB, 1},
    {"mul", "self other", apply, TW_FN_MUL},
    {"div", "self other rounding_mode", divide, TW_FN_DIV, FLOATING},
    {"pow", "self exponent", power, TW_FN_POW},
    {"maximum", "self other", apply, TW_FN_MAXIMUM},
    {"minimum", "self other", apply, TW_FN_MINIMUM},
    {"clamp", "self min max", clamp},
    {"clip", "self min max", clamp},
    {"clamp_min", "self min", clamp},
    {"clamp_max", "self max", clamp},
    {"where", "condition self other", apply, TW_FN_WHERE},
    {"masked_fill", "self mask value", masked_fill},

    {"eq", "self other", apply, TW_FN_EQ, TRUTH},
    {"ne", "self other", apply, TW_FN_NE, TRUTH},
    {"lt", "self other", apply, TW_FN_LT, TRUTH},
    {"le", "self other", apply, TW_FN_LE, TRUTH},
    {"gt", "self other", apply, TW_FN_GT, TRUTH},
    {"ge", "self other", apply, TW_FN_GE, TRUTH},
    {"logical_and", "self other", apply, TW_FN_LOGICAL_AND, TRUTH},
    {"logical_or", "self other", apply, TW_FN_LOGICAL_OR, TRUTH},
    {"logical_not", "self", apply, TW_FN_LOGICAL_NOT, TRUTH},
    {"bitwise_and", "self other", apply, TW_FN_LOGICAL_AND, BITWISE},
    {"__and__", "self other", apply, TW_FN_LOGICAL_AND, BITWISE},
    {"bitwise_or", "self other", apply, TW_FN_LOGICAL_OR, BITWISE},
    {"__or__", "self other", apply, TW_FN_LOGICAL_OR, BITWISE},
    {"bitwise_not", "self", apply, TW_FN_LOGICAL_NOT, BITWISE},

    {"to", "self dtype other", cast},
    {"_to_copy", "self dtype", cast},
    {"type_as", "self other", cast},
    {"zeros", "size dtype", fill},
    {"ones", "size dtype", fill, .variant = 1},
    {"full", "size fill_value dtype", fill},
    {"zeros_like", "self dtype", fill},
    {"ones_like", "self dtype", fill, .variant = 1},
    {"full_like", "self fill_value dtype", fill},
    {"new_zeros", "self size dtype", fill},
    {"new_ones", "self size dtype", fill, .variant = 1},
    {"new_full", "self size fill_value dtype", fill},
    {"scalar_tensor", "s dtype", fill},
    {0},
};
