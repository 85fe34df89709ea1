#include "program/fit.h"

#include <stdlib.h>

#include "base/error.h"
#include "card/explain.h"
#include "device/device.h"
#include "graph/evaluate.h"
#include "graph/passes.h"
#include "program/card/steps.h"

typedef struct survey {
    tw_fit *fit;
    tw_fit_visitor *visit;
    void *context;
    const tw_ledger *ledger;
    int64_t peak, estimated_op;
    tw_origin at_peak;
    tw_spec made_at_peak;
    bool has_stopped;
} survey;

static void tell(survey *walk, tw_fit_item item)
{
    walk->has_stopped = walk->has_stopped || !walk->visit(walk->context, &item);
}

static void note_event(void *context, const tw_event *event)
{
    survey *walk = context;
    if (event->is_estimate && event->origin.op_number != walk->estimated_op) {
        walk->estimated_op = event->origin.op_number;
        tell(walk, (tw_fit_item){event->origin.op});
    }
    if (event->kind == TW_EVENT_ALLOCATE && walk->ledger->banks[TW_DRAM].used > walk->peak) {
        walk->peak = walk->ledger->banks[TW_DRAM].used;
        walk->at_peak = event->origin;
        walk->made_at_peak = *event->spec;
    }
}

static void note_first(void *context, tw_card_slot slot)
{
    tw_card_slot *first = context;
    *first = *first ? *first : slot;
}

static tw_card_slot first_operand(const tw_planned_call *call)
{
    tw_card_slot first = 0;
    tw_planned_call_visit_operands(call, note_first, &first);
    return first;
}

/* The weights are what the set-up makes and no call frees. */
static tw_status tell_of_steps(survey *walk, const tw_card_plan *plan)
{
    bool *is_freed = calloc(plan->call_count, sizeof *is_freed);
    if (!is_freed)
        return TW_ERR_NO_MEMORY;
    for (size_t i = 0; i < plan->order_count; i++)
        if (!plan->calls[plan->order[i]].spec.dtype)
            is_freed[first_operand(&plan->calls[plan->order[i]])] = true;
    for (size_t i = 0; i < plan->order_count; i++) {
        const tw_planned_call *call = &plan->calls[plan->order[i]], *upload = call;
        if (call->estimates)
            tell(walk, (tw_fit_item){call->estimates->name, 0, call->note ? call->note : "",
                                     call->source});
        if (!call->is_setup || !call->spec.dtype || call->is_on_host || is_freed[plan->order[i]])
            continue;
        while (!upload->uploads && first_operand(upload))
            upload = &plan->calls[first_operand(upload)];
        const char *name = upload->uploads ? tw_graph_label(plan->graph, upload->uploads) : NULL;
        int64_t bytes =
            tw_ledger_block_size(walk->ledger, &call->spec) * walk->ledger->card.dram_banks;
        if (bytes > 0)
            tell(walk, (tw_fit_item){name ? name : call->op, bytes, NULL, call->source});
    }
    free(is_freed);
    return TW_OK;
}

static tw_status run_on(tw_card_plan *plan, const tw_card *card, survey *walk,
                        tw_device_info *out_info, tw_error *err)
{
    tw_device *device;
    tw_device_options options = {.l1_small_size = TW_PLAN_L1_SMALL_SIZE};
    TW_TRY(tw_device_open_card(card, &options, &device, err));
    tw_device_set_dry_run(device, true);
    if (walk) {
        walk->ledger = &device->ledger;
        device->ledger.listener = note_event;
        device->ledger.listener_context = walk;
    }
    tw_status status = tw_card_plan_rehearse(plan, device, err);
    *out_info = tw_device_get_info(device);
    if (walk && walk->peak) {
        tw_error_set(&walk->fit->fullest, "%s", tw_spec_text(&walk->made_at_peak).text);
        tw_explain_origin(&walk->at_peak, &walk->fit->fullest);
    }
    if (walk && (tell_of_steps(walk, plan) != TW_OK || walk->has_stopped))
        status = tw_fail_no_memory(err);
    tw_device_release(device);
    return status;
}

static tw_status measure(tw_card_plan *plan, const tw_card *card, survey *walk, tw_error *err)
{
    tw_fit *fit = walk->fit;
    tw_device_info real = {0}, needed = {0};
    tw_error refusal;
    tw_status status = run_on(plan, card, NULL, &real, &refusal);
    if (status == TW_ERR_CARD_LIMIT)
        fit->refusal = refusal;
    else if (status != TW_OK)
        return tw_fail(err, status, "%s", refusal.message);

    tw_card roomy = *card;
    roomy.dram_bank_size = TW_UNLIMITED;
    status = run_on(plan, &roomy, walk, &needed, err);
    fit->memory = (tw_program_memory){.card = card->name,
                                      .dram_peak = needed.dram_peak,
                                      .dram_size = real.dram_size,
                                      .l1_peak = needed.l1_peak,
                                      .l1_size = real.l1_size};
    return status == TW_ERR_CARD_LIMIT && *fit->refusal.message ? TW_OK : status;
}

tw_status tw_program_fit(const tw_program *program, const char *card, const char *format,
                         tw_fit_visitor *visit, void *context, tw_fit *out_fit, tw_error *err)
{
    *out_fit = (tw_fit){0};
    const tw_card *found;
    TW_TRY(tw_card_find(card, &found, err));
    tw_dtype dtype = format ? tw_dtype_from_name(format) : TW_DTYPE_NONE;
    if (format && !tw_rule_for_format(dtype))
        return tw_fail(err, TW_ERR_INVALID, "a model cannot be given the format '%.100s'", format);

    /* A plan adds nodes to its graph, so each gets its own. */
    const tw_graph *graph = tw_program_card_plan(program)->graph;
    tw_graph *own = NULL;
    tw_card_plan *plan = NULL;
    tw_status status =
        format ? tw_graph_convert(graph, dtype, &own, err) : tw_graph_copy(graph, &own, err);
    if (status == TW_OK)
        status = tw_card_plan_draft(own, &(tw_compile_options){.card = card}, &plan, err);
    if (status == TW_OK)
        status = measure(plan, found, &(survey){out_fit, visit, context}, err);
    tw_card_plan_destroy(plan);
    tw_graph_destroy(own);
    return status;
}
