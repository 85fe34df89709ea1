/* How a call reaches values. This is the one place that knows what a dry run skips. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "device/storage.h"
#include "ttnn/taping.h"

tw_status tw_call_view(tw_call *call, tw_tensor *tensor, tw_view *out_view)
{
    if (!call->is_dry)
        return tw_tensor_values(tensor, out_view, call->err);
    *out_view = tw_tensor_view(tensor, NULL);
    return TW_OK;
}

tw_status tw_call_scratch(tw_call *call, tw_type type, tw_view *out_view)
{
    if (tw_dtype_is_block(type.dtype))
        type.dtype = TW_FLOAT32;
    if (call->is_dry) {
        *out_view = tw_view_dense(NULL, type);
        return TW_OK;
    }
    tw_tensor *scratch;
    TW_TRY(tw_call_create_on_host(call, &(tw_spec){type.dtype, type.shape}, &scratch));
    return tw_call_view(call, scratch, out_view);
}

static tw_status run_redirected(tw_call *call, const tw_op_def *op, const tw_op_args *args,
                                const tw_view *output)
{
    int outputs = op->output_count, count = outputs + args->input_count;
    tw_view *views = malloc((size_t)count * sizeof *views);
    tw_status status = views ? TW_OK : tw_fail_no_memory(call->err);
    for (int i = 0; status == TW_OK && i < count; i++) {
        views[i] = i < outputs ? output[i] : args->inputs[i - outputs];
        status = tw_storage_redirect(call->device, &views[i], i < outputs, call->err);
    }
    if (status == TW_OK)
        status = tw_op_run(op, &(tw_op_args){args->params, views + outputs, args->input_count},
                           views, call->err);
    free(views);
    return status;
}

tw_status tw_call_run(tw_call *call, const tw_op_def *op, const tw_op_args *args,
                      const tw_view *output)
{
    /* A dry run still refuses what a real one would. */
    tw_type results[TW_MAX_OUTPUTS];
    if (call->is_dry)
        TW_TRY(tw_op_infer(op, args, results, call->err));
    else if (call->device && call->device->shared_operand_count > 0)
        TW_TRY(run_redirected(call, op, args, output));
    else
        TW_TRY(tw_op_run(op, args, output, call->err));
    tw_taping_primitive(call, op, args, &output->shape);
    return TW_OK;
}

tw_status tw_call_copy_view(tw_call *call, const tw_view *source, const tw_view *target)
{
    tw_copy_params params = {.dtype = target->dtype};
    return tw_call_run(call, &tw_op_copy, &(tw_op_args){&params, source, 1}, target);
}

tw_status tw_call_reshape_view(tw_call *call, tw_view *view, const tw_shape *shape)
{
    tw_view source = *view;
    if (tw_view_reshape(&source, shape, view))
        return TW_OK;
    tw_view dense;
    TW_TRY(tw_call_scratch(call, tw_view_type(&source), &dense));
    *view = tw_view_dense(dense.data, (tw_type){dense.dtype, *shape});
    return tw_call_copy_view(call, &source, &dense);
}

tw_status tw_call_map_view(tw_call *call, tw_view *view, const tw_expr *expr)
{
    tw_view source = *view;
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, source.shape}, view));
    tw_elementwise_params params = {*expr, TW_FLOAT32};
    return tw_call_run(call, &tw_op_elementwise, &(tw_op_args){&params, &source, 1}, view);
}

tw_status tw_call_compute(tw_call *call, const tw_op_def *op, const tw_op_args *args,
                          tw_tensor *output)
{
    tw_type results[TW_MAX_OUTPUTS];
    tw_view target, reshaped;
    TW_TRY(tw_op_infer(op, args, results, call->err));
    if (call->is_dry || tw_shape_count(&output->spec.shape) == 0) {
        tw_taping_primitive(call, op, args, &results[0].shape);
        return TW_OK;
    }
    TW_TRY(tw_tensor_values_to_fill(output, &target, call->err));

    const tw_shape *shape = &results[0].shape;
    if (args->input_count == 0 || tw_shape_equal(shape, &target.shape))
        return tw_call_run(call, op, args, &target);
    bool keeps_groups =
        !tw_dtype_is_block(target.dtype) ||
        (shape->rank > 1 && tw_shape_back(shape, -1) == tw_shape_back(&target.shape, -1));
    if (keeps_groups && tw_view_reshape(&target, shape, &reshaped))
        return tw_call_run(call, op, args, &reshaped);

    tw_view staged;
    TW_TRY(tw_call_scratch(call, (tw_type){target.dtype, *shape}, &staged));
    TW_TRY(tw_call_run(call, op, args, &staged));
    reshaped = tw_view_dense(staged.data, (tw_type){staged.dtype, target.shape});
    return tw_call_copy_view(call, &reshaped, &target);
}

/* Between integers of one size, the bits stay. */
static bool may_not_fit(tw_dtype from, tw_dtype to)
{
    return !tw_dtype_is_float(to) &&
           (tw_dtype_is_float(from) || tw_dtype_size(from) != tw_dtype_size(to));
}

tw_status tw_call_copy(tw_call *call, const tw_view *source, tw_tensor *output)
{
    tw_view reshaped;
    if (tw_view_reshape(source, &output->spec.shape, &reshaped))
        source = &reshaped;
    tw_dtype dtype = output->spec.dtype;
    tw_copy_params params = {.dtype = dtype, .check_range = may_not_fit(source->dtype, dtype)};
    tw_op_args args = {&params, source, 1};
    tw_status status = tw_call_compute(call, &tw_op_copy, &args, output);
    if (status != TW_ERR_INVALID || !params.check_range)
        return status;
    params.check_range = false;
    TW_TRY(tw_call_compute(call, &tw_op_copy, &args, output));
    return tw_call_warn(call,
                        "a value does not fit %s, and a card may give another result for it; "
                        "clamp the values first",
                        tw_dtype_name(dtype));
}

tw_status tw_call_scalar(tw_call *call, const tw_arg *number, tw_dtype dtype, tw_scalar *out_scalar)
{
    double value = tw_arg_number(number);
    if (tw_dtype_is_float(dtype)) {
        *out_scalar = (tw_scalar){.real = value};
        return TW_OK;
    }
    const tw_dtype_traits *traits = &tw_dtypes[dtype];
    if (value != trunc(value) || value < (double)traits->min || value > (double)traits->max)
        return tw_refuse(call,
                         "%g is not a value of %s, whose integers go from %" PRId64 " to %" PRId64,
                         value, traits->name, traits->min, traits->max);
    *out_scalar = (tw_scalar){.integer = (int64_t)value};
    return TW_OK;
}
