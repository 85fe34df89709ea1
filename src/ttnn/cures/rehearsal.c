#include "ttnn/cures/rehearsal.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "ttnn/runtime/runtime.h"

static const tw_arg memory_config_class = {.kind = TW_ARG_STRING, .string = "MemoryConfig"};
const tw_arg tw_dram_config = {.kind = TW_ARG_LIST, .list = {&memory_config_class, 1}};

typedef struct stand_in {
    const tw_tensor_buffer *buffer;
    const tw_tensor *original; /* NULL until an argument claims it */
    tw_tensor *tensor;
} stand_in;

typedef struct rehearsal {
    const tw_call *call;
    const tw_change *change;
    const tw_ledger *ledger; /* the real one */
    tw_device *device;
    tw_request *requests;
    stand_in *stand_ins;
    size_t stand_in_count, stand_in_capacity;
    void **lists;
    size_t list_count, list_capacity;
} rehearsal;

static bool is_remade(const rehearsal *run, const tw_allocation *allocation)
{
    return run->change->line && tw_same_line(run->change->line, &allocation->origin) &&
           allocation->origin.op_number != run->ledger->origin.op_number;
}

static tw_spec remade(const tw_change *change, tw_spec spec)
{
    if (change->dtype)
        spec.dtype = change->dtype;
    if (change->in_rows)
        spec.layout = TW_ROW_MAJOR;
    if (change->in_dram)
        spec.memory = tw_dram;
    return spec;
}

/* An op that has used a tensor might have done otherwise with the new one, and is not run again. */
static tw_status remake(rehearsal *run, const tw_allocation *allocation)
{
    tw_request *request = &run->requests[allocation->request];
    tw_spec spec = remade(run->change, allocation->spec);
    int64_t use = allocation->first_use;
    if (!allocation->is_fresh || (use && use != run->ledger->origin.op_number) ||
        request->kind != TW_REQUEST_TAKE || !tw_dtype_is_float(allocation->spec.dtype) ||
        (tw_dtype_is_block(spec.dtype) && spec.layout != TW_TILED))
        return TW_ERR_UNSUPPORTED;
    TW_TRY(tw_spec_check(&spec, NULL));
    request->buffer = spec.memory.buffer;
    request->block.size = tw_ledger_block_size(run->ledger, &spec);
    return TW_OK;
}

static int64_t region_size(const rehearsal *run, tw_buffer_type region)
{
    return run->change->region == region ? run->change->region_size
                                         : run->ledger->banks[region].range.size;
}

/* Leaves the copy's banks as they would have been when the call began. */
static tw_status open_copy(rehearsal *run)
{
    const tw_ledger *ledger = run->ledger;
    tw_device_options options = {.l1_small_size = region_size(run, TW_L1_SMALL),
                                 .trace_region_size = region_size(run, TW_TRACE),
                                 .queue_count = run->call->device->queue_count};
    TW_TRY(tw_device_open_card(&ledger->card, &options, &run->device, NULL));
    run->device->is_dry_run = true;
    run->device->skips_program_cache = run->call->device->skips_program_cache;

    size_t count = ledger->history.op_start;
    run->requests = calloc(count + 1, sizeof *run->requests);
    if (!run->requests)
        return TW_ERR_NO_MEMORY;
    if (count)
        memcpy(run->requests, ledger->history.requests, count * sizeof *run->requests);
    for (const tw_allocation *live = ledger->live; live; live = live->next)
        if (is_remade(run, live))
            TW_TRY(remake(run, live));
    tw_ledger *copy = &run->device->ledger;
    if (!tw_history_replay(copy, ledger, run->requests, count))
        return TW_ERR_CARD_LIMIT;

    for (const tw_allocation *live = ledger->live; live; live = live->next)
        if (run->change->clears_programs && live->is_index_table && live->request < count)
            tw_banks_give_back(&copy->banks[live->spec.memory.buffer],
                               run->requests[live->request].block);
    return TW_OK;
}

/* Takes over the reference to `tensor`, and returns NULL if it cannot be kept. */
static stand_in *keep(rehearsal *run, const tw_tensor_buffer *buffer, tw_tensor *tensor)
{
    if (!tw_reserve((void *)&run->stand_ins, &run->stand_in_capacity, run->stand_in_count + 1,
                    sizeof(stand_in))) {
        tw_tensor_release(tensor);
        return NULL;
    }
    run->stand_ins[run->stand_in_count] = (stand_in){buffer, NULL, tensor};
    return &run->stand_ins[run->stand_in_count++];
}

/* A tensor of the copy in the place of `buffer`, which is on the device. */
static stand_in *adopt(rehearsal *run, const tw_tensor_buffer *buffer)
{
    const tw_allocation *allocation = &buffer->allocation;
    tw_spec spec =
        is_remade(run, allocation) ? remade(run->change, allocation->spec) : allocation->spec;
    tw_tensor *tensor;
    if (allocation->request >= run->ledger->history.op_start ||
        tw_tensor_create(NULL, &spec, true, &tensor, NULL) != TW_OK)
        return NULL;
    tensor->buffer->device = tw_device_retain(run->device);
    tensor->buffer->holders = 1;
    tensor->buffer->prepared_from = buffer->prepared_from;
    tw_ledger_adopt(&run->device->ledger, &spec, run->requests[allocation->request].block,
                    &tensor->buffer->allocation);
    return keep(run, buffer, tensor);
}

static stand_in *add_view(rehearsal *run, const tw_tensor_buffer *buffer, tw_tensor *tensor)
{
    tw_tensor *view;
    return tw_tensor_create_view(tensor, &tensor->spec, &view, NULL) == TW_OK
               ? keep(run, buffer, view)
               : NULL;
}

/* Whether another view holds a buffer decides what some ops do, so the copy has one too. */
static stand_in *adopt_with_views(rehearsal *run, const tw_tensor_buffer *buffer)
{
    stand_in *first = adopt(run, buffer);
    return first && buffer->holders > 1 && add_view(run, buffer, first->tensor)
               ? &run->stand_ins[run->stand_in_count - 2]
               : first;
}

static stand_in *new_stand_in(rehearsal *run, const tw_tensor *original)
{
    const tw_tensor_buffer *buffer = original->buffer;
    tw_tensor *shared = NULL;
    for (stand_in *at = run->stand_ins; at < run->stand_ins + run->stand_in_count; at++) {
        if (at->buffer == buffer && !at->original)
            return at;
        shared = at->buffer == buffer ? at->tensor : shared;
    }
    if (shared)
        return add_view(run, buffer, shared);
    if (buffer->device)
        return adopt_with_views(run, buffer);
    tw_spec stored = tw_tensor_stored_spec(original);
    if (tw_tensor_create(NULL, &stored, true, &shared, NULL) != TW_OK)
        return NULL;
    shared->buffer->prepared_from = buffer->prepared_from;
    return keep(run, buffer, shared);
}

/* NULL if the host is out of memory. */
static tw_tensor *stand_in_for(rehearsal *run, const tw_tensor *original)
{
    for (size_t i = 0; i < run->stand_in_count; i++)
        if (run->stand_ins[i].original == original)
            return run->stand_ins[i].tensor;
    stand_in *found = new_stand_in(run, original);
    if (!found)
        return NULL;
    tw_spec *spec = &found->tensor->spec, placed = *spec;
    found->original = original;
    found->tensor->padded = original->padded;
    *spec = original->spec;
    if (original->buffer->device) {
        const tw_allocation *allocation = &original->buffer->allocation;
        if (is_remade(run, allocation))
            *spec = remade(run->change, *spec);
        else if (placed.memory.buffer != spec->memory.buffer)
            spec->memory = placed.memory; /* it has been moved */
    }
    return found->tensor;
}

static tw_status run_op(const char *name, const tw_arg *args, size_t count, tw_tensor **out_tensor)
{
    tw_ttnn_results results;
    tw_status status = tw_ttnn_call(name, args, count, (tw_source){0}, &results, NULL);
    if (status == TW_OK && results.warning)
        status = strstr(results.warning, "by an estimate") ? TW_ERR_CARD_LIMIT : TW_ERR_INVALID;
    if (status == TW_OK && out_tensor)
        *out_tensor = tw_tensor_retain(results.items[0].tensor);
    tw_ttnn_results_release(&results);
    return status;
}

static tw_status act_on(rehearsal *run, const tw_tensor_buffer *buffer)
{
    /* Views would lose a buffer that is placed anew. */
    tw_action action = run->change->action;
    if (action != TW_DEALLOCATE && buffer->holders > 1)
        return TW_ERR_UNSUPPORTED;
    stand_in *held = adopt(run, buffer);
    if (!held)
        return TW_ERR_NO_MEMORY;
    tw_tensor *former = held->tensor;
    if (action == TW_REALLOCATE)
        TW_TRY(run_op("reallocate", TW_ARGS(TW_TENSOR(former)), &held->tensor));
    if (action == TW_MOVE_TO_DRAM)
        TW_TRY(
            run_op("to_memory_config", TW_ARGS(TW_TENSOR(former), tw_dram_config), &held->tensor));
    tw_tensor_deallocate(former, true);
    if (former != held->tensor)
        tw_tensor_release(former);
    return TW_OK;
}

/* Holder by holder, and the oldest tensor of each first. */
static tw_status act(rehearsal *run)
{
    tw_allocation *oldest = run->ledger->live;
    while (oldest && oldest->next)
        oldest = oldest->next;
    for (int i = 0; i < run->change->holder_count; i++)
        for (tw_allocation *live = oldest; live; live = live->previous)
            if (tw_holder_has(run->ledger, run->change->holders[i], live))
                TW_TRY(act_on(run, tw_buffer_of(live)));
    return TW_OK;
}

/* Makes `arg` the copy's, with all that it holds. Each list has room for the settings to come. */
/* NOLINTNEXTLINE(misc-no-recursion): arguments nest only as deep as their schemas. */
static bool copy_argument(rehearsal *run, tw_arg *arg)
{
    if (arg->kind == TW_ARG_DEVICE)
        arg->device = run->device;
    if (arg->kind == TW_ARG_TENSOR) {
        arg->tensor = stand_in_for(run, arg->tensor);
        return arg->tensor != NULL;
    }
    if (arg->kind != TW_ARG_LIST)
        return true;
    if (!tw_reserve((void *)&run->lists, &run->list_capacity, run->list_count + 1, sizeof(void *)))
        return false;
    tw_arg *items = calloc(arg->list.count + TW_MOST_SETTINGS, sizeof *items);
    run->lists[run->list_count++] = items;
    for (size_t i = 0; items && i < arg->list.count; i++) {
        items[i] = arg->list.items[i];
        if (!copy_argument(run, &items[i]))
            return false;
    }
    arg->list.items = items;
    return items != NULL;
}

/* The item of a copied list that has the field `name`, added if it was left out. The fields of a
 * config object follow the name of its class, at `first`. */
static tw_arg *field_in(tw_arg *list, size_t first, const tw_schema *schema, const char *name)
{
    tw_arg *items = (tw_arg *)list->list.items;
    tw_fields fields = {schema, items + first, list->list.count - first};
    const tw_arg *given = tw_fields_get(&fields, name);
    for (size_t i = first; i < list->list.count; i++)
        if (given == &items[i])
            return &items[i];
    items[list->list.count] = tw_named(name, TW_NONE);
    return &items[list->list.count++];
}

static bool apply(rehearsal *run, tw_arg *args, const tw_setting *setting)
{
    const tw_fields *fields = &run->call->args;
    tw_arg *target =
        field_in(args, 0, fields->schema, setting->config ? setting->config : setting->name);
    if (setting->config) {
        const tw_schema *schema = tw_fields_config(fields, setting->config).schema;
        tw_arg class_name = TW_STRING(schema->name);
        if (target->kind == TW_ARG_NONE) {
            *target = (tw_arg){TW_ARG_LIST, target->name, .list = {&class_name, 1}};
            if (!copy_argument(run, target))
                return false;
        }
        target = field_in(target, 1, schema, setting->name);
    }
    *target = tw_named(target->name, setting->value);
    return true;
}

static tw_status perform(rehearsal *run)
{
    TW_TRY(open_copy(run));
    TW_TRY(act(run));
    const tw_fields *given = &run->call->args;
    tw_arg args = {.kind = TW_ARG_LIST, .list = {given->args, given->count}};
    bool made = copy_argument(run, &args);
    for (int i = 0; made && i < run->change->setting_count; i++)
        made = apply(run, &args, &run->change->settings[i]);
    return made ? run_op(run->call->op->name, args.list.items, args.list.count, NULL)
                : TW_ERR_NO_MEMORY;
}

tw_status tw_rehearse(const tw_call *call, const tw_change *change)
{
    rehearsal run = {.call = call, .change = change, .ledger = &call->device->ledger};
    tw_status status = perform(&run);
    for (size_t i = 0; i < run.stand_in_count; i++)
        tw_tensor_release(run.stand_ins[i].tensor);
    for (size_t i = 0; i < run.list_count; i++)
        free(run.lists[i]);
    free(run.stand_ins);
    free((void *)run.lists);
    free(run.requests);
    tw_device_release(run.device);
    return status;
}
