/* Running sums, products and averages. */
#include "ops/scan.h"

#include <math.h>

#include "base/numbers.h"
#include "tensor/axes.h"
#include "ttnn/operands.h"

typedef struct scan_row {
    tw_scan_kind kind;
    const char *output_name;
    bool reverse;
} scan_row;

/* Upstream accumulates whole tiles, so it swaps the axis to the front of four or more, and back. */
static tw_status charge_swaps(tw_call *call, const tw_spec *spec, int64_t axis)
{
    tw_shape shape = tw_shape_with_rank(&spec->shape, tw_max(spec->shape.rank, 4));
    axis += shape.rank - spec->shape.rank;
    if (shape.rank - axis >= 4 ||
        (shape.rank - axis == 3 && (shape.dims[0] == 1 || shape.dims[axis] == 1)))
        return TW_OK;
    tw_tensor *held = NULL;
    TW_TRY(tw_call_hold_next(call, spec, tw_shape_swap(shape, 0, axis), &held));
    return tw_call_hold_next(call, spec, tw_shape_swap(shape, 0, axis), &held);
}

static tw_status scan_into(tw_call *call, const tw_scan_params *params, tw_tensor *input,
                           tw_tensor *result)
{
    tw_view view;
    TW_TRY(tw_call_stream(call, 3, params->dtype, result));
    TW_TRY(tw_call_view(call, input, &view));
    if (view.shape.rank == 0)
        TW_TRY(tw_call_reshape_view(call, &view, &TW_SHAPE(1)));
    return tw_call_compute(call, &tw_op_scan, &(tw_op_args){params, &view, 1}, result);
}

static tw_status accumulate(tw_call *call)
{
    const scan_row *row = call->op->variant;
    const char *name = call->args.schema->params[0].name;
    tw_tensor *input = tw_first_operand(call), *result;
    tw_tensor *given = tw_fields_tensor(&call->args, row->output_name);
    tw_spec spec = input->spec;
    int64_t axis;
    TW_TRY(tw_axis_of(tw_fields_int(&call->args, "dim"), spec.shape.rank, &axis, call->err));
    TW_NEED(call, !given || tw_shape_equal(&given->spec.shape, &spec.shape),
            "Shape mismatch: %s is %s, but %s is %s", name, tw_shape_text(&spec.shape).text,
            row->output_name, tw_shape_text(&given->spec.shape).text);
    spec.dtype = tw_fields_dtype(&call->args, "dtype", spec.dtype);
    TW_TRY(tw_call_convert(call, input, &spec, &input));
    tw_call_place(call, &input->spec, &spec);
    if (spec.shape.rank > 0 && tw_shape_count(&spec.shape) > 0) {
        TW_TRY(tw_need_operand_layout(call, name, TW_TILED));
        TW_TRY(tw_need_operand_interleaved(call, name));
        TW_TRY(charge_swaps(call, &spec, axis));
    }

    if (given && given->spec.dtype == spec.dtype)
        TW_TRY(tw_call_output(call, row->output_name, &spec, &result));
    else
        TW_TRY(tw_call_create(call, &spec, &result));
    bool reverse = row->reverse || tw_fields_flag(&call->args, "reverse_order");
    tw_scan_params params = {row->kind, (int32_t)axis, reverse, spec.dtype};
    TW_TRY(scan_into(call, &params, input, result));
    if (given && given != result) {
        tw_view values;
        TW_TRY(tw_call_warn(call, "%s is not %s like the result, and a card leaves it unreadable",
                            row->output_name, tw_dtype_name(spec.dtype)));
        TW_TRY(tw_call_view(call, result, &values));
        TW_TRY(tw_call_copy(call, &values, given));
    }
    return tw_call_return(call, result);
}

static tw_status ema(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call), *result;
    tw_spec spec = input->spec;
    double alpha = tw_fields_number(&call->args, "alpha", 0);
    TW_TRY(tw_need_operand_dtype(call, "input_tensor", TW_TAKES_BFLOAT16));
    TW_TRY(tw_need_operand_dtype(call, "out", TW_TAKES_BFLOAT16));
    TW_TRY(tw_need_operand_layout(call, "input_tensor", TW_TILED));
    TW_NEED(call, spec.shape.rank == 4 && spec.shape.dims[0] == 1,
            "EMA input must be 4D [1, B, C, T], not %s", tw_shape_text(&spec.shape).text);
    TW_NEED(call, !isnan(alpha), "EMA alpha must be a valid number, not NaN");
    tw_call_place(call, &input->spec, &spec);
    TW_TRY(tw_call_output(call, "out", &spec, &result));
    tw_scan_params params = {TW_SCAN_AVERAGE, 3, .dtype = spec.dtype, .decay = alpha};
    TW_TRY(scan_into(call, &params, input, result));
    return tw_call_return(call, result);
}

#define CUMULATIVE                                                                                 \
    ", int dim, *, DataType? dtype=None, bool reverse_order=False, Tensor? out=None, "             \
    "MemoryConfig? memory_config=None"

const tw_ttnn_op tw_scan_ops[] = {
    {"cumprod", "Tensor input_tensor" CUMULATIVE, accumulate,
     &(const scan_row){TW_SCAN_PRODUCT, "out"}, "The running product along dim."},
    {"cumsum", "Tensor input" CUMULATIVE, accumulate, &(const scan_row){TW_SCAN_SUM, "out"},
     "The running sum along dim."},
    {"moreh_cumsum",
     "Tensor input, int dim, *, Tensor? output=None, MemoryConfig? memory_config=None", accumulate,
     &(const scan_row){TW_SCAN_SUM, "output"}, "The running sum along dim."},
    {"moreh_cumsum_backward",
     "Tensor output_grad, int dim, *, Tensor? input_grad=None, MemoryConfig? memory_config=None",
     accumulate, &(const scan_row){TW_SCAN_SUM, "input_grad", .reverse = true},
     "The gradient of a running sum: the running sum from the end of dim."},
    {"ema",
     "Tensor input_tensor, float alpha, *, Tensor? out=None, Grid? core_grid=None, "
     "MemoryConfig? memory_config=None, ComputeKernelConfig? compute_kernel_config=None",
     ema,
     .doc = "y[t] = alpha * y[t - 1] + (1 - alpha) * x[t] along the last dimension, from y = 0."},
    {0},
};
