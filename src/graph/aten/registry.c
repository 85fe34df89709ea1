/* Finds the row of an op and matches a call's arguments to it. */
#include <string.h>

#include "base/numbers.h"
#include "graph/aten/aten.h"

/* clang-format off */
static const aten_row *const families[] = {
    tw_aten_activations,
    tw_aten_attention,
    tw_aten_batch_norms,
    tw_aten_convolutions,
    tw_aten_creation,
    tw_aten_elementwise,
    tw_aten_gathers,
    tw_aten_joins,
    tw_aten_linear_systems,
    tw_aten_losses,
    tw_aten_movement,
    tw_aten_padding,
    tw_aten_scatters,
    tw_aten_strided,
    tw_aten_norms,
    tw_aten_ordering,
    tw_aten_pool_gradients,
    tw_aten_pools,
    tw_aten_products,
    tw_aten_random,
    tw_aten_reductions,
    tw_aten_resampling,
    tw_aten_softmax,
};
/* clang-format on */

/* By name, or by number if `name` is NULL. */
static const aten_row *find_row(const char *name, size_t number)
{
    for (size_t family = 0; family < TW_COUNT_OF(families); family++)
        for (const aten_row *row = families[family]; row->name; row++)
            if (name ? strcmp(row->name, name) == 0 : number-- == 0)
                return row;
    return NULL;
}

const aten_row *aten_row_at(size_t index)
{
    return find_row(NULL, index);
}

const char *tw_graph_op_name(size_t index)
{
    const aten_row *row = aten_row_at(index);
    return row ? row->name : NULL;
}

int aten_find_param(const aten_row *row, const char *name)
{
    const char *word = row->params;
    for (int index = 0; *word; index++) {
        size_t length = strcspn(word, " ");
        if (strcspn(word, " =") == strlen(name) && strncmp(word, name, strlen(name)) == 0)
            return index;
        word += length + (word[length] == ' ');
    }
    return -1;
}

static size_t count_params(const aten_row *row)
{
    size_t count = 1;
    for (const char *c = row->params; *c; c++)
        count += *c == ' ';
    return count;
}

static bool is_foreign_value(const tw_graph *graph, const tw_arg *arg)
{
    return arg->kind == TW_ARG_VALUE &&
           tw_graph_value_type(graph, arg->value).dtype == TW_DTYPE_NONE;
}

static tw_status match_args(aten_call *call, const tw_arg *args, size_t count, tw_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const tw_arg *arg = &args[i];
        int index = arg->name                     ? aten_find_param(call->row, arg->name)
                    : i < count_params(call->row) ? (int)i
                                                  : -1;
        if (index < 0 && arg->name && arg->kind == TW_ARG_NONE)
            continue; /* such as a generator, where None asks for nothing */
        if (index < 0 && arg->name)
            return tw_fail(err, TW_ERR_UNSUPPORTED, "the argument '%s' is not supported",
                           arg->name);
        if (index < 0)
            return tw_fail(err, TW_ERR_INVALID, "too many arguments; it takes: %s",
                           call->row->params);
        bool is_foreign = is_foreign_value(call->builder->graph, arg);
        for (size_t k = 0; arg->kind == TW_ARG_LIST && k < arg->list.count; k++)
            is_foreign |= is_foreign_value(call->builder->graph, &arg->list.items[k]);
        if (is_foreign)
            return tw_fail(err, TW_ERR_INVALID, "argument %zu is not a value of this graph", i);
        call->args[index] = *arg;
    }
    return TW_OK;
}

void aten_set_result(aten_call *call, size_t index, tw_value value)
{
    if (index < call->result_count)
        call->results[index] = value;
    else
        tw_builder_fail(call->builder, TW_ERR_INVALID, "it has more than %zu results",
                        call->result_count);
}

tw_status tw_graph_add_op(tw_graph *graph, const char *name, const tw_arg *args, size_t arg_count,
                          tw_value *out_results, size_t result_count, tw_error *err)
{
    for (size_t i = 0; i < result_count; i++)
        out_results[i] = TW_NO_VALUE;
    if (!name)
        return tw_fail(err, TW_ERR_INVALID, "an op needs a name");
    const aten_row *row = find_row(name, 0);
    if (!row)
        return tw_fail(err, TW_ERR_UNSUPPORTED, "%s: not implemented", name);
    tw_builder builder = {graph, err};
    aten_call call = {row, &builder, .results = out_results, .result_count = result_count};
    builder.status = match_args(&call, args, arg_count, err);
    aten_call as_given = call; /* a row may change its arguments */
    if (builder.status == TW_OK)
        aten_set_result(&call, 0, row->lower(&builder, &call));
    if (builder.status == TW_OK)
        builder.status = tw_journal_add(&graph->journal, row->name, row->params, as_given.args,
                                        out_results, result_count, graph->source, err);
    if (builder.status != TW_OK && err && strncmp(err->message, name, strlen(name)) != 0)
        tw_error_prepend(err, "%s: ", name);
    return builder.status;
}
