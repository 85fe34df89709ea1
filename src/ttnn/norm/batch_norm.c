/* batch_norm of [N, C, H, W]. */
#include "ttnn/norm/norm.h"

static tw_status check_operand(tw_call *call, const char *name, int64_t channels)
{
    const tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    TW_TRY(tw_need_operand_layout(call, name, TW_TILED));
    TW_TRY(tw_need_operand_dtype(call, name, TW_TAKES_PLAIN_FLOATS));
    TW_TRY(tw_need_operand_interleaved(call, name));
    TW_NEED(call,
            !tensor || (tensor->spec.shape.rank == 4 && tensor->spec.shape.dims[1] == channels),
            "batch_norm supports tensors of rank 4 with the input's channel size, %" PRId64
            ", in dimension 1, but %s is %s",
            channels, name, tw_shape_text(&tensor->spec.shape).text);
    return TW_OK;
}

static tw_status read_channels(tw_call *call, const char *name, int64_t channels, tw_view *view)
{
    TW_TRY(check_operand(call, name, channels));
    return tw_operand_view(call, name, &TW_SHAPE(1, channels, 1, 1), view);
}

static tw_status update_running(tw_call *call, const char *name, const tw_view *running,
                                const tw_view *batch)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    if (!tensor)
        return TW_OK;
    tensor->buffer->is_dry |= call->is_dry;
    double momentum = tw_fields_number(&call->args, "momentum", 0);
    return tw_formula_store(call,
                            TW_FORMULA("(1 - momentum) * running + momentum * batch",
                                       {"running", .view = running}, {"batch", .view = batch},
                                       {"momentum", TW_FLOAT(momentum)}),
                            tensor);
}

/* Replaces the running statistics by those of the batch, after it has updated them. */
static tw_status train(tw_call *call, const tw_view *x, tw_view *mean, tw_view *variance)
{
    enum {
        ALL_BUT_CHANNELS = 1 << 0 | 1 << 2 | 1 << 3
    };
    tw_view running_mean = *mean, running_variance = *variance;
    TW_TRY(tw_mean_over(call, x, NULL, ALL_BUT_CHANNELS, mean));
    TW_TRY(tw_mean_over(call, x, mean, ALL_BUT_CHANNELS, variance));
    TW_TRY(update_running(call, "running_mean", &running_mean, mean));
    return update_running(call, "running_var", &running_variance, variance);
}

static tw_status batch_norm(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call), *result;
    tw_spec spec = input->spec;
    bool is_training = tw_fields_flag(&call->args, "training");
    TW_NEED(call, spec.shape.rank >= 4, "batch_norm not supported for tensors with rank < 4, as %s",
            tw_shape_text(&spec.shape).text);
    spec.memory = tw_fields_memory(&call->args, "memory_config", &spec.memory);
    if (tw_shape_count(&spec.shape) == 0) {
        TW_TRY(tw_call_create(call, &spec, &result));
        return tw_call_return(call, result);
    }

    int64_t channels = spec.shape.dims[1];
    tw_view x, mean, variance, weight, bias;
    TW_TRY(check_operand(call, "input", channels));
    TW_TRY(check_operand(call, "output", channels));
    TW_TRY(read_channels(call, "running_mean", channels, &mean));
    TW_TRY(read_channels(call, "running_var", channels, &variance));
    TW_TRY(read_channels(call, "weight", channels, &weight));
    TW_TRY(read_channels(call, "bias", channels, &bias));
    TW_NEED(call, !tw_memory_is_sharded(&spec.memory), "Output tensor must be interleaved");
    TW_NEED(call, is_training || (tw_view_is_present(&mean) && tw_view_is_present(&variance)),
            "running_mean and running_var must be defined in evaluation mode");
    if (is_training) {
        /* The squares, whose place the batch's statistics then take. */
        tw_tensor *held = NULL;
        TW_TRY(tw_call_hold_next(call, &spec, spec.shape, &held));
        TW_TRY(tw_call_hold_next(call, &spec, TW_SHAPE(2, channels, 1, 1), &held));
    }
    TW_TRY(tw_call_output(call, "output", &spec, &result));
    TW_TRY(tw_call_stream(call, 8, spec.dtype, result));

    TW_TRY(tw_call_view(call, input, &x));
    if (is_training)
        TW_TRY(train(call, &x, &mean, &variance));
    TW_TRY(tw_norm_by_moments(call, &x, &mean, &variance, tw_fields_number(&call->args, "eps", 0),
                              &weight, &bias, result));
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_batch_norm_ops[] = {
    {"batch_norm",
     "Tensor input, *, Tensor? running_mean=None, Tensor? running_var=None, bool training=False, "
     "float eps=1e-05, float momentum=0.1, Tensor? weight=None, Tensor? bias=None, "
     "Tensor? output=None, MemoryConfig? memory_config=None, "
     "ComputeKernelConfig? compute_kernel_config=None",
     batch_norm,
     .doc = "Normalises each channel of [N, C, H, W]; the other tensors are [1, C, 1, 1]. Training "
            "updates running_var with the biased variance, unlike PyTorch."},
    {0},
};
