/* The gradient of a convolution's weight: a sum over all pixels, which are read where they lie.
 *
 * A small weight leaves too little to share out, so the pixels are cut into parts whose sums are
 * added afterwards. The parts follow from the shapes alone. */
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "ops/product/winograd.h"
#include "ops/window.h"

enum {
    BLOCK_ROWS = 288, /* pairs of an input channel and a tap: 32 channels of a 3x3 window */
    BLOCK_PIXELS = 128,
    WANTED_ITEMS = 32,
    LEAST_PART_PIXELS = 4 * BLOCK_PIXELS,
};

typedef struct gradient_state {
    tw_window window;              /* trimmed, except in a depthwise gradient */
    int64_t size[2], first_tap[2]; /* of the whole window, and what was trimmed off its start */
    int64_t part_size;             /* in pixels; in rows of them for a depthwise gradient */
} gradient_state;

typedef struct gradient_scratch {
    int64_t row_starts[BLOCK_ROWS], sum_starts[BLOCK_ROWS], pixel_starts[BLOCK_PIXELS];
    _Alignas(TW_CACHE_LINE) float values[]; /* a panel of the gradient, then the sums */
} gradient_scratch;

/* Lists some rows tap by tap, so that neighbours read neighbouring channels. Gives their number,
 * which leaves out the trimmed taps. */
static int64_t list_rows(const tw_task_call *call, int64_t first, int64_t count, int64_t width)
{
    const gradient_state *state = call->state;
    const tw_window *window = &state->window;
    const int64_t *strides = call->inputs[0].strides, taps = state->size[0] * state->size[1];
    gradient_scratch *scratch = call->scratch;
    int64_t listed = 0;
    for (int64_t start = 0; start < tw_min(taps, count); start++) {
        int64_t tap = (first + start) % taps, channel = (first + start) / taps;
        int64_t y = tap / state->size[1] - state->first_tap[0],
                x = tap % state->size[1] - state->first_tap[1];
        if (y < 0 || y >= window->size[0] || x < 0 || x >= window->size[1])
            continue;
        int64_t at = y * window->dilation[0] * strides[1] + x * window->dilation[1] * strides[2];
        for (int64_t row = start; row < count; row += taps, listed++) {
            scratch->row_starts[listed] = at + channel++;
            scratch->sum_starts[listed] = row * width;
        }
    }
    return listed;
}

/* Packs some columns of the gradient at `products->steps` pixels, and finds their windows. */
static void gather_pixels(const tw_task_call *call, const tw_outer_products *products,
                          int64_t first, int64_t column, int64_t columns)
{
    const int64_t *stride = ((const gradient_state *)call->state)->window.stride;
    const tw_view *input = &call->inputs[0], *gradient = &call->inputs[1];
    const int64_t *dims = gradient->shape.dims;
    gradient_scratch *scratch = call->scratch;
    for (int64_t done = 0; done < products->steps;) {
        int64_t row = (first + done) / dims[2], x = (first + done) % dims[2];
        int64_t top =
            row / dims[1] * input->strides[0] + row % dims[1] * stride[0] * input->strides[1];
        const float *line =
            (const float *)gradient->data + tw_view_locate(gradient, 2, row) + column;
        for (; x < dims[2] && done < products->steps; x++, done++) {
            scratch->pixel_starts[done] = top + x * stride[1] * input->strides[2];
            memcpy(scratch->values + done * products->width, line + x * gradient->strides[2],
                   (size_t)columns * sizeof(float));
        }
    }
}

/* The result is [parts, groups, columns, rows]. */
static void sum_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const gradient_state *state = call->state;
    const tw_view *result = &call->outputs[0];
    const int64_t *dims = result->shape.dims, widest = call->kernels->panel_columns;
    int64_t blocks = tw_div_up(dims[3], BLOCK_ROWS), panels = tw_div_up(dims[2], widest);
    int64_t pixels = tw_shape_count(&call->inputs[1].shape) / (dims[1] * dims[2]);
    gradient_scratch *scratch = call->scratch;
    for (int64_t item = begin; item < end; item++) {
        int64_t first_row = item % blocks * BLOCK_ROWS, column = item / blocks % panels * widest;
        int64_t group = item / blocks / panels % dims[1], part = item / blocks / panels / dims[1];
        int64_t rows = tw_min(BLOCK_ROWS, dims[3] - first_row),
                columns = tw_min(widest, dims[2] - column);
        tw_outer_products products = {
            .input = tw_view_floats(&call->inputs[0]) +
                     group * (call->inputs[0].shape.dims[3] / dims[1]),
            .row_starts = scratch->row_starts,
            .step_starts = scratch->pixel_starts,
            .width = tw_round_up(columns, call->kernels->lanes),
            .panel = scratch->values,
            .sums = scratch->values + BLOCK_PIXELS * widest,
            .sum_starts = scratch->sum_starts,
        };
        products.rows = list_rows(call, first_row, rows, products.width);
        if (products.rows < rows)
            memset(products.sums, 0, (size_t)(rows * products.width) * sizeof(float));
        int64_t part_end = tw_min(pixels, (part + 1) * state->part_size);
        for (int64_t pixel = part * state->part_size; pixel < part_end; pixel += BLOCK_PIXELS) {
            products.steps = tw_min(BLOCK_PIXELS, part_end - pixel);
            gather_pixels(call, &products, pixel, group * dims[2] + column, columns);
            call->kernels->outer_products(&products);
            products.adds = true;
        }
        float *to = tw_view_floats(result) + part * result->strides[0] +
                    group * result->strides[1] + column * result->strides[2] + first_row;
        call->kernels->transpose(&(tw_plain_block){products.sums, products.width, rows, columns, to,
                                                   result->strides[2]});
    }
}

/* One row of the gradient against the input under each tap, into [taps, C] sums. */
static void sum_depthwise_row(const tw_task_call *call, int64_t row, float *sums)
{
    const tw_window *window = &((const gradient_state *)call->state)->window;
    const tw_view *input = &call->inputs[0], *gradient = &call->inputs[1];
    const int64_t *dims = gradient->shape.dims, width = input->shape.dims[2],
                  stride = window->stride[1];
    tw_taps down = tw_window_taps(window, 0, row % dims[1], input->shape.dims[1]);
    const float *image = tw_view_floats(input) + row / dims[1] * input->strides[0];
    const float *line = (const float *)gradient->data + tw_view_locate(gradient, 2, row);
    for (int64_t tap = 0; tap < window->size[1]; tap++) {
        int64_t shift = tap * window->dilation[1] - window->pad_before[1];
        int64_t first = tw_div_up(tw_max(-shift, 0), stride);
        int64_t end = tw_min(dims[2], tw_div_up(tw_max(width - shift, 0), stride));
        for (int64_t i = 0; i < down.count && first < end; i++) {
            tw_column_sums block = {
                .a = line + first * gradient->strides[2],
                .b = image + (down.position + i * window->dilation[0]) * input->strides[1] +
                     (first * stride + shift) * input->strides[2],
                .a_step = gradient->strides[2],
                .b_step = end - first > 1 ? stride * input->strides[2] : 0,
                .rows = end - first,
                .columns = dims[3],
                .products = sums + ((down.skipped + i) * window->size[1] + tap) * dims[3],
            };
            call->kernels->column_sums(&block);
        }
    }
}

/* The result is dense [parts, height, width, C]. */
static void sum_depthwise(const tw_task_call *call, int64_t begin, int64_t end)
{
    int64_t part_rows = ((const gradient_state *)call->state)->part_size;
    const tw_view *result = &call->outputs[0];
    int64_t rows = call->inputs[1].shape.dims[0] * call->inputs[1].shape.dims[1];
    for (int64_t part = begin; part < end; part++) {
        float *sums = tw_view_floats(result) + part * result->strides[0];
        memset(sums, 0, (size_t)result->strides[0] * sizeof(float));
        for (int64_t row = part * part_rows; row < tw_min(rows, (part + 1) * part_rows); row++)
            sum_depthwise_row(call, row, sums);
    }
}

static const tw_task_def dense_task = {"conv weight gradient", sum_blocks,
                                       .flushes_denormals = true};
static const tw_task_def depthwise_task = {"conv depthwise weight gradient", sum_depthwise,
                                           .flushes_denormals = true};

static void add_task(tw_schedule *schedule, tw_task task, const gradient_state *state)
{
    task.state = state;
    task.state_size = sizeof *state;
    task.input_count = 2;
    task.output_count = 1;
    tw_schedule_add(schedule, &task);
}

static void add_parts(tw_schedule *schedule, const tw_view *parts, const tw_view *total)
{
    tw_reduce_params sum = {.fn = TW_FN_ADD, .axes = 1, .dtype = TW_FLOAT32};
    tw_schedule_op(schedule, &tw_op_reduce, &(tw_op_args){&sum, parts, 1}, total);
}

static double flops_of(const tw_view *gradient, const tw_window *window, int64_t group_channels)
{
    return 2.0 * (double)tw_shape_count(&gradient->shape) *
           (double)(window->size[0] * window->size[1] * group_channels);
}

static void schedule_dense(tw_schedule *schedule, const tw_conv2d_weight_gradient_params *params,
                           const tw_view *input, const tw_view *gradient, const tw_view *output)
{
    const int64_t *dims = gradient->shape.dims, *size = params->window.size;
    gradient_state state = {params->window, {size[0], size[1]}};
    for (int axis = 0; axis < 2; axis++)
        state.first_tap[axis] =
            tw_window_trim(&state.window, axis, input->shape.dims[1 + axis], dims[1 + axis]);
    int64_t widest = schedule->kernels->panel_columns, channels = output->shape.dims[1];
    tw_shape shape =
        TW_SHAPE(1, params->groups, dims[3] / params->groups, channels * size[0] * size[1]);
    int64_t items =
        params->groups * tw_div_up(shape.dims[2], widest) * tw_div_up(shape.dims[3], BLOCK_ROWS);
    int64_t pixels = dims[0] * dims[1] * dims[2];
    state.part_size = tw_max(tw_div_up(pixels, tw_div_up(WANTED_ITEMS, items)), LEAST_PART_PIXELS);

    tw_view operands[3] = {tw_stage_padded(schedule, input, &state.window), *gradient};
    tw_view total = tw_stage_output(schedule, output, shape);
    shape.dims[0] = tw_div_up(pixels, state.part_size);
    operands[2] = shape.dims[0] > 1 ? tw_schedule_floats(schedule, shape) : total;
    tw_task task = {
        .def = &dense_task,
        .items = shape.dims[0] * items,
        .scratch_bytes =
            sizeof(gradient_scratch) + (size_t)widest * (BLOCK_PIXELS + BLOCK_ROWS) * sizeof(float),
        .operands = operands,
        .flops = flops_of(gradient, &state.window, channels),
    };
    add_task(schedule, task, &state);
    if (shape.dims[0] > 1)
        add_parts(schedule, &operands[2], &total);
    tw_stage_finish(schedule, &total, output);
}

static void schedule_depthwise(tw_schedule *schedule, const tw_window *window, const tw_view *input,
                               const tw_view *gradient, const tw_view *output)
{
    const int64_t *dims = gradient->shape.dims, rows = dims[0] * dims[1];
    gradient_state state = {*window};
    state.part_size = tw_max(tw_div_up(rows, WANTED_ITEMS), BLOCK_PIXELS / dims[2]);
    tw_shape shape =
        TW_SHAPE(tw_div_up(rows, state.part_size), window->size[0], window->size[1], dims[3]);
    tw_view operands[3] = {tw_stage_input(schedule, input, input->shape), *gradient};
    operands[2] = tw_schedule_floats(schedule, shape);
    tw_task task = {&depthwise_task, shape.dims[0], .operands = operands,
                    .flops = flops_of(gradient, window, 1)};
    add_task(schedule, task, &state);
    shape.dims[0] = 1;
    tw_view total = tw_schedule_floats(schedule, shape);
    add_parts(schedule, &operands[2], &total);
    total = tw_view_permute(&total, (int64_t[]){3, 0, 1, 2});
    tw_schedule_copy(schedule, &total, output);
}

static void weight_gradient_plan(tw_schedule *schedule, const tw_op_args *args,
                                 const tw_view *outputs)
{
    const tw_conv2d_weight_gradient_params *params = args->params;
    const tw_view *input = &args->inputs[0];
    if (tw_shape_count(&args->inputs[1].shape) == 0) {
        tw_schedule_fill(schedule, (tw_scalar){0}, &outputs[0]);
        return;
    }
    tw_view gradient = tw_stage_input(schedule, &args->inputs[1], args->inputs[1].shape);
    int64_t groups = params->groups, channels = input->shape.dims[3];
    int64_t winograd_size =
        groups > 1 || !schedule->keeps_constants
            ? 0
            : tw_winograd_size(schedule, &params->window, channels, &gradient.shape, NULL);
    if (winograd_size)
        tw_schedule_winograd_gradient(schedule, &params->window, input, &gradient, &outputs[0],
                                      winograd_size);
    else if (groups > 1 && groups == channels && groups == gradient.shape.dims[3])
        schedule_depthwise(schedule, &params->window, input, &gradient, &outputs[0]);
    else
        schedule_dense(schedule, params, input, &gradient, &outputs[0]);
}

static tw_status weight_gradient_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_conv2d_weight_gradient_params *params = args->params;
    const tw_shape *gradient = &args->inputs[1].shape;
    TW_TRY(tw_op_check_float("input", args->inputs[0].dtype, err));
    TW_TRY(tw_op_check_float("gradient", args->inputs[1].dtype, err));
    TW_TRY(tw_op_check_float("result", (tw_dtype)params->dtype, err));
    tw_shape most;
    TW_TRY(tw_window_output(&params->window, false, &args->inputs[0].shape, &most, err));
    int64_t channels = most.dims[3], groups = params->groups;
    if (gradient->rank != 4 || gradient->dims[0] != most.dims[0] ||
        gradient->dims[1] > most.dims[1] || gradient->dims[2] > most.dims[2])
        return tw_fail(err, TW_ERR_INVALID, "the gradient is %s, but the windows are %s",
                       tw_shape_text(gradient).text, tw_shape_text(&most).text);
    if (groups < 1 || groups > channels || channels % groups || gradient->dims[3] % groups)
        return tw_fail(err, TW_ERR_INVALID,
                       "%lld groups do not suit %lld input and %lld output channels",
                       (long long)groups, (long long)channels, (long long)gradient->dims[3]);
    const int64_t *size = params->window.size;
    outputs[0] = (tw_type){(tw_dtype)params->dtype,
                           TW_SHAPE(gradient->dims[3], channels / groups, size[0], size[1])};
    return TW_OK;
}

const tw_op_def tw_op_conv2d_weight_gradient = {
    .name = "conv2d_weight_gradient",
    .params_size = sizeof(tw_conv2d_weight_gradient_params),
    .min_inputs = 2,
    .max_inputs = 2,
    .output_count = 1,
    .infer = weight_gradient_infer,
    .plan = weight_gradient_plan,
};
