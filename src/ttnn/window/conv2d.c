/* The input holds [N, H, W, C], flat or not, and the result is [1, 1, N * H * W, O]. */
#include <string.h>

#include "ttnn/eltwise/eltwise.h"
#include "ttnn/window/conv.h"

/* Reads the parameters that the three ops share; the caller has set the rest. */
static tw_status describe(tw_call *call, tw_conv *conv)
{
    const tw_fields *args = &call->args;
    TW_TRY(
        tw_sliding_read_images(call, "input_height", "input_width", "in_channels", &conv->sliding));
    TW_TRY(tw_sliding_read_window(call, false, &conv->sliding));
    conv->out_channels = tw_fields_int(args, "out_channels");
    conv->groups = tw_fields_int(args, "groups");
    if (conv->out_channels == 0 || conv->groups == 0 || conv->out_channels % conv->groups ||
        conv->sliding.channels % conv->groups)
        return tw_refuse(call, "in_channels and out_channels must be positive multiples of groups");
    const int64_t *kernel = conv->sliding.window.size;
    TW_TRY(tw_shape_check(
        &TW_SHAPE(kernel[0], kernel[1], conv->sliding.channels, conv->out_channels), call->err));
    TW_TRY(tw_shape_check(&TW_SHAPE(tw_sliding_output_rows(&conv->sliding), conv->out_channels),
                          call->err));

    conv->config = tw_fields_config(args, "conv_config");
    conv->compute = tw_fields_compute(args, "compute_config", (tw_compute_config){TW_HIFI4});
    conv->weights_dtype = tw_fields_dtype(&conv->config, "weights_dtype", conv->weights_dtype);
    conv->output_layout = (tw_layout)tw_fields_enum(&conv->config, "output_layout", TW_TILED);
    if (!tw_dtype_is_float(conv->output_dtype) || !tw_dtype_is_float(conv->weights_dtype) ||
        !tw_dtype_is_float(conv->input.dtype))
        return tw_refuse(call, "Unsupported data type: input, weights and output must be floats");
    if (tw_dtype_is_block(conv->output_dtype) && conv->output_layout == TW_ROW_MAJOR)
        return tw_refuse(call, "Conv output can't be in Row Major if output dtype is %s",
                         tw_dtype_name(conv->output_dtype));
    return TW_OK;
}

static tw_spec flat_output(const tw_conv *conv, tw_layout layout)
{
    return (tw_spec){conv->output_dtype,
                     TW_SHAPE(1, 1, tw_sliding_output_rows(&conv->sliding), conv->out_channels),
                     layout};
}

/* A host input goes to DRAM first; a matmul also needs it in tiles. */
static tw_status charge_input_copy(tw_call *call, const tw_tensor *input, tw_layout layout)
{
    tw_spec spec = input->spec;
    tw_tensor *copy;
    if (!input->buffer->device)
        TW_TRY(tw_call_create(call, &spec, &copy));
    if (spec.layout == layout)
        return TW_OK;
    spec.layout = layout;
    spec.memory = (tw_memory_config){.buffer = spec.memory.buffer};
    return tw_call_create(call, &spec, &copy);
}

static tw_status charge_matmul(tw_call *call, const tw_conv *conv, const tw_tensor *input,
                               const tw_tensor *weights, tw_tensor **out_result)
{
    tw_spec spec = flat_output(conv, TW_TILED);
    TW_TRY(charge_input_copy(call, input, TW_TILED));
    TW_TRY(tw_call_create(call, &spec, out_result));
    tw_product product = tw_conv_product(conv, &weights->spec);
    return tw_blocking_charge_default(call, &product, call->device->ledger.card.grid,
                                      TW_INTERLEAVED);
}

static tw_status charge_in_dram(tw_call *call, const tw_conv *conv, const tw_conv_layout *layout,
                                const tw_tensor *input, tw_tensor **out_result)
{
    tw_spec spec = flat_output(conv, conv->output_layout);
    TW_TRY(charge_input_copy(call, input, input->spec.layout));
    TW_TRY(tw_call_create(call, &spec, out_result));
    return tw_call_estimate(call, TW_EVENT_TEMPORARY, TW_L1, layout->l1_bytes);
}

static tw_status charge_in_l1(tw_call *call, const tw_conv_layout *layout, tw_tensor *input,
                              tw_view *view, tw_tensor **out_result)
{
    const tw_sliding_tensors *tensors = &layout->tensors;
    tw_ledger *ledger = &call->device->ledger;
    tw_tensor *temporary;
    if (layout->is_estimate) {
        TW_TRY(tw_call_create(call, &tensors->output, out_result));
        return tw_call_estimate(call, TW_EVENT_TEMPORARY, TW_L1,
                                layout->l1_bytes - tw_ledger_bank_bytes(ledger, &tensors->output));
    }
    if (layout->is_pointwise) {
        if (tensors->reshards)
            TW_TRY(tw_call_create(call, &tensors->input, &temporary));
        TW_TRY(tw_call_create(call, &tensors->output, out_result));
    } else {
        TW_TRY(tw_sliding_allocate(call, tensors, input, view, &temporary, out_result));
    }
    return tw_call_run_program(call, &layout->buffers);
}

static tw_status charge(tw_call *call, const tw_conv *conv, const tw_conv_layout *layout,
                        const tw_tensor *weights, tw_view *view, tw_tensor **out_result)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor");
    if (layout->path == TW_CONV_MATMUL)
        return charge_matmul(call, conv, input, weights, out_result);
    if (!layout->is_pointwise && !tw_fields_flag(&conv->config, "config_tensors_in_dram"))
        TW_TRY(tw_sliding_charge_tables(call, &layout->tensors.split));
    if (layout->path == TW_CONV_IN_DRAM)
        return charge_in_dram(call, conv, layout, input, out_result);
    return charge_in_l1(call, layout, input, view, out_result);
}

static tw_status read_params(tw_call *call, const tw_conv *conv, tw_conv2d_params *out_params)
{
    *out_params = (tw_conv2d_params){.epilogue.dtype = conv->output_dtype,
                                     .window = conv->sliding.window,
                                     .groups = conv->groups};
    tw_eltwise eltwise = tw_eltwise_epilogue();
    int operand = 0;
    TW_TRY(
        tw_eltwise_activate(call, &eltwise, tw_fields_get(&conv->config, "activation"), &operand));
    if (eltwise.expr.step_count > 0)
        out_params->epilogue.activation = eltwise.expr;
    return TW_OK;
}

static tw_status return_all(tw_call *call, const tw_conv *conv, tw_tensor *result,
                            tw_tensor *weights, tw_tensor *bias)
{
    TW_TRY(tw_call_return(call, result));
    if (tw_fields_flag(&call->args, "return_output_dim"))
        for (int axis = 0; axis < 2; axis++)
            TW_TRY(tw_call_return_in(call, "output_dim", TW_INT(conv->sliding.output[axis])));
    if (!tw_fields_flag(&call->args, "return_weights_and_bias"))
        return TW_OK;
    TW_TRY(tw_call_return_in(call, "weights_and_bias", TW_TENSOR(weights)));
    return tw_call_return_in(call, "weights_and_bias", bias ? TW_TENSOR(bias) : TW_NONE);
}

/* Upstream heeds `memory_config` only when it does not go through DRAM. */
static tw_status place_result(tw_call *call, const tw_conv *conv, const tw_conv_layout *layout,
                              tw_tensor **result)
{
    tw_spec spec = (*result)->spec;
    tw_fields slicing = tw_fields_config(&call->args, "slice_config");
    bool in_l1 = layout->path == TW_CONV_IN_L1 || conv->input.memory.buffer == TW_L1 ||
                 tw_fields_enum(&slicing, "slice_type", -1) == TW_SLICE_NOT;
    if (in_l1)
        tw_call_place(call, &(*result)->spec, &spec);
    return tw_call_convert(call, *result, &spec, result);
}

static tw_status conv2d(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor");
    tw_tensor *weights = tw_fields_tensor(&call->args, "weight_tensor");
    tw_tensor *bias = tw_fields_tensor(&call->args, "bias_tensor"), *result;
    tw_conv conv = {.input = input->spec,
                    .weights_dtype = weights->spec.dtype,
                    .output_dtype = tw_fields_dtype(&call->args, "dtype", input->spec.dtype),
                    .has_bias = bias != NULL};
    tw_conv_layout layout;
    tw_conv2d_params params;
    tw_view views[TW_PRODUCT_INPUT_COUNT] = {0};
    tw_view *image = &views[TW_PRODUCT_INPUT], *kernels = &views[TW_PRODUCT_WEIGHT];
    TW_TRY(describe(call, &conv));
    TW_TRY(read_params(call, &conv, &params));
    TW_TRY(tw_sliding_view(call, &conv.sliding, input, image));
    TW_TRY(tw_conv_lay_out(call, &conv, &layout));

    TW_TRY(tw_conv_prepare_weights(call, &conv, layout.weights, weights, &weights));
    TW_TRY(tw_conv_weights_view(call, &conv, weights, kernels));
    if (bias) {
        TW_TRY(tw_conv_prepare_bias(call, &conv, layout.weights, bias, &bias));
        TW_TRY(tw_conv_bias_view(call, &conv, bias, &views[TW_PRODUCT_BIAS]));
    }
    bool frees_input = tw_fields_flag(&conv.config, "deallocate_activation");
    if (frees_input &&
        (input->buffer == weights->buffer || (bias && input->buffer == bias->buffer)))
        return tw_refuse(call, "deallocate_activation would free the weights or the bias too");

    TW_TRY(charge(call, &conv, &layout, weights, image, &result));
    TW_TRY(tw_call_apply_fidelity(call, conv.compute.fidelity, image, kernels));
    TW_TRY(tw_call_compute(call, &tw_op_conv2d,
                           &(tw_op_args){&params, views, TW_PRODUCT_INPUT_COUNT}, result));
    if (frees_input)
        tw_tensor_deallocate(input, true);
    TW_TRY(place_result(call, &conv, &layout, &result));
    return return_all(call, &conv, result, weights, bias);
}

/* Prepares the first argument, a weight or a bias, for the convolution that the rest describe. */
static tw_status prepare(tw_call *call)
{
    const tw_fields *args = &call->args;
    tw_tensor *tensor = tw_fields_at(args, 0)->tensor, *prepared;
    bool is_weight = tw_fields_has(args, "weights_format");
    if (is_weight && strcmp(tw_fields_get(args, "weights_format")->string, "OIHW") != 0)
        return tw_refuse(call, "weights_format must be \"OIHW\"");
    tw_dtype input_dtype = tw_fields_dtype(args, "input_dtype", TW_DTYPE_NONE);
    tw_conv conv = {
        .input = {.dtype = input_dtype,
                  .layout = (tw_layout)tw_fields_enum(args, "input_layout", 0),
                  .memory = tw_fields_memory(args, "input_memory_config", &tw_dram)},
        .weights_dtype = tensor->spec.dtype,
        .output_dtype = tw_fields_dtype(args, "output_dtype", input_dtype),
        .has_bias = !is_weight || tw_fields_flag(args, "has_bias"),
    };
    tw_conv_layout layout;
    TW_TRY(tw_spec_check(&conv.input, call->err));
    TW_TRY(describe(call, &conv));
    TW_TRY(tw_conv_lay_out(call, &conv, &layout));
    if (is_weight)
        TW_TRY(tw_conv_prepare_weights(call, &conv, layout.weights, tensor, &prepared));
    else
        TW_TRY(tw_conv_prepare_bias(call, &conv, layout.weights, tensor, &prepared));
    return tw_call_return(call, prepared);
}

#define SIZES                                                                                      \
    "size in_channels, size out_channels, size batch_size, size input_height, "                    \
    "size input_width, size[] kernel_size, "
#define CONFIGS                                                                                    \
    "Conv2dConfig? conv_config=None, ComputeKernelConfig? compute_config=None, "                   \
    "Conv2dSliceConfig? slice_config=None"
#define PREPARE                                                                                    \
    "MemoryConfig input_memory_config, Layout input_layout, " SIZES                                \
    "size[] stride, size[] padding, size[] dilation, size groups, Device device, "                 \
    "DataType input_dtype, DataType? output_dtype=None, " CONFIGS

const tw_ttnn_op tw_conv_ops[] = {
    {"conv2d",
     "*, AnyTensor input_tensor, AnyTensor weight_tensor, Device device, " SIZES
     "size[] stride=1, size[] padding=0, size[] dilation=1, size groups=1, DataType? dtype=None, "
     "AnyTensor? bias_tensor=None, " CONFIGS ", MemoryConfig? memory_config=None, "
     "bool return_output_dim=False, bool return_weights_and_bias=False",
     conv2d},
    {"prepare_conv_weights",
     "*, AnyTensor weight_tensor, str weights_format, bool has_bias, " PREPARE, prepare},
    {"prepare_conv_bias", "*, AnyTensor bias_tensor, " PREPARE, prepare},
    {0},
};
