#include "graph/passes.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "graph/pass_switch.h"

typedef struct rewriter {
    tw_builder builder;
    const tw_graph *old;
    int32_t *readers;
    tw_value *renamed;
    tw_value *inputs; /* these two have room for any node */
    bool *is_only_reader;
    int32_t *new_readers; /* of the values of the new graph, as far as the old one tells */
    size_t counted, new_readers_capacity;
} rewriter;

bool tw_is_read_once(const tw_match *node, tw_value value)
{
    return (size_t)value < node->counted && node->readers[value] == 1;
}

/* Gives the readers of the old value `from` to the new value `to`. */
static tw_status rename_result(rewriter *work, tw_value from, tw_value to, tw_error *err)
{
    size_t count = work->builder.graph->value_count;
    if (!tw_reserve((void *)&work->new_readers, &work->new_readers_capacity, count,
                    sizeof(int32_t)))
        return tw_fail_no_memory(err);
    while (work->counted < count)
        work->new_readers[work->counted++] = 0;
    work->renamed[from] = to;
    work->new_readers[to] += work->readers[from];
    return TW_OK;
}

static bool is_read_once(const rewriter *work, tw_value value)
{
    const tw_node *producer = tw_graph_producer(work->old, value);
    return work->readers[value] == 1 &&
           (!producer || !producer->op->alias || work->readers[producer->inputs[0]] == 1);
}

static tw_status copy_named_values(rewriter *work, tw_error *err)
{
    for (size_t value = 1; value < work->old->value_count; value++) {
        const tw_value_info *info = &work->old->values[value];
        if (info->kind == TW_VALUE_INPUT)
            TW_TRY(tw_graph_add_input(work->builder.graph, info->name, info->type,
                                      &work->renamed[value], err));
        else if (info->kind == TW_VALUE_STATE && (work->readers[value] || info->update))
            TW_TRY(tw_graph_add_state(work->builder.graph, info->name, info->type,
                                      &work->renamed[value], err));
        else if (info->kind == TW_VALUE_WEIGHT && work->readers[value])
            TW_TRY(tw_graph_add_weight(work->builder.graph, info->name, info->type,
                                       &work->renamed[value], err));
    }
    return TW_OK;
}

static const tw_op_def *least_op_for(const rewriter *work, const tw_node *node)
{
    for (int i = 1; i < node->op->output_count; i++)
        if (work->readers[node->output + i])
            return node->op;
    return node->op->first_result_only ? node->op->first_result_only : node->op;
}

static tw_status copy_node(rewriter *work, const tw_node *node, tw_rule *rule, tw_error *err)
{
    TW_TRY(tw_graph_set_source(work->builder.graph, node->source, err));
    for (int i = 0; i < node->input_count; i++) {
        work->inputs[i] = work->renamed[node->inputs[i]];
        work->is_only_reader[i] = is_read_once(work, node->inputs[i]);
    }
    const tw_op_def *op = least_op_for(work, node);
    tw_match match = {op,
                      node->params,
                      work->inputs,
                      work->is_only_reader,
                      node->input_count,
                      work->old->values[node->output].type,
                      work->new_readers,
                      work->counted};
    tw_value result = rule && op->output_count == 1 ? rule(&work->builder, &match) : TW_NO_VALUE;
    if (result == TW_NO_VALUE)
        result = tw_emit(&work->builder, op, node->params, work->inputs, node->input_count);
    TW_TRY(work->builder.status);
    for (int i = 0; i < op->output_count; i++)
        TW_TRY(rename_result(work, node->output + i, result + i, err));
    return TW_OK;
}

static tw_status copy_graph(rewriter *work, tw_rule *rule, tw_error *err)
{
    const tw_graph *old = work->old;
    if (!work->readers || !work->renamed || !work->inputs || !work->is_only_reader)
        return tw_fail_no_memory(err);
    TW_TRY(tw_graph_create(&work->builder.graph, err));
    TW_TRY(copy_named_values(work, err));
    for (size_t i = 0; i < old->node_count; i++)
        if (tw_node_is_read(&old->nodes[i], work->readers))
            TW_TRY(copy_node(work, &old->nodes[i], rule, err));
    for (size_t i = 0; i < old->output_count; i++)
        TW_TRY(tw_graph_add_output(work->builder.graph, work->renamed[old->outputs[i]], err));
    for (size_t i = 0; i < old->updated_count; i++) {
        tw_value target = old->updated[i];
        TW_TRY(tw_graph_add_update(work->builder.graph, work->renamed[target],
                                   work->renamed[old->values[target].update], err));
    }
    return TW_OK;
}

/* *out_graph may be half built on failure. */
static tw_status rewrite(const tw_graph *old, tw_rule *rule, tw_graph **out_graph, tw_error *err)
{
    int64_t widest = 1;
    for (size_t i = 0; i < old->node_count; i++)
        widest = tw_max(widest, old->nodes[i].input_count);
    rewriter work = {
        .builder.err = err,
        .old = old,
        .readers = tw_graph_count_readers(old),
        .renamed = calloc(old->value_count, sizeof(tw_value)),
        .inputs = calloc((size_t)widest, sizeof(tw_value)),
        .is_only_reader = calloc((size_t)widest, sizeof(bool)),
    };
    tw_status status = copy_graph(&work, rule, err);
    free(work.readers);
    free(work.new_readers);
    free(work.renamed);
    free(work.inputs);
    free(work.is_only_reader);
    *out_graph = work.builder.graph;
    return status;
}

static tw_status run_passes(const tw_graph *graph, tw_rule *const *rules, size_t count,
                            tw_graph **out_graph, tw_error *err)
{
    *out_graph = NULL;
    tw_graph *current = NULL;
    /* One more, without a rule, drops what the last left dead. */
    for (size_t i = 0; i <= count; i++) {
        if (i < count && tw_rule_is_skipped(rules[i]))
            continue;
        tw_graph *next;
        tw_status status =
            rewrite(current ? current : graph, i < count ? rules[i] : NULL, &next, err);
        tw_graph_destroy(current);
        current = next;
        if (status != TW_OK) {
            tw_graph_destroy(current);
            return status;
        }
    }
    *out_graph = current;
    return TW_OK;
}

tw_status tw_graph_copy(const tw_graph *graph, tw_graph **out_graph, tw_error *err)
{
    return run_passes(graph, NULL, 0, out_graph, err);
}

tw_status tw_graph_simplify(const tw_graph *graph, tw_graph **out_graph, tw_error *err)
{
    *out_graph = NULL;
    TW_TRY(tw_check_skipped_passes(err));
    static tw_rule *const rules[] = {tw_fuse_attention,        tw_sink_permute,
                                     tw_permute_to_reshape,    tw_fuse_norm,
                                     tw_reshape_before_matmul, tw_fold_into_weights};
    return run_passes(graph, rules, TW_COUNT_OF(rules), out_graph, err);
}

tw_status tw_graph_convert(const tw_graph *graph, tw_dtype format, tw_graph **out_graph,
                           tw_error *err)
{
    tw_rule *rule = tw_rule_for_format(format);
    return run_passes(graph, &rule, 1, out_graph, err);
}

tw_status tw_graph_fuse(const tw_graph *graph, tw_graph **out_graph, tw_error *err)
{
    /* Residuals go first, before a chain can swallow them. x * sigmoid(x) becomes an activation
     * only once it is a chain. */
    static tw_rule *const rules[] = {tw_fuse_epilogue, tw_fuse_chain,        tw_split_at_concat,
                                     tw_fuse_chain,    tw_fuse_gelu,         tw_fuse_epilogue,
                                     tw_finish_matmul, tw_fuse_norm_residual};
    return run_passes(graph, rules, TW_COUNT_OF(rules), out_graph, err);
}
