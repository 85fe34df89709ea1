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

TW_INLINE void find_in_channels(const tw_pool_window *window, const tw_pool_places *places,
                                int64_t channel, int64_t count)
{
    typedef int64_t wide_indices __attribute__((vector_size(8 * TW_LANES)));
    tw_vf greatest = tw_vf_splat(-INFINITY);
    tw_vi found = (tw_vi){0} + (int32_t)places->first;
    for (int64_t y = 0; y < window->rows; y++) {
        for (int64_t x = 0; x < window->columns; x++) {
            tw_vf value = tw_vf_load_up_to(
                window->input + y * window->row_step + x * window->column_step + channel, count);
            tw_vi wins = (value > greatest) | tw_vf_is_nan(value);
            int32_t here =
                (int32_t)(places->first + y * places->row_step + x * places->column_step);
            greatest = tw_vf_select(wins, value, greatest);
            found = (wins & here) | (~wins & found);
        }
    }
    wide_indices wide = __builtin_convertvector(found, wide_indices);
    memcpy(places->result + channel, &wide, (size_t)count * sizeof(int64_t));
}

void PER_ISA(tw_find_maxima)(const tw_pool_window *window, const tw_pool_places *places)
{
    int64_t channel = 0;
    for (; channel + TW_LANES <= window->channels; channel += TW_LANES)
        find_in_channels(window, places, channel, TW_LANES);
    if (channel < window->channels)
        find_in_channels(window, places, channel, window->channels & (TW_LANES - 1));
}
