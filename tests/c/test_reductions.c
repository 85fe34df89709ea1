/* Reductions, softmax and pooling against plain loops in double precision. */
#include <math.h>

#include "base/numbers.h"
#include "check.h"
#include "support.h"

static double combine(tw_fn fn, double a, double b)
{
    if (fn == TW_FN_ADD || isnan(a) || isnan(b))
        return a + b;
    return fn == TW_FN_MAXIMUM ? fmax(a, b) : fmin(a, b);
}

static void expect_reduce(tw_shape shape, int32_t axes, tw_fn fn, tw_dtype dtype)
{
    tw_view input = random_tensor(dtype, shape);
    bool is_float = tw_dtype_is_float(dtype);
    if (is_float && tw_shape_count(&shape) && pick(0, 5) == 0)
        set(&input, pick(0, tw_shape_count(&shape) - 1), NAN);
    tw_reduce_params params = {fn, fn == TW_FN_ADD && is_float && pick(0, 1), axes,
                               is_float ? TW_FLOAT32 : TW_INT64};
    tw_op_args args = {&params, &input, 1};
    tw_type type;
    CHECK_OK(tw_op_infer(&tw_op_reduce, &args, &type, &err));
    int64_t results = tw_shape_count(&type.shape),
            each = tw_shape_count(&shape) / tw_max(results, 1);
    double *expected = new_doubles(results);
    for (int64_t i = 0; i < results; i++)
        expected[i] = fn == TW_FN_ADD ? 0 : fn == TW_FN_MAXIMUM ? -INFINITY : INFINITY;
    tw_view numbers = tw_view_dense(NULL, type);
    numbers = tw_view_broadcast(&numbers, &shape);
    for (int64_t i = 0; i < tw_shape_count(&shape); i++) {
        double *result = &expected[tw_view_locate(&numbers, shape.rank, i)];
        *result = combine(fn, *result, get(&input, i));
    }
    for (int64_t i = 0; i < results && params.mean; i++)
        expected[i] /= (double)each;
    expect_values(&tw_op_reduce, &args, expected,
                  is_float && fn == TW_FN_ADD ? 5e-7 * sqrt((double)each) : 0);
    free_tensors();
}

static void reductions_over_any_axes(void)
{
    for (int round = 0; round < 250; round++) {
        tw_fn fn = (tw_fn[]){TW_FN_ADD, TW_FN_MAXIMUM, TW_FN_MINIMUM}[round % 3];
        tw_shape shape = {.rank = pick(0, 4)};
        for (int64_t axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = pick(fn == TW_FN_ADD ? 0 : 1, axis + 2 >= shape.rank ? 45 : 3);
        expect_reduce(shape, (int32_t)pick(0, (1 << shape.rank) - 1), fn,
                      (tw_dtype[]){TW_FLOAT32, TW_BFLOAT16, TW_INT32}[pick(0, 2)]);
    }
}

static void long_reductions_are_cut_into_parts(void)
{
    expect_reduce(TW_SHAPE(300007), 1, TW_FN_ADD, TW_FLOAT32);
    expect_reduce(TW_SHAPE(2, 140001), 2, TW_FN_ADD, TW_INT32);
    expect_reduce(TW_SHAPE(2, 30, 41, 19), 6, TW_FN_ADD, TW_FLOAT32);
    expect_reduce(TW_SHAPE(2000, 24), 1, TW_FN_MAXIMUM, TW_FLOAT32);
}

static double pool_pixel(const tw_pool2d_params *pool, const tw_view *input, int64_t image,
                         const int64_t at[2], int64_t channel)
{
    const tw_window *w = &pool->window;
    const int64_t *dims = input->shape.dims;
    double result = pool->average ? 0 : -INFINITY, inside = 0, inside_padding = 0;
    for (int64_t tap = 0; tap < w->size[0] * w->size[1]; tap++) {
        int64_t y = at[0] * w->stride[0] + tap / w->size[1] * w->dilation[0] - w->pad_before[0];
        int64_t x = at[1] * w->stride[1] + tap % w->size[1] * w->dilation[1] - w->pad_before[1];
        inside_padding += y < dims[1] + w->pad_after[0] && x < dims[2] + w->pad_after[1];
        if (y < 0 || y >= dims[1] || x < 0 || x >= dims[2])
            continue;
        inside++;
        result = combine(pool->average ? TW_FN_ADD : TW_FN_MAXIMUM, result,
                         get(input, ((image * dims[1] + y) * dims[2] + x) * dims[3] + channel));
    }
    if (!pool->average)
        return result;
    return result / (pool->divisor ? pool->divisor : pool->count_padding ? inside_padding : inside);
}

static void pooling_with_any_window(void)
{
    for (int round = 1; round <= 90; round++) {
        tw_pool2d_params pool = {.average = round % 2,
                                 .ceil_mode = (int32_t)pick(0, 1),
                                 .count_padding = (int32_t)pick(0, 1),
                                 .divisor = pick(0, 4) ? 0 : 3};
        tw_shape shape = TW_SHAPE(pick(1, 2), 0, 0, round < 89 ? round : 300);
        for (int i = 0; i < 2; i++) {
            pool.window.size[i] = pick(1, 4);
            pool.window.stride[i] = pick(1, 3);
            pool.window.dilation[i] = pool.average ? 1 : pick(1, 2);
            pool.window.pad_before[i] = pool.window.pad_after[i] = pick(0, pool.window.size[i] / 2);
            shape.dims[1 + i] = pool.window.size[i] * pool.window.dilation[i] + pick(0, 4);
        }
        tw_view input = random_tensor(TW_FLOAT32, shape);
        set(&input, pick(0, tw_shape_count(&shape) - 1), NAN);
        tw_op_args args = {&pool, &input, 1};
        tw_type type;
        CHECK_OK(tw_op_infer(&tw_op_pool2d, &args, &type, &err));
        const int64_t *dims = type.shape.dims;
        double *expected = new_doubles(tw_shape_count(&type.shape));
        for (int64_t i = 0; i < tw_shape_count(&type.shape); i++) {
            int64_t pixel = i / dims[3], at[] = {pixel / dims[2] % dims[1], pixel % dims[2]};
            expected[i] = pool_pixel(&pool, &input, pixel / dims[2] / dims[1], at, i % dims[3]);
        }
        expect_values(&tw_op_pool2d, &args, expected, 5e-7);
        free_tensors();
    }
}

RUN_TESTS(reductions_over_any_axes, long_reductions_are_cut_into_parts, pooling_with_any_window)
