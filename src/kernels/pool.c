/* Pooling, vectorised over channels. */
#include "kernels/per_isa.h"

enum {
    VECTORS = 4
};

TW_INLINE tw_vf combine(bool average, tw_vf a, tw_vf b)
{
    return average ? a + b : tw_vf_max(a, b);
}

/* Each row is combined on its own first, which keeps long sums accurate. */
TW_INLINE void pool_channels(const tw_pool_window *window, bool average, int vectors,
                             int64_t channel, int64_t count)
{
    const tw_vf nothing = tw_vf_splat(average ? 0 : -INFINITY);
    tw_vf total[VECTORS] = {nothing, nothing, nothing, nothing};
    for (int64_t y = 0; y < window->rows; y++) {
        tw_vf row[VECTORS] = {nothing, nothing, nothing, nothing};
        for (int64_t x = 0; x < window->columns; x++) {
            const float *pixel =
                window->input + y * window->row_step + x * window->column_step + channel;
            TW_UNROLL
            for (int v = 0; v < vectors; v++)
                row[v] = combine(average, row[v], tw_vf_load_up_to(pixel + v * TW_LANES, count));
        }
        TW_UNROLL
        for (int v = 0; v < vectors; v++)
            total[v] = combine(average, total[v], row[v]);
    }
    TW_UNROLL
    for (int v = 0; v < vectors; v++)
        tw_vf_store_up_to(window->result + channel + v * TW_LANES,
                          average ? total[v] / window->divisor : total[v], count);
}

TW_INLINE void pool(const tw_pool_window *window, bool average)
{
    int64_t channel = 0;
    for (; channel + VECTORS * TW_LANES <= window->channels; channel += VECTORS * TW_LANES)
        pool_channels(window, average, VECTORS, channel, TW_LANES);
    for (; channel < window->channels; channel += TW_LANES)
        pool_channels(window, average, 1, channel, window->channels - channel);
}

void PER_ISA(tw_max_pool)(const tw_pool_window *window)
{
    pool(window, false);
}

void PER_ISA(tw_average_pool)(const tw_pool_window *window)
{
    pool(window, true);
}
