/* Matrix products. */
#include "graph/aten/aten.h"

/* Follows torch.matmul for vectors too. */
tw_value aten_multiply(tw_builder *builder, tw_value left, tw_value right, tw_value bias)
{
    tw_shape a = tw_shape_of(builder, left), b = tw_shape_of(builder, right);
    tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {
        a.rank == 1 ? tw_emit_reshape(builder, left, TW_SHAPE(1, a.dims[0])) : left,
        b.rank == 1 ? tw_emit_reshape(builder, right, TW_SHAPE(b.dims[0], 1)) : right,
        bias,
    };
    tw_epilogue params = {.dtype = tw_dtype_of(builder, left)};
    tw_value product = tw_emit(builder, &tw_op_matmul, &params, inputs, TW_PRODUCT_INPUT_COUNT);
    int32_t added_axes = (a.rank == 1) | (b.rank == 1) << 1;
    return product ? aten_drop_axes(builder, product,
                                    added_axes << (tw_shape_of(builder, product).rank - 2))
                   : product;
}

static tw_value scaled(tw_builder *builder, tw_value x, double factor)
{
    return factor == 1 ? x
                       : tw_emit_floats(builder, TW_FN_MUL, tw_dtype_of(builder, x), TW_VALUE(x),
                                        TW_FLOAT(factor));
}

/* `term` may be absent, and may have any shape that broadcasts. */
static tw_value multiply_add(tw_builder *builder, tw_value left, tw_value right, tw_value term)
{
    tw_shape shape = tw_shape_of(builder, term), weight = tw_shape_of(builder, right);
    if (!term || (shape.rank == 1 && weight.rank == 2 && shape.dims[0] == weight.dims[1]))
        return aten_multiply(builder, left, right, term);
    tw_value product = aten_multiply(builder, left, right, TW_NO_VALUE);
    return tw_emit_floats(builder, TW_FN_ADD, tw_dtype_of(builder, left), TW_VALUE(product),
                          TW_VALUE(term));
}

static tw_value matmul(tw_builder *builder, aten_call *call)
{
    return aten_multiply(builder, aten_tensor(call, "self"),
                         aten_tensor(call, aten_has(call, "mat2") ? "mat2" : "other"), TW_NO_VALUE);
}

static tw_value linear(tw_builder *builder, aten_call *call)
{
    tw_value weight = aten_swap_axes(builder, aten_tensor(call, "weight"), 0, -1);
    return multiply_add(builder, aten_tensor(call, "input"), weight,
                        aten_optional_tensor(call, "bias"));
}

static tw_value addmm(tw_builder *builder, aten_call *call)
{
    /* With a beta of 0 not even a NaN in `self` counts. */
    double beta = aten_real(call, "beta", 1);
    tw_value term = beta == 0 ? TW_NO_VALUE : scaled(builder, aten_tensor(call, "self"), beta);
    tw_value left = scaled(builder, aten_tensor(call, "mat1"), aten_real(call, "alpha", 1));
    return multiply_add(builder, left, aten_tensor(call, "mat2"), term);
}

const aten_row tw_aten_products[] = {
    {"linear", "input weight bias", linear},
    {"matmul", "self other", matmul},
    {"mm", "self mat2", matmul},
    {"bmm", "self mat2", matmul},
    {"addmm", "self mat1 mat2 beta alpha", addmm},
    {0},
};
