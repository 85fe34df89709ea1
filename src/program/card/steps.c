/* Keeps planned calls, and makes them. */
#include "program/card/steps.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "device/device.h"
#include "ttnn/taping.h"

/* NOLINTBEGIN(misc-no-recursion): the plan's own lists nest two deep at most. */
static size_t count_nested(const tw_arg *args, size_t count)
{
    size_t total = count;
    for (size_t i = 0; i < count; i++)
        if (args[i].kind == TW_ARG_LIST)
            total += count_nested(args[i].list.items, args[i].list.count);
    return total;
}

/* Returns the end of the copy. */
static tw_arg *copy_nested(const tw_arg *args, size_t count, tw_arg *target)
{
    tw_arg *end = target + count;
    for (size_t i = 0; i < count; i++) {
        target[i] = args[i];
        if (args[i].kind == TW_ARG_LIST) {
            target[i].list.items = end;
            end = copy_nested(args[i].list.items, args[i].list.count, end);
        }
    }
    return end;
}

static bool args_equal(const tw_arg *a, const tw_arg *b, size_t count);

static bool arg_equal(const tw_arg *a, const tw_arg *b)
{
    if (a->kind != b->kind || strcmp(a->name ? a->name : "", b->name ? b->name : "") != 0)
        return false;
    switch (a->kind) {
    case TW_ARG_BOOL:
    case TW_ARG_INT:
        return a->integer == b->integer;
    case TW_ARG_FLOAT:
        return a->real == b->real;
    case TW_ARG_STRING:
        return strcmp(a->string, b->string) == 0;
    case TW_ARG_DTYPE:
        return a->dtype == b->dtype;
    case TW_ARG_VALUE:
        return a->value == b->value;
    case TW_ARG_LIST:
        return a->list.count == b->list.count &&
               args_equal(a->list.items, b->list.items, a->list.count);
    default: /* None and the placeholders hold nothing */
        return true;
    }
}

static bool args_equal(const tw_arg *a, const tw_arg *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!arg_equal(&a[i], &b[i]))
            return false;
    return true;
}
/* NOLINTEND(misc-no-recursion) */

/* One block, in which the items of lists follow the arguments themselves. */
static tw_arg *copy_args(const tw_arg *args, size_t count)
{
    tw_arg *copy = calloc(count_nested(args, count) + 1, sizeof *copy);
    if (copy)
        copy_nested(args, count, copy);
    return copy;
}

tw_card_slot tw_card_plan_add(tw_card_plan *plan, const char *op, const tw_arg *args, size_t count,
                              tw_source source)
{
    if (!tw_reserve((void *)&plan->calls, &plan->call_capacity, plan->call_count + 1,
                    sizeof *plan->calls))
        return 0;
    tw_arg *copy = copy_args(args, count);
    if (!copy)
        return 0;
    plan->calls[plan->call_count] =
        (tw_planned_call){.op = op, .args = copy, .arg_count = count, .source = source};
    return (tw_card_slot)plan->call_count++;
}

bool tw_planned_call_equals(const tw_planned_call *call, const char *op, const tw_arg *args,
                            size_t count)
{
    return call->arg_count == count && strcmp(call->op, op) == 0 &&
           args_equal(call->args, args, count);
}

void tw_planned_call_free(tw_planned_call *call)
{
    free(call->args);
    free(call->reads);
    free(call->note);
}

void tw_planned_call_visit_operands(const tw_planned_call *call, tw_card_slot_visitor *visit,
                                    void *context)
{
    size_t total = count_nested(call->args, call->arg_count);
    for (size_t i = 0; i < total; i++)
        if (call->args[i].kind == TW_ARG_VALUE)
            visit(context, call->args[i].value);
    for (size_t i = 0; i < call->read_count; i++)
        visit(context, call->reads[i]);
}

tw_status tw_planned_call_run(const tw_card_plan *plan, const tw_planned_call *call,
                              tw_device *device, tw_tensor *const *tensors, void *values,
                              tw_ttnn_results *out_results, tw_error *err)
{
    *out_results = (tw_ttnn_results){0};
    tw_arg *args = copy_args(call->args, call->arg_count);
    if (!args)
        return tw_fail_no_memory(err);
    tw_array array;
    size_t total = count_nested(call->args, call->arg_count);
    for (tw_arg *arg = args; arg < args + total; arg++) {
        if (arg->kind == TW_ARG_VALUE) {
            *arg = tw_named(arg->name, TW_TENSOR(tensors[arg->value]));
        } else if (arg->kind == TW_ARG_DEVICE) {
            arg->device = device;
        } else if (arg->kind == TW_ARG_ARRAY) {
            tw_dtype dtype = plan->graph->values[call->uploads].type.dtype;
            array = tw_array_dense(values, (tw_type){dtype, call->spec.shape});
            arg->array = &array;
        }
    }
    tw_status status = tw_ttnn_call(call->op + strlen("ttnn."), args, call->arg_count, call->source,
                                    out_results, err);
    free(args);
    if (status == TW_OK && call->estimates)
        tw_taping_stand_in(device, call->estimates->name, call->note, tensors, call->reads,
                           call->read_count);
    return status;
}

static tw_status run_call(const tw_card_plan *plan, tw_card_slot slot, tw_device *device,
                          void *const *values, tw_tensor **tensors, tw_error *err)
{
    const tw_planned_call *call = &plan->calls[slot];
    if (call->estimates && values)
        return tw_fail(err, TW_ERR_UNSUPPORTED, "the card plan only estimates %s: %s",
                       call->estimates->name, call->note);
    if (call->clears_programs)
        tw_device_clear_programs(device);
    tw_ttnn_results results;
    TW_TRY(tw_planned_call_run(plan, call, device, tensors, values ? values[call->uploads] : NULL,
                               &results, err));
    if (results.count > 0)
        tensors[slot] = tw_tensor_retain(tw_planned_call_result(call, &results));
    tw_ttnn_results_release(&results);
    return TW_OK;
}

static void release_all(const tw_card_plan *plan, tw_tensor **tensors)
{
    for (size_t i = 0; i < plan->call_count; i++)
        tw_tensor_release(tensors[i]);
    free((void *)tensors);
}

tw_status tw_card_plan_run(const tw_card_plan *plan, tw_device *device, void *const *values,
                           const tw_array *outputs, tw_error *err)
{
    tw_tensor **tensors = (tw_tensor **)calloc(plan->call_count, sizeof(tw_tensor *));
    if (!tensors)
        return tw_fail_no_memory(err);
    tw_status status = TW_OK;
    for (size_t i = 0; status == TW_OK && i < plan->order_count; i++)
        status = run_call(plan, plan->order[i], device, values, tensors, err);
    for (size_t i = 0; outputs && status == TW_OK && i < plan->graph->output_count; i++) {
        tw_card_slot slot = plan->outputs[i];
        tw_type type = {outputs[i].type.dtype, plan->calls[slot].spec.shape};
        tw_array array = tw_array_dense(outputs[i].data, type);
        status = tw_tensor_read(tensors[slot], &array, err);
    }
    release_all(plan, tensors);
    return status;
}

tw_status tw_card_plan_rehearse(tw_card_plan *plan, tw_device *device, tw_error *err)
{
    tw_tensor **tensors = (tw_tensor **)calloc(plan->call_count, sizeof(tw_tensor *));
    if (!tensors)
        return tw_fail_no_memory(err);
    tw_status status = TW_OK;
    tw_planned_call *first = NULL;
    for (size_t i = 0; status == TW_OK && i < plan->order_count; i++) {
        tw_planned_call *call = &plan->calls[plan->order[i]];
        first = first || call->is_setup ? first : call;
        status = run_call(plan, plan->order[i], device, NULL, tensors, err);
        if (status == TW_ERR_CARD_LIMIT && first && device->program_tables) {
            /* The next run, too, must start without tables. */
            call->clears_programs = first->clears_programs = true;
            status = run_call(plan, plan->order[i], device, NULL, tensors, err);
        }
    }
    release_all(plan, tensors);
    return status;
}
