/* The gradients of element-wise ops. A row names a function of ops/gradients.c, whose operands are
 * the row's parameters in their order. */
#include <math.h>
#include <string.h>

#include "ops/gradients.h"
#include "ttnn/backward/backward.h"
#include "ttnn/operands.h"

typedef struct backward {
    const char *function;
    const char *in_other_mode; /* the function under approximate="tanh" or a round_mode */
    bool shares_grad;          /* a gradient that equals grad_tensor is a view of it */
    bool is_one_program;       /* and so has no temporaries on a card */

    /* A formula for where a card's value is known to be wrong, and what it gives there. */
    const char *card_errs_if, *card_gives;
} backward;

const char *tw_backward_output_name(const tw_call *call, int index)
{
    const tw_schema *schema = call->args.schema;
    for (size_t i = schema->positional_count; i < schema->count; i++)
        if (strstr(schema->params[i].name, "_grad") && index-- == 0)
            return schema->params[i].name;
    return "";
}

tw_status tw_backward_is_required(tw_call *call, int index, bool *out_is_required)
{
    *out_is_required = true;
    if (!tw_fields_has(&call->args, "are_required_outputs"))
        return TW_OK;
    tw_items flags = tw_fields_items(&call->args, "are_required_outputs");
    if (flags.count != 2)
        return tw_refuse(call, "are_required_outputs must have 2 items, not %zu", flags.count);
    if (!flags.items[0].integer && !flags.items[1].integer)
        return tw_refuse(call, "Atleast one gradient is expected to be calculated, but both items "
                               "of are_required_outputs are False");
    *out_is_required = flags.items[index].integer;
    return TW_OK;
}

static tw_status choose_function(tw_call *call, const backward *row, const char **out_function)
{
    bool is_other = false;
    if (tw_fields_has(&call->args, "approximate")) {
        const char *mode = tw_fields_get(&call->args, "approximate")->string;
        is_other = strcmp(mode, "tanh") == 0;
        if (!is_other && strcmp(mode, "none") != 0)
            return tw_refuse(call, "Incorrect approximate mode '%.100s': pass 'none' or 'tanh'",
                             mode);
    } else if (tw_fields_has(&call->args, "round_mode")) {
        const char *mode = tw_fields_get(&call->args, "round_mode")->string;
        is_other = true;
        if (strcmp(mode, "trunc") != 0 && strcmp(mode, "floor") != 0)
            return tw_refuse(
                call, "Incorrect rounding mode '%.100s': pass None, 'trunc' or 'floor'", mode);
    }
    *out_function = is_other ? row->in_other_mode : row->function;
    return TW_OK;
}

/* Upstream takes any layout only where it computes nothing. */
static tw_status check_operands(tw_call *call, const tw_gradient *gradient)
{
    bool computes = !gradient->of[0] || strlen(gradient->of[0]) > 1;
    for (size_t i = 0; i < call->args.schema->positional_count; i++) {
        const tw_arg *arg = tw_fields_at(&call->args, i);
        const char *name = call->args.schema->params[i].name;
        if (arg->kind != TW_ARG_TENSOR || !computes)
            continue;
        bool is_condition = i == 1 && !gradient->of[0];
        if (!is_condition)
            TW_TRY(tw_call_need_floats(call, arg->tensor, name));
        if (!tw_memory_is_sharded(&arg->tensor->spec.memory))
            TW_TRY(tw_call_need_tiles(call, arg->tensor, name));
    }
    return TW_OK;
}

/* Result `index` of the call, which is the gradient of `operand`. */
static tw_status compute_gradient(tw_call *call, tw_formula formula, int index,
                                  const tw_tensor *operand, tw_tensor **out_tensor)
{
    const backward *row = call->op->variant;
    const char *output_name = tw_backward_output_name(call, index);
    tw_tensor *grad = tw_first_operand(call);
    if (row->shares_grad && strcmp(formula.text, "g") == 0 &&
        !tw_fields_has(&call->args, output_name)) {
        *out_tensor = grad;
        return TW_OK;
    }
    /* Where the caller could give the output, upstream makes one like the operand. */
    const tw_spec *like = *output_name ? &operand->spec : &grad->spec;
    if (*output_name && !tw_shape_equal(&like->shape, &grad->spec.shape))
        return tw_refuse(call,
                         "grad_tensor is %s, but an operand is %s; gradients are not summed over "
                         "broadcast dimensions, so expand the operand and sum its gradient",
                         tw_shape_text(&grad->spec.shape).text, tw_shape_text(&like->shape).text);
    TW_TRY(tw_formula_result(call, formula, like, output_name, out_tensor));
    return row->is_one_program ? TW_OK : tw_formula_charge_steps(call, formula, *out_tensor);
}

static tw_status return_gradients(tw_call *call, const tw_binding *operands)
{
    const backward *row = call->op->variant;
    const char *function;
    TW_TRY(choose_function(call, row, &function));
    const tw_gradient *gradient = tw_gradient_find(function);
    TW_TRY(check_operands(call, gradient));

    bool card_errs = false;
    if (row->card_errs_if)
        TW_TRY(tw_formula_holds_somewhere(call, (tw_formula){row->card_errs_if, operands},
                                          &card_errs));
    if (card_errs)
        TW_TRY(tw_call_warn(call, "a card gives %s", row->card_gives));

    for (int i = 0, index = 0; i < TW_FN_MAX_ARITY; i++) {
        const tw_arg *operand = &operands[i + 1].arg;
        if (!gradient->of[i] || operand->kind != TW_ARG_TENSOR)
            continue;
        bool is_required;
        tw_tensor *result = NULL;
        TW_TRY(tw_backward_is_required(call, index, &is_required));
        if (is_required)
            TW_TRY(compute_gradient(call, (tw_formula){gradient->of[i], operands}, index,
                                    operand->tensor, &result));
        TW_TRY(tw_call_return_in(call, NULL, result ? TW_TENSOR(result) : TW_NONE));
        index++;
    }
    return TW_OK;
}

#define OPERAND(name, index) {name, *tw_fields_at(&call->args, index)}

static tw_status run_backward(tw_call *call)
{
    return return_gradients(call, TW_BINDINGS(OPERAND("g", 0), OPERAND("a", 1), OPERAND("b", 2),
                                              OPERAND("c", 3), OPERAND("d", 4)));
}

static tw_status run_clamp(tw_call *call)
{
    const tw_arg *low = tw_fields_get(&call->args, "min"),
                 *high = tw_fields_get(&call->args, "max");
    if (low->kind == TW_ARG_NONE && high->kind == TW_ARG_NONE)
        return tw_refuse(call, "Only one of 'min' or 'max' can be None. Please provide one value");
    if (low->kind == TW_ARG_TENSOR && high->kind == TW_ARG_TENSOR)
        TW_TRY(tw_call_warn(call, "a card swaps min and max when both are tensors; apply one bound "
                                  "at a time"));
    return return_gradients(
        call, TW_BINDINGS(OPERAND("g", 0), OPERAND("a", 1),
                          {"b", low->kind == TW_ARG_NONE ? TW_FLOAT(-INFINITY) : *low},
                          {"c", high->kind == TW_ARG_NONE ? TW_FLOAT(INFINITY) : *high}));
}

static tw_status run_pow(tw_call *call)
{
    double exponent = tw_fields_number(&call->args, "exponent", 0);
    if (!(exponent >= 0))
        return tw_refuse(call,
                         "exponent >= 0.0 is required, but it is %g: negative exponents are not "
                         "supported; take the reciprocal of the positive power",
                         exponent);
    return run_backward(call);
}

static tw_status run_without_blocks(tw_call *call)
{
    for (size_t i = 0; i < call->args.schema->positional_count; i++)
        if (tw_dtype_is_block(tw_fields_at(&call->args, i)->tensor->spec.dtype))
            return tw_refuse(call,
                             "BFLOAT8_B/BFLOAT4_B dtypes are not supported; cast %s with "
                             "ttnn.typecast",
                             call->args.schema->params[i].name);
    return run_backward(call);
}

static tw_status run_fused(tw_call *call)
{
    const tw_spec *input = &tw_fields_tensor(&call->args, "input_tensor")->spec;
    const tw_tensor *output = tw_fields_tensor(&call->args, "input_grad");
    if (tw_memory_is_sharded(&input->memory))
        return tw_refuse(call, "GELU_BW operation does not support sharded input tensor; use "
                               "ttnn.sharded_to_interleaved");
    if (output && output->spec.dtype != input->dtype)
        return tw_refuse(call, "input and output data types must match, but are %s and %s",
                         tw_dtype_name(input->dtype), tw_dtype_name(output->spec.dtype));
    return run_backward(call);
}

#define DOC(name) "Given the gradient of the result of " name ", the gradient of each operand."
#define ROW(run, name, schema, ...)                                                                \
    {name "_bw", schema, run, &(const backward){__VA_ARGS__}, DOC(name), .returns_list = true}
#define AS(name, schema, ...) ROW(run_backward, name, schema, __VA_ARGS__)
#define OF(name, schema) AS(name, schema, name)

#define OPTIONS "*, " TW_BW_MEMORY
#define OUTPUT TW_BW_MEMORY ", Tensor? input_grad=None"
#define OUTPUTS TW_BW_OUTPUTS("input_grad", "other_grad")
#define OUTPUTS_A_B TW_BW_OUTPUTS("input_a_grad", "input_b_grad")
#define WITH_SCALAR "Tensor grad_tensor, Tensor input_tensor_a, float scalar, "
#define WITH_OTHER TW_BW_ONE "Tensor other_tensor, "
#define THREE TW_BW_TWO "Tensor input_tensor_c, "
#define ROUND_MODE "*, str? round_mode=None, "
#define APPROXIMATE "*, str approximate=none, "

#define UNARY(name) OF(name, TW_BW_ONE OPTIONS)
#define UNARY_INTO(name) OF(name, TW_BW_ONE "*, " OUTPUT)
#define UNARY_WITH(name, settings) OF(name, TW_BW_ONE "*, " settings ", " TW_BW_MEMORY)
#define BINARY(name) OF(name, TW_BW_TWO OPTIONS)
#define ARITHMETIC(name) OF(name, WITH_SCALAR "*, " OUTPUT), OF(name, WITH_OTHER "*, " OUTPUTS)
#define MODULO(name)                                                                               \
    AS(name, WITH_SCALAR OPTIONS, name, .shares_grad = true),                                      \
        AS(name, TW_BW_TWO OPTIONS, name, .shares_grad = true)
#define CLAMP(name)                                                                                \
    ROW(run_clamp, name, TW_BW_ONE "float? min=None, float? max=None, " OPTIONS, "clamp"),         \
        ROW(run_clamp, name, TW_BW_ONE "Tensor? min=None, Tensor? max=None, " OPTIONS, "clamp")

const tw_ttnn_op tw_elementwise_backward_ops[] = {
    UNARY("abs"),
    UNARY("acos"),
    UNARY("acosh"),
    UNARY("asin"),
    UNARY("asinh"),
    UNARY("atan"),
    AS("atanh", TW_BW_ONE OPTIONS, "atanh", .card_errs_if = "g == 0 && a != 0 && abs(a) != 1",
       .card_gives = "NaN where grad_tensor is 0"),
    UNARY("ceil"),
    UNARY_WITH("celu", "float alpha=1.0"),
    CLAMP("clamp"),
    CLAMP("clip"),
    UNARY("cos"),
    UNARY("cosh"),
    UNARY("deg2rad"),
    UNARY("digamma"),
    OF("div_no_nan", TW_BW_ONE "float scalar, " OPTIONS),
    UNARY_WITH("elu", "float alpha=1.0"),
    UNARY("erf"),
    UNARY("erfc"),
    UNARY("erfinv"),
    UNARY_INTO("exp"),
    UNARY("exp2"),
    UNARY("expm1"),
    UNARY_INTO("fill"),
    AS("fill_zero", TW_BW_ONE OPTIONS, "fill"),
    UNARY("floor"),
    AS("frac", TW_BW_ONE OPTIONS, "frac", .shares_grad = true),
    AS("gelu", TW_BW_ONE APPROXIMATE OUTPUT, "gelu", "gelu_tanh"),
    UNARY_WITH("hardshrink", "float lambd=0.5"),
    UNARY("hardsigmoid"),
    UNARY("hardswish"),
    UNARY_WITH("hardtanh", "float min=-1.0, float max=1.0"),
    UNARY("i0"),
    UNARY_WITH("leaky_relu", "float negative_slope=0.01"),
    UNARY("lgamma"),
    UNARY("log"),
    UNARY("log10"),
    UNARY("log1p"),
    UNARY("log2"),
    UNARY("log_sigmoid"),
    UNARY("logit"),
    UNARY_WITH("logiteps", "float eps=0.0"),
    UNARY("multigammaln"),
    UNARY_INTO("neg"),
    OF("polygamma", TW_BW_ONE "size n, " OPTIONS),
    ROW(run_pow, "pow", TW_BW_ONE "float exponent, *, " OUTPUT, "pow",
        .card_errs_if = "b != 0 && (a < 0 || a == 0 && b >= 1)",
        .card_gives = "infinity where input_tensor is not positive"),
    UNARY("rad2deg"),
    AS("rdiv", TW_BW_ONE "float scalar, " ROUND_MODE TW_BW_MEMORY, "rdiv", "floor_div"),
    UNARY("reciprocal"),
    UNARY("relu"),
    UNARY("relu6"),
    UNARY("round"),
    /* Despite the name, upstream differentiates input ** exponent here too. */
    AS("rpow", TW_BW_ONE "float exponent, " OPTIONS, "pow",
       .card_errs_if = "a < 0 && b != 0 && b == trunc(b)",
       .card_gives = "NaN where input_tensor is negative"),
    UNARY_INTO("rsqrt"),
    UNARY("selu"),
    UNARY("sigmoid"),
    UNARY("sign"),
    UNARY_INTO("silu"),
    UNARY("sin"),
    UNARY("sinh"),
    UNARY_WITH("softplus", "float beta=1.0, float threshold=20.0"),
    UNARY_WITH("softshrink", "float lambd=0.5"),
    UNARY("softsign"),
    UNARY_INTO("sqrt"),
    UNARY("square"),
    UNARY("tan"),
    UNARY_INTO("tanh"),
    UNARY("tanhshrink"),
    OF("threshold", TW_BW_ONE "float min, float max, " OPTIONS),
    UNARY("trunc"),

    ARITHMETIC("add"),
    OF("addalpha", TW_BW_TWO "float alpha=1.0, *, " OUTPUTS_A_B),
    AS("assign", TW_BW_ONE OPTIONS ", Tensor? input_a_grad=None", "identity", .shares_grad = true),
    AS("assign", TW_BW_TWO "*, " OUTPUTS_A_B, "add"),
    BINARY("atan2"),
    AS("bias_gelu", TW_BW_TWO APPROXIMATE TW_BW_MEMORY, "bias_gelu", "bias_gelu_tanh"),
    AS("bias_gelu", TW_BW_ONE "float bias, " APPROXIMATE TW_BW_MEMORY, "bias_gelu",
       "bias_gelu_tanh"),
    AS("div", WITH_SCALAR ROUND_MODE OUTPUT, "div", "floor_div"),
    AS("div", WITH_OTHER ROUND_MODE OUTPUTS, "div", "floor_div"),
    MODULO("fmod"),
    BINARY("hypot"),
    BINARY("ldexp"),
    ROW(run_without_blocks, "logaddexp", TW_BW_TWO OPTIONS, "logaddexp"),
    ROW(run_without_blocks, "logaddexp2", TW_BW_TWO OPTIONS, "logaddexp2"),
    AS("max", TW_BW_TWO OPTIONS, "maximum"),
    AS("min", TW_BW_TWO OPTIONS, "minimum"),
    ARITHMETIC("mul"),
    MODULO("remainder"),
    OF("rsub", TW_BW_TWO "*, " OUTPUTS),
    BINARY("squared_difference"),
    ARITHMETIC("sub"),
    OF("subalpha", TW_BW_TWO "float alpha=1.0, *, " OUTPUTS),
    BINARY("xlogy"),

    AS("addcdiv", THREE "float alpha, " OPTIONS, "addcdiv", .shares_grad = true),
    AS("addcmul", THREE "float alpha, " OPTIONS, "addcmul", .shares_grad = true),
    OF("lerp", THREE OPTIONS),
    OF("lerp", TW_BW_TWO "float scalar, " OPTIONS),
    OF("where", THREE "*, " OUTPUTS_A_B),

    {"experimental.gelu_bw", "Tensor grad_output_tensor, Tensor input_tensor, " APPROXIMATE OUTPUT,
     run_fused, &(const backward){"gelu", "gelu_tanh", .is_one_program = true},
     "As ttnn.gelu_bw, in one program and without the list."},
    {0},
};
