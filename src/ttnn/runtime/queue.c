/* Queues, and the capture of traces. Calls run in their order, whichever queue they name. */
#include <inttypes.h>

#include "ttnn/mesh/dispatch.h"
#include "ttnn/runtime/runtime.h"

static int64_t queue_of(const tw_call *call)
{
    const tw_fields *fields = &call->args;
    for (size_t i = 0; i < fields->count; i++) {
        const tw_arg *arg = &fields->args[i];
        if (arg->kind == TW_ARG_INT &&
            tw_is_queue_name(arg->name ? arg->name : fields->schema->params[i].name))
            return arg->integer;
    }
    return tw_default_queue();
}

bool tw_call_is_captured(const tw_call *call)
{
    const tw_trace *capture = call->device->capture;
    return capture && queue_of(call) == capture->queue;
}

static tw_status refuse_in_capture(tw_call *call, const char *what)
{
    return tw_refuse(call,
                     "%s not supported during trace capture; do this before "
                     "ttnn.begin_trace_capture or after ttnn.end_trace_capture",
                     what);
}

tw_status tw_call_need_no_capture(tw_call *call, const char *what)
{
    return tw_call_is_captured(call) ? refuse_in_capture(call, what) : TW_OK;
}

/* NOLINTBEGIN(misc-no-recursion): arguments nest only as deep as their schemas. */
static bool has_host_data(const tw_arg *arg)
{
    for (size_t i = 0; arg->kind == TW_ARG_LIST && i < arg->list.count; i++)
        if (has_host_data(&arg->list.items[i]))
            return true;
    return arg->kind == TW_ARG_ARRAY ||
           (arg->kind == TW_ARG_TENSOR && !arg->tensor->buffer->device);
}

static void clear_dry_marks(const tw_arg *arg)
{
    for (size_t i = 0; arg->kind == TW_ARG_LIST && i < arg->list.count; i++)
        clear_dry_marks(&arg->list.items[i]);
    if (arg->kind == TW_ARG_TENSOR)
        arg->tensor->buffer->is_dry = false;
}
/* NOLINTEND(misc-no-recursion) */

/* A card computes nothing while it captures, so this is a dry run whose tensors stay usable. */
static tw_status capture(tw_call *call)
{
    tw_arg args = {.kind = TW_ARG_LIST, .list = {call->args.args, call->args.count}};
    if (call->op->tracing == TW_USES_HOST || has_host_data(&args))
        return refuse_in_capture(call, "Writes are");

    size_t program_count = call->device->programs.count;
    bool was_dry = call->is_dry;
    call->is_dry = true;
    tw_status status = call->op->run(call);
    tw_arg results = {.kind = TW_ARG_LIST, .list = {call->results->items, call->results->count}};
    if (!was_dry) {
        clear_dry_marks(&args);
        clear_dry_marks(&results);
    }
    TW_TRY(status);

    if (has_host_data(&results))
        return refuse_in_capture(call, "Reads are");
    if (call->device->programs.count > program_count)
        TW_TRY(tw_call_warn(call, "this call was not made before the trace capture, and a card "
                                  "cannot load a new program during one; run it once first"));
    return tw_trace_add_call(call->device, &args, &results, call->results->warning != NULL,
                             call->err);
}

tw_status tw_call_enqueue(tw_call *call)
{
    int64_t queue = queue_of(call);
    TW_TRY(tw_check_queue(call->device, queue, call->err));
    bool is_traced = tw_call_is_captured(call) && call->op->tracing != TW_NOT_TRACED;
    /* The steps of a composite op name no queue, and follow the op's. */
    int64_t outer = tw_default_queue();
    tw_set_default_queue(queue);
    tw_status status = is_traced ? capture(call) : call->op->run(call);
    tw_set_default_queue(outer);
    return status;
}

static tw_status synchronize(tw_call *call)
{
    return tw_call_need_no_capture(call, "Event Synchronization is");
}

static tw_status begin_capture(tw_call *call)
{
    if (call->device->capture)
        return tw_refuse(call, "trace %" PRId64 " is still being captured; end that first",
                         call->device->capture->id);
    /* First, or a failure would leave a capture whose id nobody knows. */
    TW_TRY(tw_call_return_in(call, NULL, TW_INT(call->device->next_trace_id)));
    return tw_trace_begin(call->device, queue_of(call), call->err);
}

static tw_status find_trace(tw_call *call, tw_trace **out_trace)
{
    int64_t id = tw_fields_int(&call->args, "trace_id");
    *out_trace = tw_trace_find(call->device, id);
    if (*out_trace)
        return TW_OK;
    return tw_refuse(call,
                     "Trace instance %" PRId64 " must exist on the device; it has been released, "
                     "or is another device's",
                     id);
}

static tw_status end_capture(tw_call *call)
{
    tw_device *device = call->device;
    tw_trace *trace;
    TW_TRY(find_trace(call, &trace));
    if (trace != device->capture || !tw_call_is_captured(call))
        return tw_refuse(call, "trace %" PRId64 " is not being captured on this queue", trace->id);
    device->capture = NULL;
    trace->last_op = device->ledger.origin.op_number;

    /* The size of a card's commands is not modelled, so only the want of any room is certain. */
    if (trace->call_count == 0 || device->ledger.banks[TW_TRACE].range.size > 0 ||
        device->ledger.card.dram_bank_size == TW_UNLIMITED)
        return TW_OK;
    tw_trace_remove(device, trace);
    return tw_fail(call->err, TW_ERR_CARD_LIMIT,
                   "Creating trace buffers, but only 0B is allocated for trace region; open the "
                   "device with a trace_region_size");
}

static tw_status execute(tw_call *call)
{
    tw_trace *trace;
    TW_TRY(find_trace(call, &trace));
    if (call->device->capture)
        return refuse_in_capture(call, "Executing a trace is");
    return call->mesh_call ? TW_OK : tw_call_replay(call, trace);
}

/* The chips replay together, since they may exchange values. */
static tw_status execute_on_mesh(tw_mesh_call *on)
{
    TW_TRY(tw_mesh_run_chips(on));
    return tw_mesh_replay(on, tw_fields_int(&on->call->args, "trace_id"));
}

static tw_status release(tw_call *call)
{
    tw_trace *trace = tw_trace_find(call->device, tw_fields_int(&call->args, "trace_id"));
    if (trace)
        tw_trace_remove(call->device, trace);
    return TW_OK;
}

const tw_ttnn_op tw_queue_ops[] = {
    {"synchronize_device", "Device device, int? cq_id=None", synchronize,
     .doc = "Waits for an op that another thread is running.", .tracing = TW_NOT_TRACED},
    {"begin_trace_capture", "Device mesh_device, *, int? cq_id=None", begin_capture,
     .doc = "From now on ops are checked, placed and recorded, but not computed. Gives an id.",
     .tracing = TW_NOT_TRACED},
    {"end_trace_capture", "Device mesh_device, size trace_id, *, int? cq_id=None", end_capture,
     .doc = "Ops are computed again.", .tracing = TW_NOT_TRACED},
    {"execute_trace", "Device mesh_device, size trace_id, *, int? cq_id=None, bool blocking=True",
     execute, .run_on_mesh = execute_on_mesh,
     .doc = "Computes the recorded ops from what their inputs hold now.", .tracing = TW_NOT_TRACED},
    {"release_trace", "Device mesh_device, size trace_id", release, .doc = "Forgets a trace.",
     .tracing = TW_NOT_TRACED},
    {0},
};
