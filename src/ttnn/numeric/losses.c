/* Losses: a function of the difference of two tensors, which may then be summed or averaged. */
#include "ttnn/formulas.h"
#include "ttnn/operands.h"

static tw_status run_loss(tw_call *call)
{
    static const char *const reductions[] = {NULL, "mean", "sum"};
    tw_tensor *reference = tw_fields_tensor(&call->args, "input_reference"), *result;
    TW_TRY(tw_call_need_floats(call, reference, "input_reference"));
    TW_TRY(tw_call_need_floats(call, tw_fields_tensor(&call->args, "input_prediction"),
                               "input_prediction"));
    TW_TRY(tw_formula_result(call, (tw_formula){call->op->variant}, &reference->spec,
                             "output_tensor", &result));
    const char *reduction = reductions[tw_fields_enum(&call->args, "reduction", 0)];
    tw_arg memory = tw_named("memory_config", *tw_fields_get(&call->args, "memory_config"));
    if (reduction)
        TW_TRY(tw_call_step(call, reduction, TW_ARGS(TW_TENSOR(result), memory), &result));
    return tw_call_return(call, result);
}

#define LOSS                                                                                       \
    "Tensor input_reference, Tensor input_prediction, *, "                                         \
    "LossReductionMode reduction=NONE, " TW_OUTPUT_OPTIONS

const tw_ttnn_op tw_loss_ops[] = {
    {"l1_loss", LOSS, run_loss, "abs(input_reference - input_prediction)",
     "The absolute error. output_tensor takes the errors before they are reduced."},
    {"mse_loss", LOSS, run_loss, "square(input_reference - input_prediction)",
     "The squared error. output_tensor takes the errors before they are reduced."},
    {0},
};
