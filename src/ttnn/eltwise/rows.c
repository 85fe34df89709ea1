#include "ttnn/eltwise/rows.h"

#include <string.h>

tw_status tw_choose_rounding(tw_call *call, const char *const formulas[3], tw_formula_row *row)
{
    const tw_arg *mode = tw_fields_get(&call->args, "round_mode");
    if (mode->kind == TW_ARG_NONE)
        row->formula = formulas[0];
    else if (strcmp(mode->string, "trunc") == 0 || strcmp(mode->string, "floor") == 0)
        row->formula = formulas[mode->string[0] == 't' ? 1 : 2];
    else
        return tw_refuse(call,
                         "Incorrect rounding mode (expected None, 'trunc', or 'floor'): '%.100s'",
                         mode->string);
    return TW_OK;
}

tw_tensor *tw_row_given_output(const tw_call *call, const tw_formula_row *row)
{
    return row->in_place ? tw_first_operand(call) : tw_fields_tensor(&call->args, "output_tensor");
}

static tw_digest add_form(tw_digest key, const tw_spec *spec)
{
    return tw_digest_add_spec(key, &(tw_spec){.dtype = spec->dtype, .memory = spec->memory});
}

tw_status tw_row_cache_program(tw_call *call, const tw_eltwise *eltwise, const tw_spec *result,
                               int64_t size, bool compiles_scalars)
{
    if (tw_shape_count(&result->shape) == 0) {
        call->names_its_programs = true; /* and launches none */
        return TW_OK;
    }
    const tw_expr *expr = &eltwise->expr;
    tw_digest key = tw_digest_add(tw_digest_of_text("eltwise"), &size, sizeof size);
    key = tw_digest_add(key, expr->steps, expr->step_count * sizeof *expr->steps);
    if (compiles_scalars)
        key = tw_digest_add(key, expr->constants, expr->constant_count * sizeof *expr->constants);
    for (int i = 0; i < expr->input_count; i++)
        key = add_form(key, &eltwise->inputs[i]->spec);
    return tw_call_cache_program(call, add_form(key, result));
}

static tw_status check_output(tw_call *call, const tw_spec *given, const tw_spec *spec)
{
    tw_shape shape = tw_shape_with_rank(&given->shape, TW_MAX_RANK);
    tw_shape wanted = tw_shape_with_rank(&spec->shape, TW_MAX_RANK);
    if (!tw_shape_equal(&shape, &wanted) || given->layout != spec->layout)
        return tw_refuse(
            call,
            "Shape of Output tensor %s provided does not match the broadcasted output shape %s",
            tw_spec_text(given).text, tw_spec_text(spec).text);
    tw_dtype dtype = tw_fields_dtype(&call->args, "dtype", given->dtype);
    if (dtype != given->dtype)
        return tw_refuse(call,
                         "If both output dtype and output tensor are provided, their dtypes should "
                         "match, but dtype is %s and output_tensor is %s",
                         tw_dtype_name(dtype), tw_spec_text(given).text);
    return TW_OK;
}

static tw_status charge(tw_call *call, const tw_formula_row *row, const tw_eltwise *eltwise,
                        const tw_tensor *result)
{
    const tw_spec *spec = &result->spec;
    if (eltwise->expr.on_ints && !(row->int_formats >> eltwise->dtype & 1))
        TW_TRY(tw_call_warn(call,
                            "a card has no kernel for this op on %s, and would give wrong values; "
                            "convert the operands with ttnn.typecast",
                            tw_dtype_name(eltwise->dtype)));
    if (row->temporaries)
        TW_TRY(
            tw_call_estimate(call, TW_EVENT_TEMPORARY, spec->memory.buffer,
                             row->temporaries * tw_ledger_bank_bytes(&call->device->ledger, spec)));
    return tw_call_stream(call, eltwise->expr.input_count, eltwise->dtype, result);
}

tw_status tw_row_compute(tw_call *call, const tw_formula_row *row, const tw_eltwise *eltwise,
                         const tw_view *views, const tw_spec *spec, tw_tensor **out_tensor)
{
    tw_tensor *result = tw_row_given_output(call, row);
    if (result) {
        TW_TRY(check_output(call, &result->spec, spec));
        result->buffer->is_dry |= call->is_dry;
    } else {
        TW_TRY(tw_call_create(call, spec, &result));
    }
    TW_TRY(charge(call, row, eltwise, result));

    int count = eltwise->expr.input_count;
    tw_view whole[TW_EXPR_MAX_INPUTS];
    for (int i = 0; i < count && !views; i++)
        TW_TRY(tw_call_view(call, eltwise->inputs[i], &whole[i]));
    tw_elementwise_params params = {eltwise->expr, result->spec.dtype};
    *out_tensor = result;
    return tw_call_compute(call, &tw_op_elementwise,
                           &(tw_op_args){&params, views ? views : whole, count}, result);
}
