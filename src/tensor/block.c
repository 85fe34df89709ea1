#include "tensor/block.h"

#include <string.h>

#include "base/numbers.h"
#include "base/settings.h"
#include "kernels/kernels.h"

enum {
    FACE = TW_BLOCK_GROUP,
    BATCH = TW_BLOCK_VALUES / FACE, /* groups that a kernel takes at a time */
    PIECE = 64,                     /* values that change domain at a time */
};

const tw_format_kernels *tw_format_kernels_of(tw_dtype dtype, const tw_format_kernels *formats)
{
    switch (dtype) {
    case TW_FLOAT32:
        return &formats[TW_GROUPS_FLOAT32];
    case TW_BFLOAT16:
        return &formats[TW_GROUPS_BFLOAT16];
    case TW_BFLOAT8_B:
        return &formats[TW_GROUPS_BFLOAT8];
    case TW_BFLOAT4_B:
        return &formats[TW_GROUPS_BFLOAT4];
    default:
        return NULL;
    }
}

static const tw_format_kernels *kernels_of(tw_dtype dtype)
{
    return tw_format_kernels_of(dtype, tw_kernels_for(tw_settings_isa())->formats);
}

static void load(tw_dtype dtype, const void *source, int64_t step, int64_t count, tw_domain domain,
                 void *values)
{
    const tw_dtype_traits *format = &tw_dtypes[dtype];
    if (format->is_float && domain == TW_FLOATS) {
        format->to_floats(source, step, count, values);
    } else if (!format->is_float && domain == TW_INTS) {
        format->to_ints(source, step, count, values);
    } else if (dtype == TW_BOOL && step == 1) {
        tw_kernels_for(tw_settings_isa())->unpack_mask(count, source, values);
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
    if (dtype == TW_BOOL && step == 1) {
        tw_kernels_for(tw_settings_isa())->pack_mask(count, values, target);
        return true;
    }
    bool fits = true;
    for (int64_t done = 0; done < count; done += PIECE)
        fits &= store_across_domains(dtype, (const char *)values + done * tw_domain_size(domain),
                                     tw_min(PIECE, count - done),
                                     (char *)target + done * step * format->bits / 8, step);
    return fits;
}

/* One read or write of a block. */
typedef struct transfer {
    const tw_view *view;
    tw_domain domain;
    bool is_write, fits;
    const tw_format_kernels *kernels;

    /* Whole groups wait here for one call of a kernel. Their values begin at `waiting`. */
    tw_groups groups;
    float *waiting;
    int64_t indexes[BATCH];
} transfer;

static void run_kernel(const transfer *t, const tw_groups *groups, float *values)
{
    if (t->is_write)
        t->kernels->pack(values, groups);
    else
        t->kernels->unpack(groups, values);
}

static void flush(transfer *t)
{
    if (t->groups.count > 0)
        run_kernel(t, &t->groups, t->waiting);
    t->groups.count = 0;
}

static void transfer_run(transfer *t, tw_dtype dtype, void *stored, int64_t step, int64_t count,
                         char *values)
{
    if (t->is_write)
        t->fits &= store(dtype, values, count, t->domain, stored, step);
    else
        load(dtype, stored, step, count, t->domain, values);
}

/* Values of one group, from `column` on. A block float's group is written whole. */
static void transfer_part(transfer *t, int64_t index, int64_t column, int64_t step, int64_t count,
                          char *values)
{
    tw_dtype dtype = t->view->dtype;
    if (!tw_dtype_is_block(dtype)) {
        uint8_t *stored = t->groups.data + (index * FACE + column) * tw_dtype_size(dtype);
        transfer_run(t, dtype, stored, step, count, values);
        return;
    }
    float group[FACE] = {0};
    tw_groups one = t->groups;
    one.indexes = &index;
    one.count = 1;
    if (!t->is_write)
        run_kernel(t, &one, group);
    transfer_run(t, TW_FLOAT32, group + column, step, count, values);
    if (t->is_write)
        run_kernel(t, &one, group);
}

/* A group's index is the sum of a part for its row and a part for its column. */

static int64_t index_of_row(const tw_view *view, int64_t row)
{
    int64_t y = row & (view->tile.height - 1);
    return (int64_t)((uint64_t)((row - y) * view->padded_width + (y & FACE) * view->tile.width) /
                     FACE) +
           (y & (FACE - 1));
}

/* `face` counts the groups of a row. */
static int64_t index_of_face(tw_tile tile, int64_t face)
{
    int64_t is_right = face & (tile.width / FACE - 1);
    return (face - is_right) * tile.height + is_right * tw_min(tile.height, FACE);
}

static void add_groups(transfer *t, int64_t row_index, int64_t face, int64_t count, float *values)
{
    tw_tile tile = t->view->tile;
    for (int64_t taken; count > 0; count -= taken, face += taken, values += taken * FACE) {
        if (t->groups.count == BATCH ||
            (t->groups.count > 0 && values != t->waiting + t->groups.count * FACE))
            flush(t);
        if (t->groups.count == 0)
            t->waiting = values;
        taken = tw_min(count, BATCH - t->groups.count);
        int64_t *indexes = t->indexes + t->groups.count;
        int64_t index = row_index + index_of_face(tile, face);
        /* Steps to the next group take turns: within a tile, and on to the next. */
        int64_t step = row_index + index_of_face(tile, face + 1) - index;
        for (int64_t i = 0; i < taken; i++) {
            indexes[i] = index;
            index += step;
            step = 2 * (int64_t)tile.height - step;
        }
        t->groups.count += taken;
    }
}

/* A place in, or a step through, the matrix that the tiles stand for. */
typedef struct point {
    int64_t y, x;
} point;

static point point_of(const tw_view *view, int64_t at)
{
    int64_t width = view->padded_width;
    if (at >= 0 && at < width)
        return (point){0, at};
    /* A step backwards goes up whole rows, and then to the right. */
    int64_t x = (at % width + width) % width;
    return (point){(at - x) / width, x};
}

static point advance(const tw_view *view, point from, point step)
{
    int64_t x = from.x + step.x, wraps = x >= view->padded_width;
    return (point){from.y + step.y + wraps, wraps ? x - view->padded_width : x};
}

/* Adjacent elements, which may run on into the next rows of the matrix. */
static void transfer_adjacent(transfer *t, point at, int64_t count, char *values)
{
    const tw_view *view = t->view;
    bool takes_groups = t->kernels && t->domain == TW_FLOATS;
    for (int64_t run; count > 0; count -= run, values += run * tw_domain_size(t->domain)) {
        int64_t row_index = index_of_row(view, at.y), column = at.x & (FACE - 1), face = at.x >> 4;
        if (takes_groups && column == 0 && count >= FACE) {
            run = tw_min(count, view->padded_width - at.x) & -FACE;
            add_groups(t, row_index, face, run >> 4, (float *)(void *)values);
        } else {
            run = tw_min(count, FACE - column);
            transfer_part(t, row_index + index_of_face(view->tile, face), column, 1, run, values);
        }
        at = advance(view, at, (point){0, run});
    }
}

static void transfer_tiled(transfer *t, const tw_block *block, char *values)
{
    const tw_view *view = t->view;
    int64_t size = tw_domain_size(t->domain), run = block->step == 0 ? block->columns : 1;
    point start = point_of(view, block->at), down = point_of(view, block->row_step);
    point across = point_of(view, block->step);
    for (int64_t row = 0; row < block->rows; row++, start = advance(view, start, down)) {
        char *line = values + row * block->columns * size;
        if (block->step == 1) {
            transfer_adjacent(t, start, block->columns, line);
            continue;
        }
        point at = start;
        for (int64_t i = 0; i < block->columns; i += run, at = advance(view, at, across))
            transfer_part(t, index_of_row(view, at.y) + index_of_face(view->tile, at.x >> 4),
                          at.x & (FACE - 1), 0, run, line + i * size);
    }
    flush(t);
}

static char *address(const tw_view *view, int64_t at)
{
    return (char *)view->data + at * tw_dtype_size(view->dtype);
}

static bool is_plain(const tw_view *view, const tw_block *block, tw_domain domain)
{
    return view->dtype == (domain == TW_INTS ? TW_INT64 : TW_FLOAT32) && !tw_view_is_tiled(view) &&
           tw_block_is_one_run(block);
}

void *tw_block_target(const tw_view *view, const tw_block *block, tw_domain domain, void *buffer)
{
    return is_plain(view, block, domain) ? address(view, block->at) : buffer;
}

static void transfer_rows(transfer *t, const tw_block *rows, char *values)
{
    tw_block whole_run = {rows->at, 1, 0, rows->rows * rows->columns, 1};
    const tw_block *block = tw_block_is_one_run(rows) ? &whole_run : rows;
    bool takes_groups = t->kernels && t->domain == TW_FLOATS && block->step == 1;
    int64_t whole = takes_groups ? block->columns & -FACE : 0, size = tw_domain_size(t->domain);
    for (int64_t row = 0; row < block->rows; row++, values += block->columns * size) {
        int64_t at = block->at + row * block->row_step;
        if (whole > 0)
            run_kernel(t, &(tw_groups){(uint8_t *)address(t->view, at), .count = whole / FACE},
                       (float *)(void *)values);
        if (whole < block->columns)
            transfer_run(t, t->view->dtype, address(t->view, at + whole), block->step,
                         block->columns - whole, values + whole * size);
    }
}

static bool transfer_block(const tw_view *view, const tw_block *block, tw_domain domain,
                           bool is_write, char *values)
{
    transfer t; /* without an initialiser, which would clear the indexes */
    t.view = view;
    t.domain = domain;
    t.is_write = is_write;
    t.fits = true;
    t.kernels = kernels_of(view->dtype);
    if (!tw_view_is_tiled(view)) {
        transfer_rows(&t, block, values);
    } else if (view->padded_width > 0) {
        int64_t groups = view->tile.height * view->tile.width / FACE;
        t.groups = (tw_groups){view->data, t.indexes, 0, __builtin_ctzll((uint64_t)groups),
                               tw_round_up(groups, 16)};
        t.waiting = NULL;
        transfer_tiled(&t, block, values);
    }
    return t.fits;
}

const void *tw_block_read(const tw_view *view, const tw_block *block, tw_domain domain,
                          void *buffer)
{
    if (is_plain(view, block, domain))
        return address(view, block->at);
    transfer_block(view, block, domain, false, buffer);
    return buffer;
}

bool tw_block_write(const tw_view *view, const tw_block *block, tw_domain domain,
                    const void *values)
{
    if (is_plain(view, block, domain) && values == address(view, block->at))
        return true;
    return transfer_block(view, block, domain, true, (char *)values);
}
