#include "check.h"
#include "ops/random.h"
#include "support.h"

/* SplitMix64 as it is usually written, one value after the other. */
static uint64_t next(uint64_t *state)
{
    uint64_t z = *state += 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
}

static void draws_follow_row_major_order_in_any_layout(void)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        tw_shape shape = TW_SHAPE(pick(1, 3), pick(0, 70), pick(1, 70));
        tw_view scales = random_tensor(TW_BFLOAT16, TW_SHAPE(shape.dims[1], 1));
        tw_view spread = tw_view_broadcast(&scales, &shape);
        double *expected = new_doubles(tw_shape_count(&shape));
        uint64_t state = next(&(uint64_t){seed});
        for (int64_t i = 0; i < tw_shape_count(&shape); i++)
            expected[i] = (double)(next(&state) >> 40) * 0x1p-24 * get(&spread, i);
        tw_random_params params = {tw_expr_of(TW_FN_MUL, 2, NULL), shape, seed, TW_FLOAT32};
        expect_values(&tw_op_random, &(tw_op_args){&params, &scales, 1}, expected, 1e-7);
        free_tensors();
    }
}

static void operands_must_broadcast(void)
{
    tw_view input = tw_view_dense(NULL, (tw_type){TW_FLOAT32, TW_SHAPE(2, 4)});
    tw_random_params params = {tw_expr_of(TW_FN_MUL, 2, NULL), TW_SHAPE(4), 1, TW_FLOAT32};
    tw_type type;
    CHECK_FAILS(tw_op_infer(&tw_op_random, &(tw_op_args){&params, &input, 1}, &type, &err),
                TW_ERR_INVALID, "does not broadcast");
}

RUN_TESTS(draws_follow_row_major_order_in_any_layout, operands_must_broadcast)
