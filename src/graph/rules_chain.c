/* Merges element-wise nodes and casts, so that a chain of them is one pass over memory. The chain
 * reaches across reshapes, and reads views where they lie. */
#include "base/numbers.h"
#include "graph/passes.h"

/* Parts of a concatenation in shorter runs than this are better copied than computed apart. */
#define SHORTEST_RUN 16

/* An element-wise node or a cast. */
typedef struct chain_link {
    tw_expr expr;
    tw_type type;
    tw_value inputs[TW_EXPR_MAX_INPUTS];
} chain_link;

static bool read_link(const tw_builder *builder, const tw_op_def *op, const void *params,
                      const tw_value *inputs, tw_type type, chain_link *out_link)
{
    *out_link = (chain_link){.type = type};
    if (op == &tw_op_elementwise) {
        out_link->expr = ((const tw_elementwise_params *)params)->expr;
    } else if (op == &tw_op_copy && !((const tw_copy_params *)params)->check_range) {
        out_link->expr = tw_expr_of(TW_FN_IDENTITY, 1, NULL);
        out_link->expr.on_ints =
            !tw_dtype_is_float(type.dtype) && !tw_dtype_is_float(tw_dtype_of(builder, inputs[0]));
    } else {
        return false;
    }
    for (int i = 0; i < out_link->expr.input_count; i++)
        out_link->inputs[i] = inputs[i];
    return !tw_dtype_is_block(type.dtype);
}

static bool is_cast(const tw_expr *expr)
{
    return expr->step_count == 1 && expr->steps[0].fn == TW_FN_IDENTITY && expr->input_count == 1 &&
           expr->constant_count == 0;
}

static tw_value emit_link(tw_builder *builder, const chain_link *link)
{
    /* Integers that go through float32 and back are rounded, which one cast would not do. */
    tw_dtype from = tw_dtype_of(builder, link->inputs[0]);
    if (is_cast(&link->expr) && (link->expr.on_ints || from == TW_BOOL || tw_dtype_is_float(from) ||
                                 tw_dtype_is_float(link->type.dtype)))
        return tw_emit_cast(builder, link->inputs[0], link->type.dtype);
    return tw_emit(builder, &tw_op_elementwise,
                   &(tw_elementwise_params){link->expr, link->type.dtype}, link->inputs,
                   link->expr.input_count);
}

/* Which links can be merged without changing a value */

static bool is_among(tw_fn fn, const tw_fn *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == fn)
            return true;
    return false;
}

static bool gives_truth(tw_fn fn)
{
    static const tw_fn tests[] = {
        TW_FN_EQ,          TW_FN_NE,          TW_FN_LT,          TW_FN_LE,         TW_FN_GT,
        TW_FN_GE,          TW_FN_LOGICAL_AND, TW_FN_LOGICAL_NOT, TW_FN_LOGICAL_OR, TW_FN_ISNAN,
        TW_FN_LOGICAL_XOR, TW_FN_ISINF,       TW_FN_ISFINITE,    TW_FN_SIGNBIT,
    };
    return is_among(fn, tests, TW_COUNT_OF(tests));
}

/* Whether the last bit of an operand can make a large difference. */
static bool has_jumps(const tw_expr *expr)
{
    static const tw_fn jumps[] = {
        TW_FN_FLOOR, TW_FN_CEIL,      TW_FN_ROUND,     TW_FN_TRUNC,
        TW_FN_FMOD,  TW_FN_REMAINDER, TW_FN_FLOOR_DIV, TW_FN_TRUNC_DIV,
    };
    for (int i = 0; i < expr->step_count; i++)
        if (gives_truth(expr->steps[i].fn) ||
            is_among(expr->steps[i].fn, jumps, TW_COUNT_OF(jumps)))
            return true;
    return false;
}

bool tw_may_skip_rounding(tw_dtype stored, const tw_expr *reader, tw_dtype result)
{
    return stored == TW_FLOAT32 ||
           (tw_dtype_is_float(stored) && stored == result && !has_jumps(reader));
}

/* Whether all its values are 0 or 1, and so the same on floats and on integers. */
static bool is_logic(const tw_builder *builder, const chain_link *link)
{
    bool holds = link->expr.constant_count == 0;
    for (int i = 0; i < link->expr.input_count; i++)
        holds &= tw_dtype_of(builder, link->inputs[i]) == TW_BOOL;
    for (int i = 0; i < link->expr.step_count; i++) {
        tw_fn fn = link->expr.steps[i].fn;
        holds &= (gives_truth(fn) || fn == TW_FN_IDENTITY || fn == TW_FN_WHERE) &&
                 tw_function_of(fn)->floats && tw_function_of(fn)->ints;
    }
    return holds;
}

static int last_step(const tw_expr *expr)
{
    return TW_EXPR_FIRST_STEP + expr->step_count - 1;
}

/* Makes the expression give what storing its result would leave, if that can be done. */
static bool skip_store(const tw_builder *builder, chain_link *producer, const chain_link *reader)
{
    tw_expr *expr = &producer->expr;
    tw_dtype dtype = producer->type.dtype;
    if (is_logic(builder, producer) || gives_truth(expr->steps[expr->step_count - 1].fn) ||
        dtype == (expr->on_ints ? TW_INT64 : TW_FLOAT32))
        return true;
    if (dtype != TW_BOOL)
        return !expr->on_ints && tw_may_skip_rounding(dtype, &reader->expr, reader->type.dtype);
    tw_expr is_set = tw_expr_of(TW_FN_NE, 1, (double[]){0});
    return tw_expr_inline(expr, &is_set, (int[]){last_step(expr)}) >= 0;
}

/* Shapes across reshapes */

/* The shape with the fewest axes that splitting can make of both `a` and `b`, if there is one. */
static bool split_alike(const tw_shape *a, const tw_shape *b, tw_shape *out_shape)
{
    tw_shape split = {0};
    for (int64_t i = 0, k = 0, left = 1, right = 1;;) {
        while (left == 1 && i < a->rank)
            left = a->dims[i++];
        while (right == 1 && k < b->rank)
            right = b->dims[k++];
        int64_t size = tw_min(left, right);
        if (size == 1)
            break;
        if (size == 0 || tw_max(left, right) % size || split.rank == TW_MAX_RANK)
            return false;
        split.dims[split.rank++] = size;
        left /= size;
        right /= size;
    }
    *out_shape = split;
    return true;
}

/* `value` broadcasts to `whole`, whose axes `split` cuts up. The result broadcasts to `split`. */
static tw_value split_operand(tw_builder *builder, tw_value value, const tw_shape *whole,
                              const tw_shape *split)
{
    if (tw_shape_equal(whole, split))
        return value;
    tw_shape own = tw_shape_of(builder, value), shape = *split;
    for (int64_t i = 0, axis = -1, left = 1; i < shape.rank; left /= split->dims[i++]) {
        while (left == 1)
            left = whole->dims[++axis];
        if (tw_shape_back(&own, axis - whole->rank) == 1)
            shape.dims[i] = 1;
    }
    return tw_emit_reshape(builder, value, shape);
}

/* Merging */

/* A link, the producers that are to be computed inside it, and a shape that suits them all. */
typedef struct chain {
    chain_link last, producers[TW_EXPR_MAX_INPUTS];
    uint32_t merged; /* a bit for each input */
    bool on_ints, may_change_domain;
    tw_shape shape;
} chain;

/* Gives the operand that holds the link's value, or -1 if there is no room. */
static int append_link(tw_builder *builder, const chain *c, const chain_link *link, uint32_t merged,
                       int *places, chain_link *whole)
{
    for (int i = 0; i < link->expr.input_count; i++) {
        if (!(merged >> i & 1))
            places[i] = tw_intern_value(
                whole->inputs, &whole->expr.input_count,
                split_operand(builder, link->inputs[i], &link->type.shape, &c->shape));
        if (places[i] < 0)
            return -1;
    }
    return is_cast(&link->expr) ? places[0] : tw_expr_inline(&whole->expr, &link->expr, places);
}

/* False if the expression would be too long. */
static bool join_links(tw_builder *builder, const chain *c, chain_link *out_link)
{
    chain_link whole = {{.on_ints = c->on_ints}, {c->last.type.dtype, c->shape}};
    int places[TW_EXPR_MAX_INPUTS] = {0}, own_places[TW_EXPR_MAX_INPUTS];
    for (int i = 0; i < c->last.expr.input_count; i++)
        if (c->merged >> i & 1)
            places[i] = append_link(builder, c, &c->producers[i], 0, own_places, &whole);
    int result = append_link(builder, c, &c->last, c->merged, places, &whole);
    if (result >= 0 && whole.expr.step_count == 0)
        tw_expr_apply(&whole.expr, TW_FN_IDENTITY, result, 0, 0);
    if (result >= 0)
        *out_link = whole;
    return result >= 0;
}

/* Computing the producer of an input inside its reader must cost no extra work: it has no other
 * reader, is not broadcast, and is not a constant that could be computed once. */
static bool take_in(const tw_builder *builder, chain *c, int index)
{
    tw_value input = c->last.inputs[index];
    tw_shape shape = tw_shape_of(builder, input);
    if (tw_is_constant(builder, input) ||
        tw_shape_count(&shape) != tw_shape_count(&c->last.type.shape))
        return false;
    const tw_node *reshape = tw_made_by(builder, input, &tw_op_reshape);
    input = reshape ? reshape->inputs[0] : input;
    const tw_node *node = tw_graph_producer(builder->graph, input);
    tw_type type = builder->graph->values[input].type;
    if (!node || (!tw_shape_equal(&type.shape, &c->shape) &&
                  !split_alike(&c->shape, &type.shape, &c->shape)))
        return false;
    /* Strides can split the axes of any view, where merging them could take a copy. */
    if (node->op->alias)
        return reshape;

    chain_link *producer = &c->producers[index];
    if (!read_link(builder, node->op, node->params, node->inputs, type, producer))
        return false;
    bool has_domain = !is_logic(builder, producer);
    if (has_domain && c->may_change_domain)
        c->on_ints = producer->expr.on_ints;
    c->may_change_domain &= !has_domain;
    c->merged |= 1U << index;
    return (!has_domain || producer->expr.on_ints == c->on_ints) &&
           skip_store(builder, producer, &c->last);
}

/* Operands broadcast by themselves, and what is the same all along an axis is computed once. */
static void drop_broadcasts(tw_builder *builder, chain_link *link)
{
    tw_shape shape = {0};
    for (int i = 0; i < link->expr.input_count; i++) {
        const tw_node *broadcast = tw_made_by(builder, link->inputs[i], &tw_op_broadcast);
        tw_value input = broadcast ? broadcast->inputs[0] : link->inputs[i];
        tw_shape own = tw_shape_of(builder, input);
        own = tw_shape_with_rank(&own, link->type.shape.rank);
        link->inputs[i] = tw_emit_reshape(builder, input, own);
        (void)tw_shape_broadcast(&shape, &own, &shape);
    }
    link->type.shape = shape;
}

tw_value tw_fuse_chain(tw_builder *builder, const tw_match *node)
{
    chain best = {0};
    if (!read_link(builder, node->op, node->params, node->inputs, node->type, &best.last) ||
        tw_shape_count(&node->type.shape) == 0)
        return TW_NO_VALUE;
    drop_broadcasts(builder, &best.last);
    best.shape = best.last.type.shape;
    best.may_change_domain = is_logic(builder, &best.last);
    best.on_ints = best.last.expr.on_ints && !best.may_change_domain;
    chain_link whole = best.last;
    whole.expr.on_ints = best.on_ints;
    for (int i = 0; i < node->input_count && builder->status == TW_OK; i++) {
        chain longer = best;
        if (node->is_only_reader[i] && take_in(builder, &longer, i) &&
            join_links(builder, &longer, &whole))
            best = longer;
    }
    tw_value result = tw_emit_reshape(builder, emit_link(builder, &whole), best.last.type.shape);
    return tw_emit_broadcast(builder, result, node->type.shape);
}

/* Concatenations */

/* Whether it has two parts in long runs, of which one has to be copied into its place. */
static bool is_worth_splitting(const tw_builder *builder, const tw_node *concat)
{
    bool copies = false, runs_are_long = concat->input_count == 2;
    for (int i = 0; i < concat->input_count; i++) {
        const tw_node *producer = tw_graph_producer(builder->graph, concat->inputs[i]);
        tw_shape shape = tw_shape_of(builder, concat->inputs[i]);
        int64_t run = 1;
        for (int64_t axis = ((const tw_concat_params *)concat->params)->axis; axis < shape.rank;
             axis++)
            run *= shape.dims[axis];
        copies |= !producer || producer->op->alias;
        runs_are_long &= run >= SHORTEST_RUN && tw_dtype_of(builder, concat->inputs[i]) ==
                                                    tw_dtype_of(builder, concat->output);
    }
    return copies && runs_are_long;
}

static tw_value compute_by_parts(tw_builder *builder, const tw_match *node, int index,
                                 const tw_value *parts, int64_t axis)
{
    tw_value results[2];
    for (int64_t part = 0, start = 0; part < 2; part++) {
        tw_slice_params slice = {axis, start, tw_shape_of(builder, parts[part]).dims[axis], 1};
        tw_value inputs[TW_EXPR_MAX_INPUTS];
        for (int i = 0; i < node->input_count; i++) {
            tw_shape shape = tw_shape_of(builder, node->inputs[i]);
            shape = tw_shape_with_rank(&shape, node->type.shape.rank);
            inputs[i] = i == index ? parts[part] : tw_emit_reshape(builder, node->inputs[i], shape);
            if (i != index && shape.dims[axis] != 1)
                inputs[i] = tw_emit_slice(builder, inputs[i], slice);
        }
        results[part] = tw_emit(builder, node->op, node->params, inputs, node->input_count);
        start += slice.count;
    }
    return tw_emit(builder, &tw_op_concat, &(tw_concat_params){axis}, results, 2);
}

/* f(cat(a, b), c) is cat(f(a, c's first part), f(b, the rest)), which spares a rotary embedding the
 * copies of cat(-x2, x1). */
tw_value tw_split_at_concat(tw_builder *builder, const tw_match *node)
{
    for (int i = 0; node->op == &tw_op_elementwise && i < node->input_count; i++) {
        const tw_node *concat = tw_made_by(builder, node->inputs[i], &tw_op_concat);
        tw_shape shape = tw_shape_of(builder, node->inputs[i]);
        if (concat && node->is_only_reader[i] && !tw_is_constant(builder, node->inputs[i]) &&
            tw_shape_equal(&shape, &node->type.shape) && is_worth_splitting(builder, concat))
            return compute_by_parts(builder, node, i, concat->inputs,
                                    ((const tw_concat_params *)concat->params)->axis);
    }
    return TW_NO_VALUE;
}
