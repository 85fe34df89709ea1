#include "tensor/spec.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "tensor/nd_shards.h"

const char *const tw_layout_names[] = {"ROW_MAJOR", "TILE", NULL};
const char *const tw_buffer_type_names[] = {"DRAM", "L1", "L1_SMALL", "TRACE", NULL};
const char *const tw_memory_layout_names[] = {"INTERLEAVED", "HEIGHT_SHARDED", "WIDTH_SHARDED",
                                              "BLOCK_SHARDED", NULL};

bool tw_memory_equal(const tw_memory_config *a, const tw_memory_config *b)
{
    if (a->layout != b->layout || a->buffer != b->buffer)
        return false;
    if (tw_memory_is_nd(a) != tw_memory_is_nd(b) ||
        (tw_memory_is_nd(a) && !tw_shape_equal(&a->nd_shard, &b->nd_shard)))
        return false;
    return !tw_memory_is_sharded(a) ||
           (a->shard_height == b->shard_height && a->shard_width == b->shard_width &&
            a->column_major == b->column_major &&
            memcmp(&a->cores, &b->cores, sizeof a->cores) == 0);
}

bool tw_dtype_is_on_cards(tw_dtype dtype)
{
    static const bool on_cards[TW_DTYPE_COUNT] = {
        [TW_FLOAT32] = true, [TW_BFLOAT16] = true, [TW_BFLOAT8_B] = true, [TW_BFLOAT4_B] = true,
        [TW_INT32] = true,   [TW_UINT32] = true,   [TW_UINT16] = true,    [TW_UINT8] = true,
    };
    return tw_dtype_is_valid(dtype) && on_cards[dtype];
}

tw_tile tw_spec_unit(const tw_spec *spec)
{
    if (spec->layout == TW_ROW_MAJOR)
        return (tw_tile){1, 1};
    return (tw_tile){spec->tile_height ? spec->tile_height : TW_FULL_TILE.height,
                     spec->tile_width ? spec->tile_width : TW_FULL_TILE.width};
}

tw_matrix tw_spec_matrix(const tw_spec *spec)
{
    tw_tile unit = tw_spec_unit(spec);
    tw_matrix matrix = {tw_round_up(tw_shape_back(&spec->shape, -2), unit.height),
                        tw_round_up(tw_shape_back(&spec->shape, -1), unit.width)};
    for (int64_t axis = 0; axis < spec->shape.rank - 2; axis++)
        matrix.height *= spec->shape.dims[axis];
    return matrix;
}

tw_shape tw_spec_padded_shape(const tw_spec *spec)
{
    tw_shape shape = spec->shape;
    if (spec->layout == TW_TILED) {
        tw_tile tile = tw_spec_unit(spec);
        shape = tw_shape_with_rank(&shape, tw_max(shape.rank, 2));
        shape.dims[shape.rank - 2] = tw_round_up(shape.dims[shape.rank - 2], tile.height);
        shape.dims[shape.rank - 1] = tw_round_up(shape.dims[shape.rank - 1], tile.width);
    } else if (shape.rank > 0 && tw_memory_has_shard_spec(&spec->memory)) {
        int64_t *width = &shape.dims[shape.rank - 1];
        *width = tw_round_up(*width, spec->memory.shard_width);
    }
    return shape;
}

/* How many shards the cores hold down and across the matrix. */
static tw_matrix shard_places(const tw_memory_config *memory)
{
    if (memory->layout == TW_HEIGHT_SHARDED)
        return (tw_matrix){tw_cores_count(&memory->cores), 1};
    if (memory->layout == TW_WIDTH_SHARDED)
        return (tw_matrix){1, tw_cores_count(&memory->cores)};
    tw_grid extent = tw_cores_extent(&memory->cores);
    return memory->column_major ? (tw_matrix){extent.x, extent.y} : (tw_matrix){extent.y, extent.x};
}

static tw_status check_shards(const tw_spec *spec, tw_error *err)
{
    const tw_memory_config *memory = &spec->memory;
    int64_t height = memory->shard_height, width = memory->shard_width;
    int64_t cores = tw_cores_count(&memory->cores);
    if (height <= 0 || width <= 0 || height > TW_MAX_ELEMENTS / width || cores == 0)
        return tw_fail(err, TW_ERR_INVALID,
                       "a shard spec needs cores and a positive shape of at most 2^44 values; got "
                       "[%" PRId64 ", %" PRId64 "] on %" PRId64 " cores",
                       height, width, cores);

    tw_tile unit = tw_spec_unit(spec);
    if (tw_memory_is_nd(memory))
        height = tw_shape_back(&memory->nd_shard, -2);
    if (height % unit.height || width % unit.width)
        return tw_fail(err, TW_ERR_INVALID,
                       "Physical shard shape (%" PRId64 ", %" PRId64 ") must be tile {%d, %d} "
                       "sized; round it up, or use ROW_MAJOR_LAYOUT",
                       height, width, unit.height, unit.width);

    if (tw_memory_is_nd(memory))
        return tw_nd_check(spec, err);

    tw_grid extent = tw_cores_extent(&memory->cores);
    if (memory->layout == TW_BLOCK_SHARDED && extent.x * extent.y != cores)
        return tw_fail(err, TW_ERR_INVALID,
                       "Shard grid must be one full rectangular grid for block sharded tensors");

    tw_matrix matrix = tw_spec_matrix(spec), places = shard_places(memory);
    int64_t down = tw_div_up(matrix.height, height), across = tw_div_up(matrix.width, width);
    if (down > places.height || across > places.width)
        return tw_fail(err, TW_ERR_INVALID,
                       "Number of shards must not exceed number of cores: %s makes %" PRId64
                       " by %" PRId64 " shards of [%" PRId64 ", %" PRId64 "], and these %s cores "
                       "hold %" PRId64 " by %" PRId64 "; use larger shards or more cores",
                       tw_spec_text(spec).text, down, across, height, width,
                       tw_memory_layout_names[memory->layout], places.height, places.width);
    return TW_OK;
}

tw_status tw_spec_check(const tw_spec *spec, tw_error *err)
{
    TW_TRY(tw_shape_check(&spec->shape, err));
    if (!tw_dtype_is_on_cards(spec->dtype))
        return tw_fail(err, TW_ERR_INVALID, "a card has no %s format", tw_dtype_name(spec->dtype));
    if (tw_dtype_is_block(spec->dtype) && spec->layout != TW_TILED)
        return tw_fail(err, TW_ERR_INVALID, "%s exists only in TILE_LAYOUT",
                       tw_dtype_name(spec->dtype));

    tw_tile tile = tw_spec_unit(spec);
    bool height_exists = tile.height > 0 && TW_TILE_SIZE % tile.height == 0;
    if (spec->layout == TW_TILED && (!height_exists || (tile.width != 16 && tile.width != 32)))
        return tw_fail(err, TW_ERR_INVALID,
                       "a tile is 1, 2, 4, 8, 16 or 32 high and 16 or 32 wide, not %d by %d",
                       tile.height, tile.width);
    if (spec->memory.nd_shard.rank && !tw_memory_has_shard_spec(&spec->memory))
        return tw_fail(err, TW_ERR_INVALID,
                       "Shard shape must have non zero volume, of at most 2^44 values");
    return tw_memory_has_shard_spec(&spec->memory) ? check_shards(spec, err) : TW_OK;
}

static int64_t unit_bytes(const tw_spec *spec)
{
    return spec->layout == TW_TILED ? tw_tile_bytes(spec->dtype, tw_spec_unit(spec))
                                    : tw_dtype_size(spec->dtype);
}

tw_pages tw_spec_pages(const tw_spec *spec)
{
    tw_matrix part = tw_spec_matrix(spec);
    if (part.height == 0 || part.width == 0)
        return (tw_pages){0};

    int64_t shards = 0;
    if (tw_memory_is_sharded(&spec->memory)) {
        part = (tw_matrix){spec->memory.shard_height, spec->memory.shard_width};
        shards = tw_cores_count(&spec->memory.cores);
        if (tw_memory_is_nd(&spec->memory)) {
            int64_t count = tw_nd_shard_count(spec);
            shards = tw_min(shards, count);
            part.height *= tw_div_up(count, shards);
        }
    }
    tw_tile unit = tw_spec_unit(spec);
    int64_t rows = part.height / unit.height * tw_max(shards, 1), across = part.width / unit.width;
    if (spec->layout == TW_TILED)
        return (tw_pages){unit_bytes(spec), rows * across, shards};
    return (tw_pages){unit_bytes(spec) * across, rows, shards};
}

int64_t tw_spec_storage_bytes(const tw_spec *spec)
{
    tw_matrix matrix = tw_spec_matrix(spec);
    tw_tile unit = tw_spec_unit(spec);
    return matrix.height / unit.height * (matrix.width / unit.width) * unit_bytes(spec);
}

tw_view tw_spec_view(const tw_spec *spec, void *storage)
{
    if (spec->layout == TW_TILED)
        return tw_view_tiled(storage, tw_spec_type(spec), tw_spec_unit(spec));
    return tw_view_dense(storage, tw_spec_type(spec));
}

void tw_spec_spread(tw_spec *spec, const tw_core_set *cores)
{
    tw_memory_config *memory = &spec->memory;
    *memory = (tw_memory_config){memory->layout, memory->buffer, *cores,
                                 .column_major = memory->column_major};
    tw_matrix matrix = tw_spec_matrix(spec), places = shard_places(memory);
    tw_tile unit = tw_spec_unit(spec);
    memory->shard_height =
        tw_round_up(tw_div_up(tw_max(matrix.height, 1), places.height), unit.height);
    memory->shard_width = tw_round_up(tw_div_up(tw_max(matrix.width, 1), places.width), unit.width);
}

tw_text tw_spec_text(const tw_spec *spec)
{
    tw_type type = tw_spec_type(spec);
    tw_text text = tw_type_text(&type);
    size_t used = strlen(text.text);
    (void)snprintf(text.text + used, sizeof text.text - used, " %s", tw_layout_names[spec->layout]);
    return text;
}
