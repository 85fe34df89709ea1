/* Convolution of [1, T, H, W, C] with a weight matrix that the caller has prepared. Its rows go by
 * (block of input channels, kernel frame, kernel row, kernel column, channel in the block). */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ttnn/products.h"
#include "ttnn/window/replay.h"

/* Each triple is frames, height, then width. */
typedef struct conv3d {
    tw_fields config;
    int64_t kernel[3], stride[3], padding[3];
    int64_t channels, out_channels, channel_block, out_channel_block;
    tw_grid grid;
    bool replicates;
} conv3d;

static tw_status read_triple(tw_call *call, const tw_fields *config, const char *name,
                             int64_t least, int64_t out_triple[3])
{
    tw_items list = tw_fields_items(config, name);
    for (size_t axis = 0; axis < 3; axis++) {
        out_triple[axis] = list.count == 3 ? list.items[axis].integer : -1;
        if (out_triple[axis] < least)
            return tw_refuse(call, "%s must be (frames, height, width), each at least %d", name,
                             (int)least);
    }
    return TW_OK;
}

static tw_status check_blocks(tw_call *call, const conv3d *conv)
{
    tw_grid most = call->device->ledger.card.grid;
    bool cuts_inputs = tw_fields_int(&conv->config, "C_in_block") > 0;
    if (conv->out_channels == 0 || conv->out_channel_block % TW_TILE_SIZE ||
        conv->out_channels % conv->out_channel_block)
        return tw_refuse(call, "Output channels must be a multiple of 32; C_out_block must be one "
                               "too, and divide them");
    if (cuts_inputs && (conv->channels % conv->channel_block || conv->channel_block % 16))
        return tw_refuse(call,
                         "Input channels (%" PRId64 ") must be divisible by C_in_block (%" PRId64
                         "), which must be a multiple of 16",
                         conv->channels, conv->channel_block);
    if (conv->grid.x > most.x || conv->grid.y > most.y)
        return tw_fail(call->err, TW_ERR_CARD_LIMIT,
                       "Requested grid size (%d, %d) exceeds device grid size (%d, %d)",
                       (int)conv->grid.x, (int)conv->grid.y, (int)most.x, (int)most.y);
    if (conv->channels / conv->channel_block > conv->grid.x * conv->grid.y)
        return tw_refuse(call, "Number of C_in blocks must be <= the number of cores; use a larger "
                               "C_in_block or grid");
    return TW_OK;
}

static tw_status describe(tw_call *call, const tw_spec *input, conv3d *conv)
{
    const tw_fields *config = &conv->config;
    if (input->shape.rank != 5 || input->shape.dims[0] != 1 || tw_shape_count(&input->shape) == 0)
        return tw_refuse(call,
                         "Activation tensor must have 5 dimensions and batch size 1, but it is "
                         "%s",
                         tw_shape_text(&input->shape).text);
    TW_TRY(read_triple(call, config, "kernel_size", 1, conv->kernel));
    TW_TRY(read_triple(call, config, "stride", 1, conv->stride));
    TW_TRY(read_triple(call, config, "padding", 0, conv->padding));
    const char *mode = tw_fields_get(config, "padding_mode")->string;
    conv->replicates = strcmp(mode, "replicate") == 0;
    if (!conv->replicates && strcmp(mode, "zeros") != 0)
        return tw_refuse(call, "Padding mode must be zeros or replicate, not '%.40s'", mode);
    if (conv->padding[0] != 0)
        return tw_refuse(call, "Padding must be (0,x,x); pad the frames with ttnn.pad");
    if (tw_fields_int(config, "groups") != 1)
        return tw_refuse(call, "Groups must be 1");
    conv->channels = input->shape.dims[4];
    conv->out_channels = tw_fields_int(config, "output_channels");
    int64_t in_block = tw_fields_int(config, "C_in_block");
    int64_t out_block = tw_fields_int(config, "C_out_block");
    conv->channel_block = in_block ? in_block : conv->channels;
    conv->out_channel_block = out_block ? out_block : conv->out_channels;
    conv->grid = tw_fields_grid(config, "compute_with_storage_grid_size", (tw_grid){1, 1});
    return check_blocks(call, conv);
}

static tw_status check_operand(tw_call *call, const char *name, tw_layout layout, tw_shape shape)
{
    const tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    tw_spec wanted = {TW_BFLOAT16, shape, layout};
    if (!tensor || (tensor->spec.dtype == TW_BFLOAT16 && tensor->spec.layout == layout &&
                    tw_shape_equal(&tensor->spec.shape, &shape) &&
                    !tw_memory_is_sharded(&tensor->spec.memory)))
        return TW_OK;
    return tw_refuse(call, "%s must be interleaved %s, but it is %s %s", name,
                     tw_spec_text(&wanted).text, tw_memory_layout_names[tensor->spec.memory.layout],
                     tw_spec_text(&tensor->spec).text);
}

static tw_status place(tw_call *call, const conv3d *conv, const tw_spec *input,
                       tw_tensor **out_result)
{
    tw_spec spec = *input;
    spec.shape.dims[4] = conv->out_channels;
    for (int axis = 0; axis < 3; axis++) {
        int64_t room = input->shape.dims[1 + axis] + 2 * conv->padding[axis] - conv->kernel[axis];
        if (room < 0)
            return tw_refuse(call, "kernel_size cannot exceed the padded input's size");
        spec.shape.dims[1 + axis] = room / conv->stride[axis] + 1;
    }
    tw_memory_config asked = tw_fields_memory(&call->args, "memory_config", &spec.memory);
    if (!tw_memory_equal(&asked, &spec.memory) ||
        tw_fields_dtype(&conv->config, "dtype", spec.dtype) != spec.dtype ||
        tw_fields_enum(&conv->config, "output_layout", TW_ROW_MAJOR) != TW_ROW_MAJOR)
        TW_TRY(tw_call_warn(call, "the result has the input's dtype, layout and memory config, "
                                  "whatever the arguments say"));
    return tw_call_create(call, &spec, out_result);
}

static tw_status charge(tw_call *call, const conv3d *conv, int64_t taps)
{
    tw_shape block = TW_SHAPE(tw_fields_int(&conv->config, "T_out_block"),
                              tw_fields_int(&conv->config, "H_out_block"),
                              tw_fields_int(&conv->config, "W_out_block"),
                              tw_max(taps * conv->channel_block, conv->out_channel_block));
    TW_TRY(tw_shape_check(&block, call->err));
    int64_t patches = block.dims[0] * block.dims[1] * block.dims[2];
    if (patches == 0)
        return tw_refuse(call, "T_out_block, H_out_block and W_out_block must be greater than 0");
    int64_t tile = tw_full_tile_bytes(TW_BFLOAT16), m = tw_div_up(patches, TW_TILE_SIZE);
    int64_t k = tw_div_up(taps * conv->channel_block, TW_TILE_SIZE);
    int64_t n = conv->out_channel_block / TW_TILE_SIZE;
    tw_circular_buffers buffers = {.cores = tw_cores_of_grid(conv->grid),
                                   .cure = "use a smaller C_in_block or C_out_block, or smaller "
                                           "blocks of the output"};
    tw_circular_buffers_add(&buffers, "patches", patches * k * tile / TW_TILE_SIZE);
    tw_circular_buffers_add(&buffers, "tiled patches", m * k * tile);
    tw_circular_buffers_add(&buffers, "weights", k * n * tile);
    tw_circular_buffers_add(&buffers, "sums, tiled and row-major", 2 * m * n * tile);
    if (conv->channel_block < conv->channels)
        tw_circular_buffers_add(&buffers, "other cores' sums", (m * n + 1) * tile);
    if (tw_fields_has(&call->args, "bias_tensor"))
        tw_circular_buffers_add(&buffers, "bias", n * tile);
    return tw_call_run_program(call, &buffers);
}

/* Changes [T, H, W, C] in place to a float32 copy with its padding. */
static tw_status pad_frames(tw_call *call, const conv3d *conv, tw_view *frames)
{
    tw_pad_params pad = {.before = {0, conv->padding[1], conv->padding[2]},
                         .after = {0, conv->padding[1], conv->padding[2]}};
    tw_view source = *frames;
    tw_op_args args = {&pad, &source, 1};
    tw_type padded;
    TW_TRY(tw_op_infer(&tw_op_pad, &args, &padded, call->err));
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, padded.shape}, frames));
    TW_TRY(tw_call_run(call, &tw_op_pad, &args, frames));
    for (int i = 0; i < 4 && conv->replicates; i++) {
        int64_t axis = 1 + i / 2, width = conv->padding[axis];
        int64_t edge = i % 2 ? width + source.shape.dims[axis] - 1 : width;
        tw_view from = tw_view_slice(frames, axis, edge, width, 1);
        tw_view to = tw_view_slice(frames, axis, i % 2 ? edge + 1 : 0, width, 1);
        from.strides[axis] = 0;
        TW_TRY(tw_call_copy_view(call, &from, &to));
    }
    return TW_OK;
}

/* As [kernel frames, height, width, C, O]. */
static tw_status view_weights(tw_call *call, const conv3d *conv, tw_view *out_view)
{
    const int64_t *kernel = conv->kernel;
    TW_TRY(tw_call_view(call, tw_fields_tensor(&call->args, "weight_tensor"), out_view));
    TW_TRY(
        tw_call_reshape_view(call, out_view,
                             &TW_SHAPE(conv->channels / conv->channel_block, kernel[0], kernel[1],
                                       kernel[2], conv->channel_block, conv->out_channels)));
    *out_view = tw_view_permute(out_view, (int64_t[]){1, 2, 3, 0, 4, 5});
    return tw_call_reshape_view(
        call, out_view,
        &TW_SHAPE(kernel[0], kernel[1], kernel[2], conv->channels, conv->out_channels));
}

static tw_status drop_first_axis(tw_call *call, tw_view *view)
{
    const int64_t *dims = view->shape.dims;
    return tw_call_reshape_view(call, view, &TW_SHAPE(dims[1], dims[2], dims[3], dims[4]));
}

/* Each frame of the kernel is a plain convolution, which adds to the sums of those before it. */
static tw_status compute(tw_call *call, const conv3d *conv, tw_tensor *input, tw_tensor *result)
{
    tw_tensor *bias = tw_fields_tensor(&call->args, "bias_tensor");
    tw_compute_config compute =
        tw_fields_compute(&call->args, "compute_kernel_config", (tw_compute_config){TW_HIFI2});
    tw_view frames, weights, sums, views[TW_PRODUCT_INPUT_COUNT] = {0};
    TW_TRY(tw_call_view(call, input, &frames));
    TW_TRY(drop_first_axis(call, &frames));
    TW_TRY(view_weights(call, conv, &weights));
    TW_TRY(tw_call_apply_fidelity(call, compute.fidelity, &frames, &weights));
    weights = tw_view_permute(&weights, (int64_t[]){0, 4, 3, 1, 2});
    TW_TRY(pad_frames(call, conv, &frames));
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, result->spec.shape}, &sums));
    TW_TRY(drop_first_axis(call, &sums));
    if (bias)
        TW_TRY(tw_call_view(call, bias, &views[TW_PRODUCT_BIAS]));

    tw_conv2d_params params = {.epilogue.dtype = TW_FLOAT32,
                               .window = {.size = {conv->kernel[1], conv->kernel[2]},
                                          .stride = {conv->stride[1], conv->stride[2]},
                                          .dilation = {1, 1}},
                               .groups = 1};
    for (int64_t frame = 0; frame < conv->kernel[0]; frame++) {
        views[TW_PRODUCT_INPUT] =
            tw_view_slice(&frames, 0, frame, sums.shape.dims[0], conv->stride[0]);
        views[TW_PRODUCT_WEIGHT] = tw_view_slice(&weights, 0, frame, 1, 1);
        TW_TRY(drop_first_axis(call, &views[TW_PRODUCT_WEIGHT]));
        TW_TRY(tw_call_run(call, &tw_op_conv2d,
                           &(tw_op_args){&params, views, TW_PRODUCT_INPUT_COUNT}, &sums));
        views[TW_PRODUCT_BIAS] = (tw_view){0};
        views[TW_PRODUCT_RESIDUAL] = sums;
    }
    return tw_call_copy(call, &sums, result);
}

static tw_status convolve(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *result;
    conv3d conv = {.config = tw_fields_config(&call->args, "config")};
    TW_TRY(describe(call, &input->spec, &conv));
    const int64_t *kernel = conv.kernel;
    TW_TRY(tw_shape_check(&TW_SHAPE(kernel[0], kernel[1], kernel[2], conv.channels), call->err));
    int64_t taps = kernel[0] * kernel[1] * kernel[2];
    TW_TRY(check_operand(call, "input_tensor", TW_ROW_MAJOR, input->spec.shape));
    TW_TRY(check_operand(call, "weight_tensor", TW_TILED,
                         TW_SHAPE(taps * conv.channels, conv.out_channels)));
    TW_TRY(check_operand(call, "bias_tensor", TW_TILED, TW_SHAPE(1, conv.out_channels)));
    TW_TRY(place(call, &conv, &input->spec, &result));
    TW_TRY(charge(call, &conv, taps));
    TW_TRY(compute(call, &conv, input, result));
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_conv3d_ops[] = {
    {"experimental.conv3d",
     "*, Tensor input_tensor, Tensor weight_tensor, Tensor? bias_tensor=None, Conv3dConfig config, "
     "MemoryConfig? memory_config=None, ComputeKernelConfig? compute_kernel_config=None",
     convolve,
     .doc = "Convolves row-major [1, T, H, W, C] with a tiled matrix of weights, whose rows go by "
            "block of C_in_block channels, then kernel position, then channel."},
    {0},
};
