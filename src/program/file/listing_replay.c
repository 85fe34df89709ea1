/* From a listing to a graph. Nothing in the listing is trusted. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "graph/ir.h"
#include "program/file/format.h"
#include "program/file/listing.h"

typedef struct reader {
    tw_listing *listing;
    size_t at;
    tw_graph *graph;
    tw_compile_options *options;
    tw_value *values; /* by their numbers in the file, less one */
    size_t value_count, value_capacity;
    tw_error *err;
} reader;

typedef struct call_parts {
    tw_arg args[TWP_MAX_ARGS];
    tw_arg *lists[TWP_MAX_ARGS];
    size_t item_count;
    tw_value *results;
} call_parts;

#define malformed(in, ...) tw_fail((in)->err, TW_ERR_INVALID, __VA_ARGS__)
#define too_new(in, what, name)                                                                    \
    tw_fail((in)->err, TW_ERR_UNSUPPORTED, "the " what " '%.100s' is unknown", (name))

static size_t bytes_left(const reader *in)
{
    return in->listing->size - in->at;
}

static tw_status take(reader *in, void *out_bytes, size_t size)
{
    if (size > bytes_left(in))
        return malformed(in, "the listing ends inside a record");
    memcpy(out_bytes, in->listing->bytes + in->at, size);
    in->at += size;
    return TW_OK;
}

static tw_status take_text(reader *in, const char **out_text)
{
    *out_text = in->listing->bytes + in->at;
    size_t length = strnlen(*out_text, bytes_left(in));
    if (length == bytes_left(in))
        return malformed(in, "the listing ends inside a name");
    in->at += length + 1;
    return TW_OK;
}

/* Of things that take at least a byte each. */
static tw_status take_count(reader *in, size_t limit, const char *what, size_t *out_count)
{
    uint32_t count;
    TW_TRY(take(in, &count, sizeof count));
    if (count > limit || count > bytes_left(in))
        return malformed(in, "%" PRIu32 " %s are past the limit or the end of the listing", count,
                         what);
    *out_count = count;
    return TW_OK;
}

static tw_status take_value(reader *in, tw_value *out_value)
{
    uint32_t number;
    TW_TRY(take(in, &number, sizeof number));
    if (number == 0 || number > in->value_count)
        return malformed(in, "value %" PRIu32 " is used before it is made", number);
    *out_value = in->values[number - 1];
    return TW_OK;
}

static tw_status take_dtype(reader *in, tw_dtype *out_dtype)
{
    const char *name;
    TW_TRY(take_text(in, &name));
    *out_dtype = tw_dtype_from_name(name);
    return *out_dtype == TW_DTYPE_NONE ? too_new(in, "dtype", name) : TW_OK;
}

static tw_status take_type(reader *in, tw_type *out_type)
{
    uint8_t rank;
    *out_type = (tw_type){0};
    TW_TRY(take_dtype(in, &out_type->dtype));
    TW_TRY(take(in, &rank, 1));
    out_type->shape.rank = rank;
    if (rank <= TW_MAX_RANK)
        TW_TRY(take(in, out_type->shape.dims, rank * sizeof(int64_t)));
    return tw_type_check(out_type, in->err);
}

static tw_status number_value(reader *in, tw_value value)
{
    if (!tw_reserve((void *)&in->values, &in->value_capacity, in->value_count + 1, sizeof value))
        return tw_fail_no_memory(in->err);
    in->values[in->value_count++] = value;
    return TW_OK;
}

static tw_status take_item(reader *in, uint8_t tag, tw_arg *item)
{
    uint8_t flag;
    switch (tag) {
    case TWP_NONE:
        return TW_OK;
    case TWP_BOOL:
        TW_TRY(take(in, &flag, 1));
        item->kind = TW_ARG_BOOL;
        item->integer = flag != 0;
        return TW_OK;
    case TWP_INT:
        item->kind = TW_ARG_INT;
        return take(in, &item->integer, sizeof item->integer);
    case TWP_FLOAT:
        item->kind = TW_ARG_FLOAT;
        return take(in, &item->real, sizeof item->real);
    case TWP_STRING:
        item->kind = TW_ARG_STRING;
        return take_text(in, &item->string);
    case TWP_DTYPE:
        item->kind = TW_ARG_DTYPE;
        return take_dtype(in, &item->dtype);
    case TWP_VALUE:
        item->kind = TW_ARG_VALUE;
        return take_value(in, &item->value);
    default:
        return malformed(in, "%d is not a kind of argument", tag);
    }
}

static tw_status take_arg(reader *in, call_parts *call, size_t index)
{
    tw_arg *arg = &call->args[index];
    uint8_t tag;
    TW_TRY(take_text(in, &arg->name));
    TW_TRY(take(in, &tag, 1));
    if (tag != TWP_LIST)
        return take_item(in, tag, arg);
    arg->kind = TW_ARG_LIST;
    TW_TRY(take_count(in, TWP_MAX_ITEMS - call->item_count, "items", &arg->list.count));
    call->item_count += arg->list.count;
    arg->list.items = call->lists[index] = calloc(arg->list.count + 1, sizeof(tw_arg));
    if (!arg->list.items)
        return tw_fail_no_memory(in->err);
    for (size_t i = 0; i < arg->list.count; i++) {
        TW_TRY(take(in, &tag, 1));
        TW_TRY(take_item(in, tag, &call->lists[index][i]));
    }
    return TW_OK;
}

/* The file says what each result was when it was saved, so a row that has changed is noticed. */
static tw_status take_result(reader *in, const char *op, tw_value result)
{
    if (bytes_left(in) > 0 && in->listing->bytes[in->at] == '\0') {
        in->at++;
        return TW_OK;
    }
    tw_type listed, made = tw_graph_value_type(in->graph, result);
    TW_TRY(take_type(in, &listed));
    if (!tw_type_equal(&listed, &made))
        return malformed(in, "%s should give %s, but gives %s", op, tw_type_text(&listed).text,
                         tw_type_text(&made).text);
    return number_value(in, result);
}

static tw_status make_call(reader *in, call_parts *call)
{
    const char *op;
    size_t arg_count, result_count;
    TW_TRY(take_text(in, &op));
    TW_TRY(take_count(in, TWP_MAX_ARGS, "arguments", &arg_count));
    for (size_t i = 0; i < arg_count; i++)
        TW_TRY(take_arg(in, call, i));
    TW_TRY(take_count(in, TWP_MAX_ITEMS, "results", &result_count));
    call->results = calloc(result_count + 1, sizeof(tw_value));
    if (!call->results)
        return tw_fail_no_memory(in->err);
    TW_TRY(tw_graph_add_op(in->graph, op, call->args, arg_count, call->results, result_count,
                           in->err));
    for (size_t i = 0; i < result_count; i++)
        TW_TRY(take_result(in, op, call->results[i]));
    return TW_OK;
}

static tw_status replay_call(reader *in)
{
    call_parts call = {0};
    tw_status status = make_call(in, &call);
    for (size_t i = 0; i < TWP_MAX_ARGS; i++)
        free(call.lists[i]);
    free(call.results);
    return status;
}

static tw_status replay_named(reader *in, twp_record record)
{
    tw_listed_tensor tensor = {.name_at = in->at, .is_state = record == TWP_STATE};
    const char *name;
    tw_value value, next = (tw_value)in->graph->value_count;
    TW_TRY(take_text(in, &name));
    TW_TRY(take_type(in, &tensor.type));
    TW_TRY((record == TWP_INPUT ? tw_graph_add_input
            : tensor.is_state
                ? tw_graph_add_state
                : tw_graph_add_weight)(in->graph, name, tensor.type, &value, in->err));
    if (value != next)
        return malformed(in, "two tensors are named '%.100s'", name);
    if (record != TWP_INPUT && !tw_listing_add_tensor(in->listing, tensor))
        return tw_fail_no_memory(in->err);
    return number_value(in, value);
}

static tw_status replay_option(reader *in)
{
    const char *name, *known, **value;
    TW_TRY(take_text(in, &name));
    for (size_t i = 0; (value = tw_listed_option(in->options, i, &known)) != NULL; i++)
        if (strcmp(name, known) == 0)
            return take_text(in, value);
    return too_new(in, "option", name);
}

static tw_status replay_source(reader *in)
{
    tw_source source;
    int32_t line;
    TW_TRY(take_text(in, &source.file));
    TW_TRY(take(in, &line, sizeof line));
    source = (tw_source){source.file[0] ? source.file : NULL, line};
    TW_TRY(tw_graph_set_source(in->graph, source, in->err));
    if (in->graph->file_count > TWP_MAX_SOURCE_FILES)
        return malformed(in, "the source files are past the limit of %d", TWP_MAX_SOURCE_FILES);
    return TW_OK;
}

static tw_status replay_record(reader *in)
{
    uint8_t record;
    tw_value target, value;
    TW_TRY(take(in, &record, 1));
    switch (record) {
    case TWP_OPTION:
        return replay_option(in);
    case TWP_INPUT:
    case TWP_WEIGHT:
    case TWP_STATE:
        return replay_named(in, record);
    case TWP_SOURCE:
        return replay_source(in);
    case TWP_CALL:
        return replay_call(in);
    case TWP_OUTPUT:
        TW_TRY(take_value(in, &value));
        if (in->graph->output_count == TW_MAX_VALUES)
            return malformed(in, "the outputs are past the limit of %d", TW_MAX_VALUES);
        return tw_graph_add_output(in->graph, value, in->err);
    case TWP_UPDATE:
        TW_TRY(take_value(in, &target));
        TW_TRY(take_value(in, &value));
        return tw_graph_add_update(in->graph, target, value, in->err);
    default:
        return malformed(in, "%d is not a kind of record", record);
    }
}

tw_status tw_listing_replay(tw_listing *listing, tw_graph *graph, tw_compile_options *out_options,
                            tw_error *err)
{
    reader in = {listing, .graph = graph, .options = out_options, .err = err};
    tw_status status = TW_OK;
    for (size_t number = 1; bytes_left(&in) > 0 && status == TW_OK; number++) {
        status = replay_record(&in);
        if (status == TW_ERR_INVALID)
            tw_error_prepend(err, "it is malformed in record %zu: ", number);
    }
    if (status == TW_ERR_UNSUPPORTED)
        tw_error_prepend(err, "it may need a newer Tilework than " TW_VERSION ": ");
    free(in.values);
    return status;
}
