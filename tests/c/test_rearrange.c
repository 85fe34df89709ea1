/* Fixed patterns of movement, searches, and element-wise work on views with short rows. */
#include <string.h>

#include "base/numbers.h"
#include "check.h"
#include "ops/rearrange.h"
#include "ops/search.h"
#include "support.h"

static tw_dtype any_dtype(void)
{
    static const tw_dtype dtypes[] = {TW_FLOAT32, TW_BFLOAT16, TW_INT64, TW_INT8};
    return dtypes[pick(0, 3)];
}

static tw_view any_values(void)
{
    tw_shape shape = {.rank = pick(1, 4)};
    for (int64_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = pick(1, axis + 2 >= shape.rank ? 36 : 3);
    return random_tensor(any_dtype(), shape);
}

static int64_t count_after(const tw_shape *shape, int64_t axis)
{
    int64_t count = 1;
    while (++axis < shape->rank)
        count *= shape->dims[axis];
    return count;
}

static void flip_reverses_its_axes(void)
{
    for (int round = 0; round < 60; round++) {
        tw_view x = any_values();
        tw_flip_params params = {(int32_t)pick(0, (1 << x.shape.rank) - 1)};
        double *expected = new_doubles(tw_shape_count(&x.shape));
        for (int64_t i = 0; i < tw_shape_count(&x.shape); i++) {
            int64_t at = 0;
            for (int64_t axis = 0; axis < x.shape.rank; axis++) {
                int64_t size = x.shape.dims[axis], place = i / count_after(&x.shape, axis) % size;
                at = at * size + (params.axes >> axis & 1 ? size - 1 - place : place);
            }
            expected[i] = get(&x, at);
        }
        expect_values(&tw_op_flip, &(tw_op_args){&params, &x, 1}, expected, 0);
        free_tensors();
    }
}

static void restride_takes_windows_that_may_overlap(void)
{
    for (int round = 0; round < 60; round++) {
        tw_view x = any_values();
        int64_t axis = pick(0, x.shape.rank - 1), size = x.shape.dims[axis];
        int64_t start = pick(0, size - 1), width = pick(1, tw_min(4, size - start));
        int64_t step = pick(1, 3), windows = (size - start - width) / step + 1;
        tw_restride_params params = {axis, start, TW_SHAPE(windows, width), {step, 1}};
        int64_t inner = count_after(&x.shape, axis);
        int64_t count = tw_shape_count(&x.shape) / size * windows * width;
        double *expected = new_doubles(count);
        for (int64_t i = 0; i < count; i++) {
            int64_t line = i / inner, place = start + line / width % windows * step + line % width;
            expected[i] = get(&x, (line / width / windows * size + place) * inner + i % inner);
        }
        expect_values(&tw_op_restride, &(tw_op_args){&params, &x, 1}, expected, 0);
        free_tensors();
    }
}

static void a_view_outside_its_tensor_is_refused(void)
{
    tw_view x = tw_view_dense(NULL, (tw_type){TW_FLOAT32, TW_SHAPE(10)});
    const tw_restride_params views[] = {
        {0, 1, TW_SHAPE(4), {3}},
        {0, -1, TW_SHAPE(1), {1}},
        {0, 5, TW_SHAPE(2), {-1}},
        {0, 0, TW_SHAPE(5), {(int64_t)1 << 62}},
    };
    for (size_t i = 0; i < TW_COUNT_OF(views); i++)
        CHECK_FAILS(
            tw_op_infer(&tw_op_restride, &(tw_op_args){&views[i], &x, 1}, &(tw_type){0}, &err),
            TW_ERR_INVALID, "outside the 10 elements");
}

static void set_slice_replaces_only_its_slice(void)
{
    for (int round = 0; round < 60; round++) {
        tw_view in[2] = {any_values()};
        tw_shape part = in[0].shape;
        tw_slice_params slice = {.axis = pick(0, part.rank - 1), .step = pick(1, 3)};
        int64_t size = part.dims[slice.axis], inner = count_after(&part, slice.axis);
        slice.start = pick(0, size - 1);
        slice.count = part.dims[slice.axis] = pick(0, tw_div_up(size - slice.start, slice.step));
        in[1] = random_tensor(in[0].dtype, part);
        double *expected = values_of(&in[0]);
        for (int64_t i = 0; i < tw_shape_count(&part); i++) {
            int64_t line = i / inner, place = slice.start + line % slice.count * slice.step;
            expected[(line / slice.count * size + place) * inner + i % inner] = get(&in[1], i);
        }
        expect_values(&tw_op_set_slice, &(tw_op_args){&slice, in, 2}, expected, 0);
        free_tensors();
    }
}

static void bitcast_keeps_the_bytes(void)
{
    for (int round = 0; round < 10; round++) {
        tw_view x = random_tensor(TW_INT8, TW_SHAPE(5, 36));
        double *expected = new_doubles(45);
        for (int64_t i = 0; i < 45; i++) {
            int8_t bytes[4];
            int32_t word;
            for (int64_t k = 0; k < 4; k++)
                bytes[k] = (int8_t)get(&x, 4 * i + k);
            memcpy(&word, bytes, sizeof word);
            expected[i] = word;
        }
        expect_values(&tw_op_bitcast, &(tw_op_args){&(tw_bitcast_params){TW_INT32}, &x, 1},
                      expected, 0);
        free_tensors();
    }
}

static void search_counts_what_comes_before(void)
{
    for (int round = 0; round < 40; round++) {
        int64_t rows = pick(1, 5), length = pick(0, 20), width = pick(1, 400);
        tw_dtype dtype = any_dtype();
        tw_view in[] = {any_tensor(dtype, TW_SHAPE(rows, length)),
                        any_tensor(dtype, TW_SHAPE(rows, width))};
        for (int64_t i = 0, level = 0; i < rows * length; i++) {
            level = (i % length ? level : -9) + pick(0, 2);
            set(&in[0], i, (double)level);
        }
        tw_search_params params = {(int32_t)pick(0, 1)};
        double *expected = new_doubles(rows * width);
        for (int64_t i = 0; i < rows * width; i++) {
            double value = (double)pick(-12, 20);
            set(&in[1], i, value);
            expected[i] = 0;
            for (int64_t k = 0; k < length; k++)
                expected[i] += get(&in[0], i / width * length + k) < value + params.counts_equal;
        }
        expect_values(&tw_op_search, &(tw_op_args){&params, in, 2}, expected, 0);
        free_tensors();
    }
}

static void operands_with_short_rows_broadcast_along_any_axes(void)
{
    static const tw_dtype dtypes[] = {TW_FLOAT32, TW_FLOAT32, TW_BFLOAT16, TW_FLOAT16, TW_BOOL};
    for (int round = 0; round < 120; round++) {
        tw_shape shape = TW_SHAPE(pick(1, 70), pick(1, 5), round % 3 ? pick(1, 19) : 32);
        tw_view in[3];
        double *expected = new_doubles(tw_shape_count(&shape)), *values[3];
        for (int k = 0; k < 3; k++) {
            tw_shape own = shape;
            for (int64_t axis = 0; axis < own.rank && k > 0; axis++)
                own.dims[axis] = pick(0, 1) ? own.dims[axis] : 1;
            in[k] = random_tensor(dtypes[pick(0, 4)], own);
            tw_view whole = tw_view_broadcast(&in[k], &shape);
            values[k] = values_of(&whole);
        }
        tw_elementwise_params params = {.expr.input_count = 3, .dtype = TW_FLOAT32};
        tw_expr *expr = &params.expr;
        int product = tw_expr_apply(expr, TW_FN_MUL, 0, 1, 0);
        int sum =
            tw_expr_apply(expr, TW_FN_ADD, tw_expr_apply(expr, TW_FN_SQUARE, product, 0, 0), 2, 0);
        tw_expr_apply(expr, TW_FN_SUB, sum, product, 0);
        for (int64_t i = 0; i < tw_shape_count(&shape); i++) {
            double both = values[0][i] * values[1][i];
            expected[i] = both * both + values[2][i] - both;
        }
        expect_values(&tw_op_elementwise, &(tw_op_args){&params, in, 3}, expected, 1e-6);
        free_tensors();
    }
}

RUN_TESTS(flip_reverses_its_axes, restride_takes_windows_that_may_overlap,
          a_view_outside_its_tensor_is_refused, set_slice_replaces_only_its_slice,
          bitcast_keeps_the_bytes, search_counts_what_comes_before,
          operands_with_short_rows_broadcast_along_any_axes)
