/* Packs a convolution's weights at the speed of memory, since in training they change each step.
 *
 * The taps of one output and one channel lie close together, in whatever order. So a stretch that
 * holds them is transposed for a whole panel of outputs, and its rows are then put in their places.
 */
#include "base/numbers.h"
#include "ops/product/convolution.h"

enum {
    STRETCH = 144, /* floats: 16 channels of a 3x3 window */
    ITEM_CHANNELS = 64,
    LINE_FLOATS = 16,
};

/* Where the first and the last tap in memory lie, counted from tap 0. */
typedef struct tap_span {
    int64_t lowest, highest;
} tap_span;

static tap_span span_of(const tw_view *weights)
{
    tap_span span = {0};
    for (int axis = 2; axis < 4; axis++) {
        int64_t last = (weights->shape.dims[axis] - 1) * weights->strides[axis];
        span.lowest += tw_min(last, 0);
        span.highest += tw_max(last, 0);
    }
    return span;
}

/* Stretches are too short and too many for hardware to fetch them in time. */
static void fetch_stretches(const float *first, int64_t step, int64_t count, int64_t length)
{
    if (step < length + LINE_FLOATS) {
        length += (count - 1) * step;
        count = 1;
    }
    for (int64_t i = 0; i < count; i++)
        for (int64_t at = 0; at < length; at += LINE_FLOATS)
            __builtin_prefetch(first + i * step + at, 0, 2);
}

/* The weights are [groups, outputs, height, width, C]. */
static void pack_stretches(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_view *weights = &call->inputs[0], *packed = &call->outputs[0];
    const int64_t *dims = weights->shape.dims, *strides = weights->strides;
    int64_t widest = call->kernels->panel_columns, panels = tw_div_up(dims[1], widest);
    int64_t blocks = tw_div_up(dims[4], ITEM_CHANNELS), taps = dims[2] * dims[3];
    tap_span span = span_of(weights);
    int64_t length = span.highest - span.lowest + 1, most = (STRETCH - length) / strides[4] + 1;
    float *rows = call->scratch;
    for (int64_t item = begin; item < end; item++) {
        int64_t group = item / blocks / panels, first = item / blocks % panels * widest;
        int64_t columns = tw_min(widest, dims[1] - first),
                width = tw_round_up(columns, call->kernels->lanes);
        const float *from =
            tw_view_floats(weights) + group * strides[0] + first * strides[1] + span.lowest;
        float *panel = tw_view_floats(packed) + group * packed->strides[0] + first * taps * dims[4];
        int64_t start = item % blocks * ITEM_CHANNELS,
                stop = tw_min(start + ITEM_CHANNELS, dims[4]);
        for (int64_t channel = start; channel < stop; channel += most) {
            int64_t channels = tw_min(most, stop - channel), ahead = channel + channels;
            if (ahead < dims[4])
                fetch_stretches(from + ahead * strides[4], strides[1], columns,
                                (tw_min(most, dims[4] - ahead) - 1) * strides[4] + length);
            call->kernels->transpose(
                &(tw_plain_block){from + channel * strides[4], strides[1], columns,
                                  (channels - 1) * strides[4] + length, rows, width});
            for (int64_t y = 0; y < dims[2]; y++)
                for (int64_t x = 0; x < dims[3]; x++)
                    call->kernels->copy_float32(&(tw_plain_block){
                        rows + (y * strides[2] + x * strides[3] - span.lowest) * width,
                        strides[4] * width, channels, width,
                        panel + ((y * dims[3] + x) * dims[4] + channel) * width, width});
        }
    }
}

static const tw_task_def pack_task = {"conv weights", pack_stretches};

tw_view tw_pack_filters(tw_schedule *schedule, const tw_view *weight, int64_t groups)
{
    const int64_t *dims = weight->shape.dims, outputs = dims[0] / groups;
    tw_view weights = tw_split_axes(weight, TW_SHAPE(groups, outputs, dims[1], dims[2], dims[3]));
    weights = tw_view_permute(&weights, (int64_t[]){0, 1, 3, 4, 2});
    tap_span span = span_of(&weights);
    if (weights.dtype != TW_FLOAT32 || tw_view_is_tiled(&weights) || weights.strides[1] <= 1 ||
        weights.strides[4] < 1 || span.highest - span.lowest >= STRETCH)
        return tw_pack_for_gemm(schedule, &weights);
    const tw_kernels *kernels = schedule->kernels;
    tw_shape shape =
        TW_SHAPE(groups, tw_round_up(outputs, kernels->lanes) * dims[1] * dims[2] * dims[3]);
    tw_view operands[] = {weights, tw_schedule_floats(schedule, shape)};
    tw_task task = {
        .def = &pack_task,
        .items =
            groups * tw_div_up(outputs, kernels->panel_columns) * tw_div_up(dims[1], ITEM_CHANNELS),
        .scratch_bytes = (size_t)kernels->panel_columns * STRETCH * sizeof(float),
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
    return operands[1];
}
