/* The negative log likelihood of inputs [N, C, ...] and targets [N, ...], with its gradients. */
#include <string.h>

#include "ttnn/moreh/moreh.h"

enum {
    CLASS_AXIS = 1 << 1
};

/* Each has the rank of the input. */
typedef struct label_views {
    tw_view target, classes, weight;
} label_views;

#define LABELS(of)                                                                                 \
    {"target", .view = &(of).target}, {"class", .view = &(of).classes},                            \
    {                                                                                              \
        "weight", TW_FLOAT(1), &(of).weight                                                        \
    }
#define IF_TARGET(value) "where(target == class && target != ignore_index, " value ", 0)"

static tw_status read_labels(tw_call *call, const tw_shape *input, label_views *out)
{
    TW_TRY(tw_moreh_check(call, 0));
    TW_NEED(call, input->rank >= 2, "the input must be [N, C, ...], not %s",
            tw_shape_text(input).text);
    tw_shape samples = tw_shape_reduced(input, CLASS_AXIS, true),
             classes = tw_shape_reduced(input, ~CLASS_AXIS, true);
    TW_TRY(tw_operand_view(call, "target_tensor", &samples, &out->target));
    TW_TRY(tw_operand_view(call, "weight_tensor", &classes, &out->weight));
    TW_TRY(tw_moreh_ramp(call, (tw_type){TW_FLOAT32, classes}, 0, 1, &out->classes));
    bool is_outside;
    TW_TRY(tw_formula_holds_somewhere(
        call,
        TW_FORMULA("target != ignore_index && (target < 0 || target >= count)", LABELS(*out),
                   {"count", TW_INT(input->dims[1])}),
        &is_outside));
    TW_NEED(call, !is_outside,
            "a target is neither ignore_index nor one of the %" PRId64 " classes", input->dims[1]);
    return TW_OK;
}

static tw_status nll_loss(tw_call *call)
{
    const tw_shape *input = &tw_first_operand(call)->spec.shape;
    const char *reduction = tw_fields_get(&call->args, "reduction")->string;
    bool is_mean = strcmp(reduction, "mean") == 0, is_none = strcmp(reduction, "none") == 0;
    TW_NEED(call, is_mean || is_none || strcmp(reduction, "sum") == 0,
            "reduction must be 'none', 'mean' or 'sum', not '%.100s'", reduction);
    label_views labels;
    tw_view loss, total = {0}, divisor;
    TW_TRY(read_labels(call, input, &labels));
    const tw_binding *names =
        TW_BINDINGS(LABELS(labels), {"loss", .view = &loss}, {"total", TW_FLOAT(1), &total});
    TW_TRY(tw_formula_reduce(call, (tw_formula){IF_TARGET("-weight * input_tensor"), names},
                             TW_FN_ADD, is_none ? CLASS_AXIS : -1, &loss));
    if (is_mean) {
        tw_tensor *given = tw_fields_tensor(&call->args, "divisor_tensor");
        TW_NEED(call, given, "Divisor tensor must not be empty: a mean stores its divisor there");
        given->buffer->is_dry |= call->is_dry;
        TW_TRY(tw_operand_view(call, "divisor_tensor", &loss.shape, &divisor));
        TW_TRY(tw_formula_reduce(call, (tw_formula){IF_TARGET("weight"), names}, TW_FN_ADD, -1,
                                 &total));
        TW_TRY(tw_formula_fill_view(call, (tw_formula){"total", names}, &divisor));
    }
    tw_shape shape = is_none ? tw_shape_reduced(input, CLASS_AXIS, false) : TW_SHAPE(1, 1);
    return tw_moreh_return(call, (tw_moreh_result){"output_tensor", shape, &loss.shape},
                           (tw_formula){"loss / total", names});
}

static tw_status nll_loss_backward(tw_call *call)
{
    const tw_tensor *given = tw_fields_tensor(&call->args, "input_grad_tensor");
    TW_NEED(call, given, "input_grad_tensor must be given, as nothing else has its shape");
    bool is_mean = tw_fields_flag(&call->args, "reduction_mean");
    TW_NEED(call, !is_mean || tw_fields_has(&call->args, "divisor_tensor"),
            "a mean needs the divisor_tensor that moreh_nll_loss filled");
    label_views labels;
    tw_view grad, divisor = {0};
    TW_TRY(read_labels(call, &given->spec.shape, &labels));
    bool is_reduced = tw_fields_has(&call->args, "reduction_mean");
    TW_TRY(tw_operand_view(call, "output_grad_tensor",
                           is_reduced ? &(tw_shape){0} : &labels.target.shape, &grad));
    if (is_mean)
        TW_TRY(tw_operand_view(call, "divisor_tensor", &(tw_shape){0}, &divisor));
    return tw_moreh_return(call, (tw_moreh_result){"input_grad_tensor", given->spec.shape},
                           TW_FORMULA(IF_TARGET("-weight * g / total"), LABELS(labels),
                                      {"g", .view = &grad}, {"total", TW_FLOAT(1), &divisor}));
}

#define OPTIONS "int ignore_index=-100, " TW_MOREH_OPTIONS

const tw_ttnn_op tw_moreh_loss_ops[] = {
    {"moreh_nll_loss",
     "Tensor input_tensor, Tensor target_tensor, str reduction, *, Tensor? weight_tensor=None, "
     "Tensor? divisor_tensor=None, Tensor? output_tensor=None, " OPTIONS,
     nll_loss, .doc = "The negative log likelihood. A mean writes its divisor to divisor_tensor."},
    {"moreh_nll_loss_backward",
     "Tensor target_tensor, Tensor output_grad_tensor, bool reduction_mean, *, "
     "Tensor? weight_tensor=None, Tensor? input_grad_tensor=None, "
     "Tensor? divisor_tensor=None, " OPTIONS,
     nll_loss_backward, .doc = "The gradient of a summed or averaged negative log likelihood."},
    {"moreh_nll_loss_unreduced_backward",
     "Tensor target_tensor, Tensor output_grad_tensor, *, Tensor? weight_tensor=None, "
     "Tensor? input_grad_tensor=None, " OPTIONS,
     nll_loss_backward, .doc = "The gradient of the negative log likelihood of each sample."},
    {0},
};
