#include "card/pages.h"

#include <string.h>

#include "base/numbers.h"
#include "tensor/nd_shards.h"

static tw_grid core_of_shard(const tw_memory_config *memory, int64_t shard)
{
    for (int64_t at = 0;; at++) {
        int64_t along = at % TW_MAX_GRID, across = at / TW_MAX_GRID;
        tw_grid core = memory->column_major ? (tw_grid){across, along} : (tw_grid){along, across};
        if ((memory->cores.rows[core.y] >> core.x & 1) && shard-- == 0)
            return core;
    }
}

static void find_page_shapes(const tw_spec *spec, tw_shape *out_whole, tw_shape *out_part)
{
    const tw_memory_config *memory = &spec->memory;
    if (tw_memory_is_nd(memory)) {
        tw_nd_page_shapes(spec, out_whole, out_part);
        return;
    }
    tw_tile unit = tw_spec_unit(spec);
    tw_matrix values = tw_spec_matrix(spec);
    int64_t width = spec->layout == TW_TILED ? unit.width : memory->shard_width;
    *out_whole = TW_SHAPE(values.height / unit.height, tw_div_up(values.width, width));
    *out_part = TW_SHAPE(memory->shard_height / unit.height, memory->shard_width / width);
}

/* The number of the page at `slot` of a shard; -1 if that lies outside the tensor. */
static int64_t page_of_shard(const tw_spec *spec, const tw_shape *whole, const tw_shape *part,
                             int64_t shard, int64_t slot)
{
    const tw_memory_config *memory = &spec->memory;
    tw_grid extent = tw_cores_extent(&memory->cores);
    bool is_on_grid = memory->layout == TW_BLOCK_SHARDED && !tw_memory_is_nd(memory);
    int64_t number = 0, stride = 1;
    for (int64_t axis = part->rank - 1; axis >= 0; axis--) {
        int64_t shards = tw_div_up(whole->dims[axis], part->dims[axis]);
        if (is_on_grid && axis == part->rank - 1)
            shards = memory->column_major ? extent.y : extent.x;
        int64_t place = shard % shards * part->dims[axis] + slot % part->dims[axis];
        if (place >= whole->dims[axis])
            return -1;
        number += place * stride;
        stride *= whole->dims[axis];
        shard /= shards;
        slot /= part->dims[axis];
    }
    return shard == 0 ? number : -1;
}

bool tw_card_locate_page(const tw_card *card, const tw_spec *spec, int64_t index, tw_page *out_page)
{
    tw_pages pages = tw_spec_pages(spec);
    int64_t stride = tw_round_up(pages.size, card->l1_alignment);
    if (!pages.shard_count) {
        int64_t banks = card->grid.x * card->grid.y, bank = index % banks;
        *out_page =
            (tw_page){{bank % card->grid.x, bank / card->grid.x}, index, index / banks * stride};
        return true;
    }

    /* Shards are dealt to the cores in turn. */
    tw_shape whole, part;
    find_page_shapes(spec, &whole, &part);
    int64_t per_core = pages.count / pages.shard_count, per_shard = tw_shape_count(&part);
    int64_t core = index / per_core, slot = index % per_core;
    int64_t shard = slot / per_shard * pages.shard_count + core;
    *out_page =
        (tw_page){core_of_shard(&spec->memory, core),
                  page_of_shard(spec, &whole, &part, shard, slot % per_shard), slot * stride};
    return out_page->number >= 0;
}

int64_t tw_shard_banks(const tw_spec *spec, tw_grid out_cores[TW_MAX_GRID * TW_MAX_GRID])
{
    const tw_memory_config *memory = &spec->memory;
    tw_core_set cores = memory->cores;
    int64_t count = 0;
    for (tw_core_range range; tw_cores_take_range(&cores, &range);) {
        tw_grid size = {range.last.x - range.first.x + 1, range.last.y - range.first.y + 1};
        if (memory->layout == TW_BLOCK_SHARDED && !tw_memory_is_nd(memory)) {
            tw_matrix matrix = tw_spec_matrix(spec);
            int64_t down = tw_div_up(matrix.height, memory->shard_height);
            int64_t across = tw_div_up(matrix.width, memory->shard_width);
            size = memory->column_major ? (tw_grid){down, across} : (tw_grid){across, down};
        }
        for (int64_t i = 0; i < size.x * size.y; i++) {
            tw_grid at = memory->column_major ? (tw_grid){i / size.y, i % size.y}
                                              : (tw_grid){i % size.x, i / size.x};
            out_cores[count++] = (tw_grid){range.first.x + at.x, range.first.y + at.y};
        }
    }
    return count;
}

tw_grid tw_card_noc_coordinates(const tw_card *card, tw_grid core)
{
    if (strcmp(card->arch, "wormhole_b0") == 0)
        return (tw_grid){core.x + 18, core.y + 18};
    if (strcmp(card->arch, "blackhole") == 0)
        return (tw_grid){core.x + (core.x < 7 ? 1 : 3), core.y + 2};
    return (tw_grid){core.x + 1, core.y + (core.y < 5 ? 1 : 2)};
}

void tw_card_count_pages(const tw_card *card, const tw_spec *spec, int64_t *out_counts)
{
    tw_pages pages = tw_spec_pages(spec);
    int64_t cores = card->grid.x * card->grid.y;
    for (int64_t core = 0; core < cores; core++)
        out_counts[core] =
            pages.shard_count ? 0 : pages.count / cores + (core < pages.count % cores);
    for (int64_t shard = 0; shard < pages.shard_count; shard++) {
        int64_t count = pages.count / pages.shard_count;
        tw_page first;
        if (tw_card_locate_page(card, spec, shard * count, &first))
            out_counts[first.core.y * card->grid.x + first.core.x] = count;
    }
}
