#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "graph/ir.h"

static bool reserve_values(tw_graph *graph, size_t more)
{
    return tw_reserve((void *)&graph->values, &graph->value_capacity, graph->value_count + more,
                      sizeof(tw_value_info));
}

tw_status tw_graph_create(tw_graph **out_graph, tw_error *err)
{
    tw_graph *graph = calloc(1, sizeof *graph);
    *out_graph = NULL;
    if (!graph || !reserve_values(graph, 1)) {
        free(graph);
        return tw_fail_no_memory(err);
    }
    graph->values[graph->value_count++] = (tw_value_info){0};
    *out_graph = graph;
    return TW_OK;
}

void tw_graph_destroy(tw_graph *graph)
{
    if (!graph)
        return;
    for (size_t i = 0; i < graph->value_count; i++)
        free(graph->values[i].name);
    for (size_t i = 0; i < graph->node_count; i++) {
        free(graph->nodes[i].params);
        free(graph->nodes[i].inputs);
    }
    for (size_t i = 0; i < graph->file_count; i++)
        free(graph->files[i]);
    free(graph->values);
    free(graph->nodes);
    free(graph->inputs);
    free(graph->outputs);
    free(graph->updated);
    free((void *)graph->files);
    tw_table_free(&graph->known);
    tw_journal_free(&graph->journal);
    free(graph);
}

tw_type tw_graph_value_type(const tw_graph *graph, tw_value value)
{
    return graph->values[value > 0 && (size_t)value < graph->value_count ? value : TW_NO_VALUE]
        .type;
}

static tw_status check_room(const tw_graph *graph, tw_error *err)
{
    if (graph->value_count > TW_MAX_VALUES)
        return tw_fail(err, TW_ERR_INVALID, "the graph is past the limit of %d tensors",
                       TW_MAX_VALUES);
    return TW_OK;
}

static tw_status add_named(tw_graph *graph, tw_value_kind kind, const char *name, tw_type type,
                           tw_value *out_value, tw_error *err)
{
    TW_TRY(check_room(graph, err));
    if (tw_type_check(&type, err) != TW_OK) {
        tw_error_prepend(err, "'%s': ", name);
        return TW_ERR_INVALID;
    }
    char *copy = reserve_values(graph, 1) ? strdup(name) : NULL;
    if (!copy)
        return tw_fail_no_memory(err);
    *out_value = (tw_value)graph->value_count;
    graph->values[graph->value_count++] =
        (tw_value_info){kind, type, kind == TW_VALUE_WEIGHT, .name = copy};
    return TW_OK;
}

tw_status tw_graph_add_input(tw_graph *graph, const char *name, tw_type type, tw_value *out_value,
                             tw_error *err)
{
    if (!tw_reserve((void *)&graph->inputs, &graph->input_capacity, graph->input_count + 1,
                    sizeof(tw_value)))
        return tw_fail_no_memory(err);
    TW_TRY(add_named(graph, TW_VALUE_INPUT, name ? name : "", type, out_value, err));
    graph->inputs[graph->input_count++] = *out_value;
    return TW_OK;
}

static tw_status add_slot(tw_graph *graph, tw_value_kind kind, const char *name, tw_type type,
                          tw_value *out_value, tw_error *err)
{
    if (!name)
        return tw_fail(err, TW_ERR_INVALID, "a weight needs a name");
    tw_digest key = tw_digest_of_text(name);
    *out_value = (tw_value)tw_table_find(&graph->known, key);
    if (*out_value && !tw_type_equal(&graph->values[*out_value].type, &type))
        return tw_fail(err, TW_ERR_INVALID, "weight '%s' was added as %s before", name,
                       tw_type_text(&graph->values[*out_value].type).text);
    if (*out_value && graph->values[*out_value].kind != kind)
        return tw_fail(err, TW_ERR_INVALID, "'%s' cannot be both a weight and a state", name);
    if (*out_value)
        return TW_OK;
    TW_TRY(add_named(graph, kind, name, type, out_value, err));
    return tw_table_put(&graph->known, key, (size_t)*out_value) ? TW_OK : tw_fail_no_memory(err);
}

tw_status tw_graph_add_weight(tw_graph *graph, const char *name, tw_type type, tw_value *out_value,
                              tw_error *err)
{
    return add_slot(graph, TW_VALUE_WEIGHT, name, type, out_value, err);
}

tw_status tw_graph_add_state(tw_graph *graph, const char *name, tw_type type, tw_value *out_value,
                             tw_error *err)
{
    return add_slot(graph, TW_VALUE_STATE, name, type, out_value, err);
}

tw_status tw_graph_add_update(tw_graph *graph, tw_value target, tw_value value, tw_error *err)
{
    tw_type old = tw_graph_value_type(graph, target), new = tw_graph_value_type(graph, value);
    if (old.dtype == TW_DTYPE_NONE || new.dtype == TW_DTYPE_NONE)
        return tw_fail(err, TW_ERR_INVALID, "value %d or %d is not in this graph", target, value);
    tw_value_info *info = &graph->values[target];
    if (info->kind != TW_VALUE_INPUT && info->kind != TW_VALUE_STATE)
        return tw_fail(err, TW_ERR_INVALID, "only an input or a state can be updated");
    if (info->update)
        return tw_fail(err, TW_ERR_INVALID, "'%s' has an update already", info->name);
    if (!tw_type_equal(&old, &new))
        return tw_fail(err, TW_ERR_INVALID, "'%s' is %s, and cannot be updated with %s", info->name,
                       tw_type_text(&old).text, tw_type_text(&new).text);
    if (!tw_reserve((void *)&graph->updated, &graph->updated_capacity, graph->updated_count + 1,
                    sizeof(tw_value)))
        return tw_fail_no_memory(err);
    info->update = value;
    graph->updated[graph->updated_count++] = target;
    return TW_OK;
}

tw_status tw_graph_add_output(tw_graph *graph, tw_value value, tw_error *err)
{
    if (tw_graph_value_type(graph, value).dtype == TW_DTYPE_NONE)
        return tw_fail(err, TW_ERR_INVALID, "value %d is not in this graph", value);
    if (!tw_reserve((void *)&graph->outputs, &graph->output_capacity, graph->output_count + 1,
                    sizeof(tw_value)))
        return tw_fail_no_memory(err);
    graph->outputs[graph->output_count++] = value;
    return TW_OK;
}

tw_status tw_graph_set_source(tw_graph *graph, tw_source source, tw_error *err)
{
    size_t index = 0;
    while (source.file && index < graph->file_count &&
           strcmp(graph->files[index], source.file) != 0)
        index++;
    if (source.file && index == graph->file_count) {
        bool has_room =
            tw_reserve((void *)&graph->files, &graph->file_capacity, index + 1, sizeof(char *));
        char *copy = has_room ? strdup(source.file) : NULL;
        if (!copy)
            return tw_fail_no_memory(err);
        graph->files[graph->file_count++] = copy;
    }
    graph->source = (tw_source){source.file ? graph->files[index] : NULL, source.line};
    return TW_OK;
}

static tw_status infer_node(const tw_graph *graph, const tw_node *node, tw_type *types,
                            tw_error *err)
{
    tw_view *views = calloc((size_t)node->input_count + 1, sizeof *views);
    if (!views)
        return tw_fail_no_memory(err);
    for (int i = 0; i < node->input_count; i++)
        views[i] = tw_view_dense(NULL, graph->values[node->inputs[i]].type);
    tw_status status =
        tw_op_infer(node->op, &(tw_op_args){node->params, views, node->input_count}, types, err);
    free(views);
    for (int i = 0; i < node->op->output_count && status == TW_OK; i++)
        status = tw_type_check(&types[i], err);
    return status;
}

/* Takes over the node's parameters and inputs if it succeeds. */
static tw_status append_node(tw_graph *graph, const tw_node *node, tw_digest key, tw_error *err)
{
    tw_type types[TW_MAX_OUTPUTS];
    TW_TRY(check_room(graph, err));
    TW_TRY(infer_node(graph, node, types, err));
    if (!reserve_values(graph, TW_MAX_OUTPUTS) ||
        !tw_reserve((void *)&graph->nodes, &graph->node_capacity, graph->node_count + 1,
                    sizeof(tw_node)) ||
        !tw_table_put(&graph->known, key, (size_t)node->output))
        return tw_fail_no_memory(err);
    bool is_constant = !node->op->is_random;
    for (int i = 0; i < node->input_count; i++)
        is_constant &= node->inputs[i] == TW_NO_VALUE || graph->values[node->inputs[i]].is_constant;
    for (int i = 0; i < node->op->output_count; i++)
        graph->values[graph->value_count++] =
            (tw_value_info){TW_VALUE_RESULT, types[i], is_constant, (int32_t)graph->node_count};
    graph->nodes[graph->node_count++] = *node;
    return TW_OK;
}

tw_status tw_graph_add_node(tw_graph *graph, const tw_op_def *op, const void *params,
                            const tw_value *inputs, int input_count, tw_value *out_value,
                            tw_error *err)
{
    size_t input_bytes = (size_t)input_count * sizeof(tw_value);
    tw_digest key = tw_digest_add(
        tw_digest_add(tw_digest_of_text(op->name), params, op->params_size), inputs, input_bytes);
    *out_value = op->is_random ? TW_NO_VALUE : (tw_value)tw_table_find(&graph->known, key);
    if (*out_value)
        return TW_OK;
    tw_node node = {
        op,          tw_duplicate(params, op->params_size), tw_duplicate(inputs, input_bytes),
        input_count, (tw_value)graph->value_count,          graph->source};
    tw_status status =
        node.params && node.inputs ? append_node(graph, &node, key, err) : tw_fail_no_memory(err);
    if (status == TW_OK) {
        *out_value = node.output;
        return TW_OK;
    }
    free(node.params);
    free(node.inputs);
    return status;
}

bool tw_node_is_read(const tw_node *node, const int32_t *readers)
{
    for (int i = 0; i < node->op->output_count; i++)
        if (readers[node->output + i])
            return true;
    return false;
}

int32_t *tw_graph_count_readers(const tw_graph *graph)
{
    int32_t *readers = calloc(graph->value_count, sizeof *readers);
    if (!readers)
        return NULL;
    for (size_t i = 0; i < graph->output_count; i++)
        readers[graph->outputs[i]]++;
    for (size_t i = 0; i < graph->updated_count; i++)
        readers[graph->values[graph->updated[i]].update]++;
    for (size_t n = graph->node_count; n-- > 0;) {
        const tw_node *node = &graph->nodes[n];
        readers[node->output] += node->op->is_assertion;
        for (int i = tw_node_is_read(node, readers) ? node->input_count : 0; i-- > 0;)
            readers[node->inputs[i]]++;
    }
    return readers;
}
