/* From the arguments of a mesh to those of its chips, and from their results back. */
#include "ttnn/mesh/dispatch.h"

#include <stdlib.h>

#include "ttnn/checks.h"
#include "ttnn/runtime/runtime.h"

typedef struct survey {
    tw_mesh_call *on;
    const tw_parts *parts; /* of the first tensor that has any */
    size_t arg_count;
    bool has_chip;
} survey;

static tw_status note_mesh(survey *seen, tw_device *device)
{
    tw_mesh_call *on = seen->on;
    seen->has_chip |= device && !device->mesh;
    TW_NEED(on->call, !seen->has_chip && (!device || !on->device || device == on->device),
            "Operands must be on the same device, but they are on a mesh and on another device");
    on->device = device ? device : on->device;
    return TW_OK;
}

/* NOLINTBEGIN(misc-no-recursion): arguments nest only as deep as their schemas. */
static bool has_handles(const tw_arg *arg)
{
    for (size_t i = 0; arg->kind == TW_ARG_LIST && i < arg->list.count; i++)
        if (has_handles(&arg->list.items[i]))
            return true;
    return arg->kind == TW_ARG_TENSOR || arg->kind == TW_ARG_DEVICE;
}

static tw_status survey_args(survey *seen, const tw_arg *args, size_t count)
{
    seen->arg_count += count;
    for (const tw_arg *arg = args; arg < args + count; arg++) {
        if (arg->kind == TW_ARG_LIST && has_handles(arg))
            TW_TRY(survey_args(seen, arg->list.items, arg->list.count));
        if (arg->kind == TW_ARG_DEVICE)
            TW_TRY(note_mesh(seen, arg->device));
        if (arg->kind != TW_ARG_TENSOR)
            continue;
        const tw_parts *parts = arg->tensor->parts;
        seen->on->operand_count++;
        seen->on->has_plain_tensor |= !parts;
        TW_TRY(note_mesh(seen, tw_tensor_device(arg->tensor)));
        seen->parts = seen->parts ? seen->parts : parts;
        TW_NEED(seen->on->call, !parts || parts->count == seen->parts->count,
                "one tensor is spread over %d chips, and another over %d", seen->parts->count,
                parts->count);
    }
    return TW_OK;
}

/* Where a chip's next arguments and operands go. */
typedef struct room {
    tw_arg *args;
    tw_tensor **operands;
} room;

static tw_tensor *part_for(tw_mesh_call *on, int index, tw_tensor *tensor)
{
    if (!tensor->parts)
        return tensor;
    tw_chip_call *chip = &on->chips[index];
    const tw_part *part = &tensor->parts->items[index];
    chip->is_absent |= part->is_absent;
    on->has_partial_tensor |= part->is_absent;
    if (!on->device && part->rank != TW_EVERY_RANK)
        chip->rank = part->rank;
    if (!on->device)
        chip->has_ledger &= part->tensor != NULL;
    else if (tw_chip_has_values(chip) && !tw_part_is_here(part))
        return NULL;
    return part->tensor ? part->tensor : (tw_tensor *)tw_tensor_first_part(tensor);
}

static tw_status copy_args(tw_mesh_call *on, int index, const tw_arg *args, size_t count,
                           room *next)
{
    tw_arg *copies = next->args;
    next->args += count;
    for (size_t i = 0; i < count; i++) {
        tw_arg *arg = &copies[i];
        *arg = args[i];
        if (arg->kind == TW_ARG_DEVICE) {
            arg->device = on->device->mesh->chips[index].device;
        } else if (arg->kind == TW_ARG_TENSOR) {
            *next->operands++ = arg->tensor = part_for(on, index, arg->tensor);
            TW_NEED(on->call, arg->tensor,
                    "the shard of chip %d is on another rank; make the tensor with a mapper of "
                    "this mesh",
                    index);
        } else if (arg->kind == TW_ARG_LIST && has_handles(arg)) {
            arg->list.items = next->args;
            TW_TRY(copy_args(on, index, args[i].list.items, args[i].list.count, next));
        }
    }
    return TW_OK;
}
/* NOLINTEND(misc-no-recursion) */

/* One block holds the chips, and their arguments, operands and errors. */
static tw_status split_arguments(tw_mesh_call *on, const survey *seen)
{
    const tw_mesh *mesh = on->device ? on->device->mesh : NULL;
    if (!mesh && !seen->parts)
        return tw_refuse(on->call, "no argument is on a mesh");
    on->shape = mesh ? mesh->shape : seen->parts->shape;
    int count = mesh ? mesh->count : seen->parts->count;
    TW_NEED(on->call, !seen->parts || seen->parts->count == count,
            "a tensor is spread over %d chips, but the mesh has %d", seen->parts->count, count);
    size_t args = seen->arg_count * sizeof(tw_arg), operands = on->operand_count * sizeof(void *);
    on->chips = malloc((size_t)count * (sizeof(tw_chip_call) + args + operands + sizeof(tw_error)));
    if (!on->chips)
        return tw_fail_no_memory(on->call->err);
    char *rest = (char *)(on->chips + count);
    const tw_fields *given = &on->call->args;
    for (int i = 0; i < count; i++, rest += args + operands + sizeof(tw_error)) {
        room next = {(tw_arg *)(void *)rest, (tw_tensor **)(void *)(rest + args)};
        on->chips[on->count++] = (tw_chip_call){
            .rank = mesh ? mesh->chips[i].rank : TW_EVERY_RANK,
            .has_ledger = !mesh || mesh->chips[i].device,
            .args = next.args,
            .arg_count = given->count,
            .operands = next.operands,
            .err = (tw_error *)(void *)(rest + args + operands),
        };
        TW_TRY(copy_args(on, i, given->args, given->count, &next));
    }
    return TW_OK;
}

bool tw_mesh_is_captured(const tw_mesh_call *on)
{
    if (!on->device)
        return false;
    tw_call on_chip = {.args = on->call->args, .device = tw_device_first_chip(on->device)};
    return tw_call_is_captured(&on_chip);
}

tw_status tw_call_return_parts(tw_call *call, tw_parts *parts)
{
    tw_tensor *tensor;
    TW_TRY(tw_tensor_of_parts(parts, &tensor, call->err));
    tw_status status = tw_call_keep(call, tensor);
    tw_tensor_release(tensor);
    return status == TW_OK ? tw_call_return(call, tensor) : status;
}

static tw_status join_result(tw_mesh_call *on, const tw_chip_call *first, size_t index,
                             tw_tensor **out_tensor)
{
    const tw_tensor *like = first->results.items[index].tensor;
    tw_parts *parts = tw_parts_create(like->buffer->device ? on->device : NULL, &on->shape);
    if (!parts)
        return tw_fail_no_memory(on->call->err);
    bool is_even = true;
    for (int i = 0; i < on->count; i++) {
        const tw_chip_call *chip = &on->chips[i];
        tw_tensor *tensor = NULL;
        if (index < chip->results.count && chip->results.items[index].kind == TW_ARG_TENSOR)
            tensor = tw_tensor_retain(chip->results.items[index].tensor);
        is_even &=
            tensor ? tw_shape_equal(&tensor->spec.shape, &like->spec.shape) : !chip->has_ledger;
        parts->items[i] = (tw_part){tensor, chip->rank, chip->is_absent};
    }
    if (!is_even) {
        tw_parts_destroy(parts);
        return tw_refuse(on->call, "its results have different shapes on different chips");
    }
    TW_TRY(tw_tensor_of_parts(parts, out_tensor, on->call->err));

    /* On the host, one shard is an ordinary tensor. */
    tw_tensor *whole = *out_tensor, *only;
    if (!parts->mesh && tw_tensor_only_part(whole, &only, NULL) == TW_OK) {
        *out_tensor = tw_tensor_retain(only);
        tw_tensor_release(whole);
    }
    return TW_OK;
}

tw_status tw_mesh_return_results(tw_mesh_call *on)
{
    tw_call *call = on->call;
    tw_chip_call *first = NULL;
    for (tw_chip_call *chip = on->chips; chip < on->chips + on->count; chip++) {
        if (chip->has_ledger && (!first || (first->leader < 0 && chip->leader >= 0)))
            first = chip;
        if (chip->results.warning && !call->results->warning) {
            call->results->warning = chip->results.warning;
            chip->results.warning = NULL;
        }
    }
    TW_NEED(call, first, "no chip has a shard of every operand on this rank");
    for (size_t i = 0; i < first->results.count; i++) {
        tw_arg result = first->results.items[i];
        if (result.kind == TW_ARG_TENSOR) {
            TW_TRY(join_result(on, first, i, &result.tensor));
            tw_status status = tw_call_keep(call, result.tensor);
            tw_tensor_release(result.tensor);
            TW_TRY(status);
        }
        TW_TRY(tw_call_return_in(call, result.name, result));
    }
    return TW_OK;
}

static tw_status run_locked(tw_mesh_call *on, const survey *seen)
{
    tw_call *call = on->call;
    call->is_dry |= on->device && on->device->is_dry_run;
    TW_TRY(split_arguments(on, seen));
    if (on->has_partial_tensor && call->op->tracing == TW_TRACED && tw_mesh_is_captured(on))
        return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                       "a trace of an op on only some chips of a mesh is not implemented in "
                       "Tilework");
    if (call->op->run_on_mesh)
        return call->op->run_on_mesh(on);
    TW_TRY(tw_mesh_run_chips(on));
    return tw_mesh_return_results(on);
}

tw_status tw_mesh_dispatch(tw_call *call, tw_source source)
{
    tw_mesh_call on = {.call = call, .source = source};
    survey seen = {&on};
    call->device = NULL;
    TW_TRY(survey_args(&seen, call->args.args, call->args.count));
    tw_device_lock(on.device);
    tw_status status = run_locked(&on, &seen);
    for (int i = 0; i < on.count; i++)
        tw_ttnn_results_release(&on.chips[i].results);
    tw_device_unlock(on.device);
    free(on.chips);
    tw_call_log(call, source, status);
    return status;
}
