#include "program/card/builder.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "device/tensor.h"

tw_spec tw_card_spec(const tw_card_builder *builder, tw_card_slot slot)
{
    return builder->plan->calls[slot].spec;
}

static void create_operand(void *context, tw_card_slot slot)
{
    tw_card_builder *builder = context;
    const tw_planned_call *maker = &builder->plan->calls[slot];
    if (builder->status == TW_OK && !builder->operands[slot])
        builder->status = tw_tensor_create(maker->is_on_host ? NULL : builder->probe, &maker->spec,
                                           true, &builder->operands[slot], &builder->error);
}

static void release_operand(void *context, tw_card_slot slot)
{
    tw_card_builder *builder = context;
    tw_tensor_release(builder->operands[slot]);
    builder->operands[slot] = NULL;
}

static bool reserve_operands(tw_card_builder *builder)
{
    size_t known = builder->operand_capacity;
    if (!tw_reserve((void *)&builder->operands, &builder->operand_capacity,
                    builder->plan->call_count, sizeof(tw_tensor *)))
        return false;
    for (size_t i = known; i < builder->operand_capacity; i++)
        builder->operands[i] = NULL;
    return true;
}

static void try_call(tw_card_builder *builder, tw_planned_call *call)
{
    tw_ttnn_results results = {0};
    tw_planned_call_visit_operands(call, create_operand, builder);
    if (builder->status == TW_OK)
        builder->status = tw_planned_call_run(builder->plan, call, builder->probe,
                                              builder->operands, NULL, &results, &builder->error);
    if (results.warning)
        tw_card_give_up(builder, "%s", results.warning);
    if (results.count > 0) {
        const tw_tensor *result = tw_planned_call_result(call, &results);
        call->spec = result->spec;
        call->is_on_host = !tw_tensor_device(result);
    }
    tw_ttnn_results_release(&results);
    tw_planned_call_visit_operands(call, release_operand, builder);
}

/* `uploads` and `shape` describe a TW_ARG_ARRAY among the arguments. */
static tw_card_slot add_call(tw_card_builder *builder, const char *op, const tw_arg *args,
                             size_t count, tw_value uploads, const tw_shape *shape, int result)
{
    if (builder->status != TW_OK)
        return 0;
    tw_card_slot slot = tw_card_plan_add(builder->plan, op, args, count, builder->source);
    if (!slot || !reserve_operands(builder)) {
        builder->status = tw_fail_no_memory(&builder->error);
        return 0;
    }
    tw_planned_call *call = &builder->plan->calls[slot];
    call->uploads = uploads;
    call->result = result;
    call->spec.shape = *shape;
    try_call(builder, call);
    return builder->status == TW_OK ? slot : 0;
}

tw_card_slot tw_card_call(tw_card_builder *builder, const char *op, const tw_arg *args,
                          size_t count)
{
    return add_call(builder, op, args, count, TW_NO_VALUE, &(tw_shape){0}, 0);
}

tw_card_slot tw_card_call_for(tw_card_builder *builder, int result, const char *op,
                              const tw_arg *args, size_t count)
{
    return add_call(builder, op, args, count, TW_NO_VALUE, &(tw_shape){0}, result + 1);
}

/* What a set-up call makes stays on the card, so a weight that several nodes read is made once. */
static tw_card_slot add_setup(tw_card_builder *builder, const char *op, const tw_arg *args,
                              size_t count, tw_value uploads, const tw_shape *shape)
{
    if (builder->status != TW_OK)
        return 0;
    for (size_t slot = 1; slot < builder->plan->call_count; slot++) {
        const tw_planned_call *call = &builder->plan->calls[slot];
        if (call->is_setup && call->uploads == uploads &&
            (uploads == TW_NO_VALUE || tw_shape_equal(&call->spec.shape, shape)) &&
            tw_planned_call_equals(call, op, args, count))
            return (tw_card_slot)slot;
    }
    tw_card_slot slot = add_call(builder, op, args, count, uploads, shape, 0);
    if (slot)
        builder->plan->calls[slot].is_setup = true;
    return slot;
}

tw_card_slot tw_card_set_up(tw_card_builder *builder, const char *op, const tw_arg *args,
                            size_t count)
{
    return add_setup(builder, op, args, count, TW_NO_VALUE, &(tw_shape){0});
}

tw_card_slot tw_card_upload(tw_card_builder *builder, tw_value value, const tw_spec *spec,
                            bool to_device)
{
    return add_setup(builder, "ttnn.from_torch",
                     TW_ARGS(TW_ARRAY(NULL), tw_named("dtype", TW_DTYPE(spec->dtype)),
                             tw_named("layout", TW_STRING(tw_layout_names[spec->layout])),
                             tw_named("device", to_device ? TW_DEVICE(NULL) : TW_NONE)),
                     value, &spec->shape);
}

tw_card_slot tw_card_give_up(tw_card_builder *builder, const char *format, ...)
{
    if (builder->status != TW_OK)
        return 0;
    builder->status = TW_ERR_UNSUPPORTED;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(builder->error.message, sizeof builder->error.message, format, args);
    va_end(args);
    return 0;
}

bool tw_card_was_refused(tw_card_builder *builder)
{
    bool refused = builder->status != TW_OK && builder->status != TW_ERR_NO_MEMORY;
    if (refused)
        builder->status = TW_OK;
    return refused;
}

void tw_card_note(tw_card_builder *builder, tw_card_slot slot, const char *format, ...)
{
    tw_planned_call *call = &builder->plan->calls[slot];
    if (!slot || call->note)
        return;
    char text[512];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    text[strcspn(text, "\n")] = '\0';
    call->note = tw_duplicate(text, strlen(text) + 1);
    if (!call->note)
        builder->status = tw_fail_no_memory(&builder->error);
}

tw_arg tw_card_ints(const tw_shape *ints, tw_arg *items)
{
    for (int64_t i = 0; i < ints->rank; i++)
        items[i] = TW_INT(ints->dims[i]);
    return (tw_arg){.kind = TW_ARG_LIST, .list = {items, (size_t)ints->rank}};
}

tw_arg tw_card_compute_config(const tw_card_builder *builder, tw_dtype dtype, tw_arg *items)
{
    items[0] = TW_STRING("WormholeComputeKernelConfig");
    items[1] = tw_named("math_fidelity", TW_STRING(tw_fidelity_names[builder->fidelity]));
    items[2] = tw_named("fp32_dest_acc_en", TW_FLAG(dtype == TW_FLOAT32));
    return (tw_arg){.kind = TW_ARG_LIST, .list = {items, 3}};
}
