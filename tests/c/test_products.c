/* Matmul and convolution against plain loops in double precision. */
#include <math.h>

#include "base/numbers.h"
#include "check.h"
#include "ops/images.h"
#include "ops/product/integers.h"
#include "ops/round_blocks.h"
#include "support.h"

static tw_dtype any_float(void)
{
    return pick(0, 4) ? TW_FLOAT32 : TW_BFLOAT16;
}

/* Adds a random bias, residual and activation to `sums` and to the call, then checks the call. */
static void expect_product(const tw_op_def *op, tw_epilogue *params, tw_view *inputs,
                           tw_shape shape, double *sums, int64_t depth)
{
    int64_t channels = tw_shape_back(&shape, -1), activation = pick(0, 3);
    bool has_bias = pick(0, 1), has_residual = pick(0, 1);
    if (has_bias)
        inputs[TW_PRODUCT_BIAS] = random_tensor(any_float(), TW_SHAPE(channels));
    if (has_residual)
        inputs[TW_PRODUCT_RESIDUAL] = random_tensor(any_float(), shape);
    const tw_expr activations[] = {{0},
                                   tw_expr_of(TW_FN_RELU, 1, NULL),
                                   tw_expr_of(TW_FN_CLAMP, 1, (double[]){-0.5, 1}),
                                   tw_expr_of(TW_FN_LEAKY_RELU, 1, (double[]){0.25})};
    params->activation = activations[activation];
    params->dtype = TW_FLOAT32;
    /* A matmul may take its residual as a gate instead. */
    bool is_gated = op == &tw_op_matmul && has_residual && pick(0, 1);
    if (is_gated) {
        tw_expr *expr = &params->activation;
        expr->input_count = 2;
        tw_expr_apply(expr, TW_FN_MUL, activation ? TW_EXPR_FIRST_STEP : 0, 1, 0);
    }
    for (int64_t i = 0; channels && i < tw_shape_count(&shape); i++) {
        double residual = has_residual ? get(&inputs[TW_PRODUCT_RESIDUAL], i) : 0;
        double x = sums[i] + (has_bias ? get(&inputs[TW_PRODUCT_BIAS], i % channels) : 0) +
                   (is_gated ? 0 : residual);
        sums[i] = (double[]){x, fmax(x, 0), fmin(fmax(x, -0.5), 1), x > 0 ? x : x / 4}[activation];
        sums[i] *= is_gated ? residual : 1;
    }
    expect_values(op, &(tw_op_args){params, inputs, TW_PRODUCT_INPUT_COUNT}, sums,
                  1e-6 + 2e-7 * (double)depth);
    free_tensors();
}

/* What a card holds after it has taken the weights as tiles of `format`. */
static const double *rounded_to(tw_dtype format, const tw_view *weights)
{
    tw_shape padded = weights->shape;
    padded.dims[1] = tw_round_up(padded.dims[1], 32);
    padded.dims[2] = tw_round_up(padded.dims[2], 32);
    tw_view tiles = tw_view_tiled(new_doubles(tw_shape_count(&padded)),
                                  (tw_type){format, weights->shape}, TW_FULL_TILE);
    CHECK_OK(
        tw_op_run(&tw_op_copy, &(tw_op_args){&(tw_copy_params){format}, weights, 1}, &tiles, &err));
    return values_of(&tiles);
}

static const tw_dtype weight_formats[] = {TW_DTYPE_NONE, TW_FLOAT32,   TW_BFLOAT16,
                                          TW_FLOAT16,    TW_BFLOAT8_B, TW_BFLOAT4_B};

static void expect_matmul(tw_dtype format, int64_t left_batch, int64_t right_batch, int64_t m,
                          int64_t k, int64_t n)
{
    /* The two batches lie on different axes, so each operand is broadcast along the other's. */
    tw_view inputs[TW_PRODUCT_INPUT_COUNT] = {
        random_tensor(any_float(), TW_SHAPE(left_batch, 1, m, k))};
    inputs[TW_PRODUCT_WEIGHT] = random_tensor(any_float(), TW_SHAPE(right_batch, k, n));
    const double *a = values_of(&inputs[0]),
                 *b = rounded_to(format ? format : TW_FLOAT32, &inputs[1]);
    tw_shape shape = TW_SHAPE(left_batch, right_batch, m, n);
    double *sums = new_doubles(tw_shape_count(&shape));
    for (int64_t i = 0; n && i < tw_shape_count(&shape); i++) {
        int64_t column = i % n, row = i / n % m, right = i / n / m % right_batch,
                left = i / n / m / right_batch;
        sums[i] = 0;
        for (int64_t j = 0; j < k; j++)
            sums[i] += a[(left * m + row) * k + j] * b[(right * k + j) * n + column];
    }
    expect_product(&tw_op_matmul, &(tw_epilogue){.weight_format = format}, inputs, shape, sums, k);
}

static void matmul_of_every_tail(void)
{
    for (size_t i = 0; i < TW_COUNT_OF(weight_formats); i++)
        for (int64_t n = 0; n <= 130; n += i < 2 ? 1 : pick(1, 5))
            expect_matmul(weight_formats[i], pick(1, 2), pick(1, 3),
                          pick(0, 2) ? pick(0, 7) : pick(8, 22), pick(0, 35), n);
}

static void matmul_past_the_block_sizes(void)
{
    for (size_t i = 0; i < TW_COUNT_OF(weight_formats); i++) {
        expect_matmul(weight_formats[i], 1, 1, pick(1, 7), i < 2 ? 4500 : 1100, 70);
        expect_matmul(weight_formats[i], 1, 1, 20, 300, 130);
        expect_matmul(weight_formats[i], 1, 1, 500, 9, 20);
        expect_matmul(weight_formats[i], 1, 1, 3, 5, 2100);
    }
}

/* Row-major float32, which is read in place or by the transposing kernel. */
static tw_view plain_matrix(int64_t rows, int64_t columns, bool is_transposed)
{
    tw_view view =
        dense_tensor(TW_FLOAT32, is_transposed ? TW_SHAPE(columns, rows) : TW_SHAPE(rows, columns));
    for (int64_t i = 0; i < rows * columns; i++)
        tw_view_floats(&view)[i] = (float)pick(-100, 100) / 100;
    return is_transposed ? tw_view_permute(&view, (int64_t[]){1, 0}) : view;
}

static void expect_plain_matmul(tw_view *inputs, tw_dtype format)
{
    int64_t m = inputs[0].shape.dims[0], k = inputs[0].shape.dims[1], n = inputs[1].shape.dims[1];
    const double *a = values_of(&inputs[0]), *b = values_of(&inputs[1]);
    double *sums = new_doubles(m * n);
    for (int64_t i = 0; i < m * n; i++) {
        sums[i] = 0;
        for (int64_t j = 0; j < k; j++)
            sums[i] += a[i / n * k + j] * b[j * n + i % n];
    }
    expect_product(&tw_op_matmul, &(tw_epilogue){.weight_format = format}, inputs, TW_SHAPE(m, n),
                   sums, k);
}

static void matmul_in_every_transposition(void)
{
    static const int64_t sizes[][3] = {{1, 4200, 9},  {3, 70, 150},   {7, 33, 67}, {12, 100, 10},
                                       {20, 270, 90}, {50, 1024, 70}, {200, 1, 40}};
    for (size_t round = 0; round < 4 * TW_COUNT_OF(sizes); round++) {
        int64_t m = sizes[round / 4][0], k = sizes[round / 4][1], n = sizes[round / 4][2];
        tw_view inputs[TW_PRODUCT_INPUT_COUNT] = {plain_matrix(m, k, round & 1),
                                                  plain_matrix(k, n, round & 2)};
        expect_plain_matmul(inputs, TW_DTYPE_NONE);
    }
}

/* Whole slabs of row-major bfloat16 go to dot instructions where the CPU has them. */
static void matmul_of_bfloat16_pairs(void)
{
    for (int64_t m = 1; m <= 21; m += m < 7 ? 1 : 7) {
        int64_t k = m == 7 ? 800 : 16 * pick(1, 3), n = pick(1, 140);
        tw_view values = plain_matrix(m, k, false);
        tw_view inputs[TW_PRODUCT_INPUT_COUNT] = {dense_tensor(TW_BFLOAT16, values.shape),
                                                  random_tensor(TW_BFLOAT16, TW_SHAPE(k, n))};
        CHECK_OK(tw_op_run(&tw_op_copy, &(tw_op_args){&(tw_copy_params){TW_BFLOAT16}, &values, 1},
                           inputs, &err));
        expect_plain_matmul(inputs, TW_BFLOAT16);
    }
}

static void integer_matmul_wraps(void)
{
    const int64_t m = 3, k = 260, n = 270;
    tw_view inputs[] = {random_tensor(TW_INT8, TW_SHAPE(2, m, k)),
                        random_tensor(TW_INT32, TW_SHAPE(k, n))};
    const double *a = values_of(&inputs[0]), *b = values_of(&inputs[1]);
    double *sums = new_doubles(2 * m * n);
    for (int64_t i = 0; i < 2 * m * n; i++) {
        int64_t sum = 0;
        for (int64_t j = 0; j < k; j++)
            sum += (int64_t)(a[i / n * k + j] * b[j * n + i % n]);
        sums[i] = (int16_t)sum;
    }
    expect_values(&tw_op_integer_matmul,
                  &(tw_op_args){&(tw_integer_matmul_params){TW_INT16}, inputs, 2}, sums, 0);
    free_tensors();
}

static void weights_round_as_tiles_do(void)
{
    for (tw_dtype format = TW_BFLOAT8_B; format <= TW_BFLOAT4_B; format++) {
        tw_view weights = random_tensor(TW_FLOAT32, TW_SHAPE(2, 5, 37));
        expect_values(&tw_op_round_blocks,
                      &(tw_op_args){&(tw_round_blocks_params){2, format}, &weights, 1},
                      rounded_to(format, &weights), 0);
    }
    free_tensors();
}

typedef struct conv_case {
    int64_t batch, height, width, groups, group_inputs, group_outputs;
    tw_window window;
} conv_case;

static double window_sum(const conv_case *c, const double *image, const double *weights, int64_t oy,
                         int64_t ox)
{
    const tw_window *w = &c->window;
    double sum = 0;
    for (int64_t tap = 0; tap < w->size[0] * w->size[1]; tap++) {
        int64_t y = oy * w->stride[0] + tap / w->size[1] * w->dilation[0] - w->pad_before[0];
        int64_t x = ox * w->stride[1] + tap % w->size[1] * w->dilation[1] - w->pad_before[1];
        if (y < 0 || y >= c->height || x < 0 || x >= c->width)
            continue;
        for (int64_t i = 0; i < c->group_inputs; i++)
            sum += image[(y * c->width + x) * c->groups * c->group_inputs + i] *
                   weights[i * w->size[0] * w->size[1] + tap];
    }
    return sum;
}

static void expect_conv(conv_case c)
{
    const tw_window *w = &c.window;
    int64_t channels = c.groups * c.group_inputs, outputs = c.groups * c.group_outputs;
    int64_t depth = c.group_inputs * w->size[0] * w->size[1], size[2] = {c.height, c.width};
    for (int i = 0; i < 2; i++)
        size[i] =
            (size[i] + w->pad_before[i] + w->pad_after[i] - (w->size[i] - 1) * w->dilation[i] - 1) /
                w->stride[i] +
            1;
    tw_view inputs[TW_PRODUCT_INPUT_COUNT] = {
        random_tensor(any_float(), TW_SHAPE(c.batch, c.height, c.width, channels))};
    inputs[TW_PRODUCT_WEIGHT] =
        random_tensor(any_float(), TW_SHAPE(outputs, c.group_inputs, w->size[0], w->size[1]));
    const double *images = values_of(&inputs[0]), *weights = values_of(&inputs[1]);
    tw_shape shape = TW_SHAPE(c.batch, size[0], size[1], outputs);
    double *sums = new_doubles(tw_shape_count(&shape));
    for (int64_t i = 0; i < tw_shape_count(&shape); i++) {
        int64_t output = i % outputs, pixel = i / outputs, image = pixel / size[1] / size[0];
        sums[i] = window_sum(&c,
                             images + image * c.height * c.width * channels +
                                 output / c.group_outputs * c.group_inputs,
                             weights + output * depth, pixel / size[1] % size[0], pixel % size[1]);
    }
    tw_conv2d_params params = {.window = *w, .groups = c.groups};
    expect_product(&tw_op_conv2d, &params.epilogue, inputs, shape, sums, depth);
}

static conv_case any_window(int64_t groups, int64_t group_inputs, int64_t group_outputs)
{
    conv_case c = {pick(1, 2), 0, 0, groups, group_inputs, group_outputs};
    int64_t *sizes[] = {&c.height, &c.width};
    for (int i = 0; i < 2; i++) {
        c.window.size[i] = (int64_t[]){1, 2, 3, 3, 3, 5, 7}[pick(0, 3 + 3 * i)];
        c.window.stride[i] = (int64_t[]){1, 1, 2, 2, 3}[pick(0, 4)];
        c.window.dilation[i] = pick(0, 3) ? 1 : 2;
        c.window.pad_before[i] = pick(0, 3);
        c.window.pad_after[i] = pick(0, 2);
        int64_t least = (c.window.size[i] - 1) * c.window.dilation[i] + 1 - c.window.pad_before[i] -
                        c.window.pad_after[i];
        *sizes[i] = (least > 1 ? least : 1) + pick(0, 3 + 9 * i);
    }
    return c;
}

static void dense_and_grouped_convolution(void)
{
    for (int i = 0; i < 60; i++)
        expect_conv(any_window(1, pick(1, 9), pick(1, 70)));
    for (int i = 0; i < 40; i++)
        expect_conv(any_window(pick(2, 4), pick(2, 5), pick(1, 18)));
    for (int i = 0; i < 30; i++)
        expect_conv(any_window(pick(2, 11), 2 << i % 3, (2 << i % 3) * pick(1, 2)));
    expect_conv(any_window(1, 700, 20));
    expect_conv(any_window(2, 500, 9));
}

static void depthwise_convolution(void)
{
    for (int64_t channels = 2; channels < 70; channels++) {
        expect_conv(any_window(channels, 1, 1));
        expect_conv(any_window(channels, 1, channels < 12 ? pick(2, 3) : 1));
    }
}

/* Wide enough for Winograd's method, with tiles of either size and in several rounds. */
static void winograd_convolution(void)
{
    for (int i = 0; i < 16; i++) {
        conv_case c = {pick(1, 2),
                       pick(5, 14),
                       pick(5, 14),
                       1,
                       pick(60, 75),
                       pick(60, 75),
                       {{3, 3}, {1, 1}, {1, 1}, {pick(0, 2), pick(0, 2)}, {pick(0, 2), 1}}};
        expect_conv(c);
    }
    expect_conv((conv_case){1, 70, 66, 1, 52, 56, {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}});
    /* Weights of several panels. */
    expect_conv((conv_case){1, 14, 13, 1, 170, 150, {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}});
}

/* The result that a tap of a pixel adds to along one axis; -1 if the padding takes that off. */
static int64_t reached(const tw_window *window, int axis, int64_t pixel, int64_t tap, int64_t size)
{
    int64_t at =
        pixel * window->stride[axis] + tap * window->dilation[axis] - window->pad_before[axis];
    return at >= 0 && at < size ? at : -1;
}

static void expect_transposed(tw_conv_transpose2d_params params, tw_shape image, tw_shape result)
{
    const tw_window *window = &params.conv.window;
    const int64_t *in = image.dims, *out = result.dims;
    int64_t each_in = in[3] / params.conv.groups, each_out = out[3] / params.conv.groups;
    int64_t taps = window->size[0] * window->size[1];
    tw_view inputs[TW_PRODUCT_INPUT_COUNT] = {random_tensor(any_float(), image)};
    inputs[TW_PRODUCT_WEIGHT] =
        random_tensor(any_float(), TW_SHAPE(out[3], each_in, window->size[0], window->size[1]));
    const double *x = values_of(&inputs[0]), *w = values_of(&inputs[1]);
    double *sums = new_doubles(tw_shape_count(&result));
    for (int64_t i = 0; i < tw_shape_count(&result); i++)
        sums[i] = 0;
    for (int64_t i = 0; i < tw_shape_count(&image) * taps; i++) {
        int64_t tap = i % taps, channel = i / taps % in[3], pixel = i / taps / in[3];
        int64_t row = reached(window, 0, pixel / in[2] % in[1], tap / window->size[1], out[1]);
        int64_t column = reached(window, 1, pixel % in[2], tap % window->size[1], out[2]);
        for (int64_t j = 0; j < each_out && row >= 0 && column >= 0; j++) {
            int64_t o = channel / each_in * each_out + j;
            sums[((pixel / in[2] / in[1] * out[1] + row) * out[2] + column) * out[3] + o] +=
                x[i / taps] * w[(o * each_in + channel % each_in) * taps + tap];
        }
    }
    expect_product(&tw_op_conv_transpose2d, &params.conv.epilogue, inputs, result, sums,
                   each_in * taps);
}

static void transposed_convolution(void)
{
    for (int round = 0; round < 150; round++) {
        tw_conv_transpose2d_params params = {.conv.groups = pick(1, 3)};
        tw_window *window = &params.conv.window;
        tw_shape image =
            TW_SHAPE(pick(1, 2), pick(1, 5), pick(1, 5), params.conv.groups * pick(1, 3));
        tw_shape result = TW_SHAPE(image.dims[0], 0, 0, params.conv.groups * pick(1, 5));
        for (int axis = 0; axis < 2; axis++) {
            window->size[axis] = pick(1, 4);
            window->stride[axis] = pick(1, 4);
            window->dilation[axis] = pick(1, 3);
            params.output_padding[axis] =
                pick(0, tw_max(window->stride[axis], window->dilation[axis]) - 1);
            int64_t side = (image.dims[1 + axis] - 1) * window->stride[axis] + 1 +
                           (window->size[axis] - 1) * window->dilation[axis] +
                           params.output_padding[axis];
            side -= window->pad_before[axis] = pick(0, tw_min(side - 1, 3));
            side -= window->pad_after[axis] = pick(0, tw_min(side - 1, 3));
            result.dims[1 + axis] = side;
        }
        expect_transposed(params, image, result);
    }
}

static void nan_survives_a_fused_relu(void)
{
    tw_view inputs[] = {random_tensor(TW_FLOAT32, TW_SHAPE(1, 1)),
                        random_tensor(TW_FLOAT32, TW_SHAPE(1, 1))};
    set(&inputs[0], 0, NAN);
    tw_epilogue params = {tw_expr_of(TW_FN_RELU, 1, NULL), TW_FLOAT32};
    expect_values(&tw_op_matmul, &(tw_op_args){&params, inputs, 2}, (double[]){NAN}, 0);
    free_tensors();
}

static void mismatches_are_named(void)
{
    tw_view inputs[] = {{.dtype = TW_FLOAT32, .shape = TW_SHAPE(1, 2, 2, 3)},
                        {.dtype = TW_FLOAT32, .shape = TW_SHAPE(8, 4, 1, 1)}};
    tw_conv2d_params conv = {{.dtype = TW_FLOAT32}, {{1, 1}, {1, 1}, {1, 1}}, 1};
    tw_op_args args = {&conv, inputs, 2};
    tw_type type;
    CHECK_FAILS(tw_op_infer(&tw_op_conv2d, &args, &type, &err), TW_ERR_INVALID,
                "does not suit 3 input channels");
    CHECK_FAILS(tw_op_infer(&tw_op_matmul, &args, &type, &err), TW_ERR_INVALID, "[..., K, N]");
    conv.window.size[1] = 3;
    CHECK_FAILS(tw_op_infer(&tw_op_conv2d, &args, &type, &err), TW_ERR_INVALID,
                "does not fit a width of 2");
    conv.window.stride[0] = 0;
    CHECK_FAILS(tw_op_infer(&tw_op_conv2d, &args, &type, &err), TW_ERR_INVALID, "stride is (0, 1)");
}

RUN_TESTS(matmul_of_every_tail, matmul_past_the_block_sizes, matmul_in_every_transposition,
          matmul_of_bfloat16_pairs, integer_matmul_wraps, weights_round_as_tiles_do,
          dense_and_grouped_convolution, depthwise_convolution, winograd_convolution,
          transposed_convolution, nan_survives_a_fused_relu, mismatches_are_named)
