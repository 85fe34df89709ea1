/* Layer and group norms that also give their statistics, with their gradients. */
#include "ttnn/moreh/moreh.h"

/* Both norms standardize the last axes of some shape. */
typedef struct norm_form {
    tw_shape shape, statistics, affine; /* to compute in; all of one rank */
    tw_shape stored_statistics, stored_affine;
    int32_t axes, axes_outside_affine;
    bool is_grouped;
} norm_form;

static tw_status read_form(tw_call *call, norm_form *form)
{
    TW_TRY(tw_moreh_check(call, 0));
    const tw_shape *input = &tw_fields_tensor(&call->args, "input")->spec.shape;
    *form = (norm_form){*input, .is_grouped = tw_fields_has(&call->args, "num_groups")};
    if (form->is_grouped) {
        const int64_t *dims = input->dims, groups = tw_fields_int(&call->args, "num_groups");
        TW_NEED(call, input->rank == 4 && groups > 0 && dims[1] % groups == 0,
                "input must be [N, C, H, W] with C divisible by num_groups, but it is %s and "
                "num_groups is %" PRId64,
                tw_shape_text(input).text, groups);
        TW_NEED(call, dims[1] > 0, "input has no channels: %s", tw_shape_text(input).text);
        form->shape = TW_SHAPE(dims[0], groups, dims[1] / groups, dims[2], dims[3]);
        form->axes = 1 << 2 | 1 << 3 | 1 << 4;
        form->axes_outside_affine = 1 << 0 | 1 << 3 | 1 << 4;
        form->stored_statistics = TW_SHAPE(1, 1, dims[0], groups);
        form->stored_affine = TW_SHAPE(1, 1, 1, dims[1]);
    } else {
        int64_t count = tw_fields_int(&call->args, "normalized_dims");
        TW_NEED(call, count > 0 && count <= input->rank,
                "normalized_dims should be from 1 to the rank of %s, not %" PRId64,
                tw_shape_text(input).text, count);
        form->axes_outside_affine = (1 << (input->rank - count)) - 1;
        form->axes = (1 << input->rank) - 1 - form->axes_outside_affine;
        form->stored_statistics = tw_shape_reduced(input, form->axes, false);
        form->stored_affine = tw_shape_reduced(input, form->axes_outside_affine, false);
    }
    form->statistics = tw_shape_reduced(&form->shape, form->axes, true);
    form->affine = tw_shape_reduced(&form->shape, form->axes_outside_affine, true);
    return TW_OK;
}

/* A layer norm computes the optional results that it is given tensors for, and a group norm those
 * that are required too. Adds None to the results for another. */
static tw_status is_wanted(tw_call *call, size_t index, const char *name, bool by_default,
                           bool *out_is_wanted)
{
    TW_TRY(tw_moreh_is_required(call, index, 3, by_default, out_is_wanted));
    *out_is_wanted |= tw_fields_has(&call->args, name);
    return *out_is_wanted ? TW_OK : tw_call_return_in(call, NULL, TW_NONE);
}

static tw_status forward(tw_call *call)
{
    norm_form form;
    tw_view x, gamma, beta, mean, variance;
    TW_TRY(read_form(call, &form));
    TW_TRY(tw_operand_view(call, "input", &form.shape, &x));
    TW_TRY(tw_operand_view(call, "gamma", &form.affine, &gamma));
    TW_TRY(tw_operand_view(call, "beta", &form.affine, &beta));
    TW_TRY(tw_mean_over(call, &x, NULL, form.axes, &mean));
    TW_TRY(tw_mean_over(call, &x, &mean, form.axes, &variance));
    const tw_binding *names =
        TW_BINDINGS({"x", .view = &x}, {"gamma", TW_FLOAT(1), &gamma}, {"beta", TW_FLOAT(0), &beta},
                    {"mean", .view = &mean}, {"variance", .view = &variance});
    TW_TRY(tw_moreh_return(
        call, (tw_moreh_result){"output", tw_first_operand(call)->spec.shape, &form.shape},
        (tw_formula){"(x - mean) * rsqrt(variance + eps) * gamma + beta", names}));

    static const char *const statistics[][3] = {
        {"mean", "mean_memory_config", "mean"},
        {"rstd", "rstd_memory_config", "rsqrt(variance + eps)"},
    };
    for (size_t i = 0; i < 2; i++) {
        const char *const *row = statistics[i];
        tw_moreh_result result = {row[0], form.stored_statistics, &form.statistics, row[1]};
        bool wanted;
        TW_TRY(is_wanted(call, i + 1, result.name, false, &wanted));
        if (wanted)
            TW_TRY(tw_moreh_return(call, result, (tw_formula){row[2], names}));
    }
    return TW_OK;
}

#define STANDARD "z = (x - mean) * rstd; "

static tw_status backward(tw_call *call)
{
    norm_form form;
    tw_view grad, x, mean, rstd, gamma, sum, along;
    TW_TRY(read_form(call, &form));
    TW_TRY(tw_operand_view(call, "output_grad", &form.shape, &grad));
    TW_TRY(tw_operand_view(call, "input", &form.shape, &x));
    TW_TRY(tw_operand_view(call, "mean", &form.statistics, &mean));
    TW_TRY(tw_operand_view(call, "rstd", &form.statistics, &rstd));
    TW_TRY(tw_operand_view(call, "gamma", &form.affine, &gamma));
    tw_shape group = tw_shape_reduced(&form.shape, ~form.axes, true);
    const tw_binding *names =
        TW_BINDINGS({"g", .view = &grad}, {"x", .view = &x}, {"mean", .view = &mean},
                    {"rstd", .view = &rstd}, {"gamma", TW_FLOAT(1), &gamma}, {"sum", .view = &sum},
                    {"along", .view = &along}, {"count", TW_INT(tw_shape_count(&group))});

    bool wanted;
    TW_TRY(is_wanted(call, 0, "input_grad", form.is_grouped, &wanted));
    if (wanted) {
        TW_TRY(
            tw_formula_reduce(call, (tw_formula){"g * gamma", names}, TW_FN_ADD, form.axes, &sum));
        TW_TRY(tw_formula_reduce(call, (tw_formula){STANDARD "g * gamma * z", names}, TW_FN_ADD,
                                 form.axes, &along));
        tw_moreh_result result = {"input_grad", tw_fields_tensor(&call->args, "input")->spec.shape,
                                  &form.shape, "input_grad_memory_config"};
        TW_TRY(tw_moreh_return(
            call, result,
            (tw_formula){STANDARD "rstd * (g * gamma - (sum + z * along) / count)", names}));
    }

    static const char *const affine[][3] = {
        {"gamma_grad", "gamma_grad_memory_config", STANDARD "g * z"},
        {"beta_grad", "beta_grad_memory_config", "g"},
    };
    for (size_t i = 0; i < 2; i++) {
        const char *const *row = affine[i];
        TW_TRY(is_wanted(call, i + 1, row[0], false, &wanted));
        if (!wanted)
            continue;
        TW_TRY(tw_formula_reduce(call, (tw_formula){row[2], names}, TW_FN_ADD,
                                 form.axes_outside_affine, &sum));
        TW_TRY(tw_moreh_return(call,
                               (tw_moreh_result){row[0], form.stored_affine, &form.affine, row[1]},
                               (tw_formula){"sum", names}));
    }
    return TW_OK;
}

#define AFFINE "float eps=1e-5, Tensor? gamma=None, Tensor? beta=None, *, "
#define RESULTS                                                                                    \
    "Tensor? output=None, Tensor? mean=None, Tensor? rstd=None, MemoryConfig? "                    \
    "memory_config=None, "
#define SAVED "Tensor output_grad, Tensor input, Tensor mean, Tensor rstd, "
#define GRADIENTS                                                                                  \
    "Tensor? gamma=None, Tensor? input_grad=None, Tensor? gamma_grad=None, Tensor? "               \
    "beta_grad=None, "
#define REQUIRED "bool[]? are_required_outputs=None, "
#define FORWARD_DOC "The normalized input, its means and its reciprocal standard deviations."
#define BACKWARD_DOC "The gradients of the input, gamma and beta."

const tw_ttnn_op tw_moreh_norm_ops[] = {
    {"moreh_group_norm",
     "Tensor input, size num_groups, " AFFINE REQUIRED RESULTS
     "MemoryConfig? mean_memory_config=None, MemoryConfig? "
     "rstd_memory_config=None, " TW_MOREH_KERNEL,
     forward, .doc = FORWARD_DOC, .returns_list = true},
    {"moreh_group_norm_backward",
     SAVED
     "size num_groups, *, " REQUIRED GRADIENTS
     "MemoryConfig? input_grad_memory_config=None, MemoryConfig? gamma_grad_memory_config=None, "
     "MemoryConfig? beta_grad_memory_config=None, " TW_MOREH_KERNEL,
     backward, .doc = BACKWARD_DOC, .returns_list = true},
    {"moreh_layer_norm", "Tensor input, size normalized_dims, " AFFINE RESULTS TW_MOREH_KERNEL,
     forward, .doc = FORWARD_DOC, .returns_list = true},
    {"moreh_layer_norm_backward", SAVED "size normalized_dims, *, " GRADIENTS TW_MOREH_OPTIONS,
     backward, .doc = BACKWARD_DOC, .returns_list = true},
    {0},
};
