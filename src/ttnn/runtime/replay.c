/* Runs a trace. Its calls run on the trace's stage, where each buffer has a stand-in; values move
 * from the device's buffers to the stand-ins at the start, and back at the end. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/spare_pages.h"
#include "ttnn/runtime/runtime.h"

typedef struct binding {
    tw_tensor_buffer *home; /* on the device; NULL if the buffer has been freed */
    tw_tensor *stand_in;    /* on the stage; NULL while it is not needed */
} binding;

typedef struct replay {
    tw_call *call;
    tw_trace *trace;
    binding *bindings; /* one for each buffer of the trace */
} replay;

static tw_digest key_of_address(const tw_allocation *allocation)
{
    int64_t place[] = {allocation->spec.memory.buffer, allocation->block.address};
    return tw_digest_add((tw_digest){0}, place, sizeof place);
}

static bool is_same_buffer(const tw_traced_buffer *traced, const tw_tensor_buffer *buffer)
{
    return traced->allocation.origin.op_number == buffer->allocation.origin.op_number;
}

/* Models free an input during the capture and allocate another in its place, so for an input the
 * address and the size are enough. */
static tw_status find_homes(replay *run)
{
    tw_table live = {0};
    bool made = true;
    for (tw_allocation *at = run->call->device->ledger.live; made && at; at = at->next)
        made = at->block.size == 0 || tw_table_put(&live, key_of_address(at), (uintptr_t)at);
    for (size_t i = 0; made && i < run->trace->buffer_count; i++) {
        const tw_traced_buffer *traced = &run->trace->buffers[i];
        uintptr_t found = tw_table_find(&live, key_of_address(&traced->allocation));
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the table holds only numbers. */
        tw_tensor_buffer *home = found ? tw_buffer_of((tw_allocation *)found) : NULL;
        if (home && home->bytes == traced->bytes &&
            (!traced->is_result || is_same_buffer(traced, home)))
            run->bindings[i].home = home;
    }
    tw_table_free(&live);
    return made ? TW_OK : tw_fail_no_memory(run->call->err);
}

static tw_status refuse_freed_input(tw_call *call, const tw_allocation *input)
{
    tw_error_set(call->err, "Buffer is not allocated: the trace reads %s at %s address %" PRId64,
                 tw_spec_text(&input->spec).text, tw_buffer_type_names[input->spec.memory.buffer],
                 input->block.address);
    if (input->origin.source.file)
        tw_error_append(call->err, ", made at %s:%d", input->origin.source.file,
                        input->origin.source.line);
    tw_error_append(call->err, ", which has been freed; keep that tensor, or allocate one like it "
                               "at the same address");
    return TW_ERR_INVALID;
}

static tw_status stage_input(replay *run, const tw_traced_buffer *traced, binding *bound)
{
    tw_tensor_buffer *home = bound->home;
    tw_error *err = run->call->err;
    bool is_scratch = traced->allocation.origin.op_number > run->trace->first_op;
    if (!home && !is_scratch && traced->bytes > 0)
        return refuse_freed_input(run->call, &traced->allocation);
    TW_TRY(tw_tensor_create(run->trace->stage, &traced->allocation.spec, home && home->is_dry,
                            &bound->stand_in, err));
    if (!home)
        return TW_OK;

    tw_tensor_buffer *buffer = bound->stand_in->buffer;
    buffer->prepared_from = home->prepared_from;
    if (is_same_buffer(traced, home)) {
        buffer->storage = home->storage;
        home->storage = NULL;
    } else if (home->storage) {
        /* A traced op may free this one, and the next run must find the values again. */
        tw_view unused;
        TW_TRY(tw_tensor_values(bound->stand_in, &unused, err));
        memcpy(buffer->storage, home->storage, home->bytes);
    }
    return TW_OK;
}

static void send_home(const tw_traced_buffer *traced, binding *bound)
{
    tw_tensor_buffer *home = bound->home,
                     *buffer = bound->stand_in ? bound->stand_in->buffer : NULL;
    if (home && buffer && (buffer->storage || traced->is_result)) {
        tw_pages_give_back(home->storage, home->bytes);
        home->storage = buffer->storage;
        home->is_dry = buffer->is_dry;
        buffer->storage = NULL;
    }
    tw_tensor_release(bound->stand_in);
    bound->stand_in = NULL;
}

static tw_status keep_results(replay *run, const tw_traced_call *traced,
                              const tw_ttnn_results *results)
{
    size_t next = traced->first_result;
    for (size_t i = 0; i < results->count && next < traced->end; i++) {
        if (results->items[i].kind != TW_ARG_TENSOR)
            continue;
        tw_tensor *result = results->items[i].tensor;
        const tw_traced_tensor *wanted = &run->trace->tensors[next];
        if (result->spec.dtype != wanted->spec.dtype ||
            result->spec.layout != wanted->spec.layout ||
            result->buffer->bytes != run->trace->buffers[wanted->buffer].bytes)
            break;
        tw_tensor_release(run->bindings[wanted->buffer].stand_in);
        run->bindings[wanted->buffer].stand_in = tw_tensor_retain(result);
        next++;
    }
    if (next < traced->end)
        return tw_fail(run->call->err, TW_ERR_UNSUPPORTED,
                       "ttnn.%s gives other results than it did in the capture, so it cannot be "
                       "traced",
                       traced->origin.op);
    if (results->warning && !traced->has_warned)
        return tw_call_warn(run->call, "in %s", results->warning);
    return TW_OK;
}

static tw_status run_call(replay *run, size_t index)
{
    const tw_traced_call *traced = &run->trace->calls[index];
    const tw_traced_tensor *tensors = run->trace->tensors;
    tw_error *err = run->call->err;
    tw_status status = TW_OK;
    size_t made = traced->first_operand;
    for (; status == TW_OK && made < traced->first_result; made++) {
        const tw_traced_tensor *operand = &tensors[made];
        status = tw_tensor_create_view(run->bindings[operand->buffer].stand_in, &operand->spec,
                                       &operand->arg->tensor, err);
        if (status != TW_OK)
            continue;
        operand->arg->tensor->padded = operand->padded;
        operand->arg->tensor->buffer->traced_address =
            run->trace->buffers[operand->buffer].allocation.block.address;
    }

    /* A call that frees an operand, as ttnn.move does, must find no other holder. */
    for (size_t i = traced->first_operand; i < made; i++) {
        const tw_traced_buffer *buffer = &run->trace->buffers[tensors[i].buffer];
        binding *bound = &run->bindings[tensors[i].buffer];
        if (buffer->is_freed && buffer->last_call == index) {
            tw_tensor_release(bound->stand_in);
            bound->stand_in = NULL;
        }
    }

    tw_ttnn_results results = {0};
    if (status == TW_OK)
        status = tw_ttnn_call(traced->origin.op, traced->args.list.items, traced->args.list.count,
                              traced->origin.source, &results, err);
    if (status == TW_OK)
        status = keep_results(run, traced, &results);
    tw_ttnn_results_release(&results);
    for (size_t i = traced->first_operand; i < made; i++)
        tw_tensor_release(tensors[i].arg->tensor);

    for (size_t i = traced->first_operand; i < traced->end; i++) {
        size_t buffer = tensors[i].buffer;
        if (run->trace->buffers[buffer].last_call == index && !run->bindings[buffer].home)
            send_home(&run->trace->buffers[buffer], &run->bindings[buffer]);
    }
    return status;
}

/* What is made in a capture is written again before it is read. */
static bool is_made_after_captures(const replay *run, const tw_allocation *allocation)
{
    int64_t number = allocation->origin.op_number;
    for (const tw_trace *trace = run->call->device->traces; trace; trace = trace->next)
        if (number >= trace->first_op && number <= trace->last_op)
            return false;
    return number > run->trace->last_op;
}

static bool is_overwritten(const replay *run, const tw_tensor_buffer *buffer)
{
    tw_span block = buffer->allocation.block;
    bool overlaps = false;
    for (size_t i = 0; i < run->trace->buffer_count; i++) {
        if (run->bindings[i].home == buffer)
            return false;
        const tw_traced_buffer *traced = &run->trace->buffers[i];
        tw_span other = traced->allocation.block;
        overlaps |=
            traced->is_result &&
            traced->allocation.spec.memory.buffer == buffer->allocation.spec.memory.buffer &&
            other.address < block.address + block.size &&
            block.address < other.address + other.size;
    }
    return overlaps;
}

static tw_status warn_of_overwrites(replay *run)
{
    for (tw_allocation *at = run->call->device->ledger.live; at; at = at->next) {
        const tw_tensor_buffer *buffer = tw_buffer_of(at);
        if (!buffer->storage || !is_made_after_captures(run, at) || !is_overwritten(run, buffer))
            continue;
        TW_TRY(tw_call_warn(run->call,
                            "a card would overwrite %s, which ttnn.%s made after the capture "
                            "where the trace keeps a temporary; make it before the capture",
                            tw_spec_text(&at->spec).text, at->origin.op));
        run->trace->has_warned = true;
        break;
    }
    return TW_OK;
}

static tw_status run_bound(replay *run)
{
    tw_trace *trace = run->trace;
    TW_TRY(find_homes(run));
    if (!trace->has_warned)
        TW_TRY(warn_of_overwrites(run));
    for (size_t i = 0; i < trace->buffer_count; i++)
        if (!trace->buffers[i].is_result)
            TW_TRY(stage_input(run, &trace->buffers[i], &run->bindings[i]));
    for (size_t i = 0; i < trace->call_count; i++)
        TW_TRY(run_call(run, i));
    return TW_OK;
}

tw_status tw_call_replay(tw_call *call, tw_trace *trace)
{
    replay run = {call, trace, calloc(trace->buffer_count + 1, sizeof(binding))};
    if (!run.bindings)
        return tw_fail_no_memory(call->err);
    trace->stage->is_dry_run = call->is_dry;
    tw_status status = run_bound(&run);
    for (size_t i = 0; i < trace->buffer_count; i++)
        send_home(&trace->buffers[i], &run.bindings[i]);
    free(run.bindings);
    return status;
}
