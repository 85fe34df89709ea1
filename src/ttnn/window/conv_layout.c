/* Where a convolution's tensors and circular buffers lie. */
#include "base/numbers.h"
#include "ttnn/window/conv.h"

static const tw_matrix tile_unit = {TW_TILE_SIZE, TW_TILE_SIZE};

static bool option(const tw_conv *conv, const char *name)
{
    return tw_fields_flag(&conv->config, name);
}

static bool has_padding(const tw_window *window)
{
    return window->pad_before[0] || window->pad_before[1] || window->pad_after[0] ||
           window->pad_after[1];
}

static bool is_pointwise(const tw_conv *conv)
{
    const tw_window *window = &conv->sliding.window;
    for (int axis = 0; axis < 2; axis++)
        if (window->size[axis] != 1 || window->stride[axis] != 1 || window->dilation[axis] != 1)
            return false;
    return !has_padding(window) &&
           tw_fields_enum(&conv->config, "shard_layout", TW_INTERLEAVED) != TW_WIDTH_SHARDED;
}

/* Windows that tile the image can be folded into the channels, which leaves a 1x1 kernel. */
static bool folds_windows(const tw_conv *conv)
{
    const tw_window *window = &conv->sliding.window;
    for (int axis = 0; axis < 2; axis++) {
        int64_t side =
            window->pad_before[axis] + conv->sliding.input[axis] + window->pad_after[axis];
        if (window->stride[axis] != window->size[axis] || window->dilation[axis] != 1 ||
            side % window->stride[axis])
            return false;
    }
    if (window->size[0] * window->size[1] == 1)
        return false;
    if (tw_fields_has(&conv->config, "enable_kernel_stride_folding"))
        return option(conv, "enable_kernel_stride_folding");
    const tw_spec *input = &conv->input;
    return input->memory.layout == TW_HEIGHT_SHARDED ||
           (input->memory.buffer == TW_DRAM &&
            (input->layout == TW_ROW_MAJOR || !has_padding(window)));
}

static tw_conv folded(const tw_conv *conv)
{
    tw_conv result = *conv;
    tw_sliding *sliding = &result.sliding;
    sliding->channels *= sliding->window.size[0] * sliding->window.size[1];
    sliding->input[0] = sliding->output[0];
    sliding->input[1] = sliding->output[1];
    sliding->window = (tw_window){.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};
    return result;
}

tw_product tw_conv_product(const tw_conv *conv, const tw_spec *weights)
{
    const tw_sliding *sliding = &conv->sliding;
    const int64_t *kernel = sliding->window.size;
    return (tw_product){.batch = 1,
                        .m = tw_div_up(tw_sliding_output_rows(sliding), TW_TILE_SIZE),
                        .k = tw_div_up(sliding->channels * kernel[0] * kernel[1], TW_TILE_SIZE),
                        .n = tw_div_up(conv->out_channels, TW_TILE_SIZE),
                        .a = &conv->input,
                        .b = weights,
                        .bias = conv->has_bias ? conv->weights_dtype : TW_DTYPE_NONE,
                        .result = conv->output_dtype,
                        .compute = conv->compute};
}

/* What is decided before the sizes follow. */
typedef struct choice {
    tw_memory_layout scheme;
    int64_t block_rows; /* act_block_h in tiles; zero for all of a core's rows */
    bool is_slice;
} choice;

static int64_t channel_unit(const tw_conv *conv, choice c)
{
    bool reads_rows = conv->input.layout == TW_ROW_MAJOR || c.is_slice;
    return reads_rows && c.scheme != TW_WIDTH_SHARDED && !is_pointwise(conv) ? 8 : TW_TILE_SIZE;
}

static tw_split input_split(const tw_conv *conv, choice c, tw_grid grid)
{
    bool column_major = c.scheme == TW_BLOCK_SHARDED && option(conv, "transpose_shards");
    if (option(conv, "override_sharding_config"))
        return tw_split_of(&(tw_memory_config){.layout = c.scheme,
                                               .cores = tw_fields_cores(&conv->config, "core_grid"),
                                               .column_major = column_major});
    tw_grid limits = tw_split_limits(c.scheme, column_major, grid);
    int64_t rows = tw_div_up(tw_sliding_output_rows(&conv->sliding), TW_TILE_SIZE);
    int64_t blocks = tw_div_up(conv->sliding.channels, channel_unit(conv, c));
    int64_t channel_cores = tw_busy_cores(blocks, limits.x, 1);
    if (is_pointwise(conv)) {
        /* A matmul cannot pad its channels. */
        int64_t out_tiles = tw_div_up(conv->out_channels, TW_TILE_SIZE);
        for (channel_cores = limits.x; blocks % channel_cores || out_tiles % channel_cores;)
            channel_cores--;
    }
    return tw_split_make(c.scheme, column_major,
                         tw_busy_cores(rows, limits.y, tw_max(c.block_rows, 1)), channel_cores,
                         grid);
}

static tw_split output_split(const tw_conv *conv, const tw_split *input, tw_grid grid)
{
    if (input->scheme == TW_HEIGHT_SHARDED || is_pointwise(conv))
        return *input;
    int64_t limit = tw_split_limits(input->scheme, input->column_major, grid).x;
    int64_t cores = tw_busy_cores(tw_div_up(conv->out_channels, TW_TILE_SIZE), limit, 1);
    return tw_split_make(input->scheme, input->column_major, input->pixel_cores, cores, grid);
}

/* Sizes count tiles. */
typedef struct blocks {
    int64_t act_height, act_width;
    int64_t out_height, out_width; /* of one core */
    int64_t steps;                 /* along the weight matrix */
} blocks;

static tw_circular_buffers window_buffers(const tw_conv *conv, const tw_sliding_tensors *tensors,
                                          blocks b)
{
    tw_memory_layout scheme = tensors->split.scheme;
    int64_t in_tile = tw_full_tile_bytes(tensors->halo.dtype);
    int64_t out_tile = tw_full_tile_bytes(conv->output_dtype);
    int64_t weight_tile = tw_full_tile_bytes(conv->weights_dtype);
    tw_circular_buffers buffers = {
        .cores = tensors->output.memory.cores,
        .cure = "set act_block_h_override=32, turn off double buffering, choose another "
                "shard_layout, or keep the input in DRAM so that it is sliced",
    };

    int64_t weight_blocks = option(conv, "enable_weights_double_buffer") ? 2 : 1;
    if (scheme == TW_HEIGHT_SHARDED && b.out_height > b.act_height)
        weight_blocks = conv->sliding.window.size[0];
    tw_circular_buffers_add(&buffers, "weights",
                            weight_blocks * b.out_width * b.act_width * weight_tile);

    tw_dtype partials = conv->output_dtype;
    if (conv->compute.accumulates_in_l1 && b.steps > (conv->has_bias ? 1 : 2))
        partials = conv->compute.float32_dest ? TW_FLOAT32 : TW_BFLOAT16;
    if (partials != conv->output_dtype || conv->output_layout == TW_ROW_MAJOR)
        tw_circular_buffers_add(&buffers, "partials",
                                b.out_height * b.out_width * tw_full_tile_bytes(partials));

    int64_t block = b.act_height * b.act_width;
    int64_t act = block * (option(conv, "enable_act_double_buffer") ? 2 : 1);
    /* Activations are sent between the cores that split the channels, if there are several. */
    bool multicasts =
        tensors->split.channel_cores > 1 || tensors->output.memory.shard_width < conv->out_channels;
    if (scheme == TW_HEIGHT_SHARDED)
        tw_circular_buffers_add(&buffers, "activations", act * in_tile);
    else if (multicasts)
        tw_circular_buffers_add(&buffers, "activations", act * out_tile);
    tw_circular_buffers_add(&buffers, "tiled activations", block * out_tile);
    if (conv->has_bias)
        tw_circular_buffers_add(&buffers, "bias", b.out_width * weight_tile);
    if (scheme == TW_WIDTH_SHARDED)
        tw_circular_buffers_add(&buffers, "row-major activations", 2 * b.act_width * in_tile);
    if (scheme == TW_BLOCK_SHARDED && (!multicasts || tensors->halo.dtype != conv->output_dtype))
        tw_circular_buffers_add(&buffers, "row-major activations", act * in_tile);
    if (option(conv, "config_tensors_in_dram"))
        tw_circular_buffers_add(&buffers, "indices", b.out_height * TW_TILE_SIZE * 2);
    tw_circular_buffers_add(&buffers, "scratch", 64);
    return buffers;
}

static tw_circular_buffers pointwise_buffers(const tw_conv *conv, const tw_sliding_tensors *tensors,
                                             blocks b, const tw_card *card)
{
    tw_spec weights = {.dtype = conv->weights_dtype};
    tw_product product = tw_conv_product(conv, &weights);
    product.a = &tensors->input;
    product.result_is_sharded = true;
    bool by_height = tensors->split.scheme == TW_HEIGHT_SHARDED;
    tw_blocking blocking = {.scheme = by_height ? TW_BLOCKS_1D_SHARED_B : TW_BLOCKS_1D_SHARED_A,
                            .grid = card->grid,
                            .fuses_batch = true,
                            .core_m = b.out_height,
                            .core_n = b.out_width,
                            .block_m = b.out_height,
                            .block_n = b.out_width,
                            .block_k = b.act_width};
    if (tensors->split.scheme == TW_BLOCK_SHARDED)
        blocking.scheme = TW_BLOCKS_2D;
    tw_circular_buffers buffers = tw_blocking_buffers(&blocking, &product, card);
    buffers.cores = tensors->split.cores;
    buffers.cure = "choose another shard_layout, or keep the input in DRAM";
    return buffers;
}

static blocks blocks_of(const tw_conv *conv, const tw_sliding_tensors *tensors, choice c,
                        tw_matrix *out_weights)
{
    const int64_t *kernel = conv->sliding.window.size;
    const tw_memory_config *output = &tensors->output.memory;
    blocks b = {.out_height = output->shard_height / TW_TILE_SIZE,
                .out_width = output->shard_width / TW_TILE_SIZE};
    b.act_height = c.block_rows ? tw_min(c.block_rows, b.out_height) : b.out_height;
    while (b.out_height % b.act_height)
        b.act_height--;

    /* A block holds one row of the kernel, or all of it, for one core's channels. */
    bool whole_kernel =
        c.scheme == TW_WIDTH_SHARDED ||
        option(conv, c.scheme == TW_BLOCK_SHARDED ? "full_inner_dim" : "enable_activation_reuse");
    int64_t taps = kernel[1] * (whole_kernel ? kernel[0] : 1);
    b.act_width = tw_div_up(tensors->input.memory.shard_width * taps, TW_TILE_SIZE);
    b.steps = tensors->split.channel_cores * (whole_kernel ? 1 : kernel[0]);
    *out_weights = (tw_matrix){b.steps * b.act_width * TW_TILE_SIZE,
                               output->shard_width * tw_split_of(output).channel_cores};
    if (c.scheme == TW_WIDTH_SHARDED) {
        int64_t parts = tw_max(tw_fields_int(&conv->config, "act_block_w_div"), 1);
        if (parts == 1 && !tw_fields_has(&conv->config, "shard_layout") && tensors->reshards)
            parts = tensors->input.memory.shard_width / TW_TILE_SIZE;
        b.act_width = tw_div_up(b.act_width, parts);
    }
    return b;
}

/* Whether the caller's shards can be read where they lie. */
static bool keeps_shards(const tw_conv *conv)
{
    const tw_memory_config *memory = &conv->input.memory;
    bool needs_tiles = memory->layout == TW_WIDTH_SHARDED || is_pointwise(conv);
    return tw_memory_has_shard_spec(memory) && memory->buffer == TW_L1 &&
           (memory->layout == TW_BLOCK_SHARDED || !memory->column_major) &&
           memory->shard_width % (needs_tiles ? TW_TILE_SIZE : 8) == 0 &&
           memory->shard_width * tw_split_of(memory).channel_cores >= conv->sliding.channels &&
           (!is_pointwise(conv) || memory->shard_height % TW_TILE_SIZE == 0) &&
           !option(conv, "reshard_if_not_optimal") && !option(conv, "override_sharding_config");
}

static tw_conv_layout lay_out_as(const tw_conv *conv, choice c, const tw_ledger *ledger)
{
    const tw_sliding *sliding = &conv->sliding;
    tw_conv_layout layout = {.is_pointwise = is_pointwise(conv)};
    tw_sliding_tensors *tensors = &layout.tensors;
    tensors->reshards = c.is_slice || !keeps_shards(conv);
    if (tensors->reshards) {
        tensors->split = input_split(conv, c, ledger->card.grid);
        bool is_tiled = conv->input.layout == TW_TILED && !c.is_slice;
        tw_dtype dtype =
            tw_dtype_is_block(conv->input.dtype) && !is_tiled ? TW_BFLOAT16 : conv->input.dtype;
        tw_matrix unit = {c.scheme == TW_WIDTH_SHARDED && !is_tiled ? 1 : TW_TILE_SIZE,
                          channel_unit(conv, c)};
        tensors->input =
            tw_split_spec(&tensors->split, dtype, is_tiled ? TW_TILED : TW_ROW_MAJOR,
                          (tw_matrix){tw_sliding_input_rows(sliding), sliding->channels}, unit);
    } else {
        tensors->split = tw_split_of(&conv->input.memory);
        tensors->input = conv->input;
        tensors->input.shape = TW_SHAPE(1, 1, tw_sliding_input_rows(sliding), sliding->channels);
        c.scheme = tensors->split.scheme;
    }
    tw_split output = output_split(conv, &tensors->split, ledger->card.grid);
    tensors->output = tw_split_spec(
        &output, conv->output_dtype, layout.is_pointwise ? TW_TILED : conv->output_layout,
        (tw_matrix){tw_sliding_output_rows(sliding), conv->out_channels}, tile_unit);
    tensors->halo = tw_sliding_halo(sliding, &tensors->split, &tensors->input, &tensors->output);
    tensors->frees_input = option(conv, "deallocate_activation");
    tensors->moves_halo = option(conv, "reallocate_halo_output");

    blocks b = blocks_of(conv, tensors, c, &layout.weights);
    layout.buffers = layout.is_pointwise ? pointwise_buffers(conv, tensors, b, &ledger->card)
                                         : window_buffers(conv, tensors, b);
    int64_t halo = tw_ledger_bank_bytes(ledger, &tensors->halo);
    layout.l1_bytes = halo + tw_ledger_bank_bytes(ledger, &tensors->output) +
                      tw_circular_buffers_bytes(&layout.buffers, &ledger->card);
    return layout;
}

static tw_conv_layout lay_out_in_l1(const tw_conv *conv, bool is_slice, const tw_ledger *ledger)
{
    choice c = {
        .scheme = (tw_memory_layout)tw_fields_enum(&conv->config, "shard_layout",
                                                   (int)conv->input.memory.layout),
        .block_rows = tw_fields_int(&conv->config, "act_block_h_override") / TW_TILE_SIZE,
        .is_slice = is_slice,
    };
    if (c.scheme != TW_INTERLEAVED)
        return lay_out_as(conv, c, ledger);

    c.block_rows = tw_max(c.block_rows, 1);
    c.scheme = TW_HEIGHT_SHARDED;
    tw_conv_layout best = lay_out_as(conv, c, ledger);
    c.scheme = TW_BLOCK_SHARDED;
    tw_conv_layout other = lay_out_as(conv, c, ledger);
    int64_t cores = tw_max(tw_cores_count(&other.tensors.split.cores),
                           tw_cores_count(&other.tensors.output.memory.cores));
    if (other.l1_bytes < best.l1_bytes && cores > ledger->card.grid.x)
        best = other;
    c.scheme = TW_WIDTH_SHARDED;
    other = lay_out_as(conv, c, ledger);
    return other.l1_bytes < best.l1_bytes ? other : best;
}

/* Tiled outputs are cut along the width only between tiles. */
static int64_t slice_unit(const tw_conv *conv, int axis)
{
    return axis == 1 && conv->output_layout == TW_TILED ? TW_TILE_SIZE : 1;
}

static tw_conv_layout lay_out_slice(const tw_conv *conv, int axis, int64_t count,
                                    const tw_ledger *ledger)
{
    tw_conv slice = *conv;
    tw_sliding *sliding = &slice.sliding;
    if (count > 1) {
        sliding->output[axis] = tw_div_up(sliding->output[axis], count);
        sliding->output[1] = tw_round_up(sliding->output[1], slice_unit(conv, 1));
        sliding->input[axis] = (sliding->output[axis] - 1) * sliding->window.stride[axis] +
                               tw_window_extent(&sliding->window, axis);
        sliding->window.pad_before[axis] = sliding->window.pad_after[axis] = 0;
    }
    tw_conv_layout layout = lay_out_in_l1(&slice, count > 1, ledger);
    layout.l1_bytes =
        tw_max(layout.l1_bytes, tw_ledger_bank_bytes(ledger, &layout.tensors.input) +
                                    tw_ledger_bank_bytes(ledger, &layout.tensors.halo));
    return layout;
}

/* The thinnest slices if none fit. */
static tw_conv_layout fewest_slices(const tw_conv *conv, int axis, const tw_ledger *ledger)
{
    int64_t room = tw_banks_free(&ledger->banks[TW_L1]);
    int64_t most = tw_div_up(conv->sliding.output[axis], slice_unit(conv, axis));
    for (int64_t count = 1;; count = tw_min(count + 1 + count / 32, most)) {
        tw_conv_layout layout = lay_out_slice(conv, axis, count, ledger);
        if (layout.l1_bytes <= room || count == most)
            return layout;
    }
}

static tw_conv_layout lay_out_in_dram(const tw_conv *conv, const tw_fields *slicing,
                                      const tw_ledger *ledger)
{
    int type = tw_fields_enum(slicing, "slice_type", TW_SLICE_NOT);
    if (type != TW_SLICE_NOT) {
        int axis = type == TW_SLICE_WIDTH;
        int64_t count = tw_fields_int(slicing, "num_slices");
        return count ? lay_out_slice(conv, axis, count, ledger) : fewest_slices(conv, axis, ledger);
    }
    const int64_t *side = conv->sliding.input;
    int axis = conv->output_layout == TW_TILED ? side[1] >= 200 && side[0] <= side[1]
                                               : side[0] <= 3 * side[1];
    tw_conv_layout layout = fewest_slices(conv, axis, ledger);
    if (axis == 1 && layout.l1_bytes > tw_banks_free(&ledger->banks[TW_L1]))
        return fewest_slices(conv, 0, ledger);
    return layout;
}

static tw_status check_config(tw_call *call, const tw_conv *conv)
{
    const tw_fields *config = &conv->config;
    if (tw_fields_enum(config, "shard_layout", -1) == TW_INTERLEAVED)
        return tw_refuse(call, "Conv2d supports Height, Block or Width Sharded Layouts");
    int64_t block_rows = tw_fields_int(config, "act_block_h_override");
    if (block_rows % TW_TILE_SIZE)
        return tw_refuse(call, "act_block_h_override must be a multiple of 32 (tile height)");
    tw_core_set cores = tw_fields_cores(config, "core_grid");
    if (option(conv, "override_sharding_config") &&
        (tw_cores_count(&cores) == 0 || !tw_fields_has(config, "shard_layout")))
        return tw_refuse(call, "If override_sharding_config is set, core_grid and shard_layout "
                               "must be set as well");
    return TW_OK;
}

tw_status tw_conv_lay_out(tw_call *call, const tw_conv *conv, tw_conv_layout *out_layout)
{
    TW_TRY(check_config(call, conv));
    const tw_ledger *ledger = &call->device->ledger;
    tw_fields slicing = tw_fields_config(&call->args, "slice_config");
    int slice_type = tw_fields_enum(&slicing, "slice_type", -1);
    bool in_l1 = slice_type < 0 ? conv->input.memory.buffer == TW_L1 : slice_type == TW_SLICE_NOT;
    bool folds = folds_windows(conv);
    tw_conv seen = folds ? folded(conv) : *conv;
    bool wants_shards =
        tw_memory_is_sharded(&conv->input.memory) || tw_fields_has(&conv->config, "shard_layout");

    if (is_pointwise(&seen) && !(in_l1 && wants_shards)) {
        *out_layout = (tw_conv_layout){.path = TW_CONV_MATMUL,
                                       .weights = {tw_round_up(seen.sliding.channels, TW_TILE_SIZE),
                                                   tw_round_up(seen.out_channels, TW_TILE_SIZE)}};
    } else if (in_l1) {
        *out_layout = lay_out_in_l1(&seen, false, ledger);
        out_layout->path = TW_CONV_IN_L1;
    } else {
        *out_layout = lay_out_in_dram(&seen, &slicing, ledger);
        out_layout->path = TW_CONV_IN_DRAM;
    }
    bool is_1d_depthwise = conv->groups > 1 && conv->sliding.input[1] == 1;
    out_layout->is_estimate = folds || is_1d_depthwise || option(conv, "in_place") ||
                              option(conv, "enable_activation_reuse");
    return TW_OK;
}
