/* Checks arguments against a schema, and reads them. */
#include <string.h>

#include "base/error.h"
#include "ttnn/registry.h"

static const tw_arg none = {.kind = TW_ARG_NONE};

/* The schema's count if there is no such parameter. */
static size_t index_of(const tw_schema *schema, const char *name)
{
    size_t index = 0;
    while (index < schema->count && strcmp(schema->params[index].name, name) != 0)
        index++;
    return index;
}

static bool is_called(const tw_param *param, const char *name)
{
    if (strcmp(param->name, name) == 0)
        return true;
    for (const char *alias = param->aliases; alias && *alias;) {
        size_t length = strcspn(alias, "|");
        if (strncmp(alias, name, length) == 0 && !name[length])
            return true;
        alias += length + (alias[length] != '\0');
    }
    return false;
}

static const tw_arg *find_given(const tw_fields *fields, size_t index)
{
    if (index < fields->count && !fields->args[index].name)
        return &fields->args[index];
    for (size_t i = fields->count; i > 0 && fields->args[i - 1].name; i--)
        if (is_called(&fields->schema->params[index], fields->args[i - 1].name))
            return &fields->args[i - 1];
    return NULL;
}

static int member_of(const tw_param_type *type, const tw_arg *arg)
{
    for (int i = 0; arg->kind == TW_ARG_STRING && arg->string && type->members[i]; i++)
        if (strcmp(type->members[i], arg->string) == 0)
            return i;
    return -1;
}

/* The schema is NULL if `arg` is not an object of the type. */
static tw_fields fields_of(const tw_param_type *type, const tw_arg *arg)
{
    if (arg->kind != TW_ARG_LIST || arg->list.count == 0)
        return (tw_fields){0};
    const tw_arg *head = arg->list.items;
    if (head->kind != TW_ARG_STRING || !head->string)
        return (tw_fields){0};
    return (tw_fields){tw_registry_find_config(type->name, head->string), head + 1,
                       arg->list.count - 1};
}

static tw_items items_of(const tw_param *param, const tw_arg *arg)
{
    if (param->is_list && arg->kind == TW_ARG_LIST)
        return (tw_items){arg->list.items, arg->list.count};
    return (tw_items){arg, param->takes_none && arg->kind == TW_ARG_NONE ? 0 : 1};
}

/* NOLINTBEGIN(misc-no-recursion): configs nest only as deep as their schemas. */
static tw_status check_item(const tw_param *param, const tw_arg *item, tw_error *err)
{
    const tw_param_type *type = param->type;
    if (type->is_config) {
        tw_fields fields = fields_of(type, item);
        if (fields.schema) {
            tw_status status = tw_fields_check(&fields, err);
            if (status != TW_OK)
                tw_error_prepend(err, "in %s, ", param->name);
            return status;
        }
    } else if (type->members ? member_of(type, item) >= 0 : type->accepts(item)) {
        return TW_OK;
    }
    if (type->is_unsupported)
        return tw_fail(err, TW_ERR_UNSUPPORTED, "%s is not implemented in Tilework", param->name);
    tw_error_set(err, "%s%s must be %s%s", param->is_list ? "each item of " : "", param->name,
                 type->wanted ? "" : "a ttnn.", type->wanted ? type->wanted : type->name);
    for (int i = 0; type->members && type->members[i]; i++)
        tw_error_append(err, "%s%s", i ? ", " : ": ", type->members[i]);
    return TW_ERR_INVALID;
}

bool tw_is_queue_name(const char *name)
{
    return strcmp(name, "queue_id") == 0 || strcmp(name, "cq_id") == 0;
}

static tw_status check_argument(const tw_fields *fields, size_t position, uint64_t *given,
                                tw_error *err)
{
    const tw_schema *schema = fields->schema;
    const tw_arg *arg = &fields->args[position];
    if (!arg->name && position > 0 && arg[-1].name)
        return tw_fail(err, TW_ERR_INVALID, "an argument by position follows one by name");
    if (!arg->name && position >= schema->positional_count)
        return tw_fail(err, TW_ERR_INVALID, "at most %zu arguments may be given by position",
                       schema->positional_count);
    size_t index = arg->name ? 0 : position;
    while (arg->name && index < schema->count && !is_called(&schema->params[index], arg->name))
        index++;
    if (arg->name && index == schema->count)
        return tw_is_queue_name(arg->name)
                   ? TW_OK
                   : tw_fail(err, TW_ERR_INVALID, "there is no parameter '%.100s'", arg->name);

    const tw_param *param = &schema->params[index];
    if (*given >> index & 1)
        return tw_fail(err, TW_ERR_INVALID, "%s is given twice", param->name);
    *given |= (uint64_t)1 << index;
    tw_items items = items_of(param, arg);
    for (size_t i = 0; i < items.count; i++)
        TW_TRY(check_item(param, &items.items[i], err));
    return TW_OK;
}

tw_status tw_fields_check(const tw_fields *fields, tw_error *err)
{
    uint64_t given = 0;
    for (size_t i = 0; i < fields->count; i++)
        TW_TRY(check_argument(fields, i, &given, err));
    for (size_t i = 0; i < fields->schema->count; i++) {
        const tw_param *param = &fields->schema->params[i];
        if (!param->has_default && !(given >> i & 1))
            return tw_fail(err, TW_ERR_INVALID, "%s is missing", param->name);
    }
    return TW_OK;
}
/* NOLINTEND(misc-no-recursion) */

size_t tw_fields_count_accepted(const tw_fields *fields)
{
    uint64_t given = 0;
    for (size_t i = 0; i < fields->count; i++)
        if (check_argument(fields, i, &given, NULL) != TW_OK)
            return i;
    return fields->count + (tw_fields_check(fields, NULL) == TW_OK);
}

const tw_arg *tw_fields_at(const tw_fields *fields, size_t index)
{
    if (index >= fields->schema->count)
        return &none;
    const tw_arg *given = find_given(fields, index);
    return given ? given : &fields->schema->params[index].default_value;
}

const tw_arg *tw_fields_get(const tw_fields *fields, const char *name)
{
    return tw_fields_at(fields, index_of(fields->schema, name));
}

bool tw_fields_has(const tw_fields *fields, const char *name)
{
    return tw_fields_get(fields, name)->kind != TW_ARG_NONE;
}

tw_tensor *tw_fields_tensor(const tw_fields *fields, const char *name)
{
    const tw_arg *arg = tw_fields_get(fields, name);
    return arg->kind == TW_ARG_TENSOR ? arg->tensor : NULL;
}

int64_t tw_fields_int(const tw_fields *fields, const char *name)
{
    const tw_arg *arg = tw_fields_get(fields, name);
    return arg->kind == TW_ARG_NONE ? 0 : arg->integer;
}

double tw_fields_number(const tw_fields *fields, const char *name, double fallback)
{
    const tw_arg *arg = tw_fields_get(fields, name);
    return arg->kind == TW_ARG_NONE ? fallback : tw_arg_number(arg);
}

bool tw_fields_flag(const tw_fields *fields, const char *name)
{
    return tw_fields_int(fields, name) != 0;
}

tw_dtype tw_arg_dtype(const tw_arg *arg)
{
    if (arg->kind == TW_ARG_STRING && arg->string)
        return tw_dtype_from_name(arg->string);
    return arg->kind == TW_ARG_DTYPE ? arg->dtype : TW_DTYPE_NONE;
}

tw_dtype tw_fields_dtype(const tw_fields *fields, const char *name, tw_dtype fallback)
{
    const tw_arg *arg = tw_fields_get(fields, name);
    return arg->kind == TW_ARG_NONE ? fallback : tw_arg_dtype(arg);
}

int tw_fields_enum(const tw_fields *fields, const char *name, int fallback)
{
    size_t index = index_of(fields->schema, name);
    const tw_arg *arg = tw_fields_at(fields, index);
    return arg->kind == TW_ARG_NONE ? fallback : member_of(fields->schema->params[index].type, arg);
}

tw_fields tw_fields_config(const tw_fields *fields, const char *name)
{
    size_t index = index_of(fields->schema, name);
    const tw_param_type *type = fields->schema->params[index].type;
    const tw_arg *arg = tw_fields_at(fields, index);
    if (arg->kind == TW_ARG_NONE)
        return (tw_fields){.schema = tw_registry_find_config(type->name, NULL)};
    return fields_of(type, arg);
}

tw_items tw_fields_items(const tw_fields *fields, const char *name)
{
    size_t index = index_of(fields->schema, name);
    if (index == fields->schema->count)
        return (tw_items){0};
    return items_of(&fields->schema->params[index], tw_fields_at(fields, index));
}
