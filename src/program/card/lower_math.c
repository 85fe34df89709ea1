/* Lowerings of element-wise functions and reductions. All work on tiles. */
#include "ops/order.h"
#include "ops/random.h"
#include "ops/scan.h"
#include "program/card/builder.h"

typedef struct function_row {
    const char *op;
    const char *keywords[TW_FN_MAX_ARITY]; /* of the operands that go by name */
    bool gives_bool;
    const char *note;
} function_row;

static const function_row functions[TW_FN_COUNT] = {
    [TW_FN_IDENTITY] = {"ttnn.identity"},
    [TW_FN_NEG] = {"ttnn.neg"},
    [TW_FN_ABS] = {"ttnn.abs"},
    [TW_FN_SIGN] = {"ttnn.sign"},
    [TW_FN_SQUARE] = {"ttnn.square"},
    [TW_FN_SQRT] = {"ttnn.sqrt"},
    [TW_FN_RSQRT] = {"ttnn.rsqrt"},
    [TW_FN_RECIPROCAL] = {"ttnn.reciprocal"},
    [TW_FN_EXP] = {"ttnn.exp"},
    [TW_FN_LOG] = {"ttnn.log"},
    [TW_FN_SIN] = {"ttnn.sin"},
    [TW_FN_COS] = {"ttnn.cos"},
    [TW_FN_TANH] = {"ttnn.tanh"},
    [TW_FN_ERF] = {"ttnn.erf"},
    [TW_FN_FLOOR] = {"ttnn.floor"},
    [TW_FN_CEIL] = {"ttnn.ceil"},
    [TW_FN_RELU] = {"ttnn.relu"},
    [TW_FN_SIGMOID] = {"ttnn.sigmoid"},
    [TW_FN_SILU] = {"ttnn.silu"},
    [TW_FN_MISH] = {"ttnn.mish"},
    [TW_FN_GELU] = {"ttnn.gelu"},
    [TW_FN_GELU_TANH] = {"ttnn.gelu", .note = "stands for GELU's tanh form, which TT-NN lacks"},
    [TW_FN_HARDSIGMOID] = {"ttnn.hardsigmoid"},
    [TW_FN_HARDSWISH] = {"ttnn.hardswish"},
    [TW_FN_LOGICAL_NOT] = {"ttnn.logical_not", .gives_bool = true},
    [TW_FN_EXP2] = {"ttnn.exp2"},
    [TW_FN_EXPM1] = {"ttnn.expm1"},
    [TW_FN_LOG2] = {"ttnn.log2"},
    [TW_FN_LOG10] = {"ttnn.log10"},
    [TW_FN_LOG1P] = {"ttnn.log1p"},
    [TW_FN_TAN] = {"ttnn.tan"},
    [TW_FN_ASIN] = {"ttnn.asin"},
    [TW_FN_ACOS] = {"ttnn.acos"},
    [TW_FN_ATAN] = {"ttnn.atan"},
    [TW_FN_SINH] = {"ttnn.sinh"},
    [TW_FN_COSH] = {"ttnn.cosh"},
    [TW_FN_ASINH] = {"ttnn.asinh"},
    [TW_FN_ACOSH] = {"ttnn.acosh"},
    [TW_FN_ATANH] = {"ttnn.atanh"},
    [TW_FN_ERFC] = {"ttnn.erfc"},
    [TW_FN_ERFINV] = {"ttnn.erfinv"},
    [TW_FN_LGAMMA] = {"ttnn.lgamma"},
    [TW_FN_DIGAMMA] = {"ttnn.digamma"},
    [TW_FN_I0] = {"ttnn.i0"},
    [TW_FN_I1] = {"ttnn.i1"},
    [TW_FN_ROUND] = {"ttnn.round"},
    [TW_FN_TRUNC] = {"ttnn.trunc"},
    [TW_FN_BITWISE_NOT] = {"ttnn.bitwise_not"},
    [TW_FN_SIGNBIT] = {"ttnn.signbit", .gives_bool = true},
    [TW_FN_ISNAN] = {"ttnn.isnan", .gives_bool = true},
    [TW_FN_ISINF] = {"ttnn.isinf", .gives_bool = true},
    [TW_FN_ISFINITE] = {"ttnn.isfinite", .gives_bool = true},
    [TW_FN_ADD] = {"ttnn.add"},
    [TW_FN_SUB] = {"ttnn.subtract"},
    [TW_FN_MUL] = {"ttnn.multiply"},
    [TW_FN_DIV] = {"ttnn.divide"},
    [TW_FN_POW] = {"ttnn.pow"},
    [TW_FN_MAXIMUM] = {"ttnn.maximum"},
    [TW_FN_MINIMUM] = {"ttnn.minimum"},
    [TW_FN_LEAKY_RELU] = {"ttnn.leaky_relu"},
    [TW_FN_ELU] = {"ttnn.elu", {NULL, "alpha"}},
    [TW_FN_EQ] = {"ttnn.eq", .gives_bool = true},
    [TW_FN_NE] = {"ttnn.ne", .gives_bool = true},
    [TW_FN_LT] = {"ttnn.lt", .gives_bool = true},
    [TW_FN_LE] = {"ttnn.le", .gives_bool = true},
    [TW_FN_GT] = {"ttnn.gt", .gives_bool = true},
    [TW_FN_GE] = {"ttnn.ge", .gives_bool = true},
    [TW_FN_LOGICAL_AND] = {"ttnn.logical_and", .gives_bool = true},
    [TW_FN_LOGICAL_OR] = {"ttnn.logical_or", .gives_bool = true},
    [TW_FN_ATAN2] = {"ttnn.atan2"},
    [TW_FN_HYPOT] = {"ttnn.hypot"},
    [TW_FN_XLOGY] = {"ttnn.xlogy"},
    [TW_FN_LOGADDEXP] = {"ttnn.logaddexp"},
    [TW_FN_FLOOR_DIV] = {"ttnn.floor_div"},
    [TW_FN_FMOD] = {"ttnn.fmod"},
    [TW_FN_REMAINDER] = {"ttnn.remainder"},
    [TW_FN_BITWISE_AND] = {"ttnn.bitwise_and"},
    [TW_FN_BITWISE_OR] = {"ttnn.bitwise_or"},
    [TW_FN_BITWISE_XOR] = {"ttnn.bitwise_xor"},
    [TW_FN_GCD] = {"ttnn.gcd"},
    [TW_FN_LCM] = {"ttnn.lcm"},
    [TW_FN_LOGICAL_XOR] = {"ttnn.logical_xor", .gives_bool = true},
    [TW_FN_LEFT_SHIFT] = {"ttnn.bitwise_left_shift"},
    [TW_FN_RIGHT_SHIFT] = {"ttnn.bitwise_right_shift"},
    [TW_FN_CLAMP] = {"ttnn.clamp"},
    [TW_FN_WHERE] = {"ttnn.where"},
    [TW_FN_SOFTPLUS] = {"ttnn.softplus", {NULL, "beta", "threshold"}},
};

static tw_slot call1(tw_card_builder *builder, const char *op, tw_slot a)
{
    return tw_card_call(builder, op, TW_ARGS(TW_SLOT(a)));
}

static tw_slot call2(tw_card_builder *builder, const char *op, tw_slot a, tw_slot b)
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
static tw_slot repeat_outer_axes(tw_card_builder *builder, tw_slot slot, const tw_shape *result)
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
        tw_slot slot = tw_card_get(builder, node->inputs[i], dtype, &shape, TW_TILED);
        registers[i] = TW_SLOT(is_uniform ? slot : repeat_outer_axes(builder, slot, &folded));
    }
}

static tw_slot lower_step(tw_card_builder *builder, const tw_expr_step *step, tw_dtype dtype,
                          const tw_arg *registers)
{
    const tw_function *function = tw_function_of((tw_fn)step->fn);
    const function_row *row = &functions[step->fn];
    if (!row->op)
        return tw_card_give_up(builder, "the card plan has no TT-NN op for %s", function->name);
    tw_arg args[TW_FN_MAX_ARITY] = {0};
    for (int i = 0; i < function->arity; i++)
        args[i] = tw_named(row->keywords[i], registers[step->operands[i]]);

    /* The first operand of a TT-NN op is always a tensor. */
    if (args[0].kind != TW_ARG_VALUE) {
        tw_arg one = TW_INT(1);
        args[0] =
            TW_SLOT(tw_card_call(builder, "ttnn.full",
                                 TW_ARGS(TW_LIST(one, one, one, one), args[0], TW_DTYPE(dtype),
                                         TW_STRING("TILE"), TW_DEVICE(NULL))));
    }
    if (step->fn == TW_FN_IDENTITY)
        return args[0].value;
    tw_slot slot = tw_card_call(builder, row->op, args, (size_t)function->arity);
    if (row->note)
        tw_card_note(builder, slot, "%s", row->note);
    return slot;
}

/* `registers` holds the inputs, in `dtype`. */
static tw_slot lower_expr(tw_card_builder *builder, const tw_node *node, const tw_expr *expr,
                          tw_dtype dtype, tw_arg *registers)
{
    for (int i = 0; i < expr->constant_count; i++)
        registers[TW_EXPR_FIRST_CONSTANT + i] =
            expr->on_ints ? TW_INT(expr->constants[i].integer) : TW_FLOAT(expr->constants[i].real);

    tw_slot slot = registers[0].value;
    bool is_bool = false;
    for (int i = 0; i < expr->step_count; i++) {
        slot = lower_step(builder, &expr->steps[i], dtype, registers);
        registers[TW_EXPR_FIRST_STEP + i] = TW_SLOT(slot);
        is_bool = functions[expr->steps[i].fn].gives_bool;
    }
    if (tw_card_type(builder, node->output).dtype == TW_BOOL && !is_bool)
        return tw_card_call(builder, "ttnn.ne", TW_ARGS(TW_SLOT(slot), TW_INT(0)));
    return slot;
}

tw_slot tw_lower_elementwise(tw_card_builder *builder, const tw_node *node)
{
    const tw_expr *expr = &((const tw_elementwise_params *)node->params)->expr;
    tw_dtype dtype = expr->on_ints ? TW_INT32 : arithmetic_dtype(builder, node);
    tw_arg registers[TW_EXPR_REGISTERS] = {0};
    get_elementwise_inputs(builder, node, dtype, registers);
    return lower_expr(builder, node, expr, dtype, registers);
}

tw_slot tw_lower_random(tw_card_builder *builder, const tw_node *node)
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
tw_slot tw_lower_require(tw_card_builder *builder, const tw_node *node)
{
    return tw_card_get_any(builder, node->inputs[0]);
}

static tw_slot reduce(tw_card_builder *builder, const char *op, tw_slot input, const tw_shape *axes)
{
    tw_arg dims[TW_MAX_RANK];
    return tw_card_call(builder, op,
                        TW_ARGS(TW_SLOT(input), tw_card_ints(axes, dims), TW_FLAG(true)));
}

tw_slot tw_lower_reduce(tw_card_builder *builder, const tw_node *node)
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
    tw_slot slot = tw_card_get(builder, node->inputs[0], dtype, &shape, TW_TILED);
    if (node->input_count > 1) {
        tw_slot centres = tw_card_get(builder, node->inputs[1], dtype, &result, TW_TILED);
        slot = call1(builder, "ttnn.square", call2(builder, "ttnn.subtract", slot, centres));
    }
    if (params->fn == TW_FN_MUL)
        for (int64_t i = 0; i < axes.rank; i++)
            slot = tw_card_call(builder, "ttnn.prod",
                                TW_ARGS(TW_SLOT(slot), TW_INT(axes.dims[i]), TW_FLAG(true)));
    else if (axes.rank > 0)
        slot = reduce(builder, params->mean ? "ttnn.mean" : ops[params->fn], slot, &axes);
    if (params->dtype == TW_BOOL)
        return tw_card_call(builder, "ttnn.ne", TW_ARGS(TW_SLOT(slot), TW_INT(0)));
    return slot;
}

/* Merges the axes of `shape` on either side of `axis`, and gives its new place. */
static int64_t fold_around(tw_shape *shape, int64_t axis)
{
    int64_t kinds[TW_MAX_RANK] = {0};
    kinds[axis] = TW_AXIS_ALONE;
    tw_folding folding = tw_fold_axes(shape, kinds);
    *shape = tw_fold_shape(&folding, shape);
    return folding.place[axis];
}

/* A card finds only the largest, along the last axis. */
tw_slot tw_lower_arg_extreme(tw_card_builder *builder, const tw_node *node)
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
    tw_slot x = tw_card_get(builder, node->inputs[0], dtype, &shape, TW_TILED);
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
    axis = fold_around(shape, axis);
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

tw_slot tw_lower_scan(tw_card_builder *builder, const tw_node *node)
{
    const tw_scan_params *params = node->params;
    if (params->kind > TW_SCAN_PRODUCT || params->reverse)
        return tw_card_give_up(builder, "the card plan takes only forward sums and products");
    tw_shape shape = tw_card_type(builder, node->inputs[0]).shape;
    int64_t axis = fold_for_scan(&shape, params->axis);
    tw_slot x =
        tw_card_get(builder, node->inputs[0], tw_card_dtype(params->dtype), &shape, TW_TILED);
    return tw_card_call(builder, params->kind == TW_SCAN_SUM ? "ttnn.cumsum" : "ttnn.cumprod",
                        TW_ARGS(TW_SLOT(x), TW_INT(axis)));
}

tw_slot tw_lower_softmax(tw_card_builder *builder, const tw_node *node)
{
    const tw_softmax_params *params = node->params;
    tw_shape shape = tw_card_type(builder, node->inputs[0]).shape;
    tw_shape axis = TW_SHAPE(fold_around(&shape, params->axis));
    /* At rank 4 a card keeps whole rows in L1, and from rank 5 on it streams long ones. */
    if (!params->log && shape.rank == 4 && axis.dims[0] == 3 && shape.dims[3] > 2048) {
        shape = tw_shape_with_rank(&shape, 5);
        axis.dims[0]++;
    }
    tw_slot x =
        tw_card_get(builder, node->inputs[0], arithmetic_dtype(builder, node), &shape, TW_TILED);
    if (!params->log)
        return tw_card_call(builder, "ttnn.softmax", TW_ARGS(TW_SLOT(x), TW_INT(axis.dims[0])));

    /* The logarithm of a softmax would lose what underflows in it. */
    x = call2(builder, "ttnn.subtract", x, reduce(builder, "ttnn.max", x, &axis));
    tw_slot total = reduce(builder, "ttnn.sum", call1(builder, "ttnn.exp", x), &axis);
    return call2(builder, "ttnn.subtract", x, call1(builder, "ttnn.log", total));
}
