/* Random requests to the banks and to the ledger, against a model that is a plain list of blocks.
 */
#include "base/numbers.h"
#include "card/ledger.h"
#include "check.h"
#include "support.h"

enum {
    SLOTS = 24,
};

/* A slot with no size is empty. */
typedef struct model {
    int64_t start, end;
    bool top_down;
    tw_span blocks[SLOTS];
} model;

static bool is_free(const model *m, int64_t address, int64_t size)
{
    for (const tw_span *block = m->blocks; block < m->blocks + SLOTS; block++)
        if (block->size && address < block->address + block->size &&
            block->address < address + size)
            return false;
    return address >= m->start && address + size <= m->end;
}

/* The lowest or highest place touches a block or an end of the range. -1 if there is none. */
static int64_t first_fit(const model *m, int64_t size)
{
    int64_t best = -1;
    for (int i = 0; i <= SLOTS; i++) {
        tw_span beside = i < SLOTS ? m->blocks[i] : (tw_span){m->end, m->start - m->end};
        int64_t address = m->top_down ? beside.address - size : beside.address + beside.size;
        if (is_free(m, address, size) && (best < 0 || (address > best) == m->top_down))
            best = address;
    }
    return best;
}

static int64_t used_of(const model *m)
{
    int64_t used = 0;
    for (int i = 0; i < SLOTS; i++)
        used += m->blocks[i].size;
    return used;
}

static int64_t lowest_of(const model *m)
{
    int64_t lowest = m->end;
    for (int i = 0; i < SLOTS; i++)
        lowest = m->blocks[i].size ? tw_min(lowest, m->blocks[i].address) : lowest;
    return lowest;
}

static void check_figures(const tw_banks *banks, const model *m)
{
    int64_t largest = tw_banks_largest_hole(banks);
    CHECK((largest == 0 || first_fit(m, largest) >= 0) && first_fit(m, largest + 1) < 0);
    CHECK(banks->used == used_of(m) && tw_banks_free(banks) == m->end - m->start - used_of(m));
    CHECK(tw_banks_lowest_taken(banks) == lowest_of(m));
}

static void ask_banks(tw_banks *banks, model *m)
{
    tw_span *slot = &m->blocks[pick(0, SLOTS - 1)], wanted = {pick(0, m->end), pick(1, 24)};
    CHECK(tw_banks_prepare(banks));
    if (slot->size) {
        tw_banks_give_back(banks, *slot);
        slot->size = 0;
    } else if (pick(0, 19) == 0) {
        m->start = pick(0, tw_min(lowest_of(m), 60));
        CHECK(tw_banks_move_start(banks, m->start));
    } else if (pick(0, 3) == 0) {
        bool fits = is_free(m, wanted.address, wanted.size);
        CHECK(tw_banks_take_at(banks, wanted) == fits);
        *slot = fits ? wanted : *slot;
    } else {
        wanted.address = first_fit(m, wanted.size);
        CHECK(tw_banks_take(banks, wanted.size) == wanted.address);
        *slot = wanted.address >= 0 ? wanted : *slot;
    }
}

static void test_banks(void)
{
    for (int run = 0; run < 20; run++) {
        model m = {pick(0, 40), pick(60, 300), run % 2};
        tw_banks banks;
        CHECK(tw_banks_init(&banks, 1, (tw_span){m.start, m.end - m.start}, m.top_down));
        for (int request = 0; request < 1000; request++) {
            ask_banks(&banks, &m);
            check_figures(&banks, &m);
        }
        tw_banks_destroy(&banks);
    }
}

/* A tensor, and what upstream's rules say it takes of each bank. */
typedef struct request {
    tw_spec spec;
    int64_t bytes;
} request;

static request any_request(const tw_card *card, tw_buffer_type buffer)
{
    static const struct {
        tw_dtype dtype;
        int64_t tile_bytes;
    } formats[] = {{TW_FLOAT32, 4096},
                   {TW_BFLOAT16, 2048},
                   {TW_UINT8, 1024},
                   {TW_BFLOAT8_B, 1088},
                   {TW_BFLOAT4_B, 576}};
    int64_t format = pick(0, 4), tile_bytes = formats[format].tile_bytes;
    bool is_tiled = tile_bytes % 1024 || pick(0, 1);
    int64_t side = buffer == TW_DRAM ? 60000 : buffer == TW_L1 ? 3000 : 100;
    side = pick(0, 3) ? side : 40;
    int64_t batch = pick(0, 3), height = pick(1, side), width = pick(1, side);
    tw_spec spec = {formats[format].dtype, TW_SHAPE(batch, height, width),
                    is_tiled ? TW_TILED : TW_ROW_MAJOR, .memory.buffer = buffer};

    int64_t unit = is_tiled ? 32 : 1;
    int64_t down = batch * tw_div_up(height, unit), across = tw_div_up(width, unit);
    int64_t banks = buffer == TW_DRAM ? card->dram_banks : card->grid.x * card->grid.y;
    int64_t pages = tw_div_up(is_tiled ? down * across : down, banks);
    if (buffer == TW_L1_SMALL || (buffer == TW_L1 && pick(0, 1))) {
        tw_grid grid = {pick(4, 8), pick(4, 8)};
        spec.shape.dims[0] = batch = tw_max(batch, 1);
        down = tw_div_up(batch * tw_div_up(height, unit), grid.y);
        across = tw_div_up(across, grid.x);
        spec.memory = (tw_memory_config){TW_BLOCK_SHARDED, buffer, tw_cores_of_grid(grid),
                                         down * unit, across * unit};
        pages = is_tiled ? down * across : down;
    }
    int64_t page = is_tiled ? tile_bytes : across * tile_bytes / 1024;
    page = tw_round_up(page, buffer == TW_DRAM ? card->dram_alignment : card->l1_alignment);
    return (request){spec, tw_round_up(pages * page, card->dram_alignment)};
}

/* Returns whether the ledger refused. */
static bool allocate_or_free(tw_ledger *ledger, tw_buffer_type buffer, model *m,
                             tw_allocation *allocations)
{
    int64_t slot = pick(0, SLOTS - 1);
    if (m->blocks[slot].size) {
        tw_ledger_free(ledger, &allocations[slot]);
        m->blocks[slot].size = 0;
        return false;
    }
    request wanted = any_request(&ledger->card, buffer);
    CHECK_OK(tw_spec_check(&wanted.spec, &err));
    int64_t address = wanted.bytes ? first_fit(m, wanted.bytes) : 0;
    if (address < 0) {
        CHECK_FAILS(tw_ledger_allocate(ledger, &wanted.spec, &allocations[slot], &err),
                    TW_ERR_CARD_LIMIT, "Not enough space to allocate");
        return true;
    }
    CHECK_OK(tw_ledger_allocate(ledger, &wanted.spec, &allocations[slot], &err));
    m->blocks[slot] = allocations[slot].block;
    CHECK(m->blocks[slot].address == address && m->blocks[slot].size == wanted.bytes);
    if (wanted.bytes == 0)
        tw_ledger_free(ledger, &allocations[slot]);
    return false;
}

/* Gives the bytes of circular buffers that ran: at the very limit, or not at all just past it. */
static int64_t run_program(tw_ledger *ledger, const model *l1)
{
    int64_t room = (used_of(l1) ? lowest_of(l1) : ledger->card.l1_size) - l1->start;
    int64_t bytes = pick(0, 1) ? room + 1 : pick(0, 9) ? pick(0, room / 8) : room;
    tw_circular_buffers buffers = {.cores = tw_cores_of_grid((tw_grid){2, 2}), .cure = "shrink"};
    tw_circular_buffers_add(&buffers, "all", bytes);
    tw_status status = tw_ledger_run_program(ledger, &buffers, &err);
    CHECK(status == (bytes <= room ? TW_OK : TW_ERR_CARD_LIMIT));
    return bytes <= room ? bytes : 0;
}

static void check_card(const tw_card *card)
{
    int64_t small = 64 * pick(0, 500), trace = 64 * pick(0, 1 << 20), refusals = 0;
    model models[] = {
        [TW_DRAM] = {card->dram_alignment, card->dram_bank_size - trace, false},
        [TW_L1] = {card->l1_base, card->l1_size - small, true},
        [TW_L1_SMALL] = {card->l1_size - small, card->l1_size, true},
    };
    static tw_allocation allocations[TW_COUNT_OF(models)][SLOTS];
    int64_t peaks[TW_COUNT_OF(models)] = {0};
    tw_ledger ledger;
    CHECK_OK(tw_ledger_init(&ledger, card, small, trace, &err));
    for (int round = 0; round < 1000; round++) {
        tw_buffer_type buffer = (tw_buffer_type)pick(TW_DRAM, TW_L1_SMALL);
        model *m = &models[buffer];
        CHECK_OK(tw_ledger_begin_op(&ledger, "empty", (tw_source){0}, &err));
        refusals += allocate_or_free(&ledger, buffer, m, allocations[buffer]);
        int64_t circular = buffer == TW_L1 && pick(0, 3) == 0 ? run_program(&ledger, m) : 0;
        peaks[buffer] = tw_max(peaks[buffer], used_of(m) + circular);
        CHECK(ledger.peaks[buffer] == peaks[buffer]);
        check_figures(&ledger.banks[buffer], m);
    }
    CHECK(refusals > 0 && refusals < 500);
    tw_ledger_destroy(&ledger);
}

static void test_the_ledger_of_every_card(void)
{
    for (size_t i = 0; tw_card_at(i); i++)
        for (int run = 0; run < 5 && tw_card_at(i)->l1_size != TW_UNLIMITED; run++)
            check_card(tw_card_at(i));
}

RUN_TESTS(test_banks, test_the_ledger_of_every_card)
