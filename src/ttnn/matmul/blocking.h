/* How a product is cut into blocks for the cores, and the circular buffers that follow. */
#ifndef TW_TTNN_BLOCKING_H
#define TW_TTNN_BLOCKING_H

#include "ttnn/call.h"

/* Sizes count tiles: `batch` times [m, k] by [k, n]. */
typedef struct tw_product {
    int64_t batch, m, k, n;
    bool b_is_batched;
    const tw_spec *a, *b;
    tw_dtype bias; /* TW_DTYPE_NONE without one */
    tw_dtype result;
    bool result_is_sharded;
    tw_compute_config compute;
} tw_product;

/* One for each class of program config, and two for the 1D class. */
typedef enum tw_blocking_scheme {
    TW_BLOCKS_REUSE,
    TW_BLOCKS_2D,
    TW_BLOCKS_1D_SHARED_A, /* mcast_in0: the cores split the columns */
    TW_BLOCKS_1D_SHARED_B,
    TW_BLOCKS_DRAM_SHARDED,
} tw_blocking_scheme;

/* Sizes count tiles. */
typedef struct tw_blocking {
    tw_blocking_scheme scheme;
    tw_grid grid;
    bool is_transposed, fuses_batch;
    int64_t core_m, core_n;
    int64_t block_m, block_n, block_k;
} tw_blocking;

/* Reads a program config, and refuses what upstream does. */
TW_MUST_USE tw_status tw_blocking_read(tw_call *call, const tw_fields *config,
                                       const tw_product *product, tw_blocking *out_blocking);

/* Our own choice for a call without a program config, with blocks small enough for `room` bytes
 * if any are. A sharded `result` decides how the cores split the product. */
tw_blocking tw_blocking_choose(const tw_product *product, const tw_card *card, tw_grid grid,
                               tw_memory_layout result, int64_t room);

/* The shards that the cores produce. */
tw_memory_config tw_blocking_shards(const tw_blocking *blocking, const tw_product *product);

tw_circular_buffers tw_blocking_buffers(const tw_blocking *blocking, const tw_product *product,
                                        const tw_card *card);

/* Charges the estimate for a product that leaves its blocking to us. */
TW_MUST_USE tw_status tw_blocking_charge_default(tw_call *call, const tw_product *product,
                                                 tw_grid grid, tw_memory_layout result);

#endif
