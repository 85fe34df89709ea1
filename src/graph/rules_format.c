/* Gives a model another number format.
 *
 * It starts at the float inputs and at products with constant weights, and spreads to what is
 * computed from those. Positions and masks that come from integers alone keep their precision. Each
 * new result is cast back to its old dtype, so outputs keep theirs; readers look through the cast,
 * which then drops out. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "graph/passes.h"
#include "ops/round_blocks.h"

#define LARGEST_BFLOAT16 0x1.FEp127

/* `value` in `dtype` if the format has spread to it, and otherwise as it is. */
static tw_value in_new_format(tw_builder *builder, tw_value value, tw_dtype dtype)
{
    const tw_value_info *info = &builder->graph->values[value];
    if (!value || info->is_constant || !tw_dtype_is_float(info->type.dtype))
        return value;
    if (info->kind == TW_VALUE_INPUT)
        return tw_emit_cast(builder, value, dtype);
    const tw_node *cast = tw_made_by(builder, value, &tw_op_copy);
    return cast && tw_dtype_of(builder, cast->inputs[0]) == dtype ? cast->inputs[0] : value;
}

/* Masks are made of the lowest float32, which would round to minus infinity. */
static void keep_constants_finite(tw_expr *expr)
{
    for (int i = 0; i < expr->constant_count; i++) {
        double *constant = &expr->constants[i].real;
        if (isfinite((float)*constant) && fabs(*constant) > LARGEST_BFLOAT16)
            *constant = copysign(LARGEST_BFLOAT16, *constant);
    }
}

static tw_value convert_weight(tw_builder *builder, const tw_op_def *op, tw_value weight,
                               tw_dtype format)
{
    /* A matmul rounds as it packs. */
    if (op == &tw_op_matmul)
        return weight;
    if (!tw_dtype_is_block(format))
        return tw_emit_cast(builder, weight, format);
    tw_round_blocks_params params = {op->weight_channel_axis(tw_shape_of(builder, weight).rank),
                                     format};
    return tw_emit(builder, &tw_op_round_blocks, &params, &weight, 1);
}

/* Changes the node's inputs, and `params`. Returns whether the format has spread to it. */
static bool convert_node(tw_builder *builder, const tw_match *node, void *params, tw_dtype format,
                         tw_dtype dtype)
{
    bool has_spread = false;
    for (int i = 0; i < node->input_count; i++) {
        tw_value before = node->inputs[i];
        node->inputs[i] = in_new_format(builder, before, dtype);
        has_spread |= node->inputs[i] != before;
    }
    if (node->op->weight_channel_axis) {
        tw_epilogue *epilogue = params;
        tw_value *weight = &node->inputs[TW_PRODUCT_WEIGHT];
        if (tw_is_constant(builder, *weight) &&
            !tw_is_constant(builder, node->inputs[TW_PRODUCT_INPUT])) {
            *weight = convert_weight(builder, node->op, *weight, format);
            epilogue->weight_format = format;
            has_spread = true;
        }
        epilogue->dtype = has_spread ? dtype : epilogue->dtype;
    } else if (tw_float_expr(node->op, params)) {
        tw_elementwise_params *elementwise = params;
        if (dtype == TW_BFLOAT16)
            keep_constants_finite(&elementwise->expr);
        elementwise->dtype = has_spread ? dtype : elementwise->dtype;
    } else if (has_spread && node->op->set_dtype) {
        node->op->set_dtype(params, dtype);
    }
    return has_spread;
}

static bool is_in_format(tw_builder *builder, tw_value value, tw_dtype dtype)
{
    return builder->graph->values[value].kind != TW_VALUE_INPUT &&
           in_new_format(builder, value, dtype) != value;
}

/* Once one side of a comparison is rounded the other must be, or x == x.amax() never holds. */
static tw_value compare_alike(tw_builder *builder, const tw_match *node, tw_dtype dtype)
{
    bool has_spread = false;
    for (int i = 0; node->op == &tw_op_elementwise && i < node->input_count; i++)
        has_spread |= is_in_format(builder, node->inputs[i], dtype);
    if (!has_spread)
        return TW_NO_VALUE;
    for (int i = 0; i < node->input_count; i++) {
        tw_value *input = &node->inputs[i];
        if (is_in_format(builder, *input, dtype))
            *input = in_new_format(builder, *input, dtype);
        else if (tw_dtype_is_float(tw_dtype_of(builder, *input)) &&
                 !tw_is_constant(builder, *input))
            *input = tw_emit_cast(builder, *input, dtype);
    }
    return tw_emit(builder, node->op, node->params, node->inputs, node->input_count);
}

static tw_value convert(tw_builder *builder, const tw_match *node, tw_dtype format)
{
    tw_dtype dtype = format == TW_FLOAT32 ? TW_FLOAT32 : TW_BFLOAT16;
    if (!tw_dtype_is_float(node->type.dtype))
        return dtype == TW_BFLOAT16 ? compare_alike(builder, node, dtype) : TW_NO_VALUE;
    if (node->op == &tw_op_copy) {
        tw_value source = in_new_format(builder, node->inputs[0], dtype);
        return source == node->inputs[0] ? TW_NO_VALUE
                                         : tw_emit_cast(builder, source, node->type.dtype);
    }
    /* A cache keeps its dtype, so that it can be updated in place. */
    if (node->input_count > 0 && builder->graph->values[node->inputs[0]].kind == TW_VALUE_STATE &&
        !tw_float_expr(node->op, node->params) && !node->op->weight_channel_axis)
        return TW_NO_VALUE;
    void *params = tw_duplicate(node->params, node->op->params_size);
    if (!params)
        return tw_builder_fail(builder, TW_ERR_NO_MEMORY, "the host is out of memory");
    bool has_spread = convert_node(builder, node, params, format, dtype);
    tw_value result = tw_emit(builder, node->op, params, node->inputs, node->input_count);
    free(params);
    if (has_spread)
        result = tw_emit_cast(builder, result, dtype);
    return tw_emit_cast(builder, result, node->type.dtype);
}

#define DEFINE_RULE(name, format)                                                                  \
    static tw_value name(tw_builder *builder, const tw_match *node)                                \
    {                                                                                              \
        return convert(builder, node, format);                                                     \
    }

DEFINE_RULE(to_float32, TW_FLOAT32)
DEFINE_RULE(to_bfloat16, TW_BFLOAT16)
DEFINE_RULE(to_bfloat8_b, TW_BFLOAT8_B)
DEFINE_RULE(to_bfloat4_b, TW_BFLOAT4_B)

tw_rule *tw_rule_for_format(tw_dtype format)
{
    static tw_rule *const rules[TW_DTYPE_COUNT] = {[TW_FLOAT32] = to_float32,
                                                   [TW_BFLOAT16] = to_bfloat16,
                                                   [TW_BFLOAT8_B] = to_bfloat8_b,
                                                   [TW_BFLOAT4_B] = to_bfloat4_b};
    return rules[format];
}
