/* What each program config asks of its own fields and of the operands. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/matmul/blocking.h"
#include "ttnn/products.h"

#define A "input_tensor_a"
#define B "input_tensor_b"
#define RESULT "memory_config"

static tw_blocking_scheme scheme_of(const tw_fields *config)
{
    if (tw_fields_flag(config, "gather_in0"))
        return TW_BLOCKS_RING;
    if (tw_fields_has(config, "mcast_in0"))
        return tw_fields_flag(config, "mcast_in0") ? TW_BLOCKS_1D_SHARED_A : TW_BLOCKS_1D_SHARED_B;
    if (tw_fields_has(config, "transpose_mcast"))
        return TW_BLOCKS_2D;
    return tw_fields_has(config, "out_subblock_h") ? TW_BLOCKS_REUSE : TW_BLOCKS_DRAM_SHARDED;
}

static tw_status check_sizes(tw_call *call, const tw_fields *config)
{
    /* Far more tiles than any L1 holds, and few enough for sizes not to overflow. */
    const int64_t most = 1 << 20;
    static const char *const names[] = {"per_core_M",    "per_core_N",  "in0_block_w",
                                        "out_block_h",   "out_block_w", "out_subblock_h",
                                        "out_subblock_w"};
    for (size_t i = 0; i < TW_COUNT_OF(names); i++) {
        int64_t size = tw_fields_int(config, names[i]);
        TW_NEED(call, !tw_fields_has(config, names[i]) || (size >= 1 && size <= most),
                "%s is %" PRId64 ", which is not valid; it must be from 1 to %" PRId64, names[i],
                size, most);
    }
    return TW_OK;
}

static tw_status check_blocks(tw_call *call, const tw_fields *config, const tw_blocking *blocking,
                              const tw_product *product)
{
    TW_TRY(tw_need_divisible(call, "Kt, the depth in tiles", product->k, "in0_block_w",
                             blocking->block_k));
    TW_TRY(
        tw_need_divisible(call, "per_core_M", blocking->core_m, "out_block_h", blocking->block_m));
    TW_TRY(
        tw_need_divisible(call, "per_core_N", blocking->core_n, "out_block_w", blocking->block_n));
    if (blocking->scheme == TW_BLOCKS_DRAM_SHARDED)
        return TW_OK;

    int64_t height = tw_fields_int(config, "out_subblock_h");
    int64_t width = tw_fields_int(config, "out_subblock_w");
    TW_TRY(tw_need_divisible(call, "out_block_h", blocking->block_m, "out_subblock_h", height));
    TW_TRY(tw_need_divisible(call, "out_block_w", blocking->block_n, "out_subblock_w", width));
    int64_t registers = tw_dest_tiles(product->compute, tw_product_tile(product));
    TW_NEED(call, height * width <= registers,
            "out_subblock_w %" PRId64 " times out_subblock_h %" PRId64
            " needs to be at most %" PRId64 " to fit in hardware",
            width, height, registers);
    if (!product->result_is_sharded)
        return TW_OK;
    TW_NEED(call, width == blocking->core_n || height == 1,
            "for a sharded result, out_subblock_w must be equal to per_core_N or out_subblock_h "
            "must be equal to 1");
    TW_NEED(call, blocking->block_n == blocking->core_n || blocking->block_m == 1,
            "for a sharded result, out_block_w must be equal to per_core_N or out_block_h must be "
            "equal to 1");
    return TW_OK;
}

static tw_status check_ring_options(tw_call *call, const tw_fields *config,
                                    const tw_blocking *blocking)
{
    tw_core_set hops = tw_fields_cores(config, "hop_cores");
    if (blocking->scheme != TW_BLOCKS_RING) {
        TW_NEED(call, tw_cores_count(&hops) == 0,
                "Hop cores are not supported for any mode besides gather_in0");
        return TW_OK;
    }
    TW_NEED(call, !tw_fields_flag(config, "mcast_in0"),
            "Matmul1D does not support mcast_in0 and gather_in0 at the same time");
    TW_NEED(call, tw_fields_int(config, "num_global_cb_receivers") == 1,
            "Num global CB receivers must be 1 when global CB is not provided");
    return TW_OK;
}

static tw_status check_reuse_split(tw_call *call, const tw_blocking *blocking,
                                   const tw_product *product)
{
    TW_NEED(call, product->bias == TW_DTYPE_NONE,
            "Bias is not supported for MatmulMultiCoreReuseProgramConfig; add it with ttnn.add");
    TW_NEED(
        call, product->b_is_batched || product->batch == 1,
        "Batch broadcasting is not supported for the chosen program config; use a multicast one");
    TW_TRY(tw_need_equal(call, "per_core_N", blocking->core_n, "N in tiles", product->n));
    if (blocking->core_m <= product->m)
        return tw_need_divisible(call, "M in tiles", product->m, "per_core_M", blocking->core_m);
    TW_TRY(tw_need_divisible(call, "per_core_M", blocking->core_m, "M in tiles", product->m));
    return tw_need_divisible(call, "M in tiles, with the batch", product->batch * product->m,
                             "per_core_M", blocking->core_m);
}

static tw_status check_cores(tw_call *call, const tw_blocking *blocking, const tw_product *product)
{
    tw_grid blocks = tw_blocking_blocks(blocking, product), grid = blocking->grid;
    if (blocking->scheme == TW_BLOCKS_REUSE) {
        TW_TRY(check_reuse_split(call, blocking, product));
    } else if (blocking->scheme != TW_BLOCKS_DRAM_SHARDED) {
        TW_NEED(call, !product->b_is_batched || !blocking->fuses_batch,
                "Matmul with fused batch requires input tensors of shapes BCMK*11KN=BCMN; set "
                "fuse_batch=False");
        if (blocking->is_transposed)
            grid = (tw_grid){grid.y, grid.x};
        bool fits = blocking->scheme == TW_BLOCKS_2D ? blocks.x <= grid.x && blocks.y <= grid.y
                                                     : blocks.x * blocks.y <= grid.x * grid.y;
        if (!fits)
            return tw_fail(
                call->err, TW_ERR_CARD_LIMIT,
                "Number of blocks exceeds number of cores: per_core_M and per_core_N make "
                "%" PRId64 " by %" PRId64 " blocks for %" PRId64 " by %" PRId64
                " cores; raise them, or use a larger grid",
                blocks.y, blocks.x, grid.y, grid.x);
    }
    tw_core_set cores = tw_blocking_buffers(blocking, product, &call->device->ledger.card).cores;
    return tw_need_grid(call, "the program config", tw_cores_extent(&cores));
}

static int64_t int_or(const tw_fields *config, const char *name, int64_t fallback)
{
    return tw_fields_has(config, name) ? tw_fields_int(config, name) : fallback;
}

tw_status tw_blocking_read(tw_call *call, const tw_fields *config, const tw_product *product,
                           tw_blocking *out_blocking)
{
    TW_TRY(check_sizes(call, config));
    tw_blocking blocking = {
        .scheme = scheme_of(config),
        .grid = tw_fields_grid(config, "compute_with_storage_grid_size",
                               call->device->ledger.card.grid),
        .is_transposed = tw_fields_flag(config, "transpose_mcast"),
        .fuses_batch = int_or(config, "fuse_batch", true),
        .core_m = tw_fields_int(config, "per_core_M"),
        .core_n = tw_fields_int(config, "per_core_N"),
        .block_k = tw_fields_int(config, "in0_block_w"),
    };
    blocking.block_m = int_or(config, "out_block_h", blocking.core_m);
    blocking.block_n = int_or(config, "out_block_w", blocking.core_n);
    blocking.keeps_partials_apart = tw_fields_flag(config, "untilize_out") &&
                                    blocking.block_n > tw_fields_int(config, "out_subblock_w");
    *out_blocking = blocking;
    TW_TRY(check_ring_options(call, config, &blocking));
    TW_TRY(check_blocks(call, config, &blocking, product));
    if (blocking.scheme == TW_BLOCKS_RING)
        TW_TRY(tw_need_memory_layout(call, A, &product->a->memory, TW_BY_WIDTH));
    return check_cores(call, &blocking, product);
}

/* The shards of the operands */

typedef struct sharding {
    const tw_blocking *blocking;
    const tw_product *product;
    const tw_memory_config *a, *b, *result;
    int64_t a_shard_k, b_shard_n; /* in tiles */
} sharding;

static tw_status need_all_rows(tw_call *call, const sharding *s)
{
    return tw_need_equal(call, "per_core_M", s->blocking->core_m, "M in tiles",
                         tw_blocking_rows(s->blocking, s->product));
}

static tw_status need_whole_depth(tw_call *call, const sharding *s)
{
    return tw_need_equal(call, "the shard width of " A " in tiles", s->a_shard_k, "K in tiles",
                         s->product->k);
}

static tw_status need_one_step(tw_call *call, const sharding *s)
{
    TW_TRY(need_whole_depth(call, s));
    return tw_need_equal(call, "in0_block_w", s->blocking->block_k, "K in tiles", s->product->k);
}

static tw_status need_columns_of_b(tw_call *call, const sharding *s)
{
    return tw_need_equal(call, "per_core_N", s->blocking->core_n,
                         "the shard width of " B " in tiles", s->b_shard_n);
}

static bool have_same_cores(const tw_memory_config *a, const tw_memory_config *b)
{
    tw_memory_config other = *a;
    other.cores = b->cores;
    return tw_memory_equal(a, &other);
}

static tw_status check_reuse(tw_call *call, const sharding *s)
{
    if (tw_memory_is_sharded(s->a))
        TW_TRY(need_one_step(call, s));
    if (!tw_memory_is_sharded(s->b))
        return TW_OK;
    TW_NEED(call,
            !tw_memory_is_sharded(s->a) ||
                (s->a->layout == s->b->layout && s->a->buffer == s->b->buffer &&
                 s->a->column_major == s->b->column_major && have_same_cores(s->a, s->b)),
            "Input tensors A and B must have matching memory layouts, buffer types, shard grids "
            "and orientations");
    TW_TRY(tw_need_divisible(call, "per_core_M", s->blocking->core_m, "M in tiles", s->product->m));
    TW_TRY(need_columns_of_b(call, s));
    return tw_need_divisible(call, "the shard height of " B, s->b->shard_height, "K",
                             s->product->k * TW_TILE_SIZE);
}

static tw_status check_2d(tw_call *call, const sharding *s)
{
    bool is_transposed = s->blocking->is_transposed;
    if (s->a->layout == TW_BLOCK_SHARDED)
        TW_NEED(call, s->a->column_major == is_transposed,
                "Input tensor A must have %s shard orientation for %stranspose MCAST",
                is_transposed ? "COL_MAJOR" : "ROW_MAJOR", is_transposed ? "" : "non-");
    TW_NEED(call,
            !is_transposed || (s->a->layout != TW_HEIGHT_SHARDED && !tw_memory_is_sharded(s->b)),
            "Transpose MCAST not supported with a HEIGHT_SHARDED A, or a sharded B");
    if (s->a->layout == TW_HEIGHT_SHARDED) {
        TW_TRY(need_one_step(call, s));
        TW_NEED(call, tw_cores_extent(&s->a->cores).x == 1,
                "the height shards of " A " must lie in one column of cores");
    }
    if (!tw_memory_is_sharded(s->b))
        return TW_OK;
    TW_NEED(call, tw_cores_extent(&s->b->cores).y == 1,
            "the shards of " B " must lie in one row of cores");
    if (s->b->buffer == TW_DRAM)
        return TW_OK;
    TW_TRY(tw_need_memory_layout(call, A, s->a, TW_BY_PAGE | TW_BY_HEIGHT));
    return need_columns_of_b(call, s);
}

static tw_status check_shared_a(tw_call *call, const sharding *s)
{
    if (tw_memory_is_sharded(s->a) || tw_memory_is_sharded(s->result))
        TW_TRY(need_all_rows(call, s));
    if (!tw_memory_is_sharded(s->b) || s->b->buffer != TW_L1)
        return TW_OK;
    TW_TRY(tw_need_memory_layout(call, B, s->b, TW_BY_PAGE | TW_BY_WIDTH));
    return need_columns_of_b(call, s);
}

static tw_status check_shared_b(tw_call *call, const sharding *s)
{
    if (tw_memory_is_sharded(s->a))
        TW_TRY(need_whole_depth(call, s));
    if (!tw_memory_is_sharded(s->result))
        return TW_OK;
    return tw_need_equal(call, "per_core_N", s->blocking->core_n, "N in tiles", s->product->n);
}

static tw_status check_ring(tw_call *call, const sharding *s)
{
    TW_NEED(call, s->product->bias == TW_DTYPE_NONE, "Bias is not supported when using gather_in0");
    TW_NEED(call, tw_memory_has_shard_spec(s->result),
            "Output shard spec must be provided when using gather_in0");
    if (!tw_memory_is_sharded(s->b))
        TW_NEED(call, s->b->buffer == TW_DRAM && have_same_cores(s->a, s->result),
                "with gather_in0, an interleaved " B
                " must be in DRAM, and the result on the cores of " A);
    else
        TW_NEED(call, s->b->buffer == TW_DRAM || have_same_cores(s->a, s->b),
                "Input tensor A and B must be sharded on the same cores when using gather_in0");
    return check_shared_a(call, s);
}

static tw_status check_dram_sharded(tw_call *call, const sharding *s)
{
    TW_TRY(need_all_rows(call, s));
    TW_NEED(call, s->blocking->core_m == 1,
            "this program config takes an " A " of one tile's height; use a multicast one");
    return tw_need_divisible(call, "K in tiles", s->product->k, "the shard width of " A " in tiles",
                             s->a_shard_k);
}

static const struct {
    int a, b, result; /* the memory layouts that each may have */
    tw_status (*check)(tw_call *call, const sharding *s);
} schemes[] = {
    [TW_BLOCKS_REUSE] = {TW_BY_PAGE | TW_BY_HEIGHT | TW_BY_BLOCK,
                         TW_BY_PAGE | TW_BY_HEIGHT | TW_BY_BLOCK,
                         TW_BY_PAGE | TW_BY_HEIGHT | TW_BY_BLOCK, check_reuse},
    [TW_BLOCKS_2D] = {TW_BY_PAGE | TW_BY_HEIGHT | TW_BY_BLOCK, TW_BY_PAGE | TW_BY_WIDTH,
                      TW_BY_PAGE | TW_BY_BLOCK, check_2d},
    [TW_BLOCKS_1D_SHARED_A] = {TW_BY_PAGE | TW_BY_WIDTH,
                               TW_BY_PAGE | TW_BY_HEIGHT | TW_BY_WIDTH | TW_BY_BLOCK,
                               TW_BY_PAGE | TW_BY_WIDTH, check_shared_a},
    [TW_BLOCKS_1D_SHARED_B] = {TW_BY_PAGE | TW_BY_HEIGHT, TW_BY_PAGE, TW_BY_PAGE | TW_BY_HEIGHT,
                               check_shared_b},
    [TW_BLOCKS_RING] = {TW_BY_WIDTH, TW_BY_PAGE | TW_BY_WIDTH, TW_BY_WIDTH, check_ring},
    [TW_BLOCKS_DRAM_SHARDED] = {TW_BY_WIDTH, TW_BY_WIDTH, TW_BY_WIDTH, check_dram_sharded},
};

/* Upstream's rectangle includes the row and the column after the grid. */
static tw_status check_within_grid(tw_call *call, const char *name, const tw_memory_config *memory,
                                   tw_grid grid)
{
    if (!tw_memory_is_sharded(memory) || memory->buffer == TW_DRAM)
        return TW_OK;
    tw_grid last = tw_cores_bounds(&memory->cores).last;
    TW_NEED(call, last.x <= grid.x && last.y <= grid.y,
            "Tensor shard spec grid must be within config grid, but %s reaches the core (%" PRId64
            ", %" PRId64 ") and the grid is %" PRId64 " by %" PRId64,
            name, last.x, last.y, grid.x, grid.y);
    return TW_OK;
}

static tw_status check_sharded_a(tw_call *call, const sharding *s)
{
    tw_blocking_scheme scheme = s->blocking->scheme;
    TW_NEED(call, s->blocking->fuses_batch,
            "Batch fusion is required when input A is sharded; set fuse_batch=True");
    if (scheme != TW_BLOCKS_REUSE && scheme != TW_BLOCKS_2D)
        TW_TRY(tw_need_row_order(call, A, s->a));
    if (tw_memory_is_sharded(s->result) &&
        !(scheme == TW_BLOCKS_2D && s->a->layout == TW_HEIGHT_SHARDED)) {
        TW_TRY(tw_need_memory_layout(call, RESULT, s->result, TW_BY_PAGE | 1 << s->a->layout));
        TW_NEED(call, s->a->buffer == s->result->buffer,
                "Input A and output buffer types must match");
    }
    TW_TRY(tw_need_equal(call, "per_core_M", s->blocking->core_m,
                         "the shard height of " A " in tiles",
                         s->a->shard_height / tw_product_tile(s->product).height));
    if (scheme == TW_BLOCKS_RING)
        return TW_OK;
    return tw_need_divisible(call, "the shard width of " A " in tiles", s->a_shard_k, "in0_block_w",
                             s->blocking->block_k);
}

tw_status tw_blocking_check_shards(tw_call *call, const tw_blocking *blocking,
                                   const tw_product *product, const tw_memory_config *result)
{
    tw_blocking_scheme scheme = blocking->scheme;
    sharding s = {blocking, product, &product->a->memory, &product->b->memory, result};
    s.a_shard_k = s.a->shard_width / TW_TILE_SIZE;
    s.b_shard_n = s.b->shard_width / tw_product_tile(product).width;
    TW_TRY(tw_need_memory_layout(call, A, s.a, schemes[scheme].a));
    TW_TRY(tw_need_memory_layout(call, B, s.b, schemes[scheme].b));
    TW_TRY(tw_need_memory_layout(call, RESULT, result, schemes[scheme].result));
    if (scheme == TW_BLOCKS_2D || scheme == TW_BLOCKS_1D_SHARED_A ||
        scheme == TW_BLOCKS_1D_SHARED_B) {
        TW_TRY(check_within_grid(call, A, s.a, blocking->grid));
        TW_TRY(check_within_grid(call, B, s.b, blocking->grid));
    }
    if (tw_memory_is_sharded(s.a))
        TW_TRY(check_sharded_a(call, &s));
    return schemes[scheme].check(call, &s);
}
