/* Sampling images at the points of a grid. A prepared grid has six bfloat16s for each point: the
 * bits of two int16s, which are the row and the column of its first tap, and then four weights. */
#include <string.h>

#include "base/numbers.h"
#include "ops/images.h"
#include "ttnn/window/sliding.h"

enum {
    POINT_SIZE = 2,
    PREPARED_POINT_SIZE = 6,
    MOST_CHANNELS = 256,
};

/* The two parts of a [N, H, W, 6] view. */
static void split_prepared(const tw_view *grid, tw_view out_taps[2])
{
    out_taps[0] = tw_view_slice(grid, 3, 0, POINT_SIZE, 1);
    out_taps[0].dtype = TW_INT16;
    out_taps[1] = tw_view_slice(grid, 3, POINT_SIZE, PREPARED_POINT_SIZE - POINT_SIZE, 1);
}

static tw_status check_padding_mode(tw_call *call)
{
    if (strcmp(tw_fields_get(&call->args, "padding_mode")->string, "zeros") == 0)
        return TW_OK;
    return tw_refuse(call, "Only zeros padding mode is currently supported");
}

static tw_status check_operand(tw_call *call, const tw_tensor *tensor, const char *name,
                               bool may_be_float32)
{
    const tw_spec *spec = &tensor->spec;
    TW_TRY(tw_need_images(call, tensor, name));
    if (spec->dtype != TW_BFLOAT16 && !(may_be_float32 && spec->dtype == TW_FLOAT32))
        return tw_refuse(call, "%s must be BFLOAT16%s, not %s", name,
                         may_be_float32 ? " or FLOAT32" : "", tw_dtype_name(spec->dtype));
    if (spec->layout != TW_ROW_MAJOR)
        return tw_refuse(call, "%s must be ROW_MAJOR layout", name);
    if (tw_memory_is_sharded(&spec->memory) && spec->memory.layout != TW_HEIGHT_SHARDED)
        return tw_refuse(call, "%s must have INTERLEAVED or HEIGHT_SHARDED memory layout", name);
    return TW_OK;
}

static tw_status check_sizes(tw_call *call, const tw_spec *input, const tw_spec *grid,
                             int64_t point_size)
{
    int64_t channels = tw_spec_padded_shape(input).dims[3];
    if (grid->shape.dims[3] % point_size)
        return tw_refuse(call, "Grid tensor last dimension must be a multiple of %d, but it is %s",
                         (int)point_size, tw_shape_text(&grid->shape).text);
    if (input->shape.dims[0] != grid->shape.dims[0])
        return tw_refuse(call, "Batch size mismatch: input_tensor is %s, and grid is %s",
                         tw_shape_text(&input->shape).text, tw_shape_text(&grid->shape).text);
    if (tw_fields_flag(&call->args, "batch_output_channels") && grid->shape.dims[3] == point_size)
        return tw_refuse(call, "batch_output_channels=True requires grid batching factor K > 1, "
                               "which is several points along the grid's last dimension");
    if (channels % TW_TILE_SIZE || channels > MOST_CHANNELS)
        return tw_refuse(call,
                         "Input tensor last dimension must be divisible by TILE_WIDTH (32) and at "
                         "most 256, but it is %s; pad or split the channels",
                         tw_shape_text(&input->shape).text);
    return TW_OK;
}

/* `points` lie along the grid's last axis. */
static tw_spec result_of(const tw_call *call, const tw_spec *input, const tw_spec *grid,
                         int64_t points)
{
    int64_t across = tw_fields_flag(&call->args, "batch_output_channels") ? points : 1;
    tw_spec spec = {input->dtype, grid->shape, .memory = grid->memory};
    spec.shape.dims[2] *= points / across;
    spec.shape.dims[3] = input->shape.dims[3] * across;
    if (!tw_memory_is_sharded(&grid->memory)) {
        tw_call_place(call, grid, &spec);
        return spec;
    }
    spec.memory.buffer = TW_L1;
    spec.memory.shard_height *= points / across;
    spec.memory.shard_width = tw_spec_padded_shape(input).dims[3] * across;
    return spec;
}

static tw_status charge(tw_call *call, const tw_spec *input, const tw_spec *grid,
                        const tw_spec *result, bool is_prepared)
{
    const tw_card *card = &call->device->ledger.card;
    bool is_sharded = tw_memory_is_sharded(&grid->memory);
    int64_t readers = is_sharded && (!is_prepared || input->memory.buffer != TW_DRAM) ? 2 : 1;
    int64_t tile = tw_full_tile_bytes(input->dtype);
    tw_circular_buffers buffers = {.cores = grid->memory.cores,
                                   .cure = "put fewer points along the grid's last dimension"};
    tw_circular_buffers_add(&buffers, "neighbours",
                            2 * readers * tw_div_up(input->shape.dims[3], TW_TILE_SIZE) * tile);
    tw_circular_buffers_add(&buffers, "weights", 2 * readers * tile);
    if (!is_sharded) {
        buffers.cores = tw_cores_first(tw_spec_matrix(grid).height, card->grid);
        tw_circular_buffers_add(&buffers, "grid", tw_spec_pages(grid).size);
        tw_circular_buffers_add(&buffers, "output", 2 * tw_spec_pages(result).size);
    }
    return tw_call_run_program(call, &buffers);
}

/* The taps of [N, H, W, 2] points, in working memory. */
static tw_status find_taps(tw_call *call, const tw_view *points, const tw_shape *images,
                           tw_view out_taps[2])
{
    tw_grid_taps_params params = {{images->dims[1], images->dims[2]}};
    tw_op_args args = {&params, points, 1};
    tw_type types[2];
    TW_TRY(tw_op_infer(&tw_op_grid_taps, &args, types, call->err));
    for (int i = 0; i < 2; i++)
        TW_TRY(tw_call_scratch(call, types[i], &out_taps[i]));
    return tw_call_run(call, &tw_op_grid_taps, &args, out_taps);
}

static tw_status grid_sample(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor");
    tw_tensor *grid = tw_fields_tensor(&call->args, "grid"), *result;
    bool is_prepared = tw_fields_flag(&call->args, "use_precomputed_grid");
    int64_t point_size = is_prepared ? PREPARED_POINT_SIZE : POINT_SIZE;
    if (strcmp(tw_fields_get(&call->args, "mode")->string, "bilinear") != 0)
        return tw_refuse(call, "Only bilinear interpolation mode is currently supported");
    TW_TRY(check_padding_mode(call));
    TW_TRY(check_operand(call, input, "input_tensor", false));
    TW_TRY(check_operand(call, grid, "grid", !is_prepared));
    TW_TRY(check_sizes(call, &input->spec, &grid->spec, point_size));

    const int64_t *dims = grid->spec.shape.dims;
    tw_spec spec = result_of(call, &input->spec, &grid->spec, dims[3] / point_size);
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(check_operand(call, result, "the result", false));
    TW_TRY(charge(call, &input->spec, &grid->spec, &result->spec, is_prepared));

    tw_view views[3], points;
    TW_TRY(tw_call_view(call, input, &views[0]));
    TW_TRY(tw_call_view(call, grid, &points));
    TW_TRY(tw_call_reshape_view(
        call, &points, &TW_SHAPE(dims[0], dims[1], dims[2] * dims[3] / point_size, point_size)));
    if (is_prepared)
        split_prepared(&points, &views[1]);
    else
        TW_TRY(find_taps(call, &points, &input->spec.shape, &views[1]));
    TW_TRY(tw_call_compute(call, &tw_op_sample_taps, &(tw_op_args){NULL, views, 3}, result));
    return tw_call_return(call, result);
}

static tw_status prepare_grid(tw_call *call)
{
    tw_tensor *grid = tw_fields_tensor(&call->args, "grid"), *result;
    tw_spec spec = {tw_fields_dtype(&call->args, "output_dtype", TW_BFLOAT16), grid->spec.shape};
    tw_shape images;
    TW_TRY(check_padding_mode(call));
    TW_TRY(tw_fields_ints(&call->args, "input_shape", &images, call->err));
    if (grid->buffer->device || grid->spec.layout != TW_ROW_MAJOR ||
        grid->spec.dtype != TW_FLOAT32 || spec.shape.rank != 4 || spec.shape.dims[3] != POINT_SIZE)
        return tw_refuse(call,
                         "Grid tensor must be on host, row-major float32 and [N, H, W, 2], but "
                         "it is %s%s",
                         tw_spec_text(&grid->spec).text,
                         grid->buffer->device ? " on the device" : "");
    if (images.rank != 4 || tw_max(images.dims[1], images.dims[2]) > INT16_MAX)
        return tw_refuse(call, "Input shape must have 4 dimensions [N, H, W, C], with H and W at "
                               "most 32767");
    if (spec.dtype != TW_BFLOAT16)
        return tw_refuse(call, "Currently only BFLOAT16 is supported for the grid output dtype");

    spec.shape.dims[3] = PREPARED_POINT_SIZE;
    tw_grid_taps_params params = {{images.dims[1], images.dims[2]}};
    tw_view points, prepared, taps[2];
    TW_TRY(tw_call_create_on_host(call, &spec, &result));
    TW_TRY(tw_call_view(call, grid, &points));
    TW_TRY(tw_call_view(call, result, &prepared));
    split_prepared(&prepared, taps);
    TW_TRY(tw_call_run(call, &tw_op_grid_taps, &(tw_op_args){&params, &points, 1}, taps));
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_grid_sample_ops[] = {
    {"grid_sample",
     "Tensor input_tensor, Tensor grid, *, str mode=bilinear, str padding_mode=zeros, "
     "bool use_precomputed_grid=False, bool batch_output_channels=False, "
     "MemoryConfig? memory_config=None",
     grid_sample,
     .doc = "Samples [N, H, W, C] at the (x, y) points of a grid, which go from -1 to 1 across the "
            "image. Several points along the grid's last axis widen the result, or with "
            "batch_output_channels add to its channels."},
    {"prepare_grid_sample_grid",
     "AnyTensor grid, size[] input_shape, *, str padding_mode=zeros, DataType? output_dtype=None",
     prepare_grid,
     .doc = "Works out, on the host, the pixels and weights of a grid's points for "
            "grid_sample(..., use_precomputed_grid=True)."},
    {0},
};
