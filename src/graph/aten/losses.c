/* The negative log-likelihood, which cross-entropy ends in. PyTorch decomposes the other losses
 * into element-wise chains and a reduction. */
#include "graph/aten/formulas.h"
#include "graph/aten/movement.h"

enum {
    EACH,
    MEAN,
    SUM
};

/* Targets, in the rank of the scores, with size 1 on the axis of classes. */
typedef struct targets {
    tw_value classes; /* zero where ignored */
    tw_value counts;  /* bool: not ignored */
    tw_value weights; /* of the classes; `counts` if there are none */
    tw_shape shape;   /* without the axis of classes */
    int64_t axis, reduction;
} targets;

static targets read_targets(const aten_call *call, tw_shape scores)
{
    tw_builder *builder = call->builder;
    tw_value given = aten_tensor(call, "target"), weights = aten_optional_tensor(call, "weight");
    targets result = {.shape = tw_shape_of(builder, given),
                      .axis = scores.rank > 1,
                      .reduction = aten_int(call, "reduction", MEAN)};
    if (scores.rank == 0 || result.reduction < EACH || result.reduction > SUM) {
        tw_builder_fail(builder, TW_ERR_INVALID,
                        "it needs an axis of classes, and a reduction of 0, 1 or 2");
        return (targets){0};
    }
    tw_shape others = aten_splice(builder, scores, result.axis, 1, (tw_shape){0});
    tw_shape weight_shape = tw_shape_of(builder, weights);
    if (tw_dtype_is_float(tw_dtype_of(builder, given)) ||
        (scores.rank > 1 && !tw_shape_equal(&others, &result.shape)) ||
        (weights && tw_shape_count(&weight_shape) != scores.dims[result.axis]))
        tw_builder_fail(builder, TW_ERR_INVALID,
                        "scores of %s need integer targets of %s, and a weight for each class",
                        tw_shape_text(&scores).text, tw_shape_text(&others).text);
    scores.dims[result.axis] = 1;
    given = tw_emit_reshape(builder, given, scores);
    result.shape = others;
    result.counts = ATEN_INDEX_TEST(builder, "a != b", TW_VALUE(given),
                                    aten_arg(call, "ignore_index", TW_INT(-100)));
    result.classes = ATEN_INDEXES(builder, "where(a, b, c)", TW_VALUE(result.counts),
                                  TW_VALUE(given), TW_INT(0));
    result.weights =
        weights ? aten_take_along(builder, aten_flatten(builder, weights), 0, result.classes)
                : result.counts;
    return result;
}

static tw_value total(tw_builder *builder, tw_value x)
{
    int32_t all = (1 << tw_shape_of(builder, x).rank) - 1;
    x = aten_reduce(builder, x, (tw_reduce_params){TW_FN_ADD, false, all, TW_FLOAT32});
    return tw_emit_reshape(builder, x, (tw_shape){0});
}

static tw_value nll_loss(tw_builder *builder, aten_call *call)
{
    tw_value scores = aten_tensor(call, "self");
    tw_dtype dtype = tw_dtype_of(builder, scores);
    targets of = read_targets(call, tw_shape_of(builder, scores));
    tw_value picked = tw_emit(builder, &tw_op_gather, &(tw_index_params){(int32_t)of.axis},
                              (tw_value[]){scores, of.classes}, 2);
    tw_value losses =
        ATEN_FLOATS(builder, of.reduction == EACH ? dtype : TW_FLOAT32, "where(a, -b * c, 0)",
                    TW_VALUE(of.counts), TW_VALUE(picked), TW_VALUE(of.weights));
    tw_value weight = of.reduction == EACH && of.axis > 0
                          ? aten_spread_number(builder, TW_INT(0), dtype, (tw_shape){0})
                          : total(builder, ATEN_FLOATS(builder, TW_FLOAT32, "where(a, b, 0)",
                                                       TW_VALUE(of.counts), TW_VALUE(of.weights)));
    if (call->result_count > 1)
        aten_set_result(call, 1, tw_emit_cast(builder, weight, dtype));
    if (of.reduction == EACH)
        return tw_emit_reshape(builder, losses, of.shape);
    losses = total(builder, losses);
    return of.reduction == SUM
               ? tw_emit_cast(builder, losses, dtype)
               : tw_emit_floats(builder, TW_FN_DIV, dtype, TW_VALUE(losses), TW_VALUE(weight));
}

static tw_value nll_loss_backward(tw_builder *builder, aten_call *call)
{
    tw_value scores = aten_tensor(call, "self"), gradient = aten_tensor(call, "grad_output");
    tw_shape shape = tw_shape_of(builder, scores);
    targets of = read_targets(call, shape);
    int64_t class_count = shape.dims[of.axis];
    /* Classes are compared as floats, so that the result takes one pass. */
    if (class_count > 1 << 24)
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED, "the limit is 2^24 classes");
    gradient = tw_emit_reshape(
        builder, gradient, of.reduction == EACH ? tw_shape_of(builder, of.counts) : (tw_shape){0});
    tw_value is_known = aten_require(builder,
                                     ATEN_FORMULA(builder, TW_INT64, TW_BOOL, "a >= 0 && a < b",
                                                  TW_VALUE(of.classes), TW_INT(class_count)),
                                     "nll_loss_backward: a target is out of range");
    tw_value shares = ATEN_FLOATS(
        builder, TW_FLOAT32, "where(a && b, -c * d / e, 0)", TW_VALUE(is_known),
        TW_VALUE(of.counts), TW_VALUE(gradient), TW_VALUE(of.weights),
        of.reduction == MEAN
            ? TW_VALUE(tw_emit_reshape(builder, aten_tensor(call, "total_weight"), (tw_shape){0}))
            : TW_INT(1));
    tw_value classes =
        aten_lay_along(builder, aten_positions(builder, class_count), of.axis, shape.rank);
    return ATEN_FLOATS(builder, tw_dtype_of(builder, scores), "where(a == b, c, 0)",
                       TW_VALUE(tw_emit_cast(builder, classes, TW_FLOAT32)),
                       TW_VALUE(tw_emit_cast(builder, of.classes, TW_FLOAT32)), TW_VALUE(shares));
}

#define NLL "self target weight reduction ignore_index"

const aten_row tw_aten_losses[] = {
    {"nll_loss", NLL, nll_loss},
    {"nll_loss_nd", NLL, nll_loss},
    {"nll_loss_forward", NLL, nll_loss},
    {"nll_loss2d_forward", NLL, nll_loss},
    {"nll_loss_backward", "grad_output " NLL " total_weight", nll_loss_backward},
    {"nll_loss2d_backward", "grad_output " NLL " total_weight", nll_loss_backward},
    {0},
};
