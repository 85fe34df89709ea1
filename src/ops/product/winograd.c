/* Winograd's method for 3x3 convolutions: each square tile of the result takes 2.25 or 4 times
 * fewer multiplications, in one matrix product for each point of the transform. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/product/product.h"

enum {
    /* Tiles go through in rounds whose transforms stay in the last cache. */
    ROUND_BYTES = 4 << 20,
    MIN_ROUND_TILES = 96,
    MAX_ROUNDS = 256,
    POINTS = TW_PRODUCT_INPUT_COUNT, /* the last task's further input */
};

typedef struct winograd_state {
    int64_t size, first_tile, tiles_down, tiles_across, pad_before[2];
    tw_finish finish;
} winograd_state;

typedef struct corner {
    int64_t image, y, x;
} corner;

static corner corner_of(const winograd_state *state, int64_t item)
{
    int64_t tile = state->first_tile + item, row = tile / state->tiles_across;
    return (corner){row / state->tiles_down, row % state->tiles_down * state->size,
                    tile % state->tiles_across * state->size};
}

/* The pixel at (y, x) of the padded input that starts at `at`. False in the padding. */
static bool find_pixel(const winograd_state *state, const tw_view *input, corner at, int64_t y,
                       int64_t x, const float **out_pixel)
{
    y += at.y - state->pad_before[0];
    x += at.x - state->pad_before[1];
    if (y < 0 || y >= input->shape.dims[1] || x < 0 || x >= input->shape.dims[2])
        return false;
    *out_pixel = tw_view_floats(input) + at.image * input->strides[0] + y * input->strides[1] +
                 x * input->strides[2];
    return true;
}

/* What tap `tap` counts for at point `point`: that power of it, over its distances to the others.
 */
static double tap_factor(int64_t size, int64_t point, int64_t tap)
{
    static const double for_2[] = {0, 1, -1},
                        for_4[] = {0, M_SQRT1_2, -M_SQRT1_2, M_SQRT2, -M_SQRT2};
    const double *points = size == 2 ? for_2 : for_4;
    if (point == size + 1)
        return tap == 2;
    double factor = pow(points[point], (double)tap);
    for (int64_t other = 0; other <= size; other++)
        factor /= other == point ? 1 : points[point] - points[other];
    return factor;
}

/* From [O, 9, C] to [points, O, C]. Points are numbered down each column, as the kernels do. */
static void transform_weights(const tw_task_call *call, int64_t begin, int64_t end)
{
    int64_t size = *(const int64_t *)call->state, side = size + 2;
    const tw_view *weights = &call->inputs[0], *points = &call->outputs[0];
    int64_t channels = weights->shape.dims[2];
    for (int64_t point = 0; point < side * side; point++) {
        float factors[9];
        for (int tap = 0; tap < 9; tap++)
            factors[tap] = (float)(tap_factor(size, point % side, tap / 3) *
                                   tap_factor(size, point / side, tap % 3));
        for (int64_t output = begin; output < end; output++) {
            const float *restrict taps = tw_view_floats(weights) + output * weights->strides[0];
            float *restrict sums =
                tw_view_floats(points) + point * points->strides[0] + output * channels;
            for (int64_t c = 0; c < channels; c++) {
                float sum = 0;
                for (int tap = 0; tap < 9; tap++)
                    sum += factors[tap] * taps[tap * weights->strides[1] + c];
                sums[c] = sum;
            }
        }
    }
}

static void transform_patches(const tw_task_call *call, int64_t begin, int64_t end)
{
    const winograd_state *state = call->state;
    const tw_view *input = &call->inputs[0], *points = &call->outputs[0];
    tw_winograd_patch patch = {.size = state->size, .channels = input->shape.dims[3]};
    const float *zeros = memset(call->scratch, 0, (size_t)patch.channels * sizeof(float));
    for (int64_t item = begin; item < end; item++) {
        corner at = corner_of(state, item);
        for (int64_t y = 0; y < state->size + 2; y++) {
            for (int64_t x = 0; x < state->size + 2; x++) {
                if (!find_pixel(state, input, at, y, x, &patch.pixels[y][x]))
                    patch.pixels[y][x] = zeros;
            }
        }
        patch.points = tw_view_floats(points) + item * points->strides[0];
        call->kernels->winograd_input(&patch);
    }
}

static float direct_sum(const tw_task_call *call, corner at, int64_t output)
{
    const tw_view *weights = &call->inputs[TW_PRODUCT_WEIGHT];
    float sum = 0;
    for (int tap = 0; tap < 9; tap++) {
        const float *pixel = NULL;
        bool is_inside =
            find_pixel(call->state, &call->inputs[TW_PRODUCT_INPUT], at, tap / 3, tap % 3, &pixel);
        const float *taps =
            tw_view_floats(weights) + output * weights->strides[0] + tap * weights->strides[1];
        for (int64_t c = 0; c < weights->shape.dims[2] && !isnan(sum); c++)
            sum += (is_inside ? pixel[c] : 0) * taps[c];
    }
    return sum;
}

/* The transforms spread a NaN over a whole tile and turn an infinity into one, so such a tile is
 * computed again from the definition. */
static void recompute_tile(const tw_task_call *call, corner at, const tw_winograd_tile *tile)
{
    for (int64_t pixel = 0; pixel < tile->height * tile->width; pixel++) {
        int64_t y = pixel / tile->width, x = pixel % tile->width;
        const tw_sums *sums = &tile->rows[y];
        for (int64_t output = 0; output < tile->channels; output++) {
            float sum = direct_sum(call, (corner){at.image, at.y + y, at.x + x}, output);
            sum += sums->bias ? sums->bias[output] : 0;
            sum += sums->addend ? sums->addend[x * sums->addend_step + output] : 0;
            sum = sum < sums->low ? sums->low : sum;
            sums->result[x * sums->result_step + output] = sum > sums->high ? sums->high : sum;
        }
    }
}

static int64_t offset_of(const tw_view *view, corner at, int64_t y)
{
    return at.image * view->strides[0] + (at.y + y) * view->strides[1] + at.x * view->strides[2];
}

static void finish_tiles(const tw_task_call *call, int64_t begin, int64_t end)
{
    const winograd_state *state = call->state;
    const tw_view *points = &call->inputs[POINTS], *result = &call->outputs[0];
    const tw_expr *activation = &state->finish.rest;
    tw_evaluator evaluator;
    if (activation->step_count)
        tw_evaluator_init(&evaluator, activation, call->kernels, call->scratch, TW_BLOCK_VALUES);
    tw_winograd_tile tile = {.size = state->size, .channels = result->shape.dims[3]};
    for (int64_t item = begin; item < end; item++) {
        corner at = corner_of(state, item);
        tile.points = tw_view_floats(points) + item * points->strides[0];
        tile.height = tw_min(state->size, result->shape.dims[1] - at.y);
        tile.width = tw_min(state->size, result->shape.dims[2] - at.x);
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

static const tw_task_def weights_task = {"winograd weights", transform_weights};
static const tw_task_def input_task = {"winograd input", transform_patches,
                                       .flushes_denormals = true};
static const tw_task_def product_task = {"winograd product", tw_gemm_run,
                                         .flushes_denormals = true};
static const tw_task_def output_task = {"winograd output", finish_tiles, .flushes_denormals = true};

static tw_view schedule_weights(tw_schedule *schedule, const tw_view *taps, int64_t size)
{
    int64_t points = (size + 2) * (size + 2), outputs = taps->shape.dims[0],
            channels = taps->shape.dims[2];
    tw_view operands[] = {*taps,
                          tw_schedule_floats(schedule, TW_SHAPE(points, outputs, 1, 1, channels))};
    tw_schedule_add(schedule,
                    &(tw_task){&weights_task, outputs, &size, sizeof size, .operands = operands,
                               .input_count = 1, .output_count = 1});
    return tw_pack_for_gemm(schedule, &operands[1]);
}

/* `operands` are those of the last task. */
static void schedule_round(tw_schedule *schedule, const winograd_state *state, int64_t tiles,
                           const tw_view *packed, tw_view *operands)
{
    int64_t points = packed->shape.dims[0], channels = operands[TW_PRODUCT_INPUT].shape.dims[3];
    tw_view patches = tw_schedule_floats(schedule, TW_SHAPE(tiles, points, channels));
    tw_task task = {
        .def = &input_task,
        .items = tiles,
        .state = state,
        .state_size = sizeof *state,
        .scratch_bytes = (size_t)channels * sizeof(float),
        .operands = (tw_view[]){operands[TW_PRODUCT_INPUT], patches},
        .input_count = 1,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);

    operands[POINTS] =
        tw_schedule_floats(schedule, TW_SHAPE(tiles, points, operands[POINTS + 1].shape.dims[3]));
    tw_gemm gemm = {
        .group_starts = {.shape = TW_SHAPE(points), .strides = {channels}},
        .row_starts = tw_geometry_of(&patches, 1),
        .weight_groups = {.shape = TW_SHAPE(points), .strides = {1}},
        .depth = {.outer = 1, .inner = 1, .length = channels},
        .finish = tw_finish_of(&(tw_expr){0}),
    };
    tw_view products = tw_view_permute(&operands[POINTS], (int64_t[]){1, 0, 2});
    tw_schedule_gemm(
        schedule, &product_task, &gemm,
        (tw_view[TW_PRODUCT_OPERANDS]){patches, *packed, [TW_PRODUCT_RESULT] = products});

    task.def = &output_task;
    task.scratch_bytes = tw_evaluator_scratch_bytes(&state->finish.rest);
    task.operands = operands;
    task.input_count = POINTS + 1;
    tw_schedule_add(schedule, &task);
}

void tw_schedule_winograd(tw_schedule *schedule, const tw_op_args *args, const tw_view *output,
                          int64_t size)
{
    const tw_conv2d_params *conv = args->params;
    const tw_view *input = &args->inputs[TW_PRODUCT_INPUT];
    const int64_t *dims = output->shape.dims;
    int64_t channels = input->shape.dims[3];
    tw_view taps = tw_view_permute(&args->inputs[TW_PRODUCT_WEIGHT], (int64_t[]){0, 2, 3, 1});
    tw_view operands[POINTS + 2] = {tw_stage_input(schedule, input, input->shape)};
    operands[TW_PRODUCT_WEIGHT] = tw_stage_input(schedule, &taps, TW_SHAPE(dims[3], 9, channels));
    tw_view packed = schedule_weights(schedule, &operands[TW_PRODUCT_WEIGHT], size);
    tw_product_stage_ends(schedule, args, output, output->shape, operands);
    operands[POINTS + 1] = operands[TW_PRODUCT_RESULT];

    winograd_state state = {
        .size = size,
        .tiles_down = tw_div_up(dims[1], size),
        .tiles_across = tw_div_up(dims[2], size),
        .pad_before = {conv->window.pad_before[0], conv->window.pad_before[1]},
        .finish = tw_finish_of(&conv->epilogue.activation),
    };
    int64_t tiles = dims[0] * state.tiles_down * state.tiles_across;
    int64_t tile_bytes = packed.shape.dims[0] * (channels + dims[3]) * (int64_t)sizeof(float);
    int64_t rounds =
        tw_min(tw_div_up(tiles, tw_max(ROUND_BYTES / tile_bytes, MIN_ROUND_TILES)), MAX_ROUNDS);
    for (int64_t round = 1; round <= rounds; round++) {
        schedule_round(schedule, &state, tiles * round / rounds - state.first_tile, &packed,
                       operands);
        state.first_tile = tiles * round / rounds;
    }
    tw_stage_finish(schedule, &operands[POINTS + 1], output);
}

/* Rough cycles of one core. The thread count stays out of it, since the method changes the
 * rounding. */
int64_t tw_winograd_size(const tw_schedule *schedule, const tw_op_args *args,
                         const tw_shape *output)
{
    static const double cycles_per_weight = 1, cycles_per_transformed_vector = 8, least_gain = 1.15;
    const tw_conv2d_params *conv = args->params;
    for (int axis = 0; axis < 2; axis++)
        if (conv->window.size[axis] != 3 || conv->window.stride[axis] != 1 ||
            conv->window.dilation[axis] != 1)
            return 0;
    if (conv->groups != 1 || !schedule->keeps_constants)
        return 0;
    int64_t lanes = schedule->kernels->lanes,
            channels = args->inputs[TW_PRODUCT_INPUT].shape.dims[3], best = 0;
    double weights = (double)channels * (double)tw_round_up(output->dims[3], lanes),
           per_cycle = 2.0 * (double)lanes;
    double vectors = (double)(tw_div_up(channels, lanes) + tw_div_up(output->dims[3], lanes));
    double pixels = (double)(output->dims[0] * output->dims[1] * output->dims[2]);
    double cheapest = 9 * weights * fmax(pixels / per_cycle, cycles_per_weight) / least_gain;
    for (int64_t size = 2; size <= 4; size += 2) {
        double tiles = (double)(output->dims[0] * tw_div_up(output->dims[1], size) *
                                tw_div_up(output->dims[2], size));
        double each_point =
            weights * fmax(tiles / per_cycle, cycles_per_weight) +
            tiles * vectors * cycles_per_transformed_vector * fmax(1, (double)lanes / 8);
        double cost = (double)((size + 2) * (size + 2)) * each_point;
        best = cost < cheapest ? size : best;
        cheapest = fmin(cost, cheapest);
    }
    return best;
}
