/* The gradients of convolutions and pools, and a batch norm's sums, against plain loops in double
 * precision. */
#include <math.h>

#include "check.h"
#include "ops/channel_sums.h"
#include "ops/images.h"
#include "ops/pool.h"
#include "ops/product/winograd.h"
#include "ops/window.h"
#include "support.h"

/* The number of the input's pixel under a tap of window `index`; -1 in the padding. */
static int64_t pixel_under(const tw_window *window, const tw_shape *input, const tw_shape *result,
                           int64_t index, int64_t tap)
{
    int64_t row = index / result->dims[2];
    int64_t y = row % result->dims[1] * window->stride[0] +
                tap / window->size[1] * window->dilation[0] - window->pad_before[0];
    int64_t x = index % result->dims[2] * window->stride[1] +
                tap % window->size[1] * window->dilation[1] - window->pad_before[1];
    if (y < 0 || y >= input->dims[1] || x < 0 || x >= input->dims[2])
        return -1;
    return (row / result->dims[1] * input->dims[1] + y) * input->dims[2] + x;
}

static void expect_weight_gradient(tw_window window, tw_shape shape, int64_t groups,
                                   int64_t outputs, tw_dtype dtype)
{
    tw_shape result;
    CHECK_OK(tw_window_output(&window, false, &shape, &result, &err));
    result.dims[3] = outputs;
    tw_view inputs[2] = {random_tensor(dtype, shape)};
    inputs[1] = random_tensor(dtype, result);
    const double *x = values_of(&inputs[0]), *gradient = values_of(&inputs[1]);
    int64_t channels = shape.dims[3] / groups, taps = window.size[0] * window.size[1];
    int64_t pixels = tw_shape_count(&result) / outputs;
    double *expected = new_doubles(outputs * channels * taps);
    for (int64_t i = 0; i < outputs * channels * taps; i++)
        expected[i] = 0;
    for (int64_t i = 0; i < pixels * taps; i++) {
        int64_t pixel = pixel_under(&window, &shape, &result, i / taps, i % taps);
        for (int64_t o = 0; o < outputs && pixel >= 0; o++)
            for (int64_t c = 0; c < channels; c++)
                expected[(o * channels + c) * taps + i % taps] +=
                    gradient[i / taps * outputs + o] *
                    x[pixel * shape.dims[3] + o / (outputs / groups) * channels + c];
    }
    tw_conv2d_weight_gradient_params params = {window, groups, TW_FLOAT32};
    expect_values(&tw_op_conv2d_weight_gradient, &(tw_op_args){&params, inputs, 2}, expected,
                  4e-6 * sqrt((double)pixels));
    free_tensors();
}

static tw_window any_window(void)
{
    tw_window window;
    for (int axis = 0; axis < 2; axis++) {
        window.size[axis] = pick(1, 3);
        window.stride[axis] = pick(1, 3);
        window.dilation[axis] = pick(1, 2);
        int64_t reach = (window.size[axis] - 1) * window.dilation[axis];
        window.pad_before[axis] = pick(0, reach);
        window.pad_after[axis] = reach - window.pad_before[axis] + pick(0, 1);
    }
    return window;
}

static const tw_window same_3x3 = {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};

static void weight_gradients(void)
{
    for (int round = 0; round < 40; round++) {
        bool is_depthwise = round % 4 == 0;
        int64_t groups = is_depthwise ? pick(2, 90) : pick(1, 2);
        int64_t channels = is_depthwise ? 1 : pick(1, 40), outputs = is_depthwise ? 1 : pick(1, 70);
        tw_shape shape = TW_SHAPE(pick(1, 2), pick(1, 6), pick(1, 6), groups * channels);
        expect_weight_gradient(any_window(), shape, groups, groups * outputs,
                               round % 3 ? TW_FLOAT32 : TW_BFLOAT16);
    }
}

static void pixels_are_summed_in_parts(void)
{
    expect_weight_gradient(same_3x3, TW_SHAPE(3, 21, 20, 4), 2, 6, TW_FLOAT32);
    expect_weight_gradient(same_3x3, TW_SHAPE(3, 21, 20, 5), 5, 5, TW_FLOAT32);
}

/* Two rounds; then two slabs and two blocks of channels. */
static void weight_gradients_by_winograd(void)
{
    const tw_shape results[] = {TW_SHAPE(3, 53, 54, 37), TW_SHAPE(3, 7, 8, 70),
                                TW_SHAPE(33, 2, 2, 65)};
    const int64_t channels[] = {35, 270, 100};
    tw_schedule schedule;
    CHECK_OK(tw_schedule_init(&schedule, &err));
    schedule.keeps_constants = true;
    for (int i = 0; i < 3; i++) {
        CHECK(tw_winograd_size(&schedule, &same_3x3, channels[i], &results[i], NULL) > 0);
        tw_shape shape = results[i];
        shape.dims[3] = channels[i];
        expect_weight_gradient(same_3x3, shape, 1, results[i].dims[3], TW_FLOAT32);
    }
    tw_schedule_free(&schedule);
}

static void pool_gradients(void)
{
    for (int round = 0; round < 30; round++) {
        tw_window window = any_window();
        window.dilation[0] = window.dilation[1] = 1;
        tw_shape shape = TW_SHAPE(pick(1, 2), pick(1, 6), pick(1, 6), pick(1, 70)), result;
        CHECK_OK(tw_window_output(&window, false, &shape, &result, &err));
        tw_view inputs[2] = {random_tensor(TW_FLOAT32, result)};
        inputs[1] = any_tensor(round % 2 ? TW_INT64 : TW_INT32, result);
        int64_t channels = shape.dims[3], area = shape.dims[1] * shape.dims[2],
                taps = window.size[0] * window.size[1];
        int64_t count = tw_shape_count(&shape), per_image = tw_shape_count(&result) / shape.dims[0];
        double *averages = new_doubles(count), *maxima = new_doubles(count);
        for (int64_t i = 0; i < count; i++)
            averages[i] = maxima[i] = 0;
        for (int64_t i = 0; i < tw_shape_count(&result); i++) {
            int64_t index = pick(0, area - 1);
            set(&inputs[1], i, (double)index);
            maxima[(i / per_image * area + index) * channels + i % channels] += get(&inputs[0], i);
            for (int64_t tap = 0; tap < taps; tap++) {
                int64_t pixel = pixel_under(&window, &shape, &result, i / channels, tap);
                if (pixel >= 0)
                    averages[pixel * channels + i % channels] += get(&inputs[0], i) / (double)taps;
            }
        }
        tw_average_pool_gradient_params average = {
            {{window, .average = true, .count_padding = true}}, {shape.dims[1], shape.dims[2]}};
        expect_values(&tw_op_average_pool_gradient, &(tw_op_args){&average, inputs, 1}, averages,
                      1e-6);
        tw_max_pool_gradient_params maximum = {{shape.dims[1], shape.dims[2]}};
        expect_values(&tw_op_max_pool_gradient, &(tw_op_args){&maximum, inputs, 2}, maxima, 1e-6);
        free_tensors();
    }
}

/* expect_values takes one result, so this primitive gives one of another's two. */
typedef struct one_result {
    const tw_op_def *op;
    int index;
} one_result;

static tw_status one_result_infer(const tw_op_args *args, tw_type *outputs, tw_error *error)
{
    const one_result *which = args->params;
    tw_type types[2] = {0};
    tw_status status = tw_op_infer(which->op, args, types, error);
    outputs[0] = types[which->index];
    return status;
}

static void one_result_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const one_result *which = args->params;
    tw_view both[2] = {outputs[0], outputs[0]};
    both[1 - which->index] = tw_schedule_floats(schedule, outputs[0].shape);
    tw_schedule_op(schedule, which->op, args, both);
}

static const tw_op_def one_result_op = {.name = "one result",
                                        .max_inputs = 3,
                                        .output_count = 1,
                                        .infer = one_result_infer,
                                        .plan = one_result_plan};

static void channel_sums(void)
{
    for (int round = 0; round < 12; round++) {
        int64_t groups = pick(1, 2), pixels = pick(1, 300), channels = pick(1, 90);
        tw_view inputs[3];
        for (int i = 0; i < 3; i++)
            inputs[i] = random_tensor(round % 3 ? TW_FLOAT32 : TW_BFLOAT16,
                                      TW_SHAPE(groups, i < 2 ? pixels : 1, channels));
        const double *a = values_of(&inputs[0]), *b = values_of(&inputs[1]);
        double *expected[4];
        for (int k = 0; k < 4; k++)
            expected[k] = new_doubles(groups * channels);
        for (int64_t i = 0; i < groups * channels; i++) {
            double sum = 0, squares = 0, products = 0, centre = get(&inputs[2], i);
            for (int64_t pixel = 0; pixel < pixels; pixel++) {
                int64_t at = (i / channels * pixels + pixel) * channels + i % channels;
                sum += a[at];
                squares += a[at] * a[at];
                products += a[at] * (b[at] - centre);
            }
            expected[0][i] = sum / (double)pixels;
            expected[1][i] = squares / (double)pixels - expected[0][i] * expected[0][i];
            expected[2][i] = sum;
            expected[3][i] = products;
        }
        for (int k = 0; k < 4; k++) {
            one_result which = {k < 2 ? &tw_op_channel_moments : &tw_op_channel_gradient_sums,
                                k % 2};
            expect_values(&one_result_op, &(tw_op_args){&which, inputs, k < 2 ? 1 : 3}, expected[k],
                          k < 2 ? 3e-7 : 1e-5);
        }
        free_tensors();
    }
}

RUN_TESTS(weight_gradients, pixels_are_summed_in_parts, weight_gradients_by_winograd,
          pool_gradients, channel_sums)
