#include "kernels/per_isa.h"
#include "kernels/vec_math.h"

/* Values summed in float before they join a double: a vocabulary is too long for one float sum. */
#define STRETCH (64 * TW_LANES)

/* May pass over a NaN, which reaches every result through the sum anyway. */
static float largest_of(int64_t count, const float *x)
{
    tw_vf lanes = tw_vf_splat(-INFINITY);
    int64_t i = 0;
    for (; i + TW_LANES <= count; i += TW_LANES)
        lanes = tw_vf_at_least(lanes, tw_vf_load(x + i));
    float largest = -INFINITY;
    for (int lane = 0; lane < TW_LANES; lane++)
        largest = lanes[lane] > largest ? lanes[lane] : largest;
    for (; i < count; i++)
        largest = x[i] > largest ? x[i] : largest;
    return largest;
}

/* Sums e^(x - shift), and keeps the terms in `y` unless that is NULL. */
static double sum_exponentials(int64_t count, const float *x, float shift, float *y)
{
    tw_vf lanes = {0};
    double sum = 0;
    for (int64_t i = 0; i < count; i += TW_LANES) {
        tw_vf terms = tw_vf_exp(tw_vf_load_up_to(x + i, count - i) - shift);
        if (y)
            tw_vf_store_up_to(y + i, terms, count - i);
        if (i + TW_LANES <= count)
            lanes += terms;
        else
            for (int lane = 0; lane < count - i; lane++)
                sum += terms[lane];
    }
    for (int lane = 0; lane < TW_LANES; lane++)
        sum += lanes[lane];
    return sum;
}

void PER_ISA(tw_softmax)(int64_t count, const float *x, float *y, bool take_log)
{
    float largest = largest_of(count, x);
    double sum = 0;
    for (int64_t i = 0; i < count; i += STRETCH)
        sum += sum_exponentials(count - i < STRETCH ? count - i : STRETCH, x + i, largest,
                                take_log ? NULL : y + i);
    float last = (float)(take_log ? log(sum) : 1 / sum);
    for (int64_t i = 0; i < count; i += TW_LANES) {
        tw_vf values = tw_vf_load_up_to((take_log ? x : y) + i, count - i);
        tw_vf_store_up_to(y + i, take_log ? values - largest - last : values * last, count - i);
    }
}
