/* A device's memory apart from single tensors: global semaphores, global circular buffers and
 * sub-devices. Python gives these rows upstream's spellings. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/runtime/runtime.h"

/* One row of `width` values on each of the cores. */
static tw_status create_rows(tw_call *call, tw_dtype dtype, int64_t width, tw_tensor **out_tensor)
{
    TW_TRY(tw_call_need_no_capture(call, "Writes are"));
    tw_memory_config memory = {
        .layout = TW_HEIGHT_SHARDED,
        .buffer = (tw_buffer_type)tw_fields_enum(&call->args, "buffer_type", TW_L1),
        .cores = tw_fields_cores(&call->args, "cores"),
        .shard_height = 1,
        .shard_width = width,
    };
    if (memory.buffer != TW_L1 && memory.buffer != TW_L1_SMALL)
        return tw_refuse(call, "this can only be created for L1 buffer types, not in %s",
                         tw_buffer_type_names[memory.buffer]);
    int64_t count = tw_cores_count(&memory.cores);
    if (count == 0 || width == 0)
        return tw_refuse(call, "it must have at least one core and one byte");
    tw_spec spec = {dtype, {.rank = 2, .dims = {count, width}}, .memory = memory};
    TW_TRY(tw_call_create(call, &spec, out_tensor));
    return tw_call_return(call, *out_tensor);
}

static tw_status fill_semaphore(tw_call *call, tw_tensor *semaphore)
{
    tw_view view;
    TW_TRY(tw_call_view(call, semaphore, &view));
    uint32_t *counters = view.data, value = (uint32_t)tw_fields_int(&call->args, "value");
    for (size_t i = 0; counters && i < semaphore->buffer->bytes / sizeof value; i++)
        counters[i] = value;
    return TW_OK;
}

static tw_status create_semaphore(tw_call *call)
{
    tw_tensor *semaphore;
    TW_TRY(create_rows(call, TW_UINT32, 1, &semaphore));
    return fill_semaphore(call, semaphore);
}

static tw_status reset_semaphore(tw_call *call)
{
    return fill_semaphore(call, tw_fields_tensor(&call->args, "semaphore"));
}

static tw_status create_circular_buffer(tw_call *call)
{
    /* Beside the data each core keeps seven words, and for each receiver two coordinates and two
     * counters. */
    int64_t receivers = tw_fields_int(&call->args, "most_receivers");
    int64_t alignment = call->device->ledger.card.l1_alignment;
    int64_t config = tw_round_up((7 + 2 * receivers) * 4, alignment) + 2 * receivers * alignment;
    tw_tensor *made;
    TW_TRY(create_rows(call, TW_UINT8, tw_fields_int(&call->args, "size"), &made));
    return create_rows(call, TW_UINT8, config, &made);
}

/* Sub-devices take the bottom of L1 from the allocator. Circular buffers may still lie there. */
static tw_status reserve_local_l1(tw_call *call)
{
    TW_TRY(tw_call_need_no_capture(call, "Loading sub-devices is"));
    tw_ledger *ledger = &call->device->ledger;
    int64_t size = tw_fields_int(&call->args, "local_l1_size"), base = ledger->card.l1_base;
    if (size % ledger->card.dram_alignment != 0)
        return tw_refuse(call, "local_l1_size is %" PRId64 "; it must be aligned to %" PRId64, size,
                         ledger->card.dram_alignment);
    int64_t room = tw_banks_lowest_taken(&ledger->banks[TW_L1]) - base;
    if (size > room)
        return tw_fail(call->err, TW_ERR_CARD_LIMIT,
                       "local_l1_size is %" PRId64 " B, but only %" PRId64 " B are free below the "
                       "L1 buffers; free some, or ask for less",
                       size, room);
    return tw_banks_move_start(&ledger->banks[TW_L1], base + size) ? TW_OK
                                                                   : tw_fail_no_memory(call->err);
}

static tw_status deallocate_all(tw_call *call)
{
    tw_device_clear_programs(call->device); /* their tables are buffers too */
    while (call->device->ledger.live) {
        tw_tensor view = {.buffer = tw_buffer_of(call->device->ledger.live)};
        view.buffer->holders++;
        tw_tensor_deallocate(&view, true);
    }
    return TW_OK;
}

const tw_ttnn_op tw_memory_ops[] = {
    {"device.DeallocateBuffers", "Device device", deallocate_all,
     .doc = "Frees every buffer of the device.", .tracing = TW_NOT_TRACED},
    {"device.create_global_semaphore",
     "Device device, CoreRangeSet cores, size value, BufferType buffer_type=L1", create_semaphore,
     .doc = "A counter on each core, as a sharded tensor.", .tracing = TW_NOT_TRACED},
    {"device.reset_global_semaphore", "Tensor semaphore, size value", reset_semaphore,
     .doc = "Sets every counter.", .tracing = TW_USES_HOST},
    {"device.create_global_circular_buffer",
     "Device device, CoreRangeSet cores, size size, size most_receivers, BufferType buffer_type=L1",
     create_circular_buffer, .doc = "The data and the bookkeeping, as two sharded tensors.",
     .tracing = TW_NOT_TRACED},
    {"device.load_sub_device_manager", "Device device, size local_l1_size", reserve_local_l1,
     .doc = "Keeps tensors out of the lowest bytes of L1.", .tracing = TW_NOT_TRACED},
    {0},
};
