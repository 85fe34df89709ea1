/* Counts the programs that a card would compile. Nothing is compiled here: only keys are kept. */
#include <string.h>

#include "ttnn/call.h"

static tw_digest add_number(tw_digest key, int64_t number)
{
    return tw_digest_add(key, &number, sizeof number);
}

tw_digest tw_digest_add_spec(tw_digest key, const tw_spec *spec)
{
    const tw_memory_config *memory = &spec->memory;
    int64_t fields[] = {spec->dtype,          spec->layout,        spec->tile_height,
                        spec->tile_width,     memory->layout,      memory->buffer,
                        memory->shard_height, memory->shard_width, memory->column_major,
                        spec->shape.rank};
    key = tw_digest_add(key, fields, sizeof fields);
    key = tw_digest_add(key, &memory->cores, sizeof memory->cores);
    return tw_digest_add(key, spec->shape.dims, (size_t)spec->shape.rank * sizeof(int64_t));
}

/* NOLINTNEXTLINE(misc-no-recursion): arguments nest only as deep as their schemas. */
static tw_digest add_argument(tw_digest key, const tw_arg *arg)
{
    key = add_number(key, arg->kind);
    switch (arg->kind) {
    case TW_ARG_BOOL:
    case TW_ARG_INT:
        return add_number(key, arg->integer);
    case TW_ARG_FLOAT:
        return tw_digest_add(key, &arg->real, sizeof arg->real);
    case TW_ARG_STRING:
        return tw_digest_add(key, arg->string, strlen(arg->string));
    case TW_ARG_DTYPE:
        return add_number(key, arg->dtype);
    case TW_ARG_TENSOR:
        return tw_digest_add_spec(key, &arg->tensor->spec);
    case TW_ARG_LIST:
        for (size_t i = 0; i < arg->list.count; i++)
            key = add_argument(key, &arg->list.items[i]);
        return key;
    default:
        return key;
    }
}

static bool lists_word(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = words ? strstr(words, word) : NULL; at; at = strstr(at + length, word))
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

static bool keeps_programs(const tw_call *call)
{
    return call->device && !call->device->skips_program_cache;
}

static tw_status keep_program(tw_call *call, tw_digest key)
{
    if (call->device->refuses_new_programs && !tw_table_find(&call->device->programs, key))
        return tw_refuse(call, "program cache miss occurred, but cache misses are forbidden; run "
                               "it once before device.set_program_cache_misses_allowed(False)");
    return tw_table_put(&call->device->programs, key, 1) ? TW_OK : tw_fail_no_memory(call->err);
}

tw_status tw_call_cache_program(tw_call *call, tw_digest key)
{
    call->names_its_programs = true;
    return keeps_programs(call) ? keep_program(call, key) : TW_OK;
}

tw_status tw_call_cache_own_program(tw_call *call)
{
    if (call->names_its_programs || !keeps_programs(call))
        return TW_OK;
    const tw_schema *schema = call->args.schema;
    tw_digest key = add_number(tw_digest_of_text(call->op->name), call->program_count++);
    for (size_t i = 0; i < schema->count; i++) {
        const tw_arg *arg = tw_fields_at(&call->args, i);
        if (arg->kind != TW_ARG_NONE && !lists_word(call->op->runtime_args, schema->params[i].name))
            key = add_argument(add_number(key, (int64_t)i), arg);
    }
    return keep_program(call, key);
}
