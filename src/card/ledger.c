#include "card/ledger.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "card/explain.h"
#include "tensor/nd_shards.h"

static tw_status check_region(const char *name, int64_t size, int64_t room, tw_error *err)
{
    if (size >= 0 && size < room)
        return TW_OK;
    return tw_fail(err, TW_ERR_INVALID, "%s is %" PRId64 "; it must be from 0 to %" PRId64 " bytes",
                   name, size, room - 1);
}

tw_status tw_ledger_init(tw_ledger *ledger, const tw_card *card, int64_t l1_small_size,
                         int64_t trace_region_size, tw_error *err)
{
    *ledger = (tw_ledger){.card = *card};
    int64_t dram_base = card->dram_alignment;
    TW_TRY(check_region("l1_small_size", l1_small_size, card->l1_size - card->l1_base, err));
    TW_TRY(check_region("trace_region_size", trace_region_size, card->dram_bank_size - dram_base,
                        err));

    int64_t small = card->l1_size == TW_UNLIMITED ? TW_UNLIMITED / 2 : l1_small_size;
    small = tw_round_up(small, card->dram_alignment);
    int64_t trace = tw_round_up(trace_region_size, card->dram_alignment);
    int64_t l1_end = card->l1_size - small, dram_end = card->dram_bank_size - trace;
    int64_t cores = card->grid.x * card->grid.y;
    tw_banks *banks = ledger->banks;
    bool made =
        tw_banks_init(&banks[TW_DRAM], card->dram_banks, (tw_span){dram_base, dram_end - dram_base},
                      false) &&
        tw_banks_init(&banks[TW_TRACE], card->dram_banks, (tw_span){dram_end, trace}, true) &&
        tw_banks_init(&banks[TW_L1], cores, (tw_span){card->l1_base, l1_end - card->l1_base},
                      true) &&
        tw_banks_init(&banks[TW_L1_SMALL], cores, (tw_span){l1_end, small}, true);
    return made ? TW_OK : tw_fail_no_memory(err);
}

void tw_ledger_destroy(tw_ledger *ledger)
{
    for (int buffer = 0; buffer < TW_BUFFER_TYPE_COUNT; buffer++)
        tw_banks_destroy(&ledger->banks[buffer]);
    for (size_t i = 0; i < ledger->file_count; i++)
        free(ledger->files[i]);
    free((void *)ledger->files);
    free(ledger->history.requests);
}

static void emit(tw_ledger *ledger, tw_event event)
{
    bool is_transient = event.kind == TW_EVENT_CIRCULAR_BUFFERS || event.kind == TW_EVENT_TEMPORARY;
    int64_t held = ledger->banks[event.buffer].used + (is_transient ? event.block.size : 0);
    ledger->peaks[event.buffer] = tw_max(ledger->peaks[event.buffer], held);
    event.origin = ledger->origin;
    if (ledger->listener)
        ledger->listener(ledger->listener_context, &event);
}

/* NULL if the host is out of memory. */
static const char *keep_file_name(tw_ledger *ledger, const char *file)
{
    for (size_t i = ledger->file_count; i-- > 0;)
        if (strcmp(ledger->files[i], file) == 0)
            return ledger->files[i];
    if (!tw_reserve((void *)&ledger->files, &ledger->file_capacity, ledger->file_count + 1,
                    sizeof *ledger->files))
        return NULL;
    char *copy = tw_duplicate(file, strlen(file) + 1);
    if (copy)
        ledger->files[ledger->file_count++] = copy;
    return copy;
}

tw_status tw_ledger_begin_op(tw_ledger *ledger, const char *op, tw_source source, tw_error *err)
{
    if (source.file) {
        source.file = keep_file_name(ledger, source.file);
        if (!source.file)
            return tw_fail_no_memory(err);
    }
    ledger->origin = (tw_origin){op, ledger->origin.op_number + 1, source};
    ledger->op_has_operands = false;
    tw_history_begin_op(ledger);
    emit(ledger, (tw_event){.kind = TW_EVENT_OP});
    return TW_OK;
}

static bool is_in_l1(tw_buffer_type buffer)
{
    return buffer == TW_L1 || buffer == TW_L1_SMALL;
}

int64_t tw_ledger_bank_bytes(const tw_ledger *ledger, const tw_spec *spec)
{
    const tw_card *card = &ledger->card;
    tw_pages pages = tw_spec_pages(spec);
    tw_buffer_type buffer = spec->memory.buffer;
    int64_t banks = pages.shard_count ? pages.shard_count : ledger->banks[buffer].count;
    int64_t alignment = is_in_l1(buffer) ? card->l1_alignment : card->dram_alignment;
    return tw_div_up(pages.count, banks) * tw_round_up(pages.size, alignment);
}

/* Blocks have DRAM's alignment in L1 too, so that any transfer between the two is legal. */
int64_t tw_ledger_block_size(const tw_ledger *ledger, const tw_spec *spec)
{
    return tw_round_up(tw_ledger_bank_bytes(ledger, spec), ledger->card.dram_alignment);
}

void tw_ledger_use(tw_ledger *ledger, tw_allocation *allocation)
{
    ledger->op_has_operands = true;
    allocation->last_use = ledger->origin;
    if (!allocation->first_use)
        allocation->first_use = ledger->origin.op_number;
}

void tw_ledger_adopt(tw_ledger *ledger, const tw_spec *spec, tw_span block,
                     tw_allocation *out_allocation)
{
    tw_request request = {TW_REQUEST_TAKE, spec->memory.buffer, block};
    *out_allocation = (tw_allocation){.spec = *spec,
                                      .block = block,
                                      .origin = ledger->origin,
                                      .next = ledger->live,
                                      .request = tw_history_add(&ledger->history, request),
                                      .is_fresh = !ledger->op_has_operands};
    if (ledger->live)
        ledger->live->previous = out_allocation;
    ledger->live = out_allocation;
}

static tw_status check_placement(const tw_card *card, const tw_spec *spec, tw_error *err)
{
    const tw_memory_config *memory = &spec->memory;
    if (!tw_memory_is_sharded(memory)) {
        if (memory->buffer == TW_L1_SMALL)
            return tw_fail(err, TW_ERR_INVALID, "L1_SMALL holds only sharded tensors");
        return TW_OK;
    }
    tw_grid grid = is_in_l1(memory->buffer) ? card->grid : (tw_grid){card->dram_banks, 1};
    tw_grid last = tw_cores_bounds(&memory->cores).last;
    /* No kernel runs on a DRAM bank, so one that gets no shard need not exist. */
    if (!is_in_l1(memory->buffer) && last.y == 0 && tw_memory_has_shard_spec(memory)) {
        int64_t idle = tw_cores_count(&memory->cores) - tw_nd_shard_count(spec);
        for (; idle > 0 && last.x >= grid.x; last.x--)
            idle -= memory->cores.rows[0] >> last.x & 1;
    }
    if (last.x < grid.x && last.y < grid.y)
        return TW_OK;
    return tw_fail(err, TW_ERR_CARD_LIMIT,
                   "the shard grid reaches core (x=%" PRId64 ",y=%" PRId64 "), but the %s grid of "
                   "the %s is %" PRId64 " by %" PRId64 "; shard over fewer cores",
                   last.x, last.y, tw_buffer_type_names[memory->buffer], card->name, grid.x,
                   grid.y);
}

tw_status tw_ledger_allocate(tw_ledger *ledger, const tw_spec *spec, tw_allocation *out_allocation,
                             tw_error *err)
{
    TW_TRY(check_placement(&ledger->card, spec, err));
    tw_banks *banks = &ledger->banks[spec->memory.buffer];
    if (!tw_banks_prepare(banks))
        return tw_fail_no_memory(err);

    tw_span block = {0, tw_ledger_block_size(ledger, spec)};
    if (block.size > 0)
        block.address = tw_banks_take(banks, block.size);
    if (block.address < 0) {
        ledger->refusal = (tw_refusal){ledger->origin.op_number, spec->memory.buffer, *spec};
        tw_explain_out_of_memory(ledger, spec, err);
        return TW_ERR_CARD_LIMIT;
    }

    tw_ledger_adopt(ledger, spec, block, out_allocation);
    emit(ledger, (tw_event){.kind = TW_EVENT_ALLOCATE,
                            .spec = spec,
                            .buffer = spec->memory.buffer,
                            .block = block});
    return TW_OK;
}

void tw_ledger_free(tw_ledger *ledger, tw_allocation *allocation)
{
    tw_buffer_type buffer = allocation->spec.memory.buffer;
    if (allocation->block.size > 0)
        tw_banks_give_back(&ledger->banks[buffer], allocation->block);
    tw_history_add(&ledger->history,
                   (tw_request){.kind = TW_REQUEST_GIVE_BACK, .taken_by = allocation->request});
    *(allocation->previous ? &allocation->previous->next : &ledger->live) = allocation->next;
    if (allocation->next)
        allocation->next->previous = allocation->previous;
    emit(ledger, (tw_event){.kind = TW_EVENT_FREE,
                            .spec = &allocation->spec,
                            .buffer = buffer,
                            .block = allocation->block});
}

int64_t tw_ledger_circular_room(const tw_ledger *ledger)
{
    /* Upstream's check overlooks L1_SMALL. */
    const tw_banks *l1 = &ledger->banks[TW_L1];
    return (l1->used ? tw_banks_lowest_taken(l1) : ledger->card.l1_size) - ledger->card.l1_base;
}

tw_status tw_ledger_run_program(tw_ledger *ledger, const tw_circular_buffers *buffers,
                                tw_error *err)
{
    tw_span block = {ledger->card.l1_base, tw_circular_buffers_bytes(buffers, &ledger->card)};
    if (block.size > tw_ledger_circular_room(ledger)) {
        ledger->refusal = (tw_refusal){ledger->origin.op_number, TW_L1, .advice = buffers->cure};
        tw_explain_circular_buffers(ledger, buffers, err);
        return TW_ERR_CARD_LIMIT;
    }
    tw_history_add(&ledger->history, (tw_request){TW_REQUEST_RUN, TW_L1, block});
    emit(ledger, (tw_event){.kind = TW_EVENT_CIRCULAR_BUFFERS,
                            .buffer = TW_L1,
                            .block = block,
                            .circular_buffers = buffers});
    return TW_OK;
}

bool tw_ledger_estimate(tw_ledger *ledger, tw_event_kind kind, tw_buffer_type buffer, int64_t bytes)
{
    emit(ledger,
         (tw_event){.kind = kind, .buffer = buffer, .block = {0, bytes}, .is_estimate = true});
    return bytes <= (kind == TW_EVENT_CIRCULAR_BUFFERS ? tw_ledger_circular_room(ledger)
                                                       : tw_banks_free(&ledger->banks[buffer]));
}

void tw_circular_buffers_add(tw_circular_buffers *buffers, const char *name, int64_t bytes)
{
    assert(buffers->count < TW_MAX_CIRCULAR_BUFFERS);
    if (bytes == 0)
        return;
    buffers->items[buffers->count].name = name;
    buffers->items[buffers->count++].bytes = bytes;
}

int64_t tw_circular_buffers_bytes(const tw_circular_buffers *buffers, const tw_card *card)
{
    int64_t bytes = 0;
    for (int i = 0; i < buffers->count; i++)
        bytes = tw_round_up(bytes, card->dram_alignment) + buffers->items[i].bytes;
    return bytes;
}
