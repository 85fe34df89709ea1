/* Runs a trace. Its calls run on the trace's stage, where each buffer has a stand-in; values move
 * from the device's buffers to the stand-ins at the start, and back at the end. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "device/storage.h"
#include "ttnn/mesh/dispatch.h"
#include "ttnn/runtime/runtime.h"

typedef struct binding {
    tw_tensor_buffer *home; /* on the device; NULL if the buffer has been freed */
    tw_tensor *stand_in;    /* on the stage; NULL while it is not needed */
} binding;

typedef struct replay {
    tw_call *call;
    tw_device *device;
    tw_trace *trace;
    binding *bindings; /* one for each buffer of the trace */
    size_t bound_end;  /* of the trace's tensors, past the operands that have been given views */
    int chip;
} replay;

/* One replay for a device, or one for each chip of a mesh, whose traces are alike. */
typedef struct replays {
    replay *items;
    int count;
    tw_device *stage; /* for a mesh, the mesh of its chips' stages */
} replays;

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
    for (tw_allocation *at = run->device->ledger.live; made && at; at = at->next)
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
        tw_storage_move(buffer, home);
    } else if (home->sharers) {
        TW_TRY(tw_storage_share(buffer, home, err));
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
        tw_storage_move(home, buffer);
        home->is_dry = buffer->is_dry;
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
        result = result->parts ? result->parts->items[run->chip].tensor : result;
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
    if (results->warning && !traced->has_warned && !run->call->results->warning)
        return tw_call_warn(run->call, "in %s", results->warning);
    return TW_OK;
}

static tw_status bind_operands(replay *run, size_t index)
{
    const tw_traced_call *traced = &run->trace->calls[index];
    const tw_traced_tensor *tensors = run->trace->tensors;
    for (run->bound_end = traced->first_operand; run->bound_end < traced->first_result;
         run->bound_end++) {
        const tw_traced_tensor *operand = &tensors[run->bound_end];
        TW_TRY(tw_tensor_create_view(run->bindings[operand->buffer].stand_in, &operand->spec,
                                     &operand->arg->tensor, run->call->err));
        operand->arg->tensor->padded = operand->padded;
        operand->arg->tensor->buffer->traced_address =
            run->trace->buffers[operand->buffer].allocation.block.address;
    }

    /* A call that frees an operand, as ttnn.move does, must find no other holder. */
    for (size_t i = traced->first_operand; i < traced->first_result; i++) {
        const tw_traced_buffer *buffer = &run->trace->buffers[tensors[i].buffer];
        binding *bound = &run->bindings[tensors[i].buffer];
        if (buffer->is_freed && buffer->last_call == index) {
            tw_tensor_release(bound->stand_in);
            bound->stand_in = NULL;
        }
    }
    return TW_OK;
}

static void release_operands(replay *run, size_t index)
{
    const tw_traced_call *traced = &run->trace->calls[index];
    const tw_traced_tensor *tensors = run->trace->tensors;
    for (size_t i = traced->first_operand; i < run->bound_end; i++)
        tw_tensor_release(tensors[i].arg->tensor);
    for (size_t i = traced->first_operand; i < traced->end; i++) {
        size_t buffer = tensors[i].buffer;
        if (run->trace->buffers[buffer].last_call == index && !run->bindings[buffer].home)
            send_home(&run->trace->buffers[buffer], &run->bindings[buffer]);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): arguments nest only as deep as their schemas. */
static void point_at_stage(tw_arg *arg, tw_device *stage)
{
    for (size_t i = 0; arg->kind == TW_ARG_LIST && i < arg->list.count; i++)
        point_at_stage((tw_arg *)&arg->list.items[i], stage);
    if (arg->kind == TW_ARG_DEVICE)
        arg->device = stage;
}

/* Turns the first chip's arguments into those of the mesh. */
static tw_status join_operands(const replays *all, size_t index)
{
    tw_trace *trace = all->items->trace;
    tw_traced_call *traced = &trace->calls[index];
    const tw_mesh *mesh = all->stage->mesh;
    point_at_stage(&traced->args, all->stage);
    for (size_t i = traced->first_operand; i < traced->first_result; i++) {
        tw_parts *parts = tw_parts_create(all->stage, &mesh->shape);
        if (!parts)
            return tw_fail_no_memory(all->items->call->err);
        for (int chip = 0; chip < mesh->count; chip++)
            parts->items[chip].rank = mesh->chips[chip].rank;
        for (const replay *run = all->items; run < all->items + all->count; run++)
            parts->items[run->chip].tensor = tw_tensor_retain(run->trace->tensors[i].arg->tensor);
        tw_tensor *joined;
        TW_TRY(tw_tensor_of_parts(parts, &joined, all->items->call->err));
        tw_tensor_release(trace->tensors[i].arg->tensor);
        trace->tensors[i].arg->tensor = joined;
    }
    return TW_OK;
}

static tw_status run_call(const replays *all, size_t index)
{
    const tw_traced_call *traced = &all->items->trace->calls[index];
    tw_status status = TW_OK;
    int bound = 0;
    while (status == TW_OK && bound < all->count)
        status = bind_operands(&all->items[bound++], index);
    if (status == TW_OK && all->stage)
        status = join_operands(all, index);

    tw_ttnn_results results = {0};
    if (status == TW_OK)
        status = tw_ttnn_call(traced->origin.op, traced->args.list.items, traced->args.list.count,
                              traced->origin.source, &results, all->items->call->err);
    for (int i = 0; status == TW_OK && i < all->count; i++)
        status = keep_results(&all->items[i], &all->items[i].trace->calls[index], &results);
    tw_ttnn_results_release(&results);
    for (int i = 0; i < bound; i++)
        release_operands(&all->items[i], index);
    return status;
}

/* What is made in a capture is written again before it is read. */
static bool is_made_after_captures(const replay *run, const tw_allocation *allocation)
{
    int64_t number = allocation->origin.op_number;
    for (const tw_trace *trace = run->device->traces; trace; trace = trace->next)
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
    for (tw_allocation *at = run->device->ledger.live; at; at = at->next) {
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

static tw_status stage_inputs(replay *run, bool warns)
{
    tw_trace *trace = run->trace;
    run->bindings = calloc(trace->buffer_count + 1, sizeof(binding));
    if (!run->bindings)
        return tw_fail_no_memory(run->call->err);
    trace->stage->is_dry_run = run->call->is_dry;
    TW_TRY(find_homes(run));
    if (warns && !trace->has_warned)
        TW_TRY(warn_of_overwrites(run));
    for (size_t i = 0; i < trace->buffer_count; i++)
        if (!trace->buffers[i].is_result)
            TW_TRY(stage_input(run, &trace->buffers[i], &run->bindings[i]));
    return TW_OK;
}

static tw_status run_all(const replays *all)
{
    tw_status status = TW_OK;
    for (int i = 0; status == TW_OK && i < all->count; i++)
        status = stage_inputs(&all->items[i], i == 0);
    for (size_t i = 0; status == TW_OK && i < all->items->trace->call_count; i++)
        status = run_call(all, i);
    for (replay *run = all->items; run < all->items + all->count; run++) {
        for (size_t i = 0; run->bindings && i < run->trace->buffer_count; i++)
            send_home(&run->trace->buffers[i], &run->bindings[i]);
        free(run->bindings);
    }
    return status;
}

tw_status tw_call_replay(tw_call *call, tw_trace *trace)
{
    return run_all(&(replays){&(replay){call, call->device, trace}, 1});
}

tw_status tw_mesh_replay(tw_mesh_call *on, int64_t trace_id)
{
    replays all = {calloc((size_t)on->count, sizeof(replay))};
    tw_status status = all.items ? tw_mesh_open_like(on->device, &all.stage, on->call->err)
                                 : tw_fail_no_memory(on->call->err);
    for (int chip = 0; status == TW_OK && chip < on->count; chip++) {
        tw_device *device = on->device->mesh->chips[chip].device;
        if (!device)
            continue;
        tw_trace *trace = tw_trace_find(device, trace_id);
        all.items[all.count++] = (replay){on->call, device, trace, .chip = chip};
        all.stage->mesh->chips[chip].device = tw_device_retain(trace->stage);
        all.stage->is_dry_run = on->call->is_dry;
        if (trace->tensor_count != all.items->trace->tensor_count ||
            trace->call_count != all.items->trace->call_count)
            status = tw_refuse(on->call, "a call failed on some chips during the capture");
    }
    if (status == TW_OK && all.count > 0)
        status = run_all(&all);
    tw_device_release(all.stage);
    free(all.items);
    return status;
}
