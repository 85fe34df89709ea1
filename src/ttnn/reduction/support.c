#include "ttnn/reduction/support.h"

#include "ops/formula.h"

tw_status tw_demand_dtype(tw_call *call, const char *name, const tw_dtype *allowed)
{
    const tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    for (const tw_dtype *dtype = allowed; *dtype; dtype++)
        if (!tensor || tensor->spec.dtype == *dtype)
            return TW_OK;
    tw_error_set(call->err, "Unsupported data type: %s must be ", name);
    for (const tw_dtype *dtype = allowed; *dtype; dtype++)
        tw_error_append(call->err, "%s%s", dtype == allowed ? "" : " or ", tw_dtype_name(*dtype));
    tw_error_append(call->err, ", but it is %s; cast it with ttnn.typecast",
                    tw_spec_text(&tensor->spec).text);
    return TW_ERR_INVALID;
}

tw_status tw_demand_layout(tw_call *call, const char *name, tw_layout layout)
{
    const tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    if (!tensor || tensor->spec.layout == layout)
        return TW_OK;
    if (layout == TW_TILED)
        return tw_call_need_tiles(call, tensor, name);
    return tw_refuse(call,
                     "Only ROW_MAJOR layout is supported for %s, which is %s; convert it with "
                     "ttnn.to_layout",
                     name, tw_spec_text(&tensor->spec).text);
}

tw_status tw_demand_interleaved(tw_call *call, const char *name)
{
    const tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    if (!tensor || !tw_memory_is_sharded(&tensor->spec.memory))
        return TW_OK;
    return tw_refuse(call,
                     "Only INTERLEAVED memory layout is supported for %s, which is sharded; "
                     "convert it with ttnn.sharded_to_interleaved",
                     name);
}

tw_status tw_hold_next(tw_call *call, const tw_spec *like, tw_shape shape, tw_tensor **held)
{
    tw_spec spec = {like->dtype, shape, TW_TILED, .memory.buffer = like->memory.buffer};
    tw_tensor *next = NULL;
    TW_TRY(tw_spec_check(&spec, call->err));
    if (tw_memory_is_sharded(&like->memory))
        TW_TRY(tw_call_estimate(call, TW_EVENT_TEMPORARY, spec.memory.buffer,
                                tw_ledger_bank_bytes(&call->device->ledger, &spec)));
    else
        TW_TRY(tw_call_create(call, &spec, &next));
    tw_call_free(call, *held);
    *held = next;
    return TW_OK;
}

tw_shape tw_shape_swapped(tw_shape shape, int64_t a, int64_t b)
{
    int64_t size = shape.dims[a];
    shape.dims[a] = shape.dims[b];
    shape.dims[b] = size;
    return shape;
}

tw_shape tw_shape_reduced(const tw_shape *shape, int32_t axes, bool keepdim)
{
    tw_shape result = {0};
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        bool is_reduced = axes >> axis & 1;
        if (keepdim || !is_reduced)
            result.dims[result.rank++] = is_reduced ? 1 : shape->dims[axis];
    }
    return result;
}

tw_status tw_operand_view(tw_call *call, const char *name, const tw_shape *shape, tw_view *out_view)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    *out_view = (tw_view){0};
    if (!tensor)
        return TW_OK;
    TW_TRY(tw_call_view(call, tensor, out_view));
    if (!shape)
        return TW_OK;
    TW_DEMAND(call, tw_shape_count(shape) == tw_shape_count(&out_view->shape),
              "%s is %s, but it must have %" PRId64 " values", name,
              tw_spec_text(&tensor->spec).text, tw_shape_count(shape));
    return tw_call_reshape_view(call, out_view, shape);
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

typedef struct bound_formula {
    tw_elementwise_params params;
    tw_view inputs[TW_EXPR_MAX_INPUTS];
} bound_formula;

static tw_status bind_formula(tw_call *call, const char *formula, const tw_term *terms,
                              bound_formula *bound, tw_op_args *out_args)
{
    tw_formula_name names[TW_EXPR_MAX_INPUTS + 1] = {0};
    bound->params = (tw_elementwise_params){.dtype = TW_FLOAT32};
    tw_expr *expr = &bound->params.expr;
    for (int i = 0; i < TW_EXPR_MAX_INPUTS && terms[i].name; i++) {
        names[i].name = terms[i].name;
        if (terms[i].view && tw_view_is_present(terms[i].view)) {
            bound->inputs[expr->input_count] = *terms[i].view;
            names[i].operand = expr->input_count++;
        } else {
            names[i].operand = tw_expr_constant(expr, (tw_scalar){.real = terms[i].number});
        }
    }
    *out_args = (tw_op_args){&bound->params, bound->inputs, expr->input_count};
    return tw_formula_append(expr, formula, &(tw_formula_scope){names}, NULL, call->err);
}

tw_status tw_evaluate_into(tw_call *call, const char *formula, const tw_term *terms,
                           tw_tensor *output)
{
    bound_formula bound;
    tw_op_args args;
    TW_TRY(bind_formula(call, formula, terms, &bound, &args));
    return tw_call_compute(call, &tw_op_elementwise, &args, output);
}

tw_status tw_evaluate_view(tw_call *call, const char *formula, const tw_term *terms,
                           tw_view *out_view)
{
    bound_formula bound;
    tw_op_args args;
    tw_type type;
    TW_TRY(bind_formula(call, formula, terms, &bound, &args));
    TW_TRY(tw_op_infer(&tw_op_elementwise, &args, &type, call->err));
    TW_TRY(tw_call_scratch(call, type, out_view));
    return tw_call_run(call, &tw_op_elementwise, &args, out_view);
}
