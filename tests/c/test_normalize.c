/* Normalisation and centred reductions against plain loops in double precision. */
#include <math.h>

#include "check.h"
#include "ops/normalize.h"
#include "support.h"

/* `present` has a bit for each optional input. */
static void expect_normalized(int64_t rows, int64_t width, int present, double offset)
{
    tw_view inputs[TW_NORMALIZE_INPUT_COUNT] = {random_tensor(TW_FLOAT32, TW_SHAPE(rows, width))};
    for (int i = TW_NORMALIZE_WEIGHT; i < TW_NORMALIZE_INPUT_COUNT; i++)
        if (present >> i & 1)
            inputs[i] =
                random_tensor(TW_BFLOAT16, TW_SHAPE(i == TW_NORMALIZE_RESIDUAL ? rows : 1, width));
    for (int64_t i = 0; i < rows * width; i++)
        set(&inputs[0], i, get(&inputs[0], i) + offset);
    tw_normalize_params params = {1e-2, offset != 0 || pick(0, 1), TW_FLOAT32};
    double *values = values_of(&inputs[0]);
    for (int64_t row = 0; row < rows; row++) {
        double *x = values + row * width, mean = 0, variance = 0;
        for (int64_t i = 0; i < width; i++) {
            if (present >> TW_NORMALIZE_RESIDUAL & 1)
                x[i] += get(&inputs[TW_NORMALIZE_RESIDUAL], row * width + i);
            mean += params.removes_mean * x[i] / (double)width;
        }
        for (int64_t i = 0; i < width; i++)
            variance += (x[i] - mean) * (x[i] - mean) / (double)width;
        for (int64_t i = 0; i < width; i++) {
            x[i] = (x[i] - mean) / sqrt(variance + params.epsilon);
            x[i] *= present >> TW_NORMALIZE_WEIGHT & 1 ? get(&inputs[TW_NORMALIZE_WEIGHT], i) : 1;
            x[i] += present >> TW_NORMALIZE_BIAS & 1 ? get(&inputs[TW_NORMALIZE_BIAS], i) : 0;
        }
    }
    expect_values(&tw_op_normalize, &(tw_op_args){&params, inputs, TW_NORMALIZE_INPUT_COUNT},
                  values, 2e-6);
    free_tensors();
}

static void rows_of_every_tail(void)
{
    for (int64_t width = 0; width < 70; width++)
        expect_normalized(pick(1, 4), width, (int)pick(0, 15), 0);
}

static void a_large_mean_costs_no_accuracy(void)
{
    expect_normalized(3, 5000, 1 << TW_NORMALIZE_WEIGHT, 100000);
    expect_normalized(3, 45, 0, -100000);
}

static void operands_must_suit_the_rows(void)
{
    tw_view inputs[] = {dense_tensor(TW_FLOAT32, TW_SHAPE(2, 8)),
                        dense_tensor(TW_FLOAT32, TW_SHAPE(7))};
    tw_op_args args = {&(tw_normalize_params){.dtype = TW_FLOAT32}, inputs, 2};
    tw_type type;
    CHECK_FAILS(tw_op_infer(&tw_op_normalize, &args, &type, &err), TW_ERR_INVALID, "weight of [7]");
    free_tensors();
}

static void expect_distances(int64_t rows, int64_t columns, int axis)
{
    tw_shape kept = TW_SHAPE(axis == 0 ? 1 : rows, axis == 1 ? 1 : columns);
    tw_view inputs[] = {random_tensor(TW_BFLOAT16, TW_SHAPE(rows, columns)),
                        random_tensor(TW_FLOAT32, kept)};
    double *expected = new_doubles(tw_shape_count(&kept));
    memset(expected, 0, (size_t)tw_shape_count(&kept) * sizeof(double));
    for (int64_t i = 0; i < rows * columns; i++) {
        int64_t at = axis ? i / columns : i % columns;
        expected[at] +=
            pow(get(&inputs[0], i) - get(&inputs[1], at), 2) / (double)(axis ? columns : rows);
    }
    tw_reduce_params params = {TW_FN_ADD, true, 1 << axis, TW_FLOAT32};
    expect_values(&tw_op_reduce, &(tw_op_args){&params, inputs, 2}, expected, 2e-6);
    free_tensors();
}

static void mean_squared_distances(void)
{
    for (int round = 0; round < 20; round++)
        expect_distances(pick(1, 50), pick(1, 300), round % 2);
    expect_distances(2, 140001, 1);
    expect_distances(2000, 24, 0);
}

RUN_TESTS(rows_of_every_tail, a_large_mean_costs_no_accuracy, operands_must_suit_the_rows,
          mean_squared_distances)
