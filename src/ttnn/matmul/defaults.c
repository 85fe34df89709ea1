/* Blockings for calls without a program config. The split decides the shards of the result, so it
 * is upstream's wherever the caller has said anything about cores. The blocks are our own. */
#include "base/numbers.h"
#include "ttnn/matmul/blocking.h"

static tw_blocking split_evenly(const tw_product *product, tw_blocking blocking)
{
    tw_grid grid = blocking.grid, cores = blocking.is_transposed ? (tw_grid){grid.y, grid.x} : grid;
    if (blocking.scheme == TW_BLOCKS_1D_SHARED_B)
        cores = (tw_grid){1, grid.x * grid.y};
    else if (blocking.scheme == TW_BLOCKS_1D_SHARED_A)
        cores = (tw_grid){grid.x * grid.y, 1};
    blocking.core_m = tw_div_up(tw_blocking_rows(&blocking, product), cores.y);
    blocking.core_n = tw_div_up(product->n, cores.x);
    return blocking;
}

static tw_blocking_scheme scheme_for(tw_memory_layout layout)
{
    if (layout == TW_HEIGHT_SHARDED)
        return TW_BLOCKS_1D_SHARED_B;
    return layout == TW_WIDTH_SHARDED ? TW_BLOCKS_1D_SHARED_A : TW_BLOCKS_2D;
}

tw_blocking tw_blocking_split(const tw_product *product, tw_grid grid, tw_memory_layout result)
{
    return split_evenly(
        product, (tw_blocking){scheme_for(result), grid,
                               .fuses_batch = !product->b_is_batched || result != TW_INTERLEAVED});
}

static bool is_narrow(const tw_product *product)
{
    enum {
        LARGEST_RATIO = 8
    };
    int64_t rows = product->batch * product->m;
    return tw_max(rows, product->n) / tw_min(rows, product->n) > LARGEST_RATIO ||
           tw_min(product->m, tw_min(product->k, product->n)) == 1;
}

tw_blocking tw_blocking_infer(const tw_product *product, const tw_card *card, const tw_grid *grid)
{
    const tw_memory_config *a = &product->a->memory;
    bool is_sharded = tw_memory_is_sharded(a), is_block = a->layout == TW_BLOCK_SHARDED;
    int64_t shard_m = tw_max(a->shard_height / tw_product_tile(product).height, 1);
    tw_blocking blocking = {scheme_for(a->layout), grid ? *grid : tw_cores_extent(&a->cores),
                            .is_transposed = is_block && a->column_major, .fuses_batch = true};
    if (product->b_is_batched)
        return (tw_blocking){TW_BLOCKS_REUSE, blocking.grid, .fuses_batch = true,
                             .core_m = is_sharded ? shard_m : product->m, .core_n = product->n};

    /* The cores of A lead, unless they are a single one or blocks in a single line. */
    tw_grid extent = blocking.grid;
    bool follows_a =
        !grid && (is_block ? tw_min(extent.x, extent.y) : tw_max(extent.x, extent.y)) > 1;
    if (!grid && !follows_a)
        blocking.grid = card->grid;
    if (!is_sharded && is_narrow(product))
        blocking.scheme = product->batch * product->m > product->n ? TW_BLOCKS_1D_SHARED_B
                                                                   : TW_BLOCKS_1D_SHARED_A;
    blocking = split_evenly(product, blocking);
    if (follows_a && a->layout == TW_WIDTH_SHARDED)
        blocking.core_n = tw_div_up(product->n, tw_cores_count(&a->cores));
    if (follows_a ? a->layout == TW_HEIGHT_SHARDED : is_block)
        blocking.core_m = shard_m;
    if (!follows_a && is_block)
        blocking.core_n = tw_max(product->n * (a->shard_width / TW_TILE_SIZE) / product->k, 1);
    return blocking;
}

/* The largest that divides both numbers. */
static int64_t divisor_at_most(int64_t number, int64_t other, int64_t limit)
{
    int64_t divisor = tw_min(number, limit);
    while (number % divisor || other % divisor)
        divisor--;
    return divisor;
}

void tw_blocking_fit(tw_blocking *blocking, const tw_product *product, const tw_ledger *ledger)
{
    enum {
        LARGEST_BLOCK = 16,
        LONGEST_STEP = 4
    };
    int64_t shard_k = product->a->memory.shard_width / TW_TILE_SIZE;
    bool holds_rows =
        tw_memory_is_sharded(&product->a->memory) &&
        (blocking->scheme == TW_BLOCKS_1D_SHARED_B || blocking->scheme == TW_BLOCKS_REUSE);
    for (int64_t limit = LARGEST_BLOCK; limit >= 1; limit /= 2) {
        blocking->block_m = divisor_at_most(blocking->core_m, 0, limit);
        blocking->block_n = divisor_at_most(blocking->core_n, 0, limit);
        blocking->block_k = holds_rows
                                ? product->k
                                : divisor_at_most(product->k, shard_k, tw_min(limit, LONGEST_STEP));
        tw_circular_buffers buffers = tw_blocking_buffers(blocking, product, &ledger->card);
        if (tw_circular_buffers_bytes(&buffers, &ledger->card) <= tw_ledger_circular_room(ledger))
            break;
    }
}

tw_status tw_blocking_charge_default(tw_call *call, const tw_product *product, tw_grid grid,
                                     tw_memory_layout result)
{
    tw_blocking blocking = tw_blocking_split(product, grid, result);
    tw_blocking_fit(&blocking, product, &call->device->ledger);
    return tw_blocking_estimate(call, &blocking, product);
}
