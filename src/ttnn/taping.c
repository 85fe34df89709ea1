#include "ttnn/taping.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "device/mesh.h"
#include "device/tape.h"

static tw_tape *first_tape(const tw_call *call)
{
    return call->device ? call->device->tapes : NULL;
}

/* NOLINTBEGIN(misc-no-recursion): arguments nest only as deep as their schemas. */

/* Marks the tensors among the arguments, and adds all else to the digest. */
static tw_digest mark_inputs(tw_tape *tape, const tw_arg *args, size_t count, tw_digest key)
{
    for (const tw_arg *arg = args; arg < args + count; arg++) {
        uint64_t word = 0;
        if (arg->name)
            key = tw_digest_add(key, arg->name, strlen(arg->name));
        if (arg->kind == TW_ARG_TENSOR) {
            tw_tape_mark_tensor(tape, TW_MARK_INPUT, arg->tensor);
        } else if (arg->kind == TW_ARG_ARRAY && tw_type_check(&arg->array->type, NULL) == TW_OK) {
            tw_spec spec = {arg->array->type.dtype, arg->array->type.shape};
            tw_tape_mark(tape, TW_MARK_INPUT, tw_tape_spec(tape, &spec), TW_ON_HOST);
        } else if (arg->kind == TW_ARG_LIST) {
            key = mark_inputs(tape, arg->list.items, arg->list.count, key);
            word = arg->list.count;
        } else if (arg->kind == TW_ARG_STRING) {
            key = tw_digest_add(key, arg->string, strlen(arg->string));
        } else if (arg->kind == TW_ARG_DTYPE) {
            word = arg->dtype;
        } else if (arg->kind >= TW_ARG_BOOL && arg->kind <= TW_ARG_FLOAT) {
            memcpy(&word, &arg->integer, sizeof word);
        }
        key.low += arg->kind;
        key = tw_digest_add(key, &word, word ? sizeof word : 0);
    }
    return key;
}

static void append_value(const tw_arg *arg, int *input_count, tw_error *text);

/* A config object is a list that starts with the name of its class. */
static void append_list(const tw_arg *list, int *input_count, tw_error *text)
{
    const tw_arg *items = list->list.items;
    bool is_config = false;
    const tw_registered_config *config;
    if (list->list.count > 0 && items->kind == TW_ARG_STRING)
        for (size_t i = 0; !is_config && (config = tw_registry_config_at(i)) != NULL; i++)
            is_config = strcmp(config->config->name, items->string) == 0;
    tw_error_append(text, "%s%s", is_config ? items->string : "", is_config ? "(" : "[");
    const char *separator = "";
    for (size_t i = is_config; i < list->list.count; i++) {
        if (items[i].name && items[i].kind == TW_ARG_NONE)
            continue;
        tw_error_append(text, "%s%s%s", separator, items[i].name ? items[i].name : "",
                        items[i].name ? "=" : "");
        append_value(&items[i], input_count, text);
        separator = ", ";
    }
    tw_error_append(text, is_config ? ")" : "]");
}

static void append_value(const tw_arg *arg, int *input_count, tw_error *text)
{
    switch (arg->kind) {
    case TW_ARG_BOOL:
        tw_error_append(text, arg->integer ? "True" : "False");
        break;
    case TW_ARG_INT:
        tw_error_append(text, "%" PRId64, arg->integer);
        break;
    case TW_ARG_FLOAT:
        tw_error_append(text, "%.9g", arg->real);
        break;
    case TW_ARG_STRING:
    case TW_ARG_DTYPE:
        tw_error_append(text, "%s",
                        arg->kind == TW_ARG_DTYPE ? tw_dtype_name(arg->dtype) : arg->string);
        break;
    case TW_ARG_TENSOR:
    case TW_ARG_ARRAY:
        tw_error_append(text, "inputs[%d]", (*input_count)++);
        break;
    case TW_ARG_LIST:
        append_list(arg, input_count, text);
        break;
    default:
        tw_error_append(text, arg->kind == TW_ARG_DEVICE ? "device" : "None");
    }
}
/* NOLINTEND(misc-no-recursion) */

static void add_arguments(tw_tape *tape, const tw_fields *fields)
{
    int input_count = 0;
    for (size_t i = 0; i < fields->count; i++) {
        const tw_arg *arg = &fields->args[i];
        tw_error text;
        text.message[0] = '\0';
        append_value(arg, &input_count, &text);
        if (arg->kind != TW_ARG_NONE)
            tw_tape_add_argument(tape, arg->name ? arg->name : fields->schema->params[i].name,
                                 text.message);
    }
}

void tw_taping_begin(const tw_call *call, tw_source source)
{
    for (tw_tape *tape = first_tape(call); tape; tape = tape->next) {
        call->device->work = (tw_work){0};
        tw_tape_begin_op(tape);
        /* Overloads share a name, but not the names of their parameters. */
        tw_digest key = {(uintptr_t)call->op, 0};
        key = mark_inputs(tape, call->args.args, call->args.count, key);
        if (tw_tape_name_op(tape, call->op->name, source, key))
            add_arguments(tape, &call->args);
    }
}

static bool is_in_dram(const tw_tape *tape, const tw_mark *mark)
{
    return mark->amount >= 0 && tape->specs[mark->subject].spec.memory.buffer == TW_DRAM;
}

static bool allocates(const tw_tape *tape, const tw_mark *first, const tw_mark *output)
{
    for (const tw_mark *mark = output; mark-- > first;)
        if (mark->kind == TW_MARK_ALLOCATE && mark->amount == output->amount &&
            tape->specs[mark->subject].spec.memory.buffer ==
                tape->specs[output->subject].spec.memory.buffer)
            return true;
    return false;
}

/* The least that must pass through DRAM. An op writes its new results. Of each operand it reads as
 * many values as its largest result has, or more if its primitives are known to: a slice or a
 * look-up does not read all of its operand, and a view reads nothing. */
static void count_traffic(const tw_tape *tape, const tw_call *call, tw_taped_op *op)
{
    const tw_mark *first = &tape->marks[op->first_mark], *end = &tape->marks[op->end_mark];
    int64_t reach = call->device->work.values_read, host_inputs = 0, written = 0;
    bool runs_program = false, has_results = false;
    for (const tw_mark *mark = first; mark < end; mark++) {
        runs_program |= mark->kind == TW_MARK_CIRCULAR_BUFFERS ||
                        mark->kind == TW_MARK_ESTIMATED_CIRCULAR_BUFFERS;
        if (mark->kind != TW_MARK_INPUT && mark->kind != TW_MARK_OUTPUT)
            continue;
        const tw_taped_spec *taped = &tape->specs[mark->subject];
        if (mark->kind == TW_MARK_INPUT) {
            host_inputs += mark->amount == TW_ON_HOST ? taped->stored_bytes : 0;
            continue;
        }
        has_results = true;
        if (mark->amount != TW_ON_HOST && !allocates(tape, first, mark))
            continue;
        reach = tw_max(reach, tw_shape_count(&taped->spec.shape));
        *(mark->amount == TW_ON_HOST ? &op->downloaded : &written) += taped->stored_bytes;
        op->dram_traffic += is_in_dram(tape, mark) ? taped->stored_bytes : 0;
    }

    bool starts_on_device = first < end && first->kind == TW_MARK_INPUT && first->amount >= 0;
    if (starts_on_device && !has_results && !runs_program)
        op->downloaded = host_inputs; /* into a host tensor that the caller gave */
    else if (!starts_on_device && written && (host_inputs || call->op->tracing == TW_USES_HOST))
        op->uploaded = written; /* in the card's format */
    else
        op->uploaded = host_inputs;

    if (call->op->tracing == TW_NOT_TRACED ||
        (!runs_program && !op->uploaded && !op->downloaded &&
         (!starts_on_device || call->device->work.flops == 0))) {
        op->dram_traffic = 0; /* it only allocates */
        return;
    }
    for (const tw_mark *mark = first; mark < end && mark->kind == TW_MARK_INPUT; mark++) {
        const tw_taped_spec *taped = &tape->specs[mark->subject];
        bool is_repeated = false;
        for (const tw_mark *other = first; other < mark; other++)
            is_repeated |= other->amount == mark->amount && is_in_dram(tape, other);
        double share =
            fmin(1, (double)reach / (double)tw_max(1, tw_shape_count(&taped->spec.shape)));
        if (is_in_dram(tape, mark) && !is_repeated)
            op->dram_traffic += (int64_t)(share * (double)taped->stored_bytes);
    }
}

void tw_taping_end(const tw_call *call, tw_status status)
{
    const tw_ttnn_results *results = call->results;
    for (tw_tape *tape = first_tape(call); tape; tape = tape->next) {
        for (size_t i = 0; i < results->count; i++)
            if (results->items[i].kind == TW_ARG_TENSOR)
                tw_tape_mark_tensor(tape, TW_MARK_OUTPUT, results->items[i].tensor);
        tw_taped_op *op = tw_tape_end_op(tape);
        if (op && status != TW_OK) {
            op->failure = tw_tape_text(tape, call->err ? call->err->message : "it failed");
        } else if (op) {
            op->warning = results->warning ? tw_tape_text(tape, results->warning) : 0;
            op->flops = call->device->work.flops;
            op->received = call->device->work.received;
            op->phases = call->device->work.phases;
            count_traffic(tape, call, op);
        }
    }
}

void tw_taping_primitive(const tw_call *call, const tw_op_def *op, const tw_op_args *args,
                         const tw_shape *result)
{
    if (first_tape(call))
        tw_work_add(&call->device->work, op, args, result);
}

void tw_taping_fidelity(const tw_call *call, tw_fidelity fidelity)
{
    if (first_tape(call))
        call->device->work.phases = (int)fidelity + 1;
}

void tw_taping_read(const tw_tensor *tensor, tw_source source)
{
    tensor = tw_tensor_first_part(tensor);
    tw_device *device = tensor->buffer->device;
    tw_device_lock(device);
    for (tw_tape *tape = device ? device->tapes : NULL; tape; tape = tape->next) {
        tw_tape_begin_op(tape);
        tw_tape_mark_tensor(tape, TW_MARK_INPUT, tensor);
        if (tw_tape_name_op(tape, "to_torch", source, (tw_digest){0}))
            tw_tape_add_argument(tape, "tensor", "inputs[0]");
        tw_taped_op *op = tw_tape_end_op(tape);
        if (!op)
            continue;
        op->downloaded = tw_spec_storage_bytes(&tensor->spec);
        op->dram_traffic = tensor->spec.memory.buffer == TW_DRAM ? op->downloaded : 0;
    }
    tw_device_unlock(device);
}

void tw_taping_stand_in(tw_device *device, const char *primitive, const char *reason,
                        tw_tensor *const *tensors, const int32_t *slots, size_t slot_count)
{
    for (tw_tape *tape = device->tapes; tape; tape = tape->next) {
        for (size_t i = 0; i < slot_count; i++)
            tw_tape_mark_tensor(tape, TW_MARK_INPUT, tensors[slots[i]]);
        tw_taped_op *op = tw_tape_end_op(tape);
        if (!op)
            continue;
        op->stands_for = tw_tape_text(tape, primitive);
        op->warning = tw_tape_text(tape, reason);
        op->uploaded = 0;
    }
}
