#include "ops/rotate_pairs.h"

#include "base/error.h"
#include "base/numbers.h"
#include "ops/schedule.h"
#include "tensor/block.h"

/* An item is a band of rows, taken in squares, so that tiles are read whole. */
#define SIDE ((int64_t)32)

static tw_block square_of(const tw_view *view, int64_t band, int64_t column)
{
    int64_t rank = view->shape.rank, height = view->shape.dims[rank - 2];
    int64_t bands = tw_div_up(height, SIDE), row = band % bands * SIDE;
    const int64_t *steps = &view->strides[rank - 2];
    return (tw_block){tw_view_locate(view, rank - 2, band / bands) + row * steps[0] +
                          column * steps[1],
                      tw_min(SIDE, height - row), steps[0],
                      tw_min(SIDE, view->shape.dims[rank - 1] - column), steps[1]};
}

static void rotate_bands(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_view *input = &call->inputs[0], *output = &call->outputs[0];
    for (int64_t band = begin; band < end; band++) {
        for (int64_t column = 0; column < tw_shape_back(&input->shape, -1); column += SIDE) {
            tw_block from = square_of(input, band, column), to = square_of(output, band, column);
            const float *x = tw_block_read(input, &from, TW_FLOATS, call->scratch);
            float *y = tw_block_target(output, &to, TW_FLOATS, call->scratch);
            for (int64_t i = 0; i < to.rows * to.columns; i += 2) {
                float real = x[i];
                y[i] = -x[i + 1];
                y[i + 1] = real;
            }
            tw_block_write(output, &to, TW_FLOATS, y);
        }
    }
}

static const tw_task_def rotate_pairs_task = {"rotate_pairs", rotate_bands};

static tw_status rotate_pairs_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_rotate_pairs_params *params = args->params;
    const tw_shape *shape = &args->inputs[0].shape;
    TW_TRY(tw_op_check_float("input", args->inputs[0].dtype, err));
    if (tw_shape_back(shape, -1) % 2 != 0)
        return tw_fail(err, TW_ERR_INVALID, "the last dimension of %s must be even",
                       tw_shape_text(shape).text);
    outputs[0] = (tw_type){(tw_dtype)params->dtype, *shape};
    return TW_OK;
}

static void rotate_pairs_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_shape shape = tw_shape_with_rank(&outputs[0].shape, tw_max(outputs[0].shape.rank, 2));
    int64_t height = tw_shape_back(&shape, -2), width = tw_shape_back(&shape, -1);
    tw_task task = {
        .def = &rotate_pairs_task,
        .items = tw_shape_count(&shape) / width / height * tw_div_up(height, SIDE),
        .state = args->params,
        .state_size = sizeof(tw_rotate_pairs_params),
        .scratch_bytes = SIDE * SIDE * sizeof(float),
        .operands = (tw_view[]){tw_view_broadcast(&args->inputs[0], &shape),
                                tw_view_broadcast(&outputs[0], &shape)},
        .input_count = 1,
        .output_count = 1,
        .overwritable = 1,
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_rotate_pairs = {
    .name = "rotate_pairs",
    .params_size = sizeof(tw_rotate_pairs_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .writes_in_order = true,
    .infer = rotate_pairs_infer,
    .plan = rotate_pairs_plan,
};
