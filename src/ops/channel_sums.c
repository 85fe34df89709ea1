/* Each block of pixels is summed in float around a centre, and the blocks are joined in double. */
#include "ops/channel_sums.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/staging.h"

enum {
    LEAST_BLOCK = 64,
    LARGEST_BLOCK = 512,
    WANTED_BLOCKS = 16,
    /* The mean of this many pixels of a block is near enough to its own to cancel few digits. */
    CENTRE_PIXELS = 32,
    CHANNELS_PER_ITEM = 16,
};

/* What is kept of each block: [G, blocks, PARTS, C]. */
enum {
    CENTRE,
    SUM,
    PRODUCT,
    PARTS,
};

typedef struct blocking {
    int64_t pixels, block_pixels;
} blocking;

static int64_t pixels_in(const blocking *state, int64_t block)
{
    return tw_min(state->block_pixels, state->pixels - block * state->block_pixels);
}

/* Cleared sums of inputs `a` and `b`, centred on zero. */
static tw_column_sums start_block(const tw_task_call *call, int64_t item, const tw_view *a,
                                  const tw_view *b)
{
    const blocking *state = call->state;
    const tw_view *parts = &call->outputs[0];
    int64_t group = item / parts->shape.dims[1], block = item % parts->shape.dims[1];
    int64_t first = block * state->block_pixels, channels = parts->shape.dims[3];
    float *kept = tw_view_floats(parts) + item * PARTS * channels;
    memset(kept, 0, (size_t)(PARTS * channels) * sizeof(float));
    return (tw_column_sums){
        .a = tw_view_floats(a) + group * a->strides[0] + first * a->strides[1],
        .b = tw_view_floats(b) + group * b->strides[0] + first * b->strides[1],
        .a_step = a->strides[1],
        .b_step = b->strides[1],
        .rows = pixels_in(state, block),
        .columns = channels,
        .a_centre = kept + CENTRE * channels,
        .b_centre = kept + CENTRE * channels,
        .sums = kept + SUM * channels,
        .products = kept + PRODUCT * channels,
    };
}

static void sum_moments(const tw_task_call *call, int64_t begin, int64_t end)
{
    for (int64_t item = begin; item < end; item++) {
        tw_column_sums block = start_block(call, item, &call->inputs[0], &call->inputs[0]);
        tw_column_sums sample = block;
        sample.rows = tw_min(block.rows, CENTRE_PIXELS);
        call->kernels->column_sums(&sample);
        float *centres = block.sums + (CENTRE - SUM) * block.columns;
        for (int64_t c = 0; c < block.columns; c++) {
            centres[c] = isfinite(block.sums[c]) ? block.sums[c] / (float)sample.rows : 0;
            block.sums[c] = block.products[c] = 0;
        }
        call->kernels->column_sums(&block);
    }
}

static void sum_gradients(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_view *means = &call->inputs[2];
    for (int64_t item = begin; item < end; item++) {
        tw_column_sums block = start_block(call, item, &call->inputs[0], &call->inputs[1]);
        block.b_centre =
            tw_view_floats(means) + item / call->outputs[0].shape.dims[1] * means->strides[0];
        call->kernels->column_sums(&block);
    }
}

/* Joins the blocks of one channel, whose parts lie `step` apart, into the two results. */
typedef void joiner(const blocking *state, const float *parts, int64_t step, double results[2]);

static void join_moments(const blocking *state, const float *parts, int64_t step, double results[2])
{
    double total = 0, squares = 0;
    int64_t blocks = tw_div_up(state->pixels, state->block_pixels);
    for (int64_t block = 0; block < blocks; block++) {
        const float *kept = parts + block * PARTS * step;
        total += (double)pixels_in(state, block) * kept[CENTRE * step] + kept[SUM * step];
    }
    double mean = total / (double)state->pixels;
    for (int64_t block = 0; block < blocks; block++) {
        const float *kept = parts + block * PARTS * step;
        double off = kept[CENTRE * step] - mean;
        squares += kept[PRODUCT * step] +
                   off * (2.0 * kept[SUM * step] + (double)pixels_in(state, block) * off);
    }
    results[0] = mean;
    results[1] = (squares < 0 ? 0 : squares) / (double)state->pixels;
}

static void join_sums(const blocking *state, const float *parts, int64_t step, double results[2])
{
    for (int64_t block = 0; block * state->block_pixels < state->pixels; block++) {
        results[0] += parts[(block * PARTS + SUM) * step];
        results[1] += parts[(block * PARTS + PRODUCT) * step];
    }
}

static inline void join_channels(const tw_task_call *call, int64_t begin, int64_t end, joiner *join)
{
    const tw_view *parts = &call->inputs[0];
    int64_t channels = parts->shape.dims[3], chunks = tw_div_up(channels, CHANNELS_PER_ITEM);
    for (int64_t item = begin; item < end; item++) {
        int64_t group = item / chunks, first = item % chunks * CHANNELS_PER_ITEM;
        for (int64_t c = first; c < tw_min(first + CHANNELS_PER_ITEM, channels); c++) {
            double results[2] = {0};
            join(call->state, tw_view_floats(parts) + group * parts->strides[0] + c, channels,
                 results);
            for (int i = 0; i < 2; i++)
                tw_view_floats(&call->outputs[i])[group * call->outputs[i].strides[0] + c] =
                    (float)results[i];
        }
    }
}

static void finish_moments(const tw_task_call *call, int64_t begin, int64_t end)
{
    join_channels(call, begin, end, join_moments);
}

static void finish_gradients(const tw_task_call *call, int64_t begin, int64_t end)
{
    join_channels(call, begin, end, join_sums);
}

static const tw_task_def moments_tasks[] = {{"channel moments", sum_moments},
                                            {"channel moments", finish_moments}};
static const tw_task_def gradient_tasks[] = {{"channel gradient sums", sum_gradients},
                                             {"channel gradient sums", finish_gradients}};

static void sums_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    bool is_moments = args->input_count == 1;
    const int64_t *dims = args->inputs[0].shape.dims;
    if (dims[1] == 0) {
        for (int i = 0; i < 2; i++)
            tw_schedule_fill(schedule, (tw_scalar){.real = is_moments ? NAN : 0}, &outputs[i]);
        return;
    }
    blocking state = {dims[1], tw_clamp(dims[1] / WANTED_BLOCKS, LEAST_BLOCK, LARGEST_BLOCK)};
    int64_t blocks = tw_div_up(dims[1], state.block_pixels);
    tw_view operands[4],
        parts = tw_schedule_floats(schedule, TW_SHAPE(dims[0], blocks, PARTS, dims[2]));
    for (int i = 0; i < args->input_count; i++)
        operands[i] = tw_stage_input(schedule, &args->inputs[i], args->inputs[i].shape);
    operands[args->input_count] = parts;
    tw_task task = {
        .def = is_moments ? moments_tasks : gradient_tasks,
        .items = dims[0] * blocks,
        .state = &state,
        .state_size = sizeof state,
        .operands = operands,
        .input_count = args->input_count,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);

    operands[0] = parts;
    for (int i = 0; i < 2; i++)
        operands[1 + i] = tw_stage_output(schedule, &outputs[i], outputs[i].shape);
    task.def++;
    task.items = dims[0] * tw_div_up(dims[2], CHANNELS_PER_ITEM);
    task.input_count = 1;
    task.output_count = 2;
    tw_schedule_add(schedule, &task);
    for (int i = 0; i < 2; i++)
        tw_stage_finish(schedule, &operands[1 + i], &outputs[i]);
}

static tw_status sums_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_shape *shape = &args->inputs[0].shape;
    if (shape->rank != 3)
        return tw_fail(err, TW_ERR_INVALID, "the input is %s, not [G, pixels, C]",
                       tw_shape_text(shape).text);
    outputs[0] = outputs[1] = (tw_type){TW_FLOAT32, TW_SHAPE(shape->dims[0], 1, shape->dims[2])};
    for (int i = 0; i < args->input_count; i++) {
        const tw_shape *wanted = i < 2 ? shape : &outputs[0].shape;
        TW_TRY(tw_op_check_float("input", args->inputs[i].dtype, err));
        if (!tw_shape_equal(&args->inputs[i].shape, wanted))
            return tw_fail(err, TW_ERR_INVALID, "tensor %d is %s, not %s", i,
                           tw_shape_text(&args->inputs[i].shape).text, tw_shape_text(wanted).text);
    }
    return TW_OK;
}

const tw_op_def tw_op_channel_moments = {
    .name = "channel_moments",
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 2,
    .infer = sums_infer,
    .plan = sums_plan,
};

const tw_op_def tw_op_channel_gradient_sums = {
    .name = "channel_gradient_sums",
    .min_inputs = 3,
    .max_inputs = 3,
    .output_count = 2,
    .infer = sums_infer,
    .plan = sums_plan,
};
