/* A weight's gradient by Winograd's method: the transforms of the input and of the result's
 * gradient are multiplied and summed over tiles, and the points of those sums give the taps.
 *
 * The gradient's points and the sums are both [panel, point, floats], with rows of a panel's width.
 */
#include "base/numbers.h"
#include "ops/product/winograd.h"

enum {
    BLOCK_ROWS = 264,
    BLOCK_TILES = 128,
    TAP_CHANNELS = 16,
    /* The sums are made a few panels at a time, so that they stay in the last cache. */
    SLAB_BYTES = 3 << 20,
};

typedef struct slab_state {
    int64_t size, channels, outputs;
    int64_t first_panel, adds; /* to the taps of earlier rounds */
} slab_state;

typedef struct product_scratch {
    int64_t row_starts[BLOCK_ROWS], sum_starts[BLOCK_ROWS], tile_starts[BLOCK_TILES];
} product_scratch;

static int64_t columns_of(const tw_kernels *kernels, int64_t outputs, int64_t panel)
{
    return tw_min(kernels->panel_columns, outputs - panel * kernels->panel_columns);
}

static void transform_gradients(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_winograd_round *round = call->state;
    const tw_view *gradient = &call->inputs[0], *points = &call->outputs[0];
    const int64_t *dims = gradient->shape.dims;
    tw_winograd_gradient tile = {.size = round->size,
                                 .row_step = gradient->strides[1],
                                 .pixel_step = gradient->strides[2],
                                 .point_step = points->strides[1]};
    for (int64_t item = begin; item < end; item++) {
        tw_winograd_corner at = tw_winograd_corner_of(round, item);
        tile.height = dims[1] - at.y;
        tile.width = dims[2] - at.x;
        for (int64_t panel = 0; panel < points->shape.dims[0]; panel++) {
            tile.channels = columns_of(call->kernels, dims[3], panel);
            tile.pixels = tw_view_floats(gradient) + tw_winograd_offset(gradient, at) +
                          panel * call->kernels->panel_columns;
            tile.points = tw_view_floats(points) + panel * points->strides[0] +
                          item * tw_round_up(tile.channels, call->kernels->lanes);
            call->kernels->winograd_gradient(&tile);
        }
    }
}

static void sum_over_tiles(const tw_task_call *call, int64_t begin, int64_t end)
{
    const slab_state *state = call->state;
    const tw_view *patches = &call->inputs[0], *points = &call->inputs[1],
                  *sums = &call->outputs[0];
    int64_t tiles = patches->shape.dims[0], panels = sums->shape.dims[0];
    int64_t blocks = tw_div_up(state->channels, BLOCK_ROWS);
    product_scratch *scratch = call->scratch;
    for (int64_t i = 0; i < BLOCK_TILES; i++)
        scratch->tile_starts[i] = i * patches->strides[0];
    tw_outer_products products = {.row_starts = scratch->row_starts,
                                  .step_starts = scratch->tile_starts,
                                  .sum_starts = scratch->sum_starts};
    for (int64_t item = begin; item < end; item++) {
        int64_t channel = item % blocks * BLOCK_ROWS, point = item / blocks / panels;
        int64_t slot = item / blocks % panels, panel = state->first_panel + slot;
        products.rows = tw_min(BLOCK_ROWS, state->channels - channel);
        products.width =
            tw_round_up(columns_of(call->kernels, state->outputs, panel), call->kernels->lanes);
        products.sums = tw_view_floats(sums) + slot * sums->strides[0] + point * sums->strides[1];
        for (int64_t row = 0; row < products.rows; row++) {
            scratch->row_starts[row] = point * state->channels + channel + row;
            scratch->sum_starts[row] = (channel + row) * products.width;
        }
        int64_t block_tiles = tw_div_up(tiles, tw_div_up(tiles, BLOCK_TILES));
        for (int64_t tile = 0; tile < tiles; tile += block_tiles) {
            products.input = tw_view_floats(patches) + tile * patches->strides[0];
            products.panel = tw_view_floats(points) + panel * points->strides[0] +
                             point * points->strides[1] + tile * products.width;
            products.steps = tw_min(block_tiles, tiles - tile);
            products.adds = tile > 0;
            call->kernels->outer_products(&products);
        }
    }
}

static void add_floats(int64_t count, const float *restrict terms, float *restrict sums)
{
    for (int64_t i = 0; i < count; i++)
        sums[i] += terms[i];
}

/* The result is [O, C * 9]. Scratch holds some taps, and then their transpose. */
static void gather_taps(const tw_task_call *call, int64_t begin, int64_t end)
{
    const slab_state *state = call->state;
    const tw_view *sums = &call->inputs[0], *result = &call->outputs[0];
    int64_t blocks = tw_div_up(state->channels, TAP_CHANNELS),
            widest = call->kernels->panel_columns;
    float *taps = call->scratch, *terms = taps + widest * TAP_CHANNELS * 9;
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item % blocks * TAP_CHANNELS, panel = state->first_panel + item / blocks;
        int64_t channels = tw_min(TAP_CHANNELS, state->channels - first), rows = 9 * channels;
        int64_t columns = columns_of(call->kernels, state->outputs, panel);
        int64_t width = tw_round_up(columns, call->kernels->lanes), step = result->strides[0];
        const float *points =
            tw_view_floats(sums) + item / blocks * sums->strides[0] + first * width;
        for (int64_t c = 0; c < channels; c++)
            call->kernels->winograd_taps(&(tw_winograd_run){state->size, width, points + c * width,
                                                            taps + 9 * c * width, sums->strides[1],
                                                            width});
        float *to = tw_view_floats(result) + panel * widest * step + 9 * first;
        call->kernels->transpose(&(tw_plain_block){
            taps, width, rows, columns, state->adds ? terms : to, state->adds ? rows : step});
        for (int64_t column = 0; column < columns && state->adds; column++)
            add_floats(rows, terms + column * rows, to + column * step);
    }
}

static const tw_task_def points_task = {"winograd gradient input", transform_gradients,
                                        .flushes_denormals = true};
static const tw_task_def product_task = {"winograd gradient product", sum_over_tiles,
                                         .flushes_denormals = true};
static const tw_task_def taps_task = {"winograd gradient taps", gather_taps,
                                      .flushes_denormals = true};

static tw_view new_panels(tw_schedule *schedule, int64_t size, int64_t panels, int64_t rows)
{
    return tw_schedule_floats(schedule,
                              TW_SHAPE(panels, tw_winograd_point_count(size),
                                       rows * schedule->kernels->panel_columns + TW_WINOGRAD_GAP));
}

static void schedule_slab(tw_schedule *schedule, const slab_state *state, int64_t panels,
                          const tw_view factors[2], const tw_view *result)
{
    int64_t widest = schedule->kernels->panel_columns;
    tw_view operands[] = {factors[0], factors[1],
                          new_panels(schedule, state->size, panels, state->channels), *result};
    tw_task task = {
        .def = &product_task,
        .items =
            panels * tw_winograd_point_count(state->size) * tw_div_up(state->channels, BLOCK_ROWS),
        .state = state,
        .state_size = sizeof *state,
        .scratch_bytes = sizeof(product_scratch),
        .operands = operands,
        .input_count = 2,
        .output_count = 1,
        .flops = 2.0 * (double)tw_shape_count(&factors[0].shape) *
                 (double)tw_min(panels * widest, state->outputs - state->first_panel * widest),
    };
    tw_schedule_add(schedule, &task);
    task.def = &taps_task;
    task.items = panels * tw_div_up(state->channels, TAP_CHANNELS);
    task.scratch_bytes = (size_t)widest * 2 * TAP_CHANNELS * 9 * sizeof(float);
    task.operands = &operands[2];
    task.input_count = 1;
    task.flops = 0;
    tw_schedule_add(schedule, &task);
}

void tw_schedule_winograd_gradient(tw_schedule *schedule, const tw_window *window,
                                   const tw_view *input, const tw_view *gradient,
                                   const tw_view *output, int64_t size)
{
    slab_state state = {size, input->shape.dims[3], gradient->shape.dims[3]};
    int64_t widest = schedule->kernels->panel_columns, panels = tw_div_up(state.outputs, widest);
    int64_t panel_bytes =
        tw_winograd_point_count(size) * state.channels * widest * (int64_t)sizeof(float);
    int64_t slab_panels = tw_max(SLAB_BYTES / panel_bytes, 1);
    tw_view staged = tw_stage_input(schedule, input, input->shape);
    tw_view result = tw_stage_output(schedule, output, TW_SHAPE(state.outputs, 9 * state.channels));
    tw_winograd_round round = tw_winograd_start(size, window, state.channels, &gradient->shape);
    for (; tw_winograd_next(&round); state.adds = true) {
        tw_view factors[2] = {tw_winograd_patches(schedule, &round, &staged)};
        factors[1] = new_panels(schedule, size, panels, round.tiles);
        tw_schedule_add(schedule, &(tw_task){&points_task, round.tiles, &round, sizeof round,
                                             .operands = (tw_view[]){*gradient, factors[1]},
                                             .input_count = 1, .output_count = 1});
        for (state.first_panel = 0; state.first_panel < panels; state.first_panel += slab_panels)
            schedule_slab(schedule, &state, tw_min(slab_panels, panels - state.first_panel),
                          factors, &result);
    }
    tw_stage_finish(schedule, &result, output);
}
