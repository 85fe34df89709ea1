#include "card/pages.h"

#include "base/numbers.h"

static tw_grid core_of_shard(const tw_memory_config *memory, int64_t shard)
{
    for (int64_t at = 0;; at++) {
        int64_t along = at % TW_MAX_GRID, across = at / TW_MAX_GRID;
        tw_grid core = memory->column_major ? (tw_grid){across, along} : (tw_grid){along, across};
        if ((memory->cores.rows[core.y] >> core.x & 1) && shard-- == 0)
            return core;
    }
}

static int64_t shards_across(const tw_memory_config *memory)
{
    if (memory->layout != TW_BLOCK_SHARDED)
        return memory->layout == TW_WIDTH_SHARDED ? tw_cores_count(&memory->cores) : 1;
    tw_grid extent = tw_cores_extent(&memory->cores);
    return memory->column_major ? extent.y : extent.x;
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

    /* All of these count pages. */
    const tw_memory_config *memory = &spec->memory;
    tw_tile unit = tw_spec_unit(spec);
    int64_t page_width = spec->layout == TW_TILED ? unit.width : memory->shard_width;
    tw_matrix values = tw_spec_matrix(spec);
    tw_matrix whole = {values.height / unit.height, tw_div_up(values.width, page_width)};
    tw_matrix part = {memory->shard_height / unit.height, memory->shard_width / page_width};
    int64_t shard = index / (part.height * part.width), slot = index % (part.height * part.width);
    int64_t across = shards_across(memory);
    int64_t row = shard / across * part.height + slot / part.width;
    int64_t column = shard % across * part.width + slot % part.width;
    *out_page = (tw_page){core_of_shard(memory, shard), row * whole.width + column, slot * stride};
    return row < whole.height && column < whole.width;
}
