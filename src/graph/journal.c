#include "graph/journal.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "tensor/dtype.h"

typedef struct call_size {
    size_t args, items, text;
} call_size;

static const char *next_param(const char *param)
{
    param += strcspn(param, " ");
    return param + (*param == ' ');
}

static bool is_plain(const tw_arg *item)
{
    if (item->kind == TW_ARG_STRING)
        return item->string != NULL;
    if (item->kind == TW_ARG_DTYPE)
        return tw_dtype_is_valid(item->dtype);
    return item->kind == TW_ARG_NONE || item->kind == TW_ARG_BOOL || item->kind == TW_ARG_INT ||
           item->kind == TW_ARG_FLOAT || item->kind == TW_ARG_VALUE;
}

static tw_status measure(const char *params, const tw_arg *arg, call_size *size, tw_error *err)
{
    for (const char *param = params; *param; param = next_param(param), arg++) {
        size_t count, name_length = strcspn(param, " =");
        const tw_arg *items = tw_arg_items(arg, &count);
        size->args += arg->kind != TW_ARG_NONE;
        size->items += arg->kind == TW_ARG_LIST ? count : 0;
        size->text += name_length + 1;
        for (size_t i = 0; i < count; i++) {
            if (!is_plain(&items[i]))
                return tw_fail(err, TW_ERR_INVALID,
                               "'%.*s' must be a number, a string, a dtype, a tensor of this "
                               "graph, or a list of those",
                               (int)name_length, param);
            size->text += items[i].kind == TW_ARG_STRING ? strlen(items[i].string) + 1 : 0;
        }
    }
    return TW_OK;
}

static const char *copy_text(char **room, const char *text, size_t length)
{
    char *copy = memcpy(*room, text, length);
    copy[length] = '\0';
    *room += length + 1;
    return copy;
}

static tw_arg copy_item(char **text, tw_arg item)
{
    item.name = NULL;
    if (item.kind == TW_ARG_STRING)
        item.string = copy_text(text, item.string, strlen(item.string));
    return item;
}

static void copy_args(const char *params, const tw_arg *arg, tw_arg *copy, tw_arg *items,
                      char *text)
{
    for (const char *param = params; *param; param = next_param(param), arg++) {
        if (arg->kind == TW_ARG_NONE)
            continue;
        *copy = copy_item(&text, *arg);
        copy->name = copy_text(&text, param, strcspn(param, " ="));
        if (arg->kind == TW_ARG_LIST) {
            copy->list.items = items;
            for (size_t i = 0; i < arg->list.count; i++)
                *items++ = copy_item(&text, arg->list.items[i]);
        }
        copy++;
    }
}

tw_status tw_journal_add(tw_journal *journal, const char *op, const char *params,
                         const tw_arg *args, const tw_value *results, size_t result_count,
                         tw_source source, tw_error *err)
{
    call_size size = {0};
    TW_TRY(measure(params, args, &size, err));
    if (!tw_reserve((void *)&journal->calls, &journal->capacity, journal->count + 1,
                    sizeof(void *)))
        return tw_fail_no_memory(err);
    tw_journal_call *call = malloc(sizeof *call + (size.args + size.items) * sizeof(tw_arg) +
                                   result_count * sizeof(tw_value) + size.text);
    if (!call)
        return tw_fail_no_memory(err);
    tw_arg *items = call->args + size.args;
    *call =
        (tw_journal_call){op, source, (tw_value *)(items + size.items), result_count, size.args};
    for (size_t i = 0; i < result_count; i++)
        call->results[i] = results[i];
    copy_args(params, args, call->args, items, (char *)(call->results + result_count));
    journal->calls[journal->count++] = call;
    return TW_OK;
}

void tw_journal_free(tw_journal *journal)
{
    for (size_t i = 0; i < journal->count; i++)
        free(journal->calls[i]);
    free((void *)journal->calls);
    *journal = (tw_journal){0};
}
