/* One call from start to end: find the row, check the arguments, lock, run and clean up. */
#include "ttnn/call.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "device/dry_run.h"
#include "ttnn/cures/cures.h"
#include "ttnn/mesh/dispatch.h"
#include "ttnn/runtime/runtime.h"
#include "ttnn/taping.h"

typedef tw_status argument_visitor(tw_call *call, const tw_param *param, const tw_arg *arg);

/* Visits each argument that was given, and each item of those that are lists. */
static tw_status visit_arguments(tw_call *call, argument_visitor *visit)
{
    const tw_schema *schema = call->args.schema;
    for (size_t index = 0; index < schema->count; index++) {
        const tw_param *param = &schema->params[index];
        const tw_arg *arg = tw_fields_at(&call->args, index);
        bool is_list = (param->is_list || param->type->is_operand) && arg->kind == TW_ARG_LIST;
        for (size_t i = 0; i < (is_list ? arg->list.count : 1); i++)
            TW_TRY(visit(call, param, is_list ? &arg->list.items[i] : arg));
    }
    return TW_OK;
}

static tw_status find_device(tw_call *call, const tw_param *param, const tw_arg *arg)
{
    tw_device *device = arg->kind == TW_ARG_DEVICE ? arg->device : NULL;
    if (arg->kind == TW_ARG_TENSOR)
        device = arg->tensor->buffer->device;
    call->has_mesh |=
        arg->kind == TW_ARG_TENSOR ? arg->tensor->parts != NULL : device && device->mesh;
    if (call->has_mesh)
        return TW_OK;
    if (device && call->device && device != call->device)
        return tw_refuse(call, "Operands must be on the same device, and %s is not", param->name);
    if (device)
        call->device = device;
    return TW_OK;
}

static tw_status check_operand(tw_call *call, const tw_param *param, const tw_arg *arg)
{
    if (arg->kind == TW_ARG_DEVICE && arg->device->is_closed)
        return tw_refuse(call, "the device has been closed");
    if (arg->kind != TW_ARG_TENSOR)
        return TW_OK;

    const tw_tensor *tensor = arg->tensor;
    if (!call->op->takes_freed)
        TW_TRY(tw_tensor_check_allocated(tensor, param->name, call->err));
    call->is_dry |= tensor->buffer->is_dry;
    if (!param->type->is_operand)
        return TW_OK;
    if (!tensor->buffer->device)
        return tw_refuse(call,
                         "Operands must be on the device, but %s (%s) is on the host; move it "
                         "with ttnn.to_device, or pass device= to ttnn.from_torch",
                         param->name, tw_spec_text(&tensor->spec).text);
    const tw_spec *spec = &tensor->spec;
    bool has_tiny_tiles = spec->layout == TW_TILED && (spec->tile_height || spec->tile_width);
    if (has_tiny_tiles && !call->op->takes_tiny_tiles)
        return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                       "tiles other than 32x32, as %s has, are not implemented in Tilework",
                       param->name);
    return TW_OK;
}

static tw_status note_use(tw_call *call, const tw_param *param, const tw_arg *arg)
{
    (void)param;
    if (arg->kind == TW_ARG_TENSOR && arg->tensor->buffer->device)
        tw_ledger_use(&call->device->ledger, &arg->tensor->buffer->allocation);
    return TW_OK;
}

static void append_tensors(tw_error *line, const tw_arg *args, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (args[i].kind != TW_ARG_TENSOR)
            continue;
        const tw_tensor *tensor = args[i].tensor;
        const tw_memory_config *memory = &tensor->spec.memory;
        tw_error_append(line, " (%s %s", tw_spec_text(&tensor->spec).text,
                        tensor->buffer->device ? tw_buffer_type_names[memory->buffer] : "host");
        if (tw_memory_is_sharded(memory))
            tw_error_append(line, " %s", tw_memory_layout_names[memory->layout]);
        tw_error_append(line, ")");
    }
}

void tw_call_log(const tw_call *call, tw_source source, tw_status status)
{
    /* Dry runs are left out: planning one model tries thousands of calls. */
    if (call->is_dry || call->mesh_call || !tw_log_enabled())
        return;
    tw_error line;
    tw_error_set(&line, "ttnn.%s", call->op->name);
    for (size_t i = 0; i < call->args.count; i++) {
        const tw_arg *arg = &call->args.args[i];
        bool is_list = arg->kind == TW_ARG_LIST;
        append_tensors(&line, is_list ? arg->list.items : arg, is_list ? arg->list.count : 1);
    }
    tw_error_append(&line, status != TW_OK ? " failed" : call->results->count ? " ->" : "");
    append_tensors(&line, call->results->items, call->results->count);
    if (source.file)
        tw_error_append(&line, " at %s:%d", source.file, source.line);
    tw_log("%s", line.message);
}

static tw_status find_row(tw_call *call, const char *name, const tw_arg *args, size_t arg_count)
{
    const tw_registered_op *found = tw_registry_find(name);
    if (!found)
        return tw_fail(call->err, TW_ERR_UNSUPPORTED, "this op is not implemented in Tilework");
    TW_TRY(tw_registry_match(found, args, arg_count, &found, call->err));
    call->op = found->op;
    call->args = (tw_fields){found->schema, args, arg_count};
    call->results->is_list = found->op->returns_list;
    return visit_arguments(call, find_device);
}

/* With the device locked. */
static void finish(tw_call *call, tw_status status)
{
    while (call->tensor_count > 0)
        tw_tensor_release(call->tensors[--call->tensor_count]);
    free((void *)call->tensors);
    if (status != TW_OK)
        tw_ttnn_results_release(call->results);
}

static tw_status run_locked(tw_call *call, tw_source source)
{
    TW_TRY(visit_arguments(call, check_operand));
    if (call->device) {
        call->is_dry |= call->device->is_dry_run;
        TW_TRY(tw_ledger_begin_op(&call->device->ledger, call->op->name, source, call->err));
        TW_TRY(visit_arguments(call, note_use));
        return tw_call_enqueue(call);
    }
    return call->op->run(call);
}

static tw_status run(tw_call *call, tw_source source)
{
    tw_device_lock(call->device);
    tw_taping_begin(call, source);
    tw_status status = run_locked(call, source);
    tw_call_log(call, source, status);
    finish(call, status);
    /* A cure is rehearsed on one chip, which has no group. */
    if (status == TW_ERR_CARD_LIMIT && !(call->mesh_call && call->op->run_on_mesh))
        tw_call_append_cures(call);
    tw_taping_end(call, status);
    tw_device_unlock(call->device);
    return status;
}

tw_status tw_call_run_on_chip(tw_call *call, tw_source source)
{
    TW_TRY(visit_arguments(call, find_device));
    return run(call, source);
}

static tw_status run_on_mesh(tw_call *call, tw_source source)
{
    tw_status status = tw_mesh_dispatch(call, source);
    finish(call, status);
    return status;
}

tw_status tw_ttnn_call(const char *name, const tw_arg *args, size_t arg_count, tw_source source,
                       tw_ttnn_results *out_results, tw_error *err)
{
    *out_results = (tw_ttnn_results){0};
    TW_TRY(tw_registry_load(err));
    tw_call call = {.is_dry = tw_dry_run_is_on(), .err = err, .results = out_results};
    tw_status status = find_row(&call, name, args, arg_count);
    if (status == TW_OK)
        status = (call.has_mesh ? run_on_mesh : run)(&call, source);
    if (status != TW_OK)
        tw_error_prepend(err, "ttnn.%.100s: ", name);
    return status;
}

/* Hands the warning and the first result of a step to the call that it is part of. */
static tw_status take_over(tw_call *call, const tw_ttnn_results *step, tw_tensor **out_tensor)
{
    assert(step->count > 0 && step->items[0].kind == TW_ARG_TENSOR);
    if (step->warning)
        TW_TRY(tw_call_warn(call, "in %s", step->warning));
    TW_TRY(tw_call_keep(call, step->items[0].tensor));
    *out_tensor = step->items[0].tensor;
    return TW_OK;
}

tw_status tw_call_step(tw_call *call, const char *name, const tw_arg *args, size_t arg_count,
                       tw_tensor **out_tensor)
{
    tw_ttnn_results results = {0};
    tw_call step = {
        .device = call->device, .is_dry = call->is_dry, .err = call->err, .results = &results};
    tw_status status = find_row(&step, name, args, arg_count);
    if (status == TW_OK)
        status = visit_arguments(&step, check_operand);
    if (status == TW_OK)
        status = step.op->run(&step);
    if (status == TW_OK)
        status = take_over(call, &results, out_tensor);
    else
        tw_error_prepend(call->err, "in its step ttnn.%s: ", name);
    finish(&step, status);
    tw_ttnn_results_release(&results);
    return status;
}

void tw_ttnn_results_release(tw_ttnn_results *results)
{
    for (size_t i = 0; i < results->count; i++)
        if (results->items[i].kind == TW_ARG_TENSOR)
            tw_tensor_release(results->items[i].tensor);
    free(results->items);
    free(results->warning);
    *results = (tw_ttnn_results){0};
}

tw_status tw_call_return_in(tw_call *call, const char *group, tw_arg result)
{
    tw_ttnn_results *results = call->results;
    if (!tw_reserve((void *)&results->items, &call->result_capacity, results->count + 1,
                    sizeof result))
        return tw_fail_no_memory(call->err);
    if (result.kind == TW_ARG_TENSOR) {
        /* An argument comes back as a view, which can be deallocated by itself. */
        bool is_new = false;
        for (size_t i = 0; i < call->tensor_count; i++)
            is_new |= call->tensors[i] == result.tensor;
        if (!is_new)
            TW_TRY(tw_call_create_view(call, result.tensor, &result.tensor->spec, &result.tensor));
        tw_tensor_retain(result.tensor);
    }
    results->items[results->count++] = tw_named(group, result);
    return TW_OK;
}

tw_status tw_call_return(tw_call *call, tw_tensor *tensor)
{
    return tw_call_return_in(call, NULL, TW_TENSOR(tensor));
}

tw_status tw_call_warn(tw_call *call, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);

    const char *strict = getenv("TILEWORK_STRICT");
    if (strict && strcmp(strict, "1") == 0)
        return tw_refuse(call, "%s (an error under TILEWORK_STRICT=1)", text);
    if (strict && *strict && strcmp(strict, "0") != 0)
        return tw_refuse(call, "TILEWORK_STRICT is '%.100s'; it must be 0 or 1", strict);

    const char *former = call->results->warning;
    tw_error warning;
    if (former)
        tw_error_set(&warning, "%s; %s", former, text);
    else
        tw_error_set(&warning, "ttnn.%s: %s", call->op->name, text);
    char *kept = tw_duplicate(warning.message, strlen(warning.message) + 1);
    if (!kept)
        return tw_fail_no_memory(call->err);
    free(call->results->warning);
    call->results->warning = kept;
    return TW_OK;
}

tw_status tw_call_need_tiles(tw_call *call, const tw_tensor *tensor, const char *name)
{
    if (tensor->spec.layout == TW_TILED)
        return TW_OK;
    return tw_refuse(call,
                     "Inputs must be tilized, but %s is %s; convert it with "
                     "ttnn.to_layout(%s, ttnn.TILE_LAYOUT)",
                     name, tw_spec_text(&tensor->spec).text, name);
}

tw_status tw_call_need_floats(tw_call *call, const tw_tensor *tensor, const char *name)
{
    if (tw_dtype_is_float(tensor->spec.dtype))
        return TW_OK;
    return tw_refuse(call, "Unsupported data type: %s is %s; cast it to a float with ttnn.typecast",
                     name, tw_dtype_name(tensor->spec.dtype));
}
