#include "ttnn/window/split.h"

#include <string.h>

#include "base/numbers.h"

/* The most cores, up to `limit`, that all have work when each takes a multiple of `step` units. */
static int64_t busy_cores(int64_t units, int64_t limit, int64_t step)
{
    int64_t cores = limit;
    while (cores > 1 && tw_round_up(tw_div_up(units, cores), step) * (cores - 1) >= units)
        cores--;
    return cores;
}

static int64_t dividing_cores(int64_t a, int64_t b, int64_t limit)
{
    int64_t cores = limit;
    while (a % cores || b % cores)
        cores--;
    return cores;
}

/* The most cores that a scheme has for pixels (y) and for channels (x). */
static tw_grid limits_of(tw_memory_layout scheme, bool column_major, tw_grid grid)
{
    if (scheme == TW_HEIGHT_SHARDED)
        return (tw_grid){1, grid.x * grid.y};
    if (scheme == TW_WIDTH_SHARDED)
        return (tw_grid){grid.x * grid.y, 1};
    return column_major ? (tw_grid){grid.y, grid.x} : grid;
}

static tw_split make(tw_memory_layout scheme, bool column_major, int64_t pixel_cores,
                     int64_t channel_cores, tw_grid grid)
{
    tw_split split = {scheme, scheme == TW_BLOCK_SHARDED && column_major, pixel_cores,
                      channel_cores};
    if (scheme != TW_BLOCK_SHARDED)
        split.cores = tw_cores_first(pixel_cores * channel_cores, grid);
    else if (column_major)
        split.cores = tw_cores_of_grid((tw_grid){pixel_cores, channel_cores});
    else
        split.cores = tw_cores_of_grid((tw_grid){channel_cores, pixel_cores});
    return split;
}

tw_split tw_split_choose(const tw_split_request *request, tw_grid grid)
{
    tw_grid limits = limits_of(request->scheme, request->column_major, grid);
    bool in_blocks = request->scheme == TW_BLOCK_SHARDED;
    int64_t inputs =
        tw_div_up(request->in_channels, in_blocks ? request->block_unit : request->unit.width);
    int64_t outputs = in_blocks ? tw_div_up(request->out_channels, request->unit.width) : inputs;
    int64_t rows = tw_div_up(request->pixels, request->unit.height);
    return make(request->scheme, request->column_major,
                busy_cores(rows, limits.y, tw_max(request->step, 1)),
                request->pads_channels ? busy_cores(inputs, limits.x, 1)
                                       : dividing_cores(inputs, outputs, limits.x),
                grid);
}

tw_split tw_split_channels(const tw_split *split, int64_t channels, tw_grid grid)
{
    if (split->scheme == TW_HEIGHT_SHARDED)
        return *split;
    int64_t limit = limits_of(split->scheme, split->column_major, grid).x;
    return make(split->scheme, split->column_major, split->pixel_cores,
                busy_cores(tw_div_up(channels, TW_TILE_SIZE), limit, 1), grid);
}

tw_split tw_split_of(const tw_memory_config *memory)
{
    tw_grid grid = memory->layout == TW_BLOCK_SHARDED
                       ? tw_cores_extent(&memory->cores)
                       : (tw_grid){tw_cores_count(&memory->cores), 1};
    tw_grid counts = limits_of(memory->layout, memory->column_major, grid);
    return (tw_split){memory->layout, memory->column_major, counts.y, counts.x, memory->cores};
}

bool tw_split_equal(const tw_split *a, const tw_split *b)
{
    return a->scheme == b->scheme && a->column_major == b->column_major &&
           memcmp(&a->cores, &b->cores, sizeof a->cores) == 0;
}

tw_spec tw_split_spec(const tw_split *split, tw_dtype dtype, tw_layout layout, tw_matrix size,
                      tw_matrix unit)
{
    return (tw_spec){
        .dtype = dtype,
        .shape = TW_SHAPE(1, 1, size.height, size.width),
        .layout = layout,
        .memory = {.layout = split->scheme,
                   .buffer = TW_L1,
                   .cores = split->cores,
                   .shard_height =
                       tw_round_up(tw_div_up(size.height, split->pixel_cores), unit.height),
                   .shard_width =
                       tw_round_up(tw_div_up(size.width, split->channel_cores), unit.width),
                   .column_major = split->column_major},
    };
}

tw_memory_config tw_split_bands(int64_t bands, tw_matrix band, tw_grid grid)
{
    int64_t cores = dividing_cores(bands, bands, grid.x * grid.y);
    return (tw_memory_config){.layout = TW_HEIGHT_SHARDED,
                              .buffer = TW_L1,
                              .cores = tw_cores_first(cores, grid),
                              .shard_height = bands / cores * band.height,
                              .shard_width = band.width};
}

static tw_status count_cores(tw_call *call)
{
    const tw_fields *args = &call->args;
    tw_shape pixels =
        TW_SHAPE(tw_fields_int(args, "batch_size"), tw_fields_int(args, "output_height"),
                 tw_fields_int(args, "output_width"));
    TW_TRY(tw_shape_check(&pixels, call->err));
    tw_split_request request = {
        .scheme = (tw_memory_layout)tw_fields_enum(args, "shard_layout", TW_INTERLEAVED),
        .column_major = tw_fields_enum(args, "block_shard_orientation", 0) != 0,
        .pixels = tw_shape_count(&pixels),
        .in_channels = tw_fields_int(args, "input_channels"),
        .out_channels = tw_fields_int(args, "output_channels"),
        .unit = {tw_fields_flag(args, "is_shard_height_tile_multiple") ? TW_TILE_SIZE : 1,
                 tw_fields_flag(args, "is_shard_width_tile_multiple") ? TW_TILE_SIZE
                                                                      : TW_FACE_SIZE},
        .block_unit = tw_fields_int(args, "input_channels_alignment"),
        .pads_channels = tw_fields_flag(args, "enable_channels_padding"),
    };
    if (!tw_is_image_scheme(request.scheme))
        return tw_refuse(call, "Conv2d supports Height, Block or Width Sharded Layouts");
    if (request.block_unit == 0)
        return tw_refuse(call, "input_channels_alignment must be greater than 0");
    tw_split split =
        tw_split_choose(&request, tw_fields_grid(args, "compute_grid_size", (tw_grid){1, 1}));
    TW_TRY(tw_call_return_in(call, NULL, TW_INT(tw_cores_count(&split.cores))));
    return tw_call_return_in(call, NULL, TW_INT(tw_cores_extent(&split.cores).x));
}

const tw_ttnn_op tw_split_ops[] = {
    {"_conv.count_cores",
     "TensorMemoryLayout shard_layout, size batch_size, size input_channels, size output_height, "
     "size output_width, size output_channels, size input_channels_alignment, "
     "Grid compute_grid_size, ShardOrientation block_shard_orientation, "
     "bool enable_channels_padding, bool is_shard_height_tile_multiple, "
     "bool is_shard_width_tile_multiple",
     count_cores,
     .doc = "How many cores share a convolution's input, and how many of them make a row."},
    {0},
};
