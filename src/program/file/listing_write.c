/* From a graph's journal to a listing. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "graph/ir.h"
#include "program/file/format.h"
#include "program/file/listing.h"

typedef struct value_facts {
    size_t first_call; /* the first that gives the value, counted from 1 */
    bool is_needed;
    uint32_t number; /* in the file, from 1 */
} value_facts;

typedef struct writer {
    tw_listing *listing;
    const tw_graph *graph;
    value_facts *values;
    uint32_t last_number;
    tw_source source;
    bool out_of_memory;
} writer;

static void put(writer *out, const void *bytes, size_t size)
{
    tw_listing *listing = out->listing;
    if (size > TWP_MAX_LISTING_BYTES - listing->size) {
        listing->obstacle = "its list of calls is past the limit of 64 MiB";
    } else if (tw_reserve((void *)&listing->bytes, &listing->capacity, listing->size + size, 1)) {
        memcpy(listing->bytes + listing->size, bytes, size);
        listing->size += size;
    } else {
        out->out_of_memory = true;
    }
}

static void put_byte(writer *out, int byte)
{
    put(out, &(uint8_t){(uint8_t)byte}, 1);
}

static void put_count(writer *out, size_t count)
{
    put(out, &(uint32_t){(uint32_t)count}, sizeof(uint32_t));
}

static void put_text(writer *out, const char *text)
{
    put(out, text, strlen(text) + 1);
}

static void put_value(writer *out, tw_value value)
{
    if (!out->values[value].number)
        out->listing->obstacle = "the graph uses a value that no call has given";
    put_count(out, out->values[value].number);
}

static void put_new_value(writer *out, tw_value value)
{
    const tw_type *type = &out->graph->values[value].type;
    put_text(out, tw_dtype_name(type->dtype));
    put_byte(out, (int)type->shape.rank);
    put(out, type->shape.dims, (size_t)type->shape.rank * sizeof(int64_t));
    out->values[value].number = ++out->last_number;
}

static void put_item(writer *out, const tw_arg *item)
{
    switch (item->kind) {
    case TW_ARG_BOOL:
        put_byte(out, TWP_BOOL);
        put_byte(out, item->integer != 0);
        break;
    case TW_ARG_INT:
        put_byte(out, TWP_INT);
        put(out, &item->integer, sizeof item->integer);
        break;
    case TW_ARG_FLOAT:
        put_byte(out, TWP_FLOAT);
        put(out, &item->real, sizeof item->real);
        break;
    case TW_ARG_STRING:
        put_byte(out, TWP_STRING);
        put_text(out, item->string);
        break;
    case TW_ARG_DTYPE:
        put_byte(out, TWP_DTYPE);
        put_text(out, tw_dtype_name(item->dtype));
        break;
    case TW_ARG_VALUE:
        put_byte(out, TWP_VALUE);
        put_value(out, item->value);
        break;
    default:
        put_byte(out, TWP_NONE);
    }
}

/* Without its folder, which would tell of the user's machine and differ between two of them. */
static void put_source(writer *out, tw_source source)
{
    if ((source.file == out->source.file && source.line == out->source.line) ||
        out->graph->file_count > TWP_MAX_SOURCE_FILES)
        return;
    const char *file = source.file ? source.file : "", *slash = strrchr(file, '/');
    put_byte(out, TWP_SOURCE);
    put_text(out, slash ? slash + 1 : file);
    put_count(out, (uint32_t)source.line);
    out->source = source;
}

/* A call may also give what is there already, as `contiguous` does. */
static bool defines(const writer *out, size_t call, tw_value value)
{
    return out->values[value].first_call == call + 1 && out->values[value].is_needed &&
           !out->values[value].number;
}

static bool is_needed(const writer *out, size_t index)
{
    const tw_journal_call *call = out->graph->journal.calls[index];
    for (size_t i = 0; i < call->result_count; i++)
        if (defines(out, index, call->results[i]))
            return true;
    return false;
}

static void put_call(writer *out, size_t index)
{
    const tw_journal_call *call = out->graph->journal.calls[index];
    size_t listed_items = 0;
    put_source(out, call->source);
    put_byte(out, TWP_CALL);
    put_text(out, call->op);
    put_count(out, call->arg_count);
    for (size_t a = 0, count; a < call->arg_count; a++) {
        const tw_arg *items = tw_arg_items(&call->args[a], &count);
        put_text(out, call->args[a].name);
        if (call->args[a].kind == TW_ARG_LIST) {
            put_byte(out, TWP_LIST);
            put_count(out, count);
            listed_items += count;
        }
        for (size_t i = 0; i < count; i++)
            put_item(out, &items[i]);
    }
    if (listed_items > TWP_MAX_ITEMS || call->result_count > TWP_MAX_ITEMS)
        out->listing->obstacle = "a call is past the limit of 2^20 items in its lists or results";
    put_count(out, call->result_count);
    for (size_t i = 0; i < call->result_count; i++) {
        if (defines(out, index, call->results[i]))
            put_new_value(out, call->results[i]);
        else
            put_text(out, "");
    }
}

static void find_needed_values(writer *out)
{
    const tw_graph *graph = out->graph;
    for (size_t index = graph->journal.count; index-- > 0;) {
        const tw_journal_call *call = graph->journal.calls[index];
        for (size_t i = 0; i < call->result_count; i++)
            if (call->results[i] && graph->values[call->results[i]].kind == TW_VALUE_RESULT)
                out->values[call->results[i]].first_call = index + 1;
    }
    for (size_t i = 0; i < graph->output_count; i++)
        out->values[graph->outputs[i]].is_needed = true;
    for (size_t i = 0; i < graph->node_count; i++)
        out->values[graph->nodes[i].output].is_needed |= graph->nodes[i].op->is_assertion;
    for (size_t i = 0; i < graph->updated_count; i++) {
        out->values[graph->updated[i]].is_needed = true;
        out->values[graph->values[graph->updated[i]].update].is_needed = true;
    }
    for (size_t index = graph->journal.count; index-- > 0;) {
        const tw_journal_call *call = graph->journal.calls[index];
        for (size_t a = is_needed(out, index) ? call->arg_count : 0, count; a-- > 0;) {
            const tw_arg *items = tw_arg_items(&call->args[a], &count);
            for (size_t i = 0; i < count; i++)
                if (items[i].kind == TW_ARG_VALUE)
                    out->values[items[i].value].is_needed = true;
        }
    }
}

static void put_options(writer *out, tw_compile_options options)
{
    const char *name, **value;
    for (size_t i = 0; (value = tw_listed_option(&options, i, &name)) != NULL; i++) {
        if (!*value)
            continue;
        put_byte(out, TWP_OPTION);
        put_text(out, name);
        put_text(out, *value);
    }
}

static void put_named_values(writer *out)
{
    for (tw_value value = 1; (size_t)value < out->graph->value_count; value++) {
        const tw_value_info *info = &out->graph->values[value];
        bool is_input = info->kind == TW_VALUE_INPUT, is_state = info->kind == TW_VALUE_STATE;
        if (info->kind == TW_VALUE_RESULT || !(is_input || out->values[value].is_needed))
            continue;
        put_byte(out, is_input ? TWP_INPUT : is_state ? TWP_STATE : TWP_WEIGHT);
        if (!is_input)
            out->out_of_memory |= !tw_listing_add_tensor(
                out->listing, (tw_listed_tensor){out->listing->size, info->type, is_state});
        put_text(out, info->name);
        put_new_value(out, value);
    }
}

tw_status tw_listing_write(tw_listing *listing, const tw_graph *graph,
                           const tw_compile_options *options, tw_error *err)
{
    writer out = {listing, graph, calloc(graph->value_count, sizeof(value_facts))};
    if (!out.values)
        return tw_fail_no_memory(err);
    find_needed_values(&out);
    put_options(&out, *options);
    put_named_values(&out);
    for (size_t index = 0; index < graph->journal.count; index++)
        if (is_needed(&out, index))
            put_call(&out, index);
    for (size_t i = 0; i < graph->output_count; i++) {
        put_byte(&out, TWP_OUTPUT);
        put_value(&out, graph->outputs[i]);
    }
    for (size_t i = 0; i < graph->updated_count; i++) {
        put_byte(&out, TWP_UPDATE);
        put_value(&out, graph->updated[i]);
        put_value(&out, graph->values[graph->updated[i]].update);
    }
    free(out.values);
    return out.out_of_memory ? tw_fail_no_memory(err) : TW_OK;
}
