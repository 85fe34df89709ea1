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

/* One for each class of program config, and three for the 1D class. */
typedef enum tw_blocking_scheme {
    TW_BLOCKS_REUSE,
    TW_BLOCKS_2D,
    TW_BLOCKS_1D_SHARED_A, /* mcast_in0: the cores split the columns */
    TW_BLOCKS_1D_SHARED_B,
    TW_BLOCKS_RING, /* gather_in0: as the shards of A go round */
    TW_BLOCKS_DRAM_SHARDED,
} tw_blocking_scheme;

/* Sizes count tiles. */
typedef struct tw_blocking {
    tw_blocking_scheme scheme;
    tw_grid grid;
    bool is_transposed, fuses_batch;
    int64_t core_m, core_n;
    int64_t block_m, block_n, block_k;
    bool keeps_partials_apart; /* as a row-major result of several subblocks needs */
} tw_blocking;

static inline tw_tile tw_tile_of(const tw_spec *spec)
{
    return (tw_tile){spec->tile_height ? spec->tile_height : 32,
                     spec->tile_width ? spec->tile_width : 32};
}

/* Rows of A by columns of B. */
static inline tw_tile tw_product_tile(const tw_product *product)
{
    return (tw_tile){tw_tile_of(product->a).height, tw_tile_of(product->b).width};
}

/* Tile rows that the cores share out at once. */
static inline int64_t tw_blocking_rows(const tw_blocking *blocking, const tw_product *product)
{
    return blocking->fuses_batch ? product->batch * product->m : product->m;
}

/* blocking.c */

/* Blocks of one core each, across (x) and down (y) the result. */
tw_grid tw_blocking_blocks(const tw_blocking *blocking, const tw_product *product);

/* Gives a sharded `memory` the shards that the cores produce. */
TW_MUST_USE tw_status tw_blocking_shard(tw_call *call, const tw_blocking *blocking,
                                        const tw_product *product, tw_memory_config *memory);

tw_circular_buffers tw_blocking_buffers(const tw_blocking *blocking, const tw_product *product,
                                        const tw_card *card);
TW_MUST_USE tw_status tw_blocking_estimate(tw_call *call, const tw_blocking *blocking,
                                           const tw_product *product);

/* program_config.c: these refuse what upstream does. */

TW_MUST_USE tw_status tw_blocking_read(tw_call *call, const tw_fields *config,
                                       const tw_product *product, tw_blocking *out_blocking);
TW_MUST_USE tw_status tw_blocking_check_shards(tw_call *call, const tw_blocking *blocking,
                                               const tw_product *product,
                                               const tw_memory_config *result);

/* defaults.c: for calls without a program config */

/* An even split over `grid` that gives shards of the layout `result`. It has no blocks yet. */
tw_blocking tw_blocking_split(const tw_product *product, tw_grid grid, tw_memory_layout result);

/* The split that upstream takes if A is sharded or the caller gives a grid, which may be NULL. */
tw_blocking tw_blocking_infer(const tw_product *product, const tw_card *card, const tw_grid *grid);

/* Chooses blocks small enough for the L1 that is free, if any are. */
void tw_blocking_fit(tw_blocking *blocking, const tw_product *product, const tw_ledger *ledger);

/* Splits, fits and charges the estimate. */
TW_MUST_USE tw_status tw_blocking_charge_default(tw_call *call, const tw_product *product,
                                                 tw_grid grid, tw_memory_layout result);

#endif
