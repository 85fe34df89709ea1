#include "device/work.h"

#include "base/numbers.h"
#include "ops/images.h"
#include "ops/product/attention.h"

typedef double product_counter(const tw_op_args *args, const tw_shape *result);

static double count_of(const tw_shape *shape)
{
    return (double)tw_shape_count(shape);
}

static double matmul_products(const tw_op_args *args, const tw_shape *result)
{
    return count_of(result) * (double)tw_shape_back(&args->inputs[TW_PRODUCT_INPUT].shape, -1);
}

static double conv_products(const tw_op_args *args, const tw_shape *result)
{
    const int64_t *weight = args->inputs[TW_PRODUCT_WEIGHT].shape.dims;
    return count_of(result) * (double)(weight[1] * weight[2] * weight[3]);
}

/* Each pixel of the input meets every weight once. */
static double transposed_conv_products(const tw_op_args *args, const tw_shape *result)
{
    (void)result;
    const int64_t *input = args->inputs[TW_PRODUCT_INPUT].shape.dims;
    return (double)(input[0] * input[1] * input[2]) *
           count_of(&args->inputs[TW_PRODUCT_WEIGHT].shape);
}

/* Positions that lie in a tensor are taken as zero, and segments as one key each. */
static double attention_products(const tw_op_args *args, const tw_shape *result)
{
    const tw_attention_params *params = args->params;
    const tw_view *inputs = args->inputs;
    const int64_t *queries = inputs[TW_ATTENTION_QUERIES].shape.dims;
    int64_t key_count = inputs[TW_ATTENTION_KEYS].shape.dims[2];
    if (args->input_count > TW_ATTENTION_PAGES && inputs[TW_ATTENTION_PAGES].dtype)
        key_count *= inputs[TW_ATTENTION_PAGES].shape.dims[1];
    if (args->input_count > TW_ATTENTION_SEGMENTS && inputs[TW_ATTENTION_SEGMENTS].dtype)
        key_count = 1;
    double seen = 0;
    for (int64_t i = 0; i < queries[2]; i++) {
        int64_t position = params->first_position + i;
        int64_t first = tw_max(0, position - params->reach_back);
        int64_t end = tw_min(key_count, position + params->reach_ahead + 1);
        seen += (double)tw_max(0, end - first);
    }
    return (double)(queries[0] * queries[1]) * seen * (double)(queries[3] + result->dims[3]);
}

static const struct {
    const tw_op_def *op;
    product_counter *products;
    int whole_inputs; /* how many of the first are read whole */
} primitives[] = {
    {&tw_op_streamed_matmul, matmul_products, 2},
    {&tw_op_matmul, matmul_products, 2},
    {&tw_op_conv2d, conv_products, 2},
    {&tw_op_conv_transpose2d, transposed_conv_products, 2},
    {&tw_op_attention, attention_products, 1},
    {&tw_op_reduce, NULL, 1},
    {&tw_op_pool2d, NULL, 1},
    {&tw_op_adaptive_pool2d, NULL, 1},
};

void tw_work_add(tw_work *work, const tw_op_def *op, const tw_op_args *args, const tw_shape *result)
{
    for (size_t i = 0; i < TW_COUNT_OF(primitives); i++) {
        if (primitives[i].op != op)
            continue;
        if (primitives[i].products)
            work->flops += 2 * primitives[i].products(args, result);
        for (int k = 0; k < primitives[i].whole_inputs; k++)
            work->values_read = tw_max(work->values_read, tw_shape_count(&args->inputs[k].shape));
    }
}
