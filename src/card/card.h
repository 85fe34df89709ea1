/* The cards, as data. Each row describes one chip. */
#ifndef TW_CARD_CARD_H
#define TW_CARD_CARD_H

#include "tensor/spec.h"
#include "tilework/device.h"

/* A bank that no tensor can fill. */
#define TW_UNLIMITED ((int64_t)1 << 58)

typedef struct tw_card {
    const char *name, *arch;
    int chips, pcie_chips;
    tw_grid grid;                     /* of compute cores */
    tw_grid grids[TW_DISPATCH_COUNT]; /* the same, under a dispatch that is asked for; 0 if none */

    int64_t l1_size, l1_base; /* firmware lies below the base */
    int64_t l1_lowest_base;   /* with no room for kernels' code */
    bool l1_base_is_guess;
    int64_t l1_alignment;

    int64_t dram_banks, dram_bank_size;
    int64_t dram_alignment; /* the base of a bank, too */

    double clock_ghz, dram_gb_per_second;
    int noc_bytes_per_cycle;
} tw_card;

/* NULL past the last. */
const tw_card *tw_card_at(size_t index);

/* A NULL name stands for TILEWORK_CARD, or "n150" if that is not set. */
TW_MUST_USE tw_status tw_card_find(const char *name, const tw_card **out_card, tw_error *err);

/* Changes the grid and the L1 base to those that the options ask for. */
TW_MUST_USE tw_status tw_card_configure(tw_card *card, const tw_device_options *options,
                                        tw_error *err);

#endif
