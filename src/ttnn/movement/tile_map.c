#include "ttnn/movement/tile_map.h"

#include "base/numbers.h"

enum {
    FACE_SIZE = TW_TILE_SIZE / 2,
    WORDS_PER_RUN = 4,
    /* Every row of the map is as long as the longest. Tiles repeat a few patterns, so a sample
     * finds that in bounded time, and never gives too large a map. */
    SAMPLED_TILES = 128,
    SAMPLE_STEP = 7919,
};

/* A stack of matrices in tiles. */
typedef struct tiling {
    tw_matrix values, tiles;
    tw_tile tile;
} tiling;

typedef struct place {
    int64_t tile, offset;
    int64_t run; /* how many values follow on in the same row of a face */
} place;

static tiling tiling_of(const tw_shape *shape, tw_tile tile)
{
    tw_matrix values = {tw_shape_back(shape, -2), tw_shape_back(shape, -1)};
    tw_matrix tiles = {tw_div_up(values.height, tile.height), tw_div_up(values.width, tile.width)};
    return (tiling){values, tiles, tile};
}

/* `row` counts through the whole stack. */
static place locate(const tiling *t, int64_t row, int64_t x)
{
    int64_t matrix = row / t->values.height, y = row % t->values.height;
    int64_t face_height = tw_min(t->tile.height, FACE_SIZE);
    int64_t down = y % t->tile.height, across = x % t->tile.width;
    int64_t face = down / face_height * (t->tile.width / FACE_SIZE) + across / FACE_SIZE;
    return (place){
        .tile =
            (matrix * t->tiles.height + y / t->tile.height) * t->tiles.width + x / t->tile.width,
        .offset = (face * face_height + down % face_height) * FACE_SIZE + x % FACE_SIZE,
        .run = tw_min(FACE_SIZE - x % FACE_SIZE, t->values.width - x),
    };
}

/* The input's tiles that one tile of the result reads, and the runs that it takes from each. */
typedef struct sources {
    int64_t tiles[TW_TILE_SIZE * TW_TILE_SIZE];
    int runs[TW_TILE_SIZE * TW_TILE_SIZE];
    int count, most_runs;
} sources;

static void add_run(sources *all, int64_t tile, int64_t tiles_across)
{
    /* Values come in order, so an earlier row of tiles is never read again. */
    int at = all->count - 1;
    while (at >= 0 && all->tiles[at] != tile && all->tiles[at] > tile - tiles_across)
        at--;
    if (at < 0 || all->tiles[at] != tile) {
        at = all->count++;
        all->tiles[at] = tile;
        all->runs[at] = 0;
    }
    all->runs[at]++;
    all->most_runs = (int)tw_max(all->most_runs, all->runs[at]);
}

/* Each source gets as many entries as the one with the most runs. */
static int64_t count_entries(const tiling *from, const tiling *to, int64_t tile)
{
    int64_t left = tile % to->tiles.width * to->tile.width, band = tile / to->tiles.width;
    int64_t top = band % to->tiles.height * to->tile.height;
    int64_t first_row = band / to->tiles.height * to->values.height + top;
    int64_t end_row = first_row + tw_min(to->tile.height, to->values.height - top);
    int64_t right = tw_min(left + to->tile.width, to->values.width);

    sources all;
    all.count = all.most_runs = 0;
    place next_read = {-1}, next_written = {-1};
    for (int64_t row = first_row; row < end_row; row++) {
        for (int64_t x = left; x < right;) {
            int64_t index = row * to->values.width + x;
            place read = locate(from, index / from->values.width, index % from->values.width);
            place written = locate(to, row, x);
            if (read.tile != next_read.tile || read.offset != next_read.offset ||
                written.offset != next_written.offset)
                add_run(&all, read.tile, from->tiles.width);
            int64_t run = tw_min(read.run, written.run);
            next_read = (place){read.tile, read.offset + run};
            next_written = (place){written.tile, written.offset + run};
            x += run;
        }
    }
    return (int64_t)all.count * all.most_runs;
}

static tw_spec map_spec(const tw_spec *from, const tw_shape *to, const tw_card *card)
{
    tiling source = tiling_of(&from->shape, tw_spec_unit(from));
    tiling target = tiling_of(to, source.tile);
    int64_t tiles = tw_shape_count(to) / (target.values.height * target.values.width) *
                    target.tiles.height * target.tiles.width;
    int64_t entries = 0;
    for (int64_t i = 0; i < tw_min(tiles, SAMPLED_TILES); i++) {
        int64_t tile = tiles <= SAMPLED_TILES ? i : i * SAMPLE_STEP % tiles;
        entries = tw_max(entries, count_entries(&source, &target, tile));
    }
    /* Upstream adds the remainder where it means to round up. */
    entries += entries % card->l1_alignment;
    return (tw_spec){TW_UINT32, TW_SHAPE(tiles, WORDS_PER_RUN * entries)};
}

bool tw_reshape_keeps_tiles(const tw_spec *from, const tw_shape *to)
{
    int64_t before = tw_shape_back(&from->shape, -2), after = tw_shape_back(to, -2);
    int64_t unit = tw_spec_unit(from).height;
    return tw_shape_back(&from->shape, -1) == tw_shape_back(to, -1) &&
           (before == after || (before % unit == 0 && after % unit == 0));
}

tw_status tw_keep_tile_map(tw_call *call, const tw_spec *from, const tw_shape *to,
                           size_t known_programs)
{
    tw_device *device = call->device;
    if (!device || from->layout != TW_TILED || tw_shape_count(to) == 0 ||
        (!device->skips_program_cache && device->programs.count == known_programs))
        return TW_OK;
    tw_spec spec = map_spec(from, to, &device->ledger.card);
    TW_TRY(tw_spec_check(&spec, call->err));
    if (!device->skips_program_cache)
        return tw_device_keep_table(device, &spec, call->err);
    tw_tensor *map;
    TW_TRY(tw_call_create(call, &spec, &map));
    tw_call_free(call, map);
    return TW_OK;
}
