/* Softmax and its gradient against plain loops in double precision. */
#include <math.h>

#include "check.h"
#include "support.h"

static void expect_softmax(int64_t outer, int64_t width, int64_t inner)
{
    tw_view input = random_tensor(TW_FLOAT32, TW_SHAPE(outer, width, inner));
    /* Far from zero, so that it overflows unless the largest value is taken off. The first line has
     * nothing but -inf. */
    for (int64_t i = 0; i < outer * width * inner; i++) {
        bool is_hidden = i == 1 || (i % inner == 0 && i < width * inner);
        set(&input, i, is_hidden ? -INFINITY : get(&input, i) * 4 - 300);
    }
    tw_softmax_params params = {1, (int32_t)pick(0, 1), (int32_t)pick(0, 1)};
    double *values = values_of(&input);
    for (int64_t row = 0; row < outer * inner; row++) {
        double *x = values + row / inner * width * inner + row % inner, sum = 0;
        for (int64_t i = 0; i < width; i++)
            sum += exp(x[i * inner]);
        sum = sum == 0 && params.is_safe ? 1 : sum;
        for (int64_t i = 0; i < width; i++)
            x[i * inner] = params.log ? x[i * inner] - log(sum) : exp(x[i * inner]) / sum;
    }
    expect_values(&tw_op_softmax, &(tw_op_args){&params, &input, 1}, values, 4e-7);
    free_tensors();
}

static void softmax_of_every_tail(void)
{
    for (int64_t width = 0; width < 50; width++)
        expect_softmax(pick(2, 3), width, pick(0, 1) ? 1 : pick(2, 35));
    expect_softmax(2, 5000, 1);
}

static void a_denormal_share_is_kept(void)
{
    float x[] = {0, -95}, y[2];
    tw_type type = {TW_FLOAT32, TW_SHAPE(2)};
    tw_view input = tw_view_dense(x, type), output = tw_view_dense(y, type);
    CHECK_OK(tw_op_run(&tw_op_softmax, &(tw_op_args){&(tw_softmax_params){0}, &input, 1}, &output,
                       &err));
    CHECK(y[0] == 1 && fabs(y[1] / exp(-95) - 1) < 1e-3);
}

static void expect_gradient(int64_t outer, int64_t width, int64_t inner)
{
    tw_shape shape = TW_SHAPE(outer, width, inner);
    tw_view inputs[] = {random_tensor(TW_FLOAT32, shape),
                        random_tensor(pick(0, 1) ? TW_FLOAT32 : TW_BFLOAT16, shape)};
    tw_softmax_params params = {1, (int32_t)pick(0, 1)};
    double *values = values_of(&inputs[0]), *results = values_of(&inputs[1]);
    for (int64_t row = 0; row < outer * inner; row++) {
        int64_t start = row / inner * width * inner + row % inner, end = start + width * inner;
        double sum = 0;
        for (int64_t i = start; i < end; i += inner)
            sum += values[i] * (params.log ? 1 : results[i]);
        for (int64_t i = start; i < end; i += inner)
            values[i] =
                params.log ? values[i] - exp(results[i]) * sum : results[i] * (values[i] - sum);
    }
    expect_values(&tw_op_softmax_backward, &(tw_op_args){&params, inputs, 2}, values,
                  width < 50 ? 4e-6 : 5e-5);
    free_tensors();
}

static void gradients_of_every_tail(void)
{
    for (int64_t width = 0; width < 35; width++)
        expect_gradient(pick(1, 3), width, pick(0, 1) ? 1 : pick(2, 20));
    expect_gradient(2, 1100, 1);
}

RUN_TESTS(softmax_of_every_tail, a_denormal_share_is_kept, gradients_of_every_tail)
