#include "program/card/expand.h"

#include "base/numbers.h"
#include "tensor/spec.h"

bool tw_pairs_are_few(int64_t matrices, int64_t rows, int64_t columns)
{
    const double most = 0x1p26;
    return (double)matrices * (double)tw_round_up(rows, TW_TILE_SIZE) *
               (double)tw_round_up(columns, TW_TILE_SIZE) <=
           most;
}

/* [what lies before the axis, the axis, what lies after it] */
static tw_shape around_axis(const tw_shape *shape, int64_t axis)
{
    tw_shape around = TW_SHAPE(1, shape->dims[axis], 1);
    for (int64_t i = 0; i < shape->rank; i++)
        if (i != axis)
            around.dims[i < axis ? 0 : 2] *= shape->dims[i];
    return around;
}

static const int64_t last_two_swapped[] = {0, 2, 1};

tw_value tw_emit_lines(tw_builder *builder, tw_value value, int64_t axis)
{
    tw_shape shape = tw_shape_of(builder, value), around = around_axis(&shape, axis);
    value = tw_emit_permute(builder, tw_emit_reshape(builder, value, around), last_two_swapped);
    return tw_emit_reshape(builder, value,
                           TW_SHAPE(around.dims[0] * around.dims[2], around.dims[1]));
}

tw_value tw_emit_from_lines(tw_builder *builder, tw_value lines, tw_shape shape, int64_t axis)
{
    tw_shape around = around_axis(&shape, axis);
    shape.dims[axis] = tw_shape_of(builder, lines).dims[1];
    lines =
        tw_emit_reshape(builder, lines, TW_SHAPE(around.dims[0], around.dims[2], shape.dims[axis]));
    return tw_emit_reshape(builder, tw_emit_permute(builder, lines, last_two_swapped), shape);
}

tw_value tw_emit_product(tw_builder *builder, tw_value a, tw_value b, tw_dtype dtype)
{
    tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {tw_emit_cast(builder, a, dtype)};
    inputs[TW_PRODUCT_WEIGHT] = tw_emit_cast(builder, b, dtype);
    return tw_emit(builder, &tw_op_matmul, &(tw_epilogue){.dtype = dtype}, inputs,
                   TW_PRODUCT_INPUT_COUNT);
}

tw_value tw_emit_reduction(tw_builder *builder, tw_fn fn, tw_value floats, int64_t axis)
{
    tw_reduce_params params = {fn, .axes = 1 << axis, .dtype = tw_dtype_of(builder, floats)};
    return tw_emit(builder, &tw_op_reduce, &params, &floats, 1);
}
