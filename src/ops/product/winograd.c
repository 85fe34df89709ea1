/* Convolution by Winograd's method. Weights are packed as for the direct method, [panel, tap, C,
 * width], and transformed from there. Points are numbered down each column, as the kernels do. */
#include "ops/product/winograd.h"

#include <math.h>

#include "base/numbers.h"

enum {
    /* The last task's further input: the products, or the transformed weights if it makes them. */
    POINTS = TW_PRODUCT_INPUT_COUNT,
    MOST_BLOCK_TILES = 8 * TW_GEMM_TILE_ROWS,
    FEWEST_BLOCK_TILES = 2 * TW_GEMM_TILE_ROWS,
};

typedef struct weights_state {
    int64_t size, channels, padded_outputs;
} weights_state;

typedef struct finish_state {
    tw_winograd_round round;
    tw_finish finish;
    int64_t blocks, block_tiles; /* if one task does it all */
} finish_state;

/* An item is one column of points of one panel. */
static void transform_weights(const tw_task_call *call, int64_t begin, int64_t end)
{
    const weights_state *state = call->state;
    const tw_view *points = &call->outputs[0];
    int64_t side = state->size + 2;
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item / side * call->kernels->panel_columns;
        int64_t width = tw_min(call->kernels->panel_columns, state->padded_outputs - first);
        tw_winograd_run run = {
            .size = state->size,
            .count = state->channels * width,
            .from = tw_view_floats(&call->inputs[0]) + first * 9 * state->channels,
            .from_step = state->channels * width,
            .to_step = points->strides[0],
        };
        run.to =
            tw_view_floats(points) + item % side * side * run.to_step + first * state->channels;
        call->kernels->winograd_weights(&run, item % side);
    }
}

static float direct_sum(const tw_task_call *call, tw_winograd_corner at, int64_t output)
{
    const tw_view *input = &call->inputs[TW_PRODUCT_INPUT];
    const tw_view *weight = &call->inputs[TW_PRODUCT_WEIGHT];
    const int64_t channels = input->shape.dims[3], *steps = weight->strides;
    static const float zero = 0;
    float sum = 0;
    for (int tap = 0; tap < 9; tap++) {
        const float *pixel = tw_winograd_pixel(call->state, input, at, tap / 3, tap % 3, &zero);
        const float *weights =
            tw_view_floats(weight) + output * steps[0] + tap / 3 * steps[2] + tap % 3 * steps[3];
        for (int64_t c = 0; c < channels && !isnan(sum); c++)
            sum += pixel[pixel == &zero ? 0 : c] * weights[c * steps[1]];
    }
    return sum;
}

/* The transforms spread a NaN over a whole tile and turn an infinity into one, so such a tile is
 * computed again from the definition. */
static void recompute_tile(const tw_task_call *call, tw_winograd_corner at,
                           const tw_winograd_tile *tile)
{
    for (int64_t pixel = 0; pixel < tile->height * tile->width; pixel++) {
        int64_t y = pixel / tile->width, x = pixel % tile->width;
        const tw_sums *sums = &tile->rows[y];
        for (int64_t output = 0; output < tile->channels; output++) {
            float sum =
                direct_sum(call, (tw_winograd_corner){at.image, at.y + y, at.x + x}, output);
            sum += sums->bias ? sums->bias[output] : 0;
            sum += sums->addend ? sums->addend[x * sums->addend_step + output] : 0;
            sum = sum < sums->low ? sums->low : sum;
            sums->result[x * sums->result_step + output] = sum > sums->high ? sums->high : sum;
        }
    }
}

static int64_t offset_of(const tw_view *view, tw_winograd_corner at, int64_t y)
{
    return tw_winograd_offset(view, at) + y * view->strides[1];
}

static void finish_tiles(const tw_task_call *call, int64_t begin, int64_t end, tw_floats products)
{
    const finish_state *state = call->state;
    const tw_view *result = &call->outputs[0];
    const tw_expr *activation = &state->finish.rest;
    tw_evaluator evaluator;
    if (activation->step_count)
        tw_evaluator_init(&evaluator, activation, call->kernels, call->scratch, TW_BLOCK_VALUES);
    tw_winograd_tile tile = {.size = state->round.size, .channels = result->shape.dims[3]};
    for (int64_t item = begin; item < end; item++) {
        tw_winograd_corner at = tw_winograd_corner_of(&state->round, item);
        tile.points = products.values + (item - begin) * products.row_step;
        tile.height = tw_min(tile.size, result->shape.dims[1] - at.y);
        tile.width = tw_min(tile.size, result->shape.dims[2] - at.x);
        for (int64_t y = 0; y < tile.height; y++)
            tile.rows[y] = tw_finish_sums(&state->finish, call, 0,
                                          offset_of(&call->inputs[TW_PRODUCT_RESIDUAL], at, y),
                                          offset_of(result, at, y), 2);
        if (!call->kernels->winograd_output(&tile))
            recompute_tile(call, at, &tile);
        for (int64_t y = 0; y < tile.height && activation->step_count; y++)
            tw_evaluator_apply(&evaluator, result,
                               (tw_block){result->offset + offset_of(result, at, y), tile.width,
                                          result->strides[2], tile.channels, 1});
    }
}

static void finish_round(const tw_task_call *call, int64_t begin, int64_t end)
{
    int64_t step = call->inputs[POINTS].strides[0];
    finish_tiles(call, begin, end,
                 (tw_floats){tw_view_floats(&call->inputs[POINTS]) + begin * step, step});
}

static int64_t tile_floats(int64_t size, int64_t channels)
{
    return tw_round_up(tw_winograd_point_count(size) * channels, TW_WINOGRAD_GAP) + TW_WINOGRAD_GAP;
}

static void multiply_points(const tw_task_call *call, int64_t tiles, tw_floats patches,
                            tw_floats products)
{
    const tw_view *weights = &call->inputs[POINTS];
    int64_t channels = call->inputs[TW_PRODUCT_INPUT].shape.dims[3],
            outputs = call->outputs[0].shape.dims[3];
    int64_t widest = call->kernels->panel_columns, row_starts[MOST_BLOCK_TILES];
    for (int64_t tile = 0; tile < tiles; tile++)
        row_starts[tile] = tile * patches.row_step;
    const float *first = tw_view_floats(weights), *end = first + tw_shape_count(&weights->shape);
    tw_gemm_panel panel = {
        .row_starts = row_starts,
        .rows = tiles,
        .depth = {.outer = 1, .inner = 1, .length = channels},
        .weights = first,
        .sums = {.result_step = products.row_step, .low = -INFINITY, .high = INFINITY},
    };
    for (int64_t point = 0; point < weights->shape.dims[0]; point++) {
        panel.input = patches.values + point * channels;
        for (int64_t column = 0; column < outputs; column += widest) {
            panel.columns = tw_min(widest, outputs - column);
            panel.sums.result = products.values + point * outputs + column;
            const float *next =
                panel.weights + tw_round_up(panel.columns, call->kernels->lanes) * channels;
            panel.prefetch = next < end ? next : first;
            call->kernels->gemm(&panel);
            panel.weights = next;
        }
    }
}

/* An item is a block of tiles, whose transforms and products never leave the thread's cache. */
static void convolve_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const finish_state *state = call->state;
    const tw_winograd_round *round = &state->round;
    const tw_view *input = &call->inputs[TW_PRODUCT_INPUT];
    tw_floats patches = {
        (float *)((char *)call->scratch + tw_evaluator_scratch_bytes(&state->finish.rest)),
        tile_floats(round->size, input->shape.dims[3])};
    tw_floats products = {patches.values + state->block_tiles * patches.row_step,
                          tile_floats(round->size, call->outputs[0].shape.dims[3])};
    float *zeros = products.values + state->block_tiles * products.row_step;
    for (int64_t block = begin; block < end; block++) {
        int64_t first = round->all_tiles * block / state->blocks,
                last = round->all_tiles * (block + 1) / state->blocks;
        tw_winograd_transform(call->kernels, round, input, first, last, patches, zeros);
        multiply_points(call, last - first, patches, products);
        finish_tiles(call, first, last, products);
    }
}

static const tw_task_def blocks_task = {"winograd blocks", convolve_blocks,
                                        .flushes_denormals = true};
static const tw_task_def weights_task = {"winograd weights", transform_weights};
static const tw_task_def product_task = {"winograd product", tw_gemm_run,
                                         .flushes_denormals = true};
static const tw_task_def output_task = {"winograd output", finish_round, .flushes_denormals = true};

static tw_view schedule_weights(tw_schedule *schedule, const weights_state *state,
                                const tw_view *packed)
{
    tw_shape shape =
        TW_SHAPE(tw_winograd_point_count(state->size), state->padded_outputs * state->channels);
    tw_view operands[] = {*packed, tw_schedule_floats(schedule, shape)};
    int64_t panels = tw_div_up(state->padded_outputs, schedule->kernels->panel_columns);
    tw_task task = {&weights_task,    panels * (state->size + 2), state,
                    sizeof *state,    .operands = operands,       .input_count = 1,
                    .output_count = 1};
    tw_schedule_add(schedule, &task);
    return operands[1];
}

static void schedule_products(tw_schedule *schedule, const tw_view *patches, const tw_view *weights,
                              const tw_view *products)
{
    int64_t points = patches->shape.dims[1], channels = patches->shape.dims[2];
    tw_gemm gemm = {
        .group_starts = {.shape = TW_SHAPE(points), .strides = {channels}},
        .row_starts = tw_geometry_of(patches, 1),
        .weight_groups = {.shape = TW_SHAPE(points), .strides = {1}},
        .depth = {.outer = 1, .inner = 1, .length = channels},
        .finish = tw_finish_of(&(tw_expr){0}),
    };
    tw_view operands[TW_PRODUCT_OPERANDS] = {*patches, *weights};
    operands[TW_PRODUCT_RESULT] = tw_view_permute(products, (int64_t[]){1, 0, 2});
    tw_schedule_gemm(schedule, &product_task, &gemm, operands);
}

/* False if the weights are too large to be read again for every few tiles. */
static bool schedule_blocks(tw_schedule *schedule, finish_state state, tw_view *operands,
                            const tw_view *weights)
{
    int64_t channels = operands[TW_PRODUCT_INPUT].shape.dims[3],
            outputs = operands[POINTS + 1].shape.dims[3];
    int64_t floats =
        tile_floats(state.round.size, channels) + tile_floats(state.round.size, outputs);
    int64_t cache = schedule->cache_bytes / (int64_t)sizeof(float), tiles = state.round.all_tiles;
    int64_t most =
        tw_min(cache * 3 / 4 / floats, MOST_BLOCK_TILES) / TW_GEMM_TILE_ROWS * TW_GEMM_TILE_ROWS;
    if (most < FEWEST_BLOCK_TILES || tiles < FEWEST_BLOCK_TILES * (int64_t)schedule->threads)
        return false;
    /* Rounds would cut such sums, and the thread count would then show in the result. */
    if (channels * schedule->kernels->panel_columns > TW_GEMM_CHUNK_FLOATS)
        return false;
    state.blocks = tw_round_up(tw_div_up(tiles, most), schedule->threads);
    state.block_tiles = tw_div_up(tiles, state.blocks);
    operands[POINTS] = *weights;
    tw_task task = {
        .def = &blocks_task,
        .items = state.blocks,
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = tw_evaluator_scratch_bytes(&state.finish.rest) +
                         (size_t)(state.block_tiles * floats + channels) * sizeof(float),
        .operands = operands,
        .input_count = POINTS + 1,
        .output_count = 1,
        .flops = 2.0 * (double)tiles * (double)(weights->shape.dims[0] * channels * outputs),
    };
    tw_schedule_add(schedule, &task);
    return true;
}

void tw_schedule_winograd(tw_schedule *schedule, const tw_op_args *args, const tw_view *output,
                          int64_t size)
{
    const tw_conv2d_params *conv = args->params;
    const tw_view *input = &args->inputs[TW_PRODUCT_INPUT];
    int64_t channels = input->shape.dims[3], outputs = output->shape.dims[3];
    tw_view operands[POINTS + 2] = {tw_stage_input(schedule, input, input->shape)};
    tw_view plain = args->inputs[TW_PRODUCT_WEIGHT];
    if (plain.dtype != TW_FLOAT32 || tw_view_is_tiled(&plain)) {
        tw_view outputs_last = tw_view_permute(&plain, (int64_t[]){2, 3, 1, 0});
        plain = tw_stage_input(schedule, &outputs_last, outputs_last.shape);
        plain = tw_view_permute(&plain, (int64_t[]){3, 2, 0, 1});
    }
    operands[TW_PRODUCT_WEIGHT] = plain; /* only a tile that is not finite reads it */
    tw_view packed = tw_pack_filters(schedule, &plain, 1);
    weights_state weights = {size, channels, tw_round_up(outputs, schedule->kernels->lanes)};
    packed = schedule_weights(schedule, &weights, &packed);
    tw_product_stage_ends(schedule, args, output, output->shape, operands);
    operands[POINTS + 1] = operands[TW_PRODUCT_RESULT];

    finish_state state = {tw_winograd_start(size, &conv->window, channels, &output->shape),
                          tw_finish_of(&conv->epilogue.activation)};
    bool is_done = schedule_blocks(schedule, state, operands, &packed);
    while (!is_done && tw_winograd_next(&state.round)) {
        tw_view patches = tw_winograd_patches(schedule, &state.round, &operands[TW_PRODUCT_INPUT]);
        operands[POINTS] = tw_winograd_points(schedule, &state.round, outputs);
        schedule_products(schedule, &patches, &packed, &operands[POINTS]);
        tw_task task = {
            .def = &output_task,
            .items = state.round.tiles,
            .state = &state,
            .state_size = sizeof state,
            .scratch_bytes = tw_evaluator_scratch_bytes(&state.finish.rest),
            .operands = operands,
            .input_count = POINTS + 1,
            .output_count = 1,
        };
        tw_schedule_add(schedule, &task);
    }
    tw_stage_finish(schedule, &operands[POINTS + 1], output);
}
