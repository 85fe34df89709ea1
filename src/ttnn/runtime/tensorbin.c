#include "ttnn/runtime/tensorbin.h"

#include "base/error.h"
#include "base/numbers.h"
#include "tensor/nd_shards.h"

/* The fields of upstream's tables, in their order. A union is two: its kind and its value. */
/* clang-format off */
enum { ROOT_SPEC, ROOT_MESH_SHAPE, ROOT_SHARDS, ROOT_FIELDS };
enum { ROOT_PREPARED_FROM = 31 }; /* far from the numbers that upstream may come to use */
enum { PART_KIND, PART_STORAGE, PART_COORDINATE, PART_FIELDS };
enum { SPEC_SHAPE, SPEC_FORMAT, SPEC_FIELDS };
enum { FORMAT_DTYPE, FORMAT_PAGE_KIND, FORMAT_PAGE, FORMAT_MEMORY, FORMAT_ALIGNMENT, FORMAT_FIELDS };
enum { TILE_HEIGHT, TILE_WIDTH, TILE_TRANSPOSED, TILE_FIELDS };
enum { MEMORY_LAYOUT, MEMORY_BUFFER, MEMORY_SHARD, MEMORY_ND_SHARD, MEMORY_IS_ND, MEMORY_FIELDS };
enum { SHARD_CORES, SHARD_HEIGHT, SHARD_WIDTH, SHARD_ORIENTATION, SHARD_FIELDS };
enum { ND_SHAPE, ND_CORES, ND_ORIENTATION, ND_STRATEGY, ND_FIELDS };
enum { INLINE_STORAGE = 1, ROW_PAGES = 1, TILE_PAGES = 2 };
/* clang-format on */

/* Ours, by upstream's number; -1 where there is none. */
typedef struct numbering {
    uint32_t count;
    int values[8];
} numbering;

static const numbering dtypes = {8,
                                 {TW_BFLOAT16, TW_FLOAT32, TW_UINT32, TW_BFLOAT8_B, TW_BFLOAT4_B,
                                  TW_UINT8, TW_UINT16, TW_INT32}};
static const numbering buffers = {5, {TW_DRAM, TW_L1, -1, TW_L1_SMALL, TW_TRACE}};
static const numbering layouts = {
    5, {TW_INTERLEAVED, -1, TW_HEIGHT_SHARDED, TW_WIDTH_SHARDED, TW_BLOCK_SHARDED}};

static int64_t number_of(const numbering *kind, int value)
{
    uint32_t number = 0;
    while (number < kind->count && kind->values[number] != value)
        number++;
    return number;
}

static int value_of(tw_flat *flat, const numbering *kind, uint32_t number)
{
    flat->is_broken |= number >= kind->count || kind->values[number] < 0;
    return kind->values[flat->is_broken ? 0 : number];
}

static size_t add_child(tw_flat *flat, size_t table, int field, int field_count)
{
    return tw_flat_add_table(flat, tw_flat_slot(flat, table, field), field_count);
}

static void add_shape(tw_flat *flat, size_t table, int field, const tw_shape *shape)
{
    size_t vector = tw_flat_add_vector(flat, tw_flat_slot(flat, table, field), (size_t)shape->rank);
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        flat->is_broken |= shape->dims[axis] > UINT32_MAX;
        tw_flat_write(flat, tw_flat_item(vector, (size_t)axis), 4, (uint64_t)shape->dims[axis]);
    }
}

static tw_shape read_shape(tw_flat *flat, size_t table, int field)
{
    size_t vector = tw_flat_child(flat, table, field), rank = tw_flat_count(flat, vector);
    flat->is_broken |= rank > TW_MAX_RANK;
    tw_shape shape = {.rank = flat->is_broken ? 0 : (int64_t)rank};
    for (int64_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = (int64_t)tw_flat_read(flat, tw_flat_item(vector, (size_t)axis), 4);
    return shape;
}

static void add_core(tw_flat *flat, size_t range, int field, tw_grid core)
{
    size_t table = add_child(flat, range, field, 2);
    tw_flat_set(flat, table, 0, core.x);
    tw_flat_set(flat, table, 1, core.y);
}

static tw_grid read_core(tw_flat *flat, size_t range, int field)
{
    size_t table = tw_flat_child(flat, range, field);
    tw_grid core = {tw_flat_number(flat, table, 0, 4), tw_flat_number(flat, table, 1, 4)};
    flat->is_broken |= !table || core.x >= TW_MAX_GRID || core.y >= TW_MAX_GRID;
    return core;
}

static void add_cores(tw_flat *flat, size_t table, int field, tw_core_set cores)
{
    tw_core_range ranges[TW_MAX_GRID * TW_MAX_GRID];
    size_t count = 0;
    while (tw_cores_take_range(&cores, &ranges[count]))
        count++;
    size_t set = add_child(flat, table, field, 1);
    size_t vector = tw_flat_add_vector(flat, tw_flat_slot(flat, set, 0), count);
    for (size_t i = 0; i < count; i++) {
        size_t range = tw_flat_add_table(flat, tw_flat_item(vector, i), 2);
        add_core(flat, range, 0, ranges[i].first);
        add_core(flat, range, 1, ranges[i].last);
    }
}

static tw_core_set read_cores(tw_flat *flat, size_t table, int field)
{
    tw_core_set cores = {0};
    size_t vector = tw_flat_child(flat, tw_flat_child(flat, table, field), 0);
    for (size_t i = 0; i < tw_flat_count(flat, vector); i++) {
        size_t range = tw_flat_follow(flat, tw_flat_item(vector, i));
        tw_grid first = read_core(flat, range, 0), last = read_core(flat, range, 1);
        flat->is_broken |= first.x > last.x || first.y > last.y;
        if (!flat->is_broken)
            tw_cores_add(&cores, (tw_core_range){first, last});
    }
    return cores;
}

static void add_memory(tw_flat *flat, size_t format, const tw_memory_config *memory)
{
    size_t table = add_child(flat, format, FORMAT_MEMORY, MEMORY_FIELDS);
    tw_flat_set(flat, table, MEMORY_LAYOUT, number_of(&layouts, (int)memory->layout));
    tw_flat_set(flat, table, MEMORY_BUFFER, number_of(&buffers, (int)memory->buffer));
    tw_flat_set(flat, table, MEMORY_IS_ND, tw_memory_has_nd_shard(memory));
    if (tw_memory_has_nd_shard(memory)) {
        size_t shard = add_child(flat, table, MEMORY_ND_SHARD, ND_FIELDS);
        add_shape(flat, shard, ND_SHAPE, &memory->nd_shard);
        add_cores(flat, shard, ND_CORES, memory->cores);
        tw_flat_set(flat, shard, ND_ORIENTATION, memory->column_major);
        tw_flat_set(flat, shard, ND_STRATEGY, memory->nd_on_grid);
    }
    if (tw_memory_has_shard_spec(memory) && !tw_memory_is_nd(memory)) {
        size_t shard = add_child(flat, table, MEMORY_SHARD, SHARD_FIELDS);
        add_cores(flat, shard, SHARD_CORES, memory->cores);
        tw_flat_set(flat, shard, SHARD_HEIGHT, memory->shard_height);
        tw_flat_set(flat, shard, SHARD_WIDTH, memory->shard_width);
        tw_flat_set(flat, shard, SHARD_ORIENTATION, memory->column_major);
    }
}

static tw_memory_config read_memory(tw_flat *flat, size_t table)
{
    tw_memory_config memory = {
        (tw_memory_layout)value_of(flat, &layouts, tw_flat_number(flat, table, MEMORY_LAYOUT, 2)),
        (tw_buffer_type)value_of(flat, &buffers, tw_flat_number(flat, table, MEMORY_BUFFER, 2)),
    };
    size_t shard = tw_flat_child(flat, table, MEMORY_SHARD);
    size_t nd_shard = tw_flat_child(flat, table, MEMORY_ND_SHARD);
    if (nd_shard && (!shard || tw_flat_number(flat, table, MEMORY_IS_ND, 1))) {
        tw_shape shape = read_shape(flat, nd_shard, ND_SHAPE);
        memory.cores = read_cores(flat, nd_shard, ND_CORES);
        memory.column_major = tw_flat_number(flat, nd_shard, ND_ORIENTATION, 1) != 0;
        memory.nd_on_grid = tw_flat_number(flat, nd_shard, ND_STRATEGY, 1) != 0;
        tw_memory_set_nd_shard(&memory, &shape);
    } else if (shard && tw_memory_is_sharded(&memory)) {
        memory.cores = read_cores(flat, shard, SHARD_CORES);
        memory.shard_height = tw_flat_number(flat, shard, SHARD_HEIGHT, 4);
        memory.shard_width = tw_flat_number(flat, shard, SHARD_WIDTH, 4);
        memory.column_major = tw_flat_number(flat, shard, SHARD_ORIENTATION, 1) != 0;
    }
    flat->is_broken |= tw_memory_is_sharded(&memory) && !tw_memory_has_shard_spec(&memory);
    return memory;
}

static void add_format(tw_flat *flat, size_t spec_table, const tw_tensorbin *header)
{
    const tw_spec *spec = &header->spec;
    bool is_tiled = spec->layout == TW_TILED;
    size_t format = add_child(flat, spec_table, SPEC_FORMAT, FORMAT_FIELDS);
    tw_flat_set(flat, format, FORMAT_DTYPE, number_of(&dtypes, (int)spec->dtype));
    tw_flat_set(flat, format, FORMAT_PAGE_KIND, is_tiled ? TILE_PAGES : ROW_PAGES);
    size_t page = add_child(flat, format, FORMAT_PAGE, is_tiled);
    if (is_tiled) {
        size_t tile = add_child(flat, page, 0, TILE_FIELDS);
        tw_flat_set(flat, tile, TILE_HEIGHT, tw_spec_unit(spec).height);
        tw_flat_set(flat, tile, TILE_WIDTH, tw_spec_unit(spec).width);
    }
    add_memory(flat, format, &spec->memory);
    tw_matrix sizes = header->alignment;
    tw_shape alignment =
        is_tiled || sizes.height > 1 ? TW_SHAPE(sizes.height, sizes.width) : TW_SHAPE(sizes.width);
    add_shape(flat, format, FORMAT_ALIGNMENT, &alignment);
}

static tw_status read_format(tw_flat *flat, size_t format, tw_tensorbin *header, tw_error *err)
{
    tw_spec *spec = &header->spec;
    uint32_t page_kind = tw_flat_number(flat, format, FORMAT_PAGE_KIND, 1);
    flat->is_broken |= page_kind != ROW_PAGES && page_kind != TILE_PAGES;
    spec->dtype = (tw_dtype)value_of(flat, &dtypes, tw_flat_number(flat, format, FORMAT_DTYPE, 1));
    spec->memory = read_memory(flat, tw_flat_child(flat, format, FORMAT_MEMORY));
    if (page_kind == TILE_PAGES) {
        size_t tile = tw_flat_child(flat, tw_flat_child(flat, format, FORMAT_PAGE), 0);
        uint32_t height = tw_flat_number(flat, tile, TILE_HEIGHT, 4);
        uint32_t width = tw_flat_number(flat, tile, TILE_WIDTH, 4);
        flat->is_broken |= !height || !width || height > TW_TILE_SIZE || width > TW_TILE_SIZE;
        spec->layout = TW_TILED;
        spec->tile_height = (int32_t)(height % TW_TILE_SIZE);
        spec->tile_width = (int32_t)(width % TW_TILE_SIZE);
        spec->transposed_tile = tw_flat_number(flat, tile, TILE_TRANSPOSED, 1) != 0;
    }

    tw_shape alignment = read_shape(flat, format, FORMAT_ALIGNMENT);
    header->alignment = (tw_matrix){tw_shape_back(&alignment, -2), tw_shape_back(&alignment, -1)};
    flat->is_broken |= header->alignment.height == 0 || header->alignment.width == 0;
    if (flat->is_broken)
        return TW_OK;
    TW_TRY(tw_spec_check(spec, err));
    tw_nd_settle(spec);

    /* The alignment of a leading axis is of all the rows from there on. */
    int64_t rows = tw_round_up(tw_shape_back(&spec->shape, -2), header->alignment.height);
    for (int64_t axis = -3; axis >= -alignment.rank; axis--) {
        int64_t multiple = tw_shape_back(&alignment, axis);
        if (__builtin_mul_overflow(rows, tw_shape_back(&spec->shape, axis), &rows) ||
            multiple == 0 || rows % multiple != 0)
            return tw_fail(err, TW_ERR_UNSUPPORTED,
                           "padding of leading dimensions is not implemented in Tilework");
    }
    return TW_OK;
}

void tw_tensorbin_encode(const tw_tensorbin *header, tw_flat *flat)
{
    bool is_prepared = header->prepared_from.rank > 0;
    size_t root = tw_flat_add_table(flat, 0, is_prepared ? ROOT_PREPARED_FROM + 1 : ROOT_FIELDS);
    size_t spec = add_child(flat, root, ROOT_SPEC, SPEC_FIELDS);
    add_shape(flat, spec, SPEC_SHAPE, &header->spec.shape);
    add_format(flat, spec, header);
    if (is_prepared)
        add_shape(flat, root, ROOT_PREPARED_FROM, &header->prepared_from);

    const tw_shape *mesh = &header->mesh_shape;
    size_t count = 0;
    for (int64_t chip = 0; chip < tw_shape_count(mesh); chip++)
        count += header->offsets[chip] != TW_NO_SHARD;
    add_shape(flat, add_child(flat, root, ROOT_MESH_SHAPE, 1), 0, mesh);
    size_t parts = tw_flat_add_vector(flat, tw_flat_slot(flat, root, ROOT_SHARDS), count);
    count = 0;
    for (int64_t chip = 0; chip < tw_shape_count(mesh); chip++) {
        if (header->offsets[chip] == TW_NO_SHARD)
            continue;
        size_t part = tw_flat_add_table(flat, tw_flat_item(parts, count++), PART_FIELDS);
        tw_flat_set(flat, part, PART_KIND, INLINE_STORAGE);
        size_t storage = tw_flat_add_struct(flat, tw_flat_slot(flat, part, PART_STORAGE), 16);
        tw_flat_write(flat, storage, 8, header->offsets[chip]);
        tw_flat_write(flat, storage + 8, 8, header->size);
        tw_shape place = *mesh;
        for (int64_t axis = mesh->rank - 1, rest = chip; axis >= 0; rest /= mesh->dims[axis--])
            place.dims[axis] = rest % mesh->dims[axis];
        add_shape(flat, add_child(flat, part, PART_COORDINATE, 1), 0, &place);
    }
}

static int64_t read_chip(tw_flat *flat, size_t part, const tw_shape *mesh)
{
    tw_shape place = read_shape(flat, tw_flat_child(flat, part, PART_COORDINATE), 0);
    int64_t chip = 0;
    flat->is_broken |= place.rank != mesh->rank;
    for (int64_t axis = 0; !flat->is_broken && axis < place.rank; axis++) {
        flat->is_broken |= place.dims[axis] >= mesh->dims[axis];
        chip = chip * mesh->dims[axis] + place.dims[axis];
    }
    return flat->is_broken ? 0 : chip;
}

static void read_parts(tw_flat *flat, size_t root, tw_tensorbin *header)
{
    tw_shape *mesh = &header->mesh_shape;
    *mesh = read_shape(flat, tw_flat_child(flat, root, ROOT_MESH_SHAPE), 0);
    size_t parts = tw_flat_child(flat, root, ROOT_SHARDS), count = tw_flat_count(flat, parts);
    flat->is_broken |= count == 0 || tw_shape_check(mesh, NULL) != TW_OK ||
                       tw_shape_count(mesh) > TW_MAX_CHIPS || (int64_t)count > tw_shape_count(mesh);
    for (int64_t chip = 0; !flat->is_broken && chip < tw_shape_count(mesh); chip++)
        header->offsets[chip] = TW_NO_SHARD;
    for (size_t i = 0; !flat->is_broken && i < count; i++) {
        size_t part = tw_flat_follow(flat, tw_flat_item(parts, i));
        size_t storage = tw_flat_child(flat, part, PART_STORAGE);
        uint64_t offset = tw_flat_read(flat, storage, 8), size = tw_flat_read(flat, storage + 8, 8);
        flat->is_broken |= !storage || tw_flat_number(flat, part, PART_KIND, 1) != INLINE_STORAGE ||
                           offset == TW_NO_SHARD || (i > 0 && size != header->size);
        header->offsets[read_chip(flat, part, mesh)] = offset;
        header->size = size;
    }
}

tw_status tw_tensorbin_decode(tw_flat *flat, tw_tensorbin *out_header, tw_error *err)
{
    size_t root = tw_flat_follow(flat, 0), spec = tw_flat_child(flat, root, ROOT_SPEC);
    *out_header = (tw_tensorbin){.spec.shape = read_shape(flat, spec, SPEC_SHAPE),
                                 .prepared_from = read_shape(flat, root, ROOT_PREPARED_FROM)};
    TW_TRY(read_format(flat, tw_flat_child(flat, spec, SPEC_FORMAT), out_header, err));
    read_parts(flat, root, out_header);
    if (flat->is_broken)
        return tw_fail(err, TW_ERR_INVALID,
                       "Cannot validate tensor data; this most likely indicates data corruption");
    return tw_shape_check(&out_header->prepared_from, err);
}
