#include "ttnn/matmul/blocking.h"

#include <inttypes.h>

#include "base/numbers.h"

/* Tile rows that the cores share out at once. */
static int64_t rows_of(const tw_blocking *blocking, const tw_product *product)
{
    return blocking->fuses_batch ? product->batch * product->m : product->m;
}

/* Blocks of one core each, across (x) and down (y) the result. */
static tw_grid blocks_of(const tw_blocking *blocking, const tw_product *product)
{
    return (tw_grid){tw_div_up(product->n, blocking->core_n),
                     tw_div_up(rows_of(blocking, product), blocking->core_m)};
}

static tw_core_set cores_of(const tw_blocking *blocking, const tw_product *product)
{
    tw_grid blocks = blocks_of(blocking, product);
    if (blocking->scheme != TW_BLOCKS_2D)
        return tw_cores_first(blocks.x * blocks.y, blocking->grid);
    return tw_cores_of_grid(blocking->is_transposed ? (tw_grid){blocks.y, blocks.x} : blocks);
}

tw_memory_config tw_blocking_shards(const tw_blocking *blocking, const tw_product *product)
{
    static const tw_memory_layout layouts[] = {
        [TW_BLOCKS_REUSE] = TW_HEIGHT_SHARDED,       [TW_BLOCKS_2D] = TW_BLOCK_SHARDED,
        [TW_BLOCKS_1D_SHARED_A] = TW_WIDTH_SHARDED,  [TW_BLOCKS_1D_SHARED_B] = TW_HEIGHT_SHARDED,
        [TW_BLOCKS_DRAM_SHARDED] = TW_WIDTH_SHARDED,
    };
    return (tw_memory_config){.layout = layouts[blocking->scheme],
                              .buffer = TW_L1,
                              .cores = cores_of(blocking, product),
                              .shard_height = blocking->core_m * TW_TILE_SIZE,
                              .shard_width = blocking->core_n * TW_TILE_SIZE,
                              .column_major = blocking->is_transposed};
}

static bool is_sharded_in_l1(const tw_spec *spec)
{
    return tw_memory_is_sharded(&spec->memory) && spec->memory.buffer == TW_L1;
}

/* Tiles of each circular buffer that takes room. */
typedef struct tile_counts {
    int64_t a, b, result, bias;
    bool accumulates_in_l1;
} tile_counts;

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
    case TW_BLOCKS_DRAM_SHARDED:
        w = tw_div_up(product->n, card->dram_banks);
        tiles = (tile_counts){depth * h * k, (depth == 2 ? 3 : 1) * w * k, h * w, w, steps > 1};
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
    bool partials_share =
        partials == product->result && (!writes_to_shards || blocking->block_m == blocking->core_m);

    tw_circular_buffers buffers = {
        .cores = cores_of(blocking, product),
        .cure = "use smaller blocks (in0_block_w, out_block_h, out_block_w), more cores, or no "
                "program_config",
    };
    tw_circular_buffers_add(&buffers, "in0", tiles.a * tw_full_tile_bytes(product->a->dtype));
    tw_circular_buffers_add(&buffers, "in1", tiles.b * tw_full_tile_bytes(product->b->dtype));
    if (!writes_to_shards)
        tw_circular_buffers_add(&buffers, "out",
                                tiles.result * tw_full_tile_bytes(product->result));
    if (!partials_share)
        tw_circular_buffers_add(&buffers, "partials", tiles.result * tw_full_tile_bytes(partials));
    if (product->bias != TW_DTYPE_NONE)
        tw_circular_buffers_add(&buffers, "bias", tiles.bias * tw_full_tile_bytes(product->bias));
    return buffers;
}

static int64_t divisor_at_most(int64_t number, int64_t limit)
{
    int64_t divisor = tw_min(number, limit);
    while (number % divisor)
        divisor--;
    return divisor;
}

tw_blocking tw_blocking_choose(const tw_product *product, const tw_card *card, tw_grid grid,
                               tw_memory_layout result, int64_t room)
{
    enum {
        LARGEST_BLOCK = 16,
        LONGEST_STEP = 4
    };
    tw_blocking blocking = {.scheme = TW_BLOCKS_2D,
                            .grid = grid,
                            .fuses_batch = !product->b_is_batched || result != TW_INTERLEAVED};
    tw_grid cores = grid;
    if (result == TW_HEIGHT_SHARDED) {
        blocking.scheme = TW_BLOCKS_1D_SHARED_B;
        cores = (tw_grid){1, grid.x * grid.y};
    } else if (result == TW_WIDTH_SHARDED) {
        blocking.scheme = TW_BLOCKS_1D_SHARED_A;
        cores = (tw_grid){grid.x * grid.y, 1};
    }
    blocking.core_m = tw_div_up(rows_of(&blocking, product), cores.y);
    blocking.core_n = tw_div_up(product->n, cores.x);

    for (int64_t limit = LARGEST_BLOCK; limit >= 1; limit /= 2) {
        blocking.block_m = divisor_at_most(blocking.core_m, limit);
        blocking.block_n = divisor_at_most(blocking.core_n, limit);
        blocking.block_k = divisor_at_most(product->k, tw_min(limit, LONGEST_STEP));
        if (blocking.scheme == TW_BLOCKS_1D_SHARED_B && is_sharded_in_l1(product->a))
            blocking.block_k = product->k;
        tw_circular_buffers buffers = tw_blocking_buffers(&blocking, product, card);
        if (tw_circular_buffers_bytes(&buffers, card) <= room)
            break;
    }
    return blocking;
}

tw_status tw_blocking_charge_default(tw_call *call, const tw_product *product, tw_grid grid,
                                     tw_memory_layout result)
{
    const tw_ledger *ledger = &call->device->ledger;
    tw_blocking blocking =
        tw_blocking_choose(product, &ledger->card, grid, result, tw_ledger_circular_room(ledger));
    tw_circular_buffers buffers = tw_blocking_buffers(&blocking, product, &ledger->card);
    return tw_call_estimate(call, TW_EVENT_CIRCULAR_BUFFERS, TW_L1,
                            tw_circular_buffers_bytes(&buffers, &ledger->card));
}

static tw_blocking_scheme scheme_of(const tw_fields *config)
{
    if (tw_fields_has(config, "mcast_in0"))
        return tw_fields_flag(config, "mcast_in0") ? TW_BLOCKS_1D_SHARED_A : TW_BLOCKS_1D_SHARED_B;
    if (tw_fields_has(config, "transpose_mcast"))
        return TW_BLOCKS_2D;
    return tw_fields_has(config, "out_subblock_h") ? TW_BLOCKS_REUSE : TW_BLOCKS_DRAM_SHARDED;
}

static tw_status check_divides(tw_call *call, const char *part_name, int64_t part,
                               const char *whole_name, int64_t whole)
{
    /* Far more tiles than any L1 holds, and few enough for sizes not to overflow. */
    const int64_t most = 1 << 20;
    if (part < 1 || part > most)
        return tw_refuse(call, "%s is %" PRId64 "; it must be from 1 to %" PRId64, part_name, part,
                         most);
    if (whole % part)
        return tw_refuse(call, "%s (%" PRId64 ") must be divisible by %s (%" PRId64 ")", whole_name,
                         whole, part_name, part);
    return TW_OK;
}

static tw_status check_blocks(tw_call *call, const tw_fields *config, const tw_blocking *blocking,
                              const tw_product *product)
{
    TW_TRY(check_divides(call, "per_core_M", blocking->core_m, "", 0));
    TW_TRY(check_divides(call, "per_core_N", blocking->core_n, "", 0));
    TW_TRY(check_divides(call, "in0_block_w", blocking->block_k, "K in tiles", product->k));
    TW_TRY(check_divides(call, "out_block_h", blocking->block_m, "per_core_M", blocking->core_m));
    TW_TRY(check_divides(call, "out_block_w", blocking->block_n, "per_core_N", blocking->core_n));
    if (blocking->scheme == TW_BLOCKS_DRAM_SHARDED)
        return TW_OK;

    int64_t height = tw_fields_int(config, "out_subblock_h");
    int64_t width = tw_fields_int(config, "out_subblock_w");
    TW_TRY(check_divides(call, "out_subblock_h", height, "out_block_h", blocking->block_m));
    TW_TRY(check_divides(call, "out_subblock_w", width, "out_block_w", blocking->block_n));
    int registers = (product->compute.full_dest ? 16 : 8) / (product->compute.float32_dest ? 2 : 1);
    if (height * width > registers)
        return tw_refuse(call,
                         "out_subblock_w %" PRId64 " times out_subblock_h %" PRId64
                         " needs to be at most %d to fit in hardware",
                         width, height, registers);
    return TW_OK;
}

static tw_status check_cores(tw_call *call, const tw_blocking *blocking, const tw_product *product)
{
    if (blocking->scheme == TW_BLOCKS_REUSE) {
        if (blocking->core_n != product->n)
            return tw_refuse(call, "per_core_N (%" PRId64 ") must equal N in tiles (%" PRId64 ")",
                             blocking->core_n, product->n);
        return check_divides(call, "per_core_M", blocking->core_m, "M in tiles, with the batch,",
                             rows_of(blocking, product));
    }
    if (product->b_is_batched && blocking->fuses_batch)
        return tw_refuse(call, "Matmul with fused batch requires input tensors of shapes "
                               "BCMK*11KN=BCMN; set fuse_batch=False");

    tw_grid blocks = blocks_of(blocking, product), grid = blocking->grid;
    if (blocking->is_transposed)
        grid = (tw_grid){grid.y, grid.x};
    bool fits = blocking->scheme == TW_BLOCKS_2D ? blocks.x <= grid.x && blocks.y <= grid.y
                                                 : blocks.x * blocks.y <= grid.x * grid.y;
    if (fits)
        return TW_OK;
    return tw_fail(call->err, TW_ERR_CARD_LIMIT,
                   "Number of blocks exceeds number of cores: per_core_M and per_core_N make "
                   "%" PRId64 " by %" PRId64 " blocks for %" PRId64 " by %" PRId64
                   " cores; raise them, or use a larger grid",
                   blocks.y, blocks.x, grid.y, grid.x);
}

static tw_status check_sharded_input(tw_call *call, const tw_blocking *blocking,
                                     const tw_product *product)
{
    const tw_memory_config *memory = &product->a->memory;
    if (!tw_memory_is_sharded(memory)) {
        if (blocking->scheme == TW_BLOCKS_DRAM_SHARDED)
            return tw_refuse(call, "this program config needs input_tensor_a WIDTH_SHARDED");
        return TW_OK;
    }
    tw_memory_layout wanted = tw_blocking_shards(blocking, product).layout;
    bool takes_either = blocking->scheme == TW_BLOCKS_2D || blocking->scheme == TW_BLOCKS_REUSE;
    if (takes_either ? memory->layout == TW_WIDTH_SHARDED : memory->layout != wanted)
        return tw_refuse(call, "input_tensor_a is %s, but this program config needs it %s",
                         tw_memory_layout_names[memory->layout], tw_memory_layout_names[wanted]);
    if (memory->shard_height != blocking->core_m * TW_TILE_SIZE)
        return tw_refuse(call,
                         "per_core_M (%" PRId64 ") must equal the shard height of input_tensor_a "
                         "in tiles (%" PRId64 ")",
                         blocking->core_m, memory->shard_height / TW_TILE_SIZE);
    return check_divides(call, "in0_block_w", blocking->block_k,
                         "the shard width of input_tensor_a in tiles",
                         memory->shard_width / TW_TILE_SIZE);
}

static int64_t int_or(const tw_fields *config, const char *name, int64_t fallback)
{
    return tw_fields_has(config, name) ? tw_fields_int(config, name) : fallback;
}

tw_status tw_blocking_read(tw_call *call, const tw_fields *config, const tw_product *product,
                           tw_blocking *out_blocking)
{
    tw_grid all = call->device->ledger.card.grid;
    tw_blocking blocking = {
        .scheme = scheme_of(config),
        .grid = tw_fields_grid(config, "compute_with_storage_grid_size", all),
        .is_transposed = tw_fields_flag(config, "transpose_mcast"),
        .fuses_batch = int_or(config, "fuse_batch", true),
        .core_m = tw_fields_int(config, "per_core_M"),
        .core_n = tw_fields_int(config, "per_core_N"),
        .block_k = tw_fields_int(config, "in0_block_w"),
    };
    blocking.block_m = int_or(config, "out_block_h", blocking.core_m);
    blocking.block_n = int_or(config, "out_block_w", blocking.core_n);
    TW_TRY(check_blocks(call, config, &blocking, product));
    TW_TRY(check_cores(call, &blocking, product));

    tw_core_set cores = cores_of(&blocking, product);
    tw_grid used = tw_cores_extent(&cores);
    if (used.x > all.x || used.y > all.y)
        return tw_fail(call->err, TW_ERR_CARD_LIMIT,
                       "the program config uses %" PRId64 " by %" PRId64 " cores, but the grid of "
                       "the %s is %" PRId64 " by %" PRId64,
                       used.x, used.y, call->device->ledger.card.name, all.x, all.y);
    *out_blocking = blocking;
    return check_sharded_input(call, &blocking, product);
}
