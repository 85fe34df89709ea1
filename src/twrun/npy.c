#include "twrun/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "tensor/view.h"
#include "twrun/npy_header.h"

enum {
    BLOCK = 1024 /* values converted at a time */
};

void *tw_values_alloc(const tw_type *type)
{
    int64_t bytes = tw_shape_count(&type->shape) * tw_dtype_size(type->dtype);
    return aligned_alloc(TW_CACHE_LINE, (size_t)tw_round_up(bytes + 1, TW_CACHE_LINE));
}

static bool holds_floats(const npy_format *format)
{
    return format->code[0] == 'f' || format->dtype == TW_BFLOAT16;
}

static tw_status check_type(const npy_header *header, const tw_type *type, bool cast, tw_error *err)
{
    const npy_format *format = header->format;
    bool same_shape = tw_shape_equal(&header->shape, &type->shape);
    bool same_dtype =
        format->dtype == type->dtype || (format->dtype == TW_FLOAT32 && type->dtype == TW_BFLOAT16);
    bool can_cast =
        format->dtype != TW_BFLOAT16 && (!holds_floats(format) || tw_dtype_is_float(type->dtype));
    if (same_shape && (same_dtype || (cast && can_cast)))
        return TW_OK;
    return tw_fail(err, TW_ERR_INVALID, "it holds %s %s, but the program takes %s%s", format->name,
                   tw_shape_text(&header->shape).text, tw_type_text(type).text,
                   same_shape && can_cast ? " (--cast converts it)" : "");
}

static void swap_bytes(unsigned char *values, int64_t count, int size)
{
    for (; count > 0; count--, values += size) {
        for (int low = 0, high = size - 1; low < high; low++, high--) {
            unsigned char byte = values[low];
            values[low] = values[high];
            values[high] = byte;
        }
    }
}

static void widen_floats(const npy_format *format, const void *values, int64_t count, float *floats)
{
    if (format->dtype != TW_DTYPE_NONE)
        tw_dtypes[format->dtype].to_floats(values, 1, count, floats);
    else
        for (int64_t i = 0; i < count; i++)
            floats[i] = (float)((const double *)values)[i];
}

static tw_status widen_ints(const npy_format *format, const void *values, int64_t count,
                            tw_dtype dtype, int64_t *ints, tw_error *err)
{
    bool is_uint64 = format->dtype == TW_DTYPE_NONE;
    tw_dtypes[is_uint64 ? TW_INT64 : format->dtype].to_ints(values, 1, count, ints);
    int64_t min = dtype == TW_BOOL ? 0 : tw_dtypes[dtype].min;
    int64_t max = dtype == TW_BOOL ? 1 : tw_dtypes[dtype].max;
    for (int64_t i = 0; i < count; i++) {
        if (is_uint64 && ints[i] < 0)
            return tw_fail(err, TW_ERR_INVALID, "its value %" PRIu64 " is past 2^63 - 1",
                           (uint64_t)ints[i]);
        if (format->dtype == TW_BOOL)
            ints[i] = ints[i] != 0;
        if (!tw_dtype_is_float(dtype) && (ints[i] < min || ints[i] > max))
            return tw_fail(err, TW_ERR_INVALID, "its value %" PRId64 " does not fit %s", ints[i],
                           tw_dtype_name(dtype));
    }
    return TW_OK;
}

/* Writes `count` values of `dtype`, `step` apart. */
static tw_status convert(const npy_format *format, const void *values, int64_t count,
                         tw_dtype dtype, void *target, int64_t step, tw_error *err)
{
    float floats[BLOCK];
    int64_t ints[BLOCK];
    if (holds_floats(format)) {
        widen_floats(format, values, count, floats);
    } else {
        TW_TRY(widen_ints(format, values, count, dtype, ints, err));
        for (int64_t i = 0; i < count && tw_dtype_is_float(dtype); i++)
            floats[i] = (float)ints[i];
    }
    if (tw_dtype_is_float(dtype))
        tw_dtypes[dtype].from_floats(floats, count, target, step);
    else
        tw_dtypes[dtype].from_ints(ints, count, target, step);
    return TW_OK;
}

/* A view of the array whose row-major order is the file's order. */
static tw_view in_file_order(const npy_header *header, const tw_type *type)
{
    tw_view view = tw_view_dense(NULL, *type);
    int64_t rank = type->shape.rank, reversed[TW_MAX_RANK] = {0};
    if (!header->is_fortran || rank < 2)
        return tw_view_dense(NULL, (tw_type){type->dtype, TW_SHAPE(tw_shape_count(&type->shape))});
    for (int64_t i = 0; i < rank; i++)
        reversed[i] = rank - 1 - i;
    return tw_view_permute(&view, reversed);
}

static tw_status read_values(FILE *file, const npy_header *header, const tw_type *type, char *data,
                             tw_error *err)
{
    tw_view view = in_file_order(header, type);
    int64_t last = view.shape.rank - 1, width = view.shape.dims[last];
    int size = header->format->size;
    void *values = malloc((size_t)size * BLOCK);
    tw_status status = values ? TW_OK : tw_fail_no_memory(err);
    for (int64_t done = 0, total = tw_shape_count(&type->shape); done < total && status == TW_OK;) {
        int64_t count = tw_min(BLOCK, width - done % width);
        if (fread(values, (size_t)size, (size_t)count, file) != (size_t)count) {
            status = tw_fail(err, TW_ERR_INVALID, "%s",
                             ferror(file) ? strerror(errno) : "it is cut short in its values");
            break;
        }
        if (header->is_big_endian)
            swap_bytes(values, count, size);
        char *target = data + tw_view_locate(&view, last + 1, done) * tw_dtype_size(type->dtype);
        status =
            convert(header->format, values, count, type->dtype, target, view.strides[last], err);
        done += count;
    }
    free(values);
    return status;
}

static tw_status read_array(FILE *file, uint64_t file_size, const tw_type *type, bool cast,
                            void **out_data, tw_error *err)
{
    npy_header header;
    TW_TRY(npy_header_read(file, &header, err));
    TW_TRY(check_type(&header, type, cast, err));
    int64_t count = tw_shape_count(&type->shape), wanted = count * header.format->size;
    int64_t held = (int64_t)file_size - ftello(file);
    if (held < wanted)
        return tw_fail(err, TW_ERR_INVALID,
                       "it is cut short: its values take %" PRId64 " bytes, and %" PRId64
                       " are there",
                       wanted, held);
    *out_data = tw_values_alloc(type);
    return *out_data ? read_values(file, &header, type, *out_data, err) : tw_fail_no_memory(err);
}

tw_status tw_npy_read(const char *path, const tw_type *type, bool cast, void **out_data,
                      tw_error *err)
{
    FILE *file;
    uint64_t size;
    *out_data = NULL;
    TW_TRY(tw_file_open(path, &file, &size, err));
    tw_status status = read_array(file, size, type, cast, out_data, err);
    fclose(file);
    if (status != TW_OK) {
        tw_error_prepend(err, "Cannot read \"%.1000s\": ", path);
        free(*out_data);
        *out_data = NULL;
    }
    return status;
}

static void write_array(const void *context, FILE *file)
{
    const tw_array *array = context;
    int64_t total = tw_shape_count(&array->type.shape);
    bool widens = array->type.dtype == TW_BFLOAT16;
    npy_header_write(file, widens ? &(tw_type){TW_FLOAT32, array->type.shape} : &array->type);
    if (!widens && total > 0)
        fwrite(array->data, (size_t)tw_dtype_size(array->type.dtype), (size_t)total, file);
    for (int64_t done = 0; widens && done < total && !ferror(file); done += BLOCK) {
        float floats[BLOCK];
        int64_t count = tw_min(BLOCK, total - done);
        tw_dtypes[TW_BFLOAT16].to_floats((const uint16_t *)array->data + done, 1, count, floats);
        fwrite(floats, sizeof(float), (size_t)count, file);
    }
}

tw_status tw_npy_write(const char *path, const tw_type *type, const void *data, tw_error *err)
{
    tw_array array = tw_array_dense((void *)data, *type);
    return tw_file_replace(path, write_array, &array, err);
}
