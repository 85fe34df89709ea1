/* Functions of one tensor. Each is also an activation that other ops can fuse. */
#include <string.h>
#include <strings.h>

#include "ttnn/eltwise/eltwise.h"

typedef struct unary {
    tw_fn fn;
    double constants[TW_FN_MAX_ARITY - 1]; /* operands that the schema has no float for */
} unary;

/* Operands after the first come from `given`, then from the float parameters of `args`. */
static tw_status apply(tw_call *call, tw_eltwise *eltwise, const unary *row, const tw_fields *args,
                       tw_items given, int *operand)
{
    int operands[TW_FN_MAX_ARITY] = {*operand};
    size_t index = 0;
    for (int i = 1; i < tw_function_of(row->fn)->arity; i++) {
        const tw_schema *schema = args->schema;
        while (index < schema->count && strcmp(schema->params[index].type->name, "float") != 0)
            index++;
        tw_arg number = TW_FLOAT(row->constants[i - 1]);
        if (index < schema->count)
            number = (size_t)i <= given.count ? given.items[i - 1] : *tw_fields_at(args, index);
        if (number.kind == TW_ARG_NONE)
            return tw_refuse(call, "the activation %s needs its %s", schema->name,
                             schema->params[index].name);
        TW_TRY(tw_eltwise_operand(call, eltwise, &number, &operands[i]));
        index++;
    }
    return tw_eltwise_apply(call, eltwise, row->fn, operands, operand);
}

/* The other modes compute only some faces of each tile. */
static tw_status check_vector_mode(tw_call *call, const tw_arg *mode)
{
    if (tw_arg_number(mode) != 4)
        return tw_fail(call->err, TW_ERR_UNSUPPORTED, "Tilework implements only vector_mode=4");
    return TW_OK;
}

static tw_status run_unary(tw_call *call)
{
    const tw_arg *input = tw_fields_at(&call->args, 0);
    if (!tw_memory_is_sharded(&input->tensor->spec.memory))
        TW_TRY(tw_call_need_tiles(call, input->tensor, "input_tensor"));
    if (tw_fields_has(&call->args, "vector_mode"))
        TW_TRY(check_vector_mode(call, tw_fields_get(&call->args, "vector_mode")));
    tw_eltwise eltwise = tw_eltwise_begin(input->tensor->spec.dtype);
    int operand;
    TW_TRY(tw_eltwise_operand(call, &eltwise, input, &operand));
    TW_TRY(apply(call, &eltwise, call->op->variant, &call->args, (tw_items){0}, &operand));
    return tw_eltwise_finish(call, &eltwise);
}

/* Numbers past the op's floats may only choose a mode that changes no value here. */
static tw_status check_parameters(tw_call *call, const tw_schema *schema, tw_items given)
{
    size_t used = 0;
    bool has_vector_mode = false, has_approximate_mode = false;
    for (size_t i = 0; i < schema->count; i++) {
        used += strcmp(schema->params[i].type->name, "float") == 0;
        has_vector_mode |= strcmp(schema->params[i].name, "vector_mode") == 0;
        has_approximate_mode |= strcmp(schema->params[i].name, "fast_and_approximate_mode") == 0;
    }
    if (has_vector_mode && used < given.count)
        TW_TRY(check_vector_mode(call, &given.items[used++]));
    used += has_approximate_mode;
    if (given.count > used)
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

    /* Approximate modes are not modelled. */
    static const char approximate[] = "_approx";
    size_t length = strlen(name), suffix = sizeof approximate - 1;
    if (length > suffix && strcmp(name + length - suffix, approximate) == 0)
        length -= suffix;
    for (const tw_ttnn_op *op = tw_unary_ops; op->name; op++) {
        if (strlen(op->name) != length || strncasecmp(op->name, name, length) != 0)
            continue;
        tw_fields defaults = {.schema = tw_registry_find(op->name)->schema};
        TW_TRY(check_parameters(call, defaults.schema, given));
        return apply(call, eltwise, op->variant, &defaults, given, operand);
    }
    return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                   "the activation '%.100s' is not implemented in Tilework", name);
}

#define PLAIN "*, "
#define APPROXIMATE "*, bool fast_and_approximate_mode=False, "
#define UNARY(name, options, ...)                                                                  \
    {                                                                                              \
        name, "Tensor input_tensor, " options TW_OUTPUT_OPTIONS, run_unary, &(const unary)         \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

const tw_ttnn_op tw_unary_ops[] = {
    UNARY("abs", PLAIN, TW_FN_ABS),
    UNARY("ceil", PLAIN, TW_FN_CEIL),
    UNARY("cos", PLAIN, TW_FN_COS),
    UNARY("elu", "*, float alpha=1.0, ", TW_FN_ELU),
    UNARY("erf", APPROXIMATE, TW_FN_ERF),
    UNARY("exp", APPROXIMATE, TW_FN_EXP),
    UNARY("floor", PLAIN, TW_FN_FLOOR),
    UNARY("gelu", APPROXIMATE, TW_FN_GELU),
    UNARY("hardsigmoid", PLAIN, TW_FN_HARDSIGMOID),
    UNARY("hardswish", PLAIN, TW_FN_HARDSWISH),
    UNARY("hardtanh", "*, float min_val=-1.0, float max_val=1.0, ", TW_FN_CLAMP),
    UNARY("identity", PLAIN, TW_FN_IDENTITY),
    UNARY("leaky_relu", "float negative_slope, *, ", TW_FN_LEAKY_RELU),
    UNARY("log", APPROXIMATE, TW_FN_LOG),
    UNARY("logical_not", PLAIN, TW_FN_LOGICAL_NOT),
    UNARY("mish", PLAIN, TW_FN_MISH),
    UNARY("neg", PLAIN, TW_FN_NEG),
    UNARY("reciprocal", PLAIN, TW_FN_RECIPROCAL),
    UNARY("relu", PLAIN, TW_FN_RELU),
    UNARY("relu6", PLAIN, TW_FN_CLAMP, {0, 6}),
    UNARY("rsqrt", APPROXIMATE, TW_FN_RSQRT),
    UNARY("sigmoid", APPROXIMATE "size vector_mode=4, ", TW_FN_SIGMOID),
    UNARY("sign", PLAIN, TW_FN_SIGN),
    UNARY("silu", PLAIN, TW_FN_SILU),
    UNARY("sin", PLAIN, TW_FN_SIN),
    UNARY("softplus", "*, float beta=1.0, float threshold=20.0, ", TW_FN_SOFTPLUS),
    UNARY("sqrt", APPROXIMATE, TW_FN_SQRT),
    UNARY("square", PLAIN, TW_FN_SQUARE),
    UNARY("tanh", APPROXIMATE, TW_FN_TANH),
    {0},
};
