#include "graph/builder.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/numbers.h"

tw_value tw_builder_fail(tw_builder *builder, tw_status status, const char *format, ...)
{
    if (builder->status == TW_OK && builder->err) {
        va_list args;
        va_start(args, format);
        (void)vsnprintf(builder->err->message, sizeof builder->err->message, format, args);
        va_end(args);
    }
    if (builder->status == TW_OK)
        builder->status = status;
    return TW_NO_VALUE;
}

const tw_node *tw_made_by(const tw_builder *builder, tw_value value, const tw_op_def *op)
{
    const tw_node *node = tw_graph_producer(builder->graph, value);
    return node && node->op == op ? node : NULL;
}

tw_value tw_emit(tw_builder *builder, const tw_op_def *op, const void *params,
                 const tw_value *inputs, int input_count)
{
    tw_value result = TW_NO_VALUE;
    if (builder->status == TW_OK)
        builder->status = tw_graph_add_node(builder->graph, op, params, inputs, input_count,
                                            &result, builder->err);
    return result;
}

static tw_value emit_with_shape(tw_builder *builder, const tw_op_def *op, tw_value value,
                                const tw_shape *shape)
{
    if (tw_shape_equal(&builder->graph->values[value].type.shape, shape))
        return value;
    /* Without whatever lies past the rank, which would keep equal nodes apart. */
    return tw_emit(builder, op, &(tw_shape_params){tw_shape_with_rank(shape, shape->rank)}, &value,
                   1);
}

tw_value tw_emit_reshape(tw_builder *builder, tw_value value, tw_shape shape)
{
    const tw_node *earlier = tw_made_by(builder, value, &tw_op_reshape);
    return emit_with_shape(builder, &tw_op_reshape, earlier ? earlier->inputs[0] : value, &shape);
}

tw_value tw_emit_broadcast(tw_builder *builder, tw_value value, tw_shape shape)
{
    return emit_with_shape(builder, &tw_op_broadcast, value, &shape);
}

tw_value tw_emit_permute(tw_builder *builder, tw_value value, const int64_t *order)
{
    const tw_node *earlier = tw_made_by(builder, value, &tw_op_permute);
    tw_permute_params params = {0};
    bool moves = false;
    for (int64_t i = 0; i < tw_shape_of(builder, value).rank; i++) {
        params.order[i] =
            earlier ? ((const tw_permute_params *)earlier->params)->order[order[i]] : order[i];
        moves |= params.order[i] != i;
    }
    tw_value source = earlier ? earlier->inputs[0] : value;
    return moves ? tw_emit(builder, &tw_op_permute, &params, &source, 1) : source;
}

tw_value tw_emit_slice(tw_builder *builder, tw_value value, tw_slice_params slice)
{
    bool is_whole = slice.start == 0 && slice.step == 1 &&
                    slice.count == tw_shape_of(builder, value).dims[slice.axis];
    return is_whole ? value : tw_emit(builder, &tw_op_slice, &slice, &value, 1);
}

tw_value tw_emit_cast(tw_builder *builder, tw_value value, tw_dtype dtype)
{
    if (tw_dtype_of(builder, value) == dtype)
        return value;
    return tw_emit(builder, &tw_op_copy, &(tw_copy_params){.dtype = dtype}, &value, 1);
}

tw_scalar tw_scalar_of(tw_builder *builder, tw_arg number, bool as_integer)
{
    if (number.kind == TW_ARG_INT || number.kind == TW_ARG_BOOL)
        return as_integer ? (tw_scalar){.integer = number.integer}
                          : (tw_scalar){.real = (double)number.integer};
    if (number.kind == TW_ARG_FLOAT && !as_integer)
        return (tw_scalar){.real = number.real};
    if (number.kind == TW_ARG_FLOAT && number.real >= -0x1p63 && number.real < 0x1p63)
        return (tw_scalar){.integer = (int64_t)number.real};
    tw_builder_fail(builder, TW_ERR_INVALID,
                    "an operand is missing, or is not a number that fits its type");
    return (tw_scalar){0};
}

int tw_intern_value(tw_value list[TW_EXPR_MAX_INPUTS], uint8_t *count, tw_value value)
{
    for (int i = 0; i < *count; i++)
        if (list[i] == value)
            return i;
    if (*count == TW_EXPR_MAX_INPUTS)
        return -1;
    list[*count] = value;
    return (*count)++;
}

tw_value tw_emit_function(tw_builder *builder, tw_fn fn, const tw_arg *operands,
                          tw_dtype operand_dtype, tw_dtype dtype)
{
    tw_elementwise_params params = {.expr.on_ints = !tw_dtype_is_float(operand_dtype),
                                    .dtype = dtype};
    tw_expr *expr = &params.expr;
    tw_value inputs[TW_EXPR_MAX_INPUTS] = {0};
    int places[TW_FN_MAX_ARITY] = {0};
    int64_t rank = 0;
    for (int i = 0; i < tw_function_of(fn)->arity; i++) {
        if (operands[i].kind == TW_ARG_VALUE) {
            places[i] = tw_intern_value(inputs, &expr->input_count, operands[i].value);
            rank = tw_max(rank, tw_shape_of(builder, operands[i].value).rank);
        } else {
            places[i] = tw_expr_constant(expr, tw_scalar_of(builder, operands[i], expr->on_ints));
        }
    }
    tw_expr_apply(expr, fn, places[0], places[1], places[2]);
    for (int i = 0; i < expr->input_count; i++) {
        tw_shape shape = tw_shape_of(builder, inputs[i]);
        inputs[i] = tw_emit_reshape(builder, inputs[i], tw_shape_with_rank(&shape, rank));
    }
    return tw_emit(builder, &tw_op_elementwise, &params, inputs, expr->input_count);
}
