#include "ops/elementwise_tiles.h"

#include <string.h>

#include "base/numbers.h"
#include "ops/evaluator.h"

enum {
    SIDE = 32,
    FACE = TW_BLOCK_GROUP,
    FACES = 4,
    TILE_ROW_BITS = 6,
    TILE_ROWS = 1 << TILE_ROW_BITS, /* of faces */
    CODE_COUNT = 1 << 16,           /* of bfloat16 */
    WORTH_A_TABLE = 8 * CODE_COUNT,
    MOST_OPERANDS = TW_EXPR_MAX_INPUTS + 1,
};

/* How a tile of the result finds its values in an operand. */
enum {
    ONE_TILE = 1,     /* they lie in one tile; otherwise they are gathered */
    FIRST_ROW = 2,    /* of that tile, repeated */
    FIRST_COLUMN = 4, /* likewise */
};

/* For whole tiles, if every operand is bfloat16. Neither changes a value. */
typedef enum shortcut {
    NO_SHORTCUT,
    ON_CODES, /* the one step has a tw_code_map */
    BY_TABLE, /* of the result for each code of the one input; it is the task's last input */
} shortcut;

typedef struct tiles_state {
    tw_expr expr;
    int64_t shortcut;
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

static int64_t source_face(const cursor *input, int64_t face)
{
    return (input->way & FIRST_ROW ? 0 : face & 2) + (input->way & FIRST_COLUMN ? 0 : face & 1);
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
        if (input->way)
            unpack(input, source_face(input, face.index) * FACE, first_row ? 1 : face.rows, domain,
                   target);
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

/* An index into a tile has bits for the column, the row, and the face's column and row. Those that
 * a broadcast ignores are masked off, except that the kernel reads two rows at a time. */
static tw_codes read_codes(cursor *input, uint16_t *buffer)
{
    const uint16_t *tile = (const uint16_t *)input->tile;
    if (input->way == ONE_TILE)
        return (tw_codes){tile, -1};
    bool first_row = input->way & FIRST_ROW, first_column = input->way & FIRST_COLUMN;
    for (int64_t face = 0; face < FACES && input->unpacked != input->tile; face++) {
        int64_t rows = source_face(input, face) != face ? 0 : first_row ? 2 : FACE;
        for (int64_t row = 0; row < rows; row++) {
            const uint16_t *from = tile + (face * FACE + (first_row ? 0 : row)) * FACE;
            uint16_t *to = buffer + (face * FACE + row) * FACE, first = *from;
            if (first_column)
                for (int i = 0; i < FACE; i++)
                    to[i] = first;
            else
                memcpy(to, from, FACE * sizeof *to);
        }
    }
    input->unpacked = input->tile;
    return (tw_codes){buffer, 0x1F | (first_row ? 0 : 0x2E0) | (first_column ? 0 : 0x100)};
}

static void evaluate_codes(const tw_evaluator *evaluator, cursor *cursors)
{
    const tw_expr *expr = evaluator->expr;
    const tw_function *function = &evaluator->kernels->functions[expr->steps[0].fn];
    tw_codes operands[2] = {0};
    for (int i = 0; i < function->arity; i++) {
        int operand = expr->steps[0].operands[i];
        if (operand < TW_EXPR_MAX_INPUTS)
            operands[i] = read_codes(&cursors[operand], evaluator->buffers[operand]);
        else
            operands[i].value = (float)expr->constants[operand - TW_EXPR_FIRST_CONSTANT].real;
    }
    function->codes(TW_BLOCK_VALUES, operands[0], operands[1],
                    (uint16_t *)cursors[expr->input_count].tile);
}

static void look_up(const uint16_t *table, const uint16_t *codes, uint16_t *results)
{
    enum {
        LINE = 32,
        AHEAD = 2 * TW_BLOCK_VALUES
    };
    for (int64_t line = 0; line < TW_BLOCK_VALUES; line += LINE) {
        __builtin_prefetch(codes + line + AHEAD);
        __builtin_prefetch(results + line + AHEAD, 1);
#pragma GCC unroll 16
        for (int64_t i = line; i < line + LINE; i += 2) {
            uint32_t pair;
            memcpy(&pair, codes + i, sizeof pair);
            pair = table[pair & 0xFFFF] | (uint32_t)table[pair >> 16] << 16;
            memcpy(results + i, &pair, sizeof pair);
        }
    }
}

static void fill_table(const tw_task_call *call, int64_t begin, int64_t end)
{
    tw_evaluator evaluator;
    tw_evaluator_init(&evaluator, call->state, call->kernels, call->scratch, TW_BLOCK_VALUES);
    uint16_t *table = call->outputs->data;
    const tw_view views[] = {*call->outputs, *call->outputs};
    for (int64_t at = begin * TW_BLOCK_VALUES; at < end * TW_BLOCK_VALUES; at += TW_BLOCK_VALUES) {
        for (int64_t code = at; code < at + TW_BLOCK_VALUES; code++)
            table[code] = (uint16_t)code;
        tw_block block = {at, 1, 0, TW_BLOCK_VALUES, 1};
        tw_evaluator_run(&evaluator, views, (tw_block[]){block, block});
    }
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
    for (int i = 0; i < count; i++) {
        const tw_view *view = i + 1 < count ? &call->inputs[i] : call->outputs;
        cursors[i] =
            (cursor){view, tw_format_kernels_of(view->dtype, call->kernels->formats),
                     state->ways[i], .tile_bytes = tw_tile_bytes(view->dtype, TW_FULL_TILE)};
    }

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
            if (!part.is_whole || state->shortcut == NO_SHORTCUT)
                evaluate_tile(&evaluator, call->kernels, cursors, &part);
            else if (state->shortcut == ON_CODES)
                evaluate_codes(&evaluator, cursors);
            else
                look_up(call->inputs[1].data, (const uint16_t *)cursors[0].tile,
                        (uint16_t *)cursors[1].tile);
            for (int i = 0; i < count; i++)
                advance(&cursors[i]);
        }
    }
}

static const tw_task_def tiles_task = {"elementwise", evaluate_tiles};
static const tw_task_def table_task = {"tabulate", fill_table};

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

static shortcut choose_shortcut(const tiles_state *state, const tw_view *operands)
{
    const tw_expr *expr = &state->expr;
    for (int i = 0; i <= expr->input_count; i++)
        if (operands[i].dtype != TW_BFLOAT16 || !state->ways[i] || expr->on_ints)
            return NO_SHORTCUT;
    if (expr->step_count == 1 && tw_function_of(expr->steps[0].fn)->codes)
        return ON_CODES;
    const tw_shape *shape = &operands[0].shape;
    bool has_whole_tiles = tw_shape_back(shape, -1) >= SIDE && tw_shape_back(shape, -2) >= SIDE;
    bool has_one_input = expr->input_count == 1 && state->ways[0] == ONE_TILE;
    return has_one_input && has_whole_tiles && tw_shape_count(shape) >= WORTH_A_TABLE ? BY_TABLE
                                                                                      : NO_SHORTCUT;
}

static tw_view schedule_table(tw_schedule *schedule, const tw_expr *expr)
{
    tw_view table = tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY,
                                       (tw_type){TW_BFLOAT16, TW_SHAPE(CODE_COUNT)});
    tw_task task = {
        .def = &table_task,
        .items = CODE_COUNT / TW_BLOCK_VALUES,
        .state = expr,
        .state_size = sizeof *expr,
        .scratch_bytes = tw_evaluator_scratch_bytes(expr),
        .operands = &table,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
    return table;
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
    state.shortcut = choose_shortcut(&state, operands);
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
    tw_view with_table[3];
    if (state.shortcut == BY_TABLE) {
        with_table[0] = operands[0];
        with_table[1] = schedule_table(schedule, expr);
        with_table[2] = *output;
        task.operands = with_table;
        task.input_count = 2;
        task.overwritable = 1;
    }
    tw_schedule_add(schedule, &task);
    return true;
}
