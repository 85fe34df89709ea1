#include "ttnn/matmul/matmul.h"

#include "base/numbers.h"
#include "ttnn/eltwise/eltwise.h"
#include "ttnn/movement/tile_map.h"

#define OUTPUT "optional_output_tensor"

/* A card transposes into a temporary first. We only count that, and read the operand in place. */
static tw_status charge_transposed(tw_call *call, const tw_view *transposed, const tw_spec **spec)
{
    tw_spec copy = {(*spec)->dtype, transposed->shape, TW_TILED, .memory = (*spec)->memory};
    if (tw_memory_is_sharded(&copy.memory))
        tw_spec_spread(&copy, &(*spec)->memory.cores);
    tw_tensor *temporary;
    TW_TRY(tw_call_create(call, &copy, &temporary));
    *spec = &temporary->spec;
    return tw_call_stream(call, 1, copy.dtype, temporary);
}

static tw_status charge_column(tw_call *call, const tw_view *column, const tw_spec *vector)
{
    size_t known_programs = call->device->programs.count;
    const tw_spec *copy = vector;
    TW_TRY(charge_transposed(call, column, &copy));
    return tw_keep_tile_map(call, vector, &column->shape, known_programs);
}

/* A vector becomes a row on the left and a column on the right. */
static tw_status read_matrix(tw_call *call, const char *name, bool is_left, tw_view *out_view,
                             const tw_spec **out_spec)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    const tw_shape *shape = &tensor->spec.shape;
    *out_spec = &tensor->spec;
    TW_NEED(call, shape->rank > 0,
            "Both arguments to matmul need to be at least 1D, but %s is a scalar", name);
    if (tw_shape_count(shape) > 0)
        TW_TRY(tw_call_need_tiles(call, tensor, name));
    TW_TRY(tw_call_need_floats(call, tensor, name));
    tw_tile tile = tw_tile_of(&tensor->spec);
    TW_NEED(call, (is_left ? tile.width : tile.height) == TW_TILE_SIZE,
            "Input tile dims must have inner dim equal to 32, but the tiles of %s are %dx%d", name,
            tile.height, tile.width);
    TW_TRY(tw_call_view(call, tensor, out_view));
    if (shape->rank == 1 && is_left)
        return tw_call_reshape_view(call, out_view, &TW_SHAPE(1, shape->dims[0]));
    if (shape->rank == 1) {
        TW_TRY(tw_call_reshape_view(call, out_view, &TW_SHAPE(shape->dims[0], 1)));
        return shape->dims[0] > 1 ? charge_column(call, out_view, &tensor->spec) : TW_OK;
    }
    if (!tw_fields_flag(&call->args, is_left ? "transpose_a" : "transpose_b"))
        return TW_OK;
    *out_view = tw_view_transposed(out_view);
    return charge_transposed(call, out_view, out_spec);
}

static tw_shape batch_of(const tw_shape *matrix)
{
    tw_shape batch = *matrix;
    batch.rank -= 2;
    return batch;
}

static tw_status read_result_tile(tw_call *call, const tw_product *product, tw_spec *result)
{
    const tw_tensor *given = tw_fields_tensor(&call->args, OUTPUT);
    TW_NEED(call, !given || !tw_fields_has(&call->args, "output_tile"),
            "Matmul cannot have both an output_tile and an " OUTPUT);
    tw_tile own = tw_product_tile(product), fallback = given ? tw_tile_of(&given->spec) : own;
    tw_grid tile =
        tw_fields_grid(&call->args, "output_tile", (tw_grid){fallback.height, fallback.width});
    TW_TRY(tw_need_equal(call, "the output tile height", tile.x, "that of the first operand",
                         own.height));
    bool may_widen = tw_memory_is_sharded(&result->memory) && own.height <= TW_TILE_SIZE / 2;
    if (!may_widen || tile.y != TW_TILE_SIZE)
        TW_TRY(tw_need_equal(call, "the output tile width", tile.y, "that of the second operand",
                             own.width));
    result->tile_height = (int32_t)(tile.x % TW_TILE_SIZE);
    result->tile_width = (int32_t)(tile.y % TW_TILE_SIZE);
    return TW_OK;
}

static tw_status read_result(tw_call *call, const tw_product *product, tw_spec *out_result)
{
    const tw_tensor *given = tw_fields_tensor(&call->args, OUTPUT);
    *out_result = (tw_spec){
        .dtype =
            tw_fields_dtype(&call->args, "dtype", given ? given->spec.dtype : product->a->dtype),
        .layout = TW_TILED,
        .memory = tw_fields_memory(&call->args, "memory_config", &tw_dram),
    };
    TW_TRY(tw_need_dtype(call, "the result", out_result->dtype, TW_TAKES_FLOATS));
    if (given) {
        TW_NEED(call,
                tw_memory_equal(&out_result->memory, &tw_dram) ||
                    tw_memory_equal(&out_result->memory, &given->spec.memory),
                "Memory config mismatch between " OUTPUT " and memory_config");
        out_result->memory = given->spec.memory;
    }
    return read_result_tile(call, product, out_result);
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

tw_status tw_matmul_read(tw_call *call, const char *a, const char *b, tw_multiplication *out_job)
{
    *out_job = (tw_multiplication){0};
    tw_product *product = &out_job->product;
    TW_NEED(call,
            !tw_fields_has(&call->args, "core_grid") ||
                !tw_fields_has(&call->args, "program_config"),
            "Cannot use both user core grid/coordinates and a program config");
    TW_TRY(read_matrix(call, a, true, &out_job->views[TW_PRODUCT_INPUT], &product->a));
    TW_TRY(read_matrix(call, b, false, &out_job->views[TW_PRODUCT_WEIGHT], &product->b));
    const tw_shape *left = &out_job->views[TW_PRODUCT_INPUT].shape,
                   *right = &out_job->views[TW_PRODUCT_WEIGHT].shape;
    TW_NEED(call, tw_shape_back(left, -1) == tw_shape_back(right, -2),
            "The width of the first tensor must be equal to the height of the second tensor, but "
            "the shapes are %s and %s",
            tw_shape_text(left).text, tw_shape_text(right).text);
    const tw_tensor *given = tw_fields_tensor(&call->args, OUTPUT);
    TW_NEED(call,
            !given || (given->buffer != tw_fields_tensor(&call->args, a)->buffer &&
                       given->buffer != tw_fields_tensor(&call->args, b)->buffer),
            OUTPUT " must not be an operand");
    TW_TRY(read_result(call, product, &out_job->result));

    tw_shape a_batch = batch_of(left), b_batch = batch_of(right);
    tw_tile tile = tw_product_tile(product);
    product->batch = tw_shape_count(&a_batch);
    product->m = tw_div_up(tw_shape_back(left, -2), tile.height);
    product->k = tw_div_up(tw_shape_back(left, -1), TW_TILE_SIZE);
    product->n = tw_div_up(tw_shape_back(right, -1), tile.width);
    product->b_is_batched = tw_shape_count(&b_batch) > 1;
    product->result = out_job->result.dtype;
    product->result_is_sharded = tw_memory_is_sharded(&out_job->result.memory);
    product->compute =
        tw_fields_compute(&call->args, "compute_kernel_config", default_compute(call, product));
    return TW_OK;
}

static tw_status shape_result(tw_call *call, tw_multiplication *job)
{
    const tw_shape *a = &job->views[TW_PRODUCT_INPUT].shape,
                   *b = &job->views[TW_PRODUCT_WEIGHT].shape;
    tw_shape a_batch = batch_of(a), b_batch = batch_of(b), *shape = &job->result.shape;
    TW_NEED(call, tw_shape_count(&b_batch) == 1 || tw_shape_equal(&a_batch, &b_batch),
            "bmm (non-bcast matmul) expects input tensors of shapes BCMK*BCKN=BCMN, "
            "but they are %s and %s; broadcast with ttnn.repeat",
            tw_shape_text(a).text, tw_shape_text(b).text);
    *shape = tw_shape_with_rank(&a_batch, tw_max(a_batch.rank, b_batch.rank));
    if (job->product.a->shape.rank > 1)
        shape->dims[shape->rank++] = tw_shape_back(a, -2);
    if (job->product.b->shape.rank > 1)
        shape->dims[shape->rank++] = tw_shape_back(b, -1);
    return tw_shape_check(shape, call->err);
}

static bool is_empty(const tw_multiplication *job)
{
    return job->product.k == 0 || tw_shape_count(&job->result.shape) == 0;
}

/* Whether upstream's product adds the bias. If not, a ttnn.add follows it. */
static bool fuses_bias(const tw_call *call, const tw_multiplication *job)
{
    const tw_memory_config *a = &job->product.a->memory, *result = &job->result.memory;
    if (is_empty(job))
        return false;
    if (tw_fields_has(&call->args, "program_config") || tw_fields_has(&call->args, "core_grid"))
        return true;
    return result->buffer == TW_DRAM &&
           (tw_memory_is_sharded(a) ||
            (tw_memory_equal(a, &tw_dram) && tw_memory_equal(result, &tw_dram) &&
             tw_memory_equal(&job->product.b->memory, &tw_dram)));
}

static tw_status check_fused_bias(tw_call *call, const tw_tensor *bias,
                                  const tw_multiplication *job)
{
    TW_TRY(tw_call_need_tiles(call, bias, "bias"));
    TW_TRY(tw_call_need_floats(call, bias, "bias"));
    tw_tile tile = tw_product_tile(&job->product), own = tw_tile_of(&bias->spec);
    TW_NEED(call, own.height == tile.height && own.width == tile.width,
            "the tiles of the bias must be %dx%d, as those of the product are", tile.height,
            tile.width);
    const tw_shape *shape = &bias->spec.shape;
    int64_t columns = tw_shape_back(&job->views[TW_PRODUCT_WEIGHT].shape, -1);
    tw_matrix padded = tw_spec_matrix(&bias->spec);
    TW_NEED(call,
            padded.height == tile.height && tw_shape_back(shape, -1) >= columns &&
                padded.width == tw_round_up(columns, tile.width),
            "Unsupported bias shape %s: it must be one row of %lld values",
            tw_shape_text(shape).text, (long long)columns);
    return TW_OK;
}

static tw_status view_first_row(tw_call *call, tw_tensor *bias, int64_t columns, tw_view *out_view)
{
    TW_TRY(tw_call_view(call, bias, out_view));
    out_view->shape = TW_SHAPE(columns);
    out_view->strides[0] = 1;
    return TW_OK;
}

/* Leaves the view absent for a bias that only ttnn.add can broadcast. */
static tw_status read_bias(tw_call *call, tw_tensor *bias, tw_multiplication *job)
{
    TW_NEED(call, !job->product.b_is_batched,
            "Batched input not supported when bias exists (linear operation)");
    const tw_shape *shape = &bias->spec.shape;
    int64_t columns = tw_shape_back(&job->views[TW_PRODUCT_WEIGHT].shape, -1);
    tw_view *view = &job->views[TW_PRODUCT_BIAS];
    if (!fuses_bias(call, job)) {
        bool is_row = tw_shape_count(shape) == columns && tw_shape_back(shape, -1) == columns &&
                      shape->rank <= job->result.shape.rank;
        return is_row ? view_first_row(call, bias, columns, view) : TW_OK;
    }
    TW_TRY(check_fused_bias(call, bias, job));
    job->product.bias = bias->spec.dtype;
    TW_TRY(view_first_row(call, bias, columns, view));
    if (tw_shape_back(shape, -2) == 1 ||
        tw_shape_back(shape, -2) == tw_product_tile(&job->product).height)
        return TW_OK;
    return tw_call_warn(call,
                        "only the first row of the bias %s is used, here as on a card; use "
                        "ttnn.add for all of them",
                        tw_shape_text(shape).text);
}

static tw_status place_by_config(tw_call *call, tw_multiplication *job, tw_tensor **out_result)
{
    tw_fields config = tw_fields_config(&call->args, "program_config");
    const tw_product *product = &job->product;
    tw_spec *spec = &job->result;
    tw_blocking blocking;
    TW_TRY(tw_blocking_read(call, &config, product, &blocking));
    TW_TRY(tw_blocking_check_shards(call, &blocking, product, &spec->memory));
    TW_TRY(tw_blocking_shard(call, &blocking, product, &spec->memory));
    /* Upstream's linear and addmm overlook this field. */
    if (tw_fields_flag(&config, "untilize_out") && call->op->variant) {
        TW_TRY(
            tw_need_dtype(call, "a result with untilize_out", spec->dtype, TW_TAKES_PLAIN_FLOATS));
        if (product->result_is_sharded)
            *spec = (tw_spec){spec->dtype, spec->shape, TW_ROW_MAJOR, .memory = spec->memory};
    }
    TW_TRY(tw_call_output(call, OUTPUT, spec, out_result));
    if (blocking.scheme == TW_BLOCKS_RING)
        return tw_blocking_estimate(call, &blocking, product);
    tw_circular_buffers buffers =
        tw_blocking_buffers(&blocking, product, &call->device->ledger.card);
    return tw_call_run_program(call, &buffers);
}

static tw_status place_by_default(tw_call *call, tw_multiplication *job, tw_tensor **out_result)
{
    const tw_ledger *ledger = &call->device->ledger;
    const tw_product *product = &job->product;
    tw_memory_config *memory = &job->result.memory;
    bool has_grid = tw_fields_has(&call->args, "core_grid");
    TW_NEED(call, !has_grid || !product->b_is_batched || !tw_fields_has(&call->args, "activation"),
            "Cannot use activation with batched input b and a core_grid");
    /* Upstream overlooks a grid that the card lacks. */
    tw_grid grid = tw_fields_grid(&call->args, "core_grid", ledger->card.grid);
    if (grid.x > ledger->card.grid.x || grid.y > ledger->card.grid.y)
        grid = ledger->card.grid;

    bool is_guided = has_grid || tw_memory_is_sharded(&product->a->memory);
    tw_blocking blocking = is_guided
                               ? tw_blocking_infer(product, &ledger->card, has_grid ? &grid : NULL)
                               : tw_blocking_split(product, grid, memory->layout);
    tw_blocking_fit(&blocking, product, ledger);
    if (is_guided)
        TW_TRY(tw_blocking_check_shards(call, &blocking, product, memory));
    if (is_guided || !tw_memory_has_shard_spec(memory))
        TW_TRY(tw_blocking_shard(call, &blocking, product, memory));
    TW_TRY(tw_call_output(call, OUTPUT, &job->result, out_result));
    tw_blocking_fit(&blocking, product, ledger);
    return tw_blocking_estimate(call, &blocking, product);
}

static tw_status place(tw_call *call, tw_multiplication *job, tw_tensor **out_result)
{
    if (is_empty(job))
        return tw_call_output(call, OUTPUT, &job->result, out_result);
    if (tw_fields_has(&call->args, "program_config"))
        return place_by_config(call, job, out_result);
    return place_by_default(call, job, out_result);
}

/* Counts an element-wise op that follows the product on a card, and is part of it here. */
static tw_status charge_follower(tw_call *call, int operand_count, tw_tensor **result)
{
    tw_tensor *before = *result;
    TW_TRY(tw_call_output(call, OUTPUT, &before->spec, result));
    TW_TRY(tw_call_stream(call, operand_count, before->spec.dtype, *result));
    tw_call_free(call, before);
    return TW_OK;
}

static tw_status compute(tw_call *call, const tw_multiplication *job, bool activates,
                         tw_tensor *result)
{
    tw_eltwise eltwise = tw_eltwise_epilogue();
    tw_fields config = tw_fields_config(&call->args, "program_config");
    int operand = 0;
    TW_TRY(
        tw_eltwise_activate(call, &eltwise, tw_fields_get(&config, "fused_activation"), &operand));
    if (activates)
        TW_TRY(tw_eltwise_activate(call, &eltwise, tw_fields_get(&call->args, "activation"),
                                   &operand));
    tw_streamed_matmul_params params = {{.dtype = result->spec.dtype},
                                        tw_call_use_fidelity(call, job->product.compute.fidelity)};
    if (eltwise.expr.step_count > 0)
        params.epilogue.activation = eltwise.expr;
    return tw_call_compute(call, &tw_op_streamed_matmul,
                           &(tw_op_args){&params, job->views, TW_COUNT_OF(job->views)}, result);
}

static tw_status add_and_activate(tw_call *call, tw_tensor *bias, tw_tensor **result)
{
    tw_eltwise eltwise = tw_eltwise_begin((*result)->spec.dtype);
    int operands[TW_FN_MAX_ARITY] = {0}, sum;
    TW_TRY(tw_eltwise_operand(call, &eltwise, &TW_TENSOR(*result), &operands[0]));
    TW_TRY(tw_eltwise_operand(call, &eltwise, &TW_TENSOR(bias), &operands[1]));
    TW_TRY(tw_eltwise_apply(call, &eltwise, TW_FN_ADD, operands, &sum));
    TW_TRY(tw_eltwise_activate(call, &eltwise, tw_fields_get(&call->args, "activation"), &sum));
    return tw_eltwise_compute(call, &eltwise, OUTPUT, result);
}

static tw_status multiply(tw_call *call, const char *a, const char *b, tw_tensor **out_result)
{
    tw_multiplication job;
    tw_tensor *bias = tw_fields_tensor(&call->args, "bias");
    TW_TRY(tw_matmul_read(call, a, b, &job));
    TW_TRY(shape_result(call, &job));
    if (bias)
        TW_TRY(read_bias(call, bias, &job));
    TW_TRY(place(call, &job, out_result));
    if (bias && !tw_view_is_present(&job.views[TW_PRODUCT_BIAS])) {
        TW_TRY(compute(call, &job, false, *out_result));
        return add_and_activate(call, bias, out_result);
    }
    if (bias && job.product.bias == TW_DTYPE_NONE)
        TW_TRY(charge_follower(call, 2, out_result));
    if (tw_fields_has(&call->args, "activation") && !tw_fields_has(&call->args, "core_grid"))
        TW_TRY(charge_follower(call, 1, out_result));
    return compute(call, &job, true, *out_result);
}

static tw_status matmul(tw_call *call)
{
    tw_tensor *result;
    TW_TRY(multiply(call, "input_tensor_a", "input_tensor_b", &result));
    return tw_call_return(call, result);
}

static tw_status check_addmm(tw_call *call, bool adds)
{
    static const char *const names[] = {"input_tensor", "mat1_tensor", "mat2_tensor"};
    const tw_spec *specs[TW_COUNT_OF(names)];
    for (size_t i = 0; i < TW_COUNT_OF(names); i++)
        specs[i] = &tw_fields_tensor(&call->args, names[i])->spec;
    TW_NEED(call, tw_fields_number(&call->args, "alpha", 1) != 0, "alpha parameter cannot be 0");
    TW_NEED(call, !tw_fields_has(&call->args, "output_tile"), "output_tile must not be provided");
    TW_NEED(call,
            !adds || (tw_shape_back(&specs[0]->shape, -2) == tw_shape_back(&specs[1]->shape, -2) &&
                      tw_shape_back(&specs[0]->shape, -1) == tw_shape_back(&specs[2]->shape, -1)),
            "input_tensor must have shape matching one of result of mat1_tensor @ mat2_tensor, but "
            "it is %s",
            tw_shape_text(&specs[0]->shape).text);
    for (size_t i = adds ? 0 : 1; i < TW_COUNT_OF(names); i++)
        TW_NEED(call, TW_TAKES_WIDE_FLOATS >> specs[i]->dtype & 1,
                "only ttnn.bfloat16, ttnn.float32 and ttnn.bfloat8_b types are supported for %s",
                names[i]);
    return TW_OK;
}

static tw_status addmm(tw_call *call)
{
    double alpha = tw_fields_number(&call->args, "alpha", 1),
           beta = tw_fields_number(&call->args, "beta", 1);
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *result, *scaled;
    TW_TRY(check_addmm(call, beta != 0));
    const tw_tensor *given = tw_fields_tensor(&call->args, OUTPUT);
    TW_NEED(call, !given || beta == 0 || given->buffer != input->buffer,
            OUTPUT " must not be an operand");
    TW_TRY(multiply(call, "mat1_tensor", "mat2_tensor", &result));
    if (alpha == 1 && beta == 0)
        return tw_call_return(call, result);
    tw_shape sum_shape;
    TW_NEED(call,
            beta == 0 || (tw_shape_broadcast(&input->spec.shape, &result->spec.shape, &sum_shape) &&
                          tw_shape_equal(&sum_shape, &result->spec.shape)),
            "input_tensor is %s, which does not broadcast to the product's %s",
            tw_shape_text(&input->spec.shape).text, tw_shape_text(&result->spec.shape).text);
    if (beta != 0 && beta != 1)
        TW_TRY(tw_call_create(call, &input->spec, &scaled));
    TW_TRY(tw_call_stream(call, 2, result->spec.dtype, result));

    tw_view views[2];
    TW_TRY(tw_call_view(call, result, &views[0]));
    TW_TRY(tw_call_view(call, input, &views[1]));
    tw_elementwise_params params = {{.input_count = beta != 0 ? 2 : 1}, result->spec.dtype};
    tw_expr *expr = &params.expr;
    int sum = tw_expr_apply(expr, TW_FN_MUL, 0, tw_expr_constant(expr, (tw_scalar){alpha}), 0);
    if (beta != 0)
        tw_expr_apply(
            expr, TW_FN_ADD, sum,
            tw_expr_apply(expr, TW_FN_MUL, 1, tw_expr_constant(expr, (tw_scalar){beta}), 0), 0);
    TW_TRY(tw_call_run(call, &tw_op_elementwise, &(tw_op_args){&params, views, expr->input_count},
                       &views[0]));
    return tw_call_return(call, result);
}

#define OPERANDS "Tensor input_tensor_a, Tensor input_tensor_b, *, "
#define OPTIONS                                                                                    \
    "bool transpose_a=False, bool transpose_b=False, MatmulProgramConfig? program_config=None, "   \
    "Activation? activation=None, " TW_MATMUL_OPTIONS ", " TW_MATMUL_SUB_DEVICE

static const bool may_untilize = true;

const tw_ttnn_op tw_matmul_ops[] = {
    {"linear", OPERANDS "Tensor? bias=None, " OPTIONS, matmul,
     .doc = "activation(a @ b + bias), where b is [in, out].", .takes_tiny_tiles = true},
    {"matmul", OPERANDS OPTIONS, matmul, &may_untilize,
     "activation(a @ b), where b is one matrix or has the batch of a.", .takes_tiny_tiles = true},
    {"addmm",
     "Tensor input_tensor, Tensor mat1_tensor, Tensor mat2_tensor, *, float alpha=1.0, "
     "float beta=1.0, MatmulProgramConfig? program_config=None, " TW_MATMUL_OPTIONS,
     addmm, .doc = "beta * input_tensor + alpha * (mat1_tensor @ mat2_tensor).",
     .takes_tiny_tiles = true},
    {0},
};
