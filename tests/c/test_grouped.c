#include "check.h"
#include "ops/product/grouped.h"
#include "support.h"

static void each_run_of_rows_meets_its_own_matrix(void)
{
    for (int round = 0; round < 12; round++) {
        int64_t rows = round == 0 ? 420 : pick(1, 40), groups = pick(1, 4);
        int64_t depth = round == 1 ? 300 : pick(0, 20), width = pick(1, 70);
        tw_view inputs[] = {
            random_tensor(TW_FLOAT32, TW_SHAPE(rows, depth)),
            random_tensor(round % 3 == 2 ? TW_BFLOAT16 : TW_FLOAT32,
                          TW_SHAPE(groups, depth, width)),
            any_tensor(TW_INT32, TW_SHAPE(groups)),
        };
        double *input = values_of(&inputs[0]), *weights = values_of(&inputs[1]);
        double *expected = new_doubles(rows * width);
        for (int64_t i = 0; i < rows * width; i++)
            expected[i] = 0;
        for (int64_t group = 0, row = 0; group < groups; group++) {
            int64_t end = pick(row, rows);
            set(&inputs[2], group, (double)end);
            for (; row < end; row++)
                for (int64_t i = 0; i < depth * width; i++)
                    expected[row * width + i % width] +=
                        input[row * depth + i / width] * weights[group * depth * width + i];
        }
        expect_values(&tw_op_grouped_matmul, &(tw_op_args){NULL, inputs, 3}, expected, 1e-5);
        free_tensors();
    }
}

static void ends_that_fall_fail_the_run(void)
{
    tw_view inputs[] = {random_tensor(TW_FLOAT32, TW_SHAPE(4, 3)),
                        random_tensor(TW_FLOAT32, TW_SHAPE(2, 3, 5)),
                        dense_tensor(TW_INT64, TW_SHAPE(2))};
    tw_view result = dense_tensor(TW_FLOAT32, TW_SHAPE(4, 5));
    set(&inputs[2], 0, 3);
    for (int last = 2; last <= 5; last++) {
        set(&inputs[2], 1, last);
        tw_status status =
            tw_op_run(&tw_op_grouped_matmul, &(tw_op_args){NULL, inputs, 3}, &result, NULL);
        CHECK((status == TW_OK) == (last == 3 || last == 4));
    }
    free_tensors();
}

RUN_TESTS(each_run_of_rows_meets_its_own_matrix, ends_that_fall_fail_the_run)
