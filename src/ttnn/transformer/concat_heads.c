/* Heads go side by side again, in the columns of one tensor. */
#include "base/numbers.h"
#include "ttnn/products.h"

typedef struct concat_form {
    int64_t order[4]; /* of the input's axes: two of rows, the heads, and their columns */
    enum {
        ROWS_IN_3D,       /* [batch, rows, columns] */
        ROWS_AFTER_BATCH, /* [batch, 1, rows, columns] */
        ROWS_IN_PAIRS,    /* [1, rows, rows, columns] */
    } result;
} concat_form;

/* Each core keeps its heads. */
static tw_status place(tw_call *call, const tw_operand *input, tw_memory_config *memory)
{
    const tw_memory_config *own = &input->spec->memory;
    if (!tw_memory_is_sharded(own))
        return tw_need_memory_layout(call, "memory_config", memory, TW_BY_PAGE);
    const int64_t *dims = input->padded.shape.dims;
    TW_TRY(tw_need_whole_rows(call, input->name, input->spec));
    TW_TRY(tw_need_divisible(call, "the shard height", own->shard_height,
                             "the padded rows of a head", dims[2]));
    int64_t heads = own->shard_height / dims[2];
    TW_TRY(tw_need_divisible(call, "the number of heads", dims[1], "those in a shard", heads));
    TW_TRY(tw_need_memory_layout(call, "memory_config", memory,
                                 TW_BY_PAGE | TW_BY_WIDTH | TW_BY_BLOCK));
    if (tw_memory_is_sharded(memory))
        *memory = (tw_memory_config){memory->layout, memory->buffer,  own->cores,
                                     dims[2],        heads * dims[3], own->column_major};
    return TW_OK;
}

static tw_status concat_heads(tw_call *call)
{
    const concat_form *form = call->op->variant;
    tw_operand input;
    TW_TRY(tw_read_tiles(call, "input_tensor", 4, TW_TAKES_WIDE_FLOATS, &input));
    tw_view source = tw_view_permute(&input.view, form->order);
    const int64_t *dims = source.shape.dims, columns = dims[2] * dims[3];
    if (dims[3] % TW_TILE_SIZE) {
        TW_NEED(call, form->result != ROWS_IN_3D,
                "Head size must be a multiple of 32!  Update matmul that uses the output of this "
                "operation to have the padding in the weights!");
        TW_TRY(tw_call_warn(call, "a card moves whole tiles, so it mixes padding into heads whose "
                                  "size is not a multiple of 32"));
    }
    if (tw_fields_has(&call->args, "compute_with_storage_grid_size"))
        TW_NEED(call,
                dims[0] >= 7 && dims[0] <= 9 &&
                    tw_shape_equal(&input.padded.shape, &TW_SHAPE(dims[0], 16, 384, 64)),
                "Unsupported input shape: it must be [7 to 9, 16, 384, 64]; use "
                "transformer.concatenate_heads");
    const tw_shape shapes[] = {
        [ROWS_IN_3D] = TW_SHAPE(dims[0], dims[1], columns),
        [ROWS_AFTER_BATCH] = TW_SHAPE(dims[0], 1, dims[1], columns),
        [ROWS_IN_PAIRS] = TW_SHAPE(1, dims[0], dims[1], columns),
    };
    tw_spec spec = {input.spec->dtype, shapes[form->result], TW_TILED,
                    .memory = tw_fields_memory(&call->args, "memory_config", &input.spec->memory)};
    tw_tensor *result;
    TW_TRY(place(call, &input, &spec.memory));
    TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
    TW_TRY(tw_call_stream(call, 1, spec.dtype, result));
    TW_TRY(tw_call_copy(call, &source, result));
    return tw_call_return(call, result);
}

/* From one user on each core to one head on each. */
static tw_status concat_heads_of_users(tw_call *call)
{
    tw_operand input;
    TW_TRY(tw_read_tiles(call, "input_tensor", 4, TW_TAKES_PLAIN_FLOATS, &input));
    const tw_memory_config *own = &input.spec->memory;
    const int64_t *dims = input.padded.shape.dims, heads = tw_fields_int(&call->args, "num_heads");
    TW_NEED(call,
            dims[0] == 1 && dims[1] <= TW_TILE_SIZE && dims[2] == TW_TILE_SIZE && heads >= 1 &&
                heads <= TW_TILE_SIZE,
            "input_tensor must be [1, users, heads, head size] with at most 32 users and 1 to 32 "
            "heads, but it is %s",
            tw_shape_text(&input.view.shape).text);
    TW_TRY(tw_need_memory_layout(call, input.name, own, TW_BY_HEIGHT));
    TW_TRY(tw_need_equal(call, "the shard height", own->shard_height, "the padded heads", dims[2]));
    TW_TRY(tw_need_equal(call, "the number of cores", tw_cores_count(&own->cores), "that of users",
                         dims[1]));

    /* Upstream takes cores other than one rectangle from (0, 0) for the only ones that it may use.
     */
    tw_core_range bounds = tw_cores_bounds(&own->cores);
    bool is_confined = (bounds.last.x + 1) * (bounds.last.y + 1) != dims[1];
    tw_spec spec = {
        input.spec->dtype, TW_SHAPE(1, 1, TW_TILE_SIZE, heads * dims[3]), TW_TILED,
        .memory = {TW_WIDTH_SHARDED, TW_L1, .shard_height = TW_TILE_SIZE, .shard_width = dims[3]}};
    TW_TRY(tw_take_cores(call, is_confined ? own->cores : tw_all_cores(call), 0, heads, false,
                         &spec.memory.cores));
    tw_tensor *result;
    TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
    TW_TRY(tw_call_stream(call, 0, spec.dtype, result));

    tw_view source = tw_view_slice(&input.padded, 2, 0, heads, 1), target;
    TW_TRY(tw_call_view(call, result, &target));
    target = tw_view_slice(&target, 2, 0, dims[1], 1);
    TW_TRY(tw_call_reshape_view(call, &target, &source.shape));
    TW_TRY(tw_call_copy_view(call, &source, &target));
    return tw_call_return(call, result);
}

#define OUTPUT "MemoryConfig? memory_config=None, Tensor? output_tensor=None"

static const concat_form in_3d = {{0, 2, 1, 3}, ROWS_IN_3D},
                         after_batch = {{0, 2, 1, 3}, ROWS_AFTER_BATCH},
                         in_pairs = {{1, 2, 0, 3}, ROWS_IN_PAIRS};

const tw_ttnn_op tw_concat_heads_ops[] = {
    {"transformer.concatenate_heads", "Tensor input_tensor, *, MemoryConfig? memory_config=None",
     concat_heads, &in_3d, "[batch, heads, rows, head size] to [batch, rows, columns]."},
    {"experimental.nlp_concat_heads", "Tensor input_tensor, *, " OUTPUT, concat_heads, &after_batch,
     "[batch, heads, rows, head size] to [batch, 1, rows, columns]."},
    {"experimental.concatenate_heads",
     "Tensor input_tensor, Grid compute_with_storage_grid_size, *, " OUTPUT, concat_heads,
     &after_batch, "nlp_concat_heads for [7 to 9, 16, 384, 64] only."},
    {"experimental.nlp_concat_heads_boltz", "Tensor input_tensor, *, " OUTPUT, concat_heads,
     &in_pairs, "[heads, S, S, head size] to [1, S, S, columns]."},
    {"experimental.nlp_concat_heads_decode", "Tensor input_tensor, *, size num_heads, " OUTPUT,
     concat_heads_of_users,
     .doc = "[1, users, heads, head size] to [1, 1, 32, columns]. As upstream, it is width sharded "
            "with a head to a core, whatever memory_config says."},
    {0},
};
