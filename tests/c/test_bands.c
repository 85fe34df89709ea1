/* Random networks give the same bits layer by layer and as chains of bands. */
#include "base/numbers.h"
#include "check.h"
#include "ops/bands.h"
#include "ops/staging.h"
#include "support.h"

enum {
    NETWORKS = 150,
    MOST_LAYERS = 7,
};

static tw_view random_floats(tw_shape shape)
{
    tw_view view = dense_tensor(TW_FLOAT32, shape);
    for (int64_t i = 0; i < tw_shape_count(&shape); i++)
        set(&view, i, (double)pick(-1000, 1000) / 2000);
    return view;
}

static tw_window same_window(int64_t size)
{
    return (tw_window){{size, size}, {1, 1}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}};
}

static tw_window any_window(const tw_view *input)
{
    tw_window window = same_window(pick(0, 1) ? 3 : pick(1, 5));
    for (int axis = 0; axis < 2; axis++) {
        window.stride[axis] = pick(0, 2) ? 1 : pick(2, 3);
        window.dilation[axis] = pick(0, 5) ? 1 : 2;
        int64_t span = (window.size[axis] - 1) * window.dilation[axis] + 1;
        window.pad_before[axis] = pick(0, 3);
        window.pad_after[axis] = tw_max(pick(0, 3), span - input->shape.dims[1 + axis]);
    }
    return window;
}

/* `place` may be NULL. */
static tw_view add_layer(tw_schedule *schedule, const tw_op_def *op, const tw_op_args *args,
                         const tw_view *place)
{
    tw_type type;
    CHECK_OK(tw_op_infer(op, args, &type, &err));
    tw_view output = place ? *place : tw_schedule_floats(schedule, type.shape);
    tw_schedule_op(schedule, op, args, &output);
    return output;
}

static tw_view convolve(tw_schedule *schedule, const tw_view *input, tw_window window,
                        int64_t outputs, int64_t groups, const tw_view *residual,
                        const tw_view *place)
{
    tw_conv2d_params conv = {{.dtype = TW_FLOAT32}, window, groups};
    if (pick(0, 1))
        conv.epilogue.activation = tw_expr_of(TW_FN_TANH, 1, NULL);
    tw_shape weight =
        TW_SHAPE(outputs, input->shape.dims[3] / groups, window.size[0], window.size[1]);
    tw_view inputs[TW_PRODUCT_INPUT_COUNT] = {*input};
    inputs[TW_PRODUCT_WEIGHT] = random_floats(weight);
    inputs[TW_PRODUCT_BIAS] = random_floats(TW_SHAPE(outputs));
    inputs[TW_PRODUCT_RESIDUAL] = residual ? *residual : (tw_view){0};
    return add_layer(schedule, &tw_op_conv2d, &(tw_op_args){&conv, inputs, TW_PRODUCT_INPUT_COUNT},
                     place);
}

static tw_view combine(tw_schedule *schedule, tw_fn fn, tw_view a, tw_view b)
{
    tw_elementwise_params params = {.expr = tw_expr_of(fn, 2, NULL), .dtype = TW_FLOAT32};
    return add_layer(schedule, &tw_op_elementwise, &(tw_op_args){&params, (tw_view[]){a, b}, 2},
                     NULL);
}

/* The second half of its channels comes from the first. */
static tw_view ghost_module(tw_schedule *schedule, const tw_view *input)
{
    tw_shape shape = input->shape;
    int64_t half = pick(2, 10);
    shape.dims[3] = 2 * half;
    tw_view both = tw_schedule_floats(schedule, shape);
    tw_view first = tw_view_slice(&both, 3, 0, half, 1),
            second = tw_view_slice(&both, 3, half, half, 1);
    convolve(schedule, input, same_window(1), half, 1, NULL, &first);
    convolve(schedule, &first, same_window(3), half, half, NULL, &second);
    return both;
}

static tw_view any_layer(tw_schedule *schedule, const tw_view *x)
{
    int64_t channels = x->shape.dims[3];
    switch (pick(0, 7)) {
    case 0:
        return convolve(schedule, x, any_window(x), pick(1, 12), 1, NULL, NULL);
    case 1:
        return convolve(schedule, x, any_window(x), channels, channels, NULL, NULL);
    case 2:
        return ghost_module(schedule, x);
    case 3: {
        tw_view inner = convolve(schedule, x, same_window(5), channels, channels, NULL, NULL);
        return pick(0, 1) ? convolve(schedule, &inner, same_window(1), channels, 1, x, NULL)
                          : combine(schedule, TW_FN_ADD, inner, *x);
    }
    case 4:
        return combine(schedule, TW_FN_MUL, *x,
                       random_floats(TW_SHAPE(x->shape.dims[0], 1, 1, channels)));
    case 5: {
        tw_pool2d_params pool = {same_window(3), .average = (int32_t)pick(0, 1), .ceil_mode = true};
        pool.window.stride[0] = pick(1, 2);
        return add_layer(schedule, &tw_op_pool2d, &(tw_op_args){&pool, x, 1}, NULL);
    }
    case 6:
        return tw_view_slice(x, 1, x->shape.dims[1] > 1, tw_max(x->shape.dims[1] - 1, 1), 1);
    default:
        return convolve(schedule, x, same_window(1), pick(1, 20), 1, NULL, NULL);
    }
}

static tw_view run_network(uint64_t seed, int threads, bool in_bands, size_t *out_tasks)
{
    seed_picks(seed);
    tw_schedule schedule;
    CHECK_OK(tw_schedule_init(&schedule, &err));
    schedule.threads = threads;
    schedule.keeps_constants = true;
    schedule.cache_bytes = 1024 * pick(16, 128);
    tw_view x = random_floats(TW_SHAPE(pick(1, 2), pick(8, 40), pick(8, 26), pick(1, 6)));
    for (int64_t layers = pick(2, MOST_LAYERS); layers > 0; layers--)
        x = any_layer(&schedule, &x);
    tw_view result = dense_tensor(TW_FLOAT32, x.shape);
    tw_schedule_copy(&schedule, &x, &result);

    /* As in a compiled model, the tasks that pack weights do not lie between the layers. */
    for (size_t at = 0, moved = 0; at < schedule.task_count; at++) {
        tw_task task = schedule.tasks[at];
        if (task.operands[0].buffer || task.operands[0].shape.rank < 5)
            continue;
        memmove(&schedule.tasks[moved + 1], &schedule.tasks[moved], (at - moved) * sizeof task);
        schedule.tasks[moved++] = task;
    }
    if (in_bands)
        tw_schedule_chain_bands(&schedule);
    CHECK_OK(tw_schedule_lay_out(&schedule, &err));
    CHECK_OK(tw_schedule_allocate(&schedule, &err));
    memset(schedule.thread_memory, 0xFF, schedule.thread_bytes * (size_t)threads);
    for (size_t i = 0; i < schedule.task_count; i++)
        tw_schedule_bind(&schedule, &schedule.tasks[i]);
    CHECK_OK(tw_schedule_execute(&schedule, schedule.tasks, schedule.task_count, NULL, &err));
    *out_tasks += schedule.task_count;
    tw_schedule_free(&schedule);
    return result;
}

static void bands_change_no_bit(void)
{
    size_t plain_tasks = 0, banded_tasks = 0;
    for (uint64_t seed = 1; seed <= NETWORKS; seed++) {
        tw_view plain = run_network(seed, 1, false, &plain_tasks);
        tw_view banded = run_network(seed, 1 + (int)(seed % 3), true, &banded_tasks);
        CHECK(memcmp(plain.data, banded.data,
                     (size_t)tw_shape_count(&plain.shape) * sizeof(float)) == 0);
        free_tensors();
    }
    CHECK(banded_tasks + 2UL * NETWORKS < plain_tasks);
}

RUN_TESTS(bands_change_no_bit)
