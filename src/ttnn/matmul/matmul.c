#include "base/numbers.h"
#include "ttnn/eltwise/eltwise.h"
#include "ttnn/matmul/blocking.h"

/* A vector becomes a row on the left and a column on the right. */
static tw_status read_matrix(tw_call *call, size_t index, const char *transpose, tw_view *out_view)
{
    const char *name = call->args.schema->params[index].name;
    tw_tensor *tensor = tw_fields_at(&call->args, index)->tensor;
    const tw_shape *shape = &tensor->spec.shape;
    if (shape->rank == 0)
        return tw_refuse(
            call, "Both arguments to matmul need to be at least 1D, but %s is a scalar", name);
    TW_TRY(tw_call_need_tiles(call, tensor, name));
    TW_TRY(tw_call_need_floats(call, tensor, name));
    TW_TRY(tw_call_view(call, tensor, out_view));
    if (shape->rank == 1)
        return tw_call_reshape_view(call, out_view,
                                    index == 0 ? &TW_SHAPE(1, shape->dims[0])
                                               : &TW_SHAPE(shape->dims[0], 1));
    if (tw_fields_flag(&call->args, transpose)) {
        int64_t order[TW_MAX_RANK];
        for (int64_t axis = 0; axis < shape->rank; axis++)
            order[axis] = axis < shape->rank - 2 ? axis : 2 * shape->rank - 3 - axis;
        *out_view = tw_view_permute(out_view, order);
    }
    return TW_OK;
}

static tw_shape batch_of(const tw_shape *matrix)
{
    tw_shape batch = *matrix;
    batch.rank -= 2;
    return batch;
}

static tw_status result_shape(tw_call *call, const tw_shape *a, const tw_shape *b,
                              tw_shape *out_shape)
{
    if (tw_shape_back(a, -1) != tw_shape_back(b, -2))
        return tw_refuse(call,
                         "The width of the first tensor must be equal to the height of the second "
                         "tensor, but the shapes are %s and %s",
                         tw_shape_text(a).text, tw_shape_text(b).text);
    tw_shape a_batch = batch_of(a), b_batch = batch_of(b);
    if (tw_shape_count(&b_batch) != 1 && !tw_shape_equal(&a_batch, &b_batch))
        return tw_refuse(call,
                         "bmm (non-bcast matmul) expects input tensors of shapes BCMK*BCKN=BCMN, "
                         "but they are %s and %s; broadcast with ttnn.repeat",
                         tw_shape_text(a).text, tw_shape_text(b).text);
    *out_shape = tw_shape_with_rank(&a_batch, tw_max(a_batch.rank, b_batch.rank));
    if (tw_fields_at(&call->args, 0)->tensor->spec.shape.rank > 1)
        out_shape->dims[out_shape->rank++] = tw_shape_back(a, -2);
    if (tw_fields_at(&call->args, 1)->tensor->spec.shape.rank > 1)
        out_shape->dims[out_shape->rank++] = tw_shape_back(b, -1);
    return TW_OK;
}

static tw_status read_bias(tw_call *call, const tw_product *product, int64_t columns,
                           tw_view *out_view)
{
    tw_tensor *bias = tw_fields_tensor(&call->args, "bias");
    if (!bias)
        return TW_OK;
    if (product->b_is_batched)
        return tw_refuse(call, "Batched input not supported when bias exists (linear operation)");
    TW_TRY(tw_call_need_tiles(call, bias, "bias"));
    TW_TRY(tw_call_need_floats(call, bias, "bias"));

    const tw_shape *shape = &bias->spec.shape;
    tw_matrix padded = tw_spec_matrix(&bias->spec);
    if (padded.height != TW_TILE_SIZE || tw_shape_back(shape, -1) < columns ||
        padded.width != tw_round_up(columns, TW_TILE_SIZE))
        return tw_refuse(call, "Unsupported bias shape %s: it must be one row of %lld values",
                         tw_shape_text(shape).text, (long long)columns);
    if (tw_shape_back(shape, -2) > 1)
        TW_TRY(tw_call_warn(call,
                            "only the first row of the bias %s is used; a card does the same if "
                            "it fuses the bias, and adds all the rows if not; use ttnn.add",
                            tw_shape_text(shape).text));
    TW_TRY(tw_call_view(call, bias, out_view));
    TW_TRY(tw_call_reshape_view(call, out_view,
                                &TW_SHAPE(tw_shape_back(shape, -2), tw_shape_back(shape, -1))));
    *out_view = tw_view_slice(out_view, 0, 0, 1, 1);
    *out_view = tw_view_slice(out_view, 1, 0, columns, 1);
    return tw_call_reshape_view(call, out_view, &TW_SHAPE(columns));
}

static tw_compute_config default_compute(const tw_call *call, const tw_product *product)
{
    tw_dtype a = product->a->dtype, b = product->b->dtype;
    bool is_tuned = tw_fields_has(&call->args, "program_config") ||
                    tw_fields_has(&call->args, "core_grid") ||
                    (tw_dtype_is_block(a) && tw_dtype_is_block(b));
    tw_fidelity fidelity = is_tuned ? TW_LOFI : TW_HIFI2;
    return (tw_compute_config){.fidelity = a == TW_FLOAT32 && b == TW_FLOAT32 ? TW_HIFI4 : fidelity,
                               .float32_dest = product->result == TW_FLOAT32,
                               .accumulates_in_l1 = product->result != TW_FLOAT32};
}

static tw_product describe(const tw_call *call, const tw_view *views, const tw_spec *result)
{
    const tw_shape *a = &views[TW_PRODUCT_INPUT].shape, *b = &views[TW_PRODUCT_WEIGHT].shape;
    const tw_tensor *bias = tw_fields_tensor(&call->args, "bias");
    tw_shape a_batch = batch_of(a), b_batch = batch_of(b);
    tw_product product = {
        .batch = tw_shape_count(&a_batch),
        .m = tw_div_up(tw_shape_back(a, -2), TW_TILE_SIZE),
        .k = tw_div_up(tw_shape_back(a, -1), TW_TILE_SIZE),
        .n = tw_div_up(tw_shape_back(b, -1), TW_TILE_SIZE),
        .b_is_batched = tw_shape_count(&b_batch) > 1,
        .a = &tw_fields_at(&call->args, 0)->tensor->spec,
        .b = &tw_fields_at(&call->args, 1)->tensor->spec,
        .bias = bias ? bias->spec.dtype : TW_DTYPE_NONE,
        .result = result->dtype,
        .result_is_sharded = tw_memory_is_sharded(&result->memory),
    };
    product.compute =
        tw_fields_compute(&call->args, "compute_kernel_config", default_compute(call, &product));
    return product;
}

static tw_status place_by_config(tw_call *call, const tw_product *product, tw_spec *spec,
                                 tw_tensor **out_result)
{
    if (tw_fields_has(&call->args, "core_grid"))
        return tw_refuse(call, "Cannot use both user core grid/coordinates and a program config");
    tw_fields config = tw_fields_config(&call->args, "program_config");
    tw_blocking blocking;
    TW_TRY(tw_blocking_read(call, &config, product, &blocking));
    if (product->result_is_sharded) {
        tw_memory_config shards = tw_blocking_shards(&blocking, product);
        if (shards.layout != spec->memory.layout && blocking.scheme != TW_BLOCKS_REUSE)
            return tw_refuse(call, "memory_config is %s, but this program config gives %s",
                             tw_memory_layout_names[spec->memory.layout],
                             tw_memory_layout_names[shards.layout]);
        spec->memory = shards;
    }
    TW_TRY(tw_call_output(call, "optional_output_tensor", spec, out_result));
    tw_circular_buffers buffers =
        tw_blocking_buffers(&blocking, product, &call->device->ledger.card);
    return tw_call_run_program(call, &buffers);
}

static tw_status place_by_default(tw_call *call, const tw_product *product, tw_spec *spec,
                                  tw_tensor **out_result)
{
    const tw_card *card = &call->device->ledger.card;
    tw_grid grid = tw_fields_grid(&call->args, "core_grid", card->grid);
    if (grid.x > card->grid.x || grid.y > card->grid.y)
        return tw_fail(call->err, TW_ERR_CARD_LIMIT,
                       "core_grid exceeds the %d by %d cores of the %s", (int)card->grid.x,
                       (int)card->grid.y, card->name);
    tw_memory_layout layout = spec->memory.layout;
    if (product->result_is_sharded && !tw_memory_has_shard_spec(&spec->memory)) {
        if (product->a->memory.layout == layout) {
            spec->memory.column_major = product->a->memory.column_major;
            tw_spec_spread(spec, &product->a->memory.cores);
        } else {
            tw_blocking blocking = tw_blocking_choose(product, card, grid, layout, TW_UNLIMITED);
            spec->memory = tw_blocking_shards(&blocking, product);
        }
    }
    TW_TRY(tw_call_output(call, "optional_output_tensor", spec, out_result));
    return tw_blocking_charge_default(call, product, grid, layout);
}

static tw_status place(tw_call *call, const tw_product *product, tw_spec *spec,
                       tw_tensor **out_result)
{
    const tw_tensor *given = tw_fields_tensor(&call->args, "optional_output_tensor");
    for (size_t i = 0; given && i < 2; i++)
        if (given->buffer == tw_fields_at(&call->args, i)->tensor->buffer)
            return tw_refuse(call, "optional_output_tensor must not be an operand");
    tw_grid tile =
        tw_fields_grid(&call->args, "output_tile", (tw_grid){TW_TILE_SIZE, TW_TILE_SIZE});
    if (tile.x != TW_TILE_SIZE || tile.y != TW_TILE_SIZE)
        return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                       "an output_tile other than 32x32 is not implemented in Tilework");
    TW_TRY(tw_shape_check(&spec->shape, call->err));
    if (product->k == 0 || tw_shape_count(&spec->shape) == 0)
        return tw_call_output(call, "optional_output_tensor", spec, out_result);
    if (tw_fields_has(&call->args, "program_config"))
        return place_by_config(call, product, spec, out_result);
    return place_by_default(call, product, spec, out_result);
}

static tw_status read_epilogue(tw_call *call, tw_epilogue *epilogue)
{
    tw_eltwise eltwise = tw_eltwise_epilogue();
    tw_fields config = tw_fields_config(&call->args, "program_config");
    int operand = 0;
    TW_TRY(
        tw_eltwise_activate(call, &eltwise, tw_fields_get(&config, "fused_activation"), &operand));
    TW_TRY(tw_eltwise_activate(call, &eltwise, tw_fields_get(&call->args, "activation"), &operand));
    if (eltwise.expr.step_count > 0)
        epilogue->activation = eltwise.expr;
    return TW_OK;
}

static tw_status matmul(tw_call *call)
{
    tw_view views[TW_PRODUCT_INPUT_COUNT] = {0};
    tw_view *a = &views[TW_PRODUCT_INPUT], *b = &views[TW_PRODUCT_WEIGHT];
    TW_TRY(read_matrix(call, 0, "transpose_a", a));
    TW_TRY(read_matrix(call, 1, "transpose_b", b));

    const tw_tensor *given = tw_fields_tensor(&call->args, "optional_output_tensor");
    tw_spec spec = {
        .dtype = tw_fields_dtype(&call->args, "dtype", given ? given->spec.dtype : a->dtype),
        .layout = TW_TILED,
        .memory =
            tw_fields_memory(&call->args, "memory_config", given ? &given->spec.memory : &tw_dram),
    };
    if (!tw_dtype_is_float(spec.dtype))
        return tw_refuse(call, "Unsupported data type: the result must be a float, not %s",
                         tw_dtype_name(spec.dtype));
    TW_TRY(result_shape(call, &a->shape, &b->shape, &spec.shape));
    tw_product product = describe(call, views, &spec);
    TW_TRY(read_bias(call, &product, tw_shape_back(&b->shape, -1), &views[TW_PRODUCT_BIAS]));
    tw_epilogue epilogue = {.dtype = spec.dtype};
    TW_TRY(read_epilogue(call, &epilogue));

    tw_tensor *result;
    TW_TRY(place(call, &product, &spec, &result));
    TW_TRY(tw_call_apply_fidelity(call, product.compute.fidelity, a, b));
    TW_TRY(tw_call_compute(call, &tw_op_matmul,
                           &(tw_op_args){&epilogue, views, TW_PRODUCT_INPUT_COUNT}, result));
    return tw_call_return(call, result);
}

#define OPERANDS "Tensor input_tensor_a, Tensor input_tensor_b, *, "
#define OPTIONS                                                                                    \
    "bool transpose_a=False, bool transpose_b=False, MemoryConfig? memory_config=None, "           \
    "DataType? dtype=None, MatmulProgramConfig? program_config=None, "                             \
    "Activation? activation=None, ComputeKernelConfig? compute_kernel_config=None, "               \
    "Grid? core_grid=None, Pair? output_tile=None, Tensor? optional_output_tensor=None, "          \
    "Unsupported global_cb=None, Unsupported sub_device_id=None"

const tw_ttnn_op tw_matmul_ops[] = {
    {"linear", OPERANDS "Tensor? bias=None, " OPTIONS, matmul},
    {"matmul", OPERANDS OPTIONS, matmul},
    {0},
};
