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

/* A place in, or a step through, the matrix that tiles stand for. Row-major memory has only x. */
typedef struct point {
    int64_t y, x;
} point;

typedef struct side {
    const tw_view *view;
    int64_t size;
    point origin, down, across;
    plane steps; /* that hold within a face */
} side;

ALWAYS_INLINE point point_of(const tw_view *view, int64_t at)
{
    int64_t width = view->padded_width;
    return tw_view_is_tiled(view) && at >= width ? (point){at / width, at % width} : (point){0, at};
}

ALWAYS_INLINE point advance(const side *s, point p, point step, int64_t count)
{
    point carry = point_of(s->view, p.x + step.x * count);
    return (point){p.y + step.y * count + carry.y, carry.x};
}

/* In elements from the start of the memory. */
ALWAYS_INLINE int64_t stored_at(const tw_view *view, point p)
{
    if (!tw_view_is_tiled(view))
        return p.x;
    int64_t y = p.y & (view->tile.height - 1), x = p.x & (view->tile.width - 1);
    return (p.y - y) * view->padded_width + (p.x - x) * view->tile.height +
           (y & -FACE) * view->tile.width + (x & -FACE) * tw_min(view->tile.height, FACE) +
           (y & (FACE - 1)) * FACE + (x & (FACE - 1));
}

ALWAYS_INLINE side side_of(const tw_view *view, const tw_block *block, int64_t size)
{
    side s = {view, size, point_of(view, block->at), point_of(view, block->row_step),
              point_of(view, block->step)};
    s.steps = (plane){view->data, stored_at(view, s.down) * size, stored_at(view, s.across) * size};
    return s;
}

ALWAYS_INLINE int64_t steps_within(int64_t room, int64_t step, int64_t count)
{
    return (count - 1) * step < room ? count : step == 1 ? room : tw_div_up(room, step);
}

/* How many of `count` elements, from `p` on, are evenly spaced in memory. */
ALWAYS_INLINE int64_t even_run(const side *s, point p, point step, int64_t count)
{
    const tw_view *view = s->view;
    if (!tw_view_is_tiled(view))
        return count;
    int64_t face_height = tw_min(view->tile.height, FACE);
    if (step.y & (view->tile.height - 1))
        count = steps_within(face_height - (p.y & (face_height - 1)), step.y, count);
    bool by_tiles = (step.x & (view->tile.width - 1)) == 0;
    return steps_within(by_tiles ? view->padded_width - p.x : FACE - (p.x & (FACE - 1)), step.x,
                        count);
}

ALWAYS_INLINE bool keeps_rows(const side *s, point p, int64_t rows, int64_t columns)
{
    return even_run(s, advance(s, p, s->across, columns - 1), s->down, rows) == rows;
}

ALWAYS_INLINE plane plane_at(const side *s, point p)
{
    return (plane){s->steps.at + stored_at(s->view, p) * s->size, s->steps.row_step, s->steps.step};
}

/* Moves `rows` rows from column `done` on, while they stay together. Gives the column reached. */
static int64_t move_band(const side *from, const side *to, int64_t row, int64_t rows, int64_t done,
                         int64_t columns)
{
    point a = advance(from, advance(from, from->origin, from->down, row), from->across, done);
    point b = advance(to, advance(to, to->origin, to->down, row), to->across, done);
    while (done < columns) {
        int64_t run = even_run(to, b, to->across, even_run(from, a, from->across, columns - done));
        if (!keeps_rows(from, a, rows, run) || !keeps_rows(to, b, rows, run))
            break;
        move_rectangle(from->size, plane_at(from, a), plane_at(to, b), rows, run);
        a = advance(from, a, from->across, run);
        b = advance(to, b, to->across, run);
        done += run;
    }
    return done;
}

void tw_move_block(const tw_view *from, const tw_block *source, const tw_view *to,
                   const tw_block *target)
{
    int64_t size = tw_dtype_size(from->dtype), columns = source->columns;
    side a = side_of(from, source, size), b = side_of(to, target, size);
    if (!tw_view_is_tiled(from) && !tw_view_is_tiled(to)) {
        move_rectangle(size, plane_at(&a, a.origin), plane_at(&b, b.origin), source->rows, columns);
        return;
    }
    for (int64_t row = 0, rows; row < source->rows; row += rows) {
        rows = even_run(&a, advance(&a, a.origin, a.down, row), a.down, source->rows - row);
        rows = even_run(&b, advance(&b, b.origin, b.down, row), b.down, rows);
        int64_t done = move_band(&a, &b, row, rows, 0, columns);
        for (int64_t i = 0; i < rows && done < columns; i++)
            move_band(&a, &b, row + i, 1, done, columns);
    }
}

bool tw_copy_block(const tw_view *from, const tw_block *source, const tw_view *to,
                   const tw_block *target, void *scratch)
{
    if (tw_can_move(from, to)) {
        tw_move_block(from, source, to, target);
        return true;
    }
    tw_domain domain = tw_dtype_is_float(from->dtype) ? TW_FLOATS : TW_INTS;
    void *buffer = tw_block_target(to, target, domain, scratch);
    return tw_block_write(to, target, domain, tw_block_read(from, source, domain, buffer));
}
