#include "card/explain.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/numbers.h"
#include "tensor/nd_shards.h"

enum {
    LISTED_HOLDERS = 5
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

bool tw_is_mostly_tile_padding(const tw_spec *spec)
{
    return spec->layout == TW_TILED && !tw_memory_is_sharded(&spec->memory) &&
           padding_factor(spec) >= wasteful_padding;
}

void tw_explain_origin(const tw_origin *origin, tw_error *err)
{
    if (origin->op)
        tw_error_append(err, " from ttnn.%s", origin->op);
    if (origin->source.file)
        tw_error_append(err, " at %s:%d", origin->source.file, origin->source.line);
}

void tw_explain_last_use(const tw_allocation *allocation, tw_error *err)
{
    const tw_origin *use = &allocation->last_use;
    if (!use->op)
        tw_error_append(err, ", used by no op yet");
    else if (!use->source.file)
        tw_error_append(err, ", last used by ttnn.%s", use->op);
    else if (use->source.file == allocation->origin.source.file)
        tw_error_append(err, ", last used at line %d", use->source.line);
    else
        tw_error_append(err, ", last used at %s:%d", use->source.file, use->source.line);
}

static void append_spec(const tw_spec *spec, tw_error *err)
{
    tw_error_append(err, "%s", tw_spec_text(spec).text);
    if (tw_memory_is_sharded(&spec->memory))
        tw_error_append(err, " %s", tw_memory_layout_names[spec->memory.layout]);
    tw_error_append(err, ", padding factor %.1f,", padding_factor(spec));
}

static void append_holder(const tw_holder *holder, tw_error *err)
{
    if (holder->count > 1)
        tw_error_append(err, "%zu x ", holder->count);
    if (holder->role == TW_INDEX_TABLE)
        tw_error_append(err, "index table of a cached program,");
    else
        append_spec(&holder->member->spec, err);
    tw_explain_origin(&holder->member->origin, err);
    if (holder->role == TW_BYSTANDER)
        tw_explain_last_use(holder->member, err);
    else if (holder->role == TW_OPERAND)
        tw_error_append(err, ", an operand of this call");
    else if (holder->role == TW_TEMPORARY)
        tw_error_append(err, ", made by this call");
}

/* Returns the spec of the largest, or NULL. */
static const tw_spec *append_largest(const tw_ledger *ledger, tw_buffer_type buffer, tw_error *err)
{
    tw_holder largest[LISTED_HOLDERS];
    size_t count = tw_ledger_holders(ledger, buffer, TW_BY_BYTES, largest, LISTED_HOLDERS);
    if (count == 0)
        return NULL;
    int64_t rest = ledger->banks[buffer].used;
    tw_error_append(err, "\nHeld in %s, in bytes per bank:", tw_buffer_type_names[buffer]);
    for (size_t i = 0; i < count; i++) {
        tw_error_append(err, "\n  %" PRId64 " B  ", largest[i].bytes);
        append_holder(&largest[i], err);
        rest -= largest[i].bytes;
    }
    if (rest > 0)
        tw_error_append(err, "\n  %" PRId64 " B  all others", rest);
    return &largest[0].member->spec;
}

static void append_cause(const tw_ledger *ledger, tw_buffer_type buffer, int64_t size,
                         tw_error *err)
{
    const tw_banks *banks = &ledger->banks[buffer];
    int64_t free_bytes = tw_banks_free(banks);
    if (size > free_bytes) {
        tw_error_append(err,
                        "\nCause: exhaustion. Each %s bank of the %s has %" PRId64
                        " B free, %" PRId64 " B too few.",
                        tw_buffer_type_names[buffer], ledger->card.name, free_bytes,
                        size - free_bytes);
        if (buffer == TW_L1_SMALL || buffer == TW_TRACE)
            tw_error_append(err, " Its size is the device's %s.",
                            buffer == TW_TRACE ? "trace_region_size" : "l1_small_size");
        else if (size > banks->range.size)
            tw_error_append(err, " This tensor alone is too large.");
        return;
    }
    tw_error_append(err,
                    "\nCause: fragmentation. Each %s bank of the %s has %" PRId64 " B free, which "
                    "is enough, but not in one piece: the largest is %" PRId64 " B.",
                    tw_buffer_type_names[buffer], ledger->card.name, free_bytes,
                    tw_banks_largest_hole(banks));
    tw_holder between;
    if (tw_ledger_holders(ledger, buffer, TW_BY_BYTES_BESIDE, &between, 1)) {
        tw_error_append(err, "\nIn the way: ");
        append_holder(&between, err);
    }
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
    append_spec(spec, err);
    tw_explain_origin(&ledger->origin, err);
    append_cause(ledger, buffer, tw_ledger_block_size(ledger, spec), err);
    const tw_spec *largest = append_largest(ledger, buffer, err);
    if (tw_is_mostly_tile_padding(spec) || (largest && tw_is_mostly_tile_padding(largest)))
        tw_error_append(err, "\nMuch of this is padding: tiles round the last two dimensions up to "
                             "32.");
}

static void append_clash(const tw_ledger *ledger, int64_t size, tw_error *err)
{
    int64_t room = tw_ledger_circular_room(ledger);
    const tw_banks *l1 = &ledger->banks[TW_L1];
    int64_t free_bytes = tw_banks_free(l1) + l1->range.address - ledger->card.l1_base;
    if (size > free_bytes)
        tw_error_append(err,
                        "\nCause: exhaustion. Tensors leave them %" PRId64 " B of L1, %" PRId64
                        " B too few.",
                        free_bytes, size - free_bytes);
    else
        tw_error_append(err,
                        "\nCause: fragmentation. L1 has %" PRId64 " B free, which is enough, but "
                        "only %" PRId64 " B of it lie below the lowest tensor.",
                        free_bytes, room);
    for (const tw_allocation *live = ledger->live; live; live = live->next) {
        if (live->spec.memory.buffer != TW_L1 || live->block.address != ledger->card.l1_base + room)
            continue;
        tw_holder lowest = tw_holder_of(ledger, live);
        tw_error_append(err, "\nIn the way: ");
        append_holder(&lowest, err);
    }
    append_largest(ledger, TW_L1, err);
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

    tw_error_append(err, "Wanted: circular buffers");
    tw_explain_origin(&ledger->origin, err);
    tw_error_append(err, "\nOn each core: firmware %" PRId64 " B", card->l1_base);
    for (int i = 0; i < buffers->count; i++)
        tw_error_append(err, ", %s %" PRId64 " B", buffers->items[i].name, buffers->items[i].bytes);
    if (is_clash)
        append_clash(ledger, end - card->l1_base, err);
    else
        tw_error_append(err, "\nCause: even in an empty L1 they are %" PRId64 " B too large.",
                        end - card->l1_size);
}
