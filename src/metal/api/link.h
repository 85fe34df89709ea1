/* What hooks.h gives to the headers of both languages. */
#pragma once

#include "abi.h"
#include "functions.h"

#ifdef __cplusplus
extern "C" {
#endif

extern tw_core_facts tw_core;
extern uint8_t my_x[2], my_y[2];

/* Notes where the kernel is, for messages. */
const tw_kernel_calls *tw_enter(const char *call, tw_kernel_site site);

/* Gives the call that was noted, and notes another. */
const char *tw_swap_call(const char *call);

/* Pure, so that reading an argument that was not given is a mistake only if the value is used. */
__attribute__((pure)) uint32_t tw_argument(uint32_t index, bool is_common, tw_kernel_site site);

void tw_kernel_main(void);

#ifdef __cplusplus
}
#endif

static inline uint64_t tw_noc_address(uint32_t x, uint32_t y, uint32_t address)
{
    /* A coordinate that is too large must not pass for another core. */
    if ((x | y) >> TW_NOC_COORDINATE_BITS)
        x = y = TW_NOC_DRAM_ROW;
    return (uint64_t)y << TW_NOC_Y_SHIFT | (uint64_t)x << TW_NOC_X_SHIFT | address;
}

static inline uint64_t tw_multicast_address(uint32_t first_x, uint32_t first_y, uint32_t last_x,
                                            uint32_t last_y, uint32_t address)
{
    return (uint64_t)1 << TW_NOC_MULTICAST_SHIFT | tw_noc_address(last_x, last_y, address) |
           tw_noc_address(first_x, first_y, 0) << (TW_NOC_UPPER_SHIFT - TW_NOC_X_SHIFT);
}

#define tt_l1_ptr
#define tt_reg_ptr
#define FORCE_INLINE inline __attribute__((always_inline))
#define MEM_ZEROS_BASE (tw_core.window + TW_ZEROS_AT)
#define MEM_ZEROS_SIZE TW_ZEROS_BYTES
#define L1_ALIGNMENT 16

/* Upstream's profiler and watcher marks. */
#define WAYPOINT(name)
#define DeviceZoneScopedN(name)
