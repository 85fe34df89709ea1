/* The gradients of pools. */
#include <stdatomic.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/pool.h"
#include "ops/staging.h"

/* Indices may point anywhere in their image, so only images and channels can be shared out. */
#define CHANNELS_PER_ITEM 64

static void clear_pixels(float *first, int64_t pixels, int64_t step, int64_t channels)
{
    if (step == channels)
        memset(first, 0, (size_t)(pixels * channels) * sizeof(float));
    else
        for (int64_t i = 0; i < pixels; i++)
            memset(first + i * step, 0, (size_t)channels * sizeof(float));
}

static tw_status infer_images(const tw_view *gradient, const int64_t image[2], tw_type *out_type,
                              tw_error *err)
{
    TW_TRY(tw_op_check_float("gradient", gradient->dtype, err));
    const int64_t *dims = gradient->shape.dims;
    if (gradient->shape.rank != 4)
        return tw_fail(err, TW_ERR_INVALID, "the gradient is %s, not [N, H, W, C]",
                       tw_shape_text(&gradient->shape).text);
    *out_type = (tw_type){gradient->dtype, TW_SHAPE(dims[0], image[0], image[1], dims[3])};
    return tw_shape_check(&out_type->shape, err);
}

/* Adds a row of the gradient to one row of the pixels under its windows. */
static void spread_row(const tw_task_call *call, const float *gradients, int64_t height_weight,
                       float *pixels)
{
    const tw_pooling *pooling = call->state;
    const tw_view *gradient = &call->inputs[0], *result = &call->outputs[0];
    int64_t width = gradient->shape.dims[2], divisor = pooling->params.divisor;
    tw_blend blend = {.weights = {1}, .count = 2, .channels = result->shape.dims[3]};
    for (int64_t x = 0; x < width; x++) {
        tw_pool_extent along = tw_pool_extent_of(pooling, 1, x, result->shape.dims[2], width);
        blend.pixels[1] = gradients + x * gradient->strides[2];
        blend.weights[1] = 1 / (float)(divisor ? divisor : height_weight * along.weight);
        for (int64_t i = 0; i < along.count; i++) {
            blend.pixels[0] = blend.result = pixels + (along.position + i) * result->strides[2];
            call->kernels->blend(&blend);
        }
    }
}

static void spread_averages(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_pooling *pooling = call->state;
    const tw_window *window = &pooling->params.window;
    const tw_view *gradient = &call->inputs[0], *result = &call->outputs[0];
    const int64_t *dims = result->shape.dims, windows = gradient->shape.dims[1];
    for (int64_t row = begin; row < end; row++) {
        int64_t y = row % dims[1];
        float *pixels = (float *)result->data + tw_view_locate(result, 2, row);
        clear_pixels(pixels, dims[2], result->strides[2], dims[3]);
        /* No earlier window reaches this row. */
        int64_t first =
            pooling->is_adaptive
                ? y * windows / dims[1]
                : tw_max(y + window->pad_before[0] - window->size[0], 0) / window->stride[0];
        for (int64_t index = first; index < windows; index++) {
            tw_pool_extent down = tw_pool_extent_of(pooling, 0, index, dims[1], windows);
            if (down.position > y)
                break;
            if (y < down.position + down.count)
                spread_row(call,
                           tw_view_floats(gradient) + row / dims[1] * gradient->strides[0] +
                               index * gradient->strides[1],
                           down.weight, pixels);
        }
    }
}

static const tw_task_def average_task = {"average pool gradient", spread_averages};

static tw_status average_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_average_pool_gradient_params *params = args->params;
    const tw_shape *shape = &args->inputs[0].shape;
    TW_TRY(infer_images(&args->inputs[0], params->image, &outputs[0], err));
    if (!params->pooling.params.average)
        return tw_fail(err, TW_ERR_INVALID, "the pool is not an average");
    tw_view images = tw_view_dense(NULL, outputs[0]);
    tw_adaptive_pool2d_params adaptive = {{shape->dims[1], shape->dims[2]}, true};
    tw_type pooled;
    TW_TRY(
        params->pooling.is_adaptive
            ? tw_op_adaptive_pool2d.infer(&(tw_op_args){&adaptive, &images, 1}, &pooled, err)
            : tw_op_pool2d.infer(&(tw_op_args){&params->pooling.params, &images, 1}, &pooled, err));
    if (!tw_shape_equal(&pooled.shape, shape))
        return tw_fail(err, TW_ERR_INVALID, "the gradient is %s, but the pool gives %s",
                       tw_shape_text(shape).text, tw_shape_text(&pooled.shape).text);
    return TW_OK;
}

static void average_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_shape *shape = &outputs[0].shape;
    tw_view operands[2] = {tw_stage_input(schedule, &args->inputs[0], args->inputs[0].shape)};
    operands[1] = tw_stage_output(schedule, &outputs[0], *shape);
    tw_task task = {
        .def = &average_task,
        .items = shape->dims[0] * shape->dims[1],
        .state = &((const tw_average_pool_gradient_params *)args->params)->pooling,
        .state_size = sizeof(tw_pooling),
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
    tw_stage_finish(schedule, &operands[1], &outputs[0]);
}

const tw_op_def tw_op_average_pool_gradient = {
    .name = "average_pool_gradient",
    .params_size = sizeof(tw_average_pool_gradient_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = average_infer,
    .plan = average_plan,
};

/* The operands are [N, pixels, C]. */
static void scatter_maxima(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_view *gradient = &call->inputs[0], *places = &call->inputs[1];
    const tw_view *result = &call->outputs[0];
    int64_t pixels = result->shape.dims[1], step = result->strides[1];
    int64_t chunks = tw_div_up(result->shape.dims[2], CHANNELS_PER_ITEM);
    for (int64_t item = begin; item < end; item++) {
        int64_t image = item / chunks, first = item % chunks * CHANNELS_PER_ITEM;
        int64_t channels = tw_min(CHANNELS_PER_ITEM, result->shape.dims[2] - first);
        float *sums = tw_view_floats(result) + image * result->strides[0] + first;
        clear_pixels(sums, pixels, step, channels);
        for (int64_t i = 0; i < gradient->shape.dims[1]; i++) {
            const float *values = tw_view_floats(gradient) + image * gradient->strides[0] +
                                  i * gradient->strides[1] + first;
            const int64_t *indices = (const int64_t *)places->data + places->offset +
                                     image * places->strides[0] + i * places->strides[1] + first;
            for (int64_t c = 0; c < channels; c++) {
                if ((uint64_t)indices[c] >= (uint64_t)pixels) {
                    atomic_store(call->failure, "the index of a maximum is outside its image");
                    return;
                }
                sums[indices[c] * step + c] += values[c];
            }
        }
    }
}

static const tw_task_def maximum_task = {"max pool gradient", scatter_maxima};

static tw_status maximum_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_max_pool_gradient_params *params = args->params;
    tw_type indices = tw_view_type(&args->inputs[1]);
    if (tw_dtype_is_float(indices.dtype) || !tw_shape_equal(&indices.shape, &args->inputs[0].shape))
        return tw_fail(err, TW_ERR_INVALID, "the indices are %s, not integers of %s",
                       tw_type_text(&indices).text, tw_shape_text(&args->inputs[0].shape).text);
    return infer_images(&args->inputs[0], params->image, &outputs[0], err);
}

static tw_shape flat_images(const tw_view *images)
{
    const int64_t *dims = images->shape.dims;
    return TW_SHAPE(dims[0], dims[1] * dims[2], dims[3]);
}

static void maximum_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_shape shape = flat_images(&args->inputs[0]);
    if (shape.dims[1] == 0) {
        tw_schedule_fill(schedule, (tw_scalar){0}, &outputs[0]);
        return;
    }
    tw_view indices = args->inputs[1];
    if (indices.dtype != TW_INT64 || !tw_view_is_dense(&indices)) {
        indices =
            tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){TW_INT64, indices.shape});
        tw_schedule_copy(schedule, &args->inputs[1], &indices);
    }
    tw_view operands[3] = {tw_stage_input(schedule, &args->inputs[0], shape),
                           tw_split_axes(&indices, shape)};
    operands[2] = tw_stage_output(schedule, &outputs[0], flat_images(&outputs[0]));
    tw_task task = {
        .def = &maximum_task,
        .items = shape.dims[0] * tw_div_up(shape.dims[2], CHANNELS_PER_ITEM),
        .operands = operands,
        .input_count = 2,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
    tw_stage_finish(schedule, &operands[2], &outputs[0]);
}

const tw_op_def tw_op_max_pool_gradient = {
    .name = "max_pool_gradient",
    .params_size = sizeof(tw_max_pool_gradient_params),
    .min_inputs = 2,
    .max_inputs = 2,
    .output_count = 1,
    .infer = maximum_infer,
    .plan = maximum_plan,
};
