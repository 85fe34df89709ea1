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

static void expect_gradients(int64_t rows, int64_t width)
{
    tw_shape shape = TW_SHAPE(rows, width);
    tw_view inputs[TW_NORMALIZE_BACKWARD_INPUT_COUNT] = {random_tensor(TW_FLOAT32, shape),
                                                         random_tensor(TW_BFLOAT16, shape),
                                                         any_tensor(TW_FLOAT32, TW_SHAPE(rows, 1))};
    tw_normalize_params params = {0.1, (int32_t)pick(0, 1), TW_FLOAT32};
    bool has_weight = pick(0, 1);
    if (params.removes_mean)
        inputs[TW_NORMALIZE_BACKWARD_MEAN] = any_tensor(TW_FLOAT32, TW_SHAPE(rows));
    if (has_weight)
        inputs[TW_NORMALIZE_BACKWARD_WEIGHT] = random_tensor(TW_FLOAT32, TW_SHAPE(width));
    double *means = new_doubles(rows), *inverses = new_doubles(rows);
    double *expected[] = {values_of(&inputs[0]), new_doubles(width), new_doubles(width)},
           *all = values_of(&inputs[1]);
    for (int64_t i = 0; i < width; i++)
        expected[1][i] = expected[2][i] = 0;
    for (int64_t row = 0; row < rows; row++) {
        double *x = all + row * width, *dx = expected[0] + row * width, mean = 0, variance = 0,
               shift = 0, slope = 0;
        for (int64_t i = 0; params.removes_mean && i < width; i++)
            mean += x[i] / (double)width;
        for (int64_t i = 0; i < width; i++)
            variance += (x[i] - mean) * (x[i] - mean) / (double)width;
        means[row] = mean;
        inverses[row] = 1 / sqrt(variance + params.epsilon);
        set(&inputs[TW_NORMALIZE_BACKWARD_INVERSE_DEVIATION], row, inverses[row]);
        if (params.removes_mean)
            set(&inputs[TW_NORMALIZE_BACKWARD_MEAN], row, mean);
        for (int64_t i = 0; i < width; i++) {
            x[i] = (x[i] - mean) * inverses[row];
            expected[1][i] += dx[i] * x[i];
            expected[2][i] += dx[i];
            dx[i] *= has_weight ? get(&inputs[TW_NORMALIZE_BACKWARD_WEIGHT], i) : 1;
            shift += params.removes_mean * dx[i] / (double)width;
            slope += dx[i] * x[i] / (double)width;
        }
        for (int64_t i = 0; i < width; i++)
            dx[i] = (dx[i] - shift - x[i] * slope) * inverses[row];
    }
    for (int i = 1; i < 3; i++)
        expect_result(&tw_op_normalize_with_statistics, &(tw_op_args){&params, &inputs[1], 1}, i,
                      i == 1 ? means : inverses, 1e-6);
    tw_op_args args = {&(tw_normalize_backward_params){TW_FLOAT32}, inputs,
                       TW_NORMALIZE_BACKWARD_INPUT_COUNT};
    expect_values(&tw_op_normalize_input_gradient, &args, expected[0], 2e-6);
    for (int i = 0; i < 3; i++)
        expect_result(&tw_op_normalize_backward, &args, i, expected[i], 1e-5);
    free_tensors();
}

static void statistics_and_gradients(void)
{
    for (int64_t width = 1; width < 35; width++)
        expect_gradients(pick(0, 40), width);
    expect_gradients(2100, 3);
    expect_gradients(2, 1100);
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

RUN_TESTS(rows_of_every_tail, a_large_mean_costs_no_accuracy, statistics_and_gradients,
          operands_must_suit_the_rows, mean_squared_distances)
