/* Says what a change is, in the spellings of Python. */
#include <inttypes.h>

#include "card/explain.h"
#include "ttnn/cures/cures.h"

static void append_setting(const tw_setting *setting, tw_error *text)
{
    const tw_arg *value = &setting->value;
    if (setting->config)
        tw_error_append(text, "%s.", setting->config);
    tw_error_append(text, "%s=", setting->name);
    if (value->kind == TW_ARG_INT)
        tw_error_append(text, "%" PRId64, value->integer);
    else if (value->kind == TW_ARG_BOOL)
        tw_error_append(text, "%s", value->integer ? "True" : "False");
    else if (value->kind == TW_ARG_DTYPE)
        tw_error_append(text, "ttnn.%s", tw_dtype_name(value->dtype));
    else if (value->kind == TW_ARG_STRING)
        tw_error_append(text, setting->config ? "ttnn.TensorMemoryLayout.%s" : "ttnn.%s_LAYOUT",
                        value->string);
    else
        tw_error_append(text, "%s",
                        value->kind == TW_ARG_LIST ? "ttnn.DRAM_MEMORY_CONFIG" : "None");
}

static void describe_settings(const tw_change *change, tw_error *text)
{
    bool is_field = change->settings[0].config != NULL;
    tw_error_append(text, "%s", is_field ? "Set " : "Pass ");
    append_setting(&change->settings[0], text);
    for (int i = 1; i < change->setting_count; i++) {
        tw_error_append(text, " and ");
        append_setting(&change->settings[i], text);
    }
    const tw_origin *line = change->line;
    if (line && line->source.file)
        tw_error_append(text, " to ttnn.%s at %s:%d", line->op, line->source.file,
                        line->source.line);
    else
        tw_error_append(text, " %s this call", is_field ? "for" : "to");
}

static void describe_action(const tw_change *change, tw_error *text)
{
    static const char *const verbs[] = {[TW_DEALLOCATE] = "ttnn.deallocate",
                                        [TW_REALLOCATE] = "ttnn.reallocate",
                                        [TW_MOVE_TO_DRAM] = "move to DRAM"};
    tw_error_append(text, "Before this call, %s", verbs[change->action]);
    for (int i = 0; i < change->holder_count; i++) {
        const tw_holder *holder = change->holders[i];
        tw_error_append(text, "%s the ", i ? ", and then" : "");
        if (holder->count > 1)
            tw_error_append(text, "%zu x ", holder->count);
        tw_error_append(text, "%s", tw_spec_text(&holder->member->spec).text);
        tw_explain_origin(&holder->member->origin, text);
        if (change->action == TW_DEALLOCATE)
            tw_explain_last_use(holder->member, text);
    }
    if (change->action == TW_DEALLOCATE)
        tw_error_append(text, ", unless a later line needs it");
    if (change->action == TW_MOVE_TO_DRAM)
        tw_error_append(text, ", with ttnn.to_memory_config and ttnn.deallocate");
}

void tw_change_describe(const tw_change *change, tw_error *text)
{
    if (change->holder_count)
        describe_action(change, text);
    else if (change->clears_programs)
        tw_error_append(text, "Before this call, call device.clear_program_cache()");
    else if (change->region != TW_DRAM)
        tw_error_append(text, "Open the device with %s=%" PRId64,
                        change->region == TW_TRACE ? "trace_region_size" : "l1_small_size",
                        change->region_size);
    else
        describe_settings(change, text);
    tw_error_append(text, ".");
}
