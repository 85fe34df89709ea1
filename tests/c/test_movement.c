/* Copies, views, concatenation and padding, between any two layouts. */
#include "check.h"
#include "support.h"

static tw_view any_input(void)
{
    static const tw_dtype dtypes[] = {TW_FLOAT32, TW_BFLOAT16, TW_FLOAT16,
                                      TW_INT64,   TW_INT16,    TW_INT8};
    tw_shape shape = {.rank = pick(1, 5)};
    for (int64_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = pick(pick(0, 30) > 0, axis + 2 >= shape.rank ? 38 : 3);
    return random_tensor(dtypes[pick(0, 5)], shape);
}

static void reshape_keeps_the_order(void)
{
    for (int round = 0; round < 150; round++) {
        tw_view input = any_input();
        /* The same sizes in another order, with two of them merged. */
        tw_shape_params params = {input.shape};
        int64_t *dims = params.shape.dims, from = pick(0, input.shape.rank - 1), size = dims[from];
        dims[from] = 1;
        dims[pick(0, input.shape.rank - 1)] *= size;
        expect_values(&tw_op_reshape, &(tw_op_args){&params, &input, 1}, values_of(&input), 0);
        free_tensors();
    }
}

static void permute_moves_an_axis_last(void)
{
    for (int round = 0; round < 100; round++) {
        tw_view input = any_input();
        int64_t rank = input.shape.rank, axis = pick(0, rank - 1), size = input.shape.dims[axis],
                inner = 1;
        tw_permute_params params = {0};
        for (int64_t i = 0; i < rank; i++) {
            params.order[i] = i + 1 == rank ? axis : i + (i >= axis);
            inner *= i > axis ? input.shape.dims[i] : 1;
        }
        double *expected = new_doubles(tw_shape_count(&input.shape));
        for (int64_t i = 0; i < tw_shape_count(&input.shape); i++)
            expected[(i / inner / size * inner + i % inner) * size + i / inner % size] =
                get(&input, i);
        expect_values(&tw_op_permute, &(tw_op_args){&params, &input, 1}, expected, 0);
        free_tensors();
    }
}

static void slices_concatenate_to_the_whole(void)
{
    for (int round = 0; round < 100; round++) {
        tw_view whole = any_input();
        tw_concat_params params = {pick(0, whole.shape.rank - 1)};
        int64_t size = whole.shape.dims[params.axis], cut = pick(0, size);
        tw_view parts[] = {tw_view_slice(&whole, params.axis, 0, cut, 1),
                           tw_view_slice(&whole, params.axis, cut, size - cut, 1)};
        expect_values(&tw_op_concat, &(tw_op_args){&params, parts, 2}, values_of(&whole), 0);
        free_tensors();
    }
}

static void pad_surrounds_and_slice_steps(void)
{
    tw_view input =
        tw_view_dense((int32_t[]){1, 2, 3, 4, 5, 6}, (tw_type){TW_INT32, TW_SHAPE(2, 3)});
    tw_pad_params pad = {{1, 0}, {0, 1}, {.integer = 9}};
    expect_values(&tw_op_pad, &(tw_op_args){&pad, &input, 1},
                  (double[]){9, 9, 9, 9, 1, 2, 3, 9, 4, 5, 6, 9}, 0);
    tw_slice_params slice = {.axis = 1, .start = 0, .count = 2, .step = 2};
    tw_op_args args = {&slice, &input, 1};
    expect_values(&tw_op_slice, &args, (double[]){1, 3, 4, 6}, 0);
    slice.start = 1;
    CHECK_FAILS(tw_op_infer(&tw_op_slice, &args, &(tw_type){0}, &err), TW_ERR_INVALID,
                "outside axis 1");
    free_tensors();
}

static void a_block_format_is_written_in_whole_groups(void)
{
    static uint8_t tiles[2 * 1088];
    tw_view whole = dense_tensor(TW_FLOAT32, TW_SHAPE(3, 40));
    for (int64_t i = 0; i < 120; i++)
        set(&whole, i, (double)(i - 60));
    tw_view parts[] = {tw_view_slice(&whole, 1, 0, 5, 1), tw_view_slice(&whole, 1, 5, 35, 1)};
    tw_view output = tw_view_tiled(tiles, (tw_type){TW_BFLOAT8_B, whole.shape}, TW_FULL_TILE);
    CHECK_OK(
        tw_op_run(&tw_op_concat, &(tw_op_args){&(tw_concat_params){1}, parts, 2}, &output, &err));
    for (int64_t i = 0; i < 120; i++)
        CHECK(get(&output, i) == (double)(i - 60));
    free_tensors();
}

RUN_TESTS(reshape_keeps_the_order, permute_moves_an_axis_last, slices_concatenate_to_the_whole,
          pad_surrounds_and_slice_steps, a_block_format_is_written_in_whole_groups)
