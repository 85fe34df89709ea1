/* Products for one purpose each: mixtures of experts, decoding with a cache, and large layers. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/eltwise/eltwise.h"
#include "ttnn/matmul/matmul.h"

#define A "input_tensor_a"
#define B "input_tensor_b"
#define GRID "compute_with_storage_grid_size"

/* sparse_matmul */

static int64_t count_matrices(const tw_view *view)
{
    tw_shape batch = view->shape;
    batch.rank -= 2;
    return tw_shape_count(&batch);
}

static tw_view matrix_at(const tw_view *view, int64_t index)
{
    int64_t rows = view->shape.rank - 2;
    tw_view matrix = *view;
    matrix.offset = tw_view_locate(view, rows, index);
    matrix.shape = TW_SHAPE(view->shape.dims[rows], view->shape.dims[rows + 1]);
    matrix.strides[0] = view->strides[rows];
    matrix.strides[1] = view->strides[rows + 1];
    return matrix;
}

static tw_status shape_sparse_result(tw_call *call, tw_multiplication *job)
{
    const tw_shape *a = &job->views[TW_PRODUCT_INPUT].shape,
                   *b = &job->views[TW_PRODUCT_WEIGHT].shape;
    bool a_is_sparse = tw_fields_flag(&call->args, "is_input_a_sparse"),
         b_is_sparse = tw_fields_flag(&call->args, "is_input_b_sparse");
    int64_t from_a = a_is_sparse && b_is_sparse ? 0 : a->rank - 2;
    int64_t from_b = a_is_sparse && !b_is_sparse ? 0 : b->rank - 2;
    TW_TRY(tw_need_at_most(call, "the rank of the result", from_a + from_b + 2, "the highest",
                           TW_MAX_RANK));
    tw_shape *shape = &job->result.shape;
    for (int64_t i = 0; i < from_a + from_b; i++)
        shape->dims[shape->rank++] = i < from_a ? a->dims[i] : b->dims[i - from_a];
    shape->dims[shape->rank++] = tw_shape_back(a, -2);
    shape->dims[shape->rank++] = tw_shape_back(b, -1);
    TW_NEED(call, tw_shape_count(a) > 0 && tw_shape_count(b) > 0, "the operands must not be empty");
    return tw_shape_check(shape, call->err);
}

static tw_status charge_sparse(tw_call *call, tw_product product)
{
    tw_fields config = tw_fields_config(&call->args, "program_config");
    TW_NEED(call, tw_fields_flag(&config, "mcast_in0"),
            "Only mcast_in0 is supported for sparse matmul, in a "
            "MatmulMultiCoreReuseMultiCast1DProgramConfig");
    if (tw_fields_has(&config, "fused_activation"))
        TW_TRY(tw_call_warn(call, "fused_activation has no effect, here as on a card"));
    product.batch = 1;
    product.b_is_batched = false;
    /* Upstream does not check the subblocks of this op against the registers. */
    product.compute.full_dest = true;
    tw_blocking blocking;
    TW_TRY(tw_blocking_read(call, &config, &product, &blocking));
    return tw_blocking_estimate(call, &blocking, &product);
}

static tw_status multiply_chosen(tw_call *call, const tw_multiplication *job, const float *chosen,
                                 const tw_view *result)
{
    const tw_view *a = &job->views[TW_PRODUCT_INPUT], *b = &job->views[TW_PRODUCT_WEIGHT];
    int64_t repeats = tw_fields_flag(&call->args, "is_input_a_sparse") ? 1 : count_matrices(b),
            used = 0;
    for (int64_t i = 0; i < count_matrices(result); i++) {
        if (chosen[i] == 0)
            continue;
        tw_view left = matrix_at(a, i / repeats % count_matrices(a)),
                right = matrix_at(b, i % count_matrices(b)), target = matrix_at(result, i);
        TW_TRY(tw_multiply_views(call, job->product.compute.fidelity, &left, &right, &target));
        used++;
    }
    if (!tw_fields_has(&call->args, "nnz") || tw_fields_int(&call->args, "nnz") == used)
        return TW_OK;
    return tw_call_warn(call,
                        "nnz is %" PRId64 ", but %" PRId64
                        " values of sparsity are not zero; a card may hang",
                        tw_fields_int(&call->args, "nnz"), used);
}

static tw_status sparse_matmul(tw_call *call)
{
    tw_multiplication job;
    tw_operand sparsity;
    tw_tensor *result;
    tw_view target;
    TW_TRY(tw_matmul_read(call, A, B, &job));
    TW_TRY(tw_read_operand(call, "sparsity", 0, ~0, &sparsity));
    TW_TRY(shape_sparse_result(call, &job));
    int64_t count = count_matrices(&(tw_view){.shape = job.result.shape});
    TW_TRY(tw_need_equal(call, "the volume of sparsity", tw_shape_count(&sparsity.view.shape),
                         "the product of all batch dimensions", count));
    int64_t nnz = tw_fields_int(&call->args, "nnz");
    TW_NEED(call, nnz > 0 || !tw_fields_has(&call->args, "nnz"), "nnz must be greater than 0");
    TW_TRY(tw_need_at_most(call, "nnz", nnz, "the product of all batch dimensions", count));
    TW_TRY(tw_call_output(call, "optional_output_tensor", &job.result, &result));
    TW_TRY(charge_sparse(call, job.product));

    const float *chosen;
    TW_TRY(tw_read_floats(call, &sparsity.view, &chosen));
    TW_TRY(tw_call_view(call, result, &target));
    if (chosen)
        TW_TRY(multiply_chosen(call, &job, chosen, &target));
    return tw_call_return(call, result);
}

/* attn_matmul and its kin: [1, heads, users, K] by [users, groups, K, N] */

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
    TW_TRY(tw_need_layout(call, operand->name, memory, TW_BY_PAGE | TW_BY_HEIGHT));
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
    TW_TRY(tw_need_layout(call, "memory_config", memory, TW_BY_PAGE | TW_BY_HEIGHT));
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

/* minimal_matmul */

static tw_status charge_minimal(tw_call *call, const tw_product *product)
{
    if (!tw_fields_has(&call->args, "config"))
        return tw_blocking_charge_default(call, product, call->device->ledger.card.grid,
                                          TW_INTERLEAVED);
    tw_fields config = tw_fields_config(&call->args, "config");
    int64_t m = tw_fields_int(&config, "M_block_size"), k = tw_fields_int(&config, "K_block_size"),
            n = tw_fields_int(&config, "N_block_size"),
            height = tw_fields_int(&config, "subblock_h"),
            width = tw_fields_int(&config, "subblock_w");
    TW_NEED(call, tw_min(m, tw_min(k, n)) > 0 && tw_max(m, tw_max(k, n)) <= 1 << 20,
            "Block sizes must be > 0, and at most 2^20");
    TW_TRY(tw_need_divisible(call, "M_block_size", m, "subblock_h", height));
    TW_TRY(tw_need_divisible(call, "N_block_size", n, "subblock_w", width));
    TW_TRY(tw_need_at_most(call, "subblock_h * subblock_w", height * width,
                           "the tiles of the registers",
                           tw_dest_tiles(product->compute, TW_FULL_TILE)));
    tw_grid grid = tw_fields_grid(&config, GRID, (tw_grid){1, 1});
    TW_NEED(call, grid.x >= 2 && grid.y >= 2, GRID " must be >= 2x2");
    TW_TRY(tw_need_grid(call, GRID, grid));

    tw_circular_buffers buffers = {tw_cores_of_grid(grid), .cure = "use smaller block sizes"};
    tw_circular_buffers_add(&buffers, "in0", 2 * m * k * tw_full_tile_bytes(product->a->dtype));
    tw_circular_buffers_add(&buffers, "in1", 2 * k * n * tw_full_tile_bytes(product->b->dtype));
    tw_circular_buffers_add(&buffers, "out", 2 * m * n * tw_full_tile_bytes(product->result));
    tw_circular_buffers_add(
        &buffers, "partials",
        m * n * tw_full_tile_bytes(product->compute.float32_dest ? TW_FLOAT32 : TW_BFLOAT16));
    if (product->bias != TW_DTYPE_NONE)
        tw_circular_buffers_add(&buffers, "bias", n * tw_full_tile_bytes(product->bias));
    return tw_call_run_program(call, &buffers);
}

static tw_status minimal_matmul(tw_call *call)
{
    tw_multiplication job;
    tw_operand bias;
    tw_product *product = &job.product;
    TW_TRY(tw_matmul_read(call, "input_tensor", "weight_tensor", &job));
    TW_TRY(tw_read_tiles(call, "bias_tensor", 0, TW_TAKES_FLOATS, &bias));
    TW_NEED(call, product->a->shape.rank >= 2 && product->b->shape.rank >= 2,
            "minimal_matmul expects rank >= 2 tensors");
    TW_NEED(call, product->batch * product->m * product->k * product->n > 0,
            "minimal_matmul dimensions must be positive");
    TW_NEED(call, !product->b_is_batched, "minimal_matmul weight must have 1 in all dims < -2");
    job.views[TW_PRODUCT_WEIGHT] = matrix_at(&job.views[TW_PRODUCT_WEIGHT], 0);
    job.views[TW_PRODUCT_BIAS] = bias.view;
    product->bias = bias.view.dtype;
    product->compute = tw_fields_compute(&call->args, "compute_kernel_config",
                                         (tw_compute_config){TW_HIFI2, true, true});

    tw_eltwise eltwise = tw_eltwise_epilogue();
    int operand = 0;
    TW_TRY(tw_eltwise_activate(call, &eltwise, tw_fields_get(&call->args, "fused_activation"),
                               &operand));
    tw_streamed_matmul_params params = {{eltwise.expr, product->result},
                                        tw_bits_dropped_by(product->compute.fidelity)};
    job.result.shape = product->a->shape;
    job.result.shape.dims[job.result.shape.rank - 1] = tw_shape_back(&product->b->shape, -1);
    tw_call_place(call, product->a, &job.result);
    tw_tensor *result;
    TW_TRY(tw_call_create(call, &job.result, &result));
    TW_TRY(charge_minimal(call, product));
    TW_TRY(tw_call_compute(call, &tw_op_streamed_matmul,
                           &(tw_op_args){&params, job.views, TW_COUNT_OF(job.views)}, result));
    return tw_call_return(call, result);
}

#define OPERANDS "Tensor " A ", Tensor " B ", *, "
#define ATTN_OPTIONS                                                                               \
    "Grid " GRID ", DataType? dtype=None, MemoryConfig? memory_config=None, "                      \
    "ComputeKernelConfig? compute_kernel_config=None"

static const bool with_groups = true;

const tw_ttnn_op tw_special_matmul_ops[] = {
    {"sparse_matmul",
     OPERANDS "Tensor sparsity, MatmulProgramConfig program_config, size? nnz=None, "
              "bool is_input_a_sparse=False, bool is_input_b_sparse=True, " TW_MATMUL_OPTIONS
              ", " TW_MATMUL_SUB_DEVICE,
     sparse_matmul,
     .doc = "Multiplies only the pairs of matrices whose value in sparsity is not zero.",
     .takes_tiny_tiles = true},
    {"experimental.attn_matmul", OPERANDS ATTN_OPTIONS ", Tensor? output_tensor=None", attn_matmul,
     .doc = "[1, heads, users, K] by [users, 1, K, N]: each user has a matrix of their own."},
    {"experimental.attn_matmul_from_cache",
     OPERANDS "size num_tokens, bool transpose_hw, " ATTN_OPTIONS, attn_matmul,
     .doc = "attn_matmul with the first num_tokens rows of a cache, rounded up to whole tiles."},
    {"experimental.group_attn_matmul",
     OPERANDS ATTN_OPTIONS ", Tensor? output_tensor|optional_output_tensor=None", attn_matmul,
     &with_groups, "attn_matmul with a matrix for each user and each group of heads."},
    {"experimental.minimal_matmul",
     "Tensor input_tensor, Tensor weight_tensor, *, Tensor? bias_tensor=None, "
     "Activation? fused_activation=None, MinimalMatmulConfig? config=None, "
     "MemoryConfig? memory_config=None, ComputeKernelConfig? compute_kernel_config=None",
     minimal_matmul, .doc = "fused_activation(input_tensor @ weight_tensor + bias_tensor)."},
    {0},
};
