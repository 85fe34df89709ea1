/* An item is some columns of one group. The rows after the last group count as one more. */
#include "ops/product/grouped.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/product/chunks.h"
#include "ops/staging.h"

enum {
    ROWS,
    WEIGHTS,
    ENDS,
    INPUT_COUNT
};
enum {
    CHUNK = 256,
    FEW_ROWS = 12
};

static void multiply_block(const tw_task_call *call, int64_t group, tw_region area)
{
    const tw_view *input = &call->inputs[ROWS], *weights = &call->inputs[WEIGHTS];
    int64_t depth = input->shape.dims[1], step = call->outputs[0].strides[0];
    float *result = tw_view_floats(&call->outputs[0]) + area.row * step + area.column;
    if (group == weights->shape.dims[0] || depth == 0) {
        for (int64_t row = 0; row < area.rows; row++)
            memset(result + row * step, 0, (size_t)area.columns * sizeof(float));
        return;
    }
    bool as_dots = area.rows <= FEW_ROWS && weights->dtype == TW_FLOAT32 &&
                   !tw_view_is_tiled(weights) && weights->strides[1] == 1;
    tw_chunk chunk = {
        .kernels = call->kernels,
        .rows = area.rows,
        .weight = weights,
        .matrix = group,
        .column = area.column,
        .columns = area.columns,
        .sums = {.result = result,
                 .addend_step = step,
                 .result_step = step,
                 .low = -INFINITY,
                 .high = INFINITY},
        .panel = call->scratch,
    };
    for (; chunk.start < depth; chunk.start += chunk.length) {
        chunk.length = as_dots ? depth : tw_min(CHUNK, depth - chunk.start);
        chunk.input = (tw_floats){
            tw_view_floats(input) + area.row * input->strides[0] + chunk.start, input->strides[0]};
        (as_dots ? tw_multiply_as_dots : tw_multiply_unpacking)(&chunk);
        chunk.sums.addend = result;
    }
}

static void multiply_groups(const tw_task_call *call, int64_t begin, int64_t end)
{
    const int64_t *ends = call->inputs[ENDS].data, *dims = call->outputs[0].shape.dims;
    int64_t groups = call->inputs[ENDS].shape.dims[0], across = tw_div_up(dims[1], TW_CHUNK_UNIT);
    for (int64_t group = 0; group < groups; group++) {
        if (ends[group] < (group ? ends[group - 1] : 0) || ends[group] > dims[0]) {
            atomic_store(call->failure, "the ends of the groups fall, or pass the last row");
            return;
        }
    }
    for (int64_t item = begin; item < end; item++) {
        int64_t group = item / across, column = item % across * TW_CHUNK_UNIT;
        int64_t last = group < groups ? ends[group] : dims[0];
        for (int64_t row = group ? ends[group - 1] : 0; row < last; row += TW_PANEL_MAX_ROWS)
            multiply_block(call, group,
                           (tw_region){row, tw_min(TW_PANEL_MAX_ROWS, last - row), column,
                                       tw_min(TW_CHUNK_UNIT, dims[1] - column)});
    }
}

static const tw_task_def grouped_task = {"grouped matmul", multiply_groups,
                                         .flushes_denormals = true};

static void grouped_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_view *inputs = args->inputs;
    const tw_shape *shape = &outputs[0].shape;
    tw_view operands[INPUT_COUNT + 1] = {
        [ROWS] = tw_stage_input(schedule, &inputs[ROWS], inputs[ROWS].shape),
        [WEIGHTS] = inputs[WEIGHTS],
        [ENDS] = tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY,
                                    (tw_type){TW_INT64, inputs[ENDS].shape}),
        [INPUT_COUNT] = tw_stage_output(schedule, outputs, *shape),
    };
    tw_schedule_copy(schedule, &inputs[ENDS], &operands[ENDS]);
    tw_task task = {
        .def = &grouped_task,
        .items = (inputs[ENDS].shape.dims[0] + 1) * tw_div_up(shape->dims[1], TW_CHUNK_UNIT),
        .scratch_bytes = sizeof(float) * CHUNK * TW_CHUNK_UNIT,
        .operands = operands,
        .input_count = INPUT_COUNT,
        .output_count = 1,
        .flops = 2.0 * (double)tw_shape_count(shape) * (double)inputs[ROWS].shape.dims[1],
    };
    tw_schedule_add(schedule, &task);
    tw_stage_finish(schedule, &operands[INPUT_COUNT], outputs);
}

static tw_status grouped_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_view *inputs = args->inputs;
    const tw_shape *rows = &inputs[ROWS].shape, *weights = &inputs[WEIGHTS].shape,
                   *ends = &inputs[ENDS].shape;
    TW_TRY(tw_op_check_float("input", inputs[ROWS].dtype, err));
    TW_TRY(tw_op_check_float("weight", inputs[WEIGHTS].dtype, err));
    if (rows->rank != 2 || weights->rank != 3 || ends->rank != 1 ||
        rows->dims[1] != weights->dims[1] || ends->dims[0] != weights->dims[0] ||
        ends->dims[0] == 0 || tw_dtype_is_float(inputs[ENDS].dtype))
        return tw_fail(
            err, TW_ERR_INVALID, "it takes [M, K], [G, K, N] and G integers, not %s, %s and %s",
            tw_shape_text(rows).text, tw_shape_text(weights).text, tw_shape_text(ends).text);
    outputs[0] = (tw_type){inputs[ROWS].dtype, TW_SHAPE(rows->dims[0], weights->dims[2])};
    return TW_OK;
}

const tw_op_def tw_op_grouped_matmul = {
    .name = "grouped_matmul",
    .min_inputs = INPUT_COUNT,
    .max_inputs = INPUT_COUNT,
    .output_count = 1,
    .infer = grouped_infer,
    .plan = grouped_plan,
};
