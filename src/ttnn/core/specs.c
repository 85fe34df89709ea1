/* Specs as callers give them, and the rows that only describe or allocate a tensor. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "card/pages.h"
#include "tensor/nd_shards.h"
#include "ttnn/core/core.h"

tw_status tw_core_read_format(tw_call *call, const tw_fields *fields, tw_spec *spec)
{
    spec->dtype = tw_fields_dtype(fields, "dtype", spec->dtype);
    tw_layout usual = tw_dtype_is_block(spec->dtype) ? TW_TILED : spec->layout;
    spec->layout = (tw_layout)tw_fields_enum(fields, "layout", (int)usual);
    spec->memory = tw_fields_memory(fields, "memory_config", &spec->memory);
    if (tw_dtype_is_block(spec->dtype) && spec->layout != TW_TILED)
        return tw_refuse(call, "Tile layout is required: %s exists only in TILE_LAYOUT",
                         tw_dtype_name(spec->dtype));

    const tw_arg *tile = tw_fields_get(fields, "tile");
    if (tile->kind == TW_ARG_NONE)
        return TW_OK;
    int64_t height = tile->list.items[0].integer, width = tile->list.items[1].integer;
    if (height < 1 || height > TW_TILE_SIZE || width < 1 || width > TW_TILE_SIZE)
        return tw_refuse(call, "each side of a tile is from 1 to 32");
    spec->tile_height = (int32_t)(height % TW_TILE_SIZE);
    spec->tile_width = (int32_t)(width % TW_TILE_SIZE);
    spec->transposed_tile = tile->list.count > 2 && tile->list.items[2].integer;
    return TW_OK;
}

tw_status tw_core_read_spec(tw_call *call, const char *name, tw_spec *out_spec)
{
    tw_fields fields = tw_fields_config(&call->args, name);
    *out_spec = (tw_spec){0};
    TW_TRY(tw_fields_shape(&fields, "shape", &out_spec->shape, call->err));
    return tw_core_read_format(call, &fields, out_spec);
}

tw_status tw_core_check_shards(tw_call *call, const tw_spec *spec)
{
    const tw_memory_config *memory = &spec->memory;
    TW_TRY(tw_spec_check(spec, call->err));
    if (!tw_memory_is_sharded(memory) || tw_shape_count(&spec->shape) == 0)
        return TW_OK;
    if (!tw_memory_has_shard_spec(memory))
        return tw_refuse(call, "Shard spec must not be None for sharded tensors");

    /* Rows are padded to their shard, but tiles are not. */
    tw_matrix matrix = tw_spec_matrix(spec);
    if (memory->layout == TW_HEIGHT_SHARDED && spec->layout == TW_TILED &&
        memory->shard_width != matrix.width)
        return tw_refuse(call,
                         "Shard width %" PRId64 " must match physical width %" PRId64
                         " for height sharded %s",
                         memory->shard_width, matrix.width, tw_spec_text(spec).text);
    if (memory->layout == TW_WIDTH_SHARDED && memory->shard_height != matrix.height)
        return tw_refuse(call,
                         "Shard height %" PRId64 " must match physical height %" PRId64
                         " for width sharded %s",
                         memory->shard_height, matrix.height, tw_spec_text(spec).text);
    return TW_OK;
}

tw_status tw_core_create(tw_call *call, const tw_spec *spec, tw_tensor **out_tensor)
{
    return call->device ? tw_call_create(call, spec, out_tensor)
                        : tw_call_create_on_host(call, spec, out_tensor);
}

typedef enum allocation {
    ON_DEVICE,
    ON_HOST,
    NOWHERE,
} allocation;

static tw_status allocate(tw_call *call)
{
    tw_spec spec = {0};
    if (tw_fields_has(&call->args, "tensor_spec")) {
        TW_TRY(tw_core_read_spec(call, "tensor_spec", &spec));
    } else {
        TW_TRY(tw_fields_shape(&call->args, "shape", &spec.shape, call->err));
        TW_TRY(tw_core_read_format(call, &call->args, &spec));
    }
    allocation place = *(const allocation *)call->op->variant;
    call->is_dry |= place == NOWHERE;
    if (place != NOWHERE || tw_memory_has_shard_spec(&spec.memory))
        TW_TRY(tw_core_check_shards(call, &spec));
    tw_tensor *tensor;
    TW_TRY((place == ON_DEVICE ? tw_call_create : tw_call_create_on_host)(call, &spec, &tensor));
    return tw_call_return(call, tensor);
}

static tw_status return_ints(tw_call *call, const int64_t *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        TW_TRY(tw_call_return_in(call, NULL, TW_INT(values[i])));
    return TW_OK;
}

/* Their coordinates on the network, a byte each. Returns how many there are. */
static int64_t list_banks(const tw_card *card, const tw_spec *spec, int64_t *addresses)
{
    tw_grid cores[TW_MAX_GRID * TW_MAX_GRID];
    int64_t count = tw_shard_banks(spec, cores);
    for (int64_t i = 0; i < count; i++) {
        tw_grid at =
            spec->memory.buffer == TW_DRAM ? cores[i] : tw_card_noc_coordinates(card, cores[i]);
        addresses[i] = at.x << 8 | at.y;
    }
    return count;
}

static tw_status accessor_args(tw_call *call)
{
    tw_spec spec = tw_tensor_stored_spec(tw_fields_tensor(&call->args, "tensor"));
    bool is_sharded = tw_memory_is_sharded(&spec.memory);
    int64_t flags = is_sharded | (spec.memory.buffer == TW_DRAM) << 1;
    TW_TRY(return_ints(call, &flags, 1));
    if (!is_sharded)
        return TW_OK;

    tw_shape pages, shard;
    tw_nd_page_shapes(&spec, &pages, &shard);
    int64_t banks[TW_MAX_GRID * TW_MAX_GRID + 1] = {0};
    int64_t count = list_banks(&call->device->ledger.card, &spec, banks);
    TW_TRY(return_ints(call, (int64_t[]){pages.rank, count}, 2));
    TW_TRY(return_ints(call, pages.dims, pages.rank));
    TW_TRY(return_ints(call, shard.dims, shard.rank));
    for (int64_t i = 0; i < count; i += 2)
        TW_TRY(tw_call_return_in(call, NULL, TW_INT(banks[i + 1] << 16 | banks[i])));
    return TW_OK;
}

#define ALLOCATION(name, place, text)                                                              \
    {name,     "TensorSpec tensor_spec, Device mesh_device",                                       \
     allocate, &(allocation){place},                                                               \
     text,     .tracing = TW_NOT_TRACED},                                                          \
    {                                                                                              \
        name,                                                                                      \
            "int[] shape, DataType dtype, Layout layout, Device mesh_device, "                     \
            "MemoryConfig? memory_config=None",                                                    \
            allocate, &(allocation){place}, text, .tracing = TW_NOT_TRACED                         \
    }

const tw_ttnn_op tw_spec_ops[] = {
    ALLOCATION("allocate_tensor_on_device", ON_DEVICE, "A tensor that is yet to be written."),
    ALLOCATION("allocate_tensor_on_host", ON_HOST, "A host tensor to read the device into."),
    {"tensor.describe", "TensorSpec tensor_spec", allocate, &(allocation){NOWHERE},
     "Checks a spec, and gives a tensor that has it and no values."},
    {"tensor.accessor_args", "Tensor tensor", accessor_args,
     .doc = "The compile-time arguments by which a kernel finds the tensor's pages.", TW_ANY_TILE,
     .returns_list = true, .tracing = TW_NOT_TRACED},
    {0},
};
