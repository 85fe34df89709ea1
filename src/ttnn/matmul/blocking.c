#include "ttnn/matmul/blocking.h"

#include "base/numbers.h"
#include "ttnn/products.h"

tw_grid tw_blocking_blocks(const tw_blocking *blocking, const tw_product *product)
{
    return (tw_grid){tw_div_up(product->n, blocking->core_n),
                     tw_div_up(tw_blocking_rows(blocking, product), blocking->core_m)};
}

static tw_core_set cores_of(const tw_blocking *blocking, const tw_product *product)
{
    tw_grid blocks = tw_blocking_blocks(blocking, product), grid = blocking->grid;
    if (blocking->scheme == TW_BLOCKS_RING)
        return product->a->memory.cores;
    if (blocking->scheme != TW_BLOCKS_2D)
        return tw_cores_first(tw_min(blocks.x * blocks.y, grid.x * grid.y), grid);
    if (blocking->is_transposed)
        blocks = (tw_grid){blocks.y, blocks.x};
    return tw_cores_of_grid(
        (tw_grid){tw_min(blocks.x, TW_MAX_GRID), tw_min(blocks.y, TW_MAX_GRID)});
}

tw_status tw_blocking_shard(tw_call *call, const tw_blocking *blocking, const tw_product *product,
                            tw_memory_config *memory)
{
    if (!tw_memory_is_sharded(memory) || blocking->scheme == TW_BLOCKS_RING)
        return TW_OK;
    tw_tile tile = tw_product_tile(product);
    *memory = (tw_memory_config){.layout = memory->layout,
                                 .buffer = memory->buffer,
                                 .cores = cores_of(blocking, product),
                                 .shard_height = blocking->core_m * tile.height,
                                 .shard_width = blocking->core_n * tile.width,
                                 .column_major = blocking->is_transposed};
    if (blocking->scheme == TW_BLOCKS_2D)
        return TW_OK;
    if (blocking->scheme == TW_BLOCKS_REUSE) {
        const tw_spec *leader = tw_memory_is_sharded(&product->a->memory) ? product->a : product->b;
        memory->column_major =
            !tw_memory_is_sharded(&leader->memory) || leader->memory.column_major;
    }
    tw_grid blocks = tw_blocking_blocks(blocking, product);
    return tw_take_cores(call, tw_cores_of_grid(blocking->grid), 0, blocks.x * blocks.y,
                         memory->column_major, &memory->cores);
}

static bool is_sharded_in_l1(const tw_spec *spec)
{
    return tw_memory_is_sharded(&spec->memory) && spec->memory.buffer == TW_L1;
}

static bool multicasts_shards(const tw_blocking *blocking, const tw_spec *a)
{
    if (blocking->scheme == TW_BLOCKS_2D)
        return a->memory.layout == TW_BLOCK_SHARDED;
    return blocking->scheme == TW_BLOCKS_1D_SHARED_A && tw_memory_is_sharded(&a->memory);
}

/* Tiles of each circular buffer that takes room. */
typedef struct tile_counts {
    int64_t a, b, result, bias;
    bool accumulates_in_l1;
} tile_counts;

/* A bank's columns, padded if that makes fewer subblocks of them. */
static int64_t pad_to_subblocks(int64_t columns, tw_compute_config compute)
{
    int64_t widest = compute.float32_dest ? 4 : 8, exact = widest;
    while (columns % exact)
        exact--;
    int64_t fewest = tw_div_up(columns, widest);
    return fewest < columns / exact ? tw_round_up(columns, fewest) : columns;
}

static tile_counts count_tiles(const tw_blocking *blocking, const tw_product *product,
                               const tw_card *card)
{
    int64_t h = blocking->block_m, w = blocking->block_n, k = blocking->block_k;
    int64_t steps = tw_div_up(product->k, k);
    int64_t depth = (blocking->fuses_batch ? 1 : product->batch) * steps > 1 ? 2 : 1;
    bool a_is_sharded = is_sharded_in_l1(product->a);
    bool has_bias = product->bias != TW_DTYPE_NONE;
    tile_counts tiles = {depth * h * k, depth * w * k, h * w, w, steps > (has_bias ? 1 : 2)};

    switch (blocking->scheme) {
    case TW_BLOCKS_REUSE:
        tiles = (tile_counts){a_is_sharded ? 0 : 2 * tw_min(h, product->m) * k, 2 * w * k, h * w, 0,
                              steps > 2};
        break;
    case TW_BLOCKS_2D:
        if (a_is_sharded && product->a->memory.layout == TW_HEIGHT_SHARDED)
            tiles.a = 0;
        break;
    case TW_BLOCKS_1D_SHARED_A:
        tiles.accumulates_in_l1 = steps > 1;
        break;
    case TW_BLOCKS_1D_SHARED_B:
        if (a_is_sharded)
            tiles.a = steps > 1 ? blocking->core_m * product->k : 0;
        break;
    case TW_BLOCKS_RING:
        k = product->a->memory.shard_width / TW_TILE_SIZE;
        steps = tw_cores_count(&product->a->memory.cores);
        tiles = (tile_counts){(steps - 1) * h * k, 2 * w * k, h * w, 0, steps > 1};
        break;
    case TW_BLOCKS_DRAM_SHARDED:
        w = tw_div_up(product->n, card->dram_banks);
        tiles = (tile_counts){depth * h * k, (depth == 2 ? 3 : 1) * w * k,
                              h * pad_to_subblocks(w, product->compute), w, steps > 1};
        break;
    }
    if (is_sharded_in_l1(product->b))
        tiles.b = 0;
    return tiles;
}

tw_circular_buffers tw_blocking_buffers(const tw_blocking *blocking, const tw_product *product,
                                        const tw_card *card)
{
    tile_counts tiles = count_tiles(blocking, product, card);
    bool is_dram_sharded = blocking->scheme == TW_BLOCKS_DRAM_SHARDED;
    tw_dtype partials = product->result;
    if (product->compute.float32_dest && !is_dram_sharded)
        partials = TW_FLOAT32;
    else if (is_dram_sharded || (product->compute.accumulates_in_l1 && tiles.accumulates_in_l1))
        partials = TW_BFLOAT16;
    bool writes_to_shards = product->result_is_sharded && !is_dram_sharded;
    bool partials_share = partials == product->result && !blocking->keeps_partials_apart &&
                          (!writes_to_shards || blocking->block_m == blocking->core_m);

    tw_circular_buffers buffers = {
        .cores = cores_of(blocking, product),
        .cure = "use smaller blocks (in0_block_w, out_block_h, out_block_w), more cores, or no "
                "program_config",
    };
    tw_tile tile = tw_product_tile(product);
    tw_circular_buffers_add(&buffers, "in0",
                            tiles.a * tw_tile_bytes(product->a->dtype, tw_tile_of(product->a)));
    tw_circular_buffers_add(&buffers, "in1",
                            tiles.b * tw_tile_bytes(product->b->dtype, tw_tile_of(product->b)));
    if (multicasts_shards(blocking, product->a))
        tw_circular_buffers_add(&buffers, "scratch", 64);
    if (!writes_to_shards)
        tw_circular_buffers_add(&buffers, "out",
                                tiles.result * tw_tile_bytes(product->result, tile));
    if (!partials_share)
        tw_circular_buffers_add(&buffers, "partials", tiles.result * tw_tile_bytes(partials, tile));
    if (product->bias != TW_DTYPE_NONE)
        tw_circular_buffers_add(&buffers, "bias", tiles.bias * tw_tile_bytes(product->bias, tile));
    return buffers;
}

tw_status tw_blocking_estimate(tw_call *call, const tw_blocking *blocking,
                               const tw_product *product)
{
    const tw_card *card = &call->device->ledger.card;
    tw_circular_buffers buffers = tw_blocking_buffers(blocking, product, card);
    return tw_call_estimate_program(call, &buffers);
}
