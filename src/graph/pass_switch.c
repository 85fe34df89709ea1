#include "graph/pass_switch.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

/* One without a rule works on the schedule, and asks for its name. */
static const struct {
    const char *name;
    tw_rule *rule;
} passes[] = {
    {"fuse_attention", tw_fuse_attention},
    {"sink_permute", tw_sink_permute},
    {"permute_to_reshape", tw_permute_to_reshape},
    {"fuse_norm", tw_fuse_norm},
    {"reshape_before_matmul", tw_reshape_before_matmul},
    {"fold_into_weights", tw_fold_into_weights},
    {"fuse_epilogue", tw_fuse_epilogue},
    {"fuse_chain", tw_fuse_chain},
    {"split_at_concat", tw_split_at_concat},
    {"fuse_gelu", tw_fuse_gelu},
    {"finish_matmul", tw_finish_matmul},
    {"fuse_norm_residual", tw_fuse_norm_residual},
    {"chain_bands", NULL},
    {"merge_siblings", NULL},
};

const char *tw_pass_name(size_t index)
{
    return index < TW_COUNT_OF(passes) ? passes[index].name : NULL;
}

static const char *skipped_list(void)
{
    const char *list = getenv("TILEWORK_SKIP_PASSES");
    return list ? list : "";
}

static size_t item_length(const char *item)
{
    return strcspn(item, ",");
}

static const char *next_item(const char *item)
{
    item += item_length(item);
    return *item ? item + 1 : item;
}

static bool item_is(const char *item, const char *name)
{
    return item_length(item) == strlen(name) && strncmp(item, name, strlen(name)) == 0;
}

tw_status tw_check_skipped_passes(tw_error *err)
{
    for (const char *item = skipped_list(); *item; item = next_item(item)) {
        bool is_known = item_is(item, "all");
        for (size_t i = 0; i < TW_COUNT_OF(passes); i++)
            is_known |= item_is(item, passes[i].name);
        if (is_known)
            continue;
        tw_error_set(err, "TILEWORK_SKIP_PASSES has '%.*s'; the valid values are: all",
                     (int)tw_min((int64_t)item_length(item), 100), item);
        for (size_t i = 0; i < TW_COUNT_OF(passes); i++)
            tw_error_append(err, ", %s", passes[i].name);
        return TW_ERR_INVALID;
    }
    return TW_OK;
}

bool tw_pass_is_skipped(const char *name)
{
    for (const char *item = skipped_list(); *item; item = next_item(item))
        if (item_is(item, name) || item_is(item, "all"))
            return true;
    return false;
}

bool tw_rule_is_skipped(tw_rule *rule)
{
    for (size_t i = 0; i < TW_COUNT_OF(passes); i++)
        if (passes[i].rule == rule)
            return tw_pass_is_skipped(passes[i].name);
    return false;
}
