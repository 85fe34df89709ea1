#include "metal/tensors.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "card/pages.h"
#include "device/storage.h"
#include "tensor/nd_shards.h"

static void deal_shards(const tw_card *card, tw_banked *tensor)
{
    tw_nd_page_shapes(tensor->spec, &tensor->whole, &tensor->shard);
    tensor->shard_pages = tw_shape_count(&tensor->shard);
    tw_grid cores[TW_MAX_GRID * TW_MAX_GRID];
    tensor->bank_count = tw_shard_banks(tensor->spec, cores);
    memset(tensor->turns, -1, sizeof tensor->turns);
    for (int64_t turn = 0; turn < tensor->bank_count; turn++) {
        int64_t bank = cores[turn].x + (tensor->in_dram ? 0 : cores[turn].y * card->grid.x);
        if (bank < TW_MOST_WINDOWS)
            tensor->turns[bank] = (int16_t)turn;
    }
}

static tw_banked describe(const tw_card *card, const tw_tensor_buffer *buffer, int64_t address)
{
    const tw_spec *spec = &buffer->allocation.spec;
    bool in_dram = spec->memory.buffer == TW_DRAM;
    int64_t page_size = tw_spec_pages(spec).size, row_bytes = page_size;
    if (spec->layout == TW_ROW_MAJOR)
        row_bytes = tw_spec_matrix(spec).width * tw_dtype_size(spec->dtype);
    int64_t across = tw_div_up(row_bytes, page_size);
    tw_banked tensor = {
        .spec = spec,
        .storage = buffer->storage,
        .in_dram = in_dram,
        .address = address,
        .page_size = page_size,
        .page_step = tw_round_up(page_size, in_dram ? card->dram_alignment : card->l1_alignment),
        .page_count = (int64_t)buffer->bytes / row_bytes * across,
        .row_bytes = row_bytes,
        .pages_across = across,
        .bank_count = in_dram ? card->dram_banks : card->grid.x * card->grid.y,
        .end = address + buffer->allocation.block.size,
    };
    if (tw_memory_is_sharded(&spec->memory))
        deal_shards(card, &tensor);
    return tensor;
}

static int compare(const void *left, const void *right)
{
    const tw_banked *a = left, *b = right;
    if (a->in_dram != b->in_dram)
        return a->in_dram ? 1 : -1;
    return (a->address > b->address) - (a->address < b->address);
}

tw_status tw_banked_list_of(tw_device *device, tw_banked_list *out_list, tw_error *err)
{
    size_t count = 0;
    for (const tw_allocation *at = device->ledger.live; at; at = at->next)
        count++;
    *out_list = (tw_banked_list){malloc((count + 1) * sizeof(tw_banked))};
    if (!out_list->items)
        return tw_fail_no_memory(err);

    for (tw_allocation *at = device->ledger.live; at; at = at->next) {
        if (at->is_index_table || at->block.size == 0)
            continue;
        tw_tensor whole = {.spec = at->spec, .buffer = tw_buffer_of(at)};
        int64_t address = device->is_stage ? whole.buffer->traced_address : at->block.address;
        int64_t limit = at->spec.memory.buffer == TW_DRAM ? (int64_t)1 << 32 : TW_WINDOW_BYTES;
        if (whole.buffer->is_dry || !address || address + at->block.size > limit ||
            at->spec.memory.buffer == TW_TRACE || at->spec.transposed_tile)
            continue;
        tw_view unused;
        TW_TRY(tw_storage_make_private(whole.buffer, err));
        TW_TRY(tw_tensor_values(&whole, &unused, err));
        out_list->items[out_list->count++] = describe(&device->ledger.card, whole.buffer, address);
    }
    qsort(out_list->items, out_list->count, sizeof(tw_banked), compare);
    return TW_OK;
}

const tw_banked *tw_banked_find(const tw_banked_list *list, bool in_dram, int64_t address)
{
    for (size_t low = 0, high = list->count; low < high;) {
        size_t middle = (low + high) / 2;
        const tw_banked *tensor = &list->items[middle];
        if (tensor->in_dram != in_dram ? in_dram : address >= tensor->end)
            low = middle + 1;
        else if (tensor->in_dram != in_dram || address < tensor->address)
            high = middle;
        else
            return tensor;
    }
    return NULL;
}

int64_t tw_banked_page_at(const tw_banked *tensor, int64_t bank, int64_t address)
{
    int64_t slot = (address - tensor->address) / tensor->page_step;
    if (!tensor->shard_pages)
        return slot * tensor->bank_count + bank;
    if (tensor->turns[bank] < 0)
        return -1;

    int64_t shard = slot / tensor->shard_pages * tensor->bank_count + tensor->turns[bank];
    int64_t page = 0, stride = 1;
    for (int64_t axis = tensor->shard.rank - 1; axis >= 0; axis--) {
        int64_t whole = tensor->whole.dims[axis], part = tensor->shard.dims[axis];
        int64_t shards = tw_div_up(whole, part), place = shard % shards * part + slot % part;
        if (place >= whole)
            return -1;
        page += place * stride;
        stride *= whole;
        shard /= shards;
        slot /= part;
    }
    return shard == 0 ? page : -1;
}

void tw_banked_copy(const tw_banked *tensor, int64_t bank, int64_t address, int64_t size,
                    uint8_t *bytes, bool stores)
{
    while (size > 0) {
        int64_t within = (address - tensor->address) % tensor->page_step;
        int64_t run = tw_min(size, tensor->page_step - within), held = 0;
        int64_t page = tw_banked_page_at(tensor, bank, address);
        if (page >= 0 && page < tensor->page_count) {
            int64_t column = page % tensor->pages_across * tensor->page_size;
            held = tw_clamp(tw_min(tensor->page_size, tensor->row_bytes - column) - within, 0, run);
            uint8_t *row = tensor->storage + page / tensor->pages_across * tensor->row_bytes;
            if (held && stores)
                memcpy(row + column + within, bytes, (size_t)held);
            else if (held)
                memcpy(bytes, row + column + within, (size_t)held);
        }
        if (!stores)
            memset(bytes + held, 0, (size_t)(run - held));
        address += run;
        bytes += run;
        size -= run;
    }
}
