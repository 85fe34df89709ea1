/* Finds matmul(softmax(f(matmul(q, k'))), v), where f scales, adds and fills, and makes it fused
 * attention. Any such f is (kept ? scale * score : 0) + mask. */
#include "graph/attention.h"
#include "graph/patterns.h"

enum {
    MAX_EDITS = 8,
    WIDEST_HEAD = 512, /* past this, blocked matmuls are faster */
};

/* A step of f, whose operand number `side` is the scores. */
typedef struct edit {
    tw_step step;
    int side;
    tw_shape shape;
} edit;

typedef struct pattern {
    tw_builder *builder;
    const tw_match *node;
    tw_shape scores;       /* of the shapes that they take, the one with the most axes */
    edit edits[MAX_EDITS]; /* from the last to the first */
    int edit_count;
    tw_value product;
    tw_attention_operands operands;
    double scale;
} pattern;

static bool is_plain_matmul(const tw_builder *builder, const tw_op_def *op, const void *params,
                            const tw_value *inputs)
{
    return op == &tw_op_matmul && ((const tw_epilogue *)params)->activation.step_count == 0 &&
           !inputs[TW_PRODUCT_BIAS] && !inputs[TW_PRODUCT_RESIDUAL] &&
           !tw_is_constant(builder, inputs[TW_PRODUCT_WEIGHT]);
}

/* Whether `value` is the scores in some grouping of their batch, and serves nothing else. */
static bool may_be_scores(const pattern *found, tw_value value)
{
    tw_shape shape = tw_shape_of(found->builder, value);
    return shape.rank >= 2 && tw_is_read_once(found->node, value) &&
           tw_shape_count(&shape) == tw_shape_count(&found->scores) &&
           tw_shape_back(&shape, -1) == tw_shape_back(&found->scores, -1) &&
           tw_shape_back(&shape, -2) == tw_shape_back(&found->scores, -2);
}

/* Goes back through reshapes and casts. Gives TW_NO_VALUE if the trail is lost. */
static tw_value follow_scores(pattern *found, tw_value value)
{
    while (may_be_scores(found, value)) {
        tw_shape shape = tw_shape_of(found->builder, value);
        if (shape.rank > found->scores.rank)
            found->scores = shape;
        const tw_node *reshape = tw_made_by(found->builder, value, &tw_op_reshape);
        tw_value earlier = reshape ? reshape->inputs[0] : tw_float_cast_of(found->builder, value);
        if (!earlier)
            return value;
        value = earlier;
    }
    return TW_NO_VALUE;
}

static bool can_edit(const tw_builder *builder, const tw_step *step, int side)
{
    if (step->operands[side].kind != TW_ARG_VALUE)
        return false;
    for (int i = 0; i < TW_FN_MAX_ARITY; i++)
        if (i != side && step->operands[i].kind == TW_ARG_VALUE &&
            step->operands[i].value == step->operands[side].value)
            return false;
    if (step->fn == TW_FN_WHERE)
        return side > 0;
    if (side == 1 && (step->fn == TW_FN_SUB || step->fn == TW_FN_DIV))
        return false;
    if (step->fn != TW_FN_MUL && step->fn != TW_FN_DIV)
        return step->fn == TW_FN_ADD || step->fn == TW_FN_SUB;
    /* A factor that all keys share can go to the queries. */
    tw_arg factor = step->operands[1 - side];
    tw_shape shape = tw_shape_of(builder, factor.kind == TW_ARG_VALUE ? factor.value : TW_NO_VALUE);
    return tw_shape_back(&shape, -1) == 1;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_EDITS deep */
static bool find_product(pattern *found, tw_value value, int edit_count)
{
    value = follow_scores(found, value);
    const tw_node *node = tw_graph_producer(found->builder->graph, value);
    if (node && is_plain_matmul(found->builder, node->op, node->params, node->inputs)) {
        found->product = value;
        found->edit_count = edit_count;
        return true;
    }
    tw_step step = tw_step_of(found->builder, value);
    for (int side = 0; side < TW_FN_MAX_ARITY && edit_count < MAX_EDITS; side++) {
        found->edits[edit_count] = (edit){step, side, tw_shape_of(found->builder, value)};
        if (can_edit(found->builder, &step, side) &&
            find_product(found, step.operands[side].value, edit_count + 1))
            return true;
    }
    return false;
}

/* `batch` with the last two axes of `matrix`. */
static tw_shape with_matrix(tw_shape batch, const tw_shape *matrix)
{
    batch.dims[batch.rank - 2] = tw_shape_back(matrix, -2);
    batch.dims[batch.rank - 1] = tw_shape_back(matrix, -1);
    return batch;
}

static tw_value widened(tw_builder *builder, tw_value value, const tw_shape *batch)
{
    tw_shape own = tw_shape_of(builder, value);
    value = tw_emit_reshape(builder, value, tw_shape_with_rank(&own, batch->rank));
    return tw_emit_broadcast(builder, value, with_matrix(*batch, &own));
}

/* An operand of a node of shape `user`, with its batch grouped as that of the scores. */
static tw_value regrouped(const pattern *found, tw_value value, const tw_shape *user)
{
    tw_builder *builder = found->builder;
    tw_shape own = tw_shape_of(builder, value), wanted = with_matrix(found->scores, &own),
             given = with_matrix(*user, &own), single = with_matrix(TW_SHAPE(1, 1), &own);
    if (tw_shape_equal(&wanted, &given))
        return value;
    if (tw_shape_count(&own) == tw_shape_count(&single))
        return tw_emit_reshape(builder, value, single);
    return tw_emit_reshape(builder, widened(builder, value, user), wanted);
}

static tw_value emit(const pattern *found, tw_fn fn, tw_arg a, tw_arg b, tw_arg c)
{
    return tw_emit_floats(found->builder, fn, TW_FLOAT32, a, b, c);
}

static tw_arg operand_of(const pattern *found, const edit *change, int index)
{
    tw_arg operand = change->step.operands[index];
    return operand.kind == TW_ARG_VALUE ? TW_VALUE(regrouped(found, operand.value, &change->shape))
                                        : operand;
}

static void apply_fill(pattern *found, const edit *change)
{
    tw_attention_operands *operands = &found->operands;
    tw_arg flags = TW_VALUE(emit(found, change->side == 1 ? TW_FN_NE : TW_FN_EQ,
                                 operand_of(found, change, 0), TW_FLOAT(0), TW_NONE));
    operands->mask =
        emit(found, TW_FN_WHERE, flags, operands->mask ? TW_VALUE(operands->mask) : TW_FLOAT(0),
             operand_of(found, change, 3 - change->side));
    operands->kept = operands->kept
                         ? emit(found, TW_FN_MUL, flags, TW_VALUE(operands->kept), TW_NONE)
                         : flags.value;
}

static void apply_arithmetic(pattern *found, const edit *change)
{
    tw_value *mask = &found->operands.mask, *queries = &found->operands.queries;
    tw_fn fn = change->step.fn;
    tw_arg other = operand_of(found, change, 1 - change->side);
    bool scales = fn == TW_FN_MUL || fn == TW_FN_DIV;
    if (scales && !tw_step_scales(&change->step, &found->scale))
        *queries = emit(found, fn, TW_VALUE(*queries), other, TW_NONE);
    if (!*mask && fn == TW_FN_ADD && other.kind == TW_ARG_VALUE &&
        tw_dtype_is_float(tw_dtype_of(found->builder, other.value)))
        *mask = other.value;
    else if (*mask || !scales)
        *mask = emit(found, fn, *mask ? TW_VALUE(*mask) : TW_FLOAT(0), other, TW_NONE);
}

/* Takes a number that scales the queries or the keys into the scale of the scores. */
static tw_value unscaled(pattern *found, tw_value value)
{
    tw_step step = tw_step_of(found->builder, value);
    double scale = found->scale;
    tw_value plain = tw_step_scales(&step, &scale);
    if (!plain || !tw_is_read_once(found->node, value) ||
        !tw_dtype_is_float(tw_dtype_of(found->builder, plain)))
        return value;
    found->scale = scale;
    return plain;
}

static void read_product(pattern *found)
{
    tw_builder *builder = found->builder;
    const tw_value *inputs = tw_graph_producer(builder->graph, found->product)->inputs;
    tw_shape shape = tw_shape_of(builder, found->product);
    tw_value queries = unscaled(found, regrouped(found, inputs[TW_PRODUCT_INPUT], &shape));
    found->operands.queries = widened(builder, queries, &found->scores);

    /* Whichever of the transposition and the regrouping came last is undone first. */
    tw_value keys = inputs[TW_PRODUCT_WEIGHT];
    found->operands.keys =
        tw_made_by(builder, keys, &tw_op_permute)
            ? regrouped(found, tw_emit_transpose(builder, keys), &shape)
            : tw_emit_transpose(builder, unscaled(found, regrouped(found, keys, &shape)));
}

/* Whether the last matmul has work, heads of a usual width, and no more of a batch than the scores.
 */
static bool suits_attention(const tw_shape *result, const tw_shape *scores)
{
    int64_t width = tw_shape_back(result, -1), keys = tw_shape_back(scores, -1);
    return tw_shape_count(result) > 0 && keys > 0 && width <= WIDEST_HEAD &&
           tw_shape_count(result) / width == tw_shape_count(scores) / keys;
}

tw_value tw_fuse_attention(tw_builder *builder, const tw_match *node)
{
    /* So that a reshape after the attention cancels the one that ends it. */
    if (node->op == &tw_op_reshape)
        return tw_emit_reshape(builder, node->inputs[0], node->type.shape);
    if (!is_plain_matmul(builder, node->op, node->params, node->inputs))
        return TW_NO_VALUE;
    pattern found = {builder, node, tw_shape_of(builder, node->inputs[TW_PRODUCT_INPUT]),
                     .scale = 1};
    if (!suits_attention(&node->type.shape, &found.scores))
        return TW_NO_VALUE;
    tw_value shares = follow_scores(&found, node->inputs[TW_PRODUCT_INPUT]);
    const tw_node *softmax = tw_made_by(builder, shares, &tw_op_softmax);
    const tw_softmax_params *how = softmax ? softmax->params : NULL;
    if (!how || how->log || how->axis != tw_shape_of(builder, shares).rank - 1 ||
        !find_product(&found, softmax->inputs[0], 0))
        return TW_NO_VALUE;
    tw_shape queries = tw_shape_of(
        builder, tw_graph_producer(builder->graph, found.product)->inputs[TW_PRODUCT_INPUT]);
    if (tw_shape_back(&queries, -1) > WIDEST_HEAD)
        return TW_NO_VALUE;

    read_product(&found);
    for (int i = found.edit_count; i-- > 0;)
        (found.edits[i].step.fn == TW_FN_WHERE ? apply_fill : apply_arithmetic)(&found,
                                                                                &found.edits[i]);
    found.operands.values = regrouped(&found, node->inputs[TW_PRODUCT_WEIGHT], &node->type.shape);
    tw_attention_params params = tw_attention_with(found.scale, false, node->type.dtype);
    params.blind_gives_nan = (int16_t)!how->is_safe;
    return tw_emit_reshape(builder, tw_emit_attention(builder, &params, found.operands, NULL),
                           node->type.shape);
}
