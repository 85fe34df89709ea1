/* Functions of three operands, which broadcast. */
#include "ttnn/eltwise/eltwise.h"

static tw_status read_operand(tw_call *call, tw_eltwise *eltwise, size_t index, int *out_operand)
{
    const tw_arg *arg = tw_fields_at(&call->args, index);
    if (arg->kind == TW_ARG_TENSOR && !tw_memory_is_sharded(&arg->tensor->spec.memory))
        TW_TRY(tw_call_need_tiles(call, arg->tensor, call->args.schema->params[index].name));
    return tw_eltwise_operand(call, eltwise, arg, out_operand);
}

static tw_status where(tw_call *call)
{
    const tw_tensor *leader = tw_fields_tensor(&call->args, "true_value");
    leader = leader ? leader : tw_fields_tensor(&call->args, "false_value");
    leader = leader ? leader : tw_fields_tensor(&call->args, "predicate");
    tw_eltwise eltwise = tw_eltwise_begin(leader->spec.dtype);
    int operands[TW_FN_MAX_ARITY], result;
    for (size_t i = 0; i < TW_FN_MAX_ARITY; i++)
        TW_TRY(read_operand(call, &eltwise, i, &operands[i]));
    TW_TRY(tw_eltwise_apply(call, &eltwise, TW_FN_WHERE, operands, &result));
    return tw_eltwise_finish(call, &eltwise);
}

static tw_status clamp(tw_call *call)
{
    if (!tw_fields_has(&call->args, "min") && !tw_fields_has(&call->args, "max"))
        return tw_refuse(call, "Only one of 'min' or 'max' can be None. Please provide one value");
    tw_eltwise eltwise = tw_eltwise_begin(tw_fields_at(&call->args, 0)->tensor->spec.dtype);
    int operands[TW_FN_MAX_ARITY] = {0};
    TW_TRY(read_operand(call, &eltwise, 0, &operands[0]));
    for (size_t bound = 1; bound <= 2; bound++) {
        if (tw_fields_at(&call->args, bound)->kind == TW_ARG_NONE)
            continue;
        TW_TRY(read_operand(call, &eltwise, bound, &operands[1]));
        TW_TRY(tw_eltwise_apply(call, &eltwise, bound == 1 ? TW_FN_MAXIMUM : TW_FN_MINIMUM,
                                operands, &operands[0]));
    }
    return tw_eltwise_finish(call, &eltwise);
}

#define CLAMP                                                                                      \
    "Tensor input_tensor, TensorOrScalar? min=None, TensorOrScalar? max=None, "                    \
    "*, " TW_OUTPUT_OPTIONS

const tw_ttnn_op tw_ternary_ops[] = {
    {"clamp", CLAMP, clamp},
    {"clip", CLAMP, clamp},
    {"where",
     "Tensor predicate, TensorOrScalar true_value, TensorOrScalar false_value, "
     "*, " TW_OUTPUT_OPTIONS,
     where},
    {0},
};
