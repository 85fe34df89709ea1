/* Caches of keys and values, [users or pages, heads, rows, head dim], written in place. Every
 * index is checked before the first write. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/products.h"

/* As an index or a page, it leaves the cache alone. */
#define SKIPPED (-1)

typedef struct writing {
    tw_operand cache, input;
} writing;

static tw_status read_pair(tw_call *call, size_t first, int cache_dtypes, int input_dtypes,
                           writing *job)
{
    const tw_param *params = &call->args.schema->params[first];
    TW_TRY(tw_read_tiles(call, params[0].name, 4, cache_dtypes, &job->cache));
    TW_TRY(tw_read_operand(call, params[1].name, 4, input_dtypes, &job->input));
    TW_TRY(tw_need_memory_layout(call, job->cache.name, &job->cache.spec->memory, TW_BY_PAGE));
    TW_NEED(call, job->input.view.shape.dims[0] == 1,
            "Dim 0 of input tensor must be 1, but it is %s",
            tw_shape_text(&job->input.view.shape).text);
    return tw_need_equal(call, "the padded width of the input", job->input.padded.shape.dims[3],
                         "that of the cache", job->cache.padded.shape.dims[3]);
}

/* A card needs a few rows of tiles. After a dry run the cache has no values. */
static tw_status charge(tw_call *call, const writing *job)
{
    tw_tensor *cache;
    TW_TRY(tw_call_output(call, job->cache.name, job->cache.spec, &cache));
    int64_t tiles = 2 * job->cache.padded.shape.dims[3] / TW_TILE_SIZE;
    return tw_call_estimate(call, TW_EVENT_CIRCULAR_BUFFERS, TW_L1,
                            tiles * tw_full_tile_bytes(cache->spec.dtype));
}

/* `source` is [1, heads, rows, head dim]. */
static tw_status write_rows(tw_call *call, const writing *job, const tw_view *source, int64_t item,
                            int64_t row)
{
    tw_view target = job->cache.padded;
    target.offset += item * target.strides[0] + row * target.strides[2];
    target.shape = source->shape;
    return tw_call_copy_view(call, source, &target);
}

static tw_status need_index(tw_call *call, const char *name, int64_t index, int64_t count)
{
    TW_NEED(call, index >= 0 && index < count,
            "%s is %" PRId64 ", but it must be from 0 to %" PRId64, name, index, count - 1);
    return TW_OK;
}

static tw_status read_by_heads(tw_call *call, writing *job)
{
    TW_TRY(read_pair(call, 0, TW_TAKES_WIDE_FLOATS, TW_TAKES_WIDE_FLOATS, job));
    TW_TRY(tw_call_need_tiles(call, job->input.tensor, job->input.name));
    if (tw_memory_is_sharded(&job->input.spec->memory))
        TW_TRY(tw_need_whole_rows(call, job->input.name, job->input.spec));
    return tw_need_equal(call, "the heads of the input", job->input.view.shape.dims[1],
                         "those of the cache", job->cache.view.shape.dims[1]);
}

static tw_status fill_cache(tw_call *call)
{
    writing job;
    TW_TRY(read_by_heads(call, &job));
    const int64_t *input = job.input.padded.shape.dims, *cache = job.cache.padded.shape.dims;
    const tw_memory_config *memory = &job.input.spec->memory;
    tw_grid grid = call->device->ledger.card.grid;
    TW_NEED(call, job.input.spec->dtype == job.cache.spec->dtype,
            "Input and cache tensors must have same dtype; cast the input with ttnn.typecast");
    if (tw_memory_is_sharded(memory))
        TW_TRY(tw_need_divisible(call, "Seq len", input[2], "shard height", memory->shard_height));
    else if (input[1] > 1)
        TW_TRY(tw_need_at_most(
            call, "Number of work blocks, the tile rows of an interleaved input of several heads",
            input[1] * input[2] / TW_TILE_SIZE, "total grid size", grid.x * grid.y));
    int64_t user = tw_fields_at(&call->args, 2)->integer;
    TW_TRY(need_index(call, "Batch index", user, cache[0]));
    TW_TRY(
        tw_need_at_most(call, "the rows of the input", input[2], "those of the cache", cache[2]));
    TW_TRY(charge(call, &job));
    TW_TRY(write_rows(call, &job, &job.input.padded, user, 0));
    return tw_call_return(call, job.cache.tensor);
}

static tw_status update_cache(tw_call *call)
{
    writing job;
    TW_TRY(read_by_heads(call, &job));
    const int64_t *cache = job.cache.padded.shape.dims;
    int64_t row = tw_fields_at(&call->args, 2)->integer,
            offset = tw_fields_int(&call->args, "batch_offset");
    TW_TRY(need_index(call, "the update index", row, cache[2]));
    TW_TRY(tw_need_at_most(call, "Cache tensor batch size", cache[0],
                           "the padded rows of the input", job.input.padded.shape.dims[2]));
    TW_TRY(tw_need_at_most(call, "Batch offset", offset, "32 less the batch size of the cache",
                           tw_max(TW_TILE_SIZE - cache[0], 0)));
    TW_TRY(charge(call, &job));
    tw_view source = tw_view_slice(&job.input.padded, 2, offset, cache[0], 1);
    source = tw_view_permute(&source, (int64_t[]){2, 1, 0, 3});
    TW_TRY(write_rows(call, &job, &source, 0, row));
    return tw_call_return(call, job.cache.tensor);
}

/* Where each user's row goes. The values are NULL in a dry run. */
typedef struct destinations {
    tw_operand table;
    const int32_t *indexes, *pages;
    int64_t count;
    bool shares_cache;
} destinations;

static tw_status read_indexes(tw_call *call, destinations *to)
{
    tw_operand tensor;
    tw_items list = tw_fields_items(&call->args, "update_idxs");
    TW_TRY(tw_read_operand(call, "update_idxs_tensor", 0, TW_TAKES_INT32, &tensor));
    TW_NEED(call, !tensor.tensor != !list.count,
            "Only an update tensor or an update vector can be provided, and one must be");
    TW_NEED(call, tensor.tensor || !to->table.tensor, "Paged cache requires update_idxs tensor");
    if (!tensor.tensor) {
        to->count = (int64_t)list.count;
        TW_TRY(tw_view_indexes(call, "update_idxs", &tensor.view));
        return tw_read_integers(call, &tensor.view, &to->indexes);
    }
    /* A sharded tensor has them all on each core. */
    bool is_sharded = tw_memory_is_sharded(&tensor.spec->memory);
    TW_NEED(call, tensor.spec->layout == TW_ROW_MAJOR,
            "Expected update_idxs to have memory layout in ROW MAJOR");
    if (!is_sharded)
        TW_TRY(tw_need_dram(call, tensor.name, tensor.tensor));
    to->count = tw_shape_back(&tensor.view.shape, is_sharded ? -1 : -tensor.view.shape.rank);
    return tw_read_integers(call, &tensor.view, &to->indexes);
}

static tw_status read_destinations(tw_call *call, destinations *to)
{
    *to = (destinations){.shares_cache = tw_fields_flag(&call->args, "share_cache")};
    TW_NEED(call, tw_fields_int(&call->args, "batch_offset") == 0, "batch_offset must be 0");
    TW_TRY(tw_read_page_table(call, "page_table", &to->table));
    TW_TRY(read_indexes(call, to));
    if (!to->table.tensor)
        return TW_OK;
    TW_NEED(call, !to->shares_cache, "share_cache not supported with paged cache");
    TW_TRY(tw_need_equal(call, "the rows of page_table", to->table.view.shape.dims[0],
                         "the number of update_idxs", to->count));
    return tw_read_integers(call, &to->table.view, &to->pages);
}

static tw_status check_update(tw_call *call, const writing *job, const destinations *to)
{
    const int64_t *input = job->input.padded.shape.dims, *cache = job->cache.padded.shape.dims;
    TW_TRY(tw_need_whole_rows(call, job->input.name, job->input.spec));
    TW_TRY(tw_need_row_order(call, job->input.name, &job->input.spec->memory));
    TW_TRY(tw_need_equal(call, "Number of update_idxs", to->count, "the batch size", input[1]));
    TW_TRY(tw_need_at_most(call, "the heads of the cache", cache[1],
                           "the padded heads of the input", input[2]));
    if (to->table.tensor)
        return tw_need_at_most(call, "max_num_blocks_per_seq", to->table.view.shape.dims[1],
                               "the pages of the cache", cache[0]);
    return tw_need_equal(call, "the batch size of the cache", cache[0],
                         to->shares_cache ? "that of a shared one" : "that of the input",
                         to->shares_cache ? 1 : input[1]);
}

/* Only checks the indexes, unless it `writes`. */
static tw_status update_users(tw_call *call, const writing *job, const destinations *to,
                              bool writes)
{
    const int64_t *cache = job->cache.padded.shape.dims;
    int64_t pages = to->pages ? to->table.view.shape.dims[1] : 1;
    tw_view heads = tw_view_slice(&job->input.padded, 2, 0, cache[1], 1);
    heads = tw_view_permute(&heads, (int64_t[]){1, 2, 0, 3});
    for (int64_t user = 0; to->indexes && user < to->count; user++) {
        int64_t index = to->indexes[user], item = to->shares_cache ? 0 : user;
        if (index == SKIPPED)
            continue;
        TW_TRY(need_index(call, "an update index", index, pages * cache[2]));
        if (to->pages)
            item = to->pages[user * pages + index / cache[2]];
        TW_TRY(need_index(call, "a page of page_table", item, cache[0]));
        tw_view source = tw_view_slice(&heads, 0, user, 1, 1);
        if (writes)
            TW_TRY(write_rows(call, job, &source, item, index % cache[2]));
    }
    return TW_OK;
}

static tw_status check_fused(tw_call *call, const writing jobs[2])
{
    const tw_spec *first = jobs[0].input.spec, *second = jobs[1].input.spec;
    TW_NEED(call, first->layout == second->layout,
            "input_tensor1 and input_tensor2 must be either both tiled or both row-major");
    TW_NEED(call,
            first->layout == TW_TILED ||
                (first->shape.dims[3] == 128 && second->shape.dims[2] == 8),
            "row-major inputs must have 8 heads of 128 columns");
    TW_NEED(call, !tw_cores_meet(&first->memory.cores, &second->memory.cores),
            "input_tensor1 and input_tensor2 must not overlap in their cores");
    return tw_need_equal(call, "the cores of input_tensor1", tw_cores_count(&first->memory.cores),
                         "those of input_tensor2", tw_cores_count(&second->memory.cores));
}

static tw_status paged_update_cache(tw_call *call)
{
    size_t count = call->args.schema->positional_count / 2;
    writing jobs[2] = {0};
    destinations to;
    TW_TRY(read_destinations(call, &to));
    for (size_t i = 0; i < count; i++) {
        TW_TRY(read_pair(call, 2 * i, TW_TAKES_FLOATS, TW_TAKES_PLAIN_FLOATS, &jobs[i]));
        TW_TRY(check_update(call, &jobs[i], &to));
        TW_TRY(update_users(call, &jobs[i], &to, false));
    }
    TW_TRY(count == 2 ? check_fused(call, jobs)
                      : tw_call_need_tiles(call, jobs[0].input.tensor, jobs[0].input.name));
    TW_TRY(charge(call, &jobs[0]));
    for (size_t i = 0; i < count; i++) {
        jobs[i].cache.tensor->buffer->is_dry |= call->is_dry;
        TW_TRY(update_users(call, &jobs[i], &to, true));
        TW_TRY(tw_call_return(call, jobs[i].cache.tensor));
    }
    return TW_OK;
}

/* The user's row of the page table. */
static tw_status read_pages(tw_call *call, int64_t count, const int32_t **out_pages)
{
    tw_operand table, chosen;
    const int32_t *given = NULL;
    TW_TRY(tw_read_operand(call, "page_table", 2, TW_TAKES_INT32, &table));
    TW_TRY(tw_read_operand(call, "batch_idx_tensor", 0, TW_TAKES_INT32 | TW_TAKES_UINT32, &chosen));
    if (chosen.tensor) {
        TW_NEED(call, tw_shape_count(&chosen.view.shape) == 1,
                "Batch idx tensor must have a single element");
        TW_TRY(tw_read_integers(call, &chosen.view, &given));
    }
    int64_t user = given ? *given : chosen.tensor ? 0 : tw_fields_int(&call->args, "batch_idx");
    TW_TRY(need_index(call, "Batch idx", user, table.view.shape.dims[0]));
    TW_TRY(tw_need_at_most(call, "the pages that the input fills", count, "max_num_blocks_per_seq",
                           table.view.shape.dims[1]));
    tw_view row = tw_view_slice(&table.view, 0, user, 1, 1);
    return tw_read_integers(call, &row, out_pages);
}

static tw_status paged_fill_cache(tw_call *call)
{
    writing job;
    const int32_t *pages;
    TW_TRY(read_pair(call, 0, TW_TAKES_FLOATS, TW_TAKES_FLOATS, &job));
    TW_TRY(tw_call_need_tiles(call, job.input.tensor, job.input.name));
    TW_TRY(tw_need_memory_layout(call, job.input.name, &job.input.spec->memory, TW_BY_PAGE));
    const int64_t *input = job.input.padded.shape.dims, *cache = job.cache.padded.shape.dims;
    int64_t count = tw_div_up(input[2], cache[2]);
    TW_TRY(tw_need_equal(call, "the heads of the input", input[1], "those of the cache", cache[1]));
    TW_TRY(read_pages(call, count, &pages));
    for (int64_t i = 0; pages && i < count; i++)
        if (pages[i] != SKIPPED)
            TW_TRY(need_index(call, "a page of page_table", pages[i], cache[0]));
    if (job.input.spec->dtype != job.cache.spec->dtype)
        TW_TRY(tw_call_warn(call, "a card copies the bytes of the input without converting them; "
                                  "cast it to the dtype of the cache"));
    TW_TRY(charge(call, &job));
    for (int64_t i = 0; pages && i < count; i++) {
        tw_view source = tw_view_slice(&job.input.padded, 2, i * cache[2],
                                       tw_min(cache[2], input[2] - i * cache[2]), 1);
        if (pages[i] != SKIPPED)
            TW_TRY(write_rows(call, &job, &source, pages[i], 0));
    }
    return tw_call_return(call, job.cache.tensor);
}

/* Takes a part of a cache out, with one head of one user on each core. */
static tw_status load_slice(tw_call *call)
{
    tw_operand cache;
    TW_TRY(tw_read_tiles(call, "input_tensor", 4, TW_TAKES_FLOATS, &cache));
    const int64_t *dims = cache.padded.shape.dims;
    int64_t start = tw_fields_int(&call->args, "seq_len_start"),
            end = tw_fields_int(&call->args, "seq_len_end");
    TW_NEED(call,
            start < end && end <= dims[2] && start % TW_TILE_SIZE == 0 && end % TW_TILE_SIZE == 0,
            "Can only unpad tilized tensor with full tiles, within its %" PRId64
            " rows, not from %" PRId64 " to %" PRId64,
            dims[2], start, end);
    tw_view source = tw_view_slice(&cache.padded, 2, start, end - start, 1);
    tw_spec spec = {
        cache.spec->dtype, source.shape, TW_TILED,
        .memory = {TW_HEIGHT_SHARDED, TW_L1, .shard_height = end - start, .shard_width = dims[3]}};
    tw_tensor *result;
    TW_TRY(
        tw_take_cores(call, tw_all_cores(call), 0, dims[0] * dims[1], false, &spec.memory.cores));
    TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
    TW_TRY(tw_call_stream(call, 0, spec.dtype, result));
    TW_TRY(tw_call_copy(call, &source, result));
    return tw_call_return(call, result);
}

#define COMPUTE "ComputeKernelConfig? compute_kernel_config=None"
#define PAGED_UPDATE                                                                               \
    "*, int[]? update_idxs=None, Tensor? update_idxs_tensor=None, bool? share_cache=None, "        \
    "Tensor? page_table=None, size batch_offset=0, " COMPUTE ", Unsupported mesh_coords=None"
#define FILL                                                                                       \
    fill_cache, .doc = "Writes [1, heads, rows, head dim] to the first rows of one user, in "      \
                       "place."
#define UPDATE                                                                                     \
    update_cache, .doc = "Writes [1, heads, users, head dim] to one row of every user, in place."

const tw_ttnn_op tw_cache_ops[] = {
    {"fill_cache", "Tensor cache_tensor, Tensor input_tensor, size batch_idx", FILL,
     .runtime_args = "batch_idx"},
    {"kv_cache.fill_cache_for_user_", "Tensor cache, Tensor input, size batch_index", FILL,
     .runtime_args = "batch_index"},
    {"update_cache",
     "Tensor cache, Tensor input, size update_idx, *, size batch_offset=0, " COMPUTE, UPDATE,
     .runtime_args = "update_idx batch_offset"},
    {"kv_cache.update_cache_for_token_",
     "Tensor cache, Tensor input, size update_index, size batch_offset=0, " COMPUTE, UPDATE,
     .runtime_args = "update_index batch_offset"},
    {"experimental.paged_update_cache", "Tensor cache_tensor, Tensor input_tensor, " PAGED_UPDATE,
     paged_update_cache,
     .doc =
         "Writes [1, users, heads, head dim] to each user's own index, in place. -1 skips a user.",
     .runtime_args = "update_idxs"},
    {"experimental.paged_fused_update_cache",
     "Tensor cache_tensor1, Tensor input_tensor1, Tensor cache_tensor2, Tensor "
     "input_tensor2, " PAGED_UPDATE,
     paged_update_cache, .doc = "paged_update_cache for two caches at the same indexes.",
     .runtime_args = "update_idxs"},
    {"experimental.paged_fill_cache",
     "Tensor cache_tensor, Tensor input_tensor, Tensor page_table, *, Tensor? "
     "batch_idx_tensor=None, "
     "size batch_idx=0, " COMPUTE ", Unsupported mesh_coords=None",
     paged_fill_cache,
     .doc = "Writes [1, heads, rows, head dim] to the first pages of one user, in place.",
     .runtime_args = "batch_idx batch_idx_tensor"},
    {"experimental.nlp_kv_cache_load_slice",
     "Tensor input_tensor, *, size seq_len_start, size seq_len_end, MemoryConfig? "
     "memory_config=None, Tensor? output_tensor=None",
     load_slice,
     .doc = "Some rows of every head. As upstream, they are height sharded with a head to a "
            "core, whatever memory_config says."},
    {0},
};
