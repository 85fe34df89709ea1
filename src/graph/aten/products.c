/* Matrix products. */
#include "graph/aten/aten.h"
#include "ops/product/grouped.h"
#include "ops/product/integers.h"

/* The variant of a row whose two factors must have these ranks. */
#define RANKS(left, right) ((left) * 16 + (right))

static tw_value emit_function(tw_builder *builder, tw_fn fn, tw_value x, tw_arg other)
{
    tw_dtype dtype = tw_dtype_of(builder, x);
    return tw_emit_function(builder, fn, (tw_arg[TW_FN_MAX_ARITY]){TW_VALUE(x), other}, dtype,
                            dtype);
}

static tw_value multiply_matrices(tw_builder *builder, tw_value left, tw_value right, tw_value bias)
{
    tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {left, right, bias};
    tw_dtype dtype = tw_dtype_of(builder, left);
    if (tw_dtype_is_float(dtype))
        return tw_emit(builder, &tw_op_matmul, &(tw_epilogue){.dtype = dtype}, inputs,
                       TW_PRODUCT_INPUT_COUNT);
    tw_value product =
        tw_emit(builder, &tw_op_integer_matmul, &(tw_integer_matmul_params){dtype}, inputs, 2);
    return bias ? emit_function(builder, TW_FN_ADD, product, TW_VALUE(bias)) : product;
}

tw_value aten_multiply(tw_builder *builder, tw_value left, tw_value right, tw_value bias)
{
    tw_shape a = tw_shape_of(builder, left), b = tw_shape_of(builder, right);
    if (a.rank == 0 || b.rank == 0)
        return tw_builder_fail(builder, TW_ERR_INVALID, "both factors need at least one axis");
    /* As the one row of the product, a vector wastes no lanes. */
    if (a.rank == 2 && b.rank == 1 && a.dims[1] == b.dims[0] && !bias &&
        tw_dtype_of(builder, left) == tw_dtype_of(builder, right)) {
        tw_value row = tw_emit_reshape(builder, right, TW_SHAPE(1, b.dims[0]));
        row = multiply_matrices(builder, row, aten_swap_axes(builder, left, 0, 1), TW_NO_VALUE);
        return tw_emit_reshape(builder, row, TW_SHAPE(a.dims[0]));
    }
    tw_value product = multiply_matrices(
        builder, a.rank == 1 ? tw_emit_reshape(builder, left, TW_SHAPE(1, a.dims[0])) : left,
        b.rank == 1 ? tw_emit_reshape(builder, right, TW_SHAPE(b.dims[0], 1)) : right, bias);
    int32_t added_axes = (a.rank == 1) | (b.rank == 1) << 1;
    return product ? aten_drop_axes(builder, product,
                                    added_axes << (tw_shape_of(builder, product).rank - 2))
                   : product;
}

static tw_value scaled(tw_builder *builder, tw_value x, const aten_call *call, const char *factor)
{
    return aten_real(call, factor, 1) == 1
               ? x
               : emit_function(builder, TW_FN_MUL, x, aten_arg(call, factor, TW_INT(1)));
}

/* `term` may be absent. */
static tw_value add_term(tw_builder *builder, tw_value product, tw_value term)
{
    tw_value sum = term ? emit_function(builder, TW_FN_ADD, product, TW_VALUE(term)) : product;
    tw_shape wanted = tw_shape_of(builder, product), shape = tw_shape_of(builder, sum),
             own = tw_shape_of(builder, term);
    if (!tw_shape_equal(&shape, &wanted))
        return tw_builder_fail(builder, TW_ERR_INVALID, "%s does not broadcast to the product's %s",
                               tw_shape_text(&own).text, tw_shape_text(&wanted).text);
    return sum;
}

static tw_value multiply_add(tw_builder *builder, tw_value left, tw_value right, tw_value term)
{
    tw_shape shape = tw_shape_of(builder, term), weight = tw_shape_of(builder, right);
    if (shape.rank == 1 && weight.rank >= 2 && shape.dims[0] == tw_shape_back(&weight, -1))
        return aten_multiply(builder, left, right, term);
    return add_term(builder, aten_multiply(builder, left, right, TW_NO_VALUE), term);
}

/* The factors are the row's parameters number `first` and `first` + 1. */
static bool read_factors(aten_call *call, int first, tw_value out_factors[2])
{
    tw_builder *builder = call->builder;
    if (call->args[first].kind != TW_ARG_VALUE || call->args[first + 1].kind != TW_ARG_VALUE)
        return tw_builder_fail(builder, TW_ERR_INVALID, "both factors must be tensors");
    out_factors[0] = call->args[first].value;
    out_factors[1] = call->args[first + 1].value;
    tw_shape a = tw_shape_of(builder, out_factors[0]), b = tw_shape_of(builder, out_factors[1]);
    int ranks = call->row->variant;
    if (ranks && ranks != RANKS(a.rank, b.rank))
        return tw_builder_fail(
            builder, TW_ERR_INVALID, "the factors are %s and %s, but must have %d and %d axes",
            tw_shape_text(&a).text, tw_shape_text(&b).text, ranks / 16, ranks % 16);
    if (ranks == RANKS(3, 3) && (a.dims[0] != b.dims[0] || a.dims[2] != b.dims[1]))
        return tw_builder_fail(builder, TW_ERR_INVALID, "%s and %s are not [B, M, K] and [B, K, N]",
                               tw_shape_text(&a).text, tw_shape_text(&b).text);
    return true;
}

static tw_value matmul(tw_builder *builder, aten_call *call)
{
    tw_value factors[2] = {0};
    return read_factors(call, 0, factors)
               ? aten_multiply(builder, factors[0], factors[1], TW_NO_VALUE)
               : TW_NO_VALUE;
}

static tw_value linear(tw_builder *builder, aten_call *call)
{
    tw_value weight = aten_tensor(call, "weight");
    if (tw_shape_of(builder, weight).rank > 2)
        return tw_builder_fail(builder, TW_ERR_INVALID, "the weight has more than two axes");
    return multiply_add(builder, aten_tensor(call, "input"), aten_swap_axes(builder, weight, 0, -1),
                        aten_optional_tensor(call, "bias"));
}

/* beta * self + alpha * left * right */
static tw_value add_product(tw_builder *builder, aten_call *call, tw_value left, tw_value right)
{
    /* With a beta of 0 not even a NaN in `self` counts. */
    tw_value term = aten_real(call, "beta", 1) == 0
                        ? TW_NO_VALUE
                        : scaled(builder, aten_tensor(call, "self"), call, "beta");
    if (aten_real(call, "alpha", 1) == 1)
        return multiply_add(builder, left, right, term);
    tw_value product = aten_multiply(builder, left, right, TW_NO_VALUE);
    return add_term(builder, scaled(builder, product, call, "alpha"), term);
}

static tw_value addmm(tw_builder *builder, aten_call *call)
{
    tw_value factors[2] = {0};
    return read_factors(call, 1, factors) ? add_product(builder, call, factors[0], factors[1])
                                          : TW_NO_VALUE;
}

/* The batch joins the depth. */
static tw_value addbmm(tw_builder *builder, aten_call *call)
{
    tw_value factors[2] = {0};
    if (!read_factors(call, 1, factors))
        return TW_NO_VALUE;
    tw_shape a = tw_shape_of(builder, factors[0]), b = tw_shape_of(builder, factors[1]);
    int64_t depth = a.dims[0] * a.dims[2];
    tw_value left = aten_swap_axes(builder, factors[0], 0, 1);
    return add_product(builder, call, tw_emit_reshape(builder, left, TW_SHAPE(a.dims[1], depth)),
                       tw_emit_reshape(builder, factors[1], TW_SHAPE(depth, b.dims[2])));
}

static tw_value outer(tw_builder *builder, aten_call *call)
{
    tw_value factors[2] = {0};
    if (!read_factors(call, 0, factors))
        return TW_NO_VALUE;
    tw_shape column = TW_SHAPE(tw_shape_of(builder, factors[0]).dims[0], 1);
    return aten_emit_binary(builder, TW_FN_MUL,
                            TW_VALUE(tw_emit_reshape(builder, factors[0], column)),
                            TW_VALUE(factors[1]));
}

static tw_value widening_mm(tw_builder *builder, aten_call *call)
{
    tw_value factors[2] = {0};
    return read_factors(call, 0, factors)
               ? tw_emit(builder, &tw_op_integer_matmul, &(tw_integer_matmul_params){TW_INT32},
                         factors, 2)
               : TW_NO_VALUE;
}

static tw_value grouped_mm(tw_builder *builder, aten_call *call)
{
    if (aten_has(call, "bias") || aten_has(call, "out_dtype") || !aten_has(call, "offs"))
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "only the form with 'offs' alone is supported");
    tw_value inputs[] = {aten_tensor(call, "self"), aten_tensor(call, "mat2"),
                         aten_tensor(call, "offs")};
    return tw_emit(builder, &tw_op_grouped_matmul, NULL, inputs, 3);
}

const aten_row tw_aten_products[] = {
    {"linear", "input weight bias", linear},
    {"matmul", "self other", matmul},
    {"mm", "self mat2", matmul, .variant = RANKS(2, 2)},
    {"bmm", "self mat2", matmul, .variant = RANKS(3, 3)},
    {"mv", "self vec", matmul, .variant = RANKS(2, 1)},
    {"dot", "self tensor", matmul, .variant = RANKS(1, 1)},
    {"vdot", "self other", matmul, .variant = RANKS(1, 1)},
    {"addmm", "self mat1 mat2 beta alpha", addmm, .variant = RANKS(2, 2)},
    {"baddbmm", "self batch1 batch2 beta alpha", addmm, .variant = RANKS(3, 3)},
    {"addmv", "self mat vec beta alpha", addmm, .variant = RANKS(2, 1)},
    {"addbmm", "self batch1 batch2 beta alpha", addbmm, .variant = RANKS(3, 3)},
    {"outer", "self vec2", outer, .variant = RANKS(1, 1)},
    {"_grouped_mm", "self mat2 offs bias out_dtype", grouped_mm},
    {"_int_mm", "self mat2", widening_mm, .variant = RANKS(2, 2)},
    {0},
};
