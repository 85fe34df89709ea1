/* Rules that pull element-wise work into the convolution or matmul before it. */
#include <assert.h>
#include <string.h>

#include "graph/passes.h"
#include "ops/images.h"

const tw_expr *tw_float_expr(const tw_op_def *op, const void *params)
{
    const tw_elementwise_params *elementwise = params;
    if (op != &tw_op_elementwise || elementwise->expr.on_ints ||
        !tw_dtype_is_float((tw_dtype)elementwise->dtype))
        return NULL;
    return &elementwise->expr;
}

/* A product's node, as a copy that a rule can change and emit. */
typedef struct product_node {
    const tw_op_def *op;
    union {
        tw_epilogue epilogue;
        tw_conv_transpose2d_params largest;
    } params;
    tw_value inputs[TW_PRODUCT_INPUT_COUNT];
} product_node;

/* Whether input `index` is a product of the node's shape that nothing else reads. The copy already
 * has the node's dtype. */
static bool match_product(const tw_builder *builder, const tw_match *node, int index,
                          product_node *out_product)
{
    const tw_node *producer = tw_graph_producer(builder->graph, node->inputs[index]);
    tw_shape shape = tw_shape_of(builder, node->inputs[index]);
    if (!producer || !producer->op->weight_channel_axis || !node->is_only_reader[index] ||
        !tw_shape_equal(&shape, &node->type.shape))
        return false;
    assert(producer->op->params_size <= sizeof out_product->params);
    out_product->op = producer->op;
    memcpy(&out_product->params, producer->params, producer->op->params_size);
    memcpy(out_product->inputs, producer->inputs, sizeof out_product->inputs);
    out_product->params.epilogue.dtype = node->type.dtype;
    return true;
}

/* The same, for one that has no residual or activation yet, and whose other operand is a float. */
static bool match_bare_product(const tw_builder *builder, const tw_match *node, int index,
                               product_node *out_product)
{
    return match_product(builder, node, index, out_product) &&
           !out_product->inputs[TW_PRODUCT_RESIDUAL] &&
           out_product->params.epilogue.activation.step_count == 0 &&
           tw_dtype_is_float(tw_dtype_of(builder, node->inputs[1 - index]));
}

static tw_value emit_product(tw_builder *builder, const product_node *product)
{
    return tw_emit(builder, product->op, &product->params, product->inputs, TW_PRODUCT_INPUT_COUNT);
}

/* Whether the node is exactly `fn` of its two inputs. */
static bool is_binary(const tw_match *node, tw_fn fn)
{
    const tw_expr *expr = tw_float_expr(node->op, node->params);
    return expr && expr->input_count == 2 && expr->step_count == 1 && expr->steps[0].fn == fn &&
           expr->steps[0].operands[0] + expr->steps[0].operands[1] == 1;
}

static void scale_weights(tw_builder *builder, product_node *product, tw_value factors)
{
    tw_value *weight = &product->inputs[TW_PRODUCT_WEIGHT],
             *bias = &product->inputs[TW_PRODUCT_BIAS];
    tw_shape shape = tw_shape_with_rank(&(tw_shape){0}, tw_shape_of(builder, *weight).rank);
    shape.dims[product->op->weight_channel_axis(shape.rank)] =
        tw_shape_of(builder, factors).dims[0];
    tw_value column = tw_emit_reshape(builder, factors, shape);
    *weight = tw_emit_floats(builder, TW_FN_MUL, TW_FLOAT32, TW_VALUE(*weight), TW_VALUE(column));
    if (*bias)
        *bias = tw_emit_floats(builder, TW_FN_MUL, TW_FLOAT32, TW_VALUE(*bias), TW_VALUE(factors));
}

/* A constant factor or term per channel, of which a batch norm is one each, goes into the weights.
 */
tw_value tw_fold_into_weights(tw_builder *builder, const tw_match *node)
{
    bool scales = is_binary(node, TW_FN_MUL);
    for (int side = 0; side < 2 && (scales || is_binary(node, TW_FN_ADD)); side++) {
        product_node product;
        tw_value other = node->inputs[1 - side], *bias = &product.inputs[TW_PRODUCT_BIAS];
        tw_shape shape = tw_shape_of(builder, other);
        int64_t channels = tw_shape_back(&node->type.shape, -1);
        if (!match_bare_product(builder, node, side, &product) || !tw_is_constant(builder, other) ||
            !tw_is_constant(builder, product.inputs[TW_PRODUCT_WEIGHT]) ||
            tw_shape_count(&shape) != channels || tw_shape_back(&shape, -1) != channels)
            continue;
        /* Scaled, the 16-bit weights of a matmul would take 32. */
        if (scales && product.op == &tw_op_matmul &&
            tw_dtype_of(builder, product.inputs[TW_PRODUCT_WEIGHT]) != TW_FLOAT32)
            continue;
        other = tw_emit_reshape(builder, other, TW_SHAPE(channels));
        if (scales)
            scale_weights(builder, &product, other);
        else
            *bias = *bias ? tw_emit_floats(builder, TW_FN_ADD, TW_FLOAT32, TW_VALUE(*bias),
                                           TW_VALUE(other))
                          : other;
        /* Nothing is left of the node that was folded, so reports name the product's line. */
        builder->graph->source = tw_graph_producer(builder->graph, node->inputs[side])->source;
        return emit_product(builder, &product);
    }
    return TW_NO_VALUE;
}

static tw_value fuse_activation(tw_builder *builder, const tw_match *node, const tw_expr *expr)
{
    product_node product;
    if (!tw_may_skip_rounding(tw_dtype_of(builder, node->inputs[0]), expr, node->type.dtype) ||
        !match_product(builder, node, 0, &product))
        return TW_NO_VALUE;
    tw_expr *activation = &product.params.epilogue.activation;
    int so_far = activation->step_count ? TW_EXPR_FIRST_STEP + activation->step_count - 1 : 0;
    activation->input_count = 1;
    return tw_expr_inline(activation, expr, &so_far) < 0 ? TW_NO_VALUE
                                                         : emit_product(builder, &product);
}

tw_value tw_fuse_epilogue(tw_builder *builder, const tw_match *node)
{
    const tw_expr *expr = tw_float_expr(node->op, node->params);
    if (expr && expr->input_count == 1)
        return fuse_activation(builder, node, expr);
    for (int side = 0; side < 2 && is_binary(node, TW_FN_ADD); side++) {
        product_node product;
        tw_shape shape = tw_shape_of(builder, node->inputs[1 - side]);
        if (!match_bare_product(builder, node, side, &product) ||
            !tw_shape_equal(&shape, &node->type.shape) ||
            tw_is_constant(builder, node->inputs[side]))
            continue;
        product.inputs[TW_PRODUCT_RESIDUAL] = node->inputs[1 - side];
        return emit_product(builder, &product);
    }
    return TW_NO_VALUE;
}

/* PyTorch flattens the rows of a linear layer and restores them after it, which would keep the
 * product from what follows. */
tw_value tw_reshape_before_matmul(tw_builder *builder, const tw_match *node)
{
    const tw_node *matmul = node->op == &tw_op_reshape && node->is_only_reader[0]
                                ? tw_made_by(builder, node->inputs[0], &tw_op_matmul)
                                : NULL;
    if (!matmul || node->type.shape.rank <= 2 || matmul->inputs[TW_PRODUCT_RESIDUAL] ||
        tw_shape_of(builder, node->inputs[0]).rank != 2)
        return TW_NO_VALUE;
    product_node product = {&tw_op_matmul, {*(const tw_epilogue *)matmul->params}};
    memcpy(product.inputs, matmul->inputs, sizeof product.inputs);
    tw_shape weight = tw_shape_of(builder, product.inputs[TW_PRODUCT_WEIGHT]),
             rows = node->type.shape;
    if (tw_shape_back(&rows, -1) != weight.dims[1] || weight.dims[1] == 0)
        return TW_NO_VALUE;
    rows.dims[rows.rank - 1] = weight.dims[0];
    product.inputs[TW_PRODUCT_INPUT] =
        tw_emit_reshape(builder, product.inputs[TW_PRODUCT_INPUT], rows);
    return emit_product(builder, &product);
}

/* Makes input `1 - side` the second input of the activation of the matmul at `side`. */
static tw_value fuse_second_input(tw_builder *builder, const tw_match *node, const tw_expr *expr,
                                  int side)
{
    product_node product;
    if (tw_dtype_of(builder, node->inputs[side]) != node->type.dtype ||
        !match_product(builder, node, side, &product) || product.op != &tw_op_matmul ||
        product.inputs[TW_PRODUCT_RESIDUAL] || tw_is_constant(builder, node->inputs[side]))
        return TW_NO_VALUE;
    tw_expr *activation = &product.params.epilogue.activation;
    int places[2] = {1, 1};
    places[side] = activation->step_count ? TW_EXPR_FIRST_STEP + activation->step_count - 1 : 0;
    activation->input_count = 2;
    if (tw_expr_inline(activation, expr, places) < 0)
        return TW_NO_VALUE;
    product.inputs[TW_PRODUCT_RESIDUAL] =
        tw_emit_broadcast(builder, node->inputs[1 - side], node->type.shape);
    return emit_product(builder, &product);
}

static tw_value keep_weight_packed(tw_builder *builder, const tw_match *node)
{
    tw_epilogue epilogue = *(const tw_epilogue *)node->params;
    tw_value weight = node->inputs[TW_PRODUCT_WEIGHT];
    if (epilogue.weight_format || !tw_is_constant(builder, weight) ||
        tw_is_constant(builder, node->inputs[TW_PRODUCT_INPUT]))
        return TW_NO_VALUE;
    epilogue.weight_format = tw_dtype_of(builder, weight);
    return tw_emit(builder, &tw_op_matmul, &epilogue, node->inputs, node->input_count);
}

/* Constant weights are packed in their own format. Element-wise work with one more operand, such as
 * a gate or the mask of a gradient, joins the later of the matmuls that it reads. */
tw_value tw_finish_matmul(tw_builder *builder, const tw_match *node)
{
    if (node->op == &tw_op_matmul)
        return keep_weight_packed(builder, node);
    const tw_expr *expr = tw_float_expr(node->op, node->params);
    if (!expr || expr->input_count != 2)
        return TW_NO_VALUE;
    int later = node->inputs[1] > node->inputs[0];
    tw_value fused = fuse_second_input(builder, node, expr, later);
    return fused ? fused : fuse_second_input(builder, node, expr, 1 - later);
}
