#include "device/trace.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

static _Thread_local int64_t default_queue;

int64_t tw_default_queue(void)
{
    return default_queue;
}

void tw_set_default_queue(int64_t queue)
{
    default_queue = queue;
}

tw_status tw_check_queue(const tw_device *device, int64_t queue, tw_error *err)
{
    if (queue >= 0 && queue < device->queue_count)
        return TW_OK;
    return tw_fail(err, TW_ERR_INVALID,
                   "cq_id %lld is out of range: the device was opened with num_command_queues=%d",
                   (long long)queue, device->queue_count);
}

tw_status tw_trace_begin(tw_device *device, int64_t queue, tw_error *err)
{
    tw_trace *trace = calloc(1, sizeof *trace);
    if (!trace)
        return tw_fail_no_memory(err);
    tw_card card = device->ledger.card;
    card.l1_size = card.dram_bank_size = TW_UNLIMITED;
    tw_device_options options = {.trace_region_size = TW_UNLIMITED / 2,
                                 .queue_count = device->queue_count};
    tw_status status = tw_device_open_card(&card, &options, &trace->stage, err);
    if (status != TW_OK) {
        free(trace);
        return status;
    }
    trace->stage->skips_program_cache = trace->stage->is_stage = true;
    trace->id = device->next_trace_id++;
    trace->queue = queue;
    trace->first_op = trace->last_op = device->ledger.origin.op_number;
    trace->next = device->traces;
    device->traces = device->capture = trace;
    return TW_OK;
}

tw_trace *tw_trace_find(const tw_device *device, int64_t id)
{
    tw_trace *trace = device->traces;
    while (trace && trace->id != id)
        trace = trace->next;
    return trace;
}

/* NOLINTNEXTLINE(misc-no-recursion): a stage has no traces of its own. */
void tw_trace_remove(tw_device *device, tw_trace *trace)
{
    tw_trace **link = &device->traces;
    while (*link != trace)
        link = &(*link)->next;
    *link = trace->next;
    if (device->capture == trace)
        device->capture = NULL;

    for (size_t i = 0; i < trace->block_count; i++)
        free(trace->blocks[i]);
    free((void *)trace->blocks);
    free(trace->calls);
    free(trace->tensors);
    free(trace->buffers);
    tw_table_free(&trace->buffer_numbers);
    tw_device_release(trace->stage);
    free(trace);
}

/* These give NULL or false if the host is out of memory. */

static void *keep_bytes(tw_trace *trace, const void *bytes, size_t size)
{
    if (!tw_reserve((void *)&trace->blocks, &trace->block_capacity, trace->block_count + 1,
                    sizeof *trace->blocks))
        return NULL;
    void *copy = tw_duplicate(bytes, size);
    if (copy)
        trace->blocks[trace->block_count++] = copy;
    return copy;
}

static bool keep_text(tw_trace *trace, const char **text)
{
    if (!*text)
        return true;
    *text = keep_bytes(trace, *text, strlen(*text) + 1);
    return *text != NULL;
}

static bool add_tensor(tw_trace *trace, const tw_tensor *tensor, tw_arg *arg)
{
    if (!tw_reserve((void *)&trace->tensors, &trace->tensor_capacity, trace->tensor_count + 1,
                    sizeof *trace->tensors) ||
        !tw_reserve((void *)&trace->buffers, &trace->buffer_capacity, trace->buffer_count + 1,
                    sizeof *trace->buffers))
        return false;

    /* Later ops may take the same address again. */
    const tw_allocation *allocation = &tensor->buffer->allocation;
    int64_t identity[] = {allocation->origin.op_number, allocation->spec.memory.buffer,
                          allocation->block.address, allocation->block.size};
    tw_digest key = tw_digest_add((tw_digest){0}, identity, sizeof identity);
    size_t number = tw_table_find(&trace->buffer_numbers, key);
    if (!number) {
        number = trace->buffer_count + 1;
        if (!tw_table_put(&trace->buffer_numbers, key, number))
            return false;
        trace->buffers[trace->buffer_count++] =
            (tw_traced_buffer){*allocation, tensor->buffer->bytes, .is_result = !arg};
    }
    trace->buffers[number - 1].last_call = trace->call_count;
    trace->buffers[number - 1].is_freed = tensor->buffer->is_freed;
    trace->tensors[trace->tensor_count++] =
        (tw_traced_tensor){tensor->spec, tensor->padded, number - 1, arg};
    return true;
}

/* Changes `arg` in place, so that it borrows only from the trace. */
/* NOLINTNEXTLINE(misc-no-recursion): arguments nest only as deep as their schemas. */
static bool keep_argument(tw_trace *trace, tw_arg *arg)
{
    if (!keep_text(trace, &arg->name))
        return false;
    if (arg->kind == TW_ARG_STRING)
        return keep_text(trace, &arg->string);
    if (arg->kind == TW_ARG_TENSOR)
        return add_tensor(trace, arg->tensor, arg);
    if (arg->kind == TW_ARG_DEVICE)
        arg->device = trace->stage;
    if (arg->kind != TW_ARG_LIST || arg->list.count == 0)
        return true;
    tw_arg *items = keep_bytes(trace, arg->list.items, arg->list.count * sizeof *items);
    arg->list.items = items;
    for (size_t i = 0; items && i < arg->list.count; i++)
        if (!keep_argument(trace, &items[i]))
            return false;
    return items != NULL;
}

tw_status tw_trace_add_call(tw_device *device, const tw_arg *args, const tw_arg *results,
                            bool has_warned, tw_error *err)
{
    tw_trace *trace = device->capture;
    tw_traced_call call = {device->ledger.origin, *args, trace->tensor_count,
                           .has_warned = has_warned};
    bool added = tw_reserve((void *)&trace->calls, &trace->call_capacity, trace->call_count + 1,
                            sizeof call) &&
                 keep_argument(trace, &call.args);
    call.first_result = trace->tensor_count;
    for (size_t i = 0; added && i < results->list.count; i++)
        if (results->list.items[i].kind == TW_ARG_TENSOR)
            added = add_tensor(trace, results->list.items[i].tensor, NULL);
    if (!added) {
        tw_trace_remove(device, trace);
        return tw_fail_no_memory(err);
    }
    call.end = trace->tensor_count;
    trace->calls[trace->call_count++] = call;
    return TW_OK;
}
