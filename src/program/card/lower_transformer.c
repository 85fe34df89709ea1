/* Lowerings of attention, row norms and their gradients. Each tries TT-NN's fused op, and spells
 * the work out where a card refuses that or would have to narrow float32. */
#include "program/card/lower_transformer.h"

#include <math.h>

#include "ops/normalize.h"
#include "ops/product/attention.h"

/* Rows longer than this do not fit L1 in ttnn.softmax. */
#define LONGEST_SOFTMAX 2048

/* A node, and the format in which a card computes it. */
typedef struct lowering {
    tw_card_builder *builder;
    const tw_node *node;
    tw_dtype dtype;
} lowering;

static lowering start(tw_card_builder *builder, const tw_node *node)
{
    bool is_wide = tw_card_type(builder, node->inputs[0]).dtype == TW_FLOAT32 ||
                   tw_card_type(builder, node->output).dtype == TW_FLOAT32;
    return (lowering){builder, node, is_wide ? TW_FLOAT32 : TW_BFLOAT16};
}

static bool has_input(const lowering *job, int index)
{
    return index < job->node->input_count && job->node->inputs[index] != TW_NO_VALUE;
}

static tw_shape input_shape(const lowering *job, int index)
{
    return tw_card_type(job->builder, job->node->inputs[index]).shape;
}

/* Zero if the input is absent. */
static tw_card_slot get_as(const lowering *job, int index, tw_shape shape)
{
    return has_input(job, index)
               ? tw_card_get(job->builder, job->node->inputs[index], job->dtype, &shape, TW_TILED)
               : 0;
}

static tw_card_slot get(const lowering *job, int index)
{
    tw_shape shape = has_input(job, index) ? input_shape(job, index) : (tw_shape){0};
    return get_as(job, index, tw_shape_with_rank(&shape, 4));
}

static tw_arg optional(const char *name, tw_card_slot slot)
{
    return tw_named(name, slot ? TW_SLOT(slot) : TW_NONE);
}

static tw_card_slot unary(const lowering *job, const char *op, tw_card_slot x)
{
    return tw_card_call(job->builder, op, TW_ARGS(TW_SLOT(x)));
}

/* Leaves `a` as it is if `b` is absent. */
static tw_card_slot binary(const lowering *job, const char *op, tw_card_slot a, tw_card_slot b)
{
    return b ? tw_card_call(job->builder, op, TW_ARGS(TW_SLOT(a), TW_SLOT(b))) : a;
}

static tw_card_slot with_number(const lowering *job, const char *op, tw_card_slot x, double number)
{
    return tw_card_call(job->builder, op, TW_ARGS(TW_SLOT(x), TW_FLOAT(number)));
}

static tw_card_slot keep_where(const lowering *job, tw_card_slot flags, tw_card_slot x,
                               double otherwise)
{
    return tw_card_call(job->builder, "ttnn.where",
                        TW_ARGS(TW_SLOT(flags), TW_SLOT(x), TW_FLOAT(otherwise)));
}

static tw_card_slot along(const lowering *job, const char *op, tw_card_slot x, int64_t axis)
{
    return tw_card_call(
        job->builder, op,
        TW_ARGS(TW_SLOT(x), tw_named("dim", TW_INT(axis)), tw_named("keepdim", TW_FLAG(true))));
}

static tw_card_slot reshaped(const lowering *job, tw_card_slot x, tw_shape shape)
{
    return tw_card_convert(job->builder, x, job->dtype, &shape, TW_TILED);
}

/* Norms */

/* [1, 1, rows, width] */
static tw_shape matrix_of(const lowering *job)
{
    tw_shape rows = input_shape(job, 0);
    int64_t width = rows.dims[--rows.rank];
    return TW_SHAPE(1, 1, tw_shape_count(&rows), width);
}

tw_card_slot tw_lower_normalize(tw_card_builder *builder, const tw_node *node)
{
    const tw_normalize_params *params = node->params;
    lowering job = start(builder, node);
    tw_shape matrix = matrix_of(&job), row = TW_SHAPE(1, 1, 1, matrix.dims[3]);
    tw_card_slot x = binary(&job, "ttnn.add", get_as(&job, TW_NORMALIZE_INPUT, matrix),
                            get_as(&job, TW_NORMALIZE_RESIDUAL, matrix));
    tw_card_slot weight = get_as(&job, TW_NORMALIZE_WEIGHT, row),
                 bias = get_as(&job, TW_NORMALIZE_BIAS, row);
    if (node->op->output_count == 1 && builder->status == TW_OK) {
        tw_arg items[3];
        tw_card_slot result =
            tw_card_call(builder, params->removes_mean ? "ttnn.layer_norm" : "ttnn.rms_norm",
                         TW_ARGS(TW_SLOT(x), tw_named("epsilon", TW_FLOAT(params->epsilon)),
                                 optional("weight", weight), optional("bias", bias),
                                 tw_named("compute_kernel_config",
                                          tw_card_compute_config(builder, job.dtype, items))));
        if (!tw_card_was_refused(builder))
            return result;
    }
    tw_card_slot mean = along(&job, "ttnn.mean", x, 3);
    x = binary(&job, "ttnn.subtract", x, params->removes_mean ? mean : 0);
    tw_card_slot variance = along(&job, "ttnn.mean", unary(&job, "ttnn.square", x), 3);
    tw_card_slot inverse =
        unary(&job, "ttnn.rsqrt", with_number(&job, "ttnn.add", variance, params->epsilon));
    if (node->op->output_count > 1) {
        tw_card_set(builder, node->output + 1,
                    params->removes_mean ? mean : unary(&job, "ttnn.zeros_like", mean));
        tw_card_set(builder, node->output + 2, inverse);
    }
    x = binary(&job, "ttnn.multiply", binary(&job, "ttnn.multiply", x, inverse), weight);
    return binary(&job, "ttnn.add", x, bias);
}

tw_card_slot tw_lower_normalize_backward(tw_card_builder *builder, const tw_node *node)
{
    lowering job = start(builder, node);
    tw_shape matrix = matrix_of(&job), column = TW_SHAPE(1, 1, matrix.dims[2], 1);
    tw_card_slot gradient = get_as(&job, TW_NORMALIZE_BACKWARD_GRADIENT, matrix),
                 mean = get_as(&job, TW_NORMALIZE_BACKWARD_MEAN, column),
                 inverse = get_as(&job, TW_NORMALIZE_BACKWARD_INVERSE_DEVIATION, column);
    tw_card_slot standard =
        binary(&job, "ttnn.subtract", get_as(&job, TW_NORMALIZE_BACKWARD_INPUT, matrix), mean);
    standard = binary(&job, "ttnn.multiply", standard, inverse);
    if (node->op->output_count > 1) {
        tw_card_set(builder, node->output + 1,
                    along(&job, "ttnn.sum", binary(&job, "ttnn.multiply", gradient, standard), 2));
        tw_card_set(builder, node->output + 2, along(&job, "ttnn.sum", gradient, 2));
    }
    gradient =
        binary(&job, "ttnn.multiply", gradient,
               get_as(&job, TW_NORMALIZE_BACKWARD_WEIGHT, TW_SHAPE(1, 1, 1, matrix.dims[3])));
    tw_card_slot slope =
        along(&job, "ttnn.mean", binary(&job, "ttnn.multiply", gradient, standard), 3);
    gradient =
        binary(&job, "ttnn.subtract", gradient, mean ? along(&job, "ttnn.mean", gradient, 3) : 0);
    gradient =
        binary(&job, "ttnn.subtract", gradient, binary(&job, "ttnn.multiply", standard, slope));
    return binary(&job, "ttnn.multiply", gradient, inverse);
}

/* Softmax */

static tw_card_slot softmax_gradient(const lowering *job, tw_card_slot gradient,
                                     tw_card_slot shares, int64_t axis)
{
    tw_card_slot mean =
        along(job, "ttnn.sum", binary(job, "ttnn.multiply", gradient, shares), axis);
    return binary(job, "ttnn.multiply", binary(job, "ttnn.subtract", gradient, mean), shares);
}

/* The shape of rank 4 whose axis *axis is the node's, with the others merged around it. */
static tw_shape lines_of(const lowering *job, int64_t *out_axis)
{
    tw_shape shape = input_shape(job, 0);
    *out_axis = tw_fold_around(&shape, ((const tw_softmax_params *)job->node->params)->axis);
    return shape;
}

tw_card_slot tw_lower_softmax_backward(tw_card_builder *builder, const tw_node *node)
{
    lowering job = start(builder, node);
    int64_t axis;
    tw_shape shape = lines_of(&job, &axis);
    tw_card_slot gradient = get_as(&job, 0, shape), result = get_as(&job, 1, shape);
    if (!((const tw_softmax_params *)node->params)->log)
        return softmax_gradient(&job, gradient, result, axis);
    tw_card_slot total = along(&job, "ttnn.sum", gradient, axis);
    return binary(&job, "ttnn.subtract", gradient,
                  binary(&job, "ttnn.multiply", unary(&job, "ttnn.exp", result), total));
}

/* `out_log_sums` may be NULL. */
static tw_card_slot softmax_in_steps(const lowering *job, tw_card_slot x, int64_t axis,
                                     bool is_safe, tw_card_slot *out_log_sums)
{
    tw_card_slot largest = along(job, "ttnn.max", x, axis);
    if (is_safe)
        largest = keep_where(job, with_number(job, "ttnn.ne", largest, -INFINITY), largest, 0);
    tw_card_slot terms = unary(job, "ttnn.exp", binary(job, "ttnn.subtract", x, largest));
    tw_card_slot sum = along(job, "ttnn.sum", terms, axis);
    if (is_safe)
        sum = keep_where(job, with_number(job, "ttnn.ne", sum, 0), sum, 1);
    if (out_log_sums)
        *out_log_sums = binary(job, "ttnn.add", largest, unary(job, "ttnn.log", sum));
    return binary(job, "ttnn.divide", terms, sum);
}

tw_card_slot tw_lower_any_softmax(tw_card_builder *builder, const tw_node *node)
{
    if (!((const tw_softmax_params *)node->params)->is_safe)
        return tw_lower_softmax(builder, node);
    lowering job = start(builder, node);
    int64_t axis;
    tw_card_slot x = get_as(&job, 0, lines_of(&job, &axis));
    return softmax_in_steps(&job, x, axis, true, NULL);
}

/* Attention */

/* `transposed` names the operand that is, or is NULL. */
static tw_card_slot multiply(const lowering *job, tw_card_slot a, tw_card_slot b,
                             const char *transposed)
{
    tw_arg items[3];
    tw_arg args[] = {
        TW_SLOT(a), TW_SLOT(b),
        tw_named("compute_kernel_config", tw_card_compute_config(job->builder, job->dtype, items)),
        tw_named(transposed, TW_FLAG(true))};
    return tw_card_call(job->builder, "ttnn.matmul", args, transposed ? 4 : 3);
}

/* [B, H, Q, N] as [B, G, H / G * Q, N], so that keys and values need no repeats. */
static tw_card_slot by_groups(const lowering *job, tw_card_slot x)
{
    tw_shape shape = tw_card_spec(job->builder, x).shape;
    int64_t groups = input_shape(job, TW_ATTENTION_KEYS).dims[1];
    return reshaped(
        job, x,
        TW_SHAPE(shape.dims[0], groups, shape.dims[1] / groups * shape.dims[2], shape.dims[3]));
}

/* x * input `index`, for x and a result with a head for each head of queries. */
static tw_card_slot multiply_heads(const lowering *job, tw_card_slot x, int index,
                                   const char *transposed)
{
    tw_shape shape = input_shape(job, TW_ATTENTION_QUERIES);
    shape.dims[3] = input_shape(job, index).dims[transposed ? 2 : 3];
    tw_card_slot grouped = by_groups(job, x);
    return reshaped(job, multiply(job, grouped, get(job, index), transposed), shape);
}

static tw_card_slot logits_of(const lowering *job, tw_card_slot kept)
{
    const tw_attention_params *params = job->node->params;
    tw_card_slot x =
        multiply_heads(job, get(job, TW_ATTENTION_QUERIES), TW_ATTENTION_KEYS, "transpose_b");
    tw_shape shape = tw_card_spec(job->builder, x).shape;
    x = with_number(job, "ttnn.multiply", x, params->scale);
    if (kept)
        x = keep_where(job, tw_card_broadcast(job->builder, kept, &shape), x, 0);
    x = binary(job, "ttnn.add", x, get(job, TW_ATTENTION_MASK));
    if (params->reach_ahead == TW_ATTENTION_ALL)
        return x;
    tw_card_slot seen = tw_card_call(job->builder, "ttnn.tril",
                                     TW_ARGS(TW_SLOT(unary(job, "ttnn.ones_like", x)),
                                             tw_named("diagonal", TW_INT(params->reach_ahead))));
    return keep_where(job, seen, x, -INFINITY);
}

static tw_card_slot as_result(const lowering *job, tw_card_slot x)
{
    tw_arg order[TW_MAX_RANK];
    if (!((const tw_attention_params *)job->node->params)->joins_heads)
        return x;
    return tw_card_call(job->builder, "ttnn.permute",
                        TW_ARGS(TW_SLOT(x), tw_card_ints(&TW_SHAPE(0, 2, 1, 3), order)));
}

static tw_card_slot fused_attention(const lowering *job)
{
    const tw_attention_params *params = job->node->params;
    tw_shape queries = input_shape(job, TW_ATTENTION_QUERIES);
    tw_card_slot inputs[TW_ATTENTION_MASK + 1];
    for (int i = 0; i <= TW_ATTENTION_MASK; i++)
        inputs[i] = get(job, i);
    tw_card_slot mask = inputs[TW_ATTENTION_MASK];
    if (mask) {
        tw_shape wide = TW_SHAPE(queries.dims[0], tw_card_spec(job->builder, mask).shape.dims[1],
                                 queries.dims[2], input_shape(job, TW_ATTENTION_KEYS).dims[2]);
        mask = tw_card_broadcast(job->builder, mask, &wide);
    }
    tw_arg items[3];
    return tw_card_call(job->builder, "ttnn.transformer.scaled_dot_product_attention",
                        TW_ARGS(TW_SLOT(inputs[0]), TW_SLOT(inputs[1]), TW_SLOT(inputs[2]),
                                optional("attn_mask", mask),
                                tw_named("is_causal", TW_FLAG(params->reach_ahead == 0)),
                                tw_named("scale", TW_FLOAT(params->scale)),
                                tw_named("compute_kernel_config",
                                         tw_card_compute_config(job->builder, job->dtype, items))));
}

/* Graphs hold only what tw_emit_attention makes, so there are no pages, sinks or windows here. */
tw_card_slot tw_lower_attention(tw_card_builder *builder, const tw_node *node)
{
    const tw_attention_params *params = node->params;
    lowering job = start(builder, node);
    tw_shape keys = input_shape(&job, TW_ATTENTION_KEYS);
    if (tw_shape_count(&keys) == 0)
        return tw_card_give_up(builder, "a card does not attend to empty keys");
    bool is_masked = has_input(&job, TW_ATTENTION_MASK),
         gives_log_sums = node->op->output_count > 1;
    if (job.dtype == TW_BFLOAT16 && !gives_log_sums && !has_input(&job, TW_ATTENTION_KEPT) &&
        !(is_masked && params->blind_gives_nan)) {
        tw_card_slot result = fused_attention(&job);
        if (!tw_card_was_refused(builder))
            return as_result(&job, result);
    }
    bool is_safe = is_masked && !params->blind_gives_nan;
    tw_card_slot x = logits_of(&job, get(&job, TW_ATTENTION_KEPT)), log_sums = 0;
    if (is_safe || gives_log_sums || keys.dims[2] > LONGEST_SOFTMAX)
        x = softmax_in_steps(&job, x, 3, is_safe, &log_sums);
    else
        x = tw_card_call(builder, "ttnn.softmax", TW_ARGS(TW_SLOT(x), tw_named("dim", TW_INT(3))));
    if (gives_log_sums)
        tw_card_set(builder, node->output + 1, log_sums);
    return as_result(&job, multiply_heads(&job, x, TW_ATTENTION_VALUES, NULL));
}

/* a' * b, summed over the heads of each group. */
static tw_card_slot sum_over_queries(const lowering *job, tw_card_slot a, tw_card_slot b)
{
    a = by_groups(job, a);
    return as_result(job, multiply(job, a, by_groups(job, b), "transpose_a"));
}

tw_card_slot tw_lower_attention_backward(tw_card_builder *builder, const tw_node *node)
{
    const tw_attention_params *params = node->params;
    lowering job = start(builder, node);
    tw_shape keys = input_shape(&job, TW_ATTENTION_KEYS),
             column = input_shape(&job, TW_ATTENTION_QUERIES);
    if (tw_shape_count(&keys) == 0)
        return tw_card_give_up(builder, "a card does not attend to empty keys");
    column.dims[3] = 1;
    tw_card_slot shares = logits_of(&job, 0), gradient = get(&job, TW_ATTENTION_GRADIENT);
    shares =
        unary(&job, "ttnn.exp",
              binary(&job, "ttnn.subtract", shares, get_as(&job, TW_ATTENTION_LOG_SUMS, column)));
    tw_card_set(builder, node->output + TW_ATTENTION_VALUES,
                sum_over_queries(&job, shares, gradient));
    gradient = multiply_heads(&job, gradient, TW_ATTENTION_VALUES, "transpose_b");
    gradient = with_number(&job, "ttnn.multiply", softmax_gradient(&job, gradient, shares, 3),
                           params->scale);
    tw_card_set(builder, node->output + TW_ATTENTION_KEYS,
                sum_over_queries(&job, gradient, get(&job, TW_ATTENTION_QUERIES)));
    return as_result(&job, multiply_heads(&job, gradient, TW_ATTENTION_KEYS, NULL));
}
