/* Functions of two operands, which broadcast. The result follows the left tensor. */
#include "ttnn/eltwise/eltwise.h"

typedef struct binary {
    tw_fn fn;
    bool swaps_operands;
} binary;

static tw_status activate_all(tw_call *call, tw_eltwise *eltwise, const char *name, int *operand)
{
    tw_items activations = tw_fields_items(&call->args, name);
    for (size_t i = 0; i < activations.count; i++)
        TW_TRY(tw_eltwise_activate(call, eltwise, &activations.items[i], operand));
    return TW_OK;
}

static tw_status run_binary(tw_call *call)
{
    const binary *row = call->op->variant;
    const tw_arg *a = tw_fields_at(&call->args, 0), *b = tw_fields_at(&call->args, 1);
    const tw_arg *leader = a->kind == TW_ARG_TENSOR ? a : b;
    if (leader->kind != TW_ARG_TENSOR)
        return tw_refuse(call, "one of the operands must be a tensor");

    tw_eltwise eltwise = tw_eltwise_begin(leader->tensor->spec.dtype);
    int operands[TW_FN_MAX_ARITY] = {0}, result;
    int *left = &operands[row->swaps_operands], *right = &operands[!row->swaps_operands];
    TW_TRY(tw_eltwise_operand(call, &eltwise, a, left));
    TW_TRY(tw_eltwise_operand(call, &eltwise, b, right));
    TW_TRY(activate_all(call, &eltwise, "input_tensor_a_activations", left));
    TW_TRY(activate_all(call, &eltwise, "input_tensor_b_activations", right));
    TW_TRY(tw_eltwise_apply(call, &eltwise, row->fn, operands, &result));
    TW_TRY(activate_all(call, &eltwise, "activations", &result));
    return tw_eltwise_finish(call, &eltwise);
}

#define PLAIN "Tensor input_tensor_a, TensorOrScalar input_tensor_b, *, "
#define APPROXIMATE PLAIN "bool fast_and_approximate_mode=False, "
#define BINARY(name, operands, ...)                                                                \
    {                                                                                              \
        name,                                                                                      \
            operands "DataType? dtype=None, " TW_OUTPUT_OPTIONS                                    \
                     ", Activation[]? activations=None, "                                          \
                     "Activation[]? input_tensor_a_activations=None, "                             \
                     "Activation[]? input_tensor_b_activations=None, bool? use_legacy=None",       \
            run_binary, &(const binary)                                                            \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

const tw_ttnn_op tw_binary_ops[] = {
    BINARY("add", PLAIN, TW_FN_ADD),
    BINARY("div", APPROXIMATE "bool accurate_mode=False, Unsupported round_mode=None, ", TW_FN_DIV),
    BINARY("divide", APPROXIMATE, TW_FN_DIV),
    BINARY("eq", PLAIN, TW_FN_EQ),
    BINARY("ge", PLAIN, TW_FN_GE),
    BINARY("gt", PLAIN, TW_FN_GT),
    BINARY("le", PLAIN, TW_FN_LE),
    BINARY("logical_and", PLAIN, TW_FN_LOGICAL_AND),
    BINARY("logical_or", PLAIN, TW_FN_LOGICAL_OR),
    BINARY("lt", PLAIN, TW_FN_LT),
    BINARY("maximum", PLAIN, TW_FN_MAXIMUM),
    BINARY("minimum", PLAIN, TW_FN_MINIMUM),
    BINARY("mul", APPROXIMATE, TW_FN_MUL),
    BINARY("multiply", APPROXIMATE, TW_FN_MUL),
    BINARY("ne", PLAIN, TW_FN_NE),
    BINARY("pow", "TensorOrScalar input_tensor, TensorOrScalar exponent, *, ", TW_FN_POW),
    BINARY("rsub", PLAIN, TW_FN_SUB, .swaps_operands = true),
    BINARY("sub", PLAIN, TW_FN_SUB),
    BINARY("subtract", PLAIN, TW_FN_SUB),
    {0},
};
