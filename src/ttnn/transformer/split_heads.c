/* Rows of queries, keys and values side by side become a tensor of heads for each of the three. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/products.h"

enum {
    QUERIES,
    KEYS,
    VALUES,
    PARTS
};

/* Each is its own inverse, from and to [batch, heads, rows, head size]. */
static const int64_t in_order[] = {0, 1, 2, 3}, transposed[] = {0, 1, 3, 2},
                     users_first[] = {0, 2, 1, 3}, heads_first[] = {1, 0, 2, 3};

typedef struct splitting {
    tw_operand input, input_kv;
    tw_view sources[PARTS]; /* [batch, 1, rows, columns]; absent for a part that stays zero */
    int64_t heads[PARTS], head_size;
    int64_t groups; /* the columns are this many runs of some queries, keys and values */
    const int64_t *orders[PARTS];
    tw_memory_config memory[PARTS];
} splitting;

typedef struct split_form {
    tw_status (*prepare)(tw_call *call, splitting *job);
    int64_t rank;
    int64_t heads, kv_heads; /* of an op without these parameters, whose heads have 64 columns */
    bool keeps_padding;      /* the padded rows become rows of the results */
} split_form;

static tw_shape shape_of(const splitting *job, int part)
{
    const int64_t *dims =
        job->sources[tw_view_is_present(&job->sources[part]) ? part : QUERIES].shape.dims;
    tw_view heads = {.shape = TW_SHAPE(dims[0], job->heads[part], dims[2], job->head_size)};
    return tw_view_permute(&heads, job->orders[part]).shape;
}

static tw_status find_head_size(tw_call *call, splitting *job)
{
    int64_t width = job->sources[QUERIES].shape.dims[3], kv_heads = 2 * job->heads[KEYS];
    int64_t heads = job->heads[QUERIES] + (job->input_kv.tensor ? 0 : kv_heads);
    TW_TRY(tw_need_divisible(call, "Unsupported input shape: the hidden size", width,
                             "the number of heads in it", heads));
    job->head_size = width / heads;
    TW_NEED(call, job->head_size % TW_TILE_SIZE == 0,
            "Invalid head size: %" PRId64
            ". Head size must be a multiple of 32! Update the preceding matmul "
            "to have the padding in the weights!",
            job->head_size);
    if (!job->input_kv.tensor)
        return TW_OK;
    const int64_t *kv = job->sources[KEYS].shape.dims;
    TW_TRY(tw_need_dtype(call, job->input_kv.name, job->input_kv.spec->dtype,
                         1 << job->input.spec->dtype));
    TW_TRY(tw_need_equal(call, "KV tensor batch dim", kv[0], "that of Q",
                         job->sources[QUERIES].shape.dims[0]));
    return tw_need_equal(call, "KV tensor hidden size", kv[3], "that of its heads",
                         kv_heads * job->head_size);
}

static tw_status need_same_rows(tw_call *call, const splitting *job)
{
    return tw_need_equal(call, "KV tensor seq_len", job->sources[KEYS].shape.dims[2], "that of Q",
                         job->sources[QUERIES].shape.dims[2]);
}

static tw_status interleave(tw_call *call, splitting *job)
{
    TW_TRY(find_head_size(call, job));
    TW_TRY(need_same_rows(call, job));
    return tw_need_memory_layout(call, "memory_config", &job->memory[QUERIES], TW_BY_PAGE);
}

static tw_status group_by_keys(tw_call *call, splitting *job)
{
    job->groups = job->heads[KEYS];
    return tw_need_divisible(call, "num_heads", job->heads[QUERIES], "num_kv_heads", job->groups);
}

static void set_shards(splitting *job, int part, const tw_core_set *cores, int64_t height,
                       bool column_major)
{
    tw_memory_config *memory = &job->memory[part];
    *memory = (tw_memory_config){memory->layout,
                                 memory->buffer,
                                 *cores,
                                 height,
                                 tw_round_up(shape_of(job, part).dims[3], TW_TILE_SIZE),
                                 column_major};
}

/* The results stay on the cores of a block-sharded input. */
static tw_status share_cores(tw_call *call, splitting *job, int64_t *out_columns)
{
    const tw_memory_config *input = &job->input.spec->memory;
    TW_TRY(tw_need_memory_layout(call, job->input.name, input, TW_BY_BLOCK));
    TW_TRY(tw_need_memory_layout(call, "memory_config", &job->memory[QUERIES], TW_BY_HEIGHT));
    TW_TRY(find_head_size(call, job));
    tw_grid grid = tw_cores_extent(&input->cores);
    *out_columns = input->column_major ? grid.y : grid.x;
    TW_TRY(tw_need_equal(call, "Batch size", job->sources[QUERIES].shape.dims[0],
                         "the cores that share the rows", grid.x * grid.y / *out_columns));
    TW_TRY(tw_need_divisible(call, "num_kv_heads", job->heads[KEYS],
                             "the cores that share the columns", *out_columns));
    for (int part = 0; part < PARTS; part++) {
        tw_spec spec = {TW_BFLOAT16, shape_of(job, part), TW_TILED};
        set_shards(job, part, &input->cores, tw_spec_matrix(&spec).height / (grid.x * grid.y),
                   input->column_major);
    }
    return TW_OK;
}

static tw_status from_blocks(tw_call *call, splitting *job)
{
    int64_t columns;
    if (job->input_kv.tensor)
        TW_TRY(tw_need_memory_layout(call, job->input_kv.name, &job->input_kv.spec->memory,
                                     TW_BY_BLOCK));
    TW_TRY(group_by_keys(call, job));
    return share_cores(call, job, &columns);
}

/* Each core holds its queries, then its keys, then its values. */
static tw_status from_bert(tw_call *call, splitting *job)
{
    job->orders[KEYS] = transposed;
    TW_TRY(tw_need_dtype(call, job->input.name, job->input.spec->dtype,
                         TW_TAKES_BFLOAT16 | TW_TAKES_BFLOAT8));
    if (tw_memory_is_sharded(&job->input.spec->memory))
        return share_cores(call, job, &job->groups);
    int64_t batch = job->sources[QUERIES].shape.dims[0];
    TW_NEED(call, batch >= 7 && batch <= 9,
            "Input batch size must be between 7 to 9; use "
            "transformer.split_query_key_value_and_split_heads");
    return interleave(call, job);
}

/* A sharded input has one head of keys on each core, and the results one head on each. */
static tw_status from_any(tw_call *call, splitting *job)
{
    const tw_memory_config *input = &job->input.spec->memory;
    if (!tw_memory_is_sharded(input))
        return interleave(call, job);
    TW_TRY(find_head_size(call, job));
    TW_TRY(need_same_rows(call, job));
    TW_TRY(group_by_keys(call, job));
    TW_TRY(tw_need_memory_layout(call, "memory_config", &job->memory[QUERIES],
                                 TW_BY_HEIGHT | TW_BY_BLOCK));
    TW_TRY(tw_need_row_order(call, job->input.name, input));
    TW_TRY(tw_need_equal(call, "the shard height", input->shard_height, "the height of the input",
                         tw_spec_matrix(job->input.spec).height));
    TW_TRY(tw_need_equal(call, "the shard width", input->shard_width,
                         "the columns for one head of keys",
                         job->sources[QUERIES].shape.dims[3] / job->groups));
    TW_NEED(call, job->orders[KEYS] == in_order,
            "Transpose K heads must be false for a sharded input");
    for (int part = 0; part < PARTS; part++) {
        tw_core_set cores;
        TW_TRY(tw_take_cores(call, tw_all_cores(call), 0, job->heads[part], false, &cores));
        set_shards(job, part, &cores, TW_TILE_SIZE, false);
    }
    return TW_OK;
}

static tw_status from_sequences(tw_call *call, splitting *job)
{
    enum {
        FALCON_HEADS = 71
    };
    if (tw_fields_has(&call->args, "num_kv_heads")) {
        TW_NEED(call, job->orders[KEYS] == in_order,
                "Invalid configuration: with num_kv_heads, transpose_key must be False");
        TW_TRY(interleave(call, job));
        if (job->heads[QUERIES] == FALCON_HEADS && job->heads[KEYS] == 1 && job->head_size == 64)
            return TW_OK;
        return tw_call_warn(call, "with num_kv_heads a card takes only 71 heads of 64 and one of "
                                  "keys; use experimental.nlp_create_qkv_heads");
    }
    if (!tw_memory_is_sharded(&job->input.spec->memory))
        return interleave(call, job);
    TW_NEED(call, !job->input_kv.tensor, "KV tensor should not be provided with a sharded input");
    return from_blocks(call, job);
}

static tw_status from_fixed(tw_call *call, splitting *job)
{
    TW_TRY(interleave(call, job));
    return tw_need_equal(call, "Unsupported input shape: the head size", job->head_size,
                         "the only one of this op", 64);
}

static tw_status from_queries(tw_call *call, splitting *job)
{
    job->head_size = TW_TILE_SIZE;
    job->sources[QUERIES].shape.dims[3] = job->input.padded.shape.dims[3];
    job->sources[KEYS] = job->sources[VALUES] = (tw_view){0};
    for (int part = 0; part < PARTS; part++)
        job->heads[part] = job->sources[QUERIES].shape.dims[3] / TW_TILE_SIZE;
    return tw_need_memory_layout(call, "memory_config", &job->memory[QUERIES], TW_BY_PAGE);
}

/* [1, S, S, columns] gives [heads, S, S, head size]. */
static tw_status from_pairs(tw_call *call, splitting *job)
{
    if (job->orders[KEYS] == transposed || tw_memory_is_sharded(&job->input.spec->memory))
        return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                       "Tilework implements only interleaved inputs and transpose_k_heads=False");
    for (int part = 0; part < PARTS; part++) {
        job->sources[part] = tw_view_permute(&job->sources[part], heads_first);
        job->orders[part] = heads_first;
    }
    return interleave(call, job);
}

static tw_status slice_users(tw_call *call, splitting *job)
{
    tw_operand offset;
    const int32_t *first = NULL;
    TW_TRY(tw_read_operand(call, "batch_offset", 0, TW_TAKES_INT32 | TW_TAKES_UINT32, &offset));
    TW_NEED(call, !offset.tensor == !tw_fields_has(&call->args, "slice_size"),
            "Both batch_offset and slice_size must be provided, or neither");
    if (!offset.tensor)
        return TW_OK;
    TW_TRY(tw_read_integers(call, &offset.view, &first));
    int64_t count = tw_fields_int(&call->args, "slice_size"), start = first ? *first : 0;
    TW_NEED(call, count > 0 && start >= 0 && start + count <= TW_TILE_SIZE,
            "batch_offset %" PRId64 " and slice_size %" PRId64 " are not within the 32 users",
            start, count);
    for (int part = 0; part < PARTS; part++)
        job->sources[part] = tw_view_slice(&job->sources[part], 2, start, count, 1);
    return TW_OK;
}

/* [1, 1, users, columns] gives [1, users, heads, head size], with one user on each core. */
static tw_status from_users(tw_call *call, splitting *job)
{
    const tw_memory_config *input = &job->input.spec->memory;
    const int64_t *dims = job->sources[QUERIES].shape.dims;
    TW_TRY(tw_need_dtype(call, job->input.name, job->input.spec->dtype, TW_TAKES_PLAIN_FLOATS));
    TW_TRY(tw_need_memory_layout(call, job->input.name, input, TW_BY_PAGE | TW_BY_WIDTH));
    TW_TRY(tw_need_row_order(call, job->input.name, input));
    TW_NEED(call, dims[0] == 1 && dims[2] <= TW_TILE_SIZE,
            "Unsupported input shape %s: it must be [1, 1, at most 32 users, columns]",
            tw_shape_text(&job->input.spec->shape).text);
    TW_TRY(tw_need_at_most(call, "num_heads", job->heads[QUERIES], "a tile's rows", TW_TILE_SIZE));
    TW_TRY(
        tw_need_at_most(call, "num_kv_heads", job->heads[KEYS], "num_heads", job->heads[QUERIES]));
    TW_TRY(find_head_size(call, job));
    TW_TRY(slice_users(call, job));
    bool keys_apart = tw_memory_is_sharded(input) &&
                      tw_fields_has(&call->args, "overlap_qk_coregrid") &&
                      !tw_fields_flag(&call->args, "overlap_qk_coregrid");
    if (keys_apart)
        TW_TRY(tw_need_divisible(call, "without overlap_qk_coregrid, the head size", job->head_size,
                                 "the shard width", input->shard_width));

    tw_memory_config given = tw_fields_memory(&call->args, "memory_config", &tw_dram);
    tw_core_set available = tw_memory_has_shard_spec(&given) ? given.cores : tw_all_cores(call),
                cores;
    for (int part = 0; part < PARTS; part++) {
        TW_TRY(tw_take_cores(call, available, keys_apart && part == KEYS ? dims[2] : 0, dims[2],
                             false, &cores));
        job->orders[part] = users_first;
        job->memory[part] = (tw_memory_config){TW_HEIGHT_SHARDED, TW_L1};
        set_shards(job, part, &cores, TW_TILE_SIZE, false);
    }
    return TW_OK;
}

static tw_status read_source(tw_call *call, const char *name, tw_operand *out_operand,
                             tw_view *out_view)
{
    const split_form *form = call->op->variant;
    TW_TRY(tw_read_tiles(call, name, form->rank, TW_TAKES_WIDE_FLOATS, out_operand));
    if (!out_operand->tensor)
        return TW_OK;
    *out_view = out_operand->view;
    const int64_t *dims = out_operand->view.shape.dims;
    if (form->rank == 3)
        return tw_call_reshape_view(call, out_view, &TW_SHAPE(dims[0], 1, dims[1], dims[2]));
    if (form->keeps_padding)
        out_view->shape.dims[2] = out_operand->padded.shape.dims[2];
    int axis = form->prepare == from_pairs ? 0 : 1;
    TW_NEED(call, dims[axis] == 1, "Unsupported input shape %s: dimension %d of %s must be 1",
            tw_shape_text(&out_view->shape).text, axis, name);
    return TW_OK;
}

static int64_t count_or(const tw_call *call, const char *name, int64_t fallback)
{
    return tw_fields_has(&call->args, name) ? tw_fields_int(&call->args, name) : fallback;
}

static tw_status read_job(tw_call *call, splitting *job)
{
    const split_form *form = call->op->variant;
    *job = (splitting){.groups = 1, .orders = {in_order, in_order, in_order}};
    TW_TRY(read_source(call, "input_tensor", &job->input, &job->sources[QUERIES]));
    job->sources[KEYS] = job->sources[QUERIES];
    TW_TRY(read_source(call, "kv_input_tensor", &job->input_kv, &job->sources[KEYS]));
    job->sources[VALUES] = job->sources[KEYS];
    job->heads[QUERIES] = count_or(call, "num_heads", form->heads);
    job->heads[KEYS] = job->heads[VALUES] =
        count_or(call, "num_kv_heads", form->kv_heads ? form->kv_heads : job->heads[QUERIES]);
    TW_NEED(call, job->heads[QUERIES] > 0 && job->heads[KEYS] > 0,
            "the number of heads must not be 0");
    if (tw_fields_flag(&call->args, "transpose_key") ||
        tw_fields_flag(&call->args, "transpose_k_heads"))
        job->orders[KEYS] = transposed;
    for (int part = 0; part < PARTS; part++)
        job->memory[part] =
            tw_fields_memory(&call->args, "memory_config", &job->input.spec->memory);
    return form->prepare(call, job);
}

static tw_status create_part(tw_call *call, const splitting *job, int part, tw_tensor **out_result)
{
    tw_items given = tw_fields_items(&call->args, "output_tensors");
    tw_spec spec = {job->input.spec->dtype, shape_of(job, part), TW_TILED,
                    .memory = job->memory[part]};
    if (given.count == 0)
        return tw_call_create(call, &spec, out_result);
    TW_NEED(call, given.count == PARTS, "Must have 3 output tensors");
    *out_result = given.items[part].tensor;
    const tw_spec *own = &(*out_result)->spec;
    TW_NEED(call,
            own->dtype == spec.dtype && own->layout == TW_TILED &&
                tw_shape_equal(&own->shape, &spec.shape),
            "output tensor %d is %s, but the result is %s", part, tw_spec_text(own).text,
            tw_spec_text(&spec).text);
    (*out_result)->buffer->is_dry |= call->is_dry;
    return TW_OK;
}

static tw_status copy_part(tw_call *call, const splitting *job, int part, tw_tensor *result)
{
    tw_view source = job->sources[part], target;
    if (!tw_view_is_present(&source))
        return TW_OK;
    int64_t heads = job->heads[part] / job->groups, before = 0;
    for (int other = job->input_kv.tensor ? KEYS : QUERIES; other < part; other++)
        before += job->heads[other] / job->groups;
    const int64_t *dims = job->sources[part].shape.dims, *strides = job->sources[part].strides;
    source.shape = TW_SHAPE(dims[0], job->groups, heads, dims[2], job->head_size);
    source.offset += before * job->head_size;
    const int64_t steps[] = {strides[0], dims[3] / job->groups, job->head_size, strides[2], 1};
    for (size_t axis = 0; axis < TW_COUNT_OF(steps); axis++)
        source.strides[axis] = steps[axis];

    TW_TRY(tw_call_view(call, result, &target));
    target = tw_view_permute(&target, job->orders[part]);
    TW_TRY(tw_call_reshape_view(call, &target, &source.shape));
    return tw_call_copy_view(call, &source, &target);
}

static tw_status split_heads(tw_call *call)
{
    splitting job;
    tw_tensor *results[PARTS];
    TW_TRY(read_job(call, &job));
    for (int part = 0; part < PARTS; part++)
        TW_TRY(create_part(call, &job, part, &results[part]));
    TW_TRY(tw_call_stream(call, 1, job.input.spec->dtype, results[KEYS]));
    for (int part = 0; part < PARTS; part++) {
        TW_TRY(copy_part(call, &job, part, results[part]));
        TW_TRY(tw_call_return(call, results[part]));
    }
    return TW_OK;
}

#define INPUT "Tensor input_tensor|input, "
#define KV "kv_input_tensor|input_kv"
#define HEADS "*, size num_heads, size? num_kv_heads=None, "
#define OUTPUTS "MemoryConfig? memory_config=None, Tensor[]? output_tensors=None"
#define NLP HEADS "bool transpose_k_heads=True, " OUTPUTS
#define FORM(...)                                                                                  \
    split_heads, &(const split_form)                                                               \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

const tw_ttnn_op tw_split_heads_ops[] = {
    {"transformer.split_query_key_value_and_split_heads",
     INPUT "Tensor? " KV "=None, " HEADS
           "bool transpose_key=True, MemoryConfig? memory_config=None",
     FORM(from_sequences, 3),
     "[batch, rows, columns] to queries, keys and values of [batch, heads, rows, head size]. A "
     "sharded input has the three side by side for each head."},
    {"experimental.split_query_key_value_and_split_heads",
     INPUT "Grid compute_with_storage_grid_size, *, size num_heads=16, " OUTPUTS,
     FORM(from_bert, 4, .keeps_padding = true),
     "Splits heads and transposes the keys. A sharded input has the three side by side on each "
     "core."},
    {"experimental.nlp_create_qkv_heads", INPUT "Tensor? " KV "=None, " NLP, FORM(from_any, 4),
     "[batch, 1, rows, columns] to queries, keys and values of [batch, heads, rows, head size]."},
    {"experimental.create_qkv_heads", INPUT NLP, FORM(from_blocks, 4, .keeps_padding = true),
     "Splits a block-sharded input that has each head of keys and values after its queries."},
    {"experimental.create_qkv_heads_from_separate_tensors", INPUT "Tensor " KV ", " NLP,
     FORM(from_blocks, 4, .keeps_padding = true),
     "Splits block-sharded queries, and keys and values that alternate head by head."},
    {"experimental.nlp_create_qkv_heads_decode",
     INPUT HEADS
     "bool? overlap_qk_coregrid=True, Tensor? batch_offset=None, size? slice_size=None, " OUTPUTS,
     FORM(from_users, 4),
     "[1, 1, users, columns] to three of [1, users, heads, head size], a user to a core."},
    {"experimental.nlp_create_qkv_heads_boltz", INPUT "Tensor? " KV "=None, " NLP,
     FORM(from_pairs, 4), "[1, S, S, columns] to three of [heads, S, S, head size]."},
    {"experimental.nlp_create_qkv_heads_falcon7b", INPUT "*, " OUTPUTS,
     FORM(from_fixed, 4, 71, 1, true),
     "Splits 71 heads of queries and one of keys and values, each of 64 columns."},
    {"experimental.nlp_create_qkv_heads_vit", INPUT "*, " OUTPUTS,
     FORM(from_fixed, 4, 12, 12, true),
     "Splits 12 heads each of queries, keys and values, of 64 columns."},
    {"experimental.nlp_create_qkv_heads_segformer", INPUT "*, " OUTPUTS,
     FORM(from_queries, 4, 1, 1, true),
     "Splits the input into heads of 32 columns. Only the first of the three results is written."},
    {0},
};
