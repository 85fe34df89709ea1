#include "ttnn/eltwise/eltwise.h"

#include "tensor/float_bits.h"

tw_eltwise tw_eltwise_begin(tw_dtype dtype)
{
    return (tw_eltwise){.expr.on_ints = !tw_dtype_is_float(dtype), .dtype = dtype};
}

static tw_status refuse_long_chain(tw_call *call)
{
    return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                   "Tilework fuses at most %d functions and %d scalars in one op",
                   TW_EXPR_MAX_STEPS, TW_EXPR_MAX_CONSTANTS);
}

int tw_eltwise_input(tw_eltwise *eltwise, tw_tensor *tensor)
{
    eltwise->inputs[eltwise->expr.input_count] = tensor;
    return eltwise->expr.input_count++;
}

static tw_status check_mixing(tw_call *call, const tw_eltwise *eltwise, tw_dtype dtype)
{
    bool on_ints = eltwise->expr.on_ints, is_float = tw_dtype_is_float(dtype);
    if (on_ints && is_float)
        return tw_refuse(call,
                         "the operands mix %s and %s, and a card does not promote; convert one "
                         "with ttnn.typecast",
                         tw_dtype_name(eltwise->dtype), tw_dtype_name(dtype));
    if (is_float ||
        (on_ints ? tw_dtype_size(dtype) == tw_dtype_size(eltwise->dtype) : eltwise->converts_ints))
        return TW_OK;
    return tw_call_warn(call,
                        "the operands mix %s and %s, and a card does not promote, so it would give "
                        "wrong values; convert one with ttnn.typecast",
                        tw_dtype_name(eltwise->dtype), tw_dtype_name(dtype));
}

/* A card takes the bits of a 32-bit integer, whatever its sign. */
static tw_arg with_sign_of(tw_dtype dtype, const tw_arg *number)
{
    bool has_32_bits =
        number->kind == TW_ARG_INT && number->integer >= INT32_MIN && number->integer <= UINT32_MAX;
    if (!has_32_bits || (dtype != TW_INT32 && dtype != TW_UINT32))
        return *number;
    uint32_t bits = (uint32_t)number->integer;
    return TW_INT(dtype == TW_INT32 ? (int64_t)(int32_t)bits : bits);
}

tw_status tw_eltwise_operand(tw_call *call, tw_eltwise *eltwise, const tw_arg *arg,
                             int *out_operand)
{
    tw_expr *expr = &eltwise->expr;
    if (arg->kind == TW_ARG_TENSOR) {
        TW_TRY(check_mixing(call, eltwise, arg->tensor->spec.dtype));
        if (expr->input_count == TW_EXPR_MAX_INPUTS)
            return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                           "Tilework fuses at most %d tensors in one op", TW_EXPR_MAX_INPUTS);
        *out_operand = tw_eltwise_input(eltwise, arg->tensor);
        return TW_OK;
    }
    tw_scalar value;
    tw_arg number = with_sign_of(eltwise->dtype, arg);
    TW_TRY(tw_call_scalar(call, &number, eltwise->dtype, &value));
    if (eltwise->rounds_scalars && !expr->on_ints && eltwise->dtype != TW_FLOAT32)
        value.real = tw_bfloat16_to_float(tw_bfloat16_from_float((float)value.real));
    if (expr->constant_count == TW_EXPR_MAX_CONSTANTS)
        return refuse_long_chain(call);
    *out_operand = tw_expr_constant(expr, value);
    return TW_OK;
}

tw_status tw_eltwise_apply(tw_call *call, tw_eltwise *eltwise, tw_fn fn,
                           const int operands[TW_FN_MAX_ARITY], int *out_operand)
{
    const tw_function *function = tw_function_of(fn);
    if (eltwise->expr.on_ints && !function->ints)
        return tw_refuse(call, "Unsupported data type: %s takes no %s; cast with ttnn.typecast",
                         function->name, tw_dtype_name(eltwise->dtype));
    if (eltwise->expr.step_count == TW_EXPR_MAX_STEPS)
        return refuse_long_chain(call);
    *out_operand = tw_expr_apply(&eltwise->expr, fn, operands[0], operands[1], operands[2]);
    return TW_OK;
}

typedef struct formula_context {
    tw_call *call;
    tw_eltwise *eltwise;
    const tw_fields *args;
} formula_context;

static tw_status look_up_parameter(void *context, const char *name, int *out_operand)
{
    tw_call *call = ((formula_context *)context)->call;
    tw_eltwise *eltwise = ((formula_context *)context)->eltwise;
    const tw_fields *args = ((formula_context *)context)->args;
    const tw_arg *arg = tw_fields_get(args, name);
    if (arg->kind == TW_ARG_NONE && name[0] >= 'a' && name[0] <= 'c' && !name[1])
        arg = tw_fields_at(args, (size_t)(name[0] - 'a'));
    if (arg->kind == TW_ARG_NONE)
        return TW_OK;
    for (int i = 0; arg->kind == TW_ARG_TENSOR && i < eltwise->expr.input_count; i++) {
        if (eltwise->inputs[i] == arg->tensor) {
            *out_operand = i;
            return TW_OK;
        }
    }
    return tw_eltwise_operand(call, eltwise, arg, out_operand);
}

tw_status tw_eltwise_formula_of(tw_call *call, tw_eltwise *eltwise, const tw_fields *args,
                                const char *formula, const tw_formula_name *names, int *out_operand)
{
    tw_formula_scope scope = {names, look_up_parameter, &(formula_context){call, eltwise, args}};
    return tw_formula_append(&eltwise->expr, formula, &scope, out_operand, call->err);
}

tw_status tw_eltwise_formula(tw_call *call, tw_eltwise *eltwise, const char *formula,
                             const tw_formula_name *names, int *out_operand)
{
    return tw_eltwise_formula_of(call, eltwise, &call->args, formula, names, out_operand);
}

tw_status tw_eltwise_broadcast(tw_call *call, const tw_eltwise *eltwise, tw_shape *shape)
{
    for (int i = 0; i < eltwise->expr.input_count; i++) {
        const tw_shape *input = &eltwise->inputs[i]->spec.shape;
        for (int64_t back = -6; back >= -TW_MAX_RANK; back--)
            if (tw_shape_back(shape, back) != tw_shape_back(input, back))
                return tw_refuse(call,
                                 "Broadcasting rule violation for rank >= 6: shapes %s and %s "
                                 "may differ only in their last five dimensions",
                                 tw_shape_text(shape).text, tw_shape_text(input).text);
        if (!tw_shape_broadcast(shape, input, shape))
            return tw_refuse(call, "Broadcasting rule violation: shapes %s and %s do not match",
                             tw_shape_text(shape).text, tw_shape_text(input).text);
    }
    return TW_OK;
}

tw_status tw_eltwise_compute(tw_call *call, const tw_eltwise *eltwise, const char *output_name,
                             tw_tensor **out_tensor)
{
    const tw_spec *first = &eltwise->inputs[0]->spec;
    tw_spec spec = {.dtype = tw_fields_dtype(&call->args, "dtype", eltwise->dtype),
                    .shape = first->shape,
                    .layout = first->layout};
    int count = eltwise->expr.input_count;
    tw_view views[TW_EXPR_MAX_INPUTS];
    TW_TRY(tw_eltwise_broadcast(call, eltwise, &spec.shape));
    for (int i = 0; i < count; i++) {
        if (eltwise->inputs[i]->spec.layout == TW_TILED)
            spec.layout = TW_TILED;
        TW_TRY(tw_call_view(call, eltwise->inputs[i], &views[i]));
    }
    tw_call_place(call, first, &spec);

    TW_TRY(tw_call_output(call, output_name, &spec, out_tensor));
    TW_TRY(tw_call_stream(call, count, eltwise->dtype, *out_tensor));
    tw_elementwise_params params = {eltwise->expr, (*out_tensor)->spec.dtype};
    return tw_call_compute(call, &tw_op_elementwise, &(tw_op_args){&params, views, count},
                           *out_tensor);
}
