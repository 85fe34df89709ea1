#include <math.h>
#include <string.h>

#include "ttnn/moreh/moreh.h"

tw_status tw_moreh_check(tw_call *call, int also)
{
    int allowed = TW_TAKES_BFLOAT16 | also;
    for (size_t i = 0; i < call->args.schema->count; i++) {
        const char *name = call->args.schema->params[i].name;
        TW_TRY(tw_need_operand_layout(call, name, TW_TILED));
        TW_TRY(
            tw_need_operand_dtype(call, name, strstr(name, "target") ? TW_TAKES_INT32 : allowed));
    }
    return TW_OK;
}

static tw_shape without_ones(const tw_shape *shape)
{
    tw_shape kept = {0};
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            kept.dims[kept.rank++] = shape->dims[axis];
    return kept;
}

static const tw_spec *first_tensor(const tw_call *call)
{
    for (size_t i = 0;; i++) {
        const tw_arg *arg = tw_fields_items(&call->args, call->args.schema->params[i].name).items;
        if (arg->kind == TW_ARG_TENSOR)
            return &arg->tensor->spec;
    }
}

tw_status tw_moreh_return_view(tw_call *call, tw_moreh_result result, tw_view *out_view)
{
    const tw_spec *first = first_tensor(call);
    tw_tensor *tensor = tw_fields_tensor(&call->args, result.name);
    const char *memory = result.memory && tw_fields_has(&call->args, result.memory)
                             ? result.memory
                             : "memory_config";
    tw_spec spec = {.dtype = result.dtype ? result.dtype : first->dtype,
                    .shape = result.shape,
                    .layout = result.is_row_major ? TW_ROW_MAJOR : TW_TILED,
                    .memory = tw_fields_memory(&call->args, memory, &first->memory)};
    if (tensor) {
        tw_shape given = without_ones(&tensor->spec.shape), wanted = without_ones(&result.shape);
        if (tw_shape_equal(&given, &wanted))
            spec.shape = tensor->spec.shape;
    }
    TW_TRY(tw_call_output(call, result.name, &spec, &tensor));
    TW_TRY(tw_call_stream(call, 4, TW_BFLOAT16, tensor));
    tw_view whole;
    TW_TRY(tw_call_view(call, tensor, &whole));
    tw_view_reshape(&whole, result.as ? result.as : &result.shape, out_view);
    return tw_call_return(call, tensor);
}

tw_status tw_moreh_return(tw_call *call, tw_moreh_result result, tw_formula formula)
{
    tw_view view;
    TW_TRY(tw_moreh_return_view(call, result, &view));
    return tw_formula_fill_view(call, formula, &view);
}

tw_status tw_moreh_is_required(tw_call *call, size_t index, size_t count, bool fallback,
                               bool *out_is_required)
{
    *out_is_required = fallback;
    if (!tw_fields_has(&call->args, "are_required_outputs"))
        return TW_OK;
    tw_items flags = tw_fields_items(&call->args, "are_required_outputs");
    TW_NEED(call, flags.count == count, "are_required_outputs must have %zu items, not %zu", count,
            flags.count);
    *out_is_required = flags.items[index].integer;
    return TW_OK;
}

tw_status tw_moreh_ramp(tw_call *call, tw_type type, double start, double step, tw_view *out_view)
{
    TW_TRY(tw_call_scratch(call, type, out_view));
    int64_t count = call->is_dry ? 0 : tw_shape_count(&type.shape);
    for (int64_t i = 0; i < count; i++) {
        double value = start + (double)i * step;
        if (type.dtype == TW_INT32)
            ((int32_t *)out_view->data)[i] = (int32_t)value;
        else
            tw_view_floats(out_view)[i] = (float)value;
    }
    return TW_OK;
}

tw_status tw_moreh_norm(tw_call *call, const tw_view *input, double p, int32_t axes,
                        tw_view *out_view)
{
    const tw_binding *names = TW_BINDINGS({"x", .view = input}, {"p", TW_FLOAT(p)});
    if (isinf(p))
        return tw_formula_reduce(call, (tw_formula){"abs(x)", names},
                                 p > 0 ? TW_FN_MAXIMUM : TW_FN_MINIMUM, axes, out_view);
    const char *term = p == 0 ? "x != 0" : p == 2 ? "square(x)" : "pow(abs(x), p)";
    TW_TRY(tw_formula_reduce(call, (tw_formula){term, names}, TW_FN_ADD, axes, out_view));
    if (p == 0)
        return TW_OK;
    return tw_formula_fill_view(
        call, TW_FORMULA("pow(sum, 1 / p)", {"sum", .view = out_view}, names[1]), out_view);
}
