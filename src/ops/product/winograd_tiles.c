/* When Winograd's method pays, how its tiles are cut, and the transform of its input. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/product/winograd.h"

enum {
    ROUND_BYTES = 4 << 20,
    MIN_ROUND_TILES = 128,
    MAX_ROUNDS = 256,
    LARGE_WEIGHT_BYTES = 3 << 20, /* once transformed */
};

/* Costs are rough cycles of one core. The thread count stays out of them, since the method changes
 * the rounding. */
static const double cycles_per_fetched_weight = 1, cycles_per_transformed_vector = 8,
                    least_gain = 1.15;

static double cycles_per_weight(const tw_schedule *schedule, double points, double tiles,
                                double weights, double margin)
{
    double per_cycle = 2.0 * (double)schedule->kernels->lanes;
    double cycles = points * fmax(tiles / per_cycle, cycles_per_fetched_weight);
    if (points * weights * sizeof(float) <= LARGE_WEIGHT_BYTES)
        return cycles;
    return margin * cycles + schedule->weights_change * points * cycles_per_fetched_weight;
}

typedef struct layer {
    const tw_shape *output;
    int64_t channels;
    double weights; /* of one tap */
    bool keeps_plain_weights;
} layer;

static double extra_bytes(const tw_schedule *schedule, const layer *of, int64_t size)
{
    int64_t taps = tw_winograd_point_count(size) - (of->keeps_plain_weights ? 0 : 9);
    return size && !schedule->weights_change ? (double)taps * of->weights * sizeof(float) : 0;
}

static int64_t cheapest_size(const tw_schedule *schedule, const layer *of, double price)
{
    const int64_t *dims = of->output->dims;
    int64_t lanes = schedule->kernels->lanes, best = 0;
    double vectors = (double)(tw_div_up(of->channels, lanes) + tw_div_up(dims[3], lanes));
    double pixels = (double)(dims[0] * dims[1] * dims[2]);
    /* Even room that has no price must be worth taking. */
    double margin = price > 0 ? 1 : least_gain;
    double cheapest =
        9 * of->weights * fmax(pixels / (2.0 * (double)lanes), cycles_per_fetched_weight) / margin;
    for (int64_t size = 2; size <= 4; size += 2) {
        double tiles = (double)(dims[0] * tw_div_up(dims[1], size) * tw_div_up(dims[2], size));
        double points = (double)tw_winograd_point_count(size);
        double cost =
            of->weights * cycles_per_weight(schedule, points, tiles, of->weights, margin) +
            points * tiles * vectors * cycles_per_transformed_vector * fmax(1, (double)lanes / 8) +
            price * extra_bytes(schedule, of, size);
        best = cost < cheapest ? size : best;
        cheapest = fmin(cost, cheapest);
    }
    return best;
}

int64_t tw_winograd_size(tw_schedule *schedule, const tw_window *window, int64_t channels,
                         const tw_shape *output, const tw_view *weight)
{
    for (int axis = 0; axis < 2; axis++)
        if (window->size[axis] != 3 || window->stride[axis] != 1 || window->dilation[axis] != 1)
            return 0;
    layer of = {output, channels,
                (double)channels * (double)tw_round_up(output->dims[3], schedule->kernels->lanes)};
    if (!weight)
        return cheapest_size(schedule, &of, 0);
    of.keeps_plain_weights =
        weight->dtype != TW_FLOAT32 ||
        (weight->buffer && schedule->buffers[weight->buffer].kind == TW_BUFFER_TEMPORARY);
    tw_weight_room *room = &schedule->room;
    int64_t size = cheapest_size(schedule, &of, room->price),
            faster = cheapest_size(schedule, &of, room->price / 2);
    double more = extra_bytes(schedule, &of, faster) - extra_bytes(schedule, &of, size);
    if (more <= room->spare) {
        room->spare -= more;
        size = faster;
    }
    room->used += extra_bytes(schedule, &of, size);
    return size;
}

tw_winograd_round tw_winograd_start(int64_t size, const tw_window *window, int64_t channels,
                                    const tw_shape *output)
{
    const int64_t *dims = output->dims;
    tw_winograd_round round = {size,
                               tw_div_up(dims[1], size),
                               tw_div_up(dims[2], size),
                               {window->pad_before[0], window->pad_before[1]}};
    int64_t tile_bytes =
        tw_winograd_point_count(size) * (channels + dims[3]) * (int64_t)sizeof(float);
    round.all_tiles = dims[0] * round.tiles_down * round.tiles_across;
    round.rounds_left = tw_min(
        tw_div_up(round.all_tiles, tw_max(ROUND_BYTES / tile_bytes, MIN_ROUND_TILES)), MAX_ROUNDS);
    return round;
}

bool tw_winograd_next(tw_winograd_round *round)
{
    if (round->rounds_left == 0)
        return false;
    round->first_tile += round->tiles;
    round->tiles = (round->all_tiles - round->first_tile) / round->rounds_left--;
    return true;
}

tw_view tw_winograd_points(tw_schedule *schedule, const tw_winograd_round *round, int64_t channels)
{
    int64_t points = tw_winograd_point_count(round->size);
    tw_view all =
        tw_schedule_floats(schedule, TW_SHAPE(round->tiles, points * channels + TW_WINOGRAD_GAP));
    all = tw_view_slice(&all, 1, 0, points * channels, 1);
    return tw_split_axes(&all, TW_SHAPE(round->tiles, points, channels));
}

void tw_winograd_transform(const tw_kernels *kernels, const tw_winograd_round *round,
                           const tw_view *input, int64_t begin, int64_t end, tw_floats points,
                           float *zeros)
{
    tw_winograd_patch patch = {.size = round->size, .channels = input->shape.dims[3]};
    memset(zeros, 0, (size_t)patch.channels * sizeof(float));
    for (int64_t item = begin; item < end; item++) {
        tw_winograd_corner at = tw_winograd_corner_of(round, item);
        for (int64_t y = 0; y < round->size + 2; y++)
            for (int64_t x = 0; x < round->size + 2; x++)
                patch.pixels[y][x] = tw_winograd_pixel(round, input, at, y, x, zeros);
        patch.points = points.values + (item - begin) * points.row_step;
        kernels->winograd_input(&patch);
    }
}

static void transform_patches(const tw_task_call *call, int64_t begin, int64_t end)
{
    int64_t step = call->outputs[0].strides[0];
    tw_floats points = {tw_view_floats(call->outputs) + begin * step, step};
    tw_winograd_transform(call->kernels, call->state, call->inputs, begin, end, points,
                          call->scratch);
}

static const tw_task_def input_task = {"winograd input", transform_patches,
                                       .flushes_denormals = true};

tw_view tw_winograd_patches(tw_schedule *schedule, const tw_winograd_round *round,
                            const tw_view *input)
{
    int64_t channels = input->shape.dims[3];
    tw_view operands[] = {*input, tw_winograd_points(schedule, round, channels)};
    tw_task task = {
        .def = &input_task,
        .items = round->tiles,
        .state = round,
        .state_size = sizeof *round,
        .scratch_bytes = (size_t)channels * sizeof(float),
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
    return operands[1];
}
