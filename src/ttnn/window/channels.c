/* Moving a few channels between the last axis and the one before it, shard by shard. */
#include "base/numbers.h"
#include "ttnn/window/replay.h"
#include "ttnn/window/sliding.h"
#include "ttnn/window/split.h"

static tw_status check_input(tw_call *call, const tw_tensor *input, int64_t channel_axis,
                             tw_memory_layout scheme)
{
    const tw_spec *spec = &input->spec;
    TW_TRY(tw_need_images(call, input, "input"));
    TW_TRY(tw_call_need_floats(call, input, "input"));
    if (spec->shape.dims[0] * spec->shape.dims[1] != 1)
        return tw_refuse(call, "Expected input tensor to be shape %s, but it is %s",
                         channel_axis == 3 ? "[1, 1, HW, C]" : "[1, 1, C, HW]",
                         tw_shape_text(&spec->shape).text);
    if (spec->shape.dims[channel_axis] > TW_TILE_SIZE)
        return tw_refuse(call, "C must be less than or equal to 32, but input is %s",
                         tw_shape_text(&spec->shape).text);
    if (spec->memory.layout != scheme)
        return tw_refuse(call, "Input tensor must be %s sharded",
                         scheme == TW_HEIGHT_SHARDED ? "height" : "width");
    return TW_OK;
}

/* The result may have more channels than the input; those are zeros. */
static tw_status transpose(tw_call *call, tw_tensor *input, const tw_spec *spec,
                           const tw_circular_buffers *buffers)
{
    tw_tensor *result;
    tw_view source, target;
    TW_TRY(tw_call_create(call, spec, &result));
    TW_TRY(tw_call_run_program(call, buffers));
    TW_TRY(tw_call_view(call, input, &source));
    TW_TRY(tw_call_view(call, result, &target));
    source = tw_view_permute(&source, (int64_t[]){0, 1, 3, 2});
    target.shape = source.shape;
    TW_TRY(tw_call_copy_view(call, &source, &target));
    return tw_call_return(call, result);
}

static tw_status convert_to_chw(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input");
    const int64_t *dims = input->spec.shape.dims;
    TW_TRY(check_input(call, input, 3, TW_HEIGHT_SHARDED));
    TW_TRY(tw_call_need_tiles(call, input, "input"));
    if (dims[2] % TW_TILE_SIZE)
        return tw_refuse(call, "HW must be divisible by tile size, but input is %s",
                         tw_shape_text(&input->spec.shape).text);
    tw_spec spec = {tw_fields_dtype(&call->args, "dtype", input->spec.dtype),
                    TW_SHAPE(1, 1, dims[3], dims[2]), .memory = input->spec.memory};
    spec.memory.layout = TW_WIDTH_SHARDED;
    spec.memory.shard_height = dims[3];
    spec.memory.shard_width = input->spec.memory.shard_height;
    tw_circular_buffers buffers = {.cores = spec.memory.cores, .cure = "shard over more cores"};
    tw_circular_buffers_add(&buffers, "transposed tiles", 16 * tw_full_tile_bytes(TW_BFLOAT16));
    return transpose(call, input, &spec, &buffers);
}

static tw_status place_hwc(tw_call *call, const tw_spec *input, tw_spec *spec)
{
    tw_memory_config swapped = input->memory;
    int64_t unit = call->device->ledger.card.l1_alignment / tw_dtype_size(input->dtype);
    swapped.layout = TW_HEIGHT_SHARDED;
    swapped.shard_height = input->memory.shard_width;
    swapped.shard_width = tw_round_up(input->memory.shard_height, unit);
    spec->shape = TW_SHAPE(1, 1, input->shape.dims[3], tw_round_up(input->shape.dims[2], unit));
    spec->memory = tw_fields_memory(&call->args, "memory_config", &swapped);
    if (input->memory.buffer == TW_DRAM && !tw_fields_has(&call->args, "memory_config"))
        return tw_refuse(call, "When input tensor is in DRAM, output memory_config must be "
                               "explicitly specified");
    if (spec->memory.layout != TW_HEIGHT_SHARDED || !tw_has_image_shards(spec))
        return tw_refuse(call, "Output tensor must be height sharded, with a shard spec");
    if (spec->memory.shard_width % unit)
        return tw_refuse(call, "Output shard width must be rounded up to next multiple of %d",
                         (int)unit);
    return TW_OK;
}

static tw_status convert_to_hwc(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input");
    tw_spec spec = {.dtype = tw_fields_dtype(&call->args, "dtype", input->spec.dtype)};
    TW_TRY(check_input(call, input, 2, TW_WIDTH_SHARDED));
    if (input->spec.layout != TW_ROW_MAJOR)
        return tw_refuse(call, "Input tensor must be in row-major layout");
    TW_TRY(place_hwc(call, &input->spec, &spec));
    bool in_dram = input->spec.memory.buffer == TW_DRAM;
    int64_t pixels = in_dram ? spec.memory.shard_height : input->spec.memory.shard_width;
    if (pixels % TW_TILE_SIZE)
        return tw_refuse(call, "Shard width must be multiple of tile width: each core's pixels "
                               "must be a multiple of 32");
    tw_circular_buffers buffers = {.cores = spec.memory.cores, .cure = "shard over more cores"};
    if (in_dram)
        tw_circular_buffers_add(&buffers, "input",
                                input->spec.shape.dims[2] * pixels *
                                    tw_dtype_size(input->spec.dtype));
    tw_circular_buffers_add(&buffers, "tiles, plain and transposed",
                            3 * pixels / TW_TILE_SIZE * tw_full_tile_bytes(TW_BFLOAT16));
    return transpose(call, input, &spec, &buffers);
}

const tw_ttnn_op tw_channel_ops[] = {
    {"experimental.convert_to_chw", "Tensor input, *, DataType? dtype=None", convert_to_chw,
     .doc =
         "Turns height-sharded tiles of [1, 1, HW, C] into width-sharded rows of [1, 1, C, HW]."},
    {"experimental.convert_to_hwc",
     "Tensor input, *, MemoryConfig? memory_config=None, DataType? dtype=None", convert_to_hwc,
     .doc = "Turns width-sharded rows of [1, 1, C, HW] into height-sharded rows of [1, 1, HW, C], "
            "with C padded to 16 bytes."},
    {0},
};
