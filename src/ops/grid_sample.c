/* Bilinear sampling at the points of a grid, with zeros around the image. */
#include <math.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/images.h"
#include "ops/staging.h"

/* Beyond this, float32 cannot tell neighbouring pixels apart. */
#define LARGEST_SIDE (1 << 24)
#define POINTS_PER_ITEM 256

static tw_shape with_last(tw_shape shape, int64_t last)
{
    shape.dims[shape.rank - 1] = last;
    return shape;
}

/* The first of the two pixels around `point` along one axis, and the weights of both. */
static int32_t locate(const tw_grid_taps_params *params, int axis, float point, float weights[2])
{
    float size = (float)params->image[axis];
    float position =
        params->align_corners ? (point + 1) / 2 * (size - 1) : ((point + 1) * size - 1) / 2;
    position = fminf(fmaxf(position, -2), size);
    float first = floorf(position), share = position - first;
    weights[0] = first >= 0 && first < size ? 1 - share : 0;
    weights[1] = first >= -1 && first < size - 1 ? share : 0;
    return (int32_t)first;
}

static void find_taps(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_view *points = &call->inputs[0];
    int64_t stop = tw_min(end * POINTS_PER_ITEM, points->shape.dims[0]);
    for (int64_t i = begin * POINTS_PER_ITEM; i < stop; i++) {
        const float *point = tw_view_floats(points) + i * points->strides[0];
        int32_t *corner =
            (int32_t *)call->outputs[0].data + tw_view_locate(&call->outputs[0], 1, i);
        float *weights = (float *)call->outputs[1].data + tw_view_locate(&call->outputs[1], 1, i);
        float down[2], along[2];
        corner[0] = locate(call->state, 0, point[1], down);
        corner[1] = locate(call->state, 1, point[0], along);
        for (int tap = 0; tap < TW_BLEND_PIXELS; tap++)
            weights[tap] = down[tap / 2] * along[tap % 2];
    }
}

static const tw_task_def taps_task = {"grid taps", find_taps};

static void grid_taps_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    int64_t count = tw_shape_count(&args->inputs[0].shape) / 2;
    tw_view operands[3] = {tw_stage_input(schedule, &args->inputs[0], TW_SHAPE(count, 2))};
    operands[1] =
        tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){TW_INT32, TW_SHAPE(count, 2)});
    operands[2] = tw_stage_output(schedule, &outputs[1], TW_SHAPE(count, TW_BLEND_PIXELS));
    tw_task task = {
        .def = &taps_task,
        .items = tw_div_up(count, POINTS_PER_ITEM),
        .state = args->params,
        .state_size = sizeof(tw_grid_taps_params),
        .operands = operands,
        .input_count = 1,
        .output_count = 2,
    };
    tw_schedule_add(schedule, &task);
    for (int i = 0; i < 2; i++)
        tw_stage_finish(schedule, &operands[1 + i], &outputs[i]);
}

static tw_status grid_taps_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const int64_t *image = ((const tw_grid_taps_params *)args->params)->image;
    const tw_shape *shape = &args->inputs[0].shape;
    TW_TRY(tw_op_check_float("grid", args->inputs[0].dtype, err));
    if (tw_shape_back(shape, -1) != 2)
        return tw_fail(err, TW_ERR_INVALID, "the grid is %s, not [..., 2]",
                       tw_shape_text(shape).text);
    if (tw_min(image[0], image[1]) < 1 || tw_max(image[0], image[1]) > LARGEST_SIDE)
        return tw_fail(err, TW_ERR_INVALID, "each side of the image must be from 1 to %d",
                       LARGEST_SIDE);
    outputs[0] = (tw_type){TW_INT32, *shape};
    outputs[1] = (tw_type){TW_FLOAT32, with_last(*shape, TW_BLEND_PIXELS)};
    return TW_OK;
}

const tw_op_def tw_op_grid_taps = {
    .name = "grid_taps",
    .params_size = sizeof(tw_grid_taps_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 2,
    .infer = grid_taps_infer,
    .plan = grid_taps_plan,
};

static void sample_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_view *input = &call->inputs[0], *corners = &call->inputs[1];
    const tw_view *weights = &call->inputs[2], *output = &call->outputs[0];
    const int64_t *dims = input->shape.dims;
    for (int64_t row = begin; row < end; row++) {
        const float *image =
            tw_view_floats(input) + row / output->shape.dims[1] * input->strides[0];
        const int32_t *corner = (const int32_t *)corners->data + tw_view_locate(corners, 2, row);
        const float *shares = (const float *)weights->data + tw_view_locate(weights, 2, row);
        float *results = (float *)output->data + tw_view_locate(output, 2, row);
        for (int64_t point = 0; point < output->shape.dims[2]; point++) {
            tw_blend blend = {.channels = dims[3], .result = results + point * output->strides[2]};
            for (int64_t tap = 0; tap < TW_BLEND_PIXELS; tap++) {
                int64_t y = corner[2 * point] + tap / 2, x = corner[2 * point + 1] + tap % 2;
                if (y < 0 || y >= dims[1] || x < 0 || x >= dims[2])
                    continue;
                blend.pixels[blend.count] = image + y * input->strides[1] + x * input->strides[2];
                blend.weights[blend.count++] = shares[point * weights->strides[2] + tap];
            }
            call->kernels->blend(&blend);
        }
    }
}

static const tw_task_def sample_task = {"sample taps", sample_rows};

static void sample_taps_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_view *inputs = args->inputs;
    tw_view operands[4] = {tw_stage_input(schedule, &inputs[0], inputs[0].shape)};
    operands[1] =
        tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){TW_INT32, inputs[1].shape});
    tw_schedule_copy(schedule, &inputs[1], &operands[1]);
    operands[2] = tw_stage_input(schedule, &inputs[2], inputs[2].shape);
    operands[3] = tw_stage_output(schedule, &outputs[0], outputs[0].shape);
    tw_task task = {
        .def = &sample_task,
        .items = outputs[0].shape.dims[0] * outputs[0].shape.dims[1],
        .state = "", /* it has none */
        .operands = operands,
        .input_count = 3,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
    tw_stage_finish(schedule, &operands[3], &outputs[0]);
}

static tw_status sample_taps_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_view *image = &args->inputs[0], *corners = &args->inputs[1];
    const tw_shape *weights = &args->inputs[2].shape;
    TW_TRY(tw_op_check_float("input", image->dtype, err));
    TW_TRY(tw_op_check_float("weights", args->inputs[2].dtype, err));
    const int64_t *dims = image->shape.dims, *points = weights->dims;
    if (image->shape.rank != 4 || tw_dtype_is_float(corners->dtype) ||
        !tw_shape_equal(weights, &TW_SHAPE(dims[0], points[1], points[2], TW_BLEND_PIXELS)) ||
        !tw_shape_equal(&corners->shape, &TW_SHAPE(dims[0], points[1], points[2], 2)))
        return tw_fail(err, TW_ERR_INVALID,
                       "it takes [N, H, W, C], integers [N, H', W', 2] and [N, H', W', 4], not %s, "
                       "%s and %s",
                       tw_shape_text(&image->shape).text, tw_shape_text(&corners->shape).text,
                       tw_shape_text(weights).text);
    outputs[0] = (tw_type){image->dtype, with_last(*weights, dims[3])};
    return TW_OK;
}

const tw_op_def tw_op_sample_taps = {
    .name = "sample_taps",
    .min_inputs = 3,
    .max_inputs = 3,
    .output_count = 1,
    .infer = sample_taps_infer,
    .plan = sample_taps_plan,
};
