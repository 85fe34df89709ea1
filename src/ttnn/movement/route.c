#include "ttnn/movement/route.h"

#include <inttypes.h>

#include "ttnn/core/core.h"

tw_route tw_route_from(tw_call *call, tw_tensor *input)
{
    return (tw_route){call, input, input->spec, input, .is_kept = true};
}

tw_digest tw_program_key(const char *name, const void *attributes, size_t bytes)
{
    tw_digest key = tw_digest_of_text(name);
    return bytes ? tw_digest_add(key, attributes, bytes) : key;
}

static tw_status count_program(const tw_route *route, tw_digest program, const tw_tensor *result)
{
    program = tw_digest_add_spec(tw_digest_add_spec(program, &route->spec), &result->spec);
    TW_TRY(tw_call_cache_program(route->call, program));
    return tw_call_stream(route->call, 1, route->spec.dtype, result);
}

static tw_status run_link(tw_route *route, tw_digest program, const tw_spec *spec)
{
    tw_call *call = route->call;
    tw_tensor *result;
    TW_TRY(tw_call_create(call, spec, &result));
    TW_TRY(count_program(route, program, result));
    if (!route->is_kept)
        tw_call_free(call, route->tensor);
    *route = (tw_route){call, route->input, result->spec, result};
    return TW_OK;
}

static bool shards_suit(const tw_spec *spec)
{
    const tw_memory_config *memory = &spec->memory;
    tw_matrix matrix = tw_spec_matrix(spec);
    if (memory->layout == TW_HEIGHT_SHARDED && spec->layout == TW_TILED &&
        memory->shard_width != matrix.width)
        return false;
    if (memory->layout == TW_WIDTH_SHARDED && memory->shard_height != matrix.height)
        return false;
    return tw_spec_check(spec, NULL) == TW_OK;
}

/* Whether it had to resize them. */
static bool fit_shards(tw_spec *spec)
{
    if (!tw_memory_has_shard_spec(&spec->memory) || tw_shape_check(&spec->shape, NULL) != TW_OK ||
        shards_suit(spec))
        return false;
    tw_core_set cores = spec->memory.cores;
    tw_spec_spread(spec, &cores);
    return true;
}

static tw_status move(tw_route *route, tw_digest program, tw_spec spec)
{
    tw_call *call = route->call;
    tw_memory_config chosen = tw_fields_memory(&call->args, "memory_config", &tw_dram);
    if (!tw_memory_equal(&spec.memory, &chosen) && fit_shards(&spec))
        TW_TRY(tw_call_warn(call,
                            "a card would reuse the input's shard spec, which does not suit %s; "
                            "pass a memory_config",
                            tw_spec_text(&spec).text));
    return run_link(route, program, &spec);
}

void tw_route_move(tw_route *route, tw_digest program, const tw_shape *shape,
                   const tw_memory_config *memory)
{
    tw_spec spec = route->spec;
    spec.shape = *shape;
    spec.memory = *memory;
    if (route->status == TW_OK)
        route->status = move(route, program, spec);
}

void tw_route_move_to_rows(tw_route *route, tw_digest program, tw_type type,
                           const tw_memory_config *memory)
{
    program = tw_digest_add_spec(program, &route->spec);
    route->spec = (tw_spec){type.dtype};
    tw_route_move_into(route, program, &type.shape, memory, "output_tensor");
}

static tw_status move_into(tw_route *route, tw_digest program, const tw_shape *shape,
                           const char *name)
{
    tw_call *call = route->call;
    tw_spec spec = route->spec;
    spec.shape = *shape;
    TW_TRY(tw_call_output(call, name, &spec, &route->tensor));
    if (route->tensor->buffer == route->input->buffer)
        return tw_refuse(call, "%s shares its buffer with the input", name);
    return count_program(route, program, route->tensor);
}

void tw_route_move_into(tw_route *route, tw_digest program, const tw_shape *shape,
                        const tw_memory_config *memory, const char *name)
{
    if (!tw_fields_has(&route->call->args, name))
        tw_route_move(route, program, shape, memory);
    else if (route->status == TW_OK)
        route->status = move_into(route, program, shape, name);
}

static void convert(tw_route *route, tw_dtype dtype, tw_layout layout,
                    const tw_memory_config *memory)
{
    if (route->status != TW_OK || (dtype == route->spec.dtype && layout == route->spec.layout))
        return;
    tw_spec spec = route->spec;
    spec.dtype = dtype;
    spec.layout = layout;
    spec.memory = *memory;
    spec.tile_height = layout == TW_TILED ? route->input->spec.tile_height : 0;
    spec.tile_width = layout == TW_TILED ? route->input->spec.tile_width : 0;
    fit_shards(&spec);
    route->status = run_link(route, tw_digest_of_text("convert"), &spec);
}

void tw_route_convert(tw_route *route, tw_dtype dtype, tw_layout layout)
{
    convert(route, dtype, layout, &route->spec.memory);
}

void tw_route_untilize_to(tw_route *route, const tw_memory_config *memory)
{
    tw_dtype dtype = route->spec.dtype;
    convert(route, tw_dtype_is_block(dtype) ? TW_BFLOAT16 : dtype, TW_ROW_MAJOR, memory);
}

void tw_route_untilize(tw_route *route)
{
    tw_route_untilize_to(route, &route->spec.memory);
}

void tw_route_restore_format(tw_route *route)
{
    tw_route_convert(route, route->input->spec.dtype, route->input->spec.layout);
}

void tw_route_cast(tw_route *route, tw_dtype dtype)
{
    tw_route_convert(route, dtype, route->spec.layout);
}

void tw_route_swap(tw_route *route, int64_t a, int64_t b, const tw_memory_config *memory)
{
    tw_shape shape = tw_shape_swap(route->spec.shape, a, b);
    int64_t axes[] = {a, b};
    if (a != b)
        tw_route_move(route, tw_program_key("transpose", axes, sizeof axes), &shape, memory);
}

void tw_route_place(tw_route *route, const tw_memory_config *memory)
{
    if (route->call->device && !tw_memory_equal(&route->spec.memory, memory))
        tw_route_move(route, tw_digest_of_text("place"), &route->spec.shape, memory);
}

void tw_route_interleave(tw_route *route)
{
    tw_memory_config memory = tw_interleaved(&route->spec.memory);
    tw_route_place(route, &memory);
}

tw_status tw_route_end(tw_route *route, tw_tensor **out_tensor)
{
    *out_tensor = route->tensor;
    return route->status;
}

static tw_status copy_values(tw_call *call, const tw_view *values, tw_tensor *result)
{
    if (call->is_dry)
        return TW_OK;
    tw_view target;
    TW_TRY(tw_tensor_values_to_fill(result, &target, call->err));
    /* While rows stay whole, a block format needs no float32 copy to be written in any shape. */
    if (tw_shape_back(&values->shape, -1) != tw_shape_back(&target.shape, -1) ||
        !tw_view_reshape(&target, &values->shape, &target))
        return tw_call_copy(call, values, result);
    return tw_call_copy_view(call, values, &target);
}

tw_status tw_route_return(tw_route *route, const tw_view *values)
{
    tw_tensor *result;
    TW_TRY(tw_route_end(route, &result));
    TW_TRY(copy_values(route->call, values, result));
    if (result->spec.layout == TW_TILED &&
        tw_fields_number(&route->call->args, "pad_value", 0) != 0)
        TW_TRY(tw_fill_padding(route->call, result, "pad_value"));
    return tw_call_return(route->call, result);
}

tw_status tw_route_return_result(tw_route *route, const tw_op_def *op, const tw_op_args *args)
{
    tw_tensor *result;
    TW_TRY(tw_route_end(route, &result));
    TW_TRY(tw_call_compute(route->call, op, args, result));
    return tw_call_return(route->call, result);
}

tw_memory_config tw_wanted_memory(const tw_call *call, const tw_tensor *input)
{
    return tw_fields_memory(&call->args, "memory_config", &input->spec.memory);
}

tw_memory_config tw_interleaved(const tw_memory_config *memory)
{
    return (tw_memory_config){.buffer = memory->buffer};
}

tw_status tw_return_unmoved(tw_call *call, tw_tensor *input, const tw_memory_config *memory)
{
    tw_route route = tw_route_from(call, input);
    tw_route_place(&route, memory);
    if (route.status == TW_OK && route.tensor == input)
        return tw_call_return(call, input);
    tw_view values;
    TW_TRY(tw_call_view(call, input, &values));
    return tw_route_return(&route, &values);
}

tw_status tw_fill_padding(tw_call *call, tw_tensor *tensor, const char *name)
{
    tw_view values;
    TW_TRY(tw_call_view(call, tensor, &values));
    return tw_core_pad(call, &values, NULL, name, tensor);
}

tw_status tw_warn_of_dtype(tw_call *call, tw_dtype dtype, int supported)
{
    if (!call->device || supported >> dtype & 1)
        return TW_OK;
    return tw_call_warn(call, "a card would refuse %s here; convert it with ttnn.typecast",
                        tw_dtype_name(dtype));
}
