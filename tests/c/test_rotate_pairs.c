#include "check.h"
#include "ops/rotate_pairs.h"
#include "support.h"

static void pairs_turn_in_any_layout(void)
{
    for (int round = 0; round < 20; round++) {
        tw_shape shape = TW_SHAPE(pick(1, 3), pick(0, 40), 2 * pick(0, 40));
        if (round % 5 == 0)
            shape = TW_SHAPE(shape.dims[2]);
        tw_view input = random_tensor(round % 2 ? TW_BFLOAT16 : TW_FLOAT32, shape);
        double *expected = new_doubles(tw_shape_count(&shape));
        for (int64_t i = 0; i < tw_shape_count(&shape); i++)
            expected[i] = i % 2 ? get(&input, i - 1) : -get(&input, i + 1);
        tw_rotate_pairs_params params = {TW_FLOAT32};
        expect_values(&tw_op_rotate_pairs, &(tw_op_args){&params, &input, 1}, expected, 0);
        free_tensors();
    }
}

RUN_TESTS(pairs_turn_in_any_layout)
