/* Gathering and scattering, between any two layouts. */
#include "check.h"
#include "ops/indexing.h"
#include "support.h"

static tw_view any_values(void)
{
    static const tw_dtype dtypes[] = {TW_FLOAT32, TW_BFLOAT16, TW_INT64, TW_INT16, TW_INT8};
    tw_shape shape = {.rank = pick(1, 4)};
    for (int64_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = pick(1, axis + 2 >= shape.rank ? 36 : 3);
    return random_tensor(dtypes[pick(0, 4)], shape);
}

static tw_view any_index(tw_shape shape, int64_t low, int64_t size)
{
    tw_view index = any_tensor(pick(0, 1) ? TW_INT64 : TW_INT32, shape);
    for (int64_t i = 0; i < tw_shape_count(&shape); i++)
        set(&index, i, (double)pick(low, size - 1));
    return index;
}

static tw_shape any_part(tw_shape shape, int64_t axis)
{
    for (int64_t i = 0; i < shape.rank; i++)
        shape.dims[i] = i == axis ? pick(0, 20) : pick((shape.dims[i] + 1) / 2, shape.dims[i]);
    return shape;
}

/* Where element `i` of `part` lies in `whole`, once its place on the axis is `place`. */
static int64_t redirect(const tw_shape *part, int64_t i, const tw_shape *whole, int64_t axis,
                        int64_t place)
{
    int64_t at = 0, stride = 1;
    for (int64_t a = part->rank - 1; a >= 0; i /= part->dims[a], stride *= whole->dims[a--])
        at += stride * (a == axis ? (place + whole->dims[a]) % whole->dims[a] : i % part->dims[a]);
    return at;
}

static void gather_follows_each_index(void)
{
    for (int round = 0; round < 100; round++) {
        tw_view in[2] = {any_values()};
        tw_index_params params = {(int32_t)pick(0, in[0].shape.rank - 1), (int32_t)pick(0, 1)};
        int64_t size = in[0].shape.dims[params.axis];
        tw_shape shape = any_part(in[0].shape, params.axis);
        in[1] = any_index(shape, params.counts_back ? -size : 0, size);
        double *expected = new_doubles(tw_shape_count(&shape));
        for (int64_t i = 0; i < tw_shape_count(&shape); i++)
            expected[i] = get(
                &in[0], redirect(&shape, i, &in[0].shape, params.axis, (int64_t)get(&in[1], i)));
        expect_values(&tw_op_gather, &(tw_op_args){&params, in, 2}, expected, 0);
        free_tensors();
    }
}

static void index_select_takes_whole_slices(void)
{
    for (int round = 0; round < 100; round++) {
        tw_view in[2] = {any_values()};
        tw_index_params params = {(int32_t)pick(0, in[0].shape.rank - 1)};
        int64_t size = in[0].shape.dims[params.axis], inner = 1;
        for (int64_t axis = params.axis + 1; axis < in[0].shape.rank; axis++)
            inner *= in[0].shape.dims[axis];
        in[1] = any_index((tw_shape){pick(0, 2), {pick(1, 4), pick(1, 4)}}, 0, size);
        int64_t picks = tw_shape_count(&in[1].shape);
        int64_t count = tw_shape_count(&in[0].shape) / size * picks;
        double *expected = new_doubles(count);
        for (int64_t i = 0; i < count; i++) {
            int64_t place = (int64_t)get(&in[1], i / inner % picks);
            expected[i] = get(&in[0], (i / inner / picks * size + place) * inner + i % inner);
        }
        expect_values(&tw_op_index_select, &(tw_op_args){&params, in, 2}, expected, 0);
        free_tensors();
    }
}

static double combined(tw_scatter_mode mode, double old, double update)
{
    const double results[] = {update, old + update, old * update, old > update ? old : update,
                              old < update ? old : update};
    return results[mode];
}

static void scatter_combines_in_order(void)
{
    for (int round = 0; round < 100; round++) {
        tw_view in[3] = {any_values()};
        int64_t axis = pick(0, in[0].shape.rank - 1);
        tw_scatter_params params = {{(int32_t)axis}, (tw_scatter_mode)pick(0, TW_SCATTER_MINIMUM)};
        /* These would wrap. */
        if ((params.mode == TW_SCATTER_ADD && in[0].dtype == TW_INT8) ||
            (params.mode == TW_SCATTER_MULTIPLY && !tw_dtype_is_float(in[0].dtype)))
            params.mode = TW_SCATTER_REPLACE;
        tw_shape shape = any_part(in[0].shape, axis);
        tw_shape list = tw_shape_with_rank(&(tw_shape){0}, shape.rank);
        list.dims[axis] = shape.dims[axis];
        in[1] = any_index(round % 2 ? shape : list, 0, in[0].shape.dims[axis]);
        in[1] = tw_view_broadcast(&in[1], &shape);
        in[2] = random_tensor(in[0].dtype, shape);
        double *expected = values_of(&in[0]);
        for (int64_t i = 0; i < tw_shape_count(&shape); i++) {
            int64_t at = redirect(&shape, i, &in[0].shape, axis, (int64_t)get(&in[1], i));
            expected[at] = combined(params.mode, expected[at], get(&in[2], i));
        }
        double rounding = in[0].dtype == TW_BFLOAT16 ? 0x1p-8 : 1e-5;
        expect_values(&tw_op_scatter, &(tw_op_args){&params, in, 3}, expected,
                      params.mode ? rounding : 0);
        free_tensors();
    }
}

static void an_index_out_of_range_is_an_error(void)
{
    tw_view values = random_tensor(TW_FLOAT32, TW_SHAPE(3, 2));
    tw_view output = dense_tensor(TW_FLOAT32, TW_SHAPE(3, 2));
    static const int64_t bad[] = {3, -1, INT64_MAX, INT64_MIN};
    for (int i = 0; i < 4; i++) {
        int64_t places[] = {0, 1, bad[i], 2, 0, 1};
        tw_view in[] = {values, tw_view_dense(places, (tw_type){TW_INT64, values.shape}), values};
        tw_scatter_params params = {.index.counts_back = bad[i] != -1};
        CHECK_FAILS(tw_op_run(&tw_op_gather, &(tw_op_args){&params, in, 2}, &output, &err),
                    TW_ERR_INVALID, "out of range");
        CHECK_FAILS(tw_op_run(&tw_op_scatter, &(tw_op_args){&params, in, 3}, &output, &err),
                    TW_ERR_INVALID, "out of range");
        in[1] = tw_view_dense(places, (tw_type){TW_INT64, TW_SHAPE(3)});
        CHECK_FAILS(tw_op_run(&tw_op_index_select, &(tw_op_args){&params, in, 2}, &output, &err),
                    TW_ERR_INVALID, "out of range");
    }
    free_tensors();
}

static void nonzero_counts_and_lists(void)
{
    tw_view values = tw_view_dense((int32_t[]){0, 4, 0, -2, 3}, (tw_type){TW_INT32, TW_SHAPE(5)});
    tw_view outputs[] = {dense_tensor(TW_INT64, (tw_shape){0}), any_tensor(TW_INT32, values.shape)};
    CHECK_OK(tw_op_run(&tw_op_nonzero, &(tw_op_args){NULL, &values, 1}, outputs, &err));
    CHECK(get(&outputs[0], 0) == 3);
    static const double expected[] = {1, 3, 4, 0, 0};
    for (int i = 0; i < 5; i++)
        CHECK(get(&outputs[1], i) == expected[i]);
    free_tensors();
}

RUN_TESTS(gather_follows_each_index, index_select_takes_whole_slices, scatter_combines_in_order,
          an_index_out_of_range_is_an_error, nonzero_counts_and_lists)
