/* The tensors and programs of a convolution, in upstream's order. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/movement/tile_map.h"
#include "ttnn/window/conv.h"
#include "ttnn/window/fold.h"

/* Puts a copy in the place of the activation, which is freed by force or else merely dropped. */
static tw_status replace(tw_call *call, const tw_spec *spec, bool force, tw_tensor **activation)
{
    tw_tensor *former = *activation;
    TW_TRY(tw_replay_copy(call, former, spec, activation));
    if (force)
        tw_tensor_deallocate(former, true);
    tw_call_free(call, former);
    return TW_OK;
}

/* Tiles have to be copied to change the width of their images, unless that fills them. */
static tw_status reshape(tw_call *call, tw_shape shape, tw_tensor **activation)
{
    tw_spec spec = (*activation)->spec;
    int64_t before = tw_shape_back(&spec.shape, -2), after = shape.dims[2];
    if (spec.layout != TW_TILED || !(*activation)->buffer->device || before == after ||
        (before % TW_TILE_SIZE == 0 && after % TW_TILE_SIZE == 0) ||
        tw_memory_is_sharded(&spec.memory))
        return TW_OK;
    tw_spec from = spec;
    tw_tensor *former = *activation;
    size_t known_programs = call->device->programs.count;
    spec.shape = shape;
    TW_TRY(tw_replay_copy(call, former, &spec, activation));
    TW_TRY(tw_keep_tile_map(call, &from, &shape, known_programs));
    tw_call_free(call, former);
    return TW_OK;
}

static tw_status tilize(tw_call *call, const tw_conv *conv, tw_tensor **activation)
{
    tw_spec spec = (*activation)->spec;
    if (spec.layout == TW_TILED)
        return TW_OK;
    spec.layout = TW_TILED;
    if (tw_spec_check(&spec, NULL) != TW_OK)
        spec.memory = (tw_memory_config){.buffer = spec.memory.buffer};
    return replace(call, &spec, conv->options.frees_input, activation);
}

static tw_status upload(tw_call *call, tw_tensor **activation)
{
    tw_spec spec = (*activation)->spec;
    spec.memory = tw_dram;
    return (*activation)->buffer->device ? TW_OK : replace(call, &spec, false, activation);
}

static tw_digest key_of(const tw_conv *conv, const tw_spec *input, const tw_spec *output)
{
    tw_digest key = tw_replay_key("convolution", input, output);
    key = tw_digest_add(key, &conv->sliding, sizeof conv->sliding);
    return tw_digest_add(key, &conv->arithmetic, sizeof conv->arithmetic);
}

static tw_spec flat_output(const tw_conv *conv, tw_layout layout)
{
    return (tw_spec){conv->output_dtype,
                     TW_SHAPE(1, 1, tw_sliding_output_rows(&conv->sliding), conv->out_channels),
                     layout};
}

static tw_status replay_matmul(tw_call *call, const tw_conv *conv, tw_tensor *activation,
                               tw_tensor **out_result)
{
    tw_spec spec = flat_output(conv, TW_TILED), weights = {.dtype = conv->weights_dtype};
    TW_TRY(upload(call, &activation));
    TW_TRY(tilize(call, conv, &activation));
    TW_TRY(tw_call_create(call, &spec, out_result));
    TW_TRY(tw_call_cache_program(call, key_of(conv, &activation->spec, &spec)));
    tw_product product = tw_conv_product(conv, &weights);
    product.a = &activation->spec;
    TW_TRY(
        tw_blocking_charge_default(call, &product, call->device->ledger.card.grid, TW_INTERLEAVED));
    if (conv->options.frees_input)
        tw_tensor_deallocate(activation, true);
    return TW_OK;
}

static tw_status check_reuse(tw_call *call, const tw_conv *conv, const tw_conv_layout *layout)
{
    const tw_window *window = &conv->sliding.window;
    tw_memory_layout scheme = layout->input.memory.layout;
    if (!conv->options.reuses_activations || scheme == TW_WIDTH_SHARDED)
        return TW_OK;
    const char *fault = scheme == TW_BLOCK_SHARDED                      ? "block sharded"
                        : window->dilation[0] * window->dilation[1] > 1 ? "dilation > 1"
                        : window->stride[0] * window->stride[1] > 1     ? "stride > 1"
                        : conv->options.splits_reader == 0              ? "force_split_reader=False"
                                                                        : NULL;
    if (fault)
        return tw_refuse(call, "Activation data reuse is not supported for %s", fault);
    int64_t line = tw_div_up(conv->sliding.output[1], TW_TILE_SIZE);
    if (layout->blocks.act_height <= line)
        return tw_refuse(call,
                         "Activation reuse needs act block h (%" PRId64 ") to be bigger than "
                         "output image width in tiles (%" PRId64 ")",
                         layout->blocks.act_height, line);
    return TW_OK;
}

static tw_status reshard(tw_call *call, const tw_conv *conv, const tw_conv_layout *layout,
                         tw_tensor **activation)
{
    bool on_device = (*activation)->buffer->device != NULL;
    if (tw_has_image_shards(&conv->input) && conv->options.scheme == TW_INTERLEAVED)
        TW_TRY(tw_call_warn(call, "the input has to be resharded, which a card does only if "
                                  "conv_config has a shard_layout"));
    tw_spec shards = layout->input;
    if (on_device && tw_conv_is_pointwise(conv) && shards.memory.layout != TW_HEIGHT_SHARDED) {
        TW_TRY(tilize(call, conv, activation));
        shards.layout = TW_TILED;
    }
    TW_TRY(replace(call, &shards, conv->options.frees_input, activation));
    return on_device && conv->options.frees_input ? tw_replay_move(call, activation) : TW_OK;
}

/* Replaces the sharded activation by what the windows are read from. */
static tw_status gather_windows(tw_call *call, const tw_conv *conv, const tw_conv_layout *layout,
                                tw_tensor **activation)
{
    tw_tensor *shards = *activation;
    if (layout->input.memory.layout == TW_WIDTH_SHARDED && !conv->is_transposed &&
        !tw_window_is_padded(&conv->sliding.window)) {
        tw_spec rows = layout->input;
        rows.layout = TW_ROW_MAJOR;
        rows.dtype = layout->halo.dtype;
        return layout->input.layout == TW_TILED ? replace(call, &rows, false, activation) : TW_OK;
    }
    TW_TRY(tw_replay_halo(call, &conv->sliding, &layout->input, layout->output.memory.shard_height,
                          conv->options.tables_in_dram, activation));
    if (conv->options.frees_input)
        tw_tensor_deallocate(shards, true);
    if (!conv->is_transposed)
        tw_call_free(call, shards);
    return conv->options.moves_halo ? tw_replay_move(call, activation) : TW_OK;
}

/* Upstream may also give height shards two readers, by a model of their speed. Those are counted as
 * one, so that this table is never too large. */
static tw_index_tables reader_table(const tw_conv *conv, const tw_conv_layout *layout)
{
    const tw_conv_options *options = &conv->options;
    tw_memory_layout scheme = layout->input.memory.layout;
    bool splits = options->splits_reader >= 0
                      ? options->splits_reader
                      : scheme == TW_BLOCK_SHARDED || options->reuses_activations;
    int64_t rows = layout->blocks.act_height;
    int64_t second =
        splits && scheme != TW_WIDTH_SHARDED && !tw_conv_is_1d_depthwise(conv) ? rows / 2 : 0;
    const int64_t blocks[] = {(rows - second) * TW_TILE_SIZE, second * TW_TILE_SIZE};
    return (tw_index_tables){
        {tw_window_table_entries(&conv->sliding, layout->output.memory.shard_height, blocks)},
        options->tables_in_dram ? tw_split_of(&layout->output.memory).pixel_cores : 0};
}

/* `activation` becomes what is still held beside the result. */
static tw_status replay_in_l1(tw_call *call, const tw_conv *conv, tw_tensor **activation,
                              tw_tensor **out_result)
{
    tw_conv_layout layout = tw_conv_lay_out(conv, &call->device->ledger.card);
    bool is_pointwise = tw_conv_is_pointwise(conv);
    tw_index_tables tables = {0};
    TW_TRY(reshape(call, layout.input.shape, activation));
    if (layout.reshards)
        TW_TRY(reshard(call, conv, &layout, activation));
    if (is_pointwise) {
        TW_TRY(tilize(call, conv, activation));
    } else {
        if (layout.blocks.out_height % layout.blocks.act_height)
            return tw_refuse(call,
                             "act_matrix_height_ntiles %" PRId64 " should be divisible by "
                             "act_block_h_ntiles %" PRId64 "; set act_block_h_override=32",
                             layout.blocks.out_height, layout.blocks.act_height);
        TW_TRY(check_reuse(call, conv, &layout));
        TW_TRY(gather_windows(call, conv, &layout, activation));
        tables = reader_table(conv, &layout);
    }
    TW_TRY(tw_call_create(call, &layout.output, out_result));
    tw_digest key = key_of(conv, &(*activation)->spec, &layout.output);
    for (int i = 0; i < layout.buffers.count; i++)
        key = tw_digest_add(key, &layout.buffers.items[i].bytes, sizeof(int64_t));
    TW_TRY(tw_replay_program(call, key, &layout.buffers, &tables));
    if (is_pointwise && conv->options.frees_input)
        tw_tensor_deallocate(*activation, true);
    return TW_OK;
}

static tw_status replay_slice(tw_call *call, const tw_conv *slice, const tw_tensor *images,
                              const tw_spec *whole)
{
    tw_tensor *activation, *result;
    TW_TRY(tw_replay_copy(call, images, &slice->input, &activation));
    TW_TRY(replay_in_l1(call, slice, &activation, &result));
    tw_call_free(call, activation);
    if (whole->layout == TW_ROW_MAJOR) {
        tw_spec rows = result->spec;
        rows.layout = TW_ROW_MAJOR;
        TW_TRY(replace(call, &rows, false, &result));
    }
    TW_TRY(tw_call_cache_program(call, tw_replay_key("slice_write", &result->spec, whole)));
    tw_call_free(call, result);
    return TW_OK;
}

static tw_status replay_in_slices(tw_call *call, const tw_conv_plan *plan, tw_tensor *activation,
                                  tw_tensor **out_result)
{
    const tw_conv *conv = &plan->conv;
    const tw_sliding *sliding = &conv->sliding;
    if (!tw_memory_equal(&conv->input.memory, &tw_dram))
        return tw_refuse(call,
                         "Conv DRAM expects the input tensor to be in DRAM, interleaved; move "
                         "it there, or leave out slice_config");
    TW_TRY(upload(call, &activation));
    TW_TRY(reshape(
        call, TW_SHAPE(sliding->batch, sliding->input[0], sliding->input[1], sliding->channels),
        &activation));

    /* The result is written as images, and flattened at the end. */
    tw_spec flat = flat_output(conv, conv->output_layout), images = flat;
    if (flat.layout == TW_TILED && sliding->output[1] % TW_TILE_SIZE)
        images.shape =
            TW_SHAPE(sliding->batch, sliding->output[0], sliding->output[1], conv->out_channels);
    TW_TRY(tw_call_create(call, &images, out_result));

    tw_conv slices[TW_SLICE_KINDS];
    int count = tw_conv_slices(plan, call->device->ledger.card.grid, slices);
    for (int i = 0; i < count; i++)
        TW_TRY(replay_slice(call, &slices[i], activation, &images));
    if (conv->options.frees_input)
        tw_tensor_deallocate(activation, true);
    return reshape(call, flat.shape, out_result);
}

static tw_status replay_fold(tw_call *call, const tw_conv *conv, tw_tensor **activation)
{
    tw_tensor *given = *activation, *input = given;
    const int64_t *dims = input->spec.shape.dims;
    tw_sliding images = conv->sliding;
    images.channels = tw_shape_back(&input->spec.shape, -1);
    if (input->spec.shape.rank == 4 && (dims[1] != images.input[0] || dims[2] != images.input[1]))
        TW_TRY(tw_call_warn(call, "a card folds this stride into the channels, which fails on a "
                                  "flat input; reshape it to [N, H, W, C], or set "
                                  "enable_kernel_stride_folding=False"));
    TW_TRY(upload(call, &input));
    TW_TRY(tw_replay_fold(call, &images, input, activation));
    if (conv->options.frees_input)
        tw_tensor_deallocate(given, true);
    return TW_OK;
}

tw_status tw_conv_replay(tw_call *call, const tw_conv *conv, const tw_conv_plan *plan,
                         tw_tensor *input, tw_tensor **out_result)
{
    if (plan->folds)
        TW_TRY(replay_fold(call, conv, &input));
    if (plan->path == TW_CONV_IN_SLICES)
        return replay_in_slices(call, plan, input, out_result);
    if (plan->path == TW_CONV_MATMUL) {
        TW_TRY(replay_matmul(call, &plan->conv, input, out_result));
        return plan->from_dram ? TW_OK : tw_replay_placement(call, out_result);
    }
    if (plan->from_dram)
        TW_TRY(upload(call, &input));
    TW_TRY(replay_in_l1(call, &plan->conv, &input, out_result));
    if (!plan->from_dram)
        return tw_replay_placement(call, out_result);
    tw_spec spec = flat_output(conv, conv->output_layout);
    return replace(call, &spec, false, out_result);
}
