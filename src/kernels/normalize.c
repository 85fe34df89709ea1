#include "kernels/per_isa.h"
#include "kernels/vec_across.h"

/* Values summed in float before they join a double. */
#define STRETCH (64 * TW_LANES)

typedef struct moments {
    double mean, mean_square;
} moments;

/* Of x - shift. */
TW_INLINE moments moments_around(int64_t count, const float *x, float shift)
{
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count;) {
        int64_t end = count - i < STRETCH ? count : i + STRETCH;
        tw_vf sums[4] = {0}, products[4] = {0};
        for (; i + 4 * TW_LANES <= end; i += 4 * TW_LANES) {
            TW_UNROLL
            for (int v = 0; v < 4; v++) {
                tw_vf distance = tw_vf_load(x + i + v * TW_LANES) - shift;
                sums[v] += distance;
                products[v] = tw_vf_fma(distance, distance, products[v]);
            }
        }
        for (; i < end; i += TW_LANES) {
            tw_vf distance = tw_vf_first(tw_vf_load_up_to(x + i, end - i) - shift, end - i, 0);
            sums[0] += distance;
            products[0] = tw_vf_fma(distance, distance, products[0]);
        }
        sum += tw_vf_sum(sums[0] + sums[1] + (sums[2] + sums[3]));
        squares += tw_vf_sum(products[0] + products[1] + (products[2] + products[3]));
    }
    return (moments){sum / (double)count, squares / (double)count};
}

tw_row_statistics PER_ISA(tw_normalize)(const tw_normal_row *row)
{
    int64_t count = row->count;
    const float *x = row->input, *residual = row->residual, *weight = row->weight,
                *bias = row->bias;
    float *y = row->result;
    if (residual) {
        for (int64_t i = 0; i < count; i += TW_LANES) {
            int64_t left = count - i;
            tw_vf sum = tw_vf_load_up_to(x + i, left) + tw_vf_load_up_to(residual + i, left);
            tw_vf_store_up_to(y + i, sum, left);
        }
        x = y;
    }

    /* The second pass also finds what the rounding of the first mean left over, so a large mean
     * costs no accuracy. */
    float mean = row->removes_mean && count ? (float)moments_around(count, x, 0).mean : 0;
    moments around = moments_around(count, x, mean);
    float rest = row->removes_mean && count ? (float)around.mean : 0;
    double variance = around.mean_square - (double)rest * rest;
    float scale = (float)(1 / sqrt((variance < 0 ? 0 : variance) + row->epsilon));

    for (int64_t i = 0; i < count; i += TW_LANES) {
        int64_t left = count - i;
        tw_vf value = (tw_vf_load_up_to(x + i, left) - mean - rest) * scale;
        if (weight)
            value *= tw_vf_load_up_to(weight + i, left);
        if (bias)
            value += tw_vf_load_up_to(bias + i, left);
        tw_vf_store_up_to(y + i, value, left);
    }
    return (tw_row_statistics){mean + rest, scale};
}

TW_INLINE tw_vf standard_at(const tw_normal_gradient *row, int64_t at, int64_t count)
{
    tw_vf centred = tw_vf_load_up_to(row->input + at, count) - row->statistics.mean;
    return tw_vf_first(centred * row->statistics.inverse_deviation, count, 0);
}

TW_INLINE tw_vf weighted_at(const tw_normal_gradient *row, int64_t at, int64_t count)
{
    tw_vf gradient = tw_vf_load_up_to(row->gradient + at, count);
    return row->weight ? gradient * tw_vf_load_up_to(row->weight + at, count) : gradient;
}

TW_INLINE void add_to(float *sums, tw_vf terms, int64_t count)
{
    tw_vf_store_up_to(sums, tw_vf_load_up_to(sums, count) + terms, count);
}

void PER_ISA(tw_normalize_backward)(const tw_normal_gradient *job)
{
    const tw_normal_gradient row = *job;
    double sum = 0, product = 0;
    for (int64_t i = 0; i < row.count;) {
        int64_t end = row.count - i < STRETCH ? row.count : i + STRETCH;
        tw_vf sums = {0}, products = {0};
        for (; i < end; i += TW_LANES) {
            tw_vf weighted = weighted_at(&row, i, end - i);
            sums += weighted;
            products = tw_vf_fma(weighted, standard_at(&row, i, end - i), products);
        }
        sum += tw_vf_sum(sums);
        product += tw_vf_sum(products);
    }
    float mean = row.removes_mean ? (float)(sum / (double)row.count) : 0;
    float slope = (float)(product / (double)row.count);

    for (int64_t i = 0, left = row.count; left > 0; i += TW_LANES, left -= TW_LANES) {
        tw_vf standard = standard_at(&row, i, left);
        tw_vf result = weighted_at(&row, i, left) - mean - standard * slope;
        if (row.weight_sums) {
            tw_vf gradient = tw_vf_load_up_to(row.gradient + i, left);
            add_to(row.weight_sums + i, gradient * standard, left);
            add_to(row.bias_sums + i, gradient, left);
        }
        tw_vf_store_up_to(row.result + i, result * row.statistics.inverse_deviation, left);
    }
}
