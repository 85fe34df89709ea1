#include "graph/attention.h"

#include "base/numbers.h"

tw_attention_params tw_attention_with(double scale, bool is_causal, tw_dtype dtype)
{
    return (tw_attention_params){.scale = scale,
                                 .reach_back = TW_ATTENTION_ALL,
                                 .reach_ahead = is_causal ? 0 : TW_ATTENTION_ALL,
                                 .dtype = dtype,
                                 .joins_heads = true};
}

tw_value tw_emit_swap_heads(tw_builder *builder, tw_value value)
{
    return tw_emit_permute(builder, value, (const int64_t[]){0, 2, 1, 3});
}

tw_value tw_emit_transpose(tw_builder *builder, tw_value value)
{
    int64_t rank = tw_shape_of(builder, value).rank, order[TW_MAX_RANK] = {0};
    for (int64_t i = 0; i < rank; i++)
        order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return tw_emit_permute(builder, value, order);
}

/* The axes before the heads. */
static tw_shape batch_of(tw_shape shape)
{
    shape.rank = tw_max(shape.rank - 3, 0);
    return shape;
}

/* As [B, heads, rows, columns]. One that the whole batch shares may keep a B of 1. */
static tw_value fold_batch(tw_builder *builder, tw_value value, const tw_shape *batch,
                           bool may_be_shared)
{
    tw_shape shape = tw_shape_of(builder, value), own = batch_of(shape), wide = *batch;
    if (!value)
        return value;
    if (may_be_shared && tw_shape_count(&own) == 1 && own.rank <= batch->rank)
        wide = own;
    tw_shape folded = TW_SHAPE(tw_shape_count(&wide));
    for (int64_t back = -3; back < 0; back++)
        wide.dims[wide.rank++] = folded.dims[folded.rank++] = tw_shape_back(&shape, back);
    value =
        tw_emit_reshape(builder, value, tw_shape_with_rank(&shape, tw_max(shape.rank, wide.rank)));
    return tw_emit_reshape(builder, tw_emit_broadcast(builder, value, wide), folded);
}

/* Repeats each head in place, up to `heads` of them. */
static tw_value repeat_heads(tw_builder *builder, tw_value value, int64_t heads)
{
    tw_shape shape = tw_shape_of(builder, value);
    const int64_t *dims = shape.dims;
    if (dims[1] == heads || dims[1] == 0 || heads % dims[1])
        return value;
    value = tw_emit_reshape(builder, value, TW_SHAPE(dims[0], dims[1], 1, dims[2], dims[3]));
    value = tw_emit_broadcast(builder, value,
                              TW_SHAPE(dims[0], dims[1], heads / dims[1], dims[2], dims[3]));
    return tw_emit_reshape(builder, value, TW_SHAPE(dims[0], heads, dims[2], dims[3]));
}

/* The inverse, if the graph shows that the heads are repeats. */
static tw_value distinct_heads(tw_builder *builder, tw_value value)
{
    const tw_node *reshape = tw_made_by(builder, value, &tw_op_reshape);
    const tw_node *broadcast =
        tw_made_by(builder, reshape ? reshape->inputs[0] : value, &tw_op_broadcast);
    if (!broadcast)
        return value;
    tw_shape shape = tw_shape_of(builder, value), wide = tw_shape_of(builder, broadcast->output),
             narrow = tw_shape_of(builder, broadcast->inputs[0]);
    int64_t repeats = tw_shape_back(&wide, -3), *dims = shape.dims;
    if (repeats < 2 || dims[1] % repeats || tw_shape_back(&narrow, -3) != 1 ||
        tw_shape_back(&wide, -2) != dims[2] || tw_shape_back(&wide, -1) != dims[3] ||
        tw_shape_count(&wide) == 0 || tw_shape_count(&wide) / repeats != tw_shape_count(&narrow))
        return value;
    dims[1] /= repeats;
    return tw_emit_reshape(builder, broadcast->inputs[0], shape);
}

static int64_t heads_of(const tw_builder *builder, tw_value value)
{
    return tw_shape_of(builder, value).dims[1];
}

/* Leaves keys and values with the same number of heads, and as few as can be. */
static void group_heads(tw_builder *builder, tw_value *inputs)
{
    tw_value *keys = &inputs[TW_ATTENTION_KEYS], *values = &inputs[TW_ATTENTION_VALUES];
    int64_t heads = heads_of(builder, inputs[TW_ATTENTION_QUERIES]);
    if (heads == 1)
        heads = heads_of(builder, heads_of(builder, *keys) == 1 ? *values : *keys);
    inputs[TW_ATTENTION_QUERIES] = repeat_heads(builder, inputs[TW_ATTENTION_QUERIES], heads);
    if (heads_of(builder, *keys) != heads_of(builder, *values)) {
        *keys = repeat_heads(builder, *keys, heads);
        *values = repeat_heads(builder, *values, heads);
    }
    tw_value few_keys = distinct_heads(builder, *keys),
             few_values = distinct_heads(builder, *values);
    if (heads_of(builder, few_keys) == heads_of(builder, few_values)) {
        *keys = few_keys;
        *values = few_values;
    }
}

/* From [B, ...] back to the axes of `batch`, of which the last `rank` are kept. */
static tw_value unfold_batch(tw_builder *builder, tw_value value, tw_shape batch, int64_t rank)
{
    tw_shape folded = tw_shape_of(builder, value), shape = {rank};
    for (int64_t i = 1; i < folded.rank; i++)
        batch.dims[batch.rank++] = folded.dims[i];
    for (int64_t i = 0; i < rank; i++)
        shape.dims[i] = tw_shape_back(&batch, i - rank);
    return tw_emit_reshape(builder, value, shape);
}

tw_value tw_emit_attention(tw_builder *builder, const tw_attention_params *params,
                           tw_attention_operands operands, tw_value *out_log_sums)
{
    tw_value inputs[TW_ATTENTION_INPUT_COUNT] = {operands.queries, operands.keys, operands.values,
                                                 operands.mask,
                                                 [TW_ATTENTION_KEPT] = operands.kept};
    tw_shape batch = {0};
    int64_t rank = 0;
    for (int i = TW_ATTENTION_QUERIES; i <= TW_ATTENTION_VALUES; i++) {
        tw_shape shape = tw_shape_of(builder, inputs[i]), own = batch_of(shape);
        if (shape.rank < 2 || !tw_shape_broadcast(&batch, &own, &batch) ||
            tw_shape_check(&batch, NULL) != TW_OK)
            return tw_builder_fail(
                builder, TW_ERR_INVALID,
                "%s is not [..., tokens, features] with a batch that broadcasts to %s",
                tw_shape_text(&shape).text, tw_shape_text(&batch).text);
        rank = tw_max(rank, shape.rank);
    }
    for (int i = 0; i < TW_ATTENTION_INPUT_COUNT; i++)
        inputs[i] = fold_batch(builder, inputs[i], &batch, i > TW_ATTENTION_VALUES);
    group_heads(builder, inputs);
    tw_value result =
        tw_emit(builder, out_log_sums ? &tw_op_attention_with_log_sums : &tw_op_attention, params,
                inputs, TW_ATTENTION_INPUT_COUNT);
    if (result && out_log_sums)
        *out_log_sums = unfold_batch(builder, result + 1, batch, rank - 1);
    return unfold_batch(builder, tw_emit_swap_heads(builder, result), batch, rank);
}
