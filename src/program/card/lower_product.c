/* The lowering of matrix products. */
#include "program/card/builder.h"

tw_dtype tw_card_weight_dtype(const tw_node *product, tw_dtype dtype)
{
    tw_dtype format = (tw_dtype)((const tw_epilogue *)product->params)->weight_format;
    return tw_dtype_is_block(format) ? format : dtype;
}

/* [1, batch, rows, columns], with the batch of `result`. */
static tw_card_slot get_batched(tw_card_builder *builder, tw_value value, tw_dtype dtype,
                                const tw_shape *result)
{
    tw_shape shape = tw_card_type(builder, value).shape, wide = *result;
    shape = tw_shape_with_rank(&shape, result->rank);
    int64_t rows = wide.dims[wide.rank - 2] = tw_shape_back(&shape, -2);
    int64_t columns = wide.dims[wide.rank - 1] = tw_shape_back(&shape, -1);
    tw_shape batched = TW_SHAPE(1, 1, rows, columns);
    for (int64_t axis = 0; axis < wide.rank - 2; axis++)
        batched.dims[1] *= wide.dims[axis];
    if (tw_shape_equal(&shape, &wide))
        return tw_card_get(builder, value, dtype, &batched, TW_TILED);
    tw_card_slot slot = tw_card_get(builder, value, dtype, &shape, TW_TILED);
    return tw_card_convert(builder, tw_card_broadcast(builder, slot, &wide), dtype, &batched,
                           TW_TILED);
}

tw_card_slot tw_lower_matmul(tw_card_builder *builder, const tw_node *node)
{
    const tw_epilogue *epilogue = node->params;
    const tw_value *inputs = node->inputs;
    if (epilogue->activation.step_count > 0 || inputs[TW_PRODUCT_RESIDUAL] != TW_NO_VALUE)
        return tw_card_give_up(builder, "the card plan does not take a fused matmul");
    tw_type result = tw_card_type(builder, node->output);
    tw_dtype dtype = tw_card_dtype(result.dtype);
    tw_dtype weight_dtype = tw_card_weight_dtype(node, dtype);
    tw_shape weight = tw_card_type(builder, inputs[TW_PRODUCT_WEIGHT]).shape;
    int64_t depth = tw_shape_back(&weight, -2), columns = tw_shape_back(&weight, -1);
    bool is_batched = tw_shape_count(&weight) != depth * columns;
    tw_card_slot a, b, bias = 0;
    if (is_batched) {
        a = get_batched(builder, inputs[TW_PRODUCT_INPUT], dtype, &result.shape);
        b = get_batched(builder, inputs[TW_PRODUCT_WEIGHT], weight_dtype, &result.shape);
    } else {
        tw_shape rows = TW_SHAPE(1, 1, tw_shape_count(&result.shape) / columns, depth);
        a = tw_card_get(builder, inputs[TW_PRODUCT_INPUT], dtype, &rows, TW_TILED);
        b = tw_card_get(builder, inputs[TW_PRODUCT_WEIGHT], weight_dtype,
                        &TW_SHAPE(1, 1, depth, columns), TW_TILED);
    }
    if (inputs[TW_PRODUCT_BIAS] != TW_NO_VALUE)
        bias = tw_card_get(builder, inputs[TW_PRODUCT_BIAS], dtype, &TW_SHAPE(1, 1, 1, columns),
                           TW_TILED);

    tw_arg items[3];
    tw_arg config =
        tw_named("compute_kernel_config", tw_card_compute_config(builder, dtype, items));
    if (bias && !is_batched)
        return tw_card_call(
            builder, "ttnn.linear",
            TW_ARGS(TW_SLOT(a), TW_SLOT(b), tw_named("bias", TW_SLOT(bias)), config));
    tw_card_slot product =
        tw_card_call(builder, "ttnn.matmul", TW_ARGS(TW_SLOT(a), TW_SLOT(b), config));
    return bias ? tw_card_call(builder, "ttnn.add", TW_ARGS(TW_SLOT(product), TW_SLOT(bias)))
                : product;
}
