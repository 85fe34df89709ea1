/* Where a call's tensors go, and what it charges to the ledger. */
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "tensor/nd_shards.h"
#include "ttnn/call.h"

static tw_status make_room(tw_call *call)
{
    bool made = tw_reserve((void *)&call->tensors, &call->tensor_capacity, call->tensor_count + 1,
                           sizeof(tw_tensor *));
    return made ? TW_OK : tw_fail_no_memory(call->err);
}

tw_status tw_call_keep(tw_call *call, tw_tensor *tensor)
{
    TW_TRY(make_room(call));
    call->tensors[call->tensor_count++] = tw_tensor_retain(tensor);
    return TW_OK;
}

void tw_call_free(tw_call *call, tw_tensor *tensor)
{
    for (size_t i = 0; i < call->tensor_count; i++) {
        if (call->tensors[i] == tensor) {
            call->tensors[i] = call->tensors[--call->tensor_count];
            tw_tensor_release(tensor);
            return;
        }
    }
}

static tw_status create(tw_call *call, tw_device *device, const tw_spec *spec,
                        tw_tensor **out_tensor)
{
    TW_TRY(make_room(call));
    tw_spec settled = *spec;
    tw_nd_settle(&settled);
    TW_TRY(tw_tensor_create(device, &settled, call->is_dry, out_tensor, call->err));
    call->tensors[call->tensor_count++] = *out_tensor;
    return TW_OK;
}

tw_status tw_call_create_on_host(tw_call *call, const tw_spec *spec, tw_tensor **out_tensor)
{
    return create(call, NULL, spec, out_tensor);
}

tw_status tw_call_create(tw_call *call, const tw_spec *spec, tw_tensor **out_tensor)
{
    tw_spec placed = *spec;
    if (!call->device) {
        placed.memory = tw_dram;
    } else if (tw_memory_is_sharded(&spec->memory) && !tw_memory_has_shard_spec(&spec->memory)) {
        TW_TRY(tw_spec_check(spec, call->err));
        tw_core_set cores = tw_cores_of_grid(call->device->ledger.card.grid);
        tw_spec_spread(&placed, &cores);
    }
    return create(call, call->device, &placed, out_tensor);
}

tw_status tw_call_create_view(tw_call *call, tw_tensor *tensor, const tw_spec *spec,
                              tw_tensor **out_tensor)
{
    if (tensor->padded.rank && !tw_shape_equal(&spec->shape, &tensor->spec.shape) &&
        !tw_shape_equal(&spec->shape, &tensor->padded)) {
        /* The new shape counts on the values lying without gaps. */
        tw_view source;
        TW_TRY(tw_call_view(call, tensor, &source));
        TW_TRY(create(call, tensor->buffer->device, &tensor->spec, &tensor));
        TW_TRY(tw_call_copy(call, &source, tensor));
    }
    TW_TRY(make_room(call));
    TW_TRY(tw_tensor_create_view(tensor, spec, out_tensor, call->err));
    call->tensors[call->tensor_count++] = *out_tensor;
    return TW_OK;
}

/* Optimizers read each x_in before they write its x_out. */
static bool is_own_update(const char *operand, const char *output)
{
    size_t stem = strlen(operand) > strlen("in") ? strlen(operand) - strlen("in") : 0;
    return strcmp(operand + stem, "in") == 0 && strncmp(operand, output, stem) == 0 &&
           strcmp(output + stem, "out") == 0;
}

/* Results are written in turn, so a later one may be computed from what the last overwrote. */
static tw_status warn_of_overwritten_operand(tw_call *call)
{
    const tw_ttnn_results *results = call->results;
    if (results->count == 0 || results->items[results->count - 1].kind != TW_ARG_TENSOR)
        return TW_OK;
    const tw_tensor_buffer *written = results->items[results->count - 1].tensor->buffer;
    const char *first = NULL;
    for (size_t i = 0; i < call->args.schema->count; i++) {
        const tw_arg *arg = tw_fields_at(&call->args, i);
        const char *name = call->args.schema->params[i].name;
        if (arg->kind != TW_ARG_TENSOR || arg->tensor->buffer != written)
            continue;
        if (first && !is_own_update(first, name))
            return tw_call_warn(call,
                                "%s shares its buffer with %s and has been written, so later "
                                "results may be wrong; give each result a tensor of its own",
                                name, first);
        first = name;
    }
    return TW_OK;
}

tw_status tw_call_output(tw_call *call, const char *name, const tw_spec *spec,
                         tw_tensor **out_tensor)
{
    TW_TRY(warn_of_overwritten_operand(call));
    tw_tensor *given = tw_fields_tensor(&call->args, name);
    if (!given)
        return tw_call_create(call, spec, out_tensor);
    bool dtype_is_free = !tw_fields_has(&call->args, "dtype");
    if (!tw_shape_equal(&given->spec.shape, &spec->shape) || given->spec.layout != spec->layout ||
        (given->spec.dtype != spec->dtype && !dtype_is_free))
        return tw_refuse(call, "%s is %s, but the result is %s", name,
                         tw_spec_text(&given->spec).text, tw_spec_text(spec).text);
    if (call->is_dry && given->buffer->device)
        given->buffer->is_dry = true;
    *out_tensor = given;
    return TW_OK;
}

static bool same_shards_suit(const tw_spec *input, const tw_spec *spec)
{
    tw_matrix before = tw_spec_matrix(input), after = tw_spec_matrix(spec);
    tw_tile unit = tw_spec_unit(spec);
    bool same_size = tw_shape_equal(&input->shape, &spec->shape) ||
                     (before.height == after.height && before.width == after.width);
    return same_size && input->memory.shard_height % unit.height == 0 &&
           input->memory.shard_width % unit.width == 0 && tw_spec_check(spec, NULL) == TW_OK;
}

void tw_call_place(const tw_call *call, const tw_spec *input, tw_spec *spec)
{
    spec->memory = tw_fields_memory(&call->args, "memory_config", &input->memory);
    bool is_chosen =
        tw_fields_has(&call->args, "memory_config") && tw_memory_has_shard_spec(&spec->memory);
    if (is_chosen || !tw_memory_is_sharded(&spec->memory) ||
        spec->memory.layout != input->memory.layout || tw_shape_check(&spec->shape, NULL) != TW_OK)
        return;
    tw_buffer_type buffer = spec->memory.buffer;
    spec->memory = input->memory;
    spec->memory.buffer = buffer;
    if (!same_shards_suit(input, spec))
        tw_spec_spread(spec, &input->memory.cores);
}

tw_status tw_call_convert(tw_call *call, tw_tensor *tensor, const tw_spec *spec,
                          tw_tensor **out_tensor)
{
    const tw_spec *now = &tensor->spec;
    if (tensor->buffer->device == call->device && now->dtype == spec->dtype &&
        now->layout == spec->layout && tw_shape_equal(&now->shape, &spec->shape) &&
        (!call->device || tw_memory_equal(&now->memory, &spec->memory))) {
        *out_tensor = tensor;
        return TW_OK;
    }
    tw_view source;
    TW_TRY(tw_call_create(call, spec, out_tensor));
    if (tensor->buffer->device)
        TW_TRY(tw_call_stream(call, 1, now->dtype, *out_tensor));
    TW_TRY(tw_call_view(call, tensor, &source));
    return tw_call_copy(call, &source, *out_tensor);
}

tw_status tw_call_estimate(tw_call *call, tw_event_kind kind, tw_buffer_type buffer, int64_t bytes)
{
    tw_ledger *ledger = &call->device->ledger;
    if (kind == TW_EVENT_CIRCULAR_BUFFERS)
        TW_TRY(tw_call_cache_own_program(call));
    if (tw_ledger_estimate(ledger, kind, buffer, bytes))
        return TW_OK;
    return tw_call_warn(call,
                        "by an estimate its %s need %" PRId64 " B of each %s bank, which the %s "
                        "does not have free; a card would probably run out of memory",
                        kind == TW_EVENT_CIRCULAR_BUFFERS ? "circular buffers" : "temporaries",
                        bytes, tw_buffer_type_names[buffer], ledger->card.name);
}

tw_status tw_call_estimate_program(tw_call *call, const tw_circular_buffers *buffers)
{
    return tw_call_estimate(call, TW_EVENT_CIRCULAR_BUFFERS, TW_L1,
                            tw_circular_buffers_bytes(buffers, &call->device->ledger.card));
}

tw_status tw_call_run_program(tw_call *call, const tw_circular_buffers *buffers)
{
    tw_ledger *ledger = &call->device->ledger;
    if (ledger->card.l1_base_is_guess)
        return tw_call_estimate_program(call, buffers);
    TW_TRY(tw_ledger_run_program(ledger, buffers, call->err));
    return tw_call_cache_own_program(call);
}

tw_status tw_call_stream(tw_call *call, int operand_count, tw_dtype operand_dtype,
                         const tw_tensor *result)
{
    if (!call->device)
        return TW_OK;
    int64_t bytes = operand_count * tw_full_tile_bytes(operand_dtype);
    if (!tw_memory_is_sharded(&result->spec.memory))
        bytes += tw_full_tile_bytes(result->spec.dtype);
    return tw_call_estimate(call, TW_EVENT_CIRCULAR_BUFFERS, TW_L1, 2 * bytes);
}

tw_status tw_call_hold_next(tw_call *call, const tw_spec *like, tw_shape shape, tw_tensor **held)
{
    tw_spec spec = {like->dtype, shape, TW_TILED, .memory.buffer = like->memory.buffer};
    tw_tensor *next = NULL;
    TW_TRY(tw_spec_check(&spec, call->err));
    if (tw_memory_is_sharded(&like->memory))
        TW_TRY(tw_call_estimate(call, TW_EVENT_TEMPORARY, spec.memory.buffer,
                                tw_ledger_bank_bytes(&call->device->ledger, &spec)));
    else
        TW_TRY(tw_call_create(call, &spec, &next));
    tw_call_free(call, *held);
    *held = next;
    return TW_OK;
}
