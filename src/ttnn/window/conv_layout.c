/* Where the tensors and the circular buffers of a convolution lie in L1. */
#include "base/numbers.h"
#include "ttnn/window/conv.h"

/* Row-major shards start their pixels on 16 bytes. */
#define ROW_CHANNEL_UNIT ((int64_t)8)

/* In tiles. No card has room for it; it bounds the search for a block that divides the rows. */
#define TALLEST_BLOCK ((int64_t)4096)

bool tw_conv_is_pointwise(const tw_conv *conv)
{
    const tw_window *window = &conv->sliding.window;
    for (int axis = 0; axis < 2; axis++)
        if (window->size[axis] != 1 || window->stride[axis] != 1 || window->dilation[axis] != 1 ||
            conv->sliding.gaps[axis])
            return false;
    return !tw_window_is_padded(window) && conv->options.scheme != TW_WIDTH_SHARDED;
}

bool tw_conv_is_1d_depthwise(const tw_conv *conv)
{
    const tw_sliding *sliding = &conv->sliding;
    return conv->groups == sliding->channels && conv->groups == conv->out_channels &&
           sliding->window.size[1] == 1 && sliding->input[1] == 1 && !conv->has_bias;
}

tw_product tw_conv_product(const tw_conv *conv, const tw_spec *weights)
{
    return (tw_product){.batch = 1,
                        .m = tw_div_up(tw_sliding_output_rows(&conv->sliding), TW_TILE_SIZE),
                        .k = tw_div_up(conv->sliding.channels, TW_TILE_SIZE),
                        .n = tw_div_up(conv->out_channels, TW_TILE_SIZE),
                        .a = &conv->input,
                        .b = weights,
                        .bias = conv->has_bias ? conv->weights_dtype : TW_DTYPE_NONE,
                        .result = conv->output_dtype,
                        .compute = conv->compute};
}

/* To what new shards round their channels. */
static int64_t channel_unit(const tw_conv *conv, tw_memory_layout scheme, tw_layout layout)
{
    bool reads_rows = layout == TW_ROW_MAJOR && scheme != TW_WIDTH_SHARDED;
    return reads_rows && !tw_conv_is_pointwise(conv) ? ROW_CHANNEL_UNIT : TW_TILE_SIZE;
}

/* To what the weights round the channels of a tensor that exists. */
static int64_t unit_of(const tw_conv *conv, const tw_spec *spec)
{
    int64_t least = channel_unit(conv, spec->memory.layout, spec->layout);
    if (!tw_has_image_shards(spec))
        return least;
    for (int64_t unit = TW_TILE_SIZE; unit >= least; unit /= 2)
        if (spec->memory.shard_width % unit == 0)
            return unit;
    return TW_TILE_SIZE;
}

static tw_split best_split(const tw_conv *conv, int64_t unit, int64_t block_rows, tw_grid grid)
{
    tw_split_request request = {
        .scheme = conv->options.scheme ? conv->options.scheme : conv->input.memory.layout,
        .column_major = conv->options.column_major,
        .pixels = tw_sliding_output_rows(&conv->sliding),
        .in_channels = conv->sliding.channels,
        .out_channels = conv->out_channels,
        .unit = TW_TILE_UNIT,
        .block_unit = unit,
        .step = block_rows,
        .pads_channels = !tw_conv_is_pointwise(conv),
    };
    return tw_split_choose(&request, grid);
}

static tw_spec shards_of(const tw_conv *conv, const tw_split *split, int64_t unit)
{
    const tw_spec *input = &conv->input;
    bool pads_rows = split->scheme != TW_WIDTH_SHARDED || input->layout == TW_TILED ||
                     tw_conv_is_pointwise(conv);
    tw_matrix size = {tw_sliding_input_rows(&conv->sliding), tw_shape_back(&input->shape, -1)};
    return tw_split_spec(split, input->dtype, input->layout, size,
                         (tw_matrix){pads_rows ? TW_TILE_SIZE : 1, unit});
}

/* Each reader keeps one line of the image, and what the later lines add to it. */
static int64_t reused_tiles(const tw_conv *conv, const tw_conv_layout *layout, int64_t rows)
{
    const tw_sliding *sliding = &conv->sliding;
    const int64_t *kernel = sliding->window.size;
    int64_t line = tw_div_up(sliding->output[1], TW_TILE_SIZE);
    int64_t spare = line * TW_TILE_SIZE - sliding->output[1];
    int64_t channels = layout->weights.height / (kernel[0] * kernel[1]);
    int64_t added = tw_div_up(rows, line) * channels * kernel[1] * (1 + spare * kernel[0]);
    return line * layout->blocks.act_width + tw_div_up(added, TW_TILE_SIZE * TW_TILE_SIZE);
}

static void add_activations(const tw_conv *conv, const tw_conv_layout *layout,
                            tw_circular_buffers *buffers)
{
    const tw_conv_blocks *b = &layout->blocks;
    tw_memory_layout scheme = layout->input.memory.layout;
    int64_t in_tile = tw_full_tile_bytes(layout->halo.dtype);
    int64_t out_tile = tw_full_tile_bytes(conv->output_dtype);
    int64_t block = b->act_height * b->act_width;
    int64_t act = block * (conv->options.doubles_activations ? 2 : 1);
    if (conv->options.reuses_activations && scheme == TW_HEIGHT_SHARDED && b->act_height > 1)
        act = reused_tiles(conv, layout, b->act_height / 2) +
              reused_tiles(conv, layout, tw_div_up(b->act_height, 2));

    if (scheme == TW_HEIGHT_SHARDED)
        tw_circular_buffers_add(buffers, "activations", act * in_tile);
    else if (b->multicasts)
        tw_circular_buffers_add(buffers, "activations", act * out_tile);
    tw_circular_buffers_add(buffers, "tiled activations", block * out_tile);
    if (scheme == TW_WIDTH_SHARDED)
        tw_circular_buffers_add(buffers, "row-major activations", 2 * b->act_width * in_tile);
    if (scheme == TW_BLOCK_SHARDED && (!b->multicasts || layout->halo.dtype != conv->output_dtype))
        tw_circular_buffers_add(buffers, "row-major activations", act * in_tile);
}

static tw_circular_buffers window_buffers(const tw_conv *conv, const tw_conv_layout *layout)
{
    const tw_conv_blocks *b = &layout->blocks;
    const tw_sliding *sliding = &conv->sliding;
    tw_memory_layout scheme = layout->input.memory.layout;
    bool is_depthwise = tw_conv_is_1d_depthwise(conv) && scheme != TW_WIDTH_SHARDED;
    int64_t weight_row = b->out_width * tw_full_tile_bytes(conv->weights_dtype);
    tw_circular_buffers buffers = {
        .cores = layout->output.memory.cores,
        .cure = "set act_block_h_override=32, turn off double buffering, choose another "
                "shard_layout, or keep the input in DRAM so that it is sliced",
    };

    int64_t copies = conv->options.doubles_weights ? 2 : 1;
    if (scheme == TW_HEIGHT_SHARDED && b->out_height > b->act_height &&
        !conv->options.reuses_activations)
        copies = sliding->window.size[0];
    tw_circular_buffers_add(&buffers, "weights",
                            copies * (is_depthwise ? b->act_height : b->act_width) * weight_row);

    tw_dtype partials = conv->output_dtype;
    if (conv->compute.accumulates_in_l1 && b->steps > (conv->has_bias ? 1 : 2))
        partials = conv->compute.float32_dest ? TW_FLOAT32 : TW_BFLOAT16;
    if (is_depthwise)
        tw_circular_buffers_add(&buffers, "partials",
                                tw_full_tile_bytes(partials) +
                                    tw_full_tile_bytes(conv->output_dtype));
    else if (partials != conv->output_dtype || conv->output_layout == TW_ROW_MAJOR)
        tw_circular_buffers_add(&buffers, "partials",
                                b->out_height * b->out_width * tw_full_tile_bytes(partials));

    add_activations(conv, layout, &buffers);
    if (conv->has_bias)
        tw_circular_buffers_add(&buffers, "bias", weight_row);
    bool is_1d = sliding->input[0] != 1 && sliding->input[1] == 1;
    if (conv->options.tables_in_dram)
        tw_circular_buffers_add(&buffers, "indices",
                                b->out_height * TW_TILE_SIZE * (is_1d ? 6 : 2));
    tw_circular_buffers_add(&buffers, "scratch", 64);
    return buffers;
}

static tw_circular_buffers pointwise_buffers(const tw_conv *conv, const tw_conv_layout *layout,
                                             const tw_card *card)
{
    const tw_conv_blocks *b = &layout->blocks;
    tw_memory_layout scheme = layout->input.memory.layout;
    tw_spec weights = {.dtype = conv->weights_dtype}, tiles = layout->input;
    tiles.layout = TW_TILED;
    tw_product product = tw_conv_product(conv, &weights);
    product.a = &tiles;
    product.result_is_sharded = true;
    tw_blocking blocking = {.scheme = scheme == TW_HEIGHT_SHARDED  ? TW_BLOCKS_1D_SHARED_B
                                      : scheme == TW_BLOCK_SHARDED ? TW_BLOCKS_2D
                                                                   : TW_BLOCKS_1D_SHARED_A,
                            .grid = card->grid,
                            .fuses_batch = true,
                            .core_m = b->out_height,
                            .core_n = b->out_width,
                            .block_m = b->out_height,
                            .block_n = b->out_width,
                            .block_k = b->act_width};
    tw_circular_buffers buffers = tw_blocking_buffers(&blocking, &product, card);
    buffers.cores = layout->input.memory.cores;
    buffers.cure = "choose another shard_layout, or keep the input in DRAM";
    return buffers;
}

/* The override, or the next divisor below it. For width shards upstream divides only the whole
 * tiles of the output, so this may not divide `out_height`. */
static int64_t block_height(const tw_conv *conv, tw_memory_layout scheme, int64_t out_height)
{
    if (!conv->options.block_rows)
        return out_height;
    int64_t tiles = scheme == TW_WIDTH_SHARDED
                        ? tw_sliding_output_rows(&conv->sliding) / TW_TILE_SIZE
                        : out_height;
    int64_t height = tw_min(conv->options.block_rows, tiles ? tiles : TALLEST_BLOCK);
    while (tiles % height)
        height = tw_min(height - 1, TALLEST_BLOCK);
    return height;
}

/* Everything but the circular buffers, for an input in `shards`. The weights round each core's
 * channels to `unit`. */
static tw_conv_layout lay_out_around(const tw_conv *conv, const tw_spec *shards, int64_t unit,
                                     tw_grid grid)
{
    const tw_conv_options *options = &conv->options;
    const int64_t *kernel = conv->sliding.window.size;
    bool is_pointwise = tw_conv_is_pointwise(conv);
    tw_split in = tw_split_of(&shards->memory);
    tw_split out = is_pointwise ? in : tw_split_channels(&in, conv->out_channels, grid);
    tw_conv_layout layout = {.input = *shards};
    layout.output = tw_split_spec(
        &out, conv->output_dtype, is_pointwise ? TW_TILED : conv->output_layout,
        (tw_matrix){tw_sliding_output_rows(&conv->sliding), conv->out_channels}, TW_TILE_UNIT);
    const tw_memory_config *output = &layout.output.memory;
    layout.halo = tw_halo_spec(&conv->sliding, shards, output->shard_height);

    tw_conv_blocks b = {.out_height = output->shard_height / TW_TILE_SIZE,
                        .out_width = output->shard_width / TW_TILE_SIZE,
                        .multicasts = in.channel_cores > 1 || out.channel_cores > 1};
    b.act_height = block_height(conv, in.scheme, b.out_height);

    /* A block holds one row of the kernel, or all of it, for one core's channels. */
    bool whole_kernel =
        in.scheme == TW_WIDTH_SHARDED ||
        (in.scheme == TW_BLOCK_SHARDED ? options->full_inner_dim : options->reuses_activations);
    int64_t channels = tw_round_up(tw_div_up(conv->sliding.channels, in.channel_cores), unit);
    b.act_width = tw_div_up(channels * kernel[1] * (whole_kernel ? kernel[0] : 1), TW_TILE_SIZE);
    b.steps = in.channel_cores * (whole_kernel ? 1 : kernel[0]);
    int64_t rows = tw_conv_is_1d_depthwise(conv) ? kernel[0] * b.act_height : b.steps * b.act_width;
    layout.weights = (tw_matrix){rows * TW_TILE_SIZE, output->shard_width * out.channel_cores};
    if (in.scheme == TW_WIDTH_SHARDED) {
        b.act_width = tw_div_up(b.act_width, options->block_parts);
        b.steps *= options->block_parts;
    } else if (in.scheme == TW_BLOCK_SHARDED) {
        b.steps *= out.channel_cores;
    }
    layout.blocks = b;
    return layout;
}

/* Whether the input's shards can be read where they lie. */
static bool shards_suit(const tw_conv *conv, const tw_split *split)
{
    const tw_memory_config *memory = &conv->input.memory;
    int64_t width = memory->shard_width * split->channel_cores;
    if (memory->buffer != TW_L1 || (split->scheme != TW_BLOCK_SHARDED && split->column_major) ||
        memory->shard_width % unit_of(conv, &conv->input) || width < conv->sliding.channels)
        return false;
    return !tw_conv_is_pointwise(conv) ||
           (memory->shard_height % TW_TILE_SIZE == 0 &&
            (split->scheme != TW_BLOCK_SHARDED || width == conv->sliding.channels));
}

static tw_split wanted_split(const tw_conv *conv, tw_grid grid)
{
    const tw_conv_options *options = &conv->options;
    if (!options->uses_cores)
        return best_split(conv, unit_of(conv, &conv->input), options->block_rows, grid);
    return tw_split_of(&(tw_memory_config){.layout = options->scheme,
                                           .cores = options->cores,
                                           .column_major = options->scheme == TW_BLOCK_SHARDED &&
                                                           options->column_major});
}

/* A matmul places its result itself, and leaves out the cores that would get no block. */
static tw_core_set matmul_cores(const tw_spec *output)
{
    const tw_memory_config *memory = &output->memory;
    int64_t rows = tw_div_up(output->shape.dims[2], memory->shard_height);
    int64_t columns = tw_div_up(output->shape.dims[3], memory->shard_width);
    if (memory->layout != TW_BLOCK_SHARDED)
        return tw_cores_first(rows * columns, tw_cores_extent(&memory->cores));
    return tw_cores_of_grid(memory->column_major ? (tw_grid){rows, columns}
                                                 : (tw_grid){columns, rows});
}

tw_conv_layout tw_conv_lay_out(const tw_conv *conv, const tw_card *card)
{
    tw_split wanted = wanted_split(conv, card->grid);
    bool keeps = tw_has_image_shards(&conv->input);
    if (keeps) {
        tw_split present = tw_split_of(&conv->input.memory);
        bool insists = conv->options.uses_cores || conv->options.wants_best_shards;
        keeps = shards_suit(conv, &present) && (!insists || tw_split_equal(&present, &wanted));
    }
    tw_spec shards =
        shards_of(conv, &wanted, channel_unit(conv, wanted.scheme, conv->input.layout));
    if (keeps)
        shards.memory = conv->input.memory;
    tw_conv_layout layout = lay_out_around(conv, &shards, unit_of(conv, &shards), card->grid);
    layout.reshards = !keeps;
    if (tw_conv_is_pointwise(conv))
        layout.output.memory.cores = matmul_cores(&layout.output);
    layout.buffers = tw_conv_is_pointwise(conv) ? pointwise_buffers(conv, &layout, card)
                                                : window_buffers(conv, &layout);
    return layout;
}

/* The halo, the output and the circular buffers. */
static int64_t working_bytes(const tw_conv_layout *layout, const tw_ledger *ledger)
{
    return tw_ledger_bank_bytes(ledger, &layout->halo) +
           tw_ledger_bank_bytes(ledger, &layout->output) +
           tw_circular_buffers_bytes(&layout->buffers, &ledger->card);
}

int64_t tw_conv_layout_bytes(const tw_conv_layout *layout, const tw_ledger *ledger)
{
    return tw_max(working_bytes(layout, ledger), tw_ledger_bank_bytes(ledger, &layout->input) +
                                                     tw_ledger_bank_bytes(ledger, &layout->halo));
}

/* The layout that upstream weighs before it has a tensor to look at. */
static tw_conv_layout foresee(const tw_conv *conv, int64_t shard_unit, int64_t weight_unit,
                              tw_grid grid)
{
    tw_split split = best_split(conv, shard_unit, conv->options.block_rows, grid);
    tw_spec shards = shards_of(conv, &split, shard_unit);
    tw_conv_layout layout = lay_out_around(conv, &shards, weight_unit, grid);
    layout.blocks.multicasts = true;
    layout.buffers = window_buffers(conv, &layout);
    return layout;
}

void tw_conv_choose_scheme(tw_conv *conv, const tw_ledger *ledger)
{
    static const tw_memory_layout schemes[] = {TW_HEIGHT_SHARDED, TW_BLOCK_SHARDED,
                                               TW_WIDTH_SHARDED};
    if (conv->options.scheme != TW_INTERLEAVED || tw_has_image_shards(&conv->input))
        return;
    tw_grid grid = ledger->card.grid;
    tw_conv trial = *conv;
    if (!trial.options.reuses_activations)
        trial.options.block_rows = tw_max(trial.options.block_rows, 1);
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < (tw_conv_is_1d_depthwise(&trial) ? 1 : TW_COUNT_OF(schemes)); i++) {
        trial.options.scheme = schemes[i];
        int64_t unit = channel_unit(&trial, schemes[i], trial.input.layout);
        tw_conv_layout layout = foresee(&trial, unit, unit, grid);
        int64_t bytes = working_bytes(&layout, ledger);
        int64_t cores = tw_cores_count(&layout.input.memory.cores);
        bool is_narrow = schemes[i] == TW_BLOCK_SHARDED &&
                         tw_max(cores, tw_cores_count(&layout.output.memory.cores)) <= grid.x;
        if (bytes >= least || is_narrow)
            continue;
        least = bytes;
        conv->options = trial.options;
        if (schemes[i] == TW_WIDTH_SHARDED && trial.options.block_parts == 1)
            conv->options.block_parts = tw_div_up(conv->sliding.channels, cores * TW_TILE_SIZE);
    }
}

tw_spec tw_conv_slice_shards(const tw_conv *conv, tw_grid grid)
{
    int64_t unit = channel_unit(conv, conv->options.scheme, TW_ROW_MAJOR);
    tw_split split = best_split(conv, unit, 0, grid);
    tw_spec shards = shards_of(conv, &split, unit);
    shards.dtype = tw_row_major_dtype(shards.dtype);
    shards.layout = TW_ROW_MAJOR;
    return shards;
}

int64_t tw_conv_reckon_slice(const tw_conv *conv, bool is_whole, const tw_ledger *ledger)
{
    int64_t unit =
        channel_unit(conv, conv->options.scheme, is_whole ? conv->input.layout : TW_ROW_MAJOR);
    tw_conv_layout layout = foresee(conv, unit, TW_TILE_SIZE, ledger->card.grid);
    layout.input.dtype = layout.halo.dtype;
    layout.input.layout = TW_ROW_MAJOR;
    return conv->options.in_place ? working_bytes(&layout, ledger)
                                  : tw_conv_layout_bytes(&layout, ledger);
}
