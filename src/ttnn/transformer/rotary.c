/* Rotary embeddings: x * cos + rotated(x) * sin. */
#include "base/numbers.h"
#include "ttnn/formulas.h"
#include "ttnn/products.h"

static tw_status combine(tw_call *call, const tw_view *x, const tw_view *rotated,
                         const tw_view angles[2], tw_tensor *result)
{
    tw_fidelity fidelity =
        tw_fields_compute(&call->args, "compute_kernel_config", (tw_compute_config){TW_HIFI4})
            .fidelity;
    tw_view values[] = {*x, *rotated}, factors[] = {angles[0], angles[1]};
    /* Element by element, the first factor is in the register that holds a product's weight. */
    for (int i = 0; i < 2; i++)
        TW_TRY(tw_call_apply_fidelity(call, fidelity, &factors[i], &values[i]));
    return tw_formula_fill(call,
                           TW_FORMULA("x * cosine + rotated * sine", {"x", .view = &values[0]},
                                      {"rotated", .view = &values[1]},
                                      {"cosine", .view = &factors[0]},
                                      {"sine", .view = &factors[1]}),
                           result);
}

/* The halves of each row change places */

/* Upstream tilizes a row-major operand of these ops by itself. */
static tw_status read_as_tiles(tw_call *call, const char *name, tw_operand *out_operand)
{
    TW_TRY(tw_read_operand(call, name, 4, TW_TAKES_FLOATS, out_operand));
    tw_spec spec = *out_operand->spec;
    spec.layout = TW_TILED;
    TW_TRY(tw_call_convert(call, out_operand->tensor, &spec, &out_operand->tensor));
    TW_TRY(tw_call_view(call, out_operand->tensor, &out_operand->view));
    out_operand->padded = out_operand->view;
    out_operand->padded.shape = tw_spec_padded_shape(&spec);
    return tw_need_divisible(call, "Input X dimension", spec.shape.dims[3], "two tiles",
                             2 * TW_TILE_SIZE);
}

static tw_status swap_halves(tw_call *call, const tw_view *x, const tw_view *target)
{
    int64_t half = x->shape.dims[3] / 2;
    tw_view first = tw_view_slice(x, 3, 0, half, 1), second = tw_view_slice(x, 3, half, half, 1);
    tw_view left = tw_view_slice(target, 3, 0, half, 1),
            right = tw_view_slice(target, 3, half, half, 1);
    tw_elementwise_params negation = {tw_expr_of(TW_FN_NEG, 1, NULL), target->dtype};
    TW_TRY(tw_call_run(call, &tw_op_elementwise, &(tw_op_args){&negation, &second, 1}, &left));
    return tw_call_copy_view(call, &first, &right);
}

static tw_status rotate_half(tw_call *call)
{
    tw_operand input;
    TW_TRY(read_as_tiles(call, "input", &input));
    tw_spec spec = input.tensor->spec;
    spec.memory = tw_fields_memory(&call->args, "memory_config", &spec.memory);
    TW_NEED(call, !tw_memory_is_sharded(&input.spec->memory) && !tw_memory_is_sharded(&spec.memory),
            "RotateHalf does not currently support sharding");
    tw_tensor *result;
    tw_view target;
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(tw_call_stream(call, 2, spec.dtype, result));
    TW_TRY(tw_call_view(call, result, &target));
    TW_TRY(swap_halves(call, &input.view, &target));
    return tw_call_return(call, result);
}

/* On the input's cores, or else on as many as take the same number of tile rows each. */
static tw_status place_rotated(tw_call *call, const tw_operand *input, tw_spec *spec)
{
    const tw_memory_config *own = &input->spec->memory;
    tw_memory_config *memory = &spec->memory;
    tw_matrix matrix = tw_spec_matrix(&input->tensor->spec);
    if (tw_memory_is_sharded(own)) {
        TW_TRY(tw_need_whole_rows(call, input->name, input->spec));
        TW_TRY(tw_need_divisible(call, "the height of the input", matrix.height, "its shard height",
                                 own->shard_height));
    }
    TW_TRY(tw_need_memory_layout(call, "memory_config", memory,
                                 TW_BY_PAGE | TW_BY_HEIGHT | TW_BY_BLOCK));
    if (!tw_memory_is_sharded(memory))
        return TW_OK;
    *memory = (tw_memory_config){memory->layout,    memory->buffer, own->cores,
                                 own->shard_height, matrix.width,   own->column_major};
    if (tw_memory_is_sharded(own))
        return TW_OK;
    tw_grid grid = call->device->ledger.card.grid;
    int64_t cores = grid.x * grid.y;
    while (matrix.height / TW_TILE_SIZE % cores)
        cores--;
    memory->cores = tw_cores_first(cores, grid);
    memory->shard_height = matrix.height / cores;
    return TW_OK;
}

static tw_status rotary_embedding(tw_call *call)
{
    tw_operand input, cosine, sine;
    TW_TRY(read_as_tiles(call, "input_tensor", &input));
    TW_TRY(read_as_tiles(call, "cos_cache", &cosine));
    TW_TRY(read_as_tiles(call, "sin_cache", &sine));
    const int64_t *dims = input.padded.shape.dims, length = cosine.padded.shape.dims[2];
    TW_NEED(call,
            cosine.spec->dtype == sine.spec->dtype &&
                tw_shape_equal(&cosine.padded.shape, &sine.padded.shape) &&
                tw_shape_equal(&cosine.padded.shape, &TW_SHAPE(1, 1, length, dims[3])),
            "Cosine and Sine cache dimensions must match, as [1, 1, positions, %lld], and so must "
            "their dtypes",
            (long long)dims[3]);
    bool is_one_token = tw_fields_has(&call->args, "token_index");
    int64_t first = tw_fields_int(&call->args, "token_index"), count = is_one_token ? 1 : dims[2];
    TW_NEED(call, !is_one_token || dims[0] == 1,
            "When token index is provided, sequence length must be 1");
    TW_TRY(tw_need_at_most(call, "the number of positions", first + count,
                           "the length of cos_cache", length));

    tw_spec spec = {input.spec->dtype, input.padded.shape, TW_TILED,
                    .memory = tw_fields_memory(&call->args, "memory_config", &input.spec->memory)};
    tw_tensor *result;
    TW_TRY(place_rotated(call, &input, &spec));
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(tw_call_stream(call, 4, spec.dtype, result));
    tw_view rotated, angles[] = {tw_view_slice(&cosine.padded, 2, first, count, 1),
                                 tw_view_slice(&sine.padded, 2, first, count, 1)};
    TW_TRY(tw_call_scratch(call, tw_view_type(&input.padded), &rotated));
    TW_TRY(swap_halves(call, &input.padded, &rotated));
    TW_TRY(combine(call, &input.padded, &rotated, angles, result));
    return tw_call_return(call, result);
}

/* Each 32 columns are multiplied by a matrix */

typedef struct rotation {
    tw_operand angles[2], matrix;
    tw_compute_config compute;
    bool is_decoding;
} rotation;

static tw_status read_rotation(tw_call *call, bool is_decoding, rotation *job)
{
    job->is_decoding = is_decoding;
    job->compute =
        tw_fields_compute(&call->args, "compute_kernel_config", (tw_compute_config){TW_HIFI4});
    TW_TRY(tw_read_operand(call, "cos_cache", 4, TW_TAKES_BFLOAT16, &job->angles[0]));
    TW_TRY(tw_read_operand(call, "sin_cache", 4, TW_TAKES_BFLOAT16, &job->angles[1]));
    TW_TRY(tw_read_tiles(call, "trans_mat", 4, TW_TAKES_BFLOAT16, &job->matrix));
    TW_NEED(call, tw_shape_equal(&job->angles[0].view.shape, &job->angles[1].view.shape),
            "Cos and Sin dims must match");
    const tw_memory_config *memory = &job->matrix.spec->memory;
    const int64_t *dims = job->matrix.view.shape.dims;
    if (is_decoding)
        TW_TRY(tw_need_memory_layout(call, job->matrix.name, memory, TW_BY_HEIGHT));
    TW_NEED(
        call,
        dims[3] == TW_TILE_SIZE &&
            (is_decoding ? memory->shard_height == TW_TILE_SIZE
                         : dims[0] * dims[1] == 1 && dims[2] == TW_TILE_SIZE),
        "Transformation matrix must be one tile, and in decode mode one on each core, but it is %s",
        tw_shape_text(&job->matrix.view.shape).text);
    return TW_OK;
}

static tw_status read_heads(tw_call *call, const char *name, const rotation *job,
                            tw_operand *out_input)
{
    TW_TRY(tw_read_operand(call, name, 4, TW_TAKES_BFLOAT16, out_input));
    const int64_t *dims = out_input->view.shape.dims;
    TW_TRY(tw_need_divisible(call, "Head dim", dims[3], "a tile", TW_TILE_SIZE));
    TW_TRY(tw_need_equal(call, "the head dim of cos_cache", job->angles[0].view.shape.dims[3],
                         "that of the input", dims[3]));
    TW_NEED(call, dims[3] <= 128 || !job->compute.float32_dest,
            "If head_dim is > 128, fp32_dest_acc_en must be False");
    TW_NEED(call, !job->is_decoding || dims[0] == 1,
            "in decode mode the input must be [1, users, heads, head dim]");
    const tw_operand *operands[] = {out_input, &job->angles[0], &job->angles[1]};
    for (size_t i = 0; i < TW_COUNT_OF(operands); i++) {
        TW_TRY(tw_need_memory_layout(call, operands[i]->name, &operands[i]->spec->memory,
                                     job->is_decoding ? TW_BY_HEIGHT : TW_BY_PAGE));
        TW_NEED(call, operands[i]->spec->layout == out_input->spec->layout,
                "%s must have the layout of %s", operands[i]->name, name);
    }
    return TW_OK;
}

/* [a, b, rows, columns] as [a, b, columns / 32, rows, 32] */
static tw_view by_tile_columns(const tw_view *view)
{
    const int64_t *dims = view->shape.dims;
    tw_view split = *view;
    split.shape = TW_SHAPE(dims[0], dims[1], dims[3] / TW_TILE_SIZE, dims[2], TW_TILE_SIZE);
    split.strides[2] = TW_TILE_SIZE;
    split.strides[3] = view->strides[2];
    split.strides[4] = 1;
    return split;
}

/* A user's angles and matrix are those on their core, which is number `first_core` + user. */
static tw_status rotate(tw_call *call, const rotation *job, const tw_view *x, int64_t first_core,
                        tw_tensor *result)
{
    const int64_t *dims = x->shape.dims, tile_step = TW_TILE_SIZE * TW_TILE_SIZE;
    tw_view matrix = job->matrix.padded, angles[2], rotated;
    bool has_own =
        job->is_decoding && tw_shape_count(&matrix.shape) / tile_step >= first_core + dims[1];
    matrix.shape = TW_SHAPE(has_own ? dims[1] : 1, 1, TW_TILE_SIZE, TW_TILE_SIZE);
    matrix.offset += has_own ? first_core * tile_step : 0;
    matrix.strides[0] = tile_step;
    for (int i = 0; i < 2; i++) {
        angles[i] = job->angles[i].view;
        bool is_row_each =
            !job->is_decoding || (!tw_view_is_tiled(x) && angles[i].shape.dims[2] == dims[2]);
        angles[i].shape.dims[2] = is_row_each ? dims[2] : 1;
        if (job->is_decoding)
            angles[i] = tw_view_slice(&angles[i], 1, first_core, dims[1], 1);
    }
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, x->shape}, &rotated));
    tw_view source = by_tile_columns(x), target = by_tile_columns(&rotated);
    TW_TRY(tw_multiply_views(call, job->compute.fidelity, &source, &matrix, &target));
    TW_TRY(combine(call, x, &rotated, angles, result));
    return tw_call_return(call, result);
}

static tw_status rotary_embedding_llama(tw_call *call)
{
    rotation job;
    tw_operand input;
    TW_TRY(read_rotation(call, tw_fields_flag(&call->args, "is_decode_mode"), &job));
    TW_TRY(read_heads(call, "input_tensor", &job, &input));
    TW_TRY(tw_call_need_tiles(call, input.tensor, input.name));
    const int64_t *dims = input.view.shape.dims, *angles = job.angles[0].padded.shape.dims;
    TW_TRY(tw_need_at_most(call, "Head dim", dims[3], "eight tiles", 8 * TW_TILE_SIZE));
    if (job.is_decoding)
        TW_TRY(tw_need_equal(call, "the batch size of cos_cache", angles[1], "that of the input",
                             dims[1]));
    else
        TW_NEED(call,
                angles[0] == 1 && (angles[1] == 1 || angles[1] == dims[1]) && angles[2] >= dims[2],
                "Cos dims must match input dims, but they are %s and %s",
                tw_shape_text(&job.angles[0].view.shape).text,
                tw_shape_text(&input.view.shape).text);
    tw_spec spec = *input.spec;
    tw_tensor *result;
    tw_call_place(call, input.spec, &spec);
    TW_TRY(
        tw_need_memory_layout(call, "memory_config", &spec.memory, 1 << input.spec->memory.layout));
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(tw_call_stream(call, (int)(2 * dims[3] / TW_TILE_SIZE), spec.dtype, result));
    return rotate(call, &job, &input.view, 0, result);
}

static tw_status rotary_embedding_fused(tw_call *call)
{
    rotation job;
    tw_operand q, k;
    TW_TRY(read_rotation(call, true, &job));
    TW_TRY(read_heads(call, "q_input_tensor", &job, &q));
    TW_TRY(read_heads(call, "k_input_tensor", &job, &k));
    int64_t users = q.view.shape.dims[1];
    const tw_core_set *q_cores = &q.spec->memory.cores, *k_cores = &k.spec->memory.cores;
    TW_TRY(tw_need_equal(call, "the batch size of K", k.view.shape.dims[1], "that of Q", users));
    TW_TRY(tw_need_at_most(call, "the batch size", users, "half of 64 cores", 32));
    TW_TRY(tw_need_equal(call, "the batch size of cos_cache", job.angles[0].view.shape.dims[1],
                         "those of Q and K together", 2 * users));
    TW_NEED(call, !tw_cores_meet(q_cores, k_cores), "Q and K must not overlap in their cores");
    TW_TRY(tw_need_at_most(call, "the cores of Q and K",
                           tw_cores_count(q_cores) + tw_cores_count(k_cores), "those of trans_mat",
                           tw_cores_count(&job.matrix.spec->memory.cores)));
    tw_tensor *results[2];
    TW_TRY(tw_call_create(call, q.spec, &results[0]));
    TW_TRY(tw_call_create(call, k.spec, &results[1]));
    TW_TRY(tw_call_stream(call, (int)tw_min(2 * q.view.shape.dims[3] / TW_TILE_SIZE, 1 << 20),
                          TW_BFLOAT16, results[0]));
    TW_TRY(rotate(call, &job, &q.view, 0, results[0]));
    return rotate(call, &job, &k.view, users, results[1]);
}

#define ANGLES "Tensor cos_cache, Tensor sin_cache, "
#define COMPUTE "ComputeKernelConfig? compute_kernel_config=None"

const tw_ttnn_op tw_rotary_ops[] = {
    {"experimental.rotate_half", "Tensor input, *, MemoryConfig? memory_config=None", rotate_half,
     .doc = "The second half of each row, negated, and then the first."},
    {"experimental.rotary_embedding",
     "Tensor input_tensor, " ANGLES
     "size? token_index=None, *, MemoryConfig? memory_config=None, " COMPUTE,
     rotary_embedding,
     .doc = "x * cos + rotate_half(x) * sin, by the angles of each row or of token_index. "
            "The result has the padded shape.",
     .runtime_args = "token_index"},
    {"experimental.rotary_embedding_llama",
     "Tensor input_tensor, " ANGLES
     "Tensor trans_mat, *, bool is_decode_mode=False, MemoryConfig? memory_config=None, " COMPUTE,
     rotary_embedding_llama,
     .doc = "x * cos + (x @ trans_mat) * sin, where trans_mat turns each 32 columns."},
    {"experimental.rotary_embedding_llama_fused_qk",
     "Tensor q_input_tensor, Tensor k_input_tensor, " ANGLES "Tensor trans_mat, *, " COMPUTE,
     rotary_embedding_fused,
     .doc = "rotary_embedding_llama in decode mode for both; the angles of the keys follow those "
            "of the queries."},
    {0},
};
