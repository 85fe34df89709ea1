#include "graph/evaluate.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"
#include "graph/weights.h"

typedef struct operand {
    tw_view view;
    int32_t readers; /* that have yet to run */
    bool is_ours;
} operand;

static size_t bytes_of(const tw_view *view)
{
    return (size_t)(tw_shape_count(&view->shape) * tw_dtype_size(view->dtype));
}

static void release(operand *value)
{
    if (value->is_ours)
        tw_pages_free(value->view.data, bytes_of(&value->view));
    value->is_ours = false;
}

static bool is_needed(const tw_node *node, const operand *operands)
{
    for (int i = 0; i < node->op->output_count; i++)
        if (operands[node->output + i].readers)
            return true;
    return false;
}

static tw_status find_weights(const tw_graph *graph, tw_weights *weights, operand *operands,
                              tw_error *err)
{
    for (size_t value = 1; value < graph->value_count; value++) {
        const tw_value_info *info = &graph->values[value];
        if (!operands[value].readers || info->kind == TW_VALUE_RESULT)
            continue;
        size_t number = 0;
        TW_TRY(tw_weights_find_state(weights, info->name, &info->type, &number, err));
        operands[value].view = tw_view_of_array(&weights->slots[number - 1].array);
    }
    return TW_OK;
}

static tw_status run_node(const tw_graph *graph, const tw_node *node, operand *operands,
                          tw_error *err)
{
    tw_view outputs[TW_MAX_OUTPUTS];
    for (int i = 0; i < node->op->output_count; i++) {
        outputs[i] = tw_view_dense(NULL, graph->values[node->output + i].type);
        outputs[i].data = tw_pages_alloc(bytes_of(&outputs[i]));
        if (!outputs[i].data)
            return tw_fail_no_memory(err);
        operands[node->output + i].view = outputs[i];
        operands[node->output + i].is_ours = true;
    }
    tw_view *inputs = calloc((size_t)node->input_count + 1, sizeof *inputs);
    if (!inputs)
        return tw_fail_no_memory(err);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = operands[node->inputs[i]].view;
    tw_status status =
        tw_op_run(node->op, &(tw_op_args){node->params, inputs, node->input_count}, outputs, err);
    free(inputs);
    for (int i = 0; i < node->input_count; i++)
        if (--operands[node->inputs[i]].readers == 0)
            release(&operands[node->inputs[i]]);
    return status;
}

static tw_status evaluate(const tw_graph *graph, tw_weights *weights, tw_value value,
                          operand *operands, const tw_array *result, tw_error *err)
{
    operands[value].readers = 1;
    for (size_t n = graph->node_count; n-- > 0;) {
        const tw_node *node = &graph->nodes[n];
        for (int i = is_needed(node, operands) ? node->input_count : 0; i-- > 0;)
            operands[node->inputs[i]].readers++;
    }
    TW_TRY(find_weights(graph, weights, operands, err));
    for (size_t n = 0; n < graph->node_count; n++)
        if (is_needed(&graph->nodes[n], operands))
            TW_TRY(run_node(graph, &graph->nodes[n], operands, err));
    tw_view target = tw_view_of_array(result);
    return tw_op_run(&tw_op_copy,
                     &(tw_op_args){&(tw_copy_params){target.dtype}, &operands[value].view, 1},
                     &target, err);
}

tw_status tw_graph_evaluate(const tw_graph *graph, tw_weights *weights, tw_value value,
                            const tw_array *result, tw_error *err)
{
    if (tw_graph_value_type(graph, value).dtype == TW_DTYPE_NONE ||
        !(graph->values[value].is_constant || graph->values[value].kind == TW_VALUE_STATE))
        return tw_fail(err, TW_ERR_INVALID, "value %d is neither a constant nor a state", value);
    TW_TRY(tw_array_check(result, err));
    operand *operands = calloc(graph->value_count, sizeof *operands);
    if (!operands)
        return tw_fail_no_memory(err);
    tw_lock(&weights->lock);
    tw_status status = evaluate(graph, weights, value, operands, result, err);
    tw_unlock(&weights->lock);
    for (size_t i = 0; i < graph->value_count; i++)
        release(&operands[i]);
    free(operands);
    return status;
}

const char *tw_graph_label(const tw_graph *graph, tw_value value)
{
    for (const tw_node *node; (node = tw_graph_producer(graph, value)) != NULL;) {
        int64_t most = -1;
        for (int i = 0; i < node->input_count; i++) {
            int64_t count = tw_shape_count(&graph->values[node->inputs[i]].type.shape);
            if (node->inputs[i] != TW_NO_VALUE && count > most) {
                most = count;
                value = node->inputs[i];
            }
        }
        if (most < 0)
            return node->op->name;
    }
    return graph->values[value].name;
}
