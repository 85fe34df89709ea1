#include "ops/tile_copy.h"

#include "base/numbers.h"

enum {
    FACE = 16,
    TILE = 2 * FACE,
    WIDEST_ROW = FACE * 4, /* the bytes of a face's row */
    PATTERNS = 64,         /* that a thread keeps at a time */
};

static bool tiles_match(const tw_view *from, const tw_view *to)
{
    return tw_view_is_tiled(from) && from->dtype == to->dtype &&
           from->tile.height == to->tile.height && from->tile.width == to->tile.width;
}

/* An axis that is at least a tile long and has these strides; otherwise -1. */
static int64_t find_axis(const tw_view *from, int64_t from_stride, const tw_view *to,
                         int64_t to_stride, int64_t least)
{
    for (int64_t axis = 0; axis < to->shape.rank; axis++)
        if (to->shape.dims[axis] >= least && from->strides[axis] == from_stride &&
            to->strides[axis] == to_stride)
            return axis;
    return -1;
}

/* A distance in the matrix as one in bytes; -1 unless it is in whole tiles. */
static int64_t bytes_between(const tw_view *view, int64_t distance)
{
    int64_t y = distance / view->padded_width, x = distance % view->padded_width;
    tw_tile tile = view->tile;
    if (y % tile.height || x % tile.width)
        return -1;
    return (y / tile.height * view->padded_width + x) / tile.width *
           tw_tile_bytes(view->dtype, tile);
}

static bool view_bytes(const tw_view *view, int64_t rows, int64_t columns, tw_view *out_view)
{
    *out_view = (tw_view){view->data, view->buffer, TW_UINT8, view->shape,
                          bytes_between(view, view->offset)};
    int64_t last_x = view->offset % view->padded_width;
    for (int64_t axis = 0; axis < view->shape.rank; axis++) {
        int64_t *size = &out_view->shape.dims[axis], *stride = &out_view->strides[axis];
        last_x += (*size - 1) * (view->strides[axis] % view->padded_width);
        if (axis == columns) {
            *size = bytes_between(view, (*size / view->tile.width - 1) * view->tile.width) +
                    tw_tile_bytes(view->dtype, view->tile);
            *stride = 1;
        } else if (axis == rows) {
            *size /= view->tile.height;
            *stride = bytes_between(view, view->tile.height * view->padded_width);
        } else if (*size > 1) {
            *stride = bytes_between(view, view->strides[axis]);
        }
        if (*stride < 0)
            return false;
    }
    return out_view->offset >= 0 && last_x < view->padded_width;
}

bool tw_find_whole_tiles(const tw_view *from, const tw_view *to, tw_view *out_bytes,
                         tw_shape *taken)
{
    if (!tiles_match(from, to))
        return false;
    int64_t rows = find_axis(from, from->padded_width, to, to->padded_width, to->tile.height);
    int64_t columns = find_axis(from, 1, to, 1, to->tile.width);
    if (rows < 0 || columns < 0 || !view_bytes(from, rows, columns, &out_bytes[0]) ||
        !view_bytes(to, rows, columns, &out_bytes[1]))
        return false;
    taken->dims[rows] -= taken->dims[rows] % to->tile.height;
    taken->dims[columns] -= taken->dims[columns] % to->tile.width;
    return true;
}

/* A face of the source becomes `times` faces. Whatever `times` is, each 16 bytes of those come from
 * one aligned 16 bytes of the source, by a pattern that is the same for every row. */

typedef struct stretch_state {
    int64_t times, face_columns, rows, tile_rows, planes;
} stretch_state;

static void make_patterns(int64_t times, int64_t first, int64_t count, int64_t size,
                          uint8_t *patterns)
{
    int64_t column = first * FACE / times, used = first * FACE % times;
    for (int64_t i = 0; i < count * FACE; i++) {
        for (int64_t byte = 0; byte < size; byte++)
            *patterns++ = (uint8_t)(column * size + byte);
        if (++used == times)
            column++, used = 0;
    }
}

/* The upper face of a column of faces, counted in faces from the start of a row of tiles. */
static int64_t upper_face(int64_t face_column)
{
    return face_column + (face_column & -2);
}

static uint8_t *tile_row_of(const tw_view *view, int64_t plane, int64_t tile_row)
{
    int64_t at = tw_view_locate(view, view->shape.rank - 3, plane);
    return (uint8_t *)view->data +
           (at + tile_row * TILE * view->padded_width) * tw_dtype_size(view->dtype);
}

static void stretch_faces(const tw_task_call *call, int64_t begin, int64_t end)
{
    const stretch_state *state = call->state;
    int64_t size = tw_dtype_size(call->inputs[0].dtype), row_bytes = FACE * size;
    int64_t face_bytes = FACE * row_bytes, ready = -1;
    uint8_t *patterns = call->scratch;
    for (int64_t item = begin; item < end; item++) {
        int64_t column = item % state->face_columns, rest = item / state->face_columns;
        int64_t tile_row = rest % state->tile_rows, plane = rest / state->tile_rows % state->planes;
        int64_t first = rest / state->tile_rows / state->planes * PATTERNS;
        int64_t count = tw_min(PATTERNS, state->times - first);
        if (first != ready)
            make_patterns(state->times, first, count, size, patterns);
        ready = first;

        int64_t rows = tw_min(TILE, state->rows - tile_row * TILE);
        const uint8_t *from =
            tile_row_of(&call->inputs[0], plane, tile_row) + upper_face(column) * face_bytes;
        uint8_t *to = tile_row_of(&call->outputs[0], plane, tile_row);
        /* Tile by tile, in the order of memory, which the CPU then fetches ahead. */
        int64_t start = column * state->times + first;
        for (int64_t left = start & -2; left < start + count; left += 2) {
            for (int64_t face = 0; face / 2 * FACE < rows && face < 4; face++) {
                int64_t i = left + face % 2 - start, half = face / 2;
                if (i >= 0 && i < count)
                    call->kernels->shuffle_rows(
                        tw_min(FACE, rows - half * FACE), row_bytes, patterns + i * row_bytes,
                        from + 2 * half * face_bytes, to + (2 * left + face) * face_bytes);
            }
        }
    }
}

static const tw_task_def stretch_task = {"stretch", stretch_faces};

/* Whether the axes before the last three step over whole matrices, and the next over their rows. */
static bool holds_matrices(const tw_view *view)
{
    int64_t rows = view->shape.rank - 3, tile_row = TILE * view->padded_width;
    for (int64_t axis = 0; axis < rows; axis++)
        if (view->shape.dims[axis] > 1 && view->strides[axis] % tile_row)
            return false;
    return view->tile.height == TILE && view->tile.width == TILE && view->offset % tile_row == 0 &&
           (view->shape.dims[rows] == 1 || view->strides[rows] == view->padded_width);
}

bool tw_schedule_stretch(tw_schedule *schedule, const tw_view *from, const tw_view *to,
                         tw_shape *taken)
{
    int64_t last = to->shape.rank - 1;
    if (last < 2 || !tiles_match(from, to) || tw_dtype_is_block(to->dtype) ||
        FACE * tw_dtype_size(to->dtype) > WIDEST_ROW)
        return false;
    int64_t times = to->shape.dims[last], width = to->shape.dims[last - 1];
    if (times < 2 || width < FACE || width > from->padded_width ||
        width * times > to->padded_width || from->strides[last] != 0 ||
        from->strides[last - 1] != 1 || to->strides[last] != 1 || to->strides[last - 1] != times ||
        !holds_matrices(from) || !holds_matrices(to))
        return false;

    int64_t rows = to->shape.dims[last - 2];
    stretch_state state = {times, width / FACE, rows, tw_div_up(rows, TILE),
                           tw_shape_count(&to->shape) / (rows * width * times)};
    tw_view operands[] = {*from, *to};
    tw_task task = {
        .def = &stretch_task,
        .items = tw_div_up(times, PATTERNS) * state.planes * state.tile_rows * state.face_columns,
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = (size_t)PATTERNS * WIDEST_ROW,
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
    taken->dims[last - 1] = state.face_columns * FACE;
    return true;
}
