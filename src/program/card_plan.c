/* Makes a card plan: lowers the nodes, orders the calls with their frees, and counts a dry run. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "device/tape.h"
#include "program/card/builder.h"

static const tw_device_options device_options = {.l1_small_size = TW_PLAN_L1_SMALL_SIZE};

static size_t kept_count(const tw_graph *graph)
{
    return graph->output_count + graph->updated_count;
}

static tw_status open_dry_device(const tw_card *card, tw_device **out_device, tw_error *err)
{
    TW_TRY(tw_device_open_card(card, &device_options, out_device, err));
    tw_device_set_dry_run(*out_device, true);
    tw_device_keep_programs(*out_device, false);
    return TW_OK;
}

static tw_status find_fidelity(const char *name, tw_fidelity *out_fidelity, tw_error *err)
{
    for (tw_fidelity fidelity = TW_LOFI; fidelity <= TW_HIFI4; fidelity++) {
        if (strcmp(name ? name : "HiFi4", tw_fidelity_names[fidelity]) == 0) {
            *out_fidelity = fidelity;
            return TW_OK;
        }
    }
    return tw_fail(err, TW_ERR_INVALID,
                   "math_fidelity is '%.100s'; it must be one of LoFi, HiFi2, HiFi3, HiFi4", name);
}

static tw_status lower_nodes(tw_card_builder *builder, tw_error *err)
{
    const tw_graph *graph = builder->graph;
    TW_TRY(tw_card_lower_graph(builder, err));
    for (size_t i = 0; i < graph->output_count; i++)
        builder->plan->outputs[i] = tw_card_get_any(builder, graph->outputs[i]);
    for (size_t i = 0; i < graph->updated_count; i++)
        builder->plan->outputs[graph->output_count + i] =
            tw_card_get_any(builder, graph->values[graph->updated[i]].update);
    return builder->status == TW_OK ? TW_OK
                                    : tw_fail(err, builder->status, "%s", builder->error.message);
}

static tw_status lower_graph(tw_card_plan *plan, const tw_card *card, tw_fidelity fidelity,
                             tw_error *err)
{
    tw_card_builder builder = {.plan = plan, .graph = plan->graph, .fidelity = fidelity};
    tw_card roomy = *card;
    roomy.dram_bank_size = TW_UNLIMITED;
    tw_status status = open_dry_device(&roomy, &builder.probe, err);
    if (status == TW_OK)
        status = lower_nodes(&builder, err);
    tw_device_release(builder.probe);
    free((void *)builder.operands);
    free(builder.same_as);
    free(builder.slots);
    return status;
}

typedef struct ordering {
    tw_card_plan *plan;
    int32_t *readers; /* of each slot, that have yet to run; a graph output is read for ever */
    tw_source source; /* these two are of the latest call */
    bool is_setup;
    bool failed;
} ordering;

static void append(ordering *order, tw_card_slot slot)
{
    tw_card_plan *plan = order->plan;
    if (slot &&
        tw_reserve((void *)&plan->order, &plan->order_capacity, plan->order_count + 1, sizeof slot))
        plan->order[plan->order_count++] = slot;
    else
        order->failed = true;
}

static void add_reader(void *context, tw_card_slot slot)
{
    ((ordering *)context)->readers[slot]++;
}

/* Whether the call uploads what differs from run to run. */
static bool is_fed(const tw_card_plan *plan, const tw_planned_call *call)
{
    const tw_value_info *value = &plan->graph->values[call->uploads];
    return call->uploads && (value->kind == TW_VALUE_INPUT || value->update);
}

/* Weights stay for the next run, but not what they were prepared from. The free is not forced,
 * since a view may share the buffer. */
static void drop_reader(void *context, tw_card_slot slot)
{
    ordering *order = context;
    const tw_planned_call *maker = &order->plan->calls[slot];
    bool stays = maker->is_setup && !order->is_setup && !is_fed(order->plan, maker);
    if (--order->readers[slot] > 0 || stays || maker->is_on_host)
        return;
    tw_card_slot release =
        tw_card_plan_add(order->plan, "ttnn.deallocate",
                         TW_ARGS(TW_SLOT(slot), tw_named("force", TW_FLAG(false))), order->source);
    order->plan->calls[release].is_setup = release && order->is_setup;
    append(order, release);
}

static void append_with_frees(ordering *order, tw_card_slot slot)
{
    tw_planned_call call = order->plan->calls[slot]; /* a copy, since a free moves the calls */
    append(order, slot);
    order->source = call.source;
    order->is_setup = call.is_setup;
    tw_planned_call_visit_operands(&call, drop_reader, order);
}

static tw_status order_calls(tw_card_plan *plan, tw_error *err)
{
    tw_card_slot count = (tw_card_slot)plan->call_count;
    ordering order = {.plan = plan, .readers = calloc((size_t)count, sizeof(int32_t))};
    if (!order.readers)
        return tw_fail_no_memory(err);
    for (size_t i = 0; i < kept_count(plan->graph); i++)
        order.readers[plan->outputs[i]]++;
    for (tw_card_slot slot = count - 1; slot > 0; slot--)
        if (order.readers[slot] > 0)
            tw_planned_call_visit_operands(&plan->calls[slot], add_reader, &order);

    for (int stage = 0; stage < 3; stage++) {
        for (tw_card_slot slot = 1; slot < count; slot++) {
            const tw_planned_call *call = &plan->calls[slot];
            if (order.readers[slot] > 0 && stage == (call->is_setup ? is_fed(plan, call) : 2))
                append_with_frees(&order, slot);
        }
    }
    free(order.readers);
    return order.failed ? tw_fail_no_memory(err) : TW_OK;
}

static tw_status count_memory(tw_card_plan *plan, const tw_card *card, tw_error *err)
{
    tw_device *device;
    TW_TRY(open_dry_device(card, &device, err));
    tw_device_keep_programs(device, true);
    tw_status status = tw_card_plan_rehearse(plan, device, err);
    if (status == TW_ERR_CARD_LIMIT)
        tw_error_prepend(err,
                         "the model does not fit the %s (TILEWORK_CARD=none runs it anyway, and "
                         "`tilework fit` finds a format and a batch that do). ",
                         card->name);
    tw_device_info info = tw_device_get_info(device);
    plan->memory = (tw_program_memory){.card = info.card,
                                       .dram_peak = info.dram_peak,
                                       .dram_size = info.dram_size,
                                       .l1_peak = info.l1_peak,
                                       .l1_size = info.l1_size};
    tw_device_release(device);
    return status;
}

static tw_status fill_plan(tw_card_plan *plan, const tw_compile_options *options, bool counts,
                           tw_error *err)
{
    const tw_card *card;
    tw_fidelity fidelity;
    TW_TRY(tw_card_find(options->card, &card, err));
    TW_TRY(find_fidelity(options->math_fidelity, &fidelity, err));
    plan->outputs = calloc(kept_count(plan->graph) + 1, sizeof *plan->outputs);
    plan->calls = calloc(1, sizeof *plan->calls);
    if (!plan->outputs || !plan->calls)
        return tw_fail_no_memory(err);
    plan->call_count = plan->call_capacity = 1;
    /* What a lowering sees in place of a call that failed. */
    plan->calls[0].spec.dtype = TW_FLOAT32;

    TW_TRY(lower_graph(plan, card, fidelity, err));
    TW_TRY(order_calls(plan, err));
    return counts ? count_memory(plan, card, err) : TW_OK;
}

static tw_status make_plan(tw_graph *graph, const tw_compile_options *options, bool counts,
                           tw_card_plan **out_plan, tw_error *err)
{
    *out_plan = NULL;
    tw_card_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return tw_fail_no_memory(err);
    plan->graph = graph;
    tw_status status = fill_plan(plan, options ? options : &(tw_compile_options){0}, counts, err);
    if (status == TW_OK)
        *out_plan = plan;
    else
        tw_card_plan_destroy(plan);
    return status;
}

tw_status tw_card_plan_create(tw_graph *graph, const tw_compile_options *options,
                              tw_card_plan **out_plan, tw_error *err)
{
    return make_plan(graph, options, true, out_plan, err);
}

tw_status tw_card_plan_draft(tw_graph *graph, const tw_compile_options *options,
                             tw_card_plan **out_plan, tw_error *err)
{
    return make_plan(graph, options, false, out_plan, err);
}

void tw_card_plan_destroy(tw_card_plan *plan)
{
    if (!plan)
        return;
    for (size_t i = 0; i < plan->call_count; i++)
        tw_planned_call_free(&plan->calls[i]);
    free(plan->calls);
    free(plan->order);
    free(plan->outputs);
    free(plan->name);
    tw_tape_release(plan->tape);
    free(plan);
}

tw_program_memory tw_card_plan_memory(const tw_card_plan *plan)
{
    return plan->memory;
}

bool tw_card_plan_step(const tw_card_plan *plan, size_t index, tw_card_step *out_step)
{
    if (index >= plan->order_count)
        return false;
    const tw_planned_call *call = &plan->calls[plan->order[index]];
    /* A free has no result, and shows what it frees. */
    const tw_planned_call *shown = call->spec.dtype ? call : &plan->calls[call->args[0].value];
    *out_step = (tw_card_step){.op = call->estimates ? call->estimates->name : call->op,
                               .note = call->note ? call->note : "",
                               .type = tw_spec_type(&shown->spec),
                               .source = call->source,
                               .estimate = call->estimates != NULL};
    return true;
}
