/* Which lowering each primitive has, and the estimate step for those that have none. */
#include <stdlib.h>

#include "base/numbers.h"
#include "ops/channel_sums.h"
#include "ops/images.h"
#include "ops/normalize.h"
#include "ops/order.h"
#include "ops/product/attention.h"
#include "ops/random.h"
#include "ops/require.h"
#include "ops/scan.h"
#include "program/card/builder.h"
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

static tw_slot make_room_for(tw_card_builder *builder, tw_value value)
{
    tw_shape shape = tw_card_free_shape(builder, value);
    tw_layout layout = tw_card_layout(builder, value, &shape, &shape);
    tw_arg dims[TW_MAX_RANK];
    return tw_card_call(builder, "ttnn.empty",
                        TW_ARGS(tw_card_ints(&shape, dims),
                                TW_DTYPE(tw_card_dtype(tw_card_type(builder, value).dtype)),
                                TW_STRING(tw_layout_names[layout]), TW_DEVICE(NULL)));
}

static tw_slot lower(tw_card_builder *builder, const tw_node *node)
{
    tw_type type = tw_card_type(builder, node->output);
    if (node->op->output_count == 1 && tw_shape_count(&type.shape) == 0)
        return make_room_for(builder, node->output);
    for (size_t i = 0; i < TW_COUNT_OF(lowerings); i++) {
        if (lowerings[i].op != node->op)
            continue;
        tw_slot slot = lowerings[i].lower(builder, node);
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
    tw_slot *reads = calloc((size_t)node->input_count + 1, sizeof *reads);
    if (!reads) {
        builder->status = tw_fail_no_memory(&builder->error);
        return;
    }
    size_t read_count = 0;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != TW_NO_VALUE)
            reads[read_count++] = tw_card_get_any(builder, node->inputs[i]);
    builder->slots[output] = 0;
    tw_slot slot = make_room_for(builder, output);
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

tw_status tw_card_lower(tw_card_builder *builder, const tw_node *node, tw_error *err)
{
    builder->source = node->source;
    if (node->op == &tw_op_reshape) {
        builder->same_as[node->output] = builder->same_as[node->inputs[0]];
        return TW_OK;
    }
    tw_card_set(builder, node->output, lower(builder, node));

    /* The calls of a failed attempt have no readers, and drop out of the plan. */
    if (builder->status != TW_OK && builder->status != TW_ERR_NO_MEMORY) {
        tw_error reason = builder->error;
        builder->status = TW_OK;
        for (int i = 0; i < node->op->output_count; i++)
            estimate_output(builder, node, node->output + i, reason.message);
    }
    return builder->status == TW_OK ? TW_OK
                                    : tw_fail(err, builder->status, "%s", builder->error.message);
}
