#include "twrun/npy_header.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "tensor/shape.h"

#define MAGIC "\x93NUMPY"
enum {
    MAGIC_SIZE = sizeof MAGIC - 1,
    MAX_TEXT = 1 << 16,
    ALIGNMENT = 64,
};

static const npy_format formats[] = {
    {"f2", "float16", 2, TW_FLOAT16},
    {"f4", "float32", 4, TW_FLOAT32},
    {"f8", "float64", 8},
    {"i1", "int8", 1, TW_INT8},
    {"i2", "int16", 2, TW_INT16},
    {"i4", "int32", 4, TW_INT32},
    {"i8", "int64", 8, TW_INT64},
    {"u1", "uint8", 1, TW_UINT8},
    {"u2", "uint16", 2, TW_UINT16},
    {"u4", "uint32", 4, TW_UINT32},
    {"u8", "uint64", 8},
    {"b1", "bool", 1, TW_BOOL},
    /* What NumPy writes for the bfloat16 of the ml_dtypes package. */
    {"V2", "two raw bytes", 2, TW_BFLOAT16},
};

/* Each reader moves past what it has read, and past the spaces before it. */
static bool skip(const char **at, const char *word)
{
    *at += strspn(*at, " \t\r\n");
    if (strncmp(*at, word, strlen(word)) != 0)
        return false;
    *at += strlen(word);
    return true;
}

static bool read_quoted(const char **at, char *out_text, size_t capacity)
{
    if (!skip(at, "'") && !skip(at, "\""))
        return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end)
        return false;
    snprintf(out_text, capacity, "%.*s", (int)(end - *at), *at);
    *at = end + 1;
    return true;
}

static tw_status malformed(tw_error *err)
{
    return tw_fail(err, TW_ERR_INVALID, "its header is malformed");
}

static tw_status read_descr(const char **at, npy_header *header, tw_error *err)
{
    char descr[32];
    if (skip(at, "["))
        return tw_fail(err, TW_ERR_INVALID, "it holds records with named fields, not numbers");
    if (!read_quoted(at, descr, sizeof descr))
        return malformed(err);
    const char *code = descr + (descr[0] && strchr("<>|=", descr[0]));
    header->is_big_endian = descr[0] == '>';
    for (size_t i = 0; i < TW_COUNT_OF(formats); i++) {
        if (strcmp(code, formats[i].code) == 0) {
            header->format = &formats[i];
            return TW_OK;
        }
    }
    if (code[0] == 'O')
        return tw_fail(err, TW_ERR_INVALID, "it holds pickled Python objects, not numbers");
    return tw_fail(err, TW_ERR_INVALID,
                   "its dtype is '%s'; only bools, integers and floats of up to 64 bits are read",
                   descr);
}

static tw_status read_order(const char **at, npy_header *header, tw_error *err)
{
    header->is_fortran = skip(at, "True");
    return header->is_fortran || skip(at, "False") ? TW_OK : malformed(err);
}

static tw_status read_shape(const char **at, npy_header *header, tw_error *err)
{
    tw_shape *shape = &header->shape;
    if (!skip(at, "("))
        return malformed(err);
    for (bool may_go_on = true; !skip(at, ")"); may_go_on = skip(at, ",")) {
        if (!may_go_on || **at < '0' || **at > '9')
            return malformed(err);
        if (shape->rank == TW_MAX_RANK)
            return tw_fail(err, TW_ERR_INVALID, "it has more than %d dimensions", TW_MAX_RANK);
        char *end;
        shape->dims[shape->rank++] = strtoll(*at, &end, 10);
        *at = end + (*end == 'L'); /* Python 2's long integers */
    }
    return tw_shape_check(shape, err);
}

static tw_status read_dict(const char *at, npy_header *header, tw_error *err)
{
    static const struct {
        const char *name;
        tw_status (*read)(const char **at, npy_header *header, tw_error *err);
    } keys[] = {{"descr", read_descr}, {"fortran_order", read_order}, {"shape", read_shape}};
    bool seen[TW_COUNT_OF(keys)] = {0};
    if (!skip(&at, "{"))
        return malformed(err);
    for (size_t count = 0; count < TW_COUNT_OF(keys); count++) {
        char name[16];
        if ((count > 0 && !skip(&at, ",")) || !read_quoted(&at, name, sizeof name) ||
            !skip(&at, ":"))
            return malformed(err);
        size_t key = 0;
        while (key < TW_COUNT_OF(keys) && strcmp(name, keys[key].name) != 0)
            key++;
        if (key == TW_COUNT_OF(keys) || seen[key])
            return malformed(err);
        seen[key] = true;
        TW_TRY(keys[key].read(&at, header, err));
    }
    skip(&at, ",");
    return skip(&at, "}") ? TW_OK : malformed(err);
}

static tw_status read_text_size(FILE *file, uint32_t *out_size, tw_error *err)
{
    unsigned char start[MAGIC_SIZE + 2] = {0};
    bool is_whole = fread(start, sizeof start, 1, file) == 1;
    if (memcmp(start, "PK\3\4", 4) == 0)
        return tw_fail(err, TW_ERR_INVALID,
                       "it is a zip archive, such as a .npz file; save each array with numpy.save");
    if (!is_whole || memcmp(start, MAGIC, MAGIC_SIZE) != 0)
        return tw_fail(err, TW_ERR_INVALID, "it is not a .npy file");
    int major = start[MAGIC_SIZE], minor = start[MAGIC_SIZE + 1];
    if (major < 1 || major > 3 || minor != 0)
        return tw_fail(err, TW_ERR_UNSUPPORTED,
                       "it has version %d.%d of the .npy format; 1.0 to 3.0 are read", major,
                       minor);
    if (fread(out_size, major == 1 ? 2 : 4, 1, file) != 1)
        return tw_fail(err, TW_ERR_INVALID, "it is cut short in its header");
    if (*out_size > MAX_TEXT)
        return tw_fail(err, TW_ERR_INVALID, "its header is past the limit of %d bytes", MAX_TEXT);
    return TW_OK;
}

tw_status npy_header_read(FILE *file, npy_header *out_header, tw_error *err)
{
    uint32_t size = 0;
    *out_header = (npy_header){0};
    TW_TRY(read_text_size(file, &size, err));
    char *text = calloc((size_t)size + 1, 1);
    if (!text)
        return tw_fail_no_memory(err);
    tw_status status = fread(text, 1, size, file) == size
                           ? read_dict(text, out_header, err)
                           : tw_fail(err, TW_ERR_INVALID, "it is cut short in its header");
    free(text);
    return status;
}

void npy_header_write(FILE *file, const tw_type *type)
{
    const npy_format *format = formats;
    while (format->dtype != type->dtype)
        format++;
    char text[512];
    int size = snprintf(text, sizeof text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                        format->size == 1 ? '|' : '<', format->code);
    for (int64_t i = 0; i < type->shape.rank; i++)
        size += snprintf(text + size, sizeof text - (size_t)size, "%s%" PRId64 "%s", i ? ", " : "",
                         type->shape.dims[i], type->shape.rank == 1 ? "," : "");
    size += snprintf(text + size, sizeof text - (size_t)size, "), }");

    int lead = MAGIC_SIZE + 4, padded = (int)tw_round_up(lead + size + 1, ALIGNMENT) - lead;
    fprintf(file, MAGIC "%c%c%c%c%-*s\n", 1, 0, padded & 0xFF, padded >> 8, padded - 1, text);
}
