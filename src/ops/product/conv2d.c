/* Convolution: its checks, the choice of method, and the general method. That is a matrix product
 * whose rows are windows of the input, read where they lie. */
#include <inttypes.h>

#include "base/error.h"
#include "ops/bands.h"
#include "ops/product/winograd.h"
#include "ops/window.h"

enum {
    EAGER_WINOGRAD_PIXELS = 512,
    EAGER_WINOGRAD_VALUES = 1 << 18,
};

#define AS_GEMM tw_gemm_run, .flushes_denormals = true, .run_rows = tw_gemm_run_image_rows

static const tw_task_def pointwise_task = {"conv pointwise", AS_GEMM};
static const tw_task_def dense_task = {"conv dense", AS_GEMM};
static const tw_task_def grouped_task = {"conv grouped", AS_GEMM};

tw_status tw_conv2d_check_weight(const tw_op_args *args, tw_error *err)
{
    const tw_conv2d_params *conv = args->params;
    const tw_shape *weight = &args->inputs[TW_PRODUCT_WEIGHT].shape;
    if (weight->rank != 4 || weight->dims[2] != conv->window.size[0] ||
        weight->dims[3] != conv->window.size[1])
        return tw_fail(err, TW_ERR_INVALID,
                       "the weight is %s, not [O, I, %" PRId64 ", %" PRId64 "]",
                       tw_shape_text(weight).text, conv->window.size[0], conv->window.size[1]);
    int64_t channels = args->inputs[TW_PRODUCT_INPUT].shape.dims[3], groups = conv->groups;
    if (groups < 1 || groups > channels || channels % groups || weight->dims[0] % groups ||
        weight->dims[1] != channels / groups)
        return tw_fail(err, TW_ERR_INVALID,
                       "a weight of %s in %" PRId64 " groups does not suit %" PRId64
                       " input channels",
                       tw_shape_text(weight).text, groups, channels);
    return TW_OK;
}

static tw_status conv2d_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_conv2d_params *conv = args->params;
    tw_shape shape;
    TW_TRY(
        tw_window_output(&conv->window, false, &args->inputs[TW_PRODUCT_INPUT].shape, &shape, err));
    TW_TRY(tw_conv2d_check_weight(args, err));
    shape.dims[3] = args->inputs[TW_PRODUCT_WEIGHT].shape.dims[0];
    return tw_product_infer(args, &shape, &outputs[0], err);
}

static tw_depth depth_of(const tw_view *input, const tw_window *window, int64_t group_channels)
{
    tw_depth depth = {
        .outer = window->size[0],
        .outer_step = window->size[0] > 1 ? input->strides[1] * window->dilation[0] : 0,
        .inner = window->size[1],
        .inner_step = window->size[1] > 1 ? input->strides[2] * window->dilation[1] : 0,
        .length = group_channels,
    };
    if (depth.inner_step == depth.length) {
        depth.length *= depth.inner;
        depth.inner = 1;
    }
    return depth;
}

/* The input is padded already; the residual and the result are [pixels, groups, columns]. */
static tw_row_access rows_of(const tw_window *window, const tw_view *operands,
                             const tw_shape *shape)
{
    tw_view images[TW_PRODUCT_OPERANDS] = {operands[TW_PRODUCT_INPUT]};
    for (int i = TW_PRODUCT_RESIDUAL; i <= TW_PRODUCT_RESULT; i++)
        if (tw_view_is_present(&operands[i]) && !tw_view_reshape(&operands[i], shape, &images[i]))
            return (tw_row_access){0};
    tw_row_access rows = tw_rows_under(window, images, TW_PRODUCT_OPERANDS);
    rows.pad = 0;
    return rows;
}

static void schedule_as_gemm(tw_schedule *schedule, const tw_op_args *args, const tw_view *output)
{
    const tw_conv2d_params *conv = args->params;
    const tw_window *window = &conv->window;
    const int64_t *dims = output->shape.dims;
    int64_t groups = conv->groups, columns = dims[3] / groups;
    int64_t group_channels = args->inputs[TW_PRODUCT_WEIGHT].shape.dims[1];

    tw_view input = tw_stage_padded(schedule, &args->inputs[TW_PRODUCT_INPUT], window);
    tw_view operands[TW_PRODUCT_OPERANDS] = {
        input, tw_pack_filters(schedule, &args->inputs[TW_PRODUCT_WEIGHT], groups)};
    tw_product_stage_ends(schedule, args, output,
                          TW_SHAPE(dims[0] * dims[1] * dims[2], groups, columns), operands);
    tw_view staged = operands[TW_PRODUCT_RESULT];
    tw_row_access image_rows = rows_of(window, operands, &output->shape);
    for (int i = TW_PRODUCT_RESIDUAL; i <= TW_PRODUCT_RESULT; i++)
        operands[i] = tw_view_permute(&operands[i], (int64_t[]){1, 0, 2});

    tw_view corners = tw_view_slice(&input, 1, 0, dims[1], window->stride[0]);
    corners = tw_view_slice(&corners, 2, 0, dims[2], window->stride[1]);
    tw_gemm gemm = {
        .group_starts = {.shape = TW_SHAPE(groups), .strides = {group_channels}},
        .row_starts = tw_geometry_of(&corners, 3),
        .weight_groups = {.shape = TW_SHAPE(groups), .strides = {1}},
        .depth = depth_of(&input, window, group_channels),
        .bias_step = columns,
        .finish = tw_finish_of(&conv->epilogue.activation),
        .image_rows = image_rows,
    };
    bool is_pointwise = window->size[0] * window->size[1] == 1;
    tw_schedule_gemm(schedule,
                     groups > 1     ? &grouped_task
                     : is_pointwise ? &pointwise_task
                                    : &dense_task,
                     &gemm, operands);
    tw_stage_finish(schedule, &staged, output);
}

/* An eager call transforms its weights each time, which only many pixels pay for. In float32 it
 * keeps the direct method, whose sums of small integers are exact. */
static bool may_use_winograd(const tw_schedule *schedule, const tw_conv2d_params *conv,
                             const tw_view *output)
{
    const int64_t *dims = output->shape.dims;
    return schedule->keeps_constants || (conv->epilogue.dtype != TW_FLOAT32 &&
                                         dims[0] * dims[1] * dims[2] >= EAGER_WINOGRAD_PIXELS &&
                                         tw_shape_count(&output->shape) >= EAGER_WINOGRAD_VALUES);
}

static void conv2d_plan(tw_schedule *schedule, const tw_op_args *whole, const tw_view *outputs)
{
    tw_conv2d_params conv = *(const tw_conv2d_params *)whole->params;
    tw_view inputs[TW_PRODUCT_INPUT_COUNT] = {0}, *weight = &inputs[TW_PRODUCT_WEIGHT];
    for (int i = 0; i < whole->input_count; i++)
        inputs[i] = whole->inputs[i];
    for (int axis = 0; axis < 2; axis++) {
        int64_t first =
            tw_window_trim(&conv.window, axis, inputs[TW_PRODUCT_INPUT].shape.dims[1 + axis],
                           outputs[0].shape.dims[1 + axis]);
        *weight = tw_view_slice(weight, 2 + axis, first, conv.window.size[axis], 1);
    }
    const tw_op_args *args = &(tw_op_args){&conv, inputs, TW_PRODUCT_INPUT_COUNT};
    int64_t winograd_size = conv.groups > 1 || !may_use_winograd(schedule, &conv, &outputs[0])
                                ? 0
                                : tw_winograd_size(schedule, &conv.window, weight->shape.dims[1],
                                                   &outputs[0].shape, weight);
    if (winograd_size)
        tw_schedule_winograd(schedule, args, &outputs[0], winograd_size);
    else if (tw_has_narrow_groups(schedule, args))
        tw_schedule_depthwise(schedule, args, &outputs[0]);
    else
        schedule_as_gemm(schedule, args, &outputs[0]);
}

int64_t tw_conv2d_weight_channel_axis(int64_t weight_rank)
{
    (void)weight_rank;
    return 0;
}

const tw_op_def tw_op_conv2d = {
    .name = "conv2d",
    .params_size = sizeof(tw_conv2d_params),
    .min_inputs = 2,
    .max_inputs = TW_PRODUCT_INPUT_COUNT,
    .output_count = 1,
    .infer = conv2d_infer,
    .plan = conv2d_plan,
    .weight_channel_axis = tw_conv2d_weight_channel_axis,
};
