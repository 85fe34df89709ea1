#include "words.h"

#include <stdarg.h>

#include "../check.h"
#include "base/numbers.h"

int insert_words(words *call, int position, const char *format, ...)
{
    char text[4096], *rest;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    for (char *word = strtok_r(text, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest)) {
        CHECK(call->count < MOST_WORDS && strlen(word) < sizeof *call->at);
        memmove(call->at + position + 1, call->at + position,
                (size_t)(call->count++ - position) * sizeof *call->at);
        memcpy(call->at[position++], word, strlen(word) + 1);
    }
    return position;
}

void remove_words(words *call, int first, int end)
{
    memmove(call->at + first, call->at + end, (size_t)(call->count - end) * sizeof *call->at);
    call->count -= end - first;
}

static bool ends_with(const char *word, char last)
{
    return word[strlen(word) - 1] == last;
}

bool opens_list(const char *word)
{
    return ends_with(word, '(');
}

int end_of_value(const words *call, int position)
{
    position += ends_with(call->at[position], '=');
    int depth = 0;
    do {
        depth += opens_list(call->at[position]) - ends_with(call->at[position], ')');
        position++;
    } while (depth > 0);
    return position;
}

void print_words(const words *call)
{
    for (int i = 0; i < call->count; i++)
        (void)fprintf(stderr, "%s%c", call->at[i], i + 1 < call->count ? ' ' : '\n');
}

static void fill(tw_tensor *tensor, int64_t values)
{
    tw_view target;
    CHECK_OK(tw_tensor_values(tensor, &target, &err));
    uint64_t bits = 1;
    for (size_t i = 0; values < 0 && i < tensor->buffer->bytes; i++) {
        bits = tw_mix(bits, i);
        ((unsigned char *)target.data)[i] = (unsigned char)(bits >> 56);
    }
    if (values <= 0)
        return;
    size_t count = (size_t)tw_shape_count(&target.shape);
    int32_t *numbers = malloc(count * sizeof *numbers + 1);
    CHECK(numbers != NULL);
    for (size_t i = 0; numbers && i < count; i++)
        numbers[i] = (int32_t)(1 + (int64_t)i % values);
    tw_view source = tw_view_dense(numbers, (tw_type){TW_INT32, target.shape});
    tw_copy_params params = {.dtype = target.dtype};
    CHECK_OK(tw_op_run(&tw_op_copy, &(tw_op_args){&params, &source, 1}, &target, &err));
    free(numbers);
}

static bool make_array(arguments *made, tw_type type, tw_arg *out)
{
    if (made->array_count == MOST_OPERANDS || tw_type_check(&type, NULL) != TW_OK ||
        tw_shape_count(&type.shape) * tw_dtype_size(type.dtype) > MOST_REAL_BYTES)
        return false;
    size_t bytes = (size_t)(tw_shape_count(&type.shape) * tw_dtype_size(type.dtype));
    tw_array *array = &made->arrays[made->array_count++];
    *array = tw_array_dense(calloc(bytes ? bytes : 1, 1), type);
    *out = TW_ARRAY(array);
    return true;
}

static tw_tensor *create(arguments *made, tw_spec spec, bool is_on_host)
{
    tw_call call = {.device = is_on_host ? NULL : made->device, .is_dry = made->is_dry, &err};
    tw_tensor *tensor = NULL;
    CHECK_OK(tw_ledger_begin_op(&made->device->ledger, "empty", (tw_source){0}, &err));
    if (tw_call_create(&call, &spec, &tensor) != TW_OK) {
        /* The shards no longer suit the shape. */
        spec.memory = (tw_memory_config){spec.memory.layout, spec.memory.buffer};
        if (tw_call_create(&call, &spec, &tensor) != TW_OK)
            tensor = NULL;
    }
    free((void *)call.tensors);
    return tensor;
}

static bool make_operand(arguments *made, const char *kind, tw_arg *list)
{
    static const tw_schema *schema;
    if (!schema)
        schema = tw_schema_parse("operand", OPERAND_SCHEMA);
    tw_fields fields = {schema, list->list.items, list->list.count};
    tw_shape shape;
    if (tw_fields_check(&fields, NULL) != TW_OK ||
        tw_fields_shape(&fields, "shape", &shape, NULL) != TW_OK)
        return false;
    tw_spec spec = {tw_fields_dtype(&fields, "dtype", TW_DTYPE_NONE), shape,
                    (tw_layout)tw_fields_enum(&fields, "layout", 0),
                    .memory = tw_fields_memory(&fields, "memory_config", &tw_dram)};
    if (strcmp(kind, "array(") == 0)
        return make_array(made, tw_spec_type(&spec), list);

    int64_t tile_height = tw_fields_int(&fields, "tile_height");
    if (spec.layout == TW_TILED && tile_height < TW_TILE_SIZE)
        spec.tile_height = (int32_t)tile_height;
    for (int64_t axis = tw_max(shape.rank - 2, 0); axis < shape.rank; axis++)
        spec.shape.dims[axis] += tw_fields_int(&fields, "padding");
    bool is_on_host = strcmp(kind, "host(") == 0;
    tw_tensor *tensor = made->tensor_count < MOST_OPERANDS ? create(made, spec, is_on_host) : NULL;
    if (!tensor)
        return false;
    made->tensors[made->tensor_count++] = tensor;
    tw_tensor_narrow(tensor, &shape);

    int64_t values = tw_fields_int(&fields, "values");
    made->has_values_that_matter |= values != 0 || !tw_dtype_is_float(spec.dtype);
    if (!tw_fields_has(&fields, "values") && tw_dtype_is_float(spec.dtype))
        values = 7;
    made->has_large_operand |= tensor->buffer->bytes > MOST_REAL_BYTES;
    int64_t extent = 1; /* an empty operand may still have a large result */
    for (int64_t axis = 0; axis < shape.rank; axis++)
        extent *= tw_max(shape.dims[axis], 1);
    made->has_large_operand |= extent > MOST_REAL_BYTES;
    if (!made->is_dry)
        fill(tensor, values);
    if (tw_fields_flag(&fields, "is_freed"))
        tw_tensor_deallocate(tensor, true);
    *list = TW_TENSOR(tensor);
    return true;
}

static bool make_alias(arguments *made, tw_arg *list)
{
    if (!made->tensor_count || made->tensor_count == MOST_OPERANDS || !list->list.count)
        return false;
    tw_tensor *source = made->tensors[(size_t)list->list.items->integer % made->tensor_count];
    tw_tensor *tensor = made->copies_aliases
                            ? create(made, tw_tensor_stored_spec(source), !source->buffer->device)
                            : tw_tensor_retain(source);
    if (!tensor)
        return false;
    made->tensors[made->tensor_count++] = tensor;
    if (tensor != source && source->buffer->storage) {
        fill(tensor, 0);
        memcpy(tensor->buffer->storage, source->buffer->storage, source->buffer->bytes);
        tensor->spec = source->spec;
        tensor->padded = source->padded;
    }
    *list = TW_TENSOR(tensor);
    return true;
}

/* Turns `list` into what the word that opened it stands for. */
static bool make_meant(arguments *made, const char *opening, tw_arg *list)
{
    if (strcmp(opening, "same(") == 0)
        return make_alias(made, list);
    return strcmp(opening, "(") == 0 || make_operand(made, opening, list);
}

static tw_arg plain_value(arguments *made, const char *word)
{
    char *end;
    long long integer = strtoll(word, &end, 10);
    if (!*end)
        return TW_INT(integer);
    double real = strtod(word, &end);
    if (!*end)
        return TW_FLOAT(real);
    if (strcmp(word, "None") == 0)
        return TW_NONE;
    if (strcmp(word, "True") == 0 || strcmp(word, "False") == 0)
        return TW_FLAG(*word == 'T');
    if (strcmp(word, "device") != 0)
        return TW_STRING(strcmp(word, "file") == 0 ? made->file : word);
    made->names_device = true;
    return TW_DEVICE(made->device);
}

/* NOLINTNEXTLINE(misc-no-recursion): lists nest. */
static bool make_list(const words *call, int first, int end, arguments *made, tw_arg *out)
{
    tw_arg *item = made->items + made->used;
    *out = (tw_arg){TW_ARG_LIST, .list = {item}};
    for (int i = first; i < end; i = end_of_value(call, i))
        out->list.count++;
    made->used += out->list.count;

    for (int i = first; i < end; i = end_of_value(call, i), item++) {
        char *name = NULL;
        if (ends_with(call->at[i], '=')) {
            name = memcpy(made->names[i], call->at[i], sizeof *made->names);
            name[strlen(name) - 1] = '\0';
            i++;
        }
        const char *word = call->at[i];
        if (!opens_list(word))
            *item = plain_value(made, word);
        else if (!make_list(call, i + 1, end_of_value(call, i) - 1, made, item) ||
                 !make_meant(made, word, item))
            return false;
        item->name = name;
    }
    return true;
}

bool make_arguments(const words *call, arguments *made)
{
    made->used = made->tensor_count = made->array_count = 0;
    made->has_large_operand = made->names_device = made->has_values_that_matter = false;
    tw_arg all;
    bool exists = make_list(call, 1, call->count, made, &all);
    made->count = all.list.count;
    return exists;
}

void release_arguments(arguments *made)
{
    while (made->tensor_count > 0)
        tw_tensor_release(made->tensors[--made->tensor_count]);
    while (made->array_count > 0)
        free(made->arrays[--made->array_count].data);
}
