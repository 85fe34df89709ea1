/* Element-wise arithmetic, comparisons, logic, casts and assertions. */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "graph/aten/formulas.h"
#include "ops/require.h"

/* Variant 1 is rsub, whose operands are the other way round. */
static tw_value add_or_subtract(tw_builder *builder, aten_call *call)
{
    tw_arg left = call->args[call->row->variant], right = call->args[!call->row->variant];
    if (aten_real(call, "alpha", 1) == 1)
        return aten_emit_binary(builder, call->row->fn, left, right);
    tw_dtype dtype = aten_promote(builder, call->args, 2);
    return ATEN_FORMULA(builder, dtype, dtype,
                        call->row->fn == TW_FN_ADD ? "a + b * c" : "a - b * c", left, right,
                        aten_arg(call, "alpha", TW_NONE));
}

/* `fn` is one of the two rounding divisions, or one of their remainders. */
static tw_value divide_in_steps(tw_builder *builder, const aten_call *call, tw_fn fn)
{
    static const char *const by_zero = "integer division by zero";
    tw_arg dividend = call->args[0], divisor = call->args[1];
    tw_dtype dtype = aten_promote(builder, call->args, 2);
    if (dtype == TW_DTYPE_NONE)
        return tw_builder_fail(builder, TW_ERR_INVALID, "an operand is missing");
    if (!tw_dtype_is_float(dtype)) {
        tw_shape shape = tw_shape_of(builder, dividend.kind == TW_ARG_VALUE ? dividend.value : 0);
        bool divides_any = tw_shape_count(&shape) > 0;
        divisor = aten_rounded_to(builder, divisor, dtype);
        if (divides_any && divisor.kind == TW_ARG_VALUE)
            divisor = TW_VALUE(aten_require(builder, divisor.value, by_zero));
        else if (divides_any && divisor.integer == 0)
            return tw_builder_fail(builder, TW_ERR_INVALID, "%s", by_zero);
        const tw_arg operands[] = {aten_rounded_to(builder, dividend, dtype), divisor};
        return tw_emit_function(builder, fn, operands, dtype, dtype);
    }
    /* PyTorch divides by a single number at its full precision, but takes no such remainder. */
    bool is_single = divisor.kind != TW_ARG_VALUE || tw_shape_of(builder, divisor.value).rank == 0;
    if (is_single && (fn == TW_FN_TRUNC_DIV || fn == TW_FN_FLOOR_DIV))
        return aten_emit_binary(builder, fn, dividend, divisor);
    if (fn != TW_FN_TRUNC_DIV || dtype == TW_FLOAT32)
        return ATEN_EMIT(builder, fn, ATEN_STEPPED, dividend, divisor);
    tw_value quotient = tw_emit_floats(builder, TW_FN_DIV, TW_FLOAT32, dividend, divisor);
    return tw_emit_floats(builder, TW_FN_TRUNC, dtype,
                          TW_VALUE(tw_emit_cast(builder, quotient, dtype)));
}

static tw_value stepped_division(tw_builder *builder, aten_call *call)
{
    return divide_in_steps(builder, call, call->row->fn);
}

static tw_value divide(tw_builder *builder, aten_call *call)
{
    if (!aten_has(call, "rounding_mode"))
        return ATEN_EMIT(builder, TW_FN_DIV, ATEN_FLOATING, call->args[0], call->args[1]);
    bool floors = aten_text_is(call, "rounding_mode", "floor");
    if (!floors && !aten_text_is(call, "rounding_mode", "trunc"))
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "'rounding_mode' must be \"floor\" or \"trunc\"");
    return divide_in_steps(builder, call, floors ? TW_FN_FLOOR_DIV : TW_FN_TRUNC_DIV);
}

static tw_value power(tw_builder *builder, aten_call *call)
{
    tw_arg base = call->args[0], exponent = call->args[1];
    double number = exponent.kind == TW_ARG_VALUE ? NAN : aten_real(call, "exponent", NAN);
    aten_result_kind kind = exponent.kind == TW_ARG_FLOAT ? ATEN_FLOATING : ATEN_PROMOTED;
    if (number < 0 && !tw_dtype_is_float(aten_promote(builder, call->args, 2)))
        return tw_builder_fail(builder, TW_ERR_INVALID, "integers have no negative powers");
    if (base.kind == TW_ARG_VALUE && tw_dtype_of(builder, base.value) != TW_BOOL) {
        if (number == 2 || number == -1)
            return ATEN_EMIT(builder, number > 0 ? TW_FN_SQUARE : TW_FN_RECIPROCAL, kind, base);
        if (fabs(number) == 0.5)
            return ATEN_EMIT(builder, number > 0 ? TW_FN_SQRT : TW_FN_RSQRT, kind, base);
    }
    return aten_emit_binary(builder, TW_FN_POW, base, exponent);
}

static tw_value square(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    if (tw_dtype_of(builder, x) == TW_BOOL)
        return tw_emit_cast(builder, x, TW_INT64);
    return aten_function_row(builder, call);
}

static tw_value round_to_decimals(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_dtype dtype = tw_dtype_of(builder, x);
    double decimals = (double)aten_int(call, "decimals", 0);
    if (decimals == 0)
        return aten_function_row(builder, call);
    if (!tw_dtype_is_float(dtype))
        return tw_builder_fail(builder, TW_ERR_INVALID, "only floats are rounded to decimals");
    return ATEN_FLOATS(builder, dtype, decimals > 0 ? "round(a * b) / b" : "round(a / b) * b",
                       TW_VALUE(x), TW_FLOAT(pow(10, fabs(decimals))));
}

static tw_value clamp(tw_builder *builder, aten_call *call)
{
    tw_arg x = call->args[0], low = aten_arg(call, "min", TW_NONE),
           high = aten_arg(call, "max", TW_NONE);
    if (high.kind == TW_ARG_NONE)
        return aten_emit_binary(builder, TW_FN_MAXIMUM, x, low);
    if (low.kind == TW_ARG_NONE)
        return aten_emit_binary(builder, TW_FN_MINIMUM, x, high);
    return ATEN_EMIT(builder, TW_FN_CLAMP, ATEN_PROMOTED, x, low, high);
}

static tw_value nan_to_num(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_dtype dtype = tw_dtype_of(builder, x);
    if (!tw_dtype_is_float(dtype))
        return x;
    double largest = dtype == TW_FLOAT16 ? 65504 : dtype == TW_BFLOAT16 ? 0x1.FEp127 : FLT_MAX;
    return ATEN_FLOATS(builder, dtype,
                       "where(isnan(a), b, where(a == inf, c, where(a == -inf, d, a)))",
                       TW_VALUE(x), TW_FLOAT(aten_real(call, "nan", 0)),
                       TW_FLOAT(aten_real(call, "posinf", largest)),
                       TW_FLOAT(aten_real(call, "neginf", -largest)));
}

/* The variant is the function that does the same to bools. */
static tw_value bitwise(tw_builder *builder, aten_call *call)
{
    bool on_bools = aten_promote(builder, call->args, 2) == TW_BOOL;
    return aten_emit_promoted(builder, on_bools ? (tw_fn)call->row->variant : call->row->fn,
                              ATEN_PROMOTED, call->args);
}

static tw_value masked_fill(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_dtype dtype = tw_dtype_of(builder, x);
    tw_arg filler = call->args[2];
    filler = filler.kind == TW_ARG_VALUE ? TW_VALUE(tw_emit_cast(builder, filler.value, dtype))
                                         : aten_rounded_to(builder, filler, dtype);
    return tw_emit_function(builder, TW_FN_WHERE, (tw_arg[]){call->args[1], filler, TW_VALUE(x)},
                            dtype, dtype);
}

/* The dtype is given outright, by another tensor, or not at all. */
static tw_value cast(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self"), other = aten_optional_tensor(call, "other");
    return tw_emit_cast(builder, x, aten_dtype(call, tw_dtype_of(builder, other ? other : x)));
}

static tw_value nextafter_row(tw_builder *builder, aten_call *call)
{
    if (aten_promote(builder, call->args, 2) != TW_FLOAT32)
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED, "only float32 is supported");
    return aten_function_row(builder, call);
}

static tw_value assert_true(tw_builder *builder, aten_call *call)
{
    tw_value condition = aten_tensor(call, "self");
    tw_arg text = aten_arg(call, "assert_msg", TW_NONE);
    tw_require_params params = {0};
    (void)snprintf(params.message, sizeof params.message, "an assertion of the model failed: %s",
                   text.kind == TW_ARG_STRING ? text.string : "a tensor is zero");
    return tw_emit(builder, &tw_op_assert, &params, &condition, 1);
}

#define UNARY(name, fn, kind) {(name), "self", aten_function_row, (fn), (kind)}
#define BINARY(name, fn, kind) {(name), "self other", aten_function_row, (fn), (kind)}

const aten_row tw_aten_elementwise[] = {
    UNARY("abs", TW_FN_ABS, ATEN_PROMOTED),
    UNARY("ceil", TW_FN_CEIL, ATEN_PROMOTED),
    UNARY("floor", TW_FN_FLOOR, ATEN_PROMOTED),
    UNARY("neg", TW_FN_NEG, ATEN_PROMOTED),
    UNARY("sign", TW_FN_SIGN, ATEN_PROMOTED),
    UNARY("sgn", TW_FN_SIGN, ATEN_PROMOTED),
    UNARY("trunc", TW_FN_TRUNC, ATEN_PROMOTED),
    UNARY("acos", TW_FN_ACOS, ATEN_FLOATING),
    UNARY("acosh", TW_FN_ACOSH, ATEN_FLOATING),
    UNARY("asin", TW_FN_ASIN, ATEN_FLOATING),
    UNARY("asinh", TW_FN_ASINH, ATEN_FLOATING),
    UNARY("atan", TW_FN_ATAN, ATEN_FLOATING),
    UNARY("atanh", TW_FN_ATANH, ATEN_FLOATING),
    UNARY("cos", TW_FN_COS, ATEN_FLOATING),
    UNARY("cosh", TW_FN_COSH, ATEN_FLOATING),
    UNARY("digamma", TW_FN_DIGAMMA, ATEN_FLOATING),
    UNARY("erf", TW_FN_ERF, ATEN_FLOATING),
    UNARY("erfc", TW_FN_ERFC, ATEN_FLOATING),
    UNARY("erfinv", TW_FN_ERFINV, ATEN_FLOATING),
    UNARY("exp", TW_FN_EXP, ATEN_FLOATING),
    UNARY("exp2", TW_FN_EXP2, ATEN_FLOATING),
    UNARY("expm1", TW_FN_EXPM1, ATEN_FLOATING),
    UNARY("lgamma", TW_FN_LGAMMA, ATEN_FLOATING),
    UNARY("log", TW_FN_LOG, ATEN_FLOATING),
    UNARY("log10", TW_FN_LOG10, ATEN_FLOATING),
    UNARY("log1p", TW_FN_LOG1P, ATEN_FLOATING),
    UNARY("log2", TW_FN_LOG2, ATEN_FLOATING),
    UNARY("reciprocal", TW_FN_RECIPROCAL, ATEN_FLOATING),
    UNARY("rsqrt", TW_FN_RSQRT, ATEN_FLOATING),
    UNARY("sin", TW_FN_SIN, ATEN_FLOATING),
    UNARY("sinh", TW_FN_SINH, ATEN_FLOATING),
    UNARY("sqrt", TW_FN_SQRT, ATEN_FLOATING),
    UNARY("tan", TW_FN_TAN, ATEN_FLOATING),
    UNARY("tanh", TW_FN_TANH, ATEN_FLOATING),
    {"square", "self", square, TW_FN_SQUARE},
    {"round", "self decimals", round_to_decimals, TW_FN_ROUND},
    {"nan_to_num", "self nan posinf neginf", nan_to_num},
    ATEN_FORMULA_ROW("angle", "self", ATEN_FLOATING, "where(isnan(self), self, (self < 0) * pi)"),
    ATEN_FORMULA_ROW("i0", "self", ATEN_FLOATING, "where(isinf(self), nan, i0(self))"),
    ATEN_FORMULA_ROW("special_i1", "self", ATEN_FLOATING, "where(isinf(self), nan, i1(self))"),
    ATEN_FORMULA_ROW("polygamma", "n self", ATEN_FLOATING, "polygamma(self, n)"),

    {"add", "self other alpha", add_or_subtract, TW_FN_ADD},
    {"sub", "self other alpha", add_or_subtract, TW_FN_SUB},
    {"rsub", "self other alpha", add_or_subtract, TW_FN_SUB, 1},
    {"div", "self other rounding_mode", divide},
    {"floor_divide", "self other", stepped_division, TW_FN_FLOOR_DIV},
    {"fmod", "self other", stepped_division, TW_FN_FMOD},
    {"remainder", "self other", stepped_division, TW_FN_REMAINDER},
    {"nextafter", "self other", nextafter_row, TW_FN_NEXTAFTER},
    {"pow", "self exponent", power},
    BINARY("mul", TW_FN_MUL, ATEN_PROMOTED),
    BINARY("maximum", TW_FN_MAXIMUM, ATEN_PROMOTED),
    BINARY("minimum", TW_FN_MINIMUM, ATEN_PROMOTED),
    BINARY("gcd", TW_FN_GCD, ATEN_PROMOTED),
    BINARY("lcm", TW_FN_LCM, ATEN_PROMOTED),
    BINARY("atan2", TW_FN_ATAN2, ATEN_FLOATING),
    BINARY("copysign", TW_FN_COPYSIGN, ATEN_FLOATING),
    BINARY("hypot", TW_FN_HYPOT, ATEN_FLOATING),
    BINARY("logaddexp", TW_FN_LOGADDEXP, ATEN_FLOATING),
    BINARY("xlogy", TW_FN_XLOGY, ATEN_FLOATING),
    ATEN_FORMULA_ROW("fmax", "self other", ATEN_PROMOTED,
                     "where(isnan(other) || self > other, self, other)"),
    ATEN_FORMULA_ROW("fmin", "self other", ATEN_PROMOTED,
                     "where(isnan(other) || self < other, self, other)"),
    ATEN_FORMULA_ROW("addcmul", "self tensor1 tensor2 value=1", ATEN_PROMOTED,
                     "self + value * tensor1 * tensor2"),
    ATEN_FORMULA_ROW("addcdiv", "self tensor1 tensor2 value=1", ATEN_FLOATING,
                     "self + value * tensor1 / tensor2"),
    ATEN_FORMULA_ROW("lerp", "self end weight", ATEN_FLOATING,
                     "gap = end - self; "
                     "where(abs(weight) < 0.5, self + weight * gap, end - gap * (1 - weight))"),

    {"clamp", "self min max", clamp},
    {"clip", "self min max", clamp},
    {"clamp_min", "self min", clamp},
    {"clamp_max", "self max", clamp},
    {"where", "condition self other", aten_function_row, TW_FN_WHERE},
    {"masked_fill", "self mask value", masked_fill},

    UNARY("isfinite", TW_FN_ISFINITE, ATEN_TRUTH),
    UNARY("isinf", TW_FN_ISINF, ATEN_TRUTH),
    UNARY("isnan", TW_FN_ISNAN, ATEN_TRUTH),
    UNARY("signbit", TW_FN_SIGNBIT, ATEN_TRUTH),
    UNARY("logical_not", TW_FN_LOGICAL_NOT, ATEN_TRUTH),
    BINARY("eq", TW_FN_EQ, ATEN_TRUTH),
    BINARY("ne", TW_FN_NE, ATEN_TRUTH),
    BINARY("lt", TW_FN_LT, ATEN_TRUTH),
    BINARY("le", TW_FN_LE, ATEN_TRUTH),
    BINARY("gt", TW_FN_GT, ATEN_TRUTH),
    BINARY("ge", TW_FN_GE, ATEN_TRUTH),
    BINARY("logical_and", TW_FN_LOGICAL_AND, ATEN_TRUTH),
    BINARY("logical_or", TW_FN_LOGICAL_OR, ATEN_TRUTH),
    BINARY("logical_xor", TW_FN_LOGICAL_XOR, ATEN_TRUTH),

    {"bitwise_not", "self", bitwise, TW_FN_BITWISE_NOT, TW_FN_LOGICAL_NOT},
    {"bitwise_and", "self other", bitwise, TW_FN_BITWISE_AND, TW_FN_LOGICAL_AND},
    {"__and__", "self other", bitwise, TW_FN_BITWISE_AND, TW_FN_LOGICAL_AND},
    {"bitwise_or", "self other", bitwise, TW_FN_BITWISE_OR, TW_FN_LOGICAL_OR},
    {"__or__", "self other", bitwise, TW_FN_BITWISE_OR, TW_FN_LOGICAL_OR},
    {"bitwise_xor", "self other", bitwise, TW_FN_BITWISE_XOR, TW_FN_LOGICAL_XOR},
    {"__xor__", "self other", bitwise, TW_FN_BITWISE_XOR, TW_FN_LOGICAL_XOR},
    BINARY("bitwise_left_shift", TW_FN_LEFT_SHIFT, ATEN_STEPPED),
    BINARY("__lshift__", TW_FN_LEFT_SHIFT, ATEN_STEPPED),
    BINARY("bitwise_right_shift", TW_FN_RIGHT_SHIFT, ATEN_STEPPED),
    BINARY("__rshift__", TW_FN_RIGHT_SHIFT, ATEN_STEPPED),

    {"to", "self dtype other", cast},
    {"_to_copy", "self dtype", cast},
    {"type_as", "self other", cast},
    {"_assert_async", "self assert_msg", assert_true},
    {0},
};
