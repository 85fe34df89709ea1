/* Resizing images. Positions are worked out in float32, as PyTorch's are. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/images.h"
#include "ops/staging.h"

/* The two pixels around a position along one axis. */
typedef struct neighbours {
    int64_t at[2];
    float weights[2];
} neighbours;

/* Input pixels for each pixel of the result. */
static float step_of(const tw_resize_params *params, int axis, int64_t input_size)
{
    int64_t size = params->size[axis];
    if (params->align_corners)
        return size > 1 ? (float)(input_size - 1) / (float)(size - 1) : 0;
    return params->scale[axis] > 0 ? (float)(1 / params->scale[axis])
                                   : (float)input_size / (float)size;
}

static int64_t pixel_at(float position, int64_t input_size)
{
    return position < (float)input_size ? tw_min((int64_t)position, input_size - 1)
                                        : input_size - 1;
}

static int64_t nearest(const tw_resize_params *params, float step, int64_t index, int64_t size)
{
    float offset = params->mode == TW_RESIZE_NEAREST_EXACT ? 0.5f : 0;
    return pixel_at(((float)index + offset) * step, size);
}

static neighbours around(const tw_resize_params *params, float step, int64_t index, int64_t size)
{
    float offset = params->align_corners ? 0 : 0.5f;
    float position = fmaxf(((float)index + offset) * step - offset, 0);
    int64_t first = pixel_at(position, size);
    float share = fminf(position - (float)first, 1);
    return (neighbours){{first, tw_min(first + 1, size - 1)}, {1 - share, share}};
}

static void pick_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_resize_params *params = call->state;
    const tw_view *input = &call->inputs[0], *output = &call->outputs[0];
    const int64_t *dims = input->shape.dims;
    int64_t size = tw_dtype_size(input->dtype);
    float down = step_of(params, 0, dims[1]), along = step_of(params, 1, dims[2]);
    for (int64_t row = begin; row < end; row++) {
        int64_t from = input->offset + row / params->size[0] * input->strides[0] +
                       nearest(params, down, row % params->size[0], dims[1]) * input->strides[1];
        int64_t to = tw_view_locate(output, 2, row);
        for (int64_t x = 0; x < params->size[1]; x++)
            memcpy((char *)output->data + (to + x * output->strides[2]) * size,
                   (const char *)input->data +
                       (from + nearest(params, along, x, dims[2]) * input->strides[2]) * size,
                   (size_t)(dims[3] * size));
    }
}

static void blend_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_resize_params *params = call->state;
    const tw_view *input = &call->inputs[0], *output = &call->outputs[0];
    const int64_t *dims = input->shape.dims;
    float down = step_of(params, 0, dims[1]), along = step_of(params, 1, dims[2]);
    for (int64_t row = begin; row < end; row++) {
        const float *image = tw_view_floats(input) + row / params->size[0] * input->strides[0];
        float *results = (float *)output->data + tw_view_locate(output, 2, row);
        neighbours ys = around(params, down, row % params->size[0], dims[1]);
        for (int64_t x = 0; x < params->size[1]; x++) {
            neighbours xs = around(params, along, x, dims[2]);
            tw_blend blend = {.count = TW_BLEND_PIXELS,
                              .channels = dims[3],
                              .result = results + x * output->strides[2]};
            for (int i = 0; i < TW_BLEND_PIXELS; i++) {
                blend.pixels[i] =
                    image + ys.at[i / 2] * input->strides[1] + xs.at[i % 2] * input->strides[2];
                blend.weights[i] = ys.weights[i / 2] * xs.weights[i % 2];
            }
            call->kernels->blend(&blend);
        }
    }
}

static const tw_task_def nearest_task = {"resize nearest", pick_rows};
static const tw_task_def bilinear_task = {"resize bilinear", blend_rows};

static bool has_whole_pixels(const tw_view *view, tw_dtype dtype)
{
    return view->dtype == dtype && !tw_view_is_tiled(view) &&
           (view->shape.dims[3] == 1 || view->strides[3] == 1);
}

/* `view` itself if its pixels are runs of `dtype`, or else a temporary whose pixels are. */
static tw_view place_for(tw_schedule *schedule, const tw_view *view, tw_dtype dtype)
{
    if (has_whole_pixels(view, dtype))
        return *view;
    return tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){dtype, view->shape});
}

static void resize_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_resize_params *params = args->params;
    const tw_view *input = &args->inputs[0];
    bool blends = params->mode == TW_RESIZE_BILINEAR;
    tw_dtype dtype = blends || tw_dtype_is_block(input->dtype) ? TW_FLOAT32 : input->dtype;
    tw_view operands[2] = {place_for(schedule, input, dtype)};
    tw_schedule_copy(schedule, input, &operands[0]);
    operands[1] = place_for(schedule, &outputs[0], dtype);
    tw_task task = {
        .def = blends ? &bilinear_task : &nearest_task,
        .items = input->shape.dims[0] * params->size[0],
        .state = params,
        .state_size = sizeof *params,
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
    tw_stage_finish(schedule, &operands[1], &outputs[0]);
}

static tw_status resize_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_resize_params *params = args->params;
    const tw_shape *shape = &args->inputs[0].shape;
    outputs[0] = tw_view_type(&args->inputs[0]);
    if (shape->rank != 4 || shape->dims[1] == 0 || shape->dims[2] == 0)
        return tw_fail(err, TW_ERR_INVALID,
                       "the input is %s, not [N, H, W, C] with at least one pixel",
                       tw_shape_text(shape).text);
    if (params->mode == TW_RESIZE_BILINEAR)
        TW_TRY(tw_op_check_float("input", outputs[0].dtype, err));
    else if (params->align_corners)
        return tw_fail(err, TW_ERR_INVALID, "only the bilinear mode can align corners");
    for (int axis = 0; axis < 2; axis++) {
        double scale = params->scale[axis];
        if (scale != 0 && !(scale >= 0x1p-60 && scale <= 0x1p60))
            return tw_fail(err, TW_ERR_INVALID, "the scale is %g; it must be from 2^-60 to 2^60",
                           scale);
        outputs[0].shape.dims[1 + axis] = params->size[axis];
    }
    return TW_OK;
}

const tw_op_def tw_op_resize = {
    .name = "resize",
    .params_size = sizeof(tw_resize_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = resize_infer,
    .plan = resize_plan,
};
