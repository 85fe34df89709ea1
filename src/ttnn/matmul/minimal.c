/* A linear layer with a simpler config than that of matmul. */
#include "base/numbers.h"
#include "ttnn/eltwise/eltwise.h"
#include "ttnn/matmul/matmul.h"

#define GRID "compute_with_storage_grid_size"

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
    TW_NEED(call, !product->b_is_batched && tw_shape_count(&product->b->shape) > 0,
            "minimal_matmul weight must have 1 in all dims < -2");
    job.views[TW_PRODUCT_WEIGHT] = tw_view_matrix(&job.views[TW_PRODUCT_WEIGHT], 0);
    job.views[TW_PRODUCT_BIAS] = bias.view;
    product->bias = bias.view.dtype;
    product->compute = tw_fields_compute(&call->args, "compute_kernel_config",
                                         (tw_compute_config){TW_HIFI2, true, true});

    tw_eltwise eltwise = tw_eltwise_epilogue();
    int operand = 0;
    TW_TRY(tw_eltwise_activate(call, &eltwise, tw_fields_get(&call->args, "fused_activation"),
                               &operand));
    tw_streamed_matmul_params params = {{eltwise.expr, product->result},
                                        tw_call_use_fidelity(call, product->compute.fidelity)};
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

const tw_ttnn_op tw_minimal_matmul_ops[] = {
    {"experimental.minimal_matmul",
     "Tensor input_tensor, Tensor weight_tensor, *, Tensor? bias_tensor=None, "
     "Activation? fused_activation=None, MinimalMatmulConfig? config=None, "
     "MemoryConfig? memory_config=None, ComputeKernelConfig? compute_kernel_config=None",
     minimal_matmul, .doc = "fused_activation(input_tensor @ weight_tensor + bias_tensor)."},
    {0},
};
