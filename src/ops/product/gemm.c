/* Blocks a matrix product for the caches and the threads.
 *
 * An item is one panel of weights against one block of rows. The rows stay in the level 2 cache
 * while the panels pass by in the order in which they are packed. */
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "ops/product/product.h"

enum {
    MIN_BLOCK_ROWS = 10 * TW_GEMM_TILE_ROWS,
    MAX_BLOCK_ROWS = 40 * TW_GEMM_TILE_ROWS,
};

typedef struct gemm_state {
    tw_gemm gemm;
    int64_t block_rows, panels;
    int64_t outer_chunk, length_chunk; /* the depth is cut into chunks, which a cache holds */
} gemm_state;

typedef struct gemm_scratch {
    int64_t row_starts[MAX_BLOCK_ROWS];
    _Alignas(TW_CACHE_LINE) char for_evaluator[];
} gemm_scratch;

static int64_t depth_size(const tw_depth *depth)
{
    return depth->outer * depth->inner * depth->length;
}

static void locate_rows(const tw_view *rows, int64_t first, int64_t count, int64_t *starts)
{
    int64_t last_axis = rows->shape.rank - 1, width = rows->shape.dims[last_axis];
    for (int64_t done = 0; done < count;) {
        int64_t at = tw_view_locate(rows, rows->shape.rank, first + done);
        int64_t end = tw_min(count, done + width - (first + done) % width);
        for (; done < end; done++, at += rows->strides[last_axis])
            starts[done] = at;
    }
}

/* Each chunk adds to the stored result of the one before. */
static void multiply_in_chunks(const gemm_state *state, const tw_kernels *kernels,
                               const tw_gemm_panel *whole)
{
    const tw_depth *depth = &whole->depth;
    int64_t width = tw_round_up(whole->columns, kernels->lanes);
    tw_gemm_panel chunk = *whole;
    for (int64_t outer = 0; outer < depth->outer; outer += state->outer_chunk) {
        for (int64_t at = 0; at < depth->length; at += state->length_chunk) {
            chunk.input = whole->input + outer * depth->outer_step + at;
            chunk.depth.outer = tw_min(state->outer_chunk, depth->outer - outer);
            chunk.depth.length = tw_min(state->length_chunk, depth->length - at);
            bool is_last = outer + chunk.depth.outer == depth->outer &&
                           at + chunk.depth.length == depth->length;
            const float *next_weights = chunk.weights + depth_size(&chunk.depth) * width;
            chunk.prefetch = is_last ? whole->prefetch : next_weights;
            chunk.sums.low = is_last ? whole->sums.low : -INFINITY;
            chunk.sums.high = is_last ? whole->sums.high : INFINITY;
            kernels->gemm(&chunk);
            chunk.weights = next_weights;
            chunk.sums.bias = NULL;
            chunk.sums.addend = chunk.sums.result;
            chunk.sums.addend_step = chunk.sums.result_step;
        }
    }
}

/* Returns the part of the result that it wrote. */
static tw_block multiply_block(const tw_task_call *call, int64_t first_row, int64_t rows,
                               int64_t group, int64_t first_panel, int64_t panels)
{
    const gemm_state *state = call->state;
    const tw_gemm *gemm = &state->gemm;
    const tw_view *packed = &call->inputs[TW_PRODUCT_WEIGHT], *result = &call->outputs[0];
    const tw_view *residual = &call->inputs[TW_PRODUCT_RESIDUAL];
    int64_t width = call->kernels->panel_columns, depth = depth_size(&gemm->depth);
    int64_t group_rank = gemm->group_starts.shape.rank;
    const float *weights =
        tw_view_floats(packed) +
        tw_view_locate(&gemm->weight_groups, group_rank, group) * packed->strides[0];
    int64_t result_at = group * result->strides[0] + first_row * result->strides[1];
    int64_t residual_at = group * residual->strides[0] + first_row * residual->strides[1];
    int64_t first = first_panel * width,
            end = tw_min(result->shape.dims[2], first + panels * width);

    const float *packed_start = tw_view_floats(packed);
    int64_t packed_floats = packed->shape.dims[0] * packed->shape.dims[1];
    int64_t padded_columns = tw_round_up(result->shape.dims[2], call->kernels->lanes);

    tw_gemm_panel panel = {
        .input = tw_view_floats(&call->inputs[TW_PRODUCT_INPUT]) +
                 tw_view_locate(&gemm->group_starts, group_rank, group),
        .row_starts = ((const gemm_scratch *)call->scratch)->row_starts,
        .rows = rows,
        .depth = gemm->depth,
    };
    for (int64_t column = first; column < end; column += width) {
        panel.columns = tw_min(width, end - column);
        panel.weights = weights + column * depth;
        panel.sums = tw_finish_sums(&gemm->finish, call, group * gemm->bias_step + column,
                                    residual_at + column, result_at + column, 1);
        int64_t next = (weights - packed_start) + tw_min(column + width, padded_columns) * depth;
        panel.prefetch = packed_start + (next < packed_floats ? next : 0);
        if (state->outer_chunk < gemm->depth.outer || state->length_chunk < gemm->depth.length)
            multiply_in_chunks(state, call->kernels, &panel);
        else
            call->kernels->gemm(&panel);
    }
    return (tw_block){result->offset + result_at + first, rows, result->strides[1], end - first, 1};
}

/* The rows must be located. */
static void finish_panels(const tw_task_call *call, const tw_evaluator *evaluator,
                          int64_t first_row, int64_t rows, int64_t group, int64_t first_panel,
                          int64_t panels)
{
    tw_block done = multiply_block(call, first_row, rows, group, first_panel, panels);
    if (!evaluator->expr)
        return;
    const tw_view *residual = &call->inputs[TW_PRODUCT_RESIDUAL];
    const int64_t *steps = residual->strides;
    int64_t column = first_panel * call->kernels->panel_columns;
    tw_finish_block(
        evaluator, &call->outputs[0], done, residual,
        (tw_block){residual->offset + group * steps[0] + first_row * steps[1] + column * steps[2],
                   rows, steps[1], done.columns, steps[2]});
}

static void start_evaluator(const tw_task_call *call, tw_evaluator *evaluator)
{
    const tw_expr *activation = &((const gemm_state *)call->state)->gemm.finish.rest;
    evaluator->expr = NULL;
    if (activation->step_count)
        tw_evaluator_init(evaluator, activation, call->kernels,
                          ((gemm_scratch *)call->scratch)->for_evaluator, TW_BLOCK_VALUES);
}

void tw_gemm_run(const tw_task_call *call, int64_t begin, int64_t end)
{
    const gemm_state *state = call->state;
    const tw_view *result = &call->outputs[0];
    gemm_scratch *scratch = call->scratch;
    tw_evaluator evaluator;
    start_evaluator(call, &evaluator);

    int64_t groups = result->shape.dims[0], located_row = -1;
    for (int64_t item = begin, panels; item < end; item += panels) {
        int64_t first_panel = item % state->panels, group = item / state->panels % groups;
        int64_t first_row = item / state->panels / groups * state->block_rows;
        int64_t rows = tw_min(state->block_rows, result->shape.dims[1] - first_row);
        panels = tw_min(state->panels - first_panel, end - item);
        if (first_row != located_row)
            locate_rows(&state->gemm.row_starts, first_row, rows, scratch->row_starts);
        located_row = first_row;
        finish_panels(call, &evaluator, first_row, rows, group, first_panel, panels);
    }
}

/* The size of equal parts of `total`, none above `largest`, in multiples of `unit`. */
static int64_t even_part(int64_t total, int64_t largest, int64_t unit)
{
    int64_t units = tw_max(tw_div_up(total, unit), 1);
    return tw_div_up(units, tw_div_up(units, tw_max(largest / unit, 1))) * unit;
}

void tw_gemm_run_image_rows(const tw_task_call *call, int64_t begin, int64_t end)
{
    const gemm_state *state = call->state;
    gemm_scratch *scratch = call->scratch;
    tw_evaluator evaluator;
    start_evaluator(call, &evaluator);
    int64_t first = begin * state->gemm.image_rows.width, last = end * state->gemm.image_rows.width;
    int64_t block_rows = even_part(last - first, state->block_rows, TW_GEMM_TILE_ROWS);
    for (; first < last; first += block_rows) {
        int64_t rows = tw_min(block_rows, last - first);
        locate_rows(&state->gemm.row_starts, first, rows, scratch->row_starts);
        for (int64_t group = 0; group < call->outputs[0].shape.dims[0]; group++)
            finish_panels(call, &evaluator, first, rows, group, 0, state->panels);
    }
}

static void choose_blocks(gemm_state *state, const tw_schedule *schedule, const tw_view *operands)
{
    const tw_depth *depth = &state->gemm.depth;
    int64_t chunk = TW_GEMM_CHUNK_FLOATS / schedule->kernels->panel_columns;
    state->outer_chunk =
        even_part(depth->outer, chunk / tw_max(depth->inner * depth->length, 1), 1);
    state->length_chunk = depth->inner == 1 ? even_part(depth->length, chunk, 16) : depth->length;

    /* By the whole input, because neighbouring rows of a convolution share most of their values. */
    const int64_t *dims = operands[TW_PRODUCT_RESULT].shape.dims;
    int64_t row_floats = tw_max(tw_shape_count(&operands[TW_PRODUCT_INPUT].shape) / dims[1], 1);
    int64_t cache = schedule->cache_bytes / (int64_t)sizeof(float), rows = cache / 2 / row_floats;
    /* Weights that stay in the cache need no long block to pay for them, and short blocks go
     * through the input and the result in the order of memory. */
    if (tw_shape_count(&operands[TW_PRODUCT_WEIGHT].shape) <= cache / 4)
        rows = TW_GEMM_CHUNK_FLOATS / (row_floats + dims[0] * dims[2]);
    int64_t blocks = tw_div_up(dims[1], tw_clamp(rows, MIN_BLOCK_ROWS, MAX_BLOCK_ROWS));
    /* A thread that keeps its rows of an image from layer to layer finds them in its own cache. */
    if (state->gemm.image_rows.height && dims[1] >= MIN_BLOCK_ROWS * (int64_t)schedule->threads)
        blocks = tw_round_up(blocks, schedule->threads);
    state->block_rows = tw_round_up(tw_div_up(dims[1], blocks), TW_GEMM_TILE_ROWS);
}

void tw_schedule_gemm(tw_schedule *schedule, const tw_task_def *def, const tw_gemm *gemm,
                      tw_view operands[TW_PRODUCT_OPERANDS])
{
    const tw_shape *shape = &operands[TW_PRODUCT_RESULT].shape;
    gemm_state state = {.gemm = *gemm,
                        .panels = tw_div_up(shape->dims[2], schedule->kernels->panel_columns)};
    tw_view_reshape(&gemm->row_starts, &TW_SHAPE(shape->dims[1]), &state.gemm.row_starts);
    choose_blocks(&state, schedule, operands);
    tw_task task = {
        .def = def,
        .items = tw_div_up(shape->dims[1], state.block_rows) * shape->dims[0] * state.panels,
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = sizeof(gemm_scratch) + tw_evaluator_scratch_bytes(&gemm->finish.rest),
        .operands = operands,
        .input_count = TW_PRODUCT_INPUT_COUNT,
        .output_count = 1,
        .overwritable = tw_finish_overwritable(&gemm->finish),
        .flops = 2.0 * (double)tw_shape_count(shape) * (double)depth_size(&gemm->depth),
        .rows = gemm->image_rows,
    };
    tw_schedule_add(schedule, &task);
}

tw_view tw_pack_for_gemm(tw_schedule *schedule, const tw_view *weights)
{
    return tw_pack_panels(schedule, weights, schedule->kernels->panel_columns,
                          schedule->kernels->lanes);
}
