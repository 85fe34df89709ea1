/* Products for decoding with a cache: [1, heads, users, K] by [users, groups, K, N]. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/products.h"

#define A "input_tensor_a"
#define B "input_tensor_b"
#define GRID "compute_with_storage_grid_size"

static tw_status read_cached(tw_call *call, tw_view *cache)
{
    int64_t tokens = tw_fields_int(&call->args, "num_tokens");
    TW_NEED(call, tokens > 0, "Number of tokens must be at least 1");
    TW_TRY(tw_need_at_most(call, "num_tokens", tokens, "the length of the cache",
                           cache->shape.dims[2]));
    *cache = tw_view_slice(cache, 2, 0, tw_round_up(tokens, TW_TILE_SIZE), 1);
    if (tw_fields_flag(&call->args, "transpose_hw"))
        *cache = tw_view_transposed(cache);
    return TW_OK;
}

static tw_status check_one_each(tw_call *call, const tw_operand *operand, int64_t cores,
                                bool column_major)
{
    const tw_memory_config *memory = &operand->spec->memory;
    TW_TRY(tw_need_memory_layout(call, operand->name, memory, TW_BY_PAGE | TW_BY_HEIGHT));
    TW_NEED(call,
            !tw_memory_is_sharded(memory) ||
                (memory->column_major == column_major && tw_cores_count(&memory->cores) == cores &&
                 memory->shard_height * cores == tw_spec_matrix(operand->spec).height),
            "%s must be sharded evenly over %" PRId64
            " cores, in the orientation of the other tensors",
            operand->name, cores);
    return TW_OK;
}

static tw_status shard_by_heads(tw_call *call, const tw_operand *a, const tw_operand *b,
                                tw_spec *result)
{
    const int64_t *dims = result->shape.dims;
    tw_memory_config *memory = &result->memory;
    tw_grid grid = tw_fields_grid(&call->args, GRID, (tw_grid){0});
    TW_NEED(call, dims[2] == TW_TILE_SIZE, "Only batch 32 is supported for group attention matmul");
    TW_TRY(tw_need_at_most(call, "the number of heads, or 32", tw_max(dims[1], TW_TILE_SIZE),
                           "the cores of " GRID, grid.x * grid.y));
    bool column_major = !tw_memory_has_shard_spec(memory) || memory->column_major;
    const tw_memory_config *leader =
        tw_memory_is_sharded(&a->spec->memory) ? &a->spec->memory : &b->spec->memory;
    if (tw_memory_is_sharded(leader))
        column_major = leader->column_major;
    TW_TRY(check_one_each(call, a, dims[1], column_major));
    TW_TRY(check_one_each(call, b, dims[2], column_major));
    TW_TRY(tw_need_memory_layout(call, "memory_config", memory, TW_BY_PAGE | TW_BY_HEIGHT));
    if (!tw_memory_is_sharded(memory))
        return TW_OK;
    tw_memory_config shards = {TW_HEIGHT_SHARDED, memory->buffer, .shard_height = dims[2],
                               .shard_width = dims[3], .column_major = column_major};
    TW_TRY(tw_take_cores(call, tw_cores_of_grid(grid), 0, dims[1], column_major, &shards.cores));
    TW_NEED(call, !tw_memory_has_shard_spec(memory) || tw_memory_equal(memory, &shards),
            "the shard spec of memory_config must give each head one core of " GRID
            "; leave it out");
    *memory = shards;
    return TW_OK;
}

/* Sizes are run-time arguments of these programs. */
static tw_status cache_by_formats(tw_call *call, const tw_spec *const specs[3], int64_t option)
{
    tw_digest key = tw_digest_add(tw_digest_of_text(call->op->name), &option, sizeof option);
    for (int i = 0; i < 3; i++)
        key = tw_digest_add_spec(
            key, &(tw_spec){specs[i]->dtype,
                            .memory = {specs[i]->memory.layout, specs[i]->memory.buffer}});
    return tw_call_cache_program(call, key);
}

static tw_view by_user(const tw_view *view, int64_t groups)
{
    tw_view users = tw_view_permute(view, (int64_t[]){2, 0, 1, 3});
    users.shape.dims[1] = groups;
    users.shape.dims[2] /= groups;
    users.strides[1] = users.shape.dims[2] * users.strides[2];
    return users;
}

static tw_status attn_matmul(tw_call *call)
{
    bool has_groups = call->op->variant;
    tw_operand a, b;
    TW_TRY(tw_read_tiles(call, A, 4, TW_TAKES_FLOATS, &a));
    TW_TRY(tw_read_tiles(call, B, 4, TW_TAKES_FLOATS, &b));
    if (tw_fields_has(&call->args, "num_tokens"))
        TW_TRY(read_cached(call, &b.padded));
    const int64_t *left = a.padded.shape.dims, *right = b.padded.shape.dims;
    TW_NEED(call, left[0] == 1, "Input q_len must be 1, but " A " is %s",
            tw_shape_text(&a.spec->shape).text);
    TW_NEED(call, has_groups || right[1] == 1,
            "Number of kv_heads must be 1; use group_attn_matmul");
    TW_TRY(tw_need_divisible(call, "Number of q_heads", left[1], "kv_heads", right[1]));
    TW_TRY(tw_need_equal(call, "the padded users of " A, left[2], "those of " B, right[0]));
    TW_TRY(tw_need_equal(call, "Dimension K of " A, left[3], "that of " B, right[2]));

    tw_spec spec = {tw_fields_dtype(&call->args, "dtype", a.spec->dtype),
                    TW_SHAPE(1, left[1], left[2], right[3]), TW_TILED,
                    .memory = tw_fields_memory(&call->args, "memory_config",
                                               has_groups ? &tw_dram : &a.spec->memory)};
    tw_compute_config compute =
        tw_fields_compute(&call->args, "compute_kernel_config", (tw_compute_config){TW_LOFI});
    int64_t option = tw_fields_flag(&call->args, "transpose_hw");
    if (has_groups) {
        TW_TRY(shard_by_heads(call, &a, &b, &spec));
        option = 2 * tw_min(right[3] / TW_TILE_SIZE, compute.float32_dest ? 4 : 8) +
                 spec.memory.column_major;
    }
    tw_tensor *result;
    TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
    TW_TRY(cache_by_formats(call, (const tw_spec *[]){a.spec, b.spec, &spec}, option));
    TW_TRY(tw_call_stream(call, 2, a.spec->dtype, result));

    tw_view input = by_user(&a.padded, right[1]), target;
    TW_TRY(tw_call_view(call, result, &target));
    target = by_user(&target, right[1]);
    TW_TRY(tw_multiply_views(call, compute.fidelity, &input, &b.padded, &target));
    return tw_call_return(call, result);
}

#define OPERANDS "Tensor " A ", Tensor " B ", *, "
#define ATTN_OPTIONS                                                                               \
    "Grid " GRID ", DataType? dtype=None, MemoryConfig? memory_config=None, "                      \
    "ComputeKernelConfig? compute_kernel_config=None"

static const bool with_groups = true;

const tw_ttnn_op tw_per_user_matmul_ops[] = {
    {"experimental.attn_matmul", OPERANDS ATTN_OPTIONS ", Tensor? output_tensor=None", attn_matmul,
     .doc = "[1, heads, users, K] by [users, 1, K, N]: each user has a matrix of their own."},
    {"experimental.attn_matmul_from_cache",
     OPERANDS "size num_tokens, bool transpose_hw, " ATTN_OPTIONS, attn_matmul,
     .doc = "attn_matmul with the first num_tokens rows of a cache, rounded up to whole tiles."},
    {"experimental.group_attn_matmul",
     OPERANDS ATTN_OPTIONS ", Tensor? output_tensor|optional_output_tensor=None", attn_matmul,
     &with_groups, "attn_matmul with a matrix for each user and each group of heads."},
    {0},
};
