#include "graph/aten/formulas.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/formula.h"
#include "ops/require.h"

tw_arg aten_rounded_to(tw_builder *builder, tw_arg operand, tw_dtype dtype)
{
    if (operand.kind == TW_ARG_VALUE)
        return dtype == TW_FLOAT32 || dtype == TW_INT64
                   ? operand
                   : TW_VALUE(tw_emit_cast(builder, operand.value, dtype));
    if (builder->status != TW_OK || tw_dtype_is_block(dtype))
        return operand;
    if (dtype == TW_BOOL && operand.kind == TW_ARG_FLOAT)
        return TW_INT(operand.real != 0);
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

/* The dtype to compute in. */
static tw_dtype common_dtype(tw_builder *builder, const tw_arg *operands, size_t count,
                             aten_result_kind kind)
{
    tw_dtype dtype = aten_promote(builder, operands, count);
    if (dtype == TW_DTYPE_NONE)
        tw_builder_fail(builder, TW_ERR_INVALID, "an operand is missing");
    return kind == ATEN_FLOATING && !tw_dtype_is_float(dtype) ? TW_FLOAT32 : dtype;
}

/* An integer tensor without axes may be wider than the result, and wraps around first. */
static tw_arg as_operand(tw_builder *builder, tw_arg given, tw_dtype dtype, aten_result_kind kind)
{
    bool wraps = !tw_dtype_is_float(dtype) && given.kind == TW_ARG_VALUE &&
                 tw_shape_of(builder, given.value).rank == 0;
    return kind == ATEN_TRUTH || kind == ATEN_STEPPED || wraps
               ? aten_rounded_to(builder, given, dtype)
               : given;
}

tw_value aten_emit_promoted(tw_builder *builder, tw_fn fn, aten_result_kind kind,
                            const tw_arg *operands)
{
    size_t arity = (size_t)tw_function_of(fn)->arity, condition = fn == TW_FN_WHERE;
    tw_dtype dtype = common_dtype(builder, operands + condition, arity - condition, kind);
    tw_arg ready[TW_FN_MAX_ARITY] = {operands[0]};
    for (size_t i = condition; i < arity; i++)
        ready[i] = as_operand(builder, operands[i], dtype, kind);
    return tw_emit_function(builder, fn, ready, dtype, kind == ATEN_TRUTH ? TW_BOOL : dtype);
}

tw_value aten_emit_binary(tw_builder *builder, tw_fn fn, tw_arg left, tw_arg right)
{
    return ATEN_EMIT(builder, fn, ATEN_PROMOTED, left, right);
}

typedef struct formula_node {
    tw_builder *builder;
    const char *names;
    const tw_arg *operands;
    tw_elementwise_params params;
    tw_value inputs[TW_EXPR_MAX_INPUTS];
} formula_node;

static tw_status find_operand(void *context, const char *name, int *out_operand)
{
    formula_node *node = context;
    tw_expr *expr = &node->params.expr;
    int index = aten_find_param(&(aten_row){.params = node->names}, name);
    if (index < 0)
        return TW_OK;
    tw_arg operand = node->operands[index];
    if (operand.kind == TW_ARG_NONE)
        tw_builder_fail(node->builder, TW_ERR_INVALID, "'%s' is missing", name);
    else if (operand.kind == TW_ARG_VALUE)
        *out_operand = tw_intern_value(node->inputs, &expr->input_count, operand.value);
    else
        *out_operand = tw_expr_constant(expr, tw_scalar_of(node->builder, operand, expr->on_ints));
    return node->builder->status;
}

/* A name's default, as in "alpha=1", is a definition that goes before the formula. */
static void define_defaults(const char *names, const tw_arg *operands, char *text, size_t room)
{
    for (const tw_arg *operand = operands; *names; operand++) {
        size_t length = strcspn(names, " "), used = strlen(text);
        if (operand->kind == TW_ARG_NONE && memchr(names, '=', length))
            (void)snprintf(text + used, room - used, "%.*s; ", (int)length, names);
        names += length + (names[length] == ' ');
    }
}

tw_value aten_emit_formula(tw_builder *builder, const char *text, const char *names,
                           const tw_arg *operands, tw_dtype operand_dtype, tw_dtype dtype)
{
    if (builder->status != TW_OK)
        return TW_NO_VALUE;
    char whole[512] = "";
    define_defaults(names, operands, whole, sizeof whole);
    (void)snprintf(whole + strlen(whole), sizeof whole - strlen(whole), "%s", text);

    formula_node node = {builder, names, operands, .params.dtype = dtype};
    tw_expr *expr = &node.params.expr;
    expr->on_ints = !tw_dtype_is_float(operand_dtype);
    builder->status = tw_formula_append(expr, whole, &(tw_formula_scope){NULL, find_operand, &node},
                                        NULL, builder->err);
    int64_t rank = 0;
    for (int i = 0; i < expr->input_count; i++)
        rank = tw_max(rank, tw_shape_of(builder, node.inputs[i]).rank);
    for (int i = 0; i < expr->input_count; i++) {
        tw_shape shape = tw_shape_of(builder, node.inputs[i]);
        node.inputs[i] = tw_emit_reshape(builder, node.inputs[i], tw_shape_with_rank(&shape, rank));
    }
    return tw_emit(builder, &tw_op_elementwise, &node.params, node.inputs, expr->input_count);
}

tw_value aten_apply_formula(aten_call *call, const char *text, const char *names)
{
    tw_builder *builder = call->builder;
    aten_result_kind kind = (aten_result_kind)call->row->variant;
    tw_arg tensors[ATEN_MAX_PARAMS] = {0}, operands[ATEN_MAX_PARAMS];
    for (int i = 0; i < ATEN_MAX_PARAMS; i++)
        if (call->args[i].kind == TW_ARG_VALUE)
            tensors[i] = call->args[i];
    tw_dtype dtype = common_dtype(builder, tensors, ATEN_MAX_PARAMS, kind);
    for (int i = 0; i < ATEN_MAX_PARAMS; i++)
        operands[i] = tensors[i].kind == TW_ARG_VALUE ? as_operand(builder, tensors[i], dtype, kind)
                                                      : call->args[i];
    return aten_emit_formula(builder, text, names, operands, dtype,
                             kind == ATEN_TRUTH ? TW_BOOL : dtype);
}

tw_value aten_function_row(tw_builder *builder, aten_call *call)
{
    return aten_emit_promoted(builder, call->row->fn, (aten_result_kind)call->row->variant,
                              call->args);
}

tw_value aten_formula_row(tw_builder *builder, aten_call *call)
{
    (void)builder;
    return aten_apply_formula(call, call->row->formula, call->row->params);
}

tw_value aten_require(tw_builder *builder, tw_value value, const char *message)
{
    tw_require_params params = {0};
    (void)snprintf(params.message, sizeof params.message, "%s", message);
    return tw_emit(builder, &tw_op_require, &params, &value, 1);
}
