/* Which lowering each primitive has. Where that fails it is expanded, or else only estimated. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "ops/channel_sums.h"
#include "ops/images.h"
#include "ops/normalize.h"
#include "ops/order.h"
#include "ops/pool.h"
#include "ops/product/attention.h"
#include "ops/product/grouped.h"
#include "ops/product/integers.h"
#include "ops/random.h"
#include "ops/require.h"
#include "ops/scan.h"
#include "ops/search.h"
#include "program/card/builder.h"
#include "program/card/expand.h"
#include "program/card/lower_images.h"
#include "program/card/lower_indexing.h"
#include "program/card/lower_transformer.h"

static const struct {
    const tw_op_def *op;
    tw_lowering *lower;
} lowerings[] = {
    {&tw_op_copy, tw_lower_copy},
    {&tw_op_broadcast, tw_lower_broadcast},
    {&tw_op_permute, tw_lower_permute},
    {&tw_op_slice, tw_lower_slice},
    {&tw_op_concat, tw_lower_concat},
    {&tw_op_pad, tw_lower_pad},
    {&tw_op_flip, tw_lower_flip},
    {&tw_op_set_slice, tw_lower_set_slice},
    {&tw_op_index_select, tw_lower_index_select},
    {&tw_op_gather, tw_lower_gather},
    {&tw_op_scatter, tw_lower_scatter},
    {&tw_op_elementwise, tw_lower_elementwise},
    {&tw_op_reduce, tw_lower_reduce},
    {&tw_op_random, tw_lower_random},
    {&tw_op_require, tw_lower_require},
    {&tw_op_assert, tw_lower_require},
    {&tw_op_arg_extreme, tw_lower_arg_extreme},
    {&tw_op_scan, tw_lower_scan},
    {&tw_op_sort, tw_lower_sort},
    {&tw_op_softmax, tw_lower_any_softmax},
    {&tw_op_softmax_backward, tw_lower_softmax_backward},
    {&tw_op_normalize, tw_lower_normalize},
    {&tw_op_normalize_with_statistics, tw_lower_normalize},
    {&tw_op_normalize_backward, tw_lower_normalize_backward},
    {&tw_op_normalize_input_gradient, tw_lower_normalize_backward},
    {&tw_op_attention, tw_lower_attention},
    {&tw_op_attention_with_log_sums, tw_lower_attention},
    {&tw_op_attention_backward, tw_lower_attention_backward},
    {&tw_op_matmul, tw_lower_matmul},
    {&tw_op_conv2d, tw_lower_conv2d},
    {&tw_op_conv_transpose2d, tw_lower_conv_transpose2d},
    {&tw_op_channel_moments, tw_lower_channel_moments},
    {&tw_op_channel_gradient_sums, tw_lower_channel_gradient_sums},
    {&tw_op_resize, tw_lower_resize},
    {&tw_op_pool2d, tw_lower_pool2d},
    {&tw_op_adaptive_pool2d, tw_lower_adaptive_pool2d},
};

static const struct {
    const tw_op_def *op;
    tw_expansion *results[TW_MAX_OUTPUTS];
} expansions[] = {
    {&tw_op_restride, {tw_expand_restride}},
    {&tw_op_set_slice, {tw_expand_set_slice}},
    {&tw_op_scatter, {tw_expand_scatter}},
    {&tw_op_search, {tw_expand_search}},
    {&tw_op_sort, {tw_expand_sorted_values, tw_expand_sorted_positions}},
    {&tw_op_scan, {tw_expand_scan}},
    {&tw_op_resize, {tw_expand_resize}},
    {&tw_op_pool2d, {tw_expand_pool2d}},
    {&tw_op_adaptive_pool2d, {tw_expand_adaptive_pool2d}},
    {&tw_op_average_pool_gradient, {tw_expand_average_pool_gradient}},
    {&tw_op_integer_matmul, {tw_expand_integer_matmul}},
    {&tw_op_grouped_matmul, {tw_expand_grouped_matmul}},
    {&tw_op_conv2d, {tw_expand_conv2d}},
    {&tw_op_conv_transpose2d, {tw_expand_conv_transpose2d}},
    {&tw_op_conv2d_weight_gradient, {tw_expand_conv2d_weight_gradient}},
    {&tw_op_max_pool2d_indices, {tw_expand_max_pool2d_indices}},
    {&tw_op_max_pool_gradient, {tw_expand_max_pool_gradient}},
};

static tw_card_slot make_room_for(tw_card_builder *builder, tw_value value)
{
    tw_shape shape = tw_card_free_shape(builder, value);
    tw_layout layout = tw_card_layout(builder, value, &shape, &shape);
    tw_arg dims[TW_MAX_RANK];
    return tw_card_call(builder, "ttnn.empty",
                        TW_ARGS(tw_card_ints(&shape, dims),
                                TW_DTYPE(tw_card_dtype(tw_card_type(builder, value).dtype)),
                                TW_STRING(tw_layout_names[layout]), TW_DEVICE(NULL)));
}

static bool has_no_values(const tw_card_builder *builder, const tw_node *node)
{
    for (int i = 0; i < node->op->output_count; i++)
        if (tw_shape_count(&builder->graph->values[node->output + i].type.shape) > 0)
            return false;
    return true;
}

static tw_card_slot lower(tw_card_builder *builder, const tw_node *node)
{
    tw_type type = tw_card_type(builder, node->output);
    if (has_no_values(builder, node)) {
        for (int i = 1; i < node->op->output_count; i++)
            tw_card_set(builder, node->output + i, make_room_for(builder, node->output + i));
        return make_room_for(builder, node->output);
    }
    for (size_t i = 0; i < TW_COUNT_OF(lowerings); i++) {
        if (lowerings[i].op != node->op)
            continue;
        tw_card_slot slot = lowerings[i].lower(builder, node);
        tw_spec spec = tw_card_spec(builder, slot);
        if (tw_shape_count(&spec.shape) != tw_shape_count(&type.shape))
            return tw_card_give_up(builder, "its TT-NN calls give %s, not %s",
                                   tw_shape_text(&spec.shape).text,
                                   tw_shape_text(&type.shape).text);
        return slot;
    }
    return tw_card_give_up(builder, "the card plan has no TT-NN op for %s", node->op->name);
}

static void estimate_output(tw_card_builder *builder, const tw_node *node, tw_value output,
                            const char *reason)
{
    tw_card_slot *reads = calloc((size_t)node->input_count + 1, sizeof *reads);
    if (!reads) {
        builder->status = tw_fail_no_memory(&builder->error);
        return;
    }
    size_t read_count = 0;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != TW_NO_VALUE)
            reads[read_count++] = tw_card_get_any(builder, node->inputs[i]);
    builder->slots[output] = 0;
    tw_card_slot slot = make_room_for(builder, output);
    if (!slot) {
        free(reads);
        return;
    }
    tw_planned_call *call = &builder->plan->calls[slot];
    call->estimates = node->op;
    call->reads = reads;
    call->read_count = read_count;
    tw_card_note(builder, slot, "%s", reason);
    builder->slots[output] = slot;
}

static void follow_graph(tw_card_builder *builder)
{
    size_t count = builder->graph->value_count;
    if (!tw_reserve((void *)&builder->same_as, &builder->same_as_capacity, count,
                    sizeof(tw_value)) ||
        !tw_reserve((void *)&builder->slots, &builder->slot_capacity, count,
                    sizeof(tw_card_slot))) {
        builder->status = tw_fail_no_memory(&builder->error);
        return;
    }
    for (; builder->value_count < count; builder->value_count++) {
        builder->same_as[builder->value_count] = (tw_value)builder->value_count;
        builder->slots[builder->value_count] = 0;
    }
}

static bool is_pending(const tw_card_builder *builder, tw_value value)
{
    return tw_graph_producer(builder->graph, value) && !builder->graph->values[value].is_constant &&
           builder->same_as[value] == value && !builder->slots[value];
}

/* NOLINTBEGIN(misc-no-recursion): expansions nest DEEPEST_EXPANSION deep, and each is short. */
enum {
    DEEPEST_EXPANSION = 3
};

static void lower_or_expand(tw_card_builder *builder, tw_node node, int depth);

/* An expansion may find that the graph has one of its nodes already, further on. */
static void lower_if_pending(tw_card_builder *builder, tw_value value, int depth)
{
    if (builder->status != TW_OK || !is_pending(builder, value))
        return;
    tw_node node = *tw_graph_producer(builder->graph, value);
    for (int i = 0; i < node.input_count; i++)
        lower_if_pending(builder, node.inputs[i], depth);
    if (builder->status == TW_OK)
        lower_or_expand(builder, node, depth);
}

static void expand(tw_card_builder *builder, const tw_node *node, tw_expansion *const *spell,
                   int depth)
{
    tw_graph *graph = builder->plan->graph;
    tw_builder adder = {graph, &builder->error};
    size_t first = graph->node_count;
    tw_value results[TW_MAX_OUTPUTS] = {0};
    graph->source = builder->source;
    for (int i = 0; i < node->op->output_count && adder.status == TW_OK; i++) {
        results[i] = spell[i](&adder, node);
        if (!results[i])
            tw_builder_fail(&adder, TW_ERR_UNSUPPORTED, "it has no expansion");
        results[i] = tw_emit_cast(&adder, results[i], tw_dtype_of(&adder, node->output + i));
    }
    builder->status = adder.status;
    follow_graph(builder);
    for (size_t i = first, end = graph->node_count; i < end; i++)
        lower_if_pending(builder, graph->nodes[i].output, depth);
    for (int i = 0; i < node->op->output_count; i++)
        lower_if_pending(builder, results[i], depth);
    for (int i = 0; i < node->op->output_count && builder->status == TW_OK; i++)
        builder->same_as[node->output + i] = builder->same_as[results[i]];
}

/* `node` is a copy, since an expansion moves the nodes. */
static void lower_or_expand(tw_card_builder *builder, tw_node node, int depth)
{
    if (node.op == &tw_op_reshape) {
        builder->same_as[node.output] = builder->same_as[node.inputs[0]];
        return;
    }
    tw_card_set(builder, node.output, lower(builder, &node));
    for (size_t i = 0; i < TW_COUNT_OF(expansions) && depth < DEEPEST_EXPANSION; i++) {
        if (expansions[i].op != node.op || !tw_card_was_refused(builder))
            continue;
        tw_error reason = builder->error;
        expand(builder, &node, expansions[i].results, depth + 1);
        if (tw_card_was_refused(builder))
            tw_card_give_up(builder, "%s", reason.message);
    }
}
/* NOLINTEND(misc-no-recursion) */

tw_status tw_card_lower_graph(tw_card_builder *builder, tw_error *err)
{
    follow_graph(builder);
    for (size_t n = 0, end = builder->graph->node_count; n < end && builder->status == TW_OK; n++) {
        tw_node node = builder->graph->nodes[n];
        if (!is_pending(builder, node.output))
            continue;
        builder->source = node.source;
        lower_or_expand(builder, node, 0);

        /* The calls of a failed attempt have no readers, and drop out of the plan. */
        if (!tw_card_was_refused(builder))
            continue;
        tw_error reason = builder->error;
        for (int i = 0; i < node.op->output_count; i++)
            estimate_output(builder, &node, node.output + i, reason.message);
    }
    return builder->status == TW_OK ? TW_OK
                                    : tw_fail(err, builder->status, "%s", builder->error.message);
}
