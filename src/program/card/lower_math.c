/* Lowerings of element-wise functions and reductions. All work on tiles. */
#include "ops/order.h"
#include "ops/random.h"
#include "ops/scan.h"
#include "program/card/functions.h"

static tw_card_slot call1(tw_card_builder *builder, const char *op, tw_card_slot a)
{
    return tw_card_call(builder, op, TW_ARGS(TW_SLOT(a)));
}

static tw_card_slot call2(tw_card_builder *builder, const char *op, tw_card_slot a, tw_card_slot b)
{
    return tw_card_call(builder, op, TW_ARGS(TW_SLOT(a), TW_SLOT(b)));
}

/* A card does not promote, so all operands get one format: the widest float among the activations.
 * Constants follow them. */
static tw_dtype arithmetic_dtype(const tw_card_builder *builder, const tw_node *node)
{
    tw_dtype dtype = tw_card_type(builder, node->output).dtype;
    for (int i = 0; i < node->input_count; i++) {
        const tw_value_info *input = &builder->graph->values[node->inputs[i]];
        if (node->inputs[i] != TW_NO_VALUE && !input->is_constant &&
            tw_dtype_is_float(input->type.dtype) &&
            (input->type.dtype == TW_FLOAT32 || !tw_dtype_is_float(dtype)))
            dtype = input->type.dtype;
    }
    return tw_dtype_is_float(dtype) ? tw_card_dtype(dtype) : TW_FLOAT32;
}

/* A card broadcasts only the last five axes. */
static tw_card_slot repeat_outer_axes(tw_card_builder *builder, tw_card_slot slot,
                                      const tw_shape *result)
{
    tw_shape own = tw_card_spec(builder, slot).shape, wide = own;
    for (int64_t axis = 0; axis < own.rank - 5; axis++)
        wide.dims[axis] = result->dims[axis];
    return tw_shape_equal(&own, &wide) ? slot : tw_card_broadcast(builder, slot, &wide);
}

static void get_elementwise_inputs(tw_card_builder *builder, const tw_node *node, tw_dtype dtype,
                                   tw_arg *registers)
{
    tw_shape result = tw_card_type(builder, node->output).shape, shapes[TW_EXPR_MAX_INPUTS];
    int64_t kinds[TW_MAX_RANK] = {0};
    tw_value leader = node->output;
    bool is_uniform = true; /* every input is whole or a single value */
    for (int i = node->input_count - 1; i >= 0; i--) {
        shapes[i] = tw_card_type(builder, node->inputs[i]).shape;
        shapes[i] = tw_shape_with_rank(&shapes[i], result.rank);
        for (int64_t axis = 0; axis < result.rank; axis++)
            kinds[axis] = 2 * kinds[axis] + (shapes[i].dims[axis] == 1);
        bool is_whole = tw_shape_equal(&shapes[i], &result);
        is_uniform &= is_whole || tw_shape_count(&shapes[i]) == 1;
        if (is_whole && !builder->graph->values[node->inputs[i]].is_constant)
            leader = node->inputs[i];
    }
    tw_folding folding = tw_fold_axes(&result, kinds);
    tw_shape whole = tw_card_free_shape(builder, leader), folded = tw_fold_shape(&folding, &result);
    for (int i = 0; i < node->input_count; i++) {
        tw_shape shape = tw_fold_shape(&folding, &shapes[i]);
        if (is_uniform && tw_shape_count(&shape) > 1)
            shape = whole;
        tw_card_slot slot = tw_card_get(builder, node->inputs[i], dtype, &shape, TW_TILED);
        registers[i] = TW_SLOT(is_uniform ? slot : repeat_outer_axes(builder, slot, &folded));
    }
}

/* `registers` holds the inputs, in `dtype`. */
static tw_card_slot lower_expr(tw_card_builder *builder, const tw_node *node, const tw_expr *expr,
                               tw_dtype dtype, tw_arg *registers)
{
    tw_card_slot slot = tw_card_evaluate(builder, expr, dtype, registers);
    tw_dtype result = tw_card_type(builder, node->output).dtype;
    if (result == TW_BOOL && !tw_card_gives_bool(expr))
        return tw_card_call(builder, "ttnn.ne", TW_ARGS(TW_SLOT(slot), TW_INT(0)));
    return tw_card_wrap(builder, slot, result);
}

tw_card_slot tw_lower_elementwise(tw_card_builder *builder, const tw_node *node)
{
    const tw_expr *expr = &((const tw_elementwise_params *)node->params)->expr;
    tw_dtype dtype = expr->on_ints ? TW_INT32 : arithmetic_dtype(builder, node);
    tw_arg registers[TW_EXPR_REGISTERS] = {0};
    get_elementwise_inputs(builder, node, dtype, registers);
    return lower_expr(builder, node, expr, dtype, registers);
}

tw_card_slot tw_lower_random(tw_card_builder *builder, const tw_node *node)
{
    const tw_expr *expr = &((const tw_random_params *)node->params)->expr;
    if (expr->on_ints || node->input_count > 0)
        return tw_card_give_up(builder, "a card draws only floats, and reads no tensor to do so");
    tw_shape shape = tw_card_free_shape(builder, node->output);
    tw_arg dims[TW_MAX_RANK], registers[TW_EXPR_REGISTERS] = {0};
    registers[0] = TW_SLOT(tw_card_call(builder, "ttnn.rand",
                                        TW_ARGS(tw_card_ints(&shape, dims), TW_DEVICE(NULL),
                                                tw_named("dtype", TW_DTYPE(TW_FLOAT32)))));
    return lower_expr(builder, node, expr, TW_FLOAT32, registers);
}

/* A card has no way to fail a run by its values. */
tw_card_slot tw_lower_require(tw_card_builder *builder, const tw_node *node)
{
    return tw_card_get_any(builder, node->inputs[0]);
}

static tw_card_slot reduce(tw_card_builder *builder, const char *op, tw_card_slot input,
                           const tw_shape *axes)
{
    tw_arg dims[TW_MAX_RANK];
    return tw_card_call(
        builder, op,
        TW_ARGS(TW_SLOT(input),
                tw_named("dim", axes->rank == 1 ? TW_INT(axes->dims[0]) : tw_card_ints(axes, dims)),
                tw_named("keepdim", TW_FLAG(true))));
}

/* ttnn.prod takes only bfloat16; for the rest, the last running product is the whole. */
static tw_card_slot product_along(tw_card_builder *builder, tw_card_slot input, int64_t axis)
{
    tw_spec spec = tw_card_spec(builder, input);
    if (spec.dtype == TW_BFLOAT16 || spec.shape.dims[axis] == 0)
        return reduce(builder, "ttnn.prod", input, &TW_SHAPE(axis));
    tw_card_slot running =
        tw_card_call(builder, "ttnn.cumprod", TW_ARGS(TW_SLOT(input), TW_INT(axis)));
    tw_shape starts = {spec.shape.rank};
    starts.dims[axis] = spec.shape.dims[axis] - 1;
    tw_arg items[2][TW_MAX_RANK];
    return tw_card_call(builder, "ttnn.slice",
                        TW_ARGS(TW_SLOT(running), tw_card_ints(&starts, items[0]),
                                tw_card_ints(&spec.shape, items[1])));
}

tw_card_slot tw_lower_reduce(tw_card_builder *builder, const tw_node *node)
{
    static const char *const ops[TW_FN_COUNT] = {
        [TW_FN_ADD] = "ttnn.sum", [TW_FN_MAXIMUM] = "ttnn.max", [TW_FN_MINIMUM] = "ttnn.min"};
    const tw_reduce_params *params = node->params;
    tw_type input = tw_card_type(builder, node->inputs[0]);
    tw_shape result = tw_card_type(builder, node->output).shape, axes = {0};
    int64_t kinds[TW_MAX_RANK];
    for (int64_t axis = 0; axis < input.shape.rank; axis++)
        kinds[axis] = params->axes >> axis & 1;
    tw_folding folding = tw_fold_axes(&input.shape, kinds);
    tw_shape shape = tw_shape_count(&result) == 1 ? tw_card_free_shape(builder, node->inputs[0])
                                                  : tw_fold_shape(&folding, &input.shape);
    result = tw_fold_shape(&folding, &result);
    for (int64_t axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] != result.dims[axis])
            axes.dims[axes.rank++] = axis;
    if (axes.rank == 0 && node->input_count == 1)
        return tw_card_get_any(builder, node->inputs[0]);

    /* A card reduces only floats. */
    tw_dtype dtype = arithmetic_dtype(builder, node);
    tw_card_slot slot = tw_card_get(builder, node->inputs[0], dtype, &shape, TW_TILED);
    if (node->input_count > 1) {
        tw_card_slot centres = tw_card_get(builder, node->inputs[1], dtype, &result, TW_TILED);
        slot = call1(builder, "ttnn.square", call2(builder, "ttnn.subtract", slot, centres));
    }
    if (params->fn == TW_FN_MUL)
        for (int64_t i = 0; i < axes.rank; i++)
            slot = product_along(builder, slot, axes.dims[i]);
    else if (axes.rank > 0)
        slot = reduce(builder, params->mean ? "ttnn.mean" : ops[params->fn], slot, &axes);
    if (params->dtype == TW_BOOL)
        return tw_card_call(builder, "ttnn.ne", TW_ARGS(TW_SLOT(slot), TW_INT(0)));
    return slot;
}

/* A card finds only the largest, along the last axis. */
tw_card_slot tw_lower_arg_extreme(tw_card_builder *builder, const tw_node *node)
{
    const tw_arg_extreme_params *params = node->params;
    tw_type input = tw_card_type(builder, node->inputs[0]);
    tw_shape shape = TW_SHAPE(1, 1, input.shape.dims[params->axis], 1);
    for (int64_t axis = 0; axis < input.shape.rank; axis++)
        if (axis != params->axis)
            shape.dims[axis < params->axis ? 1 : 3] *= input.shape.dims[axis];
    bool is_last = shape.dims[3] == 1;
    if (is_last)
        shape = TW_SHAPE(1, 1, shape.dims[1], shape.dims[2]);
    tw_dtype dtype = tw_card_dtype(input.dtype);
    tw_card_slot x = tw_card_get(builder, node->inputs[0], dtype, &shape, TW_TILED);
    if (!is_last)
        x = tw_card_call(builder, "ttnn.transpose", TW_ARGS(TW_SLOT(x), TW_INT(2), TW_INT(3)));
    if (!params->largest)
        x = call1(builder, "ttnn.neg", x);
    shape = tw_card_spec(builder, x).shape;
    if (!tw_dtype_is_float(dtype))
        x = tw_card_convert(builder, x, dtype, &shape, TW_ROW_MAJOR);
    return tw_card_call(builder, "ttnn.argmax", TW_ARGS(TW_SLOT(x), TW_INT(3)));
}

/* A card swaps the scanned axis with the first, so a first axis of size 1 would be padded to a
 * tile. Gives the axis its new place. */
static int64_t fold_for_scan(tw_shape *shape, int64_t axis)
{
    int64_t height = shape->rank > 1 ? shape->dims[shape->rank - 2] : 1;
    axis = tw_fold_around(shape, axis);
    if (shape->rank > 4 || axis < 2)
        return axis;
    int64_t rows = shape->dims[0] * shape->dims[1] * shape->dims[2];
    if (axis == 2 || rows % height != 0)
        height = shape->dims[2];
    if (axis == 3 && rows % TW_TILE_SIZE == 0)
        height = TW_TILE_SIZE;
    *shape = TW_SHAPE(rows / height, 1, height, shape->dims[3]);
    return axis;
}

tw_card_slot tw_lower_scan(tw_card_builder *builder, const tw_node *node)
{
    const tw_scan_params *params = node->params;
    if (params->kind > TW_SCAN_PRODUCT)
        return tw_card_give_up(builder, "a card scans only sums and products");
    tw_shape shape = tw_card_type(builder, node->inputs[0]).shape;
    int64_t axis = fold_for_scan(&shape, params->axis);
    tw_card_slot x =
        tw_card_get(builder, node->inputs[0], tw_card_dtype(params->dtype), &shape, TW_TILED);
    return tw_card_call(builder, params->kind == TW_SCAN_SUM ? "ttnn.cumsum" : "ttnn.cumprod",
                        TW_ARGS(TW_SLOT(x), TW_INT(axis),
                                tw_named("reverse_order", TW_FLAG(params->reverse != 0))));
}

tw_card_slot tw_lower_softmax(tw_card_builder *builder, const tw_node *node)
{
    const tw_softmax_params *params = node->params;
    tw_shape shape = tw_card_type(builder, node->inputs[0]).shape;
    tw_shape axis = TW_SHAPE(tw_fold_around(&shape, params->axis));
    /* At rank 4 a card keeps whole rows in L1, and from rank 5 on it streams long ones. */
    if (!params->log && shape.rank == 4 && axis.dims[0] == 3 && shape.dims[3] > 2048) {
        shape = tw_shape_with_rank(&shape, 5);
        axis.dims[0]++;
    }
    tw_card_slot x =
        tw_card_get(builder, node->inputs[0], arithmetic_dtype(builder, node), &shape, TW_TILED);
    if (!params->log)
        return tw_card_call(builder, "ttnn.softmax",
                            TW_ARGS(TW_SLOT(x), tw_named("dim", TW_INT(axis.dims[0]))));

    /* The logarithm of a softmax would lose what underflows in it. */
    x = call2(builder, "ttnn.subtract", x, reduce(builder, "ttnn.max", x, &axis));
    tw_card_slot total = reduce(builder, "ttnn.sum", call1(builder, "ttnn.exp", x), &axis);
    return call2(builder, "ttnn.subtract", x, call1(builder, "ttnn.log", total));
}
