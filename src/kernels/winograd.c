/* The transforms of Winograd's F(2, 3) and F(4, 3), vectorised over channels. The points are 0, 1,
 * -1 and infinity, or 0, +-sqrt(1/2), +-sqrt(2) and infinity, which round better than +-1 and +-2.
 */
#include "kernels/sums.h"

#define ROOT_2 1.41421356f

enum {
    SIDE = TW_WINOGRAD_MAX_SIDE
};

TW_INLINE tw_vf plus_times(tw_vf sum, float factor, tw_vf x)
{
    return tw_vf_fma(tw_vf_splat(factor), x, sum);
}

/* Row p holds the coefficients of the polynomial that is zero at every point but p. */
TW_INLINE void transform_inputs(int size, const tw_vf *d, tw_vf *v)
{
    if (size == 2) {
        v[0] = d[2] - d[0];
        v[1] = d[2] + d[1];
        v[2] = d[2] - d[1];
        v[3] = d[3] - d[1];
        return;
    }
    tw_vf near_even = plus_times(d[4], -2, d[2]), near_odd = plus_times(d[3], -2, d[1]);
    tw_vf far_even = plus_times(d[4], -0.5f, d[2]), far_odd = plus_times(d[3], -0.5f, d[1]);
    v[0] = plus_times(d[0] + d[4], -2.5f, d[2]);
    v[1] = plus_times(near_even, ROOT_2 / 2, near_odd);
    v[2] = plus_times(near_even, -ROOT_2 / 2, near_odd);
    v[3] = plus_times(far_even, ROOT_2, far_odd);
    v[4] = plus_times(far_even, -ROOT_2, far_odd);
    v[5] = plus_times(d[1] + d[5], -2.5f, d[3]);
}

/* Output i sums each product times its point to the power of i. */
TW_INLINE void transform_products(int size, const tw_vf *m, tw_vf *y)
{
    tw_vf near_even = m[1] + m[2], near_odd = m[1] - m[2];
    if (size == 2) {
        y[0] = m[0] + near_even;
        y[1] = m[3] + near_odd;
        return;
    }
    tw_vf far_even = m[3] + m[4], far_odd = m[3] - m[4];
    y[0] = m[0] + near_even + far_even;
    y[1] = plus_times(near_odd, 2, far_odd) * (ROOT_2 / 2);
    y[2] = plus_times(near_even, 4, far_even) * 0.5f;
    y[3] = plus_times(m[5], ROOT_2 / 4, plus_times(near_odd, 8, far_odd));
}

TW_INLINE void patch_channels(int size, const tw_winograd_patch *patch, int64_t channel,
                              int64_t count)
{
    const int side = size + 2;
    tw_vf line[SIDE], rows[SIDE][SIDE], column[SIDE];
    TW_UNROLL
    for (int y = 0; y < side; y++) {
        TW_UNROLL
        for (int x = 0; x < side; x++)
            line[x] = tw_vf_load_up_to(patch->pixels[y][x] + channel, count);
        transform_inputs(size, line, rows[y]);
    }
    int64_t channels = patch->channels;
    float *points = patch->points + channel;
    TW_UNROLL
    for (int x = 0; x < side; x++) {
        TW_UNROLL
        for (int y = 0; y < side; y++)
            line[y] = rows[y][x];
        transform_inputs(size, line, column);
        TW_UNROLL
        for (int y = 0; y < side; y++, points += channels)
            tw_vf_store_up_to(points, column[y], count);
    }
}

TW_INLINE void transform_patch(int size, const tw_winograd_patch *patch)
{
    int64_t channel = 0;
    for (; channel + TW_LANES <= patch->channels; channel += TW_LANES)
        patch_channels(size, patch, channel, TW_LANES);
    if (channel < patch->channels)
        patch_channels(size, patch, channel, patch->channels & (TW_LANES - 1));
}

void PER_ISA(tw_winograd_input)(const tw_winograd_patch *patch)
{
    if (patch->size == 2)
        transform_patch(2, patch);
    else
        transform_patch(4, patch);
}

/* Gives zero in the lanes whose sums were all finite. */
TW_INLINE tw_vf tile_channels(int size, const tw_winograd_tile *tile, int64_t channel,
                              int64_t count)
{
    const int side = size + 2;
    tw_vf line[SIDE], columns[SIDE][SIDE], row[SIDE], fault = {0};
    const float *points = tile->points + channel;
    TW_UNROLL
    for (int x = 0; x < side; x++) {
        TW_UNROLL
        for (int y = 0; y < side; y++, points += tile->channels)
            line[y] = tw_vf_load_up_to(points, count);
        transform_products(size, line, columns[x]);
    }
    tw_vf bias = load_bias(&tile->rows[0], channel, count);
    TW_UNROLL
    for (int y = 0; y < size; y++) {
        if (y >= tile->height)
            break;
        TW_UNROLL
        for (int x = 0; x < side; x++)
            line[x] = columns[x][y];
        transform_products(size, line, row);
        const tw_sums sums = tile->rows[y];
        TW_UNROLL
        for (int x = 0; x < size; x++) {
            if (x >= tile->width)
                break;
            fault = plus_times(fault, 0, row[x]);
            tw_vf sum = row[x] + bias;
            store_sum(&sums, x, channel, count,
                      sums.addend ? sum + load_addend(&sums, x, channel, count) : sum);
        }
    }
    return fault;
}

TW_INLINE bool transform_tile(int size, const tw_winograd_tile *tile)
{
    tw_vf fault = {0};
    int64_t channel = 0;
    for (; channel + TW_LANES <= tile->channels; channel += TW_LANES)
        fault += tile_channels(size, tile, channel, TW_LANES);
    if (channel < tile->channels)
        fault += tile_channels(size, tile, channel, tile->channels & (TW_LANES - 1));
    bool is_finite = true;
    for (int lane = 0; lane < TW_LANES; lane++)
        is_finite &= fault[lane] == 0;
    return is_finite;
}

bool PER_ISA(tw_winograd_output)(const tw_winograd_tile *tile)
{
    return tile->size == 2 ? transform_tile(2, tile) : transform_tile(4, tile);
}
