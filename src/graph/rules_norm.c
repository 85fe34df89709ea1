/* Makes fused norms of those that a model spells out, and pulls their neighbours into them. */
#include <math.h>
#include <string.h>

#include "graph/patterns.h"
#include "ops/normalize.h"

static tw_value value_of(tw_arg operand)
{
    return operand.kind == TW_ARG_VALUE ? operand.value : TW_NO_VALUE;
}

static tw_value argument_of(const tw_builder *builder, tw_value value, tw_fn fn)
{
    tw_step step = tw_step_of(builder, value);
    return step.fn == fn ? value_of(step.operands[0]) : TW_NO_VALUE;
}

/* Widening changes no value. */
static tw_value before_widening(const tw_builder *builder, tw_value value)
{
    tw_value narrow = tw_float_cast_of(builder, value);
    return narrow && tw_dtype_of(builder, value) == TW_FLOAT32 ? narrow : value;
}

/* A statistic that is rounded on its way is as good as one that is not. */
static tw_value before_casts(const tw_builder *builder, tw_value value)
{
    while (tw_float_cast_of(builder, value))
        value = tw_float_cast_of(builder, value);
    return value;
}

/* The reduction, if `value` is a mean along the last axis, or a sum divided by its length. */
static const tw_node *row_mean(const tw_builder *builder, tw_value value)
{
    value = before_casts(builder, value);
    tw_step step = tw_step_of(builder, value);
    double factor = 1;
    tw_value unscaled = tw_step_scales(&step, &factor);
    const tw_node *node = tw_made_by(builder, unscaled ? unscaled : value, &tw_op_reduce);
    if (!node)
        return NULL;
    const tw_reduce_params *params = node->params;
    tw_shape shape = tw_shape_of(builder, node->inputs[0]);
    factor *= params->mean ? 1 : (double)tw_shape_back(&shape, -1);
    return shape.rank > 0 && params->fn == TW_FN_ADD && params->axes == 1 << (shape.rank - 1) &&
                   tw_dtype_is_float(params->dtype) && fabs(factor - 1) < 1e-7
               ? node
               : NULL;
}

static tw_value centre_of(const tw_node *reduction)
{
    return reduction->input_count > 1 ? reduction->inputs[1] : TW_NO_VALUE;
}

static bool is_mean_of(const tw_builder *builder, tw_value mean, tw_value x)
{
    const tw_node *node = row_mean(builder, mean);
    return node && !centre_of(node) && before_widening(builder, node->inputs[0]) == x;
}

/* Gives x, if `value` is x - mean(x). */
static tw_value before_centring(const tw_builder *builder, tw_value value)
{
    tw_step step = tw_step_of(builder, value);
    tw_value x = before_widening(builder, value_of(step.operands[0]));
    return step.fn == TW_FN_SUB && is_mean_of(builder, value_of(step.operands[1]), x) ? x
                                                                                      : TW_NO_VALUE;
}

static bool is_mean_square_of(const tw_builder *builder, tw_value value, tw_value x)
{
    const tw_node *mean = row_mean(builder, value);
    if (!mean)
        return false;
    tw_value terms = before_widening(builder, mean->inputs[0]);
    if (centre_of(mean))
        return terms == before_centring(builder, x) && is_mean_of(builder, centre_of(mean), terms);
    tw_step step = tw_step_of(builder, terms);
    tw_value root = value_of(step.operands[0]);
    return (step.fn == TW_FN_SQUARE ||
            (step.fn == TW_FN_MUL && root == value_of(step.operands[1]))) &&
           before_widening(builder, root) == x;
}

/* Gives v, if `fn` with `other` as its second operand divides by sqrt(v). */
static tw_value under_the_root(const tw_builder *builder, tw_fn fn, tw_value other)
{
    other = before_casts(builder, other);
    if (fn == TW_FN_DIV)
        return argument_of(builder, other, TW_FN_SQRT);
    tw_value root = argument_of(builder, other, TW_FN_RECIPROCAL);
    return root ? argument_of(builder, root, TW_FN_SQRT) : argument_of(builder, other, TW_FN_RSQRT);
}

/* x / sqrt(mean(x^2) + epsilon), where operand number `side` is x. */
static tw_value standardise(tw_builder *builder, const tw_match *node, const tw_step *step,
                            int side)
{
    tw_value x = before_widening(builder, value_of(step->operands[side])),
             other = value_of(step->operands[1 - side]);
    tw_step padded = tw_step_of(builder, under_the_root(builder, step->fn, other));
    tw_normalize_params params = {.dtype = node->type.dtype};
    tw_value mean_square = tw_step_with_number(&padded, TW_FN_ADD, &params.epsilon);
    if (!x || !tw_is_read_once(node, other) || !is_mean_square_of(builder, mean_square, x))
        return TW_NO_VALUE;
    tw_value uncentred = before_centring(builder, x);
    params.removes_mean = uncentred != TW_NO_VALUE;
    x = uncentred ? uncentred : x;
    return tw_dtype_is_float(tw_dtype_of(builder, x))
               ? tw_emit(builder, &tw_op_normalize, &params, &x, 1)
               : TW_NO_VALUE;
}

/* A norm's node, as a copy that a rule can change and emit. */
typedef struct norm_node {
    tw_normalize_params params;
    tw_value inputs[TW_NORMALIZE_INPUT_COUNT];
} norm_node;

static norm_node copy_norm(const void *params, const tw_value *inputs, int input_count)
{
    norm_node norm = {*(const tw_normalize_params *)params};
    memcpy(norm.inputs, inputs, (size_t)input_count * sizeof(tw_value));
    return norm;
}

static tw_value emit_norm(tw_builder *builder, const norm_node *norm)
{
    return tw_emit(builder, &tw_op_normalize, &norm->params, norm->inputs,
                   TW_NORMALIZE_INPUT_COUNT);
}

/* Whether `value` is a norm of the node's shape that nothing else reads. The copy already has the
 * node's dtype. */
static bool match_norm(const tw_builder *builder, const tw_match *node, tw_value value,
                       norm_node *out_norm)
{
    const tw_node *norm = tw_made_by(builder, value, &tw_op_normalize);
    tw_shape shape = tw_shape_of(builder, value);
    if (!norm || !tw_is_read_once(node, value) || !tw_shape_equal(&shape, &node->type.shape))
        return false;
    *out_norm = copy_norm(norm->params, norm->inputs, norm->input_count);
    out_norm->params.dtype = node->type.dtype;
    return true;
}

/* A factor or a term for each column, where operand number `side` is the norm. */
static tw_value take_parameter(tw_builder *builder, const tw_match *node, const tw_step *step,
                               int side)
{
    norm_node norm;
    tw_value row = value_of(step->operands[1 - side]);
    tw_shape shape = tw_shape_of(builder, row);
    int64_t width = tw_shape_back(&node->type.shape, -1);
    int role = step->fn == TW_FN_MUL ? TW_NORMALIZE_WEIGHT : TW_NORMALIZE_BIAS;
    if (!row || !match_norm(builder, node, value_of(step->operands[side]), &norm) ||
        norm.inputs[role] || norm.inputs[TW_NORMALIZE_BIAS] ||
        !tw_dtype_is_float(tw_dtype_of(builder, row)) || tw_shape_count(&shape) != width ||
        tw_shape_back(&shape, -1) != width)
        return TW_NO_VALUE;
    norm.inputs[role] = row;
    return emit_norm(builder, &norm);
}

tw_value tw_fuse_norm(tw_builder *builder, const tw_match *node)
{
    norm_node norm;
    if (node->op == &tw_op_copy)
        return tw_dtype_is_float(node->type.dtype) &&
                       tw_dtype_of(builder, node->inputs[0]) == TW_FLOAT32 &&
                       match_norm(builder, node, node->inputs[0], &norm)
                   ? emit_norm(builder, &norm)
                   : TW_NO_VALUE;
    tw_step step = tw_step_of_match(node);
    tw_value result = TW_NO_VALUE;
    for (int side = 0; side < 2 && !result; side++) {
        if (step.fn == TW_FN_MUL || (step.fn == TW_FN_DIV && side == 0))
            result = standardise(builder, node, &step, side);
        if (!result && (step.fn == TW_FN_MUL || step.fn == TW_FN_ADD))
            result = take_parameter(builder, node, &step, side);
    }
    return result;
}

tw_value tw_fuse_norm_residual(tw_builder *builder, const tw_match *node)
{
    if (node->op != &tw_op_normalize || !node->is_only_reader[TW_NORMALIZE_INPUT])
        return TW_NO_VALUE;
    norm_node norm = copy_norm(node->params, node->inputs, node->input_count);
    tw_step sum = tw_step_of(builder, norm.inputs[TW_NORMALIZE_INPUT]);
    if (sum.fn != TW_FN_ADD || norm.inputs[TW_NORMALIZE_RESIDUAL])
        return TW_NO_VALUE;
    for (int side = 0; side < 2; side++) {
        tw_value term = value_of(sum.operands[side]);
        tw_shape shape = tw_shape_of(builder, term);
        if (!tw_dtype_is_float(tw_dtype_of(builder, term)) ||
            !tw_shape_equal(&shape, &node->type.shape))
            return TW_NO_VALUE;
        norm.inputs[side ? TW_NORMALIZE_RESIDUAL : TW_NORMALIZE_INPUT] = term;
    }
    return emit_norm(builder, &norm);
}
