#include "tensor/nd_shards.h"

#include "base/error.h"
#include "base/numbers.h"

void tw_memory_set_nd_shard(tw_memory_config *memory, const tw_shape *shard)
{
    bool is_valid = tw_shape_check(shard, NULL) == TW_OK && tw_shape_count(shard) > 0;
    memory->layout = TW_BLOCK_SHARDED;
    memory->nd_shard = *shard;
    memory->is_nd_only = true;
    memory->shard_width = is_valid ? tw_shape_back(shard, -1) : 0;
    memory->shard_height = is_valid ? tw_shape_count(shard) / memory->shard_width : 0;
}

bool tw_memory_has_nd_shard(const tw_memory_config *memory)
{
    const tw_shape *shard = &memory->nd_shard;
    return shard->rank > 0 && tw_memory_is_sharded(memory) && tw_memory_has_shard_spec(memory) &&
           tw_shape_back(shard, -1) == memory->shard_width &&
           tw_shape_count(shard) / memory->shard_width == memory->shard_height;
}

/* The padded shape in the rank of `shard`: further leading axes join its first. */
static tw_shape folded_shape(const tw_spec *spec, const tw_shape *shard)
{
    tw_shape padded = tw_spec_padded_shape(spec), folded = *shard;
    for (int64_t axis = 0; axis < shard->rank; axis++)
        folded.dims[axis] = tw_shape_back(&padded, axis - shard->rank);
    for (int64_t axis = 0; axis < padded.rank - shard->rank; axis++)
        folded.dims[0] *= padded.dims[axis];
    return folded;
}

static tw_shape shard_of(const tw_memory_config *memory)
{
    return tw_memory_has_nd_shard(memory)
               ? memory->nd_shard
               : TW_SHAPE(memory->shard_height, tw_max(memory->shard_width, 1));
}

int64_t tw_nd_shard_count(const tw_spec *spec)
{
    tw_shape shard = shard_of(&spec->memory), shape = folded_shape(spec, &shard);
    int64_t count = 1;
    for (int64_t axis = 0; axis < shard.rank; axis++)
        count *= tw_div_up(shape.dims[axis], shard.dims[axis]);
    return count;
}

/* Whether each shard is a run of adjacent rows of the flattened tensor. */
static bool holds_adjacent_rows(const tw_spec *spec)
{
    const tw_shape *shard = &spec->memory.nd_shard;
    tw_shape shape = folded_shape(spec, shard);
    int64_t cut = shard->rank - 2;
    while (cut > 0 && shard->dims[cut] == shape.dims[cut])
        cut--;
    for (int64_t axis = 0; axis < cut; axis++)
        if (shard->dims[axis] != 1 || (shape.dims[axis] != 1 && shape.dims[cut] % shard->dims[cut]))
            return false;
    return true;
}

/* TW_INTERLEAVED if there is none. */
static tw_memory_layout equivalent_layout(const tw_spec *spec)
{
    const tw_memory_config *memory = &spec->memory;
    tw_matrix matrix = tw_spec_matrix(spec);
    int64_t down = tw_div_up(matrix.height, memory->shard_height);
    int64_t across = tw_div_up(matrix.width, memory->shard_width);
    int64_t cores = tw_cores_count(&memory->cores);
    if (!holds_adjacent_rows(spec) || down * across > cores)
        return TW_INTERLEAVED;
    if (!memory->nd_on_grid && memory->shard_height == matrix.height)
        return TW_WIDTH_SHARDED;
    if (!memory->nd_on_grid &&
        (spec->layout == TW_TILED ? memory->shard_width == matrix.width : across == 1))
        return TW_HEIGHT_SHARDED;

    tw_grid extent = tw_cores_extent(&memory->cores);
    tw_grid used = memory->column_major ? (tw_grid){down, across} : (tw_grid){across, down};
    bool fits = extent.x * extent.y == cores && used.x <= extent.x && used.y <= extent.y;
    return fits && (memory->nd_on_grid || used.x == extent.x) ? TW_BLOCK_SHARDED : TW_INTERLEAVED;
}

void tw_nd_settle(tw_spec *spec)
{
    if (!tw_memory_is_nd(&spec->memory) || tw_spec_check(spec, NULL) != TW_OK)
        return;
    tw_memory_layout layout = equivalent_layout(spec);
    if (layout != TW_INTERLEAVED) {
        spec->memory.layout = layout;
        spec->memory.is_nd_only = false;
    }
}

tw_status tw_nd_check(const tw_spec *spec, tw_error *err)
{
    const tw_memory_config *memory = &spec->memory;
    tw_shape padded = tw_spec_padded_shape(spec);
    if (memory->nd_shard.rank > padded.rank)
        return tw_fail(err, TW_ERR_INVALID,
                       "Tensor shape rank can't be less than shard shape rank: %s has shards of %s",
                       tw_spec_text(spec).text, tw_shape_text(&memory->nd_shard).text);
    if (spec->layout == TW_ROW_MAJOR) /* a wide shard pads every row */
        TW_TRY(tw_shape_check(&padded, err));
    if (memory->nd_on_grid &&
        (memory->nd_shard.rank > 2 || equivalent_layout(spec) == TW_INTERLEAVED))
        return tw_fail(err, TW_ERR_INVALID,
                       "2D grid distribution needs shards of rank 2 and a rectangle with a core "
                       "for each, and %s has shards of %s; use ROUND_ROBIN_1D",
                       tw_spec_text(spec).text, tw_shape_text(&memory->nd_shard).text);
    return TW_OK;
}

static void count_in_tiles(tw_shape *shape, tw_tile tile)
{
    shape->dims[shape->rank - 1] /= tile.width;
    if (shape->rank > 1)
        shape->dims[shape->rank - 2] /= tile.height;
}

static void join_with_next(tw_shape *shape, int64_t axis)
{
    shape->dims[axis + 1] *= shape->dims[axis];
    shape->rank--;
    for (; axis < shape->rank; axis++)
        shape->dims[axis] = shape->dims[axis + 1];
}

void tw_nd_page_shapes(const tw_spec *spec, tw_shape *out_tensor, tw_shape *out_shard)
{
    tw_shape shard = shard_of(&spec->memory);
    tw_shape tensor = folded_shape(spec, &shard);
    if (spec->layout == TW_TILED) {
        count_in_tiles(&tensor, tw_spec_unit(spec));
        count_in_tiles(&shard, tw_spec_unit(spec));
    } else {
        /* A page is a row of a shard. */
        tensor.dims[shard.rank - 1] /= shard.dims[shard.rank - 1];
        shard.dims[shard.rank - 1] = 1;
    }
    for (int64_t axis = shard.rank - 2; axis >= 0; axis--) {
        int64_t whole = tensor.dims[axis + 1], part = shard.dims[axis + 1];
        if (whole == part || (shard.dims[axis] == 1 && whole % part == 0)) {
            join_with_next(&tensor, axis);
            join_with_next(&shard, axis);
        }
    }
    *out_tensor = tensor;
    *out_shard = shard;
}
