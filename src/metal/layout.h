/* Checks a program against a card, and places its circular buffers in L1. */
#ifndef TW_METAL_LAYOUT_H
#define TW_METAL_LAYOUT_H

#include "base/error.h"
#include "card/ledger.h"
#include "tilework/metal.h"

#define TW_MOST_CORES (TW_MAX_GRID * TW_MAX_GRID)

typedef struct tw_layout_of_cbs {
    uint32_t *addresses;         /* one for each of the program's; the caller frees them */
    tw_circular_buffers fullest; /* those of the core where they end highest */
} tw_layout_of_cbs;

extern const char *const tw_role_names[TW_METAL_ROLE_COUNT];

TW_MUST_USE tw_status tw_metal_lay_out(const tw_card *card, const tw_metal_program *program,
                                       tw_layout_of_cbs *out_layout, tw_error *err);

static inline bool tw_cores_hold(const tw_core_set *cores, int64_t x, int64_t y)
{
    return x >= 0 && y >= 0 && x < TW_MAX_GRID && y < TW_MAX_GRID && (cores->rows[y] >> x & 1);
}

static inline uint32_t tw_kernel_noc(const tw_metal_kernel *kernel)
{
    return (kernel->role == TW_METAL_WRITER) != kernel->uses_other_noc;
}

#endif
