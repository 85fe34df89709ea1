/* Decides where each value lies, and has each node plan its tasks. */
#include "graph/host_plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/memory.h"
#include "graph/pass_switch.h"
#include "graph/updates.h"
#include "ops/bands.h"
#include "ops/siblings.h"
#include "ops/staging.h"

typedef struct planner {
    const tw_graph *graph;
    tw_schedule *schedule;
    const tw_host_plan *host;
    tw_view *views; /* for each value, absent until it has a place; then one for each update */
    tw_view *operands;
    size_t operand_capacity;
} planner;

/* Inputs that have no place yet appear as bare types. */
static tw_status gather_args(planner *plan, const tw_node *node, tw_op_args *out_args,
                             tw_error *err)
{
    if (!tw_reserve((void *)&plan->operands, &plan->operand_capacity, (size_t)node->input_count,
                    sizeof(tw_view)))
        return tw_fail_no_memory(err);
    for (int i = 0; i < node->input_count; i++) {
        const tw_view *view = &plan->views[node->inputs[i]];
        plan->operands[i] = tw_view_is_present(view)
                                ? *view
                                : tw_view_dense(NULL, plan->graph->values[node->inputs[i]].type);
    }
    *out_args = (tw_op_args){node->params, plan->operands, node->input_count};
    return TW_OK;
}

/* Constants keep buffers of their own, which outlive a run. */
static bool can_be_placed(const planner *plan, tw_value value)
{
    return !tw_view_is_present(&plan->views[value]) && !plan->graph->values[value].is_constant;
}

static void place_in_temporary(planner *plan, tw_value value)
{
    if (!tw_view_is_present(&plan->views[value]))
        plan->views[value] = tw_schedule_buffer(plan->schedule, TW_BUFFER_TEMPORARY,
                                                plan->graph->values[value].type);
}

/* From the end backwards, has values computed right where a concatenation or an output wants them.
 */
static tw_status place_inputs_of(planner *plan, const tw_node *node, tw_error *err)
{
    const tw_view *output = &plan->views[node->output];
    if (!node->op->place_input || (node->op->alias && !tw_view_is_present(output)))
        return TW_OK;
    place_in_temporary(plan, node->output);
    tw_op_args args;
    TW_TRY(gather_args(plan, node, &args, err));
    for (int i = 0; i < node->input_count; i++) {
        tw_view wanted;
        if (can_be_placed(plan, node->inputs[i]) && args.inputs[i].dtype == output->dtype &&
            node->op->place_input(&args, i, output, &wanted))
            plan->views[node->inputs[i]] = wanted;
    }
    return TW_OK;
}

static tw_status plan_node(planner *plan, const tw_node *node, tw_error *err)
{
    tw_op_args args;
    TW_TRY(gather_args(plan, node, &args, err));
    tw_view *outputs = &plan->views[node->output];
    if (!tw_view_is_present(outputs) && node->op->alias && node->op->alias(&args, outputs))
        return TW_OK;
    for (int i = 0; i < node->op->output_count; i++)
        place_in_temporary(plan, node->output + i);
    plan->schedule->source = node->source;
    plan->schedule->weights_change =
        node->op->weight_channel_axis &&
        !plan->graph->values[node->inputs[TW_PRODUCT_WEIGHT]].is_constant;
    tw_schedule_op(plan->schedule, node->op, &args, outputs);
    return TW_OK;
}

static tw_view output_view(const planner *plan, size_t index)
{
    tw_view view = tw_view_dense(NULL, plan->graph->values[plan->graph->outputs[index]].type);
    view.buffer = (int32_t)(1 + plan->host->live_count + index);
    return view;
}

/* In their order and as soon as they exist, so that half a run can give the leading ones. */
static void copy_outputs(planner *plan, size_t planned_nodes, size_t *next)
{
    for (; *next < plan->graph->output_count; ++*next) {
        tw_value value = plan->graph->outputs[*next];
        const tw_node *maker = tw_graph_producer(plan->graph, value);
        if (maker && maker >= plan->graph->nodes + planned_nodes)
            return;
        tw_view output = output_view(plan, *next);
        tw_schedule_copy(plan->schedule, &plan->views[value], &output);
    }
}

/* Each new value goes to a temporary of its own, so that no update sees the result of another.
 * Then the temporaries that can be spared are. */
static tw_status plan_updates(planner *plan, const tw_view *fresh, tw_error *err)
{
    const tw_graph *graph = plan->graph;
    for (size_t i = 0; i < graph->updated_count; i++)
        tw_schedule_copy(plan->schedule, &plan->views[graph->values[graph->updated[i]].update],
                         &fresh[i]);
    for (size_t i = 0; i < graph->updated_count; i++)
        tw_schedule_copy(plan->schedule, &fresh[i], &plan->views[graph->updated[i]]);
    if (plan->schedule->out_of_memory)
        return tw_fail_no_memory(err);
    for (size_t i = 0; i < graph->updated_count; i++)
        tw_update_in_place(plan->schedule, fresh[i].buffer, plan->views[graph->updated[i]].buffer);
    return TW_OK;
}

static tw_status plan_tasks(planner *plan, tw_error *err)
{
    const tw_graph *graph = plan->graph;
    for (size_t i = 0; i < plan->host->live_count; i++) {
        const tw_value_info *live = plan->host->live[i].value;
        plan->views[live - graph->values] =
            tw_schedule_buffer(plan->schedule, TW_BUFFER_EXTERNAL, live->type);
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        tw_view output = tw_schedule_buffer(plan->schedule, TW_BUFFER_EXTERNAL,
                                            graph->values[graph->outputs[i]].type);
        if (can_be_placed(plan, graph->outputs[i]))
            plan->views[graph->outputs[i]] = output;
    }
    tw_view *fresh = &plan->views[graph->value_count];
    for (size_t i = 0; i < graph->updated_count; i++) {
        const tw_value_info *target = &graph->values[graph->updated[i]];
        fresh[i] = tw_schedule_buffer(plan->schedule, TW_BUFFER_TEMPORARY, target->type);
        if (can_be_placed(plan, target->update))
            plan->views[target->update] = fresh[i];
    }
    for (size_t value = 1; value < graph->value_count; value++)
        if (graph->values[value].kind == TW_VALUE_WEIGHT)
            plan->views[value] =
                tw_schedule_buffer(plan->schedule, TW_BUFFER_CONSTANT, graph->values[value].type);

    for (size_t i = graph->node_count; i-- > 0;)
        TW_TRY(place_inputs_of(plan, &graph->nodes[i], err));
    size_t next_output = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        copy_outputs(plan, i, &next_output);
        TW_TRY(plan_node(plan, &graph->nodes[i], err));
    }
    copy_outputs(plan, graph->node_count, &next_output);
    return plan_updates(plan, fresh, err);
}

/* What packed weights may take beyond the weights themselves. With the largest intermediate and its
 * neighbour, a program then stays within twice its weights and 50 MB. */
static double room_for_weights(const tw_graph *graph)
{
    double weights = 0, largest = 0;
    for (size_t i = 1; i < graph->value_count; i++) {
        const tw_value_info *value = &graph->values[i];
        double bytes =
            (double)tw_shape_count(&value->type.shape) * tw_dtypes[value->type.dtype].bits / 8;
        weights += value->kind == TW_VALUE_WEIGHT ? bytes : 0;
        largest = fmax(largest, value->is_constant ? 0 : bytes);
    }
    return fmax(weights + (32 << 20) - 2 * largest, weights / 2 + (16 << 20));
}

static tw_status plan_tasks_anew(planner *plan, tw_weight_room room, tw_error *err)
{
    tw_schedule_free(plan->schedule);
    TW_TRY(tw_schedule_init(plan->schedule, err));
    plan->schedule->keeps_constants = true;
    plan->schedule->room = room;
    memset(plan->views, 0,
           (plan->graph->value_count + plan->graph->updated_count) * sizeof(tw_view));
    return plan_tasks(plan, err);
}

/* Raises the price of room until the faster forms of weights fit, and then spends what is left. */
static tw_status plan_tasks_within_room(planner *plan, tw_error *err)
{
    double limit = room_for_weights(plan->graph);
    tw_weight_room room = {0};
    TW_TRY(plan_tasks_anew(plan, room, err));
    while (plan->schedule->room.used > limit) {
        room.price = fmax(2 * room.price, 1.0 / 16);
        TW_TRY(plan_tasks_anew(plan, room, err));
    }
    room.spare = limit - plan->schedule->room.used;
    return room.price > 0 ? plan_tasks_anew(plan, room, err) : TW_OK;
}

static tw_status split_constants(tw_host_plan *plan, const tw_view *views, tw_error *err)
{
    plan->constants = calloc(plan->schedule.buffer_count, sizeof(tw_constant));
    if (!plan->constants)
        return tw_fail_no_memory(err);
    for (size_t value = 1; value < plan->graph->value_count; value++)
        if (plan->graph->values[value].kind == TW_VALUE_WEIGHT)
            plan->constants[views[value].buffer].weight = &plan->graph->values[value];
    tw_lock(&plan->weights->lock);
    tw_status status = tw_constants_split(&plan->schedule, plan->constants, plan->weights, err);
    tw_unlock(&plan->weights->lock);
    return status;
}

static tw_status list_live_arrays(tw_host_plan *plan, tw_error *err)
{
    const tw_graph *graph = plan->graph;
    size_t count = graph->input_count;
    for (size_t value = 1; value < graph->value_count; value++)
        count += graph->values[value].kind == TW_VALUE_STATE;
    plan->live = calloc(count + 1, sizeof *plan->live);
    if (!plan->live)
        return tw_fail_no_memory(err);
    plan->live_count = 0;
    for (size_t i = 0; i < graph->input_count; i++)
        plan->live[plan->live_count++].value = &graph->values[graph->inputs[i]];
    for (size_t value = 1; value < graph->value_count; value++)
        if (graph->values[value].kind == TW_VALUE_STATE)
            plan->live[plan->live_count++].value = &graph->values[value];
    return TW_OK;
}

tw_status tw_host_plan_init(tw_host_plan *plan, const tw_graph *graph, tw_weights *weights,
                            tw_error *err)
{
    *plan = (tw_host_plan){.weights = tw_weights_retain(weights)};
    TW_TRY(tw_graph_fuse(graph, &plan->graph, err));
    TW_TRY(list_live_arrays(plan, err));
    planner work = {plan->graph, &plan->schedule, plan,
                    calloc(plan->graph->value_count + graph->updated_count, sizeof(tw_view))};
    tw_status status = work.views ? plan_tasks_within_room(&work, err) : tw_fail_no_memory(err);
    if (status == TW_OK)
        status = split_constants(plan, work.views, err);
    if (status == TW_OK && !tw_pass_is_skipped("chain_bands"))
        tw_schedule_chain_bands(&plan->schedule);
    if (!tw_pass_is_skipped("merge_siblings"))
        tw_schedule_merge_siblings(&plan->schedule, graph->input_count);
    free(work.views);
    free(work.operands);
    return status == TW_OK ? tw_schedule_lay_out(&plan->schedule, err) : status;
}

void tw_host_plan_free(tw_host_plan *plan)
{
    if (plan->constants) {
        tw_lock(&plan->weights->lock);
        tw_constants_release(&plan->schedule, plan->constants, plan->weights);
        tw_unlock(&plan->weights->lock);
    }
    for (size_t i = 0; i < plan->live_count; i++)
        if (plan->live[i].dense)
            tw_pages_free(plan->live[i].dense, plan->schedule.buffers[1 + i].bytes);
    free(plan->live);
    free(plan->constants);
    tw_schedule_free(&plan->schedule);
    tw_weights_release(plan->weights);
    tw_graph_destroy(plan->graph);
}
