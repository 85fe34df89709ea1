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

/* What a tap counts for at a point: that power of the point, over its distances to the others. */
TW_INLINE float tap_factor(int size, int64_t point, int tap)
{
    static const float for_2[][3] = {
        {-1, 0, 0}, {0.5f, 0.5f, 0.5f}, {0.5f, -0.5f, 0.5f}, {0, 0, 1}};
    static const float for_4[][3] = {
        {1, 0, 0},
        {-2.0f / 3, -ROOT_2 / 3, -1.0f / 3},
        {-2.0f / 3, ROOT_2 / 3, -1.0f / 3},
        {1.0f / 6, ROOT_2 / 6, 1.0f / 3},
        {1.0f / 6, -ROOT_2 / 6, 1.0f / 3},
        {0, 0, 1},
    };
    return size == 2 ? for_2[point][tap] : for_4[point][tap];
}

/* The points between the first and the last come in pairs of opposite sign. */
TW_INLINE void transform_taps(int size, const tw_vf *w, tw_vf *u)
{
    u[0] = w[0] * tap_factor(size, 0, 0);
    TW_UNROLL
    for (int p = 1; p < size; p += 2) {
        tw_vf even = plus_times(w[0] * tap_factor(size, p, 0), tap_factor(size, p, 2), w[2]);
        u[p] = plus_times(even, tap_factor(size, p, 1), w[1]);
        u[p + 1] = plus_times(even, -tap_factor(size, p, 1), w[1]);
    }
    u[size + 1] = w[2];
}

TW_INLINE void transform_weights(int size, tw_winograd_run run, int64_t column)
{
    const float left = tap_factor(size, column, 0), middle = tap_factor(size, column, 1),
                right = tap_factor(size, column, 2);
    for (int64_t at = 0; at < run.count; at += TW_LANES) {
        tw_vf rows[3], points[SIDE];
        TW_UNROLL
        for (int64_t y = 0; y < 3; y++) {
            const float *taps = run.from + 3 * y * run.from_step + at;
            rows[y] = plus_times(tw_vf_load(taps) * left, middle, tw_vf_load(taps + run.from_step));
            rows[y] = plus_times(rows[y], right, tw_vf_load(taps + 2 * run.from_step));
        }
        transform_taps(size, rows, points);
        TW_UNROLL
        for (int y = 0; y < size + 2; y++)
            tw_vf_store(run.to + y * run.to_step + at, points[y]);
    }
}

void PER_ISA(tw_winograd_weights)(const tw_winograd_run *run, int64_t column)
{
    if (run->size == 2)
        transform_weights(2, *run, column);
    else
        transform_weights(4, *run, column);
}

/* A weight's gradient takes the transposes of transform_products and transform_taps. */

TW_INLINE void transform_gradients(int size, const tw_vf *y, tw_vf *m)
{
    m[0] = y[0];
    m[size + 1] = y[size - 1];
    if (size == 2) {
        m[1] = y[0] + y[1];
        m[2] = y[0] - y[1];
        return;
    }
    tw_vf near_even = plus_times(y[0], 0.5f, y[2]), near_odd = plus_times(y[1], 0.5f, y[3]);
    tw_vf far_even = plus_times(y[0], 2, y[2]), far_odd = plus_times(y[1], 2, y[3]);
    m[1] = plus_times(near_even, ROOT_2 / 2, near_odd);
    m[2] = plus_times(near_even, -ROOT_2 / 2, near_odd);
    m[3] = plus_times(far_even, ROOT_2, far_odd);
    m[4] = plus_times(far_even, -ROOT_2, far_odd);
}

TW_INLINE void gradient_channels(int size, const tw_winograd_gradient *tile, int64_t channel,
                                 int64_t count)
{
    tw_vf line[SIDE], rows[SIDE][SIDE], column[SIDE];
    TW_UNROLL
    for (int y = 0; y < size; y++) {
        TW_UNROLL
        for (int x = 0; x < size; x++) {
            int64_t at = y * tile->row_step + x * tile->pixel_step + channel;
            line[x] = y < tile->height && x < tile->width
                          ? tw_vf_load_up_to(tile->pixels + at, count)
                          : tw_vf_splat(0);
        }
        transform_gradients(size, line, rows[y]);
    }
    TW_UNROLL
    for (int x = 0; x < size + 2; x++) {
        TW_UNROLL
        for (int y = 0; y < size; y++)
            line[y] = rows[y][x];
        transform_gradients(size, line, column);
        TW_UNROLL
        for (int y = 0; y < size + 2; y++)
            tw_vf_store(tile->points + (x * (size + 2) + y) * tile->point_step + channel,
                        column[y]);
    }
}

TW_INLINE void transform_gradient(int size, tw_winograd_gradient tile)
{
    int64_t channel = 0;
    for (; channel + TW_LANES <= tile.channels; channel += TW_LANES)
        gradient_channels(size, &tile, channel, TW_LANES);
    if (channel < tile.channels)
        gradient_channels(size, &tile, channel, tile.channels & (TW_LANES - 1));
}

void PER_ISA(tw_winograd_gradient)(const tw_winograd_gradient *tile)
{
    if (tile->size == 2)
        transform_gradient(2, *tile);
    else
        transform_gradient(4, *tile);
}

TW_INLINE void transform_points(int size, const tw_vf *u, tw_vf *w)
{
    w[0] = u[0] * tap_factor(size, 0, 0);
    w[1] = tw_vf_splat(0);
    w[2] = u[size + 1];
    TW_UNROLL
    for (int p = 1; p < size; p += 2) {
        tw_vf even = u[p] + u[p + 1];
        w[0] = plus_times(w[0], tap_factor(size, p, 0), even);
        w[1] = plus_times(w[1], tap_factor(size, p, 1), u[p] - u[p + 1]);
        w[2] = plus_times(w[2], tap_factor(size, p, 2), even);
    }
}

TW_INLINE void gather_taps(int size, tw_winograd_run run)
{
    const int side = size + 2;
    for (int64_t at = 0; at < run.count; at += TW_LANES) {
        tw_vf line[SIDE], columns[SIDE][3], row[3];
        TW_UNROLL
        for (int x = 0; x < side; x++) {
            TW_UNROLL
            for (int y = 0; y < side; y++)
                line[y] = tw_vf_load(run.from + (x * side + y) * run.from_step + at);
            transform_points(size, line, columns[x]);
        }
        TW_UNROLL
        for (int y = 0; y < 3; y++) {
            TW_UNROLL
            for (int x = 0; x < side; x++)
                line[x] = columns[x][y];
            transform_points(size, line, row);
            TW_UNROLL
            for (int x = 0; x < 3; x++)
                tw_vf_store(run.to + (3 * y + x) * run.to_step + at, row[x]);
        }
    }
}

void PER_ISA(tw_winograd_taps)(const tw_winograd_run *run)
{
    if (run->size == 2)
        gather_taps(2, *run);
    else
        gather_taps(4, *run);
}
