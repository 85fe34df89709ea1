#include "graph/patterns.h"

static tw_step only_step(const tw_expr *expr, const tw_value *inputs)
{
    if (!expr || expr->step_count != 1)
        return (tw_step){TW_FN_COUNT};
    tw_step step = {(tw_fn)expr->steps[0].fn};
    for (int i = 0; i < tw_function_of(step.fn)->arity; i++) {
        int operand = expr->steps[0].operands[i];
        step.operands[i] = operand < TW_EXPR_FIRST_CONSTANT
                               ? TW_VALUE(inputs[operand])
                               : TW_FLOAT(expr->constants[operand - TW_EXPR_FIRST_CONSTANT].real);
    }
    return step;
}

tw_step tw_step_of(const tw_builder *builder, tw_value value)
{
    const tw_node *node = tw_graph_producer(builder->graph, value);
    return node ? only_step(tw_float_expr(node->op, node->params), node->inputs)
                : (tw_step){TW_FN_COUNT};
}

tw_step tw_step_of_match(const tw_match *node)
{
    return only_step(tw_float_expr(node->op, node->params), node->inputs);
}

tw_value tw_step_with_number(const tw_step *step, tw_fn fn, double *out_number)
{
    int sides = fn == TW_FN_ADD || fn == TW_FN_MUL ? 2 : 1;
    for (int side = 0; step->fn == fn && side < sides; side++) {
        if (step->operands[side].kind == TW_ARG_VALUE &&
            step->operands[1 - side].kind == TW_ARG_FLOAT) {
            *out_number = step->operands[1 - side].real;
            return step->operands[side].value;
        }
    }
    return TW_NO_VALUE;
}

tw_value tw_step_scales(const tw_step *step, double *factor)
{
    bool divides = step->fn == TW_FN_DIV;
    double number = 1;
    tw_value value = tw_step_with_number(step, divides ? TW_FN_DIV : TW_FN_MUL, &number);
    *factor = divides ? *factor / number : *factor * number;
    return value;
}

tw_value tw_float_cast_of(const tw_builder *builder, tw_value value)
{
    const tw_node *cast = tw_made_by(builder, value, &tw_op_copy);
    return cast && tw_dtype_is_float(tw_dtype_of(builder, value)) &&
                   tw_dtype_is_float(tw_dtype_of(builder, cast->inputs[0]))
               ? cast->inputs[0]
               : TW_NO_VALUE;
}
