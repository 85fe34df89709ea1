/* Depthwise 3x3 convolution that slides along a row. The nine weights of one vector of channels
 * stay in registers, and each input is loaded once. */
#include "kernels/sums.h"

enum {
    SIDE = 3,
    VECTORS = TW_DEPTHWISE_VECTORS,
};

typedef struct slider {
    tw_vf weights[SIDE][SIDE];
    const float *rows[SIDE];
    int64_t pixel_step, width, count;
} slider;

/* Adds input column `x`, as the window's column i, to sums[i] for each bit i of `taps`. */
TW_INLINE void add_column(const slider *slide, int64_t x, unsigned taps, tw_vf sums[SIDE])
{
    if (__builtin_expect((uint64_t)x >= (uint64_t)slide->width, 0))
        return;
    TW_UNROLL
    for (int y = 0; y < SIDE; y++) {
        tw_vf value = tw_vf_load_up_to(slide->rows[y] + x * slide->pixel_step, slide->count);
        TW_UNROLL
        for (int tap = 0; tap < SIDE; tap++)
            if (taps >> tap & 1)
                sums[tap] = tw_vf_fma(value, slide->weights[y][tap], sums[tap]);
    }
}

TW_INLINE void slide_channels(const tw_depthwise_row *row, int64_t stride, int64_t channel,
                              int64_t count)
{
    const float *weights = row->weights + channel / (VECTORS * TW_LANES) * row->panel_step +
                           channel % (VECTORS * TW_LANES);
    slider slide = {.pixel_step = row->pixel_step, .width = row->input_width, .count = count};
    TW_UNROLL
    for (int64_t y = 0; y < SIDE; y++) {
        slide.rows[y] = row->input + y * row->row_step + channel;
        TW_UNROLL
        for (int tap = 0; tap < SIDE; tap++)
            slide.weights[y][tap] = tw_vf_load(weights + (y * SIDE + tap) * VECTORS * TW_LANES);
    }
    const tw_sums ends = row->sums; /* a copy, which the stores cannot alias */
    tw_vf bias = load_bias(&ends, channel, count), sums[SIDE] = {bias, bias, bias};
    int64_t column = -row->pad_before;
    add_column(&slide, column++, 1, sums);
    if (stride == 1) {
        sums[1] = sums[0];
        sums[0] = bias;
        add_column(&slide, column++, 3, sums);
    }
    for (int64_t x = 0, width = row->output_width; x < width; x++) {
        if (stride == 2) {
            sums[1] = sums[0];
            add_column(&slide, column++, 2, sums);
        }
        sums[2] = sums[1];
        sums[1] = sums[0];
        sums[0] = bias;
        add_column(&slide, column++, stride == 1 ? 7 : 5, sums);
        if (ends.addend)
            sums[2] += load_addend(&ends, x, channel, count);
        store_sum(&ends, x, channel, count, sums[2]);
    }
}

TW_INLINE void slide_row(const tw_depthwise_row *row, int64_t stride)
{
    int64_t channel = 0;
    for (; channel + TW_LANES <= row->channels; channel += TW_LANES)
        slide_channels(row, stride, channel, TW_LANES);
    if (channel < row->channels)
        slide_channels(row, stride, channel, row->channels & (TW_LANES - 1));
}

void PER_ISA(tw_depthwise_3x3)(const tw_depthwise_row *row)
{
    if (row->stride == 1)
        slide_row(row, 1);
    else
        slide_row(row, 2);
}
