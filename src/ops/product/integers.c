/* An item is a stretch of one row of the result. */
#include "ops/product/integers.h"

#include "base/error.h"
#include "base/numbers.h"
#include "ops/product/product.h"

enum {
    STRETCH = 256,
};

/* Reads `count` values of row `row`, which is counted through the whole batch. */
static const uint64_t *read_row(const tw_view *view, int64_t row, int64_t first, int64_t count,
                                uint64_t *buffer)
{
    int64_t last = view->shape.rank - 1, step = view->strides[last];
    tw_block block = {tw_view_locate(view, last, row) + first * step, 1, 0, count, step};
    return tw_block_read(view, &block, TW_INTS, buffer);
}

static void multiply_stretches(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_view *left = &call->inputs[0], *right = &call->inputs[1], *result = &call->outputs[0];
    int64_t last = result->shape.rank - 1, step = result->strides[last];
    int64_t height = result->shape.dims[last - 1], width = result->shape.dims[last];
    int64_t depth = left->shape.dims[last], across = tw_div_up(width, STRETCH);
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / across, column = item % across * STRETCH;
        int64_t columns = tw_min(STRETCH, width - column);
        uint64_t sums[STRETCH] = {0}, left_buffer[STRETCH], right_buffer[STRETCH];
        for (int64_t start = 0; start < depth; start += STRETCH) {
            int64_t length = tw_min(STRETCH, depth - start);
            const uint64_t *factors = read_row(left, row, start, length, left_buffer);
            for (int64_t k = 0; k < length; k++) {
                const uint64_t *values = read_row(right, row / height * depth + start + k, column,
                                                  columns, right_buffer);
                for (int64_t i = 0; i < columns; i++)
                    sums[i] += factors[k] * values[i];
            }
        }
        tw_block block = {tw_view_locate(result, last, row) + column * step, 1, 0, columns, step};
        tw_block_write(result, &block, TW_INTS, sums);
    }
}

static const tw_task_def integer_task = {"integer matmul", multiply_stretches};

static tw_status integer_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    tw_dtype result = (tw_dtype)((const tw_integer_matmul_params *)args->params)->dtype;
    tw_dtype dtypes[] = {args->inputs[0].dtype, args->inputs[1].dtype, result};
    for (size_t i = 0; i < TW_COUNT_OF(dtypes); i++)
        if (!tw_dtype_is_valid(dtypes[i]) || tw_dtype_is_float(dtypes[i]) || dtypes[i] == TW_BOOL)
            return tw_fail(err, TW_ERR_INVALID, "takes only integers, not %s",
                           tw_dtype_name(dtypes[i]));
    outputs[0].dtype = result;
    return tw_matmul_shape(args, &outputs[0].shape, err);
}

static void integer_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_shape *shape = &outputs[0].shape;
    int64_t width = tw_shape_back(shape, -1);
    tw_view operands[] = {tw_across_batch(&args->inputs[0], shape),
                          tw_across_batch(&args->inputs[1], shape), outputs[0]};
    tw_task task = {
        .def = &integer_task,
        .items = tw_shape_count(shape) / width * tw_div_up(width, STRETCH),
        .operands = operands,
        .input_count = 2,
        .output_count = 1,
        .flops =
            2.0 * (double)tw_shape_count(shape) * (double)tw_shape_back(&args->inputs[0].shape, -1),
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_integer_matmul = {
    .name = "integer matmul",
    .params_size = sizeof(tw_integer_matmul_params),
    .min_inputs = 2,
    .max_inputs = 2,
    .output_count = 1,
    .infer = integer_infer,
    .plan = integer_plan,
};
