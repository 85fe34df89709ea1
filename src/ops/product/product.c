#include "ops/product/product.h"

#include <math.h>

#include "base/error.h"
#include "base/numbers.h"

enum {
    LONG_ROW = 256,
};

static tw_view optional_input(const tw_op_args *args, int index)
{
    return index < args->input_count ? args->inputs[index] : (tw_view){0};
}

static tw_status infer(const tw_op_args *args, const tw_shape *shape, bool reads_residual,
                       tw_type *out_type, tw_error *err)
{
    static const char *const roles[] = {"input", "weight", "bias", "residual"};
    const tw_epilogue *epilogue = args->params;
    for (int i = 0; i < args->input_count; i++)
        if (tw_view_is_present(&args->inputs[i]) && !(reads_residual && i == TW_PRODUCT_RESIDUAL))
            TW_TRY(tw_op_check_float(roles[i], args->inputs[i].dtype, err));
    TW_TRY(tw_op_check_float("result", (tw_dtype)epilogue->dtype, err));
    if (epilogue->weight_format)
        TW_TRY(tw_op_check_float("weight format", (tw_dtype)epilogue->weight_format, err));

    tw_view bias = optional_input(args, TW_PRODUCT_BIAS),
            residual = optional_input(args, TW_PRODUCT_RESIDUAL);
    int64_t channels = tw_shape_back(shape, -1);
    if (tw_view_is_present(&bias) &&
        (tw_shape_count(&bias.shape) != channels || tw_shape_back(&bias.shape, -1) != channels))
        return tw_fail(err, TW_ERR_INVALID, "the bias is %s, but there are %lld output channels",
                       tw_shape_text(&bias.shape).text, (long long)channels);
    if (tw_view_is_present(&residual) && !tw_shape_equal(&residual.shape, shape))
        return tw_fail(err, TW_ERR_INVALID, "the residual is %s, but the result is %s",
                       tw_shape_text(&residual.shape).text, tw_shape_text(shape).text);
    const tw_expr *activation = &epilogue->activation;
    if (activation->step_count &&
        (activation->input_count != 1 + reads_residual || activation->on_ints))
        return tw_fail(err, TW_ERR_INVALID, "an activation takes one float");
    *out_type = (tw_type){(tw_dtype)epilogue->dtype, *shape};
    return tw_expr_check(activation, err);
}

tw_status tw_product_infer(const tw_op_args *args, const tw_shape *shape, tw_type *out_type,
                           tw_error *err)
{
    return infer(args, shape, false, out_type, err);
}

tw_status tw_matmul_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_epilogue *epilogue = args->params;
    tw_view residual = optional_input(args, TW_PRODUCT_RESIDUAL);
    tw_shape shape;
    TW_TRY(tw_matmul_shape(args, &shape, err));
    return infer(args, &shape,
                 epilogue->activation.input_count == 2 && tw_view_is_present(&residual), outputs,
                 err);
}

void tw_product_stage_ends(tw_schedule *schedule, const tw_op_args *args, const tw_view *output,
                           tw_shape shape, tw_view operands[TW_PRODUCT_OPERANDS])
{
    tw_view bias = optional_input(args, TW_PRODUCT_BIAS),
            residual = optional_input(args, TW_PRODUCT_RESIDUAL);
    operands[TW_PRODUCT_BIAS] =
        tw_stage_input(schedule, &bias, TW_SHAPE(tw_shape_count(&bias.shape)));
    /* The evaluator reads any format. */
    bool is_evaluated = ((const tw_epilogue *)args->params)->activation.input_count == 2;
    operands[TW_PRODUCT_RESIDUAL] = is_evaluated ? tw_stage_reshape(schedule, &residual, shape)
                                                 : tw_stage_input(schedule, &residual, shape);
    operands[TW_PRODUCT_RESULT] = tw_stage_output(schedule, output, shape);
}

tw_finish tw_finish_of(const tw_expr *activation)
{
    tw_finish finish = {-INFINITY, INFINITY};
    if (activation->input_count == 2 || !tw_expr_is_clamp(activation, &finish.low, &finish.high))
        finish.rest = *activation;
    return finish;
}

static tw_block part_of(tw_block block, int64_t row, int64_t rows, int64_t column, int64_t columns)
{
    return (tw_block){block.at + row * block.row_step + column * block.step, rows, block.row_step,
                      columns, block.step};
}

void tw_finish_block(const tw_evaluator *evaluator, const tw_view *sums, tw_block block,
                     const tw_view *residual, tw_block other)
{
    bool reads_residual = evaluator->expr->input_count == 2;
    const tw_view views[] = {*sums, reads_residual ? *residual : *sums, *sums};
    int64_t width = tw_min(block.columns, TW_BLOCK_VALUES);
    /* A single row is computed where it lies; several are gathered first. */
    int64_t height = width >= LONG_ROW ? 1 : TW_BLOCK_VALUES / width;
    for (int64_t row = 0; row < block.rows; row += height) {
        for (int64_t column = 0; column < block.columns; column += width) {
            int64_t rows = tw_min(height, block.rows - row),
                    columns = tw_min(width, block.columns - column);
            tw_block part = part_of(block, row, rows, column, columns);
            tw_block second = reads_residual ? part_of(other, row, rows, column, columns) : part;
            tw_evaluator_run(evaluator, views, (tw_block[]){part, second, part});
        }
    }
}

tw_sums tw_finish_sums(const tw_finish *finish, const tw_task_call *call, int64_t bias_at,
                       int64_t residual_at, int64_t result_at, int axis)
{
    const tw_view *bias = &call->inputs[TW_PRODUCT_BIAS],
                  *residual = &call->inputs[TW_PRODUCT_RESIDUAL];
    return (tw_sums){
        .bias = tw_view_is_present(bias) ? tw_view_floats(bias) + bias_at : NULL,
        .addend = tw_view_is_present(residual) && !tw_finish_reads_residual(finish)
                      ? tw_view_floats(residual) + residual_at
                      : NULL,
        .result = tw_view_floats(&call->outputs[0]) + result_at,
        .addend_step = residual->strides[axis],
        .result_step = call->outputs[0].strides[axis],
        .low = finish->low,
        .high = finish->high,
    };
}

/* Copies `panels` panels of `columns` columns each, from column `first` on. */
static void pack_some(tw_schedule *schedule, const tw_view *weights, const tw_view *packed,
                      int64_t first, int64_t panels, int64_t columns, int64_t padded_columns)
{
    const int64_t *dims = weights->shape.dims;
    int64_t depth = dims[2] * dims[3] * dims[4];
    tw_view from = tw_view_slice(weights, 1, first, panels * columns, 1);
    from = tw_split_axes(&from, TW_SHAPE(dims[0], panels, columns, dims[2], dims[3], dims[4]));
    from = tw_view_permute(&from, (int64_t[]){0, 1, 3, 4, 5, 2});
    tw_view to = tw_view_slice(packed, 1, first * depth, panels * padded_columns * depth, 1);
    to = tw_split_axes(&to, TW_SHAPE(dims[0], panels, dims[2], dims[3], dims[4], padded_columns));
    to = tw_view_slice(&to, 5, 0, columns, 1);
    tw_schedule_copy(schedule, &from, &to);
}

tw_view tw_pack_panels(tw_schedule *schedule, const tw_view *weights, int64_t width, int64_t unit)
{
    const int64_t *dims = weights->shape.dims;
    int64_t whole = dims[1] / width, rest = dims[1] % width;
    tw_view packed = tw_schedule_floats(
        schedule, TW_SHAPE(dims[0], tw_round_up(dims[1], unit) * dims[2] * dims[3] * dims[4]));
    pack_some(schedule, weights, &packed, 0, whole, width, width);
    pack_some(schedule, weights, &packed, whole * width, 1, rest, tw_round_up(rest, unit));
    return packed;
}

tw_view tw_geometry_of(const tw_view *view, int64_t rank)
{
    tw_view geometry = {.shape.rank = rank};
    for (int64_t i = 0; i < rank; i++) {
        geometry.shape.dims[i] = view->shape.dims[i];
        geometry.strides[i] = view->strides[i];
    }
    return geometry;
}
