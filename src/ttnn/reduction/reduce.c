/* Reductions over any set of dimensions. The result is tiled. */
#include "base/numbers.h"
#include "ttnn/call.h"

typedef struct reduction {
    tw_fn fn;
    bool mean;
} reduction;

/* No dim, or an empty list, means all of them. */
static tw_status read_axes(tw_call *call, int64_t rank, int32_t *out_axes)
{
    tw_items dims = tw_fields_items(&call->args, "dim");
    int32_t all = (1 << rank) - 1, axes = dims.count ? 0 : all;
    for (size_t i = 0; i < dims.count; i++) {
        int64_t axis;
        TW_TRY(tw_axis_of(dims.items[i].integer, rank, &axis, call->err));
        axes |= 1 << axis;
    }
    *out_axes = axes & all;
    return TW_OK;
}

static tw_status reduce_axes(tw_call *call, const reduction *row, tw_view *input, int32_t axes,
                             tw_tensor *result)
{
    /* A tile of the input and one of the scaling factor. */
    TW_TRY(tw_call_stream(call, 2, input->dtype, result));
    tw_reduce_params params = {row->fn, row->mean, axes, result->spec.dtype};
    TW_TRY(tw_call_compute(call, &tw_op_reduce, &(tw_op_args){&params, input, 1}, result));
    return tw_call_return(call, result);
}

static tw_status run_reduction(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *result;
    const tw_shape *shape = &input->spec.shape;
    TW_TRY(tw_call_need_floats(call, input, "input_tensor"));
    int32_t axes;
    TW_TRY(read_axes(call, shape->rank, &axes));

    tw_spec spec = {.dtype = input->spec.dtype, .layout = TW_TILED};
    bool keepdim = tw_fields_flag(&call->args, "keepdim");
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        bool is_reduced = axes >> axis & 1;
        if (keepdim || !is_reduced)
            spec.shape.dims[spec.shape.rank++] = is_reduced ? 1 : shape->dims[axis];
    }
    tw_call_place(call, &input->spec, &spec);
    TW_TRY(tw_call_create(call, &spec, &result));

    tw_view view;
    TW_TRY(tw_call_view(call, input, &view));
    double scalar = tw_arg_number(tw_fields_get(&call->args, "scalar"));
    if (scalar != 1) {
        tw_expr scale = tw_expr_of(TW_FN_MUL, 1, &scalar);
        TW_TRY(tw_call_map_view(call, &view, &scale));
    }
    return reduce_axes(call, call->op->variant, &view, axes, result);
}

static const reduction mean = {TW_FN_ADD, .mean = true};

/* [N, H, W, C] becomes [N, 1, 1, C]. */
static tw_status global_avg_pool2d(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *result;
    const tw_shape *shape = &input->spec.shape;
    TW_TRY(tw_call_need_floats(call, input, "input_tensor"));
    if (shape->rank != 4)
        return tw_refuse(call, "input_tensor must be [N, H, W, C], not %s",
                         tw_shape_text(shape).text);
    tw_spec spec = {.dtype = tw_fields_dtype(&call->args, "dtype", input->spec.dtype),
                    .shape = TW_SHAPE(shape->dims[0], 1, 1, shape->dims[3]),
                    .layout = TW_TILED};
    tw_call_place(call, &input->spec, &spec);
    TW_TRY(tw_call_create(call, &spec, &result));
    tw_view view;
    TW_TRY(tw_call_view(call, input, &view));
    return reduce_axes(call, &mean, &view, 1 << 1 | 1 << 2, result);
}

/* `correction` matters only to the variance; upstream takes it everywhere. */
#define REDUCTION(name, ...)                                                                       \
    {                                                                                              \
        name,                                                                                      \
            "Tensor input_tensor, int[]? dim=None, bool keepdim=False, *, "                        \
            "MemoryConfig? memory_config=None, ComputeKernelConfig? compute_kernel_config=None, "  \
            "float scalar=1.0, bool correction=True",                                              \
            run_reduction, &(const reduction)                                                      \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

const tw_ttnn_op tw_reduction_ops[] = {
    REDUCTION("max", TW_FN_MAXIMUM),
    REDUCTION("mean", TW_FN_ADD, .mean = true),
    REDUCTION("min", TW_FN_MINIMUM),
    REDUCTION("sum", TW_FN_ADD),
    {"global_avg_pool2d",
     "Tensor input_tensor, *, MemoryConfig? memory_config=None, DataType? dtype=None",
     global_avg_pool2d},
    {0},
};
