/* Within a face of a tile, elements are as evenly spaced as in row-major memory. So a block is cut
 * into rectangles that leave no face on either side, and those are plain strided copies. */
#include "ops/move.h"

#include <string.h>

#include "base/numbers.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    FACE = 16,
    VECTOR_BYTES = 16, /* every CPU that we build for has these */
};

typedef uint8_t lanes_8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t lanes_16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t lanes_32 __attribute__((vector_size(VECTOR_BYTES)));

/* One side of a rectangle, in bytes. */
typedef struct plane {
    char *at;
    int64_t row_step, step;
} plane;

ALWAYS_INLINE plane shifted(plane p, int64_t rows, int64_t columns)
{
    return (plane){p.at + rows * p.row_step + columns * p.step, p.row_step, p.step};
}

ALWAYS_INLINE plane turned(plane p)
{
    return (plane){p.at, p.step, p.row_step};
}

/* In all of these `size` is a constant after inlining. */

ALWAYS_INLINE void move_singly(int64_t size, plane from, plane to, int64_t rows, int64_t columns)
{
    /* The longer side goes in the inner loop: an image's three channels make a poor one. */
    if (rows > columns) {
        int64_t longer = rows;
        rows = columns, columns = longer, from = turned(from), to = turned(to);
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < columns; i++)
            memcpy(shifted(to, row, i).at, shifted(from, row, i).at, (size_t)size);
}

ALWAYS_INLINE void move_rows(int64_t bytes, plane from, plane to, int64_t rows)
{
    for (int64_t row = 0; row < rows; row++)
        memcpy(to.at + row * to.row_step, from.at + row * from.row_step, (size_t)bytes);
}

/* Two pieces of a constant size, which may overlap, cost less than a call of memcpy. */
ALWAYS_INLINE void move_both_ends(int64_t piece, int64_t bytes, plane from, plane to, int64_t rows)
{
    move_rows(piece, from, to, rows);
    from.at += bytes - piece;
    to.at += bytes - piece;
    move_rows(piece, from, to, rows);
}

/* Each row is one value over and over, and at least a vector long. */
ALWAYS_INLINE void fill_rows(int64_t size, plane from, plane to, int64_t rows, int64_t columns)
{
    for (int64_t row = 0; row < rows; row++) {
        char *start = shifted(to, row, 0).at, vector[VECTOR_BYTES];
#pragma GCC unroll 16
        for (int64_t at = 0; at < VECTOR_BYTES; at += size)
            memcpy(vector + at, shifted(from, row, 0).at, (size_t)size);
        int64_t last = columns * size - VECTOR_BYTES;
        for (int64_t at = 0; at < last; at += VECTOR_BYTES)
            memcpy(start + at, vector, VECTOR_BYTES);
        memcpy(start + last, vector, VECTOR_BYTES);
    }
}

ALWAYS_INLINE void interleave(int64_t size, lanes_8 a, lanes_8 b, lanes_8 *out_pair)
{
    if (size == 2) {
        lanes_16 x = (lanes_16)a, y = (lanes_16)b;
        out_pair[0] = (lanes_8)__builtin_shufflevector(x, y, 0, 8, 1, 9, 2, 10, 3, 11);
        out_pair[1] = (lanes_8)__builtin_shufflevector(x, y, 4, 12, 5, 13, 6, 14, 7, 15);
    } else {
        lanes_32 x = (lanes_32)a, y = (lanes_32)b;
        out_pair[0] = (lanes_8)__builtin_shufflevector(x, y, 0, 4, 1, 5);
        out_pair[1] = (lanes_8)__builtin_shufflevector(x, y, 2, 6, 3, 7);
    }
}

/* Interleaving its two halves, once for each bit of its side, transposes a square. */
ALWAYS_INLINE void transpose_square(int64_t size, plane from, plane to)
{
    int64_t side = VECTOR_BYTES / size;
    int rounds = __builtin_ctzll((uint64_t)side);
    lanes_8 lines[8], next[8];
#pragma GCC unroll 8
    for (int64_t i = 0; i < side; i++)
        memcpy(&lines[i], from.at + i * from.step, VECTOR_BYTES);
#pragma GCC unroll 3
    for (int round = 0; round < rounds; round++) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < side / 2; i++)
            interleave(size, lines[i], lines[i + side / 2], &next[2 * i]);
#pragma GCC unroll 8
        for (int64_t i = 0; i < side; i++)
            lines[i] = next[i];
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < side; i++)
        memcpy(to.at + i * to.row_step, &lines[i], VECTOR_BYTES);
}

ALWAYS_INLINE void transpose(int64_t size, plane from, plane to, int64_t rows, int64_t columns)
{
    int64_t side = VECTOR_BYTES / size, height = rows / side * side, width = columns / side * side;
    for (int64_t row = 0; row < height; row += side)
        for (int64_t i = 0; i < width; i += side)
            transpose_square(size, shifted(from, row, i), shifted(to, row, i));
    if (width < columns)
        move_singly(size, shifted(from, 0, width), shifted(to, 0, width), height, columns - width);
    if (height < rows)
        move_singly(size, shifted(from, height, 0), shifted(to, height, 0), rows - height, columns);
}

ALWAYS_INLINE void move_sized(int64_t size, plane from, plane to, int64_t rows, int64_t columns)
{
    bool runs_match = to.step == size && from.step == size;
    if (runs_match && columns == FACE)
        move_rows(FACE * size, from, to, rows);
    else if (runs_match && columns * size >= VECTOR_BYTES && columns * size <= 2L * VECTOR_BYTES)
        move_both_ends(VECTOR_BYTES, columns * size, from, to, rows);
    else if (runs_match && columns * size >= 8 && columns * size < VECTOR_BYTES)
        move_both_ends(8, columns * size, from, to, rows);
    else if (runs_match && columns * size >= VECTOR_BYTES)
        move_rows(columns * size, from, to, rows);
    else if (to.step == size && from.step == 0 && columns * size >= VECTOR_BYTES)
        fill_rows(size, from, to, rows, columns);
    else if (to.step == size && from.row_step == size && (size == 2 || size == 4))
        transpose(size, from, to, rows, columns);
    else
        move_singly(size, from, to, rows, columns);
}

static void move_rectangle(int64_t size, plane from, plane to, int64_t rows, int64_t columns)
{
    if (size == 4)
        move_sized(4, from, to, rows, columns);
    else if (size == 2)
        move_sized(2, from, to, rows, columns);
    else if (size == 8)
        move_sized(8, from, to, rows, columns);
    else
        move_sized(1, from, to, rows, columns);
}

/* A place in, or a step through, the matrix that tiles stand for. */
typedef struct point {
    int64_t y, x;
} point;

/* Row-major memory counts as one endless row of tiles of 1 by 1. */
typedef struct side {
    int64_t width, tile_height, tile_width, face_height;
    point origin, down, across;
    plane steps; /* that hold within a face */
} side;

ALWAYS_INLINE point point_of(const side *s, int64_t at)
{
    return at >= s->width ? (point){at / s->width, at % s->width} : (point){0, at};
}

ALWAYS_INLINE point advance(const side *s, point p, point step, int64_t count)
{
    point carry = point_of(s, p.x + step.x * count);
    return (point){p.y + step.y * count + carry.y, carry.x};
}

/* Where an element is kept, counted in elements, is the sum of these two. */

ALWAYS_INLINE int64_t row_part(const side *s, int64_t row)
{
    int64_t y = row & (s->tile_height - 1);
    return (row - y) * s->width + (y & -FACE) * s->tile_width + (y & (FACE - 1)) * FACE;
}

ALWAYS_INLINE int64_t column_part(const side *s, int64_t column)
{
    int64_t x = column & (s->tile_width - 1);
    return (column - x) * s->tile_height + (x & -FACE) * s->face_height + (x & (FACE - 1));
}

ALWAYS_INLINE int64_t stored_at(const side *s, point p)
{
    return row_part(s, p.y) + column_part(s, p.x);
}

ALWAYS_INLINE side side_of(const tw_view *view, const tw_block *block, int64_t size)
{
    side s = {INT64_MAX, 1, 1, 1};
    if (tw_view_is_tiled(view))
        s = (side){view->padded_width, view->tile.height, view->tile.width,
                   tw_min(view->tile.height, FACE)};
    s.origin = point_of(&s, block->at);
    s.down = point_of(&s, block->row_step);
    s.across = point_of(&s, block->step);
    s.steps = (plane){view->data, stored_at(&s, s.down) * size, stored_at(&s, s.across) * size};
    return s;
}

ALWAYS_INLINE int64_t steps_within(int64_t room, int64_t step, int64_t count)
{
    return (count - 1) * step < room ? count : step == 1 ? room : tw_div_up(room, step);
}

/* How many of `count` elements, from `p` on, are evenly spaced in memory. */
ALWAYS_INLINE int64_t even_run(const side *s, point p, point step, int64_t count)
{
    if (step.y & (s->tile_height - 1))
        count = steps_within(s->face_height - (p.y & (s->face_height - 1)), step.y, count);
    bool by_tiles = (step.x & (s->tile_width - 1)) == 0;
    return steps_within(by_tiles ? s->width - p.x : FACE - (p.x & (FACE - 1)), step.x, count);
}

ALWAYS_INLINE bool keeps_rows(const side *s, point p, int64_t rows, int64_t columns)
{
    return even_run(s, advance(s, p, s->across, columns - 1), s->down, rows) == rows;
}

ALWAYS_INLINE plane plane_at(const side *s, int64_t offset)
{
    return (plane){s->steps.at + offset, s->steps.row_step, s->steps.step};
}

/* Moves `rows` rows from column `done` on, while they stay together. Gives the column reached. */
static int64_t move_band(int64_t size, const side *from, const side *to, int64_t row, int64_t rows,
                         int64_t done, int64_t columns)
{
    point a = advance(from, advance(from, from->origin, from->down, row), from->across, done);
    point b = advance(to, advance(to, to->origin, to->down, row), to->across, done);
    while (done < columns) {
        int64_t run = even_run(to, b, to->across, even_run(from, a, from->across, columns - done));
        if (!keeps_rows(from, a, rows, run) || !keeps_rows(to, b, rows, run))
            break;
        move_rectangle(size, plane_at(from, stored_at(from, a) * size),
                       plane_at(to, stored_at(to, b) * size), rows, run);
        a = advance(from, a, from->across, run);
        b = advance(to, b, to->across, run);
        done += run;
    }
    return done;
}

/* Whether the block's rows run along the matrix's, and all meet the edges of faces together. */
ALWAYS_INLINE bool is_upright(const side *s, int64_t rows)
{
    return s->across.y == 0 && s->across.x == 1 &&
           (rows == 1 || (s->down.x & (s->tile_width - 1)) == 0);
}

/* The columns that `rows` rows from `p` have before the matrix ends. */
ALWAYS_INLINE int64_t left_in_matrix(const side *s, point p, int64_t rows)
{
    return s->width - p.x - (rows - 1) * s->down.x;
}

ALWAYS_INLINE int64_t left_in_face(const side *s, int64_t x, int64_t count)
{
    return s->tile_width == 1 ? count : tw_min(count, FACE - (x & (FACE - 1)));
}

/* The commonest band, with far less to work out for each face. */
ALWAYS_INLINE void move_upright_sized(int64_t size, side from, point a, side to, point b,
                                      int64_t rows, int64_t columns)
{
    from.steps.at += row_part(&from, a.y) * size;
    to.steps.at += row_part(&to, b.y) * size;
    for (int64_t run; columns > 0; columns -= run, a.x += run, b.x += run) {
        run = left_in_face(&to, b.x, left_in_face(&from, a.x, columns));
        plane source = plane_at(&from, column_part(&from, a.x) * size);
        plane target = plane_at(&to, column_part(&to, b.x) * size);
        if (run == FACE)
            move_rows(FACE * size, source, target, rows);
        else
            move_rectangle(size, source, target, rows, run);
    }
}

static void move_upright(int64_t size, const side *from, const side *to, int64_t row, int64_t rows,
                         int64_t columns)
{
    point a = advance(from, from->origin, from->down, row);
    point b = advance(to, to->origin, to->down, row);
    for (int64_t run; columns > 0; columns -= run) {
        run = tw_min(columns, tw_min(left_in_matrix(from, a, 1), left_in_matrix(to, b, 1)));
        if (size == 2)
            move_upright_sized(2, *from, a, *to, b, rows, run);
        else if (size == 4)
            move_upright_sized(4, *from, a, *to, b, rows, run);
        else
            move_upright_sized(size, *from, a, *to, b, rows, run);
        a = advance(from, a, from->across, run);
        b = advance(to, b, to->across, run);
    }
}

void tw_move_block(const tw_view *from, const tw_block *source, const tw_view *to,
                   const tw_block *target)
{
    int64_t size = tw_dtype_size(from->dtype), columns = source->columns;
    side a = side_of(from, source, size), b = side_of(to, target, size);
    if (!tw_view_is_tiled(from) && !tw_view_is_tiled(to)) {
        move_rectangle(size, plane_at(&a, source->at * size), plane_at(&b, target->at * size),
                       source->rows, columns);
        return;
    }
    bool both_upright = is_upright(&a, source->rows) && is_upright(&b, source->rows);
    for (int64_t row = 0, rows; row < source->rows; row += rows) {
        point p = advance(&a, a.origin, a.down, row), q = advance(&b, b.origin, b.down, row);
        rows = even_run(&b, q, b.down, even_run(&a, p, a.down, source->rows - row));
        if (both_upright) {
            /* Rows that run on into the next row of the matrix go one at a time. */
            if (tw_min(left_in_matrix(&a, p, rows), left_in_matrix(&b, q, rows)) < columns)
                rows = 1;
            move_upright(size, &a, &b, row, rows, columns);
            continue;
        }
        int64_t done = move_band(size, &a, &b, row, rows, 0, columns);
        for (int64_t i = 0; i < rows && done < columns; i++)
            move_band(size, &a, &b, row + i, 1, done, columns);
    }
}

/* Tiles unpack quickly only along their rows, so a block across them is turned afterwards. */
static const void *read_across(const tw_view *from, const tw_block *block, float *buffer)
{
    tw_block along = {block->at, block->columns, block->step, block->rows, 1};
    const void *values = tw_block_read(from, &along, TW_FLOATS, buffer + TW_BLOCK_VALUES);
    int64_t size = sizeof(float);
    move_rectangle(size, (plane){(char *)values, size, block->rows * size},
                   (plane){(char *)buffer, block->columns * size, size}, block->rows,
                   block->columns);
    return buffer;
}

bool tw_copy_block(const tw_view *from, const tw_block *source, const tw_view *to,
                   const tw_block *target, void *scratch)
{
    if (tw_can_move(from, to)) {
        tw_move_block(from, source, to, target);
        return true;
    }
    tw_domain domain = tw_dtype_is_float(from->dtype) ? TW_FLOATS : TW_INTS;
    if (domain == TW_FLOATS && tw_view_is_tiled(from) && source->row_step == 1 && source->step > 1)
        return tw_block_write(to, target, domain, read_across(from, source, scratch));
    void *buffer = tw_block_target(to, target, domain, scratch);
    return tw_block_write(to, target, domain, tw_block_read(from, source, domain, buffer));
}
