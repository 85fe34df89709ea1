#include "kernels/per_isa.h"

/* Values summed in float before they join a double. */
#define STRETCH (32 * TW_LANES)

typedef struct moments {
    double mean, mean_square;
} moments;

/* Of x - shift. */
static moments moments_around(int64_t count, const float *x, float shift)
{
    double sum = 0, squares = 0;
    int64_t i = 0;
    while (i + 2 * TW_LANES <= count) {
        tw_vf sums[2] = {0}, products[2] = {0};
        for (int64_t end = i + STRETCH; i < end && i + 2 * TW_LANES <= count; i += 2 * TW_LANES) {
            TW_UNROLL
            for (int half = 0; half < 2; half++) {
                tw_vf distance = tw_vf_load(x + i + half * TW_LANES) - shift;
                sums[half] += distance;
                products[half] = tw_vf_fma(distance, distance, products[half]);
            }
        }
        sums[0] += sums[1];
        products[0] += products[1];
        for (int lane = 0; lane < TW_LANES; lane++) {
            sum += sums[0][lane];
            squares += products[0][lane];
        }
    }
    for (; i < count; i++) {
        double distance = x[i] - shift;
        sum += distance;
        squares += distance * distance;
    }
    return (moments){sum / (double)count, squares / (double)count};
}

void PER_ISA(tw_normalize)(const tw_normal_row *row)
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
    float mean = row->removes_mean ? (float)moments_around(count, x, 0).mean : 0;
    moments around = moments_around(count, x, mean);
    float rest = row->removes_mean ? (float)around.mean : 0;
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
}
