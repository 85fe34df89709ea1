#include <math.h>

#include "check.h"
#include "ops/recurrence.h"
#include "support.h"

static void states_follow_the_recurrence_and_the_last_replaces_the_first(void)
{
    for (int round = 0; round < 20; round++) {
        int64_t steps = pick(0, 40), width = pick(1, 600);
        tw_shape shape = TW_SHAPE(steps, width);
        tw_view inputs[] = {random_tensor(TW_BFLOAT16, shape), random_tensor(TW_FLOAT32, shape),
                            random_tensor(TW_FLOAT32, TW_SHAPE(width))};
        tw_view outputs[] = {any_tensor(TW_FLOAT32, shape), inputs[2]};
        double *state = values_of(&inputs[2]);
        tw_recurrence_params params = {TW_FLOAT32};
        CHECK_OK(tw_op_run(&tw_op_recurrence, &(tw_op_args){&params, inputs, 3}, outputs, &err));
        for (int64_t i = 0; i < steps * width; i++) {
            state[i % width] = get(&inputs[0], i) * state[i % width] + get(&inputs[1], i);
            CHECK(fabs(get(&outputs[0], i) - state[i % width]) < 1e-5);
        }
        for (int64_t i = 0; i < width; i++)
            CHECK(fabs(get(&outputs[1], i) - state[i]) < 1e-5);
        free_tensors();
    }
}

RUN_TESTS(states_follow_the_recurrence_and_the_last_replaces_the_first)
