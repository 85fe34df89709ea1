/* What a compiled kernel and the library share. Both sides are built from this text, and its digest
 * is part of each cached kernel's name, so it may change freely. */
#ifndef TW_METAL_API_ABI_H
#define TW_METAL_API_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each core's L1 is a window of this size. An address in L1 counts modulo that. */
#define TW_WINDOW_BYTES 0x200000u

/* The firmware's part of L1. */
enum {
    TW_SEMAPHORES_AT = 0x400,
    TW_SEMAPHORE_STEP = 16,
    TW_ZEROS_AT = 0x600,
    TW_ZEROS_BYTES = 512,
    TW_ARGUMENTS_AT = 0x1000,
    TW_ARGUMENTS_STEP = 0x600, /* for each role */
};

/* A NoC address has an offset and then coordinates. Above them a multicast has its first corner,
 * and the address of a page has the number of its tensor. */
enum {
    TW_NOC_X_SHIFT = 36,
    TW_NOC_Y_SHIFT = 42,
    TW_NOC_UPPER_SHIFT = 48,
    TW_NOC_MULTICAST_SHIFT = 63,
    TW_NOC_COORDINATE_BITS = 6,
    TW_NOC_DRAM_ROW = 63, /* in which x is a bank */
};

/* Beside the destination registers, which count from 0. */
enum {
    TW_SPARE_A = -1,
    TW_SPARE_B = -2,
    TW_CONSTANT = -3,
};

enum {
    TW_UNPACK_TRANSPOSED = 1,
    TW_UNPACK_FIRST_ROW = 2, /* repeated over the tile */
    TW_UNPACK_FIRST_COLUMN = 4,
    TW_UNPACK_SOURCE_A = 8, /* an operand of a product, which the fidelity cuts */
    TW_UNPACK_SOURCE_B = 16,

    TW_PACK_NEXT = 1, /* after the last one packed, instead of at `tile` */
    TW_PACK_ADDS = 2,
    TW_PACK_RELU = 4,

    TW_MAP_INTS = 1,
    TW_MAP_TOP_FACES = 2,
    TW_MAP_LEFT_FACES = 4,

    TW_REDUCE_ROWS = 1, /* each row becomes one value */
    TW_REDUCE_COLUMNS = 2,
    TW_REDUCE_MAXIMUM = 4,

    TW_DEST_ACQUIRE = 1,
    TW_DEST_COMMIT = 2,
    TW_DEST_WAIT = 4,
    TW_DEST_RELEASE = 8,
};

/* A call in the kernel's source. */
typedef struct tw_kernel_site {
    const char *file;
    int line;
} tw_kernel_site;

/* A register, or TW_CONSTANT with the bits of a float or of an integer. */
typedef struct tw_tile_operand {
    int32_t tile;
    uint32_t bits;
} tw_tile_operand;

/* A tile of a circular buffer. With a width in tiles, the buffer holds plain rows. */
typedef struct tw_tile_place {
    uint32_t cb, tile, width;
} tw_tile_place;

/* None of these returns after a mistake. */
typedef struct tw_kernel_calls {
    void (*fail)(const char *cause);
    void (*warn)(const char *cause); /* does return */
    void (*end_slice)(void);
    void (*touch)(uintptr_t address, size_t size, bool writes);
    uint32_t (*argument)(uint32_t index, bool is_common, bool wants_address);
    void (*print)(const char *text, size_t size);

    void (*reserve)(uint32_t cb, uint32_t pages);
    void (*push)(uint32_t cb, uint32_t pages);
    void (*wait)(uint32_t cb, uint32_t pages);
    void (*pop)(uint32_t cb, uint32_t pages);
    bool (*has_pages)(uint32_t cb, uint32_t pages, bool at_back);
    uint32_t (*cb_address)(uint32_t cb, bool at_back);

    /* A bank is a number, or if `is_coordinates` is x << 8 | y. */
    uint64_t (*page_address)(bool in_dram, bool is_coordinates, uint32_t bank, uint32_t base,
                             uint64_t offset);
    void (*read)(uint64_t source, uint32_t target, uint32_t size, uint32_t noc);
    void (*read_barrier)(uint32_t noc);
    void (*write)(uint32_t source, uint64_t target, uint32_t size, bool is_semaphore);
    void (*multicast)(uint32_t source, uint64_t targets, uint32_t size, bool is_semaphore,
                      uint32_t count, bool loops_back, uint32_t noc);
    void (*write_word)(uint64_t target, uint32_t value, bool adds);
    void (*write_barrier)(void);
    uint32_t (*semaphore)(uint32_t id);
    void (*set_semaphore)(uintptr_t address, uint32_t value);
    void (*await_semaphore)(uintptr_t address, uint32_t value, bool or_more);

    void (*dest)(uint32_t steps);
    void (*unpack)(tw_tile_place source, int32_t tile, uint32_t flags);
    void (*pack)(int32_t tile, tw_tile_place target, uint32_t flags);
    void (*map)(uint32_t function, int32_t tile, tw_tile_operand a, tw_tile_operand b,
                tw_tile_operand c, uint32_t flags);
    void (*convert)(int32_t tile, bool to_ints, bool is_unsigned);
    /* Of the spare registers, onto what the tile holds. */
    void (*multiply)(int32_t tile);
    void (*reduce)(int32_t tile, uint32_t flags);
    double (*peek)(uint32_t cb, uint32_t tile, bool at_back, uint32_t row, uint32_t column);
} tw_kernel_calls;

typedef struct tw_core_facts {
    uint8_t x, y, relative_x, relative_y, noc_x, noc_y;
    uint32_t window;
} tw_core_facts;

/* One kernel on one core. */
typedef struct tw_kernel_context {
    const tw_kernel_calls *calls;
    tw_core_facts core;
    uintptr_t stack_limit, stack_end;
    int64_t steps_left; /* basic blocks, in this time slice */
    tw_kernel_site site;
    const char *call; /* the last, made at `site` */
} tw_kernel_context;

/* The one symbol that a compiled kernel exports. */
typedef struct tw_kernel_image {
    void (*run)(tw_kernel_context *context);
    char *globals, *globals_end;
} tw_kernel_image;

#endif
