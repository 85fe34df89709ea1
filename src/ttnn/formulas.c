#include "ttnn/formulas.h"

#include <assert.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/formula.h"
#include "tensor/axes.h"

typedef struct compiled {
    tw_call *call;
    const tw_binding *bindings;
    tw_elementwise_params params;
    tw_view inputs[TW_EXPR_MAX_INPUTS];
    tw_shape shape; /* that the inputs broadcast to */
} compiled;

static tw_status look_up(void *context, const char *name, int *out_operand)
{
    compiled *formula = context;
    tw_expr *expr = &formula->params.expr;
    const tw_binding *binding = formula->bindings;
    while (binding && binding->name && strcmp(binding->name, name) != 0)
        binding++;
    tw_binding found = binding && binding->name
                           ? *binding
                           : (tw_binding){name, *tw_fields_get(&formula->call->args, name)};
    if (found.view && !tw_view_is_present(found.view))
        found.view = NULL;
    if (!found.view && found.arg.kind != TW_ARG_TENSOR) {
        if (found.arg.kind != TW_ARG_NONE)
            *out_operand = tw_expr_constant(expr, (tw_scalar){.real = tw_arg_number(&found.arg)});
        return TW_OK;
    }

    assert(expr->input_count < TW_EXPR_MAX_INPUTS);
    *out_operand = expr->input_count++;
    tw_view *view = &formula->inputs[*out_operand];
    if (found.view)
        *view = *found.view;
    else
        TW_TRY(tw_call_view(formula->call, found.arg.tensor, view));
    if (!tw_shape_broadcast(&formula->shape, &view->shape, &formula->shape))
        return tw_refuse(formula->call,
                         "Broadcasting rule violation: shapes %s and %s do not match",
                         tw_shape_text(&formula->shape).text, tw_shape_text(&view->shape).text);
    return TW_OK;
}

/* The result has at least `shape`. */
static tw_status compile(tw_call *call, tw_formula formula, tw_shape shape, compiled *out)
{
    *out = (compiled){call, formula.bindings, .shape = shape};
    tw_formula_scope scope = {NULL, look_up, out};
    return tw_formula_append(&out->params.expr, formula.text, &scope, NULL, call->err);
}

static tw_status run(compiled *formula, const tw_view *output)
{
    if (!tw_shape_equal(&formula->shape, &output->shape))
        return tw_refuse(formula->call, "the operands broadcast to %s, but the result is %s",
                         tw_shape_text(&formula->shape).text, tw_shape_text(&output->shape).text);
    int count = formula->params.expr.input_count;
    for (int i = 0; i < count; i++)
        formula->inputs[i] = tw_view_broadcast(&formula->inputs[i], &output->shape);
    formula->params.dtype = output->dtype;
    return tw_call_run(formula->call, &tw_op_elementwise,
                       &(tw_op_args){&formula->params, formula->inputs, count}, output);
}

tw_status tw_formula_fill_view(tw_call *call, tw_formula formula, const tw_view *output)
{
    compiled steps;
    TW_TRY(compile(call, formula, output->shape, &steps));
    return run(&steps, output);
}

tw_status tw_formula_fill(tw_call *call, tw_formula formula, tw_tensor *output)
{
    tw_view target;
    TW_TRY(tw_call_view(call, output, &target));
    return tw_formula_fill_view(call, formula, &target);
}

tw_status tw_formula_store(tw_call *call, tw_formula formula, tw_tensor *output)
{
    compiled steps;
    TW_TRY(compile(call, formula, (tw_shape){0}, &steps));
    steps.params.dtype = TW_FLOAT32;
    tw_op_args args = {&steps.params, steps.inputs, steps.params.expr.input_count};
    return tw_call_compute(call, &tw_op_elementwise, &args, output);
}

tw_status tw_formula_result(tw_call *call, tw_formula formula, const tw_spec *like,
                            const char *output_name, tw_tensor **out_tensor)
{
    compiled steps;
    TW_TRY(compile(call, formula, like->shape, &steps));
    tw_spec spec = {.dtype = like->dtype, .shape = steps.shape, .layout = like->layout};
    tw_call_place(call, like, &spec);
    TW_TRY(tw_call_output(call, output_name, &spec, out_tensor));
    TW_TRY(tw_call_stream(call, steps.params.expr.input_count, like->dtype, *out_tensor));
    tw_view target;
    TW_TRY(tw_call_view(call, *out_tensor, &target));
    return run(&steps, &target);
}

tw_status tw_formula_view(tw_call *call, tw_formula formula, tw_view *out_view)
{
    compiled steps;
    TW_TRY(compile(call, formula, (tw_shape){0}, &steps));
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, steps.shape}, out_view));
    return run(&steps, out_view);
}

tw_status tw_formula_reduce(tw_call *call, tw_formula formula, tw_fn fn, int32_t axes,
                            tw_view *out_view)
{
    compiled steps;
    TW_TRY(compile(call, formula, (tw_shape){0}, &steps));
    const tw_expr *expr = &steps.params.expr;
    tw_view terms = steps.inputs[0];
    if (expr->input_count != 1 || expr->step_count > 1 || expr->steps[0].fn != TW_FN_IDENTITY) {
        TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, steps.shape}, &terms));
        TW_TRY(run(&steps, &terms));
    }
    tw_reduce_params params = {
        .fn = fn, .axes = axes & ((1 << terms.shape.rank) - 1), .dtype = TW_FLOAT32};
    tw_op_args args = {&params, &terms, 1};
    tw_type types[TW_MAX_OUTPUTS];
    TW_TRY(tw_op_infer(&tw_op_reduce, &args, types, call->err));
    TW_TRY(tw_call_scratch(call, types[0], out_view));
    return tw_call_run(call, &tw_op_reduce, &args, out_view);
}

tw_status tw_mean_over(tw_call *call, const tw_view *input, const tw_view *centres, int32_t axes,
                       tw_view *out_mean)
{
    tw_view inputs[] = {*input, centres ? *centres : (tw_view){0}};
    tw_type type = {TW_FLOAT32, tw_shape_reduced(&input->shape, axes, true)};
    if (centres)
        inputs[1] = tw_view_broadcast(centres, &type.shape);
    TW_TRY(tw_call_scratch(call, type, out_mean));
    tw_reduce_params params = {TW_FN_ADD, true, axes, TW_FLOAT32};
    tw_op_args args = {&params, inputs, centres ? 2 : 1};
    return tw_call_run(call, &tw_op_reduce, &args, out_mean);
}

tw_status tw_formula_holds_somewhere(tw_call *call, tw_formula condition, bool *out_holds)
{
    tw_view count;
    TW_TRY(tw_formula_reduce(call, condition, TW_FN_ADD, -1, &count));
    *out_holds = !call->is_dry && *tw_view_floats(&count) > 0;
    return TW_OK;
}

tw_status tw_formula_charge_steps(tw_call *call, tw_formula formula, const tw_tensor *result)
{
    /* Upstream frees most temporaries as it goes. */
    enum {
        MOST_ALIVE = 4
    };
    compiled steps;
    TW_TRY(compile(call, formula, result->spec.shape, &steps));
    int64_t count = tw_min(steps.params.expr.step_count - 1, MOST_ALIVE);
    if (count == 0)
        return TW_OK;
    return tw_call_estimate(call, TW_EVENT_TEMPORARY, result->spec.memory.buffer,
                            count * tw_ledger_bank_bytes(&call->device->ledger, &result->spec));
}
