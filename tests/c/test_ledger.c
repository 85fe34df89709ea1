/* The allocator and the circular-buffer checks, against figures from upstream's formulas. */
#include "card/ledger.h"
#include "check.h"

static tw_ledger open_ledger(const char *name, int64_t l1_small_size, int64_t trace_region_size)
{
    const tw_card *card = NULL;
    tw_ledger ledger;
    CHECK_OK(tw_card_find(name, &card, &err));
    CHECK_OK(tw_ledger_init(&ledger, card, l1_small_size, trace_region_size, &err));
    return ledger;
}

static tw_spec tiles(int64_t count, tw_buffer_type buffer)
{
    return (tw_spec){TW_BFLOAT16, TW_SHAPE(32, 32 * count), TW_TILED, .memory.buffer = buffer};
}

static void test_bank_sizes(void)
{
    tw_ledger ledger = open_ledger("n150", 32768, 1 << 20);
    CHECK(ledger.banks[TW_DRAM].range.size == 1073741792 - (1 << 20));
    CHECK(ledger.banks[TW_TRACE].range.size == 1 << 20);
    CHECK(ledger.banks[TW_L1].range.size == 1499136 - 101664 - 32768);
    CHECK(ledger.banks[TW_L1_SMALL].range.address == 1499136 - 32768);
    tw_ledger_destroy(&ledger);

    ledger = open_ledger("p100", 0, 0);
    CHECK(ledger.banks[TW_DRAM].count == 7 && ledger.banks[TW_L1].count == 110);
    CHECK(ledger.banks[TW_DRAM].range.size == 4278190080 - 64);
    tw_ledger_destroy(&ledger);

    const tw_card *card = NULL;
    CHECK_FAILS(tw_card_find("n15", &card, &err), TW_ERR_INVALID,
                "n150, n300, t3k, galaxy, p100, p150, e150, none");
}

static void test_bytes_per_bank(void)
{
    tw_ledger ledger = open_ledger("n150", 0, 0);
    tw_spec spec = tiles(25, TW_DRAM);
    CHECK(tw_ledger_bank_bytes(&ledger, &spec) == 3 * 2048);
    spec.dtype = TW_BFLOAT8_B;
    CHECK(tw_ledger_bank_bytes(&ledger, &spec) == 3 * 1088);

    tw_spec rows = {TW_BFLOAT16, TW_SHAPE(65, 3)};
    CHECK(tw_ledger_bank_bytes(&ledger, &rows) == 6 * 32);
    rows.memory.buffer = TW_L1;
    CHECK(tw_ledger_bank_bytes(&ledger, &rows) == 2 * 16);

    /* A short last shard costs a full one, and idle cores are legal. */
    tw_spec shards = {TW_BFLOAT16, TW_SHAPE(361, 64)};
    shards.memory =
        (tw_memory_config){TW_HEIGHT_SHARDED, TW_L1, tw_cores_of_grid((tw_grid){8, 8}), 6, 64};
    CHECK_OK(tw_spec_check(&shards, &err));
    CHECK(tw_ledger_bank_bytes(&ledger, &shards) == 6 * 128);
    shards.memory.shard_height = 5;
    CHECK_FAILS(tw_spec_check(&shards, &err), TW_ERR_INVALID, "must not exceed number of cores");
    tw_ledger_destroy(&ledger);
}

static void test_dram_grows_up_and_l1_down(void)
{
    tw_ledger ledger = open_ledger("n150", 0, 0);
    tw_allocation dram[2], l1[2];
    tw_spec in_dram = tiles(1, TW_DRAM), in_l1 = tiles(1, TW_L1);
    for (int i = 0; i < 2; i++) {
        CHECK_OK(tw_ledger_allocate(&ledger, &in_dram, &dram[i], &err));
        CHECK_OK(tw_ledger_allocate(&ledger, &in_l1, &l1[i], &err));
    }
    CHECK(dram[0].block.address == 32 && dram[1].block.address == 32 + 2048);
    CHECK(l1[0].block.address == 1499136 - 2048 && l1[1].block.address == 1499136 - 4096);
    tw_ledger_destroy(&ledger);
}

static void test_out_of_memory_names_figures_and_holders(void)
{
    tw_ledger ledger = open_ledger("n150", 0, 0);
    tw_spec weight = {TW_FLOAT32, TW_SHAPE(1280, 960, 1, 1), TW_TILED};
    tw_allocation held[3];
    char file[] = "model.py";
    CHECK_OK(tw_ledger_begin_op(&ledger, "empty", (tw_source){file, 7}, &err));
    file[0] = '?';
    CHECK_OK(tw_ledger_allocate(&ledger, &weight, &held[0], &err));
    CHECK_OK(tw_ledger_allocate(&ledger, &weight, &held[1], &err));
    CHECK_OK(tw_ledger_begin_op(&ledger, "ones", (tw_source){"other.py", 9}, &err));
    CHECK_FAILS(tw_ledger_allocate(&ledger, &weight, &held[2], &err), TW_ERR_CARD_LIMIT,
                "Not enough space to allocate 5033164800 B DRAM buffer across 12 banks, where each "
                "bank needs to store 419430400 B, but bank size is only 1073741792 B");
    CHECK(strstr(err.message, "padding factor 1024.0, from ttnn.empty at model.py:7"));
    CHECK(strstr(err.message, "from ttnn.ones at other.py:9"));
    tw_ledger_free(&ledger, &held[0]);
    CHECK_OK(tw_ledger_allocate(&ledger, &weight, &held[2], &err));
    tw_ledger_destroy(&ledger);
}

static void test_circular_buffers(void)
{
    tw_ledger ledger = open_ledger("n150", 0, 0);
    tw_circular_buffers buffers = {.cores = tw_cores_of_grid((tw_grid){4, 1}), .cure = "shrink"};
    tw_circular_buffers_add(&buffers, "in0", 1499136 - 101664);
    CHECK_OK(tw_ledger_run_program(&ledger, &buffers, &err));

    tw_allocation tensor;
    tw_spec spec = tiles(1, TW_L1);
    CHECK_OK(tw_ledger_allocate(&ledger, &spec, &tensor, &err));
    CHECK_FAILS(tw_ledger_run_program(&ledger, &buffers, &err), TW_ERR_CARD_LIMIT,
                "clash with L1 buffers on core range [(x=0,y=0) - (x=3,y=0)]. L1 buffer allocated "
                "at 1497088 and static circular buffer region ends at 1499136");
    tw_circular_buffers_add(&buffers, "in1", 32);
    CHECK_FAILS(tw_ledger_run_program(&ledger, &buffers, &err), TW_ERR_CARD_LIMIT,
                "grow to 1499168 B which is beyond max L1 size of 1499136 B");
    tw_ledger_destroy(&ledger);
}

static void note_event(void *context, const tw_event *event)
{
    char *letters = context;
    letters[strlen(letters)] = (event->is_estimate ? "oafct" : "OAFCT")[event->kind];
}

static void test_estimates_raise_the_peak_and_take_no_room(void)
{
    tw_ledger ledger = open_ledger("n150", 0, 0);
    char events[8] = "";
    ledger.listener = note_event;
    ledger.listener_context = events;
    CHECK_OK(tw_ledger_begin_op(&ledger, "add", (tw_source){0}, &err));
    CHECK(!tw_ledger_estimate(&ledger, TW_EVENT_TEMPORARY, TW_L1, 2000000));

    tw_allocation tensor;
    tw_spec spec = tiles(1, TW_L1);
    CHECK_OK(tw_ledger_allocate(&ledger, &spec, &tensor, &err));
    CHECK(tw_ledger_estimate(&ledger, TW_EVENT_CIRCULAR_BUFFERS, TW_L1, 4096));
    tw_ledger_free(&ledger, &tensor);
    CHECK(ledger.peaks[TW_L1] == 2000000 && strcmp(events, "OtAcF") == 0);
    tw_ledger_destroy(&ledger);
}

RUN_TESTS(test_bank_sizes, test_bytes_per_bank, test_dram_grows_up_and_l1_down,
          test_out_of_memory_names_figures_and_holders, test_circular_buffers,
          test_estimates_raise_the_peak_and_take_no_room)
