/* Transposed convolution. The results whose positions are equal modulo the stride form a phase, and
 * each phase is a plain convolution with its share of the taps. So no zeros are inserted. */
#include <inttypes.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/images.h"
#include "ops/product/product.h"
#include "ops/window.h"

/* One axis of a phase. */
typedef struct phase {
    int64_t first_output, outputs;
    int64_t last_tap, taps;
    int64_t first_input, inputs;
    int64_t pad_before, pad_after;
} phase;

static int64_t common_divisor(const tw_window *window, int axis)
{
    int64_t a = window->stride[axis];
    for (int64_t b = window->dilation[axis], rest; b; a = b, b = rest)
        rest = a % b;
    return a;
}

/* Between the taps of one phase. */
static int64_t tap_step(const tw_window *window, int axis)
{
    return window->stride[axis] / common_divisor(window, axis);
}

static int64_t phase_count(const tw_window *window, int axis)
{
    return tw_min(window->size[axis], tap_step(window, axis));
}

/* It has no inputs if it reaches no result. */
static phase phase_of(const tw_window *window, int axis, int64_t first_tap, int64_t input_size,
                      int64_t output_size)
{
    int64_t stride = window->stride[axis], dilation = window->dilation[axis];
    int64_t step = tap_step(window, axis), shift = first_tap * dilation - window->pad_before[axis];
    phase p = {.first_output = (shift % stride + stride) % stride,
               .taps = tw_div_up(window->size[axis] - first_tap, step)};
    if (p.first_output >= output_size)
        return p;
    p.outputs = tw_div_up(output_size - p.first_output, stride);
    p.last_tap = first_tap + (p.taps - 1) * step;
    int64_t start = (p.first_output + window->pad_before[axis] - p.last_tap * dilation) / stride;
    int64_t end = (p.first_output - shift) / stride + p.outputs;
    p.first_input = tw_max(start, 0);
    p.inputs = tw_max(tw_min(end, input_size) - p.first_input, 0);
    p.pad_before = p.first_input - start;
    p.pad_after = tw_max(end - input_size, 0);
    return p;
}

static bool phases_cover(const tw_window *window, int axis, int64_t input_size, int64_t output_size)
{
    int64_t covered = 0;
    for (int64_t tap = 0; tap < phase_count(window, axis); tap++) {
        phase p = phase_of(window, axis, tap, input_size, output_size);
        covered += p.inputs ? p.outputs : 0;
    }
    return covered == output_size;
}

/* Gives every result the value of an empty sum: the epilogue of a product of zeros. */
static void schedule_empty_sums(tw_schedule *schedule, const tw_epilogue *epilogue,
                                const tw_view *inputs, const tw_view *output)
{
    const int64_t *dims = output->shape.dims;
    tw_view zero = tw_schedule_floats(schedule, TW_SHAPE(1));
    tw_schedule_fill(schedule, (tw_scalar){0}, &zero);
    const tw_view operands[] = {tw_view_broadcast(&zero, &TW_SHAPE(dims[0], dims[1], dims[2], 1)),
                                tw_view_broadcast(&zero, &TW_SHAPE(dims[3], 1, 1, 1)),
                                inputs[TW_PRODUCT_BIAS], inputs[TW_PRODUCT_RESIDUAL]};
    tw_conv2d_params params = {
        *epilogue, {.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}}, .groups = 1};
    tw_schedule_op(schedule, &tw_op_conv2d,
                   &(tw_op_args){&params, operands, TW_PRODUCT_INPUT_COUNT}, output);
}

static void schedule_phase(tw_schedule *schedule, const tw_conv2d_params *whole,
                           const int64_t first_taps[2], const tw_view *inputs, tw_view output)
{
    const tw_window *window = &whole->window;
    tw_conv2d_params params = *whole;
    tw_view image = inputs[TW_PRODUCT_INPUT], weight = inputs[TW_PRODUCT_WEIGHT];
    tw_view residual = inputs[TW_PRODUCT_RESIDUAL];
    for (int axis = 0; axis < 2; axis++) {
        phase p = phase_of(window, axis, first_taps[axis], image.shape.dims[1 + axis],
                           output.shape.dims[1 + axis]);
        if (p.inputs == 0)
            return;
        int64_t stride = window->stride[axis];
        image = tw_view_slice(&image, 1 + axis, p.first_input, p.inputs, 1);
        weight = tw_view_slice(&weight, 2 + axis, p.last_tap, p.taps, -tap_step(window, axis));
        output = tw_view_slice(&output, 1 + axis, p.first_output, p.outputs, stride);
        if (tw_view_is_present(&residual))
            residual = tw_view_slice(&residual, 1 + axis, p.first_output, p.outputs, stride);
        params.window.size[axis] = p.taps;
        params.window.stride[axis] = 1;
        params.window.dilation[axis] /= common_divisor(window, axis);
        params.window.pad_before[axis] = p.pad_before;
        params.window.pad_after[axis] = p.pad_after;
    }
    const tw_view operands[] = {image, weight, inputs[TW_PRODUCT_BIAS], residual};
    tw_schedule_op(schedule, &tw_op_conv2d,
                   &(tw_op_args){&params, operands, TW_PRODUCT_INPUT_COUNT}, &output);
}

static void conv_transpose2d_plan(tw_schedule *schedule, const tw_op_args *args,
                                  const tw_view *outputs)
{
    const tw_conv2d_params *conv = args->params;
    const tw_window *window = &conv->window;
    tw_view inputs[TW_PRODUCT_INPUT_COUNT] = {0};
    for (int i = 0; i < args->input_count; i++)
        inputs[i] = args->inputs[i];
    tw_view *image = &inputs[TW_PRODUCT_INPUT];
    *image = tw_stage_input(schedule, image, image->shape);

    const int64_t *from = image->shape.dims, *to = outputs[0].shape.dims;
    if (!phases_cover(window, 0, from[1], to[1]) || !phases_cover(window, 1, from[2], to[2]))
        schedule_empty_sums(schedule, &conv->epilogue, inputs, &outputs[0]);
    for (int64_t row = 0; row < phase_count(window, 0); row++)
        for (int64_t column = 0; column < phase_count(window, 1); column++)
            schedule_phase(schedule, conv, (int64_t[]){row, column}, inputs, outputs[0]);
}

static tw_status conv_transpose2d_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_conv_transpose2d_params *params = args->params;
    const tw_window *window = &params->conv.window;
    tw_shape shape = args->inputs[TW_PRODUCT_INPUT].shape;
    TW_TRY(tw_window_check(window, &shape, err));
    TW_TRY(tw_conv2d_check_weight(args, err));
    tw_shape padded = shape;
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = shape.dims[1 + axis], added = params->output_padding[axis];
        int64_t reach = (window->size[axis] - 1) * window->dilation[axis];
        if (added < 0 || added >= tw_max(window->stride[axis], window->dilation[axis]))
            return tw_fail(err, TW_ERR_INVALID,
                           "the output padding is %" PRId64
                           "; it must be less than the stride or the dilation, and not negative",
                           added);
        if (size == 0 || size > TW_MAX_ELEMENTS / window->stride[axis])
            return tw_fail(err, TW_ERR_INVALID,
                           "the input's %s is zero, or too large for its stride",
                           axis ? "width" : "height");
        padded.dims[1 + axis] += 2 * reach + 1;
        shape.dims[1 + axis] = (size - 1) * window->stride[axis] + reach + 1 + added -
                               window->pad_before[axis] - window->pad_after[axis];
        if (shape.dims[1 + axis] < 1)
            return tw_fail(err, TW_ERR_INVALID, "the padding takes off the whole %s of the result",
                           axis ? "width" : "height");
    }
    TW_TRY(tw_shape_check(&padded, err));
    shape.dims[3] = args->inputs[TW_PRODUCT_WEIGHT].shape.dims[0];
    return tw_product_infer(args, &shape, &outputs[0], err);
}

const tw_op_def tw_op_conv_transpose2d = {
    .name = "conv_transpose2d",
    .params_size = sizeof(tw_conv_transpose2d_params),
    .min_inputs = 2,
    .max_inputs = TW_PRODUCT_INPUT_COUNT,
    .output_count = 1,
    .infer = conv_transpose2d_infer,
    .plan = conv_transpose2d_plan,
    .weight_channel_axis = tw_conv2d_weight_channel_axis,
};
