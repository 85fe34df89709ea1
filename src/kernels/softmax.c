#include "kernels/per_isa.h"
#include "kernels/vec_across.h"
#include "kernels/vec_math.h"

/* Values summed in float before they join a double: a vocabulary is too long for one float sum. */
#define STRETCH (64 * TW_LANES)

/* Terms are 2^LIFT times too large, so that a share that is denormal is not lost. */
#define LIFT 24

/* May pass over a NaN, which reaches every result through the sum anyway. */
static float largest_of(int64_t count, const float *x)
{
    int64_t whole = count & -TW_LANES, rest = count - whole;
    tw_vf lanes = tw_vf_first(tw_vf_load_up_to(x + whole, rest), rest, -INFINITY);
    for (int64_t i = 0; i < whole; i += TW_LANES)
        lanes = tw_vf_at_least(lanes, tw_vf_load(x + i));
    return tw_vf_largest(lanes);
}

/* Of x - shift. They are also kept in `y`, unless that is NULL. */
TW_INLINE tw_vf terms_at(const float *x, int64_t at, int64_t count, float shift, float *y)
{
    tw_vf terms =
        tw_vf_decay(tw_vf_first(tw_vf_load_up_to(x + at, count) - shift, count, -INFINITY), LIFT);
    if (y)
        tw_vf_store_up_to(y + at, terms, count);
    return terms;
}

TW_INLINE double sum_terms(int64_t count, const float *x, float shift, float *y)
{
    int64_t whole = count & -TW_LANES;
    double sum = 0;
    tw_vf lanes =
        whole < count ? terms_at(x, whole, count & (TW_LANES - 1), shift, y) : tw_vf_splat(0);
    int64_t i = 0;
    do {
        for (int64_t end = whole - i < STRETCH ? whole : i + STRETCH; i < end; i += TW_LANES)
            lanes += terms_at(x, i, TW_LANES, shift, y);
        sum += tw_vf_sum(lanes);
        lanes = tw_vf_splat(0);
    } while (i < whole);
    return sum;
}

void PER_ISA(tw_softmax)(int64_t count, const float *x, float *y, bool take_log, bool is_safe)
{
    float largest = largest_of(count, x);
    if (is_safe && largest == -INFINITY)
        largest = 0;
    if (!take_log) {
        float sum = (float)sum_terms(count, x, largest, y);
        PER_ISA(tw_scale)(count, sum == 0 ? 0 : 1 / sum, y, y);
        return;
    }
    float sum = (float)sum_terms(count, x, largest, NULL) / (1 << LIFT);
    float log_sum = sum == 0 ? 0 : logf(sum);
    for (int64_t i = 0, left = count; left > 0; i += TW_LANES, left -= TW_LANES)
        tw_vf_store_up_to(y + i, tw_vf_load_up_to(x + i, left) - largest - log_sum, left);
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
