#include "card/explain.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/numbers.h"
#include "tensor/nd_shards.h"

enum {
    LISTED_TENSORS = 5
};

/* From here on, padding is named as the cause. */
static const double wasteful_padding = 4;

/* Stored values for each real one. */
static double padding_factor(const tw_spec *spec)
{
    tw_pages pages = tw_spec_pages(spec);
    tw_tile unit = tw_spec_unit(spec);
    int64_t per_page = spec->layout == TW_TILED ? (int64_t)unit.height * unit.width
                                                : pages.size / tw_dtype_size(spec->dtype);
    return (double)pages.count * (double)per_page / (double)tw_shape_count(&spec->shape);
}

static void append_tensor(const tw_spec *spec, const tw_origin *origin, tw_error *err)
{
    tw_error_append(err, "%s", tw_spec_text(spec).text);
    if (tw_memory_is_sharded(&spec->memory))
        tw_error_append(err, " %s", tw_memory_layout_names[spec->memory.layout]);
    tw_error_append(err, ", padding factor %.1f", padding_factor(spec));
    if (origin->op)
        tw_error_append(err, ", from ttnn.%s", origin->op);
    if (origin->source.file)
        tw_error_append(err, " at %s:%d", origin->source.file, origin->source.line);
    tw_error_append(err, "\n");
}

/* Returns the largest, or NULL. */
static const tw_allocation *append_largest(const tw_ledger *ledger, tw_buffer_type buffer,
                                           tw_error *err)
{
    const tw_allocation *largest[LISTED_TENSORS + 1] = {0};
    for (const tw_allocation *live = ledger->live; live; live = live->next) {
        if (live->spec.memory.buffer != buffer || live->block.size == 0)
            continue;
        int place = LISTED_TENSORS;
        for (; place > 0; place--) {
            if (largest[place - 1] && largest[place - 1]->block.size > live->block.size)
                break;
            largest[place] = largest[place - 1];
        }
        largest[place] = live;
    }
    if (largest[0])
        tw_error_append(err, "Largest of the %zu live tensors in %s, with bytes per bank:\n",
                        ledger->banks[buffer].block_count, tw_buffer_type_names[buffer]);
    for (int i = 0; i < LISTED_TENSORS && largest[i]; i++) {
        tw_error_append(err, "  %" PRId64 " B  ", largest[i]->block.size);
        append_tensor(&largest[i]->spec, &largest[i]->origin, err);
    }
    return largest[0];
}

static bool is_mostly_tile_padding(const tw_spec *spec)
{
    return spec->layout == TW_TILED && !tw_memory_is_sharded(&spec->memory) &&
           padding_factor(spec) >= wasteful_padding;
}

static const char *cure_for(const tw_banks *banks, const tw_spec *spec, int64_t bank_bytes,
                            const tw_allocation *largest)
{
    tw_buffer_type buffer = spec->memory.buffer;
    if (buffer == TW_L1_SMALL)
        return "open the device with a larger l1_small_size, such as 32768";
    if (buffer == TW_TRACE)
        return "open the device with a larger trace_region_size";
    if (bank_bytes <= tw_banks_free(banks))
        return "enough is free, but not in one piece; deallocate short-lived tensors before "
               "making long-lived ones";
    if (is_mostly_tile_padding(spec) || (largest && is_mostly_tile_padding(&largest->spec)))
        return "tiles round the last two dimensions up to 32, and most of this is padding; reshape "
               "such tensors into matrices, or keep them in ROW_MAJOR_LAYOUT";
    if (buffer == TW_L1)
        return "keep this tensor or those above in DRAM, or shard it over more cores";
    if (bank_bytes > banks->range.size)
        return "this tensor alone exceeds the card; use a smaller batch or a narrower dtype";
    return "use a smaller batch or a narrower dtype; in eager code, also deallocate tensors that "
           "are no longer needed";
}

void tw_explain_out_of_memory(const tw_ledger *ledger, const tw_spec *spec, tw_error *err)
{
    tw_buffer_type buffer = spec->memory.buffer;
    const tw_banks *banks = &ledger->banks[buffer];
    tw_pages pages = tw_spec_pages(spec);
    int64_t bank_bytes = tw_ledger_bank_bytes(ledger, spec);
    int64_t bank_count = pages.shard_count ? pages.shard_count : banks->count;
    /* Upstream counts each page with its alignment, and no core that holds nothing. */
    int64_t bank_pages = tw_div_up(pages.count, bank_count), page_bytes = bank_bytes / bank_pages;
    if (pages.shard_count) {
        bank_count = tw_min(bank_count, tw_nd_shard_count(spec));
        pages.count = bank_count * bank_pages;
    }
    tw_error_set(err,
                 "Out of Memory: Not enough space to allocate %" PRId64 " B %s buffer across "
                 "%" PRId64 " banks, where each bank needs to store %" PRId64 " B, but bank size "
                 "is only %" PRId64 " B\n",
                 pages.count * page_bytes, tw_buffer_type_names[buffer], bank_count, bank_bytes,
                 banks->range.size);
    tw_error_append(err, "Wanted: ");
    append_tensor(spec, &ledger->origin, err);
    tw_error_append(
        err, "Each bank of the %s has %" PRId64 " B free, at most %" PRId64 " B in one piece.\n",
        ledger->card.name, tw_banks_free(banks), tw_banks_largest_hole(banks));
    const tw_allocation *largest = append_largest(ledger, buffer, err);
    tw_error_append(err, "Cure: %s.", cure_for(banks, spec, bank_bytes, largest));
}

static void append_core_range(const tw_core_set *cores, tw_error *err)
{
    tw_core_set rest = *cores;
    tw_core_range range = {0};
    tw_cores_take_range(&rest, &range);
    tw_error_append(err,
                    "core range [(x=%" PRId64 ",y=%" PRId64 ") - (x=%" PRId64 ",y=%" PRId64 ")]",
                    range.first.x, range.first.y, range.last.x, range.last.y);
}

void tw_explain_circular_buffers(const tw_ledger *ledger, const tw_circular_buffers *buffers,
                                 tw_error *err)
{
    const tw_card *card = &ledger->card;
    int64_t end = card->l1_base + tw_circular_buffers_bytes(buffers, card);
    bool is_clash = end <= card->l1_size;
    if (is_clash) {
        tw_error_set(err,
                     "Statically allocated circular buffers in program %" PRId64
                     " clash with L1 buffers on ",
                     ledger->origin.op_number);
        append_core_range(&buffers->cores, err);
        tw_error_append(err,
                        ". L1 buffer allocated at %" PRId64
                        " and static circular buffer region ends at %" PRId64 "\n",
                        tw_banks_lowest_taken(&ledger->banks[TW_L1]), end);
    } else {
        tw_error_set(err, "Statically allocated circular buffers on ");
        append_core_range(&buffers->cores, err);
        tw_error_append(err,
                        " grow to %" PRId64 " B which is beyond max L1 size of %" PRId64 " B\n",
                        end, card->l1_size);
    }

    tw_error_append(err, "On each core: firmware %" PRId64 " B", card->l1_base);
    for (int i = 0; i < buffers->count; i++)
        tw_error_append(err, ", %s %" PRId64 " B", buffers->items[i].name, buffers->items[i].bytes);
    tw_error_append(err, "\n");
    if (is_clash)
        append_largest(ledger, TW_L1, err);
    tw_error_append(err, "Cure: %s%s.", is_clash ? "move L1 tensors to DRAM, or " : "",
                    buffers->cure);
}
