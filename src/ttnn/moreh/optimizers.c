/* Steps of optimizers, as PyTorch takes them. A result may be given the tensor that it replaces. */
#include <math.h>

#include "ttnn/moreh/moreh.h"

static tw_status check_state(tw_call *call, int also)
{
    TW_TRY(tw_moreh_check(call, also));
    const tw_shape *shape = &tw_first_operand(call)->spec.shape;
    for (size_t i = 0; i < call->args.schema->count; i++) {
        const tw_arg *arg = tw_fields_at(&call->args, i);
        TW_NEED(call, arg->kind != TW_ARG_TENSOR || tw_shape_equal(&arg->tensor->spec.shape, shape),
                "%s must have the shape of param_in, %s", call->args.schema->params[i].name,
                tw_shape_text(shape).text);
    }
    return TW_OK;
}

/* None for an absent view. */
static tw_status return_state(tw_call *call, const char *name, const char *memory,
                              const tw_view *state)
{
    if (!tw_view_is_present(state))
        return tw_call_return_in(call, NULL, TW_NONE);
    return tw_moreh_return(call, (tw_moreh_result){name, state->shape, .memory = memory},
                           TW_FORMULA("state", {"state", .view = state}));
}

static tw_status adam(tw_call *call)
{
    bool decays_weights = *(const bool *)call->op->variant;
    bool is_amsgrad = tw_fields_flag(&call->args, "amsgrad");
    TW_TRY(check_state(call, decays_weights ? TW_TAKES_BFLOAT8 : 0));
    TW_NEED(call, !is_amsgrad || tw_fields_has(&call->args, "max_exp_avg_sq_in"),
            "amsgrad needs max_exp_avg_sq_in");
    double decay = tw_fields_number(&call->args, "weight_decay", 0),
           beta1 = tw_fields_number(&call->args, "beta1", 0),
           beta2 = tw_fields_number(&call->args, "beta2", 0),
           step = tw_fields_number(&call->args, "step", 0);
    tw_view mean, squares, largest = {0};
    const tw_binding *names = TW_BINDINGS(
        {"of_grad", TW_FLOAT(decays_weights ? 0 : decay)},
        {"of_param", TW_FLOAT(decays_weights ? decay : 0)}, {"new1", TW_FLOAT(1 - beta1)},
        {"new2", TW_FLOAT(1 - beta2)}, {"bias1", TW_FLOAT(1 - pow(beta1, step))},
        {"bias2", TW_FLOAT(1 - pow(beta2, step))}, {"mean", .view = &mean},
        {"squares", .view = &squares}, {"scale", .view = is_amsgrad ? &largest : &squares});

    static const char next_mean[] = "beta1 * exp_avg_in + new1 * (grad + of_grad * param_in)",
                      next_squares[] =
                          "beta2 * exp_avg_sq_in + new2 * square(grad + of_grad * param_in)",
                      next_param[] = "param_in * (1 - lr * of_param) - "
                                     "lr / bias1 * mean / (sqrt(scale / bias2) + eps)";
    TW_TRY(tw_formula_view(call, (tw_formula){next_mean, names}, &mean));
    TW_TRY(tw_formula_view(call, (tw_formula){next_squares, names}, &squares));
    if (is_amsgrad)
        TW_TRY(tw_formula_view(call, (tw_formula){"maximum(max_exp_avg_sq_in, squares)", names},
                               &largest));
    TW_TRY(tw_moreh_return(call, (tw_moreh_result){"param_out", mean.shape},
                           (tw_formula){next_param, names}));
    TW_TRY(return_state(call, "exp_avg_out", NULL, &mean));
    TW_TRY(return_state(call, "exp_avg_sq_out", NULL, &squares));
    return return_state(call, "max_exp_avg_sq_out", NULL, &largest);
}

#define DECAYED "g = grad + weight_decay * param_in; "

static tw_status sgd(tw_call *call)
{
    TW_TRY(check_state(call, 0));
    bool has_momentum = tw_fields_number(&call->args, "momentum", 0) != 0;
    bool goes_on = has_momentum && tw_fields_flag(&call->args, "momentum_initialized");
    TW_NEED(call, !goes_on || tw_fields_has(&call->args, "momentum_buffer_in"),
            "momentum_initialized needs momentum_buffer_in");
    tw_view buffer = {0};
    const char *next_buffer =
        goes_on ? DECAYED "momentum * momentum_buffer_in + (1 - dampening) * g" : DECAYED "g";
    if (has_momentum)
        TW_TRY(tw_formula_view(call, (tw_formula){next_buffer}, &buffer));

    const char *next_param = !has_momentum                             ? DECAYED "param_in - lr * g"
                             : tw_fields_flag(&call->args, "nesterov") ? DECAYED
                                 "param_in - lr * (g + momentum * buffer)"
                                                                       : "param_in - lr * buffer";
    tw_moreh_result param = {"param_out", tw_first_operand(call)->spec.shape,
                             .memory = "param_out_memory_config"};
    TW_TRY(tw_moreh_return(call, param, TW_FORMULA(next_param, {"buffer", .view = &buffer})));
    return return_state(call, "momentum_buffer_out", "momentum_buffer_out_memory_config", &buffer);
}

/* The norm of the tensors' norms. */
static tw_status find_total_norm(tw_call *call, tw_items inputs, double p, tw_view *out_view)
{
    tw_view norms;
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, TW_SHAPE((int64_t)inputs.count)}, &norms));
    for (size_t i = 0; i < inputs.count; i++) {
        const tw_spec *spec = &inputs.items[i].tensor->spec;
        TW_NEED(call, spec->dtype == TW_BFLOAT16 && spec->layout == TW_TILED,
                "inputs must be bfloat16 in tiles, but number %zu is %s", i,
                tw_spec_text(spec).text);
        tw_view values, norm, place = tw_view_slice(&norms, 0, (int64_t)i, 1, 1);
        TW_TRY(tw_call_view(call, inputs.items[i].tensor, &values));
        TW_TRY(tw_moreh_norm(call, &values, p, -1, &norm));
        TW_TRY(tw_call_reshape_view(call, &norm, &place.shape));
        TW_TRY(tw_formula_fill_view(call, TW_FORMULA("norm", {"norm", .view = &norm}), &place));
    }
    TW_TRY(tw_moreh_norm(call, &norms, p, -1, out_view));
    return tw_call_reshape_view(call, out_view, &(tw_shape){0});
}

static tw_status clip_grad_norm(tw_call *call)
{
    tw_items inputs = tw_fields_items(&call->args, "inputs");
    double p = tw_fields_number(&call->args, "norm_type", 2);
    TW_NEED(call, inputs.count > 0, "inputs is empty");
    TW_TRY(tw_moreh_check(call, 0));
    tw_view total;
    TW_TRY(find_total_norm(call, inputs, p, &total));
    TW_NEED(call,
            call->is_dry || !tw_fields_flag(&call->args, "error_if_nonfinite") ||
                isfinite(*tw_view_floats(&total)),
            "The total norm of order %g for gradients from `parameters` is non-finite, so it "
            "cannot be clipped. Pass error_if_nonfinite=False to scale by it all the same",
            p);
    tw_binding norm = {"norm", .view = &total};
    TW_TRY(tw_moreh_return(call, (tw_moreh_result){"total_norm", TW_SHAPE(1, 1)},
                           TW_FORMULA("norm", norm)));
    for (size_t i = 0; i < inputs.count; i++) {
        tw_view values;
        inputs.items[i].tensor->buffer->is_dry |= call->is_dry;
        TW_TRY(tw_call_view(call, inputs.items[i].tensor, &values));
        TW_TRY(tw_formula_fill_view(
            call,
            TW_FORMULA("x * minimum(max_norm / (norm + 1e-6), 1)", norm, {"x", .view = &values}),
            &values));
    }
    return TW_OK;
}

#define ADAM_INPUTS "Tensor param_in, Tensor grad, Tensor exp_avg_in, Tensor exp_avg_sq_in, "
#define ADAM_SETTINGS(decay)                                                                       \
    "float lr=0.001, float beta1=0.9, float beta2=0.999, float eps=1e-8, float "                   \
    "weight_decay=" decay ", size step=0, bool amsgrad=False, "
#define ADAM_OUTPUTS                                                                               \
    "Tensor? max_exp_avg_sq_in=None, Tensor? param_out=None, Tensor? exp_avg_out=None, "           \
    "Tensor? exp_avg_sq_out=None, Tensor? max_exp_avg_sq_out=None, " TW_MOREH_OPTIONS

const tw_ttnn_op tw_moreh_optimizer_ops[] = {
    {"moreh_adam", ADAM_INPUTS "*, " ADAM_SETTINGS("0.0") ADAM_OUTPUTS, adam, &(const bool){false},
     "A step of Adam. The first has step=1.", .runtime_args = "lr step", .returns_list = true},
    {"moreh_adamw", ADAM_INPUTS ADAM_SETTINGS("0.01") "*, " ADAM_OUTPUTS, adam, &(const bool){true},
     "A step of AdamW. The first has step=1.", .runtime_args = "lr step", .returns_list = true},
    {"moreh_clip_grad_norm",
     "Tensor[] inputs, float max_norm, float norm_type=2.0, bool error_if_nonfinite=False, *, "
     "Tensor? total_norm=None, " TW_MOREH_OPTIONS,
     clip_grad_norm,
     .doc = "Scales the tensors in place to a joint norm of at most max_norm, and returns the norm "
            "that they had."},
    {"moreh_sgd",
     "Tensor param_in, Tensor grad, Tensor? momentum_buffer_in=None, Tensor? param_out=None, "
     "Tensor? momentum_buffer_out=None, float lr=0.001, float momentum=0.0, float dampening=0.0, "
     "float weight_decay=0.0, bool nesterov=False, *, bool momentum_initialized, "
     "MemoryConfig? param_out_memory_config=None, "
     "MemoryConfig? momentum_buffer_out_memory_config=None, " TW_MOREH_KERNEL,
     sgd, .doc = "A step of stochastic gradient descent.", .returns_list = true},
    {0},
};
