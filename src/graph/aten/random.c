/* Ops that draw random values. Their distributions are PyTorch's; their generator is not. */
#include <math.h>

#include "graph/aten/formulas.h"
#include "graph/aten/movement.h"
#include "ops/formula.h"
#include "ops/order.h"
#include "ops/random.h"
#include "ops/scan.h"
#include "ops/search.h"

/* In the formula u is the draw, and a, b and c are `numbers`. */
static tw_value draw(tw_builder *builder, tw_type type, bool on_ints, const char *formula,
                     const tw_scalar numbers[3])
{
    tw_random_params params = {{on_ints, .input_count = 1},
                               tw_shape_with_rank(&type.shape, type.shape.rank),
                               .dtype = type.dtype};
    tw_formula_name names[] = {{"a"}, {"b"}, {"c"}, {"u", 0}, {0}};
    for (int i = 0; i < 3; i++)
        names[i].operand = tw_expr_constant(&params.expr, numbers[i]);
    if (builder->status == TW_OK)
        builder->status = tw_formula_append(&params.expr, formula, &(tw_formula_scope){names}, NULL,
                                            builder->err);
    return tw_emit(builder, &tw_op_random, &params, NULL, 0);
}

static tw_value draw_floats(tw_builder *builder, tw_shape shape, const char *formula)
{
    return draw(builder, (tw_type){TW_FLOAT32, shape}, false, formula, (tw_scalar[3]){0});
}

static tw_type float_type(const aten_call *call, tw_type type)
{
    if (!tw_dtype_is_float(type.dtype))
        tw_builder_fail(call->builder, TW_ERR_INVALID, "the result must be of a float type");
    return type;
}

static double read_probability(const aten_call *call, double otherwise)
{
    double p = aten_real(call, "p", otherwise);
    if (!(p >= 0 && p <= 1))
        tw_builder_fail(call->builder, TW_ERR_INVALID, "'p' is %g, not from 0 to 1", p);
    return p;
}

/* Distributions */

/* The upper bound is left out, even after rounding to the result's format. */
static tw_value uniform(tw_builder *builder, aten_call *call)
{
    tw_type type = float_type(call, aten_new_type(call, TW_FLOAT32));
    if (builder->status != TW_OK)
        return TW_NO_VALUE;
    double low = aten_rounded_to(builder, TW_FLOAT(aten_real(call, "from", 0)), type.dtype).real;
    double high = aten_rounded_to(builder, TW_FLOAT(aten_real(call, "to", 1)), type.dtype).real;
    if (!(low <= high && isfinite((float)(high - low))))
        return tw_builder_fail(builder, TW_ERR_INVALID, "there is no range from %g to %g", low,
                               high);
    int digits = type.dtype == TW_FLOAT32 ? 24 : type.dtype == TW_FLOAT16 ? 11 : 8;
    double gap = ldexp(1.25 * fabs(high == 0 ? low : high), -digits); /* rounds to one step */
    double last = aten_rounded_to(builder, TW_FLOAT(high - gap), type.dtype).real;
    return draw(builder, type, false, "minimum(a + u * b, c)",
                (tw_scalar[]){{low}, {high - low}, {fmax(low, last)}});
}

/* By the Box-Muller transform. */
static tw_value normal_values(tw_builder *builder, tw_type type, tw_arg mean, tw_arg deviation)
{
    tw_value radius = draw_floats(builder, type.shape, "sqrt(-2 * log(1 - u))");
    tw_value cosine = draw_floats(builder, type.shape, "cos(2 * pi * u)");
    return ATEN_FLOATS(builder, type.dtype, "a * b * c + d", TW_VALUE(radius), TW_VALUE(cosine),
                       deviation, mean);
}

static tw_value randn(tw_builder *builder, aten_call *call)
{
    return normal_values(builder, float_type(call, aten_new_type(call, TW_FLOAT32)), TW_INT(0),
                         TW_INT(1));
}

/* The type is that of "self", or "size" with "dtype", or what the mean and deviation give. */
static tw_value normal(tw_builder *builder, aten_call *call)
{
    tw_arg given[] = {aten_arg(call, "mean", TW_FLOAT(0)), aten_arg(call, "std", TW_FLOAT(1))};
    tw_value like = aten_optional_tensor(call, "self");
    tw_type type = {
        aten_dtype(call, aten_promote(builder, (tw_arg[]){given[0], given[1], TW_FLOAT(0)}, 3))};
    if (like)
        type = builder->graph->values[like].type;
    else if (aten_has(call, "size"))
        type.shape = aten_shape(call, "size");
    for (int i = 0; i < 2; i++) {
        tw_shape own = tw_shape_of(builder, given[i].kind == TW_ARG_VALUE ? given[i].value : 0);
        if (!tw_shape_broadcast(&type.shape, &own, &type.shape))
            return tw_builder_fail(builder, TW_ERR_INVALID, "'mean' and 'std' do not broadcast");
    }
    if (given[1].kind != TW_ARG_VALUE && !(aten_real(call, "std", 1) >= 0))
        return tw_builder_fail(builder, TW_ERR_INVALID, "'std' must not be negative");
    return normal_values(builder, float_type(call, type), given[0], given[1]);
}

/* Never zero, so that it can divide. */
#define EXPONENTIAL "-log1p(-maximum(u, 3e-8))"

static tw_value exponential(tw_builder *builder, aten_call *call)
{
    double rate = aten_real(call, "lambd", 1);
    if (!(rate > 0))
        return tw_builder_fail(builder, TW_ERR_INVALID, "'lambd' must be positive");
    return draw(builder, float_type(call, aten_new_type(call, TW_FLOAT32)), false,
                EXPONENTIAL " / a", (tw_scalar[3]){{rate}});
}

static tw_value bernoulli(tw_builder *builder, aten_call *call)
{
    tw_type type = aten_new_type(call, TW_FLOAT32);
    tw_arg p = aten_arg(call, "p", call->args[0]);
    if (p.kind != TW_ARG_VALUE)
        return draw(builder, type, false, "u < a", (tw_scalar[3]){{read_probability(call, 0)}});
    tw_value is_valid = aten_require(builder, ATEN_FLOATS(builder, TW_BOOL, "a >= 0 && a <= 1", p),
                                     "bernoulli: a probability is not from 0 to 1");
    return ATEN_FLOATS(builder, type.dtype, "a && b < c", TW_VALUE(is_valid),
                       TW_VALUE(draw_floats(builder, type.shape, "u")),
                       TW_VALUE(tw_emit_broadcast(builder, p.value, type.shape)));
}

static tw_value randint(tw_builder *builder, aten_call *call)
{
    tw_type type = aten_new_type(call, TW_INT64);
    tw_arg bound = aten_arg(call, "high", aten_arg(call, "to", TW_NONE));
    if (bound.kind == TW_ARG_NONE || bound.kind == TW_ARG_VALUE)
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED, "it needs a number as its upper bound");
    tw_scalar low = tw_scalar_of(builder, aten_arg(call, "low", aten_arg(call, "from", TW_INT(0))),
                                 true),
              high = tw_scalar_of(builder, bound, true), range;
    if (high.integer <= low.integer ||
        __builtin_sub_overflow(high.integer, low.integer, &range.integer))
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "the range must hold 1 to 2^63 - 1 integers");
    const tw_dtype_traits *format = &tw_dtypes[type.dtype];
    if (!format->is_float && (low.integer < format->min || high.integer - 1 > format->max))
        return tw_builder_fail(builder, TW_ERR_INVALID, "the range does not fit %s", format->name);
    return draw(builder, type, true, "a + remainder(u, b)", (tw_scalar[3]){low, range});
}

/* The positions of the `count` largest along the last axis. */
static tw_value largest_positions(tw_builder *builder, tw_value keys, int64_t count)
{
    tw_sort_params params = {(int32_t)tw_shape_of(builder, keys).rank - 1, true, count};
    tw_value values = tw_emit(builder, &tw_op_sort, &params, &keys, 1);
    return values ? values + 1 : TW_NO_VALUE;
}

static tw_value randperm(tw_builder *builder, aten_call *call)
{
    int64_t count = aten_int(call, "n", -1);
    tw_value keys =
        draw(builder, (tw_type){TW_INT64, TW_SHAPE(count)}, true, "u", (tw_scalar[3]){0});
    return tw_emit_cast(builder, largest_positions(builder, keys, count),
                        aten_dtype(call, TW_INT64));
}

/* Finds draws among the running totals of each row. */
static tw_value sample_with_replacement(tw_builder *builder, tw_value weights, int64_t count)
{
    tw_shape shape = tw_shape_of(builder, weights);
    tw_value totals = tw_emit(builder, &tw_op_scan,
                              &(tw_scan_params){TW_SCAN_SUM, 1, .dtype = TW_FLOAT32}, &weights, 1);
    tw_value sums = tw_emit_slice(builder, totals, (tw_slice_params){1, shape.dims[1] - 1, 1, 1});
    tw_value inputs[] = {
        ATEN_FLOATS(builder, TW_FLOAT32, "a / b", TW_VALUE(totals), TW_VALUE(sums)),
        draw_floats(builder, TW_SHAPE(shape.dims[0], count), "u")};
    return tw_emit(builder, &tw_op_search, &(tw_search_params){.counts_equal = true}, inputs, 2);
}

static tw_value multinomial(tw_builder *builder, aten_call *call)
{
    tw_value weights = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, weights);
    int64_t count = aten_int(call, "num_samples", 0);
    if (shape.rank < 1 || shape.rank > 2 || count < 1 || tw_shape_back(&shape, -1) == 0)
        return tw_builder_fail(
            builder, TW_ERR_INVALID,
            "it takes one or more samples from a vector or from rows of weights");
    tw_shape rows = tw_shape_with_rank(&shape, 2);
    weights = tw_emit_reshape(builder, weights, rows);
    tw_value sums =
        aten_reduce(builder, weights, (tw_reduce_params){TW_FN_ADD, false, 1 << 1, TW_FLOAT32});
    tw_value is_valid =
        aten_require(builder,
                     ATEN_FLOATS(builder, TW_BOOL, "a >= 0 && b > 0 && b < inf", TW_VALUE(weights),
                                 TW_VALUE(sums)),
                     "multinomial: weights must be finite, not negative, and not all zero");
    weights = ATEN_FLOATS(builder, TW_FLOAT32, "a * b / c", TW_VALUE(is_valid), TW_VALUE(weights),
                          TW_VALUE(sums));
    shape.dims[shape.rank - 1] = count;
    if (aten_int(call, "replacement", false))
        return tw_emit_reshape(builder, sample_with_replacement(builder, weights, count), shape);
    /* Each waits for an exponential time at the rate of its weight, and the first are taken. */
    tw_value speeds = ATEN_FLOATS(builder, TW_FLOAT32, "a / b", TW_VALUE(weights),
                                  TW_VALUE(draw_floats(builder, rows, EXPONENTIAL)));
    return tw_emit_reshape(builder, largest_positions(builder, speeds, count), shape);
}

/* Dropout */

static tw_value keep_mask(tw_builder *builder, tw_shape shape, double p)
{
    return draw(builder, (tw_type){TW_BOOL, shape}, false, "u >= a", (tw_scalar[3]){{p}});
}

/* A NaN stays one where it is dropped, as in PyTorch. */
static tw_value apply_mask(tw_builder *builder, tw_value x, tw_value mask, double scale)
{
    return ATEN_FLOATS(builder, tw_dtype_of(builder, x), "a * b * c", TW_VALUE(x), TW_VALUE(mask),
                       TW_FLOAT(scale));
}

static double scale_for(double p)
{
    return p == 1 ? 0 : 1 / (1 - p);
}

tw_value aten_dropout(tw_builder *builder, tw_value x, double p)
{
    if (!(p >= 0 && p <= 1))
        return tw_builder_fail(builder, TW_ERR_INVALID, "the dropout is %g, not from 0 to 1", p);
    if (p == 0)
        return x;
    return apply_mask(builder, x, keep_mask(builder, tw_shape_of(builder, x), p), scale_for(p));
}

enum {
    BY_CHANNEL = 1,
    FOR_SELU = 2 /* drops to SELU's limit, and restores the mean and variance */
};

static tw_value dropout(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, aten_has(call, "self") ? "self" : "input");
    double p = read_probability(call, 0);
    if (p == 0 || !aten_int(call, "train", true))
        return x;
    tw_shape shape = tw_shape_of(builder, x);
    for (int64_t axis = 2; call->row->variant & BY_CHANNEL && axis < shape.rank; axis++)
        shape.dims[axis] = 1;
    tw_value mask = keep_mask(builder, shape, p);
    if (!(call->row->variant & FOR_SELU) || p == 1)
        return apply_mask(builder, x, mask, scale_for(p));
    const double limit = 1.7580993408473766, scale = 1 / sqrt((limit * limit * p + 1) * (1 - p));
    return ATEN_FLOATS(builder, tw_dtype_of(builder, x), "(a * b + (b + c) * d) * e", TW_VALUE(x),
                       TW_VALUE(mask), TW_FLOAT(p - 1), TW_FLOAT(limit), TW_FLOAT(scale));
}

static tw_value native_dropout(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "input");
    tw_shape shape = tw_shape_of(builder, x);
    double p = read_probability(call, 0);
    bool drops = p > 0 && aten_int(call, "train", true);
    tw_value mask = drops ? keep_mask(builder, shape, p)
                          : aten_spread_number(builder, TW_INT(1), TW_BOOL, shape);
    if (call->result_count > 1)
        aten_set_result(call, 1, mask);
    return drops ? apply_mask(builder, x, mask, scale_for(p)) : x;
}

static tw_value native_dropout_backward(tw_builder *builder, aten_call *call)
{
    return apply_mask(builder, aten_tensor(call, "grad_output"), aten_tensor(call, "mask"),
                      aten_real(call, "scale", 1));
}

const aten_row tw_aten_random[] = {
    {"rand", "size dtype", uniform},
    {"rand_like", "self dtype", uniform},
    {"uniform", "self from to", uniform},
    {"randn", "size dtype", randn},
    {"randn_like", "self dtype", randn},
    {"normal", "mean std size dtype self", normal},
    {"normal_functional", "self mean std", normal},
    {"exponential", "self lambd", exponential},
    {"bernoulli", "self p", bernoulli},
    {"randint", "low high size dtype", randint},
    {"randint_like", "self low high dtype", randint},
    {"random", "self from to", randint},
    {"randperm", "n dtype", randperm},
    {"multinomial", "self num_samples replacement", multinomial},

    {"dropout", "input p train self", dropout},
    {"feature_dropout", "input p train self", dropout, .variant = BY_CHANNEL},
    {"alpha_dropout", "input p train self", dropout, .variant = FOR_SELU},
    {"feature_alpha_dropout", "input p train self", dropout, .variant = BY_CHANNEL | FOR_SELU},
    {"native_dropout", "input p train", native_dropout},
    {"native_dropout_backward", "grad_output mask scale", native_dropout_backward},
    {0},
};
