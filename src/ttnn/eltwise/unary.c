/* Functions of one tensor. */
#include <inttypes.h>
#include <math.h>

#include "ttnn/eltwise/rows.h"

/* A unary kernel reads and writes the same pages, so it cannot change how they are spread. */
static tw_status finish(tw_call *call, const tw_formula_row *row, const tw_eltwise *eltwise)
{
    const tw_tensor *input = tw_first_operand(call);
    const tw_tensor *given = tw_row_given_output(call, row);
    if (!tw_memory_is_sharded(&input->spec.memory))
        TW_TRY(tw_call_need_tiles(call, input, call->args.schema->params[0].name));
    tw_spec spec = input->spec;
    spec.dtype = tw_fields_dtype(&call->args, "dtype", eltwise->dtype);
    if (given)
        spec.memory = given->spec.memory;
    else if (tw_fields_has(&call->args, "memory_config"))
        tw_call_place(call, &input->spec, &spec);
    if (spec.memory.layout != input->spec.memory.layout)
        return tw_refuse(call,
                         "Unary operation requires Input and Output memory layout to match, but "
                         "they are %s and %s; move the result with ttnn.to_memory_config",
                         tw_memory_layout_names[input->spec.memory.layout],
                         tw_memory_layout_names[spec.memory.layout]);

    tw_matrix matrix = tw_spec_matrix(&input->spec);
    tw_tensor *result;
    TW_TRY(tw_row_cache_program(call, eltwise, &spec, matrix.height * matrix.width, true));
    TW_TRY(tw_row_compute(call, row, eltwise, NULL, &spec, &result));
    return tw_call_return(call, result);
}

tw_status tw_run_unary(tw_call *call, const tw_formula_row *row, tw_dtype dtype)
{
    tw_eltwise eltwise = tw_eltwise_begin(dtype);
    int x = tw_eltwise_input(&eltwise, tw_first_operand(call));
    eltwise.rounds_scalars = row->compares;
    TW_TRY(tw_eltwise_formula(call, &eltwise, row->formula, TW_NAMES({"x", x}, {"a", x}), NULL));
    return finish(call, row, &eltwise);
}

static const tw_spec *input_of(const tw_call *call)
{
    return &tw_first_operand(call)->spec;
}

static tw_status run(tw_call *call)
{
    return tw_run_unary(call, call->op->variant, input_of(call)->dtype);
}

static tw_status sigmoid(tw_call *call)
{
    TW_TRY(tw_check_vector_mode(call, &call->args, tw_shape_back(&input_of(call)->shape, -1)));
    return run(call);
}

static tw_status polygamma(tw_call *call)
{
    int64_t order = tw_fields_int(&call->args, "k");
    if (order < 1 || order > 10)
        TW_TRY(tw_call_warn(
            call, "a card gives wrong values unless k is from 1 to 10, and it is %" PRId64, order));
    return run(call);
}

static tw_status rdiv(tw_call *call)
{
    static const char *const formulas[] = {"value / x", "trunc_div(value, x)",
                                           "floor_div(value, x)"};
    tw_formula_row row = *(const tw_formula_row *)call->op->variant;
    TW_TRY(tw_choose_rounding(call, formulas, &row));
    return tw_run_unary(call, &row, input_of(call)->dtype);
}

/* An integer format takes the whole part of the value. */
static tw_status fill(tw_call *call)
{
    tw_eltwise eltwise = tw_eltwise_begin(input_of(call)->dtype);
    tw_arg value = *tw_fields_at(&call->args, 1);
    if (eltwise.expr.on_ints && value.kind == TW_ARG_FLOAT)
        value.real = trunc(value.real);
    int operand;
    TW_TRY(tw_eltwise_operand(call, &eltwise, &value, &operand));
    tw_expr_apply(&eltwise.expr, TW_FN_IDENTITY, operand, 0, 0);
    return finish(call, call->op->variant, &eltwise);
}

static tw_status chain(tw_call *call)
{
    if (tw_fields_items(&call->args, "ops_chain").count == 0)
        return tw_refuse(call, "Op chain cannot be empty; give ops_chain a ttnn.UnaryWithParam");
    tw_eltwise eltwise = tw_eltwise_begin(input_of(call)->dtype);
    int x = tw_eltwise_input(&eltwise, tw_first_operand(call));
    TW_TRY(tw_eltwise_activate_all(call, &eltwise, "ops_chain", &x));
    return finish(call, call->op->variant, &eltwise);
}

#define X "Tensor input_tensor, "
#define PLAIN X "*, " TW_OUTPUT_OPTIONS
#define APPROXIMATE X "*, bool fast_and_approximate_mode=False, " TW_OUTPUT_OPTIONS
#define NO_OUTPUT X "*, " TW_MEMORY_OPTION
#define WITH(parameters) X parameters ", " TW_OUTPUT_OPTIONS
#define WITH_NO_OUTPUT(parameters) X parameters ", " TW_MEMORY_OPTION

#define FLOATS(name, schema, formula) TW_FORMULA_ROW(name, schema, run, formula, 0)
#define UNARY(name, schema, ...) TW_FORMULA_ROW(name, schema, run, __VA_ARGS__)
/* The function of the same name. */
#define FUNCTION(name, schema) FLOATS(name, schema, name "(x)")

const tw_ttnn_op tw_unary_ops[] = {
    /* Signs and rounding */
    UNARY("abs", PLAIN, "abs(x)", TW_ON_INT32),
    UNARY("neg", PLAIN, "-x", TW_ON_INT32),
    UNARY("identity", PLAIN, "x", TW_ON_INTS),
    TW_FORMULA_ROW("fill", WITH("float fill_value, *"), fill, "fill_value", TW_ON_32_BITS),
    FUNCTION("sign", PLAIN),
    UNARY("signbit", PLAIN, "signbit(x)", TW_ON_INT32),
    FUNCTION("ceil", PLAIN),
    FUNCTION("floor", PLAIN),
    FUNCTION("trunc", PLAIN),
    FLOATS("frac", PLAIN, "x - trunc(x)"),
    FLOATS("round", WITH("*, int decimals=0"),
           "up = pow(10, relu(decimals)); down = pow(10, relu(-decimals)); "
           "round(x * up / down) * down / up"),

    /* Tests, which give 0 or 1 */
    UNARY("eqz", PLAIN, "x == 0", TW_ON_INTS),
    UNARY("nez", PLAIN, "x != 0", TW_ON_INTS),
    UNARY("gez", PLAIN, "x >= 0", TW_ON_INT32),
    UNARY("gtz", PLAIN, "x > 0", TW_ON_INT32),
    UNARY("lez", PLAIN, "x <= 0", TW_ON_INT32),
    UNARY("ltz", PLAIN, "x < 0", TW_ON_INT32),
    FUNCTION("isfinite", PLAIN),
    FUNCTION("isinf", PLAIN),
    FUNCTION("isnan", PLAIN),
    FLOATS("isneginf", PLAIN, "isinf(x) && x < 0"),
    FLOATS("isposinf", PLAIN, "isinf(x) && x > 0"),
    UNARY("logical_not", PLAIN, "!x", TW_ON_INTS),
    UNARY("logical_not_", NO_OUTPUT, "!x", TW_ON_INTS, .in_place = true),
    UNARY("bitwise_not", PLAIN, "bitwise_not(x)", TW_ON_INT32),

    /* Powers and logarithms */
    UNARY("square", PLAIN, "square(x)", TW_ON_INT32 | TW_ON_UINT16),
    FUNCTION("sqrt", APPROXIMATE),
    FUNCTION("rsqrt", APPROXIMATE),
    FUNCTION("cbrt", PLAIN),
    FUNCTION("reciprocal", PLAIN),
    TW_FORMULA_ROW("rdiv", WITH("float value, *, str? round_mode=None"), rdiv, "value / x",
                   .temporaries = 3),
    FLOATS("rpow", WITH("float exponent, *"), "pow(exponent, x)"),
    FUNCTION("exp", APPROXIMATE),
    FUNCTION("exp2", PLAIN),
    FUNCTION("expm1", PLAIN),
    FUNCTION("log", APPROXIMATE),
    FUNCTION("log2", APPROXIMATE),
    FUNCTION("log10", APPROXIMATE),
    FUNCTION("log1p", APPROXIMATE),
    UNARY("logit", WITH_NO_OUTPUT("*, float eps=0.0"),
          "p = where(x < eps, eps, where(x > 1 - eps, 1 - eps, x)); log(p / (1 - p))",
          .temporaries = 7),

    /* Angles and hyperbolas */
    FUNCTION("sin", PLAIN),
    FUNCTION("cos", PLAIN),
    FUNCTION("tan", PLAIN),
    FUNCTION("asin", PLAIN),
    FUNCTION("acos", PLAIN),
    FUNCTION("atan", PLAIN),
    FUNCTION("sinh", NO_OUTPUT),
    FUNCTION("cosh", NO_OUTPUT),
    FUNCTION("tanh", APPROXIMATE),
    FUNCTION("asinh", PLAIN),
    FUNCTION("acosh", PLAIN),
    FUNCTION("atanh", NO_OUTPUT),

    /* Special functions */
    FUNCTION("erf", APPROXIMATE),
    FUNCTION("erfc", APPROXIMATE),
    FUNCTION("erfinv", PLAIN),
    FUNCTION("i0", PLAIN),
    FUNCTION("i1", PLAIN),
    UNARY("lgamma", NO_OUTPUT, "lgamma(x)", .temporaries = 6),
    UNARY("digamma", NO_OUTPUT, "digamma(x)", .temporaries = 5),
    TW_FORMULA_ROW("polygamma", WITH_NO_OUTPUT("size k, *"), polygamma, "polygamma(x, k)",
                   .temporaries = 4),
    UNARY("multigammaln", NO_OUTPUT,
          "lgamma(x) + lgamma(x - 0.5) + lgamma(x - 1) + lgamma(x - 1.5) + 3 * log(pi)",
          .temporaries = 8),

    /* Activations */
    UNARY("relu", PLAIN, "relu(x)", TW_ON_INT32),
    FLOATS("relu6", PLAIN, "clamp(x, 0, 6)"),
    UNARY("relu_max", WITH("float upper_limit, *"), "relu(minimum(x, upper_limit))", TW_ON_INT32),
    UNARY("relu_min", WITH("float lower_limit, *"), "maximum(x, lower_limit)", TW_ON_INT32),
    FLOATS("leaky_relu", WITH("float negative_slope, *"), "leaky_relu(x, negative_slope)"),
    FLOATS("elu", WITH("float alpha=1.0, *"), "elu(x, alpha)"),
    FLOATS("celu", WITH("*, float alpha=1.0"), "where(x > 0, x, alpha * expm1(x / alpha))"),
    FLOATS("selu", WITH_NO_OUTPUT("*, float scale=1.0507, float alpha=1.67326"),
           "scale * elu(x, alpha)"),
    FUNCTION("gelu", APPROXIMATE),
    FUNCTION("silu", PLAIN),
    FLOATS("swish", NO_OUTPUT, "silu(x)"),
    FUNCTION("mish", PLAIN),
    TW_FORMULA_ROW("sigmoid", WITH("*, size vector_mode=4, bool fast_and_approximate_mode=False"),
                   sigmoid, "sigmoid(x)", 0),
    FLOATS("sigmoid_accurate", WITH("bool fast_and_approximate_mode=False, *"), "sigmoid(x)"),
    FLOATS("log_sigmoid", PLAIN, "-logaddexp(-x, 0)"),
    FLOATS("softplus", WITH("*, float beta=1.0, float threshold=20.0"),
           "softplus(x, beta, threshold)"),
    FLOATS("softsign", PLAIN, "x / (1 + abs(x))"),
    FLOATS("tanhshrink", APPROXIMATE, "x - tanh(x)"),
    FLOATS("softshrink", WITH_NO_OUTPUT("*, float lambd=0.5"), "x - clamp(x, -lambd, lambd)"),
    UNARY("hardshrink", WITH_NO_OUTPUT("*, float lambd=0.5"), "where(abs(x) <= lambd, 0, x)",
          .compares = true),
    FUNCTION("hardsigmoid", PLAIN),
    FUNCTION("hardswish", PLAIN),
    FLOATS("hardmish", PLAIN, "x * clamp(x + 2.8, 0, 5) / 5"),
    FLOATS("hardtanh", WITH("*, float min_val=-1.0, float max_val=1.0"),
           "clamp(x, min_val, max_val)"),
    FLOATS("heaviside", WITH("float value, *"), "where(x == 0, value, x > 0)"),
    UNARY("threshold", WITH_NO_OUTPUT("float threshold, float value, *"),
          "where(x <= threshold, value, x)", .compares = true),

    {"unary_chain", WITH("Activation[] ops_chain, *"), chain,
     &(const tw_formula_row){NULL, TW_ON_INTS},
     "Applies the functions of `ops_chain` to each element, one after the other."},
    {0},
};
