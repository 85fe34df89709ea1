#include "card/card.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

#define WORMHOLE_CHIP                                                                              \
    .arch = "wormhole_b0", .l1_base = 101664, .l1_lowest_base = 30992, .l1_alignment = 16,         \
    .dram_banks = 12, .dram_alignment = 32, .clock_ghz = 1, .dram_gb_per_second = 288,             \
    .noc_bytes_per_cycle = 32
#define WORMHOLE WORMHOLE_CHIP, .grid = {8, 8}
#define WORMHOLE_MEMORY .l1_size = 1499136, .dram_bank_size = 1 << 30
#define BLACKHOLE                                                                                  \
    .arch = "blackhole", .l1_size = 1572864, .l1_base = 102784, .l1_lowest_base = 32080,           \
    .l1_alignment = 16, .dram_bank_size = 4278190080, .dram_alignment = 64, .clock_ghz = 1.35,     \
    .noc_bytes_per_cycle = 64

#define GRIDS(...) .grids = {{0, 0}, __VA_ARGS__} /* by row, by column, by Ethernet */
#define N150_GRIDS GRIDS({8, 8}, {7, 9}, {8, 8})
#define N300_GRIDS GRIDS({8, 7}, {7, 8}, {8, 8})

static const tw_card cards[] = {
    {.name = "n150", .chips = 1, .pcie_chips = 1, N150_GRIDS, WORMHOLE, WORMHOLE_MEMORY},
    {.name = "n300", .chips = 2, .pcie_chips = 1, N300_GRIDS, WORMHOLE, WORMHOLE_MEMORY},
    {.name = "t3k", .chips = 8, .pcie_chips = 4, N300_GRIDS, WORMHOLE, WORMHOLE_MEMORY},
    {.name = "galaxy",
     .chips = 32,
     .pcie_chips = 32,
     WORMHOLE_CHIP,
     .grid = {8, 9},
     GRIDS({8, 9}, {7, 10}, {8, 8}),
     WORMHOLE_MEMORY},
    {.name = "p100",
     .chips = 1,
     .pcie_chips = 1,
     BLACKHOLE,
     .grid = {11, 10},
     GRIDS({0, 0}, {11, 10}, {12, 10}),
     .dram_banks = 7,
     .dram_gb_per_second = 448},
    {.name = "p150",
     .chips = 1,
     .pcie_chips = 1,
     BLACKHOLE,
     .grid = {13, 10},
     GRIDS({0, 0}, {13, 10}, {14, 10}),
     .dram_banks = 8,
     .dram_gb_per_second = 512},
    /* Upstream has dropped Grayskull; its L1 base and alignments are taken to be Wormhole's. */
    {.name = "e150",
     .chips = 1,
     .pcie_chips = 1,
     .arch = "grayskull",
     .grid = {12, 9},
     GRIDS({12, 9}, {0, 0}, {0, 0}),
     .l1_size = 1 << 20,
     .l1_base = 101664,
     .l1_lowest_base = 30992,
     .l1_base_is_guess = true,
     .l1_alignment = 16,
     .dram_banks = 8,
     .dram_bank_size = 1 << 30,
     .dram_alignment = 32,
     .clock_ghz = 1.2,
     .dram_gb_per_second = 118.4,
     .noc_bytes_per_cycle = 32},
    {.name = "none",
     .chips = 1,
     .pcie_chips = 1,
     N150_GRIDS,
     WORMHOLE,
     .l1_size = TW_UNLIMITED,
     .dram_bank_size = TW_UNLIMITED},
};

const tw_card *tw_card_at(size_t index)
{
    return index < TW_COUNT_OF(cards) ? &cards[index] : NULL;
}

tw_status tw_card_find(const char *name, const tw_card **out_card, tw_error *err)
{
    const char *setting = name ? "the card" : "TILEWORK_CARD";
    if (!name) {
        name = getenv("TILEWORK_CARD");
        name = name && *name ? name : cards[0].name;
    }
    for (size_t i = 0; i < TW_COUNT_OF(cards); i++) {
        if (strcmp(name, cards[i].name) == 0) {
            *out_card = &cards[i];
            return TW_OK;
        }
    }
    tw_error_set(err, "%s is '%.100s'; it must be one of", setting, name);
    for (size_t i = 0; i < TW_COUNT_OF(cards); i++)
        tw_error_append(err, "%s %s", i ? "," : "", cards[i].name);
    return TW_ERR_INVALID;
}

tw_status tw_card_configure(tw_card *card, const tw_device_options *options, tw_error *err)
{
    static const char *const dispatchers[] = {"", "a row of workers", "a column of workers",
                                              "Ethernet cores"};
    tw_dispatch dispatch = options->dispatch;
    if ((unsigned)dispatch >= TW_DISPATCH_COUNT)
        return tw_fail(err, TW_ERR_INVALID, "dispatch is %d, which is no tw_dispatch",
                       (int)dispatch);
    if (dispatch != TW_DISPATCH_DEFAULT) {
        if (card->grids[dispatch].x == 0)
            return tw_fail(err, TW_ERR_INVALID,
                           "the %s cannot dispatch from %s; leave dispatch_core_config out",
                           card->name, dispatchers[dispatch]);
        card->grid = card->grids[dispatch];
    }

    int64_t size = options->worker_l1_size, most = card->l1_size - card->l1_lowest_base;
    if (size < 0 || size > most)
        return tw_fail(err, TW_ERR_INVALID,
                       "Worker L1 size %" PRId64 " is out of range; worker_l1_size must be from 0 "
                       "(the default) to the max size %" PRId64,
                       size, most);
    if (size > 0 && card->l1_size != TW_UNLIMITED)
        card->l1_base = tw_round_up(card->l1_size - size, card->dram_alignment);
    return TW_OK;
}
