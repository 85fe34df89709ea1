/* Ops that read or write where a tensor of indexes says. An index out of range is an error. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ops/indexing.h"
#include "ttnn/movement/route.h"

enum {
    EMBEDDINGS_GENERIC,
    EMBEDDINGS_PADDED,
    EMBEDDINGS_BINARY,
};

const char *const tw_embeddings_types[] = {"GENERIC", "PADDED", "BINARY", NULL};

static tw_tensor *tensor_of(const tw_call *call, const char *name)
{
    return tw_fields_tensor(&call->args, name);
}

static tw_status need_interleaved(tw_call *call)
{
    for (size_t i = 0; i < call->args.count; i++) {
        const tw_arg *arg = &call->args.args[i];
        if (arg->kind == TW_ARG_TENSOR && tw_memory_is_sharded(&arg->tensor->spec.memory))
            return tw_refuse(call,
                             "Sharded tensors are not supported, and %s is one; use "
                             "ttnn.sharded_to_interleaved first",
                             tw_spec_text(&arg->tensor->spec).text);
    }
    return TW_OK;
}

static tw_status need_row_major(tw_call *call, const char *name)
{
    if (tensor_of(call, name)->spec.layout == TW_ROW_MAJOR)
        return TW_OK;
    return tw_refuse(call, "%s must be in ROW_MAJOR_LAYOUT; convert it with ttnn.to_layout", name);
}

/* The index as integers; upstream lets some ops keep them in bfloat16. */
static tw_status view_index(tw_call *call, tw_tensor *index, tw_view *out_view)
{
    TW_TRY(tw_call_view(call, index, out_view));
    if (!tw_dtype_is_float(out_view->dtype))
        return TW_OK;
    tw_view floats = *out_view;
    TW_TRY(tw_call_scratch(call, (tw_type){TW_INT32, floats.shape}, out_view));
    tw_copy_params params = {TW_INT32, .check_range = true};
    return tw_call_run(call, &tw_op_copy, &(tw_op_args){&params, &floats, 1}, out_view);
}

/* One value, seen in any shape. */
static tw_view view_of_scalar(tw_dtype dtype, void *value, const tw_shape *shape)
{
    return (tw_view){value, .dtype = dtype, .shape = *shape};
}

/* A list of indexes, laid along one axis of `rank`. */
static tw_status lay_along(tw_call *call, tw_view *index, int64_t axis, int64_t rank)
{
    tw_shape shape = tw_shape_with_rank(&(tw_shape){0}, rank);
    shape.dims[axis] = tw_shape_count(&index->shape);
    return tw_call_reshape_view(call, index, &shape);
}

/* Upstream's kernels work along the last axis, on copies that are turned that way. */
static void turn_last(tw_route *route, int64_t axis)
{
    tw_route_swap(route, axis, route->spec.shape.rank - 1, &route->spec.memory);
}

/* The route and the values of an index. TOSA's [N, W] is expanded over the channels. */
static tw_status read_index(tw_call *call, tw_route *out_route, tw_view *out_view)
{
    tw_tensor *index = tensor_of(call, "index");
    const tw_shape *from = &tensor_of(call, "input")->spec.shape, *shape = &index->spec.shape;
    *out_route = tw_route_from(call, index);
    TW_TRY(tw_call_view(call, index, out_view));
    if (tw_fields_has(&call->args, "dim"))
        return TW_OK;
    if (from->rank != 3 || shape->rank != 2 || shape->dims[0] != from->dims[0])
        return tw_refuse(call, "the input must be [N, K, C] and the index [N, W], not %s and %s",
                         tw_shape_text(from).text, tw_shape_text(shape).text);
    out_view->shape = TW_SHAPE(shape->dims[0], shape->dims[1], from->dims[2]);
    out_view->strides[2] = 0;
    tw_route_move(out_route, tw_digest_of_text("repeat"), &out_view->shape, &index->spec.memory);
    return TW_OK;
}

static tw_status read_indexed_axis(tw_call *call, int32_t *out_axis)
{
    int64_t axis = 1;
    if (tw_fields_has(&call->args, "dim"))
        TW_TRY(tw_read_axis(call, "dim", tensor_of(call, "input"), &axis));
    *out_axis = (int32_t)axis;
    return TW_OK;
}

static tw_status gather(tw_call *call)
{
    tw_tensor *input = tensor_of(call, "input"), *index = tensor_of(call, "index");
    if (input->spec.shape.rank == 0)
        return tw_call_return(call, input);
    TW_TRY(tw_call_need_tiles(call, input, "input"));
    TW_TRY(tw_call_need_tiles(call, index, "index"));
    if (index->spec.dtype != TW_UINT32 && index->spec.dtype != TW_UINT16)
        return tw_refuse(call, "Index tensor must be of type UINT32 or UINT16, not %s",
                         tw_dtype_name(index->spec.dtype));
    tw_memory_config memory = tw_wanted_memory(call, input);
    if (tw_memory_is_sharded(&memory))
        return tw_refuse(call, "Sharded implementation not supported yet; pass an interleaved "
                               "memory_config");
    tw_index_params params = {0};
    tw_view views[2];
    tw_route route = tw_route_from(call, input), index_route;
    TW_TRY(read_indexed_axis(call, &params.axis));
    TW_TRY(tw_call_view(call, input, &views[0]));
    TW_TRY(read_index(call, &index_route, &views[1]));
    tw_op_args args = {&params, views, 2};
    TW_TRY(tw_op_infer(&tw_op_gather, &args, &(tw_type){0}, call->err));

    turn_last(&index_route, params.axis);
    TW_TRY(index_route.status);
    turn_last(&route, params.axis);
    route.is_kept = true;
    tw_digest program = tw_digest_add_spec(tw_digest_of_text("gather"), &index_route.spec);
    if (tw_fields_has(&call->args, "out")) {
        tw_route_move_into(&route, program, &views[1].shape, &memory, "out");
    } else {
        tw_route_move(&route, program, &index_route.spec.shape, &memory);
        tw_route_swap(&route, params.axis, route.spec.shape.rank - 1, &index->spec.memory);
    }
    return tw_route_return_result(&route, &tw_op_gather, &args);
}

static tw_status check_scatter(tw_call *call, const tw_view *index, int32_t axis)
{
    const tw_spec *input = &tensor_of(call, "input")->spec, *source = &tensor_of(call, "src")->spec;
    if (source->dtype != input->dtype)
        return tw_refuse(call, "input_dtype differs from src_dtype: %s and %s",
                         tw_dtype_name(input->dtype), tw_dtype_name(source->dtype));
    bool fits = index->shape.rank == source->shape.rank;
    for (int64_t i = 0; i < index->shape.rank && fits; i++)
        fits = index->shape.dims[i] <= source->shape.dims[i];
    if (!fits)
        return tw_refuse(call, "the index %s must have the rank of src %s, and be no larger",
                         tw_shape_text(&index->shape).text, tw_shape_text(&source->shape).text);
    bool has_long_words = tw_fields_has(&call->args, "dim") && tw_view_is_tiled(index) &&
                          tw_dtypes[index->dtype].bits == 32 && index->shape.dims[axis] > 256;
    if (has_long_words || (input->dtype == TW_FLOAT32 && input->layout == TW_TILED))
        return tw_call_warn(call, "a card would refuse tiles of float32, or of more than 256 "
                                  "32-bit indexes along dim; use ROW_MAJOR_LAYOUT");
    return TW_OK;
}

static tw_status route_to_rows(tw_route *route, int64_t axis)
{
    tw_route_untilize(route);
    turn_last(route, axis);
    return route->status;
}

static tw_status scatter(tw_call *call)
{
    tw_tensor *input = tensor_of(call, "input"), *source = tensor_of(call, "src");
    tw_scatter_params params = {0};
    tw_view views[3];
    tw_route route = tw_route_from(call, input), source_route = tw_route_from(call, source);
    tw_route index_route;
    TW_TRY(need_interleaved(call));
    TW_TRY(read_indexed_axis(call, &params.index.axis));
    TW_TRY(tw_call_view(call, input, &views[0]));
    TW_TRY(read_index(call, &index_route, &views[1]));
    TW_TRY(tw_call_view(call, source, &views[2]));
    int32_t axis = params.index.axis;
    TW_TRY(check_scatter(call, &views[1], axis));
    views[2].shape = views[1].shape;
    tw_op_args args = {&params, views, 3};
    TW_TRY(tw_op_infer(&tw_op_scatter, &args, &(tw_type){0}, call->err));

    TW_TRY(route_to_rows(&route, axis));
    TW_TRY(route_to_rows(&index_route, axis));
    if (!tw_shape_equal(&source->spec.shape, &views[2].shape))
        tw_route_move(&source_route, tw_digest_of_text("slice"), &views[2].shape,
                      &source->spec.memory);
    TW_TRY(route_to_rows(&source_route, axis));
    tw_memory_config memory = tw_wanted_memory(call, input);
    route.is_kept = true;
    tw_route_move(&route, tw_digest_add_spec(tw_digest_of_text("scatter"), &index_route.spec),
                  &route.spec.shape, &memory);
    turn_last(&route, axis);
    tw_route_restore_format(&route);
    return tw_route_return_result(&route, &tw_op_scatter, &args);
}

/* The input, with `updates` at the listed indexes of an axis. */
static tw_status return_filled(tw_call *call, tw_tensor *input, tw_tensor *index, int64_t axis,
                               const tw_view *updates)
{
    TW_TRY(need_interleaved(call));
    tw_view views[3] = {[2] = *updates};
    TW_TRY(tw_call_view(call, input, &views[0]));
    TW_TRY(tw_call_view(call, index, &views[1]));
    TW_TRY(lay_along(call, &views[1], axis, input->spec.shape.rank));
    tw_memory_config memory = tw_wanted_memory(call, input);
    tw_route route = tw_route_from(call, input);
    tw_digest program = tw_program_key(call->op->name, &axis, sizeof axis);
    tw_route_move(&route, tw_digest_add_spec(program, &index->spec), &input->spec.shape, &memory);
    tw_scatter_params params = {.index.axis = (int32_t)axis};
    return tw_route_return_result(&route, &tw_op_scatter, &(tw_op_args){&params, views, 3});
}

static tw_status index_fill(tw_call *call)
{
    tw_tensor *input = tensor_of(call, "input"), *index = tensor_of(call, "index");
    int64_t axis;
    TW_TRY(tw_read_axis(call, "dim", input, &axis));
    if (index->spec.shape.rank != 1)
        return tw_refuse(call, "Index tensor must be 1D, not %s",
                         tw_shape_text(&index->spec.shape).text);
    tw_scalar value;
    TW_TRY(tw_call_scalar(call, tw_fields_get(&call->args, "value"), input->spec.dtype, &value));
    tw_shape shape = input->spec.shape;
    shape.dims[axis] = index->spec.shape.dims[0];
    bool is_float = tw_dtype_is_float(input->spec.dtype);
    float real = is_float ? (float)value.real : 0;
    tw_view updates = is_float ? view_of_scalar(TW_FLOAT32, &real, &shape)
                               : view_of_scalar(TW_INT64, &value.integer, &shape);
    return return_filled(call, input, index, axis, &updates);
}

static tw_status indexed_fill(tw_call *call)
{
    tw_tensor *input = tensor_of(call, "input_tensor_a"), *ids = tensor_of(call, "batch_id");
    TW_TRY(need_row_major(call, "batch_id"));
    TW_TRY(need_row_major(call, "input_tensor_a"));
    TW_TRY(need_row_major(call, "input_tensor_b"));
    if (tw_fields_int(&call->args, "dim") != 0 || input->spec.shape.rank == 0)
        return tw_refuse(call, "Currently only supporting batch dimension, dim=0");
    tw_view updates;
    TW_TRY(tw_call_view(call, tensor_of(call, "input_tensor_b"), &updates));
    tw_shape wanted = input->spec.shape;
    wanted.dims[0] = tw_shape_count(&ids->spec.shape);
    if (!tw_shape_equal(&updates.shape, &wanted))
        return tw_refuse(call, "input_tensor_b must have a batch for each id: %s, not %s",
                         tw_shape_text(&wanted).text, tw_shape_text(&updates.shape).text);
    return return_filled(call, input, ids, 0, &updates);
}

static tw_status nonzero(tw_call *call)
{
    tw_tensor *input = tensor_of(call, "input_tensor"), *count, *found;
    const tw_shape *shape = &input->spec.shape;
    tw_shape line = TW_SHAPE(tw_shape_back(shape, -1));
    if (!tw_shape_equal(shape, &TW_SHAPE(1, 1, 1, line.dims[0])))
        return tw_refuse(call,
                         "The input shape must be 4D with the following form: 1, 1, 1, X; "
                         "it is %s",
                         tw_shape_text(shape).text);
    TW_TRY(need_row_major(call, "input_tensor"));
    TW_TRY(need_interleaved(call));
    tw_spec spec = {TW_UINT32, TW_SHAPE(1, 1, 1, 8), .memory = tw_wanted_memory(call, input)};
    TW_TRY(tw_call_create(call, &spec, &count));
    spec.shape = *shape;
    TW_TRY(tw_call_create(call, &spec, &found));
    TW_TRY(tw_call_stream(call, 1, input->spec.dtype, found));

    int32_t zero = 0;
    tw_view values = view_of_scalar(TW_INT32, &zero, &count->spec.shape), outputs[2];
    TW_TRY(tw_call_copy(call, &values, count));
    TW_TRY(tw_call_view(call, input, &values));
    TW_TRY(tw_call_view(call, count, &outputs[0]));
    TW_TRY(tw_call_view(call, found, &outputs[1]));
    TW_TRY(tw_call_reshape_view(call, &values, &line));
    TW_TRY(tw_call_reshape_view(call, &outputs[1], &line));
    outputs[0].shape = (tw_shape){0};
    TW_TRY(tw_call_run(call, &tw_op_nonzero, &(tw_op_args){NULL, &values, 1}, outputs));
    TW_TRY(tw_call_return(call, count));
    return tw_call_return(call, found);
}

/* Tokens as [S] or [B, S]. */
static tw_status view_tokens(tw_call *call, tw_view *out_view)
{
    tw_tensor *tokens = tensor_of(call, "input_tensor");
    const tw_shape *from = &tokens->spec.shape;
    if (tokens->spec.dtype != TW_UINT32 && tokens->spec.dtype != TW_BFLOAT16)
        return tw_refuse(call, "Input must be UINT32 or BFLOAT16, not %s; pass dtype=ttnn.uint32",
                         tw_dtype_name(tokens->spec.dtype));
    tw_shape shape = from->rank > 1 ? TW_SHAPE(from->dims[0], tw_shape_back(from, -1)) : *from;
    if (from->rank == 0 || tw_shape_count(&shape) != tw_shape_count(from))
        return tw_refuse(call, "Only the first and last dimensions of the input can be non 1: %s",
                         tw_shape_text(from).text);
    TW_TRY(view_index(call, tokens, out_view));
    return tw_call_reshape_view(call, out_view, &shape);
}

static tw_status check_table(tw_call *call, const tw_spec *table)
{
    int64_t rows = tw_shape_back(&table->shape, -2);
    if (table->dtype != TW_BFLOAT16 && !tw_dtype_is_block(table->dtype))
        return tw_refuse(call, "Weights tensor must have BFLOAT16 dtype, not %s",
                         tw_dtype_name(table->dtype));
    if (tw_shape_count(&table->shape) != rows * tw_shape_back(&table->shape, -1))
        return tw_refuse(call, "First two dimensions for the weights must be 1: %s",
                         tw_shape_text(&table->shape).text);
    if (tw_fields_has(&call->args, "padding_idx"))
        return TW_OK;
    int kind = tw_fields_enum(&call->args, "embeddings_type", EMBEDDINGS_GENERIC);
    if (kind == EMBEDDINGS_PADDED)
        return tw_refuse(call, "Pad token must be specified when PADDED Embeddings Type is "
                               "specified; pass padding_idx");
    if (kind == EMBEDDINGS_BINARY && rows != 2)
        return tw_refuse(call,
                         "Weight tensor must have 2 embeddings for BINARY Embeddings Type, "
                         "not %" PRId64,
                         rows);
    return TW_OK;
}

static tw_status embedding(tw_call *call)
{
    tw_tensor *tokens = tensor_of(call, "input_tensor"), *table = tensor_of(call, "weight");
    TW_TRY(need_interleaved(call));
    TW_TRY(check_table(call, &table->spec));
    tw_view views[2];
    int64_t width = tw_shape_back(&table->spec.shape, -1);
    TW_TRY(tw_call_view(call, table, &views[0]));
    TW_TRY(tw_call_reshape_view(call, &views[0],
                                &TW_SHAPE(tw_shape_back(&table->spec.shape, -2), width)));
    TW_TRY(view_tokens(call, &views[1]));
    tw_shape shape = tw_shape_insert(&views[1].shape, views[1].shape.rank, width);

    tw_layout layout = (tw_layout)tw_fields_enum(&call->args, "layout", (int)table->spec.layout);
    tw_dtype dtype = tw_fields_dtype(&call->args, "dtype", TW_BFLOAT16);
    if (layout == TW_ROW_MAJOR && dtype != TW_BFLOAT16)
        return tw_refuse(call, "Can only typecast output embeddings when producing TILE_LAYOUT "
                               "output; pass layout=ttnn.TILE_LAYOUT");
    tw_route route = tw_route_from(call, table);
    tw_route_untilize(&route);
    route.is_kept = true;
    /* The lookup itself writes tiles if they need no padding. */
    if (tokens->spec.layout == TW_ROW_MAJOR && width % TW_TILE_SIZE == 0 &&
        tw_shape_back(&shape, -2) % TW_TILE_SIZE == 0)
        route.spec.layout = layout;
    tw_memory_config memory = tw_wanted_memory(call, tokens);
    if (route.spec.layout == TW_ROW_MAJOR && tw_memory_is_sharded(&memory) &&
        memory.layout != TW_HEIGHT_SHARDED)
        return tw_refuse(call, "Embedding only supports height sharded Row Major outputs");
    tw_route_move(&route, tw_digest_add_spec(tw_digest_of_text("embedding"), &tokens->spec), &shape,
                  &memory);
    tw_route_convert(&route, TW_BFLOAT16, layout);
    tw_route_convert(&route, dtype, layout);
    return tw_route_return_result(&route, &tw_op_index_select,
                                  &(tw_op_args){&(tw_index_params){0}, views, 2});
}

static tw_status embedding_bw(tw_call *call)
{
    tw_tensor *gradient = tensor_of(call, "output_gradient_tensor");
    const tw_spec *spec = &gradient->spec;
    TW_TRY(need_row_major(call, "input_tensor"));
    TW_TRY(tw_call_need_tiles(call, gradient, "output_gradient_tensor"));
    if ((spec->dtype != TW_BFLOAT16 && spec->dtype != TW_BFLOAT8_B) ||
        tw_fields_dtype(&call->args, "dtype", spec->dtype) != spec->dtype)
        return tw_refuse(call, "Output gradient tensor must be BFLOAT16 or BFLOAT8_B, and the "
                               "result of the same dtype");
    tw_view views[3];
    TW_TRY(view_tokens(call, &views[1]));
    int64_t width = tw_shape_back(&spec->shape, -1);
    tw_shape shape = TW_SHAPE(1, 1, tw_shape_count(&views[1].shape), width);
    if (!tw_shape_equal(&spec->shape, &shape))
        return tw_refuse(call,
                         "Number of rows in gradient tensor must be equal to number of indices: "
                         "it must be %s, not %s",
                         tw_shape_text(&shape).text, tw_shape_text(&spec->shape).text);
    if (width % TW_TILE_SIZE || tw_shape_back(&views[1].shape, -1) % TW_TILE_SIZE)
        TW_TRY(tw_call_warn(call, "a card needs the widths of the indexes and of the gradient to "
                                  "be multiples of 32"));
    TW_TRY(lay_along(call, &views[1], 2, 4));
    TW_TRY(tw_call_view(call, gradient, &views[2]));
    shape.dims[2] = tw_shape_back(&tensor_of(call, "weight_tensor")->spec.shape, -2);
    float zero = 0;
    views[0] = view_of_scalar(TW_FLOAT32, &zero, &shape);

    tw_memory_config memory = tw_wanted_memory(call, gradient);
    tw_route route = tw_route_from(call, gradient);
    tw_route_move(&route,
                  tw_digest_add_spec(tw_digest_of_text("embedding_bw"),
                                     &tensor_of(call, "input_tensor")->spec),
                  &shape, &memory);
    tw_scatter_params params = {.index.axis = 2, .mode = TW_SCATTER_ADD};
    return tw_route_return_result(&route, &tw_op_scatter, &(tw_op_args){&params, views, 3});
}

#define MEMORY "MemoryConfig? memory_config=None"

const tw_ttnn_op tw_indexed_ops[] = {
    {"gather",
     "Tensor input, int dim, Tensor index, *, Unsupported sparse_grad=False, "
     "Tensor? out=None, " MEMORY,
     gather, .doc = "For dim 0, result[i][j] = input[index[i][j]][j]."},
    {"tosa_gather", "Tensor input, Tensor index, *, " MEMORY, gather,
     .doc = "result[n][w][c] = input[n][index[n][w]][c]."},
    {"scatter",
     "Tensor input, int dim, Tensor index, Tensor src, *, " MEMORY ", Unsupported reduce=None",
     scatter, .doc = "A copy of the input where, for dim 0, result[index[i][j]][j] = src[i][j]."},
    {"tosa_scatter", "Tensor input, Tensor index, Tensor src, *, " MEMORY, scatter,
     .doc = "A copy of the input where result[n][index[n][w]][c] = src[n][w][c]."},
    {"index_fill", "Tensor input, size dim, Tensor index, float value, *, " MEMORY, index_fill,
     .doc = "A copy of the input with `value` at the listed indexes of a dimension."},
    {"indexed_fill",
     "Tensor batch_id, Tensor input_tensor_a, Tensor input_tensor_b, *, " MEMORY ", int dim=0",
     indexed_fill, .doc = "A copy of a, whose batch batch_id[i] is batch i of b."},
    {"nonzero", "Tensor input_tensor, *, " MEMORY, nonzero,
     .doc = "Two tensors, which start with the number of values that are not zero, and with "
            "their indexes.",
     .returns_list = true},
    {"embedding",
     "Tensor input_tensor, Tensor weight, *, int? padding_idx=None, Layout? layout=None, "
     "EmbeddingsType embeddings_type=GENERIC, DataType? dtype=None, "
     "Unsupported output_tensor=None, " MEMORY,
     embedding,
     .doc = "The rows of `weight` that the input names. padding_idx and embeddings_type only say "
            "which rows a card keeps near; they change no value."},
    {"embedding_bw",
     "Tensor input_tensor, Tensor weight_tensor, Tensor output_gradient_tensor, *, "
     "DataType? dtype=None, Unsupported output_tensor=None, " MEMORY,
     embedding_bw, .doc = "The gradient of an embedding's weight, as [1, 1, rows, width]."},
    {0},
};
