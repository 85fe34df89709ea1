#include "tensor/block.h"

#include <string.h>

#include "base/numbers.h"
#include "tensor/block_float.h"

enum {
    FACE = 16,
    PIECE = 64, /* values that change domain at a time */
};

/* Where an element of a tiled view is kept. */
typedef struct face_row {
    uint8_t *values, *exponent;
    int64_t column;
} face_row;

static face_row find_face_row(const tw_view *view, int64_t at)
{
    int height_bits = __builtin_ctz((unsigned)view->tile.height);
    int width_bits = __builtin_ctz((unsigned)view->tile.width);
    int64_t row = at / view->padded_width, column = at % view->padded_width;
    int64_t tile =
        (row >> height_bits) * (view->padded_width >> width_bits) + (column >> width_bits);
    int64_t y = row & (view->tile.height - 1), x = column & (view->tile.width - 1);
    int64_t face = y / FACE * (view->tile.width / FACE) + x / FACE;
    int64_t group = face * tw_min(view->tile.height, FACE) + y % FACE;

    /* Exponents come first in a tile, so count the values from its end. */
    int64_t tile_bytes = tw_tile_bytes(view->dtype, view->tile);
    int64_t groups = (int64_t)view->tile.height * view->tile.width / FACE;
    uint8_t *start = (uint8_t *)view->data + tile * tile_bytes;
    int64_t group_bytes = FACE * tw_dtypes[view->dtype].bits / 8;
    return (face_row){start + tile_bytes - (groups - group) * group_bytes, start + group, x % FACE};
}

static void load(tw_dtype dtype, const void *source, int64_t step, int64_t count, tw_domain domain,
                 void *values)
{
    const tw_dtype_traits *format = &tw_dtypes[dtype];
    if (format->is_float && domain == TW_FLOATS) {
        format->to_floats(source, step, count, values);
    } else if (!format->is_float && domain == TW_INTS) {
        format->to_ints(source, step, count, values);
    } else {
        /* Only integers are read in the other domain. */
        for (int64_t done = 0; done < count; done += PIECE) {
            int64_t ints[PIECE], piece = tw_min(PIECE, count - done);
            format->to_ints((const char *)source + done * step * format->bits / 8, step, piece,
                            ints);
            for (int64_t i = 0; i < piece; i++)
                ((float *)values)[done + i] = (float)ints[i];
        }
    }
}

static bool store_ints(const tw_dtype_traits *format, const int64_t *values, int64_t count,
                       void *target, int64_t step)
{
    bool fits = true;
    for (int64_t i = 0; i < count; i++)
        fits &= values[i] >= format->min && values[i] <= format->max;
    format->from_ints(values, count, target, step);
    return fits;
}

/* At most PIECE values. */
static bool store_across_domains(tw_dtype dtype, const void *values, int64_t count, void *target,
                                 int64_t step)
{
    const tw_dtype_traits *format = &tw_dtypes[dtype];
    if (format->is_float) {
        float floats[PIECE] = {0};
        for (int64_t i = 0; i < count; i++)
            floats[i] = (float)((const int64_t *)values)[i];
        format->from_floats(floats, count, target, step);
        return true;
    }
    int64_t ints[PIECE] = {0};
    bool fits = true;
    for (int64_t i = 0; i < count; i++) {
        float value = dtype == TW_BOOL ? (float)(((const float *)values)[i] != 0)
                                       : ((const float *)values)[i];
        bool in_range = value >= -0x1p63f && value < 0x1p63f;
        ints[i] = in_range ? (int64_t)value : INT64_MIN;
        fits &= in_range;
    }
    return store_ints(format, ints, count, target, step) && fits;
}

static bool store(tw_dtype dtype, const void *values, int64_t count, tw_domain domain, void *target,
                  int64_t step)
{
    const tw_dtype_traits *format = &tw_dtypes[dtype];
    if (format->is_float && domain == TW_FLOATS) {
        format->from_floats(values, count, target, step);
        return true;
    }
    if (!format->is_float && domain == TW_INTS)
        return store_ints(format, values, count, target, step);
    bool fits = true;
    for (int64_t done = 0; done < count; done += PIECE)
        fits &= store_across_domains(dtype, (const char *)values + done * tw_domain_size(domain),
                                     tw_min(PIECE, count - done),
                                     (char *)target + done * step * format->bits / 8, step);
    return fits;
}

/* How many of the next `count` elements lie in the same face row. */
static int64_t run_in_face(face_row place, int64_t step, int64_t count)
{
    return step == 1 ? tw_min(count, FACE - place.column) : step == 0 ? count : 1;
}

static void read_tiled_row(const tw_view *view, int64_t at, int64_t step, int64_t count,
                           tw_domain domain, char *values)
{
    const tw_dtype_traits *format = &tw_dtypes[view->dtype];
    for (int64_t done = 0, run; done < count; done += run) {
        face_row place = find_face_row(view, at + done * step);
        run = run_in_face(place, step, count - done);
        char *into = values + done * tw_domain_size(domain);
        if (format->is_block) {
            float group[TW_BLOCK_GROUP];
            tw_block_float_decode(format->bits, *place.exponent, place.values, group);
            load(TW_FLOAT32, group + place.column, step, run, domain, into);
        } else {
            load(view->dtype, place.values + place.column * format->bits / 8, step, run, domain,
                 into);
        }
    }
}

static bool write_tiled_row(const tw_view *view, int64_t at, int64_t step, int64_t count,
                            tw_domain domain, const char *values)
{
    const tw_dtype_traits *format = &tw_dtypes[view->dtype];
    bool fits = true;
    for (int64_t done = 0, run; done < count; done += run) {
        face_row place = find_face_row(view, at + done * step);
        run = run_in_face(place, step, count - done);
        const char *from = values + done * tw_domain_size(domain);
        if (format->is_block) {
            float group[TW_BLOCK_GROUP] = {0};
            store(TW_FLOAT32, from, run, domain, group + place.column, step);
            *place.exponent = tw_block_float_encode(format->bits, group, place.values);
        } else {
            fits &= store(view->dtype, from, run, domain,
                          place.values + place.column * format->bits / 8, step);
        }
    }
    return fits;
}

static char *address(const tw_view *view, int64_t at)
{
    return (char *)view->data + at * tw_dtype_size(view->dtype);
}

static bool is_plain(const tw_view *view, const tw_block *block, tw_domain domain)
{
    return view->dtype == (domain == TW_INTS ? TW_INT64 : TW_FLOAT32) && !tw_view_is_tiled(view) &&
           (block->step == 1 || block->columns == 1) &&
           (block->rows == 1 || block->row_step == block->columns);
}

void *tw_block_target(const tw_view *view, const tw_block *block, tw_domain domain, void *buffer)
{
    return is_plain(view, block, domain) ? address(view, block->at) : buffer;
}

const void *tw_block_read(const tw_view *view, const tw_block *block, tw_domain domain,
                          void *buffer)
{
    if (is_plain(view, block, domain))
        return address(view, block->at);
    for (int64_t row = 0; row < block->rows; row++) {
        int64_t at = block->at + row * block->row_step;
        char *values = (char *)buffer + row * block->columns * tw_domain_size(domain);
        if (tw_view_is_tiled(view))
            read_tiled_row(view, at, block->step, block->columns, domain, values);
        else
            load(view->dtype, address(view, at), block->step, block->columns, domain, values);
    }
    return buffer;
}

bool tw_block_write(const tw_view *view, const tw_block *block, tw_domain domain,
                    const void *values)
{
    if (is_plain(view, block, domain) && values == address(view, block->at))
        return true;
    bool fits = true;
    for (int64_t row = 0; row < block->rows; row++) {
        int64_t at = block->at + row * block->row_step;
        const char *from = (const char *)values + row * block->columns * tw_domain_size(domain);
        if (tw_view_is_tiled(view))
            fits &= write_tiled_row(view, at, block->step, block->columns, domain, from);
        else
            fits &=
                store(view->dtype, from, block->columns, domain, address(view, at), block->step);
    }
    return fits;
}
