/* An item is one block of the result. Its sums stay in the level 2 cache while chunks of both
 * operands pass by. Whatever is row-major float32 is used where it lies, unless a copy pays. */
#include "ops/product/streamed.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/product/chunks.h"
#include "ops/product/narrow_weights.h"
#include "ops/product/product.h"

enum {
    BLOCK_COLUMNS = 512,
    BLOCK_ROWS = 192,
    CHUNK = 256, /* of the depth */
    /* A level 2 cache of this size holds blocks of TW_PANEL_MAX_ROWS, and long chunks. */
    LARGE_CACHE_BYTES = 1 << 20,
    LONG_CHUNK = 400,
    /* Few rows take too little time to hide a panel's trip through the level 2 cache. */
    FEW_ROWS = 48,
    SHORT_CHUNK = 64,
    /* Up to these many rows, a weight is not used often enough to pay for unpacking it. */
    IN_PLACE_ROWS = 12,
    NARROW_ROWS = 18,
    IN_PLACE_CHUNK = 16, /* rows of weights; hardware follows about that many streams */
    DOTS_CHUNK = 4096,
    PAIRS_CHUNK = 768,
    /* A product this shallow is bound by its stores, which short blocks make in the order of
     * memory. */
    SHALLOW = 8,
    NARROW_CHUNK_BYTES = 32768,
    ROW_SKEW = 16, /* rows a power of two apart would evict each other */
    PAGE_FLOATS = 1024,
};

typedef enum method {
    UNPACKING,
    IN_PLACE,
    DOTS,
    NARROW,
    WIDENING,
    PAIRS,
} method;

static tw_chunk_method *const methods[] = {
    [UNPACKING] = tw_multiply_unpacking, [IN_PLACE] = tw_multiply_in_place,
    [DOTS] = tw_multiply_as_dots,        [NARROW] = tw_multiply_narrow,
    [WIDENING] = tw_multiply_widening,   [PAIRS] = tw_multiply_pairs,
};

typedef struct streamed_state {
    tw_finish finish;
    tw_dropped_bits dropped;
    method method;
    tw_dtype weight_format;
    int64_t group_rows; /* rows that meet the same matrix of weights */
    int64_t block_rows, block_columns, chunk;
    int64_t in_place; /* a bit for each operand that is used where it lies */
} streamed_state;

typedef struct workspace {
    tw_floats sums, input;
    float *panel, *bias;
    int64_t floats;
} workspace;

static bool is_in_place(const streamed_state *state, int operand)
{
    return state->in_place >> operand & 1;
}

static workspace lay_out(const streamed_state *state, float *memory)
{
    workspace space = {.sums.row_step = state->block_columns + ROW_SKEW,
                       .input.row_step = state->chunk + ROW_SKEW};
    float **parts[] = {&space.sums.values, &space.input.values, &space.panel, &space.bias};
    int64_t sizes[] = {
        is_in_place(state, TW_PRODUCT_RESULT) ? 0 : state->block_rows * space.sums.row_step,
        is_in_place(state, TW_PRODUCT_INPUT) ? 0 : state->block_rows * space.input.row_step,
        state->method == DOTS || state->method == NARROW || state->method == PAIRS
            ? 0
            : state->chunk * TW_CHUNK_UNIT,
        state->block_columns,
    };
    for (size_t i = 0; i < TW_COUNT_OF(parts); space.floats += sizes[i++])
        *parts[i] = memory ? memory + space.floats : NULL;
    return space;
}

/* Two bfloat16 count as one float. */
static tw_floats where_it_lies(const tw_view *view, tw_region area)
{
    tw_block block = tw_piece_of(view, area, 0);
    int64_t size = tw_dtype_size(view->dtype);
    return (tw_floats){(void *)((char *)view->data + block.at * size),
                       block.row_step * size / (int64_t)sizeof(float)};
}

static tw_floats rows_from(tw_floats floats, int64_t row)
{
    return (tw_floats){floats.values + row * floats.row_step, floats.row_step};
}

static tw_floats read_region(const tw_task_call *call, int operand, tw_region area, tw_floats room)
{
    const streamed_state *state = call->state;
    const tw_view *view = &call->inputs[operand];
    if (is_in_place(state, operand))
        return where_it_lies(view, area);
    for (int64_t done = 0; done < area.rows;) {
        tw_block piece = tw_piece_of(view, area, done);
        tw_unpack_block(call->kernels, view, piece,
                        operand == TW_PRODUCT_INPUT ? state->dropped.input : 0,
                        rows_from(room, done));
        done += piece.rows;
    }
    return room;
}

/* For the first chunk. */
static tw_sums start_sums(const tw_task_call *call, const workspace *space, tw_region area,
                          tw_floats target)
{
    const streamed_state *state = call->state;
    const tw_view *bias = &call->inputs[TW_PRODUCT_BIAS];
    tw_sums sums = {.result = target.values, .result_step = target.row_step};
    if (tw_view_is_present(bias)) {
        int64_t step = bias->strides[0];
        tw_block block = {bias->offset + area.column * step, 1, 0, area.columns, step};
        sums.bias = tw_block_read(bias, &block, TW_FLOATS, space->bias);
    }
    if (tw_view_is_present(&call->inputs[TW_PRODUCT_RESIDUAL]) &&
        !tw_finish_reads_residual(&state->finish)) {
        tw_floats addend = read_region(call, TW_PRODUCT_RESIDUAL, area, target);
        sums.addend = addend.values;
        sums.addend_step = addend.row_step;
    }
    return sums;
}

static void add_chunks(const tw_task_call *call, const workspace *space, tw_region area,
                       tw_floats target)
{
    const streamed_state *state = call->state;
    int64_t depth = tw_shape_back(&call->inputs[TW_PRODUCT_INPUT].shape, -1);
    tw_chunk chunk = {
        .kernels = call->kernels,
        .rows = area.rows,
        .weight = &call->inputs[TW_PRODUCT_WEIGHT],
        .format = state->weight_format,
        .dropped_bits = state->dropped.weight,
        .matrix = area.row / state->group_rows,
        .column = area.column,
        .columns = area.columns,
        .sums = start_sums(call, space, area, target),
        .panel = space->panel,
    };
    for (; chunk.start < depth; chunk.start += chunk.length) {
        chunk.length = tw_min(state->chunk, depth - chunk.start);
        chunk.input =
            read_region(call, TW_PRODUCT_INPUT,
                        (tw_region){area.row, area.rows, chunk.start, chunk.length}, space->input);
        int64_t padding = state->method == NARROW ? -chunk.length & (TW_SLAB_STEPS - 1) : 0;
        for (int64_t row = 0; padding && row < area.rows; row++)
            memset(rows_from(chunk.input, row).values + chunk.length, 0,
                   (size_t)padding * sizeof(float));
        bool is_last = chunk.start + chunk.length == depth;
        chunk.sums.low = is_last ? state->finish.low : -INFINITY;
        chunk.sums.high = is_last ? state->finish.high : INFINITY;
        methods[state->method](&chunk);
        chunk.sums.bias = NULL;
        chunk.sums.addend = target.values;
        chunk.sums.addend_step = target.row_step;
    }
}

static void activate(const tw_task_call *call, const tw_evaluator *evaluator, tw_region area,
                     tw_floats sums)
{
    const streamed_state *state = call->state;
    const tw_view *residual = &call->inputs[TW_PRODUCT_RESIDUAL];
    tw_view view = {.data = sums.values, .dtype = TW_FLOAT32};
    for (int64_t done = 0; done < area.rows;) {
        tw_block other = tw_finish_reads_residual(&state->finish)
                             ? tw_piece_of(residual, area, done)
                             : (tw_block){.rows = area.rows};
        tw_finish_block(
            evaluator, &view,
            (tw_block){done * sums.row_step, other.rows, sums.row_step, area.columns, 1}, residual,
            other);
        done += other.rows;
    }
}

static void multiply_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const streamed_state *state = call->state;
    const tw_view *result = &call->outputs[0];
    const tw_expr *activation = &state->finish.rest;
    workspace space = lay_out(state, call->scratch);
    tw_evaluator evaluator;
    if (activation->step_count)
        tw_evaluator_init(&evaluator, activation, call->kernels,
                          (float *)call->scratch + space.floats, TW_BLOCK_VALUES);

    bool is_direct = is_in_place(state, TW_PRODUCT_RESULT);
    int64_t width = tw_shape_back(&result->shape, -1);
    int64_t across = tw_div_up(width, state->block_columns),
            down = tw_div_up(state->group_rows, state->block_rows);
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / across % down * state->block_rows;
        int64_t column = item % across * state->block_columns;
        tw_region area = {item / across / down * state->group_rows + row,
                          tw_min(state->block_rows, state->group_rows - row), column,
                          tw_min(state->block_columns, width - column)};
        tw_floats sums = is_direct ? where_it_lies(result, area) : space.sums;
        add_chunks(call, &space, area, sums);
        if (activation->step_count)
            activate(call, &evaluator, area, sums);
        for (int64_t done = 0; !is_direct && done < area.rows;) {
            tw_block piece = tw_piece_of(result, area, done);
            tw_pack_block(result, piece, rows_from(sums, done));
            done += piece.rows;
        }
    }
}

static const tw_task_def streamed_task = {"streamed_matmul", multiply_blocks,
                                          .flushes_denormals = true};
static const tw_task_def matmul_task = {"matmul", multiply_blocks, .flushes_denormals = true,
                                        .merges = true};

static bool is_adjacent_along(const tw_view *view, int64_t back)
{
    return view->dtype == TW_FLOAT32 && !tw_view_is_tiled(view) &&
           (tw_shape_back(&view->shape, back) == 1 || view->strides[view->shape.rank + back] == 1);
}

static method choose_method(const streamed_state *state, const tw_view *weight)
{
    if (state->weight_format)
        return state->group_rows <= NARROW_ROWS ? NARROW : WIDENING;
    int64_t depth = tw_shape_back(&weight->shape, -2);
    if ((state->group_rows > IN_PLACE_ROWS && depth > SHALLOW) || state->dropped.weight)
        return UNPACKING;
    if (is_adjacent_along(weight, -2) && depth >= TW_SLAB_STEPS)
        return DOTS;
    /* A step of 0 would mean packed weights to the kernel. */
    return is_adjacent_along(weight, -1) && weight->strides[weight->shape.rank - 2] ? IN_PLACE
                                                                                    : UNPACKING;
}

/* The size of the fewest nearly equal parts of `total` that are at most `largest`. */
static int64_t even_part(int64_t total, int64_t largest, int64_t unit)
{
    return tw_round_up(tw_div_up(total, tw_div_up(total, largest)), unit);
}

static int64_t longest_chunk(const streamed_state *state, const tw_view *weight)
{
    if (state->method == NARROW)
        return NARROW_CHUNK_BYTES / tw_slab_bytes(tw_narrow_format_of(state->weight_format)) *
               TW_SLAB_STEPS;
    if (state->method == PAIRS)
        return PAIRS_CHUNK;
    if (state->method == DOTS)
        return DOTS_CHUNK;
    if (state->method == IN_PLACE)
        return weight->strides[weight->shape.rank - 2] > TW_CHUNK_UNIT ? IN_PLACE_CHUNK : CHUNK;
    if (state->group_rows <= FEW_ROWS)
        return is_adjacent_along(weight, -2) ? CHUNK : SHORT_CHUNK;
    return tw_cpu_l2_bytes() >= LARGE_CACHE_BYTES ? LONG_CHUNK : CHUNK;
}

static void choose_blocks(streamed_state *state, const tw_view *operands, int threads)
{
    const tw_shape *shape = &operands[TW_PRODUCT_RESULT].shape;
    int64_t width = tw_shape_back(shape, -1),
            groups = tw_shape_count(shape) / width / state->group_rows;
    state->chunk = even_part(tw_shape_back(&operands[TW_PRODUCT_INPUT].shape, -1),
                             longest_chunk(state, &operands[TW_PRODUCT_WEIGHT]), TW_SLAB_STEPS);
    int64_t row_unit =
        tw_view_is_tiled(&operands[TW_PRODUCT_INPUT]) ? TW_BLOCK_GROUP : TW_GEMM_TILE_ROWS;
    int64_t tallest = state->method == IN_PLACE                ? IN_PLACE_ROWS
                      : tw_cpu_l2_bytes() >= LARGE_CACHE_BYTES ? TW_PANEL_MAX_ROWS
                                                               : BLOCK_ROWS;
    int64_t down = tw_div_up(state->group_rows, tw_max(tallest / row_unit, 1) * row_unit);
    if (groups == 1 && down > threads) /* so that no thread waits out a whole block */
        down = tw_round_up(down, threads);
    state->block_rows = tw_round_up(tw_div_up(state->group_rows, down), row_unit);
    int64_t row_blocks = groups * tw_div_up(state->group_rows, state->block_rows);
    /* Each further block across unpacks the input again. */
    int64_t items_per_thread = state->group_rows <= FEW_ROWS ? 4 : 2;
    int64_t across = threads > 1 ? tw_div_up(items_per_thread * threads, row_blocks) : 1;
    /* Narrow weights are read in the order of memory. */
    int64_t widest =
        state->method == NARROW || state->method == PAIRS ? TW_CHUNK_UNIT : BLOCK_COLUMNS;
    state->block_columns =
        even_part(width, tw_min(widest, tw_div_up(width, across)), TW_CHUNK_UNIT);
}

/* Makes the rows of an operand evenly spaced if it can. Returns whether a block's are. */
static bool join_rows(tw_view *view, int64_t group_rows)
{
    if (tw_shape_back(&view->shape, -2) == group_rows)
        return true;
    int64_t width = tw_shape_back(&view->shape, -1);
    tw_view joined;
    if (tw_view_is_tiled(view) ||
        !tw_view_reshape(view, &TW_SHAPE(tw_shape_count(&view->shape) / width, width), &joined))
        return false;
    *view = joined;
    return true;
}

static void choose_places(streamed_state *state, tw_view *operands)
{
    const int candidates[] = {TW_PRODUCT_INPUT, TW_PRODUCT_RESIDUAL, TW_PRODUCT_RESULT};
    for (size_t i = 0; i < TW_COUNT_OF(candidates); i++) {
        tw_view *view = &operands[candidates[i]];
        if (tw_view_is_present(view) && join_rows(view, state->group_rows) &&
            is_adjacent_along(view, -1))
            state->in_place |= 1 << candidates[i];
    }
    const tw_view *input = &operands[TW_PRODUCT_INPUT];
    bool needs_padding =
        state->method == NARROW && tw_shape_back(&input->shape, -1) % TW_SLAB_STEPS;
    bool rows_collide = state->group_rows > FEW_ROWS &&
                        input->strides[input->shape.rank - 2] % PAGE_FLOATS == 0 &&
                        tw_shape_back(&operands[TW_PRODUCT_RESULT].shape, -1) > TW_CHUNK_UNIT;
    if (needs_padding || rows_collide || state->dropped.input)
        state->in_place &= ~(1 << TW_PRODUCT_INPUT);
}

static bool can_take_pairs(const streamed_state *state, const tw_kernels *kernels,
                           const tw_view *input)
{
    int64_t last = input->shape.rank - 1;
    return state->weight_format == TW_BFLOAT16 && input->dtype == TW_BFLOAT16 &&
           !tw_view_is_tiled(input) && input->shape.dims[last - 1] == state->group_rows &&
           input->shape.dims[last] % TW_SLAB_STEPS == 0 && input->strides[last] == 1 &&
           input->strides[last - 1] % 2 == 0 &&
           kernels->narrow[TW_NARROW_BFLOAT16].multiply_pairs && tw_cpu_has_bfloat16_dots();
}

static void schedule_blocks(tw_schedule *schedule, const tw_task_def *def, const tw_op_args *args,
                            const tw_view *output, tw_dropped_bits dropped)
{
    const tw_epilogue *epilogue = args->params;
    const tw_shape *shape = &output->shape;
    int64_t width = tw_shape_back(shape, -1), depth = tw_shape_back(&args->inputs->shape, -1);
    if (depth == 0) {
        tw_schedule_packed_matmul(schedule, args, output);
        return;
    }
    tw_view operands[TW_PRODUCT_OPERANDS] = {[TW_PRODUCT_RESULT] = *output};
    memcpy(operands, args->inputs, (size_t)args->input_count * sizeof(tw_view));
    tw_view weight = tw_distinct_matrices(&operands[TW_PRODUCT_WEIGHT]);
    bool has_one_weight = tw_shape_count(&weight.shape) == depth * width;
    streamed_state state = {
        .finish = tw_finish_of(&epilogue->activation),
        .dropped = dropped,
        .weight_format = (tw_dtype)epilogue->weight_format,
        .group_rows = has_one_weight ? tw_shape_count(shape) / width : tw_shape_back(shape, -2),
    };
    state.method = choose_method(&state, &weight);
    if (state.weight_format)
        weight = tw_pack_narrow(schedule, &weight, state.weight_format);
    operands[TW_PRODUCT_INPUT] = tw_across_batch(&operands[TW_PRODUCT_INPUT], shape);
    operands[TW_PRODUCT_WEIGHT] = tw_across_batch(&weight, shape);
    operands[TW_PRODUCT_BIAS] = tw_split_axes(&operands[TW_PRODUCT_BIAS], TW_SHAPE(width));
    choose_places(&state, operands);
    if (can_take_pairs(&state, schedule->kernels, &operands[TW_PRODUCT_INPUT])) {
        state.method = PAIRS;
        state.in_place |= 1 << TW_PRODUCT_INPUT;
    }
    choose_blocks(&state, operands, schedule->threads);

    tw_task task = {
        .def = def,
        .items = tw_shape_count(shape) / width / state.group_rows *
                 tw_div_up(state.group_rows, state.block_rows) *
                 tw_div_up(width, state.block_columns),
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = (size_t)lay_out(&state, NULL).floats * sizeof(float) +
                         tw_evaluator_scratch_bytes(&state.finish.rest),
        .operands = operands,
        .input_count = TW_PRODUCT_INPUT_COUNT,
        .output_count = 1,
        .overwritable = tw_finish_overwritable(&state.finish),
        .flops = 2.0 * (double)tw_shape_count(shape) * (double)depth,
    };
    tw_schedule_add(schedule, &task);
}

void tw_schedule_streamed_matmul(tw_schedule *schedule, const tw_op_args *args,
                                 const tw_view *output)
{
    schedule_blocks(schedule, &matmul_task, args, output, (tw_dropped_bits){0});
}

tw_status tw_dropped_bits_check(tw_dropped_bits bits, tw_error *err)
{
    if (tw_min(bits.input, bits.weight) < 0 || tw_max(bits.input, bits.weight) > 22)
        return tw_fail(err, TW_ERR_INVALID, "from 0 to 22 bits of an operand can be dropped");
    return TW_OK;
}

static tw_status streamed_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_streamed_matmul_params *params = args->params;
    TW_TRY(tw_dropped_bits_check(params->dropped, err));
    if (params->epilogue.weight_format)
        return tw_fail(err, TW_ERR_INVALID, "a streamed product keeps no weights");
    return tw_matmul_infer(args, outputs, err);
}

static void streamed_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    schedule_blocks(schedule, &streamed_task, args, outputs,
                    ((const tw_streamed_matmul_params *)args->params)->dropped);
}

const tw_op_def tw_op_streamed_matmul = {
    .name = "matmul",
    .params_size = sizeof(tw_streamed_matmul_params),
    .min_inputs = 2,
    .max_inputs = TW_PRODUCT_BIAS + 1,
    .output_count = 1,
    .writes_in_order = true,
    .infer = streamed_infer,
    .plan = streamed_plan,
};
