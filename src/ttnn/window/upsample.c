/* Upsampling [N, H, W, C] by whole factors. The result is row-major. */
#include <string.h>

#include "base/numbers.h"
#include "ops/images.h"
#include "ttnn/window/halo.h"

/* One factor for each axis. */
static tw_status read_factors(tw_call *call, int64_t out_factors[4])
{
    tw_items list = tw_fields_items(&call->args, "scale_factor");
    if (list.count != 1 && list.count != 2 && list.count != 4)
        return tw_refuse(call, "scale_factor must be an int or (height, width)");
    out_factors[0] = out_factors[3] = 1;
    for (size_t i = 0; i < (list.count == 4 ? 4 : 2); i++)
        out_factors[list.count == 4 ? i : 1 + i] = list.items[i % list.count].integer;
    for (int axis = 0; axis < 4; axis++)
        if (out_factors[axis] == 0)
            return tw_refuse(call, "scale_factor must be greater than 0");
    if (list.count == 4)
        TW_TRY(tw_call_warn(call, "a card takes a scale_factor only for the height and the width; "
                                  "use ttnn.repeat_interleave for other dims"));
    return TW_OK;
}

/* Each value, with the copies that are made of it. */
static tw_shape repeated_shape(const tw_shape *shape, const int64_t factors[4])
{
    const int64_t *dims = shape->dims;
    return TW_SHAPE(dims[0], factors[0], dims[1], factors[1], dims[2], factors[2], dims[3],
                    factors[3]);
}

static tw_status check_input(tw_call *call, const tw_spec *input, bool blends,
                             const int64_t factors[4])
{
    tw_shape padded = tw_spec_padded_shape(input);
    bool is_sharded = tw_memory_is_sharded(&input->memory);
    if (input->layout == TW_TILED &&
        (blends || is_sharded || !tw_shape_equal(&padded, &input->shape)))
        TW_TRY(tw_call_warn(call, "a card upsamples tiles only if they are interleaved and have no "
                                  "padding, and only in nearest mode; use ROW_MAJOR_LAYOUT"));
    if (is_sharded && input->memory.layout != TW_HEIGHT_SHARDED &&
        (blends || input->memory.layout != TW_BLOCK_SHARDED || input->memory.is_nd_only))
        return tw_refuse(call, "Input tensor memory layout should be HEIGHT%s sharded",
                         blends ? "" : " or BLOCK");
    if (is_sharded && input->memory.buffer != TW_L1)
        return tw_refuse(call, "Input buffer should be sharded in L1");
    if (!blends)
        return TW_OK;
    if (factors[0] != 1 || factors[3] != 1)
        return tw_refuse(call, "the bilinear mode scales only the height and the width");
    if (input->dtype != TW_BFLOAT16)
        return tw_refuse(call, "Bilinear upsample requires BFLOAT16 input, not %s",
                         tw_dtype_name(input->dtype));
    if (padded.dims[3] % TW_TILE_SIZE)
        return tw_refuse(call, "input channels should be divisible by 32 in the bilinear mode; pad "
                               "them with ttnn.pad");
    if (is_sharded && input->memory.shard_height % input->shape.dims[2])
        return tw_refuse(call, "Input sticks per core should be divisible by input width in the "
                               "bilinear mode; give each core whole rows of the images");
    return TW_OK;
}

/* Each core keeps what is made of its own pixels. */
static void scale_shards(const tw_spec *input, const int64_t factors[4], tw_spec *spec)
{
    if (!tw_memory_has_shard_spec(&spec->memory))
        spec->memory = input->memory;
    spec->memory.shard_height = input->memory.shard_height * factors[0] * factors[1] * factors[2];
    spec->memory.shard_width = input->memory.shard_width * factors[3];
}

static tw_status place(tw_call *call, const tw_spec *input, const int64_t factors[4], tw_spec *spec)
{
    spec->memory = tw_fields_memory(&call->args, "memory_config", &input->memory);
    if (spec->memory.layout != input->memory.layout)
        return tw_refuse(call,
                         "Input tensor memory layout should be same as output tensor memory "
                         "layout, but they are %s and %s",
                         tw_memory_layout_names[input->memory.layout],
                         tw_memory_layout_names[spec->memory.layout]);
    if (tw_memory_is_sharded(&spec->memory))
        scale_shards(input, factors, spec);
    return TW_OK;
}

static tw_status replay_nearest(tw_call *call, const tw_spec *input, const tw_spec *output,
                                int64_t row_factor)
{
    const tw_card *card = &call->device->ledger.card;
    tw_circular_buffers buffers = {.cores = input->memory.cores, .cure = "use fewer channels"};
    tw_index_tables tables = {0};
    if (tw_memory_is_sharded(&input->memory)) {
        /* Two readers, each with four entries for a run of pixels. This counts the longest runs
         * that there can be, so that the table is never too large. */
        int64_t pixels = input->memory.shard_height;
        int64_t run = row_factor > 1 ? tw_min(2 * input->shape.dims[2], pixels) : pixels;
        tables.entries[0] = 8 * tw_div_up(pixels * row_factor, 2 * run);
    } else {
        tw_matrix matrix = tw_spec_matrix(input);
        bool is_tiled = input->layout == TW_TILED;
        int64_t units = matrix.height / (is_tiled ? TW_TILE_SIZE : 1);
        int64_t bytes =
            is_tiled
                ? matrix.width / TW_TILE_SIZE *
                      (tw_full_tile_bytes(input->dtype) + tw_full_tile_bytes(output->dtype))
                : tw_round_up(matrix.width * tw_dtype_size(input->dtype), card->dram_alignment);
        buffers.cores = tw_cores_first(units, card->grid);
        tw_circular_buffers_add(&buffers, "rows",
                                (units > card->grid.x * card->grid.y ? 2 : 1) * bytes);
    }
    return tw_replay_program(call, tw_replay_key("upsample", input, output), &buffers, &tables);
}

/* Each core reads one row above its own and one below. */
static tw_status replay_bilinear(tw_call *call, const tw_spec *input, const tw_spec *output)
{
    const int64_t *dims = input->shape.dims;
    tw_sliding rows = {dims[0], dims[3], {dims[1], dims[2]}, {dims[1], dims[2]}, TW_UNIT_WINDOW};
    rows.window.size[0] = 3;
    rows.window.pad_before[0] = rows.window.pad_after[0] = 1;
    tw_tensor *halo;
    TW_TRY(tw_replay_halo(call, &rows, input, input->memory.shard_height, false, &halo));

    int64_t pixel = input->memory.shard_width * 2;
    tw_circular_buffers buffers = {.cores = input->memory.cores, .cure = "use fewer channels"};
    tw_circular_buffers_add(&buffers, "neighbours", 8 * (pixel + tw_min(pixel, 512)));
    tw_circular_buffers_add(&buffers, "weights", 4 * tw_full_tile_bytes(TW_BFLOAT16));
    TW_TRY(tw_replay_program(call, tw_replay_key("bilinear", input, output), &buffers, NULL));
    tw_call_free(call, halo);
    return TW_OK;
}

static tw_status blend(tw_call *call, tw_tensor *input, const int64_t factors[4], tw_spec spec,
                       tw_tensor **out_result)
{
    const int64_t *dims = input->spec.shape.dims;
    tw_spec shards = input->spec;
    bool is_sharded = tw_memory_is_sharded(&shards.memory);
    if (is_sharded) {
        TW_TRY(place(call, &shards, factors, &spec));
    } else {
        tw_tensor *copy;
        shards.layout = TW_ROW_MAJOR;
        shards.memory = tw_split_bands(dims[0] * dims[1], (tw_matrix){dims[2], dims[3]},
                                       call->device->ledger.card.grid);
        TW_TRY(tw_replay_copy(call, input, &shards, &copy));
        scale_shards(&shards, factors, &spec);
    }
    TW_TRY(tw_call_create(call, &spec, out_result));
    TW_TRY(replay_bilinear(call, &shards, &spec));
    if (!is_sharded)
        TW_TRY(tw_replay_placement(call, out_result));

    tw_view view;
    TW_TRY(tw_call_view(call, input, &view));
    tw_resize_params params = {{spec.shape.dims[1], spec.shape.dims[2]},
                               .mode = TW_RESIZE_BILINEAR};
    return tw_call_compute(call, &tw_op_resize, &(tw_op_args){&params, &view, 1}, *out_result);
}

static tw_status repeat(tw_call *call, tw_tensor *input, const int64_t factors[4], tw_spec spec,
                        tw_tensor **out_result)
{
    TW_TRY(place(call, &input->spec, factors, &spec));
    TW_TRY(tw_call_create(call, &spec, out_result));
    TW_TRY(replay_nearest(call, &input->spec, &spec, factors[1]));

    /* Tiles are unpacked once, not for each copy. */
    tw_view view;
    TW_TRY(tw_call_view(call, input, &view));
    if (tw_view_is_tiled(&view)) {
        tw_view tiles = view;
        TW_TRY(tw_call_scratch(call, (tw_type){spec.dtype, tiles.shape}, &view));
        TW_TRY(tw_call_copy_view(call, &tiles, &view));
    }
    tw_shape once = repeated_shape(&view.shape, (int64_t[]){1, 1, 1, 1});
    tw_shape repeated = repeated_shape(&view.shape, factors);
    TW_TRY(tw_call_reshape_view(call, &view, &once));
    view = tw_view_broadcast(&view, &repeated);
    return tw_call_copy(call, &view, *out_result);
}

static tw_status upsample(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *result;
    const char *mode = tw_fields_get(&call->args, "mode")->string;
    bool blends = strcmp(mode, "bilinear") == 0;
    if (!blends && strcmp(mode, "nearest") != 0)
        return tw_refuse(call,
                         "Unsupported mode '%.40s': only supported modes are nearest and "
                         "bilinear",
                         mode);
    int64_t factors[4];
    TW_TRY(tw_need_images(call, input, "input_tensor"));
    TW_TRY(read_factors(call, factors));
    tw_shape repeated = repeated_shape(&input->spec.shape, factors);
    TW_TRY(tw_shape_check(&repeated, call->err));
    TW_TRY(check_input(call, &input->spec, blends, factors));

    tw_spec spec = {tw_row_major_dtype(input->spec.dtype), input->spec.shape};
    for (int axis = 0; axis < 4; axis++)
        spec.shape.dims[axis] *= factors[axis];
    TW_TRY((blends ? blend : repeat)(call, input, factors, spec, &result));
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_upsample_ops[] = {
    {"upsample",
     "Tensor input_tensor, size[] scale_factor, *, str mode=nearest, "
     "MemoryConfig? memory_config=None, ComputeKernelConfig? compute_kernel_config=None",
     upsample,
     .doc = "Makes the height and the width of [N, H, W, C] larger by whole factors, in the "
            "\"nearest\" or the \"bilinear\" mode. The result is row-major."},
    {0},
};
