/* Convolution whose groups are narrower than a vector, depthwise above all. It is vectorised over
 * channels. */
#include "kernels/sums.h"

enum {
    PIXELS = 4,
    LONGEST_SLIDING_STEP = 256, /* floats; pixels further apart share too few cache sets */
    WIDEST_KNOWN_WINDOW = 7,
    VECTORS = TW_DEPTHWISE_VECTORS,
};

typedef struct window {
    int64_t width, stride; /* a width of 0 stands for any window */
    int group_channels;
} window;

typedef tw_vf block_sums[PIXELS][VECTORS];

/* A few neighbouring output pixels, by `vectors` vectors of which the last has `count` channels. */
typedef struct block {
    int64_t x, channel, count;
    int vectors;
    bool at_edge; /* some of its taps fall on padding, or some of its pixels past the row */
} block;

TW_INLINE int64_t channels_in(block at, int v)
{
    return v + 1 < at.vectors ? TW_LANES : at.count;
}

TW_INLINE bool is_padding(const tw_depthwise_row *row, block at, int64_t column)
{
    return at.at_edge && (uint64_t)column >= (uint64_t)row->input_width;
}

/* Each lane gets channel `member` of its own group. */
TW_INLINE tw_vf load_member(const float *pixel, int64_t count, int group_channels, int member)
{
    if (group_channels == TW_LANES)
        return tw_vf_splat(pixel[member]);
    tw_vi sources = {0};
    TW_UNROLL
    for (int lane = 0; lane < TW_LANES; lane++)
        sources[lane] = lane - lane % group_channels + member;
    tw_vf x = tw_vf_load_up_to(pixel, count);
    return group_channels == 1 ? x : tw_vf_shuffle(x, sources);
}

/* For a window known at compile time: loads each input once, for every pixel that it counts in. */
TW_INLINE void add_member_sharing_loads(const tw_depthwise_row *row, window shape, block at,
                                        int member, const float *input, const float *weights,
                                        block_sums sums)
{
    int64_t first = at.x * shape.stride - row->pad_before;
    TW_UNROLL
    for (int v = 0; v < at.vectors; v++) {
        tw_vf taps[WIDEST_KNOWN_WINDOW];
        TW_UNROLL
        for (int64_t tap = 0; tap < shape.width; tap++)
            taps[tap] = tw_vf_load(weights + ((tap * shape.group_channels + member) * VECTORS + v) *
                                                 TW_LANES);
        TW_UNROLL
        for (int64_t j = 0; j < (PIXELS - 1) * shape.stride + shape.width; j++) {
            if (is_padding(row, at, first + j))
                continue;
            tw_vf x = load_member(input + (first + j) * row->pixel_step + v * TW_LANES,
                                  channels_in(at, v), shape.group_channels, member);
            TW_UNROLL
            for (int p = 0; p < PIXELS; p++) {
                int64_t tap = j - p * shape.stride;
                if (tap >= 0 && tap < shape.width)
                    sums[p][v] = add_in_place(x, taps[tap], sums[p][v]);
            }
        }
    }
}

TW_INLINE void add_row_sharing_loads(const tw_depthwise_row *row, window shape, block at,
                                     const float *input, const float *weights, block_sums sums)
{
    if (shape.group_channels == TW_LANES) {
        TW_KEEP_LOOP
        for (int member = 0; member < shape.group_channels; member++)
            add_member_sharing_loads(row, shape, at, member, input, weights, sums);
        return;
    }
    TW_UNROLL
    for (int member = 0; member < shape.group_channels; member++) {
        /* Otherwise compilers keep all the inputs for the next member, and spill the sums. */
        __asm__("" : "+r"(input) : "r"((int64_t)member));
        add_member_sharing_loads(row, shape, at, member, input, weights, sums);
    }
}

TW_INLINE void add_row_of_any_window(const tw_depthwise_row *row, window shape, block at,
                                     const float *input, const float *weights, block_sums sums)
{
    TW_KEEP_LOOP
    for (int64_t tap = 0; tap < row->window_width; tap++) {
        TW_UNROLL
        for (int p = 0; p < PIXELS; p++) {
            int64_t column = (at.x + p) * row->stride + tap * row->dilation - row->pad_before;
            if (is_padding(row, at, column))
                continue;
            TW_UNROLL
            for (int v = 0; v < at.vectors; v++) {
                const float *pixel = input + column * row->pixel_step + v * TW_LANES;
                TW_UNROLL
                for (int member = 0; member < shape.group_channels; member++) {
                    tw_vf w = tw_vf_load(
                        weights + ((tap * shape.group_channels + member) * VECTORS + v) * TW_LANES);
                    tw_vf x = load_member(pixel, channels_in(at, v), shape.group_channels, member);
                    sums[p][v] = tw_vf_fma(x, w, sums[p][v]);
                }
            }
        }
    }
}

TW_INLINE void convolve_block(const tw_depthwise_row *row, window shape, block at,
                              const float *weights)
{
    block_sums sums;
    TW_UNROLL
    for (int v = 0; v < at.vectors; v++) {
        tw_vf bias = load_bias(&row->sums, at.channel + v * TW_LANES, channels_in(at, v));
        TW_UNROLL
        for (int p = 0; p < PIXELS; p++)
            sums[p][v] = bias;
    }
    const float *input = row->input + at.channel;
    TW_KEEP_LOOP
    for (int64_t y = 0; y < row->window_rows; y++) {
        const float *taps =
            weights + y * row->window_width * shape.group_channels * VECTORS * TW_LANES;
        if (shape.width)
            add_row_sharing_loads(row, shape, at, input + y * row->row_step, taps, sums);
        else
            add_row_of_any_window(row, shape, at, input + y * row->row_step, taps, sums);
    }
    TW_UNROLL
    for (int p = 0; p < PIXELS; p++) {
        if (at.at_edge && at.x + p >= row->output_width)
            break;
        TW_UNROLL
        for (int v = 0; v < at.vectors; v++) {
            int64_t column = at.channel + v * TW_LANES, count = channels_in(at, v);
            if (row->sums.addend)
                sums[p][v] += load_addend(&row->sums, at.x + p, column, count);
            store_sum(&row->sums, at.x + p, column, count, sums[p][v]);
        }
    }
}

TW_INLINE void convolve_pixels(const tw_depthwise_row *row, window shape, int64_t x, bool at_edge)
{
    const float *weights = row->weights;
    int64_t channel = 0;
    for (; channel + VECTORS * TW_LANES <= row->channels; channel += VECTORS * TW_LANES) {
        convolve_block(row, shape, (block){x, channel, TW_LANES, VECTORS, at_edge}, weights);
        weights += row->panel_step;
    }
    if (channel + TW_LANES <= row->channels) {
        convolve_block(row, shape, (block){x, channel, TW_LANES, 1, at_edge}, weights);
        channel += TW_LANES;
        weights += TW_LANES;
    }
    if (channel < row->channels)
        convolve_block(row, shape, (block){x, channel, row->channels % TW_LANES, 1, true}, weights);
}

TW_INLINE void convolve_row(const tw_depthwise_row *given, window shape)
{
    const tw_depthwise_row row = *given; /* a copy, which the stores cannot alias */
    int64_t reach = (PIXELS - 1) * row.stride + (row.window_width - 1) * row.dilation;
    for (int64_t x = 0; x < row.output_width; x += PIXELS) {
        int64_t first = x * row.stride - row.pad_before;
        if (first >= 0 && first + reach < row.input_width && x + PIXELS <= row.output_width)
            convolve_pixels(&row, shape, x, false);
        else
            convolve_pixels(&row, shape, x, true);
    }
}

/* One function for each shape: in a single large one, compilers spill the sums. */
#define DEFINE_ROW(name, ...)                                                                      \
    __attribute__((noinline)) static void name(const tw_depthwise_row *row)                        \
    {                                                                                              \
        convolve_row(row, (window){__VA_ARGS__});                                                  \
    }

DEFINE_ROW(three_wide, 3, 1, 1)
DEFINE_ROW(three_wide_strided, 3, 2, 1)
DEFINE_ROW(five_wide, 5, 1, 1)
DEFINE_ROW(five_wide_strided, 5, 2, 1)
DEFINE_ROW(seven_wide, 7, 1, 1)
DEFINE_ROW(any_window, 0, 0, 1)
DEFINE_ROW(groups_of_two, 0, 0, 2)
DEFINE_ROW(groups_of_four, 0, 0, 4)
DEFINE_ROW(groups_of_eight, 0, 0, 8)
DEFINE_ROW(three_wide_fours, 3, 1, 4)
DEFINE_ROW(three_wide_eights, 3, 1, 8)

void PER_ISA(tw_depthwise)(const tw_depthwise_row *row)
{
    int64_t width = row->dilation == 1 && row->stride <= 2 ? row->window_width : 0;
    bool is_strided = row->stride == 2;
    if (WIDEST_GROUP >= 2 && row->group_channels == 2)
        groups_of_two(row);
    else if (WIDEST_GROUP >= 4 && row->group_channels == 4)
        (width == 3 && !is_strided ? three_wide_fours : groups_of_four)(row);
    else if (WIDEST_GROUP >= 8 && row->group_channels == 8)
        (width == 3 && !is_strided ? three_wide_eights : groups_of_eight)(row);
    else if (width == 3 && row->window_rows == 3 && row->pixel_step <= LONGEST_SLIDING_STEP)
        PER_ISA(tw_depthwise_3x3)(row);
    else if (width == 3)
        (is_strided ? three_wide_strided : three_wide)(row);
    else if (width == 5)
        (is_strided ? five_wide_strided : five_wide)(row);
    else if (width == 7 && !is_strided)
        seven_wide(row);
    else
        any_window(row);
}
