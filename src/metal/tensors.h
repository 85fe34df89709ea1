/* A device's tensors as kernels see them: pages in banks. */
#ifndef TW_METAL_TENSORS_H
#define TW_METAL_TENSORS_H

#include "base/error.h"
#include "device/tensor.h"
#include "metal/windows.h"

typedef struct tw_banked {
    const tw_spec *spec;
    uint8_t *storage;
    bool in_dram;
    int64_t address, end; /* in each bank */

    int64_t page_size, page_step, page_count;
    int64_t row_bytes, pages_across; /* of the storage, whose last page in a row may be short */

    int64_t bank_count;
    int64_t shard_pages; /* 0 if interleaved */
    tw_shape whole, shard;
    int16_t turns[TW_MOST_WINDOWS]; /* of each bank, as shards are dealt; -1 if it gets none */
} tw_banked;

/* Sorted by memory and address. A bank of L1 is a core, counted row by row. */
typedef struct tw_banked_list {
    tw_banked *items;
    size_t count;
} tw_banked_list;

/* Those with values, and with addresses that a kernel can hold. The caller frees the items. */
TW_MUST_USE tw_status tw_banked_list_of(tw_device *device, tw_banked_list *out_list, tw_error *err);

/* NULL if no tensor has the address. */
const tw_banked *tw_banked_find(const tw_banked_list *list, bool in_dram, int64_t address);

/* The page that would be at an address of a bank, which may be past the tensor's last; -1 for room
 * that a shard does not use. */
int64_t tw_banked_page_at(const tw_banked *tensor, int64_t bank, int64_t address);

/* Between a run of a bank and `bytes`. What belongs to no page reads as zero and is not stored. */
void tw_banked_copy(const tw_banked *tensor, int64_t bank, int64_t address, int64_t size,
                    uint8_t *bytes, bool stores);

#endif
