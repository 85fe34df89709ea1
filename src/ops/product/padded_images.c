/* Copies images between borders of zeros. That costs a small part of a convolution, and leaves its
 * kernel with no edges to look for. */
#include <string.h>

#include "ops/bands.h"
#include "ops/product/convolution.h"

typedef struct border {
    int64_t top, left;
} border;

static void copy_pixels(const tw_kernels *kernels, const tw_view *input, const float *from,
                        float *to)
{
    int64_t width = input->shape.dims[2], channels = input->shape.dims[3];
    int64_t pixel_step = input->strides[2], channel_step = channels > 1 ? input->strides[3] : 1;
    if (channel_step == 1 && pixel_step == channels) {
        memcpy(to, from, (size_t)(width * channels) * sizeof(float));
    } else if (channel_step == 1) {
        kernels->copy_float32(&(tw_plain_block){from, pixel_step, width, channels, to, channels});
    } else if (pixel_step == 1 && channels >= kernels->lanes) {
        kernels->transpose(&(tw_plain_block){from, channel_step, channels, width, to, channels});
    } else {
        for (int64_t channel = 0; channel < channels; channel++)
            for (int64_t x = 0; x < width; x++)
                to[x * channels + channel] = from[x * pixel_step + channel * channel_step];
    }
}

static void pad_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const border *before = call->state;
    const tw_view *input = &call->inputs[0], *padded = &call->outputs[0];
    int64_t height = padded->shape.dims[1], channels = padded->shape.dims[3];
    int64_t length = padded->shape.dims[2] * channels;
    for (int64_t row = begin; row < end; row++) {
        float *to = (float *)padded->data + (padded->offset + row * length);
        int64_t y = row % height - before->top, start = 0, stop = 0;
        if (y >= 0 && y < input->shape.dims[1]) {
            int64_t at = input->offset + row / height * input->strides[0] + y * input->strides[1];
            start = before->left * channels;
            stop = start + input->shape.dims[2] * channels;
            copy_pixels(call->kernels, input, (const float *)input->data + at, to + start);
        }
        memset(to, 0, (size_t)start * sizeof(float));
        memset(to + stop, 0, (size_t)(length - stop) * sizeof(float));
    }
}

static const tw_task_def pad_task = {"conv padding", pad_rows, .run_rows = pad_rows};

tw_view tw_stage_padded(tw_schedule *schedule, const tw_view *input, const tw_window *window)
{
    tw_pad_params pad = {
        .before = {0, window->pad_before[0], window->pad_before[1]},
        .after = {0, window->pad_after[0], window->pad_after[1]},
    };
    tw_shape shape = input->shape;
    for (int axis = 1; axis < 3; axis++)
        shape.dims[axis] += pad.before[axis] + pad.after[axis];
    if (tw_shape_equal(&shape, &input->shape))
        return tw_stage_input(schedule, input, shape);
    tw_view operands[] = {*input, tw_schedule_floats(schedule, shape)};
    if (input->dtype != TW_FLOAT32 || tw_view_is_tiled(input) || !tw_shape_count(&input->shape)) {
        tw_schedule_op(schedule, &tw_op_pad, &(tw_op_args){&pad, input, 1}, &operands[1]);
        return operands[1];
    }
    tw_window shift = {.size = {1, 1}, .stride = {1, 1}, .pad_before = {pad.before[1]}};
    tw_task task = {
        .def = &pad_task,
        .items = shape.dims[0] * shape.dims[1],
        .state = &(border){pad.before[1], pad.before[2]},
        .state_size = sizeof(border),
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
        .rows = tw_rows_under(&shift, operands, 2),
    };
    tw_schedule_add(schedule, &task);
    return operands[1];
}
