/* The rows of conv2d, conv1d and conv_transpose2d. The input holds [N, H, W, C], flat or not, and
 * the result is [1, 1, N * H * W, O]. */
#include <string.h>

#include "base/numbers.h"
#include "ops/images.h"
#include "ttnn/eltwise/eltwise.h"
#include "ttnn/products.h"
#include "ttnn/window/conv.h"

typedef enum conv_kind {
    PLAIN,
    ONE_AXIS, /* images one pixel wide */
    TRANSPOSED,
} conv_kind;

static conv_kind kind_of(const tw_call *call)
{
    return *(const conv_kind *)call->op->variant;
}

static int optional_flag(const tw_fields *config, const char *name)
{
    return tw_fields_has(config, name) ? tw_fields_flag(config, name) : -1;
}

static tw_status read_options(tw_call *call, const tw_fields *config, tw_conv_options *out_options)
{
    int scheme = tw_fields_enum(config, "shard_layout", -1);
    int64_t block_rows = tw_fields_int(config, "act_block_h_override");
    /* conv_transpose2d has no use for these. */
    bool is_plain = kind_of(call) != TRANSPOSED;
    bool reuses = is_plain && tw_fields_flag(config, "enable_activation_reuse");
    *out_options = (tw_conv_options){
        .scheme = scheme < 0 ? TW_INTERLEAVED : (tw_memory_layout)scheme,
        .cores = tw_fields_cores(config, "core_grid"),
        .uses_cores = tw_fields_flag(config, "override_sharding_config"),
        .column_major = tw_fields_flag(config, "transpose_shards"),
        .wants_best_shards = tw_fields_flag(config, "reshard_if_not_optimal"),
        .block_rows = block_rows / TW_TILE_SIZE,
        .block_parts = tw_max(tw_fields_int(config, "act_block_w_div"), 1),
        .frees_input = tw_fields_flag(config, "deallocate_activation"),
        .moves_halo = tw_fields_flag(config, "reallocate_halo_output"),
        .tables_in_dram = is_plain && tw_fields_flag(config, "config_tensors_in_dram"),
        .in_place = tw_fields_flag(config, "in_place"),
        .doubles_activations = !reuses && tw_fields_flag(config, "enable_act_double_buffer"),
        .doubles_weights = !reuses && tw_fields_flag(config, "enable_weights_double_buffer"),
        .full_inner_dim = is_plain && tw_fields_flag(config, "full_inner_dim"),
        .reuses_activations = reuses,
        .splits_reader = optional_flag(config, "force_split_reader"),
        .folds = optional_flag(config, "enable_kernel_stride_folding"),
    };
    if (scheme >= 0 && !tw_is_image_scheme(scheme))
        return tw_refuse(call, "Conv2d supports Height, Block or Width Sharded Layouts");
    if (block_rows > 0 && block_rows < TW_TILE_SIZE)
        return tw_refuse(call, "act_block_h_override must be a multiple of 32 (tile height)");
    if (out_options->uses_cores && (tw_cores_count(&out_options->cores) == 0 || scheme < 0))
        return tw_refuse(call, "If override_sharding_config is set, core_grid and shard_layout "
                               "must be set as well");
    return TW_OK;
}

/* A card puts zeros between the pixels, pads evenly, and convolves with stride 1. */
static tw_status spread(tw_call *call, const tw_conv_transpose2d_params *params,
                        tw_sliding *sliding)
{
    tw_window *window = &sliding->window;
    bool differs = false;
    for (int axis = 0; axis < 2; axis++) {
        if (sliding->input[axis] > TW_MAX_ELEMENTS / window->stride[axis])
            return tw_refuse(call, "the result would have more than 2^44 values");
        int64_t reach = tw_window_extent(window, axis) - 1;
        int64_t before = reach - window->pad_before[axis];
        int64_t total = before + reach - window->pad_after[axis] + params->output_padding[axis];
        sliding->gaps[axis] = window->stride[axis] - 1;
        window->stride[axis] = 1;
        window->pad_before[axis] = total / 2;
        window->pad_after[axis] = total - total / 2;
        differs |= before != total / 2 || total < 0;
    }
    if (differs)
        TW_TRY(tw_call_warn(call, "a card gives other values if output_padding is more than 1, or "
                                  "the padding is uneven or reaches past the kernel"));
    if (params->conv.groups > 1)
        TW_TRY(tw_call_warn(call, "a card cannot prepare the weights of a transposed convolution "
                                  "with groups"));
    return TW_OK;
}

static tw_status read_geometry(tw_call *call, tw_sliding *sliding,
                               tw_conv_transpose2d_params *params)
{
    bool is_1d = kind_of(call) == ONE_AXIS;
    tw_window *window = &sliding->window;
    TW_TRY(tw_sliding_read_images(call, is_1d ? "input_length" : "input_height",
                                  is_1d ? NULL : "input_width", "in_channels", sliding));
    TW_TRY(tw_read_window(call, window));
    if (is_1d) {
        if (tw_fields_items(&call->args, "padding").count > 2)
            return tw_refuse(call, "padding must be a number or (left, right)");
        window->pad_after[0] = window->pad_after[1];
        window->size[1] = window->stride[1] = window->dilation[1] = 1;
        window->pad_before[1] = window->pad_after[1] = 0;
    }
    params->conv.window = *window;
    if (kind_of(call) == TRANSPOSED) {
        TW_TRY(tw_read_pair(call, "output_padding", 0, params->output_padding));
        TW_TRY(spread(call, params, sliding));
    }
    return tw_sliding_finish(call, false, sliding);
}

static tw_status check_sizes(tw_call *call, const tw_conv *conv)
{
    const tw_sliding *sliding = &conv->sliding;
    const int64_t *kernel = sliding->window.size;
    if (conv->out_channels == 0 || conv->out_channels % conv->groups ||
        sliding->channels % conv->groups)
        return tw_refuse(call, "in_channels and out_channels must be positive multiples of groups");
    int64_t rows = tw_sliding_output_rows(sliding);
    TW_TRY(tw_shape_check(&TW_SHAPE(kernel[0], kernel[1], sliding->channels, conv->out_channels),
                          call->err));
    TW_TRY(tw_shape_check(&TW_SHAPE(rows, conv->out_channels), call->err));
    /* This bounds the circular buffers. */
    if (kernel[0] * kernel[1] * sliding->channels > (INT64_MAX >> 12) / rows)
        return tw_refuse(call, "the windows would hold more than 2^51 values");
    return TW_OK;
}

static tw_status read_formats(tw_call *call, const tw_fields *config, tw_conv *conv,
                              tw_epilogue *out_epilogue)
{
    conv->weights_dtype = tw_fields_dtype(config, "weights_dtype", conv->weights_dtype);
    conv->output_layout = (tw_layout)tw_fields_enum(config, "output_layout", TW_TILED);
    if (!tw_dtype_is_float(conv->output_dtype) || !tw_dtype_is_float(conv->weights_dtype) ||
        !tw_dtype_is_float(conv->input.dtype))
        return tw_refuse(call, "Unsupported data type: input, weights and output must be floats");
    if (tw_dtype_is_block(conv->output_dtype) && conv->output_layout == TW_ROW_MAJOR &&
        !tw_conv_is_pointwise(conv))
        return tw_refuse(call, "Conv output can't be in Row Major if output dtype is %s",
                         tw_dtype_name(conv->output_dtype));

    tw_eltwise eltwise = tw_eltwise_epilogue();
    int operand = 0;
    TW_TRY(tw_eltwise_activate(call, &eltwise, tw_fields_get(config, "activation"), &operand));
    out_epilogue->dtype = conv->output_dtype;
    if (eltwise.expr.step_count > 0)
        out_epilogue->activation = eltwise.expr;
    return TW_OK;
}

/* Reads what all the rows share. The caller has set the input, the formats and `has_bias`. */
static tw_status plan_call(tw_call *call, tw_conv *conv, tw_conv_transpose2d_params *out_params,
                           tw_conv_plan *out_plan)
{
    const tw_fields *args = &call->args;
    tw_fields config = tw_fields_config(args, "conv_config");
    /* Upstream only asks if there are more than one, and its tutorials give 0. */
    conv->groups = tw_max(tw_fields_int(args, "groups"), 1);
    *out_params = (tw_conv_transpose2d_params){.conv.groups = conv->groups};
    conv->out_channels = tw_fields_int(args, "out_channels");
    conv->is_transposed = kind_of(call) == TRANSPOSED;
    conv->compute = tw_fields_compute(args, "compute_config", (tw_compute_config){TW_HIFI4});
    TW_TRY(read_geometry(call, &conv->sliding, out_params));
    TW_TRY(check_sizes(call, conv));
    TW_TRY(read_options(call, &config, &conv->options));
    TW_TRY(read_formats(call, &config, conv, &out_params->conv.epilogue));
    const int64_t arithmetic[] = {conv->compute.fidelity, conv->compute.float32_dest,
                                  conv->weights_dtype, conv->has_bias};
    conv->arithmetic = tw_digest_add((tw_digest){0}, arithmetic, sizeof arithmetic);
    conv->arithmetic = tw_digest_add(conv->arithmetic, out_params, sizeof *out_params);
    if (conv->input.shape.rank == 0)
        conv->input.shape =
            TW_SHAPE(1, 1, tw_sliding_input_rows(&conv->sliding), conv->sliding.channels);

    if (kind_of(call) != PLAIN)
        return tw_conv_make_plan(call, conv, TW_SLICE_NOT, 0, out_plan);
    tw_fields slicing = tw_fields_config(args, "slice_config");
    return tw_conv_make_plan(call, conv, tw_fields_enum(&slicing, "slice_type", -1),
                             tw_fields_int(&slicing, "num_slices"), out_plan);
}

static tw_status return_all(tw_call *call, const tw_conv *conv, tw_tensor *result,
                            tw_tensor *weights, tw_tensor *bias)
{
    bool is_1d = kind_of(call) == ONE_AXIS;
    TW_TRY(tw_call_return(call, result));
    if (tw_fields_flag(&call->args, "return_output_dim"))
        for (int axis = 0; axis < (is_1d ? 1 : 2); axis++)
            TW_TRY(tw_call_return_in(call, is_1d ? NULL : "output_dim",
                                     TW_INT(conv->sliding.output[axis])));
    if (!tw_fields_flag(&call->args, "return_weights_and_bias"))
        return TW_OK;
    TW_TRY(tw_call_return_in(call, "weights_and_bias", TW_TENSOR(weights)));
    return tw_call_return_in(call, "weights_and_bias", bias ? TW_TENSOR(bias) : TW_NONE);
}

static tw_status convolve(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor");
    tw_tensor *weights = tw_fields_tensor(&call->args, "weight_tensor");
    tw_tensor *bias = tw_fields_tensor(&call->args, "bias_tensor"), *result;
    tw_conv conv = {.input = input->spec,
                    .weights_dtype = weights->spec.dtype,
                    .output_dtype = tw_fields_dtype(&call->args, "dtype", input->spec.dtype),
                    .has_bias = bias != NULL};
    if (!input->buffer->device)
        conv.input.memory = tw_dram;
    if (input->spec.shape.rank != 4 && kind_of(call) != ONE_AXIS)
        return tw_refuse(call, "Expected 4D shape, but input_tensor is %s",
                         tw_shape_text(&input->spec.shape).text);
    if (tw_shape_count(&input->spec.shape) == 0)
        return tw_refuse(call, "input_tensor is empty: %s", tw_shape_text(&input->spec.shape).text);
    tw_conv_transpose2d_params params;
    tw_conv_plan plan;
    tw_view views[TW_PRODUCT_INPUT_COUNT] = {0};
    tw_view *image = &views[TW_PRODUCT_INPUT], *kernels = &views[TW_PRODUCT_WEIGHT];
    TW_TRY(plan_call(call, &conv, &params, &plan));
    TW_TRY(tw_sliding_view(call, &conv.sliding, input, image));

    TW_TRY(tw_conv_prepare_weights(call, &conv, plan.weights, weights, &weights));
    TW_TRY(tw_conv_weights_view(call, &conv, weights, kernels));
    if (bias) {
        TW_TRY(tw_conv_prepare_bias(call, &conv, plan.weights, bias, &bias));
        TW_TRY(tw_conv_bias_view(call, &conv, bias, &views[TW_PRODUCT_BIAS]));
    }
    bool frees_input = conv.options.frees_input && input->buffer->device;
    if (frees_input &&
        (input->buffer == weights->buffer || (bias && input->buffer == bias->buffer)))
        return tw_refuse(call, "deallocate_activation would free the weights or the bias too");
    const void *stored = image->data;
    TW_TRY(tw_call_apply_fidelity(call, conv.compute.fidelity, image, kernels));
    *kernels = tw_view_permute(kernels, (int64_t[]){3, 2, 0, 1});
    if (frees_input && image->data == stored)
        TW_TRY(tw_detach_view(call, image));

    TW_TRY(tw_conv_replay(call, &conv, &plan, input, &result));
    TW_TRY(tw_call_compute(call, conv.is_transposed ? &tw_op_conv_transpose2d : &tw_op_conv2d,
                           &(tw_op_args){&params, views, TW_PRODUCT_INPUT_COUNT}, result));
    return return_all(call, &conv, result, weights, bias);
}

/* Prepares the first argument, a weight or a bias, for the convolution that the rest describe. */
static tw_status prepare(tw_call *call)
{
    const tw_fields *args = &call->args;
    tw_tensor *tensor = tw_fields_at(args, 0)->tensor, *prepared;
    bool is_weight = tw_fields_has(args, "weights_format");
    const char *format = kind_of(call) == TRANSPOSED ? "IOHW" : "OIHW";
    if (is_weight && strcmp(tw_fields_get(args, "weights_format")->string, format) != 0)
        TW_TRY(tw_call_warn(call, "weight_tensor is read as \"%s\" whatever weights_format says",
                            format));
    tw_dtype input_dtype = tw_fields_dtype(args, "input_dtype", TW_DTYPE_NONE);
    tw_conv conv = {
        .input = {.dtype = input_dtype,
                  .layout = (tw_layout)tw_fields_enum(args, "input_layout", 0),
                  .memory = tw_fields_memory(args, "input_memory_config", &tw_dram)},
        .weights_dtype = tensor->spec.dtype,
        .output_dtype = tw_fields_dtype(args, "output_dtype", input_dtype),
        .has_bias = !is_weight || tw_fields_flag(args, "has_bias"),
    };
    tw_conv_transpose2d_params params;
    tw_conv_plan plan;
    TW_TRY(tw_spec_check(&(tw_spec){.dtype = TW_BFLOAT16, .memory = conv.input.memory}, call->err));
    TW_TRY(plan_call(call, &conv, &params, &plan));
    if (is_weight)
        TW_TRY(tw_conv_prepare_weights(call, &conv, plan.weights, tensor, &prepared));
    else
        TW_TRY(tw_conv_prepare_bias(call, &conv, plan.weights, tensor, &prepared));
    return tw_call_return(call, prepared);
}

#define OPERANDS "*, AnyTensor input_tensor, AnyTensor weight_tensor, Device device, "
#define CHANNELS "size in_channels, size out_channels, size batch_size, "
#define SIZES CHANNELS "size input_height, size input_width, size[] kernel_size, "
#define STEPS "size[] stride=1, size[] padding=0, size[] dilation=1, "
#define CONFIGS "Conv2dConfig? conv_config=None, ComputeKernelConfig? compute_config=None"
#define SLICES ", Conv2dSliceConfig? slice_config=None"
#define MIRROR ", bool mirror_kernel=True"
#define OPTIONS                                                                                    \
    "size groups=1, DataType? dtype=None, AnyTensor? bias_tensor=None, " CONFIGS                   \
    ", MemoryConfig? memory_config=None, bool return_output_dim=False, "                           \
    "bool return_weights_and_bias=False"
#define WEIGHT "*, AnyTensor weight_tensor, str weights_format, bool has_bias, "
#define BIAS "*, AnyTensor bias_tensor, "
#define PREPARE                                                                                    \
    "MemoryConfig input_memory_config, Layout input_layout, " SIZES                                \
    "size[] stride, size[] padding, size[] dilation, size groups, Device device, "                 \
    "DataType input_dtype, DataType? output_dtype=None, " CONFIGS

static const conv_kind plain = PLAIN, one_axis = ONE_AXIS, transposed = TRANSPOSED;

const tw_ttnn_op tw_conv_ops[] = {
    {"conv2d", OPERANDS SIZES STEPS OPTIONS SLICES, convolve, &plain,
     "Convolves [N, H, W, C] images, flat or not, with [O, C / groups, height, width] weights or "
     "prepared ones. The result is [1, 1, N * H * W, O]."},
    {"conv1d",
     OPERANDS CHANNELS "size input_length, size kernel_size, size stride=1, size[] padding=0, "
                       "size dilation=1, " OPTIONS,
     convolve, &one_axis,
     "Convolves [N, L, C] with [O, C / groups, size] weights or prepared ones, in L1. The result "
     "is "
     "[1, 1, N * L, O]."},
    {"conv_transpose2d", OPERANDS SIZES STEPS "size[] output_padding=0, " OPTIONS MIRROR, convolve,
     &transposed,
     "The transposed convolution of [N, H, W, C] images with [C, O / groups, height, width] "
     "weights "
     "or prepared ones, in L1. With mirror_kernel=False the weights come flipped."},
    {"prepare_conv_weights", WEIGHT PREPARE SLICES, prepare, &plain,
     "Turns weights into the matrix on the device that conv2d and conv1d take."},
    {"prepare_conv_bias", BIAS PREPARE SLICES, prepare, &plain,
     "Turns a [1, 1, 1, O] bias into the tiles on the device that conv2d and conv1d take."},
    {"prepare_conv_transpose2d_weights", WEIGHT PREPARE MIRROR, prepare, &transposed,
     "Turns weights into the matrix on the device that conv_transpose2d takes."},
    {"prepare_conv_transpose2d_bias", BIAS PREPARE, prepare, &transposed,
     "Turns a [1, 1, 1, O] bias into the tiles on the device that conv_transpose2d takes."},
    {0},
};
