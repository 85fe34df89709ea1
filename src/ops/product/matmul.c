#include "base/error.h"
#include "base/numbers.h"
#include "ops/product/product.h"

static const tw_task_def matmul_task = {"matmul", tw_gemm_run, .flushes_denormals = true,
                                        .merges = true};

static tw_shape batch_of(const tw_shape *shape)
{
    return tw_geometry_of(&(tw_view){.shape = *shape}, shape->rank - 2).shape;
}

tw_view tw_across_batch(const tw_view *view, const tw_shape *result)
{
    tw_shape shape = *result;
    for (int64_t back = 1; back <= 2; back++)
        shape.dims[shape.rank - back] = tw_shape_back(&view->shape, -back);
    return tw_view_broadcast(view, &shape);
}

tw_status tw_matmul_shape(const tw_op_args *args, tw_shape *out_shape, tw_error *err)
{
    const tw_shape *left = &args->inputs[TW_PRODUCT_INPUT].shape,
                   *right = &args->inputs[TW_PRODUCT_WEIGHT].shape;
    if (left->rank < 2 || right->rank < 2 || tw_shape_back(left, -1) != tw_shape_back(right, -2))
        return tw_fail(err, TW_ERR_INVALID, "%s and %s are not [..., M, K] and [..., K, N]",
                       tw_shape_text(left).text, tw_shape_text(right).text);
    tw_shape shape = batch_of(left), right_batch = batch_of(right);
    if (!tw_shape_broadcast(&shape, &right_batch, &shape))
        return tw_fail(err, TW_ERR_INVALID, "the leading axes of %s and %s do not broadcast",
                       tw_shape_text(left).text, tw_shape_text(right).text);
    shape.dims[shape.rank++] = tw_shape_back(left, -2);
    shape.dims[shape.rank++] = tw_shape_back(right, -1);
    *out_shape = shape;
    return TW_OK;
}

tw_view tw_distinct_matrices(const tw_view *view)
{
    tw_view distinct = *view;
    for (int64_t axis = 0; axis < view->shape.rank - 2; axis++) {
        if (view->strides[axis] == 0 || view->shape.dims[axis] == 1) {
            distinct.shape.dims[axis] = 1;
            distinct.strides[axis] = 0;
        }
    }
    return distinct;
}

void tw_schedule_packed_matmul(tw_schedule *schedule, const tw_op_args *args, const tw_view *output)
{
    tw_view distinct = tw_distinct_matrices(&args->inputs[TW_PRODUCT_WEIGHT]);
    const tw_view *left = &args->inputs[TW_PRODUCT_INPUT], *right = &distinct;
    int64_t depth = tw_shape_back(&left->shape, -1), columns = tw_shape_back(&right->shape, -1);
    tw_shape batch = batch_of(&output->shape), right_batch = batch_of(&right->shape);
    int64_t matrices = tw_shape_count(&right_batch);

    tw_view operands[TW_PRODUCT_OPERANDS] = {tw_stage_input(schedule, left, left->shape)};
    tw_view weights = tw_stage_reshape(schedule, right, TW_SHAPE(matrices, 1, 1, depth, columns));
    weights = tw_view_permute(&weights, (int64_t[]){0, 4, 1, 2, 3});
    operands[TW_PRODUCT_WEIGHT] = tw_pack_for_gemm(schedule, &weights);
    operands[TW_PRODUCT_INPUT] = tw_across_batch(&operands[TW_PRODUCT_INPUT], &output->shape);
    int64_t row_axis = output->shape.rank - 2;

    tw_gemm gemm = {
        .depth = {.outer = 1, .inner = 1, .length = depth},
        .finish = tw_finish_of(&((const tw_epilogue *)args->params)->activation),
    };
    /* With one matrix of weights, the whole batch is rows of a single product. */
    gemm.row_starts = tw_geometry_of(&operands[TW_PRODUCT_INPUT], row_axis + 1);
    if (matrices > 1) {
        gemm.row_starts = (tw_view){.shape = TW_SHAPE(output->shape.dims[row_axis]),
                                    .strides = {gemm.row_starts.strides[row_axis]}};
        tw_view numbers = tw_view_dense(NULL, (tw_type){.shape = right_batch});
        gemm.group_starts = tw_geometry_of(&operands[TW_PRODUCT_INPUT], row_axis);
        gemm.weight_groups = tw_view_broadcast(&numbers, &batch);
    }
    tw_shape shape = TW_SHAPE(tw_shape_count(&gemm.group_starts.shape),
                              tw_shape_count(&gemm.row_starts.shape), columns);
    tw_product_stage_ends(schedule, args, output, shape, operands);
    tw_schedule_gemm(schedule, &matmul_task, &gemm, operands);
    tw_stage_finish(schedule, &operands[TW_PRODUCT_RESULT], output);
}

static void matmul_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    if (((const tw_epilogue *)args->params)->weight_format == TW_FLOAT32)
        tw_schedule_packed_matmul(schedule, args, outputs);
    else
        tw_schedule_streamed_matmul(schedule, args, outputs);
}

static int64_t matmul_weight_channel_axis(int64_t weight_rank)
{
    return weight_rank - 1;
}

const tw_op_def tw_op_matmul = {
    .name = "matmul",
    .params_size = sizeof(tw_epilogue),
    .min_inputs = 2,
    .max_inputs = TW_PRODUCT_INPUT_COUNT,
    .output_count = 1,
    .infer = tw_matmul_infer,
    .plan = matmul_plan,
    .weight_channel_axis = matmul_weight_channel_axis,
};
