/* Convolutions and pools arrive wrapped in permutes to and from channels-last. Pushing each permute
 * down past the ops that do not mind lets it meet its inverse and cancel. */
#include <stdlib.h>

#include "base/memory.h"
#include "graph/passes.h"

/* The permute in front of the largest input that changes from run to run, if there is one. */
static const tw_permute_params *leading_permute(const tw_builder *builder, const tw_match *node)
{
    const tw_permute_params *leader = NULL;
    int64_t largest = -1;
    for (int i = 0; i < node->input_count; i++) {
        tw_shape shape = tw_shape_of(builder, node->inputs[i]);
        const tw_node *permute = tw_made_by(builder, node->inputs[i], &tw_op_permute);
        if (shape.rank != node->type.shape.rank)
            return NULL;
        int64_t count = tw_shape_count(&shape);
        if (tw_is_constant(builder, node->inputs[i]) || count < largest ||
            (count == largest && leader))
            continue;
        leader = permute ? permute->params : NULL;
        largest = count;
    }
    return leader;
}

tw_value tw_sink_permute(tw_builder *builder, const tw_match *node)
{
    if (node->op == &tw_op_permute)
        return tw_emit_permute(builder, node->inputs[0],
                               ((const tw_permute_params *)node->params)->order);
    const tw_permute_params *leader = node->op->move_axes ? leading_permute(builder, node) : NULL;
    if (!leader)
        return TW_NO_VALUE;
    void *params = tw_duplicate(node->params, node->op->params_size);
    if (!params)
        return tw_builder_fail(builder, TW_ERR_NO_MEMORY, "the host is out of memory");
    int64_t rank = node->type.shape.rank, inverse[TW_MAX_RANK] = {0};
    for (int64_t i = 0; i < rank; i++)
        inverse[leader->order[i]] = i;
    for (int i = 0; i < node->input_count; i++)
        node->inputs[i] = tw_emit_permute(builder, node->inputs[i], inverse);
    node->op->move_axes(params, leader->order, rank);
    tw_value result = tw_emit(builder, node->op, params, node->inputs, node->input_count);
    free(params);
    return tw_emit_permute(builder, result, leader->order);
}

/* Moving only axes of size 1 leaves the elements in their order. */
static bool keeps_order(const tw_permute_params *permute, const tw_shape *result)
{
    int64_t previous = -1;
    for (int64_t i = 0; i < result->rank; i++) {
        if (result->dims[i] == 1)
            continue;
        if (permute->order[i] < previous)
            return false;
        previous = permute->order[i];
    }
    return true;
}

tw_value tw_permute_to_reshape(tw_builder *builder, const tw_match *node)
{
    bool is_reshape = node->op == &tw_op_reshape ||
                      (node->op == &tw_op_permute && keeps_order(node->params, &node->type.shape));
    return is_reshape ? tw_emit_reshape(builder, node->inputs[0], node->type.shape) : TW_NO_VALUE;
}
