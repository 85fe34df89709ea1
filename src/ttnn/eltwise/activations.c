/* Activations: the unary functions that other ops fuse. Each is the formula of a row. */
#include <strings.h>

#include "base/numbers.h"
#include "ttnn/eltwise/rows.h"

/* In upstream's order. The last two are our own spellings. */
/* clang-format off */
const char *const tw_unary_op_types[] = {
    "EXP", "RECIP", "GELU", "RELU", "SQRT", "SIGMOID", "LOG", "LOG1P", "TANH", "LOG2", "LOG10",
    "SIN", "COS", "COSH", "SINH", "ABS", "ABS_INT32", "SIGN", "SQUARE", "EQZ", "NEZ", "GTZ", "LTZ",
    "GEZ", "LEZ", "RELU_MAX", "RELU_MIN", "POWER", "LEAKY_RELU", "ELU", "EXP2", "HEAVISIDE",
    "EXPM1", "SIGNBIT", "ASIN", "ACOS", "ACOSH", "RSQRT", "RELU6", "ATAN", "ASINH", "ATANH", "ERF",
    "ERFC", "ISINF", "ISPOSINF", "ISNEGINF", "ISNAN", "LOGICAL_NOT_UNARY", "ISFINITE", "ERFINV",
    "I0", "I1", "TAN", "RSUB", "RDIV", "SILU", "SOFTPLUS", "IDENTITY", "NEG", "ADD_UNARY_SFPU",
    "SUB_UNARY_SFPU", "MUL_UNARY_SFPU", "DIV_UNARY_SFPU", "UNARY_NE", "UNARY_EQ", "UNARY_GT",
    "UNARY_LT", "UNARY_GE", "UNARY_LE", "TILED_PROD", "TYPECAST", "BITWISE_XOR", "BITWISE_NOT",
    "BITWISE_AND", "BITWISE_OR", "RIGHT_SHIFT", "FLOOR", "CEIL", "TRUNC", "FRAC", "ROUND",
    "LEFT_SHIFT", "REMAINDER", "FMOD", "DROPOUT", "FILL", "PRELU_SFPU", "ZERO_POINT",
    "ALT_COMPLEX_ROTATE90", "MISH", "HARDMISH", "MAXIMUM", "MINIMUM", "TANHSHRINK", "THRESHOLD",
    "SOFTSHRINK", "HARDSHRINK", "HARDTANH", "HARDSIGMOID", "HARDSWISH", "WHERE_TSS", "SOFTSIGN",
    "CELU", "CLAMP_TSS", "SELU", "RPOW", "CBRT", "RECIPROCAL", "LOGICAL_NOT", NULL,
};
/* clang-format on */

/* Every other activation has the name of its op. */
static const struct {
    const char *activation, *op;
} renamed[] = {
    {"RECIP", "reciprocal"},
    {"ABS_INT32", "abs"},
    {"POWER", "pow"},
    {"LOGICAL_NOT_UNARY", "logical_not"},
    {"ADD_UNARY_SFPU", "add"},
    {"SUB_UNARY_SFPU", "subtract"},
    {"MUL_UNARY_SFPU", "multiply"},
    {"DIV_UNARY_SFPU", "divide"},
    {"UNARY_NE", "ne"},
    {"UNARY_EQ", "eq"},
    {"UNARY_GT", "gt"},
    {"UNARY_LT", "lt"},
    {"UNARY_GE", "ge"},
    {"UNARY_LE", "le"},
    {"RIGHT_SHIFT", "bitwise_right_shift"},
    {"LEFT_SHIFT", "bitwise_left_shift"},
    {"PRELU_SFPU", "leaky_relu"},
    {"WHERE_TSS", "where"},
    {"CLAMP_TSS", "hardtanh"},
    /* Approximate modes are not modelled. */
    {"GELU_APPROX", "gelu"},
    {"SIGMOID_APPROX", "sigmoid"},
};

static const tw_ttnn_op *find_op(const char *activation)
{
    const char *name = NULL;
    for (size_t i = 0; !name && i < TW_COUNT_OF(renamed); i++)
        if (strcasecmp(renamed[i].activation, activation) == 0)
            name = renamed[i].op;
    for (const char *const *type = tw_unary_op_types; !name && *type; type++)
        if (strcasecmp(*type, activation) == 0)
            name = *type;
    const tw_ttnn_op *const tables[] = {tw_unary_ops, tw_binary_ops, tw_ternary_ops};
    for (size_t i = 0; name && i < TW_COUNT_OF(tables); i++)
        for (const tw_ttnn_op *op = tables[i]; op->name; op++)
            if (strcasecmp(op->name, name) == 0)
                return op;
    return NULL;
}

tw_status tw_check_vector_mode(tw_call *call, const tw_fields *args, int64_t width)
{
    double mode = tw_fields_number(args, "vector_mode", 4);
    if (mode != 2 && mode != 4)
        return tw_refuse(call, "Invalid Vector mode value %g; vector_mode must be 2 or 4", mode);
    if (mode == 2 && width > TW_TILE_SIZE / 2)
        return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                       "vector_mode=2 computes only 16 columns of each tile, so Tilework "
                       "implements it only for tensors that narrow; use vector_mode=4");
    return TW_OK;
}

static bool takes_a_number(const tw_param *param)
{
    return !param->takes_none && param->type->accepts && param->type->accepts(&TW_INT(0));
}

enum {
    MOST_NUMBERS = 3
};

/* The numbers of an activation stand for its op's numeric parameters, in their order. */
static tw_status name_numbers(tw_call *call, const tw_schema *schema, tw_items given,
                              tw_arg out_args[MOST_NUMBERS])
{
    size_t used = 0;
    for (size_t i = 1; i < schema->count && used < MOST_NUMBERS; i++) {
        const tw_param *param = &schema->params[i];
        if (takes_a_number(param) && used < given.count) {
            out_args[used] = tw_named(param->name, given.items[used]);
            used++;
        } else if (!param->has_default) {
            return tw_refuse(call, "the activation %s needs its %s", schema->name, param->name);
        }
    }
    if (used < given.count)
        return tw_refuse(call, "the activation %s takes at most %zu numbers, not %zu", schema->name,
                         used, given.count);
    return TW_OK;
}

tw_status tw_eltwise_activate(tw_call *call, tw_eltwise *eltwise, const tw_arg *activation,
                              int *operand)
{
    if (activation->kind == TW_ARG_NONE)
        return TW_OK;
    bool is_list = activation->kind == TW_ARG_LIST;
    const char *name = is_list ? activation->list.items[0].string : activation->string;
    tw_items given = {0};
    if (is_list)
        given = (tw_items){activation->list.items + 1, activation->list.count - 1};
    const tw_ttnn_op *op = find_op(name);
    if (!op)
        return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                       "the activation '%.100s' is not implemented in Tilework", name);

    const tw_schema *schema = tw_registry_find(op->name)->schema;
    /* A lone flag asks for an approximation, which some ops offer only when they are fused. */
    if (given.count == 1 && given.items[0].kind == TW_ARG_BOOL &&
        !takes_a_number(&schema->params[1]))
        given.count = 0;
    tw_arg numbers[MOST_NUMBERS];
    tw_fields args = {schema, numbers, given.count};
    TW_TRY(name_numbers(call, schema, given, numbers));
    TW_TRY(tw_check_vector_mode(call, &args, TW_TILE_SIZE));
    const tw_formula_row *row = op->variant;
    return tw_eltwise_formula_of(call, eltwise, &args, row->formula,
                                 TW_NAMES({"x", *operand}, {"a", *operand}), operand);
}

tw_status tw_eltwise_activate_all(tw_call *call, tw_eltwise *eltwise, const char *name,
                                  int *operand)
{
    tw_items activations = tw_fields_items(&call->args, name);
    for (size_t i = 0; i < activations.count; i++)
        TW_TRY(tw_eltwise_activate(call, eltwise, &activations.items[i], operand));
    return TW_OK;
}
