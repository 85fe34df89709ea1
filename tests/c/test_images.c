/* Resizing, grid sampling and the indices of maxima, against plain loops in double precision. */
#include <math.h>

#include "check.h"
#include "ops/images.h"
#include "support.h"

static tw_view any_images(tw_dtype dtype)
{
    return random_tensor(dtype, TW_SHAPE(pick(1, 2), pick(2, 7), pick(2, 7), pick(1, 37)));
}

/* Zero outside the image. */
static double pixel(const tw_view *images, int64_t image, int64_t y, int64_t x, int64_t channel)
{
    const int64_t *dims = images->shape.dims;
    if (y < 0 || y >= dims[1] || x < 0 || x >= dims[2])
        return 0;
    return get(images, ((image * dims[1] + y) * dims[2] + x) * dims[3] + channel);
}

static double interpolate(const tw_view *images, int64_t image, const double at[2], int64_t channel)
{
    double sum = 0;
    for (int64_t y = (int64_t)floor(at[0]); y <= (int64_t)floor(at[0]) + 1; y++)
        for (int64_t x = (int64_t)floor(at[1]); x <= (int64_t)floor(at[1]) + 1; x++)
            sum += pixel(images, image, y, x, channel) * (1 - fabs(at[0] - (double)y)) *
                   (1 - fabs(at[1] - (double)x));
    return sum;
}

static double position_of(const tw_resize_params *params, int axis, int64_t index, int64_t side)
{
    double i = (double)index, size = (double)params->size[axis], last = (double)side - 1;
    double step = params->scale[axis] ? 1 / params->scale[axis] : (double)side / size;
    if (params->align_corners)
        return size > 1 ? i * last / (size - 1) : 0;
    if (params->mode == TW_RESIZE_BILINEAR)
        return fmin(fmax((i + 0.5) * step - 0.5, 0), last);
    return fmin(floor((params->mode == TW_RESIZE_NEAREST ? i : i + 0.5) * step), last);
}

static void resize_to_any_size(void)
{
    for (int round = 0; round < 90; round++) {
        tw_resize_params params = {.mode = (tw_resize_mode)(round % 3)};
        bool blends = params.mode == TW_RESIZE_BILINEAR;
        params.align_corners = blends && pick(0, 1);
        tw_view input = any_images(blends ? TW_FLOAT32 : pick(0, 1) ? TW_INT32 : TW_BFLOAT16);
        /* With powers of two, no rounding decides which pixel is nearest. */
        for (int axis = 0; axis < 2; axis++) {
            params.size[axis] = blends ? pick(1, 13) : (int64_t)1 << pick(0, 4);
            params.scale[axis] = (double[]){0, 0, 0.5, 4}[pick(0, 3)];
        }
        const int64_t *dims = input.shape.dims;
        int64_t pixels = params.size[0] * params.size[1], count = dims[0] * pixels * dims[3];
        double *expected = new_doubles(count);
        for (int64_t i = 0; i < count; i++) {
            int64_t index = i / dims[3] % pixels;
            double at[] = {position_of(&params, 0, index / params.size[1], dims[1]),
                           position_of(&params, 1, index % params.size[1], dims[2])};
            expected[i] = interpolate(&input, i / dims[3] / pixels, at, i % dims[3]);
        }
        expect_values(&tw_op_resize, &(tw_op_args){&params, &input, 1}, expected,
                      blends ? 4e-6 : 0);
        free_tensors();
    }
}

static void sample_inside_and_outside(void)
{
    for (int round = 0; round < 40; round++) {
        tw_view inputs[3] = {any_images(TW_FLOAT32)};
        const int64_t *dims = inputs[0].shape.dims;
        int64_t height = pick(1, 4), width = pick(1, 40), points = dims[0] * height * width;
        tw_view grid = random_tensor(TW_FLOAT32, TW_SHAPE(dims[0], height, width, 2));
        for (int64_t i = 0; i < 2 * points; i++)
            set(&grid, i, get(&grid, i) * (i == 1 ? 1e9 : 1.5));
        tw_grid_taps_params params = {{dims[1], dims[2]}, pick(0, 1)};
        inputs[1] = any_tensor(TW_INT16, grid.shape);
        inputs[2] = any_tensor(TW_FLOAT32, TW_SHAPE(dims[0], height, width, 4));
        CHECK_OK(tw_op_run(&tw_op_grid_taps, &(tw_op_args){&params, &grid, 1}, &inputs[1], &err));

        double *expected = new_doubles(points * dims[3]);
        for (int64_t i = 0; i < points * dims[3]; i++) {
            double at[2];
            for (int axis = 0; axis < 2; axis++) {
                double share = (get(&grid, i / dims[3] * 2 + 1 - axis) + 1) / 2;
                double side = (double)dims[1 + axis];
                at[axis] = params.align_corners ? share * (side - 1) : share * side - 0.5;
            }
            expected[i] = interpolate(&inputs[0], i / dims[3] / height / width, at, i % dims[3]);
        }
        expect_values(&tw_op_sample_taps, &(tw_op_args){NULL, inputs, 3}, expected, 4e-6);
        free_tensors();
    }
}

static double index_of_maximum(const tw_view *images, const tw_window *window, const int64_t at[4])
{
    const int64_t *dims = images->shape.dims;
    double greatest = -INFINITY, index = -1;
    for (int64_t tap = 0; tap < window->size[0] * window->size[1]; tap++) {
        int64_t y = at[1] * window->stride[0] + tap / window->size[1] - window->pad_before[0];
        int64_t x = at[2] * window->stride[1] + tap % window->size[1] * window->dilation[1];
        double value = pixel(images, at[0], y, x, at[3]);
        if (y >= 0 && y < dims[1] && x < dims[2] && (value > greatest || isnan(value))) {
            greatest = value;
            index = (double)(y * dims[2] + x);
        }
    }
    return index;
}

static void the_first_maximum_wins(void)
{
    for (int round = 0; round < 40; round++) {
        tw_view input = any_images(round % 2 ? TW_FLOAT32 : TW_BFLOAT16);
        for (int64_t i = 0; i < tw_shape_count(&input.shape); i++)
            set(&input, i, pick(0, 30) ? (double)pick(-3, -1) : NAN);
        tw_pool2d_params params = {.window = {.size = {pick(2, 3), 2},
                                              .stride = {pick(1, 2), pick(1, 2)},
                                              .dilation = {1, pick(1, 2)},
                                              .pad_before = {1, 0},
                                              .pad_after = {1, 1}},
                                   .ceil_mode = (int32_t)pick(0, 1)};
        tw_op_args args = {&params, &input, 1};
        tw_type type;
        CHECK_OK(tw_op_infer(&tw_op_max_pool2d_indices, &args, &type, &err));
        const int64_t *dims = type.shape.dims;
        double *expected = new_doubles(tw_shape_count(&type.shape));
        for (int64_t i = 0; i < tw_shape_count(&type.shape); i++) {
            int64_t row = i / dims[3] / dims[2];
            int64_t at[] = {row / dims[1], row % dims[1], i / dims[3] % dims[2], i % dims[3]};
            expected[i] = index_of_maximum(&input, &params.window, at);
        }
        expect_values(&tw_op_max_pool2d_indices, &args, expected, 0);
        free_tensors();
    }
}

static void mismatches_are_named(void)
{
    tw_view inputs[] = {dense_tensor(TW_INT32, TW_SHAPE(1, 2, 2, 3)),
                        dense_tensor(TW_FLOAT32, TW_SHAPE(1, 2, 2, 3))};
    tw_type types[2];
    tw_resize_params resize = {.size = {4, 4}, .mode = TW_RESIZE_BILINEAR};
    CHECK_FAILS(tw_op_infer(&tw_op_resize, &(tw_op_args){&resize, inputs, 1}, types, &err),
                TW_ERR_UNSUPPORTED, "cast it to a float");
    resize.scale[1] = NAN;
    CHECK_FAILS(tw_op_infer(&tw_op_resize, &(tw_op_args){&resize, inputs + 1, 1}, types, &err),
                TW_ERR_INVALID, "the scale is");
    tw_grid_taps_params taps = {{2, 2}};
    CHECK_FAILS(tw_op_infer(&tw_op_grid_taps, &(tw_op_args){&taps, inputs + 1, 1}, types, &err),
                TW_ERR_INVALID, "not [..., 2]");
    free_tensors();
}

RUN_TESTS(resize_to_any_size, sample_inside_and_outside, the_first_maximum_wins,
          mismatches_are_named)
