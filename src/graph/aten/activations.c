/* Activations and their gradients. */
#include "graph/aten/formulas.h"
#include "ops/gradients.h"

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
    if (aten_real(call, "scale", 1) == 1 && aten_real(call, "input_scale", 1) == 1)
        return with_settings(builder, call, aten_arg(call, "alpha", TW_INT(1)), TW_NONE);
    return aten_apply_formula(call,
                              "scale * where(self > 0, self, alpha * expm1(self * input_scale))",
                              call->row->params);
}

static tw_value elu_backward(tw_builder *builder, aten_call *call)
{
    (void)builder;
    return aten_apply_formula(
        call,
        aten_int(call, "is_result", false)
            ? "g * where(x <= 0, input_scale * (x + alpha * scale), scale)"
            : "g * where(x <= 0, input_scale * alpha * scale * exp(x * input_scale), scale)",
        "g alpha scale input_scale is_result x");
}

static bool approximates_by_tanh(const aten_call *call)
{
    bool by_tanh = aten_text_is(call, "approximate", "tanh");
    if (!by_tanh && aten_has(call, "approximate") && !aten_text_is(call, "approximate", "none"))
        tw_builder_fail(call->builder, TW_ERR_INVALID,
                        "'approximate' must be \"none\" or \"tanh\"");
    return by_tanh;
}

static tw_value gelu(tw_builder *builder, aten_call *call)
{
    return ATEN_EMIT(builder, approximates_by_tanh(call) ? TW_FN_GELU_TANH : TW_FN_GELU,
                     ATEN_FLOATING, call->args[0]);
}

static tw_value glu(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    int64_t axis = aten_axis(builder, aten_int(call, "dim", -1), shape.rank);
    if (shape.rank == 0 || shape.dims[axis] % 2)
        return tw_builder_fail(builder, TW_ERR_INVALID, "it needs an axis of even size");
    int64_t half = shape.dims[axis] / 2;
    tw_value values = tw_emit_slice(builder, x, (tw_slice_params){axis, 0, half, 1});
    tw_value gates = tw_emit_slice(builder, x, (tw_slice_params){axis, half, half, 1});
    return ATEN_FLOATS(builder, tw_dtype_of(builder, x), "a * sigmoid(b)", TW_VALUE(values),
                       TW_VALUE(gates));
}

static tw_value apply_gradient(aten_call *call, const char *function)
{
    return aten_apply_formula(call, tw_gradient_find(function)->of[0], "g a b c");
}

/* The row's formula is a name in ops/gradients.c. */
static tw_value gradient(tw_builder *builder, aten_call *call)
{
    (void)builder;
    return apply_gradient(call, call->row->formula);
}

static tw_value gelu_backward(tw_builder *builder, aten_call *call)
{
    (void)builder;
    return apply_gradient(call, approximates_by_tanh(call) ? "gelu_tanh" : "gelu");
}

static tw_value leaky_relu_backward(tw_builder *builder, aten_call *call)
{
    /* The result has the sign of the input, unless the slope is negative. */
    if (aten_int(call, "self_is_result", false) && aten_real(call, "negative_slope", 0) < 0)
        return tw_builder_fail(builder, TW_ERR_INVALID, "a negative slope needs the input");
    return apply_gradient(call, "leaky_relu");
}

#define GRADIENT(name, params, function)                                                           \
    {(name), (params), gradient, .variant = ATEN_FLOATING, .formula = (function)}

const aten_row tw_aten_activations[] = {
    {"relu", "self", aten_function_row, TW_FN_RELU},
    {"hardsigmoid", "self", aten_function_row, TW_FN_HARDSIGMOID, ATEN_FLOATING},
    {"hardswish", "self", aten_function_row, TW_FN_HARDSWISH, ATEN_FLOATING},
    {"mish", "self", aten_function_row, TW_FN_MISH, ATEN_FLOATING},
    {"sigmoid", "self", aten_function_row, TW_FN_SIGMOID, ATEN_FLOATING},
    {"silu", "self", aten_function_row, TW_FN_SILU, ATEN_FLOATING},
    {"elu", "self alpha=1 scale=1 input_scale=1", elu, TW_FN_ELU, ATEN_FLOATING},
    {"gelu", "self approximate", gelu},
    {"glu", "self dim", glu},
    {"hardtanh", "self min_val max_val", hardtanh, TW_FN_CLAMP},
    {"prelu", "self weight", prelu, TW_FN_LEAKY_RELU},
    {"relu6", "self", relu6, TW_FN_CLAMP},
    ATEN_FORMULA_ROW("leaky_relu", "self negative_slope=0.01", ATEN_FLOATING,
                     "leaky_relu(self, negative_slope)"),
    ATEN_FORMULA_ROW("softplus", "self beta=1 threshold=20", ATEN_FLOATING,
                     "softplus(self, beta, threshold)"),
    ATEN_FORMULA_ROW("threshold", "self threshold value", ATEN_PROMOTED,
                     "where(self <= threshold, value, self)"),
    ATEN_FORMULA_ROW("log_sigmoid", "self", ATEN_FLOATING,
                     "minimum(self, 0) - log1p(exp(-abs(self)))"),

    GRADIENT("hardshrink_backward", "grad_out self lambd", "hardshrink"),
    GRADIENT("hardsigmoid_backward", "grad_output self", "hardsigmoid"),
    GRADIENT("hardswish_backward", "grad_output self", "hardswish"),
    GRADIENT("hardtanh_backward", "grad_output self min_val max_val", "hardtanh"),
    GRADIENT("mish_backward", "grad_output self", "mish"),
    GRADIENT("silu_backward", "grad_output self", "silu"),
    GRADIENT("softplus_backward", "grad_output self beta threshold", "softplus"),
    GRADIENT("softshrink_backward", "grad_output self lambd", "softshrink"),
    {"threshold_backward", "grad_output self threshold", gradient, .formula = "threshold"},
    {"elu_backward", "grad_output alpha scale input_scale is_result self_or_result", elu_backward,
     .variant = ATEN_FLOATING},
    {"gelu_backward", "grad_output self approximate", gelu_backward, .variant = ATEN_FLOATING},
    {"leaky_relu_backward", "grad_output self negative_slope self_is_result", leaky_relu_backward,
     .variant = ATEN_FLOATING},
    ATEN_FORMULA_ROW("sigmoid_backward", "grad_output output", ATEN_FLOATING,
                     "grad_output * (1 - output) * output"),
    ATEN_FORMULA_ROW("tanh_backward", "grad_output output", ATEN_FLOATING,
                     "grad_output * (1 - square(output))"),
    {0},
};
