#include "ttnn/window/replay.h"

#include "base/numbers.h"

tw_digest tw_replay_key(const char *name, const tw_spec *input, const tw_spec *output)
{
    return tw_digest_add_spec(tw_digest_add_spec(tw_digest_of_text(name), input), output);
}

bool tw_program_is_cached(const tw_call *call, tw_digest key)
{
    return tw_table_find(&call->device->programs, key) != 0;
}

static tw_spec table_spec(const tw_core_set *cores, int64_t entries, int64_t rows_in_dram)
{
    int64_t width = tw_round_up(entries, 2);
    tw_spec spec = {TW_UINT16,
                    TW_SHAPE(rows_in_dram ? rows_in_dram : tw_cores_count(cores), width)};
    if (!rows_in_dram)
        spec.memory = (tw_memory_config){.layout = TW_HEIGHT_SHARDED,
                                         .buffer = TW_L1_SMALL,
                                         .cores = *cores,
                                         .shard_height = 1,
                                         .shard_width = width};
    return spec;
}

tw_status tw_replay_program(tw_call *call, tw_digest key, const tw_circular_buffers *buffers,
                            const tw_index_tables *tables)
{
    /* The tables are temporaries until the program has run, so that a failure leaves none. */
    tw_tensor *made[TW_MOST_TABLES];
    int count = 0;
    bool is_new = !tw_program_is_cached(call, key);
    for (; is_new && tables && count < TW_MOST_TABLES && tables->entries[count]; count++) {
        tw_spec spec = table_spec(&buffers->cores, tables->entries[count], tables->rows_in_dram);
        TW_TRY(tw_call_create(call, &spec, &made[count]));
    }
    call->names_its_programs = true;
    TW_TRY(tw_call_run_program(call, buffers));
    TW_TRY(tw_call_cache_program(call, key));
    for (int i = 0; i < count; i++) {
        tw_spec spec = made[i]->spec;
        tw_call_free(call, made[i]);
        if (tw_program_is_cached(call, key))
            TW_TRY(tw_device_keep_table(call->device, &spec, call->err));
    }
    return TW_OK;
}

tw_status tw_replay_copy(tw_call *call, const tw_tensor *from, const tw_spec *spec,
                         tw_tensor **out_tensor)
{
    tw_digest key = tw_replay_key("copy", &from->spec, spec);
    bool is_upload = !from->buffer->device;
    TW_TRY(tw_call_create(call, spec, out_tensor));
    return is_upload ? TW_OK : tw_call_cache_program(call, key);
}

tw_status tw_replay_move(tw_call *call, tw_tensor **tensor)
{
    tw_spec spec = (*tensor)->spec;
    int64_t address = tw_tensor_address(*tensor);
    tw_call_free(call, *tensor);
    TW_TRY(tw_call_create(call, &spec, tensor));
    if (tw_tensor_address(*tensor) == address)
        return TW_OK;
    return tw_call_cache_program(call, tw_replay_key("move", &spec, &spec));
}

tw_status tw_replay_placement(tw_call *call, tw_tensor **tensor)
{
    tw_tensor *former = *tensor;
    tw_spec spec = former->spec;
    tw_call_place(call, &former->spec, &spec);
    if (tw_memory_equal(&spec.memory, &former->spec.memory))
        return TW_OK;
    TW_TRY(tw_replay_copy(call, former, &spec, tensor));
    tw_call_free(call, former);
    return TW_OK;
}

tw_status tw_detach_view(tw_call *call, tw_view *view)
{
    tw_view source = *view;
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, source.shape}, view));
    return tw_call_copy_view(call, &source, view);
}
