#include "kernels/per_isa.h"
#include "kernels/vec_across.h"
#include "kernels/vec_math.h"

/* Values summed in float before they join a double: a vocabulary is too long for one float sum. */
#define STRETCH (64 * TW_LANES)

/* May pass over a NaN, which reaches every result through the sum anyway. */
static float largest_of(int64_t count, const float *x)
{
    tw_vf lanes = tw_vf_splat(-INFINITY);
    for (int64_t i = 0, left = count; left > 0; i += TW_LANES, left -= TW_LANES)
        lanes = tw_vf_at_least(lanes, tw_vf_first(tw_vf_load_up_to(x + i, left), left, -INFINITY));
    return tw_vf_largest(lanes);
}

/* Sums e^(x - shift), and keeps the terms in `y` unless that is NULL. */
static double sum_exponentials(int64_t count, const float *x, float shift, float *y)
{
    tw_vf lanes = {0};
    for (int64_t i = 0, left = count; left > 0; i += TW_LANES, left -= TW_LANES) {
        /* A term that underflows would cost a denormal's hundred cycles, and masks make many. */
        tw_vf logits = tw_vf_first(tw_vf_load_up_to(x + i, left) - shift, left, -INFINITY);
        tw_vi vanishes = logits < -104.0f;
        tw_vf terms = (tw_vf)((tw_vi)tw_vf_exp((tw_vf)((tw_vi)logits & ~vanishes)) & ~vanishes);
        if (y)
            tw_vf_store_up_to(y + i, terms, left);
        lanes += terms;
    }
    return tw_vf_sum(lanes);
}

void PER_ISA(tw_softmax)(int64_t count, const float *x, float *y, bool take_log, bool is_safe)
{
    float largest = largest_of(count, x);
    if (is_safe && largest == -INFINITY)
        largest = 0;
    double sum = 0;
    for (int64_t i = 0; i < count; i += STRETCH)
        sum += sum_exponentials(count - i < STRETCH ? count - i : STRETCH, x + i, largest,
                                take_log ? NULL : y + i);
    float last = sum == 0 ? 0 : (float)(take_log ? log(sum) : 1 / sum);
    for (int64_t i = 0; i < count; i += TW_LANES) {
        tw_vf values = tw_vf_load_up_to((take_log ? x : y) + i, count - i);
        tw_vf_store_up_to(y + i, take_log ? values - largest - last : values * last, count - i);
    }
}

void PER_ISA(tw_softmax_backward)(int64_t count, const float *gradient, const float *y,
                                  float *result, bool took_log)
{
    double sum = 0;
    for (int64_t i = 0; i < count;) {
        tw_vf lanes = {0};
        for (int64_t end = count - i < STRETCH ? count : i + STRETCH; i < end; i += TW_LANES) {
            tw_vf terms = tw_vf_load_up_to(gradient + i, end - i);
            lanes += took_log ? terms : terms * tw_vf_load_up_to(y + i, end - i);
        }
        sum += tw_vf_sum(lanes);
    }
    float total = (float)sum;
    for (int64_t i = 0, left = count; left > 0; i += TW_LANES, left -= TW_LANES) {
        tw_vf own = tw_vf_load_up_to(gradient + i, left), shares = tw_vf_load_up_to(y + i, left);
        tw_vf_store_up_to(
            result + i, took_log ? own - tw_vf_exp(shares) * total : shares * (own - total), left);
    }
}
