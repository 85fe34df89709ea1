#include "ops/elementwise_tiles.h"

#include <string.h>

#include "base/numbers.h"
#include "ops/evaluator.h"

enum {
    SIDE = 32,
    FACE = TW_FACE_COLUMNS,
    FACES = 4,
    TILE_ROW_BITS = 6,
    TILE_ROWS = 1 << TILE_ROW_BITS, /* of faces */
    MOST_OPERANDS = TW_EXPR_MAX_INPUTS + 1,
};

/* How a tile of the result finds its values in an operand. */
enum {
    ONE_TILE = 1,     /* they lie in one tile; otherwise they are gathered */
    FIRST_ROW = 2,    /* of that tile, repeated */
    FIRST_COLUMN = 4, /* likewise */
};

typedef struct tiles_state {
    tw_expr expr;
    int64_t ways[MOST_OPERANDS];
} tiles_state;

/* The faces of a tile that hold values. Their rows, of 16 values each, follow each other in the
 * evaluator's buffers. Padding columns are computed too, but never stored. */
typedef struct faces {
    int64_t count, total_rows;
    bool is_whole;
    struct face {
        int64_t index, rows, columns, first_row;
    } items[FACES];
} faces;

/* An operand's place in a row of tiles. */
typedef struct cursor {
    const tw_view *view;
    const tw_format_kernels *format; /* NULL for integers */
    int64_t way, at, tile_bytes;
    uint8_t *tile;
    const uint8_t *unpacked; /* the tile whose values its buffer holds, repeated over a whole one */
} cursor;

static int64_t stride_back(const tw_view *view, int64_t back)
{
    return view->shape.rank + back < 0 ? 0 : view->strides[view->shape.rank + back];
}

static faces faces_of(int64_t rows, int64_t columns)
{
    faces found = {.is_whole = rows == SIDE && columns == SIDE};
    for (int64_t index = 0; index < FACES; index++) {
        struct face face = {index, tw_min(rows - index / 2 * FACE, FACE),
                            tw_min(columns - index % 2 * FACE, FACE), found.total_rows};
        if (face.rows > 0 && face.columns > 0) {
            found.items[found.count++] = face;
            found.total_rows += face.rows;
        }
    }
    return found;
}

/* Some rows of faces of the operand's tile. `indexes` is room for those of one face. */
static tw_groups groups_of(const cursor *operand, int64_t row, int64_t rows, int64_t indexes[FACE])
{
    for (int64_t i = 0; row > 0 && i < rows; i++)
        indexes[i] = row + i;
    return (tw_groups){operand->tile, row > 0 ? indexes : NULL, rows, TILE_ROW_BITS, TILE_ROWS};
}

/* From a row of faces on, in a format without exponents. */
static tw_view run_of(const cursor *operand, int64_t row)
{
    tw_dtype dtype = operand->view->dtype;
    return (tw_view){operand->tile + row * FACE * tw_dtype_size(dtype), .dtype = dtype};
}

static void unpack(const cursor *input, int64_t row, int64_t rows, tw_domain domain, void *target)
{
    if (input->format) {
        int64_t indexes[FACE];
        tw_groups groups = groups_of(input, row, rows, indexes);
        input->format->unpack(&groups, target);
        return;
    }
    tw_view run = run_of(input, row);
    const void *values = tw_block_read(&run, &(tw_block){0, 1, 0, rows * FACE, 1}, domain, target);
    if (values != target)
        memcpy(target, values, (size_t)(rows * FACE * tw_domain_size(domain)));
}

static void gather(const cursor *input, struct face face, tw_domain domain, char *target)
{
    int64_t row_step = stride_back(input->view, -2), step = stride_back(input->view, -1);
    int64_t at = input->at + (face.index / 2 * row_step + face.index % 2 * step) * FACE;
    int64_t size = tw_domain_size(domain), together = face.columns == FACE ? face.rows : 1;
    if (face.columns < FACE)
        memset(target, 0, (size_t)(face.rows * FACE * size));
    for (int64_t row = 0; row < face.rows; row += together) {
        tw_block block = {at + row * row_step, together, row_step, face.columns, step};
        char *into = target + row * FACE * size;
        const void *values = tw_block_read(input->view, &block, domain, into);
        if (values != into)
            memcpy(into, values, (size_t)(together * face.columns * size));
    }
}

static const void *read_tile(const tw_kernels *kernels, cursor *input, const faces *part,
                             tw_domain domain, void *buffer)
{
    if (input->way == ONE_TILE && part->is_whole) {
        if (input->view->dtype == TW_FLOAT32)
            return input->tile;
        unpack(input, 0, TILE_ROWS, domain, buffer);
        return buffer;
    }
    if (input->way && part->is_whole && input->unpacked == input->tile)
        return buffer;
    input->unpacked = part->is_whole ? input->tile : NULL;
    bool first_row = input->way & FIRST_ROW, first_column = input->way & FIRST_COLUMN;
    for (int64_t i = 0; i < part->count; i++) {
        struct face face = part->items[i];
        void *target = (char *)buffer + face.first_row * FACE * tw_domain_size(domain);
        int64_t source = (first_row ? 0 : face.index & 2) + (first_column ? 0 : face.index & 1);
        if (input->way)
            unpack(input, source * FACE, first_row ? 1 : face.rows, domain, target);
        else
            gather(input, face, domain, target);
        if (first_row || first_column)
            kernels->spread_face(target, face.rows, first_row, first_column);
    }
    return buffer;
}

static void write_rows(const cursor *output, struct face face, tw_domain domain, void *values)
{
    tw_dtype dtype = output->view->dtype;
    int64_t first = face.index * FACE;
    for (int64_t row = 0; face.columns < FACE && tw_dtype_is_block(dtype) && row < face.rows; row++)
        memset((float *)values + row * FACE + face.columns, 0,
               (size_t)(FACE - face.columns) * sizeof(float));
    if (output->format && domain == TW_FLOATS &&
        (face.columns == FACE || tw_dtype_is_block(dtype))) {
        int64_t indexes[FACE];
        tw_groups groups = groups_of(output, first, face.rows, indexes);
        output->format->pack(values, &groups);
        return;
    }
    tw_view run = run_of(output, first);
    int64_t together = face.columns == FACE ? face.rows : 1;
    for (int64_t row = 0; row < face.rows; row += together)
        tw_block_write(&run, &(tw_block){row * FACE, 1, 0, together * face.columns, 1}, domain,
                       (char *)values + row * FACE * tw_domain_size(domain));
}

static void evaluate_tile(const tw_evaluator *evaluator, const tw_kernels *kernels, cursor *cursors,
                          const faces *part)
{
    tw_domain domain = evaluator->domain;
    int count = evaluator->expr->input_count;
    const void *inputs[TW_EXPR_MAX_INPUTS];
    for (int i = 0; i < count; i++)
        inputs[i] = read_tile(kernels, &cursors[i], part, domain, evaluator->buffers[i]);
    const cursor *output = &cursors[count];
    bool is_direct = part->is_whole && output->view->dtype == TW_FLOAT32 && domain == TW_FLOATS;
    char *result = is_direct ? (char *)output->tile : tw_evaluator_result_buffer(evaluator);
    tw_evaluator_compute(evaluator, inputs, part->total_rows * FACE, result);
    if (part->is_whole && !is_direct)
        write_rows(output, (struct face){0, TILE_ROWS, FACE}, domain, result);
    for (int64_t i = 0; !part->is_whole && i < part->count; i++)
        write_rows(output, part->items[i], domain,
                   result + part->items[i].first_row * FACE * tw_domain_size(domain));
}

static void seek(cursor *operand, int64_t matrix, int64_t row, int64_t column)
{
    const tw_view *view = operand->view;
    operand->at = tw_view_locate(view, tw_max(view->shape.rank - 2, 0), matrix) +
                  row * stride_back(view, -2) + column * stride_back(view, -1);
    if (!operand->way)
        return;
    int64_t in_row = operand->at % view->padded_width;
    int64_t tile = (operand->at - in_row) / SIDE / SIDE + in_row / SIDE;
    operand->tile = (uint8_t *)view->data + tile * operand->tile_bytes;
}

static void advance(cursor *operand)
{
    operand->at += SIDE * stride_back(operand->view, -1);
    if (operand->way && !(operand->way & FIRST_COLUMN))
        operand->tile += operand->tile_bytes;
}

static void evaluate_tiles(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tiles_state *state = call->state;
    int count = state->expr.input_count + 1;
    tw_evaluator evaluator;
    tw_evaluator_init(&evaluator, &state->expr, call->kernels, call->scratch, TW_BLOCK_VALUES);
    cursor cursors[MOST_OPERANDS];
    for (int i = 0; i < count; i++)
        cursors[i] = (cursor){
            &call->inputs[i], tw_format_kernels_of(call->inputs[i].dtype, call->kernels->formats),
            state->ways[i], .tile_bytes = tw_tile_bytes(call->inputs[i].dtype, TW_FULL_TILE)};

    int64_t height = tw_shape_back(&call->outputs->shape, -2), down = tw_div_up(height, SIDE);
    int64_t width = tw_shape_back(&call->outputs->shape, -1), across = tw_div_up(width, SIDE);
    for (int64_t item = begin; item < end;) {
        int64_t row = item / across % down * SIDE, column = item % across * SIDE;
        for (int i = 0; i < count; i++)
            seek(&cursors[i], item / across / down, row, column);
        faces part = faces_of(tw_min(height - row, SIDE), SIDE);
        for (; item < end && column < width; item++, column += SIDE) {
            if (width - column < SIDE)
                part = faces_of(tw_min(height - row, SIDE), width - column);
            evaluate_tile(&evaluator, call->kernels, cursors, &part);
            for (int i = 0; i < count; i++)
                advance(&cursors[i]);
        }
    }
}

static const tw_task_def tiles_task = {"elementwise", evaluate_tiles};

static int64_t way_of(const tw_view *view)
{
    int64_t width = view->padded_width, way = ONE_TILE;
    if (view->tile.height != SIDE || view->tile.width != SIDE || view->offset / width % SIDE ||
        view->offset % SIDE)
        return 0;
    for (int64_t back = -1; back >= -view->shape.rank; back--) {
        int64_t stride = stride_back(view, back), size = tw_shape_back(&view->shape, back);
        if (size == 1)
            continue;
        if (stride == 0 && back >= -2)
            way |= back == -1 ? FIRST_COLUMN : FIRST_ROW;
        else if (back == -1   ? stride != 1 || view->offset % width + size > width
                 : back == -2 ? stride != width
                              : stride % (SIDE * width) != 0)
            return 0;
    }
    return way;
}

bool tw_schedule_on_tiles(tw_schedule *schedule, const tw_expr *expr, tw_view *operands)
{
    const tw_view *output = &operands[expr->input_count];
    int64_t count = tw_shape_count(&output->shape);
    if (count == 0 || way_of(output) != ONE_TILE ||
        (expr->on_ints && tw_dtype_is_block(output->dtype)))
        return false;
    tiles_state state = {*expr};
    for (int i = 0; i <= expr->input_count; i++) {
        int64_t way = way_of(&operands[i]);
        state.ways[i] = expr->on_ints && way != ONE_TILE ? 0 : way; /* only floats are spread */
    }
    int64_t height = tw_shape_back(&output->shape, -2), width = tw_shape_back(&output->shape, -1);
    tw_task task = {
        .def = &tiles_task,
        .items = count / height / width * tw_div_up(height, SIDE) * tw_div_up(width, SIDE),
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = tw_evaluator_scratch_bytes(expr),
        .operands = operands,
        .input_count = expr->input_count,
        .output_count = 1,
        .overwritable = UINT32_MAX,
    };
    tw_schedule_add(schedule, &task);
    return true;
}
